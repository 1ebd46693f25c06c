//! Splits a large text file into spans of whole lines, which threads search in parallel. Each
//! thread reads for itself, because handing bytes to another processor costs more than searching
//! them.

use std::{
    borrow::Cow,
    io::{self, Read},
    ops::Range,
    sync::{Arc, LazyLock, Weak},
};

use bytes::Bytes;
use tokio::runtime::Handle;

use crate::{Caller, Decoder, Encoding, Error, OpenFile, Result, TextStyle, caller, with_caller};

/// How much is read at once.
pub(super) const PART: u64 = 1 << 20;
const SHORTEST_SPAN: u64 = 4 * PART;
/// How far a span's end may lie from its planned place. With no line end there, it is not cut.
const MAX_CUT_DISTANCE: u64 = 16 << 10;
static MAX_SPANS: LazyLock<u64> = LazyLock::new(|| {
    std::thread::available_parallelism().map_or(2, |it| it.get().clamp(2, 8) as u64)
});

/// Splits a file after some of its line ends, if those are single bytes.
pub(super) async fn split(
    file: &mut OpenFile,
    size: u64,
    style: TextStyle,
) -> Result<Vec<Range<u64>>> {
    let is_plain = style.encoding == Encoding::Utf8 && !style.is_cr_only;
    let count = if is_plain { MAX_SPANS.min(size / SHORTEST_SPAN) } else { 1 };
    let mut spans = Vec::new();
    let mut start = 0;
    for planned in (1..count).map(|number| size / count * number) {
        if let Some(index) = memchr::memchr(b'\n', &file.read(planned, MAX_CUT_DISTANCE).await?.0) {
            let end = planned + index as u64 + 1;
            spans.push(std::mem::replace(&mut start, end)..end);
        }
    }
    spans.push(start..size);
    Ok(spans)
}

/// The text of one span, for a thread that may block.
pub(super) struct TextSpan {
    file: OpenFile,
    unread: Range<u64>,
    decoder: Decoder,
    text: io::Cursor<Bytes>,
    runtime: Handle,
    caller: Option<Caller>,
    /// A token that is dropped once nobody waits for the result.
    interest: Weak<()>,
    /// The number of line ends so far.
    pub lines: u64,
    /// The error that ended the reading early.
    pub failure: Option<Error>,
}

impl TextSpan {
    pub fn new(file: &OpenFile, range: Range<u64>, style: TextStyle, interest: &Arc<()>) -> Self {
        let bom = if range.start == 0 { style.bom } else { 0 };
        Self {
            file: file.clone(),
            unread: range,
            decoder: Decoder::new(TextStyle { bom, ..style }),
            text: io::Cursor::default(),
            runtime: Handle::current(),
            caller: caller(),
            interest: Arc::downgrade(interest),
            lines: 0,
            failure: None,
        }
    }

    /// Decodes the next [`PART`], or all that is left.
    pub fn decode_part(&mut self, part: &Bytes) {
        self.unread.start = self.unread.start.saturating_add(PART);
        self.lines += memchr::memchr_iter(b'\n', part).count() as u64;
        self.text = io::Cursor::new(match self.decoder.feed(part, self.unread.is_empty()) {
            Cow::Borrowed(text) => part.slice_ref(text.as_bytes()),
            Cow::Owned(text) => text.into(),
        });
    }
}

impl Read for TextSpan {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = self.text.read(buffer)?;
            if len > 0 || self.unread.is_empty() || self.interest.strong_count() == 0 {
                return Ok(len);
            }
            self.text = io::Cursor::default();
            let read =
                self.file.read(self.unread.start, PART.min(self.unread.end - self.unread.start));
            match self.runtime.block_on(with_caller(self.caller.clone(), read)) {
                Ok((part, _)) => self.decode_part(&part),
                Err(error) => {
                    self.failure = Some(error);
                    self.unread = 0..0;
                }
            }
        }
    }
}
