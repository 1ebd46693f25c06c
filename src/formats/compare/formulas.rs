//! Recognises a formula that a spreadsheet program adjusted because rows or columns were inserted.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::{
    matching::Matching,
    table::{Table, letters},
};

/// A string, a reference into another sheet, or a reference into this one in four parts.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""[^"]*"|![$A-Z0-9:]+|(\$?)\b([A-Z]{1,3})(\$?)([0-9]{1,7})\b"#)
        .expect("the pattern is valid")
});

/// Where the rows and the columns of an old sheet are in a new one.
pub(super) struct Shift<'a> {
    pub tables: [&'a Table; 2],
    pub rows: &'a Matching,
    pub columns: &'a Matching,
}

impl Shift<'_> {
    fn moved_reference(&self, found: &Captures<'_>) -> Option<String> {
        let [old, new] = self.tables;
        let column =
            found.get(2)?.as_str().bytes().fold(0, |sum, it| sum * 26 + usize::from(it - b'A') + 1);
        let column = (*self.columns.new_of.get(column - 1)?)?;
        let row = self.rows.new_of[old.row_numbered(found[4].parse().ok()?)?]?;
        Some(format!("{}{}{}{}", &found[1], letters(column), &found[3], new.number(row as usize)))
    }

    /// Returns whether `new` is `old` with each reference following its cell.
    pub fn explains(&self, old: &str, new: &str) -> bool {
        let moved = |found: &Captures<'_>| self.moved_reference(found).unwrap_or(found[0].into());
        TOKEN.replace_all(old, moved) == new
    }
}
