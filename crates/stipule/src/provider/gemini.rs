//! Gemini's `generateContent`.

use serde_json::{Value, json};
use stipule_json::{Object, Raw};

use super::{Declaration, Output, ResponseError, Stop, Wire, WireCall, content, list, string};
use crate::Answer;

pub(super) struct Gemini;

/// The API takes either spelling, and the Python SDK's dumps have the second.
fn call_key(item: &Object) -> &'static str {
    if item.get("functionCall").is_some() { "functionCall" } else { "function_call" }
}

impl Wire for Gemini {
    fn definition(&self, Declaration { name, description, schema, .. }: &Declaration<'_>) -> Value {
        json!({"name": name, "description": description, "parametersJsonSchema": schema})
    }

    fn tools(&self, definitions: Raw) -> Raw {
        Raw::array([&Object::new().with("functionDeclarations", definitions).into()])
    }

    fn choice(&self, allowed: &[&str]) -> Option<(&'static str, Value)> {
        let some = json!({"mode": "VALIDATED", "allowedFunctionNames": allowed});
        let config = if allowed.is_empty() { json!({"mode": "NONE"}) } else { some };
        Some(("toolConfig", json!({"functionCallingConfig": config})))
    }

    fn output(&self, response: &Object) -> Option<Result<Output, ResponseError>> {
        let Some(candidates) = list(response, "candidates") else {
            return Some(Err(ResponseError::Empty(string(
                &response.object("promptFeedback")?,
                "blockReason",
            ))));
        };
        let candidate = candidates.first().and_then(Raw::as_object).unwrap_or_default();
        let given = ["finishReason", "finish_reason"]
            .into_iter()
            .find_map(|key| candidate.get(key).filter(|raw| !raw.is_null()));
        // Protocol buffers may write an enum as its number.
        let reason = given.map(|raw| match raw.json() {
            "1" => "STOP".to_owned(),
            "2" => "MAX_TOKENS".to_owned(),
            other => raw.as_str().map_or_else(|| other.to_owned(), std::borrow::Cow::into_owned),
        });
        let stop = reason.as_deref().map_or(Stop::Complete, Stop::of);
        let message = candidate.object("content").unwrap_or_default();
        let items = list(&message, "parts").unwrap_or_default();
        if items.is_empty() && stop != Stop::Complete {
            return Some(Err(ResponseError::Empty(reason)));
        }
        let spoken = items.iter().filter_map(Raw::as_object).filter(|part| !part.is_true("thought"));
        let text = spoken.filter_map(|part| string(&part, "text")).collect();
        Some(Ok(Output { message, items, stop, text }))
    }

    fn call(&self, item: &Object) -> Option<WireCall> {
        let call = item.object(call_key(item))?;
        let arguments = call.get("args").cloned().unwrap_or(Raw::EMPTY_OBJECT).into_text();
        Some(WireCall {
            id: string(&call, "id"),
            toolset: None,
            name: string(&call, "name").unwrap_or_default(),
            arguments,
        })
    }

    fn is_unfinished(&self, item: &Object, _: Option<&Raw>) -> bool {
        let call = item.object(call_key(item)).unwrap_or_default();
        call.is_true("willContinue") || call.is_true("will_continue")
    }

    fn amend(&self, item: &mut Object, call: &WireCall) {
        item.edit(call_key(item), |inner| {
            call.id.iter().for_each(|id| inner.set("id", &**id));
            inner.set("args", Raw::stored(call.arguments.to_string()));
        });
    }

    fn result(&self, call: &WireCall, answer: &Answer) -> Value {
        let key = if answer.status().is_error() { "error" } else { "output" };
        let id = call.id.as_deref().map(|id| ("id", json!(id)));
        let members = [("name", json!(call.name)), ("response", json!({key: content::text(answer)}))];
        json!({"functionResponse": id.into_iter().chain(members).collect::<Value>()})
    }

    fn messages(&self, message: Object, items: Vec<Raw>, results: Vec<Raw>) -> Vec<Raw> {
        let both = [(message.with("role", "model"), items), (Object::new().with("role", "user"), results)];
        let filled = both.into_iter().filter(|(_, parts)| !parts.is_empty());
        filled.map(|(message, parts)| message.with("parts", Raw::array(&parts)).into()).collect()
    }
}
