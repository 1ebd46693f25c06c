//! Finds what programs have changed in a live directory, by comparing it with the stat cache.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ffi::OsString,
    fs, io,
};

use sandfs_core::{Name, ScannedEntry, Timestamp, WorkspacePath};
use sandfs_sources::describe_host;

use super::{
    stats::{Entry, Identity, NodeType, Origin, Stat, StatCache},
    watch::Watch,
};
use crate::{
    mount::live::access::{Access, is_absent},
    platform::system,
};

/// The paths to look at, each with whether its content must be compared even if it looks the same.
pub(super) type Dirty = BTreeMap<WorkspacePath, bool>;

#[derive(Default)]
pub(super) struct Found {
    /// Each path that differs, as it is now.
    pub stats: BTreeMap<WorkspacePath, Option<Stat>>,
    /// The overlay's directories that were made anew, and hide all that the layers have there.
    opaque: HashSet<WorkspacePath>,
    /// The paths that were looked at.
    pub seen: HashSet<WorkspacePath>,
    /// What could not be looked at, and why.
    pub failed: BTreeMap<WorkspacePath, String>,
}

/// How far below a directory a scan goes.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Depth {
    /// Only into directories that are new.
    Shallow,
    Deep,
    /// Like `Deep`, and unchanged nodes are reported too.
    Everything,
}

pub(super) struct Scanner<'a> {
    pub access: &'a mut Access,
    pub cache: &'a StatCache,
    pub watch: &'a Watch,
    pub is_overlay: bool,
    /// The paths that events have named.
    pub named: &'a Dirty,
}

impl Found {
    /// Whether only the time of a directory differs, which alone is no change.
    pub fn is_trivial(&self, cache: &StatCache, path: &WorkspacePath) -> bool {
        let now = self.stats.get(path).copied().flatten().filter(|it| it.kind == NodeType::Dir);
        now.zip(cache.get(path)).is_some_and(|(now, known)| now.matches(&known.stat))
    }

    /// How many of the nodes that the cache knows have gone.
    pub fn deletions(&self) -> usize {
        self.stats.values().filter(|it| it.is_none()).count()
    }

    /// The renames that inodes show, from the old path to the new.
    pub fn renames(&self, cache: &StatCache) -> Vec<(WorkspacePath, WorkspacePath)> {
        let exists = |stat: &Stat| stat.kind != NodeType::Whiteout;
        let known = |path| cache.get(path).map(|it| it.stat).filter(exists);
        let gone = self.stats.iter().filter(|(_, now)| !now.as_ref().is_some_and(exists));
        let gone: HashMap<Identity, _> = gone
            .filter_map(|(path, _)| known(path).map(|old| (old.identity, (path, old))))
            .collect();
        let renamed = |(path, now): (&WorkspacePath, &Option<Stat>)| {
            let now = now.filter(|it| exists(it) && it.identity.0 != 0)?;
            let (from, old) = gone.get(&now.identity)?;
            // With no time of birth, the number may have been used again.
            let is_same = now.identity.1 != 0 || (old.size, old.mtime) == (now.size, now.mtime);
            is_same.then(|| ((*from).clone(), path.clone()))
        };
        self.stats.iter().filter_map(renamed).collect()
    }

    /// The cache's entry for a node that was imported by a scan that began at `began`.
    pub fn entry(stat: Stat, began: Timestamp) -> Entry {
        Entry { stat, origin: if stat.is_racy(began) { Origin::Racy } else { Origin::Imported } }
    }
}

impl Scanner<'_> {
    /// Looks at the whole directory, and watches all of it.
    pub fn everything(&mut self) -> Found {
        let mut found = Found::default();
        self.examine(&mut found, WorkspacePath::root(), Depth::Deep, false);
        found
    }

    /// Looks at the named paths, at the directories above them, and at all that is in new
    /// directories.
    pub fn changed(&mut self) -> Found {
        let dirty = self.named;
        let mut found = Found::default();
        let mut names = HashMap::new();
        let mut paths = BTreeSet::new();
        dirty.keys().for_each(|path| _ = path.ancestors().all(|above| paths.insert(above)));
        for path in paths {
            let is_forced = dirty.get(&path) == Some(&true);
            let is_settled = |dir: WorkspacePath| match found.stats.get(&dir) {
                Some(now) => now.is_none_or(|it| it.kind != NodeType::Dir),
                None => self.cache.get(&dir).is_none_or(|it| it.stat.kind != NodeType::Dir),
            };
            // No path is followed through what is no longer a directory.
            if path.ancestors().skip(1).any(is_settled)
                || (found.seen.contains(&path) && !is_forced)
            {
                continue;
            }
            if self.has_exact_name(&path, &mut names) {
                self.examine(&mut found, path, Depth::Shallow, is_forced);
            } else {
                self.note_gone(&mut found, &path);
            }
        }
        self.add_other_names(&mut found);
        found
    }

    /// The disks of macOS and Windows find a file by any spelling of its name.
    fn has_exact_name(
        &mut self,
        path: &WorkspacePath,
        names: &mut HashMap<WorkspacePath, HashSet<OsString>>,
    ) -> bool {
        let Some((dir, name)) = path.parent().zip(path.name()) else { return true };
        if cfg!(target_os = "linux") {
            return true;
        }
        if !names.contains_key(&dir) {
            let Ok(entries) = self.access.host(&dir).and_then(fs::read_dir) else { return true };
            names.insert(dir.clone(), entries.flatten().map(|it| it.file_name()).collect());
        }
        names[&dir].contains(&*sandfs_core::os_str(name.as_bytes()))
    }

    /// A write through one name of a file causes no event for its others.
    fn add_other_names(&mut self, found: &mut Found) {
        let files = found.stats.values().flatten().filter(|it| it.kind == NodeType::File);
        let linked: HashSet<_> = files.filter(|it| it.links > 1).map(|it| it.identity).collect();
        let entries = self.cache.entries.iter().take_while(|_| !linked.is_empty());
        for (path, _) in entries.filter(|it| linked.contains(&it.1.stat.identity)) {
            if !found.stats.contains_key(path) {
                self.examine(found, path.clone(), Depth::Shallow, true);
            }
        }
    }

    fn note_gone(&self, found: &mut Found, path: &WorkspacePath) {
        found.stats.extend(self.cache.get(path).map(|_| (path.clone(), None)));
        found.stats.extend(self.cache.below(path).into_iter().map(|path| (path, None)));
    }

    fn examine(&mut self, found: &mut Found, top: WorkspacePath, depth: Depth, is_forced: bool) {
        let mut ahead = vec![(top, depth)];
        while let Some((path, depth)) = ahead.pop() {
            let outcome = self.examine_one(found, &path, depth, is_forced, &mut ahead);
            if let Err(cause) = outcome {
                found.failed.insert(path.clone(), format!("{path}: cannot read it: {cause}"));
            }
            found.seen.insert(path);
        }
    }

    fn examine_one(
        &mut self,
        found: &mut Found,
        path: &WorkspacePath,
        mut depth: Depth,
        is_forced: bool,
        ahead: &mut Vec<(WorkspacePath, Depth)>,
    ) -> io::Result<()> {
        let known = self.cache.get(path);
        let Some(now) = self.access.stat(path)? else {
            self.note_gone(found, path);
            return Ok(());
        };
        let was_dir = known.is_some_and(|it| it.stat.kind == NodeType::Dir);
        if now.kind != NodeType::Dir {
            let is_trusted = |it: &Entry| match it.origin {
                Origin::Incomplete => true,
                Origin::Racy => false,
                _ => depth != Depth::Everything && !(is_forced && now.kind == NodeType::File),
            };
            if was_dir {
                self.note_gone(found, path);
            }
            if !known.is_some_and(|it| it.stat.matches(&now) && is_trusted(it)) {
                found.stats.insert(path.clone(), Some(now));
            }
            return Ok(());
        }
        let is_new = !was_dir || known.is_some_and(|it| it.stat.identity != now.identity);
        let is_same = known.is_some_and(|it| it.stat.matches(&now) && it.stat.mtime == now.mtime);
        if !is_same || depth == Depth::Everything {
            found.stats.insert(path.clone(), Some(now));
        }
        // Without inode numbers, a directory with an event of its own may be another one. One whose
        // mode changed may not have been readable before.
        let may_be_new = (now.identity.0 == 0 && self.named.contains_key(path) && !is_same)
            || known.is_some_and(|it| it.stat.mode != now.mode);
        if !is_new && !may_be_new && depth == Depth::Shallow {
            return Ok(());
        }
        if now.mode & 0o500 != 0o500 {
            self.access.widen(path, 0o500)?;
        }
        let host = self.access.host(path)?;
        if is_new && self.is_overlay && system::is_opaque(&host) {
            found.opaque.insert(path.clone());
            depth = Depth::Everything;
        }
        self.watch.add_dir(path, &host);
        let entries = match fs::read_dir(&host) {
            Err(cause) if is_absent(&cause) => return Ok(()),
            entries => entries?,
        };
        let mut present = HashSet::new();
        for entry in entries {
            let name = Name::new(entry?.file_name().as_encoded_bytes());
            present.insert(path.join(&name.map_err(io::Error::other)?));
        }
        for child in self.cache.children(path).into_iter().filter(|it| !present.contains(it)) {
            self.note_gone(found, &child);
        }
        let depth = if depth == Depth::Shallow { Depth::Deep } else { depth };
        ahead.extend(present.into_iter().map(|child| (child, depth)));
        Ok(())
    }

    /// What the core imports for `found`. `may_adopt` says which files the store can keep as they
    /// are. A node that has changed since is left out, and its event has it looked at again.
    pub fn changes(
        &mut self,
        found: &mut Found,
        may_adopt: impl Fn(&WorkspacePath) -> bool,
    ) -> BTreeMap<WorkspacePath, Option<ScannedEntry>> {
        let mut names = HashMap::<Identity, u32>::new();
        for stat in found.stats.values().flatten().filter(|it| it.links > 1) {
            *names.entry(stat.identity).or_default() += 1;
        }
        let mut changes = BTreeMap::new();
        let opaque = &found.opaque;
        let mut describe = |path: &WorkspacePath, stat: &Stat| {
            let is_file = stat.kind == NodeType::File;
            let is_widened = is_file && stat.mode & 0o400 == 0 && self.access.widen(path, 0o400)?;
            let host = self.access.host(path)?;
            let mut meta = describe_host(&host)?;
            meta.owner = meta.owner.filter(|owner| *owner != system::owner());
            meta.mode = self.access.own_mode(path).unwrap_or(meta.mode);
            let identity = (is_file && stat.links > 1).then_some(stat.identity.0);
            // A file with a name outside, as in a package manager's cache, may be written through that.
            let has_all_names = identity.is_none() || names[&stat.identity] == stat.links;
            let is_large = is_file && stat.size >= 1 << 20 && !stat.is_sparse;
            let is_final = is_large && has_all_names && !is_widened && may_adopt(path);
            io::Result::Ok(ScannedEntry {
                meta,
                host,
                identity,
                is_final,
                is_whole: opaque.contains(path),
            })
        };
        found.stats.retain(|path, stat| {
            let shown = stat.as_ref().filter(|it| it.kind != NodeType::Whiteout);
            match shown.map(|stat| describe(path, stat)).transpose() {
                Ok(left) => return changes.insert(path.clone(), left).is_none(),
                Err(cause) if is_absent(&cause) => {}
                Err(cause) => {
                    found.failed.insert(path.clone(), format!("{path}: cannot read it: {cause}"));
                }
            }
            false
        });
        changes
    }
}
