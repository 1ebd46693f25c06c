//! Adds to a planned branch what the workspace has not committed, as `git add -A` there would, but
//! without the edits that the user has not committed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gix::{ObjectId, objs::tree::EntryKind};
use sandfs_core::{
    Change, ChangeKind, Conflict, ConflictKind, Error, ErrorKind, Kind, Protection, Result,
    WorkspacePath,
};

use super::{
    Branch,
    files::FileEdits,
    plan::{Plan, Request},
};
use crate::{
    error::source_error,
    git::{
        commit::Entry,
        inside::{self, wait},
        pair::{rev_list, under},
        staged::{self, Staged},
        trees::{self, Differences},
    },
};

/// What lies between a repository's top and one of its paths.
#[derive(Clone, Copy, PartialEq)]
enum Boundary {
    Submodule,
    OtherRepository,
}

/// The paths of one repository, sorted by what has to be done with them. They start at its top.
#[derive(Default)]
struct Sorted {
    files: BTreeSet<WorkspacePath>,
    /// Each submodule, with the changes in it.
    submodules: BTreeMap<WorkspacePath, Vec<Change>>,
}

fn is_submodule(entry: Option<&Entry>) -> bool {
    entry.is_some_and(|it| it.kind == EntryKind::Commit)
}

/// What decides which version of a file goes on the branch.
struct History {
    /// What the workspace's commits have changed.
    committed: Differences,
    /// What the branch's last commit changed, if sandfs made that in an earlier round.
    earlier_round: Differences,
    /// The old path of each file that was renamed and not committed.
    renames: HashMap<WorkspacePath, WorkspacePath>,
}

impl History {
    /// Gives `path` the workspace's file without the user's uncommitted edit.
    fn take_own_edit(&self, files: &mut FileEdits<'_>, path: &WorkspacePath) -> Result<()> {
        let new = files.present(path)?;
        let parent = files.in_parent(path)?;
        if new.is_none() || new == parent {
            return files.set(path, new);
        }
        let mut original = files.original(path)?;
        if let Some(&[start, _]) = self.committed.get(path) {
            // An edit that a commit inside has taken along stays.
            let is_apart = files.has_edit(parent, [start, original])? == Some(false);
            let without = if is_apart { files.transplant([original, new], start)? } else { None };
            return files.set(path, without.unwrap_or(new));
        }
        let mut onto = parent;
        if let Some(&round @ [_, after]) = self.earlier_round.get(path)
            && files.has_edit(original, round)? == Some(true)
        {
            // The earlier round was applied to the folder too, so it only looks like the user's.
            onto = after;
        } else if let Some(from) = self.renames.get(path)
            && original.or(parent).is_none()
            && !self.committed.contains_key(from)
            && let Some(committed) = files.in_parent(from)?
        {
            (original, onto) = (files.original(from)?, Some(committed));
        }
        match files.transplant([original, new], onto)? {
            Some(Some(own)) => files.set(path, Some(own)),
            // An earlier round added the file, and the workspace has since taken in the user's.
            Some(None) if self.earlier_round.contains_key(path) => files.set(path, None),
            _ => {
                let is_changed = original.is_some() && onto.is_some();
                let kind =
                    if is_changed { ConflictKind::BothChanged } else { ConflictKind::BothAdded };
                files.conflicts.push((path.clone(), kind));
                Ok(())
            }
        }
    }

    /// Whether the branch's file has an edit that the user has not committed. `head` is the tree
    /// of the user's present commit.
    fn has_user_edit(
        &self,
        files: &FileEdits<'_>,
        path: &WorkspacePath,
        head: ObjectId,
    ) -> Result<bool> {
        let result = files.result(path)?;
        let original = files.original(path)?;
        let id = |entry: Option<Entry>| entry.filter(Entry::is_blob).map(|it| it.id);
        if let Some(&[start, _]) = self.committed.get(path)
            && id(original) != id(start)
        {
            return Ok(files.has_edit(result, [start, original])? != Some(false));
        }
        if let Some(from) = self.renames.get(path) {
            return Ok(files.in_parent(from)?.is_none() && !self.committed.contains_key(from));
        }
        // A merge can bring a later edit from a fork that was refreshed.
        let now = files.edited_in_folder(path, head)?;
        Ok(now.is_some()
            && ![original, result].map(id).contains(&id(now))
            && files.has_edit(result, [original, now])? == Some(true))
    }
}

impl Plan {
    /// The entries of the workspace's index.
    fn staged(&self) -> Result<Staged> {
        let file = self.pair.inside_dir().join("index");
        // The index of a git source is not copied until git has written it. It is that of `HEAD`.
        if !file.exists() && self.pair.commit.is_some() {
            let all =
                || trees::differences(&self.work, [trees::tree_of(&self.work, None)?, self.tree]);
            let entries = all().map_err(source_error)?.into_iter();
            return Ok(entries.filter_map(|(path, [_, entry])| Some((path, entry?))).collect());
        }
        let index = staged::read(&file, self.work.object_hash(), &WorkspacePath::root())
            .map_err(source_error)?;
        // The conflicts of a refresh are also saved as the workspace's, and `resolve` settles those.
        if let Some(path) = staged::first_unmerged(&index)
            && !self.pair.is_merge_from_refresh()
        {
            let message =
                "git has a conflict here in the workspace; resolve it there and use git add";
            return Err(Error::new(ErrorKind::Invalid, message).at(&self.pair.top.append(&path)));
        }
        Ok(staged::entries(&index))
    }

    /// The entries that the workspace's index has and the source's did not, and the removed ones.
    fn staged_inside(&self, staged: &Staged) -> Result<trees::Edits> {
        let Some(file) = self.pair.git_dir.as_ref().map(|dir| under(dir, "index")) else {
            return Ok(trees::Edits::new());
        };
        if !inside::has_changed(&self.pair.cx.state, &file)? {
            return Ok(trees::Edits::new());
        }
        let bytes = wait(self.pair.cx.state.read_original(&file))?.map(|it| it.0);
        let before = staged::decode(&bytes.unwrap_or_default(), self.work.object_hash());
        let removed = before.keys().filter(|path| !staged.contains_key(*path));
        let changed = staged.iter().filter(|(path, entry)| before.get(*path) != Some(*entry));
        let changed = changed.map(|(path, entry)| (path.clone(), Some(*entry)));
        Ok(removed.map(|path| (path.clone(), None)).chain(changed).collect())
    }

    /// What the commit that sandfs made in the last round changed, where the parent is still alike.
    fn earlier_round(&self, request: &Request<'_>) -> std::io::Result<Differences> {
        let ids = self.made(request).and_then(|it| it.parents.first()?.get().zip(it.tree.get()));
        let is_there = |ids: &(ObjectId, ObjectId)| {
            self.work.has_object(ids.0) && self.work.has_object(ids.1) && !self.is_other_branch
        };
        let Some((parent, tree)) = ids.filter(is_there) else { return Ok(Differences::new()) };
        let mut found = Differences::new();
        let parent = trees::tree_of(&self.work, Some(parent))?;
        for (path, sides) in trees::differences(&self.work, [parent, tree])? {
            if sides.iter().flatten().all(Entry::is_blob)
                && trees::find(&self.work, self.tree, &path)? == sides[0]
            {
                found.insert(path, sides);
            }
        }
        Ok(found)
    }

    /// Adds what the workspace has not committed to the tree. `from` is the fork point.
    pub(super) fn add_uncommitted(
        &mut self,
        from: Option<ObjectId>,
        request: &Request<'_>,
    ) -> Result<()> {
        let top = self.pair.top.clone();
        // A workspace that follows the real `.git` does not know which commit its files began with.
        let began = if self.pair.snapshot.is_some() { self.start.head } else { from };
        let compare =
            || trees::differences(&self.work, [trees::tree_of(&self.work, began)?, self.tree]);
        let rename = |it: &Change| {
            it.path.strip_prefix(&top).zip(it.renamed_from.as_ref()?.strip_prefix(&top))
        };
        let history = History {
            committed: compare().map_err(source_error)?,
            earlier_round: self.earlier_round(request).map_err(source_error)?,
            renames: request.changes.iter().filter_map(rename).collect(),
        };
        let mut sorted = Sorted::default();
        let mut staged = Staged::new();
        let mut staged_inside = trees::Edits::new();
        if !self.is_other_branch {
            staged = self.staged()?;
            staged_inside = self.staged_inside(&staged)?;
            staged_inside.retain(|path, _| request.chooses(&top.append(path)));
            sorted = self.sort(request, &staged, &history.committed)?;
        }
        let is_chosen = |path: &&WorkspacePath| request.chooses(&top.append(path));
        sorted.files.extend(history.earlier_round.keys().filter(is_chosen).cloned());
        // `git rm --cached` takes a file out for good only if it is ignored.
        let unstaged = staged_inside.iter().filter(|it| it.1.is_none()).map(|it| top.append(it.0));
        let untracked = wait(self.pair.cx.state.ignored(unstaged.collect()))?;
        let with_source = if top.is_root() { request.with_source } else { &[] };

        let mut all = sorted.files.clone();
        all.extend(history.committed.keys().chain(history.renames.values()).cloned());
        all.extend(with_source.iter().map(|it| it.path.clone()));
        let mut files = FileEdits::new(&self.pair, &self.work, self.tree, &staged, &all)?;
        let is_folder = self.pair.commit.is_none() && self.pair.is_from_source;
        for (path, [_, entry]) in history.earlier_round.iter().filter(|it| !is_chosen(&it.0)) {
            files.set(path, *entry)?;
        }
        for path in &sorted.files {
            let taken = match is_folder {
                true => history.take_own_edit(&mut files, path),
                false => files.present(path).and_then(|entry| files.set(path, entry)),
            };
            taken.map_err(|it| it.at(&top.append(path)))?;
        }
        for path in untracked.iter().filter_map(|it| it.strip_prefix(&top)) {
            files.set(&path, None)?;
        }
        for (path, entry) in staged_inside.iter().filter_map(|(path, it)| Some((path, (*it)?))) {
            let result = files.result(path)?;
            if files.ignores_modes() && result.is_some_and(|it| it.id == entry.id) {
                files.set(path, Some(entry))?;
            }
            // Only the plan for `prune` has to know this.
            if request.name.is_none()
                && entry.is_blob()
                && ![result, files.in_parent(path)?, files.present(path)?]
                    .iter()
                    .any(|it| it.is_some_and(|it| it.id == entry.id))
            {
                self.only_staged.push(top.append(path));
            }
        }

        // A conflict with the folder matters only if the source's side is in the branch's history,
        // where the workspace's file would take it back.
        let id = |entry: Option<Entry>| entry.filter(Entry::is_blob).map(|it| it.id);
        for conflict in with_source {
            let start = trees::tree_of(&self.work, self.start.head).map_err(source_error)?;
            let theirs = trees::find(&self.work, start, &conflict.path).map_err(source_error)?;
            if self.pair.snapshot.is_none() || id(files.original(&conflict.path)?) != id(theirs) {
                self.conflicts.push(conflict.clone());
            }
        }
        if !self.conflicts.is_empty() {
            return Ok(());
        }
        if is_folder && request.name.is_some() {
            let head = self.pair.real_refs().and_then(|it| trees::tree_of(&self.work, it.head));
            let head = head.map_err(source_error)?;
            for path in BTreeSet::from_iter(history.committed.keys().chain(&sorted.files)) {
                if history.has_user_edit(&files, path, head).unwrap_or(false) {
                    self.taken_along.push(top.append(path));
                }
            }
        }
        let FileEdits { mut edits, conflicts, .. } = files;
        self.conflicts.extend(conflicts.into_iter().map(|(path, kind)| Conflict {
            path: top.append(&path),
            kind,
            with: Some(Branch::OTHER_SIDE.into()),
            has_markers: false,
        }));
        for (path, changes) in sorted.submodules {
            edits.extend(self.submodule(&path, &changes, request)?.map(|entry| (path, entry)));
        }
        let tree = trees::edit(&self.work, self.tree, &edits).map_err(source_error)?;
        self.has_uncommitted = std::mem::replace(&mut self.tree, tree) != tree;
        Ok(())
    }

    fn boundary(
        &self,
        dir: &WorkspacePath,
        staged: &Staged,
        committed: &Differences,
    ) -> Result<Option<Boundary>> {
        let entry = trees::find(&self.work, self.tree, dir).map_err(source_error)?;
        let was_removed = committed.get(dir).is_some_and(|[old, _]| is_submodule(old.as_ref()))
            && wait(self.pair.cx.state.lstat(self.pair.top.append(dir))).is_err();
        if is_submodule(entry.as_ref()) || is_submodule(staged.get(dir)) || was_removed {
            return Ok(Some(Boundary::Submodule));
        }
        let dot_git = under(&self.pair.top.append(dir), ".git");
        let is_repository = entry.is_none() && wait(self.pair.cx.state.has_original(&dot_git))?;
        Ok(is_repository.then_some(Boundary::OtherRepository))
    }

    fn sort(
        &mut self,
        request: &Request<'_>,
        staged: &Staged,
        committed: &Differences,
    ) -> Result<Sorted> {
        let state = self.pair.cx.state.clone();
        let top = self.pair.top.clone();
        let is_chosen = |path: &&WorkspacePath| request.chooses(&top.append(path));
        let mut sorted = Sorted::default();
        let mut boundaries = HashMap::new();
        'changes: for change in request.changes {
            let Some(path) = change.path.strip_prefix(&top).filter(|it| !it.is_root()) else {
                continue;
            };
            let dirs = path.ancestors().skip(usize::from(change.file_type != Kind::Dir));
            for dir in Vec::from_iter(dirs.filter(|it| !it.is_root())).into_iter().rev() {
                if !boundaries.contains_key(&dir) {
                    boundaries.insert(dir.clone(), self.boundary(&dir, staged, committed)?);
                }
                match boundaries[&dir] {
                    Some(Boundary::Submodule) => {
                        sorted.submodules.entry(dir).or_default().push(change.clone())
                    }
                    Some(Boundary::OtherRepository) => self.left_out.push(top.append(&dir)),
                    None => continue,
                }
                continue 'changes;
            }
            sorted.files.insert(path);
        }
        self.left_out.dedup();
        for path in
            staged.iter().filter(|it| is_submodule(Some(it.1))).map(|it| it.0).filter(is_chosen)
        {
            sorted.submodules.entry(path.clone()).or_default();
        }
        // A file that was committed and then put back is no change, but it differs from the commit.
        let is_file = |sides: &[Option<Entry>; 2]| sides.iter().flatten().all(Entry::is_blob);
        let reverted = committed.iter().filter(|it| is_file(it.1)).map(|it| it.0).filter(is_chosen);
        let reverted = reverted.filter(|it| !sorted.files.contains(*it)).map(|it| top.append(it));
        let mut reverted = BTreeSet::from_iter(reverted);
        if !self.pair.is_from_source {
            // A file that was checked out and then deleted is no change either.
            let all = staged.iter().filter(|it| it.1.is_blob()).map(|it| it.0).filter(is_chosen);
            reverted
                .extend(all.map(|it| top.append(it)).filter(|it| wait(state.lstat(it)).is_err()));
        }
        for ignored in wait(state.ignored(reverted.iter().cloned().collect()))? {
            reverted.remove(&ignored);
        }
        reverted.retain(|path| {
            !wait(state.protection(path)).is_ok_and(|it| it == Some(Protection::Hidden))
        });
        sorted.files.extend(reverted.iter().filter_map(|path| path.strip_prefix(&top)));
        Ok(sorted)
    }

    /// Plans the branch of a submodule. Returns the edit of its entry, if that is to change.
    fn submodule(
        &mut self,
        path: &WorkspacePath,
        changes: &[Change],
        request: &Request<'_>,
    ) -> Result<Option<Option<Entry>>> {
        let state = &self.pair.cx.state;
        let top = self.pair.top.append(path);
        let Some(git_dir) = wait(state.git_dir(&top))? else {
            if let Some(change) = changes
                .iter()
                .find(|it| it.kind != ChangeKind::Deleted && it.file_type != Kind::Dir)
            {
                let message = format!(
                    "it lies in the submodule {top}, which is not checked out in the workspace; \
                     name the other paths"
                );
                return Err(Error::new(ErrorKind::Invalid, message).at(&change.path));
            }
            let is_removed = !changes.is_empty() && wait(state.lstat(&top)).is_err();
            return Ok(is_removed.then_some(None));
        };
        let is_index = |change: &Change| change.path == under(&git_dir, "index");
        if changes.is_empty() && inside::changes_under(state, &git_dir)?.iter().all(is_index) {
            return Ok(None);
        }
        let inner = Self::new(&self.pair.cx, &top, &Request { changes, ..*request })?;
        if let Some(id) =
            trees::find(&self.work, self.tree, path).map_err(source_error)?.map(|it| it.id)
            && request.name.is_some()
            && !inner.pair.real.as_ref().is_some_and(|it| it.objects.has_object(id))
            && !inner.own_commits(vec![id]).map_err(source_error)?.is_empty()
            && !rev_list(inner.pair.git_inside(), &["-1"], [id], inner.tip)
                .map_err(source_error)?
                .is_empty()
        {
            let message = format!(
                "the workspace's last commit needs this submodule's commit {id}, which is not \
                 checked out there; check it out, or commit the one that is"
            );
            return Err(Error::new(ErrorKind::Invalid, message).at(&top));
        }
        // An unmoved submodule keeps its entry, since the user may have moved it without committing.
        let moved = inner.tip.filter(|tip| Some(*tip) != inner.start.head);
        self.conflicts.extend(inner.conflicts.clone());
        self.submodules.push(inner);
        Ok(moved.map(|id| Some(Entry { kind: EntryKind::Commit, id })))
    }
}
