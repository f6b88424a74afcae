//! Whose call it is, and in which task.

use std::borrow::Cow;
use std::sync::Arc;

use stipule::{Caller, Task, TaskId};
use stipule_json::Object;
use stipule_mcp::RpcError;

use crate::Gateway;

const MAX_IDENTIFIER: usize = 512;

/// Where clients put the id of a conversation, the surest first. Each is a path into `_meta`.
const CONVERSATION_IDS: [(&str, Option<&str>); 5] = [
    ("x-codex-turn-metadata", Some("session_id")),
    ("threadId", None),
    ("vscode.conversationId", None),
    ("openai/session", None),
    ("agent-session-id", None),
];

/// What a request's transport says about it.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    /// Who it is from, where there may be several.
    pub caller: Option<Arc<Caller>>,
    pub trace: Option<opentelemetry::Context>,
    pub task: Option<String>,
    pub idempotency_key: Option<String>,
    /// Whether `Mcp-Param-*` headers must mirror the arguments.
    pub mirrors_arguments: bool,
}

impl Origin {
    /// The program's idempotency key, from `_meta` or else from the transport.
    pub fn key(&self, meta: &Object) -> Result<Option<String>, RpcError> {
        Ok(in_meta(meta, "stipule/idempotency-key")?.or_else(|| self.idempotency_key.clone()))
    }
}

impl Gateway {
    pub(crate) fn caller<'a>(&'a self, origin: &'a Origin) -> &'a Arc<Caller> {
        origin.caller.as_ref().unwrap_or(self.unnamed_task.caller())
    }

    /// A task that the HTTP API opened may have outcomes of its own, which every call must then look up.
    pub(crate) fn task_named(&self, caller: &Arc<Caller>, name: String) -> Task {
        let task = self.gate.task(Arc::clone(caller), TaskId::Named(name));
        if task.id().is_fresh() { task.steered() } else { task }
    }

    pub(crate) fn task(&self, meta: &Object, origin: &Origin) -> Result<Cow<'_, Task>, RpcError> {
        let conversation = || {
            CONVERSATION_IDS.iter().find_map(|(key, inner)| match inner {
                Some(inner) => in_meta(&meta.object(key)?, inner).ok()?,
                None => in_meta(meta, key).ok()?,
            })
        };
        let name = in_meta(meta, "stipule/task")?.or_else(|| origin.task.clone()).or_else(conversation);
        Ok(match (name, self.caller(origin)) {
            (Some(name), caller) => Cow::Owned(self.task_named(caller, name)),
            (None, caller) if caller == self.unnamed_task.caller() => Cow::Borrowed(&self.unnamed_task),
            (None, caller) => Cow::Owned(self.gate.task(Arc::clone(caller), self.unnamed_task.id().clone())),
        })
    }
}

/// A task's name or an idempotency key. A wrong one is refused, since ignoring it would drop a guarantee.
pub(crate) fn identifier(text: Option<String>, place: impl std::fmt::Display) -> Result<String, RpcError> {
    text.filter(|text| (1..=MAX_IDENTIFIER).contains(&text.len())).ok_or_else(|| {
        RpcError::invalid_params(format_args!("{place} must be 1 to {MAX_IDENTIFIER} bytes of text"))
    })
}

fn in_meta(meta: &Object, key: &str) -> Result<Option<String>, RpcError> {
    let Some(value) = meta.get(key).filter(|value| !value.is_null()) else { return Ok(None) };
    let text =
        value.as_str().map(Cow::into_owned).or_else(|| value.decode::<f64>().map(|_| value.to_string()));
    identifier(text, format_args!("`_meta[\"{key}\"]`")).map(Some)
}
