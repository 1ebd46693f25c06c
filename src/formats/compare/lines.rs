//! Compares the lines or the paragraphs of two sections.

use imara_diff::{Algorithm, Diff, InternedInput};

use super::Comparison;
use crate::{DiffLine, SectionDiff};

impl Comparison {
    pub(super) fn lines(&mut self, [old, new]: [&[String]; 2], diff: &mut SectionDiff) {
        let mut input = InternedInput::default();
        input.update_before(old.iter().map(String::as_str));
        input.update_after(new.iter().map(String::as_str));
        let mut found = Diff::compute(Algorithm::Myers, &input);
        found.postprocess_lines(&input);
        let hunks = Vec::from_iter(found.hunks());
        let line = |a: Option<u32>, b: Option<u32>| {
            let text = b.map_or_else(|| &old[a.unwrap_or(0) as usize], |b| &new[b as usize]);
            let [old, new] = [a, b].map(|position| position.map(|it| u64::from(it) + 1));
            DiffLine { old, new, text: text.clone() }
        };
        let context = self.options.context;
        // The first old line that is not listed yet.
        let mut listed = 0;
        for (position, hunk) in hunks.iter().enumerate() {
            diff.counts.deleted += hunk.before.len() as u64;
            diff.counts.added += hunk.after.len() as u64;
            if self.room > 0 {
                let above = (1..=context.min(hunk.before.start - listed)).rev();
                let above =
                    above.map(|it| line(Some(hunk.before.start - it), Some(hunk.after.start - it)));
                diff.lines.extend(above);
            }
            let deleted = hunk.before.clone().map(|it| (Some(it), None));
            for (a, b) in deleted.chain(hunk.after.clone().map(|it| (None, Some(it)))) {
                match self.take_room() {
                    true => diff.lines.push(line(a, b)),
                    false => diff.counts.unlisted += 1,
                }
            }
            let next = hunks.get(position + 1).map_or(old.len() as u32, |it| it.before.start);
            let below = if self.room > 0 { context.min(next - hunk.before.end) } else { 0 };
            diff.lines.extend(
                (0..below).map(|it| line(Some(hunk.before.end + it), Some(hunk.after.end + it))),
            );
            listed = hunk.before.end + below;
        }
    }
}
