//! Proves that each case of the old schema lies within a case of the new one.
//!
//! The old schema is only ever read as taking more than it does, and the new one as taking less.

use std::rc::Rc;

use indexmap::IndexSet;
use serde_json::Value;

use super::case::{Case, Key, Place, count};
use super::doubt::{Cause, Doubt, Suspects};
use super::keywords::Kind;
use super::same::Likeness;
use super::{composites, scalars};
use crate::Schema;
use crate::graph::{Applied, NodeId};

/// How many pairs of cases one proof may try.
const MAX_STEPS: usize = 50_000;
/// How far into a value it may go. Recursive schemas repeat themselves long before.
const MAX_DEPTH: usize = 48;

pub(super) fn doubts<'s>(old: &'s Schema, new: &'s Schema) -> Vec<Doubt<'s>> {
    let mut proof = Proof { old, new, assumed: IndexSet::new(), steps: 0, depth: 0 };
    proof.places(&Place::root(), &Place::root(), &Kind::ALL)
}

pub(super) struct Proof<'s> {
    old: &'s Schema,
    new: &'s Schema,
    /// What is proved or being proved. Values are finite, so a proof may lean on itself further in.
    assumed: IndexSet<(Place, Place, usize)>,
    steps: usize,
    depth: usize,
}

impl<'s> Proof<'s> {
    pub fn places(&mut self, old: &Place, new: &Place, kinds: &[Kind]) -> Vec<Doubt<'s>> {
        if new.candidates().next().is_none() || self.are_alike(old, new) {
            return Vec::new();
        }
        if self.steps > MAX_STEPS || self.depth > MAX_DEPTH {
            return vec![Doubt::new(Cause::Intricate, Suspects::Anything(old.clone()))];
        }
        let (mark, is_new) = self.assumed.insert_full((old.clone(), new.clone(), kinds.len()));
        if !is_new {
            return Vec::new();
        }
        self.depth += 1;
        let doubts: Vec<_> = kinds.iter().flat_map(|&kind| self.kind(old, new, kind)).collect();
        self.depth -= 1;
        if !doubts.is_empty() {
            // Whatever was proved since may have leant on this.
            self.assumed.truncate(mark);
        }
        doubts
    }

    fn likeness(&self) -> Likeness<'s> {
        Likeness::new(&self.old.graph, &self.new.graph)
    }

    /// Whether the gate does just the same at both places.
    fn are_alike(&self, old: &Place, new: &Place) -> bool {
        let ([ours], [theirs]) = (old.heads.as_slice(), new.heads.as_slice()) else { return false };
        let is_plain = |place: &Place| place.rivals.is_empty() && !place.is_contested;
        (is_plain(old) && is_plain(new))
            && self.old.is_for_arguments() == self.new.is_for_arguments()
            && (!old.is_root || self.old.strictness == self.new.strictness)
            && self.likeness().nodes(*ours, *theirs)
            && !((old.is_forked || new.is_forked) && old.may_lose_nulls(self.old))
    }

    fn kind(&mut self, old: &Place, new: &Place, kind: Kind) -> Vec<Doubt<'s>> {
        let intricate = || vec![Doubt::new(Cause::Intricate, Suspects::Anything(old.clone()))];
        let Some(ours) = old.cases(self.old, kind) else { return intricate() };
        if ours.is_empty() {
            return Vec::new();
        }
        let Some(theirs) = new.cases(self.new, kind) else { return intricate() };
        let doubts: Vec<_> = ours.iter().flat_map(|case| self.case(case, new, &theirs)).collect();
        let is_as_written =
            !kind.has_parts() || !(self.old.is_for_arguments() || self.new.is_for_arguments());
        // Unions of ranges, negations and the like are beyond a proof that goes case by case.
        let may_help =
            doubts.iter().any(|doubt| matches!(doubt.cause, Cause::Keyword(..))) || theirs.len() > 1;
        if !doubts.is_empty()
            && is_as_written
            && may_help
            && scalars::covers(self.old, old, self.new, new, kind)
        {
            return Vec::new();
        }
        doubts
    }

    fn case(&mut self, old: &Rc<Case<'s>>, new: &Place, options: &[Rc<Case<'s>>]) -> Vec<Doubt<'s>> {
        let hints = || options.iter().flat_map(|option| option.nodes.iter().copied()).collect();
        let whole = |cause| vec![Doubt::new(cause, Suspects::Case(Rc::clone(old), hints()))];
        if let Some(values) = old.listed().filter(|_| !old.kind.has_parts()) {
            let is_lost = |value: &Value| {
                old.graph.all_accept(&old.place.heads, value) && !self.new.graph.all_accept(&new.heads, value)
            };
            let doubt = |value: Value| Doubt::new(Cause::Value(value.clone()), Suspects::Value(value));
            return values.into_iter().filter(is_lost).map(doubt).collect();
        }
        if old.nodes.iter().any(|&id| old.graph.is_opaque(id))
            || (old.kind.has_parts() && old.is_forked && old.place.may_lose_nulls(self.old))
        {
            return whole(Cause::Intricate);
        }
        if old.kind == Kind::Object && old.required().any(|name| !old.may_take(&Key::Named(name.clone()))) {
            return Vec::new();
        }
        let mut attempts = Vec::new();
        for option in options {
            let doubts = self.within(old, option);
            if doubts.is_empty() {
                return doubts;
            }
            attempts.push(doubts);
        }
        let nearest = attempts
            .into_iter()
            .min_by_key(|doubts| (doubts.iter().any(Doubt::is_about_a_tag), doubts.len()));
        let Some(mut doubts) = nearest else { return whole(Cause::Type(old.kind.plural())) };
        for doubt in doubts.iter_mut().filter(|_| options.len() > 1) {
            doubt.union.get_or_insert(self.steps);
            // A witness has to fail the other options too.
            if let (Suspects::Case(_, limits), true) = (&mut doubt.suspects, doubt.route.is_empty()) {
                *limits = hints();
            }
        }
        doubts
    }

    fn within(&mut self, old: &Rc<Case<'s>>, new: &Case<'s>) -> Vec<Doubt<'s>> {
        self.steps += 1;
        let doubt = |cause| Doubt::new(cause, Suspects::Case(Rc::clone(old), new.nodes.clone()));
        if self.steps > MAX_STEPS || new.nodes.iter().any(|&id| new.graph.is_opaque(id)) {
            return vec![doubt(Cause::Intricate)];
        }
        let mut doubts = match old.kind {
            Kind::Object => composites::members(self, old, new),
            Kind::Array => composites::items(self, old, new),
            _ => Vec::new(),
        };
        for &id in &new.nodes {
            for (keyword, value) in new.graph.assertions_on(id, old.kind) {
                if !self.is_implied(old, new, id, keyword, value) {
                    doubts.push(doubt(Cause::Keyword(keyword.to_owned(), value.clone())));
                }
            }
        }
        doubts
    }

    /// Whether every value of `old` passes one keyword of the subschema `id` of `new`.
    fn is_implied(&self, old: &Case<'s>, new: &Case<'s>, id: NodeId, keyword: &str, value: &Value) -> bool {
        // The two gates judge different values if only one of them drops a null.
        let is_steady = || {
            !old.kind.has_parts()
                || !(old.place.may_lose_nulls(self.old) || new.place.may_lose_nulls(self.new))
        };
        let repeats = |keywords: &[&str]| {
            let has = |ours, keyword: &&str| {
                let is_absent =
                    old.graph.source(ours).get(keyword).or(new.graph.source(id).get(keyword)).is_none();
                is_absent || self.likeness().keyword(ours, id, keyword)
            };
            old.nodes.iter().any(|&ours| keywords.iter().all(|keyword| has(ours, keyword))) && is_steady()
        };
        let is_repeated = || repeats(&[keyword]);
        match keyword {
            "$ref" | "allOf" | "anyOf" | "required" | "properties" | "patternProperties" => true,
            "additionalProperties"
            | "unevaluatedProperties"
            | "items"
            | "prefixItems"
            | "additionalItems" => true,
            "type" => scalars::has_same_integers(old, new, value),
            "oneOf" => is_only_match(old, new, id) || is_repeated(),
            "not" => {
                let is_moot = |&probe: &NodeId| new.graph.label(probe) == "not" && new.excludes(probe);
                (new.graph[id].probes.iter().any(is_moot) && is_steady()) || is_repeated()
            }
            "minLength" | "minItems" => count(value).is_some_and(|least| old.least(keyword) >= least),
            "maxLength" | "maxItems" => count(value).is_some_and(|most| old.most(keyword) <= most),
            "minProperties" | "maxProperties" => composites::has_size(old, keyword, value) && is_steady(),
            "uniqueItems" => *value == false || old.most("maxItems") <= 1 || is_repeated(),
            "unevaluatedItems" => *value == true,
            "contains" | "minContains" | "maxContains" => {
                repeats(&["contains", "minContains", "maxContains"])
            }
            "propertyNames" => composites::has_only_names(old, new, value) || is_repeated(),
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                (composites::meets_dependencies(old, value) && is_steady()) || is_repeated()
            }
            "format" => !new.graph.checks_format(value) || is_repeated(),
            "contentEncoding" | "contentMediaType" => {
                !new.graph.dialect.ignores_ref_siblings() || is_repeated()
            }
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
                scalars::is_within(old, new.graph.source(id), keyword)
            }
            _ => is_repeated(),
        }
    }
}

/// Whether a value in both cases can match no second branch of the subschema's `oneOf`.
fn is_only_match(old: &Case<'_>, new: &Case<'_>, id: NodeId) -> bool {
    let may_match = |branch: &&NodeId| {
        new.nodes.contains(branch) || !new.excludes_lacking(**branch, &|key| old.lacks(key))
    };
    new.graph[id].applied.iter().all(|applied| match applied {
        Applied::Union { branches, exactly_one: true } => branches.iter().filter(may_match).count() == 1,
        _ => true,
    })
}
