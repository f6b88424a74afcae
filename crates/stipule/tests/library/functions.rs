use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use stipule::{Answer, Contract, Format, Functions, Gate, Request, Status, Store, Task, ToolError};

use crate::calendar::response;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Ending {
    Well,
    Missing,
    Busy,
    Error,
    Panic,
    Slowly,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Act {
    ending: Ending,
}

struct Rig {
    gate: Gate,
    task: Task,
    functions: Functions,
    runs: Arc<AtomicU32>,
}

impl Rig {
    fn new(entry: &str) -> Self {
        let runs = Arc::new(AtomicU32::new(0));
        let counted = Arc::clone(&runs);
        let functions = Functions::default().with("act", move |Act { ending }| {
            counted.fetch_add(1, Relaxed);
            async move {
                match ending {
                    Ending::Well => {}
                    Ending::Missing => return Err(ToolError::not_found("no such thing").in_field("ending")),
                    Ending::Busy => return Err(ToolError::rate_limited("slow down", Duration::from_secs(2))),
                    Ending::Error => return Err(std::io::Error::other("password=hunter2").into()),
                    Ending::Panic => panic!("hunter2"),
                    Ending::Slowly => tokio::time::sleep(Duration::from_secs(2)).await,
                }
                Ok("done")
            }
        });
        let contract = Contract::parse("c.yaml", &format!("version: 1\ntools: {{act: {entry}}}"));
        let gate = Gate::builder(contract, Store::memory()).build();
        gate.define(&[functions.tools()]).unwrap();
        Self { task: gate.new_task(), gate, functions, runs }
    }

    async fn call(&self, ending: &str) -> Answer {
        let request = Request::new("act", json!({"ending": ending}).to_string());
        self.task.call(&request, |permit| self.functions.run(permit)).await
    }
}

#[tokio::test]
async fn a_typed_error_says_that_nothing_was_done() {
    let rig = Rig::new("{effect: irreversible, approve: false}");
    for _ in 0..2 {
        assert!(rig.call("missing").await.result.text().starts_with("NOT_FOUND: `ending`: no such thing."));
    }
    assert_eq!(rig.runs.load(Relaxed), 2);
}

#[tokio::test]
async fn any_other_failure_is_internal_for_a_read_and_unknown_for_a_write_and_tells_nobody_its_words() {
    for ending in ["error", "panic"] {
        for (effect, status, runs) in [("read", Status::Internal, 2), ("write", Status::OutcomeUnknown, 1)] {
            let rig = Rig::new(&format!("{{effect: {effect}}}"));
            let answers = [rig.call(ending).await, rig.call(ending).await];
            assert_eq!((answers.each_ref().map(Answer::status), rig.runs.load(Relaxed)), ([status; 2], runs));
            assert!(!format!("{answers:?} {:?}", rig.gate.store().journal(0, 10).await).contains("hunter2"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_contracts_retries_and_time_limit_apply() {
    let rig = Rig::new("{effect: read, retries: 2}");
    assert_eq!((rig.call("busy").await.status(), rig.runs.load(Relaxed)), (Status::RateLimited, 3));

    let rig = Rig::new("{effect: write, timeout: 1s}");
    assert_eq!(rig.call("slowly").await.status(), Status::OutcomeUnknown);
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!((rig.call("slowly").await.status(), rig.runs.load(Relaxed)), (Status::AlreadyDone, 1));
    assert_eq!(rig.call("well").await.result.text(), "done");
}

#[tokio::test(start_paused = true)]
async fn reads_in_one_response_run_together_and_writes_in_turn() {
    let calls = ["1", "2", "3"].map(|id| (id, "act", json!({"ending": "slowly"})));
    for (entry, seconds) in [("{effect: read}", 2), ("{effect: write, repeat: allow}", 6)] {
        let (rig, began) = (Rig::new(entry), tokio::time::Instant::now());
        let response = response(Format::OpenAi, &calls, false).to_string();
        rig.task.dispatch(response, |permit| rig.functions.run(permit)).await.unwrap();
        assert_eq!(began.elapsed().as_secs(), seconds, "on the test's own clock");
    }
}
