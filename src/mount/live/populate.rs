//! Writes a workspace's files into a new folder that nothing else uses yet, in parallel.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use sandfs_core::{
    Attr, Baseline, Error, ErrorKind, Ino, Kind, ManifestEntry, Progress, Result, Workspace,
    WorkspacePath, os_str,
};
use tokio::runtime::Handle;

use super::stats::{Entry, Origin, Stat};
use crate::{
    mount::live::access::Access,
    platform::{cannot, system},
};

const CHUNK: u64 = 1 << 20;
/// How many threads read from a remote source. It is enough to hide the latency.
const REMOTE_THREADS: usize = 16;
/// How often a file is copied again because its source changed meanwhile.
const ATTEMPTS: usize = 3;

/// What to write at each path, with all directories above it. `None` is a whiteout.
pub(super) type Pieces = BTreeMap<WorkspacePath, Option<ManifestEntry>>;

/// What a folder is written for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose<'a> {
    /// Programs write to its files.
    Copy,
    /// Nothing writes to its files. It can therefore share git's objects with the snapshots of work
    /// trees, which are in this folder.
    Layer(&'a Path),
}

/// What was written.
#[derive(Default)]
pub(crate) struct Populated {
    pub(super) entries: BTreeMap<WorkspacePath, Entry>,
    /// The paths that were left out, each with a warning.
    pub(super) failed: BTreeMap<WorkspacePath, String>,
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
    let mut offset = 0;
    let mut first = None::<Attr>;
    loop {
        let (bytes, attr) = super::wait(view.nodes().read(ino, offset, CHUNK))?;
        if first.get_or_insert(attr).version != attr.version {
            return Err(ErrorKind::SourceChanged.into());
        }
        let is_hole = bytes.iter().all(|&byte| byte == 0);
        if !is_hole {
            let written = file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(&bytes));
            written.map_err(cannot("write it"))?;
        }
        offset += bytes.len() as u64;
        if (bytes.len() as u64) < CHUNK || (offset >= attr.size && !attr.is_unsized) {
            if is_hole {
                file.set_len(offset).map_err(cannot("write it"))?;
            }
            return Ok(attr);
        }
    }
}

/// The file of this machine that a piece follows.
pub(super) fn host_original(piece: &ManifestEntry) -> Option<PathBuf> {
    Some(PathBuf::from(&*os_str(&piece.original.as_ref()?.0))).filter(|it| it.is_absolute())
}

/// Copies with the system's own call, which shares blocks where the disk can. Returns whether `to`
/// now has the version that the piece describes.
fn clone_original(piece: &ManifestEntry, to: &Path) -> bool {
    let Some((from, meta)) = host_original(piece).zip(piece.original.as_ref().map(|it| &it.1))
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

/// Makes a file at a path that is free, and returns the attributes that it was given.
pub(super) fn create_file(view: &Workspace, piece: &ManifestEntry, to: &Path) -> Result<Attr> {
    // On a case-insensitive disk, another spelling of this name may exist already.
    if !cfg!(target_os = "linux") && to.symlink_metadata().is_ok() {
        return Err(cannot("write it")(io::ErrorKind::AlreadyExists));
    }
    let mut attr = piece.attr;
    if !clone_original(piece, to) {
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

/// Hard-links one of git's objects into a layer. Returns whether the piece is one, and was linked.
fn link_object(piece: &ManifestEntry, to: &Path, purpose: Purpose<'_>) -> bool {
    let Purpose::Layer(snapshots) = purpose else { return false };
    let Some((from, meta)) = host_original(piece).zip(piece.original.as_ref().map(|it| &it.1))
    else {
        return false;
    };
    // The link has the attributes of the user's own file, and setting them would change that file.
    let is_object =
        meta.mode & 0o222 == 0 && (meta.mode, meta.owner) == (piece.attr.mode, piece.attr.owner);
    is_object && from.starts_with(snapshots) && fs::hard_link(from, to).is_ok()
}

type Written<'a> = (&'a WorkspacePath, &'a ManifestEntry, Result<Entry>);

fn write_files<'a>(
    view: &Workspace,
    dir: &Path,
    files: &[(&'a WorkspacePath, &'a ManifestEntry)],
    purpose: Purpose<'_>,
    progress: &Progress,
) -> Vec<Written<'a>> {
    let is_local = files.iter().all(|it| host_original(it.1).is_some() || it.1.attr.used == 0);
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    // Threads that make files in one directory wait for each other, so each takes a run of them.
    let (threads, run) = match is_local {
        true => (cores.min(REMOTE_THREADS), 64),
        false => (REMOTE_THREADS, (files.len() / (8 * REMOTE_THREADS)).clamp(1, 64)),
    };
    let runs = Vec::from_iter(files.chunks(run));
    let next = AtomicUsize::new(0);
    let runtime = Handle::current();
    let work = || {
        let _context = runtime.enter();
        let mut written = Vec::new();
        while let Some(run) = runs.get(next.fetch_add(1, Relaxed)) {
            let mut access = Access::new(dir);
            for &(path, piece) in *run {
                let outcome = access.host(path).map_err(cannot("write it")).and_then(|to| {
                    let is_linked = piece.attr.links == 1 && link_object(piece, &to, purpose);
                    let attr = if is_linked { piece.attr } else { create_file(view, piece, &to)? };
                    let stat = Stat::of(&to).map_err(cannot("write it"))?;
                    Ok(Entry { stat, origin: Origin::Written(attr.version) })
                });
                if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NoSpace) {
                    next.store(runs.len(), Relaxed);
                }
                progress.advance(piece.attr.size);
                written.push((path, piece, outcome));
            }
        }
        written
    };
    std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let others = Vec::from_iter((1..threads.min(runs.len())).filter_map(spawn));
        let mut written = work();
        for thread in others {
            written.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        written
    })
}

impl Populated {
    fn add(&mut self, path: &WorkspacePath, outcome: Result<Entry>) -> Result<()> {
        match outcome {
            Ok(entry) => {
                self.bytes += entry.stat.size.next_multiple_of(4096);
                self.entries.insert(path.clone(), entry);
            }
            Err(error) if error.kind() == ErrorKind::NoSpace => return Err(error.at(path)),
            Err(error) => {
                let warning = format!("{path} is left out: {}", error.problem());
                self.failed.insert(path.clone(), warning);
            }
        }
        Ok(())
    }
}

/// Writes `pieces` of `state` into `dir`, which is empty. Only a full disk fails it: any other path
/// that cannot be read or written is left out, and in a layer hidden. Blocks.
pub(super) fn populate(
    state: &Baseline,
    dir: &Path,
    pieces: &Pieces,
    purpose: Purpose<'_>,
    progress: &Progress,
) -> Result<Populated> {
    let mut done = Populated::default();
    let mut access = Access::new(dir);
    let mut make = |path: &WorkspacePath, work: &dyn Fn(&Path) -> io::Result<()>| {
        let made = access.host(path).and_then(|host| work(&host).and_then(|()| Stat::of(&host)));
        Ok::<_, Error>(Entry { stat: made.map_err(cannot("write it"))?, origin: Origin::Imported })
    };
    let (mut files, mut links, mut firsts) = (Vec::new(), Vec::new(), HashMap::new());
    for (path, piece) in pieces.iter().filter(|it| !it.0.is_root()) {
        let outcome = match piece {
            None => make(path, &system::make_whiteout),
            Some(piece) if piece.attr.kind == Kind::Dir => make(path, &|it| fs::create_dir(it)),
            Some(piece) if piece.attr.kind == Kind::File => {
                let is_linked = piece.attr.links > 1;
                let first =
                    if is_linked { *firsts.entry(piece.attr.ino).or_insert(path) } else { path };
                if first == path {
                    progress.expect(files.push_mut((path, piece)).1.attr.size);
                } else {
                    links.push((first, path));
                }
                continue;
            }
            Some(it) => {
                make(path, &|host| system::make_special(host, &it.attr, it.target.as_deref()))
            }
        };
        done.add(path, outcome)?;
    }
    let mut reads = Vec::new();
    for (path, piece, outcome) in write_files(state.view(), dir, &files, purpose, progress) {
        match &outcome {
            Ok(Entry { origin: Origin::Written(version), .. }) => {
                reads.push((piece.attr.ino, *version));
            }
            Ok(_) => {}
            Err(error) => {
                if purpose != Purpose::Copy {
                    let _ = make(path, &system::make_whiteout);
                }
                // A file that follows its source goes when the source's does.
                if error.kind() == ErrorKind::SourceChanged
                    && host_original(piece).is_some_and(|it| !it.is_file())
                {
                    continue;
                }
            }
        }
        done.add(path, outcome)?;
    }
    state.note_reads(&reads);
    for (first, path) in &links {
        let outcome = make(path, &|to| fs::hard_link(first.under(dir)?, to));
        let origin = done.entries.get(*first).map_or(Origin::Imported, |it| it.origin);
        done.add(path, outcome.map(|entry| Entry { origin, ..entry }))?;
    }
    // Each new name has changed the file's description.
    for path in links.iter().flat_map(|(first, path)| [*first, *path]) {
        if let Some((entry, now)) = done.entries.get_mut(path).zip(make(path, &|_| Ok(())).ok()) {
            entry.stat = now.stat;
        }
    }
    let dirs = pieces.iter().rev().filter_map(|(path, it)| Some((path, &it.as_ref()?.attr)));
    for (path, attr) in dirs.filter(|it| it.1.kind == Kind::Dir) {
        if let Ok(entry) = make(path, &|host| system::set_attributes(host, attr)) {
            done.entries.insert(path.clone(), entry);
        }
    }
    Ok(done)
}
