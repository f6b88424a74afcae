//! What a schema says about one place in one value.
//!
//! Names are gathered from every subschema that could apply there. Openness, and the schemas for
//! members, come only from those that do apply to this value.

use smallvec::{SmallVec, smallvec};
use stipule_json::Json;

use crate::graph::{Applied, Graph, Node, NodeId, OtherNames};
use crate::instance::type_of;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Force {
    /// It lends its names, but this value is not held to it.
    Idle,
    /// It applies through a union, so another subschema may stand in for it.
    Alternative,
    Binding,
}

/// The subschemas that a value is directly under.
pub(crate) type Heads = SmallVec<[(NodeId, Force); 2]>;

pub(crate) fn root() -> Heads {
    smallvec![(NodeId::ROOT, Force::Binding)]
}

/// Whether `test` holds for every binding head, and for one of the alternatives if there are any.
pub(crate) fn satisfied(heads: &Heads, test: impl Fn(NodeId) -> bool) -> bool {
    let with = |force| heads.iter().filter(move |head| head.1 == force).map(|head| head.0);
    with(Force::Binding).all(&test)
        && (with(Force::Alternative).next().is_none() || with(Force::Alternative).any(&test))
}

pub(crate) struct Position<'g> {
    graph: &'g Graph,
    parts: SmallVec<[Part; 4]>,
    /// No applicable subschema declares names, so the value is free-form.
    pub unnamed: bool,
}

struct Part {
    id: NodeId,
    force: Force,
    unnamed: bool,
}

impl<'g> Position<'g> {
    pub fn new(graph: &'g Graph, heads: &Heads, value: &Json<'_>) -> Self {
        let mut position = Self { graph, parts: SmallVec::new(), unnamed: false };
        for &(id, force) in heads {
            position.gather(id, force, value);
        }
        position.unnamed =
            satisfied(heads, |id| position.parts.iter().any(|part| part.id == id && part.unnamed));
        position
    }

    /// Adds a subschema and all that it applies, and says whether they leave the value free-form.
    fn gather(&mut self, id: NodeId, force: Force, value: &Json<'_>) -> bool {
        if let Some(part) = self.parts.iter().find(|part| part.id == id && part.force >= force) {
            return part.unnamed;
        }
        let graph = self.graph;
        let only_if = |applies: bool| if applies { force } else { Force::Idle };
        let mut unnamed = !graph[id].declares_names();
        for applied in &graph[id].applied {
            unnamed &= match applied {
                Applied::Always(target) => self.gather(*target, force, value),
                Applied::Union { branches, .. } => self.gather_union(branches, force, value),
                Applied::Dependent { on, schema } => {
                    self.gather(*schema, only_if(value.get(on).is_some()), value)
                }
                Applied::Conditional { test, then, otherwise } => {
                    let holds = graph.accepts(*test, value);
                    self.gather(*test, Force::Idle, value);
                    let arms = [(then, holds), (otherwise, !holds)].map(|(arm, taken)| {
                        arm.is_none_or(|arm| self.gather(arm, only_if(taken), value)) || !taken
                    });
                    arms == [true, true]
                }
            };
        }
        self.parts.retain(|part| part.id != id);
        self.parts.push(Part { id, force, unnamed });
        unnamed
    }

    fn gather_union(&mut self, branches: &[NodeId], force: Force, value: &Json<'_>) -> bool {
        let graph = self.graph;
        let candidates: SmallVec<[NodeId; 4]> =
            branches.iter().copied().filter(|&branch| graph.admits(branch, type_of(value))).collect();
        if let [only] = *candidates {
            return self.gather(only, force, value);
        }
        let mut matched: SmallVec<[NodeId; 4]> = SmallVec::new();
        if force != Force::Idle {
            matched.extend(candidates.iter().copied().filter(|&branch| graph.fits_tags(branch, value)));
            // If one is left, it either takes the value or is the one that was meant.
            if matched.len() > 1 {
                matched.retain(|branch| graph.accepts(*branch, value));
            }
            if matched.is_empty() {
                // The value is invalid anyway. Go on with the branch that its author meant.
                matched.extend(crate::nearest_branch::choose(graph, &candidates, value));
            }
        }
        let matched_force = if matched.len() == 1 { force } else { Force::Alternative };
        let mut unnamed = matched.is_empty();
        for branch in candidates {
            let applies = matched.contains(&branch);
            unnamed |=
                self.gather(branch, if applies { matched_force } else { Force::Idle }, value) && applies;
        }
        unnamed
    }

    fn all(&self) -> impl Iterator<Item = &'g Node> {
        self.parts.iter().map(|part| &self.graph[part.id])
    }

    fn applying(&self) -> impl Iterator<Item = (&'g Node, Force)> {
        self.parts
            .iter()
            .filter(|part| part.force != Force::Idle)
            .map(|part| (&self.graph[part.id], part.force))
    }

    pub fn knows(&self, name: &str) -> bool {
        self.all().any(|node| node.knows(name))
    }

    /// The known names, those of the subschemas that apply first.
    pub fn names(&self) -> Vec<&'g str> {
        let nodes = self.applying().map(|(node, _)| node).chain(self.all());
        nodes.flat_map(Node::names).collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    pub fn properties(&self) -> impl Iterator<Item = (&'g str, NodeId)> {
        self.applying().flat_map(|(node, _)| &node.properties).map(|(name, id)| (name.as_str(), *id))
    }

    pub fn requires(&self, name: &str) -> bool {
        self.applying().any(|(node, _)| node.required.iter().any(|required| required == name))
    }

    /// Whether the schema says in so many words that it takes other names.
    pub fn invites_other_names(&self) -> bool {
        self.applying().any(|(node, _)| matches!(node.other_names, OtherNames::Allowed(_)))
    }

    pub fn member(&self, name: &str) -> Heads {
        let mut heads = Heads::new();
        for (node, force) in self.applying() {
            node.member(name, |id| heads.push((id, force)));
        }
        heads
    }

    pub fn item(&self, index: usize) -> Heads {
        self.applying().filter_map(|(node, force)| Some((node.item(index)?, force))).collect()
    }
}
