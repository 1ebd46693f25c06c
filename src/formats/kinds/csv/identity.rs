//! Decides which rows of three versions are the same row. Where that is not certain, it refuses.
//!
//! A row is identified by a *key*, which is a few columns whose values no two rows share. Without a
//! key it is identified by all its cells, so that an edited row is one deleted and one added.

use foldhash::{HashMap, HashSet};

use crate::{
    Problem,
    format::Outcome,
    merge::order::{Item, adds_among_replaced, deletes_duplicate, merge_order, numbered},
    table::{Table, are_distinct},
};

/// The most leading columns that together may be a key.
const MAX_KEY_WIDTH: usize = 3;
/// How many of the first columns are tried as a key by themselves.
const MAX_KEY_COLUMN: usize = 8;
/// The most pairs of a deleted and an added row that are compared.
const MAX_COMPARISONS: usize = 1_000_000;

/// The three tables, with the positions in each of the columns that all of them have.
pub(super) struct Versions<'a> {
    pub tables: [&'a Table; 3],
    pub shared: Vec<[u32; 3]>,
}

/// The rows of the three versions, matched.
pub(super) struct Rows {
    pub items: Vec<Item>,
    /// Whether the key is the first columns. Any other may be unique only by chance.
    pub has_leading_key: bool,
}

fn uncertain(why: impl std::fmt::Display) -> Problem {
    Problem::conflict(format!("its rows cannot be matched for certain, because {why}"))
}

impl Versions<'_> {
    fn hashes(&self, side: usize, columns: &[[u32; 3]]) -> Vec<u64> {
        self.tables[side].hash_rows(&Vec::from_iter(columns.iter().map(|it| it[side])))
    }

    /// Returns each row's hash of `columns`, if no two rows of a version have the same.
    fn unique_hashes(&self, columns: &[[u32; 3]]) -> Option<[Vec<u64>; 3]> {
        let of = |side| {
            let hashes = self.hashes(side, columns);
            are_distinct(hashes.clone()).then_some(hashes)
        };
        Some([of(0)?, of(1)?, of(2)?])
    }

    /// Returns whether a side gave a row what another row had, which it changed or deleted too.
    /// The key is then only a running number, and the rows were numbered again.
    fn is_renumbered(&self, key: &[[u32; 3]], keys: &[Vec<u64>; 3], items: &[Item]) -> bool {
        let rest = Vec::from_iter(self.shared.iter().copied().filter(|it| !key.contains(it)));
        let old = self.hashes(0, &rest);
        [1, 2].into_iter().any(|side| {
            let new = self.hashes(side, &rest);
            let contents = |item: &Item| Some((old[item.at[0]?], item.at[side].map(|it| new[it])));
            let changed = items.iter().filter_map(contents).filter(|it| Some(it.0) != it.1);
            let lost = HashSet::from_iter(changed.clone().map(|it| it.0));
            changed.filter_map(|it| it.1).any(|new| lost.contains(&new))
                || self.has_shifted_edits(&rest, side, keys)
        })
    }

    /// Returns whether a side kept the keys in their places, as a running number does, while an
    /// edited row moved: it is more like another row of the ancestor than like the one in its place.
    fn has_shifted_edits(&self, rest: &[[u32; 3]], side: usize, keys: &[Vec<u64>; 3]) -> bool {
        let common = keys[0].len().min(keys[side].len());
        if keys[0][..common] != keys[side][..common] {
            return false;
        }
        let in_place =
            Vec::from_iter((0..common).map(|row| self.equal_cells(rest, row, side, row)));
        let in_place = |row: usize| in_place.get(row).copied().unwrap_or(0);
        let changed = |side: usize| (0..keys[side].len()).filter(|&row| in_place(row) < rest.len());
        rest.iter().take(MAX_KEY_COLUMN).any(|column| {
            let value = |side: usize, row: usize| self.tables[side].cell(row, column[side]).value;
            let old_rows = HashMap::from_iter(changed(0).map(|row| (value(0, row), row)));
            changed(side).any(|row| {
                old_rows.get(value(side, row)).is_some_and(|&old| {
                    self.equal_cells(rest, old, side, row) > in_place(row).max(in_place(old))
                })
            })
        })
    }

    fn equal_cells(&self, columns: &[[u32; 3]], base_row: usize, side: usize, row: usize) -> usize {
        let is_equal = |column: &&[u32; 3]| {
            self.tables[0].cell(base_row, column[0]) == self.tables[side].cell(row, column[side])
        };
        columns.iter().filter(is_equal).count()
    }

    /// Returns whether at least half of the shared cells of two rows are equal.
    pub fn are_alike(&self, base_row: usize, side: usize, row: usize) -> bool {
        self.equal_cells(&self.shared, base_row, side, row) * 2 >= self.shared.len()
    }

    /// Fails if a row that both sides deleted may really have been edited by one of them.
    fn check_deletions(&self, items: &[Item]) -> Outcome<()> {
        let added = Vec::from_iter(items.iter().filter(|item| item.is_added_by_one()));
        let deleted = items.iter().filter(|item| item.is_deleted_by_both());
        let is_too_many = deleted.clone().count().saturating_mul(added.len()) > MAX_COMPARISONS;
        for (gap, row) in deleted.filter_map(|item| Some((item.gap, item.at[0]?))) {
            let may_be_edit = |new: &&Item| {
                new.gap == gap
                    || [1, 2]
                        .iter()
                        .any(|&side| new.at[side].is_some_and(|it| self.are_alike(row, side, it)))
            };
            if is_too_many || added.iter().any(may_be_edit) {
                return Err(uncertain(format_args!(
                    "both sides changed or deleted row {}, and no column identifies it",
                    row + 1
                )));
            }
        }
        Ok(())
    }

    pub fn match_rows(&self) -> Outcome<Rows> {
        let leading =
            (1..=MAX_KEY_WIDTH.min(self.shared.len())).map(|width| (&self.shared[..width], true));
        let single =
            self.shared.chunks(1).take(MAX_KEY_COLUMN).skip(1).map(|column| (column, false));
        let mut candidates = leading.chain(single);
        let key = candidates
            .find_map(|(key, is_leading)| Some((key, is_leading, self.unique_hashes(key)?)));
        let reordered = || Problem::conflict("the two sides put the rows in different orders");
        let mut by_key = None;
        if let Some((key, has_leading_key, hashes)) = key {
            let items = merge_order(hashes.each_ref().map(Vec::as_slice)).ok_or_else(reordered)?;
            if !self.is_renumbered(key, &hashes, &items) {
                by_key = Some(Rows { items, has_leading_key });
            }
        }
        let rows = match by_key {
            Some(rows) => rows,
            None => {
                let keys = [0, 1, 2].map(|side| numbered(&self.hashes(side, &self.shared)));
                let items =
                    merge_order(keys.each_ref().map(Vec::as_slice)).ok_or_else(reordered)?;
                if deletes_duplicate(&items, &keys[0]) {
                    return Err(uncertain("one of several equal rows was changed or deleted"));
                }
                Rows { items, has_leading_key: true }
            }
        };
        if adds_among_replaced(&rows.items) {
            return Err(uncertain("one side added a row between two that the other replaced"));
        }
        self.check_deletions(&rows.items)?;
        Ok(rows)
    }
}
