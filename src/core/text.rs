//! Decodes text files, whichever encoding and line ends they were saved with.

use std::{borrow::Cow, sync::LazyLock};

use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::file_format::{HEAD, text_encoding};

/// How many bytes [`TextStyle::chars`] decodes at once.
const BLOCK: usize = 256;
/// The character that Windows-1252 has for each byte.
static WINDOWS_1252_CHARS: LazyLock<Vec<char>> = LazyLock::new(|| {
    let bytes = Vec::from_iter(0..=u8::MAX);
    WINDOWS_1252.decode_without_bom_handling(&bytes).0.chars().collect()
});

/// How characters are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    /// UTF-8, in which each invalid byte stands for its Windows-1252 character.
    #[default]
    Utf8,
    /// UTF-16, the low byte first.
    Utf16Le,
    /// UTF-16, the high byte first.
    Utf16Be,
}

impl Encoding {
    /// Decodes bytes that have no byte order mark. What is not valid UTF-16 becomes U+FFFD.
    fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Utf16Le => UTF_16LE.decode_without_bom_handling(bytes).0,
            Self::Utf16Be => UTF_16BE.decode_without_bom_handling(bytes).0,
            Self::Utf8 => match str::from_utf8(bytes) {
                Ok(text) => text.into(),
                Err(_) => utf8_chars(bytes).map(|(c, _)| c).collect(),
            },
        }
    }

    /// Returns each character of `bytes`, with the number of bytes that it takes.
    fn measure(self, bytes: &[u8]) -> Vec<(char, usize)> {
        if self == Self::Utf8 {
            return utf8_chars(bytes).collect();
        }
        let mut chars = Vec::from_iter(self.decode(bytes).chars().map(|c| (c, 2 * c.len_utf16())));
        // The last character may stand for an odd number of bytes.
        if let Some((last, others)) = chars.split_last_mut() {
            last.1 = bytes.len() - others.iter().map(|it| it.1).sum::<usize>();
        }
        chars
    }

    /// Returns how many of `bytes` can be decoded before the next ones are known. The rest may be
    /// the start of a character or of a CRLF.
    fn complete_len(self, bytes: &[u8]) -> usize {
        if self == Self::Utf8 {
            let tail = bytes.len().saturating_sub(4);
            let opens = |byte: &u8| *byte >= 0xc0 || *byte == b'\r';
            return bytes[tail..].iter().rposition(opens).map_or(bytes.len(), |index| tail + index);
        }
        let (units, _) = bytes.as_chunks::<2>();
        let order = if self == Self::Utf16Le { u16::from_le_bytes } else { u16::from_be_bytes };
        let is_open = matches!(units.last().copied().map(order), Some(0x0d | 0xd800..0xdc00));
        2 * (units.len() - usize::from(is_open))
    }
}

/// Iterates over the characters of UTF-8 with their lengths. An invalid byte is read as
/// Windows-1252.
fn utf8_chars(bytes: &[u8]) -> impl Iterator<Item = (char, usize)> {
    bytes.utf8_chunks().flat_map(|chunk| {
        let strays = chunk.invalid().iter().map(|&byte| (WINDOWS_1252_CHARS[usize::from(byte)], 1));
        chunk.valid().chars().map(|c| (c, c.len_utf8())).chain(strays)
    })
}

/// The encoding and the line ends of a text file, as detected from its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TextStyle {
    /// How its characters are stored.
    pub encoding: Encoding,
    /// The length of its byte order mark, which is not part of the text.
    pub bom: usize,
    /// Whether a carriage return alone ends its lines.
    pub is_cr_only: bool,
}

impl TextStyle {
    /// Detects the style of a file that starts with `head`. Returns `None` if it is not text.
    pub fn of(head: &[u8]) -> Option<Self> {
        let head = &head[..head.len().min(HEAD)];
        let (encoding, bom) = text_encoding(head)?;
        // The last character may be half of a CRLF.
        let before_last = &head[..head.len().min(HEAD - 2)];
        let is_cr_only = !head.contains(&b'\n') && encoding.decode(before_last).contains('\r');
        Some(Self { encoding, bom, is_cr_only })
    }

    /// Returns each character of `bytes`, with the number of bytes that it takes.
    pub fn chars(self, mut bytes: &[u8]) -> impl Iterator<Item = (char, usize)> {
        let blocks = std::iter::from_fn(move || {
            let len = match bytes.len() {
                0 => return None,
                len @ ..=BLOCK => len,
                _ => self.encoding.complete_len(&bytes[..BLOCK]),
            };
            bytes.split_off(..len)
        });
        blocks.flat_map(move |block| self.encoding.measure(block))
    }

    /// Returns the byte for a character in Windows-1252, if it has one.
    pub fn windows_1252(c: char) -> Option<u8> {
        if c.is_ascii() {
            return u8::try_from(c).ok();
        }
        u8::try_from(WINDOWS_1252_CHARS.iter().position(|&it| it == c)?).ok()
    }

    /// Does the same as [`Self::windows_1252`].
    pub fn latin1(c: char) -> Option<u8> {
        Self::windows_1252(c)
    }

    /// Decodes a whole file to UTF-8. See [`Decoder`].
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        Decoder::new(self).convert(&bytes[self.bom.min(bytes.len())..])
    }
}

/// Turns a file into UTF-8, part by part. Line ends stay, but those that are a lone CR become LF.
pub struct Decoder {
    style: TextStyle,
    is_begun: bool,
    /// The end of the last part, which may be the start of a character or of a CRLF.
    rest: Vec<u8>,
}

impl Decoder {
    /// Makes a decoder for the start of a file.
    pub fn new(style: TextStyle) -> Self {
        Self { style, is_begun: false, rest: Vec::new() }
    }

    fn convert<'a>(&self, bytes: &'a [u8]) -> Cow<'a, str> {
        let text = self.style.encoding.decode(bytes);
        match self.style.is_cr_only {
            true => text.replace("\r\n", "\n").replace('\r', "\n").into(),
            false => text,
        }
    }

    /// Decodes the next part. The first part must hold the whole byte order mark.
    pub fn feed<'a>(&mut self, part: &'a [u8], is_last: bool) -> Cow<'a, str> {
        let skipped = if std::mem::replace(&mut self.is_begun, true) { 0 } else { self.style.bom };
        let mut bytes = Cow::Borrowed(&part[skipped.min(part.len())..]);
        if !self.rest.is_empty() {
            bytes = [&self.rest[..], &bytes].concat().into();
        }
        let end = if is_last { bytes.len() } else { self.style.encoding.complete_len(&bytes) };
        self.rest = bytes[end..].into();
        match bytes {
            Cow::Borrowed(bytes) => self.convert(&bytes[..end]),
            Cow::Owned(bytes) => self.convert(&bytes[..end]).into_owned().into(),
        }
    }
}

#[test]
fn parts_decode_as_the_whole_does_wherever_they_are_cut() {
    let text = "é€\r\n😀 plain text, long enough to tell\r\n";
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(order).collect()
    };
    let files: [(Vec<u8>, &str); 6] = [
        (text.into(), text),
        ([b"\xef\xbb\xbf", text.as_bytes()].concat(), text),
        (utf16(u16::to_le_bytes), text),
        (utf16(u16::to_be_bytes), text),
        (b"caf\xe9 \x80 \xc3\xa9 \xe2\x82".into(), "café € é â‚"),
        (b"one\rtwo\r\rthree".into(), "one\ntwo\n\nthree"),
    ];
    for (bytes, expected) in files {
        let style = TextStyle::of(&bytes).unwrap();
        assert_eq!(style.decode(&bytes), expected);
        for cut in 3..bytes.len() {
            let mut decoder = Decoder::new(style);
            let first = decoder.feed(&bytes[..cut], false);
            assert_eq!(first + decoder.feed(&bytes[cut..], true), expected, "{cut}");
        }
    }
    assert_eq!(TextStyle::of(b"\x7fELF\x02\x01\x01\0\0\0\0\0"), None);
    assert_eq!(TextStyle::of(b"t\0e\0x\0t\0").map(|it| it.encoding), Some(Encoding::Utf16Le));
}

#[test]
fn characters_cover_every_byte_and_agree_with_the_whole_text() {
    let mut random = fastrand::Rng::with_seed(1);
    let alphabet = b"a\r\n\x00\x80\x81\x9f\xa9\xc3\xd8\xdc\xe2\xf0\xff";
    for encoding in [Encoding::Utf8, Encoding::Utf16Le, Encoding::Utf16Be].repeat(200) {
        let style = TextStyle { encoding, ..TextStyle::default() };
        let len = random.usize(..4 * BLOCK);
        let bytes = Vec::from_iter((0..len).map(|_| alphabet[random.usize(..alphabet.len())]));
        assert_eq!(String::from_iter(style.chars(&bytes).map(|it| it.0)), style.decode(&bytes));
        assert_eq!(style.chars(&bytes).map(|it| it.1).sum::<usize>(), len);
    }
    for byte in 0..=u8::MAX {
        let (c, _) = TextStyle::default().chars(&[byte]).next().unwrap();
        assert_eq!(TextStyle::windows_1252(c), Some(byte));
    }
    assert_eq!(['\u{80}', 'Ж'].map(TextStyle::latin1), [None; 2]);
}
