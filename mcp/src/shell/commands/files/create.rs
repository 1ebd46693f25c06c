//! `mkdir`, `touch` and `truncate`

use sandfs_core::{SetAttr, SetTime, Timestamp};

use super::{Arguments, Command, Failure, Outcome, Process, mode::changed_mode, parent, quoted};
use crate::shell::commands::{flags::parse_size, time};

pub(super) const COMMANDS: &[Command] = &[
    Command::blocking("mkdir", "-p --parents, -m --mode MODE, -v --verbose", "DIR...", mkdir),
    Command::blocking(
        "touch",
        "-c --no-create, -a, -m, -d --date DATE, -t STAMP, -r --reference FILE",
        "FILE...",
        touch,
    ),
    Command::blocking("truncate", "-s --size SIZE, -c --no-create", "FILE...", truncate),
];

/// Returns whether the directory is new.
fn make_dir(p: &mut Process<'_>, args: &Arguments, dir: &str) -> Outcome<bool> {
    if args.has("-p") && dir != parent(dir) && !p.is_dir(parent(dir)) {
        make_dir(p, args, parent(dir))?;
    }
    if args.has("-p") && p.is_dir(dir) {
        return Ok(false);
    }
    p.mkdir(dir, false)?;
    if args.has("-v") {
        p.println(&format!("mkdir: created directory {}", quoted(dir)));
    }
    Ok(true)
}

fn mkdir(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let mode = args.value("-m").map(|change| changed_mode(change, 0o777, true)).transpose()?;
    p.for_each(args.required()?, |p, dir| match (make_dir(p, args, dir)?, mode) {
        (true, Some(mode)) => p.set_mode(dir, mode),
        _ => Ok(()),
    })
}

/// Returns whether the file exists afterwards.
fn create_if_missing(p: &Process<'_>, args: &Arguments, name: &str) -> Outcome<bool> {
    if p.stat(name).is_ok() {
        return Ok(true);
    } else if args.has("-c") {
        return Ok(false);
    }
    p.write_file(name, Vec::new()).map(|()| true)
}

/// Parses the `CCYYMMDDhhmm[.ss]` of `touch -t`.
fn parse_stamp(p: &Process<'_>, stamp: &str) -> Outcome<Timestamp> {
    let (digits, seconds) = stamp.split_once('.').unwrap_or((stamp, "00"));
    if digits.len() != 12 || digits.parse::<u64>().is_err() {
        return Err(Failure::Unsupported("-t is supported only as CCYYMMDDhhmm[.ss]".into()));
    }
    let [year, month, day, hour, minute] = [0..4, 4..6, 6..8, 8..10, 10..12].map(|it| &digits[it]);
    time::parse(p, &format!("{year}-{month}-{day} {hour}:{minute}:{seconds}"))
}

fn touch(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let time = match (args.value("-d"), args.value("-t"), args.value("-r")) {
        (None, None, None) => SetTime::Now,
        (Some(date), None, None) => SetTime::To(time::parse(p, date)?),
        (None, Some(stamp), None) => SetTime::To(parse_stamp(p, stamp)?),
        (None, None, Some(name)) => SetTime::To(p.stat(name)?.mtime),
        _ => return Err(Failure::Unsupported("only one of -d, -t and -r is supported".into())),
    };
    let set = SetAttr {
        atime: (args.has("-a") || !args.has("-m")).then_some(time),
        mtime: (args.has("-m") || !args.has("-a")).then_some(time),
        ..SetAttr::default()
    };
    p.for_each(args.required()?, |p, name| {
        if create_if_missing(p, args, name)? { p.set_attr(name, set) } else { Ok(()) }
    })
}

fn truncate(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let text = args.value("-s").ok_or("give a size with -s")?;
    let amount = parse_size(text.strip_prefix(['+', '-']).unwrap_or(text));
    let amount =
        amount.ok_or(Failure::Unsupported(format!("-s is not supported with {text:?}")))?;
    p.for_each(args.required()?, |p, name| {
        if !create_if_missing(p, args, name)? {
            return Ok(());
        }
        let old = p.stat(name)?.size;
        let size = match text.chars().next() {
            Some('+') => old.saturating_add(amount),
            Some('-') => old.saturating_sub(amount),
            _ => amount,
        };
        p.set_attr(name, SetAttr { size: Some(size), ..SetAttr::default() })
    })
}
