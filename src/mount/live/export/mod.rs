//! Writes a workspace's changes into a live directory that programs may be using.
//!
//! A node is replaced or removed only if it still matches the stat cache. A file is written in
//! place, so that watchers and programs that have it open see an ordinary write.

mod file;
mod remove;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs, io,
    path::Path,
};

use sandfs_core::{
    Attr, Baseline, ContentChange, Error, ErrorKind, Ino, Kind, Update, Version, WorkspacePath,
};

pub(super) use self::remove::remove_unchanged;
use super::{
    access::TreeAccess,
    scan::DirtyPaths,
    stat::{NodeType, Stat},
    stat_cache::{CacheEntry, Origin, StatCache},
    watch::Watch,
};
use crate::platform::{cannot, system};

/// What to change at each path.
pub(super) type Updates = BTreeMap<WorkspacePath, Update>;

/// Why one path was not exported.
enum Failure {
    /// A program has changed the path, and that must be imported first.
    Changed,
    Other(Error),
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Other(cannot("write it")(cause))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// The outcome of an export.
#[derive(Default)]
pub(super) struct ExportOutcome {
    /// The paths that programs have changed meanwhile.
    pub changed: BTreeSet<WorkspacePath>,
    /// The paths that could not be written, each with a warning.
    pub failed: BTreeMap<WorkspacePath, String>,
    /// The paths that the export wrote. Their events are its own.
    pub written: BTreeSet<WorkspacePath>,
}

/// Carries out one export.
pub(super) struct Exporter<'a> {
    /// The state that is exported.
    pub state: &'a Baseline,
    /// The folder that the stat cache describes.
    pub files: TreeAccess,
    /// The files as programs see them. For an overlay that includes its layers.
    pub visible: TreeAccess,
    pub cache: &'a mut StatCache,
    pub dirty: &'a mut DirtyPaths,
    pub watch: &'a Watch,
    /// Returns the version of a file that the layers have, if that is known.
    pub lower_version: &'a dyn Fn(&WorkspacePath) -> Option<Version>,
    /// Whether the store may share the directory's files, which then must not be written in place.
    pub is_final: bool,
    /// What the export has done so far.
    pub outcome: ExportOutcome,
}

/// Returns whether a host file has the content of `attr`. It compares the `version` that was
/// written if that is known, and otherwise the size and time.
pub(super) fn is_current(stat: &Stat, version: Option<Version>, attr: &Attr) -> bool {
    let looks_same = (stat.size, stat.mtime) == (attr.size, attr.mtime.0);
    stat.kind == NodeType::File && version.map_or(looks_same, |it| it == attr.version)
}

/// Returns the files that an interrupted export of `updates` could leave half written.
pub(super) fn files_to_write(updates: &Updates, cache: &StatCache) -> Vec<WorkspacePath> {
    let may_write = |path, update: &Update| {
        let Some(attr) = update.after.as_ref().map(|it| it.attr) else { return false };
        let is_there = cache.get(path).is_some_and(|it| it.origin == Origin::Written(attr.version));
        attr.kind == Kind::File && update.content != ContentChange::Same && !is_there
    };
    updates.iter().filter(|(path, it)| may_write(path, it)).map(|it| it.0.clone()).collect()
}

impl Exporter<'_> {
    /// Fails unless a path and the directories above it match the stat cache.
    fn check(&mut self, path: &WorkspacePath) -> Result<(), Failure> {
        for above in Vec::from_iter(path.ancestors()).iter().rev() {
            let now = self.files.stat(above)?;
            let known = self.cache.get(above);
            let is_same = match (&now, known) {
                (Some(now), Some(known)) if self.outcome.written.contains(above) => {
                    now.identity == known.stat.identity
                        && (above != path || now.matches(&known.stat))
                }
                (Some(now), Some(known)) => now.matches(&known.stat),
                (now, known) => now.is_none() && known.is_none(),
            };
            let is_racy = known.is_some_and(|it| it.origin == Origin::Racy);
            let has_event =
                self.dirty.get(above).is_some_and(|&was_written| was_written || is_racy);
            if !is_same || has_event {
                self.dirty.entry(above.clone()).or_default();
                return Err(Failure::Changed);
            }
            if now.is_none_or(|it| it.kind != NodeType::Dir) {
                break;
            }
        }
        Ok(())
    }

    /// Describes what programs find at a path. A path behind a symlink counts as missing.
    fn visible_stat(&mut self, path: &WorkspacePath) -> Result<Option<Stat>, Failure> {
        let mut found = None;
        for above in Vec::from_iter(path.ancestors()).iter().rev() {
            found =
                self.visible.stat(above)?.filter(|it| above == path || it.kind == NodeType::Dir);
            if found.is_none() {
                break;
            }
        }
        // The check comes last, so that the result cannot include a change that is not imported.
        self.check(path).map(|()| found)
    }

    /// Updates the stat cache for a path that was just written, and for the directories above it.
    fn record(&mut self, path: &WorkspacePath, origin: Origin) {
        for above in Vec::from_iter(path.ancestors()).into_iter().rev() {
            let Ok(now) = self.files.stat(&above) else { continue };
            let now = now.map(|it| Stat {
                mode: self.visible.original_mode(&above).unwrap_or(it.mode),
                ..it
            });
            let known = self.cache.get(&above).map(|it| it.stat);
            let is_dir = now.is_some_and(|it| it.kind == NodeType::Dir);
            if !is_dir {
                self.cache.below(&above).into_iter().for_each(|it| self.cache.set(it, None));
            }
            if is_dir
                && known.map(|it| (it.kind, it.identity)) != now.map(|it| (it.kind, it.identity))
                && let Ok(host) = self.files.host_path(&above)
            {
                // A program may have created entries before the watch began.
                self.watch.add_dir(&above, &host);
                let names = fs::read_dir(host).into_iter().flatten().flatten();
                for name in
                    names.flat_map(|it| sandfs_core::Name::new(it.file_name().as_encoded_bytes()))
                {
                    self.dirty.entry(above.join(&name)).or_default();
                }
            }
            let origin = if above == *path { origin } else { Origin::Imported };
            self.cache.set(above.clone(), now.map(|stat| CacheEntry { stat, origin }));
            self.outcome.written.insert(above);
        }
    }

    /// Calls `work` with the node's host path, while its parent directory is writable.
    fn in_parent<T>(
        &mut self,
        path: &WorkspacePath,
        work: impl FnOnce(&Path) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let parent = path.parent().unwrap_or_else(WorkspacePath::root);
        self.visible.widen(&parent, 0o700)?;
        let outcome = work(&self.visible.host_path(path)?);
        self.visible.restore();
        outcome
    }

    fn remove(&mut self, path: &WorkspacePath) -> Result<(), Failure> {
        let Some(stat) = self.visible_stat(path)? else { return Ok(()) };
        let removed = self.in_parent(path, |host| {
            match system::remove_node(host, stat.kind == NodeType::Dir) {
                Err(cause) if cause.kind() == io::ErrorKind::DirectoryNotEmpty => {
                    Err(Failure::Changed)
                }
                outcome => Ok(outcome?),
            }
        });
        removed.map(|()| self.record(path, Origin::Imported))
    }

    /// Creates a directory and its parents, where they are missing.
    fn make_dir(&mut self, path: &WorkspacePath) -> Result<(), Failure> {
        match self.visible_stat(path)? {
            Some(stat) if stat.kind == NodeType::Dir => return Ok(()),
            Some(_) => return Err(Failure::Changed),
            None => path.parent().map_or(Ok(()), |parent| self.make_dir(&parent))?,
        }
        self.in_parent(path, |host| Ok(fs::create_dir(host)?))?;
        self.record(path, Origin::Imported);
        Ok(())
    }

    /// Returns where a file's content came from, according to the stat cache or else the layers.
    fn origin(&self, path: &WorkspacePath) -> Option<Origin> {
        let lower = || (self.lower_version)(path).map(Origin::Written);
        self.cache.get(path).map(|it| it.origin).or_else(lower)
    }

    /// Renames a file, so that a program which has it open goes on writing to the workspace.
    fn rename(&mut self, from: &WorkspacePath, to: &WorkspacePath) -> Result<(), Failure> {
        if self.visible_stat(from)?.is_none() || self.visible_stat(to)?.is_some() {
            return Err(Failure::Changed);
        }
        to.parent().map_or(Ok(()), |parent| self.make_dir(&parent))?;
        let origin = self.origin(from).unwrap_or(Origin::Imported);
        fs::rename(self.visible.host_path(from)?, self.visible.host_path(to)?)?;
        self.record(from, Origin::Imported);
        self.record(to, origin);
        Ok(())
    }

    /// Sets a directory's attributes if it is new or its mode or owner has changed. A different
    /// time alone is ignored, because programs change that.
    fn finish_dir(
        &mut self,
        path: &WorkspacePath,
        attr: &Attr,
        before: Option<Attr>,
    ) -> Result<(), Failure> {
        let is_new = before.is_none_or(|it| it.kind != Kind::Dir);
        if !is_new && before.is_some_and(|it| (it.mode, it.owner) == (attr.mode, attr.owner)) {
            return Ok(());
        }
        self.make_dir(path)?;
        system::set_attributes(&self.visible.host_path(path)?, attr)?;
        self.record(path, Origin::Imported);
        Ok(())
    }

    /// Restores widened modes, and adds a failure at `path` to the outcome.
    fn finish_path(&mut self, path: &WorkspacePath, outcome: Result<(), Failure>) {
        self.visible.restore();
        self.files.restore();
        match outcome {
            Ok(()) => {}
            Err(Failure::Other(error))
                if self.check(path).is_ok() && error.kind() != ErrorKind::SourceChanged =>
            {
                let warning = format!("{path} is not up to date: {}", error.problem());
                self.outcome.failed.insert(path.clone(), warning);
            }
            Err(_) => _ = self.outcome.changed.insert(path.clone()),
        }
    }

    /// Exports `updates` in four passes: renames, removals, files, and the attributes of
    /// directories.
    pub fn run(mut self, updates: &Updates) -> ExportOutcome {
        let file = |attr: &Attr| (attr.kind == Kind::File).then_some(attr.ino);
        let removed = updates.iter().filter(|it| it.1.after.is_none());
        let removed: HashMap<Ino, _> = removed
            .filter_map(|(path, it)| Some((file(it.before.as_ref()?)?, (path, it.before?))))
            .collect();
        let mut moved = HashMap::new();
        for (path, update) in updates.iter().filter(|it| it.1.before.is_none()) {
            let Some(new) = update.after.as_ref().map(|it| it.attr) else { continue };
            let Some((from, old)) = removed.get(&new.ino) else { continue };
            if self.rename(from, path).is_ok() {
                let is_same = old.version == new.version;
                moved.insert(
                    path,
                    if is_same { ContentChange::Unknown } else { ContentChange::Different },
                );
            }
        }
        let is_dir = |attr: Option<Attr>| attr.is_some_and(|it| it.kind == Kind::Dir);
        let after = |update: &Update| update.after.as_ref().map(|it| it.attr);
        for (path, update) in updates.iter().rev().filter(|it| it.1.before.is_some()) {
            if update.after.is_none() || is_dir(update.before) != is_dir(after(update)) {
                let outcome = self.remove(path);
                self.finish_path(path, outcome);
            }
        }
        let mut reads = Vec::new();
        for (path, update) in updates {
            let Some(entry) = update.after.as_ref().filter(|it| it.attr.kind != Kind::Dir) else {
                continue;
            };
            let content = moved.get(path).copied().unwrap_or(update.content);
            let outcome = self.write(path, entry, content, updates);
            if outcome.is_ok() {
                reads.push((entry.attr.ino, entry.attr.version));
            }
            self.finish_path(path, outcome);
        }
        self.state.note_reads(&reads);
        for (path, update) in updates.iter().rev() {
            if let Some(attr) = after(update).filter(|it| it.kind == Kind::Dir) {
                let outcome = self.finish_dir(path, &attr, update.before);
                self.finish_path(path, outcome);
            }
        }
        self.outcome
    }
}
