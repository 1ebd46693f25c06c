//! Conflicts between a workspace and its sources: saving them, marking them in the workspace's
//! files, and dropping those whose cause has gone.
//!
//! The base does not move at a path that is in conflict. Dropping a conflict therefore loses
//! nothing: if it still holds, the next apply or refresh finds it again.

use std::sync::Arc;

use super::{
    Incoming, MergeContext, MergeMode, Plan, PlannedConflict,
    content::{merge_lines, same_leaf, text},
    markers,
};
use crate::{
    Conflict, ConflictKind, FileMerger, Result, Workspace, WorkspacePath, boxed,
    index::PinLevel,
    probe::SourceProbe,
    storage::{Blob, Guard},
    tree::{
        Body, Content, Edit, Extent, Leaf, Leaves, Meta, Mutation, Side, State, StoredConflict,
        TreeResult,
    },
};

/// A conflict that is ready to be saved.
pub(crate) struct NewConflict {
    planned: PlannedConflict,
    theirs: Leaves,
    /// For a text conflict with a folder: the workspace's file, and that file with markers.
    marked: Option<(Leaf, Leaf, Blob)>,
}

impl NewConflict {
    fn stored(&self, ours: Option<&Leaf>) -> Arc<StoredConflict> {
        let PlannedConflict { path, kind, .. } = self.planned.clone();
        Arc::new(StoredConflict {
            ours: ours.map(|leaf| Leaves::from([(path.clone(), leaf.clone())])),
            conflict: Conflict { path, kind, with: None, has_markers: ours.is_some() },
            paths: self.planned.paths(),
            theirs: self.theirs.clone(),
        })
    }
}

impl Mutation<'_> {
    /// Saves conflicts, and writes markers into the files that nobody has changed meanwhile.
    pub(crate) fn store_source_conflicts(
        &mut self,
        all: &[NewConflict],
    ) -> TreeResult<Vec<Conflict>> {
        self.side = Side::Live;
        self.is_rebase = true;
        let mut stored_conflicts = Vec::new();
        for new in all {
            let path = &new.planned.path;
            let now = self.view().at(path)?.map(|ino| self.view().leaf(ino)).transpose()?;
            let marked = new.marked.as_ref().filter(|(ours, ..)| {
                now.as_ref().is_some_and(|now| now.meta.version == ours.meta.version)
            });
            if let Some((_, leaf, blob)) = marked {
                self.put_leaf(path, leaf, true)?;
                self.blobs.push(*blob);
            }
            stored_conflicts.push(new.stored(marked.map(|it| &it.0)));
        }
        self.store_conflicts(&stored_conflicts)?;
        Ok(stored_conflicts.iter().map(|stored| stored.conflict.clone()).collect())
    }
}

impl State {
    /// Returns the base layer's leaf at `path`, with the version that was first seen.
    async fn base_leaf(&self, path: &WorkspacePath) -> Result<Option<Leaf>> {
        let leaf = self.view(Side::Base).leaf_at(path).await?;
        leaf.map(|leaf| leaf.as_first_seen(&self.index)).transpose()
    }

    /// Returns the merge of both sides at `path`, if they are text and some lines conflict.
    async fn marked_text(
        &self,
        path: &WorkspacePath,
        ours: &Leaf,
        theirs: &Leaf,
    ) -> Result<Option<Vec<u8>>> {
        let base = self.base_leaf(path).await?;
        let merged =
            merge_lines(&self.index, base.as_ref(), ours, theirs, markers::LONG_LENGTH).await?;
        Ok(merged.and_then(Result::err))
    }

    /// Returns the workspace's own file at `path`, if sandfs replaced it by one with markers for a
    /// conflict with the source and nobody has edited that since.
    pub(crate) async fn file_before_markers(&self, path: &WorkspacePath) -> Result<Option<Leaf>> {
        let stored = self.tree.stored_conflicts.get(path).filter(|it| it.conflict.with.is_none());
        let sides = stored.and_then(|it| it.ours.as_ref()?.get(path).zip(it.theirs.get(path)));
        let Some((ours, theirs)) = sides else { return Ok(None) };
        let Some(now) = self.live().leaf_at(path).await? else { return Ok(None) };
        let written = self.marked_text(path, ours, theirs).await?;
        let texts = written.zip(text(&self.index, &now).await?);
        let is_untouched =
            texts.is_some_and(|(written, now)| markers::is_as_written(&written, &now));
        Ok(is_untouched.then(|| Leaf { ino: now.ino, ..ours.clone().with_mode(now.meta.mode) }))
    }

    /// Returns whether the file of a conflict has markers that only a person can take out.
    pub(crate) async fn needs_editing(&self, stored: &StoredConflict) -> Result<bool> {
        Ok(stored.conflict.has_markers
            && self.file_before_markers(&stored.conflict.path).await?.is_none())
    }

    /// Returns whether two sides have the same mode and content, or both have nothing.
    async fn agree(&self, a: Option<&Leaf>, b: Option<&Leaf>) -> Result<bool> {
        Ok(match a.zip(b) {
            Some((a, b)) => {
                a.meta.mode == b.meta.mode && same_leaf(&self.index, a, b, true).await?
            }
            None => a.is_none() && b.is_none(),
        })
    }

    /// Returns whether the workspace and the source could now be put together at a conflict's
    /// paths.
    async fn is_obsolete(
        &self,
        stored: &StoredConflict,
        file_merger: Option<&dyn FileMerger>,
    ) -> Result<bool> {
        let there = SourceProbe::of(self).around(stored.paths.iter(), std::iter::empty()).await?;
        let path = &stored.conflict.path;
        // An edited file waits for `resolve`, unless it has no markers and the source has changed.
        if self.needs_editing(stored).await?
            && (markers::are_left(self, stored).await?
                || self.agree(stored.theirs.get(path), there.get(path)).await?)
        {
            return Ok(false);
        }
        let mut incoming = Vec::new();
        let mut is_source_as_base = true;
        for path in &stored.paths {
            let before = self.base_leaf(path).await?;
            let after = match self.file_before_markers(path).await? {
                Some(own) => Some(own),
                None => self.live().leaf_at(path).await?,
            };
            let has_stale_base =
                before.as_ref().is_some_and(|it| self.tree.stale_bases.contains(&it.ino));
            is_source_as_base &=
                !has_stale_base && self.agree(before.as_ref(), there.get(path)).await?;
            incoming
                .push(Incoming { has_stale_base, ..Incoming::new(path.clone(), before, after) });
        }
        let has_dir = |change: &Incoming| {
            change
                .before
                .iter()
                .chain(&change.after)
                .chain(there.get(&change.path))
                .any(Leaf::is_dir)
        };
        if incoming.len() > 1 || incoming.iter().any(has_dir) {
            // The cause may lie in a directory's entries, which are not looked at here.
            let is_dir_there =
                stored.paths.iter().any(|it| there.get(it).is_some_and(Leaf::is_dir));
            return Ok(is_source_as_base && !is_dir_there);
        }
        let sources = SourceProbe::of(self);
        let context = MergeContext { mode: MergeMode::ConflictCheck, sources, file_merger };
        Ok(Plan::new(context, &incoming, &[], there).await?.conflicts.is_empty())
    }

    /// Returns the conflicts with the sources whose cause has gone.
    pub(crate) async fn obsolete_conflicts(
        &self,
        file_merger: Option<&dyn FileMerger>,
    ) -> Result<Vec<WorkspacePath>> {
        let mut found = Vec::new();
        for (path, stored) in &self.tree.stored_conflicts {
            if stored.conflict.with.is_none() && self.is_obsolete(stored, file_merger).await? {
                found.push(path.clone());
            }
        }
        Ok(found)
    }
}

impl Workspace {
    /// Gets conflicts with the sources ready to be saved. Each keeps the source's version that
    /// conflicted, so that choosing the workspace's side overrides that one and no later one.
    pub(crate) async fn prepare_conflicts(
        &self,
        state: &State,
        conflicts: &[PlannedConflict],
    ) -> Result<Vec<NewConflict>> {
        let index = &*state.index;
        let probe = SourceProbe::of(state);
        let found =
            probe.only(&Vec::from_iter(conflicts.iter().flat_map(PlannedConflict::paths))).await?;
        index.freeze_entries(found.values().filter_map(Leaf::entry).collect()).await?;
        let mut all = Vec::new();
        for planned in conflicts {
            let mut theirs = Leaves::new();
            for (path, leaf) in planned.paths().iter().filter_map(|path| found.get_key_value(path))
            {
                theirs.insert(path.clone(), leaf.pinned(index, PinLevel::Small).await?);
            }
            let mut new = NewConflict { planned: planned.clone(), theirs, marked: None };
            self.add_markers(state, &mut new).await?;
            all.push(new);
        }
        Ok(all)
    }

    /// Prepares a file with conflict markers, if this is a text conflict with a folder.
    async fn add_markers(&self, state: &State, new: &mut NewConflict) -> Result<()> {
        let index = &*state.index;
        let path = &new.planned.path;
        let is_about_lines = new.planned.also.is_none()
            && matches!(new.planned.kind, ConflictKind::BothChanged | ConflictKind::BothAdded);
        if !is_about_lines {
            return Ok(());
        }
        let ours = state.live().leaf_at(path).await?;
        let Some((ours, theirs)) = ours.zip(new.theirs.get_mut(path)) else { return Ok(()) };
        let folder = SourceProbe::of(state).locate(path)?.filter(|(root, _)| root.root.mutable);
        let Some((root, _)) = folder else { return Ok(()) };
        let Some(text) = state.marked_text(path, &ours, theirs).await? else { return Ok(()) };
        // Markers are distinguished from a person's edits by merging again, which needs all of the
        // text.
        let whole = self::text(index, theirs).await?.unwrap_or_default();
        if theirs.content(index)?.stored() < whole.len() as u64 {
            return Ok(());
        }
        let name = self.name().unwrap_or_else(|| "workspace".into());
        let blob = index.storage.write_blob(&markers::label(&text, &name, &root.root.label))?;
        let mut content = Content::default();
        content.write(0, Extent::whole(blob));
        let meta = Meta { version: index.storage.new_version(), ..ours.meta };
        let marked = Leaf { ino: ours.ino, meta, body: Body::File(content) };
        new.marked = Some((ours.pinned(index, PinLevel::All).await?, marked, blob));
        Ok(())
    }

    /// Saves conflicts that an apply has found, seen from the workspace.
    pub(crate) async fn record_conflicts(
        &self,
        conflicts: &[PlannedConflict],
        _: &Guard,
    ) -> Result<Vec<Conflict>> {
        let all = self.prepare_conflicts(&*self.state()?, conflicts).await?;
        self.change_guarded(|mutation| {
            mutation.is_step = false;
            mutation.store_source_conflicts(&all)
        })
        .await
    }

    /// Drops each conflict with a source whose cause has gone, and takes its markers out again.
    /// [`Self::apply`] and [`Self::refresh`] do this by themselves.
    #[doc(hidden)]
    #[boxed]
    pub async fn drop_obsolete_conflicts(&self) -> Result<()> {
        let has_any = self.conflicts()?.iter().any(|it| it.with.is_none());
        if !has_any || self.check_current().is_err() {
            return Ok(());
        }
        let _lock = self.0.operation_lock.lock().await;
        self.flush_all().await?;
        self.drop_obsolete_locked().await
    }

    /// Like [`Self::drop_obsolete_conflicts`], for a caller that holds the operation lock already.
    pub(crate) async fn drop_obsolete_locked(&self) -> Result<()> {
        let (_guard, state) = self.guarded_state()?;
        let mut obsolete = Vec::new();
        for path in state.obsolete_conflicts(self.file_merger()).await? {
            obsolete.push((state.file_before_markers(&path).await?, path));
        }
        if obsolete.is_empty() {
            return Ok(());
        }
        self.change_guarded(|mutation| {
            mutation.is_step = false;
            mutation.is_rebase = true;
            for (own, path) in &obsolete {
                if mutation.check_untouched(path, &state.tree.live).is_err() {
                    continue;
                }
                own.iter().try_for_each(|own| mutation.put_leaf(path, own, true).map(drop))?;
                mutation.push(Edit::StoredConflict(path.clone(), None))?;
            }
            Ok(())
        })
        .await
    }

    /// Makes a [checkpoint](Self::checkpoint) without the markers that sandfs wrote for conflicts
    /// with the sources. A conflict stays in it only if its file was edited since, or comes from a
    /// stale read.
    #[doc(hidden)]
    #[boxed]
    pub async fn checkpoint_without_markers(&self) -> Result<Self> {
        let checkpoint = self.checkpoint().await?;
        let (_guard, state) = checkpoint.guarded_state()?;
        let bases = Default::default();
        let mut mutation = Mutation::new(State::clone(&state), &bases);
        mutation.is_rebase = true;
        for (path, stored) in
            state.tree.stored_conflicts.iter().filter(|it| it.1.conflict.with.is_none())
        {
            // A stale read may have erased the user's edit, wherever the file goes.
            let is_stale = stored.conflict.kind == ConflictKind::StaleRead;
            if is_stale || state.needs_editing(stored).await? {
                continue;
            }
            if let Some(own) = state.file_before_markers(path).await? {
                state.live().with_listings(|| mutation.put_leaf(path, &own, true)).await?;
            }
            mutation.push(Edit::StoredConflict(path.clone(), None))?;
        }
        Ok(match checkpoint.0.past.clone() {
            Some(state_ref) if mutation.is_edited => {
                self.read_only_view(state_ref, Arc::new(mutation.state))
            }
            _ => checkpoint,
        })
    }
}
