//! Brings a planned branch into the source's repository: first its objects, and then its ref.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use gix::{
    ObjectId, Repository,
    bstr::{BStr, ByteSlice},
    objs::{CommitRef, Kind as ObjectKind, TreeRefIter, Write},
};
use sandfs_core::{ChangeKind, Error, ErrorKind, Kind, Result, quote};

use super::{
    plan::{Plan, Request},
    record::MadeBranch,
};
use crate::{
    error::{other_error, source_error},
    git::{
        GitConfig, SubtreeSplit,
        history::contains,
        pair::RepositoryPair,
        refs::BRANCHES,
        workspace_files::{self, join_path},
    },
};

/// A branch that was checked against the source, and can be made or moved there.
pub(super) struct Publication<'a> {
    plan: &'a Plan,
    name: &'a str,
    /// The commit that the branch is to have in the source.
    pub commit: ObjectId,
    /// The commit that it had there at the check.
    pub previous: Option<ObjectId>,
}

/// Returns the objects that `tip` needs and for which `is_known` is false, each after those that it
/// names. It verifies their hashes. With `is_partial`, a blob that `repo` lacks is skipped.
fn new_objects(
    repo: &Repository,
    tip: ObjectId,
    is_partial: bool,
    is_known: impl Fn(ObjectId) -> bool,
) -> io::Result<Vec<(ObjectId, ObjectKind)>> {
    let mut pending = vec![(tip, ObjectKind::Commit, false)];
    let mut seen = HashSet::new();
    let mut all = Vec::new();
    while let Some((id, kind, is_done)) = pending.pop() {
        if is_done {
            all.push((id, kind));
            continue;
        }
        let is_absent_blob = || is_partial && kind == ObjectKind::Blob && !repo.has_object(id);
        if is_known(id) || !seen.insert(id) || is_absent_blob() {
            continue;
        }
        let broken = |why| {
            io::Error::other(format!(
                "the object {id} in the workspace's .git {why}; mend it with git"
            ))
        };
        let object = repo.try_find_object(id).ok().flatten().ok_or_else(|| broken("is missing"))?;
        if gix::objs::compute_hash(id.kind(), kind, &object.data).ok() != Some(id) {
            return Err(broken("is damaged"));
        }
        pending.push((id, kind, true));
        if kind == ObjectKind::Commit {
            let commit = CommitRef::from_bytes(&object.data, id.kind()).map_err(other_error)?;
            pending.extend(commit.parents().map(|id| (id, ObjectKind::Commit, false)));
            pending.push((commit.tree(), ObjectKind::Tree, false));
        } else if kind == ObjectKind::Tree {
            for entry in TreeRefIter::from_bytes(&object.data, id.kind()) {
                let entry = entry.map_err(other_error)?;
                let kind = if entry.mode.is_tree() { ObjectKind::Tree } else { ObjectKind::Blob };
                if !entry.mode.is_commit() {
                    pending.push((entry.oid.to_owned(), kind, false));
                }
            }
        }
    }
    Ok(all)
}

/// Returns the source's work tree in which the branch `name` is checked out, if there is one.
fn checked_out_in(pair: &RepositoryPair, name: &str) -> io::Result<Option<String>> {
    let listed = pair.git_in_source().run(&["worktree", "list", "--porcelain"], Vec::new())?;
    let has_branch = |entry: &&[u8]| {
        entry.lines().any(|line| line.strip_prefix(b"branch ") == Some(name.as_bytes()))
    };
    let first_line =
        listed.split_str("\n\n").find(has_branch).and_then(|entry| entry.lines().next());
    Ok(first_line.map(|line| quote(line.strip_prefix(b"worktree ").unwrap_or(line)).into()))
}

/// Converts a commit of a subfolder's split history into one of the source's history. For any other
/// plan it returns `tip`.
fn unsplit(plan: &Plan, tip: ObjectId) -> Result<ObjectId> {
    let Some((prefix, state)) = plan.pair.subfolder().zip(plan.pair.source_state()?) else {
        return Ok(tip);
    };
    if state.source_refs.head.is_some_and(|id| !plan.scratch_repo.has_object(id)) {
        let message = "the commit that the workspace builds on is no longer in the repository; \
                       refresh it first";
        return Err(Error::new(ErrorKind::Source, message));
    }
    let split = SubtreeSplit::new(
        &plan.scratch_repo,
        &plan.scratch_repo.objects,
        &state.source_refs,
        prefix,
    );
    split.and_then(|mut it| it.unsplit(tip, state.source_refs.head)).map_err(source_error)
}

impl<'a> Publication<'a> {
    /// Fails if the source cannot take the branch. It writes nothing there.
    pub fn check(
        plan: &'a Plan,
        tip: ObjectId,
        name: &'a str,
        request: &Request<'_>,
    ) -> Result<Self> {
        let pair = &plan.pair;
        let short = quote(name.trim_start_matches(BRANCHES).as_bytes());
        let in_submodule = if pair.top.is_root() {
            String::new()
        } else {
            format!(" in the submodule {}", pair.top)
        };
        let refuse =
            |why: String| Err(Error::new(ErrorKind::Exists, format!("{why}; choose another name")));
        let previous = match (&pair.source, pair.remote()) {
            (Some(_), _) => {
                // The refs are read again, since the user may have moved the branch during
                // planning.
                let refs = pair.read_source_refs().map_err(source_error)?;
                if let Some(other) = refs.conflicting_ref(name.as_bytes()) {
                    let other = quote(other.strip_prefix(BRANCHES.as_bytes()).unwrap_or(other));
                    return refuse(format!(
                        "git cannot have that branch beside {other}{in_submodule}"
                    ));
                }
                if let Some(dir) = checked_out_in(pair, name).map_err(source_error)? {
                    return refuse(format!(
                        "the branch {short} exists already{in_submodule}, and is checked out in {dir}"
                    ));
                }
                refs.all.get(BStr::new(name)).copied()
            }
            (None, Some(remote)) => remote.branch(&pair.scratch, name).map_err(source_error)?,
            (None, None) => {
                let message = "the source has no repository that could take this submodule's commits; \
                               run \"git submodule update --init\" there, or push them from the workspace";
                return Err(Error::new(ErrorKind::Invalid, message).at(&pair.top));
            }
        };
        let mut commit = unsplit(plan, tip)?;
        let made = plan.last_made(request);
        match previous {
            None => {}
            Some(id) if id == commit => {}
            Some(id) if let Some(made) = made.filter(|it| it.commit.is(id)) => {
                let is_unchanged = made.has_parents(&plan.parents) && made.tree.is(plan.tree);
                if is_unchanged {
                    commit = id;
                }
            }
            Some(id) => {
                let is_same_branch = plan.is_other_branch
                    || plan.workspace_refs.branch.as_ref().is_some_and(|it| it == name);
                let is_fast_forward = || {
                    Ok(plan.scratch_repo.has_object(id)
                        && contains(pair.git_on_workspace_refs(), commit, id)?)
                };
                if !is_same_branch || !is_fast_forward().map_err(source_error)? {
                    let why =
                        if made.is_some() { ", and was moved since sandfs made it" } else { "" };
                    return refuse(format!("the branch {short} exists already{in_submodule}{why}"));
                }
            }
        }
        Ok(Self { plan, name, commit, previous })
    }

    /// Makes or moves the branch, on the condition that nobody else has moved it since the check.
    pub fn publish(&self) -> Result<MadeBranch> {
        let Plan { pair, parents, tree, .. } = self.plan;
        if self.previous != Some(self.commit) {
            let large_files = self.large_files()?;
            self.transfer(&large_files).map_err(source_error)?;
        }
        Ok(MadeBranch {
            top: pair.top.clone(),
            name: self.name.into(),
            parents: parents.iter().map(|&id| id.into()).collect(),
            tree: (*tree).into(),
            commit: self.commit.into(),
        })
    }

    /// Returns the Git LFS files that were added in the workspace or cleaned for the branch, by
    /// their paths in the scratch repository.
    fn large_files(&self) -> Result<Vec<PathBuf>> {
        let pair = &self.plan.pair;
        let scratch = pair.scratch.path();
        if let Some(git_dir) = &pair.git_dir {
            for change in
                workspace_files::changes_under(&pair.cx.state, &join_path(git_dir, "lfs/objects"))?
            {
                let file = change.path.strip_prefix(git_dir).and_then(|it| it.under(scratch).ok());
                let is_new = change.kind == ChangeKind::Added && change.file_type == Kind::File;
                if let Some(file) = file.filter(|it| is_new && !it.exists()) {
                    workspace_files::copy_file(&pair.cx.state, &change.path, &file)?;
                }
            }
        }
        let entries =
            |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
        let files = entries(scratch.join("lfs/objects")).flat_map(entries).flat_map(entries);
        Ok(files
            .filter(|file| has_its_own_hash(file))
            .filter_map(|it| Some(it.strip_prefix(scratch).ok()?.into()))
            .collect())
    }

    /// Copies the LFS files and the new objects into the source's repository, or pushes them, and
    /// then sets the ref.
    fn transfer(&self, large_files: &[PathBuf]) -> io::Result<()> {
        let Plan { pair, scratch_repo: repo, .. } = self.plan;
        let is_known = |id| {
            pair.source.as_ref().is_some_and(|it| it.repo.has_object(id))
                || pair.commit.as_ref().is_some_and(|it| it.objects.commit == id)
        };
        let new = new_objects(repo, self.commit, pair.is_partial(), is_known)?;
        let Some(source) = &pair.source else { return self.push(large_files) };
        let settings = GitConfig::read(&pair.cx.environment, Some(&source.location));
        let storage =
            source.location.common_dir.join(settings.text("lfs.storage").unwrap_or("lfs".into()));
        for file in large_files {
            let to = storage.join(file.strip_prefix("lfs").unwrap_or(file));
            if let Some(dir) = to.parent()
                && !to.exists()
            {
                fs::create_dir_all(dir)?;
                let temp = tempfile::NamedTempFile::new_in(dir)?.into_temp_path();
                fs::copy(pair.scratch.path().join(file), &temp)?;
                temp.persist(to)?;
            }
        }
        for (id, kind) in new {
            source
                .repo
                .objects
                .write_buf(kind, &repo.find_object(id).map_err(other_error)?.data)
                .map_err(other_error)?;
        }
        let expected = self.previous.unwrap_or(self.commit.kind().null());
        let [new, old] = [self.commit, expected].map(|id| id.to_string());
        let args = ["update-ref", "-m", "sandfs apply", self.name, &new, &old];
        pair.git_in_source().run(&args, Vec::new()).map(drop)
    }

    /// Pushes the LFS files and the branch to the source's server.
    fn push(&self, large_files: &[PathBuf]) -> io::Result<()> {
        let Plan { pair, scratch_repo: repo, .. } = self.plan;
        let (remote, commit) =
            pair.remote().zip(pair.commit.as_ref()).ok_or(io::ErrorKind::Unsupported)?;
        let ids = Vec::from_iter(large_files.iter().filter_map(|file| file.file_name()?.to_str()));
        remote.push_large_files(&pair.scratch, &ids)?;
        let push = || remote.push(&pair.scratch, self.commit, self.name, self.previous);
        match push() {
            // An older server does not say what it has, so git sends it all files.
            Err(error) if error.to_string().contains("unable to read") => {
                for id in
                    commit.sizes(commit.walk(commit.root)?.iter().map(|it| &it.1))?.into_keys()
                {
                    repo.objects
                        .write_buf(ObjectKind::Blob, &commit.objects.blob(id)?)
                        .map_err(other_error)?;
                }
                push()
            }
            outcome => outcome,
        }
    }
}

/// Returns whether a file is named after its SHA-256, as a complete Git LFS file is.
fn has_its_own_hash(file: &Path) -> bool {
    let mut writer = gix::hash::io::Write::new(io::sink(), gix::hash::Kind::Sha256);
    let is_read = fs::File::open(file).and_then(|mut it| io::copy(&mut it, &mut writer)).is_ok();
    is_read && writer.hash.try_finalize().is_ok_and(|id| file.ends_with(id.to_string()))
}
