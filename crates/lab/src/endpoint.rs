//! A model's endpoint: paced, paid for within the budget, and tried again when it falters.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Url, redirect};
use serde_json::Value;
use stipule::Raw;
use stipule_core::contract::expand;
use tokio::time::{Instant, sleep_until};

use crate::Cost;
use crate::file::{Api, Arm};
use crate::runner::{Halt, Session, Stop};
use crate::trace::{Trace, Turn};
use crate::wire::is_providers_failure;

const ATTEMPTS: u32 = 6;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);
const REQUEST_PATIENCE: Duration = Duration::from_secs(20 * 60);

pub(crate) struct Endpoint<'a> {
    pub arm: &'a Arm,
    client: Client,
    url: Url,
    key: Option<String>,
    /// When the next request may go. A rate limit holds back all of the arm's runs.
    next: Mutex<Instant>,
}

/// Why a request gave no turn.
struct Falter {
    reason: String,
    may_be_billed: bool,
    remedy: Remedy,
}

enum Remedy {
    Retry(Option<Duration>),
    /// This conversation is refused. Others may not be.
    SkipRun,
    StopAll,
}

impl<'a> Endpoint<'a> {
    pub fn new(arm: &'a Arm) -> Result<Self> {
        let [home, path, usual_key] = arm.api.home();
        let variable = |name: &str| std::env::var(name).ok();
        let base = expand(arm.url.as_deref().unwrap_or(home), variable)
            .map_err(|name| anyhow!("the environment has no `{name}`"))?;
        let url = Url::parse(&format!("{}{path}", base.trim_end_matches('/'))).context("`url`")?;
        // A provider's key is never sent to another address unless the experiment says so.
        let key_from = arm.key_from.as_deref().or(arm.url.is_none().then_some(usual_key));
        let key = key_from
            .map(|name| variable(name).with_context(|| format!("the environment has no `{name}`")))
            .transpose()?;
        let key = key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());

        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if arm.api == Api::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        if let Some(key) = &key {
            let (name, value) = if arm.api == Api::Anthropic {
                ("x-api-key".parse()?, key.clone())
            } else {
                (AUTHORIZATION, format!("Bearer {key}"))
            };
            headers.insert(name, value.parse().context("the key cannot go in a header")?);
        }
        let client = Client::builder()
            .default_headers(headers)
            .redirect(redirect::Policy::none())
            .timeout(REQUEST_PATIENCE)
            .build()?;
        Ok(Self { arm, client, url, key, next: Mutex::new(Instant::now()) })
    }

    /// Gets one turn, with no text or calls filled in yet, and charges `trace` for it.
    pub async fn ask(&self, session: &Session<'_>, trace: &mut Trace, request: Raw) -> Result<Turn, Stop> {
        let price = self.arm.price.unwrap_or_default();
        let (most, mut attempt) = (price.at_most(request.json().len(), self.arm.max_tokens), 0);
        loop {
            session.stop.run_until_cancelled(self.take_turn()).await.ok_or(Halt::Interrupted)?;
            if !session
                .stop
                .run_until_cancelled(session.purse.reserve(most))
                .await
                .ok_or(Halt::Interrupted)?
            {
                return Err(Halt::OutOfBudget.into());
            }
            // Stored first, so that a request which a crash cuts off still counts.
            let before = trace.spent;
            trace.spent = before + most;
            let sent = match session.archive.save(trace) {
                Ok(()) => Ok(self.send(&request).await),
                Err(error) => Err(error),
            };
            let cost = match &sent {
                Ok(Ok(turn)) => turn.usage.map_or(most, |usage| price.of(usage)),
                Ok(Err(falter)) if falter.may_be_billed => most,
                _ => Cost::default(),
            };
            session.purse.settle(most, cost);
            trace.spent = before + cost;

            let Falter { reason, remedy, .. } = match sent? {
                Ok(turn) => return Ok(turn),
                Err(falter) => falter,
            };
            attempt += 1;
            match remedy {
                Remedy::Retry(wait) if attempt < ATTEMPTS => {
                    self.hold_back(wait.unwrap_or(FIRST_BACKOFF * (1 << (attempt - 1))))
                }
                Remedy::Retry(_) | Remedy::SkipRun => return Err(Stop::Run(reason)),
                Remedy::StopAll => return Err(Halt::Failed(reason).into()),
            }
        }
    }

    async fn take_turn(&self) {
        let gap = self.arm.requests_per_minute.map_or(Duration::ZERO, |rate| Duration::from_secs(60) / rate);
        loop {
            let next = {
                let mut next = self.next.lock();
                if *next <= Instant::now() {
                    *next = Instant::now() + gap;
                    return;
                }
                *next
            };
            sleep_until(next).await;
        }
    }

    fn hold_back(&self, wait: Duration) {
        let mut next = self.next.lock();
        *next = (*next).max(Instant::now() + wait.min(LONGEST_WAIT));
    }

    async fn send(&self, request: &Raw) -> Result<Turn, Falter> {
        let broken = |error: reqwest::Error| Falter {
            may_be_billed: !error.is_connect(),
            reason: format!("{:#}", anyhow::Error::from(error.without_url())),
            remedy: Remedy::Retry(None),
        };
        let response =
            self.client.post(self.url.clone()).body(request.to_string()).send().await.map_err(broken)?;
        let wait = response.headers().get(RETRY_AFTER).and_then(|wait| read_wait(wait.to_str().ok()?));
        let (status, body) = (response.status(), response.text().await.map_err(broken)?);
        let parsed = serde_json::from_str::<Value>(&body).ok().filter(|value| !is_providers_failure(value));
        if let Some(value) = parsed.filter(|_| status.is_success()) {
            let (thinking, usage) = (self.arm.api.thinking(&value), self.arm.api.usage(&value));
            return Ok(Turn {
                response: Raw::stored(body.trim().to_owned()),
                thinking,
                text: String::new(),
                calls: Vec::new(),
                usage,
            });
        }
        let remedy = match status.as_u16() {
            400 | 413 | 422 => Remedy::SkipRun,
            200..300 | 408 | 409 | 429 | 500.. => Remedy::Retry(wait),
            _ => Remedy::StopAll,
        };
        // Providers quote a key that they refuse.
        let body = self.key.iter().fold(body, |body, key| body.replace(key, "[the key]"));
        let reason = format!("the provider answered {status}: {}", stipule_schema::clipped(body.trim(), 400));
        Err(Falter { reason, may_be_billed: status.is_success(), remedy })
    }
}

/// `Retry-After` is seconds or a date.
fn read_wait(text: &str) -> Option<Duration> {
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(std::time::SystemTime::now()).ok();
    text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until)
}
