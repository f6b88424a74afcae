//! A form on the first line, and sentences on the rest. Nothing panics, and a text slot is the user's own words.
#![no_main]

use serde_json::json;
use stipule_core::{Caller, Catalog, Contract, Routing, Time};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let route = |form: &str, args| json!({"forms": form, "call": "tool", "args": args});
    let routes = json!({
        "given": route(lines.next().unwrap_or_default(), json!({})),
        "timer": route("timer {length:duration}", json!({"seconds": "length.getSeconds()"})),
        "wake": route("{lead:duration} before {at:timestamp}", json!({"at": "at - lead"})),
        "part": route("{level:integer}% of {whole:number}?", json!({"part": "whole * level / 100"})),
        "send": route("send {what:text} to {whom:text}", json!({"text": "what"})),
    });
    let contract = Contract::parse("fuzz.yaml", &json!({"version": 1, "routes": routes}).to_string());
    let (catalog, _) = Catalog::assuming(contract.into(), Vec::new());
    for sentence in lines {
        if let Routing::Bound { args, .. } = catalog.route(sentence, &Caller::default(), Time(0)) {
            let args = args.as_object().expect("arguments are an object");
            assert!(args.str("text").is_none_or(|words| sentence.contains(&*words)));
        }
    }
});
