//! The file system that a script sees: the workspace, and a scratch space for `/tmp` and `/dev`.

use bytes::Bytes;
use sandfs_core::{
    Attr, Error, ErrorKind, FileOp, Kind, Name, Protection, Result, SetAttr, SetTime, Workspace,
    WorkspacePath, WriteOptions,
};

use super::Stage;
use crate::shell::{
    MAX_FILE,
    escape::{escape, unescape},
    file_too_large,
    protocol::{Change, Last},
};

/// As on Linux.
const MAX_SYMLINKS: usize = 40;
const ENDLESS_DEVICES: [&str; 3] = ["/dev/zero", "/dev/random", "/dev/urandom"];

pub(super) struct Files<'a> {
    stage: &'a Stage,
    /// In memory, and dropped with the script.
    scratch: Workspace,
    /// The directories that are in `scratch`, because the workspace has none of their name.
    scratch_dirs: Vec<WorkspacePath>,
}

/// Where a script's path leads.
#[derive(Clone)]
pub(super) struct Location {
    pub path: WorkspacePath,
    pub is_scratch: bool,
}

impl Location {
    fn is_null_device(&self) -> bool {
        self.is_scratch && self.path.as_bytes() == b"/dev/null"
    }

    fn join(&self, name: &Name) -> Self {
        Self { path: self.path.join(name), ..*self }
    }
}

/// The parts of a path, last first.
fn parts_reversed(path: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    path.rsplit(|&byte| byte == b'/').map(Vec::from)
}

impl<'a> Files<'a> {
    pub async fn new(stage: &'a Stage) -> Result<Self> {
        let scratch = Workspace::new();
        let mut scratch_dirs = Vec::new();
        for name in ["tmp", "dev"] {
            let dir = WorkspacePath::new(name)?;
            scratch.mkdir(&dir, false).await?;
            if stage.places.prefix.is_some() || stage.real.lstat(&dir).await.is_err() {
                scratch_dirs.push(dir);
            }
        }
        for device in ENDLESS_DEVICES.into_iter().chain(["/dev/null"]) {
            scratch.write(device, b"").await?;
        }
        Ok(Self { stage, scratch, scratch_dirs })
    }

    pub async fn has_scratch_files(&self) -> bool {
        self.scratch.list("/tmp").await.is_ok_and(|entries| !entries.is_empty())
    }

    async fn locate(&self, path: WorkspacePath) -> Location {
        match self.stage.places.behind(&self.stage.real, &path).await {
            Some(path) => Location { path, is_scratch: false },
            None => {
                let is_scratch = self.scratch_dirs.iter().any(|dir| path.starts_with(dir));
                Location { path, is_scratch }
            }
        }
    }

    async fn volume(&self, at: &Location) -> Result<Workspace> {
        if at.is_scratch { Ok(self.scratch.clone()) } else { self.stage.view().await }
    }

    async fn lstat(&self, at: &Location) -> Result<Attr> {
        let mut attr = self.volume(at).await?.lstat(&at.path).await?;
        attr.device = (at.is_scratch.into(), 0);
        Ok(attr)
    }

    /// Resolves `..` and symlinks name by name, since a link may lead from the workspace to the
    /// scratch space or back. A missing name is kept: it may be above a mount's path.
    async fn walk(&self, path: &[u8], last: Last) -> Result<WorkspacePath> {
        let mut ahead = Vec::from_iter(parts_reversed(path));
        let mut reached = WorkspacePath::root();
        let mut symlinks = 0;
        while let Some(part) = ahead.pop() {
            if part == b".." {
                self.lstat(&self.locate(reached.clone()).await).await?;
                reached = reached.parent().unwrap_or(reached);
                continue;
            } else if part.is_empty() || part == b"." {
                continue;
            }
            let next = reached.join(&Name::new(&part)?);
            let at = self.locate(next.clone()).await;
            match self.lstat(&at).await.map(|attr| attr.kind) {
                Ok(Kind::Symlink) if last == Last::Follow || !ahead.is_empty() => {
                    symlinks += 1;
                    if symlinks > MAX_SYMLINKS {
                        return Err(ErrorKind::Loop.into());
                    }
                    let target = self.volume(&at).await?.read_link(&at.path).await?;
                    if target.starts_with(b"/") {
                        reached = WorkspacePath::root();
                    }
                    ahead.extend(parts_reversed(&target));
                }
                Ok(kind) if kind != Kind::Dir && !ahead.is_empty() => {
                    return Err(ErrorKind::NotDir.into());
                }
                _ => reached = next,
            }
        }
        Ok(reached)
    }

    /// Like [`Self::walk`], but takes one lookup for a plain path that exists.
    pub async fn resolve(&self, path: &str, last: Last) -> Result<Location> {
        if path.is_empty() {
            return Err(ErrorKind::NotFound.into());
        }
        let path = unescape(path);
        let is_plain = !path.ends_with(b"/")
            && !path.ends_with(b"/.")
            && !path.split(|&byte| byte == b'/').any(|part| part == b"..");
        if is_plain {
            let at = self.locate(WorkspacePath::new(&path)?).await;
            let kind = self.lstat(&at).await.map(|attr| attr.kind);
            if kind.is_ok_and(|kind| kind != Kind::Symlink || last == Last::Keep) {
                return Ok(at);
            }
        }
        Ok(self.locate(self.walk(&path, last).await?).await)
    }

    pub async fn canonical(&self, path: &str) -> Result<String> {
        Ok(escape(self.walk(&unescape(path), Last::Follow).await?.as_bytes()).into_owned())
    }

    pub async fn stat(&self, path: &str, last: Last) -> Result<Attr> {
        self.lstat(&self.resolve(path, last).await?).await
    }

    /// An entry that a policy makes read-only is listed without its write bits.
    pub async fn list(&self, path: &str) -> Result<Vec<(String, Attr)>> {
        let at = self.resolve(path, Last::Follow).await?;
        let volume = self.volume(&at).await?;
        let entries = volume.list(&at.path).await?.into_iter().map(|mut entry| {
            if volume.nodes().protection(entry.attr.ino) == Some(Protection::ReadOnly) {
                entry.attr.mode &= !0o222;
            }
            entry.attr.device = (at.is_scratch.into(), 0);
            (escape(entry.name.as_bytes()).into_owned(), entry.attr)
        });
        Ok(entries.collect())
    }

    async fn content(&self, at: &Location) -> Result<Bytes> {
        if at.is_scratch && ENDLESS_DEVICES.iter().any(|it| it.as_bytes() == at.path.as_bytes()) {
            let message = format!("it has no end; read it with \"head -c COUNT {}\"", at.path);
            return Err(Error::new(ErrorKind::TooLarge, message).at(&at.path));
        }
        let volume = self.volume(at).await?;
        if volume.stat(&at.path).await?.size <= MAX_FILE {
            let (bytes, _) = volume.read_range(&at.path, 0, MAX_FILE + 1).await?;
            if bytes.len() as u64 <= MAX_FILE {
                return Ok(bytes);
            }
        }
        Err(file_too_large(&at.path.to_string()))
    }

    pub async fn read(&self, path: &str) -> Result<Bytes> {
        self.content(&self.resolve(path, Last::Follow).await?).await
    }

    pub async fn read_link(&self, path: &str) -> Result<String> {
        let at = self.resolve(path, Last::Keep).await?;
        Ok(escape(&self.volume(&at).await?.read_link(&at.path).await?).into_owned())
    }

    async fn perform(&self, at: &Location, op: FileOp) -> Result<()> {
        if at.is_null_device() {
            Ok(())
        } else if at.is_scratch {
            self.stage.charge(&op)?;
            self.scratch.perform(&[op]).await.map(drop)
        } else {
            self.stage.perform(vec![op]).await
        }
    }

    /// Resolves the path at which a file or a link is to be made.
    async fn resolve_new(&self, path: &str, last: Last) -> Result<Location> {
        let at = self.resolve(path, last).await?;
        if path.ends_with('/') && self.lstat(&at).await.is_err() {
            return Err(ErrorKind::NotDir.into());
        }
        Ok(at)
    }

    pub async fn change(&self, change: Change) -> Result<()> {
        match change {
            Change::Write { path, bytes, append } => {
                let at = self.resolve_new(&path, Last::Follow).await?;
                let options = WriteOptions { append, ..WriteOptions::default() };
                self.perform(&at, FileOp::Write { path: at.path.clone(), bytes, options }).await
            }
            Change::Mkdir { path, parents } => {
                let at =
                    self.resolve(&path, if parents { Last::Follow } else { Last::Keep }).await?;
                self.perform(&at, FileOp::Mkdir { path: at.path.clone(), parents }).await
            }
            Change::Remove { path, recursive } => {
                let at = self.resolve(&path, Last::Keep).await?;
                self.perform(&at, FileOp::Remove { path: at.path.clone(), recursive }).await
            }
            Change::SetAttr { path, set } => {
                let at = self.resolve(&path, Last::Follow).await?;
                self.perform(&at, FileOp::SetAttr { path: at.path.clone(), set }).await
            }
            Change::Rename { from, to } => {
                let from = self.resolve(&from, Last::Keep).await?;
                let to = match self.lstat(&from).await?.kind {
                    Kind::Dir => self.resolve(&to, Last::Keep).await?,
                    _ => self.resolve_new(&to, Last::Keep).await?,
                };
                self.rename(from, to).await
            }
            Change::Copy { from, to } => {
                let from = self.resolve(&from, Last::Follow).await?;
                self.copy_file(&from, &self.resolve_new(&to, Last::Follow).await?).await
            }
            Change::Symlink { target, path } => {
                self.symlink(&unescape(&target), &self.resolve_new(&path, Last::Keep).await?).await
            }
            Change::HardLink { existing, new } => {
                let existing = self.resolve(&existing, Last::Keep).await?;
                let new = self.resolve_new(&new, Last::Keep).await?;
                if existing.is_scratch != new.is_scratch {
                    return Err(Error::new(ErrorKind::Invalid, "Invalid cross-device link"));
                }
                let op = FileOp::HardLink { existing: existing.path, new: new.path.clone() };
                self.perform(&new, op).await
            }
        }
    }

    async fn symlink(&self, target: &[u8], at: &Location) -> Result<()> {
        let mut target = target.to_vec();
        // No other interface knows the prefix, and a link to a source's own path would lead out
        // of the sandbox. So an absolute target inside the workspace is stored as a relative one.
        if !at.is_scratch
            && target.starts_with(b"/")
            && let Ok(absolute) = WorkspacePath::new(&target)
            && let Some(inner) = self.stage.places.behind(&self.stage.real, &absolute).await
        {
            let up = b"../".repeat(at.path.names().count().saturating_sub(1));
            target = [&up[..], b"./", inner.relative()].concat();
        }
        self.perform(at, FileOp::Symlink { target: target.into(), path: at.path.clone() }).await
    }

    async fn copy_file(&self, from: &Location, to: &Location) -> Result<()> {
        let op = if !from.is_scratch && !to.is_scratch {
            FileOp::Copy { from: from.path.clone(), to: to.path.clone(), replaces: true }
        } else {
            let bytes = self.content(from).await?;
            let mut options = WriteOptions::default();
            if self.lstat(to).await.is_err() {
                options.mode = Some(self.lstat(from).await?.mode);
            }
            FileOp::Write { path: to.path.clone(), bytes, options }
        };
        self.perform(to, op).await
    }

    async fn rename(&self, from: Location, to: Location) -> Result<()> {
        if from.is_scratch == to.is_scratch {
            let op = FileOp::Rename { from: from.path, to: to.path.clone(), replaces: true };
            return self.perform(&to, op).await;
        }
        // A file is overwritten in place, which a policy for appending may allow.
        if let Ok(existing) = self.lstat(&to).await
            && (existing.kind != Kind::File || self.lstat(&from).await?.kind != Kind::File)
        {
            self.perform(&to, FileOp::Remove { path: to.path.clone(), recursive: false }).await?;
        }
        self.copy_tree(from.clone(), to).await?;
        self.perform(&from, FileOp::Remove { path: from.path.clone(), recursive: true }).await
    }

    /// Copies between the workspace and the scratch space, with modes and the times of files.
    async fn copy_tree(&self, from: Location, to: Location) -> Result<()> {
        let volume = self.volume(&from).await?;
        let mut ahead = vec![(from, to)];
        while let Some((from, to)) = ahead.pop() {
            let attr = self.lstat(&from).await?;
            let path = to.path.clone();
            match attr.kind {
                Kind::Symlink => {
                    self.symlink(&volume.read_link(&from.path).await?, &to).await?;
                    continue;
                }
                Kind::Dir => {
                    self.perform(&to, FileOp::Mkdir { path: path.clone(), parents: false }).await?;
                    let entries = volume.list(&from.path).await?.into_iter();
                    ahead.extend(entries.map(|it| (from.join(&it.name), to.join(&it.name))));
                }
                _ => self.copy_file(&from, &to).await?,
            }
            let mtime = Some(SetTime::To(attr.mtime));
            let set = SetAttr { mode: Some(attr.mode), mtime, ..SetAttr::default() };
            self.perform(&to, FileOp::SetAttr { path, set }).await?;
        }
        Ok(())
    }
}
