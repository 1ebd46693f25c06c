//! Changes by path as values, so that several can be made atomically.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Workspace;
use crate::{
    ErrorKind, Kind, NewNode, NewNodeKind, Protection, Result, SetAttr, Version, WorkspacePath,
    WriteOptions,
    index::{PinLevel, ReadPurpose},
    tree::{LastSymlink, Mutation, TreeResult, Walk},
};

/// With more files than this, flushing the whole mount is cheaper than flushing each.
const FEW: usize = 4;

/// One change by path. Each variant does what the [`Workspace`] method of that name does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each method describes its arguments")]
pub enum FileOp<B = Bytes> {
    Write {
        path: WorkspacePath,
        bytes: B,
        options: WriteOptions,
    },
    SetAttr {
        path: WorkspacePath,
        set: SetAttr,
    },
    Mkdir {
        path: WorkspacePath,
        parents: bool,
    },
    Symlink {
        target: Bytes,
        path: WorkspacePath,
    },
    HardLink {
        existing: WorkspacePath,
        new: WorkspacePath,
    },
    Remove {
        path: WorkspacePath,
        recursive: bool,
    },
    /// A rename. It fails if something is at `to`, unless `replaces` is set.
    Rename {
        from: WorkspacePath,
        to: WorkspacePath,
        replaces: bool,
    },
    /// A copy. It fails if something is at `to`, unless `replaces` is set and both are files.
    Copy {
        from: WorkspacePath,
        to: WorkspacePath,
        replaces: bool,
    },
}

impl<B: AsRef<[u8]>> FileOp<B> {
    /// Returns the path that an error names.
    pub(super) fn path(&self) -> &WorkspacePath {
        match self {
            Self::Write { path, .. }
            | Self::SetAttr { path, .. }
            | Self::Mkdir { path, .. }
            | Self::Symlink { path, .. }
            | Self::Remove { path, .. }
            | Self::HardLink { new: path, .. }
            | Self::Rename { to: path, .. }
            | Self::Copy { to: path, .. } => path,
        }
    }

    /// Returns the file that the operation overwrites, and how much of its old content must be
    /// pinned.
    fn base_version(&self) -> Option<(&WorkspacePath, LastSymlink, PinLevel)> {
        Some(match self {
            Self::Write { path, options, .. } if options.append => {
                (path, LastSymlink::Follow, PinLevel::All)
            }
            Self::Write { path, .. } => (path, LastSymlink::Follow, PinLevel::SmallText),
            Self::Remove { path, .. } => (path, LastSymlink::Keep, PinLevel::SmallText),
            Self::Rename { to, .. } => (to, LastSymlink::Keep, PinLevel::SmallText),
            _ => return None,
        })
    }
}

impl Mutation<'_> {
    fn check_vacant(&self, path: &WorkspacePath) -> TreeResult<()> {
        match self.view().walk(path, LastSymlink::Keep)? {
            Walk::Found(..) => Err(ErrorKind::Exists.into()),
            Walk::Missing(..) => Ok(()),
        }
    }

    fn make_dir(&mut self, path: &WorkspacePath, parents: bool) -> TreeResult<()> {
        let view = self.view();
        if parents
            && let Walk::Found(ino, _) = view.walk(path, LastSymlink::Follow)?
            && view.attr(ino)?.kind == Kind::Dir
        {
            return Ok(());
        }
        self.check_vacant(path)?;
        let walk = view.walk(path, LastSymlink::Keep)?;
        let dentry = if parents { self.make_parents(walk)? } else { walk }.dentry()?;
        self.create(&dentry, &NewNodeKind::Dir.into()).map(drop)
    }

    /// Makes one change. For a write that only extends an append-only file, `present` is the file's
    /// length and version.
    fn perform<B: AsRef<[u8]>>(
        &mut self,
        op: &FileOp<B>,
        present: Option<(usize, Version)>,
    ) -> TreeResult<Option<Version>> {
        if let FileOp::Rename { to, replaces: false, .. }
        | FileOp::Copy { to, replaces: false, .. } = op
        {
            self.check_vacant(to)?;
        }
        match op {
            &FileOp::Write { ref path, ref bytes, mut options } => {
                let skipped = present.map_or(0, |(len, version)| {
                    options.append = true;
                    options.expected_version.get_or_insert(version);
                    len
                });
                return self.write_file(path, &bytes.as_ref()[skipped..], options).map(Some);
            }
            FileOp::SetAttr { path, set } => {
                self.set_attr(self.view().walk(path, LastSymlink::Follow)?.ino()?, *set)
            }
            FileOp::Mkdir { path, parents } => self.make_dir(path, *parents),
            FileOp::Symlink { target, path } => {
                let new = NewNode::from(NewNodeKind::Symlink(target[..].into()));
                self.create(&self.dentry_at(path)?, &new).map(drop)
            }
            FileOp::HardLink { existing, new } => {
                self.link(self.node_at(existing)?, &self.dentry_at(new)?)
            }
            FileOp::Remove { path, recursive } => {
                self.remove_at(&self.dentry_at(path)?, *recursive)
            }
            FileOp::Rename { from, to, .. } => {
                let old = self.dentry_at(from).map_err(|stop| stop.at(from))?;
                let new = self.dentry_at(to)?;
                self.node_at(from)?;
                self.rename(&old, &new)
            }
            FileOp::Copy { from, to, .. } => self.copy(self.node_at(from)?, to),
        }
        .map(|()| None)
    }

    /// Stops once for all base versions that the operations need. A later stop would waste the
    /// content that earlier writes had stored.
    fn prepare<B: AsRef<[u8]>>(&self, ops: &[FileOp<B>]) -> TreeResult<()> {
        for wanted in [PinLevel::All, PinLevel::SmallText] {
            let files = ops.iter().filter_map(FileOp::base_version).filter(|it| it.2 == wanted);
            let found = |(path, last, _)| self.view().walk(path, last).ok()?.ino().ok();
            self.require_bases(files.filter_map(found), wanted)?;
        }
        Ok(())
    }
}

impl<B: AsRef<[u8]>> FileOp<B> {
    /// Returns every path that it names.
    fn paths(&self) -> Vec<&WorkspacePath> {
        match self {
            Self::Rename { from, to, .. } | Self::Copy { from, to, .. } => vec![from, to],
            Self::HardLink { existing, new } => vec![existing, new],
            op => vec![op.path()],
        }
    }
}

impl Workspace {
    /// Makes all of the changes in turn, or none. Returns the version after each write.
    pub async fn perform<B: AsRef<[u8]>>(&self, ops: &[FileOp<B>]) -> Result<Vec<Version>> {
        self.perform_if(ops, &|_| Ok(())).await
    }

    /// Like [`Self::perform`], if `check` accepts the state that the changes are made to.
    pub(super) async fn perform_if<B: AsRef<[u8]>>(
        &self,
        ops: &[FileOp<B>],
        check: &(dyn Fn(&Mutation<'_>) -> TreeResult<()> + Sync),
    ) -> Result<Vec<Version>> {
        if ops.len() > FEW || ops.iter().any(|op| matches!(op, FileOp::Copy { .. })) {
            self.flush_all().await?;
        } else if self.live().is_some() {
            self.catch_up(&Vec::from_iter(ops.iter().flat_map(FileOp::paths))).await?;
        }
        let mut present = Vec::new();
        for (index, op) in ops.iter().enumerate() {
            let path = op.path();
            if ops.len() <= FEW && matches!(op, FileOp::Write { .. } | FileOp::SetAttr { .. }) {
                self.flush(path, LastSymlink::Follow).await.map_err(|error| error.at(path))?;
            }
            if !ops[..index].iter().rev().take(FEW).any(|earlier| earlier.path() == path) {
                present.extend(self.already_written(op).await.map(|found| (index, found)));
            }
        }
        self.change(|mutation| {
            self.enforce_policies(mutation);
            check(mutation)?;
            if ops.len() > 1 {
                mutation.prepare(ops)?;
            }
            let mut versions = Vec::new();
            for (index, op) in ops.iter().enumerate() {
                let present = present.iter().find(|it| it.0 == index).map(|it| it.1);
                versions.extend(mutation.perform(op, present).map_err(|stop| stop.at(op.path()))?);
            }
            Ok(versions)
        })
        .await
    }

    /// Returns the length and the version of an append-only file, if `op` replaces it with content
    /// that starts with its present bytes.
    async fn already_written<B: AsRef<[u8]>>(&self, op: &FileOp<B>) -> Option<(usize, Version)> {
        let FileOp::Write { path, bytes, options: WriteOptions { append: false, .. } } = op else {
            return None;
        };
        let state = self.state().ok().filter(|state| !self.visible(state).rules.is_empty())?;
        let _guard = self.storage().epoch.enter();
        let view = self.visible(&state);
        let bytes = bytes.as_ref();
        let ino = view.resolve(path, LastSymlink::Follow).await.ok()?;
        view.rule_match(ino).filter(|(it, _)| it.protection == Protection::AppendOnly)?;
        let (old, attr) =
            view.read(ino, 0, bytes.len() as u64, ReadPurpose::Internal).await.ok()?;
        (old.len() as u64 == attr.size && bytes.starts_with(&old))
            .then_some((old.len(), attr.version))
    }
}
