//! Whether a call is the same as an earlier write, judged by today's contract.

use stipule_json::{Json, Raw, pointer};

use super::search::{Values, key_digest};
use super::{Earlier, Match, Sameness, State};
use crate::Caller;
use crate::catalog::Level;
use crate::contract::rules::Rule;
use crate::dispatch::Dispatch;
use crate::expr::{Keys, Scope};
use crate::identity::{Form, Likeness, Parameters};

/// One level of this call, beside one level of an earlier one.
struct Pair<'a> {
    level: &'a Level,
    values: &'a Values,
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
        let news = levels.iter().zip(&self.search.identity.forms).zip(&self.search.levels);
        let pairs = news.enumerate().flat_map(|(depth, ((level, new), values))| {
            olds.iter().enumerate().map(move |(old_depth, old)| Pair {
                level,
                values,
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
        let parameters = Parameters {
            names: level.schema.names(),
            aliases: &level.rules.old_arguments,
            are_unchanged,
            outgrown: outgrown_arguments(earlier, pair),
        };
        let arguments = new.arguments.compare(&old.arguments, &parameters);
        let matched = |by| Some(Match { by, tool, arguments });
        // A guess at the tool needs the arguments to bear it out.
        let is_borne_out = tool == Likeness::Same
            || arguments == Likeness::Same
            || (arguments != Likeness::Different && new.arguments.shares_a_value(&old.arguments));

        let (program_key, old_keys) =
            (self.search.identity.program_keys.first(), &earlier.claim.identity.program_keys);
        if program_key.is_some_and(|key| old_keys.contains(key)) && pair.are_outermost && is_borne_out {
            return matched(Sameness::ProgramKey);
        }
        if let Some(rule) = level.rules.key.as_ref().filter(|_| new.key.is_some())
            && (is_borne_out || are_unchanged)
            && has_same_key(earlier, pair, rule)
        {
            return matched(Sameness::ContractKey(rule.id.clone()));
        }

        let are_told_apart = match &new.key_rules {
            Some(_) => new.key_rules == old.key_rules,
            None => program_key.is_some() && !old_keys.is_empty(),
        };
        let is_in_reach = self.is_own(earlier) || (new.key_rules.is_some() && old.key_rules.is_some());
        // Where a changed tool leaves doubt, a write still blocks if its caller never heard that it was done.
        let most = match earlier.state {
            State::Open(_) | State::Failed(_) => Likeness::Redefaulted,
            State::Done { was_troubled: true, .. } => Likeness::Unsure,
            State::Done { .. } => Likeness::Same,
        };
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
        // An entry that is kept in the contract says that a tool was removed. An open write is not left to that.
        let is_open = matches!(earlier.state, State::Open(_));
        let was_removed = !is_open && call.catalog.contract().file.tools.contains_key(&pair.old.tool);
        (takes_its_place && call.catalog.resolve(&pair.old.tool).is_none() && !was_removed)
            .then_some(Likeness::Unsure)
    }
}

/// Whether the earlier call has this one's key under today's `rule`, as far as what was kept of it tells.
fn has_same_key(earlier: &Earlier, pair: &Pair<'_>, rule: &Rule) -> bool {
    let Pair { new, old, .. } = pair;
    if new.key_rules == old.key_rules {
        return new.key == old.key;
    }
    if let State::Open(_) = earlier.state {
        // A key that cannot be worked out may be any.
        return new.key == old.key
            || key_today(earlier, pair.level, rule).is_none_or(|key| Some(key) == new.key);
    }
    // The old rule gave the same value, but perhaps from another argument.
    let plain_key = rule.expr.source().trim().strip_prefix("args.").zip(pair.values.key.as_ref());
    let is_coincidence =
        matches!(plain_key, Some((name, Keys::One(text))) if old.arguments.has_other_than(name, text));
    new.key == old.key && !is_coincidence
}

fn key_today(earlier: &Earlier, level: &Level, rule: &Rule) -> Option<String> {
    let mut scope = scope_today(earlier.state.arguments()?, level)?;
    scope.set_json("caller", Raw::of(&Caller::new(&earlier.caller)));
    rule.expr.keys(&scope).ok().map(|parts| key_digest(&parts))
}

/// The names of the earlier call's arguments whose values today's schema refuses.
fn outgrown_arguments(earlier: &Earlier, pair: &Pair<'_>) -> Vec<String> {
    let sent =
        earlier.state.arguments().filter(|_| pair.are_innermost == (true, true) && earlier.is_inherited);
    let Some(arguments) = sent.and_then(|sent| renamed(sent, pair.level)) else { return Vec::new() };
    let fields = pair.level.schema.problems(&arguments).into_iter().filter_map(|problem| problem.field);
    fields.filter_map(|field| pointer::steps(&field).next()).collect()
}

/// A scope whose `args` are what an earlier call's server was sent, as today's rules would see that.
pub(super) fn scope_today(sent: &Raw, level: &Level) -> Option<Scope> {
    let mut arguments = renamed(sent, level)?;
    level.schema.fill_defaults(&mut arguments);
    let mut scope = Scope::default();
    scope.set_tree("args", &arguments);
    Some(scope)
}

/// What an earlier call's server was sent, under today's names.
fn renamed<'a>(sent: &'a Raw, level: &'a Level) -> Option<Json<'a>> {
    let mut arguments = sent.tree().ok()?;
    for alias in &level.rules.old_arguments {
        if let Some(value) = arguments.remove(&alias.old) {
            arguments.set(alias.new.as_str(), value);
        }
    }
    Some(arguments)
}
