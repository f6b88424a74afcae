//! OpenAI's Chat Completions.

use serde_json::{Value, json};
use stipule_json::{Object, Raw};

use super::{
    Declaration, Output, ResponseError, Stop, Wire, WireCall, content, list, quoted_arguments, string,
};
use crate::Answer;

pub(super) struct Chat;

impl Wire for Chat {
    fn definition(&self, Declaration { name, description, schema, is_strict }: &Declaration<'_>) -> Value {
        let function =
            json!({"name": name, "description": description, "parameters": schema, "strict": is_strict});
        json!({"type": "function", "function": function})
    }

    fn choice(&self, allowed: &[&str]) -> Option<(&'static str, Value)> {
        let tools: Value =
            allowed.iter().map(|name| json!({"type": "function", "function": {"name": name}})).collect();
        let some = json!({"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools}});
        Some(("tool_choice", if allowed.is_empty() { "none".into() } else { some }))
    }

    fn output(&self, response: &Object) -> Option<Result<Output, ResponseError>> {
        let choice = list(response, "choices")?.first().and_then(Raw::as_object).unwrap_or_default();
        let reason = string(&choice, "finish_reason");
        Some(choice.object("message").ok_or(ResponseError::Empty(reason.clone())).map(|message| Output {
            items: list(&message, "tool_calls").unwrap_or_default(),
            // Some servers that copy this API give no reason.
            stop: reason.as_deref().map_or(Stop::Complete, Stop::of),
            text: string(&message, "content").unwrap_or_default(),
            message,
        }))
    }

    fn call(&self, item: &Object) -> Option<WireCall> {
        let function = item.object("function").or_else(|| item.object("custom")).unwrap_or_default();
        let name = string(&function, "name").unwrap_or_default();
        Some(WireCall { id: string(item, "id"), toolset: None, name, arguments: quoted_arguments(&function) })
    }

    fn amend(&self, item: &mut Object, call: &WireCall) {
        item.set("id", Raw::of(&call.id));
        item.edit("function", |function| function.set("arguments", &*call.arguments));
    }

    fn result(&self, call: &WireCall, answer: &Answer) -> Value {
        json!({"role": "tool", "tool_call_id": call.id, "content": content::text(answer)})
    }

    fn messages(&self, mut message: Object, items: Vec<Raw>, results: Vec<Raw>) -> Vec<Raw> {
        // A request may not have an empty list here.
        if items.is_empty() {
            message.remove("tool_calls");
        } else {
            message.set("tool_calls", Raw::array(&items));
        }
        [message.into()].into_iter().chain(results).collect()
    }
}
