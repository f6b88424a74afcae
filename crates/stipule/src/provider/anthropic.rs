//! Anthropic's Messages.

use serde_json::{Value, json};
use stipule_json::{Object, Raw};

use super::content::{self, Part};
use super::{Declaration, Output, ResponseError, Stop, Wire, WireCall, list, string};
use crate::Answer;

pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn definition(&self, Declaration { name, description, schema, is_strict }: &Declaration<'_>) -> Value {
        json!({"name": name, "description": description, "input_schema": schema, "strict": is_strict})
    }

    fn choice(&self, allowed: &[&str]) -> Option<(&'static str, Value)> {
        allowed.is_empty().then(|| ("tool_choice", json!({"type": "none"})))
    }

    fn output(&self, response: &Object) -> Option<Result<Output, ResponseError>> {
        let items = list(response, "content").filter(|_| response.get("stop_reason").is_some())?;
        let text = items.iter().filter_map(|item| string(&item.as_object()?, "text")).collect();
        // The reason is null until a stream has ended.
        let stop = Stop::of(string(response, "stop_reason").as_deref().unwrap_or("no stop_reason"));
        Some(Ok(Output { message: Object::new().with("role", "assistant"), items, stop, text }))
    }

    fn call(&self, item: &Object) -> Option<WireCall> {
        (item.str("type")? == "tool_use").then(|| WireCall {
            id: string(item, "id"),
            toolset: string(item, "toolset_name"),
            name: string(item, "name").unwrap_or_default(),
            arguments: item.get("input").cloned().unwrap_or_default().into_text(),
        })
    }

    /// A `fallback` block marks where one model was stopped and another took over.
    fn is_unfinished(&self, _: &Object, next: Option<&Raw>) -> bool {
        next.and_then(Raw::as_object).is_some_and(|next| next.str("type").as_deref() == Some("fallback"))
    }

    fn amend(&self, item: &mut Object, call: &WireCall) {
        item.set("id", Raw::of(&call.id));
        item.set("input", Raw::stored(call.arguments.to_string()));
    }

    fn result(&self, call: &WireCall, answer: &Answer) -> Value {
        let part = |part: Part| match part {
            Part::Text(text) => json!({"type": "text", "text": text}),
            Part::Image { kind, data } => {
                json!({"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}})
            }
        };
        let content = content::text_or_parts(answer, part);
        let members = [
            ("type", json!("tool_result")),
            ("tool_use_id", json!(call.id)),
            ("content", content),
            ("is_error", json!(answer.status().is_error())),
        ];
        let toolset = call.toolset.as_deref().map(|toolset| ("toolset_name", json!(toolset)));
        members.into_iter().chain(toolset).collect()
    }

    fn messages(&self, message: Object, items: Vec<Raw>, results: Vec<Raw>) -> Vec<Raw> {
        // A request may not have an empty message.
        let both = [(message, items), (Object::new().with("role", "user"), results)];
        let filled = both.into_iter().filter(|(_, blocks)| !blocks.is_empty());
        filled.map(|(message, blocks)| message.with("content", Raw::array(&blocks)).into()).collect()
    }
}
