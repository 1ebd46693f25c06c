//! The home: the folder that holds saved workspaces and the files by which their daemon is found.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
};

use sandfs_core::{Error, ErrorKind, Result};

use crate::platform::{cannot, quote_path, system};

/// The subfolder that holds the control socket and the locks. Only the owner can enter it.
const RUNTIME_DIR: &str = "run";
const ADDRESSES: &str = "addresses";

/// The folder in which one user's workspaces are saved.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// Returns the home that the environment names. That is `$SANDFS_HOME`, or else `sandfs` in
    /// `$XDG_DATA_HOME` or `~/.local/share`. On Windows it is `sandfs` in `%LOCALAPPDATA%`.
    pub fn from_env() -> Result<Self> {
        let given = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let data = given(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_DATA_HOME" })
            .filter(|dir| dir.is_absolute());
        let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")));
        match given("SANDFS_HOME").or(data.map(|dir| dir.join("sandfs"))) {
            Some(dir) => Self::at(dir),
            None => {
                Err(Error::new(ErrorKind::NotFound, "there is no home folder; set SANDFS_HOME"))
            }
        }
    }

    /// Returns the home in `dir`. The folder is created when its daemon first starts.
    pub fn at(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = dir.as_ref();
        let absolute = dunce::canonicalize(dir).or_else(|_| std::path::absolute(dir));
        absolute.map(Self).map_err(cannot(format!("find the home {}", quote_path(dir))))
    }

    /// Returns the path of the home.
    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// Returns the path of the daemon's log.
    pub fn log(&self) -> PathBuf {
        self.0.join("daemon.log")
    }

    /// Returns the folder that a printed mount command uses for a workspace.
    pub fn mount_dir(&self, name: &str) -> PathBuf {
        self.0.join("mnt").join(name)
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    pub(crate) fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    /// Returns the folder of the repository copies of git work trees. The path has no symlinks.
    pub(crate) fn repositories(&self) -> PathBuf {
        let real =
            |dir: &Path| Some(dunce::canonicalize(dir).ok()?.join(self.0.strip_prefix(dir).ok()?));
        self.0.ancestors().find_map(real).unwrap_or_else(|| self.0.clone()).join("repositories")
    }

    /// Returns the folder that keeps what was read of the sources that other processes supply.
    pub(crate) fn supplied(&self) -> PathBuf {
        self.0.join("supplied")
    }

    /// Returns the folder that holds each [`ExecFolder`](super::exec_folder::ExecFolder).
    pub(crate) fn exec_folders(&self) -> PathBuf {
        self.0.join("commands")
    }

    /// Returns the folder of the records of copy directories.
    pub(crate) fn copies(&self) -> PathBuf {
        self.0.join("copies")
    }

    /// Returns the folder that keeps what commands have written in the user's home directory.
    pub(crate) fn tools(&self) -> PathBuf {
        self.0.join("tools")
    }

    /// Returns the path of one of the daemon's own files, such as a lock or the control socket.
    pub(crate) fn runtime_file(&self, name: &str) -> PathBuf {
        self.0.join(RUNTIME_DIR).join(name)
    }

    /// Creates the home if it is missing, and makes sure that no other user can reach its contents.
    /// Fails if the store has an unknown format or a folder belongs to another user.
    pub(crate) fn prepare(&self) -> Result<()> {
        if self.store().is_dir() {
            sandfs_core::check_format(&self.store())?;
        }
        let unusable = |cause| {
            let error =
                cannot::<io::Error>(format!("use {} as the home", quote_path(&self.0)))(cause);
            Error::new(error.kind(), format!("{error}; set SANDFS_HOME to a folder of your own"))
        };
        for (dir, is_private) in
            [(self.0.clone(), false), (self.0.join(RUNTIME_DIR), true), (self.store(), true)]
        {
            system::create_private_dirs(&dir).map_err(unusable)?;
            if let Some(owner) = system::restrict_to_owner(&dir, is_private).map_err(unusable)? {
                let dir = quote_path(&dir);
                let message = format!(
                    "{dir} belongs to user {owner}; run sandfs as that user, or set SANDFS_HOME to \
                     a folder of your own"
                );
                return Err(Error::new(ErrorKind::Denied, message));
            }
        }
        Ok(())
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.runtime_file("control")
    }

    /// Opens the file that the daemon's supervisor keeps locked for as long as it lives.
    pub(crate) fn daemon_lock(&self) -> Result<File> {
        self.lock_file("daemon.lock")
    }

    /// Opens the file that is locked while a daemon starts, so that two commands start only one.
    pub(crate) fn start_lock(&self) -> Result<File> {
        self.lock_file("start.lock")
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.runtime_file(name);
        File::options()
            .create(true)
            .truncate(false)
            .write(true)
            .open(&path)
            .map_err(cannot(format!("open {}", quote_path(&path))))
    }

    /// Returns the addresses on which the daemon serves NFS, or did when it last ran. The loopback
    /// address comes first.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        let text = fs::read_to_string(self.runtime_file(ADDRESSES)).unwrap_or_default();
        text.lines().filter_map(|line| line.parse().ok()).collect()
    }

    pub(crate) fn set_addresses(&self, addresses: &[SocketAddr]) -> Result<()> {
        if self.addresses() == addresses {
            return Ok(());
        }
        let lines: String = addresses.iter().map(|address| format!("{address}\n")).collect();
        self.replace(ADDRESSES, lines.as_bytes())
    }

    /// Replaces a [runtime file](Self::runtime_file) atomically and durably.
    pub(crate) fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.runtime_file(name);
        let write = || {
            let mut temp_file = tempfile::NamedTempFile::new_in(self.0.join(RUNTIME_DIR))?;
            temp_file.write_all(bytes)?;
            temp_file.as_file().sync_all()?;
            temp_file.persist(&path)?;
            system::sync_dir(&self.0.join(RUNTIME_DIR))
        };
        write().map_err(cannot::<io::Error>(format!("write {}", quote_path(&path))))
    }
}
