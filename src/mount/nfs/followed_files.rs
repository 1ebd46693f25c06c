//! Keeps `nocto` mounts true to the source files that they follow.
//!
//! Such a mount does not ask about a file when a program opens it. So each following file that a
//! mount has seen is watched, and the mount revalidates it when it changes. A file that gives no
//! events is polled. The others are polled too, a few in each round, because a write through `mmap`
//! or through another hard link gives no event.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::Path,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sandfs_core::{FollowedFile, Ino, Name, Workspace, WorkspacePath, os_str};
use tokio::sync::Notify;

use super::{
    MountWatch,
    helper::{HelperRequest, Helpers},
};
use crate::mount::watch::{Watch, Watcher};

/// The shortest pause between two rounds of polling.
const MIN_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a round is at least this many times as long as the round took.
const PAUSE_FACTOR: u32 = 20;
/// How many of the files that give events are polled in one round.
const FILES_PER_ROUND: usize = 256;

/// A node, with the id of its workspace.
type Key = (u64, Ino);

/// What the mounts have cached of one file.
#[derive(Clone, Copy)]
struct Cached {
    revision: u32,
    /// Whether a program can open it with no call. Once a client has seen a new ctime, it asks for
    /// the file's access rights again at the next `open`, and gets fresh attributes with them.
    opens_unasked: bool,
}

/// The following files of all `nocto` mounts of one server.
pub(crate) struct FollowedFiles {
    mounts: Arc<MountWatch>,
    helpers: Arc<Helpers>,
    watcher: Watcher,
    /// `None` while no file is watched.
    active: Mutex<Option<Active>>,
}

struct Active {
    watch: Watch,
    /// Each workspace with the name of its share.
    workspaces: HashMap<u64, (String, Workspace)>,
    files: HashMap<Key, Cached>,
    /// The files that give events, by their host directory and their name in it.
    by_dir: BTreeMap<WorkspacePath, BTreeMap<Name, Vec<Key>>>,
    /// The host directories that are watched.
    watched: HashSet<WorkspacePath>,
    polled: HashSet<Key>,
    /// The files with an event that can wait for the next round of polling.
    deferred: HashSet<Key>,
    /// The files that are still to be polled before all have had their turn.
    waiting: Vec<Key>,
}

/// Returns the host path that a source's address stands for, if it is one.
fn host_path(address: &[u8]) -> Option<WorkspacePath> {
    address.starts_with(b"/").then(|| WorkspacePath::new(address).ok()).flatten()
}

impl FollowedFiles {
    pub fn new(mounts: Arc<MountWatch>, helpers: Arc<Helpers>) -> Arc<Self> {
        Arc::new(Self { mounts, helpers, watcher: Watcher::immediate(), active: Mutex::default() })
    }

    /// Watches a file of the workspace that is shared as `name`.
    pub fn add(self: &Arc<Self>, name: &str, workspace: &Workspace, file: &FollowedFile) {
        let mut active = self.active.lock();
        let active = active.get_or_insert_with(|| self.start());
        let key = (workspace.id(), file.ino);
        let is_other = |it: &(String, Workspace)| it.0 != name || !it.1.is(workspace);
        if active.workspaces.get(&key.0).is_none_or(is_other) {
            active.workspaces.insert(key.0, (name.into(), workspace.clone()));
        }
        let new = Cached { revision: file.revision, opens_unasked: true };
        let cached = active.files.entry(key).or_insert(new);
        cached.opens_unasked &= cached.revision == file.revision;
        cached.opens_unasked |= file.is_opened;
        cached.revision = file.revision;

        let location = host_path(&file.address).and_then(|path| path.parent().zip(path.name()));
        let has_events =
            |dir: &WorkspacePath| self.mounts.has_events(Path::new(&os_str(dir.as_bytes())));
        match location.filter(|(dir, _)| active.watched.contains(dir) || has_events(dir)) {
            Some((dir, name)) => {
                active.watch_dirs(&dir, file.depth);
                let keys = active.by_dir.entry(dir).or_default().entry(name).or_default();
                if !keys.contains(&key) {
                    keys.reserve_exact(1);
                    keys.push(key);
                }
            }
            None if file.is_opened => drop(active.polled.insert(key)),
            None => {}
        }
    }

    fn start(self: &Arc<Self>) -> Active {
        let watch = self.watcher.watch(Path::new("/"), false);
        let events = Arc::new(Notify::new());
        watch.subscribe(&events);
        tokio::spawn(run(Arc::downgrade(self), events));
        Active {
            watch,
            workspaces: HashMap::new(),
            files: HashMap::new(),
            by_dir: BTreeMap::new(),
            watched: HashSet::new(),
            polled: HashSet::new(),
            deferred: HashSet::new(),
            waiting: Vec::new(),
        }
    }

    /// Forgets the workspaces that have no `nocto` mount any more, and returns the files to poll.
    /// Returns `None` once nothing is left to watch.
    fn begin_round(&self) -> Option<Vec<Key>> {
        self.mounts.reload_if_changed();
        let table = self.mounts.table();
        let mut lock = self.active.lock();
        let active = lock.as_mut()?;
        let count = active.workspaces.len();
        active.workspaces.retain(|_, (name, it)| table.has_nocto_mount(name) && !it.is_deleted());
        if active.workspaces.is_empty() {
            *lock = None;
            return None;
        }
        if active.workspaces.len() < count {
            active.drop_unmounted_files();
        }
        if !active.watch.is_reliable() {
            return Some(active.files.keys().copied().collect());
        }
        if active.waiting.is_empty() {
            let opened = active.files.iter().filter(|it| it.1.opens_unasked);
            active.waiting = opened.map(|it| *it.0).collect();
        }
        let turn = active.waiting.split_off(active.waiting.len().saturating_sub(FILES_PER_ROUND));
        Some(active.deferred.drain().chain(active.polled.iter().copied()).chain(turn).collect())
    }

    /// Has the mounts revalidate those of `files` that have changed.
    async fn check(&self, files: Vec<Key>) {
        let mut changed = HashMap::<u64, (Workspace, Vec<Ino>)>::new();
        for key @ (id, ino) in files {
            let known = self.active.lock().as_ref().and_then(|active| {
                Some((active.workspaces.get(&id)?.1.clone(), *active.files.get(&key)?))
            });
            let Some((workspace, cached)) = known else { continue };
            let now = workspace.nodes().fresh_attr(ino).await;
            if now.is_ok_and(|now| now.revision != cached.revision) {
                changed.entry(id).or_insert((workspace, Vec::new())).1.push(ino);
            }
        }
        for (workspace, inos) in changed.into_values() {
            workspace.revalidate_nocto_mounts(inos).await;
        }
    }
}

impl Active {
    /// Watches `dir` and the directories above it, `count` in all. Those above report when one below
    /// them is moved, removed or made again.
    fn watch_dirs(&mut self, dir: &WorkspacePath, count: usize) {
        let missing = dir.ancestors().take(count).take_while(|dir| !self.watched.contains(dir));
        for dir in Vec::from_iter(missing).into_iter().rev() {
            self.watch.add_dir(&dir, Path::new(&os_str(dir.as_bytes())));
            self.watched.insert(dir);
        }
    }

    /// Returns the files that events have named and that cannot wait.
    fn take_events(&mut self) -> Vec<Key> {
        let events = self.watch.take();
        let mut paths = Vec::from_iter(events.paths.into_keys());
        if events.is_incomplete {
            paths = vec![WorkspacePath::root()];
        }
        let mut named = Vec::new();
        for path in paths {
            if let Some((dir, name)) = path.parent().zip(path.name()) {
                named.extend(
                    self.by_dir.get(&dir).and_then(|dir| dir.get(&name)).into_iter().flatten(),
                );
            }
            if !self.watched.contains(&path) && !path.is_root() {
                continue;
            }
            // Other directories may have these paths now.
            let mut dirs = Vec::from_iter(self.watched.iter().filter(|it| it.starts_with(&path)));
            dirs.sort_unstable();
            for dir in dirs {
                self.watch.add_dir(dir, Path::new(&os_str(dir.as_bytes())));
                named.extend(
                    self.by_dir.get(dir).into_iter().flat_map(|dir| dir.values()).flatten(),
                );
            }
        }
        let is_urgent = |key: &Key| self.files.get(key).is_some_and(|it| it.opens_unasked);
        let (urgent, others): (Vec<Key>, Vec<Key>) = named.into_iter().partition(is_urgent);
        self.deferred.extend(others);
        urgent
    }

    fn drop_unmounted_files(&mut self) {
        let is_kept = |key: &Key| self.workspaces.contains_key(&key.0);
        self.files.retain(|key, _| is_kept(key));
        self.polled.retain(is_kept);
        self.by_dir.retain(|_, dir| {
            dir.retain(|_, keys| {
                keys.retain(is_kept);
                !keys.is_empty()
            });
            !dir.is_empty()
        });
    }
}

/// Reacts to events and polls, until nothing is left to watch. The two run side by side, so that a
/// slow source does not delay an event.
async fn run(files: Weak<FollowedFiles>, events: Arc<Notify>) {
    let react = async {
        // Starting the first helper takes longer than a script takes to open the changed file.
        if let Some(files) = files.upgrade() {
            let _ = files.helpers.run(&HelperRequest::Revalidate(Vec::new())).await;
        }
        loop {
            events.notified().await;
            let Some(files) = files.upgrade() else { return };
            let urgent = files.active.lock().as_mut().map(Active::take_events);
            files.check(urgent.unwrap_or_default()).await;
        }
    };
    let poll = async {
        let mut pause = MIN_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            let Some(files) = files.upgrade() else { return };
            let Some(due) = files.begin_round() else { return };
            files.check(due).await;
            pause = MIN_PAUSE.max(began.elapsed() * PAUSE_FACTOR);
        }
    };
    tokio::select! {
        () = react => {}
        () = poll => {}
    }
}
