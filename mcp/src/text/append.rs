//! Adds text to the end of a file in the file's own encoding and line ends.

use sandfs_core::{Encoding, ErrorKind, OpenFile, Result, TextStyle, Workspace, WorkspacePath};

use super::document::encode;

/// How much of a file's start and end is searched for a line end.
const SAMPLE: u64 = 64 << 10;
const PART: u64 = 1 << 20;
/// How often a file is looked at again because its source changed meanwhile.
const ATTEMPTS: usize = 3;

/// The last line end in a part of a file that starts at a whole code unit.
fn last_line_end(style: TextStyle, part: &[u8]) -> Option<&'static str> {
    let text = TextStyle { bom: 0, is_cr_only: false, ..style }.decode(part);
    match text.rfind('\n') {
        Some(end) if text[..end].ends_with('\r') => Some("\r\n"),
        Some(_) => Some("\n"),
        // A CR that is not the last character may only redraw a line, as a progress bar does.
        None => (style.is_cr_only && text.ends_with('\r')).then_some("\r"),
    }
}

/// Whether a file has bytes beyond ASCII, and none of them are UTF-8. It is read up to its first
/// character of several bytes.
async fn is_windows_1252(file: &mut OpenFile, size: u64) -> Result<bool> {
    let mut has_strays = false;
    for offset in (0..size).step_by(PART as usize) {
        // The parts overlap, so that each character is whole in one of them.
        let (part, _) = file.read(offset, PART + 3).await?;
        if part.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) {
            return Ok(false);
        }
        has_strays |= !part.is_ascii();
    }
    Ok(has_strays)
}

/// `None` if the file is not text.
async fn in_style_of(mut file: OpenFile, text: &str) -> Result<Option<Vec<u8>>> {
    let (head, attr) = file.read(0, SAMPLE).await?;
    let Some(style) = TextStyle::of(&head) else { return Ok(None) };
    let mut line_end = None;
    // Whoever writes a CR knows the line ends, as in an edit.
    if !text.contains('\r') {
        let (tail, _) = file.read(attr.size.saturating_sub(SAMPLE) & !1, 2 * SAMPLE).await?;
        let in_head = || last_line_end(TextStyle { is_cr_only: false, ..style }, &head);
        line_end = last_line_end(style, &tail).or_else(in_head);
    }
    let is_windows_1252 = style.encoding == Encoding::Utf8
        && !text.is_ascii()
        && is_windows_1252(&mut file, attr.size).await?;
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.replace('\n', line_end.unwrap_or("\n")).chars() {
        encode(c, style.encoding, is_windows_1252, &mut bytes)?;
    }
    Ok(Some(bytes))
}

/// The bytes that add `text` to the file at `path`. They are plain UTF-8 for a file that is new,
/// or is not text.
pub(crate) async fn bytes_to_append(
    ws: &Workspace,
    path: &WorkspacePath,
    text: String,
) -> Result<Vec<u8>> {
    let mut attempts = 1;
    loop {
        // The write makes a missing file, and reports any other reason why it cannot be opened.
        let Ok(file) = ws.open(path).await else { return Ok(text.into()) };
        match in_style_of(file, &text).await {
            Ok(bytes) => return Ok(bytes.unwrap_or_else(|| text.into())),
            Err(error) if error.kind() == ErrorKind::SourceChanged && attempts < ATTEMPTS => {
                attempts += 1;
            }
            Err(error) => return Err(error.at(path)),
        }
    }
}
