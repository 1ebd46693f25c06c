//! Finds the user's edits to a source folder that programs read directly. Their reads are not
//! recorded, and a directory may be listed only afterwards, so the edits are found by their times.

use std::{collections::HashMap, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::{
    Ino, Result, SourceMeta, Timestamp, WorkspacePath,
    index::{IndexEntry, with_time_limit},
    tree::{Leaf, State},
};

/// The period in which programs may have read a source folder without the workspace seeing it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Unobserved {
    /// The earliest time at which a program may have read it, in any checkout.
    pub since: Timestamp,
    /// When this checkout was made.
    pub began: Timestamp,
}

/// Finds the entries of a source that changed after a program may have read them.
pub(super) struct SourceEdits<'a> {
    start: &'a State,
    since: Timestamp,
    meanwhile: RangeInclusive<Timestamp>,
    /// The source directories that were looked at, by their roots and paths.
    dirs: HashMap<(Ino, WorkspacePath), Option<SourceMeta>>,
}

impl<'a> SourceEdits<'a> {
    pub fn new(start: &'a State, Unobserved { since, began }: Unobserved) -> Self {
        Self { start, since, meanwhile: began..=Timestamp::now(), dirs: HashMap::new() }
    }

    /// Returns the entry of a mutable source, if the leaf shows that entry unchanged.
    fn entry(&self, leaf: &Leaf) -> Option<IndexEntry> {
        let is_untouched = matches!(self.start.live().own(leaf.ino), Ok(None));
        let entry = leaf.entry().or(is_untouched.then_some(leaf.ino))?;
        self.start.index.find(entry).ok().filter(IndexEntry::is_following)
    }

    /// Returns whether a directory changed meanwhile, and whether its entries did.
    async fn changed(&mut self, entry: &IndexEntry, dir: WorkspacePath) -> Result<(bool, bool)> {
        let key = (entry.root.ino, dir);
        if !self.dirs.contains_key(&key) {
            let source = self.start.index.source(entry)?;
            self.dirs.insert(key.clone(), with_time_limit(source, source.stat(&key.1)).await.ok());
        }
        let is_recent = |time| self.meanwhile.contains(&time);
        Ok(self.dirs[&key]
            .as_ref()
            .map_or((false, false), |it| (is_recent(it.ctime), is_recent(it.mtime))))
    }

    /// Returns whether a directory above may have been moved there meanwhile, with older files in
    /// it.
    async fn has_arrived(&mut self, entry: &IndexEntry) -> Result<bool> {
        for dir in entry.path().ancestors().skip(1) {
            let Some(above) = dir.parent() else { break };
            if self.changed(entry, dir).await?.0 && self.changed(entry, above).await?.1 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether the program may not have seen this version of a node that is not a
    /// directory.
    pub async fn is_unseen(&mut self, leaf: &Leaf) -> Result<bool> {
        if leaf.is_dir() {
            return Ok(false);
        }
        let Some(entry) = self.entry(leaf) else { return Ok(false) };
        // An entry that `refresh` or `apply` added is loose, and is judged by its version alone.
        let is_recent = (self.since..=*self.meanwhile.end()).contains(&entry.meta().ctime);
        Ok(entry.meta().version != entry.first_meta().version
            || (entry.listed_in().is_some() && is_recent)
            || self.has_arrived(&entry).await?)
    }

    /// Returns whether a leaf is an empty directory that the program may not have seen.
    pub async fn is_new_dir(&mut self, leaf: &Leaf) -> Result<bool> {
        if !leaf.is_dir() {
            return Ok(false);
        }
        let Some(entry) = self.entry(leaf) else { return Ok(false) };
        let is_empty = self.start.live().dir(leaf.ino).is_ok_and(|it| it.is_empty());
        Ok(is_empty
            && (self.meanwhile.contains(&entry.meta().ctime) || self.has_arrived(&entry).await?))
    }
}
