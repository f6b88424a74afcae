//! Finds the example calls in a text, whatever surrounds them.

use std::ops::Range;

use stipule_schema::Problem;

use super::literal::{Gaps, Kind, Literal, Parser};
use crate::lint::prose::{is_among, is_in_name};

const CALL_TYPES: &str = "tool_use function_call";
const DECLARING_KEYWORDS: &str = "def fn func function";

pub(in crate::lint) struct ExampleCall {
    /// Where it names its tool.
    pub offset: usize,
    /// Where its arguments are.
    pub span: Range<usize>,
    pub tool: String,
    /// As JSON, or as the string that was meant to be.
    pub arguments: String,
    gaps: Gaps,
}

impl ExampleCall {
    fn new(offset: usize, tool: &str, arguments: Option<&Literal>) -> Option<Self> {
        let (written, gaps) = arguments.map(Literal::to_json).unwrap_or_default();
        if gaps.blanks.iter().any(String::is_empty) {
            return None;
        }
        let span = arguments.map_or(offset..offset, |arguments| arguments.span.clone());
        let (arguments, gaps) = match arguments.and_then(Literal::text) {
            Some(encoded) => {
                let decoded = Parser::at(encoded, 0).object();
                (encoded.to_owned(), decoded.map(|decoded| decoded.to_json().1).unwrap_or_default())
            }
            None => (written, gaps),
        };
        Some(Self { offset, span, tool: tool.to_owned(), arguments, gaps })
    }

    /// Whether a problem only comes of what the example leaves for its reader to fill in.
    pub fn excuses(&self, problem: &Problem) -> bool {
        let field = problem.field.as_deref().unwrap_or_default();
        let parent = field.rsplit_once('/').map_or("", |(parent, _)| parent);
        match problem.reason.as_str() {
            Problem::UNKNOWN => false,
            Problem::MISSING => self.gaps.abridged.iter().any(|object| object == parent),
            _ => self.gaps.blanks.iter().any(|blank| blank == field),
        }
    }
}

/// A provider's own shape is a call whatever it names. Anything looser has to name something that `is_tool`.
pub(super) fn example_calls(text: &str, is_tool: &dyn Fn(&str) -> bool) -> Vec<ExampleCall> {
    let mut finder = Finder { is_tool, calls: Vec::new() };
    let mut read = 0;
    for (offset, bracket) in text.match_indices(['{', '(']) {
        if offset < read {
            continue;
        }
        let mut parser = Parser::at(text, offset);
        let found = match bracket {
            "{" => parser.object().map(|object| finder.search(&object, false)),
            _ => finder.function_call(text.get(..offset).unwrap_or_default(), &mut parser),
        };
        read = found.map_or(read, |()| parser.offset());
    }
    finder.calls
}

struct Finder<'a> {
    is_tool: &'a dyn Fn(&str) -> bool,
    calls: Vec<ExampleCall>,
}

impl Finder<'_> {
    fn function_call(&mut self, before: &str, parser: &mut Parser<'_>) -> Option<()> {
        let (lead, tool) = before.split_at_checked(before.trim_end_matches(is_in_name).len())?;
        let lead_word = || lead.strip_suffix(' ')?.rsplit(|letter: char| !letter.is_alphabetic()).next();
        if !(self.is_tool)(tool) || lead_word().is_some_and(|word| is_among(word, DECLARING_KEYWORDS)) {
            return None;
        }
        let start = parser.offset();
        // `tool()` is how prose names a tool, whatever it takes.
        let arguments = parser.parenthesised().filter(|_| parser.offset() > start + "()".len())?;
        self.calls.extend(ExampleCall::new(lead.len(), tool, Some(&arguments)));
        Some(())
    }

    /// `is_announced` if the enclosing object says that this one is a call.
    fn search(&mut self, value: &Literal, is_announced: bool) {
        match &value.kind {
            Kind::Object { members, .. } => {
                let method = value.get("method").and_then(Literal::text);
                if method == Some("prompts/get") || self.object_call(value, is_announced).is_some() {
                    return;
                }
                for (key, member) in members {
                    let announces = match key.as_str() {
                        "params" => method == Some("tools/call"),
                        "function" => member.get("arguments").is_some(),
                        key => is_among(key, "function_call functionCall"),
                    };
                    self.search(member, announces);
                }
            }
            Kind::List(items) => items.iter().for_each(|item| self.search(item, false)),
            Kind::Text(text) => {
                // Escapes shift the offsets inside a string, but it is all on one line.
                let (calls, offset) = (example_calls(text, self.is_tool).into_iter(), value.span.start);
                self.calls.extend(calls.map(|call| ExampleCall { offset, span: offset..offset, ..call }));
            }
            Kind::Scalar(_) | Kind::Blank => {}
        }
    }

    fn object_call(&mut self, object: &Literal, is_announced: bool) -> Option<()> {
        let name = object.get("name").or_else(|| object.get("tool"))?;
        let tool = name.text().filter(|tool| tool.chars().all(is_in_name) && *tool != "...")?;
        let arguments = ["arguments", "input", "args"].into_iter().find_map(|key| object.get(key));
        let kind = object.get("type").and_then(Literal::text).unwrap_or_default();
        let has_arguments = arguments.is_some_and(|given| given.is_object() || given.text().is_some());
        let is_mcp = object.get("name").and(object.get("arguments")).is_some_and(Literal::is_object);
        let is_call =
            is_announced || is_mcp || is_among(kind, CALL_TYPES) || (has_arguments && (self.is_tool)(tool));
        is_call.then(|| self.calls.extend(ExampleCall::new(name.span.start, tool, arguments)))
    }
}
