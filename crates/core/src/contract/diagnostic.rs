//! Mistakes in a file, shown as a compiler shows them.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// Something wrong, at a place named by a JSON Pointer into a [`Document`](super::Document).
#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    pub(super) at: String,
    pub(super) mark: Mark,
    pub(super) message: String,
    pub(super) help: Option<String>,
}

/// What to underline at a place.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Mark {
    Key,
    Value,
    Token(String),
}

impl Mistake {
    /// A mistake in the value at `at`.
    pub fn new(at: impl Into<String>, message: impl Into<String>) -> Self {
        Self { at: at.into(), mark: Mark::Value, message: message.into(), help: None }
    }

    /// Underlines the key instead.
    #[must_use]
    pub fn in_key(self) -> Self {
        Self { mark: Mark::Key, ..self }
    }

    /// Underlines only `token` within the value.
    #[must_use]
    pub fn in_token(self, token: impl Into<String>) -> Self {
        Self { mark: Mark::Token(token.into()), ..self }
    }

    /// Says how to mend it.
    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Offers the name among `known` that `wrong` is a slip for, or else the nearest few.
    #[must_use]
    pub fn suggest<'a>(self, wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        match stipule_schema::did_you_mean(wrong, known.iter().copied()) {
            Some(meant) => self.help(format!("did you mean `{meant}`?")),
            None if known.is_empty() => self,
            None => self.help(format!(
                "the choices include `{}`",
                stipule_schema::nearest(wrong, known, 10).join("`, `")
            )),
        }
    }
}

/// A mistake with its place in the text.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// What is wrong.
    pub message: String,
    /// How to mend it.
    pub help: Option<String>,
    /// The line, from one.
    pub line: usize,
    /// The column, from one.
    pub column: usize,
    /// The JSON Pointer to it.
    pub at: String,
    pub(super) span: Range<usize>,
}

/// Every mistake in one file.
#[derive(Clone, Debug)]
pub struct Diagnostics {
    /// The file.
    pub path: String,
    /// The mistakes, in the file's order.
    pub list: Vec<Diagnostic>,
    pub(super) source: String,
}

impl Diagnostics {
    /// Each mistake with its line underlined, in colour if `styled`.
    pub fn render(&self, styled: bool) -> String {
        let renderer = if styled { Renderer::styled() } else { Renderer::plain() };
        let reports = self.list.iter().map(|diagnostic| {
            let snippet = Snippet::source(&self.source)
                .path(&self.path)
                .annotation(AnnotationKind::Primary.span(diagnostic.span.clone()));
            let help = diagnostic.help.iter().map(|help| Level::HELP.message(help));
            renderer
                .render(&[Level::ERROR.primary_title(&diagnostic.message).element(snippet).elements(help)])
        });
        reports.collect::<Vec<_>>().join("\n\n")
    }
}

impl Diagnostics {
    /// A line for each, quoting nothing of the file, where a secret may stand beside a mistake.
    pub fn brief(&self) -> String {
        let line = |Diagnostic { message, help, line, column, .. }: &Diagnostic| {
            let help = help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
            format!("{}:{line}:{column}: {message}{help}", self.path)
        };
        self.list.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostics {}
