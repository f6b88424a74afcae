//! No line of a transcript panics or takes long, and a BOM and a CRLF change nothing.
#![no_main]

#[expect(dead_code, reason = "only the reading is fuzzed")]
#[path = "../../../crates/cli/src/commands/replay/transcript.rs"]
mod transcript;

use transcript::{Line, read};

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let turns = |line: &[u8]| read(line).ok().map(|line| if let Line::Conversation { turns, .. } = line { turns.len() } else { 0 });
    assert_eq!(turns(line), turns(&["\u{feff}".as_bytes(), line, b"\r\n"].concat()));
});
