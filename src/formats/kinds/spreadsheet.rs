//! Excel and OpenDocument workbooks, as the cells and formulas of each sheet.

use std::{borrow::Cow, collections::BTreeMap, io::Cursor};

use calamine::{
    Data, DataRef, Error, ExcelDateTime, Ods, OdsError, Reader, SheetType, SheetVisible, Sheets,
    Xls, XlsError, Xlsb, Xlsx,
};

use super::office::{self, COMPOUND_FILE, Package};
use crate::{
    Problem,
    document::{Body, Document, Identity, Section},
    format::{Description, Format, Outcome, Sample},
    table::{Cell, Table},
};

pub(crate) struct Spreadsheet;

type Workbook<'a> = Sheets<Cursor<&'a [u8]>>;

fn problem(error: impl Into<Error>) -> Problem {
    match error.into() {
        Error::Ods(OdsError::Password) | Error::Xls(XlsError::Password) => Problem::encrypted(),
        other => Problem::damaged(other),
    }
}

fn date_text(date: &ExcelDateTime) -> String {
    if date.is_duration() {
        let seconds = (date.as_f64() * 86_400.0).round() as i64;
        let sign = if seconds < 0 { "-" } else { "" };
        let seconds = seconds.unsigned_abs();
        return format!("{sign}{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (year, month, day, hour, minute, second, millis) = date.to_ymd_hms_milli();
    let day = format!("{year}-{month:02}-{day:02}");
    let fraction = if millis > 0 { format!(".{millis:03}") } else { String::new() };
    let time = format!("{hour:02}:{minute:02}:{second:02}{fraction}");
    match &*time {
        _ if (0.0..1.0).contains(&date.as_f64()) => time,
        "00:00:00" => day,
        _ => format!("{day} {time}"),
    }
}

/// Returns a string as it must be typed to stay one: with an apostrophe if it looks like a number,
/// a truth value or a formula. A number that became text therefore shows as a change.
fn string_text(text: &str) -> Cow<'_, str> {
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    match is_number || text.starts_with(['=', '\'']) || matches!(text, "TRUE" | "FALSE") {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}

fn value_text(value: &Data) -> Cow<'_, str> {
    match value {
        Data::String(text) => string_text(text),
        // Spreadsheet programs save 15 digits, and libraries 17.
        Data::Float(number) if number.fract() != 0.0 => {
            format!("{number:.14e}").parse().unwrap_or(*number).to_string().into()
        }
        Data::Bool(truth) => if *truth { "TRUE" } else { "FALSE" }.into(),
        Data::DateTime(date) => date_text(date).into(),
        Data::DateTimeIso(text) => text.trim_end_matches("T00:00:00").replace('T', " ").into(),
        other => other.to_string().into(),
    }
}

fn push(table: &mut Table, (row, column): (u32, u32), value: &str, formula: &str) {
    let formula = match formula.trim_start_matches("of:").trim_start_matches('=') {
        // LibreOffice saves a truth value as a formula.
        "" | "TRUE()" | "FALSE()" => String::new(),
        formula => format!("={formula}"),
    };
    table.push(u64::from(row) + 1, column, Cell { value, formula: &formula });
}

fn read_sheet(workbook: &mut Workbook<'_>, name: &str) -> Outcome<Table> {
    let mut table = Table::default();
    table.sheet = Some(name.into());
    if let Sheets::Xlsx(workbook) = workbook {
        // This format can be streamed, which spares a grid as large as the farthest cell.
        let mut cells = workbook.worksheet_cells_reader(name).map_err(problem)?;
        let mut last = None;
        while let Some(cell) = cells.next_cell_with_formula().map_err(problem)? {
            if last.replace(cell.pos) >= Some(cell.pos) {
                return Err(Problem::damaged(format_args!("the cells of {name} are out of order")));
            }
            let formula = cell.formula.unwrap_or_default();
            match cell.value {
                DataRef::SharedString(text) => {
                    push(&mut table, cell.pos, &string_text(text), &formula)
                }
                value => push(&mut table, cell.pos, &value_text(&value.into()), &formula),
            }
        }
    } else {
        let values = workbook.worksheet_range(name).map_err(problem)?;
        let formulas = workbook.worksheet_formula(name).map_err(problem)?;
        let place = |start: Option<(u32, u32)>, row: usize, column: usize| {
            let (top, left) = start.unwrap_or_default();
            (top + row as u32, left + column as u32)
        };
        let mut cells = BTreeMap::<_, (Cow<'_, str>, &str)>::new();
        for (row, column, value) in values.used_cells() {
            cells.entry(place(values.start(), row, column)).or_default().0 = value_text(value);
        }
        for (row, column, formula) in formulas.used_cells() {
            cells.entry(place(formulas.start(), row, column)).or_default().1 = formula;
        }
        cells.into_iter().for_each(|(at, (value, formula))| push(&mut table, at, &value, formula));
    }
    if let Some(header) = table.find_header() {
        table.name_columns_after(header);
    }
    Ok(table)
}

/// Opens a workbook by its content, whatever its name says.
fn open(bytes: &[u8]) -> Outcome<(Workbook<'_>, Option<Package<'_>>)> {
    let input = Cursor::new(bytes);
    if bytes.starts_with(COMPOUND_FILE) && !office::is_encrypted(bytes) {
        return Ok((Sheets::Xls(Xls::new(input).map_err(problem)?), None));
    }
    let package = Package::open(bytes)?;
    let has = |part: &str| !package.names(|name| name == part).is_empty();
    let workbook = if has("content.xml") {
        Sheets::Ods(Ods::new(input).map_err(problem)?)
    } else if has("xl/workbook.bin") {
        Sheets::Xlsb(Xlsb::new(input).map_err(problem)?)
    } else {
        Sheets::Xlsx(Xlsx::new(input).map_err(problem)?)
    };
    Ok((workbook, Some(package)))
}

impl Format for Spreadsheet {
    fn describe(&self) -> Description {
        let leaves_out =
            "formatting, hidden rows and columns, and the content of pictures and charts";
        Description { name: "spreadsheet", leaves_out, merges_by: None, is_generic: false }
    }

    fn matches(&self, sample: Sample<'_>) -> bool {
        sample.is_named(&["xlsx", "xlsm", "xltx", "xltm", "xlsb", "xls", "ods"])
    }

    fn read(&self, bytes: &[u8]) -> Outcome<Document> {
        let (mut workbook, package) = open(bytes)?;
        let mut document = Document::default();
        let mut settings = Vec::new();
        for sheet in workbook.sheets_metadata().to_vec() {
            let name = format!("sheet {}", sheet.name);
            if sheet.visible != SheetVisible::Visible {
                settings.push(format!("{name} is hidden"));
            }
            let table = match sheet.typ {
                SheetType::WorkSheet => read_sheet(&mut workbook, &sheet.name)?,
                _ => Table::default(),
            };
            document.sections.push(Section::new(name, Identity::Name, Body::Table(table)));
        }
        let names = workbook.defined_names().iter().filter(|it| !it.0.starts_with("_xlnm"));
        settings.extend(names.map(|(name, formula)| format!("the name {name} is {formula}")));
        settings.sort();
        document.add_lines("workbook", settings);
        if let Some(mut package) = package {
            let mut comments = Vec::new();
            for part in
                package.names(|name| name.starts_with("xl/comments") && name.ends_with(".xml"))
            {
                comments.extend(package.paragraphs(&part)?);
            }
            document.add_lines("comments", comments);
            package.describe_rest(&mut document)?;
        }
        Ok(document)
    }
}
