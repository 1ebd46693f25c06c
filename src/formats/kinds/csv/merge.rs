//! Merges three versions of a CSV file by row and cell.
//!
//! Values decide whether the sides conflict. The result is built from the bytes of the inputs, so
//! quoting, line ends, empty rows and the encoding stay as they were.

use sandfs_core::{Encoding, TextStyle};

use super::{
    identity::{Rows, Versions},
    parse::{CsvFile, Records, as_bytes},
};
use crate::{
    Problem,
    compare::columns::{match_columns, name_keys},
    format::Outcome,
    kinds::text::style_of,
    merge::{
        changed_side,
        order::{Item, merge_order},
    },
};

impl<'a> CsvFile<'a> {
    /// Returns what stands above the first row.
    fn preamble(&self) -> &'a [u8] {
        &self.text[..self.spans.first().map_or(self.text.len(), |span| span.start)]
    }

    /// Returns the empty rows below the last row.
    fn trailer(&self) -> &'a [u8] {
        self.spans.last().map_or(&[], |span| &self.text[span.end..])
    }

    /// Returns the empty rows between a row and the one above it.
    fn lead(&self, row: usize) -> &'a [u8] {
        row.checked_sub(1)
            .map_or(&[], |above| &self.text[self.spans[above].end..self.spans[row].start])
    }

    fn fields(&self, row: usize) -> &'a [u8] {
        &self.text[self.spans[row].start..self.spans[row].fields_end]
    }

    /// Returns a row's line end, which is empty at the end of a file that lacks its last one.
    fn line_end(&self, row: usize) -> &'a [u8] {
        &self.text[self.spans[row].fields_end..self.spans[row].end]
    }

    fn usual_line_end(&self) -> Option<&'a [u8]> {
        (0..self.spans.len()).map(|row| self.line_end(row)).find(|end| !end.is_empty())
    }
}

/// Returns the bytes of a side that changed them. If both did, ours are as good as theirs.
fn layout<'a>(item: &Item, of: impl Fn(usize, usize) -> &'a [u8]) -> &'a [u8] {
    match [0, 1, 2].map(|side| item.at[side].map(|row| of(side, row))) {
        [Some(base), Some(ours), Some(theirs)] if ours == base => theirs,
        [_, ours, theirs] => ours.or(theirs).unwrap_or_default(),
    }
}

/// Matches the columns of the three versions.
fn merge_columns(files: &[CsvFile<'_>; 3]) -> Outcome<Vec<Item>> {
    let base = &files[0].table;
    let mut keys = [Vec::new(), Vec::new(), Vec::new()];
    for (side, file) in files.iter().enumerate() {
        let table = &file.table;
        let has_names = !base.names.is_empty() && !table.names.is_empty();
        if !has_names && table.width() != base.width() && table.len() > 0 && base.len() > 0 {
            return Err(Problem::conflict("it has no header, and its number of columns changed"));
        }
        let matching = match_columns(base, table);
        let key = |(old, name): (&Option<u32>, u64)| old.ok_or(name);
        keys[side] = matching.old_of.iter().zip(name_keys(table)).map(key).collect();
    }
    let merged = merge_order(keys.each_ref().map(Vec::as_slice));
    merged.ok_or_else(|| Problem::conflict("the two sides put the columns in different orders"))
}

/// Writes the merged rows.
struct RowMerger<'a> {
    files: &'a [CsvFile<'a>; 3],
    versions: Versions<'a>,
    columns: Vec<Item>,
    /// Whether a side added, deleted or moved a column.
    is_reshaped: bool,
    readers: [Records<'a>; 3],
    delimiter: u8,
}

impl<'a> RowMerger<'a> {
    fn values(&self, row: &Item, column: &Item) -> [&'a str; 3] {
        [0, 1, 2].map(|side| {
            let at = row.at[side].zip(column.at[side]);
            at.map_or("", |(row, column)| self.files[side].table.cell(row, column as u32).value)
        })
    }

    fn conflict(&self, row: &Item, column: &Item, what: &str) -> Problem {
        let first =
            |item: &Item| (0..3).find_map(|side| Some((&self.files[side].table, item.at[side]?)));
        let row = first(row).map(|(table, row)| {
            let label = table.cells(row).next().map_or("", |(_, cell)| cell.value);
            format!("row {} ({})", row + 1, &label[..label.floor_char_boundary(60)])
        });
        let column = first(column).map(|(table, column)| table.label(column as u32));
        Problem::conflict(format!(
            "{}, {}: {what}",
            row.unwrap_or_default(),
            column.unwrap_or_default()
        ))
    }

    /// Returns the side whose value a cell gets, or `None` if the cell is gone or new and empty.
    fn winner(&self, row: &Item, column: &Item) -> Outcome<Option<usize>> {
        let values = self.values(row, column);
        let has = |side: usize| row.at[side].is_some() && column.at[side].is_some();
        let edits = |side: usize| has(side) && values[side] != values[0];
        if row.is_deleted() || column.is_deleted() {
            if edits(1) || edits(2) {
                let what = if row.is_deleted() { "row" } else { "column" };
                let what = format!("one side changed it, and the other deleted its {what}");
                return Err(self.conflict(row, column, &what));
            }
            return Ok(None);
        }
        let is_added_twice = !has(0) && has(1) && has(2);
        if values[1] != values[2] && (is_added_twice || (edits(1) && edits(2))) {
            let [ours, theirs] = [values[1], values[2]].map(|it| &it[..it.floor_char_boundary(60)]);
            let what = format!("one side has \"{ours}\", and the other \"{theirs}\"");
            return Err(self.conflict(row, column, &what));
        }
        Ok([1, 2].into_iter().find(|&side| edits(side)))
    }

    fn raw_fields(&mut self, side: usize, row: Option<usize>) -> Outcome<Vec<&'a [u8]>> {
        let Some(row) = row else { return Ok(Vec::new()) };
        self.readers[side].seek(self.files[side].spans[row].start);
        self.readers[side].next()?;
        Ok(self.readers[side].raw_fields().collect())
    }

    /// Writes a row's fields, or for a deleted row only checks that no edit is lost with it.
    fn write(&mut self, row: &Item, has_leading_key: bool, out: &mut Vec<u8>) -> Outcome<()> {
        let texts = [0, 1, 2].map(|side| row.at[side].map(|row| self.files[side].fields(row)));
        if !self.is_reshaped
            && let Some(text) = changed_side(texts)
        {
            out.extend(text.unwrap_or_default());
            return Ok(());
        }
        let winners = self.columns.iter().map(|column| self.winner(row, column));
        let winners = winners.collect::<Outcome<Vec<_>>>()?;
        if row.is_deleted() {
            return Ok(());
        }
        if let [Some(base), Some(ours), Some(theirs)] = row.at
            && !has_leading_key
            && winners.contains(&Some(1))
            && winners.contains(&Some(2))
            && !(self.versions.are_alike(base, 1, ours) && self.versions.are_alike(base, 2, theirs))
        {
            let message = format!(
                "its rows cannot be matched for certain, because most of row {} changed",
                base + 1
            );
            return Err(Problem::conflict(message));
        }
        let raw = [
            self.raw_fields(0, row.at[0])?,
            self.raw_fields(1, row.at[1])?,
            self.raw_fields(2, row.at[2])?,
        ];
        let mut fields = Vec::new();
        for (column, winner) in self.columns.iter().zip(winners).filter(|it| !it.0.is_deleted()) {
            let field = |side: usize, at: usize| raw[side].get(at).copied().unwrap_or_default();
            let cell = Item { at: [0, 1, 2].map(|side| row.at[side].and(column.at[side])), gap: 0 };
            fields.push(match winner.and_then(|side| Some((side, cell.at[side]?))) {
                Some((side, at)) => field(side, at),
                None => layout(&cell, field),
            });
        }
        // A row keeps its length, whether it is short or ends with further delimiters.
        let excess =
            |side: usize| raw[side].len() as isize - self.files[side].table.width() as isize;
        let present = |side: usize| row.at[side].map(|_| excess(side));
        let excess = changed_side([0, 1, 2].map(present)).unwrap_or(present(1)).unwrap_or(0);
        let filled = fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1);
        fields.resize(fields.len().saturating_add_signed(excess).max(filled), &[]);
        out.extend(fields.join(&self.delimiter));
        Ok(())
    }
}

fn merge_files(files: &[CsvFile<'_>; 3]) -> Outcome<Vec<u8>> {
    let delimiter = files[0].delimiter;
    if files.iter().any(|file| file.delimiter != delimiter) {
        return Err(Problem::conflict("its versions have different delimiters"));
    }
    let columns = merge_columns(files)?;
    let in_all =
        |column: &Item| Some([column.at[0]?, column.at[1]?, column.at[2]?].map(|it| it as u32));
    let shared = Vec::from_iter(columns.iter().filter_map(in_all));
    let is_reshaped = shared.len() < columns.len() || shared.iter().any(|it| *it != [it[0]; 3]);
    let versions = Versions { tables: files.each_ref().map(|file| &file.table), shared };
    let Rows { items: rows, has_leading_key } = versions.match_rows()?;
    let readers = files.each_ref().map(|file| Records::new(file.text, delimiter, 0));
    let mut merger = RowMerger { files, versions, columns, is_reshaped, readers, delimiter };

    let preamble = changed_side(files.each_ref().map(CsvFile::preamble));
    let mut out =
        Vec::from(preamble.ok_or_else(|| Problem::conflict("both sides changed its title"))?);
    let usual_ends = files.each_ref().map(CsvFile::usual_line_end);
    let usual_end = changed_side(usual_ends).flatten().or(usual_ends[1]).or(usual_ends[2]);
    let usual_end = usual_end.unwrap_or(b"\n");
    let mut last_end = 0;
    for row in &rows {
        if row.is_deleted() {
            merger.write(row, has_leading_key, &mut Vec::new())?;
            continue;
        }
        out.extend(layout(row, |side, row| files[side].lead(row)));
        merger.write(row, has_leading_key, &mut out)?;
        last_end = out.len();
        // If one side converted the line ends, that holds for the other side's new rows too.
        let end = layout(row, |side, row| files[side].line_end(row));
        out.extend(if end.is_empty() || usual_ends[1] != usual_ends[2] { usual_end } else { end });
    }
    let trailers = files.each_ref().map(CsvFile::trailer);
    let trailer = changed_side(trailers).unwrap_or(trailers[1]);
    let ends_open =
        files.each_ref().map(|it| it.spans.last().is_some_and(|it| it.fields_end == it.end));
    if trailer.is_empty() && changed_side(ends_open) == Some(true) && last_end > 0 {
        out.truncate(last_end);
    }
    out.extend(trailer);
    Ok(out)
}

fn encode(style: TextStyle, text: Vec<u8>) -> Vec<u8> {
    let mark = if style.bom > 0 { "\u{feff}" } else { "" };
    let order = match style.encoding {
        Encoding::Utf8 if mark.is_empty() => return text,
        Encoding::Utf8 => return [mark.as_bytes(), &text].concat(),
        Encoding::Utf16Le => u16::to_le_bytes,
        Encoding::Utf16Be => u16::to_be_bytes,
    };
    mark.encode_utf16()
        .chain(String::from_utf8_lossy(&text).encode_utf16())
        .flat_map(order)
        .collect()
}

pub(super) fn merge(versions: [&[u8]; 3]) -> Outcome<Vec<u8>> {
    let styles = [style_of(versions[0])?, style_of(versions[1])?, style_of(versions[2])?];
    let styles = styles.map(|style| TextStyle { is_cr_only: false, ..style });
    let texts = [0, 1, 2].map(|side| as_bytes(styles[side], versions[side]));
    let is_lossy = |side: usize| {
        styles[side].encoding != Encoding::Utf8
            && encode(styles[side], texts[side].to_vec()) != versions[side]
    };
    if (0..3).any(is_lossy) {
        return Err(Problem::damaged("it is not valid UTF-16"));
    }
    // Bytes of different encodings must not end up in one file. ASCII suits any.
    let is_utf8 = |side: usize| str::from_utf8(&texts[side]).is_ok();
    let is_mixed = is_utf8(1) != is_utf8(2)
        && [1, 2].iter().any(|&side| {
            is_utf8(side) && (!texts[side].is_ascii() || styles[side] != TextStyle::default())
        });
    let (Some(style), false) = (changed_side(styles), is_mixed) else {
        return Err(Problem::conflict("the two sides saved it in different encodings"));
    };
    let files =
        [CsvFile::parse(&texts[0])?, CsvFile::parse(&texts[1])?, CsvFile::parse(&texts[2])?];
    Ok(encode(style, merge_files(&files)?))
}
