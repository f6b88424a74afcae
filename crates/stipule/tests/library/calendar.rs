//! A calendar whose effects are counted, and the responses of a model that calls it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use stipule::{Contract, Format, Functions, Gate, Raw, Status, Store, Task, ToolError, Turn};

const CONTRACT: &str = r#"
version: 1
tools:
  calendar.get: {effect: read, establishes: {event: {key: args.event_id}}}
  create_reminder: {effect: write, expose: false, establishes: {reminder: {}}}
  remind:
    calls: create_reminder
    requires: {event: args.event_id}
    args:
      event_id: {schema: {type: string}}
      minutes: {schema: {type: integer, minimum: 0}}
      due: {bind: 'timestamp(event.start) - duration(string(args.minutes) + "m")'}
routes:
  remind:
    forms: "remind me {lead:duration} before {event:text}"
    call: remind
    args: {event_id: event, minutes: lead.getMinutes()}
"#;

#[derive(Deserialize, schemars::JsonSchema)]
struct Get {
    event_id: String,
}

#[derive(Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Create {
    due: String,
    #[serde(default)]
    loud: bool,
}

pub struct Calendar {
    pub task: Task,
    pub functions: Functions,
    pub is_down: Arc<AtomicBool>,
    pub reminders: Arc<Mutex<Vec<Value>>>,
}

impl Calendar {
    pub fn new() -> Self {
        let (is_down, reminders) = (Arc::new(AtomicBool::new(false)), Arc::new(Mutex::new(Vec::new())));
        let (down, made) = (Arc::clone(&is_down), Arc::clone(&reminders));
        let functions = Functions::default()
            .with("calendar.get", move |Get { event_id }| {
                let event = json!({"id": event_id, "start": "2030-03-01T09:00:00Z"});
                std::future::ready(if down.load(Relaxed) {
                    Err(ToolError::new(Status::Unavailable, "down"))
                } else {
                    Ok(event)
                })
            })
            .with("create_reminder", move |reminder: Create| {
                made.lock().push(json!(reminder));
                std::future::ready(Ok("set"))
            });
        let gate = Gate::builder(Contract::parse("calendar.yaml", CONTRACT), Store::memory()).build();
        gate.define(&[functions.tools()]).unwrap();
        Self { task: gate.new_task(), functions, is_down, reminders }
    }

    pub async fn dispatch(&self, response: &Value) -> Turn {
        self.task.dispatch(response.to_string(), |permit| self.functions.run(permit)).await.unwrap()
    }
}

pub fn value(raw: impl Into<Raw>) -> Value {
    raw.into().decode().unwrap()
}

pub fn statuses(turn: &Turn) -> Vec<Status> {
    turn.calls.iter().map(|call| call.answer.status()).collect()
}

/// A response with these calls, each an id, a name and arguments.
pub fn response(format: Format, calls: &[(&str, &str, Value)], is_cut_off: bool) -> Value {
    let each = |item: &dyn Fn(&str, &str, &Value) -> Value| {
        calls.iter().map(|(id, name, args)| item(id, name, args)).collect::<Value>()
    };
    let text = |args: &Value| args.as_str().map_or_else(|| args.to_string(), str::to_owned);
    let reason = |cut: &'static str, whole| if is_cut_off { cut } else { whole };
    match format {
        Format::OpenAi => {
            let calls = each(
                &|id, name, args| json!({"id": id, "type": "function", "function": {"name": name, "arguments": text(args)}}),
            );
            json!({"choices": [{"finish_reason": reason("length", "tool_calls"), "message": {"role": "assistant", "tool_calls": calls}}]})
        }
        Format::OpenAiResponses => {
            let output = each(
                &|id, name, args| json!({"type": "function_call", "call_id": id, "name": name, "arguments": text(args)}),
            );
            json!({"status": reason("incomplete", "completed"), "output": output})
        }
        Format::Anthropic => {
            let content =
                each(&|id, name, args| json!({"type": "tool_use", "id": id, "name": name, "input": args}));
            json!({"stop_reason": reason("max_tokens", "tool_use"), "content": content})
        }
        Format::Gemini => {
            let parts = each(
                &|id, name, args| json!({"functionCall": {"id": id, "name": name, "args": args}, "thoughtSignature": "c2ln"}),
            );
            json!({"candidates": [{"finishReason": reason("MAX_TOKENS", "STOP"), "content": {"role": "model", "parts": parts}}]})
        }
    }
}
