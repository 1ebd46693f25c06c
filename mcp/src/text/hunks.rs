//! Locates and applies a file's hunks. Their lines must match exactly, but may have moved.

use std::ops::Range;

use sandfs_core::Result;

use super::{Document, unified::Hunk};
use crate::tool_result::invalid;

/// A file's lines without their LF, and the offset of each. `starts` has one more element, which is
/// the length of the text.
struct Lines<'a> {
    text: &'a str,
    lines: Vec<&'a str>,
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        let lines = Vec::from_iter(text.split_terminator('\n'));
        let mut starts = vec![0];
        for line in &lines {
            starts.push((starts[starts.len() - 1] + line.len() + 1).min(text.len()));
        }
        Self { text, lines, starts }
    }

    /// Returns the index of the line at which `old` occurs: `expected` if it matches there, and
    /// otherwise the only match. An error completes the sentence "hunk N ...".
    fn find(&self, old: &[&str], expected: Option<usize>) -> Result<usize, String> {
        let fits = |&at: &usize| self.lines.get(at..).is_some_and(|rest| rest.starts_with(old));
        if let Some(at) = expected.or(self.lines.is_empty().then_some(0)).filter(fits) {
            return Ok(at);
        }
        if old.is_empty() {
            return Err("has no context, and no line number that the file has".into());
        }
        match (0..self.lines.len()).filter(fits).collect::<Vec<_>>()[..] {
            [at] => Ok(at),
            [] => Err(self.mismatch(old)),
            ref all => {
                let some: Vec<_> = all.iter().take(5).map(|at| (at + 1).to_string()).collect();
                let count = all.len();
                let some = some.join(", ");
                Err(format!("fits {count} places (lines {some}); give its line, or more context"))
            }
        }
    }

    /// Describes the first line that differs at the position where the hunk matches best.
    fn mismatch(&self, old: &[&str]) -> String {
        let run = |at: usize| self.lines[at..].iter().zip(old).take_while(|(a, b)| a == b).count();
        let best = (0..self.lines.len()).rev().map(|at| (run(at), at)).max_by_key(|it| it.0);
        let short = |line: &str| format!("{:?}", &line[..line.floor_char_boundary(200)]);
        let differing = |at: usize, index: usize| {
            let found = self.lines.get(at).map_or("past the end".into(), |it| short(it));
            format!(
                "does not fit: line {} is {found}, not {}; read the file again",
                at + 1,
                short(old[index])
            )
        };
        match best.filter(|it| it.0 > 0) {
            None => match self.lines.iter().position(|line| line.trim() == old[0].trim()) {
                Some(at) => differing(at, 0),
                None => format!("does not fit: no line is {}; read the file again", short(old[0])),
            },
            Some((len, at)) => differing(at + len, len),
        }
    }

    /// Locates a hunk. Returns its first line's index, the range that it replaces, and the new
    /// text.
    fn locate(
        &self,
        [old, new]: [&str; 2],
        at: Option<usize>,
    ) -> Result<(usize, Range<usize>, String), String> {
        let wanted: Vec<&str> = old.split_terminator('\n').collect();
        let at = self.find(&wanted, at)?;
        let range = self.starts[at]..self.starts[at + wanted.len()];
        let mut new = new.to_owned();
        let is_at_end = range.end == self.text.len();
        let is_open = |text: &str| !text.is_empty() && !text.ends_with('\n');
        if is_at_end && is_open(self.text) && !is_open(old) {
            // The patch ignores that the file has no final newline, so it must not add one.
            new = format!(
                "{}{}",
                if old.is_empty() { "\n" } else { "" },
                new.strip_suffix('\n').unwrap_or(&new)
            );
        } else if !is_at_end && is_open(&new) {
            return Err("says that the file ends where it does not; read the file again".into());
        }
        Ok((at, range, new))
    }
}

/// Returns the replacement that each hunk makes in `text`, in the order of the text.
fn locate_hunks(text: &str, hunks: &[Hunk], is_exact: bool) -> Result<Vec<(Range<usize>, String)>> {
    let lines = Lines::new(text);
    let mut all = Vec::new();
    let mut drift = 0;
    for (index, hunk) in hunks.iter().enumerate() {
        let sides = hunk.sides.each_ref().map(|side| {
            let is_first = hunk.starts.is_some_and(|starts| starts[0] <= 1) && !text.is_empty();
            let side = if is_first { side.strip_prefix('\u{feff}').unwrap_or(side) } else { side };
            if is_exact { side.to_owned() } else { side.replace("\r\n", "\n") }
        });
        let stated = hunk.starts.map(|starts| starts[0].saturating_sub(1));
        let expected = if text.is_empty() {
            None
        } else {
            stated.map(|line| line.saturating_add_signed(drift))
        };
        let found = lines.locate([&sides[0], &sides[1]], expected);
        let (at, range, new) = found.map_err(|why| invalid(format!("hunk {} {why}", index + 1)))?;
        drift = stated.map_or(drift, |stated| at.wrapping_sub(stated) as isize);
        all.push((range, new));
    }
    all.sort_by_key(|(range, _)| (range.start, range.end));
    match all.windows(2).any(|pair| pair[0].0.end > pair[1].0.start) {
        true => Err(invalid("two hunks overlap; join them into one")),
        false => Ok(all),
    }
}

impl Document {
    /// Applies all hunks, or none. Hunks that contain CRs are first tried against the exact text,
    /// and then against the normalized text.
    pub(super) fn apply(&mut self, hunks: &[Hunk]) -> Result<()> {
        let has_cr = hunks.iter().flat_map(|hunk| &hunk.sides).any(|side| side.contains('\r'));
        let exact = has_cr.then(|| self.text(true));
        let exact =
            exact.and_then(|text| Some((locate_hunks(&text, hunks, true).ok()?, text, true)));
        let (found, text, is_exact) = match exact {
            Some(found) => found,
            None => {
                let text = self.text(false);
                (locate_hunks(&text, hunks, false)?, text, false)
            }
        };
        let found: Vec<_> = found.iter().map(|(range, new)| (range.clone(), &**new)).collect();
        self.replace(&text, is_exact, &found)?;
        let first = hunks.iter().find(|it| it.starts.is_some_and(|starts| starts[0] <= 1));
        match first.map(|hunk| hunk.sides.each_ref().map(|side| side.starts_with('\u{feff}'))) {
            Some([had, has]) if had != has && !text.is_empty() => self.set_bom(has),
            _ => {}
        }
        Ok(())
    }
}
