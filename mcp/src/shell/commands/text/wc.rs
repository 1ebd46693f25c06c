//! `wc`

use unicode_width::UnicodeWidthChar;

use super::{Arguments, Command, Drains, Outcome, Process};
use crate::shell::commands::process::{is_descriptor, is_stdin};

pub(super) const WC: Command = Command::streaming(
    "wc",
    "-l --lines, -w --words, -m --chars, -c --bytes, -L --max-line-length",
    "[FILE...]",
    |p, args| Box::pin(wc(p, args)),
)
.draining_stdin(Drains::WithoutOperands);

/// The counts in the order in which they are printed.
const COUNTS: [&str; 5] = ["-l", "-w", "-m", "-c", "-L"];
/// The width of a column if the size of an input is not known beforehand.
const PIPE_WIDTH: usize = 7;

/// Decodes the characters of `bytes`, skipping what is not UTF-8.
fn characters(bytes: &[u8]) -> impl Iterator<Item = char> {
    bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars())
}

fn words(bytes: &[u8]) -> usize {
    let mut count = 0;
    let mut is_in_word = false;
    for character in characters(bytes) {
        if character.is_whitespace() {
            is_in_word = false;
        } else if !character.is_control() && !is_in_word {
            is_in_word = true;
            count += 1;
        }
    }
    count
}

fn longest_line(bytes: &[u8]) -> usize {
    let columns = characters(bytes).scan(0, |column, character| {
        *column = match character {
            '\n' | '\r' | '\x0c' => 0,
            '\t' => *column + 8 - *column % 8,
            _ => *column + character.width().unwrap_or(0),
        };
        Some(*column)
    });
    columns.max().unwrap_or(0)
}

fn count(flag: &str, bytes: &[u8]) -> usize {
    match flag {
        "-l" => bytes.iter().filter(|&&byte| byte == b'\n').count(),
        "-w" => words(bytes),
        "-m" => characters(bytes).count(),
        "-c" => bytes.len(),
        _ => longest_line(bytes),
    }
}

async fn wc(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let mut flags = Vec::from_iter(COUNTS.into_iter().filter(|flag| args.has(flag)));
    if flags.is_empty() {
        flags = vec!["-l", "-w", "-c"];
    }
    let mut rows = Vec::new();
    let mut totals = vec![0; flags.len()];
    let mut file_bytes = 0;
    let mut width = 1;
    for name in args.inputs() {
        let read = p.read_or_report(name).await?;
        if read.is_none() && !p.is_dir(name) {
            continue;
        }
        match &read {
            Some(bytes) if !is_stdin(name) && !is_descriptor(name) => file_bytes += bytes.len(),
            _ => width = PIPE_WIDTH,
        }
        let bytes = read.unwrap_or_default();
        let counts = Vec::from_iter(flags.iter().map(|flag| count(flag, &bytes)));
        for ((total, count), flag) in totals.iter_mut().zip(&counts).zip(&flags) {
            *total = if *flag == "-L" { *count.max(total) } else { *total + count };
        }
        rows.push((counts, name));
    }
    if args.operands.len() > 1 {
        rows.push((totals, "total"));
    }
    let is_one_number = flags.len() == 1 && args.operands.len() <= 1;
    let width = if is_one_number { 1 } else { width.max(file_bytes.to_string().len()) };
    for (counts, name) in rows {
        let mut cells = Vec::from_iter(counts.iter().map(|count| format!("{count:width$}")));
        if !args.operands.is_empty() {
            cells.push(name.into());
        }
        p.println(&cells.join(" "));
    }
    Ok(())
}
