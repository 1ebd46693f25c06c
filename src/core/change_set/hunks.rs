//! Splits the change to a text file into hunks, and builds the text that has only some of them.

use std::{fmt, ops::Range, str::FromStr};

use bytes::Bytes;
use imara_diff::{Algorithm, Diff, InternedInput};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use super::{FileChange, Pick};
use crate::{Change, Error, ErrorKind, WorkspacePath, quote};

/// How many unchanged lines a hunk's patch shows on each side.
const CONTEXT: u32 = 3;

/// Identifies one hunk by its path, its place in the old text and its content. It therefore stays
/// valid while other hunks of the file change. It is written as 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HunkId(u64);

impl HunkId {
    pub(super) fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha1::new();
        for part in parts {
            hasher.update((part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        Self(hasher.finalize().iter().take(8).fold(0, |id, &byte| id << 8 | u64::from(byte)))
    }
}

impl fmt::Display for HunkId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for HunkId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        u64::from_str_radix(text, 16).map(Self).map_err(|_| {
            Error::new(ErrorKind::Invalid, format!("{} is not a hunk's id", quote(text.as_bytes())))
        })
    }
}

/// A run of changed lines. At least one unchanged line separates it from the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LineHunk {
    /// Its id.
    pub id: HunkId,
    /// The lines that it removes, counted from 0.
    pub old: Range<u32>,
    /// The lines that it adds, counted from 0.
    pub new: Range<u32>,
}

/// Two texts and the hunks between them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LineDiff {
    /// The old and the new text. A side that does not exist is empty.
    pub texts: [Bytes; 2],
    /// The hunks, in order.
    pub hunks: Vec<LineHunk>,
    /// Whether single hunks can be picked. Otherwise only the whole file can.
    pub is_divisible: bool,
}

/// A part of a change that can be picked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hunk {
    /// The change that it belongs to.
    pub change: Change,
    /// Its id.
    pub id: HunkId,
    /// Whether it is a change that cannot be split: an addition, a deletion, a rename, a new mode,
    /// or any change to a file that is not text.
    pub is_whole_file: bool,
    /// Its lines as in a unified diff, from the `@@` line on. It is empty if they are not text.
    pub patch: Bytes,
}

impl Hunk {
    /// Returns the pick of this hunk.
    pub fn pick(&self) -> Pick {
        Pick::new(self.change.path.clone(), self.id)
    }
}

/// A text with the offset of each line.
struct Lines<'a> {
    text: &'a [u8],
    /// The start of each line, and then the end of the text.
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    fn new(text: &'a [u8]) -> Self {
        let mut starts = vec![0];
        starts.extend(memchr::memchr_iter(b'\n', text).map(|end| end + 1));
        if starts.last() != Some(&text.len()) {
            starts.push(text.len());
        }
        Self { text, starts }
    }

    fn count(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    fn get(&self, lines: Range<u32>) -> &'a [u8] {
        &self.text[self.starts[lines.start as usize]..self.starts[lines.end as usize]]
    }

    fn write(&self, lines: Range<u32>, sign: u8, patch: &mut Vec<u8>) {
        for line in self.get(lines).split_inclusive(|&byte| byte == b'\n') {
            patch.push(sign);
            patch.extend(line);
            if !line.ends_with(b"\n") {
                patch.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }
}

impl LineDiff {
    pub(super) fn new(path: &WorkspacePath, texts: [Bytes; 2], is_divisible: bool) -> Self {
        let input = InternedInput::new(&texts[0][..], &texts[1][..]);
        let mut diff = Diff::compute(Algorithm::Myers, &input);
        diff.postprocess_lines(&input);
        let [old, new] = texts.each_ref().map(|text| Lines::new(text));
        let hunks = Vec::from_iter(diff.hunks().map(|hunk| {
            let place = hunk.before.start.to_le_bytes();
            let removed = old.get(hunk.before.clone());
            let id = HunkId::of(&[path.as_bytes(), &place, removed, new.get(hunk.after.clone())]);
            LineHunk { id, old: hunk.before, new: hunk.after }
        }));
        Self { is_divisible: is_divisible && !hunks.is_empty(), hunks, texts: texts.clone() }
    }

    /// Returns the old text with the hunks for which `is_picked` is true.
    pub(super) fn compose(&self, is_picked: impl Fn(HunkId) -> bool) -> Vec<u8> {
        let [old, new] = self.texts.each_ref().map(|text| Lines::new(text));
        let mut text = Vec::with_capacity(old.text.len());
        let mut next = 0;
        for hunk in self.hunks.iter().filter(|hunk| is_picked(hunk.id)) {
            text.extend(old.get(next..hunk.old.start));
            text.extend(new.get(hunk.new.clone()));
            next = hunk.old.end;
        }
        text.extend(old.get(next..old.count()));
        text
    }

    /// Returns the patch of each hunk. Its context ends where the next hunk begins.
    fn patches(&self) -> Vec<Vec<u8>> {
        let [old, new] = self.texts.each_ref().map(|text| Lines::new(text));
        let patch = |(position, hunk): (usize, &LineHunk)| {
            let previous = position.checked_sub(1).map_or(0, |it| self.hunks[it].old.end);
            let next = self.hunks.get(position + 1).map_or(old.count(), |it| it.old.start);
            let above = CONTEXT.min(hunk.old.start - previous);
            let below = CONTEXT.min(next - hunk.old.end);
            let [from, to] = [&hunk.old, &hunk.new].map(|lines| {
                let count = lines.len() as u32 + above + below;
                format!("{},{count}", lines.start - above + u32::from(count > 0))
            });
            let mut patch = format!("@@ -{from} +{to} @@\n").into_bytes();
            old.write(hunk.old.start - above..hunk.old.start, b' ', &mut patch);
            old.write(hunk.old.clone(), b'-', &mut patch);
            new.write(hunk.new.clone(), b'+', &mut patch);
            old.write(hunk.old.end..hunk.old.end + below, b' ', &mut patch);
            patch
        };
        self.hunks.iter().enumerate().map(patch).collect()
    }
}

/// Returns the hunks of a file, whose lines are given if it is text.
pub(super) fn describe(file: &FileChange, lines: Option<&LineDiff>) -> Vec<Hunk> {
    let patches = lines.map(LineDiff::patches).unwrap_or_default();
    let hunk = |id, is_whole_file, patch: Vec<u8>| Hunk {
        change: file.change.clone(),
        id,
        is_whole_file,
        patch: patch.into(),
    };
    match lines {
        Some(lines) if lines.is_divisible => {
            lines.hunks.iter().zip(patches).map(|(it, patch)| hunk(it.id, false, patch)).collect()
        }
        _ => vec![hunk(file.id, true, patches.concat())],
    }
}
