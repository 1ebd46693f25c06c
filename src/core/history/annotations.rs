//! Small values that other crates save with a workspace.

use bytes::Bytes;

use crate::{
    Result, Workspace, boxed,
    tree::{Edit, HistoryEdit},
};

impl Workspace {
    /// Returns the value that was saved under `key`. A fork starts with none, and `undo` changes
    /// none.
    #[doc(hidden)]
    pub fn annotation(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(self.state()?.tree.history.annotations.get(key).cloned())
    }

    /// Saves a few bytes under `key`, in place of an earlier value.
    #[doc(hidden)]
    #[boxed]
    pub async fn annotate(&self, key: &str, value: Bytes) -> Result<()> {
        let edit = Edit::History(HistoryEdit::Annotation(key.into(), value));
        self.change(|mutation| Ok(mutation.push(edit.clone())?)).await
    }
}
