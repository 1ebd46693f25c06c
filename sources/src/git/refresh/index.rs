//! Carries a workspace's index over to another commit, and keeps what was staged in it.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use gix::{
    ObjectId, Repository,
    index::{
        State,
        entry::{Flags, Stage},
    },
};
use sandfs_core::WorkspacePath;

use crate::git::{index_file, trees};

const STAGES: [Stage; 3] = [Stage::Base, Stage::Ours, Stage::Theirs];

/// Applies the changes between two trees to `index`.
///
/// Where a change conflicts with what is staged, the staged version stays. With `marks_conflicts`,
/// the path becomes unmerged instead, so that git refuses to commit it as it is. `source` is the
/// source's index, which knows what a sparse checkout omits.
pub(super) fn carry_over(
    repo: &Repository,
    mut index: State,
    source: &State,
    trees: [ObjectId; 2],
    marks_conflicts: bool,
) -> io::Result<State> {
    let is_sparse = |entry: &&gix::index::Entry| entry.mode.is_sparse();
    let omitted = Vec::from_iter(source.entries().iter().filter(is_sparse));
    let omitted_dirs = BTreeSet::from_iter(
        omitted.iter().filter_map(|it| WorkspacePath::new(it.path(source)).ok()),
    );
    let mut staged = index_file::entries(&index);
    let mut edits = trees::Edits::new();
    // The stages "base", "ours" and "theirs" of each unmerged path that is written anew.
    let mut unmerged = BTreeMap::new();
    for (path, [before, after]) in trees::differences(repo, trees)? {
        if path.ancestors().any(|dir| omitted_dirs.contains(&dir)) {
            continue;
        }
        let at = |stage| index.entry_by_path_and_stage(path.relative().into(), stage);
        let [base, ours, theirs] = STAGES.map(|stage| at(stage).map(index_file::entry));
        if base.or(ours).or(theirs).is_some() {
            unmerged.insert(path, [base, ours, after]);
            continue;
        }
        let sides = [before, staged.get(&path).copied(), after];
        match trees::merge_entry(repo, sides)? {
            Some(entry) => _ = edits.insert(path, entry),
            None if marks_conflicts => _ = unmerged.insert(path, sides),
            None => {}
        }
    }
    staged.retain(|path, _| !edits.contains_key(path));
    index.remove_entries(|_, path, entry| {
        let Ok(path) = WorkspacePath::new(path) else { return false };
        edits.contains_key(&path)
            || unmerged.contains_key(&path)
            || (entry.mode.is_sparse() && omitted_dirs.contains(&path))
    });
    for (path, entry) in edits.iter().filter_map(|(path, entry)| Some((path, (*entry)?))) {
        // git cannot stage a file and a directory of one name.
        if path.ancestors().any(|it| staged.contains_key(&it))
            || staged.range(path.below()).next().is_some()
        {
            continue;
        }
        let name = path.relative().into();
        let flags = source
            .entry_by_path(name)
            .map(|it| it.flags)
            .filter(|it| it.contains(Flags::SKIP_WORKTREE));
        let mode = gix::objs::tree::EntryMode::from(entry.kind).into();
        index.dangerously_push_entry(
            <_>::default(),
            entry.id,
            flags.unwrap_or(Flags::empty()),
            mode,
            name,
        );
    }
    for (path, sides) in &unmerged {
        for (stage, entry) in STAGES.into_iter().zip(sides) {
            let Some(entry) = entry else { continue };
            let mode = gix::objs::tree::EntryMode::from(entry.kind).into();
            let flags = Flags::from_stage(stage);
            let name = path.relative().into();
            index.dangerously_push_entry(<_>::default(), entry.id, flags, mode, name);
        }
    }
    for entry in omitted
        .into_iter()
        .filter(|it| WorkspacePath::new(it.path(source)).is_ok_and(|it| staged.contains_key(&it)))
    {
        index.dangerously_push_entry(
            entry.stat,
            entry.id,
            entry.flags,
            entry.mode,
            entry.path(source),
        );
    }
    index.sort_entries();
    Ok(index)
}
