//! Carries arbitrary bytes through the interpreter, whose strings must be UTF-8.
//!
//! Each byte that is not part of valid UTF-8 becomes one private-use character, much as with
//! Python's `surrogateescape`. File names, file contents and pipes are escaped on their way into
//! the interpreter and unescaped on their way out, so no byte is lost.

use std::borrow::Cow;

use bstr::ByteSlice;

/// A byte is escaped as the character with this code plus the byte's value.
const BASE: u32 = 0x10_ff00;
/// The first two bytes of every escape in UTF-8.
const LEAD: &[u8] = b"\xf4\x8f";

fn escape_byte(byte: u8) -> char {
    char::from_u32(BASE + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn escaped_byte(character: char) -> Option<u8> {
    let byte = u8::try_from(u32::from(character).checked_sub(BASE)?).ok()?;
    (!byte.is_ascii()).then_some(byte)
}

/// Escapes `bytes` as text. A character that looks like an escape is itself escaped, byte by byte.
pub(super) fn escape(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !bytes.contains_str(LEAD)
    {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in <[u8]>::utf8_chunks(bytes) {
        for character in chunk.valid().chars() {
            if escaped_byte(character).is_some() {
                text.extend(character.encode_utf8(&mut [0; 4]).bytes().map(escape_byte));
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().iter().copied().map(escape_byte));
    }
    text.into()
}

/// Reverses [`escape`]. Bytes that are not UTF-8 pass through.
pub(super) fn unescape(text: &(impl AsRef<[u8]> + ?Sized)) -> Cow<'_, [u8]> {
    let text = text.as_ref();
    if !text.contains_str(LEAD) {
        return text.into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for (start, end, character) in text.char_indices() {
        match escaped_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(&text[start..end]),
        }
    }
    bytes.into()
}

/// Removes and returns the incomplete character at the end of a chunk of escaped text, if there is
/// one.
pub(super) fn split_off_partial_character(text: &mut Vec<u8>) -> Vec<u8> {
    match str::from_utf8(text) {
        Err(error) if error.error_len().is_none() => text.split_off(error.valid_up_to()),
        _ => Vec::new(),
    }
}

/// How a command writes a byte in octal.
#[derive(Clone, Copy)]
pub(super) enum Octal {
    /// `\351`, as in printf's format and in awk.
    Plain,
    /// `\0351`, as in `echo -e`.
    AfterZero,
    /// `\o351`, as in sed.
    AfterO,
}

/// Parses a byte above 127 at the start of `text`, written as `\xe9` or in octal. Returns the byte
/// and the rest of the text.
fn high_byte(text: &str, octal: Octal) -> Option<(u8, &str)> {
    let octal_prefix = match octal {
        Octal::Plain => "\\",
        Octal::AfterZero => "\\0",
        Octal::AfterO => "\\o",
    };
    [("\\x", 2, 16), (octal_prefix, 3, 8)].into_iter().find_map(|(prefix, len, radix)| {
        let (digits, rest) = text.strip_prefix(prefix)?.split_at_checked(len)?;
        let byte = u8::from_str_radix(digits, radix).ok()?;
        (!byte.is_ascii()).then_some((byte, rest))
    })
}

/// Replaces each run of sequences such as `\xef\xbb\xbf` with the escaped text for those bytes.
/// The interpreter's commands would take each sequence for a character of its own.
pub(super) fn expand_high_bytes(mut text: &str, octal: Octal) -> String {
    let mut expanded = String::new();
    let mut run = Vec::new();
    loop {
        if let Some((byte, rest)) = high_byte(text, octal) {
            run.push(byte);
            text = rest;
            continue;
        }
        expanded += &escape(&std::mem::take(&mut run));
        let mut characters = text.chars();
        match characters.next() {
            None => return expanded,
            Some('\\') => expanded.extend(['\\'].into_iter().chain(characters.next())),
            Some(other) => expanded.push(other),
        }
        text = characters.as_str();
    }
}

/// Returns whether a pattern has a range such as `[\x80-\xff]`, which would match only escaped
/// bytes.
pub(super) fn has_range_of_bytes(pattern: &str) -> bool {
    let characters = Vec::from_iter(pattern.chars());
    let is_byte = |character| escaped_byte(character).is_some();
    characters.windows(3).any(|it| it[1] == '-' && is_byte(it[0]) && is_byte(it[2]))
}

#[test]
fn every_name_comes_back_from_its_text() {
    for name in [&b"plain"[..], b"caf\xe9", "\u{e9}\u{10ffe9}".as_bytes(), b"\xf4\x8f\xbf"] {
        assert_eq!(unescape(&*escape(name)), name);
    }
    assert_eq!(escape("n\u{e9}e".as_bytes()), "n\u{e9}e");
}
