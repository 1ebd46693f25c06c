//! `zip`

use std::{
    collections::HashMap,
    io::{Cursor, Write},
};

use sandfs_sources::archive_reader::EntryKind;
use zip::{CompressionMethod, ZipArchive, ZipWriter, result::ZipResult, write::SimpleFileOptions};

use super::{
    Arguments, Command, Failure, Outcome, Process,
    compress::level,
    members::{Collector, Member},
};
use crate::shell::{
    commands::files::{base_name, globs},
    escape::unescape,
};

// Extra attributes are never stored, so `-X` has no effect.
pub(super) const ZIP: Command = Command::blocking(
    "zip",
    "-r --recurse-paths, -j --junk-paths, -D --no-dir-entries, -y --symlinks, -u --update, \
     -x --exclude, -q --quiet, -X, -0, -1, -2, -3, -4, -5, -6, -7, -8, -9",
    "ARCHIVE FILE... [-x GLOB...]",
    zip,
)
.failing_with(12);

type Writer = ZipWriter<Cursor<Vec<u8>>>;

/// Returns the operands before `-x`, and the patterns after it.
pub(super) fn split_at_exclusions(args: &Arguments) -> (&[String], &[String]) {
    let flag = args.flags.iter().find(|flag| flag.name == "-x");
    args.operands.split_at(flag.map_or(args.operands.len(), |flag| flag.position))
}

fn zip_time(member: &Member) -> zip::DateTime {
    let time = chrono::DateTime::from_timestamp(member.mtime.split().0, 0);
    time.and_then(|time| time.naive_utc().try_into().ok()).unwrap_or_default()
}

fn add(out: &mut Writer, member: &Member, level: u32) -> ZipResult<()> {
    let options = SimpleFileOptions::default()
        .unix_permissions(member.mode)
        .last_modified_time(zip_time(member));
    match &member.kind {
        EntryKind::Dir => out.add_directory(&member.name, options),
        EntryKind::Symlink(target) => {
            out.add_symlink(&member.name, String::from_utf8_lossy(target), options)
        }
        _ => {
            let options = match level {
                0 => options.compression_method(CompressionMethod::Stored),
                _ => options.compression_level(Some(level.into())),
            };
            out.start_file(&member.name, options)?;
            Ok(out.write_all(&member.content)?)
        }
    }
}

/// Returns the archive, and the lines that report on it. The entries of an `existing` archive keep
/// their order, which office documents depend on, and are not compressed again.
fn pack(
    existing: Option<Vec<u8>>,
    members: &[Member],
    args: &Arguments,
) -> ZipResult<(Vec<u8>, String)> {
    let mut out = ZipWriter::new(Cursor::new(Vec::new()));
    let mut report = String::new();
    let mut pending = HashMap::<_, _>::from_iter(members.iter().map(|it| (it.full_name(), it)));
    if let Some(bytes) = existing {
        let mut old = ZipArchive::new(Cursor::new(bytes))?;
        out.set_raw_comment(old.comment().into())?;
        for index in 0..old.len() {
            let entry = old.by_index_raw(index)?;
            let name = entry.name()?.to_string();
            match pending.remove(&name) {
                Some(new) if !args.has("-u") || Some(zip_time(new)) > entry.last_modified() => {
                    report += &format!("updating: {name}\n");
                    add(&mut out, new, level(args))?;
                }
                _ => out.raw_copy_file(entry)?,
            }
        }
    }
    for member in members.iter().filter(|member| pending.remove(&member.full_name()).is_some()) {
        report += &format!("  adding: {}\n", member.full_name());
        add(&mut out, member, level(args))?;
    }
    Ok((out.finish()?.into_inner(), report))
}

fn zip(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let ([archive, names @ ..], patterns) = split_at_exclusions(args) else {
        return Err("name the archive, and then its files".into());
    };
    if archive == "-" || names.iter().any(|name| name == "-") {
        return Err(Failure::Unsupported("- is not supported in place of a file".into()));
    }
    let archive =
        &format!("{archive}{}", if base_name(archive).contains('.') { "" } else { ".zip" });
    let excluded = globs(patterns.iter().map(|glob| glob.trim_start_matches("./")))?;
    let is_excluded = |name: &str| excluded.is_match(name.trim_start_matches("./"));
    let collector = Collector {
        dir: ".",
        is_recursive: args.has("-r"),
        follows_symlinks: !args.has("-y"),
        is_excluded: &is_excluded,
        archive,
    };
    let mut members = collector.run(p, names)?;
    let keeps_dirs = !args.has_any(&["-j", "-D"]);
    members.retain(|it| {
        !it.is_dir() || (keeps_dirs && it.name != "." && !is_excluded(&it.full_name()))
    });
    let mut sources = HashMap::new();
    for member in &mut members {
        let path = member.name.trim_start_matches("./").to_owned();
        member.name = if args.has("-j") { base_name(&path) } else { &path }.into();
        if *unescape(&member.name) != *member.name.as_bytes() {
            return Err(Failure::Unsupported(format!("the name {path} is not UTF-8; use tar")));
        } else if sources.insert(member.name.clone(), path.clone()).is_some_and(|it| it != path) {
            return Err(format!("cannot repeat the name {} in the archive", member.name).into());
        }
    }
    if members.is_empty() {
        return Err("nothing to do".into());
    }
    let existing = if p.stat(archive).is_ok() { Some(p.read_file(archive)?) } else { None };
    let (packed, report) =
        pack(existing, &members, args).map_err(|cause| format!("{archive}: {cause}"))?;
    p.write_file(archive, packed)?;
    if !args.has("-q") {
        p.print(&report);
    }
    Ok(())
}
