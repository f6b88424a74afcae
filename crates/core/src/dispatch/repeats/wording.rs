//! What a repeat is told of a write that has ended.

use std::collections::BTreeSet;

use stipule_json::Raw;
use stipule_schema::clipped;

use super::{Earlier, Match, Sameness, State};
use crate::dispatch::{Dispatch, REPEAT_OF, Stop};
use crate::identity::Likeness;
use crate::state::{history, keys};
use crate::{Answer, Receipt, Stage, Status, ToolResult, Verdict};

/// How much of an earlier result `ALREADY_DONE` quotes.
const MAX_QUOTED_RESULT: usize = 4000;

impl Dispatch<'_, '_> {
    pub(super) fn tell_of(&mut self, earlier: &Earlier, how: &Match, latest: &Receipt) -> Stop {
        let rule = match &how.by {
            Sameness::ContractKey(rule) => rule.clone(),
            _ => format!("{}.repeat", self.call.plan.name()).into(),
        };
        let doubt = self.doubt(earlier, how);
        if !self.is_own(earlier) {
            let verdict = match doubt {
                Some(_) => Verdict::another_caller_may_have_done_it(),
                None => Verdict::refusal(
                    Status::AlreadyDone,
                    "It has been done already, and can be done only once.",
                ),
            };
            return verdict.by(&rule).into();
        }
        let receipt = Some(earlier.receipt.clone());
        if let Some(doubt) = doubt {
            let advice = format!(
                "Find out whether it has happened. {}",
                self.way_round(earlier, how, latest, "If it has not")
            );
            return Verdict {
                receipt,
                ..Verdict::refusal(Status::OutcomeUnknown, doubt).by(&rule).advising(advice)
            }
            .into();
        }
        match self.result_of(earlier) {
            Some(result) if how.by == Sameness::ProgramKey => {
                let verdict = result.verdict().unwrap_or_else(|| Verdict::new(Status::Ok, Stage::Result));
                Stop::Answer(Answer::carrying(result, Verdict { replayed: true, receipt, ..verdict }))
            }
            result => Verdict { receipt, ..self.already_done(earlier, how, latest, result).by(&rule) }.into(),
        }
    }

    /// Why it cannot be said that this call is done, if it cannot.
    fn doubt(&self, earlier: &Earlier, how: &Match) -> Option<String> {
        let when = format!("{} (receipt {})", earlier.at.ago(self.txn.now), earlier.receipt);
        if matches!(earlier.state, State::Failed(_)) {
            Some(format!("The same call was sent {when} and failed, but it may have acted before it failed."))
        } else if how.tool != Likeness::Same {
            Some(format!(
                "The same call of {}, which may be this tool's old name, was done {when}.",
                earlier.tool
            ))
        } else if how.by == Sameness::Arguments && how.arguments != Likeness::Same {
            Some(format!(
                "A call was done {when} that differs only in arguments which the tool has changed since."
            ))
        } else if how.by == Sameness::Arguments && self.is_bound_otherwise(earlier) {
            Some(format!(
                "The same call was done {when}, but on other evidence, so it may have gone to another record."
            ))
        } else if !self.is_same_entry(earlier) && !self.call.plan.has_key() {
            Some(format!(
                "The same call was done {when}, but its server's command, folder, URL, environment or headers \
                 were different, so that may have been another workspace."
            ))
        } else {
            None
        }
    }

    fn is_bound_otherwise(&self, earlier: &Earlier) -> bool {
        let both = self.search.identity.bound.as_ref().zip(earlier.claim.identity.bound.as_ref());
        self.search.is_complete && both.is_some_and(|(own, other)| own != other)
    }

    fn already_done(
        &mut self,
        earlier: &Earlier,
        how: &Match,
        latest: &Receipt,
        result: Option<ToolResult>,
    ) -> Verdict {
        let mut reason =
            format!("It was done {} (receipt {}).", earlier.at.ago(self.txn.now), earlier.receipt);
        let since = history::tools_since(self.txn, &earlier.caller, &earlier.receipt, earlier.version);
        let (condition, introduction) = if since.is_empty() {
            ("Only if the user wants it done a second time", "Its result was")
        } else {
            reason += &format!(" {} run since, and may have undone it.", subject(since));
            (
                "If it has been undone, or the user wants it done a second time",
                "Its result at that time, which may no longer hold",
            )
        };
        let result = match result {
            Some(result) => format!("{introduction}:\n{}", clipped(&result.shown(), MAX_QUOTED_RESULT)),
            None => "Its result is not on record.".to_owned(),
        };
        Verdict::refusal(Status::AlreadyDone, reason)
            .advising(format!("{} {result}", self.way_round(earlier, how, latest, condition)))
    }

    /// How to run the call all the same, under `condition`.
    fn way_round(&self, earlier: &Earlier, how: &Match, latest: &Receipt, condition: &str) -> String {
        let receipt = &earlier.receipt;
        match (&how.by, &earlier.state) {
            (Sameness::Arguments, _) if self.call.plan.takes_repeat_of() => {
                format!("{condition}, call again with {REPEAT_OF}: \"{latest}\".")
            }
            (_, State::Failed(_)) => {
                format!("{condition}, a person can run `stipule resolve {receipt} not-done`.")
            }
            _ => "It cannot be done again.".to_owned(),
        }
    }

    /// A result from another entry is not shown, since it may be another workspace's.
    fn result_of(&mut self, earlier: &Earlier) -> Option<ToolResult> {
        let State::Done { result: inline, .. } = &earlier.state else { return None };
        let result = inline.clone().or_else(|| self.txn.value::<Raw>(&keys::result(&earlier.receipt)));
        result.filter(|_| self.is_same_entry(earlier))?.as_object().map(ToolResult)
    }
}

/// "The tool a has", or "The tools a, b and c have".
fn subject(mut tools: BTreeSet<String>) -> String {
    let last = tools.pop_last().unwrap_or_default();
    if tools.is_empty() {
        format!("The tool {last} has")
    } else {
        format!("The tools {} and {last} have", Vec::from_iter(tools).join(", "))
    }
}
