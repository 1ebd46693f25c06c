//! The folder that a command, a sandbox or a set of layers has in the home.
//!
//! Processes communicate through the files in it. The kernel releases a process's locks when it
//! dies, so the locks show who still uses the folder, even after a crash.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::platform::{Home, frame, system};

/// The file that the folder's owner keeps locked. For a command, the owner is its waiting client.
const OWNER_LOCK: &str = "wanted";
/// The file that a client creates when it gives up on its command and on the command's changes.
const DISCARDED: &str = "unwanted";
/// The file that a command's supervisor keeps locked, in the command's folder and in the sandbox's.
/// In a folder of layers, each sandbox that uses one of the layers locks it.
const BUSY_LOCK: &str = "busy";
/// The file that asks the supervisor to end the command, first with TERM and then with KILL.
const STOP: &str = "stop";
/// The file that holds the number of a signal for the supervisor to send.
const SIGNAL: &str = "signal";
/// A folder without an owner's lock file counts as owned for this long, because its creator may be
/// about to lock it.
const GRACE: Duration = Duration::from_secs(60);

/// The folder of one command, one sandbox, or one process's layers. Its name is its id.
#[derive(Clone)]
pub(crate) struct ExecFolder(pub PathBuf);

/// The lock that the creator of an [`ExecFolder`] holds on it. Dropping the lock on a command's
/// folder ends the command.
pub(crate) struct OwnerLock {
    pub folder: ExecFolder,
    /// Whether dropping the lock also discards the changes that are not imported yet.
    pub discards: bool,
    _lock: File,
}

impl Drop for OwnerLock {
    fn drop(&mut self) {
        if self.discards {
            let _ = File::create(self.folder.path(DISCARDED));
        }
    }
}

impl ExecFolder {
    pub fn at(home: &Home, id: &str) -> Self {
        Self(home.exec_folders().join(id))
    }

    /// Returns all such folders in the home.
    pub fn all(home: &Home) -> Vec<Self> {
        fs::read_dir(home.exec_folders())
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| Self(it.path()))
            .collect()
    }

    /// Creates a folder with a new id, and locks it as its owner.
    pub fn create(home: &Home) -> io::Result<OwnerLock> {
        system::create_private_dirs(&home.exec_folders())?;
        let folder = loop {
            // The process id is mixed in, because a child of Python's `os.fork` repeats its
            // parent's random numbers.
            let folder = Self::at(home, &format!("{:08x}", fastrand::u32(..) ^ std::process::id()));
            match system::create_private_dir(&folder.0) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                made => break made.map(|()| folder)?,
            }
        };
        let lock = File::create_new(folder.path(OWNER_LOCK))?;
        lock.lock()?;
        Ok(OwnerLock { folder, discards: true, _lock: lock })
    }

    pub fn id(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Marks the folder as busy for as long as the returned file is open.
    pub fn lock_busy(&self) -> io::Result<File> {
        // A file that is open for writing would keep its mount from being made read-only.
        File::options().append(true).create(true).open(self.path(BUSY_LOCK))?;
        let lock = File::open(self.path(BUSY_LOCK))?;
        lock.lock_shared().map(|()| lock)
    }

    fn is_locked(&self, name: &str) -> bool {
        match File::open(self.path(name)) {
            Ok(file) if name == BUSY_LOCK => file.try_lock().is_err(),
            Ok(file) => file.try_lock_shared().is_err(),
            Err(_) if name == BUSY_LOCK => false,
            Err(_) => self
                .0
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|it| it.elapsed().is_ok_and(|age| age < GRACE)),
        }
    }

    /// Returns whether the owner has given up and wants none of the changes.
    pub fn is_discarded(&self) -> bool {
        self.path(DISCARDED).exists()
    }

    /// Returns whether the owner still holds its lock and has not given up.
    pub fn has_owner(&self) -> bool {
        !self.is_discarded() && self.is_locked(OWNER_LOCK)
    }

    /// Returns whether any process has [marked the folder as busy](Self::lock_busy).
    pub fn is_busy(&self) -> bool {
        self.is_locked(BUSY_LOCK)
    }

    /// Waits until no supervisor uses the folder.
    #[cfg(target_os = "linux")]
    pub fn await_idle(&self) {
        let _ = File::open(self.path(BUSY_LOCK)).and_then(|lock| lock.lock());
    }

    /// Opens the file that the owner keeps locked.
    pub fn open_owner_lock(&self) -> io::Result<File> {
        File::open(self.path(OWNER_LOCK))
    }

    /// Asks the supervisor to end the command.
    pub fn request_stop(&self) {
        let _ = File::create(self.path(STOP));
    }

    pub fn is_stopping(&self) -> bool {
        self.path(STOP).exists()
    }

    /// Asks the supervisor to send a signal to the command.
    pub fn send_signal(&self, number: i32) -> io::Result<()> {
        let temp_file = self.path(&format!("{SIGNAL}-{number}"));
        fs::write(&temp_file, number.to_string())
            .and_then(|()| fs::rename(temp_file, self.path(SIGNAL)))
    }

    /// Returns and clears the signal that [`Self::send_signal`] left.
    pub fn take_signal(&self) -> Option<i32> {
        let number = fs::read_to_string(self.path(SIGNAL)).ok()?;
        fs::remove_file(self.path(SIGNAL)).ok().and(number.parse().ok())
    }

    /// Writes a record into the folder atomically.
    pub fn save(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let temp_file = self.path(&format!("{name}.new"));
        fs::write(&temp_file, frame::encode(value)?)
            .and_then(|()| fs::rename(temp_file, self.path(name)))
    }

    /// Reads a record that [`Self::save`] wrote.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> io::Result<T> {
        frame::receive(&mut io::BufReader::new(File::open(self.path(name))?))
    }
}
