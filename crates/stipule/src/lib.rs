//! Enforces the contracts of an agent's tools, outside the model.
//!
//! A [`Gate`] holds a contract and a [`Store`]. A [`Task`] is one conversation. Before each of the
//! model's turns it gives the request's tool fields, and afterwards it takes the whole response:
//!
//! ```
//! use stipule::{Contract, Format, Functions, Gate, Narrowing, Status, Store};
//!
//! /// Send a mail.
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Send {
//!     to: String,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let functions = Functions::default().with("send", |mail: Send| async move { Ok(format!("sent to {}", mail.to)) });
//! let contract = Contract::parse("stipule.yaml", "version: 1\ntools: {send: {effect: write, args: {to: {from: user}}}}");
//! let gate = Gate::builder(contract, Store::memory()).build();
//! gate.define(&[functions.tools()])?;
//!
//! let task = gate.new_task();
//! task.hear("Write to a@example.com.").await?;
//! let request = task.offer_as(Format::Anthropic, Narrowing::Choice).await?.with("model", "…");
//! // Add the messages, and send it. Say that the model makes up an address:
//! let response = r#"{"stop_reason": "tool_use", "content": [
//!     {"type": "tool_use", "id": "1", "name": "send", "input": {"to": "b@example.com"}}]}"#;
//!
//! let turn = task.dispatch(response, |permit| functions.run(permit)).await?;
//! assert_eq!(turn.calls[0].answer.status(), Status::FailedPrecondition);
//! assert_eq!(turn.messages.len(), 2); // The model's message, and one that tells it why.
//! # Ok(()) }
//! ```
//!
//! # Running calls yourself
//!
//! [`Task::begin`] gives either an answer or a [`Permit`] to run the call, and so does [`Permit::finish`]:
//!
//! ```
//! use stipule::{Caller, Contract, Definition, Gate, Outcome, Request, ServerTools, Status, Step, Store, TaskId, ToolResult};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let contract = Contract::parse("stipule.yaml", "version: 1\ntools: {send: {effect: write}}");
//! let tools = Definition::parse_list(r#"[{"name": "send", "inputSchema": {"properties": {"to": {}}}}]"#)?;
//! let gate = Gate::builder(contract, Store::memory()).build();
//! gate.define(&[ServerTools::new("mail", tools)])?;
//! let task = gate.task(Caller::default(), TaskId::Named("chat".into()));
//!
//! for expected in [Status::Ok, Status::AlreadyDone] {
//!     let mut step = task.begin(&Request::new("send", r#"{"to": "a@example.com"}"#)).await?;
//!     let answer = loop {
//!         match step {
//!             Step::Answer(answer) => break answer,
//!             Step::Run(permit) => step = permit.finish(Outcome::Answered(ToolResult::from_text("sent"))).await,
//!         }
//!     };
//!     assert_eq!(answer.status(), expected);
//! }
//! # Ok(()) }
//! ```
//!
//! # Routes, supplied facts and approvals
//!
//! ```
//! use stipule::{Contract, Decided, Functions, Gate, Request, Routing, Status, Store};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Pay {
//!     amount: u32,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let contract = "
//! version: 1
//! supplied: [signed_in]
//! tools:
//!   pay: {effect: irreversible, requires: {signed_in: any}, establishes: {payment: {value: args.amount}}}
//! routes:
//!   pay: {forms: 'pay {sum:integer} euros', call: pay, args: {amount: sum}}";
//! let functions = Functions::default().with("pay", |pay: Pay| async move { Ok(pay.amount) });
//! let gate = Gate::builder(Contract::parse("stipule.yaml", contract), Store::memory()).build();
//! gate.define(&[functions.tools()])?;
//!
//! let task = gate.new_task();
//! task.assert("signed_in", "A1", &true).await?;
//! let Routing::Bound { tool, args, .. } = task.route("Pay twelve euros.") else { panic!() };
//! let request = Request::new(&tool, args.into_text());
//! assert_eq!(task.call(&request, |permit| functions.run(permit)).await.status(), Status::ApprovalRequired);
//!
//! let proposal = &gate.proposals().await?[0];
//! gate.decide(&proposal.id, Decided::Approved, "the user").await??;
//! assert_eq!(task.call(&request, |permit| functions.run(permit)).await.status(), Status::Ok);
//! assert!(task.claims().await?.iter().any(|claim| claim.name == "payment"));
//! # Ok(()) }
//! ```

mod abandoned;
mod clock;
mod driver;
mod functions;
mod gate;
mod gates;
mod inherited;
mod leases;
mod permit;
mod provider;
mod recorder;
mod run;
#[cfg(test)]
mod simulation;
mod store;
mod task;
mod turns;
mod upkeep;
pub mod view;

pub use stipule_core::access::Right;
pub use stipule_core::contract::file::Effect;
pub use stipule_core::contract::{Diagnostic, Diagnostics, UnknownName};
pub use stipule_core::dispatch::Request;
pub use stipule_core::settle::{Failure, Outcome};
pub use stipule_core::state::{DecideError, Decided, Fact, OpenWrite, Proposal, ResolveError};
pub use stipule_core::{
    Answer, Binding, Caller, Catalog, Contract, Definition, Entry, Event, Lock, Plan, Problem, Question,
    Receipt, Routing, ServerTools, Stage, Status, TaskId, Time, ToolResult, UnknownTool, Verdict,
};
pub use stipule_json::{Object, Raw, Text};

pub use self::clock::Clock;
pub use self::functions::{Functions, ToolError};
pub use self::gate::{Gate, GateBuilder};
pub use self::gates::{AllPending, Found, Gates};
pub use self::permit::{Permit, Step};
pub use self::provider::{Export, Format, Narrowing, ResponseError, ToolLoss, Turn, TurnCall};
pub use self::store::{States, Store, StoreError};
pub use self::task::{SteerError, Task};
