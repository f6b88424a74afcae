//! What a call gets if it repeats an earlier write. `docs/writes.md` has the table of cases.

mod format1;
mod inherited;
mod matching;
mod search;
mod wording;

use std::cmp::Reverse;

use stipule_json::{Raw, pointer};
use stipule_schema::Problem;

pub(super) use self::search::Search;
use super::{Dispatch, Flow, Force, REPEAT_OF, Relation};
use crate::identity::Likeness;
use crate::state::history::{self, Claim};
use crate::state::{OpenWrite, Version};
use crate::{Receipt, RuleId, Stage, Status, Time, Verdict};

/// Whose earlier calls are looked at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pass {
    /// The caller's own. That comes before the evidence, which the first run has usually made stale.
    Own,
    /// Anyone's, once every check has passed.
    All,
}

/// A write that is on record.
struct Earlier {
    receipt: Receipt,
    caller: String,
    tool: String,
    at: Time,
    /// The version of its row, which orders ended writes whatever the clocks say.
    version: Version,
    claim: Claim,
    /// Whether it is known to have been admitted under another catalog.
    is_inherited: bool,
    state: State,
}

enum State {
    /// It is running, or its outcome is unknown.
    Open(Box<OpenWrite>),
    /// It failed with an error that no rule names.
    Failed(Box<OpenWrite>),
    Done {
        /// Its result, if that is in the same row.
        result: Option<Raw>,
        /// Whether it was ever unknown or abandoned.
        was_troubled: bool,
    },
}

impl State {
    /// What the server was sent. A write that is done no longer keeps that.
    fn arguments(&self) -> Option<&Raw> {
        match self {
            Self::Open(write) | Self::Failed(write) => write.arguments.as_ref(),
            Self::Done { .. } => None,
        }
    }
}

/// How a call is the same as an earlier one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Match {
    by: Sameness,
    /// It is `Unsure` if the earlier call's tool is gone, and this one may be its new name.
    tool: Likeness,
    arguments: Likeness,
}

/// The strongest comes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Sameness {
    ProgramKey,
    ContractKey(RuleId),
    Arguments,
}

impl Dispatch<'_, '_> {
    /// Stops if the call, as far as it has been identified, repeats an earlier one.
    pub(super) fn repeats(&mut self, pass: Pass) -> Flow {
        if self.force == Force::Regardless || self.search.identity.forms.is_empty() {
            return Ok(());
        }
        let mut matches = self.find_matches();
        matches.retain(|(earlier, _)| pass == Pass::All || self.is_own(earlier));
        self.txn.check_consistent()?;
        if self.txn.is_rehearsal() {
            return Ok(());
        }
        let by_arguments =
            || matches.iter().filter(|(_, how)| how.by == Sameness::Arguments).map(|(earlier, _)| earlier);
        // Only the latest call's receipt runs it again, so a receipt is spent by its use, on whichever server.
        let latest =
            by_arguments().max_by_key(|earlier| earlier.version).map(|earlier| earlier.receipt.clone());
        let may_repeat = self.call.repeat_of.as_ref().is_some_and(|receipt| match pass {
            // One that has not been spent is judged once every level's earlier calls are known.
            Pass::Own => by_arguments().all(|earlier| earlier.claim.repeat_of.as_ref() != Some(receipt)),
            Pass::All => latest.as_ref() == Some(receipt),
        });
        match matches.into_iter().min_by_key(|(earlier, how)| self.precedence(earlier, how)) {
            Some((earlier, how)) if how.by != Sameness::Arguments => {
                self.repeat(&earlier, &how, &earlier.receipt)
            }
            Some((earlier, _)) if may_repeat && !matches!(earlier.state, State::Open(_)) => Ok(()),
            Some((earlier, how)) => self.repeat(&earlier, &how, latest.as_ref().unwrap_or(&earlier.receipt)),
            None if pass == Pass::All && self.call.repeat_of.is_some() => Err(nothing_to_repeat().into()),
            None => Ok(()),
        }
    }

    /// The least decides. A program's key names one call, so it comes first. Then come an open write, a
    /// contract's key, a write to this server, and the latest.
    fn precedence(&self, earlier: &Earlier, how: &Match) -> impl Ord + use<> {
        (
            how.by != Sameness::ProgramKey,
            !matches!(earlier.state, State::Open(_)),
            how.by == Sameness::Arguments,
            !self.is_same_entry(earlier),
            Reverse(earlier.version),
        )
    }

    /// `latest` is the receipt that would run the call again.
    fn repeat(&mut self, earlier: &Earlier, how: &Match, latest: &Receipt) -> Flow {
        if how.by == Sameness::ProgramKey && how.arguments == Likeness::Different {
            let verdict = Verdict::refusal(
                Status::InvalidArgument,
                "This idempotency key was used with other arguments.",
            );
            return Err(verdict.advising("Use a new key for a new call.").into());
        }
        if let State::Open(write) = &earlier.state {
            let is_same = how.tool.max(how.arguments) == Likeness::Same && self.is_own(earlier);
            return self.follow(&write.row, if is_same { Relation::Same } else { Relation::Alike });
        }
        let stop = self.tell_of(earlier, how, latest);
        // Whether it goes to the same record is known only once its arguments are bound.
        if how.by == Sameness::Arguments && earlier.claim.identity.bound.is_some() && !self.search.is_complete
        {
            self.search.deferred = Some(stop);
            return Ok(());
        }
        Err(stop)
    }

    /// Waits for the open write that this call repeats.
    fn follow(&mut self, row: &str, relation: Relation) -> Flow {
        // Loaded by its key, since a commit would not notice that a row from a range had changed.
        let Some(mut write) = OpenWrite::load(self.txn, row) else {
            return if self.txn.is_rehearsal() { Ok(()) } else { Err(self.txn.start_again().into()) };
        };
        write.watch(self.txn)?;
        // A repeat from another task must find it done as well, though finished calls do not match across tasks.
        if !write.spans_tasks
            && history::task_scope(&write.task) != history::task_scope(&self.call.session.task)
        {
            write.spans_tasks = true;
            write.store(self.txn);
        }
        self.yield_to(Box::new(write), relation)
    }

    fn is_own(&self, earlier: &Earlier) -> bool {
        earlier.caller == self.call.session.caller.id
    }

    fn is_same_entry(&self, earlier: &Earlier) -> bool {
        earlier.claim.identity.went_to(self.call.origin())
    }
}

fn nothing_to_repeat() -> Verdict {
    let problem = Problem::at(pointer::child("", REPEAT_OF), "there is no such call to repeat; leave it out");
    Verdict::new(Status::InvalidArgument, Stage::Dispatch).with_problems([problem])
}
