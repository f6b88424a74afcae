//! Values as examples write them: JSON, or Python and JavaScript like it, with blanks to fill in.

use std::ops::Range;

use stipule_json::{Json, pointer, write_string};

const MAX_DEPTH: usize = 64;
/// A longer run of unquoted text is prose or code, not a blank.
const MAX_BLANK: usize = 200;

pub(super) struct Literal {
    pub span: Range<usize>,
    pub kind: Kind,
}

pub(super) enum Kind {
    /// A number, a boolean or null, as JSON.
    Scalar(String),
    Text(String),
    List(Vec<Literal>),
    Object {
        members: Vec<(String, Literal)>,
        is_abridged: bool,
    },
    /// A variable, `...` or `<id>`.
    Blank,
}

/// The parts of an example that stand for something else, as JSON Pointers.
#[derive(Default)]
pub(super) struct Gaps {
    pub blanks: Vec<String>,
    /// Objects with `...` among their members.
    pub abridged: Vec<String>,
}

impl Literal {
    pub fn get(&self, name: &str) -> Option<&Self> {
        let Kind::Object { members, .. } = &self.kind else { return None };
        members.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn text(&self) -> Option<&str> {
        if let Kind::Text(text) = &self.kind { Some(text) } else { None }
    }

    pub fn is_object(&self) -> bool {
        matches!(self.kind, Kind::Object { .. })
    }

    /// As JSON, with every digit and duplicate key kept for the gate to judge.
    pub fn to_json(&self) -> (String, Gaps) {
        let (mut json, mut gaps) = Default::default();
        self.write("", &mut json, &mut gaps);
        (json, gaps)
    }

    fn write(&self, at: &str, json: &mut String, gaps: &mut Gaps) {
        match &self.kind {
            Kind::Scalar(scalar) => json.push_str(scalar),
            Kind::Text(text) if !is_placeholder(text) => write_string(text, json),
            Kind::Text(_) | Kind::Blank => {
                json.push_str("\"\"");
                gaps.blanks.push(at.to_owned());
            }
            Kind::List(items) => {
                json.push('[');
                for (index, item) in items.iter().enumerate() {
                    json.extend((index > 0).then_some(','));
                    item.write(&pointer::child(at, index), json, gaps);
                }
                json.push(']');
            }
            Kind::Object { members, is_abridged } => {
                gaps.abridged.extend(is_abridged.then(|| at.to_owned()));
                json.push('{');
                for (index, (name, value)) in members.iter().enumerate() {
                    json.extend((index > 0).then_some(','));
                    write_string(name, json);
                    json.push(':');
                    value.write(&pointer::child(at, name), json, gaps);
                }
                json.push('}');
            }
        }
    }
}

fn is_placeholder(text: &str) -> bool {
    let encloses = |(open, close)| {
        let inside = text.strip_prefix(open).and_then(|rest: &str| rest.strip_suffix(close));
        inside.is_some_and(|inside: &str| !inside.is_empty() && !inside.contains(['<', '{', '"']))
    };
    matches!(text, "..." | "…")
        || [("<", ">"), ("{{", "}}"), ("${", "}"), ("{", "}")].into_iter().any(encloses)
}

pub(super) struct Parser<'a> {
    length: usize,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    pub fn at(text: &'a str, offset: usize) -> Self {
        Self { length: text.len(), rest: text.get(offset..).unwrap_or_default() }
    }

    pub fn offset(&self) -> usize {
        self.length - self.rest.len()
    }

    pub fn object(&mut self) -> Option<Literal> {
        self.rest.trim_start().starts_with('{').then(|| self.value(0))?
    }

    /// `({...})` or `(name=value, ...)`, as an object.
    pub fn parenthesised(&mut self) -> Option<Literal> {
        let offset = self.offset();
        self.take("(")?;
        if self.rest.trim_start().starts_with('{') {
            return self.object().filter(|_| self.take(")").is_some());
        }
        let kind = self.members(")", 0)?;
        Some(Literal { span: offset..self.offset(), kind })
    }

    fn value(&mut self, depth: usize) -> Option<Literal> {
        self.rest = self.rest.trim_start();
        let (offset, depth) = (self.offset(), Some(depth + 1).filter(|depth| *depth <= MAX_DEPTH)?);
        let kind = match self.rest.chars().next()? {
            '"' | '\'' => Kind::Text(self.string()?),
            '{' if depth == 1 || !self.rest.starts_with("{{") => {
                self.take("{")?;
                self.members("}", depth)?
            }
            '[' => {
                self.take("[")?;
                Kind::List(self.separated("]", |parser| parser.value(depth))?)
            }
            _ => self.unquoted()?,
        };
        Some(Literal { span: offset..self.offset(), kind })
    }

    fn members(&mut self, close: &str, depth: usize) -> Option<Kind> {
        let entries = self.separated(close, |parser| {
            if parser.take("...").or_else(|| parser.take("…")).is_some() {
                return Some(None);
            }
            let name = parser.string().or_else(|| parser.word())?;
            parser.take(":").or_else(|| parser.take("="))?;
            Some(Some((name, parser.value(depth + 1)?)))
        })?;
        let is_abridged = entries.iter().any(Option::is_none);
        Some(Kind::Object { members: entries.into_iter().flatten().collect(), is_abridged })
    }

    fn separated<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while self.take(close).is_none() {
            items.push(item(self)?);
            if self.take(",").is_none() {
                return self.take(close).map(|()| items);
            }
        }
        Some(items)
    }

    fn string(&mut self) -> Option<String> {
        let mut letters = self.rest.chars();
        let quote = letters.next().filter(|first| matches!(first, '"' | '\''))?;
        let mut json = String::from('"');
        loop {
            match letters.next().filter(|letter| *letter != '\n')? {
                letter if letter == quote => break,
                '"' => json.push_str("\\\""),
                '\\' => match letters.next()? {
                    '\'' => json.push('\''),
                    escaped => json.extend(['\\', escaped]),
                },
                letter => json.push(letter),
            }
        }
        json.push('"');
        self.rest = letters.as_str();
        serde_json::from_str(&json).ok()
    }

    fn word(&mut self) -> Option<String> {
        let end = self.rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_')?;
        self.advance(end).map(str::to_owned)
    }

    fn unquoted(&mut self) -> Option<Kind> {
        let mut open = 0_usize;
        let (end, _) = self.rest.char_indices().take(MAX_BLANK).find(|(_, letter)| {
            let ends = open == 0 && matches!(letter, ',' | ')' | ']' | '}' | '\n');
            match letter {
                '(' | '[' | '{' => open += 1,
                ')' | ']' | '}' => open = open.saturating_sub(1),
                _ => {}
            }
            ends
        })?;
        Some(match self.advance(end)?.trim_end() {
            "None" => Kind::Scalar("null".to_owned()),
            word @ ("True" | "False") => Kind::Scalar(word.to_lowercase()),
            word if Json::parse(word).is_ok() => Kind::Scalar(word.to_owned()),
            _ => Kind::Blank,
        })
    }

    /// The next `length` bytes, unless that is none.
    fn advance(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length).filter(|_| length > 0)?;
        self.rest = rest;
        Some(taken)
    }

    fn take(&mut self, token: &str) -> Option<()> {
        self.rest = self.rest.trim_start();
        self.rest = self.rest.strip_prefix(token)?;
        Some(())
    }
}
