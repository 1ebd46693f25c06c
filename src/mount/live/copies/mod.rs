//! Copy directories: full copies of a workspace at paths that users choose.

mod record;

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use sandfs_core::{
    Baseline, Error, ErrorKind, Globs, Kind, Policy, Progress, Recheck, Result, Workspace, blocking,
};

pub(crate) use self::record::{Record, records, update_names};
use super::{
    Directory, Followed, Handle, Layout, Live, Populated, Setup,
    populate::{Pieces, Purpose, host_original, populate},
    venv, wait,
};
use crate::{
    api::CopyOptions,
    mount::{live::SavedBaselines, nfs::os::users},
    platform::{Home, cannot, log_failure, remove_tree, shown, system},
};

/// A copy with more bytes or nodes than this is made only if it is asked for by name. Bytes that
/// the disk can share with the source do not count.
const MAX_BYTES: u64 = 8 << 30;
const MAX_NODES: u64 = 1_000_000;

/// Fails if copying `pieces` into `dir` would cost more than users expect of a mount.
fn check_size(pieces: &Pieces, dir: &Path) -> Result<()> {
    let files = Vec::from_iter(pieces.values().flatten().filter(|it| it.attr.kind == Kind::File));
    let sample = files.iter().filter(|it| it.attr.size > 0).find_map(|it| host_original(it));
    let can_share = sample.is_some_and(|original| system::can_share_blocks(&original, dir));
    let copied = files.iter().filter(|it| !can_share || it.original.is_none());
    let bytes = copied.map(|it| it.attr.used.next_multiple_of(4096)).fold(0, u64::saturating_add);
    let free = system::free_space(dir).unwrap_or(u64::MAX);
    let mib = |bytes: u64| format!("{} MiB", bytes.div_ceil(1 << 20));
    let problem = match bytes {
        _ if pieces.len() as u64 > MAX_NODES => format!("have more than {MAX_NODES} files"),
        _ if bytes > free => format!("need {}, and its disk has {} free", mib(bytes), mib(free)),
        ..=MAX_BYTES => return Ok(()),
        _ => format!("take {}, which is more than {} GiB", mib(bytes), MAX_BYTES >> 30),
    };
    let advice = "use \"sandfs run\", which needs no copy, or insist with --via copy";
    Err(Error::new(
        ErrorKind::TooLarge,
        format!("a copy at {} would {problem}; {advice}", shown(dir)),
    ))
}

/// Writes all of `state` into `dir`, which is empty. Blocks.
pub(crate) fn write_copy(
    live: &Live,
    state: &Baseline,
    dir: &Path,
    any_size: bool,
    progress: &Progress,
) -> Result<(Populated, Followed, Vec<String>)> {
    let is_enough = |nodes, _| !any_size && nodes > MAX_NODES;
    let (updates, mut warnings) = wait(state.updates(None, &Recheck::default(), is_enough))?;
    let pieces = Pieces::from_iter(updates.into_iter().map(|(path, update)| (path, update.after)));
    if !any_size {
        check_size(&pieces, dir)?;
    }
    let mut followed = Followed::default();
    followed.advance(live, state, true, false)?;
    let populated = populate(state, dir, &pieces, Purpose::Copy, progress)?;
    warnings.extend(populated.warnings());
    Ok((populated, followed, warnings))
}

/// The copy directories that one process keeps in step.
pub(crate) struct Copies {
    live: Arc<Live>,
    attached: Mutex<HashMap<PathBuf, Attached>>,
}

#[derive(Clone)]
struct Attached {
    record: Record,
    workspace: Workspace,
    handle: Handle,
}

impl Copies {
    pub fn new(live: &Arc<Live>) -> Arc<Self> {
        Arc::new(Self { live: live.clone(), attached: Mutex::default() })
    }

    fn home(&self) -> &Home {
        &self.live.home
    }

    fn setup(&self, record: &Record, workspace: &Workspace) -> Result<Setup> {
        let read_only = Vec::from_iter(record.read_only.then(|| "**".into()));
        let actor = sandfs_core::Actor { client: shown(record.dir()).into(), ..workspace.actor() };
        Ok(Setup {
            id: record.id.clone(),
            name: shown(record.dir()),
            files: record.dir().into(),
            layout: Layout::Copy { identity: record.identity },
            state_dir: record.folder(self.home()),
            workspace: workspace
                .with_actor(actor)
                .for_guest(Policy::new(Globs { read_only, ..Globs::default() })?),
            is_lasting: true,
        })
    }

    fn forget(&self, record: &Record) {
        record.remove(self.home());
        self.attached.lock().remove(record.dir());
        self.live.mounts.skip(record.dir(), false);
    }

    async fn attach(
        self: &Arc<Self>,
        record: Record,
        workspace: &Workspace,
        directory: Directory,
    ) -> Handle {
        let this = self.clone();
        let lost = Record { is_lost: true, ..record.clone() };
        let owner = workspace.clone();
        let on_lost = move || {
            tracing::warn!("{}", lost.note());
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
        if let Some((pid, birth)) = record.owner.clone() {
            let this = self.clone();
            tokio::spawn(async move {
                let is_attached = || {
                    this.attached
                        .lock()
                        .get(record.dir())
                        .is_some_and(|it| it.record.id == record.id)
                };
                while is_attached() {
                    if system::birth(pid) != birth {
                        let removed = this.unmount(record.dir(), Unmount::EvenIfBusy).await;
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
            Error::new(ErrorKind::Exists, format!("cannot mount on {}: {why}", shown(&dir)))
        };
        self.drop_lost().await;
        if let Some((_, other)) = self.attached.lock().iter().find(|it| dir.starts_with(it.0)) {
            let is_done = other.workspace.is(workspace) && other.record.dir() == dir;
            let why = format!(
                "it is in the copy at {}; choose a folder outside",
                shown(other.record.dir())
            );
            return if is_done { Ok(Vec::new()) } else { Err(refuse(&why)) };
        }
        let was_there = match fs::read_dir(&dir).map(|mut entries| entries.next().is_none()) {
            Ok(true) => true,
            Ok(false) => return Err(refuse("it has files; choose an empty folder")),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => false,
            Err(cause) => return Err(refuse(&cause.to_string())),
        };
        if !self.live.mounts.skip(&dir, true) {
            return Err(refuse("another copy is being made there"));
        }
        let name = workspace.name().unwrap_or_default();
        let superseded = records(self.home())
            .into_iter()
            .filter(|it| it.is_lost && (it.name == name || it.dir() == dir));
        superseded.for_each(|it| it.dismiss(self.home()));
        let record = Record {
            id: format!("{:016x}", fastrand::u64(..)),
            dir: dir.clone().into(),
            name,
            workspace: workspace.id(),
            read_only: options.read_only,
            was_there,
            identity: None,
            boot: system::boot(),
            owner: options.owner.map(|pid| (pid, system::birth(pid))),
            is_lost: false,
        };
        let missing =
            Vec::from_iter(dir.ancestors().take_while(|it| !it.exists()).map(Path::to_owned));
        let made = self.make(workspace, record.clone(), options.any_size, progress).await;
        if made.is_err() {
            clear(&record);
            missing.iter().for_each(|dir| _ = fs::remove_dir(dir));
            self.forget(&record);
        }
        made
    }

    async fn make(
        self: &Arc<Self>,
        workspace: &Workspace,
        mut record: Record,
        any_size: bool,
        progress: Progress,
    ) -> Result<Vec<String>> {
        workspace.flush_all().await?;
        venv::relocate(&self.live, workspace).await;
        let this = self.clone();
        let handle = workspace.clone();
        let write = move || {
            let save = |record: &Record| match record.name.is_empty() {
                true => Ok(()),
                false => record.save(this.home(), &handle).map_err(cannot("record the directory")),
            };
            let failed = || cannot(format!("make {}", shown(record.dir())));
            save(&record)?;
            system::shared_dirs(record.dir()).map_err(failed())?;
            let state = this.setup(&record, &handle)?.workspace.baseline()?;
            let (populated, followed, warnings) =
                write_copy(&this.live, &state, record.dir(), any_size, &progress)?;
            let identity = system::folder_identity(record.dir()).map_err(failed())?;
            record.identity = Some(identity);
            let directory = Directory::new(
                &this.live,
                this.setup(&record, &handle)?,
                state,
                populated,
                followed,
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
            if !record.is_there() {
                let _ = handle.sync(false).await;
            }
        }
    }

    /// Takes in a directory's changes, makes them durable, and only then removes it.
    pub async fn unmount(&self, dir: &Path, how: Unmount) -> Result<Vec<String>> {
        let Some(Attached { record, workspace, handle }) = self.attached.lock().get(dir).cloned()
        else {
            return Ok(Vec::new());
        };
        let refuse =
            |kind, why: String| Error::new(kind, format!("cannot unmount {}: {why}", shown(dir)));
        let programs = if how == Unmount::IfUnused { users(dir) } else { Vec::new() };
        if !programs.is_empty() {
            let why = format!(
                "it is busy, in use by {}; close or leave it there, or use \
                 \"sandfs unmount --force\"",
                programs.join(", ")
            );
            return Err(refuse(ErrorKind::Busy, why));
        }
        if how == Unmount::Discarding {
            if let Some(mut directory) = handle.abandon().await? {
                directory.discard();
            }
            self.forget(&record);
            if record.is_there() {
                blocking(move || {
                    clear(&record);
                    Ok(())
                })
                .await?;
            }
            return Ok(Vec::new());
        }
        let home = self.home().clone();
        let closing = record.clone();
        let shown_dir = shown(dir);
        let accept = move |directory: &mut Directory| {
            let left_out = directory.left_out();
            if how != Unmount::Forced
                && let Some(first) = left_out.first()
            {
                let more = if left_out.len() > 1 {
                    format!(", nor were {} more", left_out.len() - 1)
                } else {
                    String::new()
                };
                let message = format!(
                    "cannot unmount {shown_dir}: a change there was not kept ({first}){more}; \
                     undo it or move it elsewhere, or lose it with \"sandfs unmount --force\""
                );
                return Err(Error::new(ErrorKind::Policy, message));
            }
            wait(workspace.sync())?;
            // From here on, no later process may read the missing files as deletions.
            closing.remove(&home);
            Ok(())
        };
        let Some(mut directory) = handle.close(false, accept).await? else { return Ok(Vec::new()) };
        let mut notes =
            Vec::from_iter(directory.left_out().into_iter().map(|why| format!("not kept: {why}")));
        let removed = record.clone();
        let is_gone = blocking(move || directory.dismantle(removed.was_there)).await;
        self.forget(&record);
        if !is_gone? {
            notes.push(format!(
                "a program is still writing in {}, so its latest files stay there",
                shown(dir)
            ));
        }
        Ok(notes)
    }

    /// The copy directories of the workspaces that `is_wanted` accepts.
    pub fn dirs_of(&self, is_wanted: impl Fn(&Workspace) -> bool) -> Vec<PathBuf> {
        self.attached
            .lock()
            .iter()
            .filter(|it| is_wanted(&it.1.workspace))
            .map(|it| it.0.clone())
            .collect()
    }

    /// Forgets the notes about a deleted workspace's lost directories.
    pub fn forget_lost(&self, name: &str) {
        records(self.home())
            .iter()
            .filter(|it| it.name == name)
            .for_each(|it| it.dismiss(self.home()));
    }

    /// Removes all copies without taking anything in, as their unsaved workspaces end. Blocks.
    pub fn clear_all(&self) {
        self.attached
            .lock()
            .values()
            .filter(|it| it.record.is_there())
            .for_each(|it| clear(&it.record));
    }

    /// Attaches the directories that an earlier daemon kept. Returns the ids that are in use.
    pub async fn resume(self: &Arc<Self>, saved: &dyn SavedBaselines) -> Vec<String> {
        let mut ids = Vec::new();
        for record in records(self.home()).into_iter().filter(|it| !it.is_lost) {
            ids.push(record.id.clone());
            if let Err(error) = self.resume_one(saved, record.clone()).await {
                tracing::error!("cannot attach {}: {error}", shown(record.dir()));
            }
        }
        ids
    }

    async fn resume_one(
        self: &Arc<Self>,
        saved: &dyn SavedBaselines,
        mut record: Record,
    ) -> Result<()> {
        if record.identity.is_none() {
            // Nobody was told of a copy that was never finished.
            clear(&record);
            self.forget(&record);
            return Ok(());
        }
        let Some(workspace) = saved.find(record.workspace).await? else {
            self.forget(&record);
            return Ok(());
        };
        let live = self.live.clone();
        let setup = self.setup(&record, &workspace)?;
        let baselines = saved.baselines(&record.id).await?;
        // Where the system does not tell, any start may follow a power cut.
        let has_rebooted = record.boot != system::boot() || record.boot.is_empty();
        let directory =
            blocking(move || Directory::recover(&live, setup, baselines, has_rebooted)).await?;
        record.boot = system::boot();
        let this = self.clone();
        let handle = self.attach(record.clone(), &workspace, directory).await;
        tokio::spawn(async move {
            if has_rebooted
                && handle.sync(true).await.is_ok()
                && this.attached.lock().contains_key(record.dir())
            {
                let _ = record.save(this.home(), &workspace);
            }
        });
        Ok(())
    }
}

/// What an unmount may override.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unmount {
    IfUnused,
    EvenIfBusy,
    /// Changes that a policy refused are lost too.
    Forced,
    /// Nothing is taken in, because the workspace is being deleted.
    Discarding,
}

/// Removes all that a copy holds.
fn clear(record: &Record) {
    if !record.was_there {
        return remove_tree(record.dir());
    }
    for path in fs::read_dir(record.dir()).into_iter().flatten().flatten().map(|it| it.path()) {
        if fs::remove_file(&path).is_err() {
            remove_tree(&path);
        }
    }
}
