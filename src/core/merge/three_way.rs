//! From what came in, and what our side has, to the steps that put both together.

use std::collections::{HashMap, HashSet};

use super::{
    Clash, Database, Incoming, MergeMode, Plan,
    content::{merge_lines, same},
    markers,
};
use crate::{
    ConflictKind, Ino, Result, Timestamp, WorkspacePath,
    index::Index,
    sqlite::MAIN,
    tree::{Body, Content, Dir, Extent, Leaf, Leaves, Meta},
};

enum Verdict {
    Ours,
    New(Leaf),
    /// Perhaps with both sides between markers.
    Clash(ConflictKind, Option<Leaf>),
}

fn follow_one_entry(a: &Leaf, b: &Leaf) -> bool {
    matches!((&a.body, &b.body), (Body::Follows(a), Body::Follows(b)) if a == b)
}

/// Each bit as the side that changed it has it.
pub(super) fn merge_permissions(ancestor: &Leaf, ours: &Leaf, theirs: &Leaf) -> u32 {
    let changed = ancestor.meta.mode ^ theirs.meta.mode;
    (ours.meta.mode & !changed) | (theirs.meta.mode & changed)
}

impl Plan {
    /// `ours` must also have what our side has at the paths of `candidates`.
    pub async fn new(
        index: &Index,
        merge_mode: MergeMode,
        incoming: &[Incoming],
        candidates: &[Database],
        ours: Leaves,
    ) -> Result<Self> {
        let consulted = candidates.iter().flat_map(Database::paths).cloned().collect();
        let plan = Self { ours, consulted, ..Self::default() };
        let mut merger = Merger { index, merge_mode, plan, closed: HashSet::new() };
        let mut databases = Vec::new();
        let mut in_databases = HashSet::new();
        for candidate in candidates {
            let main = &candidate.files[MAIN].origin;
            if !in_databases.contains(main)
                && merger.is_unit(candidate).await.map_err(|it| it.at(main))?
            {
                in_databases.extend(candidate.files.iter().map(|file| &file.origin));
                databases.push(candidate.clone());
            }
        }
        let mut sorted: Vec<&Incoming> =
            incoming.iter().filter(|one| !in_databases.contains(&one.origin)).collect();
        sorted.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let file = |leaf: &Option<Leaf>| leaf.as_ref().filter(|it| !it.is_dir()).map(|it| it.ino);
        let gone = sorted.iter().copied().filter(|it| it.after.is_none());
        let mut gone: HashMap<Ino, &Incoming> =
            gone.filter_map(|it| Some((file(&it.before)?, it))).collect();
        let added = sorted.iter().filter(|it| it.before.is_none());
        let moves: HashMap<&WorkspacePath, &Incoming> =
            added.filter_map(|it| Some((&it.path, gone.remove(&file(&it.after)?)?))).collect();
        let vacated: HashSet<&WorkspacePath> = moves.values().map(|from| &from.path).collect();

        for &one in sorted.iter().filter(|it| !vacated.contains(&it.path)) {
            let outcome = match moves.get(&one.path) {
                _ if merger.is_closed(&one.path) => Ok(()),
                Some(from) => merger.take_move(from, one).await,
                None if one.ends_dir() => Ok(()),
                None => merger.take(one, one.before.as_ref()).await,
            };
            outcome.map_err(|error| error.at(&one.path))?;
        }
        for database in &databases {
            let main = &database.files[MAIN].path;
            if !merger.is_closed(main) {
                merger.merge_database(database).await.map_err(|error| error.at(main))?;
            }
        }
        for one in sorted.into_iter().rev().filter(|it| it.ends_dir()) {
            merger.end_dir(one).await.map_err(|error| error.at(&one.path))?;
        }
        let mut plan = Self { databases, ..merger.plan };
        plan.clashes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(plan)
    }
}

pub(super) struct Merger<'a> {
    pub index: &'a Index,
    pub merge_mode: MergeMode,
    pub plan: Plan,
    /// Paths under which nothing more is done: conflicts, and directories that came in whole.
    closed: HashSet<WorkspacePath>,
}

impl Merger<'_> {
    fn is_closed(&self, path: &WorkspacePath) -> bool {
        !self.closed.is_empty() && path.ancestors().any(|above| self.closed.contains(&above))
    }

    fn clash(&mut self, one: &Incoming, kind: ConflictKind) {
        let also = Some(one.origin.clone()).filter(|origin| *origin != one.path);
        self.plan.clashes.push(Clash { also, ..Clash::new(&one.path, kind) });
        self.closed.insert(one.path.clone());
    }

    /// Puts a leaf, with the directories above it. Returns `false` if a file of ours is in the way.
    pub fn put(&mut self, path: &WorkspacePath, leaf: Leaf) -> bool {
        let missing: Vec<_> =
            path.ancestors().take_while(|it| self.plan.result(it).is_none()).collect();
        if let Some(above) = missing.last().and_then(WorkspacePath::parent)
            && !self.plan.result(&above).is_some_and(Leaf::is_dir)
        {
            self.plan.clashes.push(Clash::new(&above, ConflictKind::FileAndDirectory));
            self.closed.insert(above);
            return false;
        }
        for dir in missing.into_iter().skip(1) {
            let meta = Meta::new(0o755, Timestamp::now(), self.index.storage.new_version());
            self.plan
                .steps
                .insert(dir, Some(Leaf { ino: Ino(0), meta, body: Body::Dir(Dir::default()) }));
        }
        if leaf.is_dir() && leaf.entry().is_some() {
            self.closed.insert(path.clone());
        }
        self.plan.steps.insert(path.clone(), Some(leaf));
        true
    }

    pub async fn same(&mut self, a: &Leaf, b: &Leaf) -> Result<bool> {
        let is_same =
            follow_one_entry(a, b) || same(self.index, a, b, self.merge_mode.is_strict()).await?;
        if let (Body::File(content), &Body::Follows(entry)) = (&a.body, &b.body)
            && is_same
            && self.merge_mode.is_strict()
        {
            self.plan.proven.extend(content.as_blob().map(|blob| (entry, blob)));
        }
        Ok(is_same)
    }

    /// Whether `now` is still `ancestor`, so that nothing is lost with it.
    pub async fn is_untouched(&mut self, ancestor: &Leaf, now: &Leaf) -> Result<bool> {
        Ok(follow_one_entry(ancestor, now)
            || (ancestor.meta.mode == now.meta.mode && self.same(ancestor, now).await?))
    }

    /// `ancestor` is no directory, unless the incoming leaf is one too.
    async fn take(&mut self, one: &Incoming, ancestor: Option<&Leaf>) -> Result<()> {
        let ours = self.plan.result(&one.path).cloned();
        let verdict = match (ancestor, &ours, &one.after) {
            (None, _, None) | (_, None, None) => Verdict::Ours,
            (None, None, Some(theirs)) => Verdict::New(theirs.clone()),
            (Some(ancestor), ours, Some(theirs)) if ancestor.is_dir() => match ours {
                Some(ours) if ours.is_dir() => {
                    with_mode(ours, merge_permissions(ancestor, ours, theirs))
                }
                _ => Verdict::Ours,
            },
            (Some(_), None, Some(theirs)) if theirs.is_dir() => Verdict::New(theirs.clone()),
            (_, Some(ours), theirs)
                if ours.is_dir() && theirs.as_ref().is_none_or(Leaf::is_dir) =>
            {
                Verdict::Ours
            }
            (Some(ancestor), ours, Some(theirs)) if ours.as_ref().is_none_or(Leaf::is_dir) => {
                match ours {
                    _ if self.is_untouched(ancestor, theirs).await? => Verdict::Ours,
                    None => Verdict::Clash(ConflictKind::DeletedHere, None),
                    Some(_) => Verdict::Clash(ConflictKind::FileAndDirectory, None),
                }
            }
            (ancestor, Some(ours), Some(theirs)) if !ours.is_dir() && !theirs.is_dir() => {
                self.merge(ancestor, ours, theirs, one).await?
            }
            (Some(ancestor), Some(ours), _) => return self.replace_file(one, ancestor, ours).await,
            _ => Verdict::Clash(ConflictKind::FileAndDirectory, None),
        };
        self.settle(one, verdict);
        Ok(())
    }

    fn settle(&mut self, one: &Incoming, verdict: Verdict) -> bool {
        match verdict {
            Verdict::Ours => true,
            Verdict::New(leaf) => self.put(&one.path, leaf),
            Verdict::Clash(kind, marked) => {
                let has_markers = marked.is_some();
                if marked.is_none_or(|leaf| self.put(&one.path, leaf)) {
                    self.clash(one, kind);
                    self.plan
                        .clashes
                        .last_mut()
                        .into_iter()
                        .for_each(|it| it.has_markers = has_markers);
                    return has_markers;
                }
                false
            }
        }
    }

    /// The other side deleted a file, or made a directory of it.
    async fn replace_file(&mut self, one: &Incoming, ancestor: &Leaf, ours: &Leaf) -> Result<()> {
        let is_lost_anyway = self.merge_mode.is_from_source() && follow_one_entry(ancestor, ours);
        if one.is_unsafe {
            self.clash(one, ConflictKind::StaleRead);
        } else if (!one.is_moved || is_lost_anyway) && self.is_untouched(ancestor, ours).await? {
            match &one.after {
                Some(dir) => _ = self.put(&one.path, dir.clone()),
                None => _ = self.plan.steps.insert(one.path.clone(), None),
            }
        } else if one.after.is_some() {
            self.clash(one, ConflictKind::FileAndDirectory);
        } else {
            self.clash(one, ConflictKind::DeletedThere);
        }
        Ok(())
    }

    /// The other side deleted a directory, or made a file of it. What was in it is done.
    async fn end_dir(&mut self, one: &Incoming) -> Result<()> {
        let (plan, path) = (&self.plan, &one.path);
        if self.is_closed(path) {
            return Ok(());
        }
        if !plan.result(path).is_some_and(Leaf::is_dir) {
            return self.take(one, None).await;
        }
        let mut inside = plan.ours.range(path.below()).map(|entry| entry.0);
        let is_full = inside.any(|path| plan.result(path).is_some())
            || plan.steps.range(path.below()).any(|(_, new)| new.is_some());
        match (is_full, &one.after) {
            (false, after) => _ = self.plan.steps.insert(path.clone(), after.clone()),
            (true, Some(_)) => self.clash(one, ConflictKind::FileAndDirectory),
            (true, None) => self.plan.kept.push(path.clone()),
        }
        Ok(())
    }

    /// The other side moved a file, and may have changed it too.
    async fn take_move(&mut self, from: &Incoming, to: &Incoming) -> Result<()> {
        let (Some(ancestor), Some(theirs)) = (&from.before, &to.after) else { return Ok(()) };
        let is_unsafe = from.is_unsafe && !self.same(ancestor, theirs).await?;
        let to = &Incoming { origin: from.path.clone(), is_unsafe, ..to.clone() };
        let taken = self.plan.result(&to.path).cloned();
        let Some(ours) = self.plan.result(&from.path).filter(|it| !it.is_dir()).cloned() else {
            if taken.is_some() {
                return self.take(to, Some(ancestor)).await;
            }
            self.clash(to, ConflictKind::DeletedHere);
            return Ok(());
        };
        let verdict = match self.merge(Some(ancestor), &ours, theirs, to).await? {
            _ if from.is_moved => Verdict::Clash(ConflictKind::BothMoved, None),
            Verdict::Ours => Verdict::New(ours),
            Verdict::New(leaf) => Verdict::New(Leaf { ino: ours.ino, ..leaf }),
            clash => clash,
        };
        let verdict = match (verdict, &taken) {
            (verdict, None) => verdict,
            (Verdict::New(leaf), Some(taken)) if self.same(&leaf, taken).await? => Verdict::Ours,
            _ => Verdict::Clash(ConflictKind::BothAdded, None),
        };
        if self.settle(to, verdict) {
            self.plan.steps.insert(from.path.clone(), None);
        }
        Ok(())
    }

    /// None of the three is a directory.
    async fn merge(
        &mut self,
        ancestor: Option<&Leaf>,
        ours: &Leaf,
        theirs: &Leaf,
        one: &Incoming,
    ) -> Result<Verdict> {
        let is_one_kind =
            |other: &Leaf| other.kind() == ours.kind() && other.kind() == theirs.kind();
        let mode =
            ancestor.filter(|it| is_one_kind(it)).map(|it| merge_permissions(it, ours, theirs));
        let take = |otherwise: &Leaf| theirs.clone().with_mode(mode.unwrap_or(otherwise.meta.mode));
        let keep = with_mode(ours, mode.unwrap_or(ours.meta.mode));
        if let Some(ancestor) = ancestor.filter(|_| !one.is_unsafe) {
            if follow_one_entry(ancestor, theirs) {
                return Ok(keep);
            }
            if self.same(ancestor, ours).await? {
                let is_chmod =
                    !self.merge_mode.is_from_source() && self.same(ancestor, theirs).await?;
                return Ok(if is_chmod { keep } else { Verdict::New(take(theirs)) });
            }
        }
        let is_runnable = |leaf: &Leaf| leaf.meta.mode & 0o100 != 0;
        if self.same(theirs, ours).await?
            && (mode.is_some() || is_runnable(ours) == is_runnable(theirs))
        {
            return Ok(if self.merge_mode.is_from_source() {
                Verdict::New(take(ours))
            } else {
                keep
            });
        }
        let kind = match ancestor {
            _ if one.is_unsafe => return Ok(Verdict::Clash(ConflictKind::StaleRead, None)),
            Some(ancestor) if self.same(ancestor, theirs).await? => return Ok(keep),
            Some(_) => ConflictKind::BothChanged,
            None => ConflictKind::BothAdded,
        };
        let lines = match self.merge_mode.merges_lines() {
            true => merge_lines(self.index, ancestor, ours, theirs, markers::USUAL).await?,
            false => None,
        };
        let (text, is_clean) = match lines {
            Some(Ok(text)) if ancestor.is_some() => (text, true),
            Some(Err(text)) if self.merge_mode.writes_markers() => (text, false),
            _ => return Ok(Verdict::Clash(kind, None)),
        };
        let leaf = self.store(ours, &text)?.with_mode(mode.unwrap_or(ours.meta.mode));
        if self.same(&leaf, ours).await? {
            return Ok(keep);
        }
        self.plan.merged.extend(is_clean.then(|| one.path.clone()));
        Ok(if is_clean { Verdict::New(leaf) } else { Verdict::Clash(kind, Some(leaf)) })
    }

    fn store(&mut self, like: &Leaf, bytes: &[u8]) -> Result<Leaf> {
        let (storage, mut content) = (&self.index.storage, Content::default());
        if !bytes.is_empty() {
            let blob = storage.write_blob(bytes)?;
            self.plan.blobs.push(blob);
            content.write(0, Extent::whole(blob));
        }
        let meta = Meta { version: storage.new_version(), ..like.meta };
        Ok(Leaf { ino: like.ino, meta, body: Body::File(content) })
    }
}

fn with_mode(ours: &Leaf, mode: u32) -> Verdict {
    if mode == ours.meta.mode {
        Verdict::Ours
    } else {
        Verdict::New(ours.clone().hollow().with_mode(mode))
    }
}
