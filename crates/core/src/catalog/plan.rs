//! Everything needed to decide a call of one tool.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use stipule_json::Raw;
use stipule_schema::{Edit, Schema, Strictness};

use crate::contract::file::{Effect, Repeat};
use crate::contract::rules::{Bind, Reconcile, Rules};
use crate::expr::Scope;
use crate::{Caller, Definition, Stage, Status, Time, Verdict};

/// A tool, compiled.
pub struct Plan {
    pub(super) name: String,
    /// The tool's own contract, then that of each tool that it `calls`.
    pub(crate) levels: Vec<Arc<Level>>,
    server: usize,
    definition: Arc<Definition>,
    /// What the arguments must pass once they are bound, if the last level binds any.
    pub(crate) forwarded: Option<Arc<Schema>>,
    /// What they must pass as well, if the server has moved on from the lock.
    pub(crate) live: Option<Arc<Schema>>,
    pub(crate) output: Option<Arc<Schema>>,
    pub(crate) has_contract: bool,
    effect: Effect,
    repeat: Repeat,
    /// The answer to every call, if the tool cannot be served.
    pub(crate) unusable: Option<Verdict>,
    /// Changes whenever the entries of its levels do.
    pub(crate) fingerprint: String,
    successes: AtomicU64,
}

/// One tool's rules, and the arguments as that tool takes them.
pub(crate) struct Level {
    pub name: String,
    pub rules: Rules,
    pub schema: Arc<Schema>,
    /// Arguments that the contract adds, and that go no further.
    pub added: Vec<String>,
    /// A digest of the names of the arguments that it takes.
    pub parameters: String,
    /// Whether a person approves each call when `approve` does not say.
    pub approves_by_default: bool,
}

impl Level {
    /// `below` is the schema of the tool or server that this level hands on to.
    fn new(
        name: &str,
        rules: Rules,
        below: &Arc<Schema>,
        effect_below: Option<Effect>,
    ) -> Result<Self, String> {
        let known = below.names();
        let added = rules
            .patches
            .iter()
            .map(|(name, _)| name)
            .filter(|name| !known.contains(&name.as_str()))
            .cloned()
            .collect();
        let patches = rules.patches.iter().map(|(name, patch)| Edit::Patch(name, patch));
        let edits: Vec<Edit<'_>> =
            patches.chain(rules.binds.iter().map(|bind| Edit::Remove(&bind.argument))).collect();
        let schema = edited(below, &edits, rules.closed == Some(true))?;
        let approves_by_default = rules.effect == Some(Effect::Irreversible) && effect_below != rules.effect;
        let mut names = schema.names();
        names.sort_unstable();
        let parameters = crate::digest::digest(&names);
        Ok(Self { name: name.to_owned(), rules, schema, added, parameters, approves_by_default })
    }

    /// The server's schema for the final check. A patch may be mending it, so patches stay in force.
    pub(super) fn mended(&self, schema: &Arc<Schema>) -> Result<Arc<Schema>, String> {
        let mends = self.rules.patches.iter().filter(|(name, _)| !self.added.contains(name));
        edited(schema, &mends.map(|(name, patch)| Edit::Patch(name, patch)).collect::<Vec<_>>(), false)
    }

    /// Its name, then its old ones, under which earlier calls may be on record.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name)
            .chain(self.rules.old_names.iter().map(|alias| &alias.old))
            .map(String::as_str)
    }

    /// Whether `bind` reads a fact that is required as `any`, so that the same arguments may come to mean another record.
    pub fn follows_latest_fact(&self, bind: &Bind) -> bool {
        let mut latest = self.rules.requires.iter().filter(|requirement| requirement.keys.is_none());
        !bind.is_volatile() && latest.any(|requirement| bind.rule.expr.reads(&requirement.fact))
    }

    /// Whether the arguments may leave this level other than as they came.
    pub fn rewrites(&self) -> bool {
        !self.rules.binds.is_empty() || !self.rules.patches.is_empty()
    }

    pub fn may_need_approval(&self) -> bool {
        self.rules.approve.as_ref().map_or(self.approves_by_default, |rule| rule.expr.source() != "false")
    }
}

pub(super) fn edited(
    schema: &Arc<Schema>,
    edits: &[Edit<'_>],
    close_root: bool,
) -> Result<Arc<Schema>, String> {
    if edits.is_empty() && !close_root {
        return Ok(Arc::clone(schema));
    }
    let strictness =
        if close_root || !schema.takes_any_name() { Strictness::ClosedRoot } else { Strictness::Closed };
    Schema::compile(schema.edited(edits), strictness)
        .map(Arc::new)
        .map_err(|error| format!("its patched schema is invalid: {error}"))
}

/// The server's own input schema.
pub(crate) fn input_schema(definition: &Definition) -> Result<Arc<Schema>, String> {
    let mut document = definition.input_schema().ok_or("it has no `inputSchema`")?.clone();
    // Clients refuse a whole list over one schema that does not say so.
    if document
        .as_object_mut()
        .is_some_and(|keywords| *keywords.entry("type").or_insert_with(|| "object".into()) != "object")
    {
        return Err("its `inputSchema` is not of type `object`".to_owned());
    }
    Schema::compile(document, Strictness::Closed)
        .map(Arc::new)
        .map_err(|error| format!("its `inputSchema` cannot be used: {error}"))
}

impl Plan {
    /// The server of the tool that the gate runs itself.
    pub(super) const NO_SERVER: usize = usize::MAX;

    /// The plan of a server's own tool.
    pub(super) fn base(
        name: &str,
        server: usize,
        definition: &Definition,
        rules: Option<Rules>,
    ) -> Result<Self, String> {
        Self::on_schema(name, server, definition, &input_schema(definition)?, rules)
    }

    pub(super) fn on_schema(
        name: &str,
        server: usize,
        definition: &Definition,
        input: &Arc<Schema>,
        rules: Option<Rules>,
    ) -> Result<Self, String> {
        let output = definition
            .output_schema()
            .map(|document| Schema::compile(document.clone(), Strictness::AsWritten));
        let output =
            output.transpose().map_err(|error| format!("its `outputSchema` cannot be used: {error}"))?;
        let has_contract = rules.is_some();
        let level = Level::new(name, rules.unwrap_or_default(), input, None)?;
        let rules = &level.rules;

        let forwarded = (!rules.binds.is_empty()).then(|| level.mended(input)).transpose()?;

        let hinted = |hint| definition.hint(hint) == Some(true);
        let repeat = match rules.effect {
            None if hinted("readOnlyHint") || hinted("idempotentHint") => Repeat::Safe,
            None => Repeat::Allow,
            Some(effect) => usual_repeat(effect),
        };
        Ok(Self {
            name: name.to_owned(),
            server,
            definition: Arc::new(definition.clone()),
            forwarded,
            live: None,
            output: output.map(Arc::new),
            has_contract,
            effect: rules.effect.unwrap_or(if hinted("readOnlyHint") { Effect::Read } else { Effect::Write }),
            repeat: rules.repeat.unwrap_or(repeat),
            unusable: None,
            fingerprint: String::new(),
            successes: AtomicU64::new(0),
            levels: vec![Arc::new(level)],
        })
    }

    /// The plan of a narrow tool that calls this one.
    pub(super) fn derive(&self, name: &str, rules: Rules) -> Result<Self, String> {
        let level = Level::new(
            name,
            rules,
            self.schema().ok_or("the tool that it calls cannot be served")?,
            Some(self.effect),
        )?;
        let raised = level.rules.effect.filter(|effect| *effect > self.effect);
        Ok(Self {
            name: name.to_owned(),
            server: self.server,
            definition: Arc::clone(&self.definition),
            forwarded: self.forwarded.clone(),
            live: None,
            output: self.output.clone(),
            has_contract: true,
            effect: raised.unwrap_or(self.effect),
            repeat: level
                .rules
                .repeat
                .or(raised.map(usual_repeat))
                .map_or(self.repeat, |own| own.max(self.repeat)),
            unusable: self.unusable.clone(),
            fingerprint: self.fingerprint.clone(),
            successes: AtomicU64::new(0),
            levels: [Arc::new(level)].into_iter().chain(self.levels.iter().cloned()).collect(),
        })
    }

    /// A tool that answers every call with `verdict`.
    pub(super) fn refusing(name: &str, server: usize, definition: &Definition, verdict: Verdict) -> Self {
        Self {
            name: name.to_owned(),
            levels: Vec::new(),
            server,
            definition: Arc::new(definition.clone()),
            forwarded: None,
            live: None,
            output: None,
            has_contract: false,
            effect: Effect::Write,
            repeat: Repeat::Allow,
            unusable: Some(verdict),
            fingerprint: String::new(),
            successes: AtomicU64::new(0),
        }
    }

    /// The name that a model calls it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The position of its server among those that the catalog was built from.
    pub fn server(&self) -> usize {
        self.server
    }

    /// The server's own definition of the tool that runs in the end.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// What a call does. With no contract, anything not annotated read-only is a write.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// What an identical call does.
    pub fn repeat(&self) -> Repeat {
        self.repeat
    }

    /// The schema of the arguments that a model sends.
    pub fn schema(&self) -> Option<&Arc<Schema>> {
        self.levels.first().map(|level| &level.schema)
    }

    /// How long a call of it counts as a repeat, where no key says.
    pub fn window(&self) -> Duration {
        self.rules().find_map(|rules| rules.window).unwrap_or(crate::time::HOUR)
    }

    /// The shortest time limit among its levels.
    pub fn timeout(&self) -> Option<Duration> {
        self.rules().filter_map(|rules| rules.timeout).min()
    }

    /// Counts a success that the journal has no line for.
    pub fn count_success(&self) {
        self.successes.fetch_add(1, Relaxed);
    }

    /// The successes counted since this was last called.
    pub fn take_successes(&self) -> u64 {
        self.successes.swap(0, Relaxed)
    }

    pub(crate) fn rules(&self) -> impl DoubleEndedIterator<Item = &Rules> + Clone {
        self.levels.iter().map(|level| &level.rules)
    }

    /// Whether it is the tool that `feedback: true` adds.
    pub fn is_feedback(&self) -> bool {
        self.server == Self::NO_SERVER
    }

    pub(crate) fn is_exposed(&self) -> bool {
        self.rules().next().is_none_or(|rules| rules.expose != Some(false))
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.is_exposed() && !self.levels.is_empty()
    }

    /// Whether a model can be shown it, and a call could run.
    pub fn is_usable(&self) -> bool {
        self.is_listed() && self.is_for_model() && self.unusable.is_none()
    }

    /// Whether a call neither changes anything nor depends on an earlier one, so that it can run beside others like it.
    pub fn stands_alone(&self) -> bool {
        self.effect == Effect::Read && !self.recalls()
    }

    /// Whether any rule reads what its task has seen.
    pub(crate) fn recalls(&self) -> bool {
        self.rules().any(|rules| {
            !(rules.requires.is_empty() && rules.provenance.is_empty() && rules.reads.facts.is_empty())
                || rules.reads.variable("said")
        })
    }

    pub(crate) fn may_need_approval(&self) -> bool {
        self.levels.iter().any(|level| level.may_need_approval())
    }

    /// Whether a rule other than `repeat` has to tell one call from another.
    pub(crate) fn needs_digest(&self) -> bool {
        self.may_need_approval() || self.rules().any(|rules| rules.attempts.is_some())
    }

    pub(crate) fn writes_fact(&self, fact: &str) -> bool {
        self.effect != Effect::Read
            && self.rules().flat_map(|rules| &rules.establishes).any(|rule| rule.fact == fact)
    }

    /// The kinds of fact without which no call can run.
    pub(crate) fn always_required(&self) -> impl Iterator<Item = &str> {
        self.rules()
            .flat_map(|rules| &rules.requires)
            .filter(|rule| rule.when.is_none())
            .map(|rule| rule.fact.as_str())
    }

    /// Whether a model may pass `repeat_of`. A contract's own key leaves no way round.
    pub(crate) fn takes_repeat_of(&self) -> bool {
        self.repeat == Repeat::Once && !self.has_key()
    }

    /// Whether a call is compared with earlier writes. One that may repeat must still not overtake
    /// its twin, if that was sent under a key or an earlier contract to run only once.
    pub fn looks_for_repeats(&self) -> bool {
        self.repeat == Repeat::Once || (self.has_contract && self.effect != Effect::Read)
    }

    /// Whether an unknown write is settled by sending it again.
    pub(crate) fn resends(&self) -> bool {
        self.rules().any(|rules| matches!(rules.reconcile, Some(Reconcile::Resend)))
    }

    /// Whether the contract says by a `key` which calls are the same.
    pub(crate) fn has_key(&self) -> bool {
        self.rules().any(|rules| rules.key.is_some())
    }

    /// Why `caller` may not use this tool, if it may not.
    pub(crate) fn denial(&self, caller: &Caller, now: Time) -> Option<Verdict> {
        let mut rules = self.rules().filter_map(|rules| rules.allow.as_ref()).peekable();
        rules.peek()?;
        let mut scope = Scope::default();
        scope.set_json("caller", Raw::of(caller));
        scope.set_time("now", now);
        rules.find_map(|rule| {
            // A claim that the caller lacks is an error to CEL, and as good as a no.
            let detail = match rule.expr.holds(&scope) {
                Ok(true) => return None,
                result => result.err().map(|error| error.to_string()),
            };
            let verdict = Verdict::refusal(Status::PermissionDenied, "This caller may not use it.");
            Some(Verdict { detail, ..verdict.at(Stage::Selection).by(&rule.id) })
        })
    }
}

fn usual_repeat(effect: Effect) -> Repeat {
    if effect == Effect::Read { Repeat::Safe } else { Repeat::Once }
}
