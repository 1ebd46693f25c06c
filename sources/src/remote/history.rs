//! Reads commits, and finds the ones that two histories share.
//!
//! All commits of one workspace form a *line*. A commit names the latest commit of each line that
//! it contains, so most common ancestors are found without a request. Two commits of one line are
//! still followed until they meet, because a home that was copied continues its lines twice.

use std::cmp::Reverse;

use bytes::Bytes;
use sandfs_core::{Ancestry, CommitRef, Result, Timestamp, blocking};

use super::{
    Remote,
    format::{Commit, Hash, Id, MAX_COMMIT, Parent},
};
use crate::cache::Key;

impl From<CommitRef> for Parent {
    fn from(commit: CommitRef) -> Self {
        Self { line: commit.line, time: commit.time.0, hash: Id(commit.hash) }
    }
}

impl Commit {
    /// Returns the reference to this commit, whose hash is `hash`.
    pub fn as_parent(&self, hash: Hash) -> Parent {
        Parent { line: self.line, time: self.time, hash }
    }
}

fn cache_key(hash: Hash) -> Key {
    Key::of(&[b"remote commit", &hash.0])
}

impl Remote {
    pub(super) fn commit_ref(&self, Parent { line, time, hash }: Parent) -> CommitRef {
        CommitRef { remote: self.id, line, time: Timestamp(time), hash: hash.0 }
    }

    pub(super) async fn cache_commit(&self, hash: Hash, bytes: Bytes) -> Result<()> {
        let cache = self.opener.shared_cache();
        blocking(move || {
            cache.put(cache_key(hash), &bytes);
            Ok(())
        })
        .await
    }

    /// Reads a commit. It may come from the cache although the remote no longer has it.
    pub(super) async fn commit(&self, hash: Hash) -> Result<Option<Commit>> {
        let cache = self.opener.shared_cache();
        let cached = blocking(move || Ok(cache.get(cache_key(hash)))).await?;
        if let Some(bytes) = cached.filter(|bytes| Hash::of(bytes) == hash) {
            return Ok(Commit::decode(&bytes));
        }
        self.fetch_commit(hash).await
    }

    /// Reads a commit from the remote itself.
    pub(super) async fn fetch_commit(&self, hash: Hash) -> Result<Option<Commit>> {
        let Some(object) = self.place.get(&hash.key(), MAX_COMMIT).await? else { return Ok(None) };
        if Hash::of(&object.bytes) != hash {
            return Err(self.damaged(format_args!("{} does not match its hash", hash.key())));
        }
        let invalid = || self.damaged(format_args!("{} is not a valid commit", hash.key()));
        let commit = Commit::decode(&object.bytes).ok_or_else(invalid)?;
        self.cache_commit(hash, object.bytes).await?;
        Ok(Some(commit))
    }

    /// Like [`Self::commit`], for one that a ref names.
    pub(super) async fn existing_commit(&self, hash: Hash) -> Result<Commit> {
        self.commit(hash).await?.ok_or_else(|| self.missing_commit(hash))
    }

    pub(super) fn missing_commit(&self, hash: Hash) -> sandfs_core::Error {
        self.damaged(format_args!("{} is missing", hash.key()))
    }

    /// Returns the latest commit of a line that `ours` contains and that `theirs` is or contains.
    async fn meet(
        &self,
        ancestry: &Ancestry,
        ours: Parent,
        theirs: Parent,
    ) -> Result<Option<Parent>> {
        let mut both = [ours, theirs];
        loop {
            let [ours, theirs] = both;
            if ours.hash == theirs.hash
                || ancestry.published_here.contains(&self.commit_ref(theirs))
            {
                return Ok(Some(theirs));
            }
            let later = &mut both[usize::from(theirs.time >= ours.time)];
            let parents = self.commit(later.hash).await?.map(|it| it.parents).unwrap_or_default();
            match parents.into_iter().find(|parent| parent.line == later.line) {
                Some(parent) => *later = parent,
                None => return Ok(None),
            }
        }
    }

    /// Returns the latest commit of `line` that `ancestry` has.
    fn latest_of(&self, ancestry: &Ancestry, line: u64) -> Option<Parent> {
        let is_wanted = |it: &&CommitRef| it.line == line;
        let unconfirmed = || ancestry.published_here.iter().rfind(is_wanted);
        ancestry.latest.iter().find(is_wanted).or_else(unconfirmed).map(|&it| it.into())
    }

    /// Returns whether a state with this ancestry contains the commit `hash`.
    pub(super) async fn is_contained(&self, ancestry: &Ancestry, hash: Hash) -> Result<bool> {
        if ancestry.latest.iter().chain(&ancestry.published_here).any(|it| it.hash == hash.0) {
            return Ok(true);
        }
        let commit = self.existing_commit(hash).await?.as_parent(hash);
        let Some(ours) = self.latest_of(ancestry, commit.line) else { return Ok(false) };
        Ok(self.meet(ancestry, ours, commit).await? == Some(commit))
    }

    /// Returns the latest commit that the remote still has, of those that `ancestry` contains and
    /// that one of `theirs` leads to. The remote is known to have the commit `present`.
    pub(super) async fn common_ancestor(
        &self,
        ancestry: &Ancestry,
        theirs: &[CommitRef],
        present: Hash,
    ) -> Result<Option<Hash>> {
        let theirs = theirs.iter().map(|&it| Parent::from(it));
        let pair = |theirs: Parent| Some((self.latest_of(ancestry, theirs.line)?, theirs));
        let mut pairs = Vec::from_iter(theirs.filter_map(pair));
        pairs.sort_unstable_by_key(|(_, theirs)| Reverse(theirs.time));

        let mut best = None::<Parent>;
        for (ours, candidate) in pairs {
            if best.is_some_and(|best| best.time >= candidate.time) {
                break;
            }
            let Some(shared) = self.meet(ancestry, ours, candidate).await? else { continue };
            if best.is_none_or(|best| best.time < shared.time)
                && (shared.hash == present || self.place.exists(&shared.hash.key()).await?)
            {
                best = Some(shared);
            }
        }
        Ok(best.map(|it| it.hash))
    }
}
