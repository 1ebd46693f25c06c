//! Shows a published workspace, and relates it to the workspaces of this machine.

use std::sync::Arc;

use crate::{
    CommitRef, NewMapping, Pinning, Result, Source, Workspace, WorkspacePath, boxed,
    published_state::tree_of, tree::StateRef, workspace::Inner,
};

impl Workspace {
    /// Returns a published workspace as one that can be read, compared and merged into others. It
    /// lives in this process.
    #[doc(hidden)]
    #[boxed]
    pub async fn view_published(source: Arc<dyn Source>) -> Result<Self> {
        tree_of(&*source)?;
        let at = WorkspacePath::root();
        let mapping = NewMapping { at, source: source.clone(), pinning: Pinning::OnWrite };
        let scratch = Self::new();
        scratch.map_all(vec![mapping]).await?;

        let mut inner = Inner::new(&scratch.0.store, scratch.0.id, scratch.state()?);
        inner.past = Some(StateRef { order: 0, at: None, state: None });
        inner.published = Some(source);
        let view = Self(Arc::new(inner), None);
        scratch.0.store.register_view(&view);
        Ok(view)
    }

    /// Returns the source at the root, if that is a published workspace.
    #[doc(hidden)]
    pub fn published_source(&self) -> Option<Arc<dyn Source>> {
        let state = self.state().ok()?;
        state.index.shared_source(&state.published_root()?).ok()
    }

    /// Returns the commits that this very workspace was published as.
    #[doc(hidden)]
    pub fn published_commits(&self) -> Result<Vec<CommitRef>> {
        let records = self.state()?.index.publications(self.0.id);
        Ok(records.into_iter().map(|record| record.commit).collect())
    }
}
