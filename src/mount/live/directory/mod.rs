//! One live directory: its state, and the exports that keep it up to date.

mod databases;
mod import;
mod recover;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    path::PathBuf,
    sync::Arc,
};

use sandfs_core::{
    Baseline, CheckoutResult, OpenStep, Recheck, Result, Timestamp, Unobserved, Workspace,
    WorkspacePath,
};
use tokio::sync::Notify;

use super::{
    Followed, Layer, Live, Populated,
    export::{Exporter, at_risk, remove_unchanged},
    scan::{Dirty, Scanner},
    stats::{Entry, Identity, NodeType, Origin, Stat, StatCache},
    wait,
    watch::Watch,
};
use crate::{
    mount::live::access::Access,
    platform::{cannot, shown, system},
};

pub(crate) enum Layout {
    /// The folder holds all files. It is detached once its path leads to another folder than
    /// `identity`, if that is given.
    Copy { identity: Option<Identity> },
    /// The folder is an overlay's upper one.
    Overlay {
        /// The root of the mounted overlay. Without it nothing can be written.
        merged: Option<File>,
        /// The top layer, unless an earlier process mounted the overlay.
        lower: Option<Arc<Layer>>,
        /// Set if the lowest layer is the source folder itself.
        unobserved: Option<Unobserved>,
    },
}

/// What a [`Directory`] is made from.
pub(crate) struct Setup {
    /// Names its saved baselines.
    pub id: String,
    /// What conflicts and warnings call it.
    pub name: String,
    pub files: PathBuf,
    pub layout: Layout,
    /// The folder that takes its stat cache.
    pub state_dir: PathBuf,
    /// The handle whose actor and policy its changes have.
    pub workspace: Workspace,
    /// Whether it lasts beyond one command, and so is imported in the background too.
    pub is_lasting: bool,
}

/// A command whose changes are one step.
struct Writer {
    id: String,
    handle: Workspace,
    _step: OpenStep,
    returned: CheckoutResult,
}

pub(crate) struct Directory {
    pub(super) setup: Setup,
    live: Arc<Live>,
    baseline: Baseline,
    /// The workspace's state at the last export that no program's change blocked.
    exported: Option<Baseline>,
    /// The id of the saved baseline, and whether it is older than `baseline`.
    saved: Option<u64>,
    is_unsaved: bool,
    cache: StatCache,
    watch: Watch,
    dirty: Dirty,
    needs_scan: bool,
    followed: Followed,
    recheck: Recheck,
    /// What was not imported, and what was not exported, each with the reason.
    left_out: BTreeMap<WorkspacePath, String>,
    not_exported: BTreeMap<WorkspacePath, String>,
    policy_time: Timestamp,
    /// Whether its last import has begun.
    is_final: bool,
    is_retired: bool,
    writers: Vec<Writer>,
}

/// Why an import is made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    Ordinary,
    /// No program will write there again.
    Last,
    /// Like `Last`, on a disk that has no room to copy the files into the store.
    LastOnFullDisk,
}

impl Directory {
    fn with(live: &Arc<Live>, mut setup: Setup, baseline: Baseline, cache: StatCache) -> Self {
        setup.workspace = setup.workspace.for_import();
        let watch = live.watcher.watch(&setup.files, true);
        let is_overlay = matches!(setup.layout, Layout::Overlay { .. });
        if !live.mounts.has_events(&setup.files) || (is_overlay && !system::has_upper_events()) {
            watch.give_up();
        }
        Self {
            policy_time: setup.workspace.policy_time(),
            setup,
            live: live.clone(),
            baseline,
            exported: None,
            saved: None,
            is_unsaved: true,
            cache,
            watch,
            dirty: Dirty::new(),
            needs_scan: true,
            followed: Followed::default(),
            recheck: Recheck::default(),
            left_out: BTreeMap::new(),
            not_exported: BTreeMap::new(),
            is_final: false,
            is_retired: false,
            writers: Vec::new(),
        }
    }

    /// A directory that holds `baseline`, and that no program has used yet. Blocks.
    pub fn new(
        live: &Arc<Live>,
        setup: Setup,
        baseline: Baseline,
        populated: Populated,
        followed: Followed,
    ) -> Result<Self> {
        let mut entries = populated.entries;
        let stat =
            Stat::of(&setup.files).map_err(cannot(format!("read {}", shown(&setup.files))))?;
        entries.insert(WorkspacePath::root(), Entry { stat, origin: Origin::Imported });
        let log = setup.workspace.name().map(|_| setup.state_dir.join("stats"));
        let mut this = Self::with(live, setup, baseline.clone(), StatCache::new(log, entries));
        let mut access = Access::new(&this.setup.files);
        this.needs_scan = false;
        for (path, entry) in this.cache.entries.iter().filter(|it| it.1.stat.kind == NodeType::Dir)
        {
            this.needs_scan |= entry.stat.mode & 0o500 != 0o500;
            if let Ok(host) = access.host(path) {
                this.watch.add_dir(path, &host);
            }
        }
        this.exported = Some(baseline);
        this.followed = followed;
        this.not_exported = populated.failed;
        this.save()?;
        Ok(this)
    }

    pub(super) fn notify(&mut self, listener: &Arc<Notify>) {
        self.watch.subscribe(listener);
        self.followed.notify(listener);
    }

    /// Whether its path no longer leads to the folder that it was made as.
    pub(super) fn is_lost(&self) -> bool {
        let Layout::Copy { identity: Some(own) } = self.setup.layout else { return false };
        system::folder_identity(&self.setup.files).ok() != Some(own)
    }

    /// What users should know: the paths at which the directory and the workspace differ.
    pub fn problems(&self) -> Vec<String> {
        let left_out = self.left_out.values().map(|why| format!("not kept: {why}"));
        left_out.chain(self.not_exported.values().cloned()).collect()
    }

    pub fn left_out(&self) -> Vec<String> {
        self.left_out.values().cloned().collect()
    }

    /// Makes what is imported from now on one step of `actor`'s, until [`Self::end_command`].
    pub fn begin_command(&mut self, id: &str, actor: sandfs_core::Actor, label: &str) {
        let handle = self.setup.workspace.with_actor(actor);
        let _step = handle.call(label);
        self.writers.push(Writer {
            id: id.into(),
            handle,
            _step,
            returned: CheckoutResult::default(),
        });
    }

    /// Has the next imports count as this command's.
    pub(super) fn prefer_command(&mut self, id: &str) {
        self.writers.sort_by_key(|it| it.id == id);
    }

    /// What became of the changes that were imported while the command ran.
    pub fn end_command(&mut self, id: &str) -> CheckoutResult {
        let ended = self.writers.extract_if(.., |it| it.id == id).next();
        let mut returned = ended.map(|it| it.returned).unwrap_or_default();
        let open = self.setup.workspace.conflicts().unwrap_or_default();
        returned.conflicts =
            open.into_iter().filter(|it| returned.conflicts.contains(it)).collect();
        returned.refused.sort_unstable();
        returned.refused.dedup();
        returned
    }

    fn scanner<'a>(&'a self, access: &'a mut Access) -> Scanner<'a> {
        let is_overlay = matches!(self.setup.layout, Layout::Overlay { .. });
        Scanner { access, cache: &self.cache, watch: &self.watch, is_overlay, named: &self.dirty }
    }

    pub fn rescan(&mut self) {
        self.needs_scan = true;
    }

    /// Adds to the paths that may have changed all that did before this call.
    pub(super) fn poll(&mut self) {
        let events = self.watch.take();
        for (path, was_written) in events.paths {
            *self.dirty.entry(path).or_default() |= was_written;
        }
        if std::mem::take(&mut self.needs_scan) || events.is_incomplete {
            let found = self.scanner(&mut Access::new(&self.setup.files)).everything();
            let changed = found.stats.keys().filter(|path| !found.is_trivial(&self.cache, path));
            for path in changed.chain(found.failed.keys()).chain(self.left_out.keys()) {
                self.dirty.entry(path.clone()).or_default();
            }
        }
        let policy_time = self.setup.workspace.policy_time();
        if std::mem::replace(&mut self.policy_time, policy_time) != policy_time {
            self.left_out.keys().for_each(|path| _ = self.dirty.entry(path.clone()).or_default());
        }
    }

    /// Whether a change that waits to be imported can affect `path`.
    pub(super) fn has_change_near(&self, path: &WorkspacePath) -> bool {
        let is_linked = self
            .cache
            .get(path)
            .is_some_and(|it| it.stat.kind == NodeType::File && it.stat.links > 1);
        (is_linked && !self.dirty.is_empty())
            || path.ancestors().any(|above| self.dirty.contains_key(&above))
            || self.dirty.range(path.below()).next().is_some()
    }

    fn shown_root(&self) -> Option<PathBuf> {
        match &self.setup.layout {
            Layout::Copy { .. } => Some(self.setup.files.clone()),
            Layout::Overlay { merged, .. } => merged.as_ref().map(system::path_of_open),
        }
    }

    /// Writes nothing more to a sandbox's directory that has ended, unless it can become a layer.
    pub(super) fn stop_exporting(&mut self, may_become_layer: bool) {
        match &mut self.setup.layout {
            Layout::Overlay { lower: Some(_), .. } if may_become_layer => {}
            Layout::Overlay { merged, lower, .. } => (*merged, *lower) = (None, None),
            Layout::Copy { .. } => self.is_retired = true,
        }
    }

    /// Drops the events of `paths`, where those are still as this process left them.
    fn forget_own_events(&mut self, paths: &BTreeSet<WorkspacePath>) {
        if paths.is_empty() || !self.watch.is_reliable() {
            return;
        }
        self.poll();
        let mut access = Access::new(&self.setup.files);
        for path in paths {
            let is_same =
                match (access.host(path).and_then(|it| Stat::of(&it)), self.cache.get(path)) {
                    (Ok(now), Some(known)) => now.matches(&known.stat),
                    (now, known) => now.is_err() && known.is_none(),
                };
            if is_same {
                self.dirty.remove(path);
            }
        }
    }

    /// Writes out the workspace's present state, and what has changed in the sources that it
    /// follows. Returns whether programs' changes were in the way, which must be imported first.
    pub(super) fn export(&mut self, is_thorough: bool) -> Result<bool> {
        if self.is_retired {
            return Ok(false);
        }
        let Some(root) = self.shown_root() else { return Ok(false) };
        let (lower, is_direct) = match &self.setup.layout {
            Layout::Overlay { lower, unobserved, .. } => (lower.clone(), unobserved.is_some()),
            Layout::Copy { .. } => (None, false),
        };
        let target = self.setup.workspace.baseline()?;
        let changed = self.followed.advance(&self.live, &target, is_thorough, is_direct)?.paths;
        self.recheck.paths.extend(changed);
        if is_direct {
            self.recheck.paths.remove(&WorkspacePath::root());
        }
        let is_exported =
            self.exported.as_ref().is_some_and(|it| it.is_present_in(&self.setup.workspace));
        if is_exported && self.recheck.paths.is_empty() {
            return Ok(false);
        }
        if self.has_database_to_import() {
            return Ok(true);
        }
        let (updates, warnings) =
            wait(target.updates(Some(&self.baseline), &self.recheck, |_, _| false))?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let writing = at_risk(&updates, &self.cache);
        if !writing.is_empty() {
            // On a full disk the files are written all the same.
            let _ = self.cache.save(self.saved, writing);
        }
        let done = Exporter {
            state: &target,
            files: Access::new(&self.setup.files),
            shown: Access::new(&root),
            cache: &mut self.cache,
            dirty: &mut self.dirty,
            watch: &self.watch,
            lower_version: &|path| lower.as_ref()?.version(path),
            is_final: self.is_final,
            done: Default::default(),
        }
        .run(&updates);
        self.forget_own_events(&done.written);

        let kept = BTreeSet::from_iter(done.changed.iter().chain(done.failed.keys()).cloned());
        self.baseline =
            wait(target.keeping(&self.baseline, &Vec::from_iter(kept.iter().cloned())))?;
        let is_blocked = done.changed.iter().any(|path| !self.left_out.contains_key(path));
        self.not_exported.retain(|path, _| !updates.contains_key(path));
        self.not_exported.extend(done.failed);
        self.recheck = Recheck { paths: done.changed, everything: false };
        self.recheck.paths.retain(|path| !self.left_out.contains_key(path));
        self.exported = (!is_blocked).then_some(target);
        self.is_unsaved = true;
        Ok(is_blocked)
    }

    /// Saves the baseline and the stat cache, so that the next process can go on from here.
    pub(super) fn save(&mut self) -> Result<()> {
        if !self.is_unsaved {
            return Ok(());
        }
        let tag = format!("{}.{:08x}", self.setup.id, fastrand::u32(..));
        let Some(new) = self.baseline.save(&self.setup.workspace, &tag)? else { return Ok(()) };
        let old = self.saved.replace(new);
        let logged = self.cache.save(Some(new), Vec::new());
        self.is_unsaved = false;
        old.map_or(Ok(()), |old| Baseline::discard(&self.setup.workspace, old))?;
        logged.map_err(cannot("save the state of the directory"))
    }

    /// Forgets the saved baseline, once nothing will recover the directory.
    pub fn discard(&mut self) {
        if let Some(saved) = self.saved.take() {
            let _ = Baseline::discard(&self.setup.workspace, saved);
        }
    }

    /// Removes a detached copy, with the changes that were left out. What programs still write
    /// there is imported before it goes. Returns whether all is gone. Blocks.
    pub fn dismantle(&mut self, keeps_root: bool) -> Result<bool> {
        self.discard();
        self.watch.give_up();
        for _ in 0..3 {
            let mut access = Access::new(&self.setup.files);
            for path in std::mem::take(&mut self.left_out).into_keys() {
                let entry = access
                    .stat(&path)
                    .ok()
                    .flatten()
                    .map(|stat| Entry { stat, origin: Origin::Imported });
                self.cache.set(path, entry);
            }
            drop(access);
            if remove_unchanged(&self.setup.files, &mut self.cache, keeps_root) {
                return Ok(true);
            }
            self.poll();
            self.import(Occasion::Ordinary)?;
            wait(self.setup.workspace.sync())?;
        }
        Ok(false)
    }

    /// Makes an overlay's upper folder the next layer, after its last import and export, so that
    /// what commands built is not written out again.
    pub fn into_layer(self) {
        let Layout::Overlay { lower: Some(lower), .. } = self.setup.layout else { return };
        let is_exact = self.left_out.is_empty()
            && self.not_exported.is_empty()
            && self.recheck.paths.is_empty();
        if is_exact && self.exported.is_some() && self.cache.entries.len() > 1 {
            let upper = (self.setup.files.as_path(), self.cache.entries);
            self.live.layers.adopt(&self.live, lower, upper, self.baseline, self.followed);
        }
    }
}
