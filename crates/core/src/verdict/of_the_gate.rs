//! Refusals for what only the code around core can notice.

use std::time::Duration;

use crate::{Receipt, Status, Verdict};

const A_MOMENT: Duration = Duration::from_secs(5);

impl Verdict {
    /// The store cannot be used. `detail` is for the journal.
    pub fn store_is_down(detail: impl ToString) -> Self {
        let verdict = Self::refusal(Status::Unavailable, "The gate cannot use its stored state.");
        Self { detail: Some(detail.to_string()), ..verdict.with_retry_after(A_MOMENT) }
    }

    /// The call has waited too long for its turn.
    pub fn still_waiting() -> Self {
        Self::refusal(Status::Unavailable, "An earlier write that it must follow is still running.")
            .with_retry_after(A_MOMENT)
    }

    /// The call may run twice, and its twin was abandoned unanswered.
    pub fn twin_was_abandoned() -> Self {
        Self::refusal(
            Status::OutcomeUnknown,
            "The same call was sent before and its answer was lost, so it may have happened.",
        )
        .advising("Find out whether it did. If not, send it again and it will run.")
    }

    /// Another caller's write is in the way, of which this one may learn nothing more.
    pub(crate) fn another_caller_may_have_done_it() -> Self {
        Self::refusal(Status::OutcomeUnknown, "Another caller's write that it depends on may or may not have happened.")
            .advising("Do not assume either way. Tell the user that an operator must settle it first; `stipule pending` lists it.")
    }

    /// Names an unknown write, and the command by which a person settles it.
    pub(crate) fn awaiting_resolution(self, receipt: Receipt) -> Self {
        let advice = format!(
            "Do not assume either way. Tell the user, who can find out and then run \
             `stipule resolve {receipt} done`, or the same with `not-done`."
        );
        Self { receipt: Some(receipt), ..self.advising(advice) }
    }

    /// The model's output ended inside the call.
    pub fn cut_off() -> Self {
        Self::refusal(Status::InvalidArgument, "Your output was cut off before its arguments ended.")
            .by(&"cut_off".into())
            .advising("Call it again, with shorter arguments if you can.")
    }
}
