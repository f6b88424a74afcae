//! `rate`: a sliding window over a caller's calls.

use std::time::Duration;

use super::{Txn, keys};
use crate::Time;
use crate::contract::rules::Rate;

/// Calls this close together share an entry, which bounds the row at any rate.
const SLOTS: u32 = 60;

/// The time of the latest call in each slot, and how many there were.
type Window = Vec<(Time, u64)>;

fn window(txn: &mut Txn<'_>, key: &str, rate: &Rate) -> Window {
    let mut window: Window = txn.value(key).unwrap_or_default();
    window.retain(|(latest, _)| *latest + rate.period > txn.now);
    window
}

/// How long the caller must wait, if it has used up its calls.
pub(crate) fn wait(txn: &mut Txn<'_>, caller: &str, tool: &str, rate: &Rate) -> Option<Duration> {
    let window = window(txn, &keys::rate(caller, tool), rate);
    let (oldest, _) = window.first()?;
    (window.iter().map(|(_, calls)| calls).sum::<u64>() >= rate.calls)
        .then(|| *oldest + rate.period - txn.now)
}

pub(crate) fn count(txn: &mut Txn<'_>, caller: &str, tool: &str, rate: &Rate) {
    let key = keys::rate(caller, tool);
    let mut window = window(txn, &key, rate);
    let slot = |time: Time| (time - Time(0)).as_nanos() / (rate.period / SLOTS).as_nanos().max(1);
    match window.last_mut() {
        Some((latest, calls)) if slot(*latest) >= slot(txn.now) => {
            (*latest, *calls) = (txn.now.max(*latest), *calls + 1)
        }
        _ => window.push((txn.now, 1)),
    }
    txn.put(key, &window, Some(txn.now + rate.period));
}
