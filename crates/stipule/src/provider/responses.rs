//! OpenAI's Responses.

use serde_json::{Value, json};
use stipule_json::{Object, Raw};

use super::content::{self, Part};
use super::{Declaration, Output, ResponseError, Stop, Wire, WireCall, list, quoted_arguments, string};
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
        let details =
            response.object("incomplete_details").filter(|_| status.as_deref() == Some("incomplete"));
        let reason = details.and_then(|details| string(&details, "reason")).or(status);
        let stop = reason.as_deref().map_or(Stop::Complete, Stop::of);
        Some(Ok(Output { message: Object::new(), items, stop, text }))
    }

    fn call(&self, item: &Object) -> Option<WireCall> {
        let name = string(item, "name").unwrap_or_default();
        (item.str("type")? == "function_call").then(|| WireCall {
            id: string(item, "call_id"),
            // A deferred tool at the top level is called with its own name as its namespace.
            toolset: string(item, "namespace").filter(|namespace| *namespace != name),
            name,
            arguments: quoted_arguments(item),
        })
    }

    fn is_unfinished(&self, item: &Object, _: Option<&Raw>) -> bool {
        matches!(item.str("status").as_deref(), Some("incomplete" | "in_progress"))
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
