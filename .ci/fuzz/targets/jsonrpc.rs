//! Our readers agree with serde_json, and a message is forwarded on one line with its meaning.
#![no_main]

use bytes::Bytes;
use serde_json::Value;
use serde_json::value::RawValue;
use stipule_json::{Json, Raw};
use stipule_mcp::Message;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(text) = std::str::from_utf8(bytes) {
        let is_json = serde_json::from_str::<&RawValue>(text).is_ok();
        assert_eq!(Raw::parse(text.into()).is_ok(), is_json);
        if let Ok(tree) = Json::parse(text) {
            assert!(is_json);
            assert_eq!(read(tree.to_string().as_bytes()), read(bytes));
        }
    }
    let bytes = Bytes::copy_from_slice(bytes);
    Message::split_batch(&bytes).and_then(Result::ok).unwrap_or(vec![bytes]).into_iter().for_each(forward);
});

fn read(json: &[u8]) -> Option<Value> {
    serde_json::from_slice(json).ok()
}

fn forward(bytes: Bytes) {
    let parsed = Message::parse(bytes.clone());
    let original = read(&bytes).filter(|_| parsed.is_ok());
    let line = parsed.unwrap_or_else(Message::from).encode();
    assert!(!line.contains(&b'\n') && serde_json::from_slice::<&RawValue>(&line).is_ok());
    assert_eq!(Message::parse(line.clone()).expect("we read what we write").encode(), line);
    if let Some((original, sent)) = original.zip(read(&line)) {
        assert!(["id", "method", "result", "error"].iter().all(|key| original[key] == sent[key]));
        assert!(sent["params"].is_null() || original["params"] == sent["params"]);
    }
}
