//! A tool's result as a model is given it. What an API cannot carry is named, not dropped.

use serde::Deserialize;
use serde_json::Value;
use stipule_json::Raw;

use crate::Answer;

/// The kinds of image that the providers take.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub(super) enum Part {
    Text(String),
    Image { kind: String, data: String },
}

impl Part {
    fn is_blank(&self) -> bool {
        matches!(self, Self::Text(text) if text.trim().is_empty())
    }
}

/// One of MCP's content blocks, or the resource inside one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Block {
    text: Option<String>,
    data: Option<String>,
    mime_type: Option<String>,
    uri: Option<String>,
    resource: Option<Box<Block>>,
}

impl Block {
    fn into_part(self, takes_images: bool) -> Part {
        match self {
            Self { resource: Some(resource), .. } => resource.into_part(false),
            Self { text: Some(text), .. } => Part::Text(text),
            Self { data: Some(data), mime_type: Some(kind), .. }
                if takes_images && IMAGES.contains(&&*kind) =>
            {
                Part::Image { kind, data }
            }
            Self { uri: Some(uri), .. } => Part::Text(format!("[a resource at {uri}]")),
            Self { mime_type, .. } => Part::Text(format!(
                "[{} content, which cannot be shown here]",
                mime_type.as_deref().unwrap_or("other")
            )),
        }
    }
}

fn parts(answer: &Answer, takes_images: bool) -> Vec<Part> {
    let blocks: Vec<Block> = answer.result.0.get("content").and_then(Raw::decode).unwrap_or_default();
    // The note on an empty or partial result is ours, and does not stand for the result.
    let notes = usize::from(matches!(answer.status(), crate::Status::Empty | crate::Status::Partial));
    let has_text = blocks.iter().filter(|block| block.text.is_some()).count() > notes;
    let structured =
        answer.result.structured().filter(|_| !has_text).map(|value| Part::Text(value.to_string()));
    let blocks = blocks.into_iter().map(|block| block.into_part(takes_images));
    let parts: Vec<Part> = structured.into_iter().chain(blocks).collect();
    // Anthropic rejects an empty error, and in the APIs with no error flag it would read as a success.
    if answer.status().is_error() && parts.iter().all(Part::is_blank) {
        return vec![Part::Text("The tool failed, and gave no reason.".to_owned())];
    }
    parts
}

fn joined(parts: Vec<Part>) -> String {
    let texts =
        parts.into_iter().filter_map(|part| if let Part::Text(text) = part { Some(text) } else { None });
    texts.reduce(|all, next| all + "\n" + &next).unwrap_or_default()
}

/// For an API that takes only text.
pub(crate) fn text(answer: &Answer) -> String {
    joined(parts(answer, false))
}

/// A string, or if there is an image, a list of `block`s.
pub(super) fn text_or_parts(answer: &Answer, block: impl Fn(Part) -> Value) -> Value {
    let parts = parts(answer, true);
    if parts.iter().all(|part| matches!(part, Part::Text(_))) {
        return joined(parts).into();
    }
    parts.into_iter().filter(|part| !part.is_blank()).map(block).collect()
}
