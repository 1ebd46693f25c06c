//! Makes the commit of a publish, and moves the ref to it.

use std::{
    collections::HashSet,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use sandfs_core::{CommitRef, Error, ErrorKind, Export, Result, Timestamp};

use super::{memo::unusable_packs, start_again, target::Target, trees::Trees};
use crate::{
    FolderSource,
    remote::{
        RemoteRef, RemoteSource,
        format::{self, Commit, Hash, MAX_COMMIT, Mapping, PackId, Parent},
        header::Header,
        refs::{Ref, ref_key},
    },
};

/// The most parents of a commit. The oldest are left out.
const MAX_PARENTS: usize = 256;
/// If writing the ref takes longer than this, the packs are checked once more afterwards.
const SLOW_WRITE: Duration = Duration::from_secs(5);
/// How often a ref is written that refuses the write although it has not changed.
const ATTEMPTS: usize = 3;

pub(super) fn conflict(export: &Export, reference: &RemoteRef) -> Error {
    // Only a refresh brings a fork what the other side has from its folder.
    let how = if export.view().published_source().is_some() { "refresh to" } else { "merge" };
    let message = format!(
        "{reference} has work that this workspace lacks, so nothing was published; {how} it and \
         publish again, or choose another name"
    );
    Error::new(ErrorKind::Exists, message)
}

/// Returns the line of the workspace in the target, and the parents of its next commit.
pub(super) fn lineage(
    export: &Export,
    target: &Target,
    present: Option<&Ref>,
) -> Result<(u64, Vec<Parent>)> {
    let is_here = |commit: &&CommitRef| commit.remote == target.remote.id;
    let line = match export.own_commits().iter().find(is_here) {
        Some(commit) => commit.line,
        None => u64::from_le_bytes(format::random()?),
    };
    // Those of other remotes stay, so that a merge can tell that it lacks its common ancestor.
    let mut parents = export.ancestry.latest.clone();
    // A publish that was killed may have moved the ref without confirming its commit.
    let is_named = |commit: &&CommitRef| present.is_some_and(|it| it.commit.0 == commit.hash);
    if let Some(named) = export.ancestry.published_here.iter().find(is_named)
        && parents.iter().all(|it| it.line != named.line || it.time < named.time)
    {
        parents.retain(|it| it.line != named.line);
        parents.insert(0, *named);
    }
    let source = export.view().published_source();
    let origin = source.as_ref().and_then(|it| Some(it.published()?.commit().this.line));
    parents.sort_by_key(|it| (it.line != line, Some(it.line) != origin));
    let parents = parents.into_iter().map(Parent::from);
    let parents = parents.filter(|it| !target.header.condemns_commit(&it.hash)).take(MAX_PARENTS);
    Ok((line, parents.collect()))
}

/// Returns the label of a workspace's first source, under which its memo is kept.
pub(super) fn first_label(export: &Export) -> Result<String> {
    Ok(export.view().mappings()?.into_iter().next().map(|it| it.label).unwrap_or_default())
}

pub(super) fn make_commit(
    export: &Export,
    target: &Target,
    (line, parents): (u64, Vec<Parent>),
    Trees { root, base, details }: Trees,
    message: &str,
) -> Result<Commit> {
    let mut mappings = Vec::new();
    for (at, settings) in export.mappings.iter().cloned() {
        let sandfs_core::IgnoreSettings { excludes, ignores_case, ignores_all, is_commit, .. } =
            settings;
        mappings.push(Mapping { at, excludes, ignores_case, ignores_all, is_commit });
    }
    let folder = export.view().mappings()?.into_iter().find(|mapping| mapping.at.is_root());
    let folder = folder.and_then(|mapping| FolderSource::path_in(&mapping.spec?));
    let after_parents = parents.iter().map(|parent| parent.time.saturating_add(1));
    let mut commit = Commit {
        line,
        time: after_parents.fold(Timestamp::now().0, i64::max),
        parents,
        root,
        base,
        details,
        policy: export.view().policy().globs(),
        applied_rules: export.rules.clone(),
        inherited_rules: Vec::new(),
        mappings,
        outside: target.outside_sources(),
        project: first_label(export)?,
        root_path: folder.and_then(|it| it.into_os_string().into_string().ok()),
        message: message.into(),
    };
    let source = export.view().published_source();
    if let Some((_, origin)) =
        source.as_deref().and_then(RemoteSource::of).map(RemoteSource::stored_commit)
    {
        commit.project = origin.project.clone();
        commit.root_path = origin.root_path.clone();
        let rules = origin.applied_rules.iter().chain(&origin.inherited_rules);
        commit.inherited_rules = rules.filter(|it| !export.rules.contains(it)).cloned().collect();
    }
    Ok(commit)
}

/// Returns whether `new` would add nothing to `old`, whose hash is `hash`.
pub(super) fn repeats(new: &Commit, old: &Commit, hash: Hash) -> bool {
    let is_known = |parent: &Parent| parent.hash == hash || old.parents.contains(parent);
    new.parents.iter().all(is_known)
        && Commit { time: old.time, parents: old.parents.clone(), ..new.clone() } == *old
}

pub(super) fn encode(commit: &Commit) -> Result<Bytes> {
    let bytes = format::encode(commit);
    if bytes.len() as u64 > MAX_COMMIT || Commit::decode(&bytes).is_none() {
        let message = "its policy, its mappings and its ignore patterns take over 1 MiB";
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    Ok(bytes.into())
}

/// A commit whose packs have arrived.
pub(super) struct ReadyCommit<'a> {
    pub target: &'a Target,
    pub this: Parent,
    pub bytes: Bytes,
    pub packs: HashSet<PackId>,
}

impl ReadyCommit<'_> {
    /// Fails if garbage collection has condemned or deleted anything that the commit needs.
    async fn check_whole(&self) -> Result<()> {
        let Target { remote, header: earlier, .. } = self.target;
        let collected = || start_again("garbage collection keeps removing what was sent");
        let header = Header::read(&remote.place).await?.filter(|it| it.id() == remote.id);
        let header = header.ok_or_else(collected)?;
        if header.generation() == earlier.generation() {
            return Ok(());
        }
        for hash in self.target.used_commits().into_iter().chain([self.this.hash]) {
            if header.condemns_commit(&hash) || !remote.place.exists(&hash.key()).await? {
                return Err(collected());
            }
        }
        let lost = unusable_packs(remote, &header, self.packs.clone(), true).await?;
        if lost.is_empty() { Ok(()) } else { Err(collected()) }
    }

    /// Writes the ref, if it still is `present`. Returns whether it did.
    async fn move_ref(&self, reference: &RemoteRef, present: Option<Ref>) -> Result<bool> {
        let remote = &self.target.remote;
        let key = ref_key(reference.name());
        let old = present.as_ref().map(|it| it.commit);
        let mut present = present;
        for _ in 0..ATTEMPTS {
            let text = Bytes::from(format!("{}\n", self.this.hash));
            if remote.place.put_if(&key, text, present.as_ref().map(|it| &it.object)).await? {
                return Ok(true);
            }
            present = remote.read_ref(reference.name()).await?;
            match present.as_ref().map(|it| it.commit) {
                // The write had arrived, and its reply was lost.
                Some(now) if now == self.this.hash => return Ok(true),
                now if now != old => break,
                _ => {}
            }
        }
        Ok(false)
    }

    /// Sends the commit, and moves the ref to it.
    pub async fn publish(
        self,
        export: &Export,
        reference: &RemoteRef,
        present: Option<Ref>,
    ) -> Result<()> {
        let remote = &self.target.remote;
        let commit = remote.commit_ref(self.this);
        remote.place.put(&self.this.hash.key(), self.bytes.clone()).await?;
        remote.cache_commit(self.this.hash, self.bytes.clone()).await?;
        export.record(commit, false).await?;

        // The system's time is used, because it goes on while the machine sleeps.
        let checked = SystemTime::now();
        self.check_whole().await?;
        if !self.move_ref(reference, present).await? {
            return Err(conflict(export, reference));
        }
        if !checked.elapsed().is_ok_and(|time| time < SLOW_WRITE) {
            self.check_whole().await?;
        }
        export.record(commit, true).await
    }
}
