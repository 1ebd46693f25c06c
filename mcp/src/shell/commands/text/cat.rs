//! `cat` and `tee`

use super::{Arguments, Command, Drains, Outcome, Process, lines};
use crate::shell::commands::process::is_stdin;

pub(super) const COMMANDS: &[Command] = &[
    Command::streaming(
        "cat",
        "-n --number, -b --number-nonblank, -s --squeeze-blank, -A --show-all, -E --show-ends, \
         -T --show-tabs, -v --show-nonprinting, -e, -t",
        "[FILE...]",
        |p, args| Box::pin(cat(p, args)),
    )
    .draining_stdin(Drains::WithoutOperands),
    Command::streaming("tee", "-a --append", "[FILE...]", |p, args| Box::pin(tee(p, args)))
        .draining_stdin(Drains::Always),
];

/// Writes a byte in the notation of `cat -v`, such as `^A` or `M-i`.
fn push_visible(out: &mut Vec<u8>, byte: u8) {
    if !byte.is_ascii() {
        out.extend(b"M-");
    }
    match byte & 0x7f {
        low if low.is_ascii_control() => out.extend([b'^', low ^ 0x40]),
        low => out.push(low),
    }
}

async fn cat(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let mut all = Vec::new();
    for name in args.inputs() {
        if !args.flags.is_empty() {
            all.extend(p.read_or_report(name).await?.unwrap_or_default());
        } else if is_stdin(name) {
            while let Some(chunk) = p.read_chunk().await? {
                p.out.extend(chunk);
                p.flush().await?;
            }
        } else if let Some(bytes) = p.read_or_report(name).await? {
            p.out.extend(bytes);
            p.flush().await?;
        }
    }
    decorate(&mut p.out, &all, args);
    Ok(())
}

fn decorate(out: &mut Vec<u8>, text: &[u8], args: &Arguments) {
    let shows_ends = args.has_any(&["-E", "-A", "-e"]);
    let shows_tabs = args.has_any(&["-T", "-A", "-t"]);
    let shows_controls = args.has_any(&["-v", "-A", "-e", "-t"]);
    let numbers_lines = args.has_any(&["-n", "-b"]);
    let numbers_blank = !args.has("-b");
    let squeezes = args.has("-s");
    let mut number = 0;
    let mut follows_blank = false;
    for line in lines(text, b'\n') {
        let is_blank = line == b"\n";
        if std::mem::replace(&mut follows_blank, is_blank) && is_blank && squeezes {
            continue;
        }
        if numbers_lines && (numbers_blank || !is_blank) {
            number += 1;
            out.extend(format!("{number:6}\t").bytes());
        }
        for (index, &byte) in line.iter().enumerate() {
            match byte {
                b'\n' if shows_ends => out.extend(b"$\n"),
                b'\r' if shows_ends && line[index..] == *b"\r\n" => out.extend(b"^M"),
                b'\t' if shows_tabs => out.extend(b"^I"),
                b'\n' | b'\t' => out.push(byte),
                _ if shows_controls => push_visible(out, byte),
                _ => out.push(byte),
            }
        }
    }
}

async fn tee(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let bytes = p.read("-").await?;
    for name in &args.operands {
        let written = p.write(name, bytes.clone(), args.has("-a")).await;
        p.report_if_error(written)?;
    }
    p.out.extend(bytes);
    Ok(())
}
