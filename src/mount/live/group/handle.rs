//! Adds a directory to its workspace's group, and gives its owner a handle to it.

use std::sync::Arc;

use sandfs_core::{CheckoutResult, Result};

use super::{DirectoryGroup, Hooks, ImportScope, Member, Members, import_freeing_space};
use crate::mount::live::{LiveContext, LiveDirectory, directory::ImportKind, key_of, reserve};

impl LiveContext {
    /// Starts to keep a directory in sync with its workspace. `on_lost` is called if the directory
    /// is found deleted, moved or replaced.
    pub async fn attach(
        self: &Arc<Self>,
        directory: LiveDirectory,
        on_lost: Option<Box<dyn FnOnce() + Send>>,
    ) -> DirectoryHandle {
        let workspace = directory.config.workspace.clone();
        let start = || {
            let live = Arc::downgrade(self);
            let workspace = workspace.clone();
            let group = Arc::new(DirectoryGroup {
                live,
                workspace,
                members: Arc::default(),
                wake: Arc::default(),
            });
            group.workspace.set_live_directories(Some(Arc::new(Hooks(group.clone()))));
            tokio::spawn(group.clone().run_in_background());
            group
        };
        loop {
            let group = self.groups.lock().entry(key_of(&workspace)).or_insert_with(start).clone();
            let mut members = group.members.lock().await;
            if members.is_closed {
                continue;
            }
            members.count += 1;
            let number = members.count;
            members
                .all
                .push_mut(Member { number, directory, on_lost })
                .directory
                .subscribe(&group.wake);
            drop(members);
            group.wake.notify_one();
            return DirectoryHandle { group, number };
        }
    }
}

/// A handle to one directory of a [`DirectoryGroup`].
#[derive(Clone)]
pub(crate) struct DirectoryHandle {
    group: Arc<DirectoryGroup>,
    number: u64,
}

impl DirectoryHandle {
    /// Calls `work` with the directory, unless that is detached.
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut LiveDirectory) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let number = self.number;
        self.group.with(move |_, members| Ok(members.find(number).map(work))).await
    }

    /// Sets whether the directory outlasts one command.
    pub async fn set_lasting(&self, is_lasting: bool) {
        if let Some(directory) = self.group.members.lock().await.find(self.number) {
            directory.config.is_lasting = is_lasting;
        }
    }

    /// Imports and exports all directories of the group. With `checks_unwatched`, sources that give
    /// no file events are checked too.
    pub async fn sync(&self, checks_unwatched: bool) -> Result<()> {
        self.group
            .with(move |live, members| {
                members.sync(live, &ImportScope::Everything, checks_unwatched)
            })
            .await
    }

    /// Imports what a command has written, and ends its step.
    pub async fn end_command(&self, id: &str) -> Result<CheckoutResult> {
        let number = self.number;
        let id = id.to_owned();
        let end = move |live: &Arc<LiveContext>, members: &mut Members| {
            members.put_last(number);
            if let Some(directory) = members.find(number) {
                directory.prefer_command(&id);
            }
            let synced = members.sync(live, &ImportScope::Everything, false);
            let result = members.find(number).map(|it| it.end_command(&id));
            synced.map(|()| result.unwrap_or_default())
        };
        self.group.with(end).await
    }

    /// Detaches the directory without importing anything.
    pub async fn abandon(&self) -> Result<Option<LiveDirectory>> {
        let number = self.number;
        let take = move |_: &Arc<LiveContext>, members: &mut Members| {
            Ok(members.all.extract_if(.., |it| it.number == number).next().map(|it| it.directory))
        };
        self.group.with(take).await
    }

    /// Scans and imports the whole directory, and detaches it if `accept` then succeeds. `is_final`
    /// promises that no program will write there again.
    pub async fn close(
        &self,
        is_final: bool,
        accept: impl FnOnce(&mut LiveDirectory) -> Result<()> + Send + 'static,
    ) -> Result<Option<LiveDirectory>> {
        let number = self.number;
        let close = move |live: &Arc<LiveContext>, members: &mut Members| {
            members.drop_lost();
            for other in members.all.iter_mut().filter(|it| it.number != number) {
                other.directory.poll();
                import_freeing_space(live, &mut other.directory, ImportKind::Regular)
                    .unwrap_or_else(|error| tracing::warn!("{error}"));
            }
            let Some(directory) = members.find(number) else { return Ok(None) };
            directory.rescan();
            directory.poll();
            let is_low_on_space = is_final && directory.is_low_on_space();
            if is_low_on_space {
                live.layers.drop_unused();
            }
            let import_kind = match is_final {
                true if directory.is_low_on_space() => ImportKind::FinalOnFullDisk,
                true => ImportKind::Final,
                false => ImportKind::Regular,
            };
            if import_kind == ImportKind::FinalOnFullDisk
                && let Ok(dir) = live.layers.folder(live)
            {
                reserve::release(&dir);
            }
            if is_final {
                directory.stop_exporting(import_kind == ImportKind::Final);
            }
            import_freeing_space(live, directory, import_kind)?;
            members.sync(live, &ImportScope::Nothing, false)?;
            members.find(number).map(accept).transpose()?;
            Ok(members.all.extract_if(.., |it| it.number == number).next().map(|it| it.directory))
        };
        self.group.with(close).await
    }
}
