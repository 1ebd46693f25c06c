//! Writes changes back to a supplier.
//!
//! A supplier has no versions of its own. Each file is therefore read again right before it is
//! written or removed, and must still have the content that the apply was planned on.

use std::io;

use bytes::Bytes;
use sandfs_core::{Kind, SourceMeta, TempFile, Version, WorkspacePath, WriteOp};

use super::{
    SupplierCall,
    known::{Entry, Record},
    tree::Tree,
};
use crate::{blocking::run_blocking, temp_files};

impl Tree {
    /// Asks the supplier what it has at `path` now. A known directory is taken to be there still.
    ///
    /// It lists the path's directory only if reading the path does not tell, since one listing for
    /// each changed file would cost their product.
    pub(super) async fn look_up(&self, path: &WorkspacePath) -> io::Result<Option<SourceMeta>> {
        let cause = match self.entry(path) {
            Some(entry) if entry.is_dir() => return Ok(Some(entry.meta)),
            Some(_) => match self.read_again(path).await {
                Ok(meta) => return Ok(Some(meta)),
                Err(cause) => cause,
            },
            None => match self.supplier.content(SupplierCall::Read(path.clone())).await {
                Ok(_) => return self.look_up_readable(path).await.map(Some),
                Err(cause) => cause,
            },
        };
        match cause.kind() {
            io::ErrorKind::NotFound => self.forget(path),
            io::ErrorKind::TimedOut => Err(cause),
            _ => self.look_up_in_listing(path).await,
        }
    }

    /// Describes an unknown path that the supplier could read. Fails if the listing lacks it, since
    /// writing there could then replace a file that has another name.
    async fn look_up_readable(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.look_up_in_listing(path).await?.ok_or_else(|| {
            io::Error::other(format!(
                "{} can read this path but does not list it, so it may be another name of a file \
                 there; choose a name that is free",
                self.label
            ))
        })
    }

    async fn look_up_in_listing(&self, path: &WorkspacePath) -> io::Result<Option<SourceMeta>> {
        let (dir, name) = path.parent().zip(path.name()).ok_or(io::ErrorKind::InvalidInput)?;
        let listing = match self.supplier.list(&dir).await {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(_) if self.is_made_and_empty(&dir) => Vec::new(),
            outcome => outcome?,
        };
        let Some(listed) = listing.iter().find(|listed| listed.name == name) else {
            return self.forget(path);
        };
        let entry = Entry::listed(listed, self.entry(path).as_ref());
        self.known.lock().commit(vec![Record::Entry(path.clone(), entry.clone())])?;
        if entry.is_dir() { Ok(Some(entry.meta)) } else { self.read_again(path).await.map(Some) }
    }

    fn is_made_and_empty(&self, dir: &WorkspacePath) -> bool {
        let known = self.known.lock();
        self.made_dirs.lock().contains(dir)
            && known.below(dir).all(|path| known.get(path).is_some_and(Entry::is_dir))
    }

    /// Records that the supplier has nothing at `path`.
    fn forget(&self, path: &WorkspacePath) -> io::Result<Option<SourceMeta>> {
        self.known.lock().commit(vec![Record::Removal(path.clone())]).map(|()| None)
    }

    async fn install(
        &self,
        temp: &TempFile,
        path: &WorkspacePath,
        replaces: Option<Version>,
    ) -> io::Result<()> {
        let file = self.temp_files.path(temp, &self.scratch)?;
        let bytes = Bytes::from(run_blocking(move || std::fs::read(file)).await?);
        if self.look_up(path).await?.map(|meta| meta.version) != replaces {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        self.supplier.change(SupplierCall::Write(path.clone(), bytes.clone())).await?;
        if replaces.is_none() {
            self.known.lock().commit(vec![Record::Entry(path.clone(), Entry::file(None))])?;
        }
        self.keep_content(path, bytes).await.map(drop)
    }

    async fn remove(&self, path: &WorkspacePath, version: Version) -> io::Result<()> {
        match self.look_up(path).await? {
            None => return Ok(()),
            Some(now) if now.version != version => return Err(io::ErrorKind::AlreadyExists.into()),
            Some(_) => {}
        }
        match self.supplier.change(SupplierCall::Remove(path.clone())).await {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
            _ => self.forget(path).map(drop),
        }
    }

    /// Forgets the new directories that have got no file. The supplier never learns of those.
    fn forget_empty_new_dirs(&self) -> io::Result<()> {
        let made = Vec::from_iter(self.made_dirs.lock().iter().cloned());
        for dir in made.iter().filter(|dir| self.is_made_and_empty(dir)) {
            self.forget(dir)?;
        }
        self.made_dirs.lock().clear();
        Ok(())
    }

    pub(super) async fn perform(&self, op: WriteOp) -> io::Result<()> {
        match op {
            WriteOp::Write { draft: temp, is_new, offset, bytes, seal: final_attrs } => {
                let file = self.temp_files.path(&temp, &self.scratch)?;
                temp_files::write(file, is_new, offset, bytes, final_attrs).await?;
            }
            WriteOp::Symlink { .. } | WriteOp::Special { .. } => {
                return Err(io::ErrorKind::Unsupported.into());
            }
            WriteOp::Discard { draft: temp } => self.temp_files.discard(&temp),
            WriteOp::Install { draft: temp, path, replaces } => {
                self.install(&temp, &path, replaces).await?;
                self.temp_files.discard(&temp);
            }
            WriteOp::Remove { path, version } => self.remove(&path, version).await?,
            WriteOp::MakeDir { path, .. } => match self.entry(&path) {
                Some(entry) if entry.is_dir() => {}
                Some(_) => return Err(io::ErrorKind::AlreadyExists.into()),
                None => {
                    self.known.lock().commit(vec![Record::Entry(path.clone(), Entry::dir())])?;
                    self.made_dirs.lock().insert(path);
                }
            },
            WriteOp::RemoveDir { path } => {
                if self.known.lock().below(&path).next().is_some() {
                    return Err(io::ErrorKind::DirectoryNotEmpty.into());
                }
                self.forget(&path)?;
            }
            WriteOp::SetMode { .. } => {}
            WriteOp::Sync { .. } => self.forget_empty_new_dirs()?,
        }
        Ok(())
    }

    pub(super) async fn check_change(
        &self,
        path: &WorkspacePath,
        before: Option<Kind>,
        after: Option<Kind>,
    ) -> io::Result<()> {
        // Reading a path does not show a directory that the supplier has made there meanwhile.
        if (before, after) == (None, Some(Kind::Dir))
            && path.parent().is_some_and(|dir| self.entry(&dir).is_some_and(|it| it.is_dir()))
            && self.look_up_in_listing(path).await?.is_some()
        {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let methods = self.supplier.methods().await?;
        let lack = match (before, after) {
            (_, Some(Kind::File)) if !methods.write => "has no method write",
            (Some(Kind::File), None | Some(Kind::Dir)) if !methods.remove => "has no method remove",
            (_, None | Some(Kind::File | Kind::Dir)) => return Ok(()),
            _ => "can hold only files and directories",
        };
        let message = format!("{} {lack}; revert this change, or name the other paths", self.label);
        Err(io::Error::new(io::ErrorKind::PermissionDenied, message))
    }
}
