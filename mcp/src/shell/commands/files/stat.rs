//! `stat`, and the commands that work out paths.

use sandfs_core::{Attr, Kind};

use super::{
    Arguments, BLOCK, Command, Failure, Outcome, Process, disk_usage, mode_text, parent, quoted,
    relative,
};
use crate::shell::{
    commands::{USER, text::next_byte, time},
    escape::unescape,
};

pub(super) const COMMANDS: &[Command] = &[
    Command::blocking(
        "stat",
        "-c --format FORMAT, --printf FORMAT, -L --dereference",
        "FILE...",
        stat,
    ),
    Command::blocking(
        "readlink",
        "-f --canonicalize, -e --canonicalize-existing, -m --canonicalize-missing",
        "FILE...",
        readlink,
    ),
    Command::blocking(
        "realpath",
        "-e --canonicalize-existing, -m --canonicalize-missing, --relative-to DIR",
        "FILE...",
        realpath,
    ),
    Command::blocking("dirname", "", "NAME...", |p, args| {
        args.required()?.iter().for_each(|name| p.println(parent(name)));
        Ok(())
    }),
];

/// GNU's layout, without the device and the time of birth, which a workspace does not have.
const DEFAULT_FORMAT: &str = "  File: %n
  Size: %-10s\tBlocks: %-10b IO Block: %-6o %F
 Inode: %-11i Links: %h
Access: (%04a/%A)  Uid: (%5u/%8U)   Gid: (%5g/%8G)
Access: %x
Modify: %y
Change: %z
";

fn kind_name(attr: &Attr) -> &'static str {
    match attr.kind {
        Kind::File if attr.size == 0 => "regular empty file",
        Kind::File => "regular file",
        Kind::Dir => "directory",
        Kind::Symlink => "symbolic link",
        Kind::Fifo => "fifo",
        Kind::Socket => "socket",
        Kind::CharDevice => "character special file",
        Kind::BlockDevice => "block special file",
    }
}

fn directive(p: &Process<'_>, letter: u8, name: &str, attr: &Attr) -> Outcome<String> {
    let time = match letter.to_ascii_lowercase() {
        b'x' => attr.atime,
        b'y' => attr.mtime,
        _ => attr.ctime,
    };
    Ok(match letter {
        b'%' => "%".into(),
        b'n' => name.into(),
        b'N' if attr.kind == Kind::Symlink => {
            format!("{} -> {}", quoted(name), quoted(&p.read_link(name)?))
        }
        b'N' => quoted(name),
        b's' => attr.size.to_string(),
        b'b' => (disk_usage(attr) / 512).to_string(),
        b'B' => "512".into(),
        b'o' => BLOCK.to_string(),
        b'a' => format!("{:o}", attr.mode),
        b'A' => mode_text(attr.kind, attr.mode),
        b'F' => kind_name(attr).into(),
        b'h' => attr.links.to_string(),
        b'i' => attr.ino.0.to_string(),
        b'u' | b'g' => "1000".into(),
        b'U' | b'G' => USER.into(),
        b'x' | b'y' | b'z' => time::format(p, time, time::FULL_TIME)?,
        b'X' | b'Y' | b'Z' => time.split().0.to_string(),
        _ => {
            let reason = format!("%{} is not supported in a format", letter.escape_ascii());
            return Err(Failure::Unsupported(reason));
        }
    })
}

fn print_format(
    p: &mut Process<'_>,
    format: &str,
    has_backslashes: bool,
    name: &str,
    attr: &Attr,
) -> Outcome {
    let format = unescape(format);
    let mut remaining = &format[..];
    while let [first, rest @ ..] = remaining {
        let len = rest.iter().take_while(|byte| b"-0123456789".contains(byte)).count();
        if let (b'%', (layout, [letter, rest @ ..])) = (first, rest.split_at(len)) {
            let value = directive(p, *letter, name, attr)?;
            let digits = String::from_utf8_lossy(layout);
            let width = usize::from(digits.trim_start_matches('-').parse::<u16>().unwrap_or(0));
            p.print(&match layout {
                [b'-', ..] => format!("{value:<width$}"),
                [b'0', ..] => format!("{value:0>width$}"),
                _ => format!("{value:>width$}"),
            });
            remaining = rest;
        } else if let (true, Some((byte, rest))) = (has_backslashes, next_byte(remaining)) {
            p.out.push(byte);
            remaining = rest;
        } else {
            p.out.push(*first);
            remaining = rest;
        }
    }
    Ok(())
}

fn stat(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let flag = args.last_of(&["-c", "--printf"]);
    let mut format = flag.and_then(|flag| args.value(flag)).unwrap_or(DEFAULT_FORMAT).to_owned();
    if flag == Some("-c") {
        format.push('\n');
    }
    p.for_each(args.required()?, |p, name| {
        let attr = if args.has("-L") { p.stat(name) } else { p.lstat(name) }?;
        print_format(p, &format, flag == Some("--printf"), name, &attr)
    })
}

/// Resolves a path. With `-e` the path must exist, with `-m` none of it has to, and otherwise its
/// directory must.
fn canonical(p: &Process<'_>, name: &str, flag: Option<&str>) -> Outcome<String> {
    let path = p.resolve(name)?;
    match flag {
        Some("-m") if !name.is_empty() => {}
        Some("-e") => drop(p.stat(name)?),
        _ => drop(p.stat(if name.is_empty() { name } else { parent(&path) })?),
    }
    Ok(path)
}

fn readlink(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let flag = args.last_of(&["-f", "-e", "-m"]);
    for name in args.required()? {
        // GNU's fails without a message.
        match if flag.is_some() { canonical(p, name, flag) } else { p.read_link(name) } {
            Ok(path) => p.println(&path),
            Err(_) => p.status = 1,
        }
    }
    Ok(())
}

fn realpath(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let flag = args.last_of(&["-e", "-m"]);
    let base = args.value("--relative-to").map(|dir| canonical(p, dir, flag)).transpose()?;
    p.for_each(args.required()?, |p, name| {
        let path = canonical(p, name, flag)?;
        p.println(&base.as_ref().map_or(path.clone(), |base| relative(base, &path)));
        Ok(())
    })
}
