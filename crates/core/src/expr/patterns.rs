//! `matches`, with the meaning that RE2 gives a pattern.

use std::convert::Infallible;
use std::sync::LazyLock;

use cel::ExecutionError;
use cel::common::types::CelBool;
use cel::common::value::CowVal;
use foldhash::HashMap;
use parking_lot::RwLock;
use regex::{Regex, RegexBuilder};
use regex_syntax::ast::{self, AssertionKind, Ast, ClassPerl, ClassPerlKind, ClassSetItem, Span};

use super::budget::{self, EVALUATION};
use super::functions::{Args, Outcome, fault, string};

/// What CEL makes of `\b` in a string that is not raw.
pub(super) const BACKSPACE: char = '\u{8}';
pub(super) const BACKSPACE_MISTAKE: &str = r#"in a CEL string `\b` is a backspace, so this pattern would never match; write it as a raw string, r"…""#;

/// The compiled sizes that a computed pattern is tried at, in bytes. Each byte is a unit of work.
const SIZE_LIMITS: [usize; 4] = [4 << 10, 64 << 10, 1 << 20, 10 << 20];
/// The work of parsing one byte of a computed pattern.
const PARSING: u64 = 256;

/// The patterns that contracts spell out, each compiled once.
static LITERALS: LazyLock<RwLock<HashMap<String, Regex>>> = LazyLock::new(RwLock::default);

/// A pattern that only an evaluation knows, and so one that a caller may have written.
#[derive(Clone)]
pub(super) struct Computed {
    regex: std::rc::Rc<Regex>,
    /// A search may follow all of a large pattern's states at each byte.
    work_per_byte: u64,
}

pub(super) fn precompile(pattern: &str) -> Result<(), String> {
    if !LITERALS.read().contains_key(pattern) {
        let regex = Regex::new(&with_ascii_classes(pattern)?)
            .map_err(|error| error.to_string().lines().last().unwrap_or_default().replace("error: ", ""))?;
        LITERALS.write().insert(pattern.to_owned(), regex);
    }
    Ok(())
}

pub(super) fn matches<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let text = string(&args, 0)?;
    let pattern = string(&args, 1)?;
    if let Some(regex) = LITERALS.read().get(pattern) {
        return Ok(CowVal::owned(CelBool::from(regex.is_match(text))));
    }
    let computed = match EVALUATION.with_borrow(|evaluation| evaluation.patterns.get(pattern).cloned()) {
        Some(known) => known,
        None => {
            let computed = compile(pattern)?;
            EVALUATION.with_borrow_mut(|evaluation| {
                evaluation.patterns.insert(pattern.to_owned(), computed.clone())
            });
            computed
        }
    };
    budget::spend(text.len() as u64 * computed.work_per_byte)?;
    Ok(CowVal::owned(CelBool::from(computed.regex.is_match(text))))
}

fn compile(pattern: &str) -> Result<Computed, ExecutionError> {
    if pattern.contains(BACKSPACE) {
        return Err(fault(BACKSPACE_MISTAKE));
    }
    let invalid = || fault("`matches` was given a pattern that is not valid");
    budget::spend(pattern.len() as u64 * PARSING)?;
    let pattern = with_ascii_classes(pattern).map_err(|_| invalid())?;
    for limit in SIZE_LIMITS {
        budget::spend(limit as u64)?;
        match RegexBuilder::new(&pattern).size_limit(limit).build() {
            Ok(regex) => return Ok(Computed { regex: regex.into(), work_per_byte: (limit >> 10) as u64 }),
            Err(regex::Error::CompiledTooBig(_)) => {}
            Err(_) => break,
        }
    }
    Err(invalid())
}

/// RE2's `\d`, `\s`, `\w` and `\b` know only ASCII, and the `regex` crate's know all of Unicode.
fn with_ascii_classes(pattern: &str) -> Result<String, String> {
    let tree = ast::parse::Parser::new().parse(pattern).map_err(|error| error.kind().to_string())?;
    let Ok(edits) = ast::visit(&tree, Edits::default());
    let mut rewritten = String::new();
    let mut copied = 0;
    for (span, replacement) in edits {
        rewritten.extend([pattern.get(copied..span.start.offset).unwrap_or_default(), replacement]);
        copied = span.end.offset;
    }
    Ok(rewritten + pattern.get(copied..).unwrap_or_default())
}

/// The parts of a pattern to replace, in order.
#[derive(Default)]
struct Edits(Vec<(Span, &'static str)>);

impl Edits {
    fn class(&mut self, class: &ClassPerl) {
        let ascii = match (&class.kind, class.negated) {
            (ClassPerlKind::Digit, false) => "[0-9]",
            (ClassPerlKind::Digit, true) => "[^0-9]",
            (ClassPerlKind::Space, false) => r"[\t\n\f\r\x20]",
            (ClassPerlKind::Space, true) => r"[^\t\n\f\r\x20]",
            (ClassPerlKind::Word, false) => "[0-9A-Za-z_]",
            (ClassPerlKind::Word, true) => "[^0-9A-Za-z_]",
        };
        self.0.push((class.span, ascii));
    }
}

impl ast::Visitor for Edits {
    type Output = Vec<(Span, &'static str)>;
    type Err = Infallible;

    fn finish(self) -> Result<Self::Output, Infallible> {
        Ok(self.0)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        match node {
            Ast::ClassPerl(class) => self.class(class),
            Ast::Assertion(assertion) => {
                let replacement = match assertion.kind {
                    AssertionKind::WordBoundary => r"(?-u:\b)",
                    AssertionKind::NotWordBoundary => r"(?-u:\B)",
                    // To RE2, `\<` and `\>` are the marks themselves.
                    AssertionKind::WordBoundaryStartAngle => r"\x3C",
                    AssertionKind::WordBoundaryEndAngle => r"\x3E",
                    _ => return Ok(()),
                };
                self.0.push((assertion.span, replacement));
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        if let ClassSetItem::Perl(class) = item {
            self.class(class);
        }
        Ok(())
    }
}
