//! `csv`: picks columns and rows of a table. Cells keep their bytes, and lines end in LF.

use std::{borrow::Cow, cmp::Ordering};

use csv::{ByteRecord, ReaderBuilder, WriterBuilder};
use sandfs_core::TextStyle;

use super::{Arguments, Command, Failure, Outcome, Process};

pub(super) const CSV: Command = Command::streaming(
    "csv",
    "-d --delimiter CHARACTER, --no-header",
    "headers|count|select COLUMNS|sort COLUMN|filter COLUMN OPERATOR VALUE [FILE]",
    |p, args| Box::pin(csv(p, args)),
)
.preprocessed_by(|words| {
    // The value in `filter n = -1` is not a flag.
    if let Some(index) =
        words.iter().position(|it| it.starts_with('-') && it.parse::<f64>().is_ok())
    {
        words.insert(index, "--".into());
    }
});

/// A row that is appended to the input. If it is not parsed as a row of its own, a quote was left
/// open.
const END_MARKER: &[u8] = b"\0";

struct Table {
    header: Option<ByteRecord>,
    rows: Vec<ByteRecord>,
    delimiter: u8,
}

fn text(cell: Option<&[u8]>) -> Cow<'_, str> {
    TextStyle::default().decode(cell.unwrap_or_default())
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

fn reader(bytes: &[u8], delimiter: u8) -> impl Iterator<Item = csv::Result<ByteRecord>> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter);
    builder.from_reader(bytes).into_byte_records()
}

/// Refuses a table whose first row cannot be its header.
fn check_first_row(rows: &[ByteRecord], args: &Arguments) -> Result<(), String> {
    let Some(first) = rows.first() else { return Ok(()) };
    let other_separator = first.as_slice().iter().find(|byte| b";\t|".contains(byte));
    if let Some(separator) = other_separator.map(|byte| byte.escape_ascii())
        && first.len() == 1
        && !args.has("-d")
    {
        return Err(format!(
            "seems to be separated by '{separator}'; add -d '{separator}', or -d ,"
        ));
    }
    let filled = |row: &ByteRecord| row.iter().filter(|cell| !cell.is_empty()).count();
    if filled(first) == 1 && rows.iter().any(|row| filled(row) > 2) && !args.has("--no-header") {
        return Err("seems to have a title above its header; skip that with tail -n +2".into());
    }
    Ok(())
}

impl Table {
    fn parse(name: &str, mut bytes: Vec<u8>, args: &Arguments) -> Outcome<Self> {
        if bytes.contains(&0) {
            let reason = format!("{name} has NUL bytes; if it is UTF-16, convert it with iconv");
            return Err(Failure::Unsupported(reason));
        }
        let delimiter = match args.value("-d").unwrap_or(",").as_bytes() {
            b"tab" | b"\\t" => b'\t',
            &[byte] => byte,
            _ => return Err("the delimiter must be a single character".into()),
        };
        bytes.push(b'\n');
        bytes.extend(END_MARKER);
        let rows: csv::Result<Vec<_>> = reader(&bytes, delimiter).collect();
        let mut rows = rows.map_err(|cause| format!("{name}: {cause}"))?;
        if let Some(last) = rows.pop().filter(|last| last.as_slice() != END_MARKER) {
            let line = last.position().map_or(1, csv::Position::line);
            return Err(format!("{name}: a quote in the row at line {line} is never closed").into());
        }
        check_first_row(&rows, args).map_err(|problem| format!("{name} {problem}"))?;
        let header = (!args.has("--no-header") && !rows.is_empty()).then(|| rows.remove(0));
        Ok(Self { header, rows, delimiter })
    }

    fn names(&self) -> Vec<Cow<'_, str>> {
        self.header.iter().flatten().map(|cell| text(Some(cell))).collect()
    }

    /// Finds a column by its name, or else by its number from 1.
    fn column(&self, name: &str) -> Outcome<usize> {
        let names = self.names();
        let width = self.header.iter().chain(&self.rows).map(ByteRecord::len).max().unwrap_or(0);
        let numbered = name.parse::<usize>().ok().filter(|number| (1..=width).contains(number));
        let named = names.iter().position(|other| other.trim() == name.trim());
        named.or(numbered.map(|number| number - 1)).ok_or_else(|| {
            format!("unknown column '{name}'; the first row has {}", names.join(", ")).into()
        })
    }

    fn select(&mut self, list: &str) -> Outcome {
        let columns = list.split(',').map(|name| self.column(name));
        let columns = self.column(list).map(|it| vec![it]).or_else(|_| columns.collect())?;
        for row in self.header.iter_mut().chain(&mut self.rows) {
            *row = columns.iter().map(|column| row.get(*column).unwrap_or_default()).collect();
        }
        Ok(())
    }

    /// Sorts the rows by a column. A column of numbers is sorted by value, with empty cells first.
    fn sort(&mut self, name: &str) -> Outcome {
        let column = self.column(name)?;
        let value = |row: &ByteRecord| number(&text(row.get(column)));
        if self.rows.iter().all(|row| value(row).is_some() || text(row.get(column)).is_empty()) {
            self.rows.sort_by(|a, b| value(a).partial_cmp(&value(b)).unwrap_or(Ordering::Equal));
        } else {
            self.rows.sort_by_cached_key(|row| text(row.get(column)).into_owned());
        }
        Ok(())
    }

    fn filter(&mut self, name: &str, operator: &str, value: &str) -> Outcome {
        let column = self.column(name)?;
        let order = |cell: &str| match (number(cell), number(value)) {
            (cell, Some(value)) => cell?.partial_cmp(&value),
            _ => Some(cell.cmp(value)),
        };
        let holds: &dyn Fn(&str) -> bool = match operator {
            "=" | "==" => &|cell| cell == value,
            "!=" => &|cell| cell != value,
            "contains" => &|cell| cell.contains(value),
            "<" => &|cell| order(cell).is_some_and(Ordering::is_lt),
            "<=" => &|cell| order(cell).is_some_and(Ordering::is_le),
            ">" => &|cell| order(cell).is_some_and(Ordering::is_gt),
            ">=" => &|cell| order(cell).is_some_and(Ordering::is_ge),
            _ => {
                return Err(format!(
                    "unknown operator '{operator}'; use = != < <= > >= or contains"
                )
                .into());
            }
        };
        self.rows.retain(|row| holds(&text(row.get(column))));
        Ok(())
    }

    fn write(&self, out: &mut Vec<u8>) -> csv::Result<()> {
        let mut writer =
            WriterBuilder::new().flexible(true).delimiter(self.delimiter).from_writer(out);
        self.header.iter().chain(&self.rows).try_for_each(|row| writer.write_byte_record(row))?;
        Ok(writer.flush()?)
    }
}

async fn csv(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let words = Vec::from_iter(args.operands.iter().map(String::as_str));
    let len = match words.first().copied() {
        Some("select" | "sort") => 2,
        Some("filter") => 4,
        _ => 1,
    };
    let command = p.command;
    let usage = || Failure::from(command.usage().trim_end());
    let (action, name) = match words.split_at_checked(len).ok_or_else(usage)? {
        (action, []) => (action, "-"),
        (action, [name]) => (action, *name),
        _ => return Err(usage()),
    };
    let mut table = Table::parse(name, p.read(name).await?, args)?;
    match *action {
        ["headers"] if args.has("--no-header") => return Err("the table has no header".into()),
        ["headers"] => {
            for (index, name) in table.names().iter().enumerate() {
                p.println(&format!("{}: {name}", index + 1));
            }
            return Ok(());
        }
        ["count"] => {
            p.println(&table.rows.len().to_string());
            return Ok(());
        }
        ["select", list] => table.select(list)?,
        ["sort", column] => table.sort(column)?,
        ["filter", column, operator, value] => table.filter(column, operator, value)?,
        _ => return Err(usage()),
    }
    Ok(table.write(&mut p.out).map_err(|cause| cause.to_string())?)
}
