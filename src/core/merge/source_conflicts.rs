//! Conflicts between a workspace and its sources: saving them, marking them in the workspace's
//! files, and dropping those whose cause has gone.
//!
//! The base does not move at a path that is in conflict. Dropping a conflict therefore loses
//! nothing: if it still holds, the next apply or refresh finds it again.

use std::sync::Arc;

use super::{
    Clash, Incoming, MergeMode, Plan,
    content::{merge_lines, same, text},
    markers,
};
use crate::{
    Conflict, ConflictKind, Result, Workspace, WorkspacePath,
    index::Want,
    probe::Probe,
    storage::{Blob, Guard},
    tree::{Body, Content, Dispute, Edit, Extent, Leaf, Leaves, Meta, Side, State, Step, Txn},
};

/// A conflict that is ready to be saved.
pub(crate) struct NewConflict {
    clash: Clash,
    theirs: Leaves,
    /// For a text conflict with a folder: the workspace's file, and that file with markers.
    marked: Option<(Leaf, Leaf, Blob)>,
}

impl NewConflict {
    fn dispute(&self, ours: Option<&Leaf>) -> Arc<Dispute> {
        let Clash { path, kind, .. } = self.clash.clone();
        Arc::new(Dispute {
            ours: ours.map(|leaf| Leaves::from([(path.clone(), leaf.clone())])),
            conflict: Conflict { path, kind, with: None, has_markers: ours.is_some() },
            paths: self.clash.paths(),
            theirs: self.theirs.clone(),
        })
    }
}

impl Txn<'_> {
    /// Saves conflicts, and writes markers into the files that nobody has changed meanwhile.
    pub(crate) fn record_with_source(&mut self, all: &[NewConflict]) -> Step<Vec<Conflict>> {
        self.side = Side::Live;
        self.is_rebase = true;
        let mut disputes = Vec::new();
        for new in all {
            let path = &new.clash.path;
            let now = self.view().at(path)?.map(|ino| self.view().leaf(ino)).transpose()?;
            let marked = new.marked.as_ref().filter(|(ours, ..)| {
                now.as_ref().is_some_and(|now| now.meta.version == ours.meta.version)
            });
            if let Some((_, leaf, blob)) = marked {
                self.graft(path, leaf, true)?;
                self.blobs.push(*blob);
            }
            disputes.push(new.dispute(marked.map(|it| &it.0)));
        }
        self.record(&disputes)?;
        Ok(disputes.iter().map(|dispute| dispute.conflict.clone()).collect())
    }
}

impl State {
    async fn base_leaf(&self, path: &WorkspacePath) -> Result<Option<Leaf>> {
        let leaf = self.view(Side::Base).leaf_at(path).await?;
        leaf.map(|leaf| leaf.as_first_seen(&self.index)).transpose()
    }

    /// The merge of both sides at `path`, if they are text and some lines conflict.
    async fn marked_text(
        &self,
        path: &WorkspacePath,
        ours: &Leaf,
        theirs: &Leaf,
    ) -> Result<Option<Vec<u8>>> {
        let base = self.base_leaf(path).await?;
        let merged = merge_lines(&self.index, base.as_ref(), ours, theirs, markers::LONG).await?;
        Ok(merged.and_then(Result::err))
    }

    /// The workspace's own file at `path`, if sandfs replaced it by one with markers for a
    /// conflict with the source and nobody has edited that since.
    pub(crate) async fn file_before_markers(&self, path: &WorkspacePath) -> Result<Option<Leaf>> {
        let dispute = self.tree.disputes.get(path).filter(|it| it.conflict.with.is_none());
        let sides = dispute.and_then(|it| it.ours.as_ref()?.get(path).zip(it.theirs.get(path)));
        let Some((ours, theirs)) = sides else { return Ok(None) };
        let Some(now) = self.live().leaf_at(path).await? else { return Ok(None) };
        let written = self.marked_text(path, ours, theirs).await?;
        let texts = written.zip(text(&self.index, &now).await?);
        let is_untouched =
            texts.is_some_and(|(written, now)| markers::is_as_written(&written, &now));
        Ok(is_untouched.then(|| Leaf { ino: now.ino, ..ours.clone().with_mode(now.meta.mode) }))
    }

    /// Whether the file of a conflict has markers that only a person can take out.
    pub(crate) async fn needs_editing(&self, dispute: &Dispute) -> Result<bool> {
        Ok(dispute.conflict.has_markers
            && self.file_before_markers(&dispute.conflict.path).await?.is_none())
    }

    async fn agree(&self, a: Option<&Leaf>, b: Option<&Leaf>) -> Result<bool> {
        Ok(match a.zip(b) {
            Some((a, b)) => a.meta.mode == b.meta.mode && same(&self.index, a, b, true).await?,
            None => a.is_none() && b.is_none(),
        })
    }

    /// Whether the workspace and the source could now be put together at a conflict's paths.
    async fn is_obsolete(&self, dispute: &Dispute) -> Result<bool> {
        let there = Probe::of(self).around(dispute.paths.iter(), std::iter::empty()).await?;
        let path = &dispute.conflict.path;
        // An edited file waits for `resolve`, unless it has no markers and the source has changed.
        if self.needs_editing(dispute).await?
            && (markers::are_left(self, dispute).await?
                || self.agree(dispute.theirs.get(path), there.get(path)).await?)
        {
            return Ok(false);
        }
        let mut incoming = Vec::new();
        let mut is_source_as_base = true;
        for path in &dispute.paths {
            let before = self.base_leaf(path).await?;
            let after = match self.file_before_markers(path).await? {
                Some(own) => Some(own),
                None => self.live().leaf_at(path).await?,
            };
            let is_unsafe =
                before.as_ref().is_some_and(|it| self.tree.unsafe_bases.contains(&it.ino));
            is_source_as_base &= !is_unsafe && self.agree(before.as_ref(), there.get(path)).await?;
            incoming.push(Incoming { is_unsafe, ..Incoming::new(path.clone(), before, after) });
        }
        let has_dir = |one: &Incoming| {
            one.before.iter().chain(&one.after).chain(there.get(&one.path)).any(Leaf::is_dir)
        };
        if incoming.len() > 1 || incoming.iter().any(has_dir) {
            // The cause may lie in a directory's entries, which are not looked at here.
            let is_dir_there =
                dispute.paths.iter().any(|it| there.get(it).is_some_and(Leaf::is_dir));
            return Ok(is_source_as_base && !is_dir_there);
        }
        let merge_mode = MergeMode::ConflictCheck;
        Ok(Plan::new(&self.index, merge_mode, &incoming, &[], there).await?.clashes.is_empty())
    }

    /// The conflicts with the sources whose cause has gone.
    pub(crate) async fn obsolete_conflicts(&self) -> Result<Vec<WorkspacePath>> {
        let mut found = Vec::new();
        for (path, dispute) in &self.tree.disputes {
            if dispute.conflict.with.is_none() && self.is_obsolete(dispute).await? {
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
        clashes: &[Clash],
    ) -> Result<Vec<NewConflict>> {
        let index = &*state.index;
        let probe = Probe::of(state);
        let found = probe.only(&Vec::from_iter(clashes.iter().flat_map(Clash::paths))).await?;
        index.freeze_entries(found.values().filter_map(Leaf::entry).collect()).await?;
        let mut all = Vec::new();
        for clash in clashes {
            let mut theirs = Leaves::new();
            for (path, leaf) in clash.paths().iter().filter_map(|path| found.get_key_value(path)) {
                theirs.insert(path.clone(), leaf.fixed(index, Want::Small).await?);
            }
            let mut new = NewConflict { clash: clash.clone(), theirs, marked: None };
            self.add_markers(state, &mut new).await?;
            all.push(new);
        }
        Ok(all)
    }

    async fn add_markers(&self, state: &State, new: &mut NewConflict) -> Result<()> {
        let (index, path) = (&*state.index, &new.clash.path);
        let is_about_lines = new.clash.also.is_none()
            && matches!(new.clash.kind, ConflictKind::BothChanged | ConflictKind::BothAdded);
        if !is_about_lines {
            return Ok(());
        }
        let ours = state.live().leaf_at(path).await?;
        let Some((ours, theirs)) = ours.zip(new.theirs.get_mut(path)) else { return Ok(()) };
        let folder = Probe::of(state).locate(path)?.filter(|(root, _)| root.root.mutable);
        let Some((root, _)) = folder else { return Ok(()) };
        let Some(text) = state.marked_text(path, &ours, theirs).await? else { return Ok(()) };
        // The markers are told from a person's edits by merging again, which needs all of the text.
        let whole = self::text(index, theirs).await?.unwrap_or_default();
        if theirs.content(index)?.stored < whole.len() as u64 {
            return Ok(());
        }
        let name = self.name().unwrap_or_else(|| "workspace".into());
        let blob = index.storage.write_blob(&markers::label(&text, &name, &root.root.label))?;
        let mut content = Content::default();
        content.write(0, Extent::whole(blob));
        let meta = Meta { version: index.storage.new_version(), ..ours.meta };
        let marked = Leaf { ino: ours.ino, meta, body: Body::File(content) };
        new.marked = Some((ours.fixed(index, Want::All).await?, marked, blob));
        Ok(())
    }

    /// Saves conflicts that an apply has found, seen from the workspace. The caller must hold an
    /// epoch guard, so that no collection frees their content meanwhile.
    pub(crate) async fn record_conflicts(
        &self,
        clashes: &[Clash],
        _: &Guard,
    ) -> Result<Vec<Conflict>> {
        let all = self.prepare_conflicts(&*self.state()?, clashes).await?;
        self.change_guarded(|txn| {
            txn.is_step = false;
            txn.record_with_source(&all)
        })
        .await
    }

    /// Drops each conflict with a source whose cause has gone, and takes its markers out again.
    /// [`Self::apply`] and [`Self::refresh`] do this by themselves.
    pub async fn drop_obsolete_conflicts(&self) -> Result<()> {
        let has_any = self.conflicts()?.iter().any(|it| it.with.is_none());
        if !has_any || self.check_current().is_err() {
            return Ok(());
        }
        let _turn = self.0.turn.lock().await;
        self.flush_all().await?;
        self.drop_obsolete_in_turn().await
    }

    /// Like [`Self::drop_obsolete_conflicts`], for a caller that has locked the `turn` mutex already.
    pub(crate) async fn drop_obsolete_in_turn(&self) -> Result<()> {
        let (_guard, state) = self.guarded_state()?;
        let mut obsolete = Vec::new();
        for path in state.obsolete_conflicts().await? {
            obsolete.push((state.file_before_markers(&path).await?, path));
        }
        if obsolete.is_empty() {
            return Ok(());
        }
        self.change_guarded(|txn| {
            txn.is_step = false;
            txn.is_rebase = true;
            for (own, path) in &obsolete {
                if txn.check_untouched(path, &state.tree.live).is_err() {
                    continue;
                }
                own.iter().try_for_each(|own| txn.graft(path, own, true).map(drop))?;
                txn.push(Edit::Dispute(path.clone(), None))?;
            }
            Ok(())
        })
        .await
    }

    /// A [checkpoint](Self::checkpoint) without the markers that sandfs wrote for conflicts with
    /// the sources. A conflict stays in it only if its file was edited since, or rests on a stale read.
    pub async fn checkpoint_without_markers(&self) -> Result<Self> {
        let checkpoint = self.checkpoint().await?;
        let (_guard, state) = checkpoint.guarded_state()?;
        let bases = Default::default();
        let mut txn = Txn::new(State::clone(&state), &bases);
        txn.is_rebase = true;
        for (path, dispute) in state.tree.disputes.iter().filter(|it| it.1.conflict.with.is_none())
        {
            // A stale read may have erased the user's edit, wherever the file goes.
            let is_stale = dispute.conflict.kind == ConflictKind::StaleRead;
            if is_stale || state.needs_editing(dispute).await? {
                continue;
            }
            if let Some(own) = state.file_before_markers(path).await? {
                state.live().settle(|| txn.graft(path, &own, true)).await?;
            }
            txn.push(Edit::Dispute(path.clone(), None))?;
        }
        Ok(match checkpoint.0.past.clone() {
            Some(moment) if txn.is_edited => self.frozen(moment, Arc::new(txn.state)),
            _ => checkpoint,
        })
    }
}
