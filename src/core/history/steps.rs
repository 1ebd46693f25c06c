//! Steps: what one `undo` takes back. Each begins with an automatic snapshot.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use tokio::{sync::MutexGuard, time::Instant};

use crate::{
    Result, Workspace,
    tree::{Edit, HistoryEdit, State, Tree, Txn},
};

/// The most automatic snapshots that a workspace keeps.
pub const MAX_STEPS: usize = 50;
/// The most content that they keep for themselves. The latest is kept whatever its size.
pub const MAX_STEP_BYTES: u64 = 256 << 20;
/// A write after so long a pause begins a step.
const QUIET: Duration = Duration::from_secs(2);

/// Where a workspace stands between its steps.
#[derive(Default)]
pub(crate) struct Steps {
    /// How many [`OpenStep`]s there are.
    open: usize,
    /// The label of the open step, until its first change.
    label: Option<String>,
    /// The last write of a burst.
    last: Option<Instant>,
}

impl Steps {
    /// The label of the step that a change begins now, if it begins one.
    fn due(&self) -> Option<&str> {
        let is_quiet = || self.open == 0 && self.last.is_none_or(|last| last.elapsed() >= QUIET);
        self.label.as_deref().or_else(|| is_quiet().then_some("writes"))
    }

    pub fn wrote(&mut self) {
        (self.label, self.last) = (None, (self.open == 0).then(Instant::now));
    }

    pub fn end_burst(&mut self) {
        self.last = None;
    }
}

/// Makes all changes one step until it is dropped. See [`Workspace::step`].
pub struct OpenStep(Workspace);

impl Drop for OpenStep {
    fn drop(&mut self) {
        let mut steps = self.0.0.steps.lock();
        steps.open -= 1;
        if steps.open == 0 {
            steps.label = None;
        }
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
    /// Begins a step that lasts until the result is dropped, and that [`Self::log`] shows as
    /// `label`. One that begins inside another joins it, and one with no change leaves no trace.
    pub fn step(&self, label: impl Into<String>) -> OpenStep {
        let mut steps = self.0.steps.lock();
        if steps.open == 0 {
            steps.label = Some(label.into());
        }
        steps.open += 1;
        OpenStep(self.clone())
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
        Ok((turn, self.step(label)))
    }

    /// If `txn` begins a step, has it save the state `before`, and expire older ones.
    pub(crate) fn record_step(&self, before: &State, txn: &mut Txn<'_>) -> Result<()> {
        let Some(label) = self.0.steps.lock().due().map(String::from) else { return Ok(()) };
        self.add_snapshot(before, txn, None, label)?;
        let mut total = 0u64;
        for (count, (number, bytes)) in txn.state.tree.clone().undo_costs().enumerate() {
            total = total.saturating_add(bytes);
            if count >= MAX_STEPS || (count > 0 && total > MAX_STEP_BYTES) {
                txn.drop_snapshot(number, bytes)?;
            }
        }
        Ok(())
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
