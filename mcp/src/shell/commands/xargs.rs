//! `xargs`. bashkit's returns only the status of the last command, and so hides failures.

use std::collections::HashMap;

use super::{
    Arguments, Command, Drains, Failure, Outcome, Process, library::Nested, text::next_byte,
};
use crate::shell::{escape::escape, worker::Content};

// With `-P` the commands still run one after another, which is one of the allowed orders.
pub(super) const XARGS: Command = Command::streaming(
    "xargs",
    "-0 --null, -d --delimiter CHARACTER, -I TEXT, -n --max-args N, -L N, -P --max-procs N, \
     -r --no-run-if-empty, -a --arg-file FILE, -t --verbose",
    "[COMMAND...]",
    |p, args| Box::pin(xargs(p, args)),
)
.with_flags_first()
.draining_stdin(Drains::Always)
.excluding(&["-I -L", "-L -n"]);

/// Splits a line at blanks, or with `is_whole` only drops those at its start. Quotes and
/// backslashes protect blanks.
fn split_line(line: &str, is_whole: bool) -> Result<Vec<String>, String> {
    let mut items = Vec::new();
    let mut item: Option<String> = None;
    let mut remaining = line;
    while let Some(character) = remaining.chars().next() {
        remaining = &remaining[character.len_utf8()..];
        match character {
            ' ' | '\t' if item.is_none() || !is_whole => items.extend(item.take()),
            '\'' | '"' => {
                let (quoted, rest) =
                    remaining.split_once(character).ok_or("unmatched quote; use -0")?;
                item.get_or_insert_default().push_str(quoted);
                remaining = rest;
            }
            '\\' => {
                let mut rest = remaining.chars();
                item.get_or_insert_default().extend(rest.next());
                remaining = rest.as_str();
            }
            _ => item.get_or_insert_default().push(character),
        }
    }
    items.extend(item);
    Ok(items)
}

/// Returns the items of the input, line by line.
fn items(input: &str, args: &Arguments) -> Result<Vec<Vec<String>>, String> {
    let delimiter = match args.last_of(&["-0", "-d"]) {
        Some("-0") => Some('\0'),
        Some(_) => match next_byte(args.value("-d").unwrap_or_default().as_bytes()) {
            Some((byte, [])) if byte.is_ascii() => Some(byte.into()),
            _ => return Err("the delimiter must be a single character".into()),
        },
        None => None,
    };
    if delimiter != Some('\0') && input.contains('\0') {
        return Err("the input has a NUL, which no argument can hold; use -0".into());
    }
    let mut lines = Vec::new();
    for line in input.split_terminator(delimiter.unwrap_or('\n')) {
        lines.push(match delimiter {
            Some(_) => vec![line.into()],
            None => split_line(line, args.has("-I"))?,
        });
    }
    lines.retain(|items| !items.is_empty());
    Ok(lines)
}

fn command_lines(input: &str, args: &Arguments) -> Result<Vec<Vec<String>>, String> {
    let lines = items(input, args)?;
    let fixed = if args.operands.is_empty() { vec!["echo".into()] } else { args.operands.clone() };
    if let Some(marker) = args.value("-I") {
        let filled = |item| fixed.iter().map(|word| word.replace(marker, item)).collect();
        return Ok(lines.iter().flatten().map(String::as_str).map(filled).collect());
    }
    let count = |flag| match args.value(flag) {
        Some(text) => text.parse().ok().filter(|count| *count > 0).ok_or("invalid number"),
        None => Ok(usize::MAX),
    };
    let mut batches: Vec<_> = if args.has("-L") {
        lines.chunks(count("-L")?).map(<[_]>::concat).collect()
    } else {
        lines.concat().chunks(count("-n")?).map(Vec::from).collect()
    };
    if batches.is_empty() && !args.has("-r") {
        batches.push(Vec::new());
    }
    Ok(batches.into_iter().map(|batch| [fixed.clone(), batch].concat()).collect())
}

async fn xargs(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    if args.has("-I") && args.value("-n").is_some_and(|count| count != "1") {
        return Err(Failure::Unsupported("-I is supported only with -n 1".into()));
    }
    let input = p.read(args.value("-a").unwrap_or("-")).await?;
    let mut shell = Nested::new(p, None, Content::Escaped, HashMap::new());
    let mut has_failed = false;
    for words in command_lines(&escape(&input), args)? {
        if args.has("-t") {
            p.print_to_stderr(format!("{}\n", words.join(" ")).as_bytes());
        }
        shell.run(words, None).await?.forward_to(p);
        match p.status {
            0 => {}
            126 | 127 => return Ok(()),
            255 => {
                p.report_error("a command exited with status 255; aborting");
                p.status = 124;
                return Ok(());
            }
            _ => has_failed = true,
        }
    }
    p.status = if has_failed { 123 } else { 0 };
    Ok(())
}
