//! Refuses to replace or delete a file that a program is working on. The program would go on with
//! the old file, and its next commit or save would be lost or would undo the write.

use std::{collections::BTreeSet, io};

use serde::{Deserialize, Serialize};

use super::tasks::{Task, Writer};
use crate::{
    Error, ErrorKind, Name, Remedy, Result, WorkspacePath,
    merge::Plan,
    quote,
    sqlite::{self, MAIN},
};

/// The extensions for which Word shortens the name of its lock file.
const WORD_DOCUMENTS: [&str; 8] = ["doc", "docm", "docx", "dot", "dotm", "dotx", "odt", "rtf"];
/// The other extensions of files that office programs edit.
const OTHER_DOCUMENTS: [&str; 36] = [
    "csv", "dbf", "fodg", "fodp", "fods", "fodt", "htm", "html", "md", "odb", "odf", "odg", "odm",
    "odp", "ods", "otg", "otp", "ots", "ott", "pdf", "potm", "potx", "pps", "ppsx", "ppt", "pptm",
    "pptx", "tsv", "txt", "xlam", "xls", "xlsb", "xlsm", "xlsx", "xltm", "xltx",
];

/// What a write to a folder does about a SQLite database or an office document that is open there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum IfOpen {
    /// It fails with [`ErrorKind::Busy`] and the file's path, and writes nothing.
    #[default]
    Refuse,
    /// It replaces or deletes the file like any other.
    Replace,
}

/// The files of a plan that a program could have open.
#[derive(Default)]
pub(super) struct Openable {
    /// The main files of the databases.
    databases: BTreeSet<WorkspacePath>,
    /// Each document, with a path at which its lock file would be.
    documents: Vec<(WorkspacePath, WorkspacePath)>,
}

/// Returns the names of the lock files that LibreOffice and Microsoft Office put beside an open
/// document.
fn lock_names(name: &str) -> Vec<String> {
    let Some((stem, extension)) = name.rsplit_once('.') else { return Vec::new() };
    let extension = &*extension.to_ascii_lowercase();
    let is_word = WORD_DOCUMENTS.contains(&extension);
    if !is_word && !OTHER_DOCUMENTS.contains(&extension) {
        return Vec::new();
    }
    let mut names = vec![format!(".~lock.{name}#"), format!("~${name}")];
    // Word drops one character of a stem of seven, and two of a longer one.
    let dropped = stem.encode_utf16().count().saturating_sub(6).min(2);
    if is_word && dropped > 0 {
        names.push(format!("~${}", String::from_iter(name.chars().skip(dropped))));
    }
    names
}

fn lock_paths(path: &WorkspacePath) -> Vec<WorkspacePath> {
    let Some((dir, name)) = path.parent().zip(path.name()) else { return Vec::new() };
    let names = str::from_utf8(name.as_bytes()).map(lock_names).unwrap_or_default();
    names.into_iter().filter_map(|name| Some(dir.join(&Name::new(name).ok()?))).collect()
}

fn refusal(path: &WorkspacePath, why: &str) -> Error {
    let message = format!("{why}, so nothing was written; close it first");
    Error::new(ErrorKind::Busy, message).at(path).with_remedy(Remedy::ReplaceOpenFile)
}

impl Writer<'_> {
    /// Finds the databases and documents that `tasks` replace or delete, and checks them.
    pub async fn watch_open_files(&mut self, plan: &Plan, tasks: &[Task]) -> Result<()> {
        if self.if_open == IfOpen::Replace {
            return Ok(());
        }
        let mut found = Openable::default();
        let units = BTreeSet::from_iter(plan.databases.iter().map(|it| &it.files[MAIN].path));
        for task in tasks {
            if task.is_chmod() || !task.root.root.mutable {
                continue;
            }
            for main in sqlite::possible_mains(&task.path) {
                let Some(leaf) = plan.ours.get(&main) else { continue };
                if units.contains(&main)
                    || sqlite::has_signature(self.probe.index, leaf, MAIN).await?
                {
                    found.databases.insert(main);
                }
            }
            if task.before.as_ref().is_some_and(|old| !old.is_dir()) {
                let locks = lock_paths(&task.path).into_iter();
                found.documents.extend(locks.map(|lock| (task.path.clone(), lock)));
            }
        }
        self.openable = found;
        self.check_closed().await
    }

    async fn is_database_open(&self, path: &WorkspacePath) -> Result<io::Result<bool>> {
        let Some((root, below)) = self.probe.locate(path)? else { return Ok(Ok(false)) };
        Ok(self.destination(&root, path)?.is_database_open(&below).await)
    }

    /// Fails if a program has opened a watched database while other files were being written.
    pub async fn check_database_closed(&self, main: &WorkspacePath) -> Result<()> {
        if self.openable.databases.contains(main)
            && matches!(self.is_database_open(main).await?, Ok(true))
        {
            let message = "a program has just opened this database, and must close it";
            return Err(Error::new(ErrorKind::Busy, message).at(main));
        }
        Ok(())
    }

    /// Fails if a program has one of the watched files open.
    pub async fn check_closed(&self) -> Result<()> {
        for path in &self.openable.databases {
            let unknown = |cause| refusal(path, &format!("this database may be open ({cause})"));
            if self.is_database_open(path).await?.map_err(unknown)? {
                return Err(refusal(path, "a program has this database open"));
            }
        }
        for (path, lock) in &self.openable.documents {
            // A disk may refuse such a name altogether, and then has no lock file.
            if let (Ok(Some(_)), Some(name)) = (self.probe.stat(lock).await, lock.name()) {
                let name = quote(name.as_bytes());
                return Err(refusal(
                    path,
                    &format!("the lock file {name} says that this document is open"),
                ));
            }
        }
        Ok(())
    }
}
