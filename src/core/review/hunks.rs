//! Finds the lines that differ between two texts, in bounded memory.
//!
//! Texts that fit into a window each are compared whole. Larger ones are compared window by window,
//! which is always right, but can mark more lines than needed around a change that fills a window.

use imara_diff::{Algorithm, Diff, Hunk, InternedInput, sources::byte_lines};

use super::chunks::Chunks;
use crate::{Result, blocking, tree::View};

/// The size of a window in bytes. A window grows beyond that only to hold one whole line.
const WINDOW_BYTES: usize = 16 << 20;
const WINDOW_LINES: usize = 400_000;
/// Once there are this many hunks, the last one grows to cover all later changes.
const MAX_HUNKS: usize = 1_000_000;
/// This many equal lines in a row are unlikely to be an accident.
const ANCHOR: u32 = 8;
/// Windows up to this size are compared on the caller's thread.
const INLINE: usize = 64 << 10;

/// The differences between two texts.
#[derive(Default)]
pub(super) struct Hunks {
    /// The hunks in order, with at least one equal line between two.
    pub all: Vec<Hunk>,
    /// The number of lines in the old and the new text.
    pub lines: [u32; 2],
}

/// The next lines of a text.
#[derive(Default)]
struct TextWindow {
    bytes: Vec<u8>,
    /// Whether no more of the text follows `bytes`.
    is_at_end: bool,
}

impl TextWindow {
    async fn fill(&mut self, chunks: &mut Chunks, view: View<'_>) -> Result<()> {
        let mut has_line = memchr::memchr(b'\n', &self.bytes).is_some();
        while !chunks.is_at_end() && (self.bytes.len() < WINDOW_BYTES || !has_line) {
            let chunk = chunks.next(view).await?;
            has_line |= memchr::memchr(b'\n', &chunk).is_some();
            self.bytes.extend_from_slice(&chunk);
        }
        self.is_at_end = chunks.is_at_end();
        Ok(())
    }

    /// Returns the first whole lines, up to `limit` of them, and their number.
    fn lines(&self, limit: usize) -> (&[u8], u32) {
        let ends = memchr::memchr_iter(b'\n', &self.bytes).take(limit);
        let (count, len) = ends.fold((0, 0), |(count, _), end| (count + 1, end + 1));
        if self.is_at_end && count < limit && len < self.bytes.len() {
            return (&self.bytes, count as u32 + 1);
        }
        (&self.bytes[..len], count as u32)
    }
}

fn compare(old: &[u8], new: &[u8], counts: [u32; 2]) -> Vec<Hunk> {
    if old == new {
        return Vec::new();
    }
    if old.is_empty() || new.is_empty() {
        return vec![Hunk { before: 0..counts[0], after: 0..counts[1] }];
    }
    let mut input = InternedInput::default();
    input.reserve(counts[0], counts[1]);
    input.update_before(byte_lines(old));
    input.update_after(byte_lines(new));
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    diff.hunks().collect()
}

/// Returns the end of the last run of at least `len` equal lines, in the old and the new window.
fn last_equal_run(hunks: &[Hunk], counts: [u32; 2], len: u32) -> Option<[u32; 2]> {
    let mut end = counts;
    for hunk in hunks.iter().rev() {
        if end[0] - hunk.before.end >= len {
            return Some(end);
        }
        end = [hunk.before.start, hunk.after.start];
    }
    (end[0] >= len).then_some(end)
}

#[derive(Default)]
struct WindowedDiff {
    windows: [TextWindow; 2],
    found: Hunks,
    /// Whether the last round consumed only a small part of both windows.
    was_slow: bool,
}

impl WindowedDiff {
    /// Compares the windows, and drops the lines whose place in the diff is settled.
    fn advance(&mut self) {
        let [(old, old_count), (new, new_count)] =
            self.windows.each_ref().map(|window| window.lines(WINDOW_LINES));
        let counts = [old_count, new_count];
        let is_rest =
            |window: &TextWindow, len: usize| window.is_at_end && window.bytes.len() == len;
        let are_rests =
            [is_rest(&self.windows[0], old.len()), is_rest(&self.windows[1], new.len())];
        let mut hunks = compare(old, new, counts);
        // The last lines of one window may have their equals in the other side's next one.
        let anchor = last_equal_run(&hunks, counts, ANCHOR).or(last_equal_run(&hunks, counts, 1));
        let is_slow = |end: [u32; 2]| end[0] < counts[0] / 4 && end[1] < counts[1] / 4;
        let end = match (are_rests, anchor) {
            ([true, true], _) => counts,
            (_, Some(end)) if !(self.was_slow && is_slow(end)) => end,
            ([true, false], None) => [0, new_count],
            ([false, true], None) => [old_count, 0],
            _ => counts,
        };
        self.was_slow = is_slow(end);
        for hunk in &mut hunks {
            hunk.before = hunk.before.start.min(end[0])..hunk.before.end.min(end[0]);
            hunk.after = hunk.after.start.min(end[1])..hunk.after.end.min(end[1]);
        }
        hunks.into_iter().for_each(|hunk| self.found.push(hunk));
        for (side, window) in self.windows.iter_mut().enumerate() {
            let len = window.lines(end[side] as usize).0.len();
            window.bytes.drain(..len);
            self.found.lines[side] += end[side];
        }
    }
}

impl Hunks {
    /// Adds a hunk whose lines are counted from the end of those so far.
    fn push(&mut self, Hunk { before, after }: Hunk) {
        if before.is_empty() && after.is_empty() {
            return;
        }
        let before = before.start + self.lines[0]..before.end + self.lines[0];
        let after = after.start + self.lines[1]..after.end + self.lines[1];
        let is_full = self.all.len() >= MAX_HUNKS;
        match self.all.last_mut() {
            Some(last) if is_full || last.before.end == before.start => {
                last.before.end = before.end;
                last.after.end = after.end;
            }
            _ => self.all.push(Hunk { before, after }),
        }
    }

    /// Compares the old and the new text, reading each once. Each must have fewer lines than a
    /// `u32` can count.
    pub async fn between(texts: &mut [Chunks; 2], views: [View<'_>; 2]) -> Result<Self> {
        let mut comparison = WindowedDiff::default();
        loop {
            for (side, text) in texts.iter_mut().enumerate() {
                comparison.windows[side].fill(text, views[side]).await?;
            }
            let len = comparison.windows[0].bytes.len().max(comparison.windows[1].bytes.len());
            if len == 0 {
                return Ok(comparison.found);
            }
            let advance = move || {
                comparison.advance();
                Ok(comparison)
            };
            comparison = if len > INLINE { blocking(advance).await? } else { advance()? };
        }
    }

    pub fn added(&self) -> u64 {
        self.all.iter().map(|hunk| hunk.after.len() as u64).sum()
    }

    pub fn removed(&self) -> u64 {
        self.all.iter().map(|hunk| hunk.before.len() as u64).sum()
    }
}
