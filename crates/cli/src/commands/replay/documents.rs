//! Cuts a file into JSON documents: one to a line, or spread over lines as a pretty-printer leaves them.

use std::io::{self, BufRead};

use serde::de::IgnoredAny;

use super::non_finite;

/// One document, and the line that it starts on.
pub struct Document {
    pub line: usize,
    pub bytes: Vec<u8>,
}

/// JSON Lines are streamed. A file whose first line is unfinished JSON is read whole.
pub fn read(mut reader: Box<dyn BufRead>) -> io::Result<Box<dyn Iterator<Item = io::Result<Document>>>> {
    let mut start = Vec::new();
    while unmarked(&start).trim_ascii().is_empty() && reader.read_until(b'\n', &mut start)? > 0 {}
    if is_unfinished(&start) {
        reader.read_to_end(&mut start)?;
        if let Some(documents) = spread_over_lines(&start) {
            return Ok(Box::new(documents.into_iter().map(Ok)));
        }
    }
    let lines = io::Read::chain(io::Cursor::new(start), reader).split(b'\n');
    Ok(Box::new(lines.zip(1..).map(|(bytes, line)| Ok(Document { line, bytes: bytes? }))))
}

/// Without a byte order mark.
fn unmarked(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

fn is_unfinished(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(unmarked(line));
    serde_json::from_str::<IgnoredAny>(&non_finite::quote(&line)).is_err_and(|error| error.is_eof())
}

/// The documents in a file, if it is nothing but valid ones.
fn spread_over_lines(file: &[u8]) -> Option<Vec<Document>> {
    let text = non_finite::quote(std::str::from_utf8(unmarked(file)).ok()?);
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>();
    let mut documents = Vec::new();
    let mut start = 0;
    let mut line = 1;
    while let Some(value) = values.next() {
        value.ok()?;
        let spaced = text.get(start..values.byte_offset())?;
        let (space, document) = spaced.split_at_checked(spaced.len() - spaced.trim_start().len())?;
        line += space.matches('\n').count();
        documents.push(Document { line, bytes: document.into() });
        line += document.matches('\n').count();
        start = values.byte_offset();
    }
    Some(documents)
}
