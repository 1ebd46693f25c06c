//! Copies the files of a git directory while git may be working in it.
//!
//! A file that git never changes in place is hard-linked, as `git clone --local` does.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use crate::{PathClass, PathClassifier, folder::resolve::canonical};

/// The most levels of directories that are copied.
const MAX_DEPTH: usize = 64;
/// The longest chain of alternates that is followed.
const MAX_ALTERNATES: usize = 5;
/// How often linking the objects is tried while a repack keeps removing them.
const MAX_PASSES: usize = 10;
/// How many files are synced at once. The disk's journal then commits them together.
const SYNC_THREADS: usize = 16;

pub(crate) fn sync_dir(dir: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(dir)?.sync_all() } else { Ok(()) }
}

/// Returns whether a name belongs to a git command that is under way.
fn is_transient(name: &str) -> bool {
    name.ends_with(".lock")
        || ["tmp_", ".tmp-", "incoming-", "fsmonitor--daemon"].iter().any(|it| name.starts_with(it))
        || ["gc.pid", "gc.log"].contains(&name)
}

/// Returns the sorted names in a directory, without the transient ones. A missing directory has
/// none.
fn names_in(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(dir) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut names = Vec::new();
    for entry in entries {
        let name = entry?.file_name();
        if !is_transient(&name.to_string_lossy()) {
            names.push(PathBuf::from(name));
        }
    }
    names.sort();
    Ok(names)
}

/// Fills a temporary folder, and remembers what it must sync.
pub(super) struct Copier<'a> {
    classifier: &'a dyn PathClassifier,
    /// The folder that is being filled.
    temp_dir: &'a Path,
    /// The corresponding folder in each other repository copy. An object that cannot be linked from
    /// the source, which may be on another disk, is linked from one of these if possible.
    other_copies: Vec<PathBuf>,
    /// The files and directories that [`Self::finish`] syncs.
    written: Vec<PathBuf>,
    /// Whether a file disappeared between being listed and being copied.
    has_missed: bool,
}

impl<'a> Copier<'a> {
    pub fn new(
        classifier: &'a dyn PathClassifier,
        temp_dir: &'a Path,
        other_copies: Vec<PathBuf>,
    ) -> Self {
        Self { classifier, temp_dir, other_copies, written: Vec::new(), has_missed: false }
    }

    pub fn make_dir(&mut self, dir: &Path) -> io::Result<()> {
        if !dir.is_dir() {
            if let Some(parent) = dir.parent() {
                self.make_dir(parent)?;
            }
            fs::create_dir(dir)?;
            self.written.push(dir.into());
        }
        Ok(())
    }

    pub fn write(&mut self, file: &Path, bytes: &[u8]) -> io::Result<()> {
        if let Some(parent) = file.parent() {
            self.make_dir(parent)?;
        }
        // The file may be a link to the source's, which must stay as it is.
        let _ = fs::remove_file(file);
        fs::write(file, bytes)?;
        self.written.push(file.into());
        Ok(())
    }

    /// Makes [`Self::finish`] also sync a file or a directory that something else wrote.
    pub fn sync_later(&mut self, path: &Path) -> io::Result<()> {
        self.written.push(path.into());
        if path.is_dir() {
            names_in(path)?.iter().try_for_each(|name| self.sync_later(&path.join(name)))?;
        }
        Ok(())
    }

    fn copy_file(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let time = fs::metadata(from)?.modified()?;
        fs::copy(from, to)?;
        // Windows sets no time on a read-only file. Only the time of the index matters to git.
        let _ = File::options()
            .read(true)
            .write(cfg!(windows))
            .open(to)
            .and_then(|it| it.set_modified(time));
        self.written.push(to.into());
        Ok(())
    }

    /// Hard-links a file from the source or from another repository copy, or else copies it.
    fn link_file(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let is_object = to.components().any(|part| part.as_os_str() == "objects");
        let size = |path: &Path| fs::metadata(path).map(|meta| meta.len()).ok();
        let link_from_other = |dir: &PathBuf| {
            let other = dir.join(to.strip_prefix(self.temp_dir).unwrap_or(to));
            size(&other) == size(from) && fs::hard_link(other, to).is_ok()
        };
        if fs::hard_link(from, to).is_ok()
            || (is_object && self.other_copies.iter().any(link_from_other))
        {
            return Ok(());
        }
        self.copy_file(from, to)
    }

    /// Copies a file or a directory, unless `to` exists. It links the files if they are immutable.
    /// Symlinks are followed, since one could lead git inside a workspace back to the source.
    pub fn copy(&mut self, from: &Path, to: &Path, is_immutable: bool) -> io::Result<()> {
        let outcome = self.copy_present(from, to, is_immutable);
        match outcome {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => self.has_missed = true,
            Err(cause) => return Err(crate::folder::with_path(from, cause)),
            Ok(()) => {}
        }
        Ok(())
    }

    fn copy_present(&mut self, from: &Path, to: &Path, is_immutable: bool) -> io::Result<()> {
        let kind = fs::symlink_metadata(from)?.file_type();
        if kind.is_symlink() {
            // A hook is often a link to a script of the work tree, which it finds by its own path.
            #[cfg(unix)]
            if to.components().any(|part| part.as_os_str() == "hooks") {
                return std::os::unix::fs::symlink(fs::read_link(from)?, to);
            }
            let target = canonical(from, self.classifier).ok();
            return target.map_or(Ok(()), |target| self.copy_present(&target, to, is_immutable));
        }
        if kind.is_dir() && self.classifier.at(from) != PathClass::Skipped {
            if to.components().count() > self.temp_dir.components().count() + MAX_DEPTH {
                return Err(io::Error::other("its directories are too deep, or form a loop"));
            }
            self.make_dir(to)?;
            for name in names_in(from)? {
                self.copy(&from.join(&name), &to.join(&name), is_immutable)?;
            }
        } else if kind.is_file() && !to.exists() {
            if is_immutable { self.link_file(from, to)? } else { self.copy_file(from, to)? }
        }
        Ok(())
    }

    /// Returns the names in a git directory, in an order in which they can be copied safely.
    /// `packed-refs` comes last, because git packs a ref before it removes the loose one.
    pub fn names_in_git_dir(dir: &Path) -> io::Result<Vec<PathBuf>> {
        let mut names = names_in(dir)?;
        names.sort_by_key(|name| name == Path::new("packed-refs"));
        Ok(names)
    }

    /// Links all objects, with those of the alternates. The refs must have been copied before.
    pub fn link_objects(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.make_dir(&to.join("info"))?;
        self.make_dir(&to.join("pack"))?;
        for _ in 0..MAX_PASSES {
            self.has_missed = false;
            let packs = names_in(&from.join("pack"))?;
            self.link_objects_once(from, to, 0)?;
            if !self.has_missed && packs == names_in(&from.join("pack"))? {
                return remove_partial_packs(&to.join("pack"));
            }
        }
        Err(io::Error::other("git keeps repacking it; try again once that has ended"))
    }

    fn link_objects_once(&mut self, from: &Path, to: &Path, depth: usize) -> io::Result<()> {
        // Loose objects come first, because git packs an object before it removes the loose one.
        for name in names_in(from)?.into_iter().filter(|name| name.as_os_str().len() == 2) {
            self.copy(&from.join(&name), &to.join(&name), true)?;
        }
        // An index of several packs is only a cache, and would not fit the packs that are linked.
        for name in names_in(&from.join("pack"))? {
            if !name.to_string_lossy().starts_with("multi-pack-index") {
                self.copy(&from.join("pack").join(&name), &to.join("pack").join(&name), true)?;
            }
        }
        let alternates = fs::read(from.join("info/alternates")).unwrap_or_default();
        let lines = alternates.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with(b"#")) {
            let other = canonical(&from.join(sandfs_core::os_str(line)), self.classifier);
            if let Ok(other) = other
                && depth < MAX_ALTERNATES
            {
                self.link_objects_once(&other, to, depth + 1)?;
            }
        }
        Ok(())
    }

    /// Syncs everything that was written, so that it survives a power cut.
    pub fn finish(self) -> io::Result<()> {
        let sync = |path: &PathBuf| match path.is_dir() {
            true => sync_dir(path),
            // Windows syncs only a file that is open for writing, which an object cannot be.
            false if cfg!(windows) => {
                File::options().write(true).open(path).map_or(Ok(()), |it| it.sync_all())
            }
            false => File::open(path).map_or(Ok(()), |it| it.sync_all()),
        };
        let parts = self.written.chunks(self.written.len().div_ceil(SYNC_THREADS).max(1));
        std::thread::scope(|scope| {
            let start = |part: &[PathBuf]| {
                let part = part.to_vec();
                std::thread::Builder::new()
                    .spawn_scoped(scope, move || part.iter().try_for_each(sync))
            };
            let threads = parts.map(start).collect::<io::Result<Vec<_>>>()?;
            threads
                .into_iter()
                .try_for_each(|it| it.join().unwrap_or(Err(io::ErrorKind::Other.into())))
        })
    }
}

/// Removes the files of each pack that a repack made or removed while it was being linked.
fn remove_partial_packs(dir: &Path) -> io::Result<()> {
    for file in names_in(dir)?.into_iter().map(|name| dir.join(name)) {
        if ["pack", "idx"].iter().any(|ending| !file.with_extension(ending).exists()) {
            let _ = fs::remove_file(file);
        }
    }
    Ok(())
}
