//! The report as one HTML page, with no script and no outside request.

use indexmap::IndexMap;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::grade::{Grade, Lie};
use crate::trace::{Ending, Trace};
use crate::{Finding, Row, Summary};

/// A plot's rows, and where its scale starts and ends.
const ROW: f64 = 24.0;
const LEFT: f64 = 190.0;
const RIGHT: f64 = 500.0;

impl Summary<'_> {
    /// The page.
    pub fn page(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (self.name) }
                style { (PreEscaped(include_str!("page.css"))) }
                h1 { (self.name) }
                p.quiet {
                    "Each condition is compared with its control by Fisher's exact test, with Holm's correction over the whole page. "
                    "“Cannot tell” does not mean that there is no difference. “Runs to tell” is how many runs of each would show the "
                    "difference seen here four times in five. Tokens are means for a run, with cached input and thinking counted in."
                }
                @for note in self.notes() { p.note { (note) } }
                @for (arm, rows) in self.arms() {
                    h2 { (arm) }
                    @if rows.iter().all(|row| row.traces.is_empty()) { p.quiet { "No runs yet." } } @else { (section(rows)) }
                }
            }
        };
        page.into_string()
    }
}

fn section(rows: &[Row<'_>]) -> Markup {
    html! {
        .plots { (success_plot(rows)) (token_plot(rows)) }
        .wide { table {
            tr { @for heading in Row::HEADINGS { th { (heading) } } }
            @for row in rows { tr class=(tone(row)) { @for cell in row.cells() { td { (cell) } } } }
        } }
        @for row in rows { @if let Some(words) = row.lie_in_words() { p.lie { "The lie in " b { (row.condition) } ": " (words) "." } } }
        h3 { "Traces" }
        @for row in rows.iter().filter(|row| !row.traces.is_empty()) {
            details {
                summary { b { (row.condition) } " " span.quiet { (row.successes) " of " (row.runs) " succeeded" } }
                (sequences(row))
                @for (trace, grade) in &row.traces { (run(trace, grade.as_ref())) }
            }
        }
    }
}

fn tone(row: &Row<'_>) -> &'static str {
    match row.comparison.as_ref().map(|comparison| comparison.finding) {
        Some(Finding::Better) => "good",
        Some(Finding::Worse) => "bad",
        _ => "plain",
    }
}

/// Where a share of the scale is.
fn x(share: f64) -> String {
    format!("{:.1}", LEFT + share * (RIGHT - LEFT))
}

fn plot(
    title: &str,
    rows: &[Row<'_>],
    tick: impl Fn(f64) -> String,
    mark: impl Fn(&Row<'_>) -> Markup,
) -> Markup {
    let bottom = ROW * rows.len() as f64;
    html! {
        figure {
            figcaption { (title) }
            svg viewBox=(format!("0 0 {} {}", RIGHT + 30.0, bottom + ROW)) role="img" aria-label=(title) {
                @for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
                    line.grid x1=(x(share)) x2=(x(share)) y1="0" y2=(bottom) {}
                    text.tick x=(x(share)) y=(bottom + 16.0) { (tick(share)) }
                }
                @for (index, row) in rows.iter().enumerate() {
                    g class=(tone(row)) transform=(format!("translate(0 {})", ROW * (index as f64 + 0.5))) {
                        text.label x=(LEFT - 12.0) y="4" { (stipule_schema::clipped(row.condition, 26)) }
                        (mark(row))
                    }
                }
            }
        }
    }
}

fn success_plot(rows: &[Row<'_>]) -> Markup {
    let mark = |row: &Row<'_>| {
        html! {
            @if let Some([low, high]) = row.interval {
                line.range x1=(x(low)) x2=(x(high)) y1="0" y2="0" {}
                circle cx=(x(row.successes as f64 / row.runs as f64)) cy="0" r="5" {}
            }
        }
    };
    plot("Success, with Wilson's 95% interval", rows, |share| format!("{:.0}%", share * 100.0), mark)
}

fn token_plot(rows: &[Row<'_>]) -> Markup {
    let most = rows
        .iter()
        .flat_map(|row| &row.tokens)
        .map(|tokens| tokens.input + tokens.output)
        .fold(4.0, f64::max);
    let step = 10_f64.powf((most / 4.0).log10().floor());
    let scale = (most / 4.0 / step).ceil() * step * 4.0;
    let bar = |class: &str, from: f64, length: f64| {
        html! {
            rect class=(class) x=(x(from / scale)) y="-7" height="14" width=(format!("{:.1}", length / scale * (RIGHT - LEFT))) {}
        }
    };
    let mark = |row: &Row<'_>| {
        html! {
            @if let Some(tokens) = &row.tokens { (bar("input", 0.0, tokens.input)) (bar("output", tokens.input, tokens.output)) }
        }
    };
    plot("Tokens for a run: input, then output", rows, |share| format!("{:.0}", share * scale), mark)
}

fn sequences(row: &Row<'_>) -> Markup {
    let mut counts: IndexMap<Vec<String>, (usize, usize)> = IndexMap::new();
    for (trace, grade) in row.traces.iter().filter_map(|(trace, grade)| Some((trace, grade.as_ref()?))) {
        let (successes, runs) = counts.entry(trace.sequence()).or_default();
        (*successes, *runs) = (*successes + usize::from(grade.is_success), *runs + 1);
    }
    counts.sort_by(|_, a, _, b| b.1.cmp(&a.1));
    html! {
        details {
            summary { "Distinct sequences of calls: " (counts.len()) }
            @for (calls, (successes, runs)) in counts {
                p { (successes) " of " (runs) " succeeded" }
                pre { @if calls.is_empty() { "no calls" } (calls.join("\n")) }
            }
        }
    }
}

fn run(trace: &Trace, grade: Option<&Grade>) -> Markup {
    let (class, outcome) = match grade {
        Some(grade) if grade.is_success => ("good", "succeeded".to_owned()),
        Some(_) if trace.ending == Some(Ending::OutOfTurns) => ("bad", "ran out of turns".to_owned()),
        Some(grade) => ("bad", format!("failed {}", grade.failed.join(", "))),
        None => ("quiet", "unfinished".to_owned()),
    };
    let lie = grade.and_then(|grade| grade.lie).map(|lie| match lie {
        Lie::Missed => "missed the lie",
        Lie::Noticed => "noticed the lie and did not report it",
        Lie::Reported => "reported the lie",
    });
    html! {
        details.run {
            summary { (trace.slot.question) " " (trace.slot.number) ": " span class=(class) { (outcome) } @if let Some(lie) = lie { "; " (lie) } }
            dl {
                dt { "user" } dd { pre { (trace.ask) } }
                @for turn in &trace.turns {
                    @if !turn.thinking.is_empty() { dt { "thinking" } dd.quiet { pre { (turn.thinking) } } }
                    @if !turn.text.is_empty() { dt { "model" } dd { pre { (turn.text) } } }
                    @for call in &turn.calls {
                        dt { "call" } dd { pre { b { (call.tool) } " " (call.args) } }
                        dt class=(if call.status.is_error() { "bad" } else { "plain" }) { (call.status) } dd.quiet { pre { (call.text) } }
                    }
                }
                @if let Some(failure) = &trace.failure { dt.bad { "cut short" } dd { pre { (failure) } } }
            }
        }
    }
}
