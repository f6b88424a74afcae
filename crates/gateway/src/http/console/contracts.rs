//! The contracts that a console covers. The queue shows them all, and the other pages show one at a time.

use maud::{Markup, html};
use stipule::{Gate, Gates, States, StoreError};

use super::parts::text;
use crate::http::rest::{Fault, decode_query};

/// The gateway's own gate, and one on each other state in `states`.
pub(super) async fn gates(own: &Gate, states: Option<&States>) -> Result<Gates, StoreError> {
    let Some(states) = states else { return Ok(Gates(vec![own.clone()])) };
    let Gates(mut gates) = states.gates().await?;
    if has_rules(own) || gates.is_empty() {
        gates.retain(|gate| !gate.store().is_same_state(own.store()));
        gates.insert(0, own.clone());
    }
    Ok(Gates(gates))
}

/// A gate on a state that was only found has none.
pub(super) fn has_rules(gate: &Gate) -> bool {
    let catalog = gate.catalog();
    let file = &catalog.contract().file;
    !file.servers.is_empty() || !file.tools.is_empty()
}

/// The contract that a query names, and the rest of the query, which is the page's own.
pub(super) fn split_choice(query: Option<&str>) -> Result<(Option<String>, String), Fault> {
    let mut pairs: Vec<(String, String)> = decode_query(query)?;
    let chosen = pairs.extract_if(.., |(key, _)| key == "contract").last().map(|(_, name)| name);
    Ok((chosen, serde_urlencoded::to_string(pairs).unwrap_or_default()))
}

/// Links to the same tab for each contract.
pub(super) fn chooser(gates: &[Gate], chosen: &Gate, tab: &str) -> Markup {
    html! {
        p.choices aria-label="Contracts" {
            @for store in gates.iter().map(Gate::store) {
                @let query = serde_urlencoded::to_string([("contract", store.name())]).unwrap_or_default();
                a href={"#" (tab) "?" (query)} aria-current=[store.is_same_state(chosen.store()).then_some("true")] {
                    (text(store.name()))
                }
            }
        }
    }
}
