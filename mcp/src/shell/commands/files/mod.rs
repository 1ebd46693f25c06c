//! The commands that list, make, copy, move and remove files.

mod copy;
mod create;
mod ls;
mod mode;
mod remove;
mod rename;
mod stat;
mod tree;

use globset::{GlobBuilder, GlobSet};
use sandfs_core::{Attr, Ino};

pub(super) use self::mode::{UMASK, mode_text};
use super::{Arguments, Command, Failure, Outcome, Process, WithName};

pub(super) const COMMANDS: &[&[Command]] = &[
    &[ls::LS],
    tree::COMMANDS,
    stat::COMMANDS,
    copy::COMMANDS,
    rename::COMMANDS,
    remove::COMMANDS,
    create::COMMANDS,
    &[mode::CHMOD, Command::library("mktemp", "-d --directory, -p DIR", "[TEMPLATE]")],
];

/// The size of a block of the disk that `du`, `ls` and `stat` pretend to look at.
const BLOCK: u64 = 4096;

/// Returns the last name of a path.
pub(super) fn base_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// Returns a path without its last name, as `dirname` does.
pub(super) fn parent(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit_once('/') {
        Some((above, _)) if !above.trim_end_matches('/').is_empty() => above.trim_end_matches('/'),
        _ if path.starts_with('/') => "/",
        _ => ".",
    }
}

pub(super) fn join(dir: &str, name: &str) -> String {
    format!("{}/{name}", dir.trim_end_matches('/'))
}

/// Returns the path from the directory `from` to `to`. Both are absolute and resolved.
fn relative(from: &str, to: &str) -> String {
    let [from, to] = [from, to].map(|path| Vec::from_iter(path.split_terminator('/').skip(1)));
    let shared = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
    let parts = [vec![".."; from.len() - shared], to[shared..].to_vec()].concat();
    if parts.is_empty() { ".".into() } else { parts.join("/") }
}

/// Compiles shell patterns, in which `*` also matches a slash and braces are plain characters.
pub(super) fn globs<S: AsRef<str>>(patterns: impl IntoIterator<Item = S>) -> Outcome<GlobSet> {
    compile_globs(patterns.into_iter().map(|pattern| pattern.as_ref().to_owned()).collect())
}

fn compile_globs(patterns: Vec<String>) -> Outcome<GlobSet> {
    let mut set = GlobSet::builder();
    for pattern in patterns {
        let pattern = pattern.replace('{', "[{]").replace('}', "[}]");
        let glob = GlobBuilder::new(&pattern).backslash_escape(true).build();
        set.add(glob.map_err(|cause| cause.to_string())?);
    }
    Ok(set.build().map_err(|cause| cause.to_string())?)
}

/// Quotes a name as GNU's commands do in their messages.
fn quoted(name: &str) -> String {
    if name.contains('\'') { format!("\"{name}\"") } else { format!("'{name}'") }
}

/// The device and the inode number, which all names of one file share.
pub(super) type FileId = ((u32, u32), Ino);

pub(super) fn file_id(attr: &Attr) -> FileId {
    (attr.device, attr.ino)
}

/// Returns the bytes that a file would take on an ordinary disk.
fn disk_usage(attr: &Attr) -> u64 {
    match attr.kind {
        sandfs_core::Kind::File => attr.used.next_multiple_of(BLOCK),
        sandfs_core::Kind::Dir => BLOCK,
        _ => 0,
    }
}

/// Formats a size as `-h` does, rounding up. `base` is 1024 or 1000.
pub(super) fn human_size(bytes: u64, base: u128) -> String {
    let bytes = u128::from(bytes);
    let mut unit = 1;
    let letters = if bytes < base { "" } else { "KMGTPE" };
    for letter in letters.chars() {
        unit *= base;
        let tenths = (bytes * 10).div_ceil(unit);
        if tenths < 100 {
            return format!("{}.{}{letter}", tenths / 10, tenths % 10);
        } else if bytes.div_ceil(unit) < base {
            return format!("{}{letter}", bytes.div_ceil(unit));
        }
    }
    bytes.to_string()
}

/// Pairs each source of `cp`, `mv`, `ln` or `install` with its destination. `is_dir` says whether
/// a last operand is a directory to put the sources in.
fn destinations<'a>(
    p: &Process<'_>,
    args: &'a Arguments,
    is_dir: impl Fn(&str) -> bool,
) -> Outcome<Vec<(&'a str, String)>> {
    let (sources, dir) = match (args.value("-t"), args.required()?) {
        (Some(_), _) if args.has("-T") => return Err("-t and -T exclude each other".into()),
        (Some(_), _) if args.values("-t").count() > 1 => return Err("-t is given twice".into()),
        (Some(dir), sources) => (sources, dir),
        (None, [source, last]) if args.has("-T") || !is_dir(last) => {
            return Ok(vec![(source, last.clone())]);
        }
        (None, [_, _, extra, ..]) if args.has("-T") => {
            return Err(format!("extra operand {}", quoted(extra)).into());
        }
        (None, [sources @ .., dir]) if !sources.is_empty() => (sources, dir.as_str()),
        (None, _) => return Err("missing destination file operand".into()),
    };
    if !p.is_dir(dir) {
        return Err(format!("target {} is not a directory", quoted(dir)).into());
    }
    let place = |source: &'a String| {
        let name = if args.has("--parents") { source } else { base_name(source) };
        (source.as_str(), join(dir, if name == ".." { "." } else { name }))
    };
    Ok(sources.iter().map(place).collect())
}

/// Fails if replacing `to` would destroy the very file that `from` is or leads to.
fn check_distinct(p: &Process<'_>, from: &str, to: &str, replaced: &Attr) -> Outcome {
    let sources = [p.lstat(from), p.stat(from)];
    if sources.into_iter().flatten().any(|source| file_id(&source) == file_id(replaced)) {
        return Err(format!("{} and {} are the same file", quoted(from), quoted(to)).into());
    }
    Ok(())
}
