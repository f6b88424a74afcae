//! A catalog's tools in one provider's format, translated once.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use serde::Serialize;
use stipule_core::contract::file::Effect;
use stipule_json::{Json, Object, Raw, Text};
use stipule_schema::{Dialect, Loss, Translation, portable_name};

use super::{Declaration, Format};
use crate::{Answer, Caller, Catalog, Plan, Time, ToolResult};

/// What Anthropic allows the strict tools of one request between them: tools, optional properties and unions.
const ANTHROPIC_BUDGET: [usize; 3] = [20, 24, 16];

/// How the tools that a task may not use now are kept from the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Narrowing {
    /// By the provider's allowed-tools control, where it has one. The list stays the same, so the prompt cache
    /// and signed thinking blocks survive. A call outside the offer is refused either way.
    #[default]
    Choice,
    /// By leaving them out of the list. For servers that copy an API without that control.
    List,
}

/// The tools that one caller can ever be offered, as a provider takes them.
#[derive(Clone, Debug, Serialize)]
pub struct Export {
    /// The definitions.
    pub tools: Vec<Raw>,
    /// What the format could not say. Dispatch still enforces it.
    pub losses: Vec<ToolLoss>,
}

/// Something about one tool that a format cannot say.
#[derive(Clone, Debug, Serialize)]
pub struct ToolLoss {
    /// The tool.
    pub tool: String,
    /// The argument, as `edits[].oldText`. Empty for the tool as a whole.
    pub path: String,
    /// What became of it.
    pub reason: String,
}

pub(crate) struct Exports {
    pub catalog: Arc<Catalog>,
    format: Format,
    /// By their names in the catalog.
    tools: IndexMap<String, Tool>,
    /// The catalog's name for each tool that is shown under another.
    renamed: HashMap<String, String>,
}

struct Tool {
    shown: String,
    is_write: bool,
    strict: Result<Variant, Loss>,
    loose: Variant,
}

struct Variant {
    definition: Raw,
    translation: Translation,
}

impl Exports {
    pub fn new(catalog: Arc<Catalog>, format: Format) -> Self {
        let mut exports = Self { renamed: renamed(&catalog), catalog, format, tools: IndexMap::new() };
        let shown: HashMap<&str, &str> =
            exports.renamed.iter().map(|(shown, own)| (&**own, &**shown)).collect();
        let tools = exports.catalog.plans().filter(|plan| plan.is_usable()).filter_map(|plan| {
            let tool = exports.translate(plan, shown.get(plan.name()).copied().unwrap_or(plan.name()))?;
            Some((plan.name().to_owned(), tool))
        });
        exports.tools = tools.collect();
        exports
    }

    fn translate(&self, plan: &Plan, shown: &str) -> Option<Tool> {
        let description = self.with_shown_names(self.catalog.description(plan));
        let variant = |translation: Translation, is_strict| {
            let description = format!("{description}\n{}", translation.note);
            let tool = Declaration {
                name: shown,
                description: description.trim(),
                schema: &translation.schema,
                is_strict,
            };
            Variant { definition: Raw::of(&self.format.wire().definition(&tool)), translation }
        };
        let translations = plan.shown_schema(None)?.translate(self.format.dialect());
        Some(Tool {
            shown: shown.to_owned(),
            is_write: plan.effect() != Effect::Read,
            strict: translations.strict.map(|translation| variant(translation, true)),
            loose: variant(translations.loose, false),
        })
    }

    /// Each tool that `caller` may be shown, and the form that it takes. Neither depends on a task's state.
    fn visible(&self, caller: &Caller, now: Time) -> Vec<(&str, &Tool, &Variant)> {
        let visible =
            self.catalog.visible(caller, now).filter_map(|plan| self.tools.get_key_value(plan.name()));
        let mut tools: Vec<_> = visible
            .map(|(name, tool)| (&**name, tool, tool.strict.as_ref().unwrap_or(&tool.loose)))
            .collect();
        if self.format.dialect() != Dialect::Anthropic {
            return tools;
        }
        // A malformed write costs the most, so writes are served first.
        let (writes, reads): (Vec<_>, Vec<_>) = tools.iter_mut().partition(|(_, tool, _)| tool.is_write);
        let mut left = ANTHROPIC_BUDGET;
        for (_, tool, variant) in writes.into_iter().chain(reads).filter(|(_, tool, _)| tool.strict.is_ok()) {
            let ([count, optional, unions], cost) = (left, &variant.translation);
            match [count.checked_sub(1), optional.checked_sub(cost.optional), unions.checked_sub(cost.unions)]
            {
                [Some(count), Some(optional), Some(unions)] => left = [count, optional, unions],
                _ => *variant = &tool.loose,
            }
        }
        tools
    }

    pub fn export(&self, caller: &Caller, now: Time) -> Export {
        let (visible, mut losses) = (self.visible(caller, now), Vec::new());
        let whole = |reason: String| Loss { path: String::new(), reason };
        for (position, &(name, tool, variant)) in visible.iter().enumerate() {
            let looseness = match &tool.strict {
                Ok(strict) if std::ptr::eq(strict, variant) => None,
                Ok(_) => Some(whole("not strict: the request's budget for strict tools is spent".to_owned())),
                Err(obstacle) => Some(obstacle.clone()).filter(|_| self.format != Format::Gemini),
            };
            let renaming = (name != tool.shown).then(|| whole(format!("it is shown as `{}`", tool.shown)));
            let limit = self.format.max_tools();
            let excess = (position == limit)
                .then(|| whole(format!("a request takes only the {limit} tools before it")));
            let all = [renaming, looseness, excess]
                .into_iter()
                .flatten()
                .chain(variant.translation.losses.iter().cloned());
            losses.extend(all.map(|Loss { path, reason }| ToolLoss { tool: name.to_owned(), path, reason }));
        }
        Export { tools: visible.iter().map(|(.., variant)| variant.definition.clone()).collect(), losses }
    }

    /// The fields of a request that let the model call `offered` and nothing else.
    pub fn fields(&self, caller: &Caller, now: Time, offered: &[Arc<Plan>], narrowing: Narrowing) -> Object {
        let (wire, mut listed) = (self.format.wire(), self.visible(caller, now));
        let offered: HashSet<&str> = offered.iter().map(|plan| plan.name()).collect();
        let allowed: Vec<&str> = listed
            .iter()
            .filter(|(name, ..)| offered.contains(name))
            .map(|(_, tool, _)| &*tool.shown)
            .collect();
        // Anthropic has no control that picks some tools, but signs thinking blocks over the list, which so may not change.
        let keeps_list = narrowing == Narrowing::Choice && listed.len() <= self.format.max_tools();
        let choice = wire.choice(&allowed).filter(|_| keeps_list && allowed.len() < listed.len());
        if !keeps_list {
            listed.retain(|(name, ..)| offered.contains(name));
        }
        let mut fields = Object::new();
        if !listed.is_empty() {
            fields
                .set("tools", wire.tools(Raw::array(listed.iter().map(|(.., variant)| &variant.definition))));
        }
        choice.into_iter().fold(fields, |fields, (name, value)| fields.with(name, Raw::of(&value)))
    }

    /// The name under which a tool is shown.
    pub fn shown_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.tools.get(name).map_or(name, |tool| &tool.shown)
    }

    /// The tool that the model means, and its arguments with our own rewrites undone.
    pub fn restore<'a>(&'a self, shown: &'a str, arguments: Text) -> (&'a str, Text) {
        let name = self.renamed.get(shown).map_or(shown, String::as_str);
        let translation =
            self.tools.get(name).map(|tool| &tool.strict.as_ref().unwrap_or(&tool.loose).translation);
        let restored =
            translation.filter(|translation| translation.may_restore(&arguments)).and_then(|translation| {
                let mut tree = Json::parse(&arguments).ok()?;
                translation.restore(&mut tree).then(|| Raw::from(&tree).into_text())
            });
        (name, restored.unwrap_or(arguments))
    }

    /// Makes a refusal speak of tools by the names that the model knows.
    pub fn reword(&self, mut answer: Answer) -> Answer {
        if let Some(verdict) =
            answer.verdict.take_if(|verdict| verdict.is_refusal() && !self.renamed.is_empty())
        {
            return Answer::carrying(
                ToolResult::from_error(&self.with_shown_names(answer.result.text())),
                *verdict,
            );
        }
        answer
    }

    fn with_shown_names(&self, text: String) -> String {
        let mut names: Vec<_> =
            self.renamed.iter().filter(|(_, own)| !own.is_empty() && text.contains(*own)).collect();
        // One name may be the start of another.
        names.sort_by_key(|(_, own)| std::cmp::Reverse(own.len()));
        let (mut reworded, mut rest) = (String::new(), text.chars());
        while !names.is_empty() && !rest.as_str().is_empty() {
            match names
                .iter()
                .find_map(|(shown, own)| Some((shown, rest.as_str().strip_prefix(own.as_str())?)))
            {
                Some((shown, after)) => (reworded, rest) = (reworded + shown, after.chars()),
                None => reworded.extend(rest.next()),
            }
        }
        reworded + rest.as_str()
    }
}

fn renamed(catalog: &Catalog) -> HashMap<String, String> {
    let mut claims: HashMap<String, usize> = HashMap::default();
    for plan in catalog.plans() {
        *claims.entry(portable_name(plan.name(), |_| false)).or_default() += 1;
    }
    let shown = |plan: &Arc<Plan>| portable_name(plan.name(), |plain| claims.get(plain) > Some(&1));
    let names =
        catalog.plans().filter(|plan| plan.is_usable()).map(|plan| (shown(plan), plan.name().to_owned()));
    names.filter(|(shown, own)| shown != own).collect()
}
