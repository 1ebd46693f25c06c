//! Files as text, however people saved them.

use std::borrow::Cow;

use crate::merge::is_text;

/// How much of a file's start decides its style.
const HEAD: usize = 8000;
/// What Windows-1252 has at 0x80 to 0x9f. All other bytes are the same as in Latin-1.
const WINDOWS: [char; 32] = [
    '€', '\u{81}', '‚', 'ƒ', '„', '…', '†', '‡', 'ˆ', '‰', 'Š', '‹', 'Œ', '\u{8d}', 'Ž', '\u{8f}',
    '\u{90}', '‘', '’', '“', '”', '•', '–', '—', '˜', '™', 'š', '›', 'œ', '\u{9d}', 'ž', 'Ÿ',
];

/// How characters are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    /// UTF-8, in which a byte that does not fit stands for its Latin-1 character.
    #[default]
    Utf8,
    /// UTF-16, the low byte first.
    Utf16Le,
    /// UTF-16, the high byte first.
    Utf16Be,
}

/// What a text file's start tells of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TextStyle {
    /// How its characters are stored.
    pub encoding: Encoding,
    /// The length of its byte order mark, which is no part of the text.
    pub bom: usize,
    /// Whether a carriage return alone ends its lines.
    pub is_cr_only: bool,
}

/// UTF-16 without a mark is taken for such only if it is nearly all Latin text.
fn unmarked_utf16(head: &[u8]) -> Option<Encoding> {
    let (pairs, _) = head.as_chunks::<2>();
    let is_plain = |low: u8, high: u8| high == 0 && (low >= b' ' || low.is_ascii_whitespace());
    let count = |low: usize| pairs.iter().filter(|it| is_plain(it[low], it[1 - low])).count();
    let orders = [Encoding::Utf16Le, Encoding::Utf16Be];
    (0..2).find(|&low| pairs.len() >= 4 && count(low) * 10 >= pairs.len() * 9).map(|it| orders[it])
}

impl TextStyle {
    /// The style of a file that starts with `head`; `None` if it is not text.
    pub fn of(head: &[u8]) -> Option<Self> {
        let head = &head[..head.len().min(HEAD)];
        let (encoding, bom) = match head {
            [0xff, 0xfe, ..] => (Encoding::Utf16Le, 2),
            [0xfe, 0xff, ..] => (Encoding::Utf16Be, 2),
            _ if !is_text(head) => (unmarked_utf16(head)?, 0),
            [0xef, 0xbb, 0xbf, ..] => (Encoding::Utf8, 3),
            _ => (Encoding::Utf8, 0),
        };
        let mut style = Self { encoding, bom, is_cr_only: false };
        if encoding != Encoding::Utf8 && head.as_chunks::<2>().0.contains(&[0, 0]) {
            return None;
        }
        // The last one may be half of a CRLF.
        let before_last = &head[..head.len().min(HEAD - 2)];
        style.is_cr_only =
            !head.contains(&b'\n') && style.chars(before_last).any(|it| it.0 == '\r');
        Some(style)
    }

    /// Each character of `bytes`, with the number of bytes that it takes.
    pub fn chars(self, mut bytes: &[u8]) -> impl Iterator<Item = (char, usize)> {
        std::iter::from_fn(move || {
            let (c, len) = match (self.encoding, bytes) {
                (_, []) => return None,
                (Encoding::Utf8, &[byte @ ..0x80, ..]) => (byte.into(), 1),
                (Encoding::Utf8, &[byte, ..]) => {
                    let first = bytes[..bytes.len().min(4)].utf8_chunks().next()?.valid();
                    let latin1 = WINDOWS.get(usize::from(byte - 0x80)).copied();
                    let found = first.chars().next().map(|c| (c, c.len_utf8()));
                    found.unwrap_or((latin1.unwrap_or(byte.into()), 1))
                }
                (order, _) => {
                    let unit = |&pair: &[u8; 2]| match order {
                        Encoding::Utf16Le => u16::from_le_bytes(pair),
                        _ => u16::from_be_bytes(pair),
                    };
                    match char::decode_utf16(bytes.as_chunks().0.iter().map(unit)).next() {
                        Some(Ok(c)) => (c, 2 * c.len_utf16()),
                        _ => (char::REPLACEMENT_CHARACTER, bytes.len().min(2)),
                    }
                }
            };
            bytes = &bytes[len..];
            Some((c, len))
        })
    }

    /// The byte for a character in Latin-1 with Windows's additions, if it has one.
    pub fn latin1(c: char) -> Option<u8> {
        let added = WINDOWS.iter().position(|&it| it == c).map(|index| 0x80 + index as u8);
        added.or(u8::try_from(c).ok().filter(|byte| !(0x80..0xa0).contains(byte)))
    }

    /// A whole file as UTF-8. See [`Decoder`].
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
    /// A decoder at the start of a file.
    pub fn new(style: TextStyle) -> Self {
        Self { style, is_begun: false, rest: Vec::new() }
    }

    fn convert<'a>(&self, bytes: &'a [u8]) -> Cow<'a, str> {
        let text = match (self.style.encoding, str::from_utf8(bytes)) {
            (Encoding::Utf8, Ok(text)) => Cow::Borrowed(text),
            _ => self.style.chars(bytes).map(|(c, _)| c).collect(),
        };
        match self.style.is_cr_only {
            true => text.replace("\r\n", "\n").replace('\r', "\n").into(),
            false => text,
        }
    }

    /// The text of the next part. The first part holds all of the byte order mark.
    pub fn feed<'a>(&mut self, part: &'a [u8], is_last: bool) -> Cow<'a, str> {
        let skipped = if std::mem::replace(&mut self.is_begun, true) { 0 } else { self.style.bom };
        let mut bytes = Cow::Borrowed(&part[skipped.min(part.len())..]);
        if !self.rest.is_empty() {
            bytes = [&self.rest[..], &bytes].concat().into();
        }
        let tail = bytes.len().saturating_sub(4);
        let end = match self.style.encoding {
            _ if is_last => bytes.len(),
            Encoding::Utf8 => {
                let opens = |byte: &u8| *byte >= 0xc0 || *byte == b'\r';
                bytes[tail..].iter().rposition(opens).map_or(bytes.len(), |index| tail + index)
            }
            _ => {
                let last = (bytes.len() & !1).saturating_sub(2);
                let high = usize::from(self.style.encoding == Encoding::Utf16Le);
                let opens =
                    |it: &[u8]| it[high] & 0xfc == 0xd8 || (it[high], it[1 - high]) == (0, 13);
                if bytes.get(last..last + 2).is_some_and(opens) { last } else { bytes.len() & !1 }
            }
        };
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
