//! Calls the methods of a Python source. The runtime's worker threads never wait for the GIL, so a
//! source that cannot get the GIL times out like any other slow source.

use std::{
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use pyo3::{
    IntoPyObjectExt,
    exceptions::{PyFileExistsError, PyFileNotFoundError, PyPermissionError},
    prelude::*,
    types::PyBytes,
};
use sandfs::client::SuppliedObject;
use sandfs_core::{Name, Source, WorkspacePath};
use sandfs_sources::{
    OptionalMethods, SuppliedEntry, SuppliedSource, Supplier, SupplierCall, SupplierReply,
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::timeout,
};

use crate::{
    arguments::{Data, Text},
    awaiting::Awaiting,
    errors::{OrRaise, SourceFailure},
    exit::{ExitGuard, is_exiting},
    process::Process,
    results::ToPython,
};

/// An entry of a listing: its name, whether it is a directory, its size, and whether it is
/// executable.
type ListedEntry = (Text, bool, Option<u64>, bool);

/// Converts what `sandfs._bridge` has validated as the result of a method.
fn reply_of(value: &Bound<'_, PyAny>) -> PyResult<SupplierReply> {
    if value.is_none() {
        return Ok(SupplierReply::Done);
    }
    if value.is_instance_of::<PyBytes>() {
        return Ok(SupplierReply::Content(value.extract::<Data>()?.0));
    }
    let entry = |(name, is_dir, size, is_executable): ListedEntry| {
        let name = Name::new(&name.0).or_raise(value.py())?;
        Ok(SuppliedEntry { name, is_dir, size, is_executable })
    };
    let entries = value.extract::<Vec<ListedEntry>>()?.into_iter().map(entry);
    entries.collect::<PyResult<_>>().map(SupplierReply::Listing)
}

/// The callback to which Python passes a method's result. The call holds its permit until then.
#[pyclass(frozen)]
struct Reply {
    waiting: Mutex<Option<(oneshot::Sender<io::Result<SupplierReply>>, OwnedSemaphorePermit)>>,
    finished_calls: Arc<AtomicU64>,
    /// The method's name for error messages, such as `Tickets.read`.
    what: String,
    /// For a write or a removal, this lasts until the method has ended or will never start.
    running_change: Mutex<Option<Arc<()>>>,
}

/// A write or a removal that was asked of the source.
struct StartedChange {
    path: WorkspacePath,
    /// Lasts until the Python method has ended or will never start.
    running: Weak<()>,
    /// Lasts while the caller waits for the result.
    awaited: Weak<()>,
}

impl Reply {
    fn send(&self, py: Python<'_>, result: PyResult<SupplierReply>) {
        let is_change = self.running_change.lock().take().is_some();
        let result = result.map_err(|error| {
            let kind = if error.is_instance_of::<PyFileNotFoundError>(py) {
                io::ErrorKind::NotFound
            } else if is_change && error.is_instance_of::<PyFileExistsError>(py) {
                io::ErrorKind::AlreadyExists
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
            error.map_or_else(|| reply_of(&value), |it| Err(PyErr::from_value(it))),
        );
    }

    /// Returns false once the callback has been called, or once the caller has given up.
    fn is_wanted(&self) -> bool {
        self.waiting.lock().as_ref().is_some_and(|(sender, _)| !sender.is_closed())
    }
}

/// Calls one Python source, with a time limit and a limit on concurrent calls.
pub struct Bridge {
    process: &'static Process,
    label: String,
    methods: OptionalMethods,
    /// A `sandfs._bridge.Bridge`.
    object: Arc<Py<PyAny>>,
    time_limit: Duration,
    /// One permit for each call that may run at the same time.
    permits: Arc<Semaphore>,
    /// How many calls have finished.
    finished_calls: Arc<AtomicU64>,
    /// The writes and removals that may still be running.
    changes: Mutex<Vec<StartedChange>>,
}

/// The seconds that a call may take by default. `mount` repeats it in its signature.
pub const DEFAULT_TIMEOUT: f64 = 60.0;
/// How many calls run at once by default. `mount` repeats it in its signature.
pub const DEFAULT_CONCURRENCY: usize = 16;

impl Bridge {
    /// Wraps an object that implements `sandfs.Source`. Its `async` methods run on `event_loop`, if
    /// that is given.
    pub fn new(
        source: &Bound<'_, PyAny>,
        event_loop: Option<Bound<'_, PyAny>>,
        time_limit: Duration,
        max_calls: usize,
    ) -> PyResult<Self> {
        let py = source.py();
        let _exit_guard = ExitGuard::new(py);
        let arguments = (source, event_loop, time_limit.as_secs_f64());
        let object = py.import("sandfs._bridge")?.call_method1("Bridge", arguments)?;
        let has = |method: &str| object.call_method1("has", (method,))?.is_truthy();
        Ok(Self {
            process: Process::current()?,
            label: object.getattr("label")?.extract()?,
            methods: OptionalMethods {
                read_range: has("read_range")?,
                write: has("write")?,
                remove: has("remove")?,
            },
            object: Arc::new(object.unbind()),
            time_limit,
            permits: Arc::new(Semaphore::new(max_calls.min(1 << 20))),
            finished_calls: Arc::default(),
            changes: Mutex::default(),
        })
    }

    /// Returns the source for a workspace in this process.
    pub fn into_source(self) -> Arc<dyn Source> {
        let is_writable = self.methods.write || self.methods.remove;
        let cache = self.process.contents.clone();
        Arc::new(SuppliedSource::new(self.label.clone(), Arc::new(self), is_writable, cache))
    }

    /// Returns what supplies the source to saved workspaces.
    pub fn into_supplied(self) -> SuppliedObject {
        SuppliedObject { label: self.label.clone(), supplier: Arc::new(self) }
    }

    /// Fails if a change to `path` still runs although its caller has given up. It may take effect
    /// at any moment, so nothing that is read there can be relied on, and a later write might lose
    /// to it.
    fn check_settled(&self, path: &WorkspacePath) -> io::Result<()> {
        let mut changes = self.changes.lock();
        changes.retain(|change| change.running.strong_count() > 0);
        if changes.iter().any(|it| it.path == *path && it.awaited.strong_count() == 0) {
            let label = &self.label;
            let message =
                format!("an earlier change by {label} is still running; wait for its end");
            return Err(io::Error::new(io::ErrorKind::TimedOut, message));
        }
        Ok(())
    }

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
}

/// Returns the arguments of the Python method that carries out a call.
fn arguments_of<'py>(py: Python<'py>, call: &SupplierCall) -> PyResult<Bound<'py, PyAny>> {
    match call {
        SupplierCall::Methods => ().into_bound_py_any(py),
        SupplierCall::List(path) | SupplierCall::Read(path) | SupplierCall::Remove(path) => {
            (path.to_python(py)?,).into_bound_py_any(py)
        }
        SupplierCall::ReadRange(path, offset, len) => {
            (path.to_python(py)?, offset, len).into_bound_py_any(py)
        }
        SupplierCall::Write(path, bytes) => {
            (path.to_python(py)?, PyBytes::new(py, bytes)).into_bound_py_any(py)
        }
    }
}

#[async_trait]
impl Supplier for Bridge {
    async fn call(&self, call: SupplierCall) -> io::Result<SupplierReply> {
        let (method, path) = match &call {
            SupplierCall::Methods => return Ok(SupplierReply::Methods(self.methods)),
            SupplierCall::List(path) => ("list", path),
            SupplierCall::Read(path) => ("read", path),
            SupplierCall::ReadRange(path, ..) => ("read_range", path),
            SupplierCall::Write(path, _) => ("write", path),
            SupplierCall::Remove(path) => ("remove", path),
        };
        self.check_settled(path)?;
        let permit = self.acquire_permit(method).await?;
        let is_change = matches!(call, SupplierCall::Write(..) | SupplierCall::Remove(_));
        let running = is_change.then(|| Arc::new(()));
        // This is dropped with the future, which is how a caller gives up.
        let awaited = is_change.then(|| Arc::new(()));
        if let (Some(running), Some(awaited)) = (&running, &awaited) {
            let [running, awaited] = [running, awaited].map(Arc::downgrade);
            self.changes.lock().push(StartedChange { path: path.clone(), running, awaited });
        }
        let (sender, result) = oneshot::channel();
        let reply = Reply {
            waiting: Some((sender, permit)).into(),
            finished_calls: self.finished_calls.clone(),
            what: format!("{}.{method}", self.label),
            running_change: Mutex::new(running),
        };
        let object = self.object.clone();
        let awaiting = Awaiting::current();
        let may_block = self.process.may_block();
        self.process.spawn_python(move || {
            Python::attach(|py| {
                let Ok(reply) = Bound::new(py, reply) else { return };
                let start = |arguments| {
                    object.call_method1(
                        py,
                        "start",
                        (method, arguments, awaiting, may_block, &reply),
                    )
                };
                if let Err(error) = arguments_of(py, &call).and_then(start) {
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
}
