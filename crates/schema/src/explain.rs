//! Says why a value is invalid, field by field.
//!
//! The walk follows only failing subschemas, and one branch of each union. Asking the validator for
//! all its errors would explore every branch at every depth, however few of them are shown.

use foldhash::HashSet;
use jsonschema::error::ValidationErrorKind;
use serde_json::Value;
use stipule_json::Json;

use crate::graph::{Applied, Graph, NodeId, OtherNames};
use crate::instance::type_of;
use crate::nearest_branch::{self, literals};
use crate::problem::Problems;
use crate::unknown::Path;
use crate::{Problem, wording};

/// Keywords that judge a value without handing it, or a part of it, to another schema.
const OWN_KEYWORDS: [&str; 22] = [
    "type",
    "enum",
    "const",
    "format",
    "pattern",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minItems",
    "maxItems",
    "uniqueItems",
    "required",
    "minProperties",
    "maxProperties",
    "dependentRequired",
    "dependencies",
    "contentEncoding",
    "contentMediaType",
];

pub(crate) fn explain(graph: &Graph, value: &Json<'_>, problems: &mut Problems) {
    Explainer { graph, problems, explained: HashSet::default() }.visit(
        NodeId::ROOT,
        NodeId::ROOT,
        value,
        Path::Root,
    );
}

struct Explainer<'a> {
    graph: &'a Graph,
    problems: &'a mut Problems,
    explained: HashSet<(NodeId, usize)>,
}

impl Explainer<'_> {
    /// `field` is the outermost subschema for this value, which is where examples are written.
    fn visit(&mut self, id: NodeId, field: NodeId, value: &Json<'_>, path: Path<'_>) {
        let graph = self.graph;
        if self.problems.is_full() || graph.accepts(id, value) {
            return;
        }
        if !self.explained.insert((id, std::ptr::from_ref(value).addr())) {
            self.problems.reported += 1;
            return;
        }
        if let Some(allowed) =
            literals(graph, id).filter(|allowed| !allowed.iter().any(|one| Json::from(*one) == *value))
        {
            return self.add(field, wording::not_listed(path.pointer(), &allowed, value));
        }
        if !graph.admits(id, type_of(value)) {
            return self.add(field, Problem::at(path.pointer(), wording::wrong_type(graph, id, value)));
        }
        let before = self.problems.reported;
        self.own_keywords(id, field, value, path);
        self.parts(id, value, path);
        for applied in &graph[id].applied {
            self.applied(applied, field, value, path);
        }
        if self.problems.reported == before {
            self.add(field, Problem::at(path.pointer(), wording::broken_rule(graph.source(id))));
        }
    }

    fn own_keywords(&mut self, id: NodeId, field: NodeId, value: &Json<'_>, path: Path<'_>) {
        let graph = self.graph;
        let validator = graph[id].own_keywords.get_or_init(|| {
            let keywords = graph.source(id).as_object()?;
            if graph.dialect.ignores_ref_siblings() && keywords.contains_key("$ref") {
                return None;
            }
            let own = keywords.iter().filter(|(keyword, _)| OWN_KEYWORDS.contains(&keyword.as_str()));
            graph
                .dialect
                .compile(&own.map(|(keyword, value)| (keyword.clone(), value.clone())).collect())
                .ok()
        });
        for error in validator.iter().flat_map(|validator| validator.iter_errors(value)) {
            match error.kind() {
                _ if !error.instance_path().is_empty() => {}
                ValidationErrorKind::Required { property: Value::String(name) } => {
                    self.missing(field, name, path)
                }
                ValidationErrorKind::Type { .. } => {
                    self.add(field, Problem::at(path.pointer(), wording::wrong_type(graph, id, value)));
                }
                kind => self.add(field, Problem::at(path.pointer(), wording::broken_keyword(kind, value))),
            }
        }
    }

    fn missing(&mut self, parent: NodeId, name: &str, path: Path<'_>) {
        let graph = self.graph;
        let mut problem = Problem::at(Path::Member(&path, name).pointer(), Problem::MISSING);
        if let Some(&id) = graph.in_place(parent).into_iter().find_map(|id| graph[id].properties.get(name)) {
            problem.hint = wording::expectation(graph, id).map(|expected| format!("send {expected}"));
            problem.example = example(graph, id);
        }
        self.problems.add(|| problem);
    }

    fn parts(&mut self, id: NodeId, value: &Json<'_>, path: Path<'_>) {
        let node = &self.graph[id];
        for (name, member) in value.members() {
            let path = Path::Member(&path, name);
            let mut declared = false;
            node.member(name, |child| {
                declared = true;
                self.visit(child, child, member, path);
            });
            if !declared && node.other_names == OtherNames::Forbidden {
                let names = || node.properties.keys().map(String::as_str).collect::<Vec<_>>();
                self.problems.add(|| wording::unknown_name(path.pointer(), name, &names(), value));
            }
        }
        for (index, item) in value.items().iter().enumerate() {
            if let Some(child) = node.item(index) {
                self.visit(child, child, item, Path::Item(&path, index));
            }
        }
    }

    fn applied(&mut self, applied: &Applied, field: NodeId, value: &Json<'_>, path: Path<'_>) {
        let next = match applied {
            Applied::Always(id) => Some(*id),
            Applied::Dependent { on, schema } => value.get(on).map(|_| *schema),
            Applied::Conditional { test, then, otherwise } => {
                if self.graph.accepts(*test, value) {
                    *then
                } else {
                    *otherwise
                }
            }
            Applied::Union { branches, exactly_one } => {
                self.union(branches, *exactly_one, field, value, path)
            }
        };
        if let Some(id) = next {
            self.visit(id, field, value, path);
        }
    }

    /// Reports what is wrong with the choice of branch, or gives the branch to look into.
    fn union(
        &mut self,
        branches: &[NodeId],
        exactly_one: bool,
        field: NodeId,
        value: &Json<'_>,
        path: Path<'_>,
    ) -> Option<NodeId> {
        let graph = self.graph;
        let candidates: Vec<NodeId> =
            branches.iter().copied().filter(|&id| graph.admits(id, type_of(value))).collect();
        let matched: Vec<NodeId> =
            candidates.iter().copied().filter(|&id| graph.accepts(id, value)).collect();
        if !matched.is_empty() {
            if exactly_one && matched.len() > 1 {
                self.add(field, Problem::at(path.pointer(), wording::several_forms(graph, &matched)));
            }
            return None;
        }
        if let Some((tag, allowed)) = nearest_branch::wrong_tag(graph, &candidates, value) {
            let sent = value.get(tag)?;
            self.problems.add(|| wording::not_listed(Path::Member(&path, tag).pointer(), &allowed, sent));
            return None;
        }
        nearest_branch::choose(graph, &candidates, value)
    }

    fn add(&mut self, field: NodeId, problem: Problem) {
        let graph = self.graph;
        self.problems.add(|| Problem { example: example(graph, field), ..problem });
    }
}

/// A short valid value that the schema itself gives. None is ever made up: a model would use it.
fn example(graph: &Graph, field: NodeId) -> Option<Value> {
    let written = graph.in_place(field).into_iter().map(|id| graph.source(id)).flat_map(|source| {
        let list = |keyword| source.get(keyword).and_then(Value::as_array).into_iter().flatten();
        list("examples")
            .chain(["example", "default", "const"].into_iter().filter_map(|keyword| source.get(keyword)))
            .chain(list("enum"))
    });
    let telling = |value: &&Value| !value.is_null() && **value != "" && value.to_string().len() <= 120;
    written.filter(telling).find(|value| graph.accepts(field, &Json::from(*value))).cloned()
}
