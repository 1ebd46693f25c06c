//! Finds the user's edits to a source folder that programs read directly. Nothing says what they
//! read, and a directory may be listed only afterwards, so times must tell.

use std::{collections::HashMap, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::{
    Ino, Result, SourceMeta, Timestamp, WorkspacePath,
    index::{Found, limited},
    tree::{Leaf, State},
};

/// Since when programs may have read a source folder without the workspace seeing it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Unobserved {
    /// When the first program may have, in any checkout.
    pub since: Timestamp,
    /// When this checkout was made.
    pub began: Timestamp,
}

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

    /// The entry of a source that can change, if the workspace has the leaf from one as it is.
    fn entry(&self, leaf: &Leaf) -> Option<Found> {
        let is_untouched = matches!(self.start.live().own(leaf.ino), Ok(None));
        let entry = leaf.entry().or(is_untouched.then_some(leaf.ino))?;
        self.start.index.find(entry).ok().filter(Found::is_following)
    }

    /// Whether a directory changed meanwhile, and whether its entries did.
    async fn changed(&mut self, entry: &Found, dir: WorkspacePath) -> Result<(bool, bool)> {
        let key = (entry.root.ino, dir);
        if !self.dirs.contains_key(&key) {
            let source = self.start.index.source(entry)?;
            self.dirs.insert(key.clone(), limited(source, source.stat(&key.1)).await.ok());
        }
        let is_recent = |time| self.meanwhile.contains(&time);
        Ok(self.dirs[&key]
            .as_ref()
            .map_or((false, false), |it| (is_recent(it.ctime), is_recent(it.mtime))))
    }

    /// Whether a directory above may have been moved there meanwhile, with older files in it.
    async fn has_arrived(&mut self, entry: &Found) -> Result<bool> {
        for dir in entry.path().ancestors().skip(1) {
            let Some(above) = dir.parent() else { break };
            if self.changed(entry, dir).await?.0 && self.changed(entry, above).await?.1 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the program may not have seen this version of anything but a directory.
    pub async fn is_unseen(&mut self, leaf: &Leaf) -> Result<bool> {
        let Some(entry) = self.entry(leaf).filter(|_| !leaf.is_dir()) else { return Ok(false) };
        // An entry that `refresh` or `apply` took in has no home, and tells by its version alone.
        let is_recent = (self.since..=*self.meanwhile.end()).contains(&entry.meta().ctime);
        Ok(entry.meta().version != entry.first_meta().version
            || (entry.home().is_some() && is_recent)
            || self.has_arrived(&entry).await?)
    }

    /// Whether a leaf is an empty directory that the program may not have seen.
    pub async fn is_new_dir(&mut self, leaf: &Leaf) -> Result<bool> {
        let Some(entry) = self.entry(leaf).filter(|_| leaf.is_dir()) else { return Ok(false) };
        let is_empty = self.start.live().dir(leaf.ino).is_ok_and(|it| it.is_empty());
        Ok(is_empty
            && (self.meanwhile.contains(&entry.meta().ctime) || self.has_arrived(&entry).await?))
    }
}
