//! Which calls of a response run, given why the model stopped and whose tools it called.

use serde_json::{Value, json};
use stipule::{Format, Outcome, Status, ToolResult};

use crate::calendar::{Calendar, response, statuses, value};

/// A read and then two writes, in a response that ended for `reason`.
fn stopped(format: Format, reason: &str) -> Value {
    let calls = [
        ("1", "calendar_get", json!({"event_id": "E1"})),
        ("2", "remind", json!({"event_id": "E1", "minutes": 5})),
        ("3", "remind", json!({"event_id": "E1", "minutes": 10})),
    ];
    let mut response = response(format, &calls, false);
    match format {
        Format::OpenAi => response["choices"][0]["finish_reason"] = reason.into(),
        Format::OpenAiResponses => response["status"] = reason.into(),
        Format::Anthropic => response["stop_reason"] = reason.into(),
        Format::Gemini => {
            response["candidates"][0]["finishReason"] = reason.parse::<u8>().map_or(reason.into(), Into::into)
        }
    }
    response
}

async fn reminders_after(response: &Value) -> usize {
    let calendar = Calendar::new();
    assert_eq!(calendar.dispatch(response).await.calls.len(), 3, "every call is answered");
    calendar.reminders.lock().len()
}

#[tokio::test]
async fn only_known_good_reasons_run_calls() {
    for (format, reasons, expected) in [
        (Format::Anthropic, "schema_enforcement_failed server_timeout refusal pause_turn novel", 0),
        (Format::Anthropic, "max_tokens model_context_window_exceeded stop_sequence", 1),
        (Format::Anthropic, "tool_use end_turn", 2),
        (Format::OpenAi, "content_filter error abort novel", 0),
        (Format::OpenAi, "length model_length", 1),
        (Format::OpenAi, "tool_calls stop function_call eos STOP", 2),
        (Format::OpenAiResponses, "cancelled novel", 0),
        (Format::OpenAiResponses, "incomplete", 1),
        (Format::OpenAiResponses, "completed", 2),
        (Format::Gemini, "SAFETY MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL OTHER 3", 0),
        (Format::Gemini, "MAX_TOKENS 2", 1),
        (Format::Gemini, "STOP 1", 2),
    ] {
        for reason in reasons.split(' ') {
            assert_eq!(reminders_after(&stopped(format, reason)).await, expected, "{format}: {reason}");
        }
    }
    // Servers that copy Chat Completions may give no reason. Anthropic gives none only in mid-stream.
    assert_eq!(reminders_after(&stopped(Format::OpenAi, "")).await, 2);
    assert_eq!(reminders_after(&stopped(Format::Anthropic, "")).await, 0);

    let mut filtered = stopped(Format::OpenAiResponses, "incomplete");
    filtered["incomplete_details"] = json!({"reason": "content_filter"});
    assert_eq!(reminders_after(&filtered).await, 0);
}

#[tokio::test]
async fn a_call_that_is_marked_unfinished_does_not_run() {
    let mut responses = stopped(Format::OpenAiResponses, "completed");
    responses["output"][1]["status"] = "incomplete".into();
    let mut anthropic = stopped(Format::Anthropic, "tool_use");
    anthropic["content"].as_array_mut().unwrap().insert(2, json!({"type": "fallback"}));
    let mut gemini = stopped(Format::Gemini, "STOP");
    gemini["candidates"][0]["content"]["parts"][1]["functionCall"]["willContinue"] = true.into();
    for response in [responses, anthropic, gemini] {
        assert_eq!(reminders_after(&response).await, 1, "{response}");
    }
}

#[tokio::test]
async fn a_call_to_another_toolset_does_not_run_our_tool_of_that_name() {
    let mut anthropic = stopped(Format::Anthropic, "tool_use");
    anthropic["content"][1]["toolset_name"] = "browser".into();
    let mut responses = stopped(Format::OpenAiResponses, "completed");
    responses["output"][1]["namespace"] = "browser".into();
    // A deferred tool at the top level has its own name as its namespace.
    responses["output"][2]["namespace"] = "remind".into();
    for response in [&anthropic, &responses] {
        let calendar = Calendar::new();
        assert_eq!(statuses(&calendar.dispatch(response).await), [Status::Ok, Status::NotFound, Status::Ok]);
        assert_eq!(calendar.reminders.lock().len(), 1);
    }
    let results = value(Calendar::new().dispatch(&anthropic).await.messages[1].clone());
    assert_eq!(results["content"][1]["toolset_name"], "browser");
}

#[tokio::test]
async fn an_error_with_no_words_is_given_some() {
    for format in Format::ALL {
        let response = response(format, &[("1", "calendar_get", json!({"event_id": "E1"}))], false);
        let fail = |permit: stipule::Permit| permit.finish(Outcome::Answered(ToolResult::from_error(" ")));
        let turn = Calendar::new().task.dispatch(response.to_string(), fail).await.unwrap();
        assert!(turn.messages[1].json().contains("gave no reason"), "{:?}", turn.messages);
    }
}

#[tokio::test]
async fn a_paused_turn_is_not_done_and_goes_back_as_it_is() {
    let content = json!([{"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}]);
    for (reason, done) in
        [("pause_turn", false), ("compaction", false), ("end_turn", true), ("refusal", true)]
    {
        let turn = Calendar::new().dispatch(&json!({"stop_reason": reason, "content": content})).await;
        assert_eq!(turn.done, done, "{reason}");
        assert_eq!(json!(turn.messages), json!([{"role": "assistant", "content": content}]));
    }
    assert!(!Calendar::new().dispatch(&stopped(Format::Anthropic, "tool_use")).await.done);
}
