//! Changes that are made in private, read back there, and then made for all in one step.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{FileOp, Inner, Workspace};
use crate::{
    Error, ErrorKind, Ino, Kind, Result, Version, WorkspacePath, WriteOptions,
    storage::Guard,
    tree::{Last, State, Step, Stop, Txn, View},
};

/// A private copy of a workspace that remembers what was done to it. Dropping it changes nothing.
///
/// It holds up collections, so it should not live for minutes.
pub struct Transaction {
    real: Workspace,
    copy: Workspace,
    start: Arc<State>,
    done: Mutex<Vec<FileOp>>,
    _guard: Guard,
}

/// What tells that someone else changed a path. `None` for nothing there, or a directory.
fn mark(view: View<'_>, path: &WorkspacePath, last: Last) -> Step<Option<(Ino, Version)>> {
    let found = match view.walk(path, last) {
        Err(Stop::Failed(_)) => None,
        walk => walk?.ino().and_then(|ino| view.attr(ino)).ok(),
    };
    Ok(found.filter(|attr| attr.kind != Kind::Dir).map(|attr| (attr.ino, attr.version)))
}

impl Transaction {
    /// The workspace with the changes so far, to be read.
    pub fn view(&self) -> &Workspace {
        &self.copy
    }

    /// Makes changes in private, all or none. The caller does not make two calls at once.
    pub async fn perform(&self, mut ops: Vec<FileOp>) -> Result<()> {
        self.copy.perform(&ops).await?;
        for op in &mut ops {
            if let FileOp::Write { options, .. } = op {
                // The copy's versions are its own.
                options.expected_version = None;
            }
        }
        self.done.lock().extend(ops);
        Ok(())
    }

    /// The changes so far, in their order.
    pub fn into_changes(self) -> Vec<FileOp> {
        self.done.into_inner()
    }

    /// Makes the changes for all, or none of them. Fails with [`ErrorKind::GuardFailed`] if
    /// something that they replace, move or remove has been changed since the rehearsal began.
    pub async fn commit(&self) -> Result<()> {
        let ops = std::mem::take(&mut *self.done.lock());
        let mut at_stake = Vec::new();
        for op in &ops {
            match op {
                FileOp::Write { options: WriteOptions { append: true, .. }, .. }
                | FileOp::SetAttr { .. }
                | FileOp::Mkdir { .. } => {}
                FileOp::Write { path, .. } | FileOp::Copy { to: path, .. } => {
                    at_stake.push((path, Last::Follow));
                }
                FileOp::Rename { from, to, .. } => {
                    at_stake.extend([(from, Last::Keep), (to, Last::Keep)]);
                }
                op => at_stake.push((op.path(), Last::Keep)),
            }
        }
        let check = |txn: &Txn<'_>| {
            for &(path, last) in &at_stake {
                let is_dir = |ino| txn.view().attr(ino).is_ok_and(|it| it.kind == Kind::Dir);
                let is_stirred = txn.view().at(path)?.is_some_and(is_dir)
                    && txn.check_untouched(path, &self.start.tree.live).is_err();
                if is_stirred
                    || mark(self.start.live(), path, last)? != mark(txn.state.live(), path, last)?
                {
                    let message = "someone else changed it meanwhile; try again";
                    return Err(Error::new(ErrorKind::GuardFailed, message).at(path).into());
                }
            }
            Ok(())
        };
        if ops.is_empty() { Ok(()) } else { self.real.perform_if(&ops, &check).await.map(drop) }
    }
}

impl Workspace {
    /// Begins a [`Transaction`] on the present state. Costs the same whatever the workspace holds.
    pub async fn transaction(&self) -> Result<Transaction> {
        self.flush_all().await?;
        let (_guard, start) = self.guarded_state()?;
        let mut inner = Inner::new(&self.0.keeper, self.0.id, start.clone());
        inner.past = self.0.past.clone();
        inner.real = Some(self.0.real.as_ref().unwrap_or(&self.0).clone());
        let copy = Self(Arc::new(inner), self.1.clone());
        Ok(Transaction { real: self.clone(), copy, start, done: Mutex::default(), _guard })
    }
}
