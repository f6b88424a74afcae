//! However a stream is cut into reads, its lines are those that splitting it whole gives.
#![no_main]

use futures_util::{FutureExt, stream};
use stipule_mcp::{Line, Lines};

libfuzzer_sys::fuzz_target!(|reads: Vec<&[u8]>| {
    let reader = tokio_util::io::StreamReader::new(stream::iter(reads.iter().copied().map(std::io::Result::Ok)));
    let (mut lines, whole) = (Lines::new(reader), reads.concat());
    for expected in whole.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end).filter(|line| !line.is_empty()) {
        assert_eq!(lines.next().now_or_never(), Some(Some(Line::Whole(expected.to_vec().into()))));
    }
    assert_eq!(lines.next().now_or_never(), Some(None));
});
