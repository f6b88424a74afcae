//! A call's arguments as digests: enough to compare them under another schema, and no value.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stipule_json::{Json, pointer};
use stipule_schema::Schema;

use super::Likeness;
use crate::contract::rules::Alias;
use crate::digest::digest;

/// The arguments by name, with any that a default stood in for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Outline {
    arguments: BTreeMap<String, Argument>,
    /// Digests of the values alone, under which the call is indexed. No rename changes them.
    #[serde(skip)]
    pub filed_under: Vec<String>,
    /// Further digests under which the same call may have been indexed, when its defaults were different.
    #[serde(skip)]
    pub also_sought: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Argument {
    /// Digests of its value as sent, without defaults and with all of them. They are often one.
    #[serde(rename = "is")]
    spellings: Vec<String>,
    /// A digest of each default that it relies on, by its path. The empty path is the argument itself.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    defaults: BTreeMap<String, String>,
}

/// What today's tool takes, for reading an outline that may have been made under another.
pub(crate) struct Parameters<'a> {
    pub names: Vec<&'a str>,
    pub aliases: &'a [Alias],
    /// Whether the earlier call's tool took exactly the same names.
    pub are_unchanged: bool,
    /// The earlier call's arguments that it would now refuse. A retry has to spell those differently.
    pub outgrown: Vec<String>,
}

impl Outline {
    /// The outline of arguments as they were sent, under the schema that they passed.
    pub fn new(sent: &Json<'_>, schema: Option<&Schema>) -> Self {
        let mut outline = Self::default();
        let as_sent = outline.add_spelling(sent);
        outline.filed_under.push(as_sent);
        let Some(schema) = schema.filter(|schema| schema.has_defaults()) else { return outline };

        let mut tree = sent.clone();
        schema.fill_defaults(&mut tree);
        let filled = outline.add_spelling(&tree);
        schema.retain_defaulted(&mut tree, |path, value, default| {
            let is_default = value == default;
            if is_default {
                outline.note_default(path, default);
            }
            !is_default
        });
        let bare = outline.add_spelling(&tree);
        push_new(&mut outline.filed_under, bare);
        schema.retain_defaulted(&mut tree, |_, _, _| false);
        for values in [filled, Self::default().add_spelling(&tree)] {
            if !outline.filed_under.contains(&values) {
                push_new(&mut outline.also_sought, values);
            }
        }
        outline
    }

    /// Notes one way to write the arguments, and gives the digest of its values.
    fn add_spelling(&mut self, tree: &Json<'_>) -> String {
        let mut values = Vec::new();
        for (name, value) in tree.members() {
            let spelling = digest(&[&value.canonical()]);
            // Flags are left out of the index, since their defaults are the likeliest to change.
            if !matches!(value, Json::Bool(_) | Json::Null) {
                values.push(spelling.clone());
            }
            push_new(&mut self.arguments.entry(name.to_string()).or_default().spellings, spelling);
        }
        values.sort_unstable();
        digest(&[&values.concat()])
    }

    fn note_default(&mut self, path: &str, default: &Json<'_>) {
        let mut steps = pointer::steps(path);
        if let Some(argument) = steps.next().and_then(|name| self.arguments.get_mut(&name)) {
            let within = steps.fold(String::new(), |path, step| pointer::child(&path, step));
            argument.defaults.entry(within).or_insert_with(|| digest(&[&default.canonical()]));
        }
    }

    /// Whether the two have any argument's value in common, other than a default.
    pub fn shares_a_value(&self, other: &Self) -> bool {
        let spellings = |outline: &Self| -> BTreeSet<String> {
            let given = outline.arguments.values().filter(|argument| !argument.is_default());
            given.flat_map(|argument| argument.spellings.clone()).collect()
        };
        !spellings(self).is_disjoint(&spellings(other))
    }

    /// Whether it has this argument, with a value that as a key would not be `text`.
    pub fn has_other_than(&self, name: &str, text: &str) -> bool {
        let spellings = [digest(&[text]), digest(&[&Json::String(text.into()).canonical()])];
        self.arguments
            .get(name)
            .is_some_and(|argument| argument.spellings.iter().all(|own| !spellings.contains(own)))
    }

    /// How surely these arguments are those of an `earlier` call.
    pub fn compare(&self, earlier: &Self, parameters: &Parameters<'_>) -> Likeness {
        let mut unmatched: BTreeMap<&str, &Argument> =
            self.arguments.iter().map(|(name, argument)| (name.as_str(), argument)).collect();
        let mut likeness = Likeness::Same;
        let mut retired = Vec::new();
        for (name, old) in &earlier.arguments {
            let alias = parameters.aliases.iter().find(|alias| alias.old == *name);
            let name = alias.map_or(name, |alias| &alias.new).as_str();
            match unmatched.remove(name) {
                Some(_) if parameters.outgrown.iter().any(|outgrown| outgrown == name) => {
                    likeness = likeness.max(Likeness::Unsure);
                }
                Some(new) => likeness = likeness.max(new.compare(old)),
                None if old.is_default() => {}
                None if parameters.are_unchanged || parameters.names.contains(&name) => {
                    return Likeness::Different;
                }
                None => retired.push(old),
            }
        }

        // A name that the tool no longer takes may live on as another, with the same value.
        let mut has_lost_value = false;
        for old in retired {
            let renamed = unmatched.iter().find(|(_, new)| new.compare(old) == Likeness::Same);
            match renamed.map(|(name, _)| *name) {
                Some(name) => {
                    unmatched.remove(name);
                    // A flag has too few values to show a rename: `enable` may have become `disable`.
                    likeness = likeness.max(if old.is_flag() { Likeness::Unsure } else { Likeness::Same });
                }
                None => has_lost_value = true,
            }
        }
        let has_new_value = unmatched.values().any(|new| !new.is_default());
        likeness.max(match (has_lost_value, has_new_value) {
            (false, false) => Likeness::Same,
            (true, true) => Likeness::Different,
            _ if parameters.are_unchanged => Likeness::Different,
            _ => Likeness::Unsure,
        })
    }
}

impl Argument {
    fn is_flag(&self) -> bool {
        ["true", "false", "null"].iter().any(|flag| self.spellings.contains(&digest(&[flag])))
    }

    /// Whether leaving it out would have meant the same.
    fn is_default(&self) -> bool {
        self.defaults.contains_key("")
    }

    fn compare(&self, earlier: &Self) -> Likeness {
        let is_alike = self.spellings.iter().any(|spelling| earlier.spellings.contains(spelling));
        let has_changed = |(path, default)| earlier.defaults.get(path).is_some_and(|old| old != default);
        match (is_alike || (self.is_default() && earlier.is_default()), self.defaults.iter().any(has_changed))
        {
            (false, _) => Likeness::Different,
            (true, true) => Likeness::Redefaulted,
            (true, false) => Likeness::Same,
        }
    }
}

fn push_new(list: &mut Vec<String>, item: String) {
    if !list.contains(&item) {
        list.push(item);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use stipule_schema::Strictness;

    use super::Likeness::{Different, Redefaulted, Same, Unsure};
    use super::*;

    fn schema(properties: &Value) -> Schema {
        Schema::compile(json!({"properties": properties}), Strictness::Closed).unwrap()
    }

    /// How a later call compares with an earlier one, and whether the index would lead to it.
    fn compare(earlier: (&Value, &Value), later: (&Value, &Value)) -> (Likeness, bool) {
        let (old_schema, new_schema) = (schema(earlier.0), schema(later.0));
        let old = Outline::new(&earlier.1.into(), Some(&old_schema));
        let new = Outline::new(&later.1.into(), Some(&new_schema));
        let is_found =
            new.filed_under.iter().chain(&new.also_sought).any(|key| old.filed_under.contains(key));
        let are_unchanged = old_schema.names() == new_schema.names();
        let stored = stipule_json::Raw::of(&old).decode().unwrap();
        (
            new.compare(
                &stored,
                &Parameters { names: new_schema.names(), aliases: &[], are_unchanged, outgrown: Vec::new() },
            ),
            is_found,
        )
    }

    #[test]
    fn defaults_count_by_their_value_at_any_depth() {
        let rows = |mode| json!({"rows": {"items": {"properties": {"id": {}, "mode": {"default": mode}}}}});
        let (draft, live) = (rows("draft"), rows("live"));
        let (bare, spelt) = (json!({"rows": [{"id": 1}]}), json!({"rows": [{"mode": "draft", "id": 1.0}]}));
        assert_eq!(compare((&draft, &bare), (&draft, &spelt)), (Same, true));
        assert_eq!(compare((&draft, &bare), (&live, &spelt)), (Same, true));
        assert_eq!(compare((&json!({"rows": {}}), &bare), (&live, &bare)), (Same, true));
        assert_eq!(compare((&draft, &bare), (&live, &bare)).0, Redefaulted);
        assert_eq!(compare((&live, &bare), (&live, &spelt)).0, Different);
    }

    #[test]
    fn a_name_that_is_gone_is_followed_by_its_value() {
        let before = (&json!({"to": {}, "cc": {}}), &json!({"to": "a"}));
        let after = json!({"who": {}, "cc": {}});
        assert_eq!(compare(before, (&after, &json!({"who": "a"}))), (Same, true));
        assert_eq!(compare(before, (&after, &json!({"who": "b"}))).0, Different);
        assert_eq!(compare(before, (&after, &json!({}))).0, Unsure);
        assert_eq!(compare(before, (before.0, &json!({"cc": "a"}))).0, Different);
    }

    #[test]
    fn under_one_schema_calls_are_the_same_just_when_the_server_would_see_the_same() {
        let mut rng = fastrand::Rng::with_seed(1);
        let values = [json!(1), json!("1"), json!(true), json!(null), json!({"x": 1})];
        let some = |rng: &mut fastrand::Rng, wrap: fn(Option<&Value>) -> Option<Value>| -> Value {
            let members = ["a", "b", "c"].map(|name| Some((name, wrap(values.get(rng.usize(..8)))?)));
            members.into_iter().flatten().collect()
        };
        for _ in 0..300 {
            let properties =
                some(&mut rng, |value| Some(value.map_or(json!({}), |value| json!({"default": value}))));
            let one = some(&mut rng, |value| value.cloned());
            let mut other = one.clone();
            other.as_object_mut().unwrap().retain(|_, _| rng.bool());
            let [first, second] = [&one, &other].map(|arguments| {
                let mut tree = Json::from(arguments);
                schema(&properties).fill_defaults(&mut tree);
                tree.canonical()
            });
            let (likeness, is_found) = compare((&properties, &one), (&properties, &other));
            assert_eq!(
                likeness,
                if first == second { Same } else { Different },
                "{properties} {one} {other}"
            );
            assert!(is_found || first != second, "{properties} {one} {other}");
        }
    }
}
