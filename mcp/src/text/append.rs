//! Adds text to the end of a file in the file's own encoding and line ends.

use sandfs_core::{Encoding, ErrorKind, OpenFile, Result, TextStyle, Workspace, WorkspacePath};

use super::document::encode;

/// How much of a file's start and end is searched for a line end.
const SAMPLE: u64 = 64 << 10;
const PART: u64 = 1 << 20;
/// The most times that a file is examined, if its source keeps changing meanwhile.
const ATTEMPTS: usize = 3;

/// Returns the last line ending in `part`, which must start at a code unit boundary.
fn last_line_end(style: TextStyle, part: &[u8]) -> Option<&'static str> {
    let text = TextStyle { bom: 0, is_cr_only: false, ..style }.decode(part);
    match text.rfind('\n') {
        Some(end) if text[..end].ends_with('\r') => Some("\r\n"),
        Some(_) => Some("\n"),
        // A CR that is not the last character may only redraw a line, as a progress bar does.
        None => (style.is_cr_only && text.ends_with('\r')).then_some("\r"),
    }
}

/// Returns whether a file has non-ASCII bytes, none of which form a UTF-8 character. It stops
/// reading at the first multi-byte character.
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

/// Encodes `text` with the encoding and the line endings of `file`. Returns `None` if the file is
/// not text.
async fn encode_like(mut file: OpenFile, text: &str) -> Result<Option<Vec<u8>>> {
    let (head, attr) = file.read(0, SAMPLE).await?;
    let Some(style) = TextStyle::of(&head) else { return Ok(None) };
    let mut line_end = None;
    // Text that contains a CR keeps its own line endings, as it does in an edit.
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

/// Returns the bytes that append `text` to the file at `path`. They are plain UTF-8 if the file is
/// new or is not text.
pub(crate) async fn bytes_to_append(
    ws: &Workspace,
    path: &WorkspacePath,
    text: String,
) -> Result<Vec<u8>> {
    let mut attempts = 1;
    loop {
        // The write makes a missing file, and reports any other reason why it cannot be opened.
        let Ok(file) = ws.open(path).await else { return Ok(text.into()) };
        match encode_like(file, &text).await {
            Ok(bytes) => return Ok(bytes.unwrap_or_else(|| text.into())),
            Err(error) if error.kind() == ErrorKind::SourceChanged && attempts < ATTEMPTS => {
                attempts += 1;
            }
            Err(error) => return Err(error.at(path)),
        }
    }
}
