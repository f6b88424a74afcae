//! The versions of the contract and its tools that a gateway may be running.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{Catalog, Contract, Definition, ServerTools};

/// Every write is told its own receipt, so that the server's ledger can be held against the gate's word.
const CONTRACT: &str = r#"
version: 1
servers:
  shop:
    command: [shop]
    defaults:
      timeout: 12s
      args: {receipt: {bind: call.id}}
      result:
        errors: [{when: 'text == "declined"', status: FAILED_PRECONDITION}]
tools:
  SEND: {effect: write, window: 100d, SEND_RULES}
  pay: {effect: write, window: 100d, PAY_RULES}
  booked: {effect: read}
  book:
    effect: write
    key: args.id
    reconcile: {call: booked, args: {id: args.id}, done: result.booked, settle_after: 5s}
  get: {effect: read, establishes: {order: {key: args.id}}}
  list: {effect: read, establishes: {order: {each: result.orders, key: item.id}}}
  set_total: {effect: write, repeat: safe, retries: 1, changes: {order: args.order}}
  reset: {effect: write, repeat: allow, changes: {order: all}}
  refund:
    effect: write
    window: 100d
    requires: {order: args.order}
    changes: {order: args.order}
    args: {evidence: {bind: order}}
  refund_first: {calls: refund, args: {order: {bind: '0'}}}
  wire:
    effect: irreversible
    repeat: allow
    requires: {order: args.order}
    changes: {order: args.order}
  notify: {effect: irreversible, repeat: allow}
  spend:
    effect: write
    window: 100d
    establishes: {spent: {value: 1}}
    checks: [{that: 'sum(facts.spent.map(key, facts.spent[key])) < 1', else: Over budget.}]
  spend_freely:
    effect: write
    repeat: allow
    establishes: {spent: {key: '"again"', value: 1}}
    checks: [{that: 'sum(facts.spent.map(key, facts.spent[key])) < 1', else: Over budget.}]
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Release {
    First,
    /// `send` gains the argument `mode`, whose default is what it did before. `pay` is no longer sent again.
    NewArgument,
    /// That default changes.
    NewDefault,
    /// `send` becomes `mail` and its `id` becomes `number`, with and without `was`.
    Renamed,
    RenamedSilently,
    /// `send` gains a `key`.
    Keyed,
}

impl Release {
    const ALL: [Self; 6] =
        [Self::First, Self::NewArgument, Self::NewDefault, Self::Renamed, Self::RenamedSilently, Self::Keyed];

    /// The names of `send` and its `id`.
    pub fn send(self) -> (&'static str, &'static str) {
        match self {
            Self::Renamed | Self::RenamedSilently => ("mail", "number"),
            _ => ("send", "id"),
        }
    }

    /// What `send` does if it is given no `mode`, where it takes one.
    pub fn mode(self) -> Option<&'static str> {
        match self {
            Self::NewArgument => Some("normal"),
            Self::NewDefault => Some("express"),
            _ => None,
        }
    }

    fn contract(self) -> Contract {
        let send_rules = match self {
            Self::Renamed => "was: {name: send}, args: {number: {was: {name: id}}}",
            Self::Keyed => "key: args.id",
            _ => "repeat: once",
        };
        let pay_rules = if self == Self::NewArgument {
            "repeat: once"
        } else {
            "reconcile: resend, args: {token: {bind: call.key}}"
        };
        let text = CONTRACT.replace("SEND_RULES", send_rules).replace("PAY_RULES", pay_rules);
        Contract::parse("", &text.replace("SEND", self.send().0))
    }

    fn tools(self) -> Vec<Definition> {
        let (send, id) = self.send();
        let arguments: [(&str, &[&str]); 13] = [
            (send, &[id, "receipt"]),
            ("pay", &["id", "receipt", "token"]),
            ("book", &["id", "receipt"]),
            ("booked", &["id"]),
            ("get", &["id"]),
            ("list", &[]),
            ("set_total", &["order", "receipt"]),
            ("reset", &["receipt"]),
            ("refund", &["id", "order", "receipt", "evidence"]),
            ("wire", &["order", "receipt"]),
            ("notify", &["order", "receipt"]),
            ("spend_freely", &["id", "receipt"]),
            ("spend", &["id", "receipt"]),
        ];
        let define = |(tool, names): (&str, &[&str])| {
            let mut properties: Value = names.iter().map(|name| (*name, json!({}))).collect();
            if tool == send && self.mode().is_some() {
                properties["mode"] = json!({"default": self.mode()});
            }
            Definition::new(json!({"name": tool, "inputSchema": {"properties": properties}})).unwrap()
        };
        arguments.map(define).into()
    }
}

/// A release, pointed at one of two servers.
#[derive(Clone)]
pub(super) struct Deployment {
    pub release: Release,
    pub server: usize,
    pub catalog: Arc<Catalog>,
}

#[derive(Clone)]
pub(super) struct Deployments(Arc<[Deployment]>);

impl Deployments {
    pub fn compile() -> Self {
        let deploy = |release: Release, server: usize| {
            let (catalog, mistakes) =
                Catalog::compile(release.contract().into(), &[ServerTools::new("shop", release.tools())]);
            mistakes.unwrap();
            Deployment {
                release,
                server,
                catalog: catalog.with_entries(|_| Some(["east", "west"][server])).into(),
            }
        };
        Self(
            [0, 1]
                .into_iter()
                .flat_map(|server| Release::ALL.map(|release| deploy(release, server)))
                .collect(),
        )
    }

    pub fn first(&self) -> Deployment {
        self.0[0].clone()
    }

    /// Mostly one on the first server.
    pub fn any(&self) -> Deployment {
        let choices = if fastrand::u8(..3) == 0 { self.0.len() } else { Release::ALL.len() };
        self.0[fastrand::usize(..choices)].clone()
    }
}
