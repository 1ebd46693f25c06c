//! The base class of `Workspace` and `AsyncWorkspace`. The submodules add its methods by topic.
//!
//! The doc comment of a Python method is its docstring.

mod diffs;
mod files;
mod history;
mod lifetime;
mod mappings;
mod remotes;
mod review;
mod running;
mod serving;

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use pyo3::{
    exceptions::{PyRuntimeError, PyValueError},
    prelude::*,
};
use sandfs::{
    api::Request,
    client::{SavedWorkspace, WorkspaceClient},
};
use sandfs_core::Result;

pub use self::{diffs::PatchReader, remotes::parse_remote};
use crate::{
    call::{Object, dispatch},
    process::{Process, ProcessLocal},
};

/// The workspace that a handle refers to.
enum Backing {
    /// A workspace in this process, and its name if it was given one.
    InProcess(ProcessLocal<WorkspaceClient>, Option<String>),
    /// A saved workspace, and whether this handle has been closed.
    Saved(SavedWorkspace, AtomicBool),
    /// Another handle's workspace. `blocking` and `aio` return such a handle, of the other class.
    Alias(Py<Handle>),
}

/// The base class of `Workspace` and `AsyncWorkspace`. It has all of their methods.
#[pyclass(frozen, subclass, weakref, name = "_Handle", module = "sandfs._native")]
pub struct Handle {
    backing: Backing,
    is_async: bool,
}

/// A tree of files made of sources, with a copy-on-write layer for every change. Each call blocks.
///
/// `Workspace()` is empty, lives in this process, and is gone when it is closed. `create` and
/// `open` return a saved workspace, which the command, mounts and MCP can use at the same time. Any
/// number of threads can share a workspace.
#[pyclass(frozen, subclass, extends = Handle, module = "sandfs")]
pub struct Workspace;

/// Like `Workspace`, but each call returns a coroutine and never blocks the event loop.
///
/// Any number of tasks, loops and threads can share a workspace. A cancelled call takes effect
/// either completely or not at all.
#[pyclass(frozen, subclass, extends = Handle, module = "sandfs")]
pub struct AsyncWorkspace;

/// Creates a handle to a new, empty workspace in this process.
fn empty(name: Option<String>, is_async: bool) -> PyResult<PyClassInitializer<Handle>> {
    let process = Process::current()?;
    let workspace = sandfs_core::Workspace::new().with_actor(process.connector.actor().clone());
    let client = WorkspaceClient::in_process(&process.connector, workspace);
    Ok(Handle { backing: Backing::InProcess(ProcessLocal::new(process, client), name), is_async }
        .into())
}

#[pymethods]
impl Workspace {
    #[new]
    #[pyo3(signature = (*, name=None))]
    fn new(name: Option<String>) -> PyResult<PyClassInitializer<Self>> {
        Ok(empty(name, false)?.add_subclass(Self))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_args))]
    fn __exit__<'py>(this: Bound<'py, Self>, _args: Bound<'py, PyAny>) -> Object<'py> {
        this.as_super().get().close(this.py())
    }
}

#[pymethods]
impl AsyncWorkspace {
    #[new]
    #[pyo3(signature = (*, name=None))]
    fn new(name: Option<String>) -> PyResult<PyClassInitializer<Self>> {
        Ok(empty(name, true)?.add_subclass(Self))
    }

    fn __aenter__(this: Bound<'_, Self>) -> Object<'_> {
        let py = this.py();
        let this = this.into_any().unbind();
        dispatch(py, true, async { Ok(this) }, |py, this| Ok(this.into_bound(py)))
    }

    #[pyo3(signature = (*_args))]
    fn __aexit__<'py>(this: Bound<'py, Self>, _args: Bound<'py, PyAny>) -> Object<'py> {
        this.as_super().get().close(this.py())
    }
}

impl Backing {
    fn of(client: WorkspaceClient, name: Option<String>) -> PyResult<Self> {
        Ok(match client.as_saved() {
            Some(saved) => Self::Saved(saved.clone(), false.into()),
            None => Self::InProcess(ProcessLocal::new(Process::current()?, client), name),
        })
    }

    fn into_object(self, py: Python<'_>, is_async: bool) -> Object<'_> {
        let handle = PyClassInitializer::from(Handle { backing: self, is_async });
        Ok(if is_async {
            Bound::new(py, handle.add_subclass(AsyncWorkspace))?.into_any()
        } else {
            Bound::new(py, handle.add_subclass(Workspace))?.into_any()
        })
    }
}

impl Handle {
    /// Returns the backing, after following any alias.
    fn backing(&self) -> &Backing {
        if let Backing::Alias(other) = &self.backing {
            other.get().backing()
        } else {
            &self.backing
        }
    }

    /// Returns a client of the workspace. Fails if the handle is closed, or if the workspace lives
    /// in the parent of a forked process.
    pub(crate) fn client(&self) -> PyResult<WorkspaceClient> {
        let found = match self.backing() {
            Backing::InProcess(client, _) if !client.process.is_current() => {
                return Err(PyRuntimeError::new_err(
                    "this workspace lives in the process that this one was forked from; to share one, \
                     save it with Workspace.create",
                ));
            }
            Backing::InProcess(client, _) => client.get(),
            Backing::Saved(saved, is_closed) if !is_closed.load(Relaxed) => {
                Some(WorkspaceClient::saved(&Process::current()?.connector, saved.clone()))
            }
            _ => None,
        };
        found.ok_or_else(|| PyValueError::new_err("the workspace is closed"))
    }

    /// Tries a fast path that needs no future. Returns `None` unless this is a blocking handle to a
    /// workspace in this process and `work` has a result.
    fn try_fast_path<T>(
        &self,
        work: impl FnOnce(&sandfs_core::Workspace, &'static Process) -> Option<T>,
    ) -> Option<T> {
        match self.backing() {
            Backing::InProcess(client, _) if !self.is_async => {
                client.with(|it| work(it.as_in_process()?, client.process))?
            }
            _ => None,
        }
    }

    /// Returns the client of `other`, for use in a request to this workspace. Both must have the
    /// same host.
    fn peer_client(&self, other: &Self) -> PyResult<WorkspaceClient> {
        let other = other.client()?;
        if self.client().is_ok_and(|own| own.shares_host_with(&other)) {
            return Ok(other);
        }
        Err(PyValueError::new_err(
            "both workspaces must be open, and in this process or saved in one home",
        ))
    }

    /// Runs `work` with this workspace's client, blocking or as a coroutine according to the class.
    fn run<'py, T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(WorkspaceClient) -> F,
        convert: impl for<'a> FnOnce(Python<'a>, T) -> Object<'a> + Send + 'static,
    ) -> Object<'py> {
        dispatch(py, self.is_async, work(self.client()?), convert)
    }

    /// Sends one request, which `request` builds from the workspace's name.
    fn request<'py, R: Request>(
        &self,
        py: Python<'py>,
        request: impl FnOnce(String) -> R,
        convert: impl for<'a> FnOnce(Python<'a>, R::Reply) -> Object<'a> + Send + 'static,
    ) -> Object<'py> {
        let work = |client: WorkspaceClient| {
            let request = request(client.request_name());
            async move { client.request_with(&[], request).await }
        };
        self.run(py, work, convert)
    }

    /// Returns a handle to the same workspace that is async or blocking, as `is_async` says.
    fn alias<'py>(this: Bound<'py, Self>, is_async: bool) -> Object<'py> {
        if this.get().is_async == is_async {
            return Ok(this.into_any());
        }
        Process::current()?.has_aliases.store(true, Relaxed);
        Backing::Alias(this.clone().unbind()).into_object(this.py(), is_async)
    }
}

#[pymethods]
impl Handle {
    /// The workspace's name. It is `None` for an unnamed workspace in this process.
    #[getter]
    fn name(&self) -> Option<String> {
        match self.backing() {
            Backing::InProcess(_, name) => name.clone(),
            Backing::Saved(saved, _) => Some(saved.name()),
            Backing::Alias(_) => None,
        }
    }

    /// Whether the workspace is saved in a home, rather than living only in this process.
    #[getter]
    fn saved(&self) -> bool {
        matches!(self.backing(), Backing::Saved(..))
    }

    /// The home in which the workspace is saved. It is `None` for a workspace in this process.
    #[getter]
    fn home(&self) -> Option<PathBuf> {
        match self.backing() {
            Backing::Saved(saved, _) => Some(saved.home().dir().into()),
            _ => None,
        }
    }

    /// Whether this handle can no longer be used.
    #[getter]
    fn closed(&self) -> bool {
        self.client().is_err()
    }

    /// The same workspace as a `Workspace`.
    #[getter]
    fn blocking(this: Bound<'_, Self>) -> Object<'_> {
        Self::alias(this, false)
    }

    /// The same workspace as an `AsyncWorkspace`.
    #[getter]
    fn aio(this: Bound<'_, Self>) -> Object<'_> {
        Self::alias(this, true)
    }

    fn __repr__(&self) -> String {
        let class = if self.is_async { "AsyncWorkspace" } else { "Workspace" };
        let name = self.name().map(|name| format!(" '{name}'")).unwrap_or_default();
        let location = match self.client() {
            Err(_) => "closed".into(),
            Ok(ref client) if let Some(saved) = client.as_saved() => {
                format!("saved in {}", saved.home().dir().display())
            }
            Ok(client) => {
                let mappings =
                    client.as_in_process().and_then(|workspace| workspace.mappings().ok());
                let mappings = mappings.into_iter().flatten();
                let shown = mappings.take(5).map(|it| format!(", {} at {}", it.label, it.at));
                format!("in this process{}", shown.collect::<String>())
            }
        };
        format!("<sandfs.{class}{name} {location}>")
    }
}
