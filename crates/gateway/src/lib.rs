//! MCP's server side, with a gate between the client and the servers.
//!
//! [`stdio`] and [`http`] only frame messages. `front` brings either era of client to one form of
//! request, and [`Gateway`] answers it: tool calls through the gate, the rest by routing.

mod agreement;
mod call;
mod changes;
mod consent;
mod front;
mod gateway;
pub mod http;
mod instructions;
mod isolation;
mod live;
mod origin;
mod relay;
mod routing;
pub mod stdio;
mod telemetry;
mod tools;
mod waiting;

pub use self::gateway::{Gateway, ServerSpec, Settings, StartError};
pub use self::live::{Live, Successor};
pub use self::relay::{Errand, Next, Relay};
