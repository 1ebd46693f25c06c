//! Marks the workspaces that must not outlive their process, even if the whole machine goes down.
//!
//! The process keeps a file with the workspace's name locked. A daemon that starts deletes each
//! workspace whose file nobody has locked.

use std::{
    fs::{self, File},
    path::PathBuf,
};

use sandfs_core::{Result, check_workspace_name};

use super::{Home, cannot};

const DIR: &str = "temporary";

/// The locked file of one temporary workspace.
pub(crate) struct TemporaryMark {
    /// The workspace's name.
    pub name: String,
    path: PathBuf,
    _locked: File,
}

impl TemporaryMark {
    /// Marks a name that no workspace has yet. It blocks.
    pub fn new(home: &Home, name: &str) -> Result<Self> {
        check_workspace_name(name)?;
        let dir = home.runtime_file(DIR);
        let path = dir.join(name);
        let create = || {
            fs::create_dir_all(&dir)?;
            let file = File::create(&path)?;
            file.lock()?;
            file.sync_all()?;
            Ok::<_, std::io::Error>(file)
        };
        let file = create().map_err(cannot("mark a temporary workspace"))?;
        Ok(Self { name: name.into(), path, _locked: file })
    }

    /// Returns the marks that no process holds any more.
    pub fn abandoned(home: &Home) -> Vec<Self> {
        let take_over = |entry: fs::DirEntry| {
            let file = File::options().write(true).open(entry.path()).ok()?;
            file.try_lock().ok()?;
            let name = entry.file_name().into_string().ok()?;
            Some(Self { name, path: entry.path(), _locked: file })
        };
        let entries = fs::read_dir(home.runtime_file(DIR)).into_iter().flatten().flatten();
        entries.filter_map(take_over).collect()
    }

    /// Removes the mark of a workspace that was deleted.
    pub fn remove(self) {
        let _ = fs::remove_file(self.path);
    }
}
