//! Keeps a state's content in the store during a long operation, without blocking garbage
//! collection.

use std::sync::Arc;

use crate::{
    Workspace,
    storage::Guard,
    tree::{ExtraRoots, State, StateRef},
};

/// Makes garbage collection keep what a state refers to, until this is dropped.
///
/// Unlike a [`Guard`], it does not make a garbage collection wait. Pins are not part of a state, so
/// each read of a source's file still needs a guard of its own.
pub(crate) struct Retained {
    _view: Workspace,
}

impl Workspace {
    /// Retains `state` and `extra`. Both must have been obtained under the guard.
    pub(crate) fn retain(&self, state: &State, extra: Option<ExtraRoots>, _: &Guard) -> Retained {
        let mut state = State { at: None, ..state.clone() };
        state.tree.history.extra_roots = extra.map(Arc::new);
        let nowhere = StateRef { order: 0, at: None, state: None };
        Retained { _view: self.read_only_view(nowhere, Arc::new(state)) }
    }
}
