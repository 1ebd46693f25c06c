//! One sandbox: how it is made, joined and ended.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use sandfs_core::{
    Actor, Error, ErrorKind, Globs, OpenStep, Policy, Progress, Result, Returned, Timestamp,
    Unobserved, Workspace, blocking,
};
use serde::{Deserialize, Serialize};

use super::{
    Bounds, HostPath, Purpose, Runs, Stage, Terms, Unfit, Via,
    folder::{Claim, RunFolder, remove_later},
    init::{self, Init, Refusal},
    ports::Ports,
    staging::{Setting, Staged, folders},
};
use crate::daemon::{
    cannot,
    live::{Directory, Handle, Layer, Layout, Setup, remove_tree, reserve},
    service::Service,
    system,
};

/// The files in a sandbox's folder and in a command's.
pub(super) const SANDBOX: &str = "sandbox";
pub(super) const COMMAND: &str = "command";
/// Takes what is written to the workspace.
pub(super) const FILES: &str = "files";
/// Takes what is written to the home directory.
pub(super) const TOOLS: &str = "tools";
/// Tells a later daemon that the sandbox lasts until it is stopped.
pub(super) const STARTED: &str = "started";
/// Tells the init process to outlive its host, also while no command runs.
pub(super) const HELD: &str = "held";
/// Where a workspace appears that has no folder at its root.
const DEFAULT_ROOT: &str = "/workspace";

/// All that it takes to go on with a sandbox after a crash.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub stage: Stage,
    /// The id of a saved workspace.
    pub saved: Option<u64>,
    pub actor: Actor,
    pub limits: Globs,
    pub bounds: Bounds,
    pub user_home: Option<HostPath>,
    pub is_ephemeral: bool,
    /// Set if its lowest layer is the source folder itself.
    pub unobserved: Option<Unobserved>,
    pub began: Timestamp,
    pub boot: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CommandRecord {
    pub sandbox: String,
    pub is_saved: bool,
    pub line: String,
    pub purpose: Purpose,
    pub actor: Actor,
    pub began: Timestamp,
}

pub(super) struct Command {
    pub folder: RunFolder,
    pub record: CommandRecord,
    /// Whether its client is done with it. What it left may still be running.
    pub is_finished: bool,
    /// In a mount, what makes its writes one step.
    pub step: Option<OpenStep>,
}

impl Command {
    /// Whether a client waits in the sandbox, which therefore cannot end.
    pub fn is_attended(&self) -> bool {
        !self.is_finished && self.record.purpose != Purpose::Detached
    }
}

pub(super) struct Sandbox {
    pub folder: RunFolder,
    pub record: Record,
    pub workspace: Workspace,
    pub init: Option<Init>,
    /// `None` for a mount, and where changes are thrown away.
    pub directory: Option<Handle>,
    pub commands: Vec<Command>,
    pub is_started: bool,
    /// Whether its processes have ended, and only its last import is still to succeed.
    pub is_closing: bool,
    pub ports: Option<Arc<Ports>>,
    pub _claim: Option<Claim>,
    pub _layer: Option<Arc<Layer>>,
}

/// The handle whose actor and policy a sandbox's changes have.
pub(super) fn bound(workspace: &Workspace, actor: &Actor, limits: &Globs) -> Result<Workspace> {
    Ok(workspace.acting(actor.clone()).for_guest(Policy::new(limits.clone())?))
}

impl Record {
    /// How its files are a live directory. `merged` is the root of a mounted overlay.
    pub fn setup(
        &self,
        workspace: &Workspace,
        merged: Option<File>,
        lower: Option<Arc<Layer>>,
    ) -> Setup {
        let folder = RunFolder(self.stage.folder.to_path_buf());
        let layout = match self.stage.via {
            Via::Overlay => Layout::Overlay { merged, lower, unobserved: self.unobserved },
            _ => Layout::Copy { identity: None },
        };
        let (id, name, files) = (folder.id(), "the command".into(), folder.path(FILES));
        Setup {
            id,
            name,
            files,
            layout,
            state_dir: folder.0,
            workspace: workspace.clone(),
            is_lasting: false,
        }
    }
}

/// Makes one sandbox.
pub(super) struct Builder<'a> {
    pub runs: &'a Arc<Runs>,
    pub service: Option<&'a Arc<Service>>,
    pub workspace: Workspace,
    pub terms: &'a Terms,
    pub ports: Option<Arc<Ports>>,
    pub progress: Progress,
}

/// A way that worked.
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
    ) -> Result<Result<Mounted, Unfit>> {
        let (mut reasons, mut spare) = (Vec::new(), None);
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
            if let Some(service) =
                self.service.filter(|_| via == Via::Nfs && self.terms.is_ephemeral)
            {
                service
                    .show_anchor(
                        &self
                            .workspace
                            .anchor(&RunFolder(layout.folder.to_path_buf()).id())
                            .await?,
                    )
                    .await?;
            }
            let files = setting
                .mount
                .clone()
                .filter(|_| via == Via::Nfs)
                .unwrap_or_else(|| setting.files.clone());
            let lower = staged.iter().flat_map(|it| &it.layer).flat_map(|it| it.folders());
            (layout.files, layout.lower) = (files.clone().into(), lower.map(Into::into).collect());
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
                Err(Refusal::Unfit(why)) => {
                    if via == Via::Overlay {
                        self.runs.note_no_overlay(&why);
                    }
                    refuse(why);
                }
                Err(Refusal::Failed(error)) => return Err(error),
            }
        }
        Ok(Err(Unfit(reasons.join("; "))))
    }

    pub async fn build(self) -> Result<Result<Sandbox, Unfit>> {
        let mut claim =
            RunFolder::make(self.runs.home()).map_err(cannot("make a folder for the command"))?;
        claim.discards = false;
        let folder = claim.folder.clone();
        let built = self.build_in(claim).await;
        if !matches!(built, Ok(Ok(_))) {
            self.runs.clear_away(self.service.map(|it| &**it), &self.workspace, folder).await;
        }
        built
    }

    async fn build_in(&self, claim: Claim) -> Result<Result<Sandbox, Unfit>> {
        let (Self { runs, workspace, terms, .. }, folder) = (self, claim.folder.clone());
        let (began, mapped) = (Timestamp::now(), folders(workspace)?);
        workspace.flush_all().await?;
        reserve::restock(&runs.live.layers.folder(&runs.live)?);
        let source = mapped.iter().find(|it| it.0.is_root()).map(|it| (it.1.clone(), it.2));
        let anchor = format!("{}@.{}", workspace.name().unwrap_or_default(), folder.id());
        let usual_root = source.as_ref().map_or(Path::new(DEFAULT_ROOT), |it| &it.0).to_owned();
        let mut hidden = Vec::new();
        if workspace.hides_anything() {
            let mounts = runs.live.sources.watch.own_dirs();
            hidden.extend(mapped.into_iter().map(|it| it.1).chain(mounts).map(HostPath::from));
        }
        let (tools, key) = (runs.tool_state(workspace)?, runs.tool_key(workspace, workspace.id()));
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
            mount: self
                .service
                .and_then(|it| it.window(workspace, terms.is_ephemeral.then_some(&anchor))),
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
        init.iter().for_each(|_| workspace.add_alias(&root));
        let layer = staged.as_ref().and_then(|it| it.layer.clone());
        let since = self.service.map_or(runs.began, |it| it.family_created(workspace));
        let stage = Stage {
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
            outlives_host: self.service.is_some(),
            notes: staged.as_mut().map(|it| std::mem::take(&mut it.notes)).unwrap_or_default(),
        };
        let record = Record {
            stage,
            saved: workspace.name().filter(|_| self.service.is_some()).map(|_| workspace.id()),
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
        let (init, mut directory) = (init.ok(), None);
        if let Some(Staged { baseline, populated, followed, .. }) =
            staged.filter(|_| !terms.is_ephemeral)
        {
            let merged =
                init.as_ref().filter(|_| via == Via::Overlay).map(|it| it.ready.open_root());
            let merged = merged.transpose().map_err(cannot("reach the sandbox's files"))?;
            let (live, setup) = (runs.live.clone(), record.setup(workspace, merged, layer.clone()));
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
        let (workspace, ports) = (workspace.clone(), self.ports.clone());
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

impl Sandbox {
    /// A sandbox with nothing attached yet.
    pub fn of(record: Record, workspace: Workspace) -> Self {
        let folder = RunFolder(record.stage.folder.to_path_buf());
        Self {
            is_started: folder.path(STARTED).exists(),
            folder,
            record,
            workspace,
            init: None,
            directory: None,
            commands: Vec::new(),
            is_closing: false,
            ports: None,
            _claim: None,
            _layer: None,
        }
    }

    /// Whether what commands leave running stays.
    pub fn is_lasting(&self) -> bool {
        self.is_started
            || self.commands.iter().any(|it| it.is_attended() && it.record.purpose == Purpose::Hold)
    }

    pub fn is_wanted(&self) -> bool {
        !self.is_closing && (self.is_started || self.commands.iter().any(Command::is_attended))
    }

    /// Whether its init process was killed by someone else.
    pub fn has_died(&self) -> bool {
        self.record.stage.init.as_ref().is_ok_and(|ready| !ready.is_alive())
    }

    /// Whether a command with these terms belongs in it.
    pub fn suits(&self, terms: &Terms) -> bool {
        let Record { stage, limits, bounds, user_home, is_ephemeral, .. } = &self.record;
        if let Some(wanted) = &terms.start.sandbox {
            return *wanted == self.folder.id() && !self.is_closing;
        }
        let has_same_bounds = *bounds == terms.bounds && *user_home == terms.user.home;
        !self.is_closing
            && !(*is_ephemeral || terms.is_ephemeral)
            && *limits == terms.limits
            && terms.via.is_none_or(|via| via == stage.via)
            && (stage.init.is_err() || terms.namespaces == system::namespaces())
            && (has_same_bounds || (self.is_lasting() && !terms.has_own_bounds))
    }

    pub async fn sync(&self, is_thorough: bool) -> Result<()> {
        match &self.directory {
            Some(directory) => directory.sync(is_thorough).await,
            None => Ok(()),
        }
    }

    /// Counts a command in, and has what is written from now on be its step.
    pub async fn add(&mut self, folder: RunFolder, record: CommandRecord) -> Result<()> {
        let (id, actor, label) =
            (folder.id(), record.actor.clone(), format!("run {}", record.line));
        let mut step = None;
        if record.purpose == Purpose::Command && !self.record.is_ephemeral {
            match &self.directory {
                Some(directory) => {
                    _ = directory.with(move |it| it.begin_command(&id, actor, &label)).await?
                }
                None => step = Some(self.workspace.acting(actor).step(label)),
            }
        }
        self.commands.push(Command { folder, record, is_finished: false, step });
        self.note_lifetime().await;
        Ok(())
    }

    pub async fn note_lifetime(&self) {
        let held = self.folder.path(HELD);
        let _ = match self.is_lasting() && self.record.saved.is_some() {
            true => File::create(held).map(drop),
            false => std::fs::remove_file(held),
        };
        if let Some(directory) = &self.directory {
            directory.set_lasting(self.is_lasting()).await;
        }
    }

    /// Ends its processes, and takes in the last of its changes unless it `discards` them. The result
    /// is for the command `last`, or else names all that was left out. It can be tried again.
    pub async fn close(&mut self, last: Option<&str>, discards: bool) -> Result<Returned> {
        self.is_closing = true;
        let _ = std::fs::remove_file(self.folder.path(STARTED));
        if let Some(init) = self.init.take() {
            blocking(move || Ok(init.end())).await?;
        }
        let folder = self.folder.clone();
        if system::free_space(&folder.0).is_ok_and(|free| free < reserve::LOW) {
            // The workspace's files need the room more than temporary files and downloads do.
            let spare = ["tmp", "var-tmp", TOOLS].map(|name| folder.path(name));
            blocking(move || Ok(spare.map(|dir| remove_tree(&dir)))).await?;
        }
        let Some(handle) = self.directory.clone() else {
            let flushed =
                if self.record.is_ephemeral { Ok(()) } else { self.workspace.flush_all().await };
            self.commands.iter_mut().for_each(|it| it.step = None);
            return flushed
                .or_else(|error| if discards { Ok(()) } else { Err(error) })
                .map(|()| Returned::default());
        };
        let directory =
            if discards { handle.abandon().await? } else { handle.close(true, |_| Ok(())).await? };
        self.directory = None;
        let Some(mut directory) = directory else { return Ok(Returned::default()) };
        let returned = match last {
            Some(id) => directory.end_command(id),
            None => Returned { refused: directory.left_out(), ..Returned::default() },
        };
        // In this order, so that no later process reads a folder that has been taken away.
        let _ = std::fs::remove_file(self.folder.path(SANDBOX));
        directory.discard();
        if !discards {
            blocking(move || Ok(directory.into_layer())).await?;
        }
        Ok(returned)
    }

    /// Removes the folders of the commands that nothing needs any more. Of those that were detached,
    /// it keeps `kept` for their output.
    pub fn prune(&mut self, kept: usize) {
        let is_over =
            |it: &Command| !it.is_attended() && !it.folder.is_busy() && !it.folder.is_wanted();
        let is_detached = |it: &Command| it.record.purpose == Purpose::Detached;
        let mut spare =
            self.commands.iter().filter(|it| is_detached(it)).count().saturating_sub(kept);
        for over in self.commands.extract_if(.., |it| {
            let goes = is_over(it) && (!is_detached(it) || spare > 0);
            spare -= usize::from(goes && is_detached(it));
            goes
        }) {
            remove_later(over.folder.0);
        }
    }
}
