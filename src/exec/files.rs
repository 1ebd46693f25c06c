//! Prepares a sandbox's files in one of three ways: as an NFS mount, an overlay or a copy.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use sandfs_core::{
    Baseline, Error, ErrorKind, Pinning, Progress, RefreshOptions, Result, Workspace,
    WorkspacePath, blocking,
};
use sandfs_sources::FolderSource;

use crate::{
    api::{SandboxOptions, Via},
    mount::live::{
        Layer, Layers, LiveContext, Populated, RootFolder, SourceCursor, copies::write_copy,
        measure, venv,
    },
    platform::{cannot, quote_path, remove_tree, system},
};

/// A source folder with more nodes than this is not copied into a layer.
const MAX_COPIED_NODES: usize = 250_000;
/// The most warnings about single files that a command is given.
const MAX_WARNINGS: usize = 10;

/// Returns the host folders that a workspace maps, each with its path in the workspace and its
/// pinning.
pub(super) fn mapped_folders(
    workspace: &Workspace,
) -> Result<Vec<(WorkspacePath, PathBuf, Pinning)>> {
    let folder = |it: sandfs_core::Mapping| {
        Some((it.at, FolderSource::path_in(it.spec.as_ref()?)?, it.pinning))
    };
    Ok(workspace.mappings()?.into_iter().filter_map(folder).collect())
}

/// The inputs for preparing a sandbox's files.
pub(super) struct FileSetup<'a> {
    pub live: &'a Arc<LiveContext>,
    pub options: &'a SandboxOptions,
    pub workspace: &'a Workspace,
    /// The folder that is mapped at the workspace's root, with its pinning.
    pub source: Option<(PathBuf, Pinning)>,
    /// A writable NFS mount of the workspace.
    pub mount: Option<PathBuf>,
    /// Why no overlay can be mounted, if that is so.
    pub overlay_refusal: Option<String>,
    /// The folder that takes the sandbox's own files.
    pub files: PathBuf,
    pub progress: Progress,
}

/// The prepared files of an overlay or a copy, before any command has run.
pub(super) struct SandboxFiles {
    pub baseline: Baseline,
    /// The top layer of an overlay.
    pub layer: Option<Arc<Layer>>,
    pub populated: Populated,
    pub source_cursor: SourceCursor,
    pub notes: Vec<String>,
}

/// Formats the first few warnings as notes, and counts the rest.
fn format_warnings(all: Vec<String>) -> Vec<String> {
    let more = all.len().saturating_sub(MAX_WARNINGS);
    let first = all.into_iter().take(MAX_WARNINGS).map(|text| format!("warning: {text}"));
    first.chain((more > 0).then(|| format!("warning: so are {more} more"))).collect()
}

/// Decides how a first layer shows the folder `dir`. The folder is copied unless it is too large.
/// One that contains a mount is always copied.
fn choose_root(live: &LiveContext, dir: &Path) -> RootFolder {
    let available = system::free_space(live.home.dir()).map_or(u64::MAX, |free| free / 2);
    let limits = (MAX_COPIED_NODES, available.min(live.layer_limit / 4));
    match measure(live, dir, limits) {
        Some((paths, _)) => RootFolder::Copied(paths),
        None if live.mounts.mount_under(dir).is_some() => RootFolder::Copied(Vec::new()),
        None => RootFolder::Mounted(dir.into()),
    }
}

impl FileSetup<'_> {
    /// Returns the folder at the root, unless its files are frozen.
    fn followed_source(&self) -> Option<&PathBuf> {
        self.source.as_ref().filter(|it| it.1 != Pinning::Frozen).map(|it| &it.0)
    }

    /// Returns an error with the reason if `via` cannot show exactly this workspace, or cannot
    /// enforce its policies.
    pub fn check(&self, via: Via) -> Result<(), String> {
        let home = self.live.home.dir();
        let why = match (via, self.followed_source()) {
            (Via::Nfs, _) => match &self.mount {
                None if self.options.is_ephemeral => {
                    "to throw changes away it needs \"sandfs mount --all\"".into()
                }
                None => "the workspace is not mounted for writing".into(),
                Some(_) if !self.options.limits.is_empty() => {
                    "a mount cannot enforce the policy of one agent".into()
                }
                Some(_) => return Ok(()),
            },
            (Via::Overlay, _) if !cfg!(target_os = "linux") => "only Linux has overlayfs".into(),
            (Via::Overlay, _) if self.workspace.hides_anything() => {
                "it cannot hide the paths that the policy hides".into()
            }
            (Via::Overlay, Some(dir)) if home.starts_with(dir) => {
                format!("the source holds {}, which is sandfs's own", quote_path(home))
            }
            (Via::Overlay, Some(dir)) if !dir.is_dir() => {
                format!("the source {} is gone", quote_path(dir))
            }
            (Via::Overlay, _) => return self.overlay_refusal.clone().map_or(Ok(()), Err),
            (Via::Copy, _)
                if self.source.as_ref().is_some_and(|(dir, _)| dir.parent().is_none()) =>
            {
                "that would copy the whole machine".into()
            }
            (Via::Copy, _) => return Ok(()),
        };
        Err(why)
    }

    /// Prepares the layers and an empty upper folder. The inner error says why an overlay cannot be
    /// used.
    pub async fn overlay(&self) -> Result<Result<SandboxFiles, String>> {
        let mut may_refresh =
            self.options.start.refreshes_new_files && self.workspace.check_current().is_ok();
        loop {
            let baseline = self.workspace.baseline()?;
            let source = self.followed_source().cloned();
            let root_folder = move |live: &LiveContext| {
                Ok(source.map_or(RootFolder::None, |dir| choose_root(live, &dir)))
            };
            let stack =
                Layers::provide(self.live, baseline.clone(), root_folder, self.progress.clone())
                    .await?;
            let unlisted = stack.unlisted.len() as u64 + stack.more_unlisted;
            if unlisted > 0 && std::mem::take(&mut may_refresh) {
                let dirs =
                    BTreeSet::from_iter(stack.unlisted.iter().filter_map(WorkspacePath::parent));
                let dirs = (stack.more_unlisted == 0).then(|| Vec::from_iter(dirs));
                self.workspace
                    .refresh(&RefreshOptions { unattended: true, dirs, verify: false })
                    .await?;
                continue;
            }
            if stack
                .top
                .source()
                .is_some_and(|dir| !system::is_root() && !system::is_owned_by_user(dir))
            {
                return Ok(Err("the source has another owner or group".into()));
            }
            let root = baseline.view().stat("/").await?;
            let made = fs::create_dir(&self.files)
                .and_then(|()| system::set_attributes(&self.files, &root));
            made.map_err(cannot("make a folder for the command"))?;
            let mut notes = format_warnings(stack.warnings);
            if unlisted > 0
                && let Some(dir) = self.followed_source()
            {
                let (what, it) = if unlisted == 1 {
                    ("1 path was".into(), "it")
                } else {
                    (format!("{unlisted} paths were"), "them")
                };
                let name = self.workspace.name().unwrap_or_else(|| "WS".into());
                notes.push(format!(
                    "{what} added to {} after this workspace listed it; \
                     run \"sandfs refresh {name}\" to see {it}",
                    quote_path(dir)
                ));
            }
            let layer = Some(stack.top);
            let source_cursor = stack.source_cursor;
            return Ok(Ok(SandboxFiles {
                baseline,
                layer,
                populated: Populated::default(),
                source_cursor,
                notes,
            }));
        }
    }

    /// Copies all files. `is_elsewhere` says that programs will see the copy at its own path, and
    /// not at the source's.
    pub async fn copy(&self, is_elsewhere: bool) -> Result<SandboxFiles> {
        if is_elsewhere {
            venv::relocate(self.live, self.workspace).await;
        }
        let live = self.live.clone();
        let files = self.files.clone();
        let progress = self.progress.clone();
        let baseline = self.workspace.baseline()?;
        blocking(move || {
            let write = || {
                remove_tree(&files);
                fs::create_dir(&files).map_err(cannot("make a folder for the command"))?;
                write_copy(&live, &baseline, &files, true, &progress)
            };
            let is_full = |error: &Error| error.kind() == ErrorKind::NoSpace;
            let (populated, source_cursor, all) = match write() {
                Err(error) if is_full(&error) && live.layers.drop_unused() => write(),
                outcome => outcome,
            }?;
            Ok(SandboxFiles {
                baseline,
                layer: None,
                populated,
                source_cursor,
                notes: format_warnings(all),
            })
        })
        .await
    }
}
