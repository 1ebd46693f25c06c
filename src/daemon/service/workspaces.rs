//! Requests that make, describe and delete workspaces.

use std::{path::Path, sync::Arc};

use sandfs_core::{
    ChangeQuery, Collected, Error, ErrorKind, Mapping, NewMapping, Pinning, Result, Source,
    WorkspaceInfo, check_workspace_name,
};
use sandfs_nfs::ShareOptions;
use sandfs_sources::FolderSource;

use super::{Service, notes::Note};
use crate::daemon::request::*;

fn summary(info: WorkspaceInfo) -> Summary {
    let WorkspaceInfo { name, parent, created, sources, bytes, note, .. } = info;
    Summary { name, parent, sources, offer: Note::decode(&note).offer(), bytes, created }
}

fn taken(info: &WorkspaceInfo) -> Error {
    let of = match &info.sources[..] {
        [] => String::new(),
        sources => format!(" (of {})", sources.join(", ")),
    };
    let message =
        format!("a workspace named {} exists already{of}; choose another name", info.name);
    Error::new(ErrorKind::Exists, message)
}

impl Service {
    async fn open_sources(
        &self,
        sources: Vec<SourceAt>,
        pinning: Pinning,
    ) -> Result<Vec<NewMapping>> {
        let terrain = self.shelf.watch.clone();
        let open = move |(at, SourceName::Folder(path))| {
            let folder = FolderSource::open_in(Path::new(&path), terrain.clone())?;
            Ok(NewMapping { at, source: Arc::new(folder) as Arc<dyn Source>, pinning })
        };
        let opened = tokio::task::spawn_blocking(move || sources.into_iter().map(open).collect());
        opened.await.map_err(|cause| Error::new(ErrorKind::Io, cause.to_string()))?
    }

    pub async fn create(&self, Create { name, sources, pinning, reuse }: Create) -> Result<bool> {
        let wanted = self.open_sources(sources, pinning.unwrap_or_default()).await?;
        if self.info(&name).is_err() {
            match self.shelf.store.create(&name, wanted.clone()).await {
                // Another command was faster.
                Err(_) if self.info(&name).is_ok() => {}
                outcome => return outcome.map(|_| true),
            }
        }
        if reuse && !wanted.is_empty() {
            let present = self.workspace(&name).await?.mappings()?;
            let is_there = |new: &NewMapping| {
                let is_same = |old: &Mapping| old.at == new.at && old.spec == new.source.spec();
                present.iter().any(|old| is_same(old) && pinning.is_none_or(|p| p == old.pinning))
            };
            if wanted.iter().all(is_there) {
                return Ok(false);
            }
        }
        Err(taken(&self.info(&name)?))
    }

    pub async fn fork(&self, Fork { name, names }: Fork) -> Result<()> {
        let from = self.workspace(&name).await?;
        for name in &names {
            check_workspace_name(name)?;
            self.info(name).map_or(Ok(()), |info| Err(taken(&info)))?;
        }
        // A fork is for writing, and only a new ticket would reach it at another address.
        let options =
            self.server.options(from.id()).map(|o| ShareOptions { read_only: false, ..o });
        let for_mount = self.shelf.notes.get(from.id()).for_mount;
        let mut made = Vec::new();
        let mut fork_all = async || {
            for name in &names {
                made.push(from.fork_as(name).await?.id());
            }
            let Some(options) = options else { return Ok(()) };
            let _turn = self.listeners.lock().await;
            for (&id, name) in made.iter().zip(&names) {
                self.shelf.notes.change(id, |note| note.for_mount = for_mount)?;
                self.server.export(id, name, options)?;
            }
            Ok(())
        };
        let outcome = fork_all().await;
        if outcome.is_err() {
            for id in made {
                self.server.unexport(id);
                let _ = self.shelf.store.delete(id);
            }
        }
        self.show_shares().await;
        outcome
    }

    pub async fn check_unchanged(&self, CheckUnchanged { name }: CheckUnchanged) -> Result<()> {
        self.info(&name)?;
        let found = async { self.workspace(&name).await?.changes(&ChangeQuery::default()).await };
        let problem = match found.await {
            Ok(mut found) => {
                // git rewrites its index even when it is only asked for the status.
                found.changes.retain(|change| !change.path.as_bytes().ends_with(b"/.git/index"));
                match &found.changes[..] {
                    [] => return Ok(()),
                    [only] => format!("it has a change that is not applied ({})", only.path),
                    all => format!(
                        "it has {} changes that are not applied (see \"sandfs changes {name} --all\")",
                        all.len()
                    ),
                }
            }
            Err(error) => format!("its changes are unknown ({error})"),
        };
        let message = format!("cannot delete {name}: {problem}; add --force to lose them");
        Err(Error::new(ErrorKind::NotEmpty, message))
    }

    pub async fn delete(&self, Delete { name, force }: Delete) -> Result<()> {
        let id = self.info(&name)?.id;
        if !force {
            self.check_unchanged(CheckUnchanged { name }).await?;
        }
        self.end_share(id, || self.shelf.store.delete(id)).await
    }

    pub async fn list(&self, _: List) -> Result<Vec<Summary>> {
        Ok(self.shelf.store.list().into_iter().map(summary).collect())
    }

    pub async fn describe(&self, Describe { name }: Describe) -> Result<Summary> {
        self.info(&name).map(summary)
    }

    pub async fn mappings(&self, Mappings { name }: Mappings) -> Result<Vec<Mapping>> {
        self.workspace(&name).await?.mappings()
    }

    pub async fn collect(&self, _: Collect) -> Result<Collected> {
        self.shelf.store.gc().await
    }
}
