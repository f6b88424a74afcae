//! Where a proof failed, with enough of the way there to build a value that tries it.

use std::fmt;
use std::rc::Rc;

use serde_json::Value;
use stipule_json::pointer;

use super::case::{Case, Key, Place};
use crate::graph::NodeId;

/// Why the second schema may refuse what the first one takes.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// It does not take this name.
    Name,
    /// It does not take undeclared names.
    OtherNames,
    /// It requires this name.
    Required,
    /// It does not take this type, given in the plural.
    Type(&'static str),
    /// It does not take this value, which the first one lists.
    Value(Value),
    /// It no longer takes null, but gives it as the default, so the gate drops it.
    DroppedNull,
    /// It has this keyword, with this value, and nothing in the first one implies it.
    Keyword(String, Value),
    /// The schemas are too intricate here to be compared.
    Intricate,
}

/// Completes "the second schema…".
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |value: &Value| crate::clipped(&value.to_string(), 120).into_owned();
        match self {
            Self::Name => f.write_str("does not take this name"),
            Self::OtherNames => f.write_str("does not take undeclared names"),
            Self::Required => f.write_str("requires it"),
            Self::Type(plural) => write!(f, "does not take {plural}"),
            Self::Value(value) => write!(f, "does not take {}", short(value)),
            Self::DroppedNull => f.write_str("does not take null, its own default; only calls through the gate, which drops it, still pass"),
            Self::Keyword(keyword, value) => write!(f, "demands {keyword}: {}", short(value)),
            Self::Intricate => f.write_str("differs in a way that is too intricate to compare"),
        }
    }
}

pub(super) enum Turn {
    Member(Key),
    /// An item with a subschema of its own.
    Item(usize),
    /// Any item from this index on.
    Items(usize),
}

/// The values that the second schema may refuse.
pub(super) enum Suspects<'s> {
    Anything(Place),
    /// Those of one case, and the second schema's subschemas whose limits are worth trying.
    Case(Rc<Case<'s>>, Vec<NodeId>),
    /// Those of one case that lack this name.
    Without(Rc<Case<'s>>, String),
    Value(Value),
}

pub(super) struct Doubt<'s> {
    pub cause: Cause,
    pub suspects: Suspects<'s>,
    /// The values around the suspect, from the innermost out.
    pub route: Vec<(Rc<Case<'s>>, Turn)>,
    /// Shared by the doubts about the nearest branch of one union. Another branch may answer any of them.
    pub union: Option<usize>,
}

impl<'s> Doubt<'s> {
    pub fn new(cause: Cause, suspects: Suspects<'s>) -> Self {
        Self { cause, suspects, route: Vec::new(), union: None }
    }

    pub fn inside(mut self, case: &Rc<Case<'s>>, turn: Turn) -> Self {
        self.route.push((Rc::clone(case), turn));
        self
    }

    pub fn path(&self) -> String {
        let path = self.route.iter().rev().fold(String::new(), |path, (_, turn)| match turn {
            Turn::Member(Key::Named(name)) => pointer::child(&path, name),
            Turn::Item(index) => pointer::child(&path, index),
            Turn::Member(Key::Other(_)) | Turn::Items(_) => path + "/*",
        });
        if let Suspects::Without(_, name) = &self.suspects { pointer::child(&path, name) } else { path }
    }

    /// Whether it says that two objects are different alternatives, rather than two versions of one.
    pub fn is_about_a_tag(&self) -> bool {
        matches!(
            (&self.cause, self.route.as_slice()),
            (Cause::Value(_), [(case, Turn::Member(key))]) if case.requires(key)
        )
    }
}
