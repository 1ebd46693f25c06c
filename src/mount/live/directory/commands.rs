//! Attributes the imports of a sandbox's directory to the commands that run in it.

use sandfs_core::{CheckoutResult, OpenStep, Workspace};

use super::LiveDirectory;

/// A running command. What is imported while it runs forms one step.
pub(super) struct RunningCommand {
    pub(super) id: String,
    /// The workspace handle with the command's actor.
    pub(super) handle: Workspace,
    _step: OpenStep,
    /// The totals of the imports since the command began.
    pub(super) result: CheckoutResult,
}

impl LiveDirectory {
    /// Records what is imported from now on as one step of `actor`, until [`Self::end_command`].
    pub fn begin_command(&mut self, id: &str, actor: sandfs_core::Actor, label: &str) {
        let handle = self.config.workspace.with_actor(actor);
        let _step = handle.call(label);
        self.writers.push(RunningCommand {
            id: id.into(),
            handle,
            _step,
            result: CheckoutResult::default(),
        });
    }

    /// Attributes the next imports to this command, where several are running.
    pub(in crate::mount::live) fn prefer_command(&mut self, id: &str) {
        self.writers.sort_by_key(|it| it.id == id);
    }

    /// Ends a command's step, and returns the result of the imports that were made while it ran.
    pub fn end_command(&mut self, id: &str) -> CheckoutResult {
        let ended = self.writers.extract_if(.., |it| it.id == id).next();
        let mut result = ended.map(|it| it.result).unwrap_or_default();
        let open = self.config.workspace.conflicts().unwrap_or_default();
        result.conflicts = open.into_iter().filter(|it| result.conflicts.contains(it)).collect();
        result.refused.sort_unstable();
        result.refused.dedup();
        result
    }
}
