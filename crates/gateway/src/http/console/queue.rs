//! What waits for a person.

use maud::{Markup, html};
use stipule::{AllPending, Found, Gate, Gates, StoreError};

use super::parts::{facts, name, task_link_in, text, time};

/// Of each kind, oldest first.
const MAX_SHOWN: usize = 100;

pub(super) struct Queue<'a> {
    pending: AllPending<'a>,
    names_contracts: bool,
}

impl<'a> Queue<'a> {
    /// Fails only if no state can be read.
    pub async fn of(gates: &'a Gates) -> Result<Self, StoreError> {
        let pending = gates.pending().await;
        match pending.unreadable.first() {
            Some((_, error)) if pending.readable.is_empty() => Err(error.clone()),
            _ => Ok(Self { pending, names_contracts: gates.0.len() > 1 }),
        }
    }

    pub fn first_readable(&self) -> Option<&'a Gate> {
        self.pending.readable.first().copied()
    }

    pub fn waiting(&self) -> usize {
        self.pending.proposals.len() + self.pending.unknown.len()
    }

    pub fn page(&self) -> Markup {
        html! {
            @for (contract, error) in &self.pending.unreadable { p.bad { (name(contract)) ": " (text(&error.to_string())) } }
            (sections(self))
        }
    }
}

fn sections(Queue { pending, names_contracts }: &Queue<'_>) -> Markup {
    let decide = |id: &str| {
        html! {
            button.primary id={"approve-" (id)} data-post={"proposals/" (id) "/approve"}
                data-says="Approved. It runs once, when the agent sends it again within 15 minutes." { "Approve" }
            button id={"deny-" (id)} data-post={"proposals/" (id) "/deny"} data-says="Denied. The same call is refused for 15 minutes." { "Deny" }
        }
    };
    let resolve = |id: &str| {
        html! {
            button id={"done-" (id)} data-post={"writes/" (id) "/resolve"} data-body=r#"{"done":true}"#
                data-says="Recorded as done. A repeat is answered ALREADY_DONE." { "It happened" }
            button id={"not-done-" (id)} data-post={"writes/" (id) "/resolve"} data-body=r#"{"done":false}"#
                data-says="Recorded as not done. The call may run again." { "It did not happen" }
        }
    };
    html! {
        h1 { "Waiting for approval" }
        (cards(&pending.proposals, *names_contracts, "No call waits for approval.", decide))
        h1 { "Outcome unknown" }
        @if !pending.unknown.is_empty() { p.quiet { "These were sent, and no answer came. Look at the server before you say." } }
        (cards(&pending.unknown, *names_contracts, "Every write's outcome is known.", resolve))
    }
}

fn cards(
    items: &[Found<'_>],
    names_contracts: bool,
    if_none: &str,
    buttons: impl Fn(&str) -> Markup,
) -> Markup {
    html! {
        @if items.is_empty() { p.quiet { (if_none) } }
        @for Found { item, contract } in items.iter().take(MAX_SHOWN) {
            @let contract = names_contracts.then_some(*contract);
            article id=(item.id()) tabindex="-1" {
                header {
                    h2 { (name(&item.tool)) }
                    span.quiet {
                        @if let Some(contract) = contract { (text(contract)) " · " }
                        @match &item.task {
                            Some(task) => (task_link_in(contract, &item.caller, &stipule::TaskId::Named(task.clone()).label())),
                            None => (text(&item.caller)),
                        }
                        " · " (time(item.at)) " · " (item.id())
                    }
                }
                @match item.arguments.as_ref().and_then(|arguments| arguments.tree().ok()) {
                    Some(arguments) => dl {
                        @for (argument, value) in arguments.members() { dt { (name(argument)) } dd { (name(&value.to_string())) } }
                    },
                    None => p.quiet { "The arguments were too large to keep." },
                }
                (facts(&item.evidence, "It names no fact by key."))
                footer { (buttons(item.id())) }
            }
        }
        @if items.len() > MAX_SHOWN { p.quiet { "And " (items.len() - MAX_SHOWN) " more." } }
    }
}
