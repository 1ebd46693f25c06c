//! Groups the live directories of one workspace, and decides when they are imported and exported.

mod handle;

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use sandfs_core::{ErrorKind, LiveDirectories, Result, Workspace, WorkspacePath, blocking};
use tokio::sync::{Mutex, Notify};

pub(crate) use self::handle::DirectoryHandle;
use super::{LiveContext, LiveDirectory, directory::ImportKind, key_of};

/// The most rounds of exporting, and then importing what was in the export's way, in one sync.
const MAX_ROUNDS: usize = 4;
/// How long events must pause before a background import, and the longest wait for such a pause.
/// These times apply while someone waits for the workspace's changes.
const EAGER_DELAYS: (Duration, Duration) = (Duration::from_millis(30), Duration::from_millis(500));
/// The same times while nobody does.
const LAZY_DELAYS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));

/// One directory of a group.
struct Member {
    /// Identifies the directory within its group.
    number: u64,
    directory: LiveDirectory,
    /// Called if the directory is found deleted, moved or replaced.
    on_lost: Option<Box<dyn FnOnce() + Send>>,
}

#[derive(Default)]
struct Members {
    all: Vec<Member>,
    /// How many directories were ever added, which gives each its number.
    count: u64,
    /// Whether the last directory has gone, so that the group is detached from its workspace.
    is_closed: bool,
}

/// The live directories of one workspace. They are synced together, under one lock.
pub(crate) struct DirectoryGroup {
    live: Weak<LiveContext>,
    workspace: Workspace,
    members: Arc<Mutex<Members>>,
    /// Wakes the background task.
    wake: Arc<Notify>,
}

sandfs_core::send_and_sync!(DirectoryGroup { live, workspace, members, wake });

/// How much to import before exporting.
enum ImportScope {
    Nothing,
    /// The directories that have a change which can affect one of these paths.
    Near(Vec<WorkspacePath>),
    Everything,
}

impl Members {
    fn find(&mut self, number: u64) -> Option<&mut LiveDirectory> {
        self.all.iter_mut().find(|it| it.number == number).map(|it| &mut it.directory)
    }

    /// Moves a directory to the end of the import order, so that a conflict with another directory
    /// is reported for this one.
    fn put_last(&mut self, number: u64) {
        self.all.sort_by_key(|it| it.number == number);
    }

    /// Removes the directories that were deleted, moved or replaced.
    fn drop_lost(&mut self) {
        for mut lost in self.all.extract_if(.., |it| it.directory.is_lost()) {
            if let Some(on_lost) = lost.on_lost.take() {
                on_lost();
            }
            lost.directory.discard();
        }
    }

    /// Imports as much as `import` asks for, exports to every directory, and saves their state. It
    /// fails if a requested import does, but does the rest even then.
    fn sync(
        &mut self,
        live: &LiveContext,
        import: &ImportScope,
        checks_unwatched: bool,
    ) -> Result<()> {
        self.drop_lost();
        let mut outcome = Ok(());
        for Member { directory, .. } in &mut self.all {
            directory.poll();
            let is_wanted = match import {
                ImportScope::Nothing => false,
                ImportScope::Near(paths) => {
                    paths.iter().any(|path| directory.has_change_near(path))
                }
                ImportScope::Everything => true,
            };
            if is_wanted {
                outcome = outcome.and(import_freeing_space(live, directory, ImportKind::Regular));
            }
        }
        for _ in 0..MAX_ROUNDS {
            self.drop_lost();
            let mut is_done = true;
            for Member { directory, .. } in &mut self.all {
                match directory.export(checks_unwatched) {
                    Ok(false) => {}
                    Ok(true) => {
                        directory.poll();
                        is_done &=
                            import_freeing_space(live, directory, ImportKind::Regular).is_err();
                    }
                    Err(error) => {
                        tracing::warn!("cannot update {}: {error}", directory.config.name)
                    }
                }
            }
            if is_done {
                break;
            }
        }
        for Member { directory, .. } in &mut self.all {
            if let Err(error) = directory.save() {
                tracing::warn!("{}: {error}", directory.config.name);
            }
        }
        outcome
    }
}

/// Imports, and on a full disk drops the cached layers and tries again.
fn import_freeing_space(
    live: &LiveContext,
    directory: &mut LiveDirectory,
    import_kind: ImportKind,
) -> Result<()> {
    let is_full =
        |outcome: &Result<()>| outcome.as_ref().is_err_and(|it| it.kind() == ErrorKind::NoSpace);
    let mut outcome = directory.import(import_kind);
    if is_full(&outcome) && live.layers.drop_unused() {
        outcome = directory.import(import_kind);
    }
    outcome.map_err(|error| directory.explain(&error))
}

impl DirectoryGroup {
    /// Runs `work` with the members locked, on a thread that may block. The work finishes even if
    /// the caller is cancelled. If no member is left afterwards, the group closes.
    async fn with<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<LiveContext>, &mut Members) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let group = self.clone();
        let mut members = self.members.clone().lock_owned().await;
        blocking(move || {
            let live = group.live.upgrade().ok_or(ErrorKind::Stale)?;
            let outcome = work(&live, &mut members);
            if members.all.is_empty() && !std::mem::replace(&mut members.is_closed, true) {
                group.workspace.set_live_directories(None);
                live.groups.lock().remove(&key_of(&group.workspace));
                group.wake.notify_one();
            }
            outcome
        })
        .await
    }

    /// Imports and exports when events have paused, for as long as the group has directories.
    async fn run_in_background(self: Arc<Self>) {
        loop {
            self.wake.notified().await;
            let members = self.members.lock().await;
            let is_awaited = members.all.len() > 1 || self.workspace.is_observed();
            let is_lasting = members.all.iter().any(|it| it.directory.config.is_lasting);
            if members.is_closed {
                return;
            }
            drop(members);
            let (pause, longest) = if is_awaited { EAGER_DELAYS } else { LAZY_DELAYS };
            let began = Instant::now();
            while began.elapsed() < longest
                && tokio::time::timeout(pause, self.wake.notified()).await.is_ok()
            {
                tokio::time::sleep(pause / 4).await;
                if self.members.try_lock().is_ok_and(|it| it.is_closed) {
                    return;
                }
            }
            // A single command's temporary files are not worth storing while nobody waits for them.
            let import = if is_awaited || is_lasting {
                ImportScope::Everything
            } else {
                ImportScope::Nothing
            };
            let sync = move |live: &Arc<LiveContext>, members: &mut Members| {
                members.sync(live, &import, false).map(|()| members.all.is_empty())
            };
            match self.with(sync).await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!("{error}"),
            }
        }
    }

    /// Returns a message for each path at which a directory and the workspace cannot be synced.
    pub async fn problems(&self) -> Vec<String> {
        let members = self.members.lock().await;
        let of = |Member { directory, .. }: &Member| {
            let name = directory.config.name.clone();
            directory.problems().into_iter().map(move |problem| format!("in {name}, {problem}"))
        };
        members.all.iter().flat_map(of).collect()
    }
}

/// Implements the workspace's [`LiveDirectories`] hooks by calling the group.
struct Hooks(Arc<DirectoryGroup>);

#[async_trait]
impl LiveDirectories for Hooks {
    async fn catch_up(&self, paths: Option<Vec<WorkspacePath>>) -> Result<()> {
        let import = paths.map_or(ImportScope::Everything, ImportScope::Near);
        self.0.with(move |live, members| members.sync(live, &import, false)).await
    }

    async fn update(&self) {
        let _ = self.0.with(|live, members| members.sync(live, &ImportScope::Nothing, false)).await;
    }

    fn changed(&self) {
        self.0.wake.notify_one();
    }

    async fn open_databases(
        &self,
        mains: Vec<WorkspacePath>,
    ) -> Result<Vec<(WorkspacePath, String)>> {
        let find = move |_: &Arc<LiveContext>, members: &mut Members| {
            let with_holder = |main: WorkspacePath| {
                let holder = members.all.iter().find(|it| it.directory.is_database_open(&main))?;
                Some((main, holder.directory.config.name.clone()))
            };
            Ok(mains.into_iter().filter_map(with_holder).collect())
        };
        self.0.with(find).await
    }
}
