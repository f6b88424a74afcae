//! One document of a transcript, in Chat Completions, Responses or Anthropic form, or the gateway's own.

use std::collections::VecDeque;

use foldhash::HashMap;
use stipule::{Entry, ToolResult};
use stipule_json::{Object, Raw, ReadError, Text};

use super::non_finite;

/// Where a conversation keeps its messages.
const PARTS: [&str; 4] = ["messages", "input", "items", "output"];

pub enum Record {
    Conversation { id: Option<String>, turns: Vec<Turn> },
    Journal(Box<Entry>),
}

pub enum Turn {
    Said(String),
    Call { id: String, tool: String, arguments: Text, result: Option<ToolResult> },
}

/// The records in a document, each with its index if the document is an array of them.
pub fn read(document: &[u8]) -> Vec<(Option<usize>, Result<Record, String>)> {
    let value = match parse(document) {
        Ok(Some(value)) => value,
        Ok(None) => return Vec::new(),
        Err(error) => return vec![(None, Err(error))],
    };
    let values = match value.as_array().filter(|items| !items.iter().any(is_message)) {
        Some(items) => items.into_iter().enumerate().map(|(index, item)| (Some(index), item)).collect(),
        None => vec![(None, value)],
    };
    values.into_iter().filter_map(|(index, value)| Some((index, record(value).transpose()?))).collect()
}

fn parse(document: &[u8]) -> Result<Option<Raw>, String> {
    let text =
        std::str::from_utf8(document).map_err(|_| "not valid UTF-8")?.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Ok(None);
    }
    Raw::parse(non_finite::quote(text).into_owned().into()).map(Some).map_err(|error| match error {
        ReadError::Truncated => "the line ends in the middle of its JSON".to_owned(),
        error => format!("not a conversation: {error}"),
    })
}

/// Whether an item of an array belongs to a conversation, rather than being one.
fn is_message(item: &Raw) -> bool {
    let Some(item) = item.as_object() else { return false };
    let has_any = |keys: &[&str]| keys.iter().any(|key| item.get(key).is_some());
    has_any(&["role", "call_id", "tool_use_id"]) || item.str("type").as_deref() == Some("tool_use")
}

/// `None` for an entry of the journal that has nothing to replay.
fn record(value: Raw) -> Result<Option<Record>, String> {
    let object = match value.as_array() {
        Some(messages) if messages.iter().any(is_message) => Object::new().with("messages", value.clone()),
        _ => value.as_object().unwrap_or_default(),
    };
    if object.get("event").is_some() && object.get("at").is_some() {
        let entry: Entry = serde_json::from_str(value.json())
            .map_err(|error| format!("not an entry of the journal: {error}"))?;
        return Ok(entry.is_replayed().then(|| Record::Journal(entry.into())));
    }
    let parts: Vec<&Raw> = PARTS.into_iter().filter_map(|key| object.get(key)).collect();
    if parts.is_empty() {
        return Err("expected an object with `messages` or `input`, or an array of messages".to_owned());
    }
    let mut conversation = Conversation::default();
    for part in parts {
        conversation.turns.extend(part.as_str().map(|prompt| Turn::Said(prompt.into_owned())));
        objects(Some(part)).try_for_each(|message| conversation.take(&message))?;
    }
    let id = object.get("id").map(|id| text_of(id).to_string());
    Ok(Some(Record::Conversation { id, turns: conversation.turns }))
}

#[derive(Default)]
struct Conversation {
    turns: Vec<Turn>,
    /// The calls that have no result yet, by id. Real logs repeat ids.
    unanswered: HashMap<String, VecDeque<usize>>,
}

impl Conversation {
    /// Takes a message, or an item or block that stands in one.
    fn take(&mut self, item: &Object) -> Result<(), String> {
        let id = |key| item.str(key).unwrap_or_default().into_owned();
        match (item.str("type").as_deref(), item.str("role").as_deref()) {
            (Some("function_call"), _) => self.call(id("call_id"), item, "arguments")?,
            (Some("tool_use"), _) => self.call(id("id"), item, "input")?,
            (Some("function_call_output"), _) => self.answer(&id("call_id"), item, "output"),
            (Some("tool_result"), _) => self.answer(&id("tool_use_id"), item, "content"),
            (_, Some("tool")) => self.answer(&id("tool_call_id"), item, "content"),
            (_, Some(role)) => {
                objects(item.get("content")).try_for_each(|block| self.take(&block))?;
                for call in objects(item.get("tool_calls")) {
                    self.call(
                        call.str("id").unwrap_or_default().into_owned(),
                        &call.object("function").unwrap_or_default(),
                        "arguments",
                    )?;
                }
                let said = Some(item).filter(|_| role == "user").map(|message| words(message.get("content")));
                self.turns.extend(said.filter(|said| !said.is_empty()).map(Turn::Said));
            }
            _ => {}
        }
        Ok(())
    }

    fn call(&mut self, id: String, function: &Object, arguments: &str) -> Result<(), String> {
        let tool = function.str("name").ok_or_else(|| format!("call `{id}` has no `name`"))?.into_owned();
        self.unanswered.entry(id.clone()).or_default().push_back(self.turns.len());
        self.turns.push(Turn::Call {
            id,
            tool,
            arguments: function.get(arguments).map(text_of).unwrap_or_default(),
            result: None,
        });
        Ok(())
    }

    fn answer(&mut self, id: &str, item: &Object, body: &str) {
        let call = self
            .unanswered
            .get_mut(id)
            .and_then(VecDeque::pop_front)
            .and_then(|index| self.turns.get_mut(index));
        if let Some(Turn::Call { result, .. }) = call {
            let text = words(item.get(body));
            *result = Some(if item.is_true("is_error") {
                ToolResult::from_error(&text)
            } else {
                ToolResult::from_text(&text)
            });
        }
    }
}

fn objects(list: Option<&Raw>) -> impl Iterator<Item = Object> + use<> {
    let items = list.and_then(Raw::as_array);
    items.into_iter().flatten().filter_map(|item| item.as_object())
}

/// A string's contents, or any other value's JSON.
fn text_of(value: &Raw) -> Text {
    value.clone().into_string().unwrap_or_else(|| non_finite::unquote(value.json()).into())
}

/// The text of content that is a string, a list of blocks, or a value logged as it was.
fn words(content: Option<&Raw>) -> String {
    let blocks: Vec<Object> = objects(content).filter(|block| block.get("type").is_some()).collect();
    match content.filter(|content| !content.is_null()) {
        Some(content) if blocks.is_empty() => text_of(content).to_string(),
        _ => blocks.iter().filter_map(|block| block.str("text")).collect::<Vec<_>>().join("\n"),
    }
}
