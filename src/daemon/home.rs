//! The home: the folder that holds saved workspaces and the files by which their daemon is found.

use std::{
    env,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    net::SocketAddr,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use sandfs_core::{Error, ErrorKind, Result};

use super::{cannot, shown};

/// Holds the control socket and the locks. Only the owner can enter it.
const RUN: &str = "run";
const ADDRESSES: &str = "addresses";
/// Shorter than any system's limit on the path of a socket.
const MAX_SOCKET_PATH: usize = 100;

/// Where one user's workspaces are saved.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// `$SANDFS_HOME`, else `sandfs` in `$XDG_DATA_HOME` or `~/.local/share`.
    pub fn from_env() -> Result<Self> {
        let given = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let data = given("XDG_DATA_HOME").filter(|dir| dir.is_absolute());
        let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")));
        match given("SANDFS_HOME").or(data.map(|dir| dir.join("sandfs"))) {
            Some(dir) => Self::at(dir),
            None => {
                Err(Error::new(ErrorKind::NotFound, "there is no home folder; set SANDFS_HOME"))
            }
        }
    }

    /// The home in `dir`, which is made when its daemon first starts.
    pub fn at(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = dir.as_ref();
        let absolute = fs::canonicalize(dir).or_else(|_| std::path::absolute(dir));
        absolute.map(Self).map_err(cannot(format!("find the home {}", shown(dir))))
    }

    /// The folder.
    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// The daemon's log.
    pub fn log(&self) -> PathBuf {
        self.0.join("daemon.log")
    }

    /// The folder that a printed mount command uses for a workspace.
    pub fn mount_dir(&self, name: &str) -> PathBuf {
        self.0.join("mnt").join(name)
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    pub(crate) fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    pub(crate) fn run_file(&self, name: &str) -> PathBuf {
        self.0.join(RUN).join(name)
    }

    /// Makes the home if need be, and sees to it that no other user can reach what it holds.
    pub(crate) fn prepare(&self) -> Result<()> {
        if self.store().is_dir() {
            sandfs_core::check_format(&self.store())?;
        }
        let unusable = |cause| {
            let error = cannot::<io::Error>(format!("use {} as the home", shown(&self.0)))(cause);
            Error::new(error.kind(), format!("{error}; set SANDFS_HOME to a folder of your own"))
        };
        let me = rustix::process::geteuid().as_raw();
        for (dir, is_secret) in
            [(self.0.clone(), false), (self.0.join(RUN), true), (self.store(), true)]
        {
            DirBuilder::new().recursive(true).mode(0o700).create(&dir).map_err(unusable)?;
            let found = fs::metadata(&dir).map_err(unusable)?;
            if found.uid() != me {
                let (dir, owner) = (shown(&dir), found.uid());
                let message = format!(
                    "{dir} belongs to user {owner}; run sandfs as that user, or set SANDFS_HOME to \
                     a folder of your own"
                );
                return Err(Error::new(ErrorKind::Denied, message));
            }
            if is_secret && found.mode() & 0o077 != 0 {
                fs::set_permissions(&dir, fs::Permissions::from_mode(0o700)).map_err(unusable)?;
            }
        }
        Ok(())
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.run_file("control")
    }

    /// Binds or connects to the control socket, however long its path is.
    pub(crate) fn with_socket<T>(&self, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.socket();
        if path.as_os_str().len() <= MAX_SOCKET_PATH {
            return open(&path);
        }
        let dir = File::open(self.0.join(RUN))?;
        open(Path::new(&format!("/proc/self/fd/{}/control", dir.as_raw_fd())))
    }

    pub(crate) fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.run_file(name);
        File::create(&path).map_err(cannot(format!("open {}", shown(&path))))
    }

    /// Where the daemon serves NFS, or did when it last ran. The loopback address comes first.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        let text = fs::read_to_string(self.run_file(ADDRESSES)).unwrap_or_default();
        text.lines().filter_map(|line| line.parse().ok()).collect()
    }

    pub(crate) fn set_addresses(&self, addresses: &[SocketAddr]) -> Result<()> {
        if self.addresses() == addresses {
            return Ok(());
        }
        let lines: String = addresses.iter().map(|address| format!("{address}\n")).collect();
        self.replace(ADDRESSES, lines.as_bytes())
    }

    /// Replaces one of the daemon's small files in one durable step.
    pub(crate) fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.run_file(name);
        let steps = || {
            let mut draft = tempfile::NamedTempFile::new_in(self.0.join(RUN))?;
            draft.write_all(bytes)?;
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            File::open(self.0.join(RUN))?.sync_all()
        };
        steps().map_err(cannot::<io::Error>(format!("write {}", shown(&path))))
    }
}
