//! Signs that a tool is not what it says: models' reports, and results that broke the contract.

use maud::{Markup, html};
use stipule::Time;

use super::digest::{Digest, Minute, Tally, minute};
use super::parts::{name, table, task_link, text, time};

const DAY: Minute = 24 * 60;

pub(super) fn lately(digest: &Digest, now: Time) -> usize {
    let entries = digest.reports.iter().chain(digest.breaches.values().map(|tally| &tally.latest));
    entries.filter(|entry| minute(entry.at) > minute(now) - DAY).count()
}

pub(super) fn page(digest: &Digest) -> Markup {
    let reports = digest.reports.iter().map(|entry| {
        html! {
            td { (name(&entry.tool)) }
            td.wide { (text(entry.detail.as_deref().unwrap_or_default())) }
            td { (time(entry.at)) ", " (task_link(&entry.caller, &entry.task)) }
        }
    });
    let mut breaches: Vec<_> = digest.breaches.iter().collect();
    breaches.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.latest.at));
    let breaches = breaches.into_iter().map(|((tool, rules), tally @ Tally { latest, .. })| {
        html! {
            td.number { (tally.since(0)) }
            td { (name(tool)) }
            td { (name(rules)) }
            td.wide { (text(latest.detail.as_deref().unwrap_or_default())) }
            td { (time(latest.at)) ", " (task_link(&latest.caller, &latest.task)) }
        }
    });
    html! {
        h1 { "From models" span.quiet { "In their own words, which nothing has checked." } }
        (table(&["Tool", "Report", "When"], reports, "None. With feedback: true in the contract, models have a tool for this."))
        h1 { "Breaches" span.quiet { "Results that broke ensures or their schema, and rules that could not be evaluated." } }
        (table(&["Calls", "Tool", "Rule", "Cause", "Latest"], breaches, "None."))
    }
}
