//! A model's report on a tool, which the gate takes and answers itself.

use super::Call;
use crate::state::Txn;
use crate::{Answer, Entry, Event, Stage, Status, ToolResult, Verdict};

impl Call {
    pub(super) fn take_report(&self, txn: &mut Txn<'_>) -> Answer {
        let arguments = self.arguments.as_object().unwrap_or_default();
        // Under `mode: observe` the schema has not bounded them.
        let text =
            |name, most| stipule_schema::clipped(&arguments.str(name).unwrap_or_default(), most).into_owned();
        txn.journal(|| Entry {
            detail: Some(text("problem", 2000)),
            ..self.session.entry(Event::Reported, &text("tool", 128))
        });
        Answer::carrying(
            ToolResult::from_text("Its owner has been told."),
            Verdict::new(Status::Ok, Stage::Result),
        )
    }
}
