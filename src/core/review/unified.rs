//! Writes the hunks of a text file in the unified format, a piece at a time.

use std::{collections::VecDeque, io::Write, ops::Range};

use bytes::{Buf, Bytes};

use super::{chunks::Chunks, hunks::Hunks, patch::PIECE};
use crate::{Result, tree::View};

const OLD: usize = 0;
const NEW: usize = 1;

/// Goes through the lines of a text once. No line needs to fit into memory.
struct Lines {
    chunks: Chunks,
    unread: Bytes,
    /// The line that `unread` starts in, from 0.
    number: u32,
    /// Whether the start of that line was written already.
    is_begun: bool,
}

impl Lines {
    /// Appends the lines in `range`, each after `mark`. Returns `false` if `out` became full first.
    async fn copy(
        &mut self,
        view: View<'_>,
        mark: u8,
        range: Range<u32>,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        while !range.is_empty() && self.number < range.end {
            if out.len() >= PIECE {
                return Ok(false);
            }
            if self.unread.is_empty() {
                self.unread = self.chunks.next(view).await?;
            }
            if self.unread.is_empty() {
                out.extend_from_slice(b"\n\\ No newline at end of file\n");
                self.number = range.end;
                break;
            }
            let end = memchr::memchr(b'\n', &self.unread);
            let len = end.map_or(self.unread.len(), |end| end + 1);
            if self.number >= range.start {
                out.extend((!self.is_begun).then_some(mark));
                out.extend_from_slice(&self.unread[..len]);
            }
            self.unread.advance(len);
            self.is_begun = end.is_none();
            self.number += u32::from(end.is_some());
        }
        Ok(true)
    }
}

pub(super) struct Unified {
    sides: [Lines; 2],
    hunks: Hunks,
    context: u32,
    /// The position of the next hunk to queue, and that after the last one under the same header.
    next: usize,
    group_end: usize,
    /// The lines to write next: their side, their mark and their numbers.
    queue: VecDeque<(usize, u8, Range<u32>)>,
}

fn header_range(lines: Range<u32>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => format!("{}", lines.start + 1),
        len => format!("{},{len}", lines.start + 1),
    }
}

impl Unified {
    pub fn new(texts: [Chunks; 2], hunks: Hunks, context: u32) -> Self {
        let sides = texts.map(|mut chunks| {
            chunks.rewind();
            Lines { chunks, unread: Bytes::new(), number: 0, is_begun: false }
        });
        Self { sides, hunks, context, next: 0, group_end: 0, queue: VecDeque::new() }
    }

    /// Queues the next hunk with the equal lines after it. If it is the first of those that share
    /// a header, it writes that and queues the lines before too.
    fn queue_hunk(&mut self, out: &mut Vec<u8>) {
        let hunks = &self.hunks.all[self.next..];
        let hunk = &hunks[0];
        let tail = |end: u32| self.context.min(self.hunks.lines[OLD] - end);
        if self.next == self.group_end {
            let reach = self.context.saturating_mul(2);
            let joined =
                hunks.windows(2).take_while(|it| it[1].before.start - it[0].before.end <= reach);
            let more = joined.count();
            let last = &hunks[more];
            let lead = self.context.min(hunk.before.start);
            let tail = tail(last.before.end);
            let old = header_range(hunk.before.start - lead..last.before.end + tail);
            let new = header_range(hunk.after.start - lead..last.after.end + tail);
            let _ = writeln!(out, "@@ -{old} +{new} @@");
            self.queue.push_back((OLD, b' ', hunk.before.start - lead..hunk.before.start));
            self.group_end = self.next + more + 1;
        }
        self.next += 1;
        let equal_end = if self.next == self.group_end {
            hunk.before.end + tail(hunk.before.end)
        } else {
            hunks[1].before.start
        };
        self.queue.push_back((OLD, b'-', hunk.before.clone()));
        self.queue.push_back((NEW, b'+', hunk.after.clone()));
        self.queue.push_back((OLD, b' ', hunk.before.end..equal_end));
    }

    /// Appends the next piece. Returns whether that was the last.
    pub async fn write(&mut self, views: [View<'_>; 2], out: &mut Vec<u8>) -> Result<bool> {
        loop {
            while let Some((side, mark, range)) = self.queue.front().cloned() {
                if !self.sides[side].copy(views[side], mark, range, out).await? {
                    return Ok(false);
                }
                self.queue.pop_front();
            }
            if self.next == self.hunks.all.len() {
                return Ok(true);
            }
            self.queue_hunk(out);
        }
    }
}
