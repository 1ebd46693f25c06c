//! Record marking (RFC 5531, section 11), which frames calls and replies in a byte stream.

use std::{collections::VecDeque, io, io::IoSlice};

use bytes::{Buf, Bytes, BytesMut};
use sandfs_core::StateHold;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::xdr::Reply;

/// The most bytes that one READ, WRITE or listing transfers.
pub const MAX_IO: u32 = 1 << 20;
/// The longest call, in bytes. A longer one is refused, and ends its connection.
pub const MAX_RECORD: usize = MAX_IO as usize + 4096;

const LAST_FRAGMENT: u32 = 1 << 31;
/// Data up to this length is copied. That is cheaper than sharing it, and keeps no buffer alive.
const COPY_THRESHOLD: usize = 8 << 10;

/// A call is longer than [`MAX_RECORD`]. Holds its transaction id, if that has arrived.
#[derive(Debug, PartialEq)]
pub(crate) struct Oversized(pub Option<u32>);

/// Assembles complete records from the bytes that a connection receives.
#[derive(Default)]
pub(crate) struct RecordReader {
    pub buffer: BytesMut,
    /// The fragments received so far of the current record.
    fragments: Vec<u8>,
}

impl RecordReader {
    /// Returns the next complete record. If there is none, it reserves room in `buffer` for the
    /// next read.
    pub fn next(&mut self) -> Result<Option<Bytes>, Oversized> {
        while let Some((&mark, rest)) = self.buffer.split_first_chunk() {
            let mark = u32::from_be_bytes(mark);
            let len = (mark & !LAST_FRAGMENT) as usize;
            if self.fragments.len() + len > MAX_RECORD {
                let xid = self.fragments.first_chunk().or(rest.first_chunk());
                return Err(Oversized(xid.copied().map(u32::from_be_bytes)));
            }
            if rest.len() < len {
                self.buffer.reserve(len - rest.len() + COPY_THRESHOLD);
                return Ok(None);
            }
            self.buffer.advance(4);
            if mark & LAST_FRAGMENT != 0 && self.fragments.is_empty() && len > COPY_THRESHOLD {
                return Ok(Some(self.buffer.split_to(len).freeze()));
            }
            self.fragments.extend_from_slice(&self.buffer[..len]);
            self.buffer.advance(len);
            if mark & LAST_FRAGMENT != 0 {
                return Ok(Some(std::mem::take(&mut self.fragments).into()));
            }
        }
        self.buffer.reserve(2 * COPY_THRESHOLD);
        Ok(None)
    }
}

/// Queues replies, so that they are sent in as few system calls as possible.
#[derive(Default)]
pub(crate) struct RecordWriter {
    /// Large payloads, which are not copied, and the bytes before each of them.
    parts: VecDeque<Bytes>,
    /// The bytes that follow `parts`.
    tail: BytesMut,
    /// What is freed once the queued replies are sent.
    pub old_states: Vec<StateHold>,
    /// The number of queued bytes.
    pub len: usize,
}

impl RecordWriter {
    pub fn push(&mut self, Reply { head, payload, old_state }: Reply) {
        self.old_states.extend(old_state);
        let padding = payload.len().next_multiple_of(4) - payload.len();
        let len = head.len() + payload.len() + padding;
        self.tail.extend_from_slice(&(LAST_FRAGMENT | len as u32).to_be_bytes());
        self.tail.extend_from_slice(&head);
        if payload.len() > COPY_THRESHOLD {
            self.parts.extend([self.tail.split().freeze(), payload]);
        } else {
            self.tail.extend_from_slice(&payload);
        }
        self.tail.extend_from_slice(&[0; 3][..padding]);
        self.len += 4 + len;
    }

    pub async fn flush(&mut self, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        if self.parts.is_empty() {
            stream.write_all(&self.tail).await?;
        } else {
            let parts = self.parts.iter().map(|part| &part[..]).chain([&self.tail[..]]);
            let mut slices: Vec<_> = parts.filter(|p| !p.is_empty()).map(IoSlice::new).collect();
            let mut rest = &mut slices[..];
            while !rest.is_empty() {
                match stream.write_vectored(rest).await? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    written => IoSlice::advance_slices(&mut rest, written),
                }
            }
        }
        self.parts.clear();
        self.tail.clear();
        self.len = 0;
        Ok(())
    }
}

#[test]
fn calls_come_out_whole_however_they_are_cut() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut stream = Vec::new();
    let mut calls = Vec::new();
    for _ in 0..200 {
        let len = random.usize(1..3 * COPY_THRESHOLD);
        let call: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(len).collect();
        let mut fragments = call.chunks(random.usize(1..2 * len)).peekable();
        while let Some(fragment) = fragments.next() {
            let last = if fragments.peek().is_none() { LAST_FRAGMENT } else { 0 };
            stream.extend((last | fragment.len() as u32).to_be_bytes());
            stream.extend(fragment);
        }
        calls.push(call);
    }
    let mut reader = RecordReader::default();
    let mut found = Vec::new();
    let mut rest = &stream[..];
    while !rest.is_empty() {
        let (arrived, later) = rest.split_at(random.usize(1..=rest.len().min(5000)));
        reader.buffer.extend_from_slice(arrived);
        found.extend(std::iter::from_fn(|| reader.next().unwrap()));
        rest = later;
    }
    assert_eq!(found, calls);
}
