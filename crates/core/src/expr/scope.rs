use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use cel::common::types::{CelBool, CelDuration, CelString, CelTimestamp};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use chrono::{DateTime, FixedOffset, TimeDelta};
use stipule_json::{Json, Raw};

use super::budget::{self, MAX_WORK};
use super::value::from_json;
use crate::Time;

/// What each evaluation adds to a shared budget, so that a long list of ordinary items never runs out.
const WORK_PER_ITEM: u64 = 4_000;

/// The variables that expressions see. JSON is converted when it is first read, and clones share that work.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    variables: Vec<(Cow<'static, str>, Arc<Variable>)>,
    /// The work that its evaluations may still do between them, if they share a budget.
    shared_work: Option<Arc<AtomicU64>>,
}

#[derive(Debug)]
struct Variable {
    json: Raw,
    value: OnceLock<Option<Box<dyn Val>>>,
}

impl Scope {
    /// A copy for evaluating rules on each item of a list. All those evaluations share one budget of work.
    pub(crate) fn for_items(&self) -> Self {
        Self { variables: self.variables.clone(), shared_work: Some(Arc::new(MAX_WORK.into())) }
    }

    /// Runs one evaluation, and gives `None` if that took more work than it may.
    pub(super) fn within_budget<T>(&self, evaluate: impl FnOnce() -> T) -> Option<T> {
        let allowed = self.shared_work.as_ref().map_or(MAX_WORK, |left| left.load(Relaxed) + WORK_PER_ITEM);
        let (outcome, left) = budget::within(allowed, evaluate);
        if let Some(shared) = &self.shared_work {
            shared.store(left.unwrap_or(0), Relaxed);
        }
        left.map(|_| outcome)
    }

    /// Sets a variable to JSON text. If that proves ambiguous, reading the variable is an error.
    pub fn set_json(&mut self, name: impl Into<Cow<'static, str>>, json: Raw) {
        self.set(name.into(), Variable { json, value: OnceLock::new() });
    }

    /// Sets a variable to JSON that has been read already.
    pub fn set_tree(&mut self, name: &'static str, tree: &Json<'_>) {
        self.set_value(name, from_json(tree));
    }

    /// Sets a variable to a string.
    pub fn set_text(&mut self, name: impl Into<Cow<'static, str>>, text: String) {
        self.set_value(name, Box::new(CelString::from(text)));
    }

    /// Sets a variable to a boolean.
    pub fn set_bool(&mut self, name: &'static str, value: bool) {
        self.set_value(name, Box::new(CelBool::from(value)));
    }

    /// Sets a variable to a timestamp.
    pub fn set_time(&mut self, name: &'static str, time: Time) {
        self.set_timestamp(name, time.utc().fixed_offset());
    }

    pub(crate) fn set_timestamp(&mut self, name: impl Into<Cow<'static, str>>, time: DateTime<FixedOffset>) {
        self.set_value(name, Box::new(CelTimestamp::from(time)));
    }

    pub(crate) fn set_duration(&mut self, name: String, length: TimeDelta) {
        self.set_value(name, Box::new(CelDuration::from(length)));
    }

    /// Whether a variable is set.
    pub fn has(&self, name: &str) -> bool {
        self.variables.iter().any(|(known, _)| known == name)
    }

    /// A variable's value, as JSON.
    pub fn json(&self, name: &str) -> Option<Raw> {
        super::value::to_json(&*self.resolve(name)?).ok().map(|json| Raw::from(&json))
    }

    /// The text that a variable was set to, or null if it was set to a value.
    pub(super) fn text(&self, name: &str) -> Option<&Raw> {
        self.variables.iter().find(|(known, _)| known == name).map(|(_, variable)| &variable.json)
    }

    fn set_value(&mut self, name: impl Into<Cow<'static, str>>, value: Box<dyn Val>) {
        self.set(name.into(), Variable { json: Raw::NULL, value: Some(value).into() });
    }

    fn set(&mut self, name: Cow<'static, str>, variable: Variable) {
        self.variables.retain(|(known, _)| *known != name);
        self.variables.push((name, Arc::new(variable)));
    }
}

impl VariableResolver for Scope {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        let (_, variable) = self.variables.iter().find(|(known, _)| known == name)?;
        let value = variable.value.get_or_init(|| variable.json.tree().ok().map(|tree| from_json(&tree)));
        Some(CowVal::Borrowed(value.as_deref()?))
    }
}
