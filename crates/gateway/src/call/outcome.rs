//! What a server's reply, or the lack of one, says about whether the call ran.

use stipule::{Outcome, Status, ToolResult};
use stipule_mcp::{Failure, Reply, code};

/// How a run ended, with the server's own reply if the client may need that instead of the gate's.
pub(super) type Ran = (Outcome, Option<Reply>);

pub(super) fn read_reply(reply: Reply) -> Ran {
    let outcome = match &reply {
        Ok(result) => match result.str("resultType").as_deref() {
            None | Some("complete") if result.get("task").is_none() || result.get("content").is_some() => {
                return (Outcome::Answered(ToolResult(reply.unwrap_or_default())), None);
            }
            Some("input_required") => Outcome::Suspended,
            _ => {
                return (
                    Outcome::Lost("the server answered with a task, which cannot be checked".to_owned()),
                    None,
                );
            }
        },
        // These are for the client to act on, not the model.
        Err(error) if [code::MISSING_CAPABILITY, code::LEGACY_URL_ELICITATION].contains(&error.code()) => {
            Outcome::Suspended
        }
        Err(error) if error.is_rejection() => Outcome::Rejected(error.to_string()),
        Err(error) => Outcome::Faulted(error.to_string()),
    };
    (outcome, Some(reply))
}

pub(super) fn read_failure(failure: Failure) -> Outcome {
    let (status, retry_after) = match &failure {
        Failure::Lost(reason) => return Outcome::Lost(reason.clone()),
        Failure::Failed(_) => return Outcome::Rejected(failure.to_string()),
        Failure::Unreachable { retry_after, .. } => (Status::Unavailable, Some(*retry_after)),
        Failure::Stale => (Status::Unavailable, None),
        Failure::Unauthorized(_) => (Status::PermissionDenied, None),
        Failure::Rejected { status, retry_after } => match status.as_u16() {
            429 => (Status::RateLimited, *retry_after),
            401 | 403 => (Status::PermissionDenied, None),
            _ => (Status::Unavailable, *retry_after),
        },
    };
    Outcome::NotRun { status, reason: failure.to_string(), retry_after }
}
