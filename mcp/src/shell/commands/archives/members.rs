//! The members of an archive in memory: read from one, gathered from files, and written to files.

use std::io::Read;

use globset::GlobSet;
use sandfs_core::{Error, ErrorKind, Kind, SetAttr, SetTime, Timestamp};
use sandfs_sources::archive_reader::{ArchiveReader, EntryKind, Format, Ownership};

use super::{Failure, Outcome, Process};
use crate::{
    report,
    shell::{
        MAX_FILE,
        commands::files::{file_id, globs, join, parent},
        escape::escape,
    },
};

/// The most that an archive holds once it is unpacked.
const MAX_TOTAL: u64 = 4 * MAX_FILE;
/// What a member counts against [`MAX_TOTAL`], beside its content.
const MEMBER_COST: u64 = 512;

pub(super) struct Member {
    /// Escaped, and without a final slash.
    pub name: String,
    pub kind: EntryKind,
    pub content: Vec<u8>,
    pub mode: u32,
    pub mtime: Timestamp,
    pub owner: Option<Ownership>,
}

impl Member {
    pub fn is_dir(&self) -> bool {
        self.kind == EntryKind::Dir
    }

    /// Returns the name as archives store and list it.
    pub fn full_name(&self) -> String {
        format!("{}{}", self.name, if self.is_dir() { "/" } else { "" })
    }
}

/// Counts the bytes that are unpacked or collected against [`MAX_TOTAL`].
#[derive(Default)]
pub(super) struct Budget(u64);

impl Budget {
    fn spend(&mut self, len: u64) -> Outcome {
        self.0 += len + MEMBER_COST;
        if self.0 > MAX_TOTAL {
            let message =
                format!("the shell takes archives that hold up to {}", report::size(MAX_TOTAL));
            return Err(Failure::Limit(Error::new(ErrorKind::TooLarge, message)));
        }
        Ok(())
    }

    pub fn read(&mut self, name: &str, from: impl Read) -> Outcome<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = from.take(MAX_TOTAL).read_to_end(&mut bytes);
        read.map_err(|cause| format!("{name}: {cause}"))?;
        self.spend(bytes.len() as u64).map(|()| bytes)
    }
}

/// Which members of an archive a command works on.
pub(super) struct Selection<'a> {
    /// Each requested name with its patterns. An empty list selects all members.
    wanted: Vec<(&'a str, GlobSet)>,
    excluded: GlobSet,
}

impl<'a> Selection<'a> {
    /// Creates a selection. A wanted name is a pattern or a plain name, and includes everything
    /// below it.
    pub fn new(wanted: &'a [String], excluded: GlobSet) -> Outcome<Self> {
        let patterns = |name: &'a String| {
            let bare = name.trim_start_matches("./").trim_end_matches('/');
            let forms =
                [globset::escape(bare).replace("[{]", "{").replace("[}]", "}"), bare.into()];
            let valid = forms.into_iter().filter(|form| globs([form]).is_ok());
            Ok((name.as_str(), globs(valid.flat_map(|form| [format!("{form}/*"), form]))?))
        };
        Ok(Self { wanted: wanted.iter().map(patterns).collect::<Outcome<_>>()?, excluded })
    }

    /// Reads the chosen members. It fails if a wanted name matches none.
    pub fn read(&self, archive: &str, bytes: &[u8], is_zip: bool) -> Outcome<Vec<Member>> {
        let failed = |cause| format!("{archive}: {cause}");
        let mut reader = ArchiveReader::from_bytes(bytes).map_err(failed)?;
        if (reader.format() == Format::Zip) != is_zip {
            let other = if is_zip { "tar" } else { "unzip" };
            return Err(format!("{archive} is another kind of archive; use {other}").into());
        }
        let mut unmatched = Vec::from_iter(&self.wanted);
        let mut members = Vec::new();
        let mut budget = Budget::default();
        while let Some(entry) = reader.next_entry().map_err(failed)? {
            let name = escape(&entry.name).trim_end_matches('/').to_owned();
            let matches =
                |set: &GlobSet| set.is_match(&name) || set.is_match(name.trim_start_matches("./"));
            unmatched.retain(|(_, set)| !matches(set));
            let is_wanted = self.wanted.is_empty() || self.wanted.iter().any(|(_, it)| matches(it));
            if is_wanted && !matches(&self.excluded) {
                let content = budget.read(archive, reader.content().map_err(failed)?)?;
                let kind = entry.kind;
                let mode = entry.mode;
                let mtime = entry.mtime;
                let owner = entry.owner;
                members.push(Member { name, kind, content, mode, mtime, owner });
            }
        }
        if reader.has_entries_after_end() {
            let reason = format!("{archive} has entries after its end marker, as joined tars do");
            return Err(Failure::Unsupported(reason));
        }
        match unmatched.first() {
            Some((name, _)) => Err(format!("{name}: Not found in archive").into()),
            None => Ok(members),
        }
    }
}

/// Collects the files that go into an archive.
pub(super) struct Collector<'a> {
    /// The directory that names are relative to.
    pub dir: &'a str,
    pub is_recursive: bool,
    pub follows_symlinks: bool,
    pub is_excluded: &'a (dyn Fn(&str) -> bool + Sync),
    /// The archive that is being written, which is never its own member.
    pub archive: &'a str,
}

fn under(dir: &str, name: &str) -> String {
    if name.starts_with('/') { name.into() } else { join(dir, name) }
}

impl Collector<'_> {
    pub fn run(&self, p: &Process<'_>, names: &[String]) -> Outcome<Vec<Member>> {
        let archive = p.stat(self.archive).ok().map(|attr| file_id(&attr));
        let mut pending = Vec::from_iter(names.iter().rev().cloned());
        let mut members = Vec::new();
        let mut budget = Budget::default();
        while let Some(name) = pending.pop() {
            let path = under(self.dir, &name);
            let attr = if self.follows_symlinks { p.stat(&path) } else { p.lstat(&path) }?;
            if Some(file_id(&attr)) == archive {
                continue;
            }
            let is_excluded = (self.is_excluded)(name.trim_end_matches('/'));
            if attr.kind == Kind::Dir && self.is_recursive {
                pending.extend(p.list(&path)?.into_iter().rev().map(|(it, _)| join(&name, &it)));
            }
            let (kind, content) = match attr.kind {
                _ if is_excluded => continue,
                Kind::Dir => (EntryKind::Dir, Vec::new()),
                Kind::File => (EntryKind::File, p.read_file(&path)?),
                Kind::Symlink => {
                    let target = crate::shell::escape::unescape(&p.read_link(&path)?).into_owned();
                    (EntryKind::Symlink(target), Vec::new())
                }
                _ => return Err(Failure::Unsupported(format!("{name} is a special file"))),
            };
            budget.spend(content.len() as u64)?;
            let parts = name.trim_end_matches('/').split('/');
            let name = Vec::from_iter(parts.skip_while(|it| matches!(*it, "" | ".."))).join("/");
            let name = if name.is_empty() { ".".into() } else { name };
            members.push(Member {
                name,
                kind,
                content,
                mode: attr.mode,
                mtime: attr.mtime,
                owner: None,
            });
        }
        Ok(members)
    }
}

/// Returns the path of a member under `dir`, without its first `strip` names. Returns `None` if no
/// names are left.
pub(super) fn destination(dir: &str, name: &str, strip: usize) -> Outcome<Option<String>> {
    let parts = Vec::from_iter(name.split('/').filter(|part| !part.is_empty()).skip(strip));
    if parts.contains(&"..") {
        return Err(format!("{name} leads out of the folder, so nothing was unpacked").into());
    }
    Ok(parts.iter().any(|part| *part != ".").then(|| join(dir, &parts.join("/"))))
}

/// Writes members under `dir`, with their modes masked by `mode_mask`.
pub(super) fn unpack(
    p: &mut Process<'_>,
    dir: &str,
    members: &[Member],
    strip: usize,
    mode_mask: u32,
) -> Outcome {
    let mut destinations = Vec::new();
    for member in members {
        destinations.extend(destination(dir, &member.name, strip)?.map(|path| (member, path)));
    }
    // Symlinks come last, so that no member is written through one.
    destinations.sort_by_key(|(member, _)| matches!(member.kind, EntryKind::Symlink(_)));
    p.for_each(&destinations, |p, (member, path)| {
        if member.is_dir() {
            return p.mkdir(path, true);
        }
        p.mkdir(parent(path), true)?;
        if let Ok(old) = p.lstat(path)
            && (old.kind != Kind::File || old.links > 1 || member.kind != EntryKind::File)
        {
            p.remove(path, false)?;
        }
        match &member.kind {
            EntryKind::File => p.write_file(path, member.content.clone()),
            EntryKind::Symlink(target) => p.symlink(&escape(target), path),
            EntryKind::HardLink(first) => {
                p.hard_link(&destination(dir, &escape(first), strip)?.unwrap_or_default(), path)
            }
            EntryKind::Unsupported(reason) => {
                Err(Failure::Unsupported(format!("{path}: {reason}")))
            }
            _ => Err(Failure::Unsupported(format!("{path} is a special file; exclude it"))),
        }
    })?;
    for (member, path) in destinations {
        if p.lstat(&path).is_ok_and(|attr| attr.kind != Kind::Symlink) {
            let mode = Some(member.mode & mode_mask);
            let mtime = Some(SetTime::To(member.mtime));
            p.set_attr(&path, SetAttr { mode, mtime, ..SetAttr::default() })?;
        }
    }
    Ok(())
}
