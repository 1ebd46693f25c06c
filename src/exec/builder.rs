//! Builds a sandbox, trying each [`Via`] in turn until one works.

use std::{
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use sandfs_core::{Error, ErrorKind, Progress, Result, Timestamp, Unobserved, Workspace, blocking};
use sandfs_sources::RemoteSource;

use super::{
    Sandboxes,
    files::{FileSetup, SandboxFiles, mapped_folders},
    init,
    init::{Init, MountError},
    ports::Ports,
    records::SandboxRecord,
    sandbox::{FILES, SANDBOX, Sandbox},
};
use crate::{
    api::{HostPath, ReadySandbox, SandboxOptions, Unsupported, Via},
    mount::live::{LiveDirectory, reserve},
    platform::{
        cannot,
        exec_folder::{ExecFolder, OwnerLock},
        system,
    },
};

/// The path at which a workspace appears if no folder is mapped at its root.
const DEFAULT_ROOT: &str = "/workspace";

/// A workspace must not cover these, nor lie in them.
const SYSTEM_DIRS: [&str; 11] = [
    "/bin",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/proc",
    "/sbin",
    "/sys",
    "/usr/bin",
    "/usr/lib",
    "/usr/sbin",
];

/// Returns the path at which the publisher's commands saw a published workspace, if that is a place
/// for a workspace on this machine too.
fn published_root(workspace: &Workspace) -> Option<PathBuf> {
    let path = RemoteSource::of(&*workspace.published_source()?)?.root_path()?;
    let is_plain = path.is_absolute() && !path.components().any(|it| it == Component::ParentDir);
    let overlaps = |dir: &&str| path.starts_with(dir) || Path::new(dir).starts_with(&path);
    (is_plain && !SYSTEM_DIRS.iter().any(overlaps)).then_some(path)
}

/// The inputs for building one sandbox.
pub(super) struct SandboxBuilder<'a> {
    pub sandboxes: &'a Arc<Sandboxes>,
    pub workspace: Workspace,
    pub options: &'a SandboxOptions,
    pub ports: Option<Arc<Ports>>,
    pub progress: Progress,
}

/// A sandbox's files, once a mount, an overlay or a copy has been set up.
struct MountedSandbox {
    via: Via,
    /// The init process, or the reason why the sandbox has none.
    init: Result<Init, String>,
    /// The path at which programs find the workspace.
    root: PathBuf,
    /// `None` for an NFS mount, which needs no files to be prepared.
    prepared: Option<SandboxFiles>,
}

impl SandboxBuilder<'_> {
    /// Starts an init process. The inner error says why this machine can have none. That is the
    /// outer error instead if the requested isolation needs namespaces.
    async fn start_init(&self) -> Result<Result<init::PendingInit, String>> {
        let isolation = self.options.isolation.clone();
        let started = match self.options.namespaces == system::namespaces() {
            true => blocking(move || Ok(init::start(&isolation))).await?,
            false => {
                Err("the daemon runs in other namespaces than this process; see \"sandfs check\""
                    .into())
            }
        };
        match started {
            Err(why) if self.options.isolation.needs_namespaces() => Err(Error::new(
                ErrorKind::Invalid,
                format!("cannot isolate the command as requested: {why}"),
            )),
            started => Ok(started),
        }
    }

    /// Prepares and mounts the sandbox's files in the first way that works. The inner error says
    /// why each way failed.
    async fn mount(
        &self,
        file_setup: &mut FileSetup<'_>,
        mut layout: init::MountLayout,
    ) -> Result<Result<MountedSandbox, Unsupported>> {
        let mut reasons = Vec::new();
        let mut unused_init = None;
        for via in
            Via::ALL.into_iter().filter(|via| self.options.via.is_none_or(|only| only == *via))
        {
            let mut refuse =
                |why: String| reasons.push(format!("not through {}: {why}", via.name()));
            if let Err(why) = file_setup.check(via) {
                refuse(why);
                continue;
            }
            let pending = match unused_init.take() {
                Some(pending) => pending,
                None => self.start_init().await?,
            };
            let prepared = match (via, &pending) {
                (Via::Nfs, _) => Ok(None),
                (Via::Overlay, Err(why)) => Err(why.clone()),
                (Via::Overlay, Ok(_)) => file_setup.overlay().await?.map(Some),
                (Via::Copy, _) => Ok(Some(file_setup.copy(pending.is_err()).await?)),
            };
            let Ok(prepared) = prepared.map_err(&mut refuse) else {
                unused_init = Some(pending);
                continue;
            };
            if via == Via::Nfs
                && self.options.is_ephemeral
                && let Some(saved) = &self.sandboxes.saved
            {
                let id = ExecFolder(layout.folder.to_path_buf()).id();
                saved.export_checkpoint(&self.workspace.save_checkpoint(&id).await?).await?;
            }
            let files = match (via, &file_setup.mount) {
                (Via::Nfs, Some(mount)) => mount.clone(),
                _ => file_setup.files.clone(),
            };
            let lower = prepared.iter().flat_map(|it| &it.layer).flat_map(|it| it.folders());
            layout.files = files.clone().into();
            layout.lower = lower.map(Into::into).collect();
            let pending = match pending {
                Ok(pending) => pending,
                Err(why) => {
                    return Ok(Ok(MountedSandbox { via, init: Err(why), root: files, prepared }));
                }
            };
            let sent = layout.clone();
            match blocking(move || Ok(pending.mount_layout(&sent))).await? {
                Ok(init) => {
                    return Ok(Ok(MountedSandbox {
                        via,
                        root: init.info.root.to_path_buf(),
                        init: Ok(init),
                        prepared,
                    }));
                }
                Err(MountError::Unsupported(why)) => {
                    if via == Via::Overlay {
                        self.sandboxes.remember_overlay_refusal(&why);
                    }
                    refuse(why);
                }
                Err(MountError::Failed(error)) => return Err(error),
            }
        }
        Ok(Err(Unsupported(reasons.join("; "))))
    }

    /// Builds the sandbox in a new folder, which is removed again if that fails.
    pub async fn build(self) -> Result<Result<Sandbox, Unsupported>> {
        let mut owner_lock = ExecFolder::create(self.sandboxes.home())
            .map_err(cannot("make a folder for the command"))?;
        owner_lock.discards = false;
        let folder = owner_lock.folder.clone();
        let built = self.build_in(owner_lock).await;
        if !matches!(built, Ok(Ok(_))) {
            self.sandboxes.clean_up(&self.workspace, folder).await;
        }
        built
    }

    async fn build_in(&self, owner_lock: OwnerLock) -> Result<Result<Sandbox, Unsupported>> {
        let Self { sandboxes, workspace, options, .. } = self;
        let folder = owner_lock.folder.clone();
        let began = Timestamp::now();
        let mapped = mapped_folders(workspace)?;
        workspace.flush_all().await?;
        reserve::ensure(&sandboxes.live.layers.folder(&sandboxes.live)?);
        let source = mapped.iter().find(|it| it.0.is_root()).map(|it| (it.1.clone(), it.2));
        let id = folder.id();
        let usual_root = source.as_ref().map(|it| it.0.clone());
        let usual_root = usual_root.or_else(|| published_root(workspace));
        let usual_root = usual_root.unwrap_or_else(|| DEFAULT_ROOT.into());
        let mut hidden = Vec::new();
        if workspace.hides_anything() {
            let mounts = sandboxes.live.mounts.own_dirs();
            hidden.extend(mapped.into_iter().map(|it| it.1).chain(mounts).map(HostPath::from));
        }
        let tools = sandboxes.tool_state(workspace)?;
        let key = sandboxes.tool_key(workspace, workspace.id());
        if workspace.name().is_none() {
            tools.inherit(
                &key,
                workspace.ancestors().into_iter().map(|id| sandboxes.tool_key(workspace, id)),
            );
        }
        let layout = init::MountLayout {
            folder: folder.0.clone().into(),
            sandfs_home: sandboxes.home().dir().into(),
            at: options.isolation.at.clone().map_or(usual_root.clone().into(), HostPath),
            files: HostPath::default(),
            lower: Vec::new(),
            hidden: hidden.clone(),
            binds: options.isolation.binds.clone(),
            user: options.user.clone(),
            tool_layers: tools
                .inherit(&folder.id(), [key.clone()])
                .into_iter()
                .map(Into::into)
                .collect(),
        };
        let mut file_setup = FileSetup {
            live: &sandboxes.live,
            options,
            workspace,
            source,
            mount: sandboxes.saved.as_ref().and_then(|saved| {
                saved.writable_mount(workspace, options.is_ephemeral.then_some(&id))
            }),
            overlay_refusal: sandboxes.overlay_refusal(),
            files: folder.path(FILES),
            progress: self.progress.clone(),
        };
        let MountedSandbox { via, init, root, mut prepared } =
            match self.mount(&mut file_setup, layout).await? {
                Ok(mounted) => mounted,
                Err(unsupported) => return Ok(Err(unsupported)),
            };
        workspace.add_alias(&usual_root);
        if init.is_ok() {
            workspace.add_alias(&root);
        }
        let layer = prepared.as_ref().and_then(|it| it.layer.clone());
        let since =
            sandboxes.saved.as_ref().map_or(sandboxes.began, |it| it.family_created(workspace));
        let ready = ReadySandbox {
            folder: folder.0.clone().into(),
            via,
            root: root.into(),
            usual_root: usual_root.into(),
            init: init.as_ref().map(|it| it.info.clone()).map_err(Clone::clone),
            binds: options.isolation.binds.clone(),
            hidden,
            caches: if options.is_ephemeral { folder.path("caches") } else { tools.caches(&key) }
                .into(),
            port: self.ports.as_ref().map(|it| it.first),
            is_lasting: false,
            outlives_host: sandboxes.saved.is_some(),
            notes: prepared.as_mut().map(|it| std::mem::take(&mut it.notes)).unwrap_or_default(),
        };
        let record = SandboxRecord {
            ready,
            saved: (workspace.name().is_some() && sandboxes.saved.is_some())
                .then(|| workspace.id()),
            actor: workspace.actor(),
            limits: options.limits.clone(),
            isolation: options.isolation.clone(),
            user_home: options.user.home.clone(),
            is_ephemeral: options.is_ephemeral,
            unobserved: layer
                .as_ref()
                .and_then(|it| it.source())
                .map(|_| Unobserved { since, began }),
            began,
            boot_id: system::boot_id(),
        };
        let init = init.ok();
        let mut directory = None;
        if !options.is_ephemeral
            && let Some(SandboxFiles { baseline, populated, source_cursor, .. }) = prepared
        {
            let merged = match (&init, via) {
                (Some(init), Via::Overlay) => Some(init.info.open_root()),
                _ => None,
            };
            let merged = merged.transpose().map_err(cannot("reach the sandbox's files"))?;
            let live = sandboxes.live.clone();
            let config = record.config(workspace, merged, layer.clone());
            directory = Some(
                blocking(move || {
                    LiveDirectory::new(&live, config, baseline, populated, source_cursor)
                })
                .await?,
            );
        }
        folder.save(SANDBOX, &record).map_err(cannot("record the sandbox"))?;
        let directory = match directory {
            Some(directory) => Some(sandboxes.live.attach(directory, None).await),
            None => None,
        };
        let workspace = workspace.clone();
        let ports = self.ports.clone();
        let sandbox = Sandbox {
            init,
            directory,
            ports,
            _owner_lock: Some(owner_lock),
            _layer: layer,
            ..Sandbox::new(record, workspace)
        };
        sandbox.sync(false).await?;
        Ok(Ok(sandbox))
    }
}
