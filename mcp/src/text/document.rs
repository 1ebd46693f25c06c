//! A file's bytes, changed by way of the text that they stand for.

use std::{collections::HashMap, ops::Range};

use imara_diff::{Algorithm, Diff, InternedInput};
use sandfs_core::{Encoding, Error, ErrorKind, Result, TextStyle};

use crate::answer::invalid;

/// The largest file that is edited or patched.
pub(crate) const MAX_DOCUMENT: u64 = 64 << 20;

/// A text file. In its plain text every line ends in LF; its exact text has the ends as they are.
pub(crate) struct Document {
    pub bytes: Vec<u8>,
    style: TextStyle,
    is_windows_1252: bool,
}

fn is_windows_1252(style: TextStyle, bytes: &[u8]) -> bool {
    (style.encoding, style.bom) == (Encoding::Utf8, 0)
        && !bytes.is_ascii()
        && bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii())
}

/// Appends the bytes that a character has in a file's encoding.
pub(super) fn encode(
    c: char,
    encoding: Encoding,
    is_windows_1252: bool,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut buffer = [0; 2];
    let units = c.encode_utf16(&mut buffer).iter().copied();
    match encoding {
        Encoding::Utf16Le => out.extend(units.flat_map(u16::to_le_bytes)),
        Encoding::Utf16Be => out.extend(units.flat_map(u16::to_be_bytes)),
        _ if is_windows_1252 => out.push(TextStyle::windows_1252(c).ok_or_else(|| {
            invalid(format!(
                "it is saved as Windows-1252, which has no {c:?}; write that another way"
            ))
        })?),
        _ => out.extend(c.encode_utf8(&mut [0; 4]).bytes()),
    }
    Ok(())
}

/// How a file that starts with `head` differs from plain UTF-8 with LF, if it does.
pub(crate) fn describe_style(style: TextStyle, head: &[u8], is_whole: bool) -> Option<String> {
    let head = &head[..head.len().saturating_sub(if is_whole { 0 } else { 4 })];
    let text = style.decode(head);
    let is_broken = || str::from_utf8(head).is_err_and(|e| is_whole || e.error_len().is_some());
    let encoding = match style.encoding {
        Encoding::Utf16Le | Encoding::Utf16Be => Some("UTF-16"),
        _ if is_broken() && is_windows_1252(style, head) => Some("Windows-1252"),
        _ if is_broken() => Some("UTF-8 with stray bytes"),
        _ => (style.bom > 0).then_some("UTF-8 with a BOM"),
    };
    let ends = match text.matches("\r\n").count() {
        _ if style.is_cr_only => Some("CR line ends"),
        0 => None,
        count if count == text.matches('\n').count() => Some("CRLF line ends"),
        _ => Some("mixed line ends"),
    };
    Some(encoding.into_iter().chain(ends).collect::<Vec<_>>().join(", "))
        .filter(|it| !it.is_empty())
}

/// Leaves out of a replacement, which starts at `at`, what both sides begin and end with.
fn trimmed<'a>(at: usize, old: &str, new: &'a str) -> (Range<usize>, &'a str) {
    let same = |pair: &(char, char)| pair.0 == pair.1;
    let len = |(c, _): (char, char)| c.len_utf8();
    let start: usize = old.chars().zip(new.chars()).take_while(same).map(len).sum();
    let (old, new) = (&old[start..], &new[start..]);
    let end: usize = old.chars().rev().zip(new.chars().rev()).take_while(same).map(len).sum();
    (at + start..at + start + old.len() - end, &new[..new.len() - end])
}

/// The smaller replacements that turn `old` into `new`, so that what they share keeps its bytes.
fn refined<'a>(old: &str, new: &'a str) -> Vec<(Range<usize>, &'a str)> {
    let starts = |text: &str| {
        let ends = text.split_inclusive('\n').scan(0, |end, line| {
            *end += line.len();
            Some(*end)
        });
        Vec::from_iter([0].into_iter().chain(ends))
    };
    let (olds, news, mut all) = (starts(old), starts(new), Vec::new());
    for hunk in Diff::compute(Algorithm::Myers, &InternedInput::new(old, new)).hunks() {
        let [mut before, mut after] =
            [hunk.before, hunk.after].map(|it| it.start as usize..it.end as usize);
        // Line by line for as long as both sides have more, so that each keeps its own end.
        while !before.is_empty() || !after.is_empty() {
            let is_pair = before.len() > 1 && after.len() > 1;
            let ends =
                if is_pair { (before.start + 1, after.start + 1) } else { (before.end, after.end) };
            let (at, from) = (olds[before.start], news[after.start]);
            all.push(trimmed(at, &old[at..olds[ends.0]], &new[from..news[ends.1]]));
            (before.start, after.start) = ends;
        }
    }
    all
}

impl Document {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let bytes = bytes.into();
        let binary = || invalid("it is not text; replace it whole with write and base64");
        let style = TextStyle::of(&bytes).ok_or_else(binary)?;
        Ok(Self { is_windows_1252: is_windows_1252(style, &bytes), bytes, style })
    }

    /// The characters of the text from the byte at `start` on, each with its bytes.
    fn units(
        &self,
        mut start: usize,
        is_exact: bool,
    ) -> impl Iterator<Item = (char, Range<usize>)> {
        let mut chars = self.style.chars(&self.bytes[start..]).peekable();
        std::iter::from_fn(move || {
            let (mut c, mut len) = chars.next()?;
            if c == '\r' && !is_exact {
                let feed = chars.next_if(|next| next.0 == '\n');
                len += feed.map_or(0, |it| it.1);
                c = if feed.is_some() || self.style.is_cr_only { '\n' } else { c };
            }
            start += len;
            Some((c, start - len..start))
        })
    }

    pub fn text(&self, is_exact: bool) -> String {
        self.units(self.style.bom, is_exact).map(|(c, _)| c).collect()
    }

    /// Adds or removes the byte order mark of UTF-8. That of UTF-16 stays.
    pub(super) fn set_mark(&mut self, has_mark: bool) {
        if self.style.encoding == Encoding::Utf8 {
            let mark = if has_mark { "\u{feff}" } else { "" };
            self.bytes.splice(..std::mem::replace(&mut self.style.bom, mark.len()), mark.bytes());
        }
    }

    /// Replaces ranges of `text`, which is what [`Self::text`] gave. They are in order, and do not
    /// overlap. Unless `is_exact`, a new line ends as the one that it is put into.
    pub fn replace(
        &mut self,
        text: &str,
        is_exact: bool,
        replacements: &[(Range<usize>, &str)],
    ) -> Result<()> {
        let mut out = self.bytes[..self.style.bom].to_vec();
        let mut units = self.units(self.style.bom, is_exact).peekable();
        // Where the text has got to, and the line ends before and after that place.
        let (mut position, mut last_end, mut next_end) = (0, None, Some(0..0));
        for (range, new) in replacements {
            for (part, new) in refined(&text[range.clone()], new) {
                let (start, mut taken) = (range.start + part.start, HashMap::new());
                while position < range.start + part.end {
                    let Some((c, bytes)) = units.next() else { break };
                    last_end = if c == '\n' { Some(bytes.clone()) } else { last_end };
                    match position < start {
                        true => out.extend(&self.bytes[bytes]),
                        false => drop(taken.insert(c, bytes)),
                    }
                    position += c.len_utf8();
                }
                let here = units.peek().map_or(self.bytes.len(), |unit| unit.1.start);
                if new.contains('\n') && next_end.as_ref().is_some_and(|it| it.end <= here) {
                    next_end = self.units(here, is_exact).find(|it| it.0 == '\n').map(|it| it.1);
                }
                if let Some(end) =
                    next_end.clone().or(last_end.clone()).filter(|_| new.contains('\n'))
                {
                    taken.entry('\n').or_insert(end);
                }
                for c in new.chars() {
                    // A character that was there keeps its form, such as a stray Windows-1252 byte.
                    match taken.get(&c) {
                        Some(bytes) => out.extend(&self.bytes[bytes.clone()]),
                        None => encode(c, self.style.encoding, self.is_windows_1252, &mut out)?,
                    }
                }
                if out.len() as u64 > 2 * MAX_DOCUMENT {
                    return Err(Error::new(ErrorKind::TooLarge, "it would grow too large to edit"));
                }
            }
        }
        out.extend(&self.bytes[units.next().map_or(self.bytes.len(), |unit| unit.1.start)..]);
        drop(units);
        self.bytes = out;
        Ok(())
    }
}
