//! Writes a workspace's changes into a live directory that programs may be using.
//!
//! Nothing is replaced or removed unless it still is as the stat cache has it. A file is written in
//! place, so that watchers and programs that have it open see an ordinary write.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, File},
    io,
    path::Path,
};

use sandfs_core::{
    Attr, Baseline, ContentChange, Error, ErrorKind, Ino, Kind, ManifestEntry, Update, Version,
    WorkspacePath,
};

use super::{
    populate::{copy_out, create_file},
    scan::Dirty,
    stats::{Entry, NodeType, Origin, Stat, StatCache},
    watch::Watch,
};
use crate::{
    mount::live::access::{Access, is_absent},
    platform::{cannot, system},
};

pub(super) type Updates = BTreeMap<WorkspacePath, Update>;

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

/// What an export left undone.
#[derive(Default)]
pub(super) struct Exported {
    /// The paths that programs have changed meanwhile.
    pub changed: BTreeSet<WorkspacePath>,
    /// The paths that could not be written, each with a warning.
    pub failed: BTreeMap<WorkspacePath, String>,
    /// The paths that it wrote, whose events therefore say nothing new.
    pub written: BTreeSet<WorkspacePath>,
}

pub(super) struct Exporter<'a> {
    pub state: &'a Baseline,
    /// The folder that the cache describes.
    pub files: Access,
    /// The same files as programs see them, which for an overlay is with its layers.
    pub shown: Access,
    pub cache: &'a mut StatCache,
    pub dirty: &'a mut Dirty,
    pub watch: &'a Watch,
    /// The version of a file that the layers have, if that is known.
    pub lower_version: &'a dyn Fn(&WorkspacePath) -> Option<Version>,
    /// Whether the store may share the directory's files, which then must not be written in place.
    pub is_final: bool,
    pub done: Exported,
}

/// Whether a file that was written as `version`, if that is known, has the content of `attr`.
pub(super) fn is_current(stat: &Stat, version: Option<Version>, attr: &Attr) -> bool {
    let looks_same = (stat.size, stat.mtime) == (attr.size, attr.mtime.0);
    stat.kind == NodeType::File && version.map_or(looks_same, |it| it == attr.version)
}

/// The files that `updates` may leave half written.
pub(super) fn at_risk(updates: &Updates, cache: &StatCache) -> Vec<WorkspacePath> {
    let may_write = |path, update: &Update| {
        let Some(attr) = update.after.as_ref().map(|it| it.attr) else { return false };
        let is_there = cache.get(path).is_some_and(|it| it.origin == Origin::Written(attr.version));
        attr.kind == Kind::File && update.content != ContentChange::Same && !is_there
    };
    updates.iter().filter(|(path, it)| may_write(path, it)).map(|it| it.0.clone()).collect()
}

impl Exporter<'_> {
    /// Fails unless a path and the directories above it are as the cache has them.
    fn check(&mut self, path: &WorkspacePath) -> Result<(), Failure> {
        for above in Vec::from_iter(path.ancestors()).iter().rev() {
            let now = self.files.stat(above)?;
            let known = self.cache.get(above);
            let is_same = match (&now, known) {
                (Some(now), Some(known)) if self.done.written.contains(above) => {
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

    /// What programs find at a path, which is nothing behind a symlink.
    fn shown(&mut self, path: &WorkspacePath) -> Result<Option<Stat>, Failure> {
        let mut found = None;
        for above in Vec::from_iter(path.ancestors()).iter().rev() {
            found = self.shown.stat(above)?.filter(|it| above == path || it.kind == NodeType::Dir);
            if found.is_none() {
                break;
            }
        }
        // Afterwards, so that the result is known to hold nothing that is not imported.
        self.check(path).map(|()| found)
    }

    /// Has the cache describe a path that was just written, and the directories above it.
    fn record(&mut self, path: &WorkspacePath, origin: Origin) {
        for above in Vec::from_iter(path.ancestors()).into_iter().rev() {
            let Ok(now) = self.files.stat(&above) else { continue };
            let now =
                now.map(|it| Stat { mode: self.shown.own_mode(&above).unwrap_or(it.mode), ..it });
            let known = self.cache.get(&above).map(|it| it.stat);
            let is_dir = now.is_some_and(|it| it.kind == NodeType::Dir);
            if !is_dir {
                self.cache.below(&above).into_iter().for_each(|it| self.cache.set(it, None));
            }
            if is_dir
                && known.map(|it| (it.kind, it.identity)) != now.map(|it| (it.kind, it.identity))
                && let Ok(host) = self.files.host(&above)
            {
                // A program may have been faster than the watch.
                self.watch.add_dir(&above, &host);
                let names = fs::read_dir(host).into_iter().flatten().flatten();
                for name in
                    names.flat_map(|it| sandfs_core::Name::new(it.file_name().as_encoded_bytes()))
                {
                    self.dirty.entry(above.join(&name)).or_default();
                }
            }
            let origin = if above == *path { origin } else { Origin::Imported };
            self.cache.set(above.clone(), now.map(|stat| Entry { stat, origin }));
            self.done.written.insert(above);
        }
    }

    /// Runs `work` on the host's path, with its directory open for writing.
    fn in_parent<T>(
        &mut self,
        path: &WorkspacePath,
        work: impl FnOnce(&Path) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let parent = path.parent().unwrap_or_else(WorkspacePath::root);
        self.shown.widen(&parent, 0o700)?;
        let outcome = work(&self.shown.host(path)?);
        self.shown.restore();
        outcome
    }

    fn remove(&mut self, path: &WorkspacePath) -> Result<(), Failure> {
        let Some(stat) = self.shown(path)? else { return Ok(()) };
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

    /// Makes a directory that is missing, and those above it.
    fn make_dir(&mut self, path: &WorkspacePath) -> Result<(), Failure> {
        match self.shown(path)? {
            Some(stat) if stat.kind == NodeType::Dir => return Ok(()),
            Some(_) => return Err(Failure::Changed),
            None => path.parent().map_or(Ok(()), |parent| self.make_dir(&parent))?,
        }
        self.in_parent(path, |host| Ok(fs::create_dir(host)?))?;
        self.record(path, Origin::Imported);
        Ok(())
    }

    fn origin(&self, path: &WorkspacePath) -> Option<Origin> {
        let lower = || (self.lower_version)(path).map(Origin::Written);
        self.cache.get(path).map(|it| it.origin).or_else(lower)
    }

    /// Renames a file, so that a program which has it open goes on writing to the workspace.
    fn rename(&mut self, from: &WorkspacePath, to: &WorkspacePath) -> Result<(), Failure> {
        if self.shown(from)?.is_none() || self.shown(to)?.is_some() {
            return Err(Failure::Changed);
        }
        to.parent().map_or(Ok(()), |parent| self.make_dir(&parent))?;
        let origin = self.origin(from).unwrap_or(Origin::Imported);
        fs::rename(self.shown.host(from)?, self.shown.host(to)?)?;
        self.record(from, Origin::Imported);
        self.record(to, origin);
        Ok(())
    }

    /// Replaces a file's content in place. Returns `false` if the file cannot be opened for that.
    fn overwrite(
        &mut self,
        path: &WorkspacePath,
        before: &Stat,
        attr: &Attr,
    ) -> Result<bool, Failure> {
        // What cannot be read must not cost the directory the version that it has.
        super::wait(self.state.view().nodes().read(attr.ino, 0, 1))?;
        let host = self.shown.host(path)?;
        let Ok(mut file) = File::options().write(true).open(&host) else { return Ok(false) };
        // Programs that open the file now wait, so no write of theirs is lost between the check
        // and the end of this one.
        system::hold_off_openers(&file);
        let now = Stat::from(&file.metadata()?);
        if (before.size, before.mtime) != (now.size, now.mtime) {
            self.dirty.entry(path.clone()).or_default();
            return Err(Failure::Changed);
        }
        let copied = file.set_len(0).map_err(cannot("write it"));
        let copied = copied.and_then(|()| copy_out(self.state.view(), attr.ino, &mut file));
        let done = copied.and_then(|attr| {
            system::set_attributes(&host, &attr).map_err(cannot("set its attributes"))?;
            Ok(attr.version)
        });
        self.record(path, done.as_ref().map_or(Origin::Incomplete, |it| Origin::Written(*it)));
        Ok(done.map(|_| true)?)
    }

    /// Makes `path` another name of a file that is up to date already, if there is one.
    fn link(
        &mut self,
        path: &WorkspacePath,
        update: &Update,
        updates: &Updates,
    ) -> Result<bool, Failure> {
        let is_ready = |other: &&WorkspacePath| {
            *other != path
                && (*other < path
                    || updates.get(other).is_none_or(|it| it.content != ContentChange::Different))
        };
        for other in update.links.iter().filter(is_ready) {
            if self.done.failed.contains_key(other) || !matches!(self.shown(other), Ok(Some(_))) {
                continue;
            }
            let from = self.shown.host(other)?;
            let origin = self.origin(other).unwrap_or(Origin::Imported);
            if self.in_parent(path, |to| Ok(fs::hard_link(from, to)?)).is_ok() {
                self.record(other, origin);
                self.record(path, origin);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn write(
        &mut self,
        path: &WorkspacePath,
        piece: &ManifestEntry,
        content: ContentChange,
        updates: &Updates,
    ) -> Result<(), Failure> {
        let attr = &piece.attr;
        let update = &updates[path];
        let origin = self.origin(path);
        let version =
            if let Some(Origin::Written(version)) = origin { Some(version) } else { None };
        let is_same = |stat: &Stat| match content {
            _ if origin == Some(Origin::Incomplete) => false,
            ContentChange::Unknown if attr.kind == Kind::File => is_current(stat, version, attr),
            content => content != ContentChange::Different,
        };
        let needs_attributes = |stat: &Stat| {
            (stat.mtime != attr.mtime.0 && attr.kind == Kind::File)
                || system::has_other_mode(stat.mode, attr)
        };
        // Most files that are only checked need nothing, whatever programs do to them.
        let known = self.cache.get(path).map(|it| it.stat);
        if known
            .is_some_and(|it| it.kind == NodeType::File && is_same(&it) && !needs_attributes(&it))
        {
            return Ok(());
        }
        match self.shown(path)? {
            Some(stat) if is_same(&stat) => {
                if needs_attributes(&stat) {
                    system::set_attributes(&self.shown.host(path)?, attr)?;
                    self.record(path, origin.unwrap_or(Origin::Imported));
                }
                return Ok(());
            }
            Some(stat) => {
                // A name that the workspace does not know of must keep the old content.
                let has_same_names = stat.links.max(1) == attr.links;
                let is_file = (stat.kind, attr.kind) == (NodeType::File, Kind::File);
                if is_file
                    && has_same_names
                    && !self.is_final
                    && self.overwrite(path, &stat, attr)?
                {
                    let others = update.links.iter().filter(|it| *it != path);
                    for other in others {
                        if self.cache.get(other).is_some_and(|it| it.stat.identity == stat.identity)
                        {
                            self.record(other, Origin::Written(attr.version));
                        }
                    }
                    return Ok(());
                }
                self.remove(path)?;
            }
            None => {}
        }
        path.parent().map_or(Ok(()), |parent| self.make_dir(&parent))?;
        if self.link(path, update, updates)? {
            return Ok(());
        }
        let view = self.state.view();
        let origin = self.in_parent(path, |host| match attr.kind {
            // Without its original the file is made exclusively, and never over a program's own.
            Kind::File => Ok(Origin::Written(
                create_file(view, &ManifestEntry { original: None, ..piece.clone() }, host)?
                    .version,
            )),
            _ => Ok(system::make_special(host, attr, piece.target.as_deref())
                .map(|()| Origin::Imported)?),
        })?;
        self.record(path, origin);
        Ok(())
    }

    /// Gives a directory its mode. Its time is set only if it is new, as programs change that.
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
        system::set_attributes(&self.shown.host(path)?, attr)?;
        self.record(path, Origin::Imported);
        Ok(())
    }

    fn note(&mut self, path: &WorkspacePath, outcome: Result<(), Failure>) {
        self.shown.restore();
        self.files.restore();
        match outcome {
            Ok(()) => {}
            Err(Failure::Other(error))
                if self.check(path).is_ok() && error.kind() != ErrorKind::SourceChanged =>
            {
                let warning = format!("{path} is not up to date: {}", error.problem());
                self.done.failed.insert(path.clone(), warning);
            }
            Err(_) => _ = self.done.changed.insert(path.clone()),
        }
    }

    pub fn run(mut self, updates: &Updates) -> Exported {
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
                self.note(path, outcome);
            }
        }
        let mut reads = Vec::new();
        for (path, update) in updates {
            let Some(piece) = update.after.as_ref().filter(|it| it.attr.kind != Kind::Dir) else {
                continue;
            };
            let content = moved.get(path).copied().unwrap_or(update.content);
            let outcome = self.write(path, piece, content, updates);
            if outcome.is_ok() {
                reads.push((piece.attr.ino, piece.attr.version));
            }
            self.note(path, outcome);
        }
        self.state.note_reads(&reads);
        for (path, update) in updates.iter().rev() {
            if let Some(attr) = after(update).filter(|it| it.kind == Kind::Dir) {
                let outcome = self.finish_dir(path, &attr, update.before);
                self.note(path, outcome);
            }
        }
        self.done
    }
}

/// Removes all that the cache knows and that is unchanged. Returns whether the root could go too,
/// or with `keeps_root` is empty.
pub(super) fn remove_unchanged(root: &Path, cache: &mut StatCache, keeps_root: bool) -> bool {
    let mut access = Access::new(root);
    let dirs = cache.entries.iter().filter(|it| it.1.stat.kind == NodeType::Dir);
    dirs.for_each(|(path, _)| _ = access.widen(path, 0o700));
    let paths = Vec::from_iter(cache.entries.keys().filter(|it| !it.is_root()).cloned());
    for path in paths.into_iter().rev() {
        let Some(known) = cache.get(&path).map(|it| it.stat) else { continue };
        let is_dir = known.kind == NodeType::Dir;
        // Removing one name of a file changes the description of the others.
        let is_same =
            |now: Stat| now.kind == known.kind && (is_dir || now.has_same_content(&known));
        let removed = match access.stat(&path) {
            Ok(Some(now)) if !is_same(now) => continue,
            _ => access.host(&path).and_then(|host| system::remove_node(&host, is_dir)),
        };
        if removed.is_ok() || removed.is_err_and(|cause| is_absent(&cause)) {
            cache.set(path, None);
        }
    }
    let is_empty = fs::read_dir(root).is_ok_and(|mut entries| entries.next().is_none());
    if is_empty && !keeps_root {
        let _ = fs::remove_dir(root);
    }
    is_empty
}
