//! The file system that a script sees: the workspace, and a scratch space for `/tmp` and `/dev`.

use bytes::Bytes;
use sandfs_core::{
    Attr, Error, ErrorKind, FileOp, Kind, Name, Protection, Result, SetAttr, SetTime, Workspace,
    WorkspacePath, WriteOptions,
};

use super::ScriptTransaction;
use crate::shell::{
    MAX_FILE,
    escape::{escape, unescape},
    file_too_large,
    protocol::{Change, LastSymlink},
};

/// The most symlinks that one path may lead through, as on Linux.
const MAX_SYMLINKS: usize = 40;
const ENDLESS_DEVICES: [&str; 3] = ["/dev/zero", "/dev/random", "/dev/urandom"];

/// Resolves a script's paths, and carries out its file operations.
pub(super) struct Files<'a> {
    transaction: &'a ScriptTransaction,
    /// The scratch space. It is in memory, and is dropped when the script ends.
    scratch: Workspace,
    /// The directories that are served from `scratch`. A directory of the same name in the
    /// workspace takes precedence, unless there is a prefix.
    scratch_dirs: Vec<WorkspacePath>,
}

/// A resolved path, in either the workspace or the scratch space.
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

/// Returns the components of a path in reverse order.
fn parts_reversed(path: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    path.rsplit(|&byte| byte == b'/').map(Vec::from)
}

impl<'a> Files<'a> {
    pub async fn new(transaction: &'a ScriptTransaction) -> Result<Self> {
        let scratch = Workspace::new();
        let mut scratch_dirs = Vec::new();
        for name in ["tmp", "dev"] {
            let dir = WorkspacePath::new(name)?;
            scratch.mkdir(&dir, false).await?;
            if transaction.resolver.prefix.is_some()
                || transaction.workspace.lstat(&dir).await.is_err()
            {
                scratch_dirs.push(dir);
            }
        }
        for device in ENDLESS_DEVICES.into_iter().chain(["/dev/null"]) {
            scratch.write(device, b"").await?;
        }
        Ok(Self { transaction, scratch, scratch_dirs })
    }

    pub async fn has_scratch_files(&self) -> bool {
        self.scratch.list("/tmp").await.is_ok_and(|entries| !entries.is_empty())
    }

    /// Decides whether an absolute path is in the workspace or in the scratch space.
    async fn locate(&self, path: WorkspacePath) -> Location {
        match self.transaction.resolver.resolve_alias(&self.transaction.workspace, &path).await {
            Some(path) => Location { path, is_scratch: false },
            None => {
                let is_scratch = self.scratch_dirs.iter().any(|dir| path.starts_with(dir));
                Location { path, is_scratch }
            }
        }
    }

    async fn filesystem(&self, at: &Location) -> Result<Workspace> {
        if at.is_scratch { Ok(self.scratch.clone()) } else { self.transaction.view().await }
    }

    async fn lstat(&self, at: &Location) -> Result<Attr> {
        let mut attr = self.filesystem(at).await?.lstat(&at.path).await?;
        attr.device = (at.is_scratch.into(), 0);
        Ok(attr)
    }

    /// Resolves `..` and symlinks name by name, since a link may lead from the workspace to the
    /// scratch space or back. A missing name is kept, because it may be an ancestor of a path
    /// alias.
    async fn walk(&self, path: &[u8], last: LastSymlink) -> Result<WorkspacePath> {
        let mut pending = Vec::from_iter(parts_reversed(path));
        let mut reached = WorkspacePath::root();
        let mut symlinks = 0;
        while let Some(part) = pending.pop() {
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
                Ok(Kind::Symlink) if last == LastSymlink::Follow || !pending.is_empty() => {
                    symlinks += 1;
                    if symlinks > MAX_SYMLINKS {
                        return Err(ErrorKind::Loop.into());
                    }
                    let target = self.filesystem(&at).await?.read_link(&at.path).await?;
                    if target.starts_with(b"/") {
                        reached = WorkspacePath::root();
                    }
                    pending.extend(parts_reversed(&target));
                }
                Ok(kind) if kind != Kind::Dir && !pending.is_empty() => {
                    return Err(ErrorKind::NotDir.into());
                }
                _ => reached = next,
            }
        }
        Ok(reached)
    }

    /// Resolves a path like [`Self::walk`], but takes only one lookup for a plain path that exists.
    pub async fn resolve(&self, path: &str, last: LastSymlink) -> Result<Location> {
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
            if kind.is_ok_and(|kind| kind != Kind::Symlink || last == LastSymlink::Keep) {
                return Ok(at);
            }
        }
        Ok(self.locate(self.walk(&path, last).await?).await)
    }

    pub async fn canonical(&self, path: &str) -> Result<String> {
        Ok(escape(self.walk(&unescape(path), LastSymlink::Follow).await?.as_bytes()).into_owned())
    }

    pub async fn stat(&self, path: &str, last: LastSymlink) -> Result<Attr> {
        self.lstat(&self.resolve(path, last).await?).await
    }

    /// Lists a directory. An entry that a policy makes read-only is listed without its write bits.
    pub async fn list(&self, path: &str) -> Result<Vec<(String, Attr)>> {
        let at = self.resolve(path, LastSymlink::Follow).await?;
        let filesystem = self.filesystem(&at).await?;
        let entries = filesystem.list(&at.path).await?.into_iter().map(|mut entry| {
            if filesystem.nodes().protection(entry.attr.ino) == Some(Protection::ReadOnly) {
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
        let filesystem = self.filesystem(at).await?;
        if filesystem.stat(&at.path).await?.size <= MAX_FILE {
            let (bytes, _) = filesystem.read_range(&at.path, 0, MAX_FILE + 1).await?;
            if bytes.len() as u64 <= MAX_FILE {
                return Ok(bytes);
            }
        }
        Err(file_too_large(&at.path.to_string()))
    }

    pub async fn read(&self, path: &str) -> Result<Bytes> {
        self.content(&self.resolve(path, LastSymlink::Follow).await?).await
    }

    pub async fn read_link(&self, path: &str) -> Result<String> {
        let at = self.resolve(path, LastSymlink::Keep).await?;
        Ok(escape(&self.filesystem(&at).await?.read_link(&at.path).await?).into_owned())
    }

    async fn perform(&self, at: &Location, op: FileOp) -> Result<()> {
        if at.is_null_device() {
            Ok(())
        } else if at.is_scratch {
            self.transaction.charge(&op)?;
            self.scratch.perform(&[op]).await.map(drop)
        } else {
            self.transaction.perform(vec![op]).await
        }
    }

    /// Resolves the path at which a file or a link is to be made.
    async fn resolve_new(&self, path: &str, last: LastSymlink) -> Result<Location> {
        let at = self.resolve(path, last).await?;
        if path.ends_with('/') && self.lstat(&at).await.is_err() {
            return Err(ErrorKind::NotDir.into());
        }
        Ok(at)
    }

    pub async fn change(&self, change: Change) -> Result<()> {
        match change {
            Change::Write { path, bytes, append } => {
                let at = self.resolve_new(&path, LastSymlink::Follow).await?;
                let options = WriteOptions { append, ..WriteOptions::default() };
                self.perform(&at, FileOp::Write { path: at.path.clone(), bytes, options }).await
            }
            Change::Mkdir { path, parents } => {
                let at = self
                    .resolve(&path, if parents { LastSymlink::Follow } else { LastSymlink::Keep })
                    .await?;
                self.perform(&at, FileOp::Mkdir { path: at.path.clone(), parents }).await
            }
            Change::Remove { path, recursive } => {
                let at = self.resolve(&path, LastSymlink::Keep).await?;
                self.perform(&at, FileOp::Remove { path: at.path.clone(), recursive }).await
            }
            Change::SetAttr { path, set } => {
                let at = self.resolve(&path, LastSymlink::Follow).await?;
                self.perform(&at, FileOp::SetAttr { path: at.path.clone(), set }).await
            }
            Change::Rename { from, to } => {
                let from = self.resolve(&from, LastSymlink::Keep).await?;
                let to = match self.lstat(&from).await?.kind {
                    Kind::Dir => self.resolve(&to, LastSymlink::Keep).await?,
                    _ => self.resolve_new(&to, LastSymlink::Keep).await?,
                };
                self.rename(from, to).await
            }
            Change::Copy { from, to } => {
                let from = self.resolve(&from, LastSymlink::Follow).await?;
                self.copy_file(&from, &self.resolve_new(&to, LastSymlink::Follow).await?).await
            }
            Change::Symlink { target, path } => {
                self.symlink(&unescape(&target), &self.resolve_new(&path, LastSymlink::Keep).await?)
                    .await
            }
            Change::HardLink { existing, new } => {
                let existing = self.resolve(&existing, LastSymlink::Keep).await?;
                let new = self.resolve_new(&new, LastSymlink::Keep).await?;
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
            && let Some(inner) = self
                .transaction
                .resolver
                .resolve_alias(&self.transaction.workspace, &absolute)
                .await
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

    /// Copies a tree between the workspace and the scratch space, keeping modes and the times of
    /// files.
    async fn copy_tree(&self, from: Location, to: Location) -> Result<()> {
        let filesystem = self.filesystem(&from).await?;
        let mut pending = vec![(from, to)];
        while let Some((from, to)) = pending.pop() {
            let attr = self.lstat(&from).await?;
            let path = to.path.clone();
            match attr.kind {
                Kind::Symlink => {
                    self.symlink(&filesystem.read_link(&from.path).await?, &to).await?;
                    continue;
                }
                Kind::Dir => {
                    self.perform(&to, FileOp::Mkdir { path: path.clone(), parents: false }).await?;
                    let entries = filesystem.list(&from.path).await?.into_iter();
                    pending.extend(entries.map(|it| (from.join(&it.name), to.join(&it.name))));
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
