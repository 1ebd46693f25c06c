//! Changes by path as values, so that several can be made in one step.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Workspace;
use crate::{
    ErrorKind, Kind, NewNode, NewNodeKind, Protection, Result, SetAttr, Version, WorkspacePath,
    WriteOptions,
    index::{Purpose, Want},
    tree::{Last, Step, Txn, Walk},
};

/// With more files than this, flushing the whole mount is cheaper than flushing each.
const FEW: usize = 4;

/// One change, as the method of [`Workspace`] with the like name makes it.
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
    /// Fails if something is at `to`, unless it `replaces`.
    Rename {
        from: WorkspacePath,
        to: WorkspacePath,
        replaces: bool,
    },
    /// Fails if something is at `to`, unless it `replaces` and both are files.
    Copy {
        from: WorkspacePath,
        to: WorkspacePath,
        replaces: bool,
    },
}

impl<B: AsRef<[u8]>> FileOp<B> {
    /// The path that an error names.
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

    /// The file that it changes, and how much it needs of what that holds.
    fn basis(&self) -> Option<(&WorkspacePath, Last, Want)> {
        Some(match self {
            Self::Write { path, options, .. } if options.append => (path, Last::Follow, Want::All),
            Self::Write { path, .. } => (path, Last::Follow, Want::SmallText),
            Self::Remove { path, .. } => (path, Last::Keep, Want::SmallText),
            Self::Rename { to, .. } => (to, Last::Keep, Want::SmallText),
            _ => return None,
        })
    }
}

impl Txn<'_> {
    fn check_vacant(&self, path: &WorkspacePath) -> Step<()> {
        match self.view().walk(path, Last::Keep)? {
            Walk::Found(..) => Err(ErrorKind::Exists.into()),
            Walk::Missing(..) => Ok(()),
        }
    }

    fn make_dir(&mut self, path: &WorkspacePath, parents: bool) -> Step<()> {
        let view = self.view();
        if parents
            && let Walk::Found(ino, _) = view.walk(path, Last::Follow)?
            && view.attr(ino)?.kind == Kind::Dir
        {
            return Ok(());
        }
        self.check_vacant(path)?;
        let walk = view.walk(path, Last::Keep)?;
        let place = if parents { self.make_parents(walk)? } else { walk }.place()?;
        self.create(&place, &NewNodeKind::Dir.into()).map(drop)
    }

    /// `present` is how many bytes of a write the file has already, and in which version.
    fn perform<B: AsRef<[u8]>>(
        &mut self,
        op: &FileOp<B>,
        present: Option<(usize, Version)>,
    ) -> Step<Option<Version>> {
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
                self.set_attr(self.view().walk(path, Last::Follow)?.ino()?, *set)
            }
            FileOp::Mkdir { path, parents } => self.make_dir(path, *parents),
            FileOp::Symlink { target, path } => {
                let new = NewNode::from(NewNodeKind::Symlink(target[..].into()));
                self.create(&self.place_of(path)?, &new).map(drop)
            }
            FileOp::HardLink { existing, new } => {
                self.link(self.node_at(existing)?, &self.place_of(new)?)
            }
            FileOp::Remove { path, recursive } => self.remove_at(&self.place_of(path)?, *recursive),
            FileOp::Rename { from, to, .. } => {
                let old = self.place_of(from).map_err(|stop| stop.at(from))?;
                let new = self.place_of(to)?;
                self.node_at(from)?;
                self.rename(&old, &new)
            }
            FileOp::Copy { from, to, .. } => self.copy(self.node_at(from)?, to),
        }
        .map(|()| None)
    }

    /// Stops once for what the operations need, where a later stop would waste earlier writes.
    fn prepare<B: AsRef<[u8]>>(&self, ops: &[FileOp<B>]) -> Step<()> {
        for wanted in [Want::All, Want::SmallText] {
            let files = ops.iter().filter_map(FileOp::basis).filter(|it| it.2 == wanted);
            let found = |(path, last, _)| self.view().walk(path, last).ok()?.ino().ok();
            self.require_bases(files.filter_map(found), wanted)?;
        }
        Ok(())
    }
}

impl<B: AsRef<[u8]>> FileOp<B> {
    /// Every path that it names.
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
        check: &(dyn Fn(&Txn<'_>) -> Step<()> + Sync),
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
                self.flush(path, Last::Follow).await.map_err(|error| error.at(path))?;
            }
            if !ops[..index].iter().rev().take(FEW).any(|earlier| earlier.path() == path) {
                present.extend(self.already_written(op).await.map(|found| (index, found)));
            }
        }
        self.change(|txn| {
            self.police(txn);
            check(txn)?;
            if ops.len() > 1 {
                txn.prepare(ops)?;
            }
            let mut versions = Vec::new();
            for (index, op) in ops.iter().enumerate() {
                let present = present.iter().find(|it| it.0 == index).map(|it| it.1);
                versions.extend(txn.perform(op, present).map_err(|stop| stop.at(op.path()))?);
            }
            Ok(versions)
        })
        .await
    }

    /// If a write replaces an append-only file with more of the same: its length and version.
    async fn already_written<B: AsRef<[u8]>>(&self, op: &FileOp<B>) -> Option<(usize, Version)> {
        let FileOp::Write { path, bytes, options: WriteOptions { append: false, .. } } = op else {
            return None;
        };
        let state = self.state().ok().filter(|state| !self.seen(state).rules.is_empty())?;
        let (_guard, view, bytes) =
            (self.storage().epoch.enter(), self.seen(&state), bytes.as_ref());
        let ino = view.resolve(path, Last::Follow).await.ok()?;
        view.verdict(ino).filter(|(it, _)| it.protection == Protection::AppendOnly)?;
        let (old, attr) = view.read(ino, 0, bytes.len() as u64, Purpose::Internal).await.ok()?;
        (old.len() as u64 == attr.size && bytes.starts_with(&old))
            .then_some((old.len(), attr.version))
    }
}
