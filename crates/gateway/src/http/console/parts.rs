//! What several pages show. maud escapes all of it, and `inert` spells out what would hide or reorder text.

use maud::{Markup, html};
use stipule::view::{Claim, inert, inert_lines};
use stipule::{Raw, Status};

/// Someone else's text.
pub(super) fn text(text: &str) -> Markup {
    html! { bdi { (inert_lines(text, 0).to_string()) } }
}

/// Someone else's name for something.
pub(super) fn name(name: &str) -> Markup {
    html! { code { bdi { (inert(name).to_string()) } } }
}

/// The script words it, so that a page stays the same until something happens.
pub(super) fn time(rfc3339: impl ToString) -> Markup {
    html! { time datetime=(rfc3339.to_string()) {} }
}

pub(super) fn status(status: Status) -> Markup {
    html! { span.status.bad[status.is_error()] { (status.to_string()) } }
}

/// As JSON, so that one value cannot pass for two.
pub(super) fn value(value: Option<&Raw>) -> Markup {
    html! {
        @match value.and_then(|value| value.tree().ok()) {
            Some(value) => (name(&value.to_string())),
            None => span.quiet { "not kept" },
        }
    }
}

pub(super) fn task_link(caller: &str, task: &str) -> Markup {
    task_link_in(None, caller, task)
}

/// With no `contract`, the link stays with the one in view.
pub(super) fn task_link_in(contract: Option<&str>, caller: &str, task: &str) -> Markup {
    let query = [("caller", Some(caller)), ("task", Some(task)), ("contract", contract)];
    let query = serde_urlencoded::to_string(query).unwrap_or_default();
    html! { a href={"#task?" (query)} { (text(caller)) " · " (text(task.strip_prefix("~shared:").map_or(task, |_| "shared task"))) } }
}

/// A table, or the words for having nothing to put in one.
pub(super) fn table(headings: &[&str], rows: impl IntoIterator<Item = Markup>, if_none: &str) -> Markup {
    let rows: Vec<Markup> = rows.into_iter().collect();
    html! {
        @if rows.is_empty() {
            p.quiet { (if_none) }
        } @else {
            table {
                thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
                tbody { @for row in rows { tr { (row) } } }
            }
        }
    }
}

pub(super) fn facts(claims: &[Claim], if_none: &str) -> Markup {
    let row = |claim: &Claim| {
        html! {
            td { (name(&claim.fact)) " " (name(&claim.key)) }
            td.wide { (value(claim.value.as_ref())) }
            td { @if claim.tool.is_empty() { "the application" } @else { (name(&claim.tool)) } }
            td { (time(&claim.at)) }
        }
    };
    table(&["Fact", "Value", "From", "When"], claims.iter().map(row), if_none)
}
