//! Calls to a Python source. The runtime's own threads never wait for the GIL, so a source that
//! cannot get it times out like any other.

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
    exit::{Pass, is_exiting},
    process::Process,
    results::Shown,
};

/// A name, whether it is a directory's, a size, and whether it is executable.
pub type Listed = (Text, bool, Option<u64>, bool);

#[derive(FromPyObject)]
enum Answer {
    Content(Data),
    Listing(Vec<Listed>),
}

/// What Python calls with the answer. The call counts as under way until then.
#[pyclass(frozen)]
struct Reply {
    waiting: Mutex<Option<(oneshot::Sender<io::Result<Answer>>, OwnedSemaphorePermit)>>,
    answered: Arc<AtomicU64>,
    /// Such as `Tickets.read`.
    what: String,
    is_listing: bool,
}

impl Reply {
    fn send(&self, py: Python<'_>, answer: PyResult<Answer>) {
        let answer = answer.map_err(|error| {
            let kind = match () {
                // For a folder, the core would take that for one that is now empty.
                () if error.is_instance_of::<PyFileNotFoundError>(py) && !self.is_listing => {
                    io::ErrorKind::NotFound
                }
                () if error.is_instance_of::<PyPermissionError>(py) => {
                    io::ErrorKind::PermissionDenied
                }
                () => io::ErrorKind::Other,
            };
            let text = format!("{} failed: {error}", self.what);
            io::Error::new(kind, SourceFailure(error, text))
        });
        self.answered.fetch_add(1, Relaxed);
        let waiting = self.waiting.lock().take();
        waiting.map(|(sender, _place)| sender.send(answer));
    }
}

#[pymethods]
impl Reply {
    fn __call__(&self, value: Bound<'_, PyAny>, error: Option<Bound<'_, PyAny>>) {
        let _pass = Pass::new(value.py());
        self.send(
            value.py(),
            error.map_or_else(|| value.extract(), |it| Err(PyErr::from_value(it))),
        );
    }

    /// False once it was called, and once its caller has given up.
    fn is_wanted(&self) -> bool {
        self.waiting.lock().as_ref().is_some_and(|(sender, _)| !sender.is_closed())
    }
}

pub struct Bridge {
    pub process: &'static Process,
    pub label: String,
    /// A `sandfs._bridge.Bridge`.
    pub object: Arc<Py<PyAny>>,
    pub time_limit: Duration,
    pub places: Arc<Semaphore>,
    pub answered: Arc<AtomicU64>,
}

impl Bridge {
    fn late(&self, method: &str) -> io::Error {
        let message = format!("{}.{method} gave no answer in {:?}", self.label, self.time_limit);
        io::Error::new(io::ErrorKind::TimedOut, message)
    }

    /// Waits its turn for as long as other calls get answers.
    async fn place(&self, method: &str) -> io::Result<OwnedSemaphorePermit> {
        let mut turn = std::pin::pin!(self.places.clone().acquire_owned());
        loop {
            let before = self.answered.load(Relaxed);
            match timeout(self.time_limit, &mut turn).await {
                Ok(place) => return place.map_err(io::Error::other),
                Err(_) if self.answered.load(Relaxed) == before => return Err(self.late(method)),
                Err(_) => {}
            }
        }
    }

    async fn call(
        &self,
        method: &'static str,
        path: &WorkspacePath,
        range: Vec<u64>,
    ) -> io::Result<Answer> {
        let (place, (sender, answer)) = (self.place(method).await?, oneshot::channel());
        let reply = Reply {
            waiting: Some((sender, place)).into(),
            answered: self.answered.clone(),
            what: format!("{}.{method}", self.label),
            is_listing: method == "list",
        };
        let (object, path, awaiting) = (self.object.clone(), path.clone(), Awaiting::current());
        let may_block = self.process.may_block();
        self.process.in_python(move || {
            Python::attach(|py| {
                let Ok(reply) = Bound::new(py, reply) else { return };
                let start = |path| {
                    object.call_method1(
                        py,
                        "start",
                        (method, path, range, awaiting, may_block, &reply),
                    )
                };
                if let Err(error) = path.show(py).and_then(start) {
                    reply.get().send(py, Err(error));
                }
            })
        });
        let dropped = |_| {
            let cause =
                if is_exiting() { "the interpreter is exiting" } else { "its loop was closed" };
            io::Error::other(format!("{}.{method} gave no answer, as {cause}", self.label))
        };
        timeout(self.time_limit, answer).await.map_err(|_| self.late(method))?.map_err(dropped)?
    }

    pub async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<Listed>> {
        match self.call("list", dir, Vec::new()).await? {
            Answer::Listing(entries) => Ok(entries),
            Answer::Content(_) => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// The whole file, or so many bytes from an offset.
    pub async fn read(&self, path: &WorkspacePath, range: Option<[u64; 2]>) -> io::Result<Bytes> {
        let method = if range.is_some() { "read_range" } else { "read" };
        match self.call(method, path, range.map(Vec::from).unwrap_or_default()).await? {
            Answer::Content(Data(bytes)) => Ok(bytes),
            Answer::Listing(_) => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}
