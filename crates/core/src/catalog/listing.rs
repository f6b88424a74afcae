//! The definitions that a model is shown.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use stipule_schema::{Edit, Schema, Strictness};

use super::{Catalog, Plan};
use crate::contract::file::Effect;
use crate::contract::rules::{Alias, Returns};
use crate::dispatch::REPEAT_OF;
use crate::{Caller, Definition, Time};

impl Catalog {
    /// Every definition that `caller` is shown, with the old names that still work.
    pub fn listing(&self, caller: &Caller, now: Time) -> Vec<Definition> {
        self.visible(caller, now).flat_map(|plan| self.entries(plan, now)).collect()
    }

    /// Whether `name` is, or was, that of a tool which only an app's interface may call.
    pub fn is_kept_from_model(&self, name: &str) -> bool {
        let name = self.old_name(name).map_or(name, |alias| &alias.new);
        self.plan(name).is_some_and(|plan| !plan.is_for_model())
    }

    /// One tool's part of a listing: its definition, then one for each old name that still works.
    pub(crate) fn entries(&self, plan: &Plan, now: Time) -> Vec<Definition> {
        let definition = self.shown(plan, now);
        let aliases =
            plan.rules().take(1).flat_map(|rules| &rules.old_names).filter(|alias| alias.works_at(now));
        let old: Vec<_> = aliases
            .map(|alias| {
                let mut old = definition.clone();
                old.0.extend([
                    ("name".into(), alias.old.clone().into()),
                    ("description".into(), deprecation(alias).into()),
                ]);
                old
            })
            .collect();
        [definition].into_iter().chain(old).collect()
    }

    /// The definition of one tool, as a model is shown it.
    pub fn shown(&self, plan: &Plan, now: Time) -> Definition {
        let mut fields = plan.definition().0.clone();
        fields.insert("name".into(), plan.name().into());
        if plan.levels.len() > 1 {
            fields.shift_remove("title");
            edit_object(&mut fields, "annotations", |annotations| _ = annotations.shift_remove("title"));
        }
        let description = self.description(plan);
        if !description.is_empty() {
            fields.insert("description".into(), description.into());
        }
        fields.extend(plan.shown_schema(Some(now)).map(|schema| ("inputSchema".into(), schema.closed())));

        // Clients skip their own confirmation for a tool that says it only reads.
        if plan.rules().any(|rules| rules.effect.is_some()) && plan.effect() != Effect::Read {
            edit_object(&mut fields, "annotations", |annotations| {
                annotations.entry("readOnlyHint").and_modify(|hint| *hint = false.into());
                annotations.entry("destructiveHint").and_modify(|hint| {
                    *hint = (*hint == true || plan.effect() == Effect::Irreversible).into()
                });
            });
        }
        match plan.rules().find_map(|rules| rules.returns.as_ref()) {
            Some(Returns::Members(_, members)) => {
                let properties: Value = members.iter().map(|(name, _)| (name.as_str(), json!({}))).collect();
                let required: Vec<&String> = members.iter().map(|(name, _)| name).collect();
                fields.insert(
                    "outputSchema".into(),
                    json!({"type": "object", "properties": properties, "required": required}),
                );
            }
            Some(Returns::Value(_)) => _ = fields.shift_remove("outputSchema"),
            None => {}
        }
        Definition(fields)
    }

    /// What a model is told about a tool.
    pub fn description(&self, plan: &Plan) -> String {
        let own = plan.rules().find_map(|rules| rules.description.as_deref());
        let description = own.unwrap_or(plan.definition().description());
        match self.prerequisites(plan) {
            line if line.is_empty() => description.to_owned(),
            line => format!("{}\n{line}", description.trim_end()).trim_start().to_owned(),
        }
    }

    /// One short line, so that the model's view of a tool agrees with the gate's.
    fn prerequisites(&self, plan: &Plan) -> String {
        let mut first: Vec<String> = Vec::new();
        for requirement in plan.rules().flat_map(|rules| &rules.requires) {
            let sources = self
                .sources(&requirement.fact, true)
                .into_iter()
                .map(Plan::name)
                .filter(|name| *name != plan.name());
            let sources = sources.take(3).collect::<Vec<_>>().join(" or ");
            let step =
                if requirement.when.is_some() { format!("in some cases {sources}") } else { sources.clone() };
            if !sources.is_empty() && !first.contains(&step) {
                first.push(step);
            }
        }
        let approvals = plan.levels.iter().filter(|level| level.may_need_approval());
        let always = approvals
            .map(|level| level.rules.approve.as_ref().is_none_or(|rule| rule.expr.references().is_empty()))
            .max();
        let sentences = [
            (!first.is_empty()).then(|| format!("Call {} first.", first.join(", and "))),
            always
                .map(|always| format!("{} a person's approval.", if always { "Needs" } else { "May need" })),
        ];
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

impl Plan {
    /// The server's `_meta.ui.visibility` decides, unless the contract exposes the tool or derives it from another.
    pub(super) fn is_for_model(&self) -> bool {
        self.definition().is_for_model()
            || self.levels.len() > 1
            || self.rules().any(|rules| rules.expose == Some(true))
    }

    /// The arguments as a model is shown them, with the old names that work at `old_names_at`, or with none.
    pub fn shown_schema(&self, old_names_at: Option<Time>) -> Option<Arc<Schema>> {
        let schema = self.schema()?;
        let aliases = self.rules().flat_map(|rules| &rules.old_arguments);
        let aliases: Vec<&Alias> =
            aliases.filter(|alias| old_names_at.is_some_and(|now| alias.works_at(now))).collect();
        let mut offers: Vec<(&str, Value)> = Vec::new();
        for alias in aliases.iter().filter(|alias| schema.names().contains(&alias.new.as_str())) {
            let mut old = schema.argument(&alias.new).and_then(Value::as_object).cloned().unwrap_or_default();
            old.retain(|keyword, _| keyword != "default" && keyword != "title");
            old.extend([
                ("description".into(), deprecation(alias).into()),
                ("deprecated".into(), true.into()),
            ]);
            offers.push((&alias.old, old.into()));
        }
        if self.takes_repeat_of() {
            let description = "Only to do the same thing again on purpose: the receipt from ALREADY_DONE.";
            offers.push((REPEAT_OF, json!({"type": "string", "description": description})));
        }
        if offers.is_empty() {
            return Some(Arc::clone(schema));
        }
        let edits: Vec<Edit<'_>> = offers.iter().map(|(name, schema)| Edit::Offer(name, schema)).collect();
        let strictness = if schema.takes_any_name() { Strictness::Closed } else { Strictness::ClosedRoot };
        Some(Schema::compile(schema.edited(&edits), strictness).map_or_else(|_| Arc::clone(schema), Arc::new))
    }
}

fn deprecation(alias: &Alias) -> String {
    let last_day = alias.until.unwrap_or_default().utc().date_naive();
    format!("Deprecated: use `{}`. This name works through {last_day}.", alias.new)
}

fn edit_object(fields: &mut Map<String, Value>, key: &str, edit: impl FnOnce(&mut Map<String, Value>)) {
    if let Some(Value::Object(object)) = fields.get_mut(key) {
        edit(object);
    }
}
