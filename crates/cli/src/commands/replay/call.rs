//! Judges one call whose end is already known.

use stipule::{Answer, Outcome, Request, Stage, Status, Step, Task, ToolResult, Verdict};

/// The verdict, and whether the recorded result is an error. That result counts even if the call is refused, since it did happen.
pub async fn judge(task: &Task, request: &Request<'_>, result: Option<ToolResult>) -> (Verdict, bool) {
    let has_result = result.is_some();
    // With no result on record, nothing is known to have happened.
    let outcome = result.map_or(Outcome::Suspended, Outcome::Answered);
    let verdict = settle(begin(task, request).await, &outcome).await;
    let ran = match (verdict.is_refusal(), has_result) {
        (true, true) => match task.assume(request).await {
            Ok(step) => settle(step, &outcome).await.status,
            Err(_) => Status::ToolError,
        },
        _ => verdict.status,
    };
    (verdict, has_result && ran.is_error())
}

/// Decides a call. A read that would look into an unknown write is not sent, and shows nothing.
pub async fn begin(task: &Task, request: &Request<'_>) -> Step {
    let mut step = match task.begin(request).await {
        Ok(step) => step,
        Err(unknown) => Step::Answer(Answer::saying(request.tool, unknown.verdict())),
    };
    loop {
        step = match step {
            Step::Run(permit) if permit.is_inquiry() => {
                permit.finish(Outcome::Lost("it was not recorded".to_owned())).await
            }
            step => return step,
        };
    }
}

/// Ends the call, and each retry of it, with `outcome`.
pub async fn settle(mut step: Step, outcome: &Outcome) -> Verdict {
    loop {
        step = match step {
            Step::Answer(answer) => return verdict_of(answer),
            Step::Run(permit) => permit.finish(outcome.clone()).await,
        };
    }
}

pub fn verdict_of(answer: Answer) -> Verdict {
    let status = answer.status();
    answer.verdict.map_or_else(|| Verdict::new(status, Stage::Result), |verdict| *verdict)
}
