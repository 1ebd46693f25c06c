//! The folder of one run, in the home. Its locks tell who still lives, whoever has crashed.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::daemon::{Home, frame, system};

/// Locked by the client for as long as it waits.
const WANTED: &str = "wanted";
/// Made by a client that gives up, and so wants none of the changes.
const UNWANTED: &str = "unwanted";
/// Locked by the keeper, and in a folder of layers by all who use one.
const BUSY: &str = "busy";
/// A folder that is younger may be about to get its lock.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct RunFolder(pub PathBuf);

/// A client's hold on its run. Dropping it ends the command.
pub(super) struct Claim {
    pub folder: RunFolder,
    /// Whether the changes so far go with it.
    pub discards: bool,
    _lock: File,
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.discards {
            let _ = File::create(self.folder.path(UNWANTED));
        }
    }
}

impl RunFolder {
    pub fn at(home: &Home, id: &str) -> Self {
        Self(home.runs().join(id))
    }

    pub fn all(home: &Home) -> Vec<Self> {
        fs::read_dir(home.runs())
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| Self(it.path()))
            .collect()
    }

    pub fn make(home: &Home) -> io::Result<Claim> {
        let folder =
            Self::at(home, &format!("{:016x}", fastrand::u64(..) ^ u64::from(std::process::id())));
        system::private_dirs(&folder.0)?;
        let lock = File::create_new(folder.path(WANTED))?;
        lock.lock()?;
        Ok(Claim { folder, discards: true, _lock: lock })
    }

    pub fn id(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Keeps the folder from being taken for abandoned.
    pub fn occupy(&self) -> io::Result<File> {
        let lock = File::options().read(true).append(true).create(true).open(self.path(BUSY))?;
        lock.lock_shared().map(|()| lock)
    }

    fn is_locked(&self, name: &str) -> bool {
        match File::open(self.path(name)) {
            Ok(file) if name == BUSY => file.try_lock().is_err(),
            Ok(file) => file.try_lock_shared().is_err(),
            Err(_) if name == BUSY => false,
            Err(_) => self
                .0
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|it| it.elapsed().is_ok_and(|age| age < GRACE)),
        }
    }

    pub fn is_discarded(&self) -> bool {
        self.path(UNWANTED).exists()
    }

    pub fn is_wanted(&self) -> bool {
        !self.is_discarded() && self.is_locked(WANTED)
    }

    pub fn is_busy(&self) -> bool {
        self.is_locked(BUSY)
    }

    pub fn save(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        fs::write(self.path(name), frame::encode(value)?)
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> io::Result<T> {
        frame::receive(&mut io::BufReader::new(File::open(self.path(name))?))
    }
}

/// Removes a tree of this user's, whatever its modes. What cannot be removed stays.
pub(crate) fn remove_tree(top: &Path) {
    let mut ahead = vec![top.to_owned()];
    if fs::remove_dir_all(top).is_ok() {
        return;
    }
    while let Some(dir) = ahead.pop() {
        let _ = system::set_mode(&dir, 0o700);
        let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
        ahead.extend(
            entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()),
        );
    }
    let _ = fs::remove_dir_all(top);
}

/// The same, while the caller goes on.
pub(super) fn remove_later(top: PathBuf) {
    let _ = std::thread::Builder::new().name("sandfs-tidy".into()).spawn(move || remove_tree(&top));
}
