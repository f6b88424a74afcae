//! What a result means: errors, the output schema, `ensures`, `empty`, `partial` and `returns`.

use std::time::Duration;

use stipule_json::{Object, Raw};

use super::establish::Findings;
use super::{Effected, Failure, Judgement};
use crate::catalog::Level;
use crate::contract::file::Effect;
use crate::contract::rules::{ErrorRule, Returns, Rule};
use crate::dispatch::{Call, Ticket};
use crate::expr::{EvalError, Scope};
use crate::{Answer, Problem, RuleId, Stage, Status, Time, ToolResult, Verdict};

/// Who produced a result.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// The tool, or its server on its behalf.
    Tool,
    /// The tool, naming its own error.
    Named(&'a Failure),
    /// The server, failing.
    Fault,
}

/// A rule that a result broke, or that could not be evaluated on it.
pub(super) struct Breach(pub RuleId, pub String);

impl Breach {
    pub fn of(rule: &RuleId) -> impl Fn(EvalError) -> Self {
        |error| Self(rule.clone(), error.to_string())
    }
}

/// Sets `result`, `text` and `is_error`, where they are read.
pub(crate) fn set_result(scope: &mut Scope, result: &ToolResult, is_read: impl Fn(&str) -> bool) {
    if is_read("result") {
        scope.set_json("result", result.value());
    }
    if is_read("text") {
        scope.set_text("text", result.text());
    }
    if is_read("is_error") {
        scope.set_bool("is_error", result.is_error());
    }
}

/// A result on its way out through the levels, from the server's tool to the one that was called.
struct Reading<'a> {
    call: &'a Call,
    result: ToolResult,
    verdict: Verdict,
    /// The message of the `errors` rule that named it.
    named: Option<String>,
    /// Whether that rule went by what the error says, rather than matching any.
    is_recognised: bool,
    /// What each level's rules saw, and the status that they came to, innermost first.
    seen: Vec<(Scope, ToolResult, Status)>,
    observed: Vec<Verdict>,
}

impl Call {
    pub(super) fn read_result(
        &self,
        ticket: &Ticket,
        result: ToolResult,
        source: Source<'_>,
        now: Time,
    ) -> Judgement {
        let failed = result.is_error();
        let verdict = self.verdict(ticket, if failed { Status::ToolError } else { Status::Ok });
        let mut reading = Reading {
            call: self,
            result,
            verdict,
            named: None,
            is_recognised: false,
            seen: Vec::new(),
            observed: Vec::new(),
        };
        if let Source::Named(Failure { status, message, field, retry_after }) = source {
            let status = if status.can_name_an_error() { *status } else { Status::ToolError };
            let field = field.as_ref().map(|name| stipule_json::pointer::child("", name));
            reading.name(status, message.clone(), field, *retry_after);
        }
        let findings = reading
            .through_levels(ticket)
            .and_then(|()| Findings::gather(self, ticket, &reading.seen, &mut reading.verdict, now));

        let is_named = reading.named.is_some();
        // A repeat is the caller's to decide, unless no receipt could clear it or it could not be put right.
        let needs_a_person = self.effect() == Effect::Irreversible || self.plan.has_key();
        let effected = match source {
            _ if is_named && reading.verdict.status == Status::OutcomeUnknown => Effected::Unknown,
            Source::Fault if !reading.is_recognised && self.is_once() => Effected::Unknown,
            Source::Fault if !reading.is_recognised => Effected::Maybe,
            _ if is_named => Effected::No,
            // A breach does not undo the call.
            _ if !failed => Effected::Yes,
            _ if self.is_once() && (needs_a_person || findings.is_err()) => Effected::Unknown,
            _ => Effected::Maybe,
        };
        let observed = std::mem::take(&mut reading.observed);
        let (answer, findings) = match findings {
            _ if effected == Effected::Unknown
                && self.is_once()
                && reading.verdict.status != Status::OutcomeUnknown =>
            {
                return self.lost(
                    ticket,
                    &format!("it failed with: {}", stipule_schema::clipped(&reading.result.shown(), 2000)),
                );
            }
            Ok(findings) => (reading.into_answer(), findings),
            Err(Breach(rule, detail)) => {
                let verdict =
                    Verdict { detail: Some(detail), ..self.verdict(ticket, Status::Internal).by(&rule) };
                (Answer::saying(self.plan.name(), verdict), Findings::default())
            }
        };
        Judgement { findings, observed, ..Judgement::new(answer, effected) }
    }
}

impl Reading<'_> {
    fn through_levels(&mut self, ticket: &Ticket) -> Result<(), Breach> {
        let plan = &self.call.plan;
        for (level, scope) in plan.levels.iter().zip(&ticket.scopes).rev() {
            let mut scope = scope.clone();
            set_result(&mut scope, &self.result, |variable| level.rules.reads.variable(variable));
            if self.named.is_none() {
                self.name_error(level, &scope)?;
            }
            let before =
                if level.rules.establishes.is_empty() { ToolResult::default() } else { self.result.clone() };
            if !self.verdict.status.is_error() {
                if self.seen.is_empty() {
                    self.check_output_schema()?;
                }
                self.classify(level, &scope)?;
                self.project(level, &scope)?;
            }
            if plan.has_contract {
                self.seen.push((scope, before, self.verdict.status));
            }
        }
        Ok(())
    }

    fn name_error(&mut self, level: &Level, scope: &Scope) -> Result<(), Breach> {
        for error @ ErrorRule { rule, status, field, retry_after, message } in &level.rules.errors {
            match rule.expr.holds(scope) {
                Ok(true) => {}
                Ok(false) => continue,
                // An error seldom has the shape of a result, and it is an error either way.
                Err(_) if self.result.is_error() => continue,
                Err(error) => return Err(Breach::of(&rule.id)(error)),
            }
            // The contract's own words say what to do, unless there is a wait to add.
            self.verdict.advice = message.as_ref().filter(|_| retry_after.is_none()).map(|_| String::new());
            let message =
                message.as_ref().map_or_else(|| self.result.shown(), |message| message.render(scope));
            let seconds = retry_after
                .as_ref()
                .and_then(|expr| expr.text(scope).ok()?.trim_end_matches('s').parse().ok());
            self.verdict.rules.push(rule.id.clone());
            self.is_recognised = error.reads_the_error();
            self.name(*status, message, field.clone(), seconds);
            break;
        }
        Ok(())
    }

    fn name(&mut self, status: Status, message: String, field: Option<String>, seconds: Option<f64>) {
        let wait = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let problem = Problem { field, ..Problem::new(stipule_schema::clipped(&message, 2000)) };
        let verdict = Verdict { status, ..self.verdict.clone() }.with_problems([problem]);
        self.verdict = wait.into_iter().fold(verdict, Verdict::with_retry_after);
        self.named = Some(message);
    }

    fn check_output_schema(&mut self) -> Result<(), Breach> {
        let Some(schema) = &self.call.plan.output else { return Ok(()) };
        let detail = match self.result.structured().map(Raw::tree) {
            Some(Ok(tree)) if schema.accepts(&tree) => return Ok(()),
            Some(Ok(tree)) => {
                let problems = schema.problems_up_to(&tree, 3).into_iter();
                problems
                    .map(|problem| {
                        format!("{} {}", problem.field_to_log().unwrap_or_default(), problem.reason)
                    })
                    .collect::<Vec<_>>()
                    .join("; ")
            }
            Some(Err(error)) => format!("{} {error}", schema.masked(&error.at)),
            None => "there is no `structuredContent`".to_owned(),
        };
        let (rule, detail) = (
            format!("{}.outputSchema", self.call.plan.name()).into(),
            format!("the result breaks its schema: {detail}"),
        );
        if !self.call.catalog.only_observes() {
            return Err(Breach(rule, detail));
        }
        self.observed.push(Verdict::internal(Stage::Result, detail).by(&rule));
        Ok(())
    }

    fn classify(&mut self, level: &Level, scope: &Scope) -> Result<(), Breach> {
        let holds = |rule: &Rule| rule.expr.holds(scope).map_err(Breach::of(&rule.id));
        for (rule, note) in &level.rules.ensures {
            if !holds(rule)? {
                return Err(Breach(
                    rule.id.clone(),
                    note.clone().unwrap_or_else(|| format!("`{}` does not hold", rule.expr.source())),
                ));
            }
        }
        // An empty page of a longer answer is partial, not empty.
        for (rule, status) in [(&level.rules.empty, Status::Empty), (&level.rules.partial, Status::Partial)] {
            if let Some(rule) = rule
                && holds(rule)?
            {
                self.verdict.status = self.verdict.status.max(status);
                self.verdict.rules.push(rule.id.clone());
            }
        }
        Ok(())
    }

    fn project(&mut self, level: &Level, scope: &Scope) -> Result<(), Breach> {
        let (id, value) = match &level.rules.returns {
            None => return Ok(()),
            Some(Returns::Value(rule)) => (&rule.id, rule.expr.json(scope)),
            Some(Returns::Members(id, members)) => {
                let members =
                    members.iter().map(|(name, expr)| Ok((name.as_str().into(), expr.json(scope)?)));
                (
                    id,
                    members
                        .collect::<Result<Vec<_>, _>>()
                        .map(|members| Object::from_distinct(members).into()),
                )
            }
        };
        self.result = ToolResult::from_value(value.map_err(Breach::of(id))?);
        self.verdict.rules.push(id.clone());
        Ok(())
    }

    fn into_answer(mut self) -> Answer {
        let (plan, verdict) = (&self.call.plan, self.verdict);
        match (verdict.status, self.named) {
            (_, None) if !self.call.is_governed() => Answer::passing(self.result),
            (Status::ToolError, Some(message)) => Answer::carrying(ToolResult::from_error(&message), verdict),
            (_, Some(_)) => Answer::saying(plan.name(), verdict),
            (Status::Empty | Status::Partial, None) => {
                self.result.append_text(&verdict.text(plan.name()));
                Answer::carrying(self.result, verdict)
            }
            (_, None) => Answer::carrying(self.result, verdict),
        }
    }
}
