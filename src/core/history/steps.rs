//! Steps: what one `undo` takes back. Each begins with an automatic snapshot.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::{sync::MutexGuard, time::Instant};

use crate::{
    Result, Timestamp, Workspace,
    tree::{Edit, HistoryEdit, State, Tree, Txn},
};

/// The most automatic snapshots that a workspace keeps.
pub const MAX_STEPS: usize = 50;
/// The most content that they keep for themselves. The latest is kept whatever its size.
pub const MAX_STEP_BYTES: u64 = 256 << 20;
/// A write after so long a pause begins a step.
const QUIET: Duration = Duration::from_secs(2);

/// A step or a call that has begun.
pub(crate) struct Opened {
    pub id: u64,
    pub label: String,
    pub time: Timestamp,
    pub began: std::time::Instant,
    /// For a call, the role of the handle that makes it.
    role: Option<usize>,
}

impl Opened {
    pub fn is_call(&self) -> bool {
        self.role.is_some()
    }
}

/// The step that a change belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Current {
    /// Its automatic snapshot.
    pub number: u64,
    /// `None` for a burst.
    opened: Option<u64>,
    last_write: Instant,
}

/// Where a workspace stands between its steps.
#[derive(Default)]
pub(crate) struct Steps {
    /// Outermost first.
    open: Vec<Arc<Opened>>,
    count: u64,
    current: Option<Current>,
}

impl Steps {
    fn find(&self, role: Option<usize>) -> Option<&Arc<Opened>> {
        self.open.iter().find(|it| it.role == role)
    }

    /// The call that a role is in, or else the open step.
    pub fn innermost(&self, role: usize) -> Option<Arc<Opened>> {
        self.find(Some(role)).or(self.find(None)).cloned()
    }

    pub fn wrote(&mut self, step: Current) {
        self.current = Some(step);
    }

    pub fn end_burst(&mut self) {
        self.current.take_if(|it| it.opened.is_none());
    }
}

/// Makes changes one step until it is dropped. See [`Workspace::step`] and [`Workspace::call`].
pub struct OpenStep(Workspace, Arc<Opened>);

impl Drop for OpenStep {
    fn drop(&mut self) {
        self.0.0.steps.lock().open.retain(|it| it.id != self.1.id);
        self.0.note_end(&self.1);
    }
}

impl Tree {
    /// The automatic snapshots, newest first, each with about how much content it alone keeps.
    fn undo_costs(&self) -> impl Iterator<Item = (u64, u64)> {
        let mut later = self.released;
        self.history.snapshots.values().rev().filter_map(move |taken| {
            let released =
                std::mem::replace(&mut later, taken.released).saturating_sub(taken.released);
            taken
                .about
                .name
                .is_none()
                .then_some((taken.about.number, released.min(taken.about.bytes)))
        })
    }
}

impl Txn<'_> {
    pub(crate) fn drop_snapshot(&mut self, number: u64, bytes: u64) -> Result<()> {
        self.storage().churn.fetch_add(bytes, Relaxed);
        self.push(Edit::History(HistoryEdit::Snapshot(number, None)))
    }
}

impl Workspace {
    /// Begins a step that takes in every change, through any door, until the result is dropped.
    /// One that begins inside another joins it, and one with no change leaves no trace.
    pub fn step(&self, label: impl Into<String>) -> OpenStep {
        self.open_step(label.into(), None)
    }

    /// Like [`Self::step`], but only for what this handle and its clones do. The log has one entry
    /// for its changes, and one for its reads.
    pub fn call(&self, label: impl Into<String>) -> OpenStep {
        self.open_step(label.into(), Some(self.role_id()))
    }

    fn open_step(&self, label: String, role: Option<usize>) -> OpenStep {
        let (mut steps, time, began) =
            (self.0.steps.lock(), Timestamp::now(), std::time::Instant::now());
        steps.count += 1;
        let opened = Arc::new(Opened { id: steps.count, label, time, began, role });
        steps.open.push(opened.clone());
        OpenStep(self.clone(), opened)
    }

    /// Begins an operation that plans on the present state, once others of its kind have ended.
    pub(crate) async fn command(
        &self,
        label: impl Into<String>,
    ) -> Result<(MutexGuard<'_, ()>, OpenStep)> {
        self.check_current()?;
        let turn = self.0.turn.lock().await;
        // First, so that what a mount still held is no part of this step.
        self.flush_all().await?;
        Ok((turn, self.call(label)))
    }

    /// The step of `txn`. If it begins one, has it save the state `before`, and expire older ones.
    pub(crate) fn record_step(&self, before: &State, txn: &mut Txn<'_>) -> Result<Current> {
        let (open, current) = {
            let steps = self.0.steps.lock();
            (steps.find(None).or(steps.find(Some(self.role_id()))).cloned(), steps.current)
        };
        let (opened, last_write) = (open.as_ref().map(|it| it.id), Instant::now());
        let goes_on = |it: &Current| {
            it.opened == opened && (opened.is_some() || last_write - it.last_write < QUIET)
        };
        if let Some(current) = current.filter(goes_on) {
            return Ok(Current { last_write, ..current });
        }
        let label = open.map_or("writes".into(), |it| it.label.clone());
        let number = self.add_snapshot(before, txn, None, label)?.number;
        let mut total = 0u64;
        for (count, (number, bytes)) in txn.state.tree.clone().undo_costs().enumerate() {
            total = total.saturating_add(bytes);
            if count >= MAX_STEPS || (count > 0 && total > MAX_STEP_BYTES) {
                txn.drop_snapshot(number, bytes)?;
            }
        }
        Ok(Current { number, opened, last_write })
    }

    /// About how much content only automatic snapshots keep.
    pub(crate) fn undo_bytes(&self) -> u64 {
        self.0.state.read().tree.undo_costs().fold(0, |sum, (_, bytes)| sum.saturating_add(bytes))
    }

    /// Drops the automatic snapshots, so that a collection frees what only `undo` needed.
    pub async fn forget_steps(&self) -> Result<()> {
        let mut forget = |txn: &mut Txn<'_>| {
            txn.frees = true;
            let tree = txn.state.tree.clone();
            Ok(tree
                .undo_costs()
                .try_for_each(|(number, bytes)| txn.drop_snapshot(number, bytes))?)
        };
        self.persevere(None, &mut forget).await.map(drop)
    }
}
