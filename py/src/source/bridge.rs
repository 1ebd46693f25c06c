//! Calls the methods of a Python source. The runtime's worker threads never wait for the GIL, so a
//! source that cannot get the GIL times out like any other slow source.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use pyo3::{
    exceptions::{PyFileNotFoundError, PyPermissionError},
    prelude::*,
};
use sandfs_core::WorkspacePath;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::timeout,
};

use crate::{
    arguments::{Data, Text},
    awaiting::Awaiting,
    errors::SourceFailure,
    exit::{ExitGuard, is_exiting},
    process::Process,
    results::ToPython,
};

/// An entry of a listing: its name, whether it is a directory, its size, and whether it is
/// executable.
pub type ListedEntry = (Text, bool, Option<u64>, bool);

/// What a source's method returned.
#[derive(FromPyObject)]
enum Returned {
    Content(Data),
    Listing(Vec<ListedEntry>),
}

/// The callback to which Python passes a method's result. The call holds its permit until then.
#[pyclass(frozen)]
struct Reply {
    waiting: Mutex<Option<(oneshot::Sender<io::Result<Returned>>, OwnedSemaphorePermit)>>,
    finished_calls: Arc<AtomicU64>,
    /// The method's name for error messages, such as `Tickets.read`.
    what: String,
    is_listing: bool,
}

impl Reply {
    fn send(&self, py: Python<'_>, result: PyResult<Returned>) {
        let result = result.map_err(|error| {
            let is_not_found = error.is_instance_of::<PyFileNotFoundError>(py);
            // For a listing, the core would treat `NotFound` as an empty folder.
            let kind = if is_not_found && !self.is_listing {
                io::ErrorKind::NotFound
            } else if error.is_instance_of::<PyPermissionError>(py) {
                io::ErrorKind::PermissionDenied
            } else {
                io::ErrorKind::Other
            };
            let text = format!("{} failed: {error}", self.what);
            io::Error::new(kind, SourceFailure(error, text))
        });
        self.finished_calls.fetch_add(1, Relaxed);
        let waiting = self.waiting.lock().take();
        if let Some((sender, _permit)) = waiting {
            let _ = sender.send(result);
        }
    }
}

#[pymethods]
impl Reply {
    fn __call__(&self, value: Bound<'_, PyAny>, error: Option<Bound<'_, PyAny>>) {
        let _exit_guard = ExitGuard::new(value.py());
        self.send(
            value.py(),
            error.map_or_else(|| value.extract(), |it| Err(PyErr::from_value(it))),
        );
    }

    /// Returns false once the callback has been called, or once the caller has given up.
    fn is_wanted(&self) -> bool {
        self.waiting.lock().as_ref().is_some_and(|(sender, _)| !sender.is_closed())
    }
}

/// Calls one Python source, with a time limit and a limit on concurrent calls.
pub struct Bridge {
    pub process: &'static Process,
    pub label: String,
    /// A `sandfs._bridge.Bridge`.
    pub object: Arc<Py<PyAny>>,
    pub time_limit: Duration,
    /// One permit for each call that may run at the same time.
    pub permits: Arc<Semaphore>,
    /// How many calls have finished.
    pub finished_calls: Arc<AtomicU64>,
}

impl Bridge {
    /// Returns the error for a call of `method` that timed out.
    fn timed_out(&self, method: &str) -> io::Error {
        let message = format!("{}.{method} gave no answer in {:?}", self.label, self.time_limit);
        io::Error::new(io::ErrorKind::TimedOut, message)
    }

    /// Waits for a permit to call the source. Times out only if no other call finishes for a whole
    /// time limit.
    async fn acquire_permit(&self, method: &str) -> io::Result<OwnedSemaphorePermit> {
        let mut acquire = std::pin::pin!(self.permits.clone().acquire_owned());
        loop {
            let before = self.finished_calls.load(Relaxed);
            match timeout(self.time_limit, &mut acquire).await {
                Ok(permit) => return permit.map_err(io::Error::other),
                Err(_) if self.finished_calls.load(Relaxed) == before => {
                    return Err(self.timed_out(method));
                }
                Err(_) => {}
            }
        }
    }

    async fn call(
        &self,
        method: &'static str,
        path: &WorkspacePath,
        range: Vec<u64>,
    ) -> io::Result<Returned> {
        let permit = self.acquire_permit(method).await?;
        let (sender, result) = oneshot::channel();
        let reply = Reply {
            waiting: Some((sender, permit)).into(),
            finished_calls: self.finished_calls.clone(),
            what: format!("{}.{method}", self.label),
            is_listing: method == "list",
        };
        let object = self.object.clone();
        let path = path.clone();
        let awaiting = Awaiting::current();
        let may_block = self.process.may_block();
        self.process.spawn_python(move || {
            Python::attach(|py| {
                let Ok(reply) = Bound::new(py, reply) else { return };
                let start = |path| {
                    object.call_method1(
                        py,
                        "start",
                        (method, path, range, awaiting, may_block, &reply),
                    )
                };
                if let Err(error) = path.to_python(py).and_then(start) {
                    reply.get().send(py, Err(error));
                }
            })
        });
        let dropped = |_| {
            let cause =
                if is_exiting() { "the interpreter is exiting" } else { "its loop was closed" };
            io::Error::other(format!("{}.{method} gave no answer, as {cause}", self.label))
        };
        timeout(self.time_limit, result)
            .await
            .map_err(|_| self.timed_out(method))?
            .map_err(dropped)?
    }

    pub async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<ListedEntry>> {
        match self.call("list", dir, Vec::new()).await? {
            Returned::Listing(entries) => Ok(entries),
            Returned::Content(_) => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// Reads the whole file, or with `range` an offset and a length.
    pub async fn read(&self, path: &WorkspacePath, range: Option<[u64; 2]>) -> io::Result<Bytes> {
        let method = if range.is_some() { "read_range" } else { "read" };
        match self.call(method, path, range.map(Vec::from).unwrap_or_default()).await? {
            Returned::Content(Data(bytes)) => Ok(bytes),
            Returned::Listing(_) => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}
