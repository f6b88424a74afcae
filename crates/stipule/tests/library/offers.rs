use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};
use stipule::{
    Caller, Contract, Definition, Format, Gate, Narrowing, Outcome, Permit, Request, Routing, ServerTools,
    Stage, Status, Store, ToolResult,
};

use crate::calendar::{Calendar, response, statuses, value};

/// The names that a request with these fields lets the model call.
fn callable(format: Format, fields: &Value) -> Vec<String> {
    let names = |list: &Value, at: &str| {
        list.as_array()
            .map(|all| all.iter().map(|one| one.pointer(at).unwrap().as_str().unwrap().to_owned()).collect())
    };
    let choice = &fields["tool_choice"];
    let names = match format {
        Format::OpenAi => names(&choice["allowed_tools"]["tools"], "/function/name")
            .or_else(|| names(&fields["tools"], "/function/name")),
        Format::OpenAiResponses | Format::Anthropic => {
            names(&choice["tools"], "/name").or_else(|| names(&fields["tools"], "/name"))
        }
        Format::Gemini => names(&fields["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"], "")
            .or_else(|| names(&fields["tools"][0]["functionDeclarations"], "/name")),
    };
    names.unwrap()
}

#[tokio::test]
async fn a_failed_read_takes_the_reminder_off_the_offer_and_a_stale_proposal_is_refused() {
    for format in Format::ALL {
        let calendar = Calendar::new();
        let offer = async || value(calendar.task.offer_as(format, Narrowing::Choice).await.unwrap());
        let read = response(format, &[("1", "calendar_get", json!({"event_id": "E1"}))], false);
        assert_eq!(statuses(&calendar.dispatch(&read).await), [Status::Ok]);
        let before = offer().await;
        assert_eq!(callable(format, &before), ["calendar_get", "remind"]);

        calendar.is_down.store(true, Relaxed);
        assert_eq!(statuses(&calendar.dispatch(&read).await), [Status::Unavailable]);
        let after = offer().await;
        assert_eq!(after["tools"], before["tools"], "caches and signatures cover the list");
        if format != Format::Anthropic {
            assert_eq!(callable(format, &after), ["calendar_get"]);
        }
        let listed = value(calendar.task.offer_as(format, Narrowing::List).await.unwrap());
        assert!(!listed.to_string().contains("remind"));

        let stale = response(format, &[("2", "remind", json!({"event_id": "E1", "minutes": 30}))], false);
        let turn = calendar.dispatch(&stale).await;
        assert_eq!(
            (statuses(&turn), turn.calls[0].answer.stage()),
            (vec![Status::FailedPrecondition], Stage::Selection)
        );
        assert!(turn.messages[1].json().contains("Call calendar_get first"), "{:?}", turn.messages);
        assert!(calendar.reminders.lock().is_empty());
    }
}

#[test]
fn a_hidden_tool_and_a_bound_argument_are_never_shown() {
    for format in Format::ALL {
        let shown = json!(Calendar::new().task.export(format).tools).to_string();
        assert!(
            shown.contains("minutes") && !shown.contains("create_reminder") && !shown.contains("due"),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn a_routed_deadline_keeps_its_source_and_its_arithmetic() {
    let Calendar { task, functions, reminders, .. } = Calendar::new();
    let read = task
        .call(&Request::new("calendar.get", r#"{"event_id": "E1"}"#), |permit| functions.run(permit))
        .await;
    let Routing::Bound { tool, args, .. } = task.route("Remind me an hour and a half before E1") else {
        panic!()
    };
    let set = task.call(&Request::new(&tool, args.into_text()), |permit| functions.run(permit)).await;
    assert_eq!(reminders.lock()[0]["due"], "2030-03-01T07:30:00Z");

    let claims = task.claims().await.unwrap();
    let claim = claims.iter().find(|claim| claim.name == "reminder").unwrap();
    assert_eq!(claim.bound, set.verdict.unwrap().bound);
    assert!(claim.bound[0].expression.starts_with("timestamp(event.start) - duration("));
    assert_eq!(claim.bound[0].sources, [("event".to_owned(), read.verdict.unwrap().receipt.unwrap())]);
}

fn gate_of(tools: impl Iterator<Item = Value>, contract: &str) -> Gate {
    let gate = Gate::builder(Contract::parse("c.yaml", contract), Store::memory()).build();
    gate.define(&[ServerTools::new("s", tools.filter_map(Definition::new).collect())]).unwrap();
    gate
}

#[test]
fn anthropics_budget_goes_to_writes_first() {
    let schema = json!({"properties": {"a": {"type": "string"}, "b": {"type": "string"}}});
    let tools = (0..30).map(
        |n| json!({"name": format!("t{n}"), "inputSchema": schema, "annotations": {"readOnlyHint": n < 29}}),
    );
    let export = gate_of(tools, "version: 1").new_task().export(Format::Anthropic);
    let strict: Vec<usize> = (0..30).filter(|&n| value(export.tools[n].clone())["strict"] == true).collect();
    assert_eq!(strict, (0..11).chain([29]).collect::<Vec<_>>());
    assert_eq!(export.losses.len(), 18);
}

#[tokio::test]
async fn names_that_collide_stay_apart_and_an_empty_offer_allows_nothing() {
    let tools = ["a.b", "a_b", "a/b"].into_iter().map(|name| json!({"name": name, "inputSchema": {}}));
    let mut task = gate_of(tools, "version: 1").new_task();
    let names = task.offered_names(Format::OpenAi).await.unwrap();
    assert!(names[0].starts_with("a_b_") && names[1] == "a_b" && names[2] != names[0], "{names:?}");

    assert!(
        task.set_outcomes(&["read_onyl".to_owned()]).await.unwrap_err().to_string().contains("read_only")
    );
    task.set_outcomes(&["read_only".to_owned()]).await.unwrap();
    assert_eq!(value(task.offer_as(Format::OpenAi, Narrowing::Choice).await.unwrap())["tool_choice"], "none");
    assert!(task.offer_as(Format::Gemini, Narrowing::List).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_tool_for_an_apps_interface_is_kept_from_the_model() {
    let tool = |name: &str, visibility: Value| json!({"name": name, "inputSchema": {}, "_meta": {"ui": {"visibility": visibility}}});
    let tools =
        [tool("press", json!(["app"])), tool("show", json!(["model", "app"])), tool("wanted", json!([]))];
    let gate = gate_of(tools.into_iter(), "version: 1\ntools: {wanted: {effect: read, expose: true}}");
    let task = gate.new_task();
    assert_eq!(task.offered_names(Format::OpenAi).await.unwrap(), ["show", "wanted"]);
    assert_eq!(task.export(Format::Anthropic).tools.len(), 2);

    let runs = AtomicUsize::new(0);
    let run = |permit: Permit| {
        runs.fetch_add(1, Relaxed);
        permit.finish(Outcome::Answered(ToolResult::default()))
    };
    let request = Request::new("press", "{}");
    let guessed = response(Format::OpenAi, &[("1", "press", json!({}))], false).to_string();
    assert_eq!(statuses(&task.dispatch(guessed, run).await.unwrap()), [Status::NotFound]);
    assert_eq!(task.call_as(Format::OpenAi, &request, run).await.status(), Status::NotFound);
    assert_eq!(runs.load(Relaxed), 0);

    // The interface's own calls come from the application, or from an MCP host that was listed the tool.
    task.call(&request, run).await;
    assert_eq!(runs.load(Relaxed), 1);
    assert_eq!(gate.catalog().listing(&Caller::default(), gate.now()).len(), 3);
}
