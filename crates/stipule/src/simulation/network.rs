//! What happens to a request between a gateway and its server, and to the answer on the way back.

use std::sync::Arc;
use std::time::Duration;

use stipule_json::Raw;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::machine::Life;
use super::server::Delivery;
use super::world::World;
use crate::{Outcome, ToolResult};

/// A server gives up on work whose gateway has been dead this long, as `settle_after` supposes.
const ORPHANS_LAST: Duration = Duration::from_millis(500);

/// A request that its server has yet to finish with.
pub(super) struct Flight {
    pub receipt: Arc<str>,
    sender: Arc<Life>,
    is_awaited: bool,
    since: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Luck {
    Fine,
    NeverSent,
    /// An error that the contract names. Nothing was done.
    Declined,
    /// An error of the tool, of the protocol or of the server, before the work or after it.
    Fails {
        after_work: bool,
    },
    /// The stream breaks at once, and the request is lost or still lands.
    Breaks {
        lands: bool,
    },
    /// The server neither acts nor answers.
    Hangs,
}

impl Luck {
    fn draw(may_hang: bool) -> Self {
        match fastrand::u8(..24) {
            0 => Self::NeverSent,
            1 => Self::Declined,
            2..6 => Self::Fails { after_work: fastrand::bool() },
            6..9 => Self::Breaks { lands: fastrand::bool() },
            9 if may_hang => Self::Hangs,
            _ => Self::Fine,
        }
    }
}

fn delay(may_be_long: bool) -> Duration {
    Duration::from_millis(match fastrand::u8(..16) {
        // It outlasts both a lease and the contract's `timeout`.
        0 if may_be_long => 14_000,
        1 | 2 => fastrand::u64(..2000),
        _ => fastrand::u64(..40),
    })
}

fn unnamed_error() -> Outcome {
    match fastrand::u8(..3) {
        0 => Outcome::Answered(ToolResult::from_error("its result is invalid")),
        1 => Outcome::Rejected("invalid params".to_owned()),
        _ => Outcome::Faulted("internal error".to_owned()),
    }
}

impl World {
    /// Sends a request. The server goes on with it whether or not anyone still waits.
    pub(super) async fn send(self: Arc<Self>, life: Arc<Life>, call: Delivery) -> Outcome {
        life.go_on().await;
        let luck = if self.is_calm() { Luck::Fine } else { Luck::draw(self.has_slow_faults) };
        self.trace(|| format!("sent {} {} to server {}: {luck:?}", call.tool, call.arguments, call.server));
        if luck == Luck::NeverSent {
            return Outcome::unavailable("it is down");
        }
        let (reply, replied) = oneshot::channel();
        let receipt: Arc<str> = call.receipt().into();
        let is_awaited = !matches!(luck, Luck::Breaks { .. });
        let flight = Flight {
            receipt: Arc::clone(&receipt),
            sender: Arc::clone(&life),
            is_awaited,
            since: Instant::now(),
        };
        self.state().in_flight.push(flight);
        tokio::spawn(async move {
            let outcome = self.serve(&life, &call, luck).await;
            self.state().in_flight.retain(|flight| !Arc::ptr_eq(&flight.receipt, &receipt));
            let _ = reply.send(outcome);
        });
        match luck {
            Luck::Breaks { .. } => Outcome::Lost("the stream broke".to_owned()),
            Luck::Hangs => std::future::pending().await,
            _ => replied.await.unwrap(),
        }
    }

    /// Whether a living gateway is waiting for this write's answer, and has not had it for long.
    pub(super) fn is_surely_running(&self, receipt: &str) -> bool {
        // A refusal that was decided just before a resend may be heard just after it.
        let ages = Duration::from_millis(100)..Duration::from_secs(11);
        self.state().in_flight.iter().any(|flight| {
            *flight.receipt == *receipt
                && flight.is_awaited
                && flight.sender.over_for().is_none()
                && ages.contains(&flight.since.elapsed())
        })
    }

    async fn serve(&self, life: &Life, call: &Delivery, luck: Luck) -> Outcome {
        if !self.is_calm() {
            sleep(delay(luck == Luck::Fine && self.has_slow_faults)).await;
        }
        let is_orphan = life.over_for() > Some(ORPHANS_LAST);
        match luck {
            // A server that honours a key gives the same answer to it again.
            Luck::Declined if !self.state().servers.recognises(call) => {
                return Outcome::Answered(ToolResult::from_error("declined"));
            }
            Luck::Fails { after_work: false } | Luck::Breaks { lands: false } | Luck::Hangs => {
                return unnamed_error();
            }
            _ if is_orphan => return unnamed_error(),
            _ => {}
        }
        let result = self.state().servers.run(call);
        self.trace(|| format!("ran {} {}: {result:?}", call.tool, call.arguments));
        let result = result.inspect_err(|violation| self.violate(violation.clone())).unwrap_or_default();
        if !self.is_calm() {
            sleep(delay(false)).await;
        }
        match luck {
            Luck::Fails { .. } => unnamed_error(),
            _ => Outcome::Answered(ToolResult::from_value(Raw::of(&result))),
        }
    }
}
