//! A YAML file read into a type, with the place of everything in it.
//!
//! serde stops at its first error. So when it fails, the file is checked against the type's own
//! JSON Schema, which finds them all, and is mended just enough for later checks to find theirs.

mod truncation;

use std::fmt;
use std::ops::Range;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Location, Spanned};
use stipule_json::{Json, pointer};
use stipule_schema::{Problem, Schema, Strictness};

use super::diagnostic::{Diagnostic, Diagnostics, Mark, Mistake};

const MAX_MISTAKES: usize = 200;
const QUOTE_COLONS: &str = "quote text that holds `: `, and check that each key is followed by a plain space";

/// The text of a file, and the mistakes met in reading it.
#[derive(Debug, Default)]
pub struct Document {
    path: String,
    source: String,
    places: HashMap<String, Place>,
    mistakes: Vec<Mistake>,
    /// What was dropped as unreadable. Later complaints about it would only be echoes.
    dropped: Vec<String>,
}

#[derive(Clone, Debug, Default)]
struct Place {
    key: Range<usize>,
    value: Range<usize>,
}

impl Document {
    /// Whether it was read from any text, rather than standing in for no contract.
    pub fn is_written(&self) -> bool {
        !self.source.is_empty()
    }

    /// Reads as much of `source` as fits `T`. `path` is only for messages.
    pub fn parse<T: DeserializeOwned + JsonSchema>(path: &str, source: &str) -> (Option<T>, Self) {
        let source = source.trim_start_matches('\u{feff}');
        let mut document = Self { path: path.to_owned(), source: source.to_owned(), ..Self::default() };
        let options = serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true, with_snippet: false };
        let typed = match serde_saphyr::from_str_with_options::<Spanned<Node>>(source, options) {
            Ok(root) => {
                let value = document.locate(root, String::new(), 0..0);
                document.conform(value)
            }
            Err(error) => {
                let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
                let value =
                    error.location().and_then(|location| document.letter_at(location)).unwrap_or_default();
                document.places.insert(String::new(), Place { key: 0..0, value });
                let help = message.starts_with("mapping values").then(|| QUOTE_COLONS.to_owned());
                document
                    .mistakes
                    .push(Mistake { help, ..Mistake::new("", format!("not valid YAML: {message}")) });
                None
            }
        };
        (typed, document)
    }

    /// The JSON Schema of files that hold a `T`.
    pub fn json_schema<T: JsonSchema>() -> Value {
        schemars::schema_for!(T).to_value()
    }

    /// The path that it was read from.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The line, from one, of what a JSON Pointer names.
    pub fn line_of(&self, at: &str) -> usize {
        self.diagnostic(&Mistake::new(at, "").in_key()).line
    }

    /// Fails with the mistakes met in reading and those in `more`, if there are any.
    pub fn report(&self, more: impl IntoIterator<Item = Mistake>) -> Result<(), Diagnostics> {
        let is_echo = |mistake: &Mistake| self.dropped.iter().any(|dropped| dropped == &mistake.at);
        let more: Vec<Mistake> = more.into_iter().filter(|mistake| !is_echo(mistake)).collect();
        let mut list: Vec<Diagnostic> =
            self.mistakes.iter().chain(&more).map(|mistake| self.diagnostic(mistake)).collect();
        list.sort_by(|a, b| (a.span.start, &a.message).cmp(&(b.span.start, &b.message)));
        list.dedup_by(|a, b| a.span == b.span && a.message == b.message);
        if list.is_empty() {
            Ok(())
        } else {
            Err(Diagnostics { path: self.path.clone(), list, source: self.source.clone() })
        }
    }

    fn diagnostic(&self, mistake: &Mistake) -> Diagnostic {
        let ancestors = std::iter::successors(Some(&*mistake.at), |at| Some(at.rsplit_once('/')?.0));
        let (depth, place) = ancestors
            .enumerate()
            .find_map(|(depth, at)| Some((depth, self.places.get(at)?.clone())))
            .unwrap_or_default();
        let span = match &mistake.mark {
            _ if place.value.is_empty() && !place.key.is_empty() => place.key,
            Mark::Key | Mark::Value if depth > 0 => place.key,
            Mark::Key => place.key,
            Mark::Value => place.value,
            Mark::Token(token) => self
                .find(token, place.value.start)
                .filter(|found| found.start < place.value.end)
                .unwrap_or(place.value),
        };
        let before = self.source.get(..span.start).unwrap_or_default();
        Diagnostic {
            message: mistake.message.clone(),
            help: mistake.help.clone(),
            line: before.matches('\n').count() + 1,
            column: before.chars().rev().take_while(|letter| *letter != '\n').count() + 1,
            at: mistake.at.clone(),
            span,
        }
    }

    /// The first `token` after `from` that is not part of a longer name.
    fn find(&self, token: &str, from: usize) -> Option<Range<usize>> {
        let in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
        let mut found =
            self.source.get(from..)?.match_indices(token).map(|(at, _)| from + at..from + at + token.len());
        found.find(|span| {
            let (before, after) = (self.source.get(..span.start), self.source.get(span.end..));
            let begins_inside =
                token.starts_with(in_name) && before.is_some_and(|text| text.ends_with(in_name));
            let ends_inside = token.ends_with(in_name) && after.is_some_and(|text| text.starts_with(in_name));
            !(span.is_empty() || begins_inside || ends_inside)
        })
    }

    /// A syntax error has a line and a column, and no bytes.
    fn letter_at(&self, location: Location) -> Option<Range<usize>> {
        let [lines, letters] =
            [location.line(), location.column()].map(|from_one| from_one.saturating_sub(1) as usize);
        let start: usize = self.source.split_inclusive('\n').take(lines).map(str::len).sum();
        let at_the_end = || self.source.trim_end().char_indices().last();
        let found =
            self.source.get(start..)?.char_indices().nth(letters).map(|(at, letter)| (start + at, letter));
        found.or_else(at_the_end).map(|(at, letter)| at..at + letter.len_utf8())
    }

    fn span(&self, location: Location) -> Range<usize> {
        let [start, length] = [location.span().byte_offset(), location.span().byte_len()]
            .map(|bytes| bytes.unwrap_or(0) as usize);
        self.source.get(start..start + length).map_or(0..0, |text| start..start + text.trim_end().len())
    }

    fn locate(&mut self, node: Spanned<Node>, at: String, key: Range<usize>) -> Value {
        let span = self.span(node.defined);
        let value = match node.value {
            Node::Scalar(value) => value,
            Node::List(items) => {
                let items = items.into_iter().enumerate();
                items
                    .map(|(index, item)| {
                        let start = self.span(item.defined);
                        self.locate(item, pointer::child(&at, index), start)
                    })
                    .collect()
            }
            Node::Map(members) => members
                .into_iter()
                .map(|(name, member)| {
                    let value =
                        self.locate(member, pointer::child(&at, &name.value), self.span(name.defined));
                    (name.value, value)
                })
                // A section with nothing under it yet.
                .filter(|(_, value)| !at.is_empty() || !value.is_null())
                .collect(),
        };
        let is_scalar = !value.is_object() && !value.is_array();
        self.places.insert(at, Place { value: if is_scalar { span } else { key.clone() }, key });
        value
    }

    fn conform<T: DeserializeOwned + JsonSchema>(&mut self, mut value: Value) -> Option<T> {
        let mut schema = None;
        while self.mistakes.len() < MAX_MISTAKES {
            let error = match T::deserialize(&value) {
                Ok(typed) => return Some(typed),
                Err(error) => error,
            };
            let schema = schema
                .get_or_insert_with(|| Schema::compile(Self::json_schema::<T>(), Strictness::AsWritten));
            // One at a time, since mending a misspelt key may supply one that was missing.
            let problems = schema.as_ref().ok()?.problems(&Json::from(&value));
            let Some(problem) =
                problems.iter().find(|problem| problem.reason == Problem::UNKNOWN).or(problems.first())
            else {
                self.mistakes.push(Mistake::new("", error.to_string()));
                break;
            };
            self.mend(&mut value, problem)?;
        }
        None
    }

    /// Notes a problem, then puts in what was meant or drops what is wrong.
    fn mend(&mut self, root: &mut Value, problem: &Problem) -> Option<()> {
        let at = problem.field.clone().unwrap_or_default();
        let name = pointer::steps(&at).last().unwrap_or_default();
        let mistake = match problem.reason.as_str() {
            Problem::UNKNOWN => Mistake::new(&at, format!("unknown key `{name}`")).in_key(),
            Problem::MISSING => Mistake::new(&at, format!("missing key `{name}`")),
            _ if root.is_null() => Mistake::new(&at, "the file is empty"),
            reason if at.is_empty() => Mistake::new(&at, format!("the file {reason}")),
            reason => Mistake::new(&at, format!("`{}` {reason}", pointer::dotted(&at))),
        };
        let help = problem
            .did_you_mean
            .as_ref()
            .map(|meant| format!("did you mean `{meant}`?"))
            .or_else(|| problem.hint.clone());
        if !self.dropped.contains(&at) {
            self.mistakes.push(Mistake { help, ..mistake });
        }

        let (parent, _) = at.rsplit_once('/')?;
        match (problem.reason.as_str(), &problem.did_you_mean) {
            (Problem::UNKNOWN, Some(meant)) => {
                let members = root.pointer_mut(parent)?.as_object_mut()?;
                let value = members.shift_remove(&name)?;
                members.insert(meant.clone(), value);
                let renamed = self.places.iter().filter_map(|(old, place)| {
                    Some((pointer::child(parent, meant) + old.strip_prefix(&at)?, place.clone()))
                });
                self.places.extend(renamed.collect::<Vec<_>>());
            }
            (_, Some(meant)) => *root.pointer_mut(&at)? = meant.as_str().into(),
            (Problem::MISSING, _) => match &problem.example {
                Some(example) => _ = root.pointer_mut(parent)?.as_object_mut()?.insert(name, example.clone()),
                None => self.drop(root, parent)?,
            },
            _ => self.drop(root, &at)?,
        }
        Some(())
    }

    fn drop(&mut self, root: &mut Value, at: &str) -> Option<()> {
        let name = pointer::steps(at).last()?;
        let parent = at.rsplit_once('/')?.0;
        match root.pointer_mut(parent)? {
            Value::Object(members) => _ = members.shift_remove(&name)?,
            Value::Array(items) => {
                let index = name.parse().ok().filter(|index| *index < items.len())?;
                items.remove(index);
                let places = std::mem::take(&mut self.places).into_iter();
                self.places =
                    places.filter_map(|(old, place)| Some((moved_up(old, parent, index)?, place))).collect();
                return Some(());
            }
            _ => return None,
        }
        self.dropped.push(at.to_owned());
        Some(())
    }
}

/// A pointer once item `removed` of the list at `list` is gone.
fn moved_up(at: String, list: &str, removed: usize) -> Option<String> {
    let Some(rest) = at.strip_prefix(list).and_then(|rest| rest.strip_prefix('/')) else { return Some(at) };
    let (index, below) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let index = index.parse::<usize>().ok().filter(|index| *index != removed)?;
    Some(pointer::child(list, index - usize::from(index > removed)) + below)
}

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Spanned<Node>)>),
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_scalars {
    ($($method:ident($kind:ty)),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
