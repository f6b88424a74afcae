//! The console. Its pages are made here, and a small script fetches the one in view with the operator's token.
//!
//! The token travels in a header and never in a cookie, so no other site's request can carry it.

mod changes;
mod contracts;
mod digest;
mod graph;
mod parts;
mod queue;
mod refusals;
mod reports;
mod tasks;

use std::collections::HashMap;

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use maud::html;
use stipule::{Gate, Gates, States, StoreError};

use self::digest::Digest;
use super::not_found;
use super::respond::{self, Response};
use super::rest::{Reply, decode_query};
use crate::Gateway;

const HTML: &str = "text/html; charset=utf-8";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(super) struct Console {
    /// Where to find other contracts. A gateway's own console shows only its own.
    others: Option<States>,
    /// By the name of the contract.
    digests: tokio::sync::Mutex<HashMap<String, Digest>>,
}

/// The files that hold no data, and so need no token.
pub(super) fn file(path: &[&str]) -> Reply {
    let (kind, text) = match path {
        [] | [""] => (HTML, include_str!("console/console.html")),
        ["console.css"] => ("text/css; charset=utf-8", include_str!("console/console.css")),
        ["console.js"] => ("text/javascript; charset=utf-8", include_str!("console/console.js")),
        _ => return Err(not_found()),
    };
    Ok(guarded(kind, text.into()))
}

impl Console {
    pub(super) fn new(others: Option<States>) -> Self {
        Self { others, digests: tokio::sync::Mutex::default() }
    }

    pub(super) async fn gates(&self, own: &Gate) -> Result<Gates, StoreError> {
        contracts::gates(own, self.others.as_ref()).await
    }

    pub(super) async fn page(&self, gateway: &Gateway, name: &str, query: Option<&str>) -> Reply {
        let gates = self.gates(&gateway.gate).await?;
        let queue = queue::Queue::of(&gates).await?;
        let Gates(gates) = &gates;
        let (chosen, query) = contracts::split_choice(query)?;
        let query = Some(&*query);
        let chosen = gates.iter().find(|gate| Some(gate.store().name()) == chosen.as_deref());
        let gate = chosen.or(queue.first_readable()).ok_or_else(not_found)?;
        let catalog = gate.catalog();
        let now = gate.now();
        let mut digests = self.digests.lock().await;
        let digest = digests.entry(gate.store().name().to_owned()).or_default();
        digest.catch_up(gate.store(), now).await?;
        let main = match name {
            "queue" => queue.page(),
            "contract" if self.others.is_some() && !contracts::has_rules(gate) => html! {
                p.quiet { "The state does not hold the contract itself. To see it, run " code { "stipule console -c FILE" } "." }
            },
            "refusals" => refusals::page(digest, decode_query(query)?, now),
            "reports" => reports::page(digest),
            "tasks" => tasks::list(digest),
            "task" => tasks::one(gate, digest, decode_query(query)?).await?,
            "contract" => graph::page(&catalog.contract().file),
            "changes" => changes::page(digest, &catalog),
            _ => return Err(not_found()),
        };
        let tabs = [
            ("queue", "Queue", queue.waiting(), "waiting"),
            ("refusals", "Refusals", refusals::lately(digest, now), "in the last five minutes"),
            ("reports", "Reports", reports::lately(digest, now), "in the last day"),
            ("tasks", "Tasks", 0, ""),
            ("contract", "Contract", 0, ""),
            (
                "changes",
                "Changes",
                catalog.drift().len() + usize::from(digest.failed_reload().is_some()),
                "to look into",
            ),
        ];
        let page = html! {
            nav aria-label="Pages" {
                @for (tab, title, count, counted) in tabs {
                    a id={"tab-" (tab)} href={"#" (tab)} aria-current=[tab.starts_with(name).then_some("page")] {
                        (title)
                        @if count > 0 { span.badge title={(count) " " (counted)} { (count) } }
                    }
                }
            }
            main {
                @if gates.len() > 1 && name != "queue" {
                    (contracts::chooser(gates, gate, if name == "task" { "tasks" } else { name }))
                }
                (main)
            }
        };
        Ok(guarded(HTML, page.into_string().into()))
    }
}

fn guarded(kind: &'static str, body: bytes::Bytes) -> Response {
    let mut response = respond::whole(StatusCode::OK, kind, body);
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "same-origin"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
