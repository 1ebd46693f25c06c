//! Finds a CSV file's delimiter and header, and reads its rows with the place of each.

use std::{borrow::Cow, ops::Range};

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use foldhash::{HashMap, HashMapExt};
use sandfs_core::{Encoding, TextStyle};

use crate::{
    Problem,
    format::Outcome,
    table::{Table, find_header},
};

/// The delimiters that are tried. Of two that fit equally well the earlier is taken, because commas
/// also occur in numbers.
const DELIMITERS: [u8; 4] = *b"\t;,|";
/// How many records at a file's start decide its delimiter and its header.
const SAMPLE: usize = 200;

/// Returns a file without its byte order mark, in an encoding that has ASCII as single bytes.
pub(super) fn as_bytes(style: TextStyle, bytes: &[u8]) -> Cow<'_, [u8]> {
    match style.encoding {
        Encoding::Utf8 => bytes[style.bom..].into(),
        _ => {
            TextStyle { is_cr_only: false, ..style }.decode(bytes).into_owned().into_bytes().into()
        }
    }
}

/// Where one record is in its file.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: usize,
    /// Where its last field ends, and its line end begins.
    pub fields_end: usize,
    pub end: usize,
}

/// Reads records one after another.
pub(super) struct Records<'a> {
    text: &'a [u8],
    position: usize,
    reader: Reader,
    /// The unquoted content of the last record's fields.
    content: Vec<u8>,
    /// For each of those fields, where it is in `text` and in `content`.
    fields: Vec<(Range<usize>, Range<usize>)>,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], delimiter: u8, position: usize) -> Self {
        let reader = ReaderBuilder::new().delimiter(delimiter).build();
        Self { text, position, reader, content: vec![0; 1024], fields: Vec::new() }
    }

    pub fn seek(&mut self, position: usize) {
        self.position = position;
    }

    /// Reads the next record. Empty lines are skipped.
    pub fn next(&mut self) -> Outcome<Option<Span>> {
        let text = self.text;
        self.position +=
            text[self.position..].iter().take_while(|it| matches!(it, b'\r' | b'\n')).count();
        let start = self.position;
        self.reader.reset();
        self.fields.clear();
        let mut field_start = start;
        let mut content = 0..0;
        loop {
            let is_at_end = self.position == text.len();
            let (result, read, written) =
                self.reader.read_field(&text[self.position..], &mut self.content[content.end..]);
            self.position += read;
            content.end += written;
            let record_end = match result {
                ReadFieldResult::InputEmpty => continue,
                ReadFieldResult::OutputFull => {
                    self.content.resize(self.content.len() * 2, 0);
                    continue;
                }
                ReadFieldResult::End => return Ok(None),
                ReadFieldResult::Field { record_end } => record_end,
            };
            let fields_end = self.position - usize::from(!is_at_end);
            let raw = &text[field_start..fields_end];
            if is_at_end
                && raw.starts_with(b"\"")
                && memchr::memchr_iter(b'"', raw).count() % 2 == 1
            {
                let line = memchr::memchr_iter(b'\n', &text[..field_start]).count() + 1;
                return Err(Problem::damaged(format_args!(
                    "the quote that opens on line {line} is never closed"
                )));
            }
            self.fields.push((field_start..fields_end, content.clone()));
            if record_end {
                self.position += usize::from(text[fields_end..].starts_with(b"\r\n"));
                return Ok(Some(Span { start, fields_end, end: self.position }));
            }
            field_start = self.position;
            content.start = content.end;
        }
    }

    /// Iterates over the last record's fields as they are written, with their quotes.
    pub fn raw_fields(&self) -> impl Iterator<Item = &'a [u8]> {
        self.fields.iter().map(|(raw, _)| &self.text[raw.clone()])
    }

    /// Iterates over the values of the last record's fields. A line break in one is always LF.
    fn values(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.fields.iter().map(|(_, content)| {
            let value = TextStyle::default().decode(&self.content[content.clone()]);
            if value.contains('\r') {
                value.replace("\r\n", "\n").replace('\r', "\n").into()
            } else {
                value
            }
        })
    }

    fn is_blank(&self) -> bool {
        self.fields.iter().all(|(_, content)| self.content[content.clone()].trim_ascii().is_empty())
    }
}

/// Returns the delimiter, and where the records begin. Excel names the delimiter in a first line.
/// Otherwise it is the one that splits the most records into the same number of fields.
fn find_delimiter(text: &[u8]) -> (u8, usize) {
    if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = text {
        return (*delimiter, 5);
    }
    let fit = |delimiter: &u8| {
        let mut records = Records::new(&text[..text.len().min(1 << 20)], *delimiter, 0);
        let mut counts = HashMap::<usize, usize>::new();
        for _ in 0..SAMPLE {
            let Ok(Some(_)) = records.next() else { break };
            if records.fields.len() > 1 {
                *counts.entry(records.fields.len()).or_default() += 1;
            }
        }
        counts.into_values().max()
    };
    let best = DELIMITERS.iter().rev().filter_map(|it| Some((fit(it)?, *it))).max_by_key(|it| it.0);
    (best.map_or(b',', |it| it.1), 0)
}

/// A file that was read.
pub(super) struct CsvFile<'a> {
    pub text: &'a [u8],
    pub delimiter: u8,
    /// The lines above the header.
    pub title: Vec<String>,
    /// The rows from the header on. They are numbered from 1, without the title and the empty ones.
    pub table: Table,
    /// Where each of those rows is.
    pub spans: Vec<Span>,
}

impl<'a> CsvFile<'a> {
    pub fn parse(text: &'a [u8]) -> Outcome<Self> {
        let (delimiter, start) = find_delimiter(text);
        let mut records = Records::new(text, delimiter, start);
        let mut first = Vec::new();
        while first.len() < SAMPLE
            && let Some(span) = records.next()?
        {
            if !records.is_blank() {
                first.push((span, Vec::from_iter(records.values().map(Cow::into_owned))));
            }
        }
        fn filled(values: &[String]) -> Vec<(u32, &str)> {
            (0..).zip(values).filter(|it| !it.1.is_empty()).map(|it| (it.0, &**it.1)).collect()
        }
        let header = find_header(first.iter().map(|(_, values)| filled(values)));
        let line = |(_, values): &(Span, Vec<String>)| {
            Vec::from_iter(filled(values).into_iter().map(|it| it.1)).join(" | ")
        };
        let title = first[..header.unwrap_or(0)].iter().map(line).collect();

        records.seek(header.map_or(start, |header| first[header].0.start));
        let mut table = Table::default();
        let mut spans = Vec::new();
        while let Some(span) = records.next()? {
            if !records.is_blank() {
                spans.push(span);
                for (column, value) in (0..).zip(records.values()) {
                    table.push_value(spans.len() as u64, column, &value);
                }
            }
        }
        if header.is_some() {
            table.name_columns_after(0);
        }
        Ok(Self { text, delimiter, title, table, spans })
    }
}
