//! A folder in a git work tree, frozen as it was when it was mapped, with a `.git` of its own.

mod capture;
mod clean_files;
mod copier;
mod freeze_plan;
mod repository_copy;
mod source;
mod state;

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use sandfs_core::{SourceSpec, WorkspacePath};
use serde::{Deserialize, Serialize};

pub use self::capture::MOUNT_CONFIG;
use self::state::{WorkTree, await_git};
pub(crate) use self::{copier::sync_dir, repository_copy::RepositoryCopy};
use crate::{
    FolderSource, NullClassifier, Opener,
    git::{GitConfig, RepositoryLocation, index_file},
    registry::SourceKind,
    spec,
};

pub(crate) const REGISTRATION: SourceKind = SourceKind {
    name: WorkTreeSource::KIND,
    restore: |spec, opener| Ok(Arc::new(WorkTreeSource::restore(spec, opener)?)),
    addressing: None,
    offer_credentials: None,
};

/// The saved form of a [`WorkTreeSource`].
#[derive(Clone, Serialize, Deserialize)]
struct WorkTreeSpec {
    /// The folder's absolute path.
    root: OsString,
    /// The id of its repository copy.
    repository_copy: String,
    /// Whether the files outside `.git` follow the folder, and are not frozen.
    follows: bool,
    /// The repository's common git directory, if the folder is the top of a work tree.
    common_dir: Option<OsString>,
}

/// A folder in a git work tree that its user goes on working in.
///
/// A workspace shows it as it was when it was mapped, until a refresh. Only what git ignores
/// follows the folder. Each repository in it has a private `.git`, so nothing that is done in the
/// workspace reaches the real one, and nothing that is done there reaches the workspace.
#[derive(Clone)]
pub struct WorkTreeSource(Arc<WorkTree>);

/// Returns whether git ignores the located subfolder, and tracks nothing in it.
fn is_ignored(found: &RepositoryLocation, opener: &Opener) -> io::Result<bool> {
    let settings = GitConfig::read(&opener.environment(), Some(found));
    let index = || index_file::read(&found.git_dir.join("index"), settings.hash(), &found.prefix);
    Ok(settings.ignore_settings(Some(found)).ignores_all && index()?.entries().is_empty())
}

/// Finds the real repository for the folder `top` of the source whose folder is `root`.
pub(crate) fn locate(
    root: &Path,
    top: &WorkspacePath,
    opener: &Opener,
) -> Option<RepositoryLocation> {
    match top.is_root() {
        true => RepositoryLocation::around(root, opener.classifier()),
        false => RepositoryLocation::at(&top.under(root).ok()?, opener.classifier()),
    }
}

impl WorkTreeSource {
    pub(crate) const KIND: &str = "work-tree";

    /// Makes a private copy of the repository that `folder` is in. With `follows`, only `.git` is
    /// kept as it is now, and all other files follow the folder. Blocks.
    ///
    /// The result is `None` if the folder is in no work tree, or if git ignores it there. The
    /// opener needs a [folder for repository copies](Opener::with_repository_copies).
    pub fn open(folder: &FolderSource, follows: bool, opener: &Opener) -> io::Result<Option<Self>> {
        let Some(found) = Self::repository_of(folder, opener)? else { return Ok(None) };
        let repository_copy = RepositoryCopy::create(opener.repository_copies()?)?;
        let common_dir = (!found.is_subfolder()).then(|| found.common_dir.clone().into());
        let source = WorkTree::new(folder.clone(), repository_copy, follows, common_dir, opener)?;
        source.capture(&WorkspacePath::root(), &found)?;
        Ok(Some(Self(Arc::new(source))))
    }

    fn repository_of(
        folder: &FolderSource,
        opener: &Opener,
    ) -> io::Result<Option<RepositoryLocation>> {
        if !folder.root().is_dir() {
            return Ok(None);
        }
        let Some(found) = RepositoryLocation::around(folder.root(), opener.classifier()) else {
            return Ok(None);
        };
        Ok((!found.is_subfolder() || !is_ignored(&found, opener)?).then_some(found))
    }

    pub(crate) fn restore(spec: &SourceSpec, opener: &Opener) -> io::Result<Self> {
        let WorkTreeSpec { root, repository_copy, follows, common_dir } = spec::decode(spec)?;
        let folder = opener.saved_folder(root.as_encoded_bytes())?;
        let repository_copy = RepositoryCopy::saved(opener.repository_copies()?, &repository_copy);
        Ok(Self(Arc::new(WorkTree::new(folder, repository_copy, follows, common_dir, opener)?)))
    }

    fn saved(spec: &SourceSpec) -> Option<WorkTreeSpec> {
        spec::decode(Some(spec).filter(|it| it.kind == Self::KIND)?).ok()
    }

    pub(crate) fn path_in(spec: &SourceSpec) -> Option<PathBuf> {
        Some(Self::saved(spec)?.root.into())
    }

    pub(crate) fn common_dir_in(spec: &SourceSpec) -> Option<PathBuf> {
        Some(Self::saved(spec)?.common_dir?.into())
    }

    /// Returns the repository copy of a saved source, if it is a work tree.
    pub(crate) fn repository_copy_in(spec: &SourceSpec, opener: &Opener) -> Option<RepositoryCopy> {
        Some(RepositoryCopy::saved(
            opener.repository_copies().ok()?,
            &Self::saved(spec)?.repository_copy,
        ))
    }

    /// Returns whether a saved source is a work tree that does not follow its folder.
    pub fn is_frozen(spec: &SourceSpec) -> bool {
        Self::saved(spec).is_some_and(|it| !it.follows)
    }

    /// Returns whether a saved source is a work tree, frozen or not.
    pub fn has_private_git(spec: &SourceSpec) -> bool {
        spec.kind == Self::KIND
    }

    /// Returns whether git has changed the index or `HEAD` of a saved source's repository since
    /// `time`. It first waits a little for a git command that is running there. Blocks.
    pub fn was_changed_since(spec: &SourceSpec, time: SystemTime, opener: &Opener) -> bool {
        let found =
            Self::path_in(spec).and_then(|it| RepositoryLocation::around(&it, opener.classifier()));
        let Some(found) = found else { return false };
        await_git(&found);
        ["index", "HEAD"].into_iter().any(|name| {
            let modified = fs::metadata(found.git_dir.join(name)).and_then(|it| it.modified());
            modified.is_ok_and(|modified| modified >= time)
        })
    }

    /// Returns the common git directory of the repository around `dir`, which all its work trees
    /// share. Blocks.
    pub fn repository_around(dir: &Path) -> Option<PathBuf> {
        Some(RepositoryLocation::around(dir, &NullClassifier)?.common_dir)
    }
}
