//! Finds the writes that format 1 recorded, by making the digests that it would have made of this call.

use super::search::Values;
use super::{Earlier, Match, Sameness, State};
use crate::catalog::Level;
use crate::dispatch::Dispatch;
use crate::dispatch::admit::digest_of_arguments;
use crate::identity::Likeness;
use crate::state::Key;
use crate::state::format1::{self, Done, done_row};
use crate::state::history::Claim;

impl Dispatch<'_, '_> {
    pub(super) fn format1_matches(&mut self, candidates: &[Earlier]) -> Vec<(Earlier, Match)> {
        let open: Vec<_> = candidates
            .iter()
            .filter_map(|earlier| Some((earlier, earlier.claim.format1.as_ref()?)))
            .collect();
        if !format1::has_done_calls(self.txn) && open.is_empty() {
            return Vec::new();
        }
        let own_digests = self.format1_digests(0);
        let mut matches = Vec::new();
        for (row, by) in self.format1_rows() {
            let how = |digest: &String| {
                let arguments =
                    if own_digests.contains(digest) { Likeness::Same } else { Likeness::Different };
                Match { by: by.clone(), tool: Likeness::Same, arguments }
            };
            for (earlier, claims) in &open {
                if let (State::Open(write), true) =
                    (&earlier.state, claims.rows.iter().any(|(claimed, _)| *claimed == row))
                {
                    let earlier = Earlier::of_write((**write).clone(), earlier.version);
                    matches.extend(earlier.map(|earlier| (earlier, how(&claims.identity))));
                }
            }
            if let Some(stored) = self.txn.get::<Done>(&row) {
                let Done { receipt, at, caller, identity, repeat_of, undone_by } = stored.value;
                let earlier = Earlier {
                    receipt,
                    caller,
                    tool: self.call.plan.name().to_owned(),
                    at,
                    version: stored.version,
                    claim: Claim { repeat_of, undone_by, ..Claim::default() },
                    is_inherited: true,
                    state: State::Done { result: None, was_troubled: false },
                };
                matches.push((earlier, how(&identity)));
            }
        }
        matches
    }

    fn format1_rows(&self) -> Vec<(Key, Sameness)> {
        let call = self.call;
        let caller = call.session.caller.id.as_str();
        let task = call.session.task.name().map_or(["shared", ""], |name| ["named", name]);
        let mut rows = Vec::new();
        for (depth, (level, Values { key, .. })) in
            call.plan.levels.iter().zip(&self.search.levels).enumerate()
        {
            let digests = self.format1_digests(depth);
            for name in level.names() {
                if let (0, Some(key)) = (depth, &call.program_key) {
                    let server = if call.plan.has_contract { "" } else { &call.plan.fingerprint };
                    rows.push((done_row(&["program", caller, server, name, key]), Sameness::ProgramKey));
                }
                if let Some((rule, key)) = level.rules.key.as_ref().zip(key.as_ref()) {
                    let parts: Vec<&str> =
                        ["key", name].into_iter().chain(key.as_slice().iter().map(String::as_str)).collect();
                    rows.push((done_row(&parts), Sameness::ContractKey(rule.id.clone())));
                }
                for digest in &digests {
                    let in_any_task = ["arguments", caller, name, digest];
                    rows.push((done_row(&in_any_task), Sameness::Arguments));
                    rows.push((done_row(&[&in_any_task[..], &task].concat()), Sameness::Arguments));
                }
            }
        }
        rows
    }

    /// One level's arguments with today's defaults, and with none in case those are new.
    fn format1_digests(&self, depth: usize) -> Vec<String> {
        let level: Option<&Level> = self.call.plan.levels.get(depth).map(|level| &**level);
        let Some((level, Values { arguments, .. })) = level.zip(self.search.levels.get(depth)) else {
            return Vec::new();
        };
        let above = self.call.plan.rules().take(depth).flat_map(|rules| &rules.binds);
        let stand_ins =
            self.stand_ins.get(..above.filter(|bind| bind.is_volatile()).count()).unwrap_or_default();
        let sent = arguments.tree().unwrap_or_default();
        let mut filled = sent.clone();
        level.schema.fill_defaults(&mut filled);
        let mut digests = Vec::from([filled, sent].map(|tree| digest_of_arguments(tree, stand_ins)));
        digests.dedup();
        digests
    }
}
