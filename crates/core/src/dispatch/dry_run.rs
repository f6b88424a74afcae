//! `read_when`: whether this call of a write is only a read. If that cannot be told, it is a write.

use stipule_json::Raw;

use crate::expr::{Expr, Scope};
use crate::{Plan, RuleId};

/// The rule that makes a read of the call. A derived tool is held to that of the tool that it calls.
pub(super) fn rule(plan: &Plan, arguments: &Raw) -> Option<RuleId> {
    plan.rules().find_map(|rules| rules.read_when.as_ref())?;
    let mut tree = arguments.tree().ok()?;
    // Arguments that are bound from evidence, which has not been looked up yet.
    let mut unknown = Vec::new();
    for level in &plan.levels {
        level.schema.fill_defaults(&mut tree);
        let mut scope = Scope::default();
        scope.set_tree("args", &tree);
        let evaluate = |expr: &Expr| expr.json(&scope).ok().filter(|_| !reads_any(expr, &unknown));
        let read_when = level.rules.read_when.as_ref();
        if let Some(rule) = read_when.filter(|rule| evaluate(&rule.expr) == Some(Raw::TRUE)) {
            return Some(rule.id.clone());
        }
        let bound: Vec<_> = level.rules.binds.iter().map(|bind| (bind, evaluate(&bind.rule.expr))).collect();
        for (bind, value) in bound {
            match value.as_ref().filter(|value| !value.is_null()).and_then(|value| value.tree().ok()) {
                Some(value) => tree.set(bind.argument.as_str(), value.into_owned()),
                None => unknown.push(&bind.argument),
            }
        }
    }
    None
}

fn reads_any(expr: &Expr, arguments: &[&String]) -> bool {
    let mut names = expr.references().iter().map(|reference| reference.path.first());
    names.any(|name| name.map_or(!arguments.is_empty(), |name| arguments.contains(&name)))
}
