//! OpenAI's Responses.

use serde_json::{Value, json};
use stipule_json::{Object, Raw};

use super::content::{self, Part};
use super::{Declaration, Output, ResponseError, Wire, WireCall, list, quoted_arguments, string};
use crate::Answer;

pub(super) struct Responses;

impl Wire for Responses {
    fn definition(&self, Declaration { name, description, schema, is_strict }: &Declaration<'_>) -> Value {
        json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": is_strict})
    }

    fn choice(&self, allowed: &[&str]) -> Option<(&'static str, Value)> {
        let tools: Value = allowed.iter().map(|name| json!({"type": "function", "name": name})).collect();
        let some = json!({"type": "allowed_tools", "mode": "auto", "tools": tools});
        Some(("tool_choice", if allowed.is_empty() { "none".into() } else { some }))
    }

    fn output(&self, response: &Object) -> Option<Result<Output, ResponseError>> {
        let (items, status) = (list(response, "output")?, string(response, "status"));
        if matches!(status.as_deref(), Some("failed" | "queued" | "in_progress")) {
            return Some(Err(ResponseError::Empty(status)));
        }
        let messages = items
            .iter()
            .filter_map(Raw::as_object)
            .filter(|item| item.str("type").as_deref() == Some("message"));
        let parts = messages.flat_map(|message| list(&message, "content").unwrap_or_default());
        let text = parts.filter_map(|part| string(&part.as_object()?, "text")).collect();
        let is_cut_off = matches!(status.as_deref(), Some("incomplete" | "cancelled"));
        Some(Ok(Output { message: Object::new(), items, is_cut_off, text }))
    }

    fn call(&self, item: &Object) -> Option<WireCall> {
        (item.str("type")? == "function_call").then(|| WireCall {
            id: string(item, "call_id"),
            name: string(item, "name").unwrap_or_default(),
            arguments: quoted_arguments(item),
        })
    }

    fn amend(&self, item: &mut Object, call: &WireCall) {
        item.set("call_id", Raw::of(&call.id));
        item.set("arguments", &*call.arguments);
    }

    fn result(&self, call: &WireCall, answer: &Answer) -> Value {
        let part = |part: Part| match part {
            Part::Text(text) => json!({"type": "input_text", "text": text}),
            Part::Image { kind, data } => {
                json!({"type": "input_image", "image_url": format!("data:{kind};base64,{data}")})
            }
        };
        json!({"type": "function_call_output", "call_id": call.id, "output": content::text_or_parts(answer, part)})
    }

    fn messages(&self, _: Object, items: Vec<Raw>, results: Vec<Raw>) -> Vec<Raw> {
        [items, results].concat()
    }
}
