//! Edits a file as decoded text, while keeping the original bytes of everything that is unchanged.

use std::{collections::HashMap, ops::Range};

use imara_diff::{Algorithm, Diff, InternedInput};
use sandfs_core::{Encoding, Error, ErrorKind, Result, TextStyle};

use crate::tool_result::invalid;

/// The largest file that is edited or patched.
pub(crate) const MAX_DOCUMENT: u64 = 64 << 20;

/// The bytes of a text file, with their encoding.
///
/// A document has two views. In the normalized text every line ends in LF, and in the exact text
/// the line endings are as they are stored. The parameter `is_exact` selects the view.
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
    let decode_from = c.encode_utf16(&mut buffer).iter().copied();
    match encoding {
        Encoding::Utf16Le => out.extend(decode_from.flat_map(u16::to_le_bytes)),
        Encoding::Utf16Be => out.extend(decode_from.flat_map(u16::to_be_bytes)),
        _ if is_windows_1252 => out.push(TextStyle::windows_1252(c).ok_or_else(|| {
            invalid(format!(
                "it is saved as Windows-1252, which has no {c:?}; write that another way"
            ))
        })?),
        _ => out.extend(c.encode_utf8(&mut [0; 4]).bytes()),
    }
    Ok(())
}

/// Describes how a file that starts with `head` differs from UTF-8 with LF line endings, or returns
/// `None` if it does not. `is_whole` says whether `head` is the entire file.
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

/// Shrinks the replacement of `old`, which starts at offset `at`, by the prefix and the suffix that
/// it shares with `new`.
fn trim_common<'a>(at: usize, old: &str, new: &'a str) -> (Range<usize>, &'a str) {
    let same = |pair: &(char, char)| pair.0 == pair.1;
    let len = |(c, _): (char, char)| c.len_utf8();
    let start: usize = old.chars().zip(new.chars()).take_while(same).map(len).sum();
    let old = &old[start..];
    let new = &new[start..];
    let end: usize = old.chars().rev().zip(new.chars().rev()).take_while(same).map(len).sum();
    (at + start..at + start + old.len() - end, &new[..new.len() - end])
}

/// Splits the replacement of `old` by `new` into smaller ones, so that the text they share keeps
/// its bytes.
fn split_replacement<'a>(old: &str, new: &'a str) -> Vec<(Range<usize>, &'a str)> {
    let starts = |text: &str| {
        let ends = text.split_inclusive('\n').scan(0, |end, line| {
            *end += line.len();
            Some(*end)
        });
        Vec::from_iter([0].into_iter().chain(ends))
    };
    let olds = starts(old);
    let news = starts(new);
    let mut all = Vec::new();
    for hunk in Diff::compute(Algorithm::Myers, &InternedInput::new(old, new)).hunks() {
        let [mut before, mut after] =
            [hunk.before, hunk.after].map(|it| it.start as usize..it.end as usize);
        // Pair the lines while both sides have more, so that each line keeps its own ending.
        while !before.is_empty() || !after.is_empty() {
            let is_pair = before.len() > 1 && after.len() > 1;
            let ends =
                if is_pair { (before.start + 1, after.start + 1) } else { (before.end, after.end) };
            let at = olds[before.start];
            let from = news[after.start];
            all.push(trim_common(at, &old[at..olds[ends.0]], &new[from..news[ends.1]]));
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

    /// Decodes the characters from the byte offset `start` on, each with the range of its bytes.
    fn decode_from(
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
        self.decode_from(self.style.bom, is_exact).map(|(c, _)| c).collect()
    }

    /// Adds or removes a UTF-8 byte order mark. A UTF-16 file always keeps its mark.
    pub(super) fn set_bom(&mut self, has_bom: bool) {
        if self.style.encoding == Encoding::Utf8 {
            let mark = if has_bom { "\u{feff}" } else { "" };
            self.bytes.splice(..std::mem::replace(&mut self.style.bom, mark.len()), mark.bytes());
        }
    }

    /// Replaces ranges of `text`, which must be the result of [`Self::text`]. The ranges must be in
    /// order and must not overlap. Unless `is_exact`, an inserted line gets the ending of the line
    /// that it is inserted into.
    pub fn replace(
        &mut self,
        text: &str,
        is_exact: bool,
        replacements: &[(Range<usize>, &str)],
    ) -> Result<()> {
        let mut out = self.bytes[..self.style.bom].to_vec();
        let mut decode_from = self.decode_from(self.style.bom, is_exact).peekable();
        // These are the offset reached in `text`, and the byte ranges of the line endings before
        // and after it.
        let mut position = 0;
        let mut last_end = None;
        let mut next_end = Some(0..0);
        for (range, new) in replacements {
            for (part, new) in split_replacement(&text[range.clone()], new) {
                let start = range.start + part.start;
                let mut replaced_chars = HashMap::new();
                while position < range.start + part.end {
                    let Some((c, bytes)) = decode_from.next() else { break };
                    last_end = if c == '\n' { Some(bytes.clone()) } else { last_end };
                    match position < start {
                        true => out.extend(&self.bytes[bytes]),
                        false => drop(replaced_chars.insert(c, bytes)),
                    }
                    position += c.len_utf8();
                }
                let here = decode_from.peek().map_or(self.bytes.len(), |unit| unit.1.start);
                if new.contains('\n') && next_end.as_ref().is_some_and(|it| it.end <= here) {
                    next_end =
                        self.decode_from(here, is_exact).find(|it| it.0 == '\n').map(|it| it.1);
                }
                if new.contains('\n')
                    && let Some(end) = next_end.clone().or(last_end.clone())
                {
                    replaced_chars.entry('\n').or_insert(end);
                }
                for c in new.chars() {
                    // A character that the replaced text had keeps its bytes, such as a stray
                    // Windows-1252 byte.
                    match replaced_chars.get(&c) {
                        Some(bytes) => out.extend(&self.bytes[bytes.clone()]),
                        None => encode(c, self.style.encoding, self.is_windows_1252, &mut out)?,
                    }
                }
                if out.len() as u64 > 2 * MAX_DOCUMENT {
                    return Err(Error::new(ErrorKind::TooLarge, "it would grow too large to edit"));
                }
            }
        }
        out.extend(&self.bytes[decode_from.next().map_or(self.bytes.len(), |unit| unit.1.start)..]);
        drop(decode_from);
        self.bytes = out;
        Ok(())
    }
}
