//! `apply --branch`: a workspace's changes as commits on a new branch of its source.

use std::{collections::BTreeSet, io};

use bytes::Bytes;
use gix::{
    ObjectId, Repository,
    objs::{Kind as ObjectKind, Write, tree::EntryKind},
};
use sandfs_core::{
    Applied, ChangeQuery, Conflict, ConflictKind, Error, ErrorKind, Kind, Protection, Result,
    Scope, Workspace, WorkspacePath, blocking, merge_text, quote,
};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::{inside, revision::failed, target::Target};
use crate::{Environment, Opener, contract::trouble};

/// What [`apply_to_branch`] commits, and as what.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BranchOptions {
    /// The branch, which must be new.
    pub branch: String,
    /// The message of the commit that holds what was not committed inside the workspace.
    pub message: String,
    /// Only what is at or under one of these, unless there is none.
    pub paths: Vec<WorkspacePath>,
    /// Includes new files that `.gitignore` files ignore.
    pub with_ignored: bool,
    /// Only says what it would do.
    pub dry_run: bool,
}

/// What [`apply_to_branch`] did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Branch {
    /// The changes on the branch, or the conflicts for which there is none.
    pub applied: Applied,
    /// Its latest commit, if it was made.
    pub commit: Option<String>,
    /// How many of its commits were made inside the workspace.
    pub carried: u64,
}

impl Branch {
    /// What a conflict is `with`, where the workspace's edit builds on one that is not committed.
    pub const OTHER_SIDE: &str = "the last commit";
}

/// A file or a symlink, as git has it.
type Blob = (EntryKind, Bytes);

fn blob((bytes, kind, mode): (Bytes, Kind, u32)) -> Blob {
    let plain = if mode & 0o100 == 0 { EntryKind::Blob } else { EntryKind::BlobExecutable };
    (if kind == Kind::Symlink { EntryKind::Link } else { plain }, bytes)
}

async fn present(workspace: &Workspace, path: &WorkspacePath) -> Result<Option<Blob>> {
    for dir in path.ancestors().skip(1) {
        // git would not go through a symlink either.
        if workspace.lstat(&dir).await.is_ok_and(|attr| attr.kind != Kind::Dir) {
            return Ok(None);
        }
    }
    let attr = match workspace.lstat(path).await {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotDir) => {
            return Ok(None);
        }
        attr => attr?,
    };
    let bytes = match attr.kind {
        Kind::File => workspace.read(path).await?,
        Kind::Symlink => Bytes::copy_from_slice(&workspace.read_link(path).await?),
        _ => return Ok(None),
    };
    Ok(Some(blob((bytes, attr.kind, attr.mode))))
}

/// Puts the branch together, on a thread that may block.
struct Builder<'a> {
    workspace: &'a Workspace,
    target: &'a Target,
    work: &'a Repository,
    parent: gix::Tree<'a>,
    outcome: Branch,
}

impl Builder<'_> {
    fn cleaned(&self, path: &WorkspacePath, blob: Option<Blob>) -> Result<Option<Blob>> {
        match blob {
            Some((kind, bytes)) if self.target.source.is_none() && kind != EntryKind::Link => {
                Ok(Some((kind, self.target.clean(path, bytes).map_err(|it| failed(it).at(path))?)))
            }
            other => Ok(other),
        }
    }

    fn clash(&mut self, path: &WorkspacePath, kind: ConflictKind) {
        let with = Some(Branch::OTHER_SIDE.into());
        self.outcome.applied.conflicts.push(Conflict {
            path: path.clone(),
            kind,
            with,
            has_markers: false,
        });
    }

    /// A folder's file may hold more than its last commit, or less. Only the workspace's own edit
    /// is to go on the branch.
    fn rebased(&mut self, path: &WorkspacePath, ours: Blob) -> Result<Blob> {
        let parent = self.parent.clone();
        let entry = parent
            .lookup_entry(path.relative().split(|&byte| byte == b'/'))
            .map_err(trouble)
            .map_err(failed)?;
        let base = Handle::current().block_on(self.workspace.read_original(path))?;
        let Some(entry) = entry.filter(|it| it.mode().is_blob_or_symlink()) else {
            // It builds on a file that the user has not committed.
            base.inspect(|_| self.clash(path, ConflictKind::BothAdded));
            return Ok(ours);
        };
        let theirs = entry.object().map_err(trouble).map_err(failed)?.detach().data;
        let base = self.cleaned(path, base.map(blob))?;
        let kind = if base.as_ref().is_some_and(|base| base.0 == ours.0)
            && ours.0 != EntryKind::Link
            && entry.mode().is_blob()
        {
            entry.mode().kind()
        } else {
            ours.0
        };
        let bytes = match &base {
            _ if ours.1 == theirs => Some(ours.1.clone()),
            Some(base) if base.1 == theirs => Some(ours.1.clone()),
            Some(base) if base.1 == ours.1 => Some(theirs.into()),
            Some(base) => {
                merge_text(&base.1, &ours.1, &theirs).and_then(Result::ok).map(Bytes::from)
            }
            None => None,
        };
        if bytes.is_none() {
            let kind =
                if base.is_some() { ConflictKind::BothChanged } else { ConflictKind::BothAdded };
            self.clash(path, kind);
        }
        Ok((kind, bytes.unwrap_or(ours.1)))
    }

    /// The parent's tree with `paths` as the workspace has them. Those `committed` inside the
    /// workspace have its edits already.
    fn tree(
        &mut self,
        paths: &BTreeSet<WorkspacePath>,
        committed: &BTreeSet<WorkspacePath>,
    ) -> Result<ObjectId> {
        let git = |cause| failed(trouble(cause));
        let mut editor = self.work.edit_tree(self.parent.id).map_err(git)?.detach();
        for path in paths {
            let runtime = Handle::current();
            if runtime
                .block_on(self.workspace.protection(path))
                .is_ok_and(|it| it == Some(Protection::Hidden))
            {
                continue;
            }
            let names = || path.relative().split(|&byte| byte == b'/').map(gix::bstr::BStr::new);
            let is_foreign = |dir: &WorkspacePath| {
                let entry = self.parent.lookup_entry(dir.relative().split(|&byte| byte == b'/'));
                entry.is_ok_and(|entry| entry.is_some_and(|it| it.mode().is_commit()))
            };
            if let Some(dir) = path.ancestors().skip(1).find(is_foreign) {
                let message = format!("it lies in the submodule {dir}; name the other paths");
                return Err(Error::new(ErrorKind::Invalid, message).at(path));
            }
            let Some(mut ours) =
                self.cleaned(path, runtime.block_on(present(self.workspace, path))?)?
            else {
                let entry = self
                    .parent
                    .lookup_entry(path.relative().split(|&byte| byte == b'/'))
                    .map_err(git)?;
                // Its directory may have become a file just now.
                let is_replaced = || {
                    path.ancestors().skip(1).any(|dir| {
                        let names =
                            dir.relative().split(|&byte| byte == b'/').map(gix::bstr::BStr::new);
                        editor.get(names).is_some_and(|it| !it.mode.is_tree())
                    })
                };
                if entry.is_some_and(|it| !it.mode().is_tree()) && !is_replaced() {
                    editor.remove(names()).map_err(git)?;
                }
                continue;
            };
            if self.target.source.is_none() && !committed.contains(path) {
                ours = self.rebased(path, ours)?;
            }
            if names().any(|name| {
                gix::validate::path::component(name, None, <_>::default()).is_err()
                    && name.to_ascii_lowercase().starts_with(b".git")
            }) {
                return Err(
                    Error::new(ErrorKind::Invalid, "git cannot hold that name; rename it").at(path)
                );
            }
            let id = self.work.objects.write_buf(ObjectKind::Blob, &ours.1).map_err(git)?;
            editor.upsert(names(), ours.0, id).map_err(git)?;
        }
        editor.write(|tree| self.work.objects.write(tree)).map_err(git)
    }
}

fn build(
    workspace: &Workspace,
    target: &Target,
    options: &BranchOptions,
    name: &str,
) -> Result<Branch> {
    let (runtime, git) = (Handle::current(), |cause| failed(trouble(cause)));
    let scope = if options.with_ignored { Scope::WithIgnored } else { Scope::Reviewable };
    let query = ChangeQuery { paths: options.paths.clone(), scope, since: None };
    let mut changes = runtime.block_on(workspace.changes(&query))?;
    let mappings = workspace.mappings()?;
    if let Some(change) = changes
        .changes
        .iter()
        .find(|it| mappings.iter().any(|m| !m.at.is_root() && it.path.starts_with(&m.at)))
    {
        let message = "it belongs to another source; name the paths of the repository";
        return Err(Error::new(ErrorKind::Invalid, message).at(&change.path));
    }
    runtime.block_on(inside::copy_objects(workspace, &target.scratch))?;
    let own = target.source.as_ref().map(|it| it.objects.commit);
    let own = own.or_else(|| Some(target.local.as_ref()?.head_id().ok()?.detach()));
    let parent = runtime.block_on(inside::head(workspace))?.or(own).ok_or_else(inside::unborn)?;

    let (work, mut committed) = (target.scratch.open().map_err(failed)?, BTreeSet::new());
    let new = inside::new_objects(&work, parent, target.is_partial(), |id| target.knows(id))
        .map_err(failed)?;
    let mut carried: Vec<_> =
        new.iter().filter(|it| it.1 == ObjectKind::Commit).map(|it| it.0).collect();
    carried
        .iter()
        .try_for_each(|&id| inside::touched(&work, None, id, &mut committed))
        .map_err(failed)?;
    // The repository may have some of them from an earlier branch.
    let since = own
        .filter(|_| target.source.is_some())
        .or_else(|| Some(work.merge_base(own?, parent).ok()??.detach()));
    since
        .map(|since| inside::touched(&work, Some(since), parent, &mut committed))
        .transpose()
        .map_err(failed)?;
    let is_chosen = |path: &&WorkspacePath| {
        options.paths.is_empty() || options.paths.iter().any(|it| path.starts_with(it))
    };
    let paths = changes
        .changes
        .iter()
        .map(|it| &it.path)
        .chain(committed.iter().filter(is_chosen))
        .cloned()
        .collect();

    let tree = work.find_commit(parent).and_then(|it| it.tree()).map_err(git)?;
    let outcome = Branch { carried: carried.drain(..).len() as u64, ..Branch::default() };
    let mut builder = Builder { workspace, target, work: &work, parent: tree, outcome };
    let tree = builder.tree(&paths, &committed)?;
    let Builder { parent: old, mut outcome, .. } = builder;
    if !outcome.applied.conflicts.is_empty() {
        return Ok(outcome);
    }
    changes.changes.retain(|it| matches!(it.file_type, Kind::File | Kind::Symlink));
    outcome.applied.changes = sandfs_core::Changes { in_git: 0, ..changes };
    if options.dry_run {
        return Ok(outcome);
    }
    let mut tip = parent;
    if tree != old.id {
        let [author, committer] = ["AUTHOR", "COMMITTER"].map(|role| target.identity(role));
        let text = format!(
            "tree {tree}\nparent {parent}\nauthor {author}\ncommitter {committer}\n\n{}\n",
            options.message.trim()
        );
        tip = work.objects.write_buf(ObjectKind::Commit, text.as_bytes()).map_err(git)?;
    } else if Some(parent) == own {
        return Err(Error::new(
            ErrorKind::Invalid,
            "there is no change that git could commit, so no branch was made",
        ));
    }
    target.publish(&work, tip, name).map_err(failed)?;
    Ok(Branch { commit: Some(tip.to_string()), ..outcome })
}

/// Makes a new branch in the repository at the workspace's root, with the commits that were made
/// inside the workspace, and one more for its other changes. Nothing else there is written, and
/// the workspace keeps its changes.
pub async fn apply_to_branch(
    workspace: &Workspace,
    options: BranchOptions,
    environment: &Environment,
    opener: &Opener,
) -> Result<Branch> {
    let invalid = |message: &str| Error::new(ErrorKind::Invalid, message);
    let name = format!("refs/heads/{}", options.branch);
    if options.branch.starts_with('-')
        || gix::validate::reference::branch_name(name.as_str().into()).is_err()
    {
        return Err(invalid(&format!(
            "no branch can be named '{}'; choose one like fix/login",
            quote(options.branch.as_bytes())
        )));
    }
    if options.message.trim().is_empty() || options.message.contains('\0') {
        return Err(invalid("a commit's message must be text, and not empty"));
    }
    let conflicts = workspace.conflicts()?;
    if !conflicts.is_empty() {
        return Ok(Branch {
            applied: Applied { conflicts, ..Applied::default() },
            ..Branch::default()
        });
    }
    let root = workspace.mappings()?.into_iter().find(|mapping| mapping.at.is_root());
    let root = root
        .ok_or_else(|| invalid("it has no git repository at its root; apply without a branch"))?;
    let (state, environment, opener) =
        (workspace.checkpoint().await?, environment.clone(), opener.clone());
    blocking(move || {
        let target = Target::new(&root, &environment, &opener).map_err(failed)?;
        target.check_vacant(&name).map_err(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => Error::new(ErrorKind::Exists, cause.to_string()),
            _ => failed(cause),
        })?;
        build(&state, &target, &options, &name)
    })
    .await
}
