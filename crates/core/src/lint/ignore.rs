//! The contract's `ignore` key.

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Deserialize;
use stipule_json::pointer::child;

use super::RULES;
use crate::contract::Mistake;

/// A rule of `stipule check` to silence.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Ignore {
    /// Its id, to silence it everywhere.
    Everywhere(String),
    /// The same, for some tools.
    For(IgnoreFor),
}

/// A rule that is silenced for some tools.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IgnoreFor {
    /// The rule's id.
    pub rule: String,
    /// The tools. Default: all.
    pub tools: Option<IndexSet<String>>,
}

impl Ignore {
    fn rule(&self) -> &str {
        let (Self::Everywhere(rule) | Self::For(IgnoreFor { rule, .. })) = self;
        rule
    }

    pub(super) fn silences(&self, rule: &str, tool: Option<&str>) -> bool {
        self.rule() == rule
            && match self {
                Self::For(IgnoreFor { tools: Some(tools), .. }) => {
                    tool.is_some_and(|tool| tools.contains(tool))
                }
                _ => true,
            }
    }

    /// The entries that name no rule.
    pub(crate) fn mistakes(entries: &[Self]) -> impl Iterator<Item = Mistake> {
        let ids = || RULES.iter().map(|rule| rule.id);
        let unknown = entries.iter().enumerate().filter(move |(_, entry)| ids().all(|id| id != entry.rule()));
        unknown.map(move |(index, entry)| {
            let at = child("/ignore", index) + if matches!(entry, Self::For(_)) { "/rule" } else { "" };
            Mistake::new(at, format!("unknown rule `{}`", entry.rule())).suggest(entry.rule(), ids())
        })
    }
}
