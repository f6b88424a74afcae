//! Stores what a run came to: its write's fate, its facts, and its lines for the journal.

use std::time::Duration;

use super::{Effected, Judgement};
use crate::contract::file::Effect;
use crate::dispatch::{Call, Ticket};
use crate::state::history::{self, Ended};
use crate::state::writes::Fate;
use crate::state::{Fact, OpenWrite, StartAgain, Txn, facts, keys};
use crate::time::MINUTE;
use crate::{Answer, Entry, Event, Stage, Status};

/// How long a failure counts towards `attempts`.
const FAILURES_COUNT_FOR: Duration = MINUTE.saturating_mul(10);
/// How long a client may take to answer its server's question, before the call counts as a new one.
const SUSPENSIONS_LAST: Duration = MINUTE.saturating_mul(10);

impl Judgement {
    /// Stores the facts, closes the write and journals the call.
    pub fn record(&self, txn: &mut Txn<'_>, call: &Call, ticket: &Ticket) {
        if self.store(txn, call, ticket).is_err() || self.is_suspended {
            return;
        }
        for verdict in &self.observed {
            txn.journal(|| call.entry(Event::Observed).with_verdict(verdict));
        }
        let status = self.answer.status();
        if status.is_error() || self.is_journalled_write(call) {
            txn.journal(|| {
                let entry = Entry {
                    status: Some(status),
                    stage: Some(Stage::Result),
                    bound: ticket.bound.clone(),
                    ..call.entry(if status.is_error() { Event::Failed } else { Event::Wrote })
                };
                self.answer.verdict.iter().fold(entry, |entry, verdict| entry.with_verdict(verdict))
            });
        }
    }

    /// The answer to give instead of this one, if it says that the write failed while a later attempt
    /// has taken it over.
    pub fn correction(&self, txn: &mut Txn<'_>, call: &Call, ticket: &Ticket) -> Option<Answer> {
        let write =
            ticket.open_write().filter(|_| !matches!(self.effected, Effected::Yes | Effected::Unknown))?;
        let is_taken_over = match OpenWrite::load(txn, &write.row) {
            Some(stored) => stored.fence != write.fence,
            None => ended(txn, write).is_some_and(|ended| ended.done.is_some()),
        };
        is_taken_over.then(|| call.lost(ticket, "it has been sent again meanwhile").answer)
    }

    /// Whether recording it leaves a write that may be repeated holding its resources, since it may still be
    /// on its way. Its [`Hold`](crate::dispatch::Hold) lets them go.
    pub fn lingers(&self, ticket: &Ticket) -> bool {
        ticket.open_write().is_some_and(|write| !write.once && matches!(self.fate(ticket), Fate::Unknown))
    }

    fn fate(&self, ticket: &Ticket) -> Fate<'_> {
        match self.effected {
            _ if ticket.has_lost_attempt => Fate::Unknown,
            Effected::Yes => Fate::Done(Some(&self.answer)),
            Effected::No => Fate::NotDone,
            Effected::NotBegun => Fate::NotBegun,
            Effected::Maybe => Fate::Failed,
            Effected::Unknown => Fate::Unknown,
        }
    }

    fn store(&self, txn: &mut Txn<'_>, call: &Call, ticket: &Ticket) -> Result<(), StartAgain> {
        let may_have_acted = !matches!(self.effected, Effected::No | Effected::NotBegun);
        let presumes =
            ticket.write.as_ref().is_some_and(|write| may_have_acted && !write.presumed.is_empty());
        if !self.findings.is_empty() || !ticket.attempts.is_empty() || presumes {
            call.session.update(txn, |_| {})?;
        }
        let in_time = ticket.write.as_ref().is_none_or(|write| self.close(txn, write, ticket));
        // It happened, and its result is a breach, empty or partial. A budget must count it all the same.
        let shows_nothing = self.answer.status() != Status::Ok && !self.establishes();
        let is_unconfirmed = self.effected == Effected::Yes && shows_nothing;
        if let Some(write) = ticket.write.as_ref().filter(|_| is_unconfirmed && in_time) {
            write.presume(txn, |fact| Fact { is_doubtful: true, ..fact });
        }
        // A write that another task has sent again still counts in the budget of its own.
        let is_done = self.effected == Effected::Yes && in_time && !is_unconfirmed;
        if let Some(write) = ticket.write.as_ref().filter(|write| is_done && write.task != call.session.task)
        {
            write.presume(txn, |fact| fact);
        }
        self.findings.store(txn, call, ticket, in_time);

        let is_other_write = call.effect() != Effect::Read && call.plan.has_contract && !call.is_once();
        if let Some(window) = call.catalog.longest_window.filter(|_| is_other_write && may_have_acted) {
            let kept_for = window.min(facts::MAX_AGE);
            history::note(txn, &call.session.caller.id, &call.receipt(), call.plan.name(), kept_for);
        }
        if !self.is_suspended {
            self.count_attempt(txn, ticket);
        } else if let Some(row) = call.suspension_row() {
            txn.put(row, &(), Some(txn.now + SUSPENSIONS_LAST));
        }
        Ok(())
    }

    fn count_attempt(&self, txn: &mut Txn<'_>, ticket: &Ticket) {
        for key in &ticket.attempts {
            match (self.answer.status().is_error(), txn.value::<u32>(key)) {
                (true, failures) => {
                    txn.put(key.clone(), &(failures.unwrap_or(0) + 1), Some(txn.now + FAILURES_COUNT_FOR))
                }
                (false, Some(_)) => txn.delete(key.clone()),
                (false, None) => {}
            }
        }
    }

    /// Closes the write, and says whether it was still this attempt's to close.
    fn close(&self, txn: &mut Txn<'_>, write: &OpenWrite, ticket: &Ticket) -> bool {
        let fate = self.fate(ticket);
        if !ticket.is_open {
            // It ran without a claim, so there is only its effect to record.
            write.record(txn, fate);
            return true;
        }
        match OpenWrite::load(txn, &write.row) {
            Some(stored) if stored.fence == write.fence || self.effected == Effected::Yes => {
                OpenWrite { spans_tasks: stored.spans_tasks || write.spans_tasks, ..stored }.close(txn, fate);
                true
            }
            Some(_) => false,
            None => {
                self.record_late(txn, write);
                false
            }
        }
    }

    /// Takes in the answer to a write that has been settled meanwhile, perhaps wrongly.
    fn record_late(&self, txn: &mut Txn<'_>, write: &OpenWrite) {
        // It may have been this same answer that settled it, by a commit that seemed to fail.
        let is_recorded = ended(txn, write)
            .is_some_and(|ended| ended.done.is_some_and(|done| done.was_answered))
            || txn.version(&keys::failed_write(&write.receipt)) > 0;
        match self.effected {
            Effected::No | Effected::NotBegun => {}
            _ if is_recorded => {}
            Effected::Maybe | Effected::Unknown => write.raise_versions(txn),
            Effected::Yes => {
                OpenWrite { spans_tasks: true, ..write.clone() }.record(txn, Fate::Done(Some(&self.answer)));
                write.presume(txn, |fact| Fact { seen: Some(0), ..fact });
                txn.make_durable();
                txn.journal(|| Entry {
                    detail: Some("the write did happen".to_owned()),
                    ..write.entry(Event::LateAnswer)
                });
            }
        }
    }
}

fn ended(txn: &mut Txn<'_>, write: &OpenWrite) -> Option<Ended> {
    txn.value(&history::row(&write.caller, &write.receipt))
}
