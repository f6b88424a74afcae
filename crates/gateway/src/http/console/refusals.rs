//! Refusals and failures over time, with the three stages apart.

use std::cmp::Reverse;

use maud::{Markup, html};
use serde::Deserialize;
use stipule::{Stage, Time};

use super::digest::{Cause, Digest, MONTH, Minute, Tally, minute};
use super::parts::{name, status, table, task_link, time};

const MAX_ROWS: usize = 25;
const STAGES: [(Stage, &str, &str); 3] = [
    (Stage::Selection, "Selection", "The tool would not have been offered."),
    (Stage::Dispatch, "Dispatch", "The tool was right, and the call was not."),
    (Stage::Result, "Result", "The call ran, and came to an error."),
];
/// Each one's name, its minutes, and those of one bar.
const PERIODS: [(&str, Minute, Minute); 3] =
    [("hour", 60, 1), ("day", 24 * 60, 30), ("month", MONTH, 12 * 60)];

#[derive(Deserialize)]
pub(super) struct Query {
    last: Option<String>,
}

pub(super) fn lately(digest: &Digest, now: Time) -> usize {
    digest.refusals.values().map(|tally| tally.since(minute(now) - 5)).sum()
}

pub(super) fn page(digest: &Digest, Query { last }: Query, now: Time) -> Markup {
    let [hour, ..] = PERIODS;
    let (period, length, step) =
        PERIODS.into_iter().find(|(name, ..)| Some(*name) == last.as_deref()).unwrap_or(hour);
    let first = (minute(now) / step + 1) * step - length;
    html! {
        p.choices {
            "In the last"
            @for (name, ..) in PERIODS {
                a id={"last-" (name)} href={"#refusals?last=" (name)} aria-current=[(name == period).then_some("true")] { (name) }
            }
        }
        @for (stage, title, meaning) in STAGES {
            @let causes = causes(digest, stage, first);
            section.(stage.to_string()) {
                h1 { (title) span.count { (causes.iter().map(|(count, ..)| count).sum::<usize>()) } span.quiet { (meaning) } }
                @if !causes.is_empty() { (chart(&causes, (first, length, step), period)) }
                (table(&["Calls", "Tool", "Status", "Rule", "Field", "Latest"], causes.iter().take(MAX_ROWS).map(row), "None."))
                @if causes.len() > MAX_ROWS { p.quiet { "And " (causes.len() - MAX_ROWS) " rarer causes." } }
            }
        }
    }
}

type Counted<'a> = (usize, &'a Cause, &'a Tally);

fn causes(digest: &Digest, stage: Stage, first: Minute) -> Vec<Counted<'_>> {
    let of_stage = digest.refusals.iter().filter(|(cause, _)| cause.stage == stage);
    let mut causes: Vec<_> = of_stage
        .map(|(cause, tally)| (tally.since(first), cause, tally))
        .filter(|(count, ..)| *count > 0)
        .collect();
    causes.sort_by_key(|(count, ..)| Reverse(*count));
    causes
}

fn row((count, cause, Tally { latest, .. }): &Counted<'_>) -> Markup {
    html! {
        td.number { (count) }
        td { (name(&cause.tool)) }
        td { (status(cause.status)) @if cause.is_observed { span.quiet { " let through" } } }
        td { (name(&cause.rules)) }
        td { (name(&cause.fields)) }
        td { (time(latest.at)) ", " (task_link(&latest.caller, &latest.task)) }
    }
}

fn chart(causes: &[Counted<'_>], (first, length, step): (Minute, Minute, Minute), period: &str) -> Markup {
    let mut bars = vec![0; (length / step) as usize];
    for (minute, count) in causes.iter().flat_map(|(.., tally)| tally.by_minute.range(first..)) {
        bars.get_mut(((minute - first) / step) as usize).into_iter().for_each(|bar| *bar += count);
    }
    let tallest = bars.iter().copied().max().unwrap_or(0).max(1);
    let width =
        humantime::format_duration(std::time::Duration::from_secs(step.cast_unsigned() * 60)).to_string();
    html! {
        figure {
            svg.bars role="img" aria-label={"Calls over the last " (period)} viewBox={"0 0 " (bars.len() * 10) " 100"} preserveAspectRatio="none" {
                @for (index, count) in bars.iter().enumerate().filter(|(_, count)| **count > 0) {
                    @let height = (count * 100 / tallest).max(3);
                    rect x=(index * 10 + 1) y=(100 - height) width="8" height=(height) { title { (count) } }
                }
            }
            figcaption { span { "one " (period) " ago" } span { "at most " (tallest) " in " (width) } span { "now" } }
        }
    }
}
