//! Prints results to stdout and notes to stderr.

use std::{
    fmt::Display,
    io::{self, BufRead, BufWriter, IsTerminal, Write},
};

use clap::builder::styling::{AnsiColor, Style};
use sandfs_core::quote;
use sandfs_mcp::report::read_whole_chars;
pub(super) use sandfs_mcp::report::{count, relative, set_path, size};
use serde_json::Value;

pub(super) use crate::api::json::time;

/// Prints a line to stderr, and ignores a failure to do so.
pub(super) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Prints the first ten warnings about a workspace, and says how to see the others.
pub(super) fn warnings(name: &str, all: &[String]) {
    for text in all.iter().take(10) {
        note(format_args!("warning: {text}"));
    }
    if all.len() > 10 {
        note(format_args!("\"sandfs status {name}\" lists {} more", all.len() - 10));
    }
}

/// Prints each item to stdout, on its own line.
pub(super) fn lines(lines: impl IntoIterator<Item = impl Display>) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    lines.into_iter().try_for_each(|line| writeln!(out, "{line}"))?;
    out.flush()
}

/// Prints a value to stdout as indented JSON.
pub(super) fn json(value: impl Into<Value>) -> io::Result<()> {
    lines([format_args!("{:#}", value.into())])
}

/// Formats rows as lines with aligned columns.
pub(super) fn table<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// Returns the style for a colour. The style is empty unless stdout is a terminal and `NO_COLOR` is
/// unset or empty.
pub(super) fn colour(colour: AnsiColor) -> Style {
    let is_disabled = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if io::stdout().is_terminal() && !is_disabled { colour.on_default() } else { Style::new() }
}

/// Escapes every character that a terminal would interpret, except tabs.
pub(super) fn escape_controls(line: &str) -> String {
    let escape = |c: char| match c {
        '\t' | '"' | '\\' => c.to_string(),
        _ => quote(c.encode_utf8(&mut [0; 4]).as_bytes()).trim_matches('"').to_owned(),
    };
    line.chars().map(escape).collect()
}

/// Prints a patch in colour, and escapes the characters that a terminal would interpret.
pub(super) fn print_patch(mut patch: impl BufRead, out: &mut impl Write) -> io::Result<()> {
    let [added, removed, modified, hunk_header] =
        [AnsiColor::Green, AnsiColor::Red, AnsiColor::Yellow, AnsiColor::Cyan].map(colour);
    // The style of a line that continues in the next chunk.
    let mut open_style = None;
    while let Some(bytes) = read_whole_chars(&mut patch)? {
        for part in String::from_utf8_lossy(&bytes).split_inclusive('\n') {
            let style = open_style.take().unwrap_or(match part.as_bytes().first() {
                Some(b'+') => added,
                Some(b'-') => removed,
                Some(b'~') => modified,
                Some(b'@') => hunk_header,
                _ => Style::new(),
            });
            write!(out, "{style}{}{style:#}", escape_controls(part.trim_end_matches('\n')))?;
            if part.ends_with('\n') {
                writeln!(out)?;
            } else {
                open_style = Some(style);
            }
        }
    }
    Ok(())
}
