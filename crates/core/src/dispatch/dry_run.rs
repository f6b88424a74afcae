//! `read_when`: whether this call of a write is only a read. If that cannot be told, it is a write.

use stipule_json::Raw;

use crate::expr::{Reference, Scope};
use crate::{Plan, RuleId};

/// The rule that makes a read of the call. A derived tool is held to that of the tool that it calls.
pub(super) fn rule(plan: &Plan, arguments: &Raw) -> Option<RuleId> {
    plan.rules().find_map(|rules| rules.read_when.as_ref())?;
    let mut tree = arguments.tree().ok()?;
    // Bound from evidence, which has not been looked up yet.
    let mut unknown: Vec<&String> = Vec::new();
    for level in &plan.levels {
        level.schema.fill_defaults(&mut tree);
        let mut scope = Scope::default();
        scope.set_tree("args", &tree);
        let hidden = unknown.clone();
        let is_known =
            |read: &Reference| read.path.first().map_or(hidden.is_empty(), |name| !hidden.contains(&name));
        if let Some(rule) = &level.rules.read_when
            && rule.expr.references().iter().all(is_known)
            && rule.expr.holds(&scope).unwrap_or(false)
        {
            return Some(rule.id.clone());
        }
        for bind in &level.rules.binds {
            let expr = &bind.rule.expr;
            let value = expr
                .json(&scope)
                .ok()
                .filter(|value| !value.is_null() && expr.references().iter().all(is_known));
            match value.and_then(|value| value.decode::<serde_json::Value>()) {
                Some(value) => tree.set(bind.argument.clone(), stipule_json::Json::from(&value).into_owned()),
                None => unknown.push(&bind.argument),
            }
        }
    }
    None
}
