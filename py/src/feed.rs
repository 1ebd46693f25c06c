//! The queue of changes behind `on_change`.

use std::time::Duration;

use pyo3::prelude::*;
use sandfs::{api::NextLogEntries, client::Channel};
use sandfs_core::{Error, ErrorKind, LogEntry, Result};
use tokio::sync::watch;

use crate::{
    call::{Object, dispatch},
    errors::to_exception,
    exit::ExitGuard,
    process::{Process, ProcessLocal},
    results::{into_python, none},
};

/// How long one request of a feed waits for changes. Closing the feed takes at most this long.
const POLL_TIMEOUT: Duration = Duration::from_millis(100);
/// A feed fails once it has more unread entries than this.
const MAX_UNREAD: usize = 1 << 20;

/// The state that a [`Feed`] shares with the task that fills it.
#[derive(Default)]
struct FeedState {
    entries: Vec<LogEntry>,
    is_closing: bool,
    /// How the feed ended, once it has.
    end: Option<Result<()>>,
}

/// A queue of audit log entries, which a background task fills until Python takes them.
#[pyclass(frozen, module = "sandfs._native")]
pub struct Feed(ProcessLocal<watch::Sender<FeedState>>);

/// Moves new log entries from `channel` to `unread` until the feed is closed or fails.
async fn fill_feed(mut channel: Channel, unread: watch::Sender<FeedState>) {
    let end = loop {
        // One more request after the close fetches the changes that were made before it.
        let is_last = unread.borrow().is_closing;
        let patience = Some(if is_last { Duration::ZERO } else { POLL_TIMEOUT });
        match channel.request(NextLogEntries { patience }).await {
            Err(error) if error.kind() == ErrorKind::Stale => break Ok(()),
            Err(error) => break Err(error),
            Ok(entries) if entries.is_empty() => {}
            Ok(entries) => unread.send_modify(|it| it.entries.extend(entries)),
        }
        if is_last {
            break Ok(());
        } else if unread.borrow().entries.len() > MAX_UNREAD {
            break Err(Error::new(ErrorKind::Busy, "too many changes waited to be read"));
        }
    };
    unread.send_modify(|it| it.end = Some(end));
}

impl Feed {
    /// Starts a feed on `channel`, which must be watching a workspace already.
    pub fn new_object(py: Python<'_>, channel: Channel) -> Object<'_> {
        let process = Process::current()?;
        let unread = watch::Sender::new(FeedState::default());
        process.runtime.spawn(fill_feed(channel, unread.clone()));
        Ok(Bound::new(py, Self(ProcessLocal::new(process, unread)))?.into_any())
    }
}

#[pymethods]
impl Feed {
    /// Returns once there is something to take, or the feed has ended.
    fn wait<'py>(&self, py: Python<'py>, is_async: bool) -> Object<'py> {
        let unread = self.0.get().map(|sender| sender.subscribe());
        let work = async {
            if let Some(mut unread) = unread {
                let _ = unread.wait_for(|it| !it.entries.is_empty() || it.end.is_some()).await;
            }
            Ok(())
        };
        dispatch(py, is_async, work, none)
    }

    /// Returns the entries so far, or `None` after the last one. Raises if the feed has failed.
    fn take<'py>(&self, py: Python<'py>) -> Object<'py> {
        let _exit_guard = ExitGuard::new(py);
        let mut entries = Vec::new();
        let mut end = Some(Ok(()));
        if let Some(unread) = self.0.get() {
            unread.send_if_modified(|state| {
                entries = std::mem::take(&mut state.entries);
                end = state.end.clone();
                false
            });
        }
        if !entries.is_empty() {
            return into_python(py, entries);
        }
        match end {
            None => into_python(py, entries),
            Some(Ok(())) => none(py, ()),
            Some(Err(error)) => Err(to_exception(py, error)),
        }
    }

    /// Ends the feed once it has delivered the changes made so far.
    fn close(&self) {
        if let Some(unread) = self.0.get() {
            unread.send_modify(|it| it.is_closing = true);
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.close();
    }
}
