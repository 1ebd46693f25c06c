//! Rows of cells, stored compactly enough for millions of them.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

/// How many rows at a table's start are searched for its header.
const HEADER_ROWS: usize = 30;

/// One cell. Both parts are empty for a cell that has nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Cell<'a> {
    /// Its value. For a formula this is the stored result, which a file need not have.
    pub value: &'a str,
    /// Its formula, with the `=`.
    pub formula: &'a str,
}

impl Cell<'_> {
    pub fn is_empty(self) -> bool {
        self.value.is_empty() && self.formula.is_empty()
    }

    /// Returns the text that people read, such as `=A1*2 (14)`.
    pub fn text(self) -> String {
        match (self.formula, self.value) {
            (only, "") | ("", only) => only.into(),
            (formula, value) => format!("{formula} ({value})"),
        }
    }
}

struct StoredCell {
    column: u32,
    formula_len: u32,
    /// Where its formula and its value end in the table's text.
    end: usize,
}

/// A table. It stores no empty cell and no empty row.
#[derive(Default)]
pub(crate) struct Table {
    text: String,
    cells: Vec<StoredCell>,
    /// For each row, the number that users know it by, and the position of its first cell.
    rows: Vec<(u64, usize)>,
    width: u32,
    /// The names of the columns, as far as they have any.
    pub names: Vec<String>,
    /// The columns that identify a row, if the format declares that.
    pub key: Vec<u32>,
    /// For a sheet, its name. Its cells have addresses such as `B7`.
    pub sheet: Option<String>,
}

/// Hashes a value, with the same result throughout a process.
pub(crate) fn hash_of(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// Returns whether no hash occurs twice. For millions of them, sorting beats a hash set, whose
/// accesses miss the processor's cache.
pub(crate) fn are_distinct(mut hashes: Vec<u64>) -> bool {
    hashes.sort_unstable();
    hashes.is_sorted_by(|a, b| a < b)
}

/// Returns the letters of a sheet's column, counted from 0.
pub(crate) fn letters(column: u32) -> String {
    let letter = char::from(b'A' + (column % 26) as u8);
    if column < 26 { letter.into() } else { format!("{}{letter}", letters(column / 26 - 1)) }
}

/// Returns the position of the first row that is about as full as the fullest. That is the header,
/// unless it has a number which is not a year. The rows above it are a title.
pub(crate) fn find_header<'a>(rows: impl Iterator<Item = Vec<(u32, &'a str)>>) -> Option<usize> {
    let rows = Vec::from_iter(rows.take(HEADER_ROWS));
    let most = rows.iter().map(Vec::len).max()?;
    let position = rows.iter().position(|row| {
        // The first column of an exported data frame has no name.
        let lacks_first = row.first().is_some_and(|cell| cell.0 == 1) && row.len() + 1 == most;
        row.len() * 3 > most * 2 || lacks_first
    })?;
    let is_name = |text: &str| {
        let is_year = text.parse().is_ok_and(|year: u32| (1900..2200).contains(&year));
        let is_number = text.contains(|c: char| c.is_ascii_digit())
            && text.chars().all(|c| c.is_ascii_digit() || "+-.,: ".contains(c));
        is_year || !is_number
    };
    rows[position].iter().all(|cell| is_name(cell.1)).then_some(position)
}

impl Table {
    /// Adds a cell. Cells must come row by row, and from left to right.
    pub fn push(&mut self, row: u64, column: u32, cell: Cell<'_>) {
        if cell.is_empty() {
            return;
        }
        self.begin_row(row);
        self.text.extend([cell.formula, cell.value]);
        let formula_len = cell.formula.len() as u32;
        self.cells.push(StoredCell { column, formula_len, end: self.text.len() });
        self.width = self.width.max(column.saturating_add(1));
    }

    /// Adds a cell that has no formula.
    pub fn push_value(&mut self, row: u64, column: u32, value: &str) {
        self.push(row, column, Cell { value, formula: "" });
    }

    fn begin_row(&mut self, number: u64) {
        if self.rows.last().is_none_or(|last| last.0 != number) {
            self.rows.push((number, self.cells.len()));
        }
    }

    /// Takes the names of the columns from a row, which stays a row.
    pub fn name_columns_after(&mut self, row: usize) {
        let names = (0..self.width).map(|column| self.cell(row, column).value.to_owned());
        self.names = names.collect();
    }

    /// Returns the header that [`find_header`] finds.
    pub fn find_header(&self) -> Option<usize> {
        let values = |row| self.cells(row).map(|(column, cell)| (column, cell.value)).collect();
        find_header((0..self.len()).map(values))
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn width(&self) -> u32 {
        self.width.max(self.names.len() as u32)
    }

    /// Returns the number that users know a row by.
    pub fn number(&self, row: usize) -> u64 {
        self.rows[row].0
    }

    /// Returns the position of the row with this number.
    pub fn row_numbered(&self, number: u64) -> Option<usize> {
        self.rows.binary_search_by_key(&number, |row| row.0).ok()
    }

    /// Returns a column's own name, which may be empty.
    pub fn name(&self, column: u32) -> &str {
        self.names.get(column as usize).map_or("", String::as_str)
    }

    /// Returns a column's name, or else its letters or its number.
    pub fn label(&self, column: u32) -> String {
        match self.name(column) {
            "" if self.sheet.is_some() => letters(column),
            "" => format!("column {}", column + 1),
            name => name.into(),
        }
    }

    /// Returns the address of a sheet's cell, such as `B7`.
    pub fn address(&self, row: usize, column: u32) -> Option<String> {
        self.sheet.as_ref().map(|_| format!("{}{}", letters(column), self.number(row)))
    }

    fn positions(&self, row: usize) -> std::ops::Range<usize> {
        self.rows[row].1..self.rows.get(row + 1).map_or(self.cells.len(), |next| next.1)
    }

    fn at(&self, position: usize) -> Cell<'_> {
        let start = position.checked_sub(1).map_or(0, |previous| self.cells[previous].end);
        let stored = &self.cells[position];
        let (formula, value) = self.text[start..stored.end].split_at(stored.formula_len as usize);
        Cell { value, formula }
    }

    /// Iterates over the cells of a row that are not empty, with their columns.
    pub fn cells(&self, row: usize) -> impl Iterator<Item = (u32, Cell<'_>)> {
        self.positions(row).map(|position| (self.cells[position].column, self.at(position)))
    }

    pub fn cell(&self, row: usize, column: u32) -> Cell<'_> {
        let positions = self.positions(row);
        let cells = &self.cells[positions.clone()];
        let found = match cells.get(column as usize) {
            Some(cell) if cell.column == column => Ok(column as usize),
            _ => cells.binary_search_by_key(&column, |it| it.column),
        };
        found.map_or_else(|_| Cell::default(), |offset| self.at(positions.start + offset))
    }

    /// Hashes some cells of a row. A formula counts without its result and its digits, so that a
    /// row keeps its hash when it moves down.
    pub fn hash_row(&self, row: usize, columns: &[u32]) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        for &column in columns {
            match self.cell(row, column) {
                Cell { formula: "", value } => value.hash(&mut hasher),
                Cell { formula, .. } => {
                    formula
                        .split(|c: char| c.is_ascii_digit())
                        .filter(|part| !part.is_empty())
                        .for_each(|part| part.hash(&mut hasher));
                }
            }
        }
        hasher.finish()
    }

    /// Returns [`Self::hash_row`] of every row.
    pub fn hash_rows(&self, columns: &[u32]) -> Vec<u64> {
        (0..self.len()).map(|row| self.hash_row(row, columns)).collect()
    }
}
