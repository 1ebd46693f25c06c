//! Steps: what one `undo` takes back. Each begins with an automatic snapshot.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::{sync::MutexGuard, time::Instant};

use crate::{
    Result, Timestamp, Workspace, boxed,
    tree::{Edit, HistoryEdit, Mutation, State, Tree},
};

/// The most automatic snapshots that a workspace keeps.
pub const MAX_STEPS: usize = 50;
/// The most content that only automatic snapshots may keep. The latest is kept whatever its size.
pub const MAX_STEP_BYTES: u64 = 256 << 20;
/// A write after a pause of this length begins a new step.
const QUIET: Duration = Duration::from_secs(2);

/// A step or a call that has begun.
pub(crate) struct OpenScope {
    pub id: u64,
    pub label: String,
    pub time: Timestamp,
    pub began: std::time::Instant,
    /// For a call, the role of the handle that makes it.
    role: Option<usize>,
}

impl OpenScope {
    pub fn is_call(&self) -> bool {
        self.role.is_some()
    }
}

/// The step that a change belongs to.
#[derive(Clone, Copy)]
pub(crate) struct CurrentStep {
    /// Its automatic snapshot.
    pub number: u64,
    /// The id of the step or call, or `None` for a burst of writes outside any.
    opened: Option<u64>,
    last_write: Instant,
}

/// The steps and calls that are open in a workspace, and the step that was written to last.
#[derive(Default)]
pub(crate) struct Steps {
    /// The open steps and calls, outermost first.
    open: Vec<Arc<OpenScope>>,
    count: u64,
    current: Option<CurrentStep>,
}

impl Steps {
    fn find(&self, role: Option<usize>) -> Option<&Arc<OpenScope>> {
        self.open.iter().find(|it| it.role == role)
    }

    /// Returns the call that a role is in, or else the open step.
    pub fn innermost(&self, role: usize) -> Option<Arc<OpenScope>> {
        self.find(Some(role)).or(self.find(None)).cloned()
    }

    /// Records the step that a commit belonged to.
    pub fn wrote(&mut self, step: CurrentStep) {
        self.current = Some(step);
    }

    /// Makes the next write begin a new step, unless it belongs to an open step or call.
    pub fn end_burst(&mut self) {
        self.current.take_if(|it| it.opened.is_none());
    }
}

/// Groups changes into one step until it is dropped. See [`Workspace::step`] and
/// [`Workspace::call`].
pub struct OpenStep(Workspace, Arc<OpenScope>);

impl Drop for OpenStep {
    fn drop(&mut self) {
        self.0.0.steps.lock().open.retain(|it| it.id != self.1.id);
        self.0.note_end(&self.1);
    }
}

impl Tree {
    /// Returns the automatic snapshots, newest first, each with about how much content it alone
    /// keeps.
    fn undo_costs(&self) -> impl Iterator<Item = (u64, u64)> {
        let mut later = self.released;
        self.history.snapshots.values().rev().filter_map(move |record| {
            let released =
                std::mem::replace(&mut later, record.released).saturating_sub(record.released);
            record
                .info
                .name
                .is_none()
                .then_some((record.info.number, released.min(record.info.bytes)))
        })
    }
}

impl Mutation<'_> {
    /// Drops a snapshot, and counts `bytes` as garbage.
    pub(crate) fn drop_snapshot(&mut self, number: u64, bytes: u64) -> Result<()> {
        self.storage().garbage_bytes.fetch_add(bytes, Relaxed);
        self.push(Edit::History(HistoryEdit::Snapshot(number, None)))
    }
}

impl Workspace {
    /// Begins a step that includes every change, through any interface, until the result is
    /// dropped. A step that begins inside another joins it, and one with no change leaves no trace.
    pub fn step(&self, label: impl Into<String>) -> OpenStep {
        self.open_step(label.into(), None)
    }

    /// Like [`Self::step`], but only for what this handle and its clones do. The log has one entry
    /// for its changes, and one for its reads.
    pub fn call(&self, label: impl Into<String>) -> OpenStep {
        self.open_step(label.into(), Some(self.role_id()))
    }

    fn open_step(&self, label: String, role: Option<usize>) -> OpenStep {
        let mut steps = self.0.steps.lock();
        let time = Timestamp::now();
        let began = std::time::Instant::now();
        steps.count += 1;
        let opened = Arc::new(OpenScope { id: steps.count, label, time, began, role });
        steps.open.push(opened.clone());
        OpenStep(self.clone(), opened)
    }

    /// Begins an operation that plans on the present state. It takes the operation lock, flushes
    /// the mounts and opens a call.
    pub(crate) async fn begin_operation(
        &self,
        label: impl Into<String>,
    ) -> Result<(MutexGuard<'_, ()>, OpenStep)> {
        self.check_current()?;
        let operation_lock = self.0.operation_lock.lock().await;
        // The flush comes first, so that what a mount still held is not part of this step.
        self.flush_all().await?;
        Ok((operation_lock, self.call(label)))
    }

    /// Returns the step that `mutation` belongs to. If that is a new step, the mutation also saves
    /// `before` as an automatic snapshot, and drops the expired ones.
    pub(crate) fn record_step(
        &self,
        before: &State,
        mutation: &mut Mutation<'_>,
    ) -> Result<CurrentStep> {
        let (open, current) = {
            let steps = self.0.steps.lock();
            (steps.find(None).or(steps.find(Some(self.role_id()))).cloned(), steps.current)
        };
        let opened = open.as_ref().map(|it| it.id);
        let last_write = Instant::now();
        let continues = |it: &CurrentStep| {
            it.opened == opened && (opened.is_some() || last_write - it.last_write < QUIET)
        };
        if let Some(current) = current.filter(continues) {
            return Ok(CurrentStep { last_write, ..current });
        }
        let label = open.map_or("writes".into(), |it| it.label.clone());
        let number = self.add_snapshot(before, mutation, None, label)?.number;
        let mut total = 0u64;
        for (count, (number, bytes)) in mutation.state.tree.clone().undo_costs().enumerate() {
            total = total.saturating_add(bytes);
            if count >= MAX_STEPS || (count > 0 && total > MAX_STEP_BYTES) {
                mutation.drop_snapshot(number, bytes)?;
            }
        }
        Ok(CurrentStep { number, opened, last_write })
    }

    /// Returns about how much content only automatic snapshots keep.
    pub(crate) fn undo_bytes(&self) -> u64 {
        self.0.state.read().tree.undo_costs().fold(0, |sum, (_, bytes)| sum.saturating_add(bytes))
    }

    /// Drops the automatic snapshots, so that a garbage collection frees what only `undo` needed.
    #[boxed]
    pub async fn forget_steps(&self) -> Result<()> {
        let mut forget = |mutation: &mut Mutation<'_>| {
            mutation.frees = true;
            let tree = mutation.state.tree.clone();
            Ok(tree
                .undo_costs()
                .try_for_each(|(number, bytes)| mutation.drop_snapshot(number, bytes))?)
        };
        self.mutate_guarded(None, &mut forget).await.map(drop)
    }
}
