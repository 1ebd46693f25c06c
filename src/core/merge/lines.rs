//! The three-way merge of texts by their lines.

use diffy::{ConflictStyle, IncompleteHunkStyle, MergeOptions};
use imara_diff::{Algorithm, Diff, InternedInput, TokenSource};

use super::markers;
use crate::file_format::{MAX_TEXT, has_byte_lines};

/// The most lines that one side may add and remove.
const MAX_EDITS: u32 = 50_000;
/// After this many added and removed lines, the texts are cut at the next place that both sides
/// left alone. `diffy` takes time quadratic in the edits of one piece.
const PIECE_EDITS: usize = 1000;
/// How many lines in a row both sides must have left alone before a cut.
const LINES_BEFORE_CUT: usize = 3;

/// Merges by lines. The text is `Err` if it has conflict markers, and `None` if the three are
/// not all text, or are too large or too different.
pub fn merge_text(ancestor: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Result<Vec<u8>, Vec<u8>>> {
    merge_bytes([ancestor, ours, theirs], markers::USUAL_LENGTH)
}

fn diffs_to_sides([ancestor, ours, theirs]: [&[u8]; 3]) -> [Diff; 2] {
    let mut input = InternedInput::new(ancestor, ours);
    let to_ours = Diff::compute(Algorithm::Myers, &input);
    input.update_after(theirs.tokenize());
    [to_ours, Diff::compute(Algorithm::Myers, &input)]
}

/// Cuts the three texts into pieces that can be merged one by one. `diffs` go from the ancestor to
/// each side.
fn pieces<'a>(mut texts: [&'a [u8]; 3], diffs: &[Diff; 2]) -> Vec<[&'a [u8]; 3]> {
    let mut lines = texts.map(|text| text.split_inclusive(|byte| *byte == b'\n').peekable());
    // For each text, the number of its next line, and the length of its present piece.
    let mut numbers = [0; 3];
    let mut lengths = [0; 3];
    let mut edits = 0;
    let mut untouched = 0;
    let mut pieces = Vec::new();
    while let Some(line) = lines[0].next() {
        lengths[0] += line.len();
        untouched += 1;
        for (side, diff) in (1..).zip(diffs) {
            let mut touched = usize::from(diff.is_removed(numbers[0]));
            let mut needs_line = touched == 0;
            while needs_line && let Some(line) = lines[side].next() {
                needs_line = diff.is_added(numbers[side]);
                touched += usize::from(needs_line);
                lengths[side] += line.len();
                numbers[side] += 1;
            }
            edits += touched;
            untouched = if touched > 0 { 0 } else { untouched };
        }
        numbers[0] += 1;
        if edits >= PIECE_EDITS && untouched >= LINES_BEFORE_CUT && lines[0].peek().is_some() {
            pieces.push([0, 1, 2].map(|side| &texts[side][..lengths[side]]));
            texts = [0, 1, 2].map(|side| &texts[side][lengths[side]..]);
            lengths = [0; 3];
            edits = 0;
        }
    }
    pieces.push(texts);
    pieces
}

pub(super) fn merge_bytes(
    texts: [&[u8]; 3],
    marker_length: usize,
) -> Option<Result<Vec<u8>, Vec<u8>>> {
    if !texts.iter().all(|it| has_byte_lines(it) && it.len() as u64 <= MAX_TEXT) {
        return None;
    }
    let diffs = diffs_to_sides(texts);
    if diffs.iter().any(|diff| diff.count_additions() + diff.count_removals() > MAX_EDITS) {
        return None;
    }
    let mut options = MergeOptions::new();
    options.set_conflict_marker_length(marker_length);
    options.set_conflict_style(ConflictStyle::Merge);
    options.set_incomplete_hunk_style(IncompleteHunkStyle::Git);
    let mut merged = Vec::with_capacity(texts[1].len());
    let mut has_conflict = false;
    for [ancestor, ours, theirs] in pieces(texts, &diffs) {
        let (Ok(text) | Err(text)) =
            options.merge_bytes(ancestor, ours, theirs).inspect_err(|_| has_conflict = true);
        merged.extend(text);
    }
    Some(if has_conflict { Err(merged) } else { Ok(merged) })
}

#[test]
fn a_merge_in_pieces_equals_the_merge_of_the_whole() {
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut texts = [(); 3].map(|()| String::new());
        for number in 0..6000 {
            // With an even seed, the sides never edit the same or adjacent lines.
            let may_edit = |side| side > 0 && (seed % 2 == 1 || number % 4 == 2 * side - 1);
            for (side, text) in texts.iter_mut().enumerate() {
                *text += &match random.u8(..8) {
                    0 if may_edit(side) => String::new(),
                    1 if may_edit(side) => format!("{number} by {side}\r\n"),
                    2 if may_edit(side) => format!("before {number} by {side}\n{number}\n"),
                    _ => format!("{number}\n"),
                };
            }
        }
        let [ancestor, ours, theirs] = texts.each_ref().map(|it| it.trim_end().as_bytes());
        let diffs = diffs_to_sides([ancestor, ours, theirs]);
        assert!(pieces([ancestor, ours, theirs], &diffs).len() > 1);
        let mut options = MergeOptions::new();
        options.set_conflict_style(ConflictStyle::Merge);
        options.set_incomplete_hunk_style(IncompleteHunkStyle::Git);
        let whole = options.merge_bytes(ancestor, ours, theirs);
        assert!(merge_text(ancestor, ours, theirs) == Some(whole), "seed {seed}");
    }
}
