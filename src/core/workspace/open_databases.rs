//! Finds the SQLite databases that programs have open in a workspace's live directories and mounts.
//!
//! A connection keeps pages in memory. If its files were replaced, its next commit would undo the
//! replacement, or corrupt the database.

use std::collections::BTreeSet;

use super::Workspace;
use crate::{
    Error, ErrorKind, Result, WorkspacePath,
    sqlite::{self, MAIN, SHM},
    tree::{Leaf, Side, State, View},
};

/// A database that a program has open.
pub(crate) struct OpenDatabase {
    pub files: [WorkspacePath; 4],
    /// The name of the live directory. `None` stands for a mount, whose locks stay in the client,
    /// so that only the `-shm` file shows a connection.
    directory: Option<String>,
}

impl OpenDatabase {
    /// Makes the error for an operation that would replace this database.
    pub fn refusal(&self) -> Error {
        let message = match &self.directory {
            Some(name) => format!(
                "a program has this database open in {name}, so it cannot be replaced; \
                 close it first"
            ),
            None => "its -shm file says that this database is open in a mount, so it cannot be \
                     replaced; close it first, or if its program has crashed remove that file"
                .into(),
        };
        Error::new(ErrorKind::Busy, message).at(&self.files[MAIN])
    }
}

impl Workspace {
    /// Returns the open databases of `state` that one of `paths` is a part of.
    pub(crate) async fn open_databases(
        &self,
        state: &State,
        paths: &[WorkspacePath],
    ) -> Result<Vec<OpenDatabase>> {
        if !self.has_other_writers() || self.is_importer() {
            return Ok(Vec::new());
        }
        let view = state.live();
        let base = state.view(Side::Base);
        // No program has a file open in a directory that was never listed.
        let leaf = |view: View<'_>, path: &WorkspacePath| view.leaf(view.at(path).ok()??).ok();
        let mains = BTreeSet::from_iter(paths.iter().flat_map(sqlite::possible_mains));
        let mut open = Vec::new();
        let mut candidates = Vec::new();
        for path in mains {
            let Some(main) = leaf(view, &path).filter(|it| sqlite::may_be_main(view.index, it))
            else {
                continue;
            };
            let Some(files) = sqlite::files_of(&path) else { continue };
            let version = |view| leaf(view, &files[SHM]).map(|it: Leaf| it.meta.version);
            let has_own_shm = version(view).is_some() && version(view) != version(base);
            if has_own_shm || sqlite::may_have_signature(view.index, &main).await? {
                candidates.push(path);
            }
            if has_own_shm && self.kernel().is_some() {
                open.push(OpenDatabase { files, directory: None });
            }
        }
        if let Some(live) = self.live()
            && !candidates.is_empty()
        {
            for (main, name) in live.open_databases(candidates).await? {
                open.retain(|it| it.files[MAIN] != main);
                let files = sqlite::files_of(&main);
                open.extend(files.map(|files| OpenDatabase { files, directory: Some(name) }));
            }
        }
        Ok(open)
    }

    /// Fails if one of `paths`, which are about to be replaced, is a part of an open database.
    pub(crate) async fn check_databases_closed(
        &self,
        state: &State,
        paths: &[WorkspacePath],
    ) -> Result<()> {
        self.open_databases(state, paths).await?.first().map_or(Ok(()), |it| Err(it.refusal()))
    }
}
