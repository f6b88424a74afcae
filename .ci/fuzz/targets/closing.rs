//! A schema on the first line, and values on the rest. Closing only narrows, and a refusal always has a reason.
#![no_main]

use serde_json::Value;
use stipule_json::Json;
use stipule_schema::{Repair, Schema, Strictness};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let Some(document) = lines.next().and_then(|line| serde_json::from_str::<Value>(line).ok()) else { return };
    let Ok(closed) = Schema::compile(document.clone(), Strictness::Closed) else { return };
    let has_formats = text.contains("format");
    let original = Schema::compile(document, Strictness::AsWritten);
    let shown = Schema::compile(closed.closed(), Strictness::AsWritten).expect("what a model is shown compiles");
    for mut value in lines.filter_map(|line| Json::parse(line).ok()) {
        let passes = closed.accepts(&value);
        assert_eq!(closed.problems(&value).is_empty(), passes);
        if !has_formats {
            let passed_before = original.as_ref().is_ok_and(|original| original.accepts(&value));
            assert!(passed_before || !(passes || shown.accepts(&value)));
        }
        closed.repair(&mut value, &Repair::OPTIONAL);
        closed.fill_defaults(&mut value);
    }
});
