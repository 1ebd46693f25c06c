//! Shows published workspaces to requests, and keeps the templates that their forks start from.
//!
//! A *template* is an internal workspace that maps one commit of a remote and is never written. All
//! local forks of that commit are forks of it, so they share its listings and its overlay layers.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use sandfs_core::{ErrorKind, NewMapping, NodeId, Result, Store, Workspace};
use sandfs_sources::{Environment, Opener, RemoteRef, RemoteSource};
use tokio::sync::{RwLock, RwLockReadGuard};

use crate::api::WorkspaceRef;

/// How many views are kept for later requests.
const MAX_VIEWS: usize = 16;
/// Each template is named like a checkpoint of this name, which no workspace can have.
const TEMPLATE_OWNER: &str = ".remote";

/// The latest read-only views of published workspaces, each under its exact reference.
#[derive(Default)]
pub(super) struct Views(Mutex<VecDeque<(RemoteRef, Environment, Workspace)>>);

impl Views {
    fn find(&self, reference: &RemoteRef, environment: &Environment) -> Option<Workspace> {
        let views = self.0.lock();
        let found = views.iter().find(|it| it.0 == *reference && it.1 == *environment);
        found.map(|it| it.2.clone())
    }

    /// Returns a view of what `reference` stands for now.
    pub async fn open(
        &self,
        reference: &RemoteRef,
        environment: &Environment,
        opener: &Opener,
    ) -> Result<Workspace> {
        if let Some(view) = self.find(reference, environment) {
            return Ok(view);
        }
        let source = RemoteSource::open(reference, environment, opener).await?;
        let exact = source.reference();
        if let Some(view) = self.find(&exact, environment) {
            return Ok(view);
        }
        let view = Workspace::view_published(Arc::new(source)).await?;
        let mut views = self.0.lock();
        views.truncate(MAX_VIEWS - 1);
        views.push_front((exact, environment.clone(), view.clone()));
        Ok(view)
    }
}

/// Returns whether the store has a template under this name.
pub(super) fn is_template(name: &str) -> bool {
    WorkspaceRef::parse(name).name() == TEMPLATE_OWNER
}

/// Keeps templates from being deleted while they are being forked.
#[derive(Default)]
pub(super) struct Templates(RwLock<()>);

impl Templates {
    /// Returns the template for a published workspace at the root, and makes it if it is missing.
    /// It stays in the store while the guard lives.
    pub async fn open(
        &self,
        store: &Store,
        root: NewMapping,
    ) -> Result<(Workspace, RwLockReadGuard<'_, ()>)> {
        let guard = self.0.read().await;
        let commit = RemoteSource::of(&*root.source).and_then(|it| it.reference().commit());
        // The saved form also says where the remote is, and which outside sources are trusted.
        let spec = root.source.spec().ok_or(ErrorKind::Invalid)?;
        let NodeId(settings) = NodeId::of(&[&spec.data[..], &[root.pinning as u8]].concat());
        let owner = format!("{}-{settings:x}", commit.ok_or(ErrorKind::Invalid)?);
        let name = WorkspaceRef::checkpoint(TEMPLATE_OWNER, &owner).to_string();
        if store.info(&name).is_err() {
            match store.create_internal(&name, vec![root]).await {
                // Another request has made it meanwhile.
                Err(_) if store.info(&name).is_ok() => {}
                created => return Ok((created?, guard)),
            }
        }
        Ok((store.workspace_by_id(store.info(&name)?.id).await?, guard))
    }

    /// Deletes the templates that have no fork left.
    pub async fn delete_unused(&self, store: &Store) -> Result<()> {
        let _guard = self.0.write().await;
        for info in store.list().into_iter().filter(|info| is_template(&info.name)) {
            if store.is_alone_in_family(info.id)? {
                store.delete(info.id)?;
            }
        }
        Ok(())
    }
}
