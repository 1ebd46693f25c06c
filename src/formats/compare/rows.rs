//! Compares the rows and the cells of two tables.

use super::{
    Comparison,
    columns::{match_columns, shared},
    formulas::Shift,
};
use crate::{
    CellDiff, ColumnDiff, DiffKind, RowDiff, SectionDiff,
    matching::{Matching, Pair},
    table::{Cell, Table, are_distinct, hash_of, letters},
};

/// If more rows than this have only moved, they are counted and not listed.
const MAX_LISTED_MOVES: u64 = 100;
/// How many of the first columns are tried as a key.
const KEY_CANDIDATES: usize = 3;

/// Returns whether no two rows have the same value in a column. Empty cells do not count.
fn is_key(table: &Table, column: u32) -> bool {
    let values = (0..table.len()).map(|row| table.cell(row, column).value);
    are_distinct(values.filter(|value| !value.is_empty()).map(hash_of).collect())
}

fn match_rows([old, new]: [&Table; 2], columns: &Matching) -> Matching {
    let mut matching = Matching::new(old.len(), new.len());
    let new_key = old.key.iter().map(|&column| columns.new_of[column as usize]);
    if !old.key.is_empty() && new_key.eq(new.key.iter().copied().map(Some)) {
        let keys = [old, new].map(|table| table.hash_rows(&table.key));
        matching.pair_equal(&keys[0], &keys[1]);
        return matching;
    }
    let [old_columns, new_columns] = shared(columns);
    let hashes = [old.hash_rows(&old_columns), new.hash_rows(&new_columns)];
    matching.pair_equal(&hashes[0], &hashes[1]);
    matching.pair_moved(&hashes[0], &hashes[1]);
    let pairs = || old_columns.iter().copied().zip(new_columns.iter().copied());
    if matching.new_of.contains(&None)
        && matching.old_of.contains(&None)
        && let Some((a, b)) =
            pairs().take(KEY_CANDIDATES).find(|it| is_key(old, it.0) && is_key(new, it.1))
    {
        let key = |cell: Cell<'_>| (!cell.value.is_empty()).then(|| hash_of(cell.value));
        matching.pair_unique([&|row| key(old.cell(row, a)), &|row| key(new.cell(row, b))]);
    }
    matching.pair_in_gaps(|a, b| {
        let cells = pairs().map(|it| (old.cell(a, it.0), new.cell(b, it.1)));
        let filled = cells.filter(|(old, new)| !old.is_empty() || !new.is_empty());
        filled.map(|(old, new)| if old == new { 1 } else { -1 }).sum::<i64>() >= 0
    });
    if new.sheet.is_some() {
        matching.pair_in_gaps(|a, b| old.number(a) == new.number(b));
    }
    matching
}

/// How a cell differs.
#[derive(Clone, Copy, PartialEq)]
enum CellChange {
    Same,
    Changed,
    /// Only the references of its formula have followed their cells.
    Shifted,
    /// Only its formula's stored result is gone.
    LostResult,
}

/// Two tables with their matched columns and rows.
struct Tables<'a> {
    shift: Shift<'a>,
    /// All columns, in the order in which they are shown.
    columns: Vec<Pair>,
}

impl<'a> Tables<'a> {
    fn cells(&self, row: Pair, column: Pair) -> [Cell<'a>; 2] {
        let [old, new] = self.shift.tables;
        let cell = |table: &'a Table, at: Option<(usize, usize)>| {
            at.map_or_else(Cell::default, |(row, column)| table.cell(row, column as u32))
        };
        [cell(old, row.0.zip(column.0)), cell(new, row.1.zip(column.1))]
    }

    fn change(&self, [old, new]: [Cell<'_>; 2]) -> CellChange {
        if old == new {
            return CellChange::Same;
        }
        if old.formula.is_empty() || new.formula.is_empty() {
            return CellChange::Changed;
        }
        // A library that writes a workbook stores no results.
        let has_new_result =
            old.value != new.value && !old.value.is_empty() && !new.value.is_empty();
        match old.formula == new.formula {
            _ if has_new_result => CellChange::Changed,
            true if new.value.is_empty() => CellChange::LostResult,
            true => CellChange::Same,
            false if self.shift.explains(old.formula, new.formula) => CellChange::Shifted,
            false => CellChange::Changed,
        }
    }

    fn column(&self, column: Pair, has_moved: bool) -> ColumnDiff {
        let [old, new] = self.shift.tables;
        let (table, position) = column.1.map_or((old, column.0.unwrap_or(0)), |it| (new, it));
        let kind = match column {
            (None, _) => DiffKind::Added,
            (_, None) => DiffKind::Deleted,
            _ if has_moved => DiffKind::Moved,
            _ => DiffKind::Unchanged,
        };
        let letters = table.sheet.as_ref().map(|_| letters(position as u32));
        ColumnDiff { name: table.label(position as u32), letters, kind }
    }

    fn row(&self, row: Pair, kind: DiffKind) -> RowDiff {
        let [old, new] = self.shift.tables;
        let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let cell = |(position, &column): (usize, &Pair)| {
            let [before, after] = self.cells(row, column);
            let address = match row.1.zip(column.1) {
                Some((row, column)) => new.address(row, column as u32),
                None => {
                    row.0.zip(column.0).and_then(|(row, column)| old.address(row, column as u32))
                }
            };
            (!before.is_empty() || !after.is_empty()).then(|| CellDiff {
                column: position,
                address,
                changed: self.change([before, after]) == CellChange::Changed,
                old: text(before.value),
                new: text(after.value),
                old_formula: text(before.formula),
                new_formula: text(after.formula),
            })
        };
        let (table, position) = row.1.map_or((old, row.0.unwrap_or(0)), |it| (new, it));
        let key = table.key.iter().map(|&column| table.cell(position, column).value);
        let label = match table.cells(position).next() {
            Some((_, first)) if table.key.is_empty() => first.value.into(),
            _ => Vec::from_iter(key).join(", "),
        };
        RowDiff {
            kind,
            old: row.0.map(|it| old.number(it)),
            new: row.1.map(|it| new.number(it)),
            label,
            cells: self.columns.iter().enumerate().filter_map(cell).collect(),
        }
    }
}

impl Comparison {
    pub(super) fn rows(&mut self, tables: [&Table; 2], diff: &mut SectionDiff) {
        let columns = match_columns(tables[0], tables[1]);
        let rows = match_rows(tables, &columns);
        let ordered = columns.in_order();
        let both = Tables {
            shift: Shift { tables, rows: &rows, columns: &columns },
            columns: ordered.iter().map(|it| it.0).collect(),
        };
        diff.columns =
            ordered.iter().map(|&(column, has_moved)| both.column(column, has_moved)).collect();

        let mut shifted = 0;
        let mut lost_results = 0;
        let mut kinds = Vec::new();
        for (row, has_moved) in rows.in_order() {
            let mut is_changed = false;
            for &column in &both.columns {
                match both.change(both.cells(row, column)) {
                    CellChange::Same => {}
                    CellChange::Changed => is_changed = true,
                    CellChange::Shifted => shifted += 1,
                    CellChange::LostResult => lost_results += 1,
                }
            }
            let counts = &mut diff.counts;
            let (kind, count) = match row {
                (None, _) => (DiffKind::Added, &mut counts.added),
                (_, None) => (DiffKind::Deleted, &mut counts.deleted),
                _ if is_changed => (DiffKind::Modified, &mut counts.modified),
                _ if has_moved => (DiffKind::Moved, &mut counts.moved),
                _ => (DiffKind::Unchanged, &mut 0),
            };
            *count += 1;
            kinds.push((row, kind));
        }

        let lists_moves = diff.counts.moved <= MAX_LISTED_MOVES;
        let is_listed =
            |kind| kind != DiffKind::Unchanged && (kind != DiffKind::Moved || lists_moves);
        for (position, &(row, kind)) in kinds.iter().enumerate() {
            let mut around = kinds[position.saturating_sub(1)..].iter().take(3);
            if is_listed(kind) {
                match self.take_room() {
                    true => diff.rows.push(both.row(row, kind)),
                    false => diff.counts.unlisted += u64::from(kind != DiffKind::Moved),
                }
            } else if self.options.with_row_context
                && self.room > 0
                && around.any(|it| is_listed(it.1))
            {
                diff.rows.push(both.row(row, DiffKind::Unchanged));
            }
        }
        let name = &diff.name;
        if shifted > 0 {
            self.notes.push(format!(
                "{name}: formulas that only follow their moved cells are not listed ({shifted})"
            ));
        }
        if lost_results > 0 {
            self.notes.push(format!(
                "{name}: formulas have lost their stored results ({lost_results}); a spreadsheet program computes them again"
            ));
        }
    }
}
