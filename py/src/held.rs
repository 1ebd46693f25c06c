//! What a workspace hands out to be ended later: a step, a mount, a server, a feed of changes.

use std::{pin::Pin, time::Duration};

use pyo3::prelude::*;
use sandfs::api::NextLogEntries;
use sandfs_core::{Error, ErrorKind, LogEntry, Result};
use tokio::sync::watch;

use crate::{
    call::{Object, drive},
    errors::raised,
    exit::Pass,
    process::{Own, Process},
    results::{none, shown},
};
use sandfs::client::{Channel, uncancellable};

/// How long the end of a feed may wait for the request that is under way.
const PATIENCE: Duration = Duration::from_millis(100);
const MAX_UNREAD: usize = 1 << 20;

/// Takes whether all went well.
type Ending = Box<dyn FnOnce(bool) -> Pin<Box<dyn Future<Output = Result<()>> + Send>> + Send>;

/// Something that lasts until it is ended or dropped.
#[pyclass(frozen, module = "sandfs._native")]
pub struct Held {
    ending: Own<Ending>,
    /// What its holder needs to know of it.
    #[pyo3(get)]
    value: Py<PyAny>,
}

impl Held {
    pub fn make<F: Future<Output = Result<()>> + Send + 'static>(
        value: Bound<'_, PyAny>,
        ending: impl FnOnce(bool) -> F + Send + 'static,
    ) -> Object<'_> {
        let ending: Ending = Box::new(|is_well| Box::pin(ending(is_well)));
        let (py, ending) = (value.py(), Own::new(Process::current()?, ending));
        Ok(Bound::new(py, Self { ending, value: value.unbind() })?.into_any())
    }
}

#[pymethods]
impl Held {
    /// Ends it. A second time, and in the child of a fork, this does nothing.
    fn end<'py>(&self, py: Python<'py>, is_well: bool, is_async: bool) -> Object<'py> {
        let ending = self.ending.take().map(|ending| ending(is_well));
        let work =
            async { if let Some(ending) = ending { uncancellable(ending).await } else { Ok(()) } };
        drive(py, is_async, work, none)
    }
}

#[derive(Default)]
struct Unread {
    entries: Vec<LogEntry>,
    is_closing: bool,
    end: Option<Result<()>>,
}

/// Entries that gather until they are taken.
#[pyclass(frozen, module = "sandfs._native")]
pub struct Feed(Own<watch::Sender<Unread>>);

async fn gather(mut channel: Channel, unread: watch::Sender<Unread>) {
    let end = loop {
        // What was changed before the feed was closed comes with one more request.
        let is_last = unread.borrow().is_closing;
        let patience = Some(if is_last { Duration::ZERO } else { PATIENCE });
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
    /// `channel` has begun to watch.
    pub fn make(py: Python<'_>, channel: Channel) -> Object<'_> {
        let (process, unread) = (Process::current()?, watch::Sender::new(Unread::default()));
        process.runtime.spawn(gather(channel, unread.clone()));
        Ok(Bound::new(py, Self(Own::new(process, unread)))?.into_any())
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
        drive(py, is_async, work, none)
    }

    /// The entries so far; `None` after the last. Raises if the feed broke off.
    fn take<'py>(&self, py: Python<'py>) -> Object<'py> {
        let _pass = Pass::new(py);
        let (mut entries, mut end) = (Vec::new(), Some(Ok(())));
        self.0.get().inspect(|unread| {
            unread.send_if_modified(|it| {
                (entries, end) = (std::mem::take(&mut it.entries), it.end.clone());
                false
            });
        });
        match end.filter(|_| entries.is_empty()) {
            None => shown(py, entries),
            Some(Ok(())) => none(py, ()),
            Some(Err(error)) => Err(raised(py, error)),
        }
    }

    /// Has it end after what was changed so far.
    fn close(&self) {
        self.0.get().inspect(|unread| unread.send_modify(|it| it.is_closing = true));
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.close();
    }
}
