//! What waits for a person.

use maud::{Markup, html};
use stipule::view::Item;
use stipule::{Gate, StoreError};

use super::parts::{facts, name, task_link_in, text, time};

/// Of each kind, oldest first.
const MAX_SHOWN: usize = 100;

/// An item, and the name of its contract if there are several.
type Card<'a> = (Item, Option<&'a str>);

#[derive(Default)]
pub(super) struct Queue<'a> {
    proposals: Vec<Card<'a>>,
    unknown: Vec<Card<'a>>,
    unreadable: Vec<(&'a str, StoreError)>,
    pub first_readable: Option<&'a Gate>,
}

impl<'a> Queue<'a> {
    /// Fails only if no state can be read.
    pub async fn of(gates: &'a [Gate]) -> Result<Self, StoreError> {
        let mut queue = Self::default();
        for gate in gates {
            let contract = gate.store().name();
            let card = |item| (item, (gates.len() > 1).then_some(contract));
            match gate.pending().await {
                Ok(pending) => {
                    queue.proposals.extend(pending.proposals.into_iter().map(card));
                    queue.unknown.extend(pending.unknown.into_iter().map(card));
                    queue.first_readable.get_or_insert(gate);
                }
                Err(error) => queue.unreadable.push((contract, error)),
            }
        }
        queue.proposals.sort_by_key(|(item, _)| item.at);
        queue.unknown.sort_by_key(|(item, _)| item.at);
        match queue.unreadable.first() {
            Some((_, error)) if queue.first_readable.is_none() => Err(error.clone()),
            _ => Ok(queue),
        }
    }

    pub fn waiting(&self) -> usize {
        self.proposals.len() + self.unknown.len()
    }

    pub fn page(&self) -> Markup {
        html! {
            @for (contract, error) in &self.unreadable { p.bad { (name(contract)) ": " (text(&error.to_string())) } }
            (sections(self))
        }
    }
}

fn sections(pending: &Queue<'_>) -> Markup {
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
        (cards(&pending.proposals, "No call waits for approval.", decide))
        h1 { "Outcome unknown" }
        @if !pending.unknown.is_empty() { p.quiet { "These were sent, and no answer came. Look at the server before you say." } }
        (cards(&pending.unknown, "Every write's outcome is known.", resolve))
    }
}

fn cards(items: &[Card<'_>], if_none: &str, buttons: impl Fn(&str) -> Markup) -> Markup {
    html! {
        @if items.is_empty() { p.quiet { (if_none) } }
        @for (item, contract) in items.iter().take(MAX_SHOWN) {
            article id=(item.id()) tabindex="-1" {
                header {
                    h2 { (name(&item.tool)) }
                    span.quiet {
                        @if let Some(contract) = contract { (text(contract)) " · " }
                        @match &item.task {
                            Some(task) => (task_link_in(*contract, &item.caller, &stipule::TaskId::Named(task.clone()).label())),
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
