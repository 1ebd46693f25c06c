//! Finds what programs have changed in a live directory, by comparing it with the stat cache.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ffi::OsString,
    fs, io,
};

use sandfs_core::{Name, ScannedEntry, Timestamp, WorkspacePath};
use sandfs_sources::describe_host;

use super::{
    stat::{Identity, NodeType, Stat},
    stat_cache::{CacheEntry, Origin, StatCache},
    watch::Watch,
};
use crate::{
    mount::live::access::{TreeAccess, is_absent},
    platform::system,
};

/// The paths that may have changed. The flag asks to compare a file's content even if its stat
/// matches.
pub(super) type DirtyPaths = BTreeMap<WorkspacePath, bool>;

/// The differences between a directory and its stat cache.
#[derive(Default)]
pub(super) struct ScanResult {
    /// The current stat of each path that differs, or `None` if it is gone.
    pub stats: BTreeMap<WorkspacePath, Option<Stat>>,
    /// The overlay's directories that were recreated, and so hide what the layers have there.
    opaque: HashSet<WorkspacePath>,
    /// The paths that were examined.
    pub seen: HashSet<WorkspacePath>,
    /// The paths that could not be examined, each with the reason.
    pub failed: BTreeMap<WorkspacePath, String>,
}

/// How far below a directory a scan goes.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Depth {
    /// Only into directories that are new.
    Shallow,
    /// Into all directories.
    Deep,
    /// Like `Deep`, and unchanged nodes are reported too.
    Everything,
}

/// Compares a directory with its stat cache.
pub(super) struct Scanner<'a> {
    pub access: &'a mut TreeAccess,
    pub cache: &'a StatCache,
    pub watch: &'a Watch,
    pub is_overlay: bool,
    /// The paths that events have named.
    pub named: &'a DirtyPaths,
}

impl ScanResult {
    /// Returns whether only the time of a directory differs, which alone is no change.
    pub fn is_trivial(&self, cache: &StatCache, path: &WorkspacePath) -> bool {
        let now = self.stats.get(path).copied().flatten().filter(|it| it.kind == NodeType::Dir);
        now.zip(cache.get(path)).is_some_and(|(now, known)| now.matches(&known.stat))
    }

    /// Returns how many nodes of the stat cache have gone.
    pub fn deletions(&self) -> usize {
        self.stats.values().filter(|it| it.is_none()).count()
    }

    /// Returns the renames that inode numbers reveal, each as the old and the new path.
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
            // Without a creation time, the inode number may have been reused for another file.
            let is_same = now.identity.1 != 0 || (old.size, old.mtime) == (now.size, now.mtime);
            is_same.then(|| ((*from).clone(), path.clone()))
        };
        self.stats.iter().filter_map(renamed).collect()
    }

    /// Returns the cache entry for a node that was imported by a scan which started at `began`.
    pub fn entry(stat: Stat, began: Timestamp) -> CacheEntry {
        CacheEntry {
            stat,
            origin: if stat.is_racy(began) { Origin::Racy } else { Origin::Imported },
        }
    }
}

impl Scanner<'_> {
    /// Examines the whole tree, and watches each directory in it.
    pub fn everything(&mut self) -> ScanResult {
        let mut found = ScanResult::default();
        self.examine(&mut found, WorkspacePath::root(), Depth::Deep, false);
        found
    }

    /// Examines the dirty paths, the directories above them, and everything in new directories.
    pub fn changed(&mut self) -> ScanResult {
        let dirty = self.named;
        let mut found = ScanResult::default();
        let mut names = HashMap::new();
        let mut paths = BTreeSet::new();
        for path in dirty.keys() {
            for above in path.ancestors() {
                if !paths.insert(above) {
                    break;
                }
            }
        }
        for path in paths {
            let is_forced = dirty.get(&path) == Some(&true);
            let is_not_dir = |dir: WorkspacePath| match found.stats.get(&dir) {
                Some(now) => now.is_none_or(|it| it.kind != NodeType::Dir),
                None => self.cache.get(&dir).is_none_or(|it| it.stat.kind != NodeType::Dir),
            };
            // No path is followed through what is no longer a directory.
            if path.ancestors().skip(1).any(is_not_dir)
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
        self.examine_hard_links(&mut found);
        found
    }

    /// Returns whether the last name of `path` is spelled as in its directory's listing. The disks
    /// of macOS and Windows find a file by any spelling. `names` caches the listings.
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
            let Ok(entries) = self.access.host_path(&dir).and_then(fs::read_dir) else {
                return true;
            };
            names.insert(dir.clone(), entries.flatten().map(|it| it.file_name()).collect());
        }
        names[&dir].contains(&*sandfs_core::os_str(name.as_bytes()))
    }

    /// Examines the other hard links of changed files. A write through one name causes no event for
    /// the others.
    fn examine_hard_links(&mut self, found: &mut ScanResult) {
        let files = found.stats.values().flatten().filter(|it| it.kind == NodeType::File);
        let linked: HashSet<_> = files.filter(|it| it.links > 1).map(|it| it.identity).collect();
        if linked.is_empty() {
            return;
        }
        for (path, _) in self.cache.entries.iter().filter(|it| linked.contains(&it.1.stat.identity))
        {
            if !found.stats.contains_key(path) {
                self.examine(found, path.clone(), Depth::Shallow, true);
            }
        }
    }

    /// Records that a path and everything under it have gone.
    fn note_gone(&self, found: &mut ScanResult, path: &WorkspacePath) {
        found.stats.extend(self.cache.get(path).map(|_| (path.clone(), None)));
        found.stats.extend(self.cache.below(path).into_iter().map(|path| (path, None)));
    }

    /// Examines `top`, and what is under it as far as `depth` says. With `is_forced`, a file is
    /// reported even if its stat matches.
    fn examine(
        &mut self,
        found: &mut ScanResult,
        top: WorkspacePath,
        depth: Depth,
        is_forced: bool,
    ) {
        let mut pending = vec![(top, depth)];
        while let Some((path, depth)) = pending.pop() {
            let outcome = self.examine_one(found, &path, depth, is_forced, &mut pending);
            if let Err(cause) = outcome {
                found.failed.insert(path.clone(), format!("{path}: cannot read it: {cause}"));
            }
            found.seen.insert(path);
        }
    }

    /// Examines one node, and adds the children that must be examined too to `pending`.
    fn examine_one(
        &mut self,
        found: &mut ScanResult,
        path: &WorkspacePath,
        mut depth: Depth,
        is_forced: bool,
        pending: &mut Vec<(WorkspacePath, Depth)>,
    ) -> io::Result<()> {
        let known = self.cache.get(path);
        let Some(now) = self.access.stat(path)? else {
            self.note_gone(found, path);
            return Ok(());
        };
        let was_dir = known.is_some_and(|it| it.stat.kind == NodeType::Dir);
        if now.kind != NodeType::Dir {
            let is_trusted = |it: &CacheEntry| match it.origin {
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
        // Without inode numbers, a directory with an event of its own may have been replaced. A
        // directory whose mode changed may not have been readable before.
        let may_be_new = (now.identity.0 == 0 && self.named.contains_key(path) && !is_same)
            || known.is_some_and(|it| it.stat.mode != now.mode);
        if !is_new && !may_be_new && depth == Depth::Shallow {
            return Ok(());
        }
        if now.mode & 0o500 != 0o500 {
            self.access.widen(path, 0o500)?;
        }
        let host = self.access.host_path(path)?;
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
        pending.extend(present.into_iter().map(|child| (child, depth)));
        Ok(())
    }

    /// Describes the changes in `found` for the core to import. `may_adopt` says which files the
    /// store can keep without copying them. A node that has gone since the scan is skipped, and its
    /// event makes the next scan examine it.
    pub fn changes(
        &mut self,
        found: &mut ScanResult,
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
            let host = self.access.host_path(path)?;
            let mut meta = describe_host(&host)?;
            meta.owner = meta.owner.filter(|owner| *owner != system::owner());
            meta.mode = self.access.original_mode(path).unwrap_or(meta.mode);
            let identity = (is_file && stat.links > 1).then_some(stat.identity.0);
            // A file with a hard link outside the directory, as in a package manager's cache, may
            // still be written through that link.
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
                Ok(scanned) => return changes.insert(path.clone(), scanned).is_none(),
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
