//! Merges the files of a SQLite database as one unit: all from one side, or a conflict.

use std::collections::{BTreeSet, HashMap};

use super::{
    Incoming, MergeMode, PlannedConflict,
    three_way::{Merger, merge_permissions},
};
use crate::{
    ConflictKind, Kind, Result, WorkspacePath,
    error::if_readable,
    index::Index,
    sqlite::{self, Image, JOURNAL, MAIN, WAL},
    tree::{Body, Content, Leaf, State, View},
};

/// What one side has for each file of a database.
type Files = [Option<Leaf>; 4];

/// The files of what may be a database, of which the other side changed at least one.
#[derive(Clone)]
pub(crate) struct Database {
    /// A file that the other side did not change has the ancestor's leaf before and after.
    pub files: [Incoming; 4],
    /// Which of them are among the incoming changes.
    pub is_incoming: [bool; 4],
}

impl Database {
    /// Returns the databases that `incoming` may touch, going by names and sizes. It reads nothing.
    /// The files that did not come in count as absent until [`Self::complete`].
    pub fn candidates(index: &Index, incoming: &[Incoming]) -> Vec<Self> {
        let mut mains = BTreeSet::new();
        for change in incoming {
            mains.extend(sqlite::main_of(&change.origin).map(|(main, _)| main));
            if change
                .before
                .iter()
                .chain(&change.after)
                .any(|leaf| sqlite::may_be_main(index, leaf))
            {
                mains.insert(change.origin.clone());
            }
        }
        if mains.is_empty() {
            return Vec::new();
        }
        let by_origin: HashMap<_, _> =
            incoming.iter().map(|change| (&change.origin, change)).collect();
        let candidate = |paths: [WorkspacePath; 4]| Self {
            is_incoming: paths.each_ref().map(|path| by_origin.contains_key(path)),
            files: paths.map(|path| match by_origin.get(&path) {
                Some(&change) => change.clone(),
                None => Incoming::new(path, None, None),
            }),
        };
        mains.iter().filter_map(sqlite::files_of).map(candidate).collect()
    }

    /// Returns the files that are not among the incoming changes.
    pub fn unchanged_files(&mut self) -> impl Iterator<Item = &mut Incoming> {
        self.files.iter_mut().zip(self.is_incoming).filter(|it| !it.1).map(|it| it.0)
    }

    /// Takes the files that did not come in from the ancestor.
    pub async fn complete(&mut self, ancestor: View<'_>) -> Result<()> {
        for file in Vec::from_iter(self.unchanged_files()) {
            let leaf = ancestor.leaf_at(&file.origin).await?;
            file.before = leaf.map(|leaf| leaf.as_first_seen(ancestor.index)).transpose()?;
            file.after = file.before.clone();
        }
        Ok(())
    }

    /// Marks the files that did not come in, and whose base in `state` is stale.
    pub fn note_stale_bases(&mut self, state: &State) {
        for file in self.unchanged_files() {
            let base = file.before.as_ref();
            file.has_stale_base = base.is_some_and(|it| state.tree.stale_bases.contains(&it.ino));
        }
    }

    /// Sets where our side has the main file. The other files belong beside it.
    pub fn move_to(&mut self, main: &WorkspacePath, is_moved: bool) {
        for (file, path) in self.files.iter_mut().zip(sqlite::files_of(main).into_iter().flatten())
        {
            file.path = path;
            file.is_moved = is_moved;
        }
    }

    /// Returns the paths of its files on our side.
    pub fn paths(&self) -> impl Iterator<Item = &WorkspacePath> {
        self.files.iter().map(|file| &file.path)
    }

    fn ancestor(&self) -> Files {
        self.files.each_ref().map(|file| file.before.clone())
    }

    fn theirs(&self) -> Files {
        self.files.each_ref().map(|file| file.after.clone())
    }
}

async fn image(index: &Index, files: &Files) -> Result<Image> {
    let content = |position: usize| match &files[position] {
        Some(leaf) => leaf.content(index).map(|it| it.into_owned()),
        None => Ok(Content::default()),
    };
    Image::new(index, content(MAIN)?, content(WAL)?).await
}

impl Merger<'_> {
    fn ours(&self, database: &Database) -> Files {
        database.files.each_ref().map(|file| self.plan.ours.get(&file.path).cloned())
    }

    /// Returns whether a candidate is a database whose files must not be merged one by one.
    pub(super) async fn is_unit(&mut self, database: &Database) -> Result<bool> {
        let sides = [database.ancestor(), self.ours(database), database.theirs()];
        let has_companion =
            sides.iter().any(|side| sqlite::companions(side).iter().any(Option::is_some));
        let are_files = sides.iter().flatten().flatten().all(|leaf| leaf.kind() == Kind::File);
        if !has_companion || !are_files || self.needs_no_choice(database).await? {
            return Ok(false);
        }
        for side in &sides {
            for (position, leaf) in side.iter().enumerate() {
                if let Some(leaf) = leaf
                    && sqlite::has_signature(self.index, leaf, position).await?
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Returns whether a workspace has touched none of the files, so that merging them one by one
    /// gives exactly the other side.
    async fn needs_no_choice(&mut self, database: &Database) -> Result<bool> {
        if self.merge_mode.is_to_folder() {
            return Ok(false);
        }
        let ours = self.ours(database);
        for (position, file) in database.files.iter().enumerate() {
            let is_untouched = match (&file.before, &ours[position]) {
                (Some(ancestor), Some(ours)) => self.is_untouched(ancestor, ours).await?,
                (ancestor, ours) => ancestor.is_none() && ours.is_none(),
            };
            // An unattended refresh does not look at a source's file if the base has a copy of its
            // own.
            let is_unknown = self.merge_mode == MergeMode::UnattendedRefresh
                && !database.is_incoming[position]
                && matches!(file.before, Some(Leaf { body: Body::File(_), .. }));
            if !is_untouched || is_unknown || file.path != file.origin {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns whether two sides have the same for the file at `position`, as far as SQLite can
    /// tell.
    async fn agree(&mut self, a: &Files, b: &Files, position: usize) -> Result<bool> {
        let pair = [&a[position], &b[position]];
        if let [Some(a), Some(b)] = pair
            && self.same_leaf(a, b).await?
        {
            return Ok(true);
        }
        for leaf in pair {
            if let Some(leaf) = leaf
                && (position == MAIN || !sqlite::is_blank(self.index, leaf, position).await?)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn have_same_files(&mut self, a: &Files, b: &Files) -> Result<bool> {
        Ok(self.agree(a, b, JOURNAL).await?
            && self.agree(a, b, WAL).await?
            && self.agree(a, b, MAIN).await?)
    }

    /// Returns whether two sides hold the same data, however it is split between main file and log.
    async fn have_same_data(&mut self, a: &Files, b: &Files) -> Result<bool> {
        if self.have_same_files(a, b).await? {
            return Ok(true);
        }
        if a[MAIN].is_none() || b[MAIN].is_none() || !self.agree(a, b, JOURNAL).await? {
            return Ok(false);
        }
        let index = self.index;
        let equal = async { image(index, a).await?.equals(index, &image(index, b).await?).await };
        Ok(if_readable(equal.await)?.unwrap_or(false))
    }

    /// Returns whether `ours` can be what an interrupted apply left, which removes all files first.
    async fn is_half_replaced(&mut self, database: &Database, ours: &Files) -> Result<bool> {
        for position in [MAIN, WAL, JOURNAL] {
            // SQLite makes an empty main file when a program opens a database that is absent.
            let is_expected = ours[position].as_ref().is_none_or(|it| it.is_empty(self.index))
                || self.agree(ours, &database.ancestor(), position).await?
                || self.agree(ours, &database.theirs(), position).await?;
            if !is_expected {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Plans one database: it takes their files, keeps ours, or reports a conflict.
    pub(super) async fn merge_database(&mut self, database: &Database) -> Result<()> {
        let [ancestor, ours, theirs] =
            [database.ancestor(), self.ours(database), database.theirs()];
        if self.merge_mode == MergeMode::UnattendedRefresh {
            self.add_database_conflict(database, ConflictKind::BothChanged);
            return Ok(());
        }
        let they_wrote = !self.have_same_data(&ancestor, &theirs).await?;
        if self.merge_mode.is_to_folder() && !they_wrote {
            self.keep_database(database);
            return Ok(());
        }
        let is_stale = sqlite::data_files(&database.files).iter().any(|file| file.has_stale_base);
        let is_moved_and_deleted = database.files[MAIN].is_moved && theirs[MAIN].is_none();
        let is_replaceable = self.have_same_data(&ancestor, &ours).await?
            || (self.merge_mode == MergeMode::ResumedApply
                && self.is_half_replaced(database, &ours).await?);
        if is_replaceable
            && !is_moved_and_deleted
            && (self.merge_mode.is_from_source() || !is_stale)
        {
            return self.take_database(database).await;
        }
        let is_same = self.have_same_data(&ours, &theirs).await?;
        if is_same && self.merge_mode.is_from_source() {
            return self.take_database(database).await;
        }
        if is_same || (!they_wrote && !is_stale) {
            self.keep_database(database);
            return Ok(());
        }
        let kind = match [&ancestor[MAIN], &ours[MAIN], &theirs[MAIN]] {
            _ if is_stale => ConflictKind::StaleRead,
            [None, ..] => ConflictKind::BothAdded,
            [_, None, _] => ConflictKind::DeletedHere,
            [.., None] => ConflictKind::DeletedThere,
            _ => ConflictKind::BothChanged,
        };
        self.add_database_conflict(database, kind);
        Ok(())
    }

    /// Adds a conflict that covers all files of a database.
    fn add_database_conflict(&mut self, database: &Database, kind: ConflictKind) {
        let companions = database.paths().skip(1).cloned().collect();
        self.plan.conflicts.push(PlannedConflict {
            companions,
            ..PlannedConflict::new(&database.files[MAIN].path, kind)
        });
    }

    /// Leaves our files in place. Only a new mode of the main file comes in.
    fn keep_database(&mut self, database: &Database) {
        let Incoming { path, before, after, .. } = &database.files[MAIN];
        if let (Some(ancestor), Some(ours), Some(theirs)) =
            (before, self.plan.ours.get(path), after)
        {
            let mode = merge_permissions(ancestor, ours, theirs);
            if mode != ours.meta.mode {
                self.plan.edits.insert(path.clone(), Some(ours.clone().with_mode(mode)));
            }
        }
    }

    /// Replaces our files with theirs.
    async fn take_database(&mut self, database: &Database) -> Result<()> {
        let ours = self.ours(database);
        let is_replaced = !self.have_same_files(&ours, &database.theirs()).await?;
        // An apply then records every file, so that undoing it knows the whole database.
        let writes_all = self.merge_mode.is_to_folder()
            && is_replaced
            && self.merge_mode != MergeMode::ResumedApply;
        for (position, file) in database.files.iter().enumerate() {
            let is_incoming = database.is_incoming[position];
            if !is_replaced && !is_incoming {
                continue;
            }
            let Some(mut theirs) = file.after.clone() else {
                self.plan.edits.extend(ours[position].as_ref().map(|_| (file.path.clone(), None)));
                continue;
            };
            if let Some(ours) = &ours[position] {
                if let Some(ancestor) = &file.before {
                    theirs.meta.mode = merge_permissions(ancestor, ours, &theirs);
                }
                let follows_anew = self.merge_mode.is_from_source() && is_incoming;
                let is_needed = writes_all || follows_anew || ours.meta.mode != theirs.meta.mode;
                if !is_needed && self.same_leaf(ours, &theirs).await? {
                    continue;
                }
            }
            if !self.put(&file.path, theirs) {
                break;
            }
        }
        Ok(())
    }
}
