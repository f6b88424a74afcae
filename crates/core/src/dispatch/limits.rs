//! What a task may do at this point: its current outcome, `attempts` and `rate`.

use super::{Call, Dispatch, Flow, Force, Input};
use crate::catalog::Level;
use crate::state::locks::Access;
use crate::state::task::Phase;
use crate::state::{Key, keys, limits};
use crate::{Stage, Status, Verdict};

impl<'a> Dispatch<'a, '_> {
    pub(super) fn phase(&mut self) -> Flow<Phase<'a>> {
        let Call { session, catalog, top, .. } = self.call;
        // A write that consults the store anyway heeds its task's outcomes, through whichever handle it comes.
        let consults_store = top.outline.is_some() && session.task.name().is_some();
        let steered = session.steered || (consults_store && session.was_limited(self.txn));
        Ok(session.phase(self.txn, catalog, steered)?)
    }

    pub(super) fn current_outcome(&mut self) -> Flow {
        let Call { session, plan, .. } = self.call;
        let phase = self.phase()?;
        if let Phase::Working { outcome, .. } = &phase {
            // Two writes must not both be let in by an outcome that one of them finishes.
            let counted = outcome
                .done
                .iter()
                .flat_map(|(_, reads)| &reads.facts)
                .filter(|fact| plan.writes_fact(fact) && self.call.dry_run.is_none());
            self.locks.extend(
                counted.map(|fact| (keys::lock(&keys::tally(session.key(), fact)), Access::Exclusive)),
            );
        }
        if phase.admits(plan, self.call.effect()) || self.force == Force::Regardless {
            return Ok(());
        }
        let reason = match phase {
            Phase::Working { name, outcome } => {
                format!("The task's current step is `{name}`, which uses only {}.", outcome.tools.join(", "))
            }
            Phase::AllDone => "The task's work is done, so it may only read.".to_owned(),
            Phase::Ended => "The task has ended, after a day of disuse, so it may only read.".to_owned(),
            Phase::ReadOnly | Phase::Free => "This task may only read.".to_owned(),
        };
        Err(Verdict::refusal(Status::FailedPrecondition, reason)
            .at(Stage::Selection)
            .by(&"outcome".into())
            .into())
    }

    pub(super) fn limits(&mut self, level: &Level, input: &Input) -> Flow {
        let session = &self.call.session;
        if let Some((rule, limit)) = &level.rules.attempts {
            // Word from the user starts the count again.
            let turns = session.open(self.txn)?.unwrap_or_default().turns.to_string();
            let key = keys::attempts(session.key(), &[&level.name, &input.digest, &turns]);
            let failures: u32 = self.txn.value(&key).unwrap_or(0);
            if failures >= *limit {
                let verdict = Verdict::refusal(
                    Status::FailedPrecondition,
                    format!("This same call has already failed {failures} times."),
                );
                self.stop(verdict.by(rule).advising("Stop retrying, and ask the user how to go on.").into())?;
            }
            self.ticket.attempts.push(key);
        }
        if let Some(rate) = &level.rules.rate
            && !self.is_continuation()
            && let Some(wait) = limits::wait(self.txn, &session.caller.id, &level.name, rate)
        {
            let reason =
                format!("Its limit is {} calls in {}.", rate.calls, humantime::format_duration(rate.period));
            self.stop(
                Verdict::refusal(Status::RateLimited, reason).with_retry_after(wait).by(&rate.id).into(),
            )?;
        }
        Ok(())
    }

    pub(super) fn count_towards_rates(&mut self) {
        let call = self.call;
        let Some(suspension) = call.suspension_row() else { return };
        if self.is_continuation() {
            return self.txn.delete(suspension);
        }
        for level in &call.plan.levels {
            if let Some(rate) = &level.rules.rate {
                limits::count(self.txn, &call.session.caller.id, &level.name, rate);
            }
        }
    }

    /// Whether it brings the answer to a question that its server asked, and so has been counted already.
    fn is_continuation(&mut self) -> bool {
        self.call.suspension_row().is_some_and(|row| self.txn.value::<()>(&row).is_some())
    }
}

impl Call {
    /// Where it is noted that this call waits for its client's answer, if a `rate` will ask.
    pub(crate) fn suspension_row(&self) -> Option<Key> {
        let is_limited = self.plan.rules().any(|rules| rules.rate.is_some());
        is_limited.then(|| keys::suspended(self.session.key(), &self.fingerprint()))
    }
}
