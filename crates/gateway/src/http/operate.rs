//! The operator's part of `/v1`, which the console's buttons use too.

use http::{Method, StatusCode};
use hyper::body::Incoming;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use stipule::view::Item;
use stipule::{Decided, Entry, Receipt};

use super::rest::{Fault, Reply, decode, decode_query, json, read_text};
use super::{Console, Visit, not_found};

const PAGE: usize = 1000;

/// What was found at the server.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Finding {
    /// Whether the write happened.
    done: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JournalQuery {
    #[serde(default)]
    after: u64,
}

/// Up to 1,000 entries of the journal, oldest first.
#[derive(Serialize, JsonSchema)]
pub(super) struct JournalPage {
    /// As `stipule log --json` prints them.
    #[schemars(with = "Vec<Map<String, Value>>")]
    entries: Vec<Entry>,
    /// Give this as `after` to get what follows.
    last: u64,
}

pub(super) async fn answer(
    Visit { gateway, caller }: &Visit,
    console: &Console,
    path: &[&str],
    request: http::Request<Incoming>,
) -> Reply {
    let (gate, (head, body)) = (&gateway.gate, request.into_parts());
    let conflict = |error: &dyn std::fmt::Display| Fault::new(StatusCode::CONFLICT, error);
    let item: Item = match (&head.method, path) {
        (&Method::GET, ["pending"]) => return Ok(json(StatusCode::OK, &gate.pending().await?)),
        (&Method::GET, ["journal"]) => {
            let JournalQuery { after } = decode_query(head.uri.query())?;
            let (numbers, entries): (Vec<u64>, _) =
                gate.store().journal(after, PAGE).await?.into_iter().unzip();
            return Ok(json(
                StatusCode::OK,
                &JournalPage { entries, last: numbers.last().copied().unwrap_or(after) },
            ));
        }
        (&Method::POST, ["proposals", id, word @ ("approve" | "deny")]) => {
            let decision = if *word == "approve" { Decided::Approved } else { Decided::Denied };
            let gates = console.gates(gate).await?;
            gates.decide(id, decision, &caller.id).await?.map_err(|error| conflict(&error))?.into()
        }
        (&Method::POST, ["writes", receipt, "resolve"]) => {
            let Finding { done } = decode(&read_text(body).await?)?;
            let gates = console.gates(gate).await?;
            gates
                .resolve(&Receipt((*receipt).to_owned()), done, &caller.id)
                .await?
                .map_err(|error| conflict(&error))?
                .into()
        }
        _ => return Err(not_found()),
    };
    Ok(json(StatusCode::OK, &item))
}
