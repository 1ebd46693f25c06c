//! Printing names that may hold any byte.

use std::{borrow::Cow, fmt::Write};

/// The characters that are escaped by a letter, and those letters.
const ESCAPED: &str = "\x07\x08\t\n\x0b\x0c\r\"\\";
const LETTERS: &[u8] = b"abtnvfr\"\\";

/// Makes a name safe for a terminal or a patch, with git's C-style quoting.
///
/// Printable UTF-8 stays as it is. A name with a control character, a quote, a backslash or
/// invalid UTF-8 is put in double quotes, with those bytes escaped.
pub fn quote(name: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(name)
        && !text.chars().any(needs_escape)
    {
        return text.into();
    }
    let mut out = String::from('"');
    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            match ESCAPED.find(c) {
                Some(i) => out.extend(['\\', char::from(LETTERS[i])]),
                None if needs_escape(c) => octal(&mut out, c.encode_utf8(&mut [0; 4]).as_bytes()),
                None => out.push(c),
            }
        }
        octal(&mut out, chunk.invalid());
    }
    out.push('"');
    out.into()
}

/// Parses a name that [`quote`] or git wrote at the start of `text`, and returns it with the rest
/// of the text. Returns `None` if no quoted name is there.
pub fn unquote(text: &str) -> Option<(Vec<u8>, &str)> {
    let mut rest = text.strip_prefix('"')?;
    let mut name = Vec::new();
    loop {
        let (plain, special) = rest.split_at(rest.find(['"', '\\'])?);
        name.extend(plain.as_bytes());
        let Some(escape) = special.strip_prefix('\\') else { return Some((name, &special[1..])) };
        let (byte, len) = match LETTERS.iter().position(|it| escape.as_bytes().first() == Some(it))
        {
            Some(index) => (ESCAPED.as_bytes()[index], 1),
            None => (u8::from_str_radix(escape.get(..3)?, 8).ok()?, 3),
        };
        name.push(byte);
        rest = &escape[len..];
    }
}

fn needs_escape(c: char) -> bool {
    // The two ranges are the bidirectional controls, which reorder the text around them on a
    // terminal.
    c.is_control() || matches!(c, '"' | '\\' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn octal(out: &mut String, bytes: &[u8]) {
    for byte in bytes {
        let _ = write!(out, "\\{byte:03o}");
    }
}

#[test]
fn escapes_only_what_is_unsafe() {
    assert_eq!(quote("née 1.txt".as_bytes()), "née 1.txt");
    assert_eq!(quote(b"a\nb\x1b[0m\"\\\xff"), r#""a\nb\033[0m\"\\\377""#);
    assert_eq!(quote("a\u{202e}b".as_bytes()), r#""a\342\200\256b""#);
}

#[test]
fn what_is_quoted_reads_back() {
    let name: Vec<u8> = (1..=255).chain("é\u{202e}".bytes()).collect();
    assert_eq!(unquote(&format!("{} rest", quote(&name))), Some((name, " rest")));
    assert_eq!(["plain", "\"open", "\"\\9\""].map(unquote), [None, None, None]);
}
