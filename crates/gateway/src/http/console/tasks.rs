//! Recent tasks, and one task's timeline and facts.

use std::cmp::Reverse;

use indexmap::IndexMap;
use maud::{Markup, html};
use serde::Deserialize;
use stipule::view::Claim;
use stipule::{Caller, Entry, Fact, Gate, StoreError, TaskId, Time};

use super::digest::{Digest, MAX_KEPT};
use super::parts::{facts, name, status, table, task_link, text, time};

const MAX_FACTS: usize = 200;

#[derive(Deserialize)]
pub(super) struct Query {
    caller: String,
    task: String,
}

pub(super) fn list(digest: &Digest) -> Markup {
    let mut latest: Vec<&Entry> = digest.tasks.values().filter_map(|entries| entries.front()).collect();
    latest.sort_by_key(|entry| Reverse(entry.at));
    let row = |entry: &Entry| html! { td { (task_link(&entry.caller, &entry.task)) } (event(entry)) };
    html! {
        h1 { "Tasks" span.quiet { "Those that have written, failed or been refused. Any other opens by name." } }
        form data-page="task" {
            label { "Caller " input #caller name="caller" required; }
            label { "Task " input #task name="task" required; }
            button { "Open" }
        }
        (table(&["Task", "Latest", "Event", "Tool", "Detail"], latest.into_iter().take(MAX_KEPT).map(row), "None yet."))
    }
}

pub(super) async fn one(
    gate: &Gate,
    digest: &Digest,
    Query { caller, task }: Query,
) -> Result<Markup, StoreError> {
    let live = gate.task(Caller::new(&caller), TaskId::from_label(&task)).claims().await?;
    let heading = task_link(&caller, &task);
    let entries = digest.tasks.get(&(caller, task)).into_iter().flatten().rev();
    let mut timeline: Vec<(Time, Markup)> =
        runs(&live).chain(entries.map(|entry| (entry.at, event(entry)))).collect();
    timeline.sort_by_key(|(at, _)| *at);
    let (count, shown): (_, Vec<Claim>) =
        (live.len(), live.into_iter().rev().take(MAX_FACTS).map(Claim::from).collect());
    Ok(html! {
        h1 { (heading) }
        h2 { "Timeline" span.quiet { "A read that succeeded shows while a fact of its own is live." } }
        (table(&["When", "Event", "Tool", "Detail"], timeline.into_iter().map(|(_, row)| row), "Nothing is on record."))
        h2 { "Live facts" span.count { (count) } }
        (facts(&shown, "None."))
    })
}

/// A row for each of the latest runs that established these facts.
fn runs(live: &[Fact]) -> impl Iterator<Item = (Time, Markup)> {
    let mut by_run = IndexMap::<_, Vec<&Fact>>::new();
    live.iter().rev().for_each(|fact| by_run.entry(&fact.receipt).or_default().push(fact));
    by_run.into_values().take(MAX_KEPT).filter_map(|facts| {
        let Fact { at, tool, name: kind, key, .. } = facts.last()?;
        let row = html! {
            td { (time(at)) } td { "established" } td { (name(tool)) }
            td.wide { (name(kind)) " " (name(key)) @if facts.len() > 1 { " and " (facts.len() - 1) " more" } }
        };
        Some((*at, row))
    })
}

fn event(entry: &Entry) -> Markup {
    html! {
        td { (time(entry.at)) }
        td { (entry.event.to_string()) }
        td { (name(&entry.tool)) }
        td.wide {
            @if let Some(ended) = entry.status { (status(ended)) " " }
            @for part in entry.rules.iter().map(|rule| &**rule).chain(entry.fields.iter().map(String::as_str)) { (name(part)) " " }
            (text(entry.detail.as_deref().unwrap_or_default()))
        }
    }
}
