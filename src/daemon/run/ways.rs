//! The three ways to show a workspace to a program.

use std::{io, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use sandfs_core::{ErrorKind, OpenStep, Pinning, Result, Workspace, blocking};
use sandfs_sources::FolderSource;

use super::{
    Stage, Terms, Unfit, Via,
    folder::RunFolder,
    layers::Layer,
    scan::{Scanner, Traces},
    stage::Runs,
    write_out::{Marks, Writer, marks},
};
use crate::daemon::{cannot, shown, system};

/// The name of [`Stage::files`] in a run's folder.
pub(super) const FILES: &str = "files";
const MANIFEST: &str = "manifest";
/// How often a copy begins again because a file changed in its source meanwhile.
const ATTEMPTS: usize = 3;

/// What a way has at hand.
pub(super) struct Setting<'a> {
    pub runs: &'a Arc<Runs>,
    pub terms: &'a Terms,
    pub folder: &'a RunFolder,
    pub workspace: &'a Workspace,
    /// The folder at its root, with when its files are pinned.
    pub source: Option<(PathBuf, Pinning)>,
    /// A mount of it that can be written to.
    pub window: Option<PathBuf>,
}

/// What must last as long as the command.
#[derive(Default)]
pub(super) struct Props {
    pub step: Option<OpenStep>,
    pub _layer: Option<Arc<Layer>>,
}

#[async_trait]
pub(super) trait Way: Sync {
    /// Fails if it could not show just the workspace, or not keep its policies.
    fn check(&self, setting: &Setting<'_>) -> Result<(), String>;

    /// Gets the state `start` ready.
    async fn prepare(&self, setting: &Setting<'_>, start: &Workspace) -> Result<(Stage, Props)>;

    /// What the command changed and the workspace does not have yet. Blocks.
    fn traces(&self, scanner: &mut Scanner, folder: &RunFolder) -> io::Result<Traces>;
}

impl Via {
    pub(super) fn way(self) -> &'static dyn Way {
        match self {
            Self::Nfs => &Nfs,
            Self::Overlay => &Overlay,
            Self::Copy => &Copy,
        }
    }
}

impl Setting<'_> {
    pub fn check(&self) -> Result<(), Unfit> {
        self.terms.via.way().check(self).map_err(Unfit)
    }

    fn is_whole_host(&self) -> bool {
        self.source.as_ref().is_some_and(|(dir, _)| dir.parent().is_none())
    }
}

struct Nfs;

#[async_trait]
impl Way for Nfs {
    fn check(&self, setting: &Setting<'_>) -> Result<(), String> {
        Err(match &setting.window {
            None if setting.terms.is_ephemeral => {
                "to throw changes away it needs \"sandfs mount --all\""
            }
            None => "the workspace is not mounted for writing",
            Some(_) if !setting.terms.limits.is_empty() => {
                "a mount does not know one agent's policy"
            }
            Some(_) => return Ok(()),
        }
        .into())
    }

    async fn prepare(&self, setting: &Setting<'_>, _: &Workspace) -> Result<(Stage, Props)> {
        let step =
            (!setting.terms.is_ephemeral).then(|| setting.workspace.step(&setting.terms.label));
        let files = setting.window.clone().unwrap_or_default().into();
        Ok((Stage { files, ..Stage::default() }, Props { step, _layer: None }))
    }

    fn traces(&self, _: &mut Scanner, _: &RunFolder) -> io::Result<Traces> {
        Ok(Traces::new())
    }
}

struct Overlay;

#[async_trait]
impl Way for Overlay {
    fn check(&self, setting: &Setting<'_>) -> Result<(), String> {
        if !cfg!(target_os = "linux") {
            return Err("only Linux has overlayfs".into());
        }
        if setting.workspace.hides_anything() {
            return Err("it cannot hide what the policy does".into());
        }
        let Some((dir, _)) = setting.source.as_ref().filter(|it| it.1 != Pinning::Frozen) else {
            return Ok(());
        };
        match setting.runs.sources.watch.first_under(dir) {
            Some(inner) => {
                Err(format!("the source holds {}, which is a mount or sandfs's own", shown(&inner)))
            }
            None if !dir.is_dir() => Err(format!("the source {} is gone", shown(dir))),
            None if !system::is_root() && !system::is_own(dir) => {
                Err("the source has another owner or group".into())
            }
            None => Ok(()),
        }
    }

    async fn prepare(&self, setting: &Setting<'_>, start: &Workspace) -> Result<(Stage, Props)> {
        let source = setting.source.clone().filter(|it| it.1 != Pinning::Frozen).map(|it| it.0);
        let outline = start.outline(source.is_some()).await?;
        let (runs, view, owner) = (setting.runs.clone(), start.clone(), setting.workspace.id());
        let (files, newcomers) = (setting.folder.path(FILES), outline.newcomers);
        let upper = files.clone();
        let layer = blocking(move || {
            let root = outline.pieces.values().flatten().next().ok_or(ErrorKind::Stale)?;
            let made = std::fs::create_dir(&upper)
                .and_then(|()| system::set_attributes(&upper, &root.attr));
            made.map_err(cannot("make a folder for the command"))?;
            runs.layers.provide(&runs.sources.home, owner, &view, &outline)
        });
        let layer = layer.await?;
        let lower = [layer.dir.clone()].into_iter().chain(source).map(Into::into).collect();
        let news = format!(
            "the command does not see what is new in the source ({newcomers}); \"sandfs refresh\" takes that in"
        );
        let notes = Vec::from_iter((newcomers > 0).then_some(news));
        Ok((
            Stage { files: files.into(), lower, notes, ..Stage::default() },
            Props { step: None, _layer: Some(layer) },
        ))
    }

    fn traces(&self, scanner: &mut Scanner, folder: &RunFolder) -> io::Result<Traces> {
        scanner.upper(&folder.path(FILES))
    }
}

struct Copy;

#[async_trait]
impl Way for Copy {
    fn check(&self, setting: &Setting<'_>) -> Result<(), String> {
        if setting.is_whole_host() {
            Err("that would copy the whole machine".into())
        } else {
            Ok(())
        }
    }

    async fn prepare(&self, setting: &Setting<'_>, start: &Workspace) -> Result<(Stage, Props)> {
        let (files, mut attempts) = (setting.folder.path(FILES), 1);
        loop {
            let (outline, view) = (start.outline(false).await?, start.clone());
            let (dir, folder) = (files.clone(), setting.folder.clone());
            let copied = blocking(move || {
                super::folder::remove_tree(&dir);
                Writer { view: &view, dir: &dir, donors: Vec::new() }.write(
                    &Marks::new(),
                    &outline,
                    &marks(&outline),
                )?;
                let saved = Scanner::default()
                    .manifest(&dir)
                    .and_then(|manifest| folder.save(MANIFEST, &manifest));
                // A change within the same tick of the disk's clock could keep a fingerprint.
                std::thread::sleep(std::time::Duration::from_millis(10));
                saved.map_err(cannot("describe the copy"))
            });
            match copied.await {
                Err(error) if error.kind() == ErrorKind::SourceChanged && attempts < ATTEMPTS => {
                    attempts += 1
                }
                outcome => {
                    return outcome.map(|()| {
                        (Stage { files: files.into(), ..Stage::default() }, Props::default())
                    });
                }
            }
        }
    }

    fn traces(&self, scanner: &mut Scanner, folder: &RunFolder) -> io::Result<Traces> {
        scanner.differences(&folder.path(FILES), folder.load(MANIFEST)?)
    }
}

/// The folders that a workspace maps, by where.
pub(super) fn folders(
    workspace: &Workspace,
) -> Result<Vec<(sandfs_core::WorkspacePath, PathBuf, Pinning)>> {
    let folder = |it: sandfs_core::Mapping| {
        Some((it.at, FolderSource::path_in(it.spec.as_ref()?)?, it.pinning))
    };
    Ok(workspace.mappings()?.into_iter().filter_map(folder).collect())
}
