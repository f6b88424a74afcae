//! Why a model stopped writing, and what that means for the calls that it wrote.

use crate::{Status, Verdict};

/// The reasons with which the four APIs, and servers that copy them, end an output that is whole.
const COMPLETE: [&str; 12] = [
    "complete",
    "completed",
    "end_turn",
    "eos",
    "eos_token",
    "function_call",
    "requires_action",
    "stop",
    "tool-calls",
    "tool_call",
    "tool_calls",
    "tool_use",
];
const CUT_OFF: [&str; 7] = [
    "incomplete",
    "length",
    "max_output_tokens",
    "max_tokens",
    "model_context_window_exceeded",
    "model_length",
    "stop_sequence",
];
const PAUSED: [&str; 2] = ["compaction", "pause_turn"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stop {
    /// The model finished, so its calls run.
    Complete,
    /// A limit ended the last item. Those before it are whole.
    CutOff,
    /// The provider goes on with the turn when it is sent back.
    Paused,
    /// A filter, a fault, or a reason that is not known to be good. No call runs.
    Failed(String),
}

impl Stop {
    pub fn of(reason: &str) -> Self {
        let is_among = |known: &[&str]| known.iter().any(|known| known.eq_ignore_ascii_case(reason));
        if is_among(&COMPLETE) {
            Self::Complete
        } else if is_among(&CUT_OFF) {
            Self::CutOff
        } else if is_among(&PAUSED) {
            Self::Paused
        } else {
            Self::Failed(format!("{reason:.64}"))
        }
    }

    /// Why a call may not run, if it may not. `is_last` is whether the output ends with it.
    pub fn refusal(&self, is_last: bool) -> Option<Verdict> {
        let reason = match self {
            Self::Complete => return None,
            Self::CutOff => return is_last.then(Verdict::cut_off),
            Self::Paused => "Your turn was paused before it ended.".to_owned(),
            Self::Failed(reason) => format!("Your output did not end normally ({reason})."),
        };
        let verdict = Verdict::refusal(Status::InvalidArgument, reason).by(&"stop_reason".into());
        Some(verdict.advising("Call it again if it is still needed."))
    }
}
