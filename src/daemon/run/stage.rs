//! The side of a run that has the workspace: it stages, takes back, and does so too for a client
//! that has died.

use std::{
    collections::HashMap,
    fs,
    path::PathBuf,
    sync::{Arc, Once},
    time::Duration,
};

use parking_lot::Mutex;
use sandfs_core::{
    Actor, Error, ErrorKind, Loan, Policy, Result, Returned, Timestamp, Workspace, blocking,
};
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::{
    Stage, Terms, Unfit, Via,
    folder::{RunFolder, remove_later},
    layers::{LIFETIME, Layers},
    scan::Scanner,
    ways::{FILES, Props, Setting, folders},
};
use crate::daemon::{cannot, service::Service, session::Sources, shown, system};

const RECORD: &str = "record";
/// Where a workspace appears that has no folder at its root.
const DEFAULT_PLACE: &str = "/workspace";
const TICK: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// Whether a saved workspace only keeps the state that a run began with. No snapshot is so named.
pub(crate) fn is_anchor(name: &str) -> bool {
    name.contains("@.")
}

/// All that it takes to end a run after a crash.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    terms: Terms,
    actor: Actor,
    began: Timestamp,
    boot: String,
    /// The ids of a saved workspace and its anchor.
    saved: Option<[u64; 2]>,
}

struct Open {
    record: Record,
    workspace: Workspace,
    start: Workspace,
    props: Props,
}

/// Locked while the run is being staged or ended. Empty if this process did not stage it.
type Slot = Arc<tokio::sync::Mutex<Option<Open>>>;

/// The runs on one process's workspaces. Only a daemon has a `service`.
pub(crate) struct Runs {
    pub sources: Sources,
    pub(super) layers: Layers,
    open: Mutex<HashMap<String, Slot>>,
    swept: Once,
    /// Waits until the layers of the last run have expired.
    next_trim: Mutex<Option<JoinHandle<()>>>,
}

fn bound(workspace: &Workspace, record: &Record) -> Result<Workspace> {
    Ok(workspace.acting(record.actor.clone()).for_guest(Policy::new(record.terms.limits.clone())?))
}

impl Drop for Runs {
    fn drop(&mut self) {
        // These commands outlast a daemon that stops, and dropping a layer would remove its files.
        std::mem::forget(std::mem::take(self.open.get_mut()));
    }
}

impl Runs {
    pub fn new(sources: Sources) -> Arc<Self> {
        Arc::new(Self {
            sources,
            layers: Layers::default(),
            open: Mutex::default(),
            swept: Once::new(),
            next_trim: Mutex::default(),
        })
    }

    fn slot(&self, id: &str) -> Slot {
        self.open.lock().entry(id.into()).or_default().clone()
    }

    /// Ends, as soon as their processes have, the runs that earlier processes left.
    pub fn sweep(self: &Arc<Self>, service: Option<&Arc<Service>>) {
        self.swept.call_once(|| {
            for folder in RunFolder::all(&self.sources.home) {
                let is_saved = folder.load::<Record>(RECORD).is_ok_and(|it| it.saved.is_some());
                if (is_saved && service.is_some()) || (!is_saved && !folder.is_wanted()) {
                    tokio::spawn(self.clone().tend(service.cloned(), folder));
                }
            }
        });
    }

    /// Whether a run whose client has gone still has changes to give back.
    pub fn has_orphans(&self) -> bool {
        RunFolder::all(&self.sources.home)
            .iter()
            .any(|it| it.path(RECORD).exists() && !it.is_wanted())
    }

    /// Whether the anchor with this name is still needed.
    pub fn has_run_for(&self, anchor: &str) -> bool {
        anchor
            .rsplit_once("@.")
            .is_some_and(|(_, id)| RunFolder::at(&self.sources.home, id).path(RECORD).exists())
    }

    /// Frees what only makes later runs start sooner.
    pub fn drop_layers(&self) {
        self.layers.trim(Duration::ZERO);
    }

    /// The same, for a process that is about to end. If another thread has a run under way, they
    /// stay for the next process to sweep. Blocks.
    pub fn close(&self) {
        let open = self.open.lock();
        let idle = open.values().map(|slot| slot.try_lock().ok().filter(|it| it.is_none()));
        if let Some(_held) = idle.collect::<Option<Vec<_>>>() {
            self.layers.remove();
        }
    }

    async fn tend(self: Arc<Self>, service: Option<Arc<Service>>, folder: RunFolder) {
        let mut pause = TICK;
        while folder.0.exists() {
            if !folder.is_wanted() && !folder.is_busy() {
                match self.end(service.as_deref(), &folder.id(), !folder.is_discarded()).await {
                    Ok(_) => break,
                    Err(error) => tracing::warn!("{error}"),
                }
                pause = LONGEST_PAUSE.min(pause * 8);
            }
            tokio::time::sleep(pause).await;
        }
        drop(service);
        let runs = self.clone();
        let trim = tokio::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            runs.layers.trim(LIFETIME);
        });
        self.layers.trim(LIFETIME);
        self.next_trim.lock().replace(trim).inspect(JoinHandle::abort);
    }

    pub async fn begin(
        self: &Arc<Self>,
        service: Option<&Arc<Service>>,
        workspace: &Workspace,
        terms: Terms,
    ) -> Result<Result<Stage, Unfit>> {
        if !terms.is_ephemeral {
            workspace.check_current().map_err(|error| error.advised("a run can be ephemeral"))?;
        }
        self.sweep(service);
        let (folder, slot) = (RunFolder::at(&self.sources.home, &terms.id), self.slot(&terms.id));
        let mut slot = slot.lock().await;
        tokio::spawn(self.clone().tend(service.cloned(), folder.clone()));
        let mut record = Record {
            terms: terms.clone(),
            actor: workspace.actor(),
            began: Timestamp::now(),
            boot: system::boot(),
            saved: None,
        };
        let (workspace, mapped) = (bound(workspace, &record)?, folders(workspace)?);
        let source = mapped.iter().find(|it| it.0.is_root()).map(|it| (it.1.clone(), it.2));
        let anchor = format!("{}@.{}", workspace.name().unwrap_or_default(), terms.id);
        let window =
            service.and_then(|it| it.window(&workspace, terms.is_ephemeral.then_some(&anchor)));
        let setting = Setting {
            runs: self,
            terms: &terms,
            folder: &folder,
            workspace: &workspace,
            source,
            window,
        };
        if let Err(unfit) = setting.check() {
            return Ok(Err(unfit));
        }
        let mut start = workspace.clone();
        // An ephemeral run in a mount works in its anchor.
        if let Some(service) = service.filter(|_| terms.is_ephemeral == (terms.via == Via::Nfs)) {
            start = workspace.anchor(&terms.id).await?;
            record.saved = Some([workspace.id(), start.id()]);
            if terms.is_ephemeral {
                service.show_anchor(&start).await?;
            }
        }
        let start = start.checkpoint().await?;
        let (mut stage, props) = terms.via.way().prepare(&setting, &start).await?;
        folder.save(RECORD, &record).map_err(cannot("record the run"))?;
        stage.at = setting.source.map_or(DEFAULT_PLACE.into(), |it| it.0).into();
        if workspace.hides_anything() {
            let mounts = self.sources.watch.table().mounts.clone().into_iter().map(|it| it.dir);
            stage.hidden =
                mapped.into_iter().map(|it| it.1).chain(mounts).map(Into::into).collect();
        }
        *slot = Some(Open { record, workspace, start, props });
        Ok(Ok(stage))
    }

    /// A run that another process staged; `None` if there is nothing to take back to.
    async fn reopen(&self, service: Option<&Service>, folder: &RunFolder) -> Result<Option<Open>> {
        let record = folder.load::<Record>(RECORD).ok().filter(|it| !it.terms.is_ephemeral);
        let Some((service, record)) = service.zip(record) else { return Ok(None) };
        let Some([own, anchor]) = record.saved else { return Ok(None) };
        let Some((mut workspace, start)) =
            service.find(own).await?.zip(service.find(anchor).await?)
        else {
            return Ok(None);
        };
        if record.boot != system::boot() {
            // A power cut may have cut its files short, so they replace nothing.
            workspace = start.fork_as(&format!("recovered-{}", folder.id())).await?;
            tracing::warn!(
                "what a command had written before the restart is in {:?}",
                workspace.name()
            );
        }
        let workspace = bound(&workspace, &record)?;
        Ok(Some(Open { record, workspace, start, props: Props::default() }))
    }

    async fn take_back(&self, folder: &RunFolder, open: &Open) -> Result<Returned> {
        let (Record { terms, began, .. }, workspace) = (&open.record, &open.workspace);
        if terms.via == Via::Nfs {
            return workspace.flush_all().await.map(|()| Returned::default());
        }
        let (way, place) = (terms.via.way(), folder.clone());
        let mut scanner = Scanner::default();
        let scan = move || {
            Ok((
                way.traces(&mut scanner, &place).map_err(cannot("read what the command wrote"))?,
                scanner,
            ))
        };
        let (traces, scanner) = blocking(scan).await?;
        let returned = workspace
            .take_back(Loan { start: open.start.clone(), began: *began, traces }, &terms.label)
            .await?;
        drop(scanner);
        if terms.via == Via::Overlay {
            let _ = fs::remove_file(folder.path(RECORD));
            self.layers.inherit(
                &self.sources.home,
                workspace.id(),
                &folder.path(FILES),
                &returned.kept,
            );
        }
        Ok(returned)
    }

    /// Takes the changes back if it `keeps` them, and clears up. Ending a run again does nothing.
    pub async fn end(&self, service: Option<&Service>, id: &str, keeps: bool) -> Result<Returned> {
        let (folder, slot) = (RunFolder::at(&self.sources.home, id), self.slot(id));
        let (mut slot, mut returned) = (slot.lock().await, Ok(Returned::default()));
        if slot.is_none() && keeps {
            *slot = self.reopen(service, &folder).await?;
        }
        if let Some(open) = slot.as_ref().filter(|it| keeps && !it.record.terms.is_ephemeral) {
            returned = self.take_back(&folder, open).await;
        }
        if let Err(error) = &returned
            && slot
                .as_ref()
                .is_some_and(|it| it.workspace.mappings().is_ok() && it.props.step.is_none())
        {
            return Err(postponed(error, folder.path(FILES)));
        }
        *slot = None;
        let _ = fs::remove_file(folder.path(RECORD));
        if let Some(service) = service {
            service.drop_stand_ins(|name| name.ends_with(&format!("@.{id}"))).await?;
        }
        self.open.lock().remove(id);
        self.layers.trim(LIFETIME);
        remove_later(folder.0);
        returned
    }
}

fn postponed(error: &Error, files: PathBuf) -> Error {
    let kind = if error.kind() == ErrorKind::NoSpace { ErrorKind::NoSpace } else { ErrorKind::Io };
    let message = format!(
        "cannot take the command's changes back yet: {error}. They stay in {} until that works",
        shown(&files)
    );
    Error::new(kind, message)
}
