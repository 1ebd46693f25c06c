//! The lines that enclose both sides of a conflict in a text file.

use super::content::text;
use crate::{
    Result,
    tree::{State, StoredConflict},
};

/// The length of git's markers.
pub(super) const USUAL_LENGTH: usize = 7;
/// A length that distinguishes the markers of a merge from any that the merged files had already.
pub(super) const LONG_LENGTH: usize = 61;

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// Returns the sign that a line repeats, if the line is a [`LONG_LENGTH`] marker.
fn long_marker(line: &[u8]) -> Option<u8> {
    let (signs, rest) = line.split_at_checked(LONG_LENGTH)?;
    let sign = match rest.trim_ascii_end() {
        b" ours" => b'<',
        b"" => b'=',
        b" theirs" => b'>',
        _ => return None,
    };
    signs.iter().all(|&byte| byte == sign).then_some(sign)
}

/// Turns [`LONG_LENGTH`] markers into usual ones that name the two sides. They get the same line
/// end as the first line.
pub(super) fn label(merged: &[u8], ours: &str, theirs: &str) -> Vec<u8> {
    let mut text = Vec::with_capacity(merged.len());
    let mut is_open = false;
    let first = lines(merged).find(|line| long_marker(line).is_none());
    let line_end = if first.is_some_and(|line| line.ends_with(b"\r\n")) { "\r\n" } else { "\n" };
    for line in lines(merged) {
        let marker = match long_marker(line) {
            Some(b'<') => format!("<<<<<<< {ours}"),
            Some(b'=') if is_open => "=======".into(),
            Some(b'>') => format!(">>>>>>> {theirs}"),
            _ => {
                text.extend(line);
                continue;
            }
        };
        is_open = marker.starts_with('<');
        text.extend(marker.as_bytes());
        text.extend(line_end.as_bytes());
    }
    text
}

/// Returns whether `now` is what [`label`] makes of `merged`, whatever the names of the sides were.
pub(super) fn is_as_written(merged: &[u8], now: &[u8]) -> bool {
    let is_same = |(written, now): (&[u8], &[u8])| match long_marker(written) {
        Some(sign) => now.starts_with(&[sign; USUAL_LENGTH]),
        None => written == now,
    };
    lines(merged).count() == lines(now).count() && lines(merged).zip(lines(now)).all(is_same)
}

/// Returns whether a conflict's file has a line that opens or closes a conflict, and that neither
/// side had.
pub(super) async fn are_left(state: &State, stored: &StoredConflict) -> Result<bool> {
    let path = &stored.conflict.path;
    let Some(leaf) = state.live().leaf_at(path).await? else { return Ok(false) };
    let Some(now) = text(&state.index, &leaf).await? else { return Ok(false) };
    let mut sides = Vec::new();
    for leaf in stored.ours.iter().chain([&stored.theirs]).filter_map(|it| it.get(path)) {
        sides.extend(text(&state.index, leaf).await?);
    }
    let is_marker = |line: &&[u8]| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> ");
    let earlier = sides.iter().map(|side| lines(side).filter(is_marker).count()).sum::<usize>();
    let known = std::collections::HashSet::<&[u8]>::from_iter(
        sides.iter().flat_map(|side| lines(side).filter(is_marker)),
    );
    let markers = Vec::from_iter(lines(&now).filter(is_marker));
    Ok(markers.len() > earlier || markers.iter().any(|line| !known.contains(line)))
}
