//! Each line is a sentence, and one that starts with `=` is a form too. Nothing panics, and a text slot is the user's own words.
#![no_main]

use std::sync::LazyLock;

use serde_json::{Value, json};
use stipule_core::{Caller, Catalog, Contract, Routing, Time};

static USUAL: LazyLock<Catalog> = LazyLock::new(|| {
    catalog(json!({
        "timer": route("timer {length:duration}", json!({"seconds": "length.getSeconds()"})),
        "wake": route("{lead:duration} before {at:timestamp}", json!({"at": "at - lead"})),
        "part": route("{level:integer}% of {whole:number}?", json!({"part": "whole * level / 100"})),
        "send": route("send {what:text} to {whom:text}", json!({"text": "what"})),
    }))
});

fn route(form: &str, args: Value) -> Value {
    json!({"forms": form, "call": "tool", "args": args})
}

fn catalog(routes: Value) -> Catalog {
    let contract = Contract::parse("fuzz.yaml", &json!({"version": 1, "routes": routes}).to_string());
    Catalog::assuming(contract.into(), Vec::new()).0
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let form = text.lines().find_map(|line| line.strip_prefix('='));
    let given = form.map(|form| catalog(json!({"given": route(form, json!({}))})));
    for sentence in text.lines() {
        if let Routing::Bound { args, .. } = given.as_ref().unwrap_or(&USUAL).route(sentence, &Caller::default(), Time(0)) {
            let args = args.as_object().expect("arguments are an object");
            assert!(args.str("text").is_none_or(|words| sentence.contains(&*words)));
        }
    }
});
