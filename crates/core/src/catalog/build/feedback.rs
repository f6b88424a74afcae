//! `feedback: true`: the one tool that the gate runs itself.

use serde_json::json;

use super::Builder;
use crate::Definition;
use crate::catalog::{FEEDBACK_TOOL, Plan, input_schema};
use crate::contract::Mistake;
use crate::contract::file::{Effect, Tool};

impl Builder<'_> {
    pub(super) fn feedback(&mut self) -> Option<()> {
        if self.catalog.plans.contains_key(FEEDBACK_TOOL) {
            let message = format!("a server already has a tool named `{FEEDBACK_TOOL}`");
            self.mistakes.push(Mistake::new("/feedback", message).in_key());
            return None;
        }
        let text = |description: &str, most: u32| json!({"type": "string", "description": description, "minLength": 1, "maxLength": most});
        let definition = Definition::new(json!({
            "name": FEEDBACK_TOOL,
            "description": "Tell a tool's owner that its description is wrong or that its results cannot be right. Then go on with the task.",
            "inputSchema": {
                "type": "object",
                "properties": {"tool": text("The tool's name.", 128), "problem": text("What it said, and what you found.", 2000)},
                "required": ["tool", "problem"],
            },
            "annotations": {"readOnlyHint": true},
        }))?;
        let (schema, before) = (input_schema(&definition).ok()?, self.mistakes.len());
        // An entry under `tools` goes over these, as it does over a server's defaults.
        let usual = Tool { effect: Some(Effect::Read), rate: Some("10/min".to_owned()), ..Tool::default() };
        let usual =
            self.compiler("/feedback".to_owned(), FEEDBACK_TOOL, vec![&schema], Vec::new()).tool(&usual);
        let rules = self.rules(FEEDBACK_TOOL, &schema, Some(&usual));
        self.add(
            Plan::on_schema(FEEDBACK_TOOL, Plan::NO_SERVER, &definition, &schema, rules).ok()?,
            before,
            true,
        );
        Some(())
    }
}
