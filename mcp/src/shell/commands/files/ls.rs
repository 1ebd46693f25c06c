//! `ls`, as it prints to a pipe.

use std::cmp::Reverse;

use sandfs_core::{Attr, Kind, Timestamp};

use super::{
    Arguments, Command, Failure, Outcome, Process, disk_usage, human_size, join, mode_text,
};
use crate::shell::{
    commands::{USER, time},
    escape::unescape,
};

pub(super) const LS: Command = Command::blocking(
    "ls",
    "-l, -1, -a --all, -A --almost-all, -d --directory, -R --recursive, -t, -S, -r --reverse, \
     -h --human-readable, -F --classify, -p, --group-directories-first, \
     --time-style long-iso|full-iso, --full-time, --color [never|auto]",
    "[FILE...]",
    ls,
)
.failing_with(2);

/// The age in seconds from which a time is printed with its year.
const HALF_A_YEAR: i64 = 31_556_952 / 2;

struct Entry {
    name: String,
    path: String,
    attr: Attr,
}

fn is_long(args: &Arguments) -> bool {
    args.has_any(&["-l", "--full-time"])
}

fn ls(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    if args.count("--color") > args.values("--color").count() {
        return Err(Failure::Unsupported("--color is supported only as never or auto".into()));
    }
    let keeps_symlinks =
        is_long(args) || args.has("-d") || args.last_of(&["-F", "-p"]) == Some("-F");
    let names = if args.operands.is_empty() { &[".".to_owned()][..] } else { &args.operands };
    let mut named = Vec::new();
    p.for_each(names, |p, name| {
        let attr = if !keeps_symlinks && p.is_dir(name) { p.stat(name) } else { p.lstat(name) }?;
        named.push(Entry { name: name.clone(), path: name.clone(), attr });
        Ok(())
    })?;
    sort(p, args, &mut named);
    let is_opened = |entry: &Entry| entry.attr.kind == Kind::Dir && !args.has("-d");
    let files = Vec::from_iter(named.iter().filter(|entry| !is_opened(entry)));
    print_entries(p, args, &files, &named)?;

    let has_headers = names.len() > 1 || args.has("-R");
    let mut separator = if files.is_empty() { "" } else { "\n" };
    let mut pending = Vec::from_iter(named.into_iter().rev().filter(is_opened));
    while let Some(dir) = pending.pop() {
        if has_headers {
            p.println(&format!("{separator}{}:", dir.path));
            separator = "\n";
        }
        let read = read_dir(p, args, &dir.path);
        let Some(entries) = p.report_if_error(read)? else { continue };
        if is_long(args) {
            let total = entries.iter().map(|entry| disk_usage(&entry.attr)).sum();
            let total =
                if args.has("-h") { human_size(total, 1024) } else { (total / 1024).to_string() };
            p.println(&format!("total {total}"));
        }
        print_entries(p, args, &Vec::from_iter(&entries), &entries)?;
        if args.has("-R") {
            let below = entries.into_iter().filter(|it| it.name != "." && it.name != "..");
            pending.extend(below.rev().filter(is_opened));
        }
    }
    Ok(())
}

fn read_dir(p: &Process<'_>, args: &Arguments, dir: &str) -> Outcome<Vec<Entry>> {
    let mut listed = p.list(dir)?;
    match args.last_of(&["-a", "-A"]) {
        None => listed.retain(|(name, _)| !name.starts_with('.')),
        Some("-A") => {}
        Some(_) => {
            for name in [".", ".."] {
                listed.push((name.into(), p.stat(&join(dir, name))?));
            }
        }
    }
    let mut entries = Vec::new();
    for (name, mut attr) in listed {
        let path = join(dir, &name);
        if attr.is_unsized && (is_long(args) || args.has("-S")) {
            attr = p.lstat(&path)?;
        }
        entries.push(Entry { name, path, attr });
    }
    sort(p, args, &mut entries);
    Ok(entries)
}

fn sort(p: &Process<'_>, args: &Arguments, entries: &mut [Entry]) {
    entries.sort_by_cached_key(|entry| unescape(&entry.name).into_owned());
    match args.last_of(&["-t", "-S"]) {
        Some("-t") => entries.sort_by_key(|entry| Reverse(entry.attr.mtime)),
        Some(_) => entries.sort_by_key(|entry| Reverse(entry.attr.size)),
        None => {}
    }
    if args.has("-r") {
        entries.reverse();
    }
    if args.has("--group-directories-first") {
        entries.sort_by_cached_key(|entry| !p.is_dir(&entry.path));
    }
}

/// Returns the character that `-F` or `-p` puts after a name.
fn indicator(args: &Arguments, attr: &Attr) -> &'static str {
    match (args.last_of(&["-F", "-p"]), attr.kind) {
        (Some(_), Kind::Dir) => "/",
        (Some("-F"), Kind::File) if attr.mode & 0o111 != 0 => "*",
        (Some("-F"), Kind::Symlink) => "@",
        (Some("-F"), Kind::Fifo) => "|",
        (Some("-F"), Kind::Socket) => "=",
        _ => "",
    }
}

fn time_format(args: &Arguments, time: Timestamp) -> &'static str {
    let age = Timestamp::now().split().0 - time.split().0;
    match args.last_of(&["--time-style", "--full-time"]) {
        Some("--time-style") if args.value("--time-style") == Some("long-iso") => "%Y-%m-%d %H:%M",
        Some(_) => time::FULL_TIME,
        None if (0..HALF_A_YEAR).contains(&age) => "%b %e %H:%M",
        None => "%b %e  %Y",
    }
}

/// Prints `entries`, in columns that are wide enough for all of `aligned_with`.
fn print_entries(
    p: &mut Process<'_>,
    args: &Arguments,
    entries: &[&Entry],
    aligned_with: &[Entry],
) -> Outcome {
    let size =
        |it: &Attr| if args.has("-h") { human_size(it.size, 1024) } else { it.size.to_string() };
    let attrs = || aligned_with.iter().map(|entry| &entry.attr);
    let size_width = attrs().map(|attr| size(attr).len()).max().unwrap_or(0);
    let links_width = attrs().map(|attr| attr.links.to_string().len()).max().unwrap_or(0);
    for Entry { name, path, attr } in entries {
        if !is_long(args) {
            p.println(&format!("{name}{}", indicator(args, attr)));
            continue;
        }
        let ending = if attr.kind == Kind::Symlink {
            let mark = match (p.stat(path), args.last_of(&["-F", "-p"])) {
                (Ok(target), Some("-F")) => indicator(args, &target),
                _ => "",
            };
            format!(" -> {}{mark}", p.read_link(path)?)
        } else {
            indicator(args, attr).into()
        };
        p.println(&format!(
            "{} {:links_width$} {USER} {USER} {:>size_width$} {} {name}{ending}",
            mode_text(attr.kind, attr.mode),
            attr.links,
            size(attr),
            time::format(p, attr.mtime, time_format(args, attr.mtime))?,
        ));
    }
    Ok(())
}
