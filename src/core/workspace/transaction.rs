//! Transactions: changes that are made to a private copy, read back there, and then committed
//! atomically.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{FileOp, Inner, Workspace};
use crate::{
    Error, ErrorKind, Ino, Kind, Result, Version, WorkspacePath, WriteOptions, boxed,
    storage::Guard,
    tree::{LastSymlink, Mutation, State, Stop, TreeResult, View},
};

/// A private copy of a workspace that records what is done to it. Dropping it changes nothing.
///
/// It blocks garbage collection, so it should not live for minutes.
///
/// ```
/// use sandfs_core::{FileOp, Workspace, WorkspacePath};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> sandfs_core::Result<()> {
/// let workspace = Workspace::new();
/// let transaction = workspace.transaction().await?;
/// let path = WorkspacePath::new("build")?;
/// transaction.perform(vec![FileOp::Mkdir { path, parents: false }]).await?;
/// assert!(transaction.view().exists("build").await?);
/// assert!(!workspace.exists("build").await?);
///
/// transaction.commit().await?;
/// assert!(workspace.exists("build").await?);
/// # Ok(())
/// # }
/// ```
pub struct Transaction {
    target: Workspace,
    copy: Workspace,
    start: Arc<State>,
    done: Mutex<Vec<FileOp>>,
    _guard: Guard,
}

/// Returns the number and the version of the node at `path`, which show whether someone else
/// changed it. Returns `None` for a missing path or a directory.
fn identity(
    view: View<'_>,
    path: &WorkspacePath,
    last: LastSymlink,
) -> TreeResult<Option<(Ino, Version)>> {
    let found = match view.walk(path, last) {
        Err(Stop::Failed(_)) => None,
        walk => walk?.ino().and_then(|ino| view.attr(ino)).ok(),
    };
    Ok(found.filter(|attr| attr.kind != Kind::Dir).map(|attr| (attr.ino, attr.version)))
}

impl Transaction {
    /// Returns the private copy with the changes so far, for reading.
    pub fn view(&self) -> &Workspace {
        &self.copy
    }

    /// Makes changes to the private copy, all or none. Calls must not overlap.
    #[boxed]
    pub async fn perform(&self, mut ops: Vec<FileOp>) -> Result<()> {
        self.copy.perform(&ops).await?;
        for op in &mut ops {
            if let FileOp::Write { options, .. } = op {
                // A version of the copy would not match when the write is replayed.
                options.expected_version = None;
            }
        }
        self.done.lock().extend(ops);
        Ok(())
    }

    /// Returns the changes so far, in their order.
    pub fn into_changes(self) -> Vec<FileOp> {
        self.done.into_inner()
    }

    /// Makes all of the changes in the real workspace, or none. Fails with
    /// [`ErrorKind::GuardFailed`] if something that they replace, move or remove has been changed
    /// since the transaction began.
    #[boxed]
    pub async fn commit(&self) -> Result<()> {
        let ops = std::mem::take(&mut *self.done.lock());
        let mut guarded_paths = Vec::new();
        for op in &ops {
            match op {
                FileOp::Write { options: WriteOptions { append: true, .. }, .. }
                | FileOp::SetAttr { .. }
                | FileOp::Mkdir { .. } => {}
                FileOp::Write { path, .. } | FileOp::Copy { to: path, .. } => {
                    guarded_paths.push((path, LastSymlink::Follow));
                }
                FileOp::Rename { from, to, .. } => {
                    guarded_paths.extend([(from, LastSymlink::Keep), (to, LastSymlink::Keep)]);
                }
                op => guarded_paths.push((op.path(), LastSymlink::Keep)),
            }
        }
        let check = |mutation: &Mutation<'_>| {
            for &(path, last) in &guarded_paths {
                let is_dir = |ino| mutation.view().attr(ino).is_ok_and(|it| it.kind == Kind::Dir);
                let has_changed_inside = mutation.view().at(path)?.is_some_and(is_dir)
                    && mutation.check_untouched(path, &self.start.tree.live).is_err();
                if has_changed_inside
                    || identity(self.start.live(), path, last)?
                        != identity(mutation.state.live(), path, last)?
                {
                    let message = "someone else changed it meanwhile; try again";
                    return Err(Error::new(ErrorKind::GuardFailed, message).at(path).into());
                }
            }
            Ok(())
        };
        if ops.is_empty() { Ok(()) } else { self.target.perform_if(&ops, &check).await.map(drop) }
    }
}

impl Workspace {
    /// Begins a [`Transaction`] on the present state. Costs the same whatever the workspace holds.
    #[boxed]
    pub async fn transaction(&self) -> Result<Transaction> {
        self.flush_all().await?;
        let (_guard, start) = self.guarded_state()?;
        let mut inner = Inner::new(&self.0.store, self.0.id, start.clone());
        inner.past = self.0.past.clone();
        inner.target = Some(self.0.target.as_ref().unwrap_or(&self.0).clone());
        let copy = Self(Arc::new(inner), self.1.clone());
        Ok(Transaction { target: self.clone(), copy, start, done: Mutex::default(), _guard })
    }
}
