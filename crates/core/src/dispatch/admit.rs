//! The steps of dispatch that need no state: aliases, the caller and the schema.

use std::sync::Arc;

use stipule_json::{Json, Raw, Text, pointer};
use stipule_schema::Problem;

use super::{Call, Force, Input, REPEAT_OF, StandIn};
use crate::catalog::Level;
use crate::contract::file::Repeat;
use crate::contract::rules::Alias;
use crate::identity::Outline;
use crate::state::Session;
use crate::{
    Answer, Catalog, Entry, Event, Plan, Receipt, RuleId, Stage, Status, TaskId, Time, UnknownTool, Verdict,
};

/// A call as a model or a program made it.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    /// The tool's name.
    pub tool: &'a str,
    /// The arguments, which should be the text of a JSON object.
    pub arguments: Text,
    /// A program's idempotency key.
    pub key: Option<&'a str>,
}

impl<'a> Request<'a> {
    /// A call with no idempotency key.
    pub fn new(tool: &'a str, arguments: impl Into<Text>) -> Self {
        Self { tool, arguments: arguments.into(), key: None }
    }
}

/// What [`Call::admit`] comes to.
pub enum Admission {
    /// On to dispatch.
    Admitted(Call),
    /// The answer, and its lines for the journal.
    Refused(Answer, Vec<Entry>),
}

struct Admitter<'a> {
    catalog: &'a Catalog,
    session: &'a Session,
    tool: &'a str,
    now: Time,
    force: Force,
    notes: Vec<Entry>,
}

type Refusal = Box<Verdict>;

impl Call {
    /// Finds the tool and checks the arguments. `randomness` becomes the receipt.
    pub fn admit(
        catalog: Arc<Catalog>,
        session: Arc<Session>,
        request: &Request<'_>,
        force: Force,
        now: Time,
        randomness: u128,
    ) -> Result<Admission, UnknownTool> {
        let mut admitter = Admitter {
            catalog: &catalog,
            session: &session,
            tool: request.tool,
            now,
            force,
            notes: Vec::new(),
        };
        let admitted = admitter.plan()?.and_then(|plan| {
            let is_compared =
                plan.looks_for_repeats() || (request.key.is_some() && plan.repeat() == Repeat::Allow);
            Ok((admitter.arguments(&plan, &request.arguments, is_compared)?, plan))
        });
        let mut notes = admitter.notes;
        Ok(match admitted {
            Ok(((arguments, top, repeat_of), plan)) => {
                let program_key = request.key.map(str::to_owned);
                let dry_run = super::dry_run::rule(&plan, &arguments);
                Admission::Admitted(Self {
                    catalog,
                    plan,
                    session,
                    arguments,
                    top,
                    dry_run,
                    program_key,
                    repeat_of,
                    began: now,
                    randomness,
                    occasion: None,
                    notes,
                })
            }
            Err(verdict) => {
                notes.push(session.entry(Event::Refused, request.tool).with_verdict(&verdict));
                Admission::Refused(Answer::saying(request.tool, *verdict), notes)
            }
        })
    }
}

impl Catalog {
    /// What admission finds wrong with these arguments, whoever sends them.
    pub(crate) fn argument_problems(&self, plan: &Plan, arguments: &Text, now: Time) -> Vec<Problem> {
        let session = &Session::new(Arc::default(), TaskId::Shared(String::new()), Arc::default(), false);
        let (tool, force) = (plan.name(), Force::Contract);
        let mut admitter = Admitter { catalog: self, session, tool, now, force, notes: Vec::new() };
        admitter.arguments(plan, arguments, false).err().map(|verdict| verdict.problems).unwrap_or_default()
    }
}

impl Admitter<'_> {
    fn plan(&mut self) -> Result<Result<Arc<Plan>, Refusal>, UnknownTool> {
        let (catalog, regardless) = (self.catalog, self.force == Force::Regardless);
        let alias = catalog.old_name(self.tool);
        let plan = match catalog.plan(alias.map_or(self.tool, |alias| &alias.new)) {
            None if catalog.awaits(self.tool) => {
                return Ok(Err(Verdict::refusal(Status::Unavailable, "Its server is not answering.")
                    .at(Stage::Selection)
                    .into()));
            }
            None => catalog.unlisted_plan(self.tool),
            Some(plan) => Some(Arc::clone(plan)),
        };
        let plan = plan.filter(|plan| plan.is_exposed() || regardless);
        let plan = plan.ok_or_else(|| catalog.unknown(self.tool, &self.session.caller, self.now))?;

        let refusal = plan.denial(&self.session.caller, self.now).or_else(|| match alias {
            Some(alias) if !alias.works_at(self.now) => {
                let problem = Problem { did_you_mean: Some(alias.new.clone()), ..Problem::new("The tool has been renamed.") };
                let verdict = Verdict::new(Status::NotFound, Stage::Selection).with_problems([problem]).by(&alias.id);
                Some(verdict.advising(format!("Call {} instead.", alias.new)))
            }
            _ if catalog.contract().file.require_task && matches!(self.session.task, TaskId::Shared(_)) => {
                let reason = r#"The call names no task. The client must send `_meta["stipule/task"]` or the `Stipule-Task` header."#;
                Some(Verdict::refusal(Status::FailedPrecondition, reason).by(&"require_task".into()))
            }
            _ => None,
        });
        alias.inspect(|alias| self.note_alias(alias, None));
        Ok(refusal
            .filter(|_| !regardless)
            .or_else(|| plan.unusable.clone())
            .map_or(Ok(plan), |verdict| Err(verdict.into())))
    }

    fn arguments(
        &mut self,
        plan: &Plan,
        text: &Text,
        is_compared: bool,
    ) -> Result<(Raw, Input, Option<Receipt>), Refusal> {
        let invalid = |problems| {
            Verdict::new(Status::InvalidArgument, Stage::Dispatch)
                .with_problems(problems)
                .by(&schema_rule(plan.name()))
        };
        let level = plan
            .levels
            .first()
            .ok_or_else(|| Verdict::internal(Stage::Dispatch, "the tool has no schema"))?;
        // Clients send nothing, or null, for no arguments.
        let text = if matches!(text.trim(), "" | "null") { &Text::from_static("{}") } else { text };
        let (mut arguments, mut tree) = Raw::with_tree(text).map_err(|error| {
            invalid(vec![level.schema.mask(Problem::at(error.at, error.kind.to_string()))])
        })?;

        let mut problems = Vec::new();
        let mut edited = self.rename(plan, &mut tree, &mut problems);
        let repeat_of = if plan.takes_repeat_of() { tree.remove(REPEAT_OF) } else { None };
        edited |= repeat_of.is_some();
        let repeat_of = repeat_of.and_then(|value| read_receipt(value, &mut problems));
        // The model has no say in a bound argument, in any mode.
        for bind in plan.rules().flat_map(|rules| &rules.binds).filter(|_| self.force == Force::Contract) {
            if !level.added.contains(&bind.argument) && tree.remove(&bind.argument).is_some() {
                problems
                    .push(Problem::at(pointer::child("", &bind.argument), "is set for you; leave it out"));
            }
        }

        let mut breaches = Vec::new();
        if !level.schema.accepts(&tree) {
            edited |= self.repair(plan, level, &mut tree);
            breaches = level.schema.problems(&tree);
        }
        let observes = self.catalog.only_observes() && matches!(tree, Json::Object(_));
        if self.force == Force::Contract && (!problems.is_empty() || !breaches.is_empty()) {
            if !observes || !problems.is_empty() {
                problems.append(&mut breaches);
                return Err(invalid(problems).into());
            }
            self.notes
                .push(self.session.entry(Event::Observed, plan.name()).with_verdict(&invalid(breaches)));
        }
        if edited {
            arguments = Raw::from(&tree);
        }
        Ok((arguments, Input::new(level, tree, plan, is_compared, &[]), repeat_of))
    }

    /// Applies the contract's repairs, and says whether any was called for.
    fn repair(&mut self, plan: &Plan, level: &Level, tree: &mut Json<'_>) -> bool {
        let before = self.notes.len();
        for repaired in level.schema.repair(tree, &self.catalog.contract().file.repair) {
            let entry = self.session.entry(Event::Repaired, plan.name());
            self.notes.push(Entry {
                rules: vec![repaired.repair.name().into()],
                fields: vec![level.schema.masked(&repaired.field)],
                ..entry
            });
        }
        self.notes.len() > before
    }

    /// Gives arguments their current names, and says whether any had an old one.
    fn rename(&mut self, plan: &Plan, tree: &mut Json<'_>, problems: &mut Vec<Problem>) -> bool {
        let mut renamed = false;
        for alias in plan.rules().flat_map(|rules| &rules.old_arguments) {
            let Some(value) = tree.remove(&alias.old) else { continue };
            let field = pointer::child("", &alias.old);
            self.note_alias(alias, Some(&field));
            let differs = tree.get(&alias.new).is_some_and(|new| *new != value);
            if differs || !alias.works_at(self.now) {
                let new = &alias.new;
                let reason = if differs {
                    format!("is the old name of `{new}`, and the two differ; send only `{new}`")
                } else {
                    format!("has been renamed to `{new}`")
                };
                problems.push(Problem { did_you_mean: Some(new.clone()), ..Problem::at(field, reason) });
            }
            tree.set(alias.new.clone(), value);
            renamed = true;
        }
        renamed
    }

    fn note_alias(&mut self, alias: &Alias, field: Option<&String>) {
        let entry = self.session.entry(Event::Alias, self.tool);
        let detail = Some(format!("`{}` for `{}`", alias.old, alias.new));
        self.notes.push(Entry {
            rules: vec![alias.id.clone()],
            fields: field.cloned().into_iter().collect(),
            detail,
            ..entry
        });
    }
}

fn read_receipt(repeat_of: Json<'_>, problems: &mut Vec<Problem>) -> Option<Receipt> {
    match repeat_of {
        Json::Null => None,
        Json::String(receipt) => (!receipt.is_empty()).then(|| Receipt(receipt.into_owned())),
        _ => {
            problems.push(Problem::at(
                pointer::child("", REPEAT_OF),
                "must be a receipt; otherwise leave it out",
            ));
            None
        }
    }
}

pub(super) fn schema_rule(tool: &str) -> RuleId {
    format!("{tool}.schema").into()
}

impl Input {
    /// The view that `level` has of `tree`, in a call of `plan` that may be compared with earlier writes.
    pub(super) fn new(
        level: &Level,
        mut tree: Json<'_>,
        plan: &Plan,
        is_compared: bool,
        stand_ins: &[StandIn],
    ) -> Self {
        let outline = is_compared.then(|| match stand_ins {
            [] => Outline::new(&tree, Some(&level.schema)),
            _ => Outline::new(&steadied(tree.clone(), stand_ins), Some(&level.schema)),
        });
        let mut input = Self { outline: outline.map(Arc::new), ..Self::default() };
        let is_read = level.rules.reads.variable("args");
        if is_read || plan.needs_digest() {
            level.schema.fill_defaults(&mut tree);
        }
        if is_read {
            input.scope.set_tree("args", &tree);
        }
        if plan.needs_digest() {
            input.digest = digest_of_arguments(tree, stand_ins);
        }
        input
    }
}

pub(super) fn digest_of_arguments(tree: Json<'_>, stand_ins: &[StandIn]) -> String {
    crate::digest::digest(&[&steadied(tree, stand_ins).canonical()])
}

/// The arguments, less what differs between attempts at one call.
fn steadied<'a>(mut tree: Json<'a>, stand_ins: &[StandIn]) -> Json<'a> {
    for StandIn { argument, inputs } in stand_ins {
        tree.set(argument.clone(), Json::String(inputs.clone().into()));
    }
    tree
}
