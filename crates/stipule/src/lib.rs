//! Enforces the contracts of an agent's tools, outside the model.
//!
//! A [`Gate`] holds a contract and a [`Store`]. [`Task::begin`] gives either an answer or a
//! [`Permit`] to run the call, and so does [`Permit::finish`]. How a call is run is up to you:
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

mod clock;
mod driver;
mod gate;
mod permit;
mod store;
mod task;
mod upkeep;

pub use stipule_core::contract::{Diagnostic, Diagnostics};
pub use stipule_core::dispatch::Request;
pub use stipule_core::settle::Outcome;
pub use stipule_core::state::{DecideError, Decided, Fact, OpenWrite, Proposal, ResolveError};
pub use stipule_core::{
    Answer, Caller, Catalog, Contract, Definition, Entry, Event, Lock, Plan, Problem, Question, Receipt,
    ServerTools, Stage, Status, TaskId, Time, ToolResult, UnknownTool, Verdict,
};

pub use self::clock::Clock;
pub use self::gate::{Gate, GateBuilder};
pub use self::permit::{Permit, Step};
pub use self::store::{Store, StoreError};
pub use self::task::Task;
