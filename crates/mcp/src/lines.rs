//! The framing of stdio: one message to a line.

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};

use crate::MAX_MESSAGE_BYTES;

const CHUNK: usize = 64 << 10;

/// One line of input.
#[derive(Debug, PartialEq)]
pub enum Line {
    /// Its bytes.
    Whole(Bytes),
    /// It passed [`MAX_MESSAGE_BYTES`]. The rest of it is skipped.
    TooLong,
}

/// Splits a stream into lines that are not blank.
pub struct Lines<R> {
    reader: R,
    buffer: BytesMut,
    /// How much of `buffer` is known to hold no line break.
    searched: usize,
    skipping: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    /// Lines from `reader`.
    pub fn new(reader: R) -> Self {
        Self { reader, buffer: BytesMut::new(), searched: 0, skipping: false }
    }

    /// The next line, or `None` once the stream ends or breaks. Safe to cancel.
    pub async fn next(&mut self) -> Option<Line> {
        loop {
            if let Some(at) = memchr::memchr(b'\n', self.buffer.get(self.searched..)?) {
                let line = self.buffer.split_to(self.searched + at + 1).freeze();
                // Its line break would turn a message that is cut short in a string into some other fault.
                let line = line.slice_ref(line.trim_ascii_end());
                self.searched = 0;
                if !std::mem::take(&mut self.skipping) && !line.is_empty() {
                    return Some(if line.len() > MAX_MESSAGE_BYTES {
                        Line::TooLong
                    } else {
                        Line::Whole(line)
                    });
                }
                continue;
            }
            if self.skipping || self.buffer.len() > MAX_MESSAGE_BYTES {
                (self.buffer, self.searched) = (BytesMut::new(), 0);
                if !std::mem::replace(&mut self.skipping, true) {
                    return Some(Line::TooLong);
                }
            }
            self.searched = self.buffer.len();
            if self.buffer.capacity() - self.buffer.len() < CHUNK / 4 {
                self.buffer.reserve(CHUNK.max(self.buffer.len()));
            }
            if self.reader.read_buf(&mut self.buffer).await.ok()? == 0 {
                if self.buffer.is_empty() {
                    return None;
                }
                self.buffer.extend_from_slice(b"\n");
            }
        }
    }
}

/// Writes each batch that `poll_batch` fills, one message to a line, until it adds none. Messages
/// that are ready together share a system call.
pub async fn write_lines(
    writer: impl AsyncWrite + Unpin,
    mut poll_batch: impl FnMut(&mut Context<'_>, &mut Vec<Bytes>) -> Poll<usize>,
) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(2 * CHUNK, writer);
    let mut batch = Vec::new();
    while poll_fn(|context| poll_batch(context, &mut batch)).await > 0 {
        for message in batch.drain(..) {
            writer.write_all(&message).await?;
            writer.write_all(b"\n").await?;
        }
        writer.flush().await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn blank_and_endless_lines_are_skipped_and_the_last_needs_no_break() {
        let endless = tokio::io::repeat(b'x').take(2 * MAX_MESSAGE_BYTES as u64 + 100_000);
        let mut lines = Lines::new(b"a\r\n\n \n".chain(endless).chain(&b"\nb"[..]));
        assert_eq!(lines.next().await, Some(Line::Whole("a".into())));
        assert_eq!(lines.next().await, Some(Line::TooLong));
        assert_eq!(lines.next().await, Some(Line::Whole("b".into())));
        assert_eq!(lines.next().await, None);
    }
}
