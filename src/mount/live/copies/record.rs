//! The records of copy directories.
//!
//! Each directory has a folder in the home with its record and its stat cache. The records are the
//! table of these directories, as the kernel's table is that of the NFS mounts.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use sandfs_core::{Store, Workspace};
use serde::{Deserialize, Serialize};

use crate::{
    mount::live::stats::Identity,
    platform::{Home, remove_tree, shown, system},
};

const RECORD: &str = "record.json";

/// Held while a record is written or removed, so that a rename never brings back an older record.
static WRITING: Mutex<()> = Mutex::new(());

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(skip)]
    pub(super) id: String,
    pub(super) dir: OsString,
    /// The workspace's name and id.
    pub name: String,
    pub(super) workspace: u64,
    pub(super) read_only: bool,
    /// Whether the folder was there before, and so stays.
    pub(super) was_there: bool,
    /// Set once all files are written.
    pub(super) identity: Option<Identity>,
    pub(super) boot: String,
    /// The copy is removed when this process ends. The string detects a reused process id.
    pub(super) owner: Option<(u32, Option<String>)>,
    /// Whether it was found deleted, moved or replaced. The record then only keeps the note.
    pub is_lost: bool,
}

impl Record {
    pub fn dir(&self) -> &Path {
        self.dir.as_ref()
    }

    /// Whether its path still leads to the folder that was made.
    pub fn is_there(&self) -> bool {
        !self.is_lost
            && self.identity.is_none_or(|own| system::folder_identity(self.dir()).ok() == Some(own))
    }

    /// Removes the record of a directory that was lost, and so its note.
    pub fn dismiss(&self, home: &Home) {
        if self.is_lost {
            self.remove(home);
        }
    }

    /// Removes the record and the stat cache.
    pub(super) fn remove(&self, home: &Home) {
        let _turn = WRITING.lock();
        remove_tree(&self.folder(home));
    }

    pub fn note(&self) -> String {
        format!(
            "{} was deleted, moved or replaced, so it is detached; {} keeps what was last taken in",
            shown(self.dir()),
            self.name
        )
    }

    pub(super) fn folder(&self, home: &Home) -> PathBuf {
        home.copies().join(&self.id)
    }

    /// Saves the record with the name that its workspace has now.
    pub(super) fn save(&self, home: &Home, workspace: &Workspace) -> io::Result<()> {
        let _turn = WRITING.lock();
        let name = workspace.name().unwrap_or_else(|| self.name.clone());
        Self { name, ..self.clone() }.write(home)
    }

    fn write(&self, home: &Home) -> io::Result<()> {
        let folder = self.folder(home);
        system::private_dirs(&folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        serde_json::to_writer(&mut draft, self)?;
        draft.as_file().sync_all()?;
        draft.persist(folder.join(RECORD))?;
        system::sync_names(&folder)
    }
}

/// The records of a home's copy directories, those that were lost too.
pub(crate) fn records(home: &Home) -> Vec<Record> {
    let read = |entry: fs::DirEntry| {
        let record: Record =
            serde_json::from_slice(&fs::read(entry.path().join(RECORD)).ok()?).ok()?;
        Some(Record { id: entry.file_name().into_string().ok()?, ..record })
    };
    let mut all = Vec::from_iter(
        fs::read_dir(home.copies()).into_iter().flatten().flatten().filter_map(read),
    );
    all.sort_unstable_by(|a, b| a.dir.cmp(&b.dir));
    all
}

/// Gives each record the name that its workspace has in `store`.
pub(crate) fn update_names(home: &Home, store: &Store) -> io::Result<()> {
    let _turn = WRITING.lock();
    for record in records(home) {
        if let Ok(info) = store.info_by_id(record.workspace)
            && info.name != record.name
        {
            Record { name: info.name, ..record }.write(home)?;
        }
    }
    Ok(())
}
