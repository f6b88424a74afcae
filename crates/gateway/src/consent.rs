//! Asks the client's user to approve a call, or to confirm a value, with a form.
//!
//! Nothing is kept between the question and the answer. The call is decided again when it comes
//! back, and an answer counts only if its key names the very question that is then open.

use std::hash::BuildHasher;

use serde_json::json;
use stipule::{Answer, Decided, Proposal, Question, Task};
use stipule_json::{Object, Raw, pointer};
use stipule_mcp::{Peer, Request};

use crate::gateway::Gateway;

const OUR_KEYS: &str = "stipule_";
/// Marks a continuation of ours that has no server's state to carry.
const OUR_STATE: &str = "stipule";
/// A person cannot be said to have seen more than this in a form.
const MAX_MESSAGE: usize = 16 << 10;

/// The answers to our own forms that came with a call.
pub(crate) struct Consents(Object);

impl Consents {
    /// Takes them out, so that the server sees only the answers to its own questions.
    pub fn take_from(params: &mut Object) -> Self {
        let mut ours = Object::new();
        if params.str("requestState").as_deref() == Some(OUR_STATE) {
            params.remove("requestState");
        }
        if let Some(mut responses) = params.object("inputResponses") {
            ours = Object::from_distinct(
                responses
                    .iter()
                    .filter(|(key, _)| key.starts_with(OUR_KEYS))
                    .map(|(key, value)| (key.into(), value.clone())),
            );
            if !ours.is_empty() {
                ours.iter().for_each(|(key, _)| _ = responses.remove(key));
                params.edit("inputResponses", |all| *all = responses);
            }
        }
        Self(ours)
    }
}

/// A question that this client can put to its user.
pub(crate) struct Consent<'a> {
    question: &'a Question,
    key: String,
    message: String,
    field: &'static str,
}

impl<'a> Consent<'a> {
    pub fn for_answer(gateway: &Gateway, answer: &'a Answer, peer: &Peer) -> Option<Self> {
        let question = answer.verdict.as_ref()?.question.as_ref().filter(|_| peer.client.can_show_forms())?;
        let (key, message, field) = match question {
            Question::Approve(_) if !gateway.approve_in_client => return None,
            Question::Approve(proposal) => (proposal.id.clone(), describe(proposal), "approve"),
            Question::Confirm(values) => {
                let lines = values
                    .iter()
                    .map(|(field, value)| format!("\n{}: {}", pointer::dotted(field), Raw::of(value)));
                let message = format!(
                    "The agent wants to use what follows, and it should come from you. Is it right?{}",
                    lines.collect::<String>()
                );
                (
                    format!("{:x}", foldhash::quality::FixedState::default().hash_one(&message)),
                    message,
                    "confirm",
                )
            }
        };
        (message.len() <= MAX_MESSAGE).then(|| Self {
            question,
            key: format!("{OUR_KEYS}{field}_{key}"),
            message,
            field,
        })
    }

    /// Acts on the user's answer, and says whether the call should be decided again. If there is
    /// no answer yet, gives the result that asks for one.
    pub async fn obtain(
        self,
        gateway: &Gateway,
        task: &Task,
        consents: &mut Consents,
        request: &Request,
    ) -> Result<bool, Object> {
        let Some(response) = consents.0.remove(&self.key) else { return Err(self.input_required(request)) };
        let response = response.as_object().unwrap_or_default();
        let said = match (
            response.str("action").as_deref(),
            response.object("content").and_then(|content| content.get(self.field)?.decode()),
        ) {
            (Some("accept"), Some(yes)) => yes,
            (Some("decline"), _) => false,
            // Some clients accept a form by themselves, with nothing in it.
            _ => return Ok(false),
        };
        Ok(match self.question {
            Question::Approve(proposal) => {
                let decision = if said { Decided::Approved } else { Decided::Denied };
                gateway
                    .gate
                    .decide(&proposal.id, decision, "the client's form")
                    .await
                    .is_ok_and(|decided| decided.is_ok())
            }
            Question::Confirm(values) => {
                said && task
                    .confirm(&values.iter().map(|(_, value)| value.as_str()).collect::<Vec<_>>())
                    .await
                    .is_ok()
            }
        })
    }

    fn input_required(&self, request: &Request) -> Object {
        let title = if self.field == "approve" { "Run this call" } else { "Yes, this is right" };
        let form = json!({"type": "object", "properties": {self.field: {"type": "boolean", "title": title}}, "required": [self.field]});
        let question = json!({"method": "elicitation/create", "params": {"message": self.message, "requestedSchema": form}});
        stipule_mcp::input_required(Raw::of(&json!({&self.key: question}))).with(
            "requestState",
            request.params.get("requestState").cloned().unwrap_or_else(|| OUR_STATE.into()),
        )
    }
}

/// Every value is shown as JSON, so that an argument cannot pass for a line of the form.
fn describe(proposal: &Proposal) -> String {
    let mut message = format!("Approve this call of {}?", proposal.tool);
    for (name, value) in proposal.arguments.tree().unwrap_or_default().members() {
        message += &format!("\n  {}: {value}", name.escape_debug());
    }
    for fact in &proposal.evidence {
        let value = fact.value.as_ref().and_then(|value| value.tree().ok()).unwrap_or_default().to_string();
        message += &format!(
            "\nEvidence, from {}: {} {} is {}",
            fact.tool,
            fact.name,
            Raw::of(&fact.key),
            stipule_schema::clipped(&value, 1000)
        );
    }
    message
}
