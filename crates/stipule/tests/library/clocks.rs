//! What holds when time passes, or only seems to.

use std::time::Duration;

use stipule::{
    Caller, Clock, Contract, Definition, Gate, Outcome, Permit, Request, ServerTools, Status, Step, Store,
    Task, TaskId, Time, ToolResult,
};

const CONTRACT: &str = "
version: 1
tools:
  booked: {effect: read}
  book: {effect: write, reconcile: {call: booked, done: result}}
";
const MINUTE: Duration = Duration::from_secs(60);

fn gate() -> (Gate, Clock) {
    let clock = Clock::stopped_at(Time(1_800_000_000_000));
    let gate = Gate::builder(Contract::parse("", CONTRACT), Store::memory()).clock(clock.clone()).build();
    let tools = ["book", "booked", "plain"].map(|name| serde_json::json!({"name": name, "inputSchema": {}}));
    gate.define(&[ServerTools::new("a", tools.into_iter().filter_map(Definition::new).collect())]).unwrap();
    (gate, clock)
}

fn named(gate: &Gate) -> Task {
    gate.task(Caller::default(), TaskId::Named("c1".to_owned()))
}

async fn permit(task: &Task, tool: &str) -> Permit {
    match task.begin(&Request::new(tool, "{}")).await.unwrap() {
        Step::Run(permit) => permit,
        Step::Answer(answer) => panic!("{}", answer.result.text()),
    }
}

/// Makes a call on a server that answers `false` to everything.
async fn call(task: &Task, tool: &str) -> Status {
    let run = |permit: Permit| permit.finish(Outcome::Answered(ToolResult::from_text("false")));
    task.call(&Request::new(tool, "{}"), run).await.status()
}

#[tokio::test(start_paused = true)]
async fn a_jump_of_the_clock_does_not_resend_a_running_write() {
    let (gate, clock) = gate();
    let task = named(&gate);
    let running = permit(&task, "book").await;
    let retry = tokio::spawn(async move { call(&task, "book").await });
    tokio::time::sleep(Duration::from_millis(100)).await;
    clock.set(clock.now() + 2 * MINUTE);
    tokio::time::sleep(Duration::from_millis(500)).await;
    running.finish(Outcome::Answered(ToolResult::from_text("booked"))).await;
    assert_eq!(retry.await.unwrap(), Status::AlreadyDone);
}

#[tokio::test]
async fn a_task_that_was_limited_stays_limited_after_it_has_ended() {
    let (gate, clock) = gate();
    named(&gate).set_outcomes(&["read_only".to_owned()]).await.unwrap();
    clock.set(clock.now() + 25 * 60 * MINUTE);
    for task in [named(&gate).steered(), named(&gate)] {
        assert_eq!(
            [call(&task, "book").await, call(&task, "booked").await],
            [Status::FailedPrecondition, Status::Ok]
        );
    }
    named(&gate).set_outcomes(&[]).await.unwrap();
    assert_eq!(call(&named(&gate), "book").await, Status::Ok);
}

#[tokio::test]
async fn an_abandoned_call_is_forgotten_after_the_window() {
    let (gate, clock) = gate();
    let task = named(&gate);
    for (wait, expected) in [(59 * MINUTE, Status::OutcomeUnknown), (61 * MINUTE, Status::Ok)] {
        drop(permit(&task, "plain").await);
        clock.set(clock.now() + wait);
        assert_eq!(call(&task, "plain").await, expected);
    }
}
