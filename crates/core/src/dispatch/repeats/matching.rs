//! Whether a call is the same as an earlier write, judged by today's contract.

use stipule_json::Raw;

use super::search::key_digest;
use super::{Earlier, Match, Sameness, State};
use crate::Caller;
use crate::catalog::Level;
use crate::contract::rules::Rule;
use crate::dispatch::Dispatch;
use crate::expr::Scope;
use crate::identity::{Form, Likeness, Parameters};
use crate::state::OpenWrite;

/// One level of this call, beside one level of an earlier one.
struct Pair<'a> {
    level: &'a Level,
    new: &'a Form,
    old: &'a Form,
    /// Whether both are the tools that were called, and whether each is its server's own.
    are_outermost: bool,
    are_innermost: (bool, bool),
}

impl Dispatch<'_, '_> {
    /// The strongest way in which any level of this call repeats any level of `earlier`.
    pub(super) fn compare(&self, earlier: &Earlier) -> Option<Match> {
        let levels = &self.call.plan.levels;
        let olds = &earlier.claim.identity.forms;
        let pairs =
            levels.iter().zip(&self.search.identity.forms).enumerate().flat_map(|(depth, (level, new))| {
                olds.iter().enumerate().map(move |(old_depth, old)| Pair {
                    level,
                    new,
                    old,
                    are_outermost: depth == 0 && old_depth == 0,
                    are_innermost: (depth + 1 == levels.len(), old_depth + 1 == olds.len()),
                })
            });
        pairs.filter_map(|pair| self.compare_pair(earlier, &pair)).min()
    }

    fn compare_pair(&self, earlier: &Earlier, pair: &Pair<'_>) -> Option<Match> {
        let Pair { level, new, old, .. } = pair;
        let tool = self.tool_likeness(earlier, pair)?;
        let are_unchanged = new.parameters == old.parameters;
        let parameters =
            Parameters { names: level.schema.names(), aliases: &level.rules.old_arguments, are_unchanged };
        let arguments = new.arguments.compare(&old.arguments, &parameters);
        let matched = |by| Some(Match { by, tool, arguments });
        // A guess at the tool needs the arguments to bear it out.
        let is_borne_out = tool == Likeness::Same || arguments == Likeness::Same;

        let (program_key, old_keys) =
            (self.search.identity.program_keys.first(), &earlier.claim.identity.program_keys);
        if program_key.is_some_and(|key| old_keys.contains(key)) && pair.are_outermost && is_borne_out {
            return matched(Sameness::ProgramKey);
        }
        if let Some(rule) = level.rules.key.as_ref().filter(|_| new.key.is_some())
            && (is_borne_out || are_unchanged)
            && (new.key == old.key || self.would_have_key(earlier, pair, rule))
        {
            return matched(Sameness::ContractKey(rule.id.clone()));
        }

        let are_told_apart = match &new.key_rules {
            Some(_) => new.key_rules == old.key_rules,
            None => program_key.is_some() && !old_keys.is_empty(),
        };
        let is_in_reach = self.is_own(earlier) || (new.key_rules.is_some() && old.key_rules.is_some());
        // Where a changed tool leaves doubt, a write that may not have happened still blocks.
        let most = if matches!(earlier.state, State::Done(_)) { Likeness::Same } else { Likeness::Unsure };
        matched(Sameness::Arguments)
            .filter(|_| arguments <= most && is_borne_out && is_in_reach && !are_told_apart)
    }

    /// `None` if it is another tool.
    fn tool_likeness(&self, earlier: &Earlier, pair: &Pair<'_>) -> Option<Likeness> {
        let (call, identity) = (self.call, &earlier.claim.identity);
        let is_same_server = identity.server == call.origin().name || identity.went_to(call.origin());
        let is_same_target = is_same_server && identity.target == call.plan.definition().name();
        // Gateways with no contract share one state, and their servers may share a tool's name.
        let is_same_name = pair.level.names().any(|name| name == pair.old.tool)
            && (call.plan.has_contract || is_same_server);
        if is_same_name || (is_same_target && pair.are_innermost == (true, true)) {
            return Some(Likeness::Same);
        }
        let takes_its_place = match pair.are_innermost {
            (true, true) => is_same_server,
            (false, false) => is_same_target,
            _ => false,
        };
        (takes_its_place && !call.catalog.knows(&pair.old.tool)).then_some(Likeness::Unsure)
    }

    /// Whether an open write that was admitted under another `key` rule, or none, has this call's key under today's.
    fn would_have_key(&self, earlier: &Earlier, pair: &Pair<'_>, rule: &Rule) -> bool {
        let State::Open(write) = &earlier.state else { return false };
        // A key that cannot be worked out may be any.
        pair.new.key_rules != pair.old.key_rules
            && key_today(write, pair.level, rule).is_none_or(|key| Some(key) == pair.new.key)
    }
}

fn key_today(write: &OpenWrite, level: &Level, rule: &Rule) -> Option<String> {
    let mut arguments = write.arguments.as_ref()?.tree().ok()?;
    for alias in &level.rules.old_arguments {
        if let Some(value) = arguments.remove(&alias.old) {
            arguments.set(alias.new.as_str(), value);
        }
    }
    level.schema.fill_defaults(&mut arguments);
    let mut scope = Scope::default();
    scope.set_tree("args", &arguments);
    scope.set_json("caller", Raw::of(&Caller::new(&write.caller)));
    rule.expr.keys(&scope).ok().map(|parts| key_digest(&parts))
}
