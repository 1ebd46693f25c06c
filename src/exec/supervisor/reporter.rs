//! Reports to the client how a command ended.

use std::fs::File;

use super::system::ExitNotifier;
use crate::{exec::records::Report, platform::frame};

/// The open files through which a supervisor reports how its command ended.
pub(super) struct Reporter {
    pub(super) file: File,
    /// The host's lock file, kept here until the signal schedule takes it.
    pub(super) host: Option<File>,
    /// Set in a lasting sandbox, where the client must go on while the supervisor stays.
    pub(super) notifier: Option<ExitNotifier>,
}

impl Reporter {
    /// Writes the report. Returns the exit status that stands in for it if the disk is full.
    pub(super) fn report(&mut self, report: &Report) -> u8 {
        let _ = frame::send(&mut self.file, report);
        if let Report::Ended(termination) = report { termination.status() as u8 } else { 125 }
    }

    /// Ends the process that the client waits for with `status`, if that is not this one.
    pub(super) fn release_client(&mut self, status: u8) {
        if let Some(notifier) = self.notifier.take() {
            notifier.notify(status);
        }
    }
}
