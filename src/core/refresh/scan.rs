//! Finds where the sources differ from a workspace's base, in the directories listed so far.

use std::collections::{BTreeMap, BTreeSet};

use sha1::{Digest, Sha1};

use super::RefreshOptions;
use crate::{
    ErrorKind, Ino, Kind, Name, Pinning, Result, SourceMeta, Version, WorkspacePath,
    delta::{Filter, deltas},
    index::{Index, IndexEntry},
    merge::Incoming,
    probe::{Metas, SourceProbe},
    storage::CHUNK,
    tree::{Body, Content, Leaf, Side, State, View},
};

/// One pass over the sources, with the differences from the base that it found.
pub(super) struct SourceScan<'a> {
    state: &'a State,
    base: View<'a>,
    probe: SourceProbe<'a>,
    options: &'a RefreshOptions,
    /// Each path that differs, with what the base has there, and in `after` what the source has.
    before: BTreeMap<WorkspacePath, Option<Leaf>>,
    after: Metas,
    /// The frozen files that are unchanged, and only go back to following their source.
    pub unfrozen: BTreeSet<WorkspacePath>,
    /// Paths whose content changed under the same version, with its hash.
    silently_changed: BTreeMap<WorkspacePath, (Version, [u8; 20])>,
    /// The directories that were looked at.
    pub dirs: Vec<WorkspacePath>,
}

async fn digest(index: &Index, content: &Content) -> Result<[u8; 20]> {
    let mut hasher = Sha1::new();
    for offset in (0..content.size).step_by(CHUNK as usize) {
        hasher.update(content.read(index, offset, CHUNK).await?);
    }
    Ok(hasher.finalize().into())
}

impl<'a> SourceScan<'a> {
    pub async fn run(state: &'a State, options: &'a RefreshOptions) -> Result<Self> {
        let base = state.view(Side::Base);
        let probe = SourceProbe::of(state);
        let mut scan = Self {
            state,
            base,
            probe,
            options,
            before: BTreeMap::new(),
            after: Metas::new(),
            unfrozen: BTreeSet::new(),
            silently_changed: BTreeMap::new(),
            dirs: Vec::new(),
        };
        let mut pending = Vec::new();
        for at in options.dirs.clone().unwrap_or_else(|| probe.targets.keys().cloned().collect()) {
            // A published workspace at the root differs from the base by its own changes.
            let published = state.published_root().map(|root| root.ino);
            let can_change = probe
                .locate(&at)?
                .is_some_and(|(root, _)| root.root.perishable && Some(root.ino) != published);
            if can_change && let Ok(Some(ino)) = base.at(&at) {
                let meta = probe.stat(&at).await?;
                scan.compare(at, Some(ino), meta, &mut pending).await?;
            }
        }
        while let Some((path, dir, is_there)) = pending.pop() {
            let Ok(known) = base.dir(dir).map(|dir| dir.all()) else { continue };
            let mut entries = BTreeMap::<Name, (Option<Ino>, Option<SourceMeta>)>::new();
            if is_there {
                entries.extend(
                    probe.list(&path).await?.into_iter().map(|(n, meta)| (n, (None, Some(meta)))),
                );
                scan.dirs.push(path.clone());
            }
            for (name, link) in known {
                entries.entry(name).or_default().0 = Some(link.ino);
            }
            let mut below = Vec::new();
            for (name, (ino, meta)) in entries {
                let path = path.join(&name);
                if !probe.targets.contains_key(&path) {
                    scan.compare(path, ino, meta, &mut below).await?;
                }
            }
            pending.extend(
                below.into_iter().filter(|(.., is_there)| options.dirs.is_none() || !is_there),
            );
        }
        Ok(scan)
    }

    /// Compares one path. A directory of the base is added to `pending`, with whether the source
    /// still has it.
    async fn compare(
        &mut self,
        path: WorkspacePath,
        ino: Option<Ino>,
        meta: Option<SourceMeta>,
        pending: &mut Vec<(WorkspacePath, Ino, bool)>,
    ) -> Result<()> {
        let index = self.probe.index;
        if self.probe.is_private(&path)?
            && !self.is_private_added_or_removed(&path, ino, &meta).await?
        {
            return Ok(());
        }
        let old = ino.map(|ino| self.base.leaf(ino)?.as_first_seen(index)).transpose()?;
        let is_dir = meta.as_ref().is_some_and(|meta| meta.kind == Kind::Dir);
        if let Some(dir) = old.as_ref().filter(|old| old.is_dir()) {
            if let (Some(lower), Some(meta)) = (self.base.node(dir.ino)?.body.lower(), &meta) {
                // If it were listed later, it would show the entries of a source that has been
                // replaced.
                let lower = index.find(lower)?;
                if is_dir && !lower.root.mutable && lower.meta().version != meta.version {
                    index.list(lower.ino).await.map_err(|error| error.at(&path))?;
                }
            }
            pending.push((path.clone(), dir.ino, is_dir));
            if !is_dir && self.probe.has_source_below(&path) {
                return Ok(());
            }
        }
        let is_ours = match &old {
            Some(old) => matches!(old.body, Body::File(_)),
            None => matches!(self.state.live().at(&path), Ok(Some(_))) && !is_dir,
        };
        if self.options.unattended && is_ours {
            return Ok(());
        }
        if let Some((old, meta)) = old.as_ref().zip(meta.as_ref())
            && !self.differs(&path, old, meta).await?
        {
            return Ok(());
        }
        self.after.extend(meta.map(|meta| (path.clone(), meta)));
        self.before.insert(path, old);
        Ok(())
    }

    /// Returns whether a private `.git` comes or goes as a whole. Its files are never merged.
    async fn is_private_added_or_removed(
        &self,
        path: &WorkspacePath,
        ino: Option<Ino>,
        meta: &Option<SourceMeta>,
    ) -> Result<bool> {
        let views = [self.base, self.state.live()];
        Ok(match (ino, meta) {
            (Some(_), None) => {
                deltas(views, &Filter::within(std::slice::from_ref(path))).await?.is_empty()
            }
            (None, Some(_)) => views[1].leaf_at(path).await?.is_none(),
            _ => false,
        })
    }

    /// Returns whether the source's entry `meta` differs from the base's leaf `old`.
    async fn differs(
        &mut self,
        path: &WorkspacePath,
        old: &Leaf,
        meta: &SourceMeta,
    ) -> Result<bool> {
        let found = self.base.followed(old.ino)?;
        let mode = match &found {
            Some(found) if self.base.own(old.ino)?.is_none() => found.first_meta().mode,
            _ => old.meta.mode,
        };
        let differs = match &old.body {
            _ if old.kind() != meta.kind || mode != meta.mode => true,
            Body::Follows(_) | Body::File(_) => old.meta.version != meta.version,
            Body::Symlink(target) => Some(target) != meta.target.as_ref(),
            Body::Special(_, device) => *device != meta.device,
            Body::Dir(_) => false,
        };
        if differs || meta.kind != Kind::File {
            return Ok(differs);
        }
        if self.options.verify && self.has_other_bytes(path, old, found.as_ref(), meta).await? {
            return Ok(true);
        }
        let Some(found) = found.filter(|it| it.status.frozen) else { return Ok(false) };
        let stays_frozen = found.root.pinning == Pinning::Frozen
            || self.probe.index.source(&found)?.freezable().is_some_and(|it| it.is_frozen());
        Ok(!stays_frozen && self.unfrozen.insert(path.clone()))
    }

    /// Hashes the source's file, to compare it with the base's copy or else with its last hash.
    async fn has_other_bytes(
        &mut self,
        path: &WorkspacePath,
        old: &Leaf,
        found: Option<&IndexEntry>,
        meta: &SourceMeta,
    ) -> Result<bool> {
        let index = self.probe.index;
        let mut hasher = Sha1::new();
        let (root, below) = self.probe.locate(path)?.ok_or(ErrorKind::Stale)?;
        let source = index.source(&root)?;
        for offset in (0..meta.size).step_by(CHUNK as usize) {
            match crate::index::with_time_limit(source, source.read(&below, offset, CHUNK as usize))
                .await
            {
                Ok((bytes, now)) if now.version == meta.version => hasher.update(bytes),
                Err(error) if error.kind() == ErrorKind::Denied => return Ok(false),
                Err(error) if error.kind() != ErrorKind::SourceChanged => {
                    return Err(error.at(path));
                }
                _ => return Ok(true),
            }
        }
        let now = <[u8; 20]>::from(hasher.finalize());
        let copy = old.content(index)?;
        let earlier = match found.and_then(|found| found.status.digest) {
            _ if copy.stored() == copy.size => digest(index, &copy).await?,
            Some((version, earlier)) if version == meta.version => earlier,
            _ => {
                let note = |found: &IndexEntry| {
                    index.update_status(found.ino, None, |it| it.digest = Some((meta.version, now)))
                };
                return found.map_or(Ok(()), note).map(|()| false);
            }
        };
        if earlier != now {
            self.silently_changed.insert(path.clone(), (meta.version, now));
        }
        Ok(earlier != now)
    }

    pub fn has_changes(&self) -> bool {
        !self.before.is_empty()
    }

    /// Returns the differences as the input of a merge, sorted by path.
    pub fn incoming(&self) -> Result<Vec<Incoming>> {
        let index = self.probe.index;
        let mut after = self.probe.leaves(self.after.clone())?;
        for (path, &digest) in &self.silently_changed {
            let entry = after.get(path).and_then(Leaf::entry).ok_or(ErrorKind::Stale)?;
            let salt = index.storage.new_version().0;
            index.update_status(entry, None, |status| {
                status.salt = salt;
                status.digest = Some(digest);
            })?;
        }
        let change = |(path, before): (&WorkspacePath, &Option<Leaf>)| {
            let has_stale_base =
                before.as_ref().is_some_and(|it| self.state.tree.stale_bases.contains(&it.ino));
            Incoming {
                has_stale_base,
                ..Incoming::new(path.clone(), before.clone(), after.remove(path))
            }
        };
        Ok(self.before.iter().map(change).collect())
    }
}
