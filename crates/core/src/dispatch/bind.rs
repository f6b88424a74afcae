//! From one level's arguments to the next's.

use stipule_json::{Json, Raw, pointer};

use super::admit::{digest_of_arguments, schema_rule};
use super::evidence::lacks_evidence;
use super::{Dispatch, Flow, Force, Input, Stop, unevaluable};
use crate::catalog::Level;
use crate::contract::rules::Bind;
use crate::digest::digest;
use crate::expr::{Reference, Scope};
use crate::{Binding, Stage, Status, Verdict};

/// Takes the place of a bound argument that differs between attempts at one call, in that call's identity.
pub(super) struct StandIn {
    pub argument: String,
    /// A digest of what its expression reads, other than the time and the attempt.
    pub inputs: String,
}

impl Reference {
    /// The canonical text of what it reads, where its variable has this value. Empty if that is absent.
    pub(super) fn text_in(&self, variable: &Raw) -> String {
        let whole = variable.tree().unwrap_or_default();
        self.path
            .iter()
            .try_fold(&whole, |value, name| value.get(name))
            .map(Json::canonical)
            .unwrap_or_default()
    }
}

impl StandIn {
    fn new(bind: &Bind, scope: &Scope) -> Self {
        let steady =
            bind.rule.expr.references().iter().filter(|read| !matches!(&*read.variable, "now" | "call"));
        let inputs = steady.map(|read| read.text_in(&scope.json(&read.variable).unwrap_or(Raw::NULL)));
        let inputs: Vec<String> = inputs.collect();
        Self {
            argument: bind.argument.clone(),
            inputs: digest(&inputs.iter().map(String::as_str).collect::<Vec<_>>()),
        }
    }
}

impl Dispatch<'_, '_> {
    /// Makes `level`'s changes to the ticket's arguments, and gives the view of what lies below it.
    pub(super) fn bind(&mut self, level: &Level, depth: usize, input: &Input) -> Flow<Input> {
        let plan = &self.call.plan;
        let below = plan.levels.get(depth + 1);
        let live = plan.live.as_ref().filter(|_| below.is_none());
        if below.is_none() && live.is_none() && !level.rewrites() {
            return Ok(Input { digest: input.digest.clone(), ..Input::default() });
        }
        let mut values = Vec::new();
        for bind in &level.rules.binds {
            values.extend(
                self.compute(level, bind, &input.scope)?.map(|value| (bind.argument.as_str(), value)),
            );
        }
        let arguments = self.ticket.arguments.clone();
        let mut tree = arguments.tree().unwrap_or_default();
        for (name, patch) in &level.rules.patches {
            // The server knows nothing of a default that the contract gave.
            if let (None, Some(default)) =
                (tree.get(name), patch.get("default").filter(|default| !default.is_null()))
            {
                tree.set(name.as_str(), default.into());
            }
        }
        for name in &level.added {
            tree.remove(name);
        }
        let schema = below.map(|below| &below.schema).or(plan.forwarded.as_ref());
        for (name, value) in &values {
            tree.set(*name, value.tree().unwrap_or_default());
            // Null leaves out an argument that cannot be null.
            let field = Some(pointer::child("", name));
            if value.is_null()
                && schema
                    .is_some_and(|schema| schema.problems(&tree).iter().any(|problem| problem.field == field))
            {
                tree.remove(name);
            }
        }
        if let Some(schema) = schema.into_iter().chain(live).find(|schema| !schema.accepts(&tree)) {
            self.misfit(level, schema.problems(&tree))?;
        }
        if level.rewrites() {
            self.ticket.arguments = Raw::from(&tree);
            // Bound values can take it past a limit, and the rules below must be able to read it.
            if let Some(Err(error)) = below.map(|_| self.ticket.arguments.tree()) {
                return Err(
                    Verdict::internal(Stage::Dispatch, format!("with its bound arguments, {error}")).into()
                );
            }
        }
        Ok(match below {
            Some(below) => Input::new(below, tree, plan, input.outline.is_some(), &self.stand_ins),
            None if plan.needs_digest() => {
                Input { digest: digest_of_arguments(tree, &self.stand_ins), ..Input::default() }
            }
            None => Input::default(),
        })
    }

    fn compute(&mut self, level: &Level, bind: &Bind, scope: &Scope) -> Flow<Option<Raw>> {
        let expr = &bind.rule.expr;
        if lacks_evidence(level, expr, scope) {
            // Observing cannot excuse this: there is no value to send.
            let missing = self.observed.pop().map_or(Stop::Again, Stop::from);
            return self.stop(missing).map(|()| None);
        }
        let value = match expr.json(scope) {
            Ok(value) => value,
            Err(error) => return self.stop(unevaluable(&bind.rule.id, &error).into()).map(|()| None),
        };
        let sources = self
            .evidence
            .iter()
            .filter(|fact| expr.reads(&fact.name))
            .map(|fact| (fact.name.clone(), fact.receipt.clone()));
        self.ticket.bound.push(Binding {
            argument: bind.argument.clone(),
            expression: expr.source().to_owned(),
            sources: sources.collect(),
        });
        self.ticket.applied.push(bind.rule.id.clone());
        if level.follows_latest_fact(bind) {
            let bound = self.search.identity.bound.get_or_insert_default();
            *bound = digest(&[bound, &value.tree().unwrap_or_default().canonical()]);
        }
        self.stand_ins.extend(bind.is_volatile().then(|| StandIn::new(bind, scope)));
        Ok(Some(value))
    }

    /// The next schema refuses the arguments. The model can mend only those that it sent.
    fn misfit(&mut self, level: &Level, problems: Vec<crate::Problem>) -> Flow {
        let is_bound = |name: String| self.ticket.bound.iter().any(|binding| binding.argument == name);
        let bound = problems.iter().find(|problem| {
            problem.field.as_deref().and_then(|field| pointer::steps(field).next()).is_some_and(is_bound)
        });
        match bound {
            _ if self.force == Force::Regardless => Ok(()),
            Some(problem) => {
                let detail = format!(
                    "the bound argument {} {}",
                    problem.field_to_log().unwrap_or_default(),
                    problem.reason
                );
                Err(Verdict::internal(Stage::Dispatch, detail).by(&schema_rule(&level.name)).into())
            }
            None => self.refuse_or_observe(
                Verdict::new(Status::InvalidArgument, Stage::Dispatch)
                    .with_problems(problems)
                    .by(&schema_rule(&level.name)),
            ),
        }
    }
}
