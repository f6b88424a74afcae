//! A limit that is never passed: each request first sets aside the most that it could cost.

use std::iter::Sum;
use std::ops::{Add, Sub};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::file::{Budget, Price};
use crate::trace::Usage;

/// What a provider adds to a request that has tools, at most.
const HIDDEN_PROMPT: u64 = 1_000;

/// Tokens, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Of input and output.
    pub tokens: u64,
    /// Zero for a model with no price.
    pub money: f64,
}

impl Price {
    pub(crate) fn of(&self, usage: Usage) -> Cost {
        let Usage { input, cache_read, cache_write, output, .. } = usage;
        let parts = [
            (input.saturating_sub(cache_read.saturating_add(cache_write)), self.input),
            (cache_read, self.cache_read.unwrap_or(self.input)),
            (cache_write, self.cache_write.unwrap_or(self.input)),
            (output, self.output),
        ];
        Cost {
            tokens: input.saturating_add(output),
            money: parts.iter().map(|(tokens, price)| *tokens as f64 * price / 1e6).sum(),
        }
    }

    /// No tokenizer makes more than one token of a byte.
    pub(crate) fn at_most(&self, request_bytes: usize, max_tokens: u32) -> Cost {
        let dearest = [self.cache_read, self.cache_write].into_iter().flatten().fold(self.input, f64::max);
        let usage = Usage {
            input: request_bytes as u64 + HIDDEN_PROMPT,
            output: max_tokens.into(),
            ..Usage::default()
        };
        Self { input: dearest, ..*self }.of(usage)
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(other.tokens), money: self.money + other.money }
    }
}

impl Sub for Cost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_sub(other.tokens), money: (self.money - other.money).max(0.0) }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

impl Budget {
    pub(crate) fn covers(&self, cost: Cost) -> bool {
        self.tokens.is_none_or(|limit| cost.tokens <= limit)
            && self.money.is_none_or(|limit| cost.money <= limit)
    }
}

pub(crate) struct Purse {
    budget: Budget,
    /// What has been spent, and what requests in flight have set aside.
    state: Mutex<(Cost, Cost)>,
    /// Held while waiting, so that a large request is not overtaken for ever by small ones.
    queue: tokio::sync::Mutex<()>,
    settled: Notify,
}

impl Purse {
    pub fn new(budget: Budget, spent: Cost) -> Self {
        Self {
            budget,
            state: Mutex::new((spent, Cost::default())),
            queue: tokio::sync::Mutex::new(()),
            settled: Notify::new(),
        }
    }

    pub fn spent(&self) -> Cost {
        self.state.lock().0
    }

    /// Sets `most` aside, waiting for other requests to end if that may make room. False if nothing can.
    pub async fn reserve(&self, most: Cost) -> bool {
        let _turn = self.queue.lock().await;
        loop {
            let settled = self.settled.notified();
            {
                let (spent, reserved) = &mut *self.state.lock();
                if self.budget.covers(*spent + *reserved + most) {
                    *reserved = *reserved + most;
                    return true;
                }
                if reserved.tokens == 0 {
                    return false;
                }
            }
            settled.await;
        }
    }

    pub fn settle(&self, most: Cost, actual: Cost) {
        let (spent, reserved) = &mut *self.state.lock();
        (*spent, *reserved) = (*spent + actual, *reserved - most);
        self.settled.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn requests_that_overlap_never_pass_the_budget_and_use_most_of_it() {
        for seed in 0..50 {
            let purse = Purse::new(Budget { tokens: Some(1_000), money: None }, Cost::default());
            let spender = async |lane: u64| {
                let mut rng = fastrand::Rng::with_seed(seed * 8 + lane);
                let tokens = |tokens| Cost { tokens, money: 0.0 };
                while purse.reserve(tokens(100)).await {
                    for _ in 0..rng.u8(..4) {
                        tokio::task::yield_now().await;
                    }
                    purse.settle(tokens(100), tokens(rng.u64(1..=100)));
                }
            };
            futures_util::future::join_all((0..8).map(spender)).await;
            assert!((901..=1_000).contains(&purse.spent().tokens), "seed {seed}");
        }
    }
}
