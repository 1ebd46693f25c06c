//! The class behind both kinds of workspace, and how one begins and ends.

mod diffs;
mod files;
mod history;
mod landing;
mod lifetime;
mod mappings;
mod running;
mod serving;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pyo3::{
    exceptions::{PyRuntimeError, PyValueError},
    prelude::*,
};
use sandfs::api::Request;
use sandfs_core::Result;

pub use self::diffs::PatchReader;
use crate::{
    call::{Object, drive},
    process::{Own, Process},
};
use sandfs::client::{SavedWorkspace, WorkspaceClient};

enum Backing {
    /// With the name that it was given.
    InProcess(Own<WorkspaceClient>, Option<String>),
    /// With whether the handle was closed.
    Saved(SavedWorkspace, AtomicBool),
    /// The same workspace as this handle of the other kind.
    Twin(Py<Handle>),
}

/// What `Workspace` and `AsyncWorkspace` have in common, which is every method.
#[pyclass(frozen, subclass, weakref, name = "_Handle", module = "sandfs._native")]
pub struct Handle {
    backing: Backing,
    is_async: bool,
}

/// Sources placed at paths, and a copy-on-write overlay of every change. Each call blocks.
///
/// `Workspace()` is empty, lives in this process, and is gone when it is closed. `create` and
/// `open` give one that is saved, and that the command, mounts and MCP see at the same moment.
/// Any number of threads can share one.
#[pyclass(frozen, subclass, extends = Handle, module = "sandfs")]
pub struct Workspace;

/// Like `Workspace`, but each call gives a coroutine, and none blocks the event loop.
///
/// Any number of tasks, loops and threads can share one. A call that is cancelled is carried out
/// whole or not at all.
#[pyclass(frozen, subclass, extends = Handle, module = "sandfs")]
pub struct AsyncWorkspace;

fn empty(name: Option<String>, is_async: bool) -> PyResult<PyClassInitializer<Handle>> {
    let process = Process::current()?;
    let workspace = sandfs_core::Workspace::new().with_actor(process.connector.actor().clone());
    let client = WorkspaceClient::in_process(&process.connector, workspace);
    Ok(Handle { backing: Backing::InProcess(Own::new(process, client), name), is_async }.into())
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
        let (py, this) = (this.py(), this.into_any().unbind());
        drive(py, true, async { Ok(this) }, |py, this| Ok(this.into_bound(py)))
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
            None => Self::InProcess(Own::new(Process::current()?, client), name),
        })
    }

    fn into_object(self, py: Python<'_>, is_async: bool) -> Object<'_> {
        let handle = PyClassInitializer::from(Handle { backing: self, is_async });
        Ok(match is_async {
            true => Bound::new(py, handle.add_subclass(AsyncWorkspace))?.into_any(),
            false => Bound::new(py, handle.add_subclass(Workspace))?.into_any(),
        })
    }
}

impl Handle {
    /// Never a twin's.
    fn backing(&self) -> &Backing {
        if let Backing::Twin(other) = &self.backing { other.get().backing() } else { &self.backing }
    }

    fn client(&self) -> PyResult<WorkspaceClient> {
        let found = match self.backing() {
            Backing::InProcess(own, _) if !own.process.is_current() => {
                return Err(PyRuntimeError::new_err(
                    "this workspace lives in the process that this one was forked from; to share one, \
                     save it with Workspace.create",
                ));
            }
            Backing::InProcess(own, _) => own.get(),
            Backing::Saved(saved, is_closed) if !is_closed.load(Relaxed) => {
                Some(WorkspaceClient::saved(&Process::current()?.connector, saved.clone()))
            }
            _ => None,
        };
        found.ok_or_else(|| PyValueError::new_err("the workspace is closed"))
    }

    /// The answer to a blocking call in this process, if `work` has it with no future to set up.
    fn at_once<T>(
        &self,
        work: impl FnOnce(&sandfs_core::Workspace, &'static Process) -> Option<T>,
    ) -> Option<T> {
        match self.backing() {
            Backing::InProcess(own, _) if !self.is_async => {
                own.with(|it| work(it.as_in_process()?, own.process))?
            }
            _ => None,
        }
    }

    /// Another workspace, for a request to this one.
    fn beside(&self, other: &Self) -> PyResult<WorkspaceClient> {
        Some(other.client()?)
            .filter(|it| self.client().is_ok_and(|own| own.shares_host_with(it)))
            .ok_or_else(|| {
                PyValueError::new_err(
                    "both workspaces must be open, and in this process or saved in one home",
                )
            })
    }

    fn run<'py, T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(WorkspaceClient) -> F,
        convert: impl for<'a> FnOnce(Python<'a>, T) -> Object<'a> + Send + 'static,
    ) -> Object<'py> {
        drive(py, self.is_async, work(self.client()?), convert)
    }

    /// Makes one request, which is given the workspace's name.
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

    fn twin<'py>(this: Bound<'py, Self>, is_async: bool) -> Object<'py> {
        if this.get().is_async == is_async {
            return Ok(this.into_any());
        }
        Process::current()?.has_twins.store(true, Relaxed);
        Backing::Twin(this.clone().unbind()).into_object(this.py(), is_async)
    }
}

#[pymethods]
impl Handle {
    /// Its name, which one in this process need not have.
    #[getter]
    fn name(&self) -> Option<String> {
        match self.backing() {
            Backing::InProcess(_, name) => name.clone(),
            Backing::Saved(saved, _) => Some(saved.name()),
            Backing::Twin(_) => None,
        }
    }

    /// Whether it is saved in a home, and does not just live in this process.
    #[getter]
    fn saved(&self) -> bool {
        matches!(self.backing(), Backing::Saved(..))
    }

    /// Whether it can no longer be used.
    #[getter]
    fn closed(&self) -> bool {
        self.client().is_err()
    }

    /// The same workspace as a `Workspace`.
    #[getter]
    fn blocking(this: Bound<'_, Self>) -> Object<'_> {
        Self::twin(this, false)
    }

    /// The same workspace as an `AsyncWorkspace`.
    #[getter]
    fn aio(this: Bound<'_, Self>) -> Object<'_> {
        Self::twin(this, true)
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
