//! Plain text, in UTF-8 or UTF-16.

use sandfs_core::{Encoding, TextStyle};

use crate::{
    Problem,
    document::{Body, Document, Identity, Section},
    format::{Description, Format, Outcome, Sample},
};

pub(crate) struct Text;

pub(super) fn style_of(bytes: &[u8]) -> Outcome<TextStyle> {
    TextStyle::of(bytes).ok_or_else(|| Problem::damaged("it is not text"))
}

/// Describes how a text is stored. `text` is the decoded form of `bytes`.
pub(super) fn describe_style(
    style: TextStyle,
    bytes: &[u8],
    text: &[u8],
) -> Vec<(&'static str, String)> {
    let encoding = match style.encoding {
        Encoding::Utf16Le => "UTF-16LE",
        Encoding::Utf16Be => "UTF-16BE",
        Encoding::Utf8 if str::from_utf8(bytes).is_ok() => "UTF-8",
        Encoding::Utf8 => "Windows-1252",
    };
    let mark = if style.bom > 0 { " with a byte order mark" } else { "" };
    let mut facts = vec![("encoding", format!("{encoding}{mark}"))];
    let ends = memchr::memchr_iter(b'\n', text).count();
    let line_end = match memchr::memmem::find_iter(text, b"\r\n").count() {
        _ if style.is_cr_only => "CR",
        _ if ends == 0 => return facts,
        0 => "LF",
        pairs if pairs == ends => "CRLF",
        _ => "a mix of LF and CRLF",
    };
    facts.push(("line ends", line_end.into()));
    facts
}

impl Format for Text {
    fn describe(&self) -> Description {
        Description { name: "text", leaves_out: "", merges_by: None, is_generic: true }
    }

    fn matches(&self, sample: Sample<'_>) -> bool {
        sample.is_text()
    }

    fn read(&self, bytes: &[u8]) -> Outcome<Document> {
        let style = style_of(bytes)?;
        let text = style.decode(bytes);
        let lines = Body::Lines(text.lines().map(Into::into).collect());
        let mut document = Document::of(vec![Section::new("", Identity::Name, lines)]);
        document.style = describe_style(style, bytes, text.as_bytes());
        let end = if text.ends_with('\n') { "a line break" } else { "no line break" };
        document.style.push(("ending", end.into()));
        Ok(document)
    }
}
