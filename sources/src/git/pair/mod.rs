//! Pairs a repository in a workspace with the source's repository that it came from.
//!
//! git never runs on the workspace's own `.git`, since a program there can write its settings and
//! hooks. It runs in a scratch repository that has a copy of the refs and the new objects.

mod locate;
mod refs;
mod scratch;

use std::{cell::OnceCell, path::PathBuf, sync::Arc};

use bytes::Bytes;
use gix::{ObjectId, Repository, bstr::ByteSlice, hash::Kind as Hash};
use sandfs_core::{Result, Workspace, WorkspacePath};

use self::locate::find_source_repository;
use super::{
    GitSource, Refs, RepositoryLocation,
    commit::CommitTree,
    objects, open_objects,
    remote::Remote,
    scratch::ScratchRepository,
    workspace_files::{self, Files, join_path, wait},
};
use crate::{Environment, NullClassifier, Opener, WorkTreeSource, error::source_error};

/// What all repositories of one operation share.
#[derive(Clone)]
pub(super) struct GitContext {
    /// A checkpoint of the workspace.
    pub state: Workspace,
    pub environment: Environment,
    pub opener: Opener,
}

/// A source's repository on this machine.
pub(super) struct SourceRepository {
    /// For a repository without a work tree, `top` is its git directory.
    pub location: RepositoryLocation,
    pub repo: Repository,
}

/// A workspace's repository together with the source's, and a scratch repository in which git can
/// read both. All methods block.
pub(super) struct RepositoryPair {
    pub cx: GitContext,
    /// The top of the work tree in the workspace.
    pub top: WorkspacePath,
    /// The git directory in the workspace, unless it has none.
    pub git_dir: Option<WorkspacePath>,
    /// The source's repository. It is `None` if that is on a server, or if the source lacks it.
    pub source: Option<SourceRepository>,
    /// The source's commit, if the source is one and not a folder.
    pub commit: Option<Arc<CommitTree>>,
    /// The git directory in the repository copy, if the source is a work tree. It is what the
    /// workspace started with.
    pub repository_copy: Option<PathBuf>,
    /// Whether the workspace has this repository from its source, and did not make or clone it.
    pub is_from_source: bool,
    pub scratch: ScratchRepository,
    /// What [`Self::load`] copied from the workspace's git directory, apart from objects.
    pub loaded_files: Files,
    /// The result of [`Self::source_refs`], once it was needed.
    cached_source_refs: OnceCell<Refs>,
}

impl RepositoryPair {
    /// Opens the pair for the work tree whose top is at `top` in the workspace.
    pub fn open(cx: &GitContext, top: &WorkspacePath) -> Result<Self> {
        let mappings = cx.state.mappings()?;
        let mapping = mappings.iter().rfind(|it| top.starts_with(&it.at));
        let mut git_dir = wait(cx.state.git_dir(top))?;
        // A policy can hide the git directory.
        git_dir.take_if(|dir| wait(cx.state.lstat(&*dir)).is_err());
        let mut source = None;
        let mut commit = None;
        let mut repository_copy = None;
        if let Some((mapping, below)) = mapping.and_then(|it| Some((it, top.strip_prefix(&it.at)?)))
        {
            if let Some(spec) = mapping.spec.as_ref().filter(|it| it.kind == GitSource::KIND) {
                commit = Some(
                    GitSource::restore(spec, &cx.opener)
                        .and_then(|it| it.0.commit())
                        .map_err(source_error)?,
                );
            }
            let own_dir = git_dir.as_ref().and_then(|it| it.strip_prefix(&mapping.at));
            source = find_source_repository(cx, mapping, commit.as_deref(), &below, own_dir)
                .map_err(source_error)?;
            if !below.is_root() {
                commit = None;
            }
            let copy = mapping
                .spec
                .as_ref()
                .and_then(|it| WorkTreeSource::repository_copy_in(it, &cx.opener));
            let copied_top = copy.and_then(|copy| below.under(&copy.tree()).ok());
            repository_copy = copied_top
                .and_then(|top| RepositoryLocation::at(&top, &NullClassifier))
                .map(|it| it.git_dir);
        }
        let open = |location: RepositoryLocation| {
            let mut repo = open_objects(&location.git_dir)?.to_thread_local();
            repo.objects.ignore_replacements = true;
            Ok(SourceRepository { location, repo })
        };
        let source = source.map(open).transpose().map_err(source_error)?;
        let is_from_source = match &git_dir {
            Some(dir) => wait(cx.state.has_original(&join_path(dir, "HEAD")))?,
            None => source.is_some() || commit.is_some(),
        };
        let hash = match (&source, &commit, &git_dir) {
            (Some(source), ..) => source.repo.object_hash(),
            (_, Some(commit), _) => commit.root.id.kind(),
            (.., Some(dir)) => workspace_files::hash_kind(&cx.state, dir),
            _ => Hash::Sha1,
        };
        Ok(Self {
            cx: cx.clone(),
            top: top.clone(),
            repository_copy: if is_from_source { repository_copy } else { None },
            git_dir,
            source,
            commit,
            is_from_source,
            scratch: ScratchRepository::new(&cx.opener, hash).map_err(source_error)?,
            loaded_files: Files::new(),
            cached_source_refs: OnceCell::new(),
        })
    }

    /// Returns the path of the workspace's root in the source's work tree, if it is a subfolder
    /// there.
    pub fn subfolder(&self) -> Option<&WorkspacePath> {
        self.source.as_ref().map(|it| &it.location.prefix).filter(|it| !it.is_root())
    }

    /// Returns the server, if the source's repository is on one.
    pub fn remote(&self) -> Option<Remote> {
        if self.source.is_some() {
            return None;
        }
        let url = &self.commit.as_ref()?.objects.remote.as_ref()?.url;
        Some(Remote::new(url, Some(&self.cx.environment), &self.cx.opener))
    }

    /// Returns whether the source may lack some of the blobs that its commits name.
    pub fn is_partial(&self) -> bool {
        self.source.as_ref().is_none_or(|it| objects::promisor(&it.repo).is_some())
    }

    /// Returns the lines for the author and the committer of a new commit. A user who has set no
    /// name gets the name "sandfs".
    pub fn identities(&self) -> [String; 2] {
        ["AUTHOR", "COMMITTER"].map(|role| {
            match self.git_in_source().run(&["var", &format!("GIT_{role}_IDENT")], Vec::new()) {
                Ok(line) => String::from_utf8_lossy(&line).trim().into(),
                Err(_) => {
                    let now = sandfs_core::Timestamp::now().split().0;
                    format!("sandfs <sandfs@localhost> {now} +0000")
                }
            }
        })
    }

    /// Returns the commit that is being merged in the workspace.
    pub fn merge_head(&self) -> Option<ObjectId> {
        ObjectId::from_hex(self.read_git_file("MERGE_HEAD")?.lines().next()?).ok()
    }

    /// Returns whether a merge that a refresh began is under way. git's own merge also writes
    /// `MERGE_MODE`.
    pub fn is_merge_from_refresh(&self) -> bool {
        self.merge_head().is_some() && self.read_git_file("MERGE_MODE").is_none()
    }

    /// Reads a file of the workspace's git directory.
    pub fn read_git_file(&self, name: &str) -> Option<Bytes> {
        wait(self.cx.state.read(join_path(self.git_dir.as_ref()?, name))).ok()
    }
}
