//! Decides when a command gets which signal.

use std::{fs::File, time::Instant};

use super::{GRACE, KILL, TERM};
use crate::platform::exec_folder::ExecFolder;

/// Decides which signal to send to a command, from its time limit and the requests in its folder.
pub(super) struct SignalSchedule<'a> {
    pub(super) folder: &'a ExecFolder,
    /// A file that the host keeps locked, if the command must end with the host.
    pub(super) host: Option<File>,
    /// Whether the command must end when its client has gone.
    pub(super) needs_client: bool,
    pub(super) deadline: Option<Instant>,
    /// When TERM was sent.
    pub(super) term_sent: Option<Instant>,
    /// Whether the command has reached its time limit.
    pub(super) has_timed_out: bool,
}

impl SignalSchedule<'_> {
    /// Returns the signal to send now, if any, and whether it also goes to all that the command
    /// started.
    pub(super) fn next(&mut self) -> Option<(i32, bool)> {
        if self.term_sent.is_some_and(|it| it.elapsed() > GRACE)
            || self.host.as_ref().is_some_and(|lock| lock.try_lock_shared().is_ok())
            || (self.needs_client && !self.folder.has_owner())
        {
            return Some((KILL, true));
        }
        if self.term_sent.is_none() {
            self.has_timed_out = self.deadline.is_some_and(|it| it < Instant::now());
            if self.has_timed_out || self.folder.is_stopping() {
                self.term_sent = Some(Instant::now());
                return Some((TERM, true));
            }
        }
        let number = self.folder.take_signal()?;
        if number == KILL {
            self.term_sent = Instant::now().checked_sub(GRACE);
        }
        Some((number, number == KILL))
    }
}
