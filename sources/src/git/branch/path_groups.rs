//! Groups a workspace's changes by the repository that each belongs to.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gix::objs::tree::EntryKind;
use sandfs_core::{Change, Kind, Protection, Result, WorkspacePath};

use super::plan::{Plan, Request};
use crate::{
    error::source_error,
    git::{
        commit::TreeEntry,
        index_file::StagedEntries,
        trees::{self, Differences},
        workspace_files::{join_path, wait},
    },
};

/// The kind of nested repository that starts at a directory.
#[derive(Clone, Copy, PartialEq)]
enum Boundary {
    Submodule,
    OtherRepository,
}

/// The changed paths of one repository, grouped by how they get on the branch. They start at its
/// top.
#[derive(Default)]
pub(super) struct PathGroups {
    /// The paths that belong to the repository itself.
    pub files: BTreeSet<WorkspacePath>,
    /// Each submodule, with the changes in it.
    pub submodules: BTreeMap<WorkspacePath, Vec<Change>>,
}

fn is_submodule(entry: Option<&TreeEntry>) -> bool {
    entry.is_some_and(|it| it.kind == EntryKind::Commit)
}

impl Plan {
    /// Returns the kind of nested repository whose top is `dir`, if there is one.
    fn boundary(
        &self,
        dir: &WorkspacePath,
        staged: &StagedEntries,
        committed: &Differences,
    ) -> Result<Option<Boundary>> {
        let entry = trees::find(&self.scratch_repo, self.tree, dir).map_err(source_error)?;
        let was_removed = committed.get(dir).is_some_and(|[old, _]| is_submodule(old.as_ref()))
            && wait(self.pair.cx.state.lstat(self.pair.top.append(dir))).is_err();
        if is_submodule(entry.as_ref()) || is_submodule(staged.get(dir)) || was_removed {
            return Ok(Some(Boundary::Submodule));
        }
        let dot_git = join_path(&self.pair.top.append(dir), ".git");
        let is_repository = entry.is_none() && wait(self.pair.cx.state.has_original(&dot_git))?;
        Ok(is_repository.then_some(Boundary::OtherRepository))
    }

    /// Groups the chosen paths, and records the nested repositories that are left out.
    pub(super) fn group_paths(
        &mut self,
        request: &Request<'_>,
        staged: &StagedEntries,
        committed: &Differences,
    ) -> Result<PathGroups> {
        let state = self.pair.cx.state.clone();
        let top = self.pair.top.clone();
        let is_chosen = |path: &&WorkspacePath| request.chooses(&top.append(path));
        let mut groups = PathGroups::default();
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
                        groups.submodules.entry(dir).or_default().push(change.clone())
                    }
                    Some(Boundary::OtherRepository) => self.left_out.push(top.append(&dir)),
                    None => continue,
                }
                continue 'changes;
            }
            groups.files.insert(path);
        }
        self.left_out.dedup();
        for path in
            staged.iter().filter(|it| is_submodule(Some(it.1))).map(|it| it.0).filter(is_chosen)
        {
            groups.submodules.entry(path.clone()).or_default();
        }
        // A file that was committed and then put back is no change, but it differs from the commit.
        let is_file =
            |sides: &[Option<TreeEntry>; 2]| sides.iter().flatten().all(TreeEntry::is_blob);
        let reverted = committed.iter().filter(|it| is_file(it.1)).map(|it| it.0).filter(is_chosen);
        let reverted = reverted.filter(|it| !groups.files.contains(*it)).map(|it| top.append(it));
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
        groups.files.extend(reverted.iter().filter_map(|path| path.strip_prefix(&top)));
        Ok(groups)
    }
}
