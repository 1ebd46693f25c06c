//! `tar`

use std::io;

use sandfs_core::Kind;
use sandfs_sources::archive_reader::{Compression, EntryKind};
use tar::{Builder, EntryType, Header};

use super::{
    Arguments, Command, Failure, Outcome, Process,
    compress::{DEFAULT_LEVEL, compress},
    members::{Collector, Member, Selection, destination, unpack},
};
use crate::shell::{
    commands::{
        USER,
        files::{UMASK, globs, mode_text},
        time,
    },
    escape::{escape, unescape},
};

// Names are always patterns, and files never have an owner, so `--wildcards` and `--no-same-owner`
// have no effect.
pub(super) const TAR: Command = Command::streaming(
    "tar",
    "-c --create, -x --extract, -t --list, -f --file FILE, -z --gzip, -j --bzip2, -J --xz, \
     -C --directory DIR, -O --to-stdout, -h --dereference, -p --preserve-permissions, \
     --exclude GLOB, --strip-components N, -v --verbose, --wildcards, --no-same-owner",
    "[NAME...]",
    |p, args| Box::pin(tar(p, args)),
)
.preprocessed_by(preprocess)
.excluding(&["-t -O", "-z -j -J"])
.failing_with(2);

/// Rewrites `cfz a.tgz` as `-c -f a.tgz -z`.
fn preprocess(words: &mut Vec<String>) {
    if words.first().is_none_or(|first| first.starts_with('-')) {
        return;
    }
    let mut index = 0;
    for letter in words.remove(0).chars() {
        words.insert(index.min(words.len()), format!("-{letter}"));
        index += if "fC".contains(letter) { 2 } else { 1 };
    }
}

/// Writes a name of any length and any bytes, as GNU tar does.
fn set_name(
    out: &mut Builder<Vec<u8>>,
    field: &mut [u8; 100],
    kind: EntryType,
    name: &[u8],
) -> io::Result<()> {
    let len = name.len().min(field.len());
    field[..len].copy_from_slice(&name[..len]);
    if len == name.len() {
        return Ok(());
    }
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..13].copy_from_slice(b"././@LongLink");
    header.set_entry_type(kind);
    header.set_size(name.len() as u64 + 1);
    header.set_cksum();
    out.append(&header, &[name, &[0]].concat()[..])
}

fn pack(members: &[Member]) -> io::Result<Vec<u8>> {
    let mut out = Builder::new(Vec::new());
    for member in members {
        let mut header = Header::new_gnu();
        let name = member.full_name();
        set_name(
            &mut out,
            &mut header.as_old_mut().name,
            EntryType::GNULongName,
            &unescape(&name),
        )?;
        let kind = match &member.kind {
            EntryKind::Dir => EntryType::Directory,
            EntryKind::Symlink(target) => {
                let field = &mut header.as_old_mut().linkname;
                set_name(&mut out, field, EntryType::GNULongLink, target)?;
                EntryType::Symlink
            }
            _ => EntryType::Regular,
        };
        header.set_entry_type(kind);
        header.set_mode(member.mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(member.mtime.split().0.try_into().unwrap_or(0));
        header.set_size(member.content.len() as u64);
        header.set_cksum();
        out.append(&header, &member.content[..])?;
    }
    out.into_inner()
}

/// Formats a name on one line, with C's escapes for what is not printable.
fn listed(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\\' | '\n' | '\r' | '\t' => text.extend(character.escape_default()),
                _ if character.is_ascii_control() => text += &format!("\\{:03o}", character as u8),
                _ => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().map(|byte| format!("\\{byte:03o}")));
    }
    text
}

fn names(members: &[Member]) -> String {
    members.iter().map(|member| listed(&unescape(&member.full_name())) + "\n").collect()
}

fn print_long_listing(p: &mut Process<'_>, members: &[Member]) -> Outcome {
    // The owner and the size share one column, which only ever grows.
    let mut width = 19;
    for member in members {
        let (kind, link) = match &member.kind {
            EntryKind::Dir => (Kind::Dir, String::new()),
            EntryKind::Fifo => (Kind::Fifo, String::new()),
            EntryKind::Symlink(target) => (Kind::Symlink, format!(" -> {}", listed(target))),
            EntryKind::HardLink(first) => (Kind::File, format!(" link to {}", listed(first))),
            _ => (Kind::File, String::new()),
        };
        let mut mode = mode_text(kind, member.mode);
        if matches!(member.kind, EntryKind::HardLink(_)) {
            mode.replace_range(..1, "h");
        }
        let shown = |name: &[u8], id: u64| {
            if name.is_empty() { id.to_string() } else { escape(name).into() }
        };
        let owner = member.owner.as_ref().map_or(format!("{USER}/{USER}"), |it| {
            format!("{}/{}", shown(&it.user, it.uid), shown(&it.group, it.gid))
        });
        let size = member.content.len().to_string();
        width = width.max(owner.len() + size.len() + 2);
        let size_width = width - owner.len() - 1;
        let time = time::format(p, member.mtime, "%Y-%m-%d %H:%M")?;
        let name = listed(&unescape(&member.full_name()));
        p.println(&format!("{mode} {owner} {size:>size_width$} {time} {name}{link}"));
    }
    Ok(())
}

async fn tar(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let modes = Vec::from_iter(["-c", "-x", "-t"].into_iter().filter(|flag| args.has(flag)));
    let [mode] = modes[..] else { return Err("give one of -c, -x and -t".into()) };
    let is_late = |name| args.flags.iter().any(|flag| flag.name == name && flag.position > 0);
    if args.values("-C").count() > 1 || (mode == "-c" && is_late("-C")) {
        return Err(Failure::Unsupported("-C is supported only once, before the names".into()));
    }
    let dir = args.value("-C").unwrap_or(".");
    let archive = args.value("-f").unwrap_or("-");
    // A pattern excludes a name, all below it, and the same at any depth.
    let patterns = args.values("--exclude").flat_map(|glob| {
        [glob.into(), format!("{glob}/*"), format!("*/{glob}"), format!("*/{glob}/*")]
    });
    let excluded = globs(patterns)?;
    if mode == "-c" {
        let is_excluded = |name: &str| excluded.is_match(name);
        let follows_symlinks = args.has("-h");
        let collector = Collector {
            dir,
            is_recursive: true,
            follows_symlinks,
            is_excluded: &is_excluded,
            archive,
        };
        let members = collector.run(p, args.required()?)?;
        return create(p, args, archive, &members).await;
    }

    let bytes = p.read(archive).await?;
    let members = Selection::new(&args.operands, excluded)?.read(archive, &bytes, false)?;
    if mode == "-t" && args.has("-v") {
        print_long_listing(p, &members)?;
    } else if mode == "-t" {
        p.print(&names(&members));
    } else if args.has("-O") {
        members.iter().for_each(|member| p.out.extend(&member.content));
        if args.has("-v") {
            p.print_to_stderr(names(&members).as_bytes());
        }
    } else if p.stat(dir)?.kind == Kind::Dir {
        let strip = args.number("--strip-components")?.unwrap_or(0);
        let mut members = members;
        members.retain(|member| {
            strip == 0 || !matches!(destination(dir, &member.name, strip), Ok(None))
        });
        unpack(p, dir, &members, strip, if args.has("-p") { 0o7777 } else { 0o777 & !UMASK })?;
        if args.has("-v") {
            p.print(&names(&members));
        }
    } else {
        return Err(format!("{dir}: Not a directory").into());
    }
    Ok(())
}

async fn create(
    p: &mut Process<'_>,
    args: &Arguments,
    archive: &str,
    members: &[Member],
) -> Outcome {
    let format = args.last_of(&["-z", "-j", "-J"]).map(|flag| match flag {
        "-z" => Compression::Gzip,
        "-j" => Compression::Bzip2,
        _ => Compression::Xz,
    });
    let packed = pack(members).and_then(|plain| match format {
        Some(format) => compress(format, DEFAULT_LEVEL, &plain),
        None => Ok(plain),
    });
    let packed = packed.map_err(|cause| cause.to_string())?;
    let report = if args.has("-v") { names(members) } else { String::new() };
    if archive == "-" {
        p.print_to_stderr(report.as_bytes());
        p.out.extend(packed);
        return Ok(());
    }
    p.print(&report);
    p.write(archive, packed, false).await
}
