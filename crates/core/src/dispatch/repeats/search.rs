//! Works out a call's identity level by level, and loads the writes that it might repeat.

use std::time::Duration;

use indexmap::IndexSet;
use stipule_json::Raw;

use super::{Earlier, Match, Sameness, State};
use crate::catalog::Level;
use crate::contract::rules::Rule;
use crate::digest::digest;
use crate::dispatch::evidence::needs_evidence;
use crate::dispatch::{Dispatch, Flow, Input, Stop, unevaluable};
use crate::expr::{Keys, Scope};
use crate::identity::{Form, Identity, Outline};
use crate::state::format1::AnyWrite;
use crate::state::history::{self, Ended, Index};
use crate::state::{Key, OpenWrite, Txn, Version, keys};
use crate::time::{DAY, HOUR};

/// How many of a caller's failed or once unknown writes from other catalogs a call is compared with.
const MAX_TROUBLED: usize = 256;

/// What is known so far of which write a call is.
#[derive(Default)]
pub(in crate::dispatch) struct Search {
    pub identity: Identity,
    /// The rows that will link to it.
    pub indexes: Vec<Index>,
    /// The rows that may link to a call that it repeats.
    rows: IndexSet<Key>,
    pub(super) levels: Vec<Values>,
    /// Whether every level has been bound.
    pub(super) is_complete: bool,
    /// What to answer if the call is refused before it is known whether it is a repeat.
    pub deferred: Option<Stop>,
}

/// What one level's form was made from.
pub(super) struct Values {
    pub arguments: Raw,
    pub key: Option<Keys>,
}

impl Search {
    fn file_under(&mut self, row: Key, window: Option<Duration>, by_arguments: bool) {
        self.rows.insert(row.clone());
        match self.indexes.iter_mut().find(|index| index.row == row) {
            Some(index) => {
                index.window = index.window.zip(window).map(|(one, other)| one.max(other));
                index.by_arguments &= by_arguments;
            }
            None => self.indexes.push(Index { row, window, by_arguments }),
        }
    }
}

impl Dispatch<'_, '_> {
    /// Adds the next level's view of the call to its identity.
    pub(in crate::dispatch) fn identify(&mut self, level: &Level, input: &Input) -> Flow {
        let call = self.call;
        let Some(outline) = input.outline.as_deref().filter(|_| call.dry_run.is_none()) else {
            return Ok(());
        };
        let depth = self.search.levels.len();
        if depth == 0 {
            self.identify_target();
        }
        let key_rules: Vec<&Rule> =
            call.plan.rules().skip(depth).filter_map(|rules| rules.key.as_ref()).collect();
        self.index_arguments(outline, depth, &key_rules);
        self.search.levels.push(Values { arguments: self.ticket.arguments.clone(), key: None });
        self.search.identity.forms.push(Form {
            tool: level.name.clone(),
            arguments: outline.clone(),
            parameters: level.parameters.clone(),
            key: None,
            key_rules: (!key_rules.is_empty())
                .then(|| call.catalog.digest_of(key_rules.iter().map(|rule| Some(&rule.expr)))),
        });
        match &level.rules.key {
            Some(rule) if !needs_evidence(level, &rule.expr) => {
                self.identify_key(level, depth, rule, &input.scope)
            }
            _ => Ok(()),
        }
    }

    /// Adds the keys that are computed from facts, now that those are in scope.
    pub(in crate::dispatch) fn identify_by_evidence(&mut self) -> Flow {
        self.search.is_complete = true;
        self.search.deferred = None;
        for (depth, level) in self.call.plan.levels.iter().enumerate().take(self.search.levels.len()) {
            if let Some(rule) = level.rules.key.as_ref().filter(|rule| needs_evidence(level, &rule.expr)) {
                let scope = self.ticket.scopes.get(depth).cloned().unwrap_or_default();
                self.identify_key(level, depth, rule, &scope)?;
            }
        }
        Ok(())
    }

    fn identify_target(&mut self) {
        let call = self.call;
        let identity = &mut self.search.identity;
        identity.server.clone_from(&call.origin().name);
        identity.entry = Some(call.origin().entry.clone());
        identity.occasion.clone_from(&call.occasion);
        identity.target = call.plan.definition().name().to_owned();
        if let Some(key) = call.program_key.as_ref().filter(|_| call.is_once()) {
            let key = digest(&["program", &call.session.caller.id, key]);
            identity.program_keys.push(key.clone());
            self.search.file_under(keys::index(&key), Some(DAY), false);
        }
    }

    /// A call with a `key` is indexed by its arguments too, so that it is still found when that rule changes.
    fn index_arguments(&mut self, outline: &Outline, depth: usize, key_rules: &[&Rule]) {
        let call = self.call;
        let caller = digest(&[&call.session.caller.id]);
        let task = history::task_scope(&call.session.task);
        let mut rules = call.plan.rules().skip(depth);
        let window = match key_rules {
            [] => Some(rules.find_map(|rules| rules.window).unwrap_or(HOUR)),
            _ => rules.find(|rules| rules.key.is_some()).and_then(|rules| rules.window),
        };
        let reads_only_arguments =
            |rule: &&Rule| rule.expr.references().iter().all(|read| read.variable == "args");
        let binds_all_callers = key_rules.iter().any(reads_only_arguments);
        for values in outline.filed_under.iter().chain(&outline.also_sought) {
            let everyones = keys::index(values);
            let own = keys::index_within(&everyones, &caller);
            if outline.filed_under.contains(values) {
                let row = if binds_all_callers { &everyones } else { &own };
                self.search.file_under(row.clone(), window, key_rules.is_empty());
            }
            self.search.rows.extend([keys::index_within(&own, &task), own, everyones]);
        }
    }

    fn identify_key(&mut self, level: &Level, depth: usize, rule: &Rule, scope: &Scope) -> Flow {
        let parts = match rule.expr.keys(scope) {
            Ok(parts) => parts,
            Err(error) => return self.stop(unevaluable(&rule.id, &error).into()),
        };
        let key = key_digest(&parts);
        self.search.file_under(keys::index(&key), level.rules.window, false);
        if let Some((form, values)) =
            self.search.identity.forms.get_mut(depth).zip(self.search.levels.get_mut(depth))
        {
            form.key = Some(key);
            values.key = Some(parts);
        }
        Ok(())
    }

    /// The earlier writes that this call repeats.
    pub(super) fn find_matches(&mut self) -> Vec<(Earlier, Match)> {
        let mut candidates = self.indexed_writes();
        let inherited = self.writes_of_other_catalogs().into_iter();
        candidates.extend(inherited.map(|earlier| Earlier { is_inherited: true, ..earlier }));
        let mut matches = self.format1_matches(&candidates);
        let compared =
            candidates.into_iter().filter_map(|earlier| self.compare(&earlier).map(|how| (earlier, how)));
        matches.extend(compared);
        // A later write of its task to the same resource clears a match by arguments.
        matches.retain(|(earlier, how)| {
            let latest_mark = earlier.claim.undone_by.iter().map(|marker| self.txn.version(marker)).max();
            let may_be_undone =
                matches!(earlier.state, State::Done { .. }) && latest_mark > Some(earlier.version);
            // A response that is dispatched twice does not mean to undo its own later calls.
            let occasions = self.call.occasion.as_ref().zip(earlier.claim.identity.occasion.as_ref());
            let is_replay = occasions.is_some_and(|(own, other)| own.is_replay_of(other));
            !may_be_undone || how.by != Sameness::Arguments || is_replay
        });
        matches.retain(|(earlier, _)| self.call.is_once() || matches!(earlier.state, State::Open(_)));
        matches
    }

    fn indexed_writes(&mut self) -> Vec<Earlier> {
        let task = history::task_scope(&self.call.session.task);
        // Two different idempotency keys mean two calls, and the same key has an index of its own.
        let goes_by_key = !self.search.identity.program_keys.is_empty() && !self.call.plan.has_key();
        let links = self.search.rows.iter().flat_map(|row| history::links(self.txn, row));
        let rows: IndexSet<Key> = links
            .filter(|link| {
                link.task.as_ref().is_none_or(|only| *only == task) && !(goes_by_key && link.has_program_key)
            })
            .map(|link| link.row)
            .collect();
        rows.iter().filter_map(|row| Earlier::load(self.txn, row)).collect()
    }

    /// Writes that another contract or schema admitted, and that a retry is still likely to follow. No
    /// index can be trusted to lead to those.
    fn writes_of_other_catalogs(&mut self) -> Vec<Earlier> {
        let (call, txn) = (self.call, &mut *self.txn);
        let open = call.catalog.open_writes_of_others(txn).into_iter();
        let mut writes: Vec<Earlier> =
            open.filter_map(|stored| Earlier::of_write(stored.value.0, stored.version)).collect();
        if call.is_once() {
            for range in
                call.catalog.ranges_of_others(keys::troubled_writes(&call.session.caller.id), MAX_TROUBLED)
            {
                let (rows, _) = txn.range::<Key>(range);
                writes.extend(rows.iter().filter_map(|row| Earlier::load(txn, &row.value)));
            }
        }
        writes
    }
}

/// A list is one key with several parts.
pub(super) fn key_digest(parts: &Keys) -> String {
    digest(&["key"].into_iter().chain(parts.as_slice().iter().map(String::as_str)).collect::<Vec<_>>())
}

impl Earlier {
    fn load(txn: &mut Txn<'_>, row: &str) -> Option<Self> {
        if row.starts_with(keys::HISTORY) {
            let stored = txn.get::<Ended>(row)?;
            let done = stored.value.done?;
            return Some(Self {
                receipt: done.receipt,
                caller: done.caller,
                tool: stored.value.tool,
                at: done.at,
                version: stored.version,
                claim: done.claim,
                is_inherited: false,
                state: State::Done { result: done.result, was_troubled: done.was_troubled },
            });
        }
        let stored = txn.get::<AnyWrite>(row);
        if stored.is_none() && row.starts_with(keys::OPEN_WRITES) && !txn.is_rehearsal() {
            // It has ended between the loading of its link and of its row.
            txn.start_again();
        }
        stored.and_then(|stored| Self::of_write(stored.value.0, stored.version))
    }

    pub(super) fn of_write(write: OpenWrite, version: Version) -> Option<Self> {
        Some(Self {
            receipt: write.receipt.clone(),
            caller: write.caller.clone(),
            tool: write.tool.clone(),
            at: write.began,
            version,
            claim: write.claim.clone()?,
            is_inherited: false,
            state: if write.row.starts_with(keys::OPEN_WRITES) {
                State::Open(Box::new(write))
            } else {
                State::Failed(Box::new(write))
            },
        })
    }
}
