//! Finds names that a schema does not know, at any depth.

use stipule_json::{Json, pointer};

use crate::graph::Graph;
use crate::position::{self, Heads, Position};
use crate::problem::Problems;
use crate::{Strictness, wording};

/// The way to a value, kept on the stack so that a valid call builds no strings.
#[derive(Clone, Copy)]
pub(crate) enum Path<'a> {
    Root,
    Member(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

impl Path<'_> {
    pub fn pointer(&self) -> String {
        match self {
            Self::Root => String::new(),
            Self::Member(parent, name) => pointer::child(&parent.pointer(), name),
            Self::Item(parent, index) => pointer::child(&parent.pointer(), index),
        }
    }
}

pub(crate) fn find(graph: &Graph, strictness: Strictness, value: &Json<'_>, problems: &mut Problems) {
    Search { graph, strictness, problems }.visit(&position::root(), value, Path::Root);
}

struct Search<'a> {
    graph: &'a Graph,
    strictness: Strictness,
    problems: &'a mut Problems,
}

impl Search<'_> {
    fn visit(&mut self, heads: &Heads, value: &Json<'_>, path: Path<'_>) {
        if heads.is_empty() || self.problems.is_full() {
            return;
        }
        let position = Position::new(self.graph, heads, value);
        let open = match path {
            Path::Root => self.strictness != Strictness::ClosedRoot && position.invites_other_names(),
            _ => position.unnamed || position.invites_other_names(),
        };
        for (name, member) in value.members() {
            let path = Path::Member(&path, name);
            if !open && !position.knows(name) {
                self.problems.add(|| wording::unknown_name(path.pointer(), name, &position.names(), value));
            } else if has_parts(member) {
                self.visit(&position.member(name), member, path);
            }
        }
        for (index, item) in value.items().iter().enumerate().filter(|(_, item)| has_parts(item)) {
            self.visit(&position.item(index), item, Path::Item(&path, index));
        }
    }
}

fn has_parts(value: &Json<'_>) -> bool {
    !value.members().is_empty() || !value.items().is_empty()
}
