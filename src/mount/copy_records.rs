//! The records of copy directories.
//!
//! Each copy directory has a folder in the home with its record and its stat cache. The records
//! list the copies, as the kernel's mount table lists the NFS mounts.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use sandfs_core::{Store, Workspace};
use serde::{Deserialize, Serialize};

use crate::platform::{Home, quote_path, remove_tree, system};

const RECORD_FILE: &str = "record.json";

/// Held while a record is written or removed, so that a rename never brings back an older record.
static WRITE_LOCK: Mutex<()> = Mutex::new(());

/// What the home keeps about one copy directory. It is saved as JSON, so the field names are part
/// of the format on disk.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CopyRecord {
    /// The name of the record's folder, which also names the copy's saved baselines.
    #[serde(skip)]
    pub(super) id: String,
    pub(super) dir: OsString,
    /// The workspace's name. It is empty for an unsaved workspace, whose record is not written.
    pub name: String,
    /// The workspace's id.
    pub(super) workspace: u64,
    pub(super) read_only: bool,
    /// Whether the folder existed before the copy, in which case unmounting leaves it.
    #[serde(rename = "was_there")]
    pub(super) existed_before: bool,
    /// The folder's [identity](system::folder_identity). It is set once all files are written.
    pub(super) identity: Option<(u64, i64)>,
    /// The boot of the machine in which the copy was last known to be in sync.
    #[serde(rename = "boot")]
    pub(super) boot_id: String,
    /// The id and start time of a process whose end removes the copy.
    pub(super) owner: Option<(u32, Option<String>)>,
    /// Whether the folder was found deleted, moved or replaced. The record is then kept only to
    /// tell the user so.
    pub is_lost: bool,
}

impl CopyRecord {
    pub fn dir(&self) -> &Path {
        self.dir.as_ref()
    }

    /// Returns whether the path still leads to the folder that was created for the copy.
    pub fn is_intact(&self) -> bool {
        !self.is_lost
            && self.identity.is_none_or(|own| system::folder_identity(self.dir()).ok() == Some(own))
    }

    /// Removes the record if its directory was lost, so that the user is not told again.
    pub fn remove_if_lost(&self, home: &Home) {
        if self.is_lost {
            self.remove(home);
        }
    }

    /// Removes the record and the stat cache.
    pub(super) fn remove(&self, home: &Home) {
        let _lock = WRITE_LOCK.lock();
        remove_tree(&self.folder(home));
    }

    /// Returns the message that tells the user that the directory was lost.
    pub fn lost_message(&self) -> String {
        format!(
            "{} was deleted, moved or replaced, so it is detached; {} keeps what was last taken in",
            quote_path(self.dir()),
            self.name
        )
    }

    /// Returns the folder in the home that holds the record and the stat cache.
    pub(super) fn folder(&self, home: &Home) -> PathBuf {
        home.copies().join(&self.id)
    }

    /// Saves the record with the name that its workspace has now.
    pub(super) fn save(&self, home: &Home, workspace: &Workspace) -> io::Result<()> {
        let _lock = WRITE_LOCK.lock();
        let name = workspace.name().unwrap_or_else(|| self.name.clone());
        Self { name, ..self.clone() }.write(home)
    }

    fn write(&self, home: &Home) -> io::Result<()> {
        let folder = self.folder(home);
        system::create_private_dirs(&folder)?;
        let mut temp_file = tempfile::NamedTempFile::new_in(&folder)?;
        serde_json::to_writer(&mut temp_file, self)?;
        temp_file.as_file().sync_all()?;
        temp_file.persist(folder.join(RECORD_FILE))?;
        system::sync_dir(&folder)
    }
}

/// Returns the records of a home's copy directories, including lost ones, sorted by path.
pub(crate) fn read_all(home: &Home) -> Vec<CopyRecord> {
    let read = |entry: fs::DirEntry| {
        let record: CopyRecord =
            serde_json::from_slice(&fs::read(entry.path().join(RECORD_FILE)).ok()?).ok()?;
        Some(CopyRecord { id: entry.file_name().into_string().ok()?, ..record })
    };
    let mut all = Vec::from_iter(
        fs::read_dir(home.copies()).into_iter().flatten().flatten().filter_map(read),
    );
    all.sort_unstable_by(|a, b| a.dir.cmp(&b.dir));
    all
}

/// Gives each record the name that its workspace has in `store`.
pub(crate) fn update_names(home: &Home, store: &Store) -> io::Result<()> {
    let _lock = WRITE_LOCK.lock();
    for record in read_all(home) {
        if let Ok(info) = store.info_by_id(record.workspace)
            && info.name != record.name
        {
            CopyRecord { name: info.name, ..record }.write(home)?;
        }
    }
    Ok(())
}
