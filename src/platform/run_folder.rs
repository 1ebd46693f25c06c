//! The folder of one command or sandbox, in the home. Its locks tell who still lives, whoever has
//! crashed.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::platform::{Home, frame, remove_tree, system};

/// Locked by the client for as long as it waits.
const WANTED: &str = "wanted";
/// Made by a client that gives up, and so wants none of the changes.
const UNWANTED: &str = "unwanted";
/// Locked by a command's supervisor, in its own folder and its sandbox's. In a folder of layers
/// it is locked by each sandbox that uses one.
const BUSY: &str = "busy";
/// Asks the supervisor to end the command, first with TERM and then with KILL.
const STOP: &str = "stop";
/// Holds the number of a signal for the supervisor to send.
const SIGNAL: &str = "signal";
/// A folder that is younger may be about to get its lock.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct RunFolder(pub PathBuf);

/// A client's hold on its run. Dropping it ends the command.
pub(crate) struct Claim {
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
        system::private_dirs(&home.runs())?;
        let folder = loop {
            // A child of `os.fork` has its parent's random numbers.
            let folder = Self::at(home, &format!("{:08x}", fastrand::u32(..) ^ std::process::id()));
            match system::private_dir(&folder.0) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                made => break made.map(|()| folder)?,
            }
        };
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
        // A file that is open for writing would keep its mount from being made read-only.
        File::options().append(true).create(true).open(self.path(BUSY))?;
        let lock = File::open(self.path(BUSY))?;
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

    /// Waits until no supervisor uses the folder.
    #[cfg(target_os = "linux")]
    pub fn await_idle(&self) {
        let _ = File::open(self.path(BUSY)).and_then(|lock| lock.lock());
    }

    /// The file that whoever made the folder keeps locked.
    pub fn open_claim(&self) -> io::Result<File> {
        File::open(self.path(WANTED))
    }

    pub fn ask_to_stop(&self) {
        let _ = File::create(self.path(STOP));
    }

    pub fn is_stopping(&self) -> bool {
        self.path(STOP).exists()
    }

    pub fn send_signal(&self, number: i32) -> io::Result<()> {
        let draft = self.path(&format!("{SIGNAL}-{number}"));
        fs::write(&draft, number.to_string()).and_then(|()| fs::rename(draft, self.path(SIGNAL)))
    }

    pub fn take_signal(&self) -> Option<i32> {
        let number = fs::read_to_string(self.path(SIGNAL)).ok()?;
        fs::remove_file(self.path(SIGNAL)).ok().and(number.parse().ok())
    }

    pub fn save(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let draft = self.path(&format!("{name}.new"));
        fs::write(&draft, frame::encode(value)?).and_then(|()| fs::rename(draft, self.path(name)))
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> io::Result<T> {
        frame::receive(&mut io::BufReader::new(File::open(self.path(name))?))
    }
}

/// How many calls of [`remove_later`] have not ended.
static REMOVALS: AtomicUsize = AtomicUsize::new(0);

/// Removes a tree while the caller goes on.
pub(crate) fn remove_later(top: PathBuf) {
    REMOVALS.fetch_add(1, Relaxed);
    let remove = move || {
        remove_tree(&top);
        REMOVALS.fetch_sub(1, Relaxed);
    };
    if std::thread::Builder::new().name("sandfs-tidy".into()).spawn(remove).is_err() {
        REMOVALS.fetch_sub(1, Relaxed);
    }
}

/// Waits for all that [`remove_later`] has begun.
pub(crate) async fn await_removals() {
    while REMOVALS.load(Relaxed) > 0 {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
