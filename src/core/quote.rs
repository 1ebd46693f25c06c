//! Printing names that may hold any byte.

use std::{borrow::Cow, fmt::Write};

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
            match "\x07\x08\t\n\x0b\x0c\r\"\\".find(c) {
                Some(i) => out.extend(['\\', char::from(b"abtnvfr\"\\"[i])]),
                None if needs_escape(c) => octal(&mut out, c.encode_utf8(&mut [0; 4]).as_bytes()),
                None => out.push(c),
            }
        }
        octal(&mut out, chunk.invalid());
    }
    out.push('"');
    out.into()
}

fn needs_escape(c: char) -> bool {
    // The two ranges reorder the text around them on a terminal.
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
