//! Prints a comparison as text.
//!
//! The first character of a line says what it is, as in a patch. A file's own text can never start
//! a line, because its line breaks and other control characters are escaped.

use std::{borrow::Cow, fmt::Write};

use sandfs_core::{FileInfo, Kind, quote};

use crate::{CellDiff, DiffKind, RichFile, RowDiff, SectionDiff, Status, table::Cell};

/// Escapes what a terminal would interpret, and what would reorder the text around it.
pub(crate) fn visible(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\t')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let escape = |c: char| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

fn cell_text(value: &Option<String>, formula: &Option<String>) -> String {
    let [value, formula] = [value, formula].map(|it| it.as_deref().unwrap_or(""));
    match (Cell { value, formula }).text() {
        text if text.is_empty() => "(empty)".into(),
        text if text.trim() != text || text.contains(" -> ") || text == "(empty)" => {
            format!("\"{text}\"")
        }
        text => text,
    }
}

impl SectionDiff {
    /// Describes the section in one line, such as `sheet Budget: 2 rows modified, 1 added`.
    pub fn summary(&self) -> String {
        let mut facts = Vec::new();
        match self.kind {
            DiffKind::Added if !self.name.is_empty() => facts.push("new".into()),
            DiffKind::Deleted if !self.name.is_empty() => facts.push("deleted".into()),
            DiffKind::Moved => facts.push("moved".into()),
            _ => {}
        }
        facts.extend(self.old_name.as_ref().map(|name| format!("was {name}")));
        let counts = self.counts;
        let all = [counts.modified, counts.added, counts.deleted, counts.moved];
        let counted =
            all.into_iter().zip(["modified", "added", "deleted", "moved"]).filter(|it| it.0 > 0);
        for (position, (count, what)) in counted.enumerate() {
            facts.push(match (position, count) {
                (0, 1) => format!("1 {} {what}", self.unit),
                (0, _) => format!("{count} {}s {what}", self.unit),
                _ => format!("{count} {what}"),
            });
        }
        let columns = if self.kind == DiffKind::Modified { &self.columns[..] } else { &[] };
        for column in columns {
            let what = match column.kind {
                DiffKind::Added => "added",
                DiffKind::Deleted => "deleted",
                DiffKind::Moved => "moved",
                _ => continue,
            };
            facts.push(format!("column \"{}\" {what}", column.name));
        }
        let separator = if self.name.is_empty() || facts.is_empty() { "" } else { ": " };
        format!("{}{separator}{}", self.name, facts.join(", "))
    }

    fn row_lines(&self, row: &RowDiff) -> Vec<String> {
        let number = row.new.or(row.old).unwrap_or(0);
        let name = |cell: &CellDiff| &self.columns[cell.column].name;
        let whole = |sign: char| {
            let text = |cell: &CellDiff| match row.new {
                Some(_) => cell_text(&cell.new, &cell.new_formula),
                None => cell_text(&cell.old, &cell.old_formula),
            };
            let is_header = row.cells.iter().all(|cell| *name(cell) == text(cell));
            let named = |cell: &CellDiff| match is_header {
                true => text(cell),
                false => format!("{}: {}", name(cell), text(cell)),
            };
            let cells = row.cells.iter().map(named);
            vec![format!("{sign} row {number}: {}", Vec::from_iter(cells).join(" | "))]
        };
        let label = &row.label[..row.label.floor_char_boundary(60)];
        let changed = |cell: &CellDiff| {
            let place = match &cell.address {
                Some(address) => format!("{address} ({label}, {})", name(cell)),
                None => format!("row {number} ({label}), {}", name(cell)),
            };
            let old = cell_text(&cell.old, &cell.old_formula);
            format!("~ {place}: {old} -> {}", cell_text(&cell.new, &cell.new_formula))
        };
        match row.kind {
            DiffKind::Added => whole('+'),
            DiffKind::Deleted => whole('-'),
            DiffKind::Modified => row.cells.iter().filter(|it| it.changed).map(changed).collect(),
            DiffKind::Moved => {
                vec![format!("> row {number} ({label}) was row {}", row.old.unwrap_or(0))]
            }
            DiffKind::Unchanged => whole(' '),
        }
    }

    fn text_lines(&self) -> Vec<String> {
        let mut lines = vec![format!("@@ {}", self.summary())];
        // The numbers that the next line has on each side, unless some lines are skipped.
        let mut next = [1, 1];
        for (position, line) in self.lines.iter().enumerate() {
            let numbers = [line.old, line.new];
            let is_after_gap =
                numbers.iter().zip(next).any(|(it, next)| it.is_some_and(|it| it > next));
            if is_after_gap || (position == 0 && self.kind == DiffKind::Modified) {
                lines.push(format!("@ {} {}", self.unit, line.new.or(line.old).unwrap_or(0)));
            }
            let skipped = (0..2).filter_map(|side| numbers[side]?.checked_sub(next[side])).max();
            for side in 0..2 {
                next[side] = numbers[side].map_or(next[side] + skipped.unwrap_or(0), |it| it + 1);
            }
            let sign = match numbers {
                [None, _] => '+',
                [_, None] => '-',
                _ => ' ',
            };
            lines.push(format!("{sign} {}", line.text));
        }
        lines.extend(self.rows.iter().flat_map(|row| self.row_lines(row)));
        if self.counts.unlisted > 0 {
            lines.push(format!("# {} more are not listed", self.counts.unlisted));
        }
        lines
    }
}

impl RichFile {
    /// Returns the sentences that say what became of the file, apart from its sections.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        let sides = [self.file.old, self.file.new];
        match sides {
            [Some(old), Some(new)] if old.kind != new.kind => {
                remarks.push(format!("it was a {}, and is a {}", old.kind.name(), new.kind.name()));
            }
            [Some(old), Some(new)] if old.mode != new.mode => {
                remarks.push(format!("its mode changed from {:o} to {:o}", old.mode, new.mode));
            }
            [Some(only), None] | [None, Some(only)] if only.kind == Kind::Dir => {
                remarks.push("it is an empty directory".into());
            }
            [Some(only), None] | [None, Some(only)] if only.kind != Kind::File => {
                remarks.push(format!("it is a {}", only.kind.name()));
            }
            _ => {}
        }
        match self.diff.status {
            Status::SavedAgain => {
                remarks.push("it was only saved again: all that is compared is the same".into());
            }
            Status::Identical if self.file.change.renamed_from.is_some() => {
                remarks.push("its content is the same".into());
            }
            Status::Binary => {
                let size = |side: Option<FileInfo>| side.map(|it| format!("{} bytes", it.size));
                let sizes = Vec::from_iter(sides.into_iter().filter_map(size)).join(" -> ");
                remarks.push(format!("it is binary, in no format that can be shown: {sizes}"));
            }
            _ => {}
        }
        remarks.extend(self.diff.notes.iter().cloned());
        remarks.extend(self.diff.left_out.as_ref().map(|it| format!("not compared: {it}")));
        remarks
    }

    /// Returns the comparison as lines of text, which a terminal shows as they are.
    pub fn to_text(&self) -> String {
        let change = &self.file.change;
        let mut text = format!("{} ", change.kind.letter());
        if let Some(from) = &change.renamed_from {
            let _ = write!(text, "{} => ", quote(from.relative()));
        }
        text += &quote(change.path.relative());
        if let Some(format) = &self.diff.format {
            let _ = write!(text, " ({})", visible(format));
        }
        text.push('\n');
        let remarks = self.remarks().into_iter().map(|remark| format!("# {remark}"));
        for line in self.diff.sections.iter().flat_map(SectionDiff::text_lines).chain(remarks) {
            text.extend([&visible(&line), "\n"]);
        }
        text
    }
}
