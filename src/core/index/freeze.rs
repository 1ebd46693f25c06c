//! Stops entries from following their source: all of them, or those that the source chooses.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
};

use futures_util::{StreamExt, stream::FuturesUnordered};

use super::{Index, IndexEntry, ListedEntry, PinLevel, data::IndexEdit, with_time_limit};
use crate::{
    Error, ErrorKind, Freeze, FreezePlan, Ino, Kind, MAX_FROZEN_BYTES, MAX_FROZEN_FILES,
    MAX_WARNINGS, Pinning, Result, WorkspacePath, sqlite_main_file,
};

/// How many directories are listed at once.
const AT_ONCE: usize = 8;

/// Returns the edit that marks these entries as retained. They must be sorted.
pub(super) fn retain_edit(entries: impl Iterator<Item = Ino>) -> Option<IndexEdit> {
    let mut runs = Vec::<Range<u64>>::new();
    for Ino(number) in entries {
        match runs.last_mut() {
            Some(run) if run.end == number => run.end += 1,
            _ => runs.push(number..number + 1),
        }
    }
    (!runs.is_empty()).then_some(IndexEdit::Retain(runs))
}

/// What is left to do after some entries were classified.
#[derive(Default)]
struct FreezeQueue {
    dirs: Vec<Ino>,
    /// The size and the number of each file to copy.
    files: Vec<(u64, Ino)>,
}

impl Index {
    /// Freezes new entries, with everything under them, as far as their mappings ask for it.
    pub async fn freeze_entries(&self, entries: Vec<Ino>) -> Result<()> {
        let mut by_root = BTreeMap::<Ino, Vec<IndexEntry>>::new();
        for ino in entries {
            let found = self.find(ino)?;
            by_root.entry(found.root.ino).or_default().push(found);
        }
        for (root, entries) in by_root {
            let root = self.find(root)?;
            if let Some(source) = self.source(&root)?.freezable().filter(|it| it.is_frozen()) {
                self.freeze_chosen(&root, &*source.begin(), &entries).await?;
            }
            if root.root.pinning == Pinning::Frozen {
                for entry in entries {
                    self.freeze_all(entry.ino).await?;
                }
            }
        }
        Ok(())
    }

    /// Lists, pins and freezes all that is at or under an entry.
    pub async fn freeze_all(&self, top: Ino) -> Result<()> {
        let mut pending = vec![top];
        while let Some(ino) = pending.pop() {
            let found = self.find(ino)?;
            let failed = |error: Error| error.within(format!("cannot freeze {}", found.path()));
            match found.meta().kind {
                _ if !found.root.perishable || found.is_retained => {}
                Kind::Dir => {
                    let listing = self.list(ino).await.map_err(failed)?;
                    pending.extend(listing.entries.iter().map(|entry| entry.ino));
                }
                Kind::File => self.freeze_file(ino).await.map_err(failed)?,
                _ => {}
            }
        }
        Ok(())
    }

    async fn freeze_file(&self, ino: Ino) -> Result<()> {
        let base_version = self.base_version(ino, PinLevel::Always).await?;
        self.freeze(ino, &base_version.meta, base_version.pin)
    }

    /// Freezes what `plan` chooses at and under `tops`.
    async fn freeze_chosen(
        &self,
        root: &IndexEntry,
        plan: &dyn FreezePlan,
        tops: &[IndexEntry],
    ) -> Result<()> {
        let mut pending = FreezeQueue::default();
        let mut by_dir = BTreeMap::<WorkspacePath, Vec<ListedEntry>>::new();
        for top in tops {
            let path = top.path();
            match path.parent().zip(path.name()) {
                Some((dir, name)) => {
                    let entry = ListedEntry { ino: top.ino, name, meta: top.meta().clone() };
                    by_dir.entry(dir).or_default().push(entry);
                }
                None => pending.dirs.push(top.ino),
            }
        }
        for (dir, mut entries) in by_dir {
            entries.sort_unstable_by_key(|entry| entry.ino);
            pending.extend(self.classify(root, plan, &dir, &entries).await?);
        }
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < AT_ONCE
                && let Some(dir) = pending.dirs.pop()
            {
                running.push(self.visit(root, plan, dir));
            }
            let Some(found) = running.next().await else { break };
            pending.extend(found?);
        }
        self.copy_smallest(root, pending.files).await
    }

    /// Lists a directory, and classifies its entries.
    async fn visit(
        &self,
        root: &IndexEntry,
        plan: &dyn FreezePlan,
        dir: Ino,
    ) -> Result<FreezeQueue> {
        match self.list(dir).await {
            // Whoever enters the directory later gets this error.
            Err(error) if error.kind() == ErrorKind::Denied => Ok(FreezeQueue::default()),
            Err(error) => Err(error),
            Ok(listing) => self.classify(root, plan, &listing.path, &listing.entries).await,
        }
    }

    /// Saves which of `entries` the source retains, and returns what the others need.
    async fn classify(
        &self,
        root: &IndexEntry,
        plan: &dyn FreezePlan,
        dir: &WorkspacePath,
        entries: &[ListedEntry],
    ) -> Result<FreezeQueue> {
        let described = entries.iter().map(|it| (it.name.clone(), it.meta.clone())).collect();
        let choices = with_time_limit(self.source(root)?, plan.classify(dir, described)).await?;
        let mut pending = FreezeQueue::default();
        let mut retained = Vec::new();
        for (entry, choice) in entries.iter().zip(choices) {
            match (entry.meta.kind, choice) {
                (Kind::Dir, Freeze::Copy) => pending.dirs.push(entry.ino),
                (Kind::File, Freeze::Copy) => pending.files.push((entry.meta.size, entry.ino)),
                (Kind::File, Freeze::Retained) => retained.push(entry.ino),
                _ => {}
            }
        }
        self.add(Vec::from_iter(retain_edit(retained.into_iter())))?;
        Ok(pending)
    }

    /// Copies files up to the limits, and leaves a warning that the others follow the source.
    async fn copy_smallest(&self, root: &IndexEntry, mut files: Vec<(u64, Ino)>) -> Result<()> {
        files.sort_unstable();
        let mut bytes = 0u64;
        let fits = |(size, _): &&(u64, Ino)| {
            bytes = bytes.saturating_add(*size);
            bytes <= MAX_FROZEN_BYTES
        };
        let count = files.iter().take(MAX_FROZEN_FILES).take_while(fits).count();
        let (copied, too_large) = files.split_at(count);
        let mut following = Vec::new();
        let unfrozen = too_large.iter().map(|&(_, ino)| Ok(self.find(ino)?.path()));
        let unfrozen = unfrozen.collect::<Result<HashSet<_>>>()?;
        for &(_, ino) in copied {
            use ErrorKind::{Denied, Source, SourceChanged};
            // The log of a database that follows the folder must follow it too.
            if sqlite_main_file(&self.find(ino)?.path()).is_some_and(|it| unfrozen.contains(&it)) {
                continue;
            }
            match self.freeze_file(ino).await {
                // The file cannot be read, or it is being written all the time.
                Err(error) if matches!(error.kind(), Denied | Source | SourceChanged) => {
                    following.push(format!(
                        "{} is not frozen, and follows the folder: {}",
                        self.find(ino)?.path(),
                        error.problem()
                    ));
                }
                outcome => outcome?,
            }
        }
        if let Some(&(_, largest)) = too_large.last() {
            let others = match too_large.len() - 1 {
                0 => "follows".into(),
                count => format!("and {count} more files follow"),
            };
            following.push(format!(
                "{} {others} the folder, because only {} MiB in {MAX_FROZEN_FILES} edited or \
                 untracked files are frozen; freeze the whole source to copy all",
                self.find(largest)?.path(),
                MAX_FROZEN_BYTES >> 20,
            ));
        }
        if root.root.pinning == Pinning::Frozen {
            return Ok(());
        }
        self.warn(root.ino, following.into_iter().rev().take(MAX_WARNINGS).collect())
    }
}

impl FreezeQueue {
    fn extend(&mut self, more: Self) {
        self.dirs.extend(more.dirs);
        self.files.extend(more.files);
    }
}
