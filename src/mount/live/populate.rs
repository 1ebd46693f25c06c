//! Writes a workspace's files into a new folder that nothing else uses yet, in parallel.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use sandfs_core::{
    Attr, Baseline, Error, ErrorKind, Ino, Kind, ManifestEntry, Progress, Result, Workspace,
    WorkspacePath, is_all_zero, os_str,
};
use tokio::runtime::Handle;

use super::{
    stat::Stat,
    stat_cache::{CacheEntry, Origin},
};
use crate::{
    mount::live::access::TreeAccess,
    platform::{cannot, system},
};

/// How many bytes are copied at a time.
const CHUNK: u64 = 1 << 20;
/// How many threads read from a remote source. It is enough to hide the latency.
const REMOTE_THREADS: usize = 16;
/// How often a file is copied before giving up, if its source keeps changing.
const ATTEMPTS: usize = 3;

/// What to write at each path, including all directories above it. `None` is a whiteout.
pub(super) type EntryMap = BTreeMap<WorkspacePath, Option<ManifestEntry>>;

/// What a folder is written for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose<'a> {
    /// A copy, whose files programs write to.
    Copy,
    /// A layer, whose files nothing writes to. It can therefore hard-link git's objects from the
    /// repository copies, which are in this folder.
    Layer(&'a Path),
}

/// What [`populate`] wrote.
#[derive(Default)]
pub(crate) struct Populated {
    pub(super) entries: BTreeMap<WorkspacePath, CacheEntry>,
    /// The paths that were left out, each with a warning.
    pub(super) failed: BTreeMap<WorkspacePath, String>,
    /// The approximate disk space that the files take.
    pub(super) bytes: u64,
}

impl Populated {
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.failed.values().cloned()
    }
}

/// Copies a file of the workspace into an empty file, and leaves holes where it has only zeros.
/// Returns the attributes of the version that it copied.
pub(super) fn copy_out(view: &Workspace, ino: Ino, file: &mut File) -> Result<Attr> {
    let nodes = view.nodes();
    let mut copy = |range: Range<u64>| {
        let read = nodes.read(ino, range.start, range.end - range.start);
        let (bytes, attr) = super::block_on(read)?;
        if !is_all_zero(&bytes) {
            let position = file.seek(SeekFrom::Start(range.start));
            position.and_then(|_| file.write_all(&bytes)).map_err(cannot("write it"))?;
        }
        Ok::<_, Error>((bytes.len() as u64, attr))
    };
    // Most files end within their first chunk, and are not worth a search for holes.
    let (len, attr) = copy(0..CHUNK)?;
    let mut size = len;
    if len == CHUNK && (len < attr.size || attr.is_unsized) {
        let (data, sized) = super::block_on(nodes.data_ranges(ino))?;
        let check = |now: Attr| match now.version == attr.version {
            true => Ok(()),
            false => Err(Error::from(ErrorKind::SourceChanged)),
        };
        check(sized)?;
        for range in data.within(CHUNK..sized.size).chunks(CHUNK) {
            check(copy(range)?.1)?;
        }
        size = sized.size;
    }
    if file.stream_position().map_err(cannot("write it"))? < size {
        file.set_len(size).map_err(cannot("write it"))?;
    }
    Ok(Attr { size, is_unsized: false, ..attr })
}

/// Returns the host file that an entry follows, if it follows one.
pub(super) fn host_original(entry: &ManifestEntry) -> Option<PathBuf> {
    Some(PathBuf::from(&*os_str(&entry.original.as_ref()?.0))).filter(|it| it.is_absolute())
}

/// Copies an entry's host file with the system's own call, which makes a reflink where the disk
/// can. Returns whether `to` now has the version that the entry describes.
fn clone_original(entry: &ManifestEntry, to: &Path) -> bool {
    let Some((from, meta)) = host_original(entry).zip(entry.original.as_ref().map(|it| &it.1))
    else {
        return false;
    };
    // The system's copy fills holes.
    if meta.size > CHUNK && Stat::of(&from).is_ok_and(|it| it.is_sparse) {
        return false;
    }
    let is_same =
        || sandfs_sources::describe_host(&from).is_ok_and(|now| now.version == meta.version);
    let is_done = fs::copy(&from, to).is_ok() && is_same();
    if !is_done {
        let _ = fs::remove_file(to);
    }
    is_done
}

/// Creates a file at a path that is free, and returns the attributes that it was given.
pub(super) fn create_file(view: &Workspace, entry: &ManifestEntry, to: &Path) -> Result<Attr> {
    // On a case-insensitive disk, another spelling of this name may exist already.
    if !cfg!(target_os = "linux") && to.symlink_metadata().is_ok() {
        return Err(cannot("write it")(io::ErrorKind::AlreadyExists));
    }
    let mut attr = entry.attr;
    if !clone_original(entry, to) {
        let mut attempts = 1;
        attr = loop {
            let mut file = File::create_new(to).map_err(cannot("write it"))?;
            match copy_out(view, attr.ino, &mut file) {
                Ok(attr) => break attr,
                Err(error) => {
                    drop(file);
                    let _ = fs::remove_file(to);
                    if error.kind() != ErrorKind::SourceChanged || attempts == ATTEMPTS {
                        return Err(error);
                    }
                }
            }
            attempts += 1;
        };
    }
    system::set_attributes(to, &attr).map_err(cannot("set its attributes"))?;
    Ok(attr)
}

/// Hard-links one of git's objects into a layer. Returns whether the entry is such an object and
/// was linked.
fn link_object(entry: &ManifestEntry, to: &Path, purpose: Purpose<'_>) -> bool {
    let Purpose::Layer(repository_copies) = purpose else { return false };
    let Some((from, meta)) = host_original(entry).zip(entry.original.as_ref().map(|it| &it.1))
    else {
        return false;
    };
    // The link shares its attributes with the user's own file, so they must be right already.
    let is_object =
        meta.mode & 0o222 == 0 && (meta.mode, meta.owner) == (entry.attr.mode, entry.attr.owner);
    is_object && from.starts_with(repository_copies) && fs::hard_link(from, to).is_ok()
}

/// A file's path and entry, with the result of writing it.
type Written<'a> = (&'a WorkspacePath, &'a ManifestEntry, Result<CacheEntry>);

/// Returns whether an error ends the writing of all files. A published workspace is written whole
/// or not at all, since its files never change or go missing.
fn is_fatal(error: &Error) -> bool {
    error.kind() == ErrorKind::NoSpace || sandfs_sources::is_remote_failure(error)
}

/// Writes `files` into `dir` on several threads. It stops early after a [fatal](is_fatal) error.
fn write_files<'a>(
    view: &Workspace,
    dir: &Path,
    files: &[(&'a WorkspacePath, &'a ManifestEntry)],
    purpose: Purpose<'_>,
    progress: &Progress,
) -> Vec<Written<'a>> {
    let is_local = files.iter().all(|it| host_original(it.1).is_some() || it.1.attr.used == 0);
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    // Threads that create files in one directory wait for each other, so each takes a batch of
    // neighbouring files.
    let (threads, batch) = match is_local {
        true => (cores.min(REMOTE_THREADS), 64),
        false => (REMOTE_THREADS, (files.len() / (8 * REMOTE_THREADS)).clamp(1, 64)),
    };
    let batches = Vec::from_iter(files.chunks(batch));
    let next = AtomicUsize::new(0);
    let runtime = Handle::current();
    let work = || {
        let _context = runtime.enter();
        let mut written = Vec::new();
        while let Some(batch) = batches.get(next.fetch_add(1, Relaxed)) {
            let mut access = TreeAccess::new(dir);
            for &(path, entry) in *batch {
                let outcome = access.host_path(path).map_err(cannot("write it")).and_then(|to| {
                    let is_linked = entry.attr.links == 1 && link_object(entry, &to, purpose);
                    let attr = if is_linked { entry.attr } else { create_file(view, entry, &to)? };
                    let stat = Stat::of(&to).map_err(cannot("write it"))?;
                    Ok(CacheEntry { stat, origin: Origin::Written(attr.version) })
                });
                let has_failed = outcome.as_ref().is_err_and(is_fatal);
                progress.advance(entry.attr.size);
                written.push((path, entry, outcome));
                if has_failed {
                    next.store(batches.len(), Relaxed);
                    break;
                }
            }
        }
        written
    };
    std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let others = Vec::from_iter((1..threads.min(batches.len())).filter_map(spawn));
        let mut written = work();
        for thread in others {
            written.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        written
    })
}

impl Populated {
    /// Records the result of writing one path in `dir`. Fails only for a [fatal](is_fatal) error.
    fn add(&mut self, dir: &Path, path: &WorkspacePath, outcome: Result<CacheEntry>) -> Result<()> {
        match outcome {
            Ok(cached) => {
                let sparse = cached.stat.is_sparse.then(|| fs::metadata(path.under(dir)?));
                self.bytes += match sparse {
                    Some(Ok(meta)) => system::allocated(&meta),
                    _ => cached.stat.size.next_multiple_of(4096),
                };
                self.entries.insert(path.clone(), cached);
            }
            Err(error) if is_fatal(&error) => return Err(error.at(path)),
            Err(error) => {
                let warning = format!("{path} is left out: {}", error.problem());
                self.failed.insert(path.clone(), warning);
            }
        }
        Ok(())
    }
}

/// Writes `entries` of `state` into the empty folder `dir`. It fails only if the disk is full or a
/// remote cannot be read. Any other path that cannot be read or written is left out, and in a layer
/// such a file is hidden. Blocks.
pub(super) fn populate(
    state: &Baseline,
    dir: &Path,
    entries: &EntryMap,
    purpose: Purpose<'_>,
    progress: &Progress,
) -> Result<Populated> {
    let mut populated = Populated::default();
    let mut access = TreeAccess::new(dir);
    let mut make = |path: &WorkspacePath, work: &dyn Fn(&Path) -> io::Result<()>| {
        let made =
            access.host_path(path).and_then(|host| work(&host).and_then(|()| Stat::of(&host)));
        Ok::<_, Error>(CacheEntry {
            stat: made.map_err(cannot("write it"))?,
            origin: Origin::Imported,
        })
    };
    let mut files = Vec::new();
    let mut links = Vec::new();
    let mut first_names = HashMap::new();
    for (path, entry) in entries.iter().filter(|it| !it.0.is_root()) {
        let outcome = match entry {
            None => make(path, &system::make_whiteout),
            Some(entry) if entry.attr.kind == Kind::Dir => make(path, &|it| fs::create_dir(it)),
            Some(entry) if entry.attr.kind == Kind::File => {
                let is_linked = entry.attr.links > 1;
                let first = if is_linked {
                    *first_names.entry(entry.attr.ino).or_insert(path)
                } else {
                    path
                };
                if first == path {
                    progress.expect(files.push_mut((path, entry)).1.attr.size);
                } else {
                    links.push((first, path));
                }
                continue;
            }
            Some(it) => {
                make(path, &|host| system::make_special(host, &it.attr, it.target.as_deref()))
            }
        };
        populated.add(dir, path, outcome)?;
    }
    let mut reads = Vec::new();
    for (path, entry, outcome) in write_files(state.view(), dir, &files, purpose, progress) {
        match &outcome {
            Ok(CacheEntry { origin: Origin::Written(version), .. }) => {
                reads.push((entry.attr.ino, *version));
            }
            Ok(_) => {}
            Err(error) => {
                if purpose != Purpose::Copy {
                    let _ = make(path, &system::make_whiteout);
                }
                // A file that follows its source disappears when the source's file does. That needs
                // no warning.
                if error.kind() == ErrorKind::SourceChanged
                    && host_original(entry).is_some_and(|it| !it.is_file())
                {
                    continue;
                }
            }
        }
        populated.add(dir, path, outcome)?;
    }
    state.note_reads(&reads);
    for (first, path) in &links {
        let outcome = make(path, &|to| fs::hard_link(first.under(dir)?, to));
        let origin = populated.entries.get(*first).map_or(Origin::Imported, |it| it.origin);
        populated.add(dir, path, outcome.map(|cached| CacheEntry { origin, ..cached }))?;
    }
    // Each new hard link has changed the file's link count and ctime.
    for path in links.iter().flat_map(|(first, path)| [*first, *path]) {
        if let Some((cached, now)) =
            populated.entries.get_mut(path).zip(make(path, &|_| Ok(())).ok())
        {
            cached.stat = now.stat;
        }
    }
    let dirs = entries.iter().rev().filter_map(|(path, it)| Some((path, &it.as_ref()?.attr)));
    for (path, attr) in dirs.filter(|it| it.1.kind == Kind::Dir) {
        if let Ok(cached) = make(path, &|host| system::set_attributes(host, attr)) {
            populated.entries.insert(path.clone(), cached);
        }
    }
    Ok(populated)
}
