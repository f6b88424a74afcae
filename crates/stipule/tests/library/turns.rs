use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};
use stipule::{Format, Outcome, ResponseError, Status, ToolResult};

use crate::calendar::{Calendar, response, statuses, value};

fn read(id: &str) -> (&str, &str, Value) {
    (id, "calendar_get", json!({"event_id": "E1"}))
}

fn remind(id: &str, minutes: u32) -> (&str, &str, Value) {
    (id, "remind", json!({"event_id": "E1", "minutes": minutes}))
}

#[tokio::test]
async fn a_write_is_judged_after_the_read_before_it() {
    for format in Format::ALL {
        let (calendar, both) = (Calendar::new(), response(format, &[read("1"), remind("2", 5)], false));
        calendar.is_down.store(true, Relaxed);
        assert_eq!(
            statuses(&calendar.dispatch(&both).await),
            [Status::Unavailable, Status::FailedPrecondition]
        );
        calendar.is_down.store(false, Relaxed);
        assert_eq!(statuses(&calendar.dispatch(&both).await), [Status::Ok, Status::Ok]);
        assert_eq!(statuses(&calendar.dispatch(&both).await), [Status::Ok, Status::AlreadyDone]);
        assert_eq!(calendar.reminders.lock().len(), 1);
    }
}

#[tokio::test]
async fn each_format_gets_its_own_message_and_results_back() {
    let event = r#"{"id":"E1","start":"2030-03-01T09:00:00Z"}"#;
    let results = [
        json!({"role": "tool", "tool_call_id": "1", "content": event}),
        json!({"type": "function_call_output", "call_id": "1", "output": event}),
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": event, "is_error": false}]}),
        json!({"role": "user", "parts": [{"functionResponse": {"id": "1", "name": "calendar_get", "response": {"output": event}}}]}),
    ];
    for (format, result) in Format::ALL.into_iter().zip(results) {
        let response = response(format, &[read("1")], false);
        let own = match format {
            Format::OpenAi => response["choices"][0]["message"].clone(),
            Format::OpenAiResponses => response["output"][0].clone(),
            Format::Anthropic => json!({"role": "assistant", "content": response["content"]}),
            Format::Gemini => response["candidates"][0]["content"].clone(),
        };
        assert_eq!(json!(Calendar::new().dispatch(&response).await.messages), json!([own, result]));
    }
}

#[tokio::test]
async fn a_call_that_was_cut_off_does_not_run_even_if_it_parses() {
    for format in Format::ALL {
        let calendar = Calendar::new();
        let turn = calendar.dispatch(&response(format, &[read("1"), remind("2", 3)], true)).await;
        assert_eq!(statuses(&turn), [Status::Ok, Status::InvalidArgument]);
        assert!(
            turn.calls[1].answer.result.text().contains("cut off") && calendar.reminders.lock().is_empty()
        );
    }
    let broken = response(Format::OpenAi, &[("1", "calendar_get", json!(r#"{"event_id": "E"#))], false);
    let turn = Calendar::new().dispatch(&broken).await;
    assert_eq!(statuses(&turn), [Status::InvalidArgument]);
    assert_eq!(value(turn.messages[0].clone())["tool_calls"][0]["function"]["arguments"], "{}");
}

#[tokio::test]
async fn a_repeated_id_is_one_call_if_it_says_the_same_and_gets_a_new_id_if_not() {
    for format in Format::ALL {
        let calendar = Calendar::new();
        let turn =
            calendar.dispatch(&response(format, &[read("x"), remind("x", 5), remind("x", 5)], false)).await;
        assert_eq!((statuses(&turn), calendar.reminders.lock().len()), (vec![Status::Ok; 2], 1));
        let messages = json!(turn.messages).to_string();
        for call in &turn.calls {
            assert_eq!(messages.matches(&json!(call.id).to_string()).count(), 2, "{messages}");
        }
    }
}

#[tokio::test]
async fn the_nulls_that_strict_mode_forces_are_taken_out_only_where_it_forced_them() {
    let arguments = json!({"event_id": "E1", "minutes": 5, "loud": null, "repeat_of": null});
    for (format, status) in [(Format::OpenAi, Status::Ok), (Format::Anthropic, Status::InvalidArgument)] {
        let calls = [read("1"), ("2", "remind", arguments.clone())];
        assert_eq!(statuses(&Calendar::new().dispatch(&response(format, &calls, false)).await)[1], status);
    }
}

#[tokio::test]
async fn a_final_answer_has_no_calls_and_anything_else_is_an_error() {
    let calendar = Calendar::new();
    let turn = calendar
        .dispatch(
            &json!({"choices": [{"message": {"role": "assistant", "content": "Done.", "tool_calls": []}}]}),
        )
        .await;
    assert_eq!(
        (&*turn.text, json!(turn.messages)),
        ("Done.", json!([{"role": "assistant", "content": "Done."}]))
    );

    let dispatch = async |json: &str| {
        calendar.task.dispatch(json, |permit| calendar.functions.run(permit)).await.unwrap_err()
    };
    assert!(matches!(dispatch(r#"{"error": {"message": "overloaded"}}"#).await, ResponseError::Unrecognized));
    let malformed = dispatch(r#"{"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}"#).await;
    assert!(malformed.to_string().contains("MALFORMED_FUNCTION_CALL"));
}

#[tokio::test]
async fn an_image_is_passed_where_the_api_takes_one_and_named_where_not() {
    let blocks = json!([{"type": "image", "mimeType": "image/png", "data": "AAAA"}]);
    let result = ToolResult(stipule::Object::new().with("content", stipule::Raw::of(&blocks)));
    for (format, expected) in Format::ALL.into_iter().zip([
        "cannot be shown",
        "data:image/png;base64,AAAA",
        "AAAA",
        "cannot be shown",
    ]) {
        let (task, response) = (Calendar::new().task, response(format, &[read("1")], false).to_string());
        let turn =
            task.dispatch(response, |permit| permit.finish(Outcome::Answered(result.clone()))).await.unwrap();
        assert!(turn.messages[1].json().contains(expected), "{:?}", turn.messages);
    }
}

#[tokio::test]
async fn a_response_that_is_dispatched_twice_runs_its_writes_once() {
    let contract =
        "version: 1\nsupplied: [order]\ntools: {refund: {effect: write, changes: {order: args.id}}}";
    let gate =
        stipule::Gate::builder(stipule::Contract::parse("", contract), stipule::Store::memory()).build();
    let tool = json!({"name": "refund", "inputSchema": {"properties": {"id": {}, "amount": {}}}});
    gate.define(&[stipule::ServerTools::new("shop", vec![stipule::Definition::new(tool).unwrap()])]).unwrap();
    let call = |(id, amount)| json!({"type": "tool_use", "id": id, "name": "refund", "input": {"id": 1, "amount": amount}});
    let calls = [("a", 20), ("b", 5), ("c", 20)].map(call);
    let response = json!({"stop_reason": "tool_use", "content": calls});

    let task = gate.new_task();
    for expected in [Status::Ok, Status::AlreadyDone] {
        let run = |permit: stipule::Permit| {
            permit.finish(stipule::Outcome::Answered(stipule::ToolResult::from_text("done")))
        };
        let turn = task.dispatch(response.to_string(), run).await.unwrap();
        assert_eq!(Vec::from_iter(turn.calls.iter().map(|call| call.answer.status())), [expected; 3]);
    }
}
