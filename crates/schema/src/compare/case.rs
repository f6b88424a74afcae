//! What a schema says about one place in any value, split into cases with no unions left.
//!
//! This is [`Position`](crate::position::Position) without a value to look at. Where that knows
//! which subschemas apply, this knows which must and which may.

use std::rc::Rc;

use serde_json::Value;

use super::keywords::{Kind, reach};
use crate::graph::{Applied, Graph, NodeId, OtherNames};
use crate::{Schema, Strictness};

/// Unions multiply. Past this many choices, a place is given up on.
const MAX_CHOICES: usize = 4096;

/// A member's name, or all the undeclared names that match just these patterns.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Key {
    Named(String),
    Other(Vec<String>),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Place {
    /// The subschemas that a value here is under.
    pub heads: Vec<NodeId>,
    /// Those that it may be under as well, through another branch of a union above.
    pub rivals: Vec<NodeId>,
    pub is_root: bool,
    /// Which subschemas lead here depends on the value, so no repair can be counted on.
    pub is_forked: bool,
    /// Several branches above may match at once, which changes how the place is closed.
    pub is_contested: bool,
}

impl Place {
    pub fn root() -> Self {
        Self { heads: vec![NodeId::ROOT], is_root: true, ..Self::default() }
    }

    pub fn candidates(&self) -> impl Iterator<Item = NodeId> {
        self.heads.iter().chain(&self.rivals).copied()
    }

    /// Every way for a value of this kind to pass, unless there are too many.
    pub fn cases<'s>(&self, schema: &'s Schema, kind: Kind) -> Option<Vec<Rc<Case<'s>>>> {
        let graph = &schema.graph;
        let mut cases = Vec::new();
        let mut open = vec![(Vec::new(), self.heads.iter().map(|&head| vec![head]).collect::<Vec<_>>())];
        for _ in 0..MAX_CHOICES {
            let Some((nodes, mut choices)) = open.pop() else { return Some(cases) };
            let Some(choice) = choices.pop() else {
                cases.push(Rc::new(Case::new(schema, self.clone(), kind, nodes)));
                continue;
            };
            for id in choice.into_iter().rev().filter(|&id| graph.leaves_room(id, kind)) {
                let (mut nodes, mut choices) = (nodes.clone(), choices.clone());
                if !nodes.contains(&id) {
                    nodes.push(id);
                    choices
                        .extend(graph[id].applied.iter().filter(|one| is_certain(one)).map(Applied::targets));
                }
                open.push((nodes, choices));
            }
        }
        None
    }

    /// Whether the gate may drop a null from anywhere inside a value here.
    pub fn may_lose_nulls(&self, schema: &Schema) -> bool {
        let graph = &schema.graph;
        let below = |id| graph.parts(id).chain(graph[id].applied.iter().flat_map(Applied::targets));
        // A null is dropped when any subschema for it forbids it, and not only the one with the default.
        let can_drop = |id| {
            graph.defaults_to_null(id)
                && (!graph.all_accept(&[id], &Value::Null) || graph.ids().any(|id| shares_members(graph, id)))
        };
        schema.is_for_arguments()
            && graph.has_defaults
            && reach(self.candidates(), below).into_iter().flat_map(|id| graph.parts(id)).any(can_drop)
    }
}

pub(super) fn is_certain(applied: &Applied) -> bool {
    matches!(applied, Applied::Always(_) | Applied::Union { .. })
}

/// Whether one part of a value can be under several binding subschemas because of this one.
fn shares_members(graph: &Graph, id: NodeId) -> bool {
    let node = &graph[id];
    !node.patterns.is_empty()
        || node.applied.len() + usize::from(graph.parts(id).next().is_some()) > 1
        || !node.applied.iter().all(is_certain)
}

/// Values of one kind that took one branch of each union.
pub(super) struct Case<'s> {
    pub schema: &'s Schema,
    pub graph: &'s Graph,
    pub place: Place,
    pub kind: Kind,
    /// The subschemas that all such values pass.
    pub nodes: Vec<NodeId>,
    /// The others that some of them may be held to.
    rivals: Vec<NodeId>,
    pub is_forked: bool,
}

impl<'s> Case<'s> {
    fn new(schema: &'s Schema, place: Place, kind: Kind, nodes: Vec<NodeId>) -> Self {
        let (graph, is_forked) = (&schema.graph, place.is_forked);
        let mut case = Self { schema, graph, place, kind, nodes, rivals: Vec::new(), is_forked };
        if kind.has_parts() && schema.is_for_arguments() {
            let may_apply = |id: &NodeId| case.nodes.contains(id) || !case.excludes(*id);
            let arms = |id: NodeId| {
                let tests = &graph[id].probes;
                graph[id]
                    .applied
                    .iter()
                    .flat_map(Applied::targets)
                    .filter(|id| !tests.contains(id) && may_apply(id))
            };
            let mut rivals = reach(case.place.candidates().filter(may_apply), arms);
            rivals.retain(|id| !case.nodes.contains(id));
            case.rivals = rivals;
            case.is_forked |= case.gathered(case.place.candidates()).into_iter().any(|id| case.forks_at(id));
        }
        case
    }

    /// The subschemas that lend their names to a value under `heads`.
    fn gathered(&self, heads: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
        reach(heads, |id| self.graph[id].applied.iter().flat_map(|applied| self.options(applied)))
    }

    fn options(&self, applied: &Applied) -> Vec<NodeId> {
        let mut targets = applied.targets();
        if matches!(applied, Applied::Union { .. }) {
            targets.retain(|&branch| self.graph.admits(branch, self.kind.json_type()));
        }
        targets
    }

    fn forks_at(&self, id: NodeId) -> bool {
        let graph = self.graph;
        graph[id].applied.iter().any(|applied| {
            let options = self.options(applied);
            (options.len() > 1 || !is_certain(applied))
                && self.gathered(options.into_iter()).into_iter().any(|id| graph.parts(id).next().is_some())
        })
    }

    fn possible(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().chain(&self.rivals).copied()
    }

    /// True only if no value of this case passes the subschema.
    pub fn excludes(&self, id: NodeId) -> bool {
        self.excludes_lacking(id, &|_| false)
    }

    /// The same, for values that are also known to lack some names.
    pub fn excludes_lacking(&self, id: NodeId, lacks: &impl Fn(&Key) -> bool) -> bool {
        let graph = self.graph;
        let contradicts = |name: &String| {
            let key = Key::Named(name.clone());
            let (ours, theirs) = (self.members(&self.nodes, &key), self.members(&[id], &key));
            let values = ours.iter().find_map(|&id| graph.listed(id));
            self.forbids_in(id, &key)
                || values.is_some_and(|values| values.iter().all(|value| refuses(graph, &theirs, value)))
        };
        let by_names = || {
            self.required().any(contradicts)
                || graph[id]
                    .required
                    .iter()
                    .cloned()
                    .map(Key::Named)
                    .any(|key| self.forbids(&key) || lacks(&key))
        };
        !graph.leaves_room(id, self.kind)
            || (self.kind == Kind::Object && by_names())
            || graph[id].applied.iter().filter(|one| is_certain(one)).any(|applied| {
                applied.targets().into_iter().all(|target| self.excludes_lacking(target, lacks))
            })
    }

    /// Each use of a keyword that is in force.
    pub fn keywords(&self, name: &str) -> impl Iterator<Item = &'s Value> {
        self.nodes.iter().filter_map(move |&id| self.graph.keyword(id, name))
    }

    /// The greatest of the `min…` keywords with this name.
    pub fn least(&self, keyword: &str) -> usize {
        self.keywords(keyword).filter_map(count).max().unwrap_or(0)
    }

    /// The smallest of the `max…` keywords with this name.
    pub fn most(&self, keyword: &str) -> usize {
        self.keywords(keyword).filter_map(count).min().unwrap_or(usize::MAX)
    }

    /// All the values that there can be, if they are few.
    pub fn listed(&self) -> Option<Vec<Value>> {
        let listed = match self.kind {
            Kind::Null => &[Value::Null],
            Kind::Boolean => &[Value::Bool(true), Value::Bool(false)][..],
            _ => self.nodes.iter().find_map(|&id| self.graph.listed(id))?,
        };
        Some(listed.iter().filter(|value| Kind::of(value) == self.kind).cloned().collect())
    }

    pub fn required(&self) -> impl Iterator<Item = &'s String> {
        self.nodes.iter().flat_map(|&id| &self.graph[id].required)
    }

    pub fn requires(&self, key: &Key) -> bool {
        matches!(key, Key::Named(name) if self.required().any(|required| required == name))
    }

    pub fn may_require(&self, key: &Key) -> bool {
        let mut lenders = self.lenders().into_iter();
        matches!(key, Key::Named(name) if lenders.any(|id| self.graph[id].required.contains(name)))
    }

    /// Every subschema whose names may be known here.
    pub fn lenders(&self) -> Vec<NodeId> {
        self.gathered(self.place.candidates())
    }

    /// The subschemas that `properties` and `patternProperties` give to a key.
    pub fn declared(&self, id: NodeId, key: &Key) -> Vec<NodeId> {
        let node = &self.graph[id];
        let patterns = node.patterns.iter().filter(|(pattern, id)| match key {
            Key::Named(name) => pattern.matches(name),
            Key::Other(matched) => matched.contains(&self.graph.label(*id)),
        });
        let property = if let Key::Named(name) = key { node.properties.get(name) } else { None };
        property.into_iter().chain(patterns.map(|(_, id)| id)).copied().collect()
    }

    fn members(&self, ids: &[NodeId], key: &Key) -> Vec<NodeId> {
        let of = |&id: &NodeId| match (self.declared(id, key), self.graph[id].other_names) {
            (declared, OtherNames::Allowed(Some(other))) if declared.is_empty() => vec![other],
            (declared, _) => declared,
        };
        ids.iter().flat_map(of).collect()
    }

    pub fn member(&self, key: &Key) -> Place {
        self.below(|ids| self.members(ids, key))
    }

    pub fn item(&self, index: usize) -> Place {
        self.below(|ids| ids.iter().filter_map(|&id| self.graph[id].item(index)).collect())
    }

    /// How many items have subschemas of their own.
    pub fn prefix_length(&self) -> usize {
        self.possible().map(|id| self.graph[id].prefix_items.len()).max().unwrap_or(0)
    }

    fn below(&self, parts: impl Fn(&[NodeId]) -> Vec<NodeId>) -> Place {
        let [heads, mut rivals] = [&self.nodes, &self.rivals].map(|ids| reach(parts(ids), |_| None));
        rivals.retain(|rival| !heads.contains(rival));
        let is_contested = self.place.is_contested || (self.is_forked && !self.rivals.is_empty());
        Place { heads, rivals, is_root: false, is_forked: self.is_forked, is_contested }
    }

    fn forbids_in(&self, id: NodeId, key: &Key) -> bool {
        self.graph[id].other_names == OtherNames::Forbidden && self.declared(id, key).is_empty()
    }

    /// Whether `additionalProperties: false` rules the key out.
    fn forbids(&self, key: &Key) -> bool {
        self.nodes.iter().any(|&id| self.forbids_in(id, key))
    }

    fn knows(&self, lenders: &[NodeId], key: &Key) -> bool {
        lenders.iter().any(|&id| match key {
            Key::Named(name) => self.graph[id].knows(name),
            Key::Other(_) => !self.declared(id, key).is_empty(),
        })
    }

    fn invites(&self, id: NodeId) -> bool {
        matches!(self.graph[id].other_names, OtherNames::Allowed(_))
            && !(self.place.is_root && self.schema.strictness == Strictness::ClosedRoot)
    }

    /// Whether the subschema cannot leave a value of this case free-form.
    fn is_named(&self, id: NodeId) -> bool {
        let is_named = |id| !self.possible().any(|possible| possible == id) || self.is_named(id);
        let mut applied = self.graph[id].applied.iter().filter(|one| is_certain(one));
        self.graph[id].declares_names() || applied.any(|applied| applied.targets().into_iter().all(is_named))
    }

    /// False only if the gate refuses the key in every value of this case.
    pub fn may_take(&self, key: &Key) -> bool {
        let may_be_free_form = || {
            let mut heads = self.place.candidates().filter(|head| self.possible().any(|id| id == *head));
            !self.place.is_root && (self.place.heads.is_empty() || !heads.all(|head| self.is_named(head)))
        };
        !self.forbids(key)
            && (!self.schema.is_for_arguments()
                || self.knows(&self.lenders(), key)
                || self.possible().any(|id| self.invites(id))
                || may_be_free_form())
    }

    /// Whether the key never comes, not even as a null to be dropped.
    pub fn lacks(&self, key: &Key) -> bool {
        !self.may_take(key) && !self.drops_null(key)
    }

    /// True only if the gate takes the key in every value of this case.
    pub fn takes(&self, key: &Key) -> bool {
        let is_free_form = || {
            // A rival branch of a union here only adds a way to pass. Other rivals can bind.
            let is_settled = self.place.rivals.is_empty()
                && self.possible().all(|id| self.graph[id].applied.iter().all(is_certain));
            let rivals = self.rivals.iter().filter(|_| !is_settled);
            !self.place.is_root && !self.nodes.iter().chain(rivals).any(|&id| self.graph[id].declares_names())
        };
        !self.forbids(key)
            && (!self.schema.is_for_arguments()
                || self.knows(&self.gathered(self.place.heads.iter().copied()), key)
                || self.nodes.iter().any(|&id| self.invites(id))
                || is_free_form())
    }

    /// Whether the gate drops a null under this key, unless the key is required.
    pub fn drops_null(&self, key: &Key) -> bool {
        let heads = self.members(&self.nodes, key);
        self.schema.is_for_arguments()
            && heads.iter().any(|&id| self.graph.defaults_to_null(id))
            && !self.graph.all_accept(&heads, &Value::Null)
    }
}

/// Discriminators are mostly strings, which need no validator to tell apart.
fn refuses(graph: &Graph, ids: &[NodeId], value: &Value) -> bool {
    let is_unlisted = |&id: &NodeId| graph.listed(id).is_some_and(|listed| !listed.contains(value));
    (value.is_string() && ids.iter().any(is_unlisted)) || !graph.all_accept(ids, value)
}

/// The value of a keyword such as `minLength`, which may be written `2.0`.
pub(super) fn count(value: &Value) -> Option<usize> {
    value.as_f64().map(|count| count as usize)
}
