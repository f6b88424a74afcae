//! What has moved: the servers from the lock, callers from old names, and the contract itself.

use maud::{Markup, html};
use stipule::{Catalog, Entry, Event};

use super::digest::Digest;
use super::parts::{name, table, text, time};

pub(super) fn page(digest: &Digest, catalog: &Catalog) -> Markup {
    let detail = |entry: &Entry| html! { td.wide { (text(entry.detail.as_deref().unwrap_or_default())) } };
    let now = catalog
        .drift()
        .iter()
        .map(|drift| html! { td { (name(&drift.tool)) } td.wide { (text(&drift.reason)) } td { "now" } });
    let earlier =
        digest.drift.iter().filter(|entry| catalog.drift().iter().all(|drift| drift.tool != entry.tool));
    let earlier =
        earlier.map(|entry| html! { td { (name(&entry.tool)) } (detail(entry)) td { (time(entry.at)) } });
    let old_names = digest.old_names.values().map(|tally| {
        let entry = &tally.latest;
        html! { td.number { (tally.since(0)) } td { (name(&entry.tool)) } (detail(entry)) td { (text(&entry.caller)) } td { (time(entry.at)) } }
    });
    let reloads = digest.reloads.iter().take(10).map(|entry| {
        html! {
            td { (time(entry.at)) }
            td { @if entry.event == Event::Reloaded { span.status { "applied" } } @else { span.status.bad { "not applied" } } }
            (detail(entry))
        }
    });
    html! {
        h1 { "Drift from the lock" }
        (table(&["Tool", "How it differs", "Seen"], now.chain(earlier), "No server has been seen to differ from a lock."))
        h1 { "Old names in use" }
        (table(&["Calls", "Tool", "Name", "Caller", "Latest"], old_names, "No old name has been used."))
        h1 { "Changes to the contract" }
        (table(&["When", "Result", "Cause"], reloads, "None while a gateway ran."))
    }
}
