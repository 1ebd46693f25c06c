//! Copy directories, which are full copies of a workspace at paths that users choose.

mod resume;
mod unmount;
mod write;

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use sandfs_core::{Error, ErrorKind, Globs, Policy, Progress, Result, Workspace, blocking};

pub(crate) use self::{unmount::UnmountMode, write::write_copy};
use super::{DirectoryConfig, DirectoryHandle, DirectoryLayout, LiveContext, LiveDirectory, venv};
use crate::{
    api::CopyOptions,
    mount::copy_records::{self, CopyRecord},
    platform::{Home, cannot, log_failure, quote_path, remove_tree, system},
};

/// The copy directories that one process keeps in sync.
pub(crate) struct Copies {
    live: Arc<LiveContext>,
    attached: Mutex<HashMap<PathBuf, Attached>>,
}

/// A copy directory that is being kept in sync.
#[derive(Clone)]
struct Attached {
    record: CopyRecord,
    workspace: Workspace,
    handle: DirectoryHandle,
}

impl Copies {
    pub fn new(live: &Arc<LiveContext>) -> Arc<Self> {
        Arc::new(Self { live: live.clone(), attached: Mutex::default() })
    }

    fn home(&self) -> &Home {
        &self.live.home
    }

    /// Returns the configuration of a recorded copy's live directory.
    fn config(&self, record: &CopyRecord, workspace: &Workspace) -> Result<DirectoryConfig> {
        let read_only = Vec::from_iter(record.read_only.then(|| "**".into()));
        let actor =
            sandfs_core::Actor { client: quote_path(record.dir()).into(), ..workspace.actor() };
        Ok(DirectoryConfig {
            id: record.id.clone(),
            name: quote_path(record.dir()),
            files: record.dir().into(),
            layout: DirectoryLayout::Copy { identity: record.identity },
            state_dir: record.folder(self.home()),
            workspace: workspace
                .with_actor(actor)
                .for_guest(Policy::new(Globs { read_only, ..Globs::default() })?),
            is_lasting: true,
        })
    }

    /// Removes a copy's record and all that this process knows of it. Its files stay.
    fn forget(&self, record: &CopyRecord) {
        record.remove(self.home());
        self.attached.lock().remove(record.dir());
        self.live.mounts.set_skipped(record.dir(), false);
    }

    /// Starts to keep a copy in sync. If the copy has an owner process, it is removed when that
    /// ends.
    async fn attach(
        self: &Arc<Self>,
        record: CopyRecord,
        workspace: &Workspace,
        directory: LiveDirectory,
    ) -> DirectoryHandle {
        let this = self.clone();
        let lost = CopyRecord { is_lost: true, ..record.clone() };
        let owner = workspace.clone();
        let on_lost = move || {
            tracing::warn!("{}", lost.lost_message());
            this.forget(&lost);
            if !lost.name.is_empty() && lost.owner.is_none() {
                let _ = lost.save(this.home(), &owner);
            }
        };
        workspace.add_alias(record.dir());
        let handle = self.live.attach(directory, Some(Box::new(on_lost))).await;
        let attached = Attached {
            record: record.clone(),
            workspace: workspace.clone(),
            handle: handle.clone(),
        };
        self.attached.lock().insert(record.dir().into(), attached);
        if let Some((pid, start_time)) = record.owner.clone() {
            let this = self.clone();
            tokio::spawn(async move {
                let is_attached = || {
                    this.attached
                        .lock()
                        .get(record.dir())
                        .is_some_and(|it| it.record.id == record.id)
                };
                while is_attached() {
                    if system::process_start_time(pid) != start_time {
                        let removed = this.unmount(record.dir(), UnmountMode::EvenIfBusy).await;
                        return log_failure(removed);
                    }
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
            });
        }
        handle
    }

    /// Copies a workspace to `dir`, which is absolute, free of symlinks, and empty or missing.
    /// Returns warnings about what was left out.
    pub async fn mount(
        self: &Arc<Self>,
        workspace: &Workspace,
        dir: PathBuf,
        options: CopyOptions,
        progress: Progress,
    ) -> Result<Vec<String>> {
        let refuse = |why: &str| {
            Error::new(ErrorKind::Exists, format!("cannot mount on {}: {why}", quote_path(&dir)))
        };
        self.drop_lost().await;
        if let Some((_, other)) = self.attached.lock().iter().find(|it| dir.starts_with(it.0)) {
            let is_done = other.workspace.is(workspace) && other.record.dir() == dir;
            let why = format!(
                "it is in the copy at {}; choose a folder outside",
                quote_path(other.record.dir())
            );
            return if is_done { Ok(Vec::new()) } else { Err(refuse(&why)) };
        }
        let existed_before = match fs::read_dir(&dir).map(|mut entries| entries.next().is_none()) {
            Ok(true) => true,
            Ok(false) => return Err(refuse("it has files; choose an empty folder")),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => false,
            Err(cause) => return Err(refuse(&cause.to_string())),
        };
        if !self.live.mounts.set_skipped(&dir, true) {
            return Err(refuse("another copy is being made there"));
        }
        let name = workspace.name().unwrap_or_default();
        let superseded = copy_records::read_all(self.home())
            .into_iter()
            .filter(|it| it.is_lost && (it.name == name || it.dir() == dir));
        superseded.for_each(|it| it.remove_if_lost(self.home()));
        let record = CopyRecord {
            id: format!("{:016x}", fastrand::u64(..)),
            dir: dir.clone().into(),
            name,
            workspace: workspace.id(),
            read_only: options.read_only,
            existed_before,
            identity: None,
            boot_id: system::boot_id(),
            owner: options.owner.map(|pid| (pid, system::process_start_time(pid))),
            is_lost: false,
        };
        let missing =
            Vec::from_iter(dir.ancestors().take_while(|it| !it.exists()).map(Path::to_owned));
        let made = self.make(workspace, record.clone(), options.any_size, progress).await;
        if made.is_err() {
            remove_files(&record);
            for dir in missing.iter() {
                let _ = fs::remove_dir(dir);
            }
            self.forget(&record);
        }
        made
    }

    /// Writes the copy and attaches it. The record is saved first, so that the next daemon can
    /// remove an unfinished copy.
    async fn make(
        self: &Arc<Self>,
        workspace: &Workspace,
        mut record: CopyRecord,
        any_size: bool,
        progress: Progress,
    ) -> Result<Vec<String>> {
        workspace.flush_all().await?;
        venv::relocate(&self.live, workspace).await;
        let this = self.clone();
        let handle = workspace.clone();
        let write = move || {
            let save = |record: &CopyRecord| match record.name.is_empty() {
                true => Ok(()),
                false => record.save(this.home(), &handle).map_err(cannot("record the directory")),
            };
            let failed = || cannot(format!("make {}", quote_path(record.dir())));
            save(&record)?;
            system::create_public_dirs(record.dir()).map_err(failed())?;
            let state = this.config(&record, &handle)?.workspace.baseline()?;
            let (populated, source_cursor, warnings) =
                write_copy(&this.live, &state, record.dir(), any_size, &progress)?;
            let identity = system::folder_identity(record.dir()).map_err(failed())?;
            record.identity = Some(identity);
            let directory = LiveDirectory::new(
                &this.live,
                this.config(&record, &handle)?,
                state,
                populated,
                source_cursor,
            )?;
            save(&record)?;
            Ok((record, directory, warnings))
        };
        let (record, directory, warnings) = blocking(write).await?;
        if let Err(error) = self.attach(record, workspace, directory).await.sync(false).await {
            tracing::warn!("{error}");
        }
        Ok(warnings)
    }

    /// Detaches the directories that were deleted, moved or replaced.
    pub async fn drop_lost(&self) {
        let all = Vec::from_iter(self.attached.lock().values().cloned());
        for Attached { record, handle, .. } in all {
            if !record.is_intact() {
                let _ = handle.sync(false).await;
            }
        }
    }

    /// Returns the copy directories of the workspaces that `is_wanted` accepts.
    pub fn dirs_of(&self, is_wanted: impl Fn(&Workspace) -> bool) -> Vec<PathBuf> {
        self.attached
            .lock()
            .iter()
            .filter(|it| is_wanted(&it.1.workspace))
            .map(|it| it.0.clone())
            .collect()
    }

    /// Removes the records of a deleted workspace's lost directories.
    pub fn forget_lost(&self, name: &str) {
        copy_records::read_all(self.home())
            .iter()
            .filter(|it| it.name == name)
            .for_each(|it| it.remove_if_lost(self.home()));
    }

    /// Removes all copies without importing anything, because their unsaved workspaces are ending.
    /// Blocks.
    pub fn clear_all(&self) {
        self.attached
            .lock()
            .values()
            .filter(|it| it.record.is_intact())
            .for_each(|it| remove_files(&it.record));
    }
}

/// Removes all files of a copy. The folder itself stays if it existed before the copy.
fn remove_files(record: &CopyRecord) {
    if !record.existed_before {
        return remove_tree(record.dir());
    }
    for path in fs::read_dir(record.dir()).into_iter().flatten().flatten().map(|it| it.path()) {
        if fs::remove_file(&path).is_err() {
            remove_tree(&path);
        }
    }
}
