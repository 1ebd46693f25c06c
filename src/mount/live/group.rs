//! The live directories of one workspace, and when they are brought in step with it.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use sandfs_core::{
    CheckoutResult, ErrorKind, LiveDirectories, Result, Workspace, WorkspacePath, blocking,
};
use tokio::sync::{Mutex, Notify};

use super::{Directory, Live, directory::Occasion, key_of, reserve};

/// How often an export is tried again after importing what was in its way.
const ROUNDS: usize = 4;
/// How long events must pause before a background import, and the longest that it waits for that.
/// The first pair is for a workspace whose changes someone is waiting for.
const EAGER: (Duration, Duration) = (Duration::from_millis(30), Duration::from_millis(500));
const LAZY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));

struct Member {
    number: u64,
    directory: Directory,
    /// Called if the directory is found deleted, moved or replaced.
    on_lost: Option<Box<dyn FnOnce() + Send>>,
}

#[derive(Default)]
struct Members {
    all: Vec<Member>,
    count: u64,
    /// Whether the group has left its workspace, after its last directory did.
    is_closed: bool,
}

pub(crate) struct Group {
    live: Weak<Live>,
    workspace: Workspace,
    members: Arc<Mutex<Members>>,
    wake: Arc<Notify>,
}

/// How much to import before exporting.
enum Import {
    Nothing,
    Near(Vec<WorkspacePath>),
    Everything,
}

impl Members {
    fn find(&mut self, number: u64) -> Option<&mut Directory> {
        self.all.iter_mut().find(|it| it.number == number).map(|it| &mut it.directory)
    }

    /// Moves a directory to the end of the import order, so that a conflict with another directory
    /// is reported for this one.
    fn put_last(&mut self, number: u64) {
        self.all.sort_by_key(|it| it.number == number);
    }

    fn drop_lost(&mut self) {
        for mut lost in self.all.extract_if(.., |it| it.directory.is_lost()) {
            if let Some(on_lost) = lost.on_lost.take() {
                on_lost();
            }
            lost.directory.discard();
        }
    }

    /// Fails if an import that was asked for does. All else is done even then.
    fn sync(&mut self, live: &Live, import: &Import, is_thorough: bool) -> Result<()> {
        self.drop_lost();
        let mut outcome = Ok(());
        for Member { directory, .. } in &mut self.all {
            directory.poll();
            let is_wanted = match import {
                Import::Nothing => false,
                Import::Near(paths) => paths.iter().any(|path| directory.has_change_near(path)),
                Import::Everything => true,
            };
            if is_wanted {
                outcome = outcome.and(import_making_room(live, directory, Occasion::Ordinary));
            }
        }
        for _ in 0..ROUNDS {
            self.drop_lost();
            let mut is_done = true;
            for Member { directory, .. } in &mut self.all {
                match directory.export(is_thorough) {
                    Ok(false) => {}
                    Ok(true) => {
                        directory.poll();
                        is_done &= import_making_room(live, directory, Occasion::Ordinary).is_err();
                    }
                    Err(error) => tracing::warn!("cannot update {}: {error}", directory.setup.name),
                }
            }
            if is_done {
                break;
            }
        }
        for Member { directory, .. } in &mut self.all {
            if let Err(error) = directory.save() {
                tracing::warn!("{}: {error}", directory.setup.name);
            }
        }
        outcome
    }
}

/// Imports, and on a full disk drops the cached layers and tries again.
fn import_making_room(live: &Live, directory: &mut Directory, occasion: Occasion) -> Result<()> {
    let is_full =
        |outcome: &Result<()>| outcome.as_ref().is_err_and(|it| it.kind() == ErrorKind::NoSpace);
    let mut outcome = directory.import(occasion);
    if is_full(&outcome) && live.layers.drop_unused() {
        outcome = directory.import(occasion);
    }
    outcome.map_err(|error| directory.explain(&error))
}

impl Group {
    /// Runs `work` on a thread that may block, to its end even if the caller gives up.
    async fn with<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Live>, &mut Members) -> Result<T> + Send + 'static,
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
            let is_lasting = members.all.iter().any(|it| it.directory.setup.is_lasting);
            if members.is_closed {
                return;
            }
            drop(members);
            let (pause, longest) = if is_awaited { EAGER } else { LAZY };
            let began = Instant::now();
            while began.elapsed() < longest
                && tokio::time::timeout(pause, self.wake.notified()).await.is_ok()
            {
                tokio::time::sleep(pause / 4).await;
                if self.members.try_lock().is_ok_and(|it| it.is_closed) {
                    return;
                }
            }
            // A single command's temporary files are not worth storing while nobody looks.
            let import =
                if is_awaited || is_lasting { Import::Everything } else { Import::Nothing };
            let sync = move |live: &Arc<Live>, members: &mut Members| {
                members.sync(live, &import, false).map(|()| members.all.is_empty())
            };
            match self.with(sync).await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!("{error}"),
            }
        }
    }

    /// The paths at which a directory and the workspace differ, with the reasons.
    pub async fn problems(&self) -> Vec<String> {
        let members = self.members.lock().await;
        let of = |Member { directory, .. }: &Member| {
            let name = directory.setup.name.clone();
            directory.problems().into_iter().map(move |problem| format!("in {name}, {problem}"))
        };
        members.all.iter().flat_map(of).collect()
    }
}

/// Implements the workspace's [`LiveDirectories`] hooks by calling the group.
struct Hooks(Arc<Group>);

#[async_trait]
impl LiveDirectories for Hooks {
    async fn catch_up(&self, paths: Option<Vec<WorkspacePath>>) -> Result<()> {
        let import = paths.map_or(Import::Everything, Import::Near);
        self.0.with(move |live, members| members.sync(live, &import, false)).await
    }

    async fn update(&self) {
        let _ = self.0.with(|live, members| members.sync(live, &Import::Nothing, false)).await;
    }

    fn changed(&self) {
        self.0.wake.notify_one();
    }

    async fn open_databases(
        &self,
        mains: Vec<WorkspacePath>,
    ) -> Result<Vec<(WorkspacePath, String)>> {
        let find = move |_: &Arc<Live>, members: &mut Members| {
            let with_holder = |main: WorkspacePath| {
                let holder = members.all.iter().find(|it| it.directory.is_database_open(&main))?;
                Some((main, holder.directory.setup.name.clone()))
            };
            Ok(mains.into_iter().filter_map(with_holder).collect())
        };
        self.0.with(find).await
    }
}

impl Live {
    /// Keeps a directory in step with its workspace from now on. `on_lost` is called if it is found
    /// deleted, moved or replaced.
    pub async fn attach(
        self: &Arc<Self>,
        directory: Directory,
        on_lost: Option<Box<dyn FnOnce() + Send>>,
    ) -> Handle {
        let workspace = directory.setup.workspace.clone();
        let start = || {
            let live = Arc::downgrade(self);
            let workspace = workspace.clone();
            let group =
                Arc::new(Group { live, workspace, members: Arc::default(), wake: Arc::default() });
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
                .notify(&group.wake);
            drop(members);
            group.wake.notify_one();
            return Handle { group, number };
        }
    }
}

/// One directory of a group.
#[derive(Clone)]
pub(crate) struct Handle {
    group: Arc<Group>,
    number: u64,
}

impl Handle {
    /// Calls `work` with the directory, unless that is detached.
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Directory) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let number = self.number;
        self.group.with(move |_, members| Ok(members.find(number).map(work))).await
    }

    pub async fn set_lasting(&self, is_lasting: bool) {
        if let Some(directory) = self.group.members.lock().await.find(self.number) {
            directory.setup.is_lasting = is_lasting;
        }
    }

    /// Brings all directories in step. If it `is_thorough`, sources that give no events are
    /// checked too.
    pub async fn sync(&self, is_thorough: bool) -> Result<()> {
        self.group
            .with(move |live, members| members.sync(live, &Import::Everything, is_thorough))
            .await
    }

    /// Imports what a command has written, and ends its step.
    pub async fn end_command(&self, id: &str) -> Result<CheckoutResult> {
        let number = self.number;
        let id = id.to_owned();
        let end = move |live: &Arc<Live>, members: &mut Members| {
            members.put_last(number);
            if let Some(directory) = members.find(number) {
                directory.prefer_command(&id);
            }
            let synced = members.sync(live, &Import::Everything, false);
            let returned = members.find(number).map(|it| it.end_command(&id));
            synced.map(|()| returned.unwrap_or_default())
        };
        self.group.with(end).await
    }

    /// Detaches the directory without importing anything.
    pub async fn abandon(&self) -> Result<Option<Directory>> {
        let number = self.number;
        let take = move |_: &Arc<Live>, members: &mut Members| {
            Ok(members.all.extract_if(.., |it| it.number == number).next().map(|it| it.directory))
        };
        self.group.with(take).await
    }

    /// Imports all of the directory after a scan, and detaches it if `accept` then succeeds. With
    /// `is_final`, no program will write there again.
    pub async fn close(
        &self,
        is_final: bool,
        accept: impl FnOnce(&mut Directory) -> Result<()> + Send + 'static,
    ) -> Result<Option<Directory>> {
        let number = self.number;
        let close = move |live: &Arc<Live>, members: &mut Members| {
            members.drop_lost();
            for other in members.all.iter_mut().filter(|it| it.number != number) {
                other.directory.poll();
                import_making_room(live, &mut other.directory, Occasion::Ordinary)
                    .unwrap_or_else(|error| tracing::warn!("{error}"));
            }
            let Some(directory) = members.find(number) else { return Ok(None) };
            directory.rescan();
            directory.poll();
            let is_cramped = is_final && directory.is_cramped();
            if is_cramped {
                live.layers.drop_unused();
            }
            let occasion = match is_final {
                true if directory.is_cramped() => Occasion::LastOnFullDisk,
                true => Occasion::Last,
                false => Occasion::Ordinary,
            };
            if occasion == Occasion::LastOnFullDisk
                && let Ok(dir) = live.layers.folder(live)
            {
                reserve::release(&dir);
            }
            if is_final {
                directory.stop_exporting(occasion == Occasion::Last);
            }
            import_making_room(live, directory, occasion)?;
            members.sync(live, &Import::Nothing, false)?;
            members.find(number).map(accept).transpose()?;
            Ok(members.all.extract_if(.., |it| it.number == number).next().map(|it| it.directory))
        };
        self.group.with(close).await
    }
}
