//! Writes a workspace's outline into a folder, over what an earlier one left there.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use sandfs_core::{
    Attr, ErrorKind, Ino, Kind, Outline, Owner, Piece, Result, SourceMeta, Timestamp, Version,
    Workspace, WorkspacePath, os_str,
};
use tokio::runtime::Handle;

use crate::daemon::{cannot, system};

const CHUNK: u64 = 1 << 20;
/// Enough to hide the latency of a remote source.
const THREADS: usize = 8;

/// Nodes with the same mark can stand for each other.
#[derive(Clone, PartialEq)]
pub(super) struct Mark {
    kind: Kind,
    mode: u32,
    owner: Option<Owner>,
    mtime: Timestamp,
    version: Option<Version>,
    target: Option<Arc<[u8]>>,
    /// For a file with several names.
    ino: Option<Ino>,
}

/// What a folder holds; `None` for a whiteout.
pub(super) type Marks = BTreeMap<WorkspacePath, Option<Mark>>;

impl Mark {
    pub fn of(attr: &Attr, target: Option<Arc<[u8]>>) -> Self {
        let (Attr { kind, mode, owner, mtime, .. }, is_dir) = (*attr, attr.kind == Kind::Dir);
        let ino = (attr.links > 1 && !is_dir).then_some(attr.ino);
        Self { kind, mode, owner, mtime, version: (!is_dir).then_some(attr.version), target, ino }
    }
}

pub(super) fn marks(outline: &Outline) -> Marks {
    let mark = |piece: &Piece| Mark::of(&piece.attr, piece.target.clone());
    outline.pieces.iter().map(|(path, piece)| (path.clone(), piece.as_ref().map(mark))).collect()
}

fn is_dir(mark: Option<&Option<Mark>>) -> bool {
    matches!(mark, Some(Some(Mark { kind: Kind::Dir, .. })))
}

/// The directories that a build tool or a package manager keeps. Only there may a file show more
/// links than it has: gzip and others refuse such a file.
fn tool_owned(outline: &Outline) -> HashSet<WorkspacePath> {
    let owned = |path: &WorkspacePath| match path.name()?.as_bytes() {
        b".git" | b"node_modules" => Some(path.clone()),
        b"CACHEDIR.TAG" | b"pyvenv.cfg" => path.parent(),
        _ => None,
    };
    outline.pieces.keys().filter_map(owned).collect()
}

/// The system's own copy shares blocks where the disk can.
fn clone_original((address, meta): &(Vec<u8>, SourceMeta), to: &Path) -> bool {
    let from = PathBuf::from(&*os_str(address));
    let is_same =
        || sandfs_sources::describe_host(&from).is_ok_and(|now| now.version == meta.version);
    from.is_absolute() && fs::copy(&from, to).is_ok() && is_same()
}

pub(super) struct Writer<'a> {
    pub view: &'a Workspace,
    pub dir: &'a Path,
    /// Folders that are never written to, whose files can so be linked.
    pub donors: Vec<(&'a Path, &'a Marks)>,
}

impl Writer<'_> {
    fn at<T>(&self, path: &WorkspacePath, work: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let mut waypoints = Vec::new();
        let host = path.under(self.dir).and_then(|host| system::shortened(host, &mut waypoints));
        host.and_then(|host| work(&host)).map_err(|cause| {
            match cause.downcast::<sandfs_core::Error>() {
                Ok(error) => error.at(path),
                Err(cause) => cannot("write it out for the command")(cause).at(path),
            }
        })
    }

    fn copy(&self, runtime: &Handle, attr: &Attr, file: &mut File) -> io::Result<()> {
        for offset in (0..attr.size).step_by(CHUNK as usize) {
            let (bytes, now) = runtime
                .block_on(self.view.nodes().read(attr.ino, offset, CHUNK))
                .map_err(io::Error::other)?;
            if now.version != attr.version {
                return Err(io::Error::other(sandfs_core::Error::from(ErrorKind::SourceChanged)));
            }
            if bytes.iter().any(|&byte| byte != 0) {
                file.seek(SeekFrom::Start(offset))?;
                file.write_all(&bytes)?;
            }
        }
        file.set_len(attr.size)
    }

    fn file(
        &self,
        runtime: &Handle,
        path: &WorkspacePath,
        piece: &Piece,
        to: &Path,
        may_link: bool,
    ) -> io::Result<()> {
        let mark = Some(Mark::of(&piece.attr, None));
        let mut donors =
            self.donors.iter().filter(|(_, marks)| may_link && marks.get(path) == Some(&mark));
        if donors.any(|(dir, _)| path.under(dir).and_then(|from| fs::hard_link(from, to)).is_ok()) {
            return Ok(());
        }
        // This fails for a name that the disk takes for another.
        let file = File::create_new(to)?;
        match &piece.original {
            None => self.copy(runtime, &piece.attr, &mut { file })?,
            Some(original) => {
                // macOS clones only to a name that is free.
                drop(file);
                if cfg!(target_os = "macos") {
                    fs::remove_file(to)?;
                }
                if !clone_original(original, to) {
                    let _ = fs::remove_file(to);
                    self.copy(runtime, &piece.attr, &mut File::create_new(to)?)?;
                }
            }
        }
        system::set_attributes(to, &piece.attr)
    }

    fn files(&self, files: &[(&WorkspacePath, &Piece, bool)]) -> Result<()> {
        let (next, runtime) = (AtomicUsize::new(0), Handle::current());
        let work = || {
            while let Some(&(path, piece, may_link)) = files.get(next.fetch_add(1, Relaxed)) {
                self.at(path, |to| self.file(&runtime, path, piece, to, may_link))
                    .inspect_err(|_| next.store(files.len(), Relaxed))?;
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
            let others = Vec::from_iter((1..THREADS.min(files.len() / 64)).filter_map(spawn));
            others.into_iter().fold(work(), |outcome, it| {
                outcome.and(it.join().unwrap_or(Err(ErrorKind::Io.into())))
            })
        })
    }

    /// Makes a folder that holds `old` hold `outline`, whose marks are `new`. Blocks.
    pub fn write(&self, old: &Marks, outline: &Outline, new: &Marks) -> Result<()> {
        let stays = |path| {
            old.get(path) == new.get(path) || (is_dir(old.get(path)) && is_dir(new.get(path)))
        };
        for (path, _) in old.iter().filter(|it| {
            it.1.as_ref().is_some_and(|it| it.kind == Kind::Dir && it.mode & 0o700 != 0o700)
        }) {
            self.at(path, |dir| system::set_mode(dir, 0o700))?;
        }
        for (path, mark) in old.iter().rev().filter(|it| !stays(it.0)) {
            self.at(path, |it| {
                if is_dir(Some(mark)) { fs::remove_dir(it) } else { fs::remove_file(it) }
            })?;
        }
        let (mut files, mut links, mut firsts) = (Vec::new(), Vec::new(), HashMap::new());
        let owned = tool_owned(outline);
        let is_tool_owned =
            |path: &WorkspacePath| path.ancestors().skip(1).any(|dir| owned.contains(&dir));
        for (path, piece) in &outline.pieces {
            let linked =
                piece.as_ref().filter(|it| it.attr.links > 1 && it.attr.kind == Kind::File);
            let first = linked.map_or(path, |it| *firsts.entry(it.attr.ino).or_insert(path));
            match piece {
                _ if stays(path) => {}
                None => self.at(path, system::make_whiteout)?,
                Some(_) if first != path => links.push((first, path)),
                Some(piece) if piece.attr.kind == Kind::File => {
                    files.push((path, piece, is_tool_owned(path)))
                }
                Some(piece) if piece.attr.kind == Kind::Dir => {
                    self.at(path, |it| fs::create_dir(it))?
                }
                Some(piece) => self.at(path, |it| {
                    system::make_special(it, &piece.attr, piece.target.as_deref())
                })?,
            }
        }
        self.files(&files)?;
        for (first, path) in links {
            self.at(path, |to| fs::hard_link(first.under(self.dir)?, to))?;
        }
        let dirs =
            outline.pieces.iter().rev().filter_map(|(path, it)| Some((path, &it.as_ref()?.attr)));
        dirs.filter(|it| it.1.kind == Kind::Dir)
            .try_for_each(|(path, attr)| self.at(path, |dir| system::set_attributes(dir, attr)))
    }
}
