//! What a tool returns, and what its caller is given.

use std::borrow::Cow;

use stipule_json::{Object, Raw};

use crate::{Stage, Status, Verdict};

/// The key of the verdict in a result's `_meta`.
const VERDICT_KEY: &str = "stipule/verdict";

/// A tool's result, in MCP's form whichever way the tool was run.
#[derive(Clone, Debug, Default)]
pub struct ToolResult(pub Object);

impl ToolResult {
    /// A result that is only text.
    pub fn from_text(text: &str) -> Self {
        Self(Object::new().with("content", Raw::of(&[TextBlock { text }])))
    }

    /// A tool's own error.
    pub fn from_error(message: &str) -> Self {
        Self(Self::from_text(message).0.with("isError", Raw::TRUE))
    }

    /// A value, as text and, if it is an object, as structured content too.
    pub fn from_value(value: Raw) -> Self {
        if value.json().starts_with('"') {
            return Self(
                Object::new().with(
                    "content",
                    Raw::stored([r#"[{"type":"text","text":"#, value.json(), "}]"].concat()),
                ),
            );
        }
        let result = Self::from_text(value.json());
        if value.is_object() { Self(result.0.with("structuredContent", value)) } else { result }
    }

    /// Whether the tool reported an error.
    pub fn is_error(&self) -> bool {
        self.0.is_true("isError")
    }

    /// The structured content.
    pub fn structured(&self) -> Option<&Raw> {
        self.0.get("structuredContent").filter(|value| !value.is_null())
    }

    /// The text blocks, joined by line breaks.
    pub fn text(&self) -> String {
        #[derive(serde::Deserialize)]
        struct Block {
            text: Option<String>,
        }
        let blocks: Vec<Block> = self.0.get("content").and_then(Raw::decode).unwrap_or_default();
        blocks
            .into_iter()
            .filter_map(|block| block.text)
            .reduce(|all, next| all + "\n" + &next)
            .unwrap_or_default()
    }

    /// What expressions see as `result`: the structured content, else the text if it is JSON, else null.
    pub fn value(&self) -> Raw {
        self.structured().cloned().or_else(|| Raw::parse(self.text().into()).ok()).unwrap_or(Raw::NULL)
    }

    /// What a model would be shown: the text, or the structured content if there is none.
    pub fn shown(&self) -> String {
        let text = self.text();
        self.structured().filter(|_| text.is_empty()).map_or(text, |value| value.json().to_owned())
    }

    /// The verdict that a gate put on it.
    pub fn verdict(&self) -> Option<Verdict> {
        self.0.object("_meta")?.get(VERDICT_KEY)?.decode()
    }

    /// Adds a text block at the end.
    pub fn append_text(&mut self, text: &str) {
        let blocks = self.0.get("content").and_then(Raw::as_array).unwrap_or_default();
        self.0.set("content", Raw::array(blocks.iter().chain([&Raw::of(&TextBlock { text })])));
    }
}

#[derive(serde::Serialize)]
#[serde(tag = "type", rename = "text")]
struct TextBlock<'a> {
    text: &'a str,
}

/// The end of a call.
#[derive(Clone, Debug)]
pub struct Answer {
    /// What the caller gets.
    pub result: ToolResult,
    /// The verdict that `result` carries. A tool without a contract gets none on its own results.
    pub verdict: Option<Box<Verdict>>,
}

impl Answer {
    /// A result that passes untouched.
    pub fn passing(result: ToolResult) -> Self {
        Self { result, verdict: None }
    }

    /// An error in the gate's own words.
    pub fn saying(tool: &str, verdict: Verdict) -> Self {
        Self::carrying(ToolResult::from_error(&verdict.text(tool)), verdict)
    }

    /// A result with a verdict attached.
    pub fn carrying(mut result: ToolResult, verdict: Verdict) -> Self {
        result.0.edit("_meta", |meta| meta.set(VERDICT_KEY, Raw::of(&verdict)));
        Self { result, verdict: Some(Box::new(verdict)) }
    }

    /// The verdict's status, or what an untouched result amounts to.
    pub fn status(&self) -> Status {
        match &self.verdict {
            Some(verdict) => verdict.status,
            None if self.result.is_error() => Status::ToolError,
            None => Status::Ok,
        }
    }

    /// The result as a value, without the note that an empty or partial one is given.
    pub fn value(&self) -> Raw {
        self.result_as_given().value()
    }

    pub(crate) fn result_as_given(&self) -> Cow<'_, ToolResult> {
        if !matches!(self.status(), Status::Empty | Status::Partial) {
            return Cow::Borrowed(&self.result);
        }
        let mut blocks = self.result.0.get("content").and_then(Raw::as_array).unwrap_or_default();
        blocks.pop();
        Cow::Owned(ToolResult(self.result.0.clone().with("content", Raw::array(&blocks))))
    }

    /// Where the call was decided.
    pub fn stage(&self) -> Stage {
        self.verdict.as_ref().map_or(Stage::Result, |verdict| verdict.stage)
    }
}
