//! The recent states that [`Workspace::touched_since`](crate::Workspace::touched_since) has given a
//! token for. They are kept in memory only, and keep no content alive.

use std::{collections::VecDeque, sync::Arc};

use crate::{index::IndexData, tree::State};

/// git keeps one token in each index, and asks with it until it next writes that index.
const CAPACITY: usize = 16;

/// A state, with what was known of its sources at that time.
#[derive(Clone)]
pub(crate) struct Observation {
    pub state: Arc<State>,
    pub index: IndexData,
}

impl Observation {
    pub fn of(state: &Arc<State>) -> Self {
        Self { state: state.clone(), index: state.index.data() }
    }
}

/// Observations with their tokens, the most recently used first.
#[derive(Default)]
pub(crate) struct MonitorTokens(VecDeque<(u64, Observation)>);

impl MonitorTokens {
    pub fn get(&mut self, token: u64) -> Option<Observation> {
        let found = self.0.remove(self.0.iter().position(|it| it.0 == token)?)?;
        Some(self.0.push_front_mut(found).1.clone())
    }

    /// Returns a token that no other workspace or process gives out.
    pub fn add(&mut self, observed: Observation) -> u64 {
        let is_same = |other: &Observation| {
            Arc::ptr_eq(&other.state, &observed.state)
                && other.index.status.ptr_eq(&observed.index.status)
        };
        if let Some((token, _)) = self.0.iter().find(|it| is_same(&it.1)) {
            return *token;
        }
        let token = observed.state.index.storage.new_version().0;
        self.0.truncate(CAPACITY - 1);
        self.0.push_front((token, observed));
        token
    }
}
