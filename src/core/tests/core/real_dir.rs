//! A directory of this machine, in which the kernel resolves paths as if it were the root.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    process::Command,
};

use rustix::{
    fs::{Mode, OFlags, ResolveFlags, openat2},
    io::Errno,
};
use sandfs_core::{ErrorKind, Kind};
use tempfile::TempDir;

use crate::model::Op;

/// What is compared at each path.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub kind: Kind,
    pub mode: u32,
    /// A file's bytes, or a symlink's target.
    pub content: Vec<u8>,
}

pub struct RealDir(TempDir);

/// A name in a directory that is held open.
struct Entry(File, String);

impl Entry {
    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}/{}", self.0.as_raw_fd(), self.1).into()
    }
}

pub fn error_kind(error: &io::Error) -> ErrorKind {
    match Errno::from_io_error(error).unwrap() {
        Errno::NOENT => ErrorKind::NotFound,
        Errno::EXIST => ErrorKind::Exists,
        Errno::NOTDIR => ErrorKind::NotDir,
        Errno::ISDIR => ErrorKind::IsDir,
        Errno::NOTEMPTY => ErrorKind::NotEmpty,
        Errno::INVAL => ErrorKind::Invalid,
        Errno::LOOP => ErrorKind::Loop,
        Errno::PERM => ErrorKind::NotPermitted,
        other => panic!("the real directory failed with {other}"),
    }
}

fn chmod(path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Copies with modes, and gives each hard link a file of its own.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let meta = from.symlink_metadata()?;
    if meta.is_symlink() {
        return symlink(from.read_link()?, to);
    }
    if meta.is_file() {
        return fs::copy(from, to).map(drop);
    }
    fs::create_dir(to)?;
    for entry in from.read_dir()? {
        let name = entry?.file_name();
        copy_tree(&from.join(&name), &to.join(&name))?;
    }
    chmod(to, meta.mode())
}

impl RealDir {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn fork(&self) -> Self {
        let fork = Self::new();
        let mut copy = Command::new("cp");
        assert!(copy.arg("-aT").args([self.path(), fork.path()]).status().unwrap().success());
        fork
    }

    fn open(&self, path: &str, flags: OFlags) -> io::Result<File> {
        let root = File::open(self.path())?;
        let flags = flags | OFlags::CLOEXEC;
        let mode = Mode::from(if flags.contains(OFlags::CREATE) { 0o600 } else { 0 });
        loop {
            match openat2(&root, path, flags, mode, ResolveFlags::IN_ROOT) {
                // Something was renamed anywhere on the machine while `..` was resolved.
                Err(Errno::AGAIN) => {}
                outcome => return Ok(outcome?.into()),
            }
        }
    }

    fn create(&self, path: &str, flags: OFlags, mode: u32) -> io::Result<File> {
        let is_new = self.open(path, OFlags::PATH).is_err();
        let file = self.open(path, flags | OFlags::WRONLY | OFlags::CREATE)?;
        if is_new {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        Ok(file)
    }

    fn entry(&self, path: &str) -> io::Result<Entry> {
        let (dir, name) = path.rsplit_once('/').unwrap();
        Ok(Entry(self.open(&format!("{dir}/"), OFlags::PATH | OFlags::DIRECTORY)?, name.into()))
    }

    /// Returns what was read.
    pub fn run(&self, op: &Op) -> io::Result<Vec<u8>> {
        let mut read = Vec::new();
        match op {
            Op::Read(path) => drop(self.open(path, OFlags::RDONLY)?.read_to_end(&mut read)?),
            Op::Write(path, data) => self.create(path, OFlags::TRUNC, 0o644)?.write_all(&data.0)?,
            Op::Append(path, data) => {
                self.create(path, OFlags::APPEND, 0o644)?.write_all(&data.0)?;
            }
            Op::WriteAt(path, at, data) => {
                self.open(path, OFlags::WRONLY)?.write_all_at(&data.0, *at)?;
            }
            Op::Truncate(path, size) => self.open(path, OFlags::WRONLY)?.set_len(*size)?,
            Op::Chmod(path, mode) => {
                self.open(path, OFlags::RDONLY)?.set_permissions(Permissions::from_mode(*mode))?;
            }
            Op::Mkdir(path) => {
                let entry = self.entry(path)?;
                fs::create_dir(entry.path())?;
                chmod(entry.path(), 0o755)?;
            }
            Op::Rmdir(path) => fs::remove_dir(self.entry(path)?.path())?,
            Op::Unlink(path) => fs::remove_file(self.entry(path)?.path())?,
            Op::RemoveAll(path) => {
                let entry = self.entry(path)?;
                match entry.path().symlink_metadata()?.is_dir() {
                    true => fs::remove_dir_all(entry.path())?,
                    false => fs::remove_file(entry.path())?,
                }
            }
            Op::Rename(from, to) => fs::rename(self.entry(from)?.path(), self.entry(to)?.path())?,
            Op::Link(from, to) => {
                let from = self.entry(from)?;
                from.path().symlink_metadata()?;
                fs::hard_link(from.path(), self.entry(to)?.path())?;
            }
            Op::Symlink(target, path) => symlink(target, self.entry(path)?.path())?,
            Op::Copy(from, to) => self.copy(&self.entry(from)?, to)?,
        }
        Ok(read)
    }

    /// Copies as `cp -RPT` does, except that a directory or symlink replaces nothing.
    fn copy(&self, from: &Entry, to: &str) -> io::Result<()> {
        let meta = from.path().symlink_metadata()?;
        if meta.is_file() {
            let mut file = self.create(to, OFlags::empty(), meta.mode())?;
            if file.metadata()?.ino() == meta.ino() {
                return Err(Errno::INVAL.into());
            }
            file.set_len(0)?;
            return file.write_all(&fs::read(from.path())?);
        }
        let to = self.entry(to)?;
        if to.path().symlink_metadata().is_ok() {
            return Err(Errno::EXIST.into());
        }
        let to_dir = to.path().parent().unwrap().canonicalize()?;
        if meta.is_dir() && to_dir.starts_with(from.path().canonicalize()?) {
            return Err(Errno::INVAL.into());
        }
        copy_tree(&from.path(), &to.path())
    }

    /// Returns everything but the root, by its path with a leading slash.
    pub fn tree(&self) -> BTreeMap<String, Item> {
        let mut tree = BTreeMap::new();
        let mut dirs = vec![String::new()];
        while let Some(dir) = dirs.pop() {
            for entry in fs::read_dir(self.host_path(&dir)).unwrap().map(Result::unwrap) {
                let path = format!("{dir}/{}", entry.file_name().display());
                let meta = entry.metadata().unwrap();
                let (kind, content) = if meta.is_dir() {
                    dirs.push(path.clone());
                    (Kind::Dir, Vec::new())
                } else if meta.is_file() {
                    (Kind::File, fs::read(entry.path()).unwrap())
                } else {
                    let target = entry.path().read_link().unwrap();
                    (Kind::Symlink, target.into_os_string().into_encoded_bytes())
                };
                tree.insert(path, Item { kind, mode: meta.mode() & 0o7777, content });
            }
        }
        tree
    }

    pub fn host_path(&self, path: &str) -> PathBuf {
        self.path().join(path.trim_start_matches('/'))
    }

    /// Returns the node itself, also if it is a symlink. Its number is not reused while it is held.
    pub fn node(&self, path: &str) -> File {
        self.open(path, OFlags::PATH | OFlags::NOFOLLOW).unwrap()
    }
}
