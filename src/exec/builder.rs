//! Makes a sandbox, by the first way that works.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use sandfs_core::{Error, ErrorKind, Progress, Result, Timestamp, Unobserved, Workspace, blocking};

use super::{
    Sandboxes, init,
    init::{Init, Refusal},
    ports::Ports,
    records::SandboxRecord,
    sandbox::{FILES, SANDBOX, Sandbox},
    staging::{Setting, Staged, folders},
};
use crate::{
    api::{HostPath, ReadySandbox, SandboxOptions, Unsupported, Via},
    mount::live::{Directory, reserve},
    platform::{
        cannot,
        run_folder::{Claim, RunFolder},
        system,
    },
};

/// Where a workspace appears that has no folder at its root.
const DEFAULT_ROOT: &str = "/workspace";

/// Makes one sandbox.
pub(super) struct Builder<'a> {
    pub runs: &'a Arc<Sandboxes>,
    pub workspace: Workspace,
    pub terms: &'a SandboxOptions,
    pub ports: Option<Arc<Ports>>,
    pub progress: Progress,
}

/// A sandbox's files, once a mount, an overlay or a copy has been set up.
struct Mounted {
    via: Via,
    init: Result<Init, String>,
    root: PathBuf,
    staged: Option<Staged>,
}

impl Builder<'_> {
    /// Starts an init process, or says why this machine can have none.
    async fn start_init(&self) -> Result<Result<init::Starting, String>> {
        let bounds = self.terms.bounds.clone();
        let started = match self.terms.namespaces == system::namespaces() {
            true => blocking(move || Ok(init::start(&bounds))).await?,
            false => {
                Err("the daemon runs in other namespaces than this process; see \"sandfs check\""
                    .into())
            }
        };
        match started {
            Err(why) if self.terms.bounds.need_namespaces() => Err(Error::new(
                ErrorKind::Invalid,
                format!("cannot keep the command to those bounds: {why}"),
            )),
            started => Ok(started),
        }
    }

    async fn mount(
        &self,
        setting: &mut Setting<'_>,
        mut layout: init::Layout,
    ) -> Result<Result<Mounted, Unsupported>> {
        let mut reasons = Vec::new();
        let mut spare = None;
        for via in Via::ALL.into_iter().filter(|via| self.terms.via.is_none_or(|only| only == *via))
        {
            let mut refuse =
                |why: String| reasons.push(format!("not through {}: {why}", via.name()));
            if let Err(why) = setting.check(via) {
                refuse(why);
                continue;
            }
            let starting = match spare.take() {
                Some(starting) => starting,
                None => self.start_init().await?,
            };
            let staged = match (via, &starting) {
                (Via::Nfs, _) => Ok(None),
                (Via::Overlay, Err(why)) => Err(why.clone()),
                (Via::Overlay, Ok(_)) => setting.overlay().await?.map(Some),
                (Via::Copy, _) => Ok(Some(setting.copy(starting.is_err()).await?)),
            };
            let Ok(staged) = staged.map_err(&mut refuse) else {
                spare = Some(starting);
                continue;
            };
            if via == Via::Nfs
                && self.terms.is_ephemeral
                && let Some(saved) = &self.runs.saved
            {
                let id = RunFolder(layout.folder.to_path_buf()).id();
                saved.export_checkpoint(&self.workspace.save_checkpoint(&id).await?).await?;
            }
            let files = match (via, &setting.mount) {
                (Via::Nfs, Some(mount)) => mount.clone(),
                _ => setting.files.clone(),
            };
            let lower = staged.iter().flat_map(|it| &it.layer).flat_map(|it| it.folders());
            layout.files = files.clone().into();
            layout.lower = lower.map(Into::into).collect();
            let starting = match starting {
                Ok(starting) => starting,
                Err(why) => return Ok(Ok(Mounted { via, init: Err(why), root: files, staged })),
            };
            let sent = layout.clone();
            match blocking(move || Ok(starting.arrange(&sent))).await? {
                Ok(init) => {
                    return Ok(Ok(Mounted {
                        via,
                        root: init.ready.root.to_path_buf(),
                        init: Ok(init),
                        staged,
                    }));
                }
                Err(Refusal::Unsupported(why)) => {
                    if via == Via::Overlay {
                        self.runs.note_no_overlay(&why);
                    }
                    refuse(why);
                }
                Err(Refusal::Failed(error)) => return Err(error),
            }
        }
        Ok(Err(Unsupported(reasons.join("; "))))
    }

    pub async fn build(self) -> Result<Result<Sandbox, Unsupported>> {
        let mut claim =
            RunFolder::make(self.runs.home()).map_err(cannot("make a folder for the command"))?;
        claim.discards = false;
        let folder = claim.folder.clone();
        let built = self.build_in(claim).await;
        if !matches!(built, Ok(Ok(_))) {
            self.runs.clear_away(&self.workspace, folder).await;
        }
        built
    }

    async fn build_in(&self, claim: Claim) -> Result<Result<Sandbox, Unsupported>> {
        let Self { runs, workspace, terms, .. } = self;
        let folder = claim.folder.clone();
        let began = Timestamp::now();
        let mapped = folders(workspace)?;
        workspace.flush_all().await?;
        reserve::restock(&runs.live.layers.folder(&runs.live)?);
        let source = mapped.iter().find(|it| it.0.is_root()).map(|it| (it.1.clone(), it.2));
        let id = folder.id();
        let usual_root = source.as_ref().map_or(Path::new(DEFAULT_ROOT), |it| &it.0).to_owned();
        let mut hidden = Vec::new();
        if workspace.hides_anything() {
            let mounts = runs.live.mounts.own_dirs();
            hidden.extend(mapped.into_iter().map(|it| it.1).chain(mounts).map(HostPath::from));
        }
        let tools = runs.tool_state(workspace)?;
        let key = runs.tool_key(workspace, workspace.id());
        if workspace.name().is_none() {
            tools.inherit(
                &key,
                workspace.ancestors().into_iter().map(|id| runs.tool_key(workspace, id)),
            );
        }
        let layout = init::Layout {
            folder: folder.0.clone().into(),
            sandfs_home: runs.home().dir().into(),
            at: terms.bounds.at.clone().map_or(usual_root.clone().into(), HostPath),
            files: HostPath::default(),
            lower: Vec::new(),
            hidden: hidden.clone(),
            binds: terms.bounds.binds.clone(),
            user: terms.user.clone(),
            tool_layers: tools
                .inherit(&folder.id(), [key.clone()])
                .into_iter()
                .map(Into::into)
                .collect(),
        };
        let mut setting = Setting {
            live: &runs.live,
            terms,
            workspace,
            source,
            mount: runs.saved.as_ref().and_then(|saved| {
                saved.writable_mount(workspace, terms.is_ephemeral.then_some(&id))
            }),
            no_overlay: runs.no_overlay(),
            files: folder.path(FILES),
            progress: self.progress.clone(),
        };
        let Mounted { via, init, root, mut staged } = match self.mount(&mut setting, layout).await?
        {
            Ok(mounted) => mounted,
            Err(unfit) => return Ok(Err(unfit)),
        };
        workspace.add_alias(&usual_root);
        if init.is_ok() {
            workspace.add_alias(&root);
        }
        let layer = staged.as_ref().and_then(|it| it.layer.clone());
        let since = runs.saved.as_ref().map_or(runs.began, |it| it.family_created(workspace));
        let stage = ReadySandbox {
            folder: folder.0.clone().into(),
            via,
            root: root.into(),
            usual_root: usual_root.into(),
            init: init.as_ref().map(|it| it.ready.clone()).map_err(Clone::clone),
            binds: terms.bounds.binds.clone(),
            hidden,
            caches: if terms.is_ephemeral { folder.path("caches") } else { tools.caches(&key) }
                .into(),
            port: self.ports.as_ref().map(|it| it.first),
            is_lasting: false,
            outlives_host: runs.saved.is_some(),
            notes: staged.as_mut().map(|it| std::mem::take(&mut it.notes)).unwrap_or_default(),
        };
        let record = SandboxRecord {
            stage,
            saved: (workspace.name().is_some() && runs.saved.is_some()).then(|| workspace.id()),
            actor: workspace.actor(),
            limits: terms.limits.clone(),
            bounds: terms.bounds.clone(),
            user_home: terms.user.home.clone(),
            is_ephemeral: terms.is_ephemeral,
            unobserved: layer
                .as_ref()
                .and_then(|it| it.source())
                .map(|_| Unobserved { since, began }),
            began,
            boot: system::boot(),
        };
        let init = init.ok();
        let mut directory = None;
        if !terms.is_ephemeral
            && let Some(Staged { baseline, populated, followed, .. }) = staged
        {
            let merged = match (&init, via) {
                (Some(init), Via::Overlay) => Some(init.ready.open_root()),
                _ => None,
            };
            let merged = merged.transpose().map_err(cannot("reach the sandbox's files"))?;
            let live = runs.live.clone();
            let setup = record.setup(workspace, merged, layer.clone());
            directory = Some(
                blocking(move || Directory::new(&live, setup, baseline, populated, followed))
                    .await?,
            );
        }
        folder.save(SANDBOX, &record).map_err(cannot("record the sandbox"))?;
        let directory = match directory {
            Some(directory) => Some(runs.live.attach(directory, None).await),
            None => None,
        };
        let workspace = workspace.clone();
        let ports = self.ports.clone();
        let sandbox = Sandbox {
            init,
            directory,
            ports,
            _claim: Some(claim),
            _layer: layer,
            ..Sandbox::of(record, workspace)
        };
        sandbox.sync(false).await?;
        Ok(Ok(sandbox))
    }
}
