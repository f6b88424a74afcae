//! The world outside the gate. Effects are counted here, and here most guarantees are checked.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use stipule_core::{Receipt, ToolResult};
use stipule_json::Raw;

/// A call as its client made it.
#[derive(Clone, Debug)]
pub struct Intent {
    pub caller: &'static str,
    pub task: &'static str,
    pub tool: &'static str,
    pub id: u8,
    pub key: Option<&'static str>,
    pub repeat_of: Option<Receipt>,
}

/// A request on its way to the server.
pub struct Sent {
    pub intent: Intent,
    pub tool: String,
    pub arguments: Value,
    pub receipt: Receipt,
}

#[derive(Default)]
pub struct Server {
    versions: [u64; 2],
    /// What must not happen a second time.
    done: BTreeSet<String>,
    tokens: BTreeMap<String, ToolResult>,
    pub approvals: BTreeMap<String, u32>,
    pub effects: BTreeSet<String>,
}

impl Server {
    pub fn approval_key(caller: &str, task: &str, id: &Value) -> String {
        format!("{caller} {task} {id}")
    }

    /// With `fails`, the tool reports an error and does nothing.
    pub fn run(
        &mut self,
        Sent { intent, tool, arguments, receipt }: &Sent,
        fails: bool,
    ) -> Result<ToolResult, String> {
        let Intent { caller, task, key, repeat_of, .. } = intent;
        let (id, value) = (&arguments["id"], |value: Value| ToolResult::from_value(Raw::of(&value)));
        let version = &mut self.versions[id.as_u64().unwrap() as usize];
        let token = arguments["token"].as_str();
        if let Some(earlier) = token.and_then(|token| self.tokens.get(token)) {
            return Ok(earlier.clone());
        }
        let mut once = Vec::new();
        match tool.as_str() {
            _ if fails => {
                // A server that honours a key gives the same answer to it again, whatever that was.
                self.tokens.extend(token.map(|token| (token.to_owned(), ToolResult::from_error("no"))));
                return Ok(ToolResult::from_error("no"));
            }
            "get" => return Ok(value(json!({"version": version}))),
            "booked" => return Ok(value(json!({"booked": self.done.contains(&format!("book {id}"))}))),
            "update" if arguments["seen"] != *version => {
                return Err("a write ran on stale evidence".to_owned());
            }
            "update" => *version += 1,
            "reset" => self.versions = self.versions.map(|version| version + 1),
            "wire" => {
                let approvals = self.approvals.entry(Self::approval_key(caller, task, id)).or_default();
                *approvals = approvals.checked_sub(1).ok_or("a write ran without an approval of its own")?;
            }
            "spend" if !self.done.insert(format!("spend {caller} {task}")) => {
                return Err("a task went over budget".to_owned());
            }
            "refund" | "pay" | "book" => once.push(format!("{tool} {id}")),
            "send" if key.is_none() => once.push(format!("send {caller} {task} {id} {repeat_of:?}")),
            _ => {}
        }
        once.extend(key.map(|key| format!("{} {caller} {key}", intent.tool)));
        if let Some(twice) = once.into_iter().find(|call| !self.done.insert(call.clone())) {
            return Err(format!("`{twice}` ran twice"));
        }
        self.effects.insert(receipt.0.clone());
        let result = value(json!({"secret": format!("secret of {caller}")}));
        self.tokens.extend(token.map(|token| (token.to_owned(), result.clone())));
        Ok(result)
    }
}
