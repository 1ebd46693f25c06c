//! Results for stdout, and notes for stderr.

use std::{
    fmt::Display,
    io::{self, BufWriter, IsTerminal, Write},
    time::{Duration, UNIX_EPOCH},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use clap::builder::styling::{AnsiColor, Style};
use sandfs_core::{Timestamp, WorkspacePath, quote};
use serde_json::Value;

pub(super) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub(super) fn lines(lines: impl IntoIterator<Item = impl Display>) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    lines.into_iter().try_for_each(|line| writeln!(out, "{line}"))?;
    out.flush()
}

pub(super) fn json(value: impl Into<Value>) -> io::Result<()> {
    lines([format_args!("{:#}", value.into())])
}

/// Rows with their columns lined up.
pub(super) fn table<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// A colour, where stdout is a terminal that wants one.
pub(super) fn colour(colour: AnsiColor) -> Style {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if io::stdout().is_terminal() && !is_refused { colour.on_default() } else { Style::new() }
}

pub(super) fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10) as usize;
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power];
    format!("{:.*} {unit}", power.min(1), bytes as f64 / (1u64 << (10 * power)) as f64)
}

/// RFC 3339, in UTC.
pub(super) fn time(time: Timestamp) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(time.0.max(0) as u64))
        .to_string()
}

pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A path as plain output gives it.
pub(super) fn relative(path: &WorkspacePath) -> String {
    if path.is_root() { ".".into() } else { quote(path.relative()).into_owned() }
}

/// A line of a file, with all that a terminal would act on escaped, but for tabs.
pub(super) fn harmless(line: &str) -> String {
    let escape = |c: char| match c {
        '\t' | '"' | '\\' => c.to_string(),
        _ => quote(c.encode_utf8(&mut [0; 4]).as_bytes()).trim_matches('"').to_owned(),
    };
    line.chars().map(escape).collect()
}

/// Sets `key` to a path, and where that is not UTF-8 also `key_base64`.
pub(super) fn set_path(object: &mut Value, key: &str, path: &[u8]) {
    object[key] = String::from_utf8_lossy(path).into();
    if str::from_utf8(path).is_err() {
        object[format!("{key}_base64")] = BASE64_STANDARD.encode(path).into();
    }
}

#[test]
fn sizes_take_the_largest_unit_that_fits() {
    assert_eq!([0, 1023, 1536, u64::MAX].map(size), ["0 B", "1023 B", "1.5 KiB", "16.0 EiB"]);
}
