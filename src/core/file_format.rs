//! Decides whether a file is text. Diffs, merges and searches all use this one rule.

use infer::MatcherType;

use crate::Encoding;

/// How many bytes at a file's start decide whether it is text.
pub(crate) const HEAD: usize = 8000;

/// The largest file that is compared or merged by lines.
pub(crate) const MAX_TEXT: u64 = 64 << 20;

/// How many of them are searched for control characters, which confirm a signature.
const CONFIRMING: usize = 512;
/// The formats that `infer` knows and that are text, beside those that it calls text itself.
const TEXT_FORMATS: [&str; 3] = ["pem", "ps", "rtf"];

/// Returns whether a byte is a control character that neither prose nor a terminal's output has.
fn is_unusual_control(byte: u8) -> bool {
    byte < b' ' && !matches!(byte, 0x07..=b'\r' | 0x1a | 0x1b)
}

/// Returns whether a file is in a format that can consist of printable characters alone. Such a
/// file still holds lengths or offsets, which a merge by lines would break.
fn is_printable_binary(head: &[u8]) -> bool {
    let version = head.trim_ascii_start().strip_prefix(b"%PDF-");
    matches!(version, Some([b'0'..=b'9', b'.', ..])) || head.starts_with(b"!<arch>\n")
}

/// Returns the media type of a file that starts with `head`, if it is in a known format that is not
/// text.
///
/// Many signatures are a few letters, such as `BM` and `MZ`, with which a text can begin too. A
/// signature therefore counts only in a file that also has control characters.
pub fn binary_media_type(head: &[u8]) -> Option<&'static str> {
    let head = &head[..head.len().min(HEAD)];
    let is_confirmed = head.iter().take(CONFIRMING).any(|&byte| is_unusual_control(byte))
        || is_printable_binary(head)
        || infer::image::is_jpeg(head);
    if !is_confirmed {
        return None;
    }
    let format = infer::get(head)?;
    if format.matcher_type() == MatcherType::Text || TEXT_FORMATS.contains(&format.extension()) {
        return None;
    }
    Some(format.mime_type())
}

/// Recognises UTF-16 without a byte order mark, which works only if it is nearly all Latin text.
fn unmarked_utf16(head: &[u8]) -> Option<Encoding> {
    let (pairs, _) = head.as_chunks::<2>();
    let is_plain = |low: u8, high: u8| high == 0 && (low >= b' ' || low.is_ascii_whitespace());
    let count = |low: usize| pairs.iter().filter(|it| is_plain(it[low], it[1 - low])).count();
    let orders = [Encoding::Utf16Le, Encoding::Utf16Be];
    (0..2).find(|&low| pairs.len() >= 4 && count(low) * 10 >= pairs.len() * 9).map(|it| orders[it])
}

/// Returns the encoding of a file that starts with `head`, and the length of its byte order mark.
/// Returns `None` if the file is not text.
pub(crate) fn text_encoding(head: &[u8]) -> Option<(Encoding, usize)> {
    let head = &head[..head.len().min(HEAD)];
    let (encoding, bom) = match head {
        [0xff, 0xfe, ..] => (Encoding::Utf16Le, 2),
        [0xfe, 0xff, ..] => (Encoding::Utf16Be, 2),
        _ if head.contains(&0) => (unmarked_utf16(head)?, 0),
        [0xef, 0xbb, 0xbf, ..] => (Encoding::Utf8, 3),
        _ if binary_media_type(head).is_some() => return None,
        _ => (Encoding::Utf8, 0),
    };
    if encoding != Encoding::Utf8 && head.as_chunks::<2>().0.contains(&[0, 0]) {
        return None;
    }
    Some((encoding, bom))
}

/// Returns whether a file is text whose lines can be compared and merged as bytes. That is all text
/// but UTF-16, in which a line end is two bytes.
pub(crate) fn has_byte_lines(head: &[u8]) -> bool {
    matches!(text_encoding(head), Some((Encoding::Utf8, _)))
}

#[test]
fn a_signature_makes_no_text_binary() {
    let texts: [&[u8]; 12] = [
        b"BMW;M\xfcnchen\r\n",
        b"MZ 250\t1990\n",
        b"BM \x1b[31mfailed\x1b[0m\x07\n",
        b"ID3 tags\n",
        b"GIF89a is a format\n",
        b"BZh\n",
        b"assert data.startswith('%PDF-1.4')\n",
        b"%PDF-files are not text\n",
        b"-----BEGIN CERTIFICATE-----\n\x01",
        b"{\\rtf1 \x01}",
        b"\xff\xf1\xed\xee\n",
        b"a\x01b\x02c\n",
    ];
    for text in texts {
        assert!(has_byte_lines(text), "{}", text.escape_ascii());
    }
    let binaries: [(&[u8], &str); 5] = [
        (b"%PDF-1.3\n1 0 obj\n", "application/pdf"),
        (b"\r\n%PDF-1.7\n", "application/pdf"),
        (b"!<arch>\nnotes.txt/      0  ", "application/x-unix-archive"),
        (b"\x1f\x8b\x08\x08name", "application/gzip"),
        (b"BM\x36\x10\x01\x01", "image/bmp"),
    ];
    for (bytes, media_type) in binaries {
        assert_eq!((text_encoding(bytes), binary_media_type(bytes)), (None, Some(media_type)));
    }
}
