//! Routes: from a user's sentence to a call, with no model.

mod form;
mod slot;

use indexmap::IndexMap;
use serde::Serialize;
use stipule_json::{Object, Raw};

pub(crate) use self::form::Form;
use crate::expr::{Expr, Scope};
use crate::{Caller, Catalog, RuleId, Time};

/// A route, compiled.
pub(crate) struct Route {
    pub id: RuleId,
    pub name: String,
    pub forms: Vec<Form>,
    pub tool: String,
    pub args: Vec<(String, Expr)>,
}

/// What a sentence comes to.
#[derive(Clone, Debug, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(tag = "route", rename_all = "lowercase")]
pub enum Routing {
    /// Exactly one call, which must still pass dispatch.
    Bound {
        /// The route's name.
        name: String,
        /// The tool to call.
        tool: String,
        /// Its arguments.
        #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
        args: Raw,
    },
    /// It looks like a route, and something is missing or ambiguous.
    Unresolved {
        /// What, in words for the user or a model.
        reasons: Vec<String>,
    },
    /// No route is about it.
    None,
}

impl Catalog {
    /// Matches the whole of `sentence` against every form.
    pub fn route(&self, sentence: &str, caller: &Caller, now: Time) -> Routing {
        let mut context = Scope::default();
        context.set_json("caller", Raw::of(caller));
        context.set_time("now", now);
        let (mut calls, mut reasons, mut doubts) = (IndexMap::new(), Vec::new(), Vec::new());
        for route in &self.routes {
            for form in &route.forms {
                let readings = form.read(sentence);
                reasons.extend(readings.fault.map(|fault| format!("{}: {fault}", route.name)));
                doubts.extend(
                    readings.is_cut_short.then(|| format!("{}: it can be read in too many ways", route.name)),
                );
                for slots in readings.whole {
                    let mut scope = context.clone();
                    slots.into_iter().for_each(|(name, value)| value.set(name, &mut scope));
                    match route.arguments(&scope) {
                        Ok(args) => _ = calls.entry((&route.tool, canonical(&args))).or_insert((route, args)),
                        Err(error) => doubts.push(format!("{}: {error}", route.name)),
                    }
                }
            }
        }
        if calls.len() > 1 {
            let readings: Vec<_> =
                calls.values().take(3).map(|(route, args)| format!("{} {args:.200}", route.tool)).collect();
            doubts.push(format!("it could mean {}", readings.join(" or ")));
        }
        reasons.dedup();
        match calls.pop() {
            _ if !doubts.is_empty() => Routing::Unresolved { reasons: doubts },
            Some((_, (route, args))) => {
                Routing::Bound { name: route.name.clone(), tool: route.tool.clone(), args }
            }
            None if reasons.is_empty() => Routing::None,
            None => Routing::Unresolved { reasons },
        }
    }

    /// The rule that a test exercises by binding the route called `name`.
    pub fn route_rule(&self, name: &str) -> Option<&RuleId> {
        self.routes.iter().find(|route| route.name == name).map(|route| &route.id)
    }
}

impl Route {
    fn arguments(&self, scope: &Scope) -> Result<Raw, crate::expr::EvalError> {
        let members = self.args.iter().map(|(name, expr)| Ok((name.as_str().into(), expr.json(scope)?)));
        Ok(Object::from_distinct(members.collect::<Result<Vec<_>, _>>()?).into())
    }
}

fn canonical(args: &Raw) -> String {
    args.tree().unwrap_or_default().canonical()
}
