//! `nl`, `fold`, `expand` and `column`

use unicode_width::UnicodeWidthStr;

use super::{Arguments, Command, Drains, Failure, Outcome, Process, bare_lines, positive};
use crate::shell::{commands::flags::rewrite_legacy_count, escape::escape};

pub(super) const COMMANDS: &[Command] = &[
    Command::streaming(
        "nl",
        "-b --body-numbering a|t|n, -n --number-format ln|rn|rz, -w --number-width N, \
         -s --number-separator TEXT, -v --starting-line-number N, -i --line-increment N",
        "[FILE...]",
        |p, args| Box::pin(nl(p, args)),
    )
    .draining_stdin(Drains::WithoutOperands),
    Command::streaming("fold", "-w --width N, -s --spaces, -b --bytes", "[FILE...]", |p, args| {
        Box::pin(fold(p, args))
    })
    .preprocessed_by(|words| rewrite_legacy_count(words, "-w")),
    Command::streaming("expand", "-t --tabs N", "[FILE...]", |p, args| Box::pin(expand(p, args)))
        .preprocessed_by(|words| rewrite_legacy_count(words, "-t")),
    Command::streaming(
        "column",
        "-t --table, -s --separator CHARACTERS, -o --output-separator TEXT",
        "[FILE...]",
        |p, args| Box::pin(column(p, args)),
    )
    .draining_stdin(Drains::WithoutOperands),
];

async fn nl(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let width = usize::from(args.number::<std::num::NonZeroU16>("-w")?.map_or(6, u16::from));
    let separator = args.value("-s").unwrap_or("\t");
    let step = args.number::<i64>("-i")?.unwrap_or(1);
    let mut number = i128::from(args.number::<i64>("-v")?.unwrap_or(1));
    let style = args.value("-b").unwrap_or("t");
    let format = args.value("-n");
    for name in args.inputs() {
        let Some(bytes) = p.read_or_report(name).await? else { continue };
        for line in bare_lines(&bytes, b'\n') {
            if matches!(line, br"\:" | br"\:\:" | br"\:\:\:") {
                return Err(Failure::Unsupported("sections of a page are not supported".into()));
            }
            if style == "a" || (style == "t" && !line.is_empty()) {
                p.print(&match format {
                    Some("ln") => format!("{number:<width$}{separator}"),
                    Some("rz") => format!("{number:0width$}{separator}"),
                    _ => format!("{number:width$}{separator}"),
                });
                number += i128::from(step);
            } else {
                p.print(&" ".repeat(width + separator.len()));
            }
            p.out.extend_from_slice(line);
            p.out.push(b'\n');
        }
    }
    Ok(())
}

async fn fold(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let width = positive(args, "-w")?.unwrap_or(80);
    let counts_bytes = args.has("-b");
    let breaks_at_spaces = args.has("-s");
    let advance = |column: usize, byte: &u8| match byte {
        _ if counts_bytes => column + 1,
        b'\x08' => column.saturating_sub(1),
        b'\r' => 0,
        b'\t' => column + 8 - column % 8,
        _ => column + 1,
    };
    for name in args.inputs() {
        let Some(bytes) = p.read_or_report(name).await? else { continue };
        let mut line = Vec::new();
        let mut column = 0;
        for byte in bytes {
            while byte != b'\n' && !line.is_empty() && advance(column, &byte) > width {
                let len = match line.iter().rposition(|it| b" \t".contains(it)) {
                    Some(blank) if breaks_at_spaces => blank + 1,
                    _ => line.len(),
                };
                p.out.extend(line.drain(..len).chain([b'\n']));
                column = line.iter().fold(0, advance);
            }
            line.push(byte);
            column = advance(column, &byte);
            if byte == b'\n' {
                p.out.append(&mut line);
                column = 0;
            }
        }
        p.out.append(&mut line);
    }
    Ok(())
}

async fn expand(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let Ok(width) = positive(args, "-t") else {
        return Err(Failure::Unsupported("-t is supported only with one width".into()));
    };
    let width = width.unwrap_or(8);
    let mut column = 0usize;
    for name in args.inputs() {
        for byte in p.read_or_report(name).await?.unwrap_or_default() {
            let len = if byte == b'\t' { width - column % width } else { 1 };
            p.out.extend(std::iter::repeat_n(if byte == b'\t' { b' ' } else { byte }, len));
            column = match byte {
                b'\n' => 0,
                b'\x08' => column.saturating_sub(1),
                _ => column + len,
            };
        }
    }
    Ok(())
}

async fn column(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    if !args.has("-t") {
        return Err(Failure::Unsupported("it is supported only with -t".into()));
    }
    let mut rows = Vec::<Vec<String>>::new();
    for name in args.inputs() {
        let bytes = p.read_or_report(name).await?.unwrap_or_default();
        for line in escape(&bytes).split('\n').filter(|line| !line.trim().is_empty()) {
            rows.push(match args.value("-s") {
                Some(separators) => {
                    line.split(|it| separators.contains(it)).map(Into::into).collect()
                }
                None => {
                    line.split([' ', '\t']).filter(|it| !it.is_empty()).map(Into::into).collect()
                }
            });
        }
    }
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut widths = vec![0; count];
    for row in &mut rows {
        row.resize(count, String::new());
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.width().max(*width));
    }
    for mut row in rows {
        for (cell, width) in row[..count - 1].iter_mut().zip(&widths) {
            *cell += &" ".repeat(width - cell.width());
        }
        p.println(&row.join(args.value("-o").unwrap_or("  ")));
    }
    Ok(())
}
