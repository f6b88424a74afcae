//! Prints verdicts as they come, and at the end what each rule refused.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use stipule::{Stage, Status, Verdict};
use stipule_core::RuleId;
use stipule_json::Raw;

use crate::Report;
use crate::terminal::{self, BOLD, DIM, counted, inert, inert_lines};

pub struct Judged<'a> {
    pub run: &'a str,
    pub call_id: &'a str,
    pub tool: &'a str,
    pub verdict: &'a Verdict,
    pub tool_failed: bool,
}

#[derive(Serialize)]
struct CallLine<'a> {
    run: &'a str,
    call_id: &'a str,
    tool: &'a str,
    status: Status,
    stage: Stage,
    refused: bool,
    #[serde(flatten)]
    refusal: Option<Refusal<'a>>,
}

#[derive(Serialize)]
struct Refusal<'a> {
    rules: &'a [RuleId],
    call_first: &'a [String],
    asks_for_a_read: bool,
    text: &'a str,
    tool_failed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a str>,
}

#[derive(Default, Serialize)]
struct Tally {
    refused: usize,
    /// The call lacked only evidence, so the model could have read and gone on.
    asked_for_a_read: usize,
    /// The tool itself failed the call, so refusing it cost nothing.
    tool_failed: usize,
}

pub struct Summary {
    out: Box<dyn Write>,
    as_json: bool,
    calls: usize,
    by_stage: BTreeMap<Stage, usize>,
    by_rule: BTreeMap<RuleId, Tally>,
}

impl Summary {
    pub fn start(as_json: bool) -> io::Result<Self> {
        let mut out: Box<dyn Write> =
            if as_json { Box::new(terminal::plain_stdout()) } else { Box::new(terminal::stdout()) };
        write!(out, "{}", if as_json { r#"{"calls":["# } else { "" })?;
        Ok(Self { out, as_json, calls: 0, by_stage: BTreeMap::new(), by_rule: BTreeMap::new() })
    }

    pub fn add(
        &mut self,
        &Judged { run, call_id, tool, verdict, tool_failed }: &Judged<'_>,
    ) -> io::Result<()> {
        let (refused, rules) = (verdict.is_refusal(), &verdict.rules);
        let text = if refused { verdict.text(tool) } else { String::new() };
        if verdict.status.is_error() {
            *self.by_stage.entry(verdict.stage).or_default() += 1;
        }
        for rule in rules.iter().filter(|_| refused) {
            let tally = self.by_rule.entry(rule.clone()).or_default();
            tally.refused += 1;
            tally.asked_for_a_read += usize::from(verdict.lacks_evidence);
            tally.tool_failed += usize::from(tool_failed);
        }
        self.calls += 1;
        if self.as_json {
            let refusal = Refusal {
                rules,
                call_first: &verdict.call_first,
                asks_for_a_read: verdict.lacks_evidence,
                text: &text,
                tool_failed,
                detail: verdict.detail.as_deref(),
            };
            let line = CallLine {
                run,
                call_id,
                tool,
                status: verdict.status,
                stage: verdict.stage,
                refused,
                refusal: refused.then_some(refusal),
            };
            return write!(self.out, "{}\n{}", if self.calls > 1 { "," } else { "" }, Raw::of(&line));
        }
        if refused || verdict.status == Status::Internal {
            writeln!(
                self.out,
                "{BOLD}{}{BOLD:#} {DIM}{} {}{DIM:#}",
                inert(run),
                inert(call_id),
                inert(rules.join(", "))
            )?;
            let text = verdict
                .detail
                .as_ref()
                .map_or(text, |detail| format!("{}: {tool}: {detail}", verdict.status));
            writeln!(self.out, "    {}", inert_lines(stipule_schema::clipped(&text, 600), 4))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Report> {
        let [selection, dispatch, result] = [Stage::Selection, Stage::Dispatch, Stage::Result]
            .map(|stage| self.by_stage.get(&stage).copied().unwrap_or(0));
        let out = &mut self.out;
        if self.as_json {
            let stages = serde_json::json!({"selection": selection, "dispatch": dispatch, "result": result});
            writeln!(out, "\n],\"rules\":{},\"stages\":{stages}}}", Raw::of(&self.by_rule))?;
        } else {
            if !self.by_rule.is_empty() {
                writeln!(out, "\n{BOLD}refused  asked for a read  tool failed anyway  rule{BOLD:#}")?;
            }
            for (rule, tally) in &self.by_rule {
                writeln!(
                    out,
                    "{:>7}  {:>16}  {:>18}  {}",
                    tally.refused,
                    tally.asked_for_a_read,
                    tally.tool_failed,
                    inert(rule)
                )?;
            }
            let calls = counted(self.calls, "call");
            writeln!(
                out,
                "\n{calls}: {selection} refused at selection, {dispatch} refused at dispatch, {result} failed at result"
            )?;
        }
        out.flush().map(|()| Report::of(selection + dispatch > 0))
    }
}
