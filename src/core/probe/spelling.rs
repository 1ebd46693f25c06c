//! Distinguishes a file's own name from another spelling of it. A disk that folds letter case finds
//! the file under both.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::SourceProbe;
use crate::{Name, Result, WorkspacePath};

/// Returns a key that is the same for all names that differ only in letter case.
pub(crate) fn folded(name: &Name) -> String {
    String::from_utf8_lossy(name.as_bytes()).to_uppercase().to_lowercase()
}

/// Returns a key that is the same for all paths in one directory whose names differ only in letter
/// case.
pub(crate) fn folded_sibling(path: &WorkspacePath) -> Option<(WorkspacePath, String)> {
    Some((path.parent()?, folded(&path.name()?)))
}

/// Checks the spelling of paths that could stand for one file. If both spellings were taken for
/// files, a rename between them would delete the only copy.
pub(super) struct Spellings {
    ambiguous: HashSet<WorkspacePath>,
    listings: HashMap<WorkspacePath, HashSet<Name>>,
}

impl Spellings {
    pub fn among(paths: &BTreeSet<WorkspacePath>) -> Self {
        let mut first = HashMap::new();
        let mut ambiguous = HashSet::new();
        for path in paths {
            if let Some(other) = first.insert(folded_sibling(path), path) {
                ambiguous.extend([other.clone(), path.clone()]);
            }
        }
        Self { ambiguous, listings: HashMap::new() }
    }

    /// Returns whether a path at which the source has something is only another spelling of that.
    /// It lists each directory that has ambiguous paths once.
    pub async fn is_alias(
        &mut self,
        probe: &SourceProbe<'_>,
        path: &WorkspacePath,
    ) -> Result<bool> {
        if !self.ambiguous.contains(path) || probe.targets.contains_key(path) {
            return Ok(false);
        }
        let Some((dir, name)) = path.parent().zip(path.name()) else { return Ok(false) };
        if !self.listings.contains_key(&dir) {
            let names = probe.list(&dir).await?.into_iter().map(|(name, _)| name).collect();
            self.listings.insert(dir.clone(), names);
        }
        Ok(!self.listings[&dir].contains(&name))
    }
}
