//! The class behind both kinds of workspace, and how one begins and ends.

mod diffs;
mod files;
mod history;
mod landing;
mod lifetime;
mod mappings;
mod running;
mod serving;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use pyo3::{
    exceptions::{PyRuntimeError, PyValueError},
    prelude::*,
};
use sandfs::daemon::request::Request;
use sandfs_core::Result;

pub use self::diffs::PatchReader;
use crate::{
    call::{Object, drive},
    place::{Place, Saved},
    process::{Own, Process},
};

enum Backing {
    /// With the name that it was given.
    Here(Own<sandfs_core::Workspace>, Option<String>),
    /// With whether the handle was closed.
    Saved(Arc<Saved>, AtomicBool),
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
    let workspace = sandfs_core::Workspace::new().with_actor(process.actor.clone());
    Ok(Handle { backing: Backing::Here(Own::new(process, workspace), name), is_async }.into())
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
    fn of(place: Place, name: Option<String>) -> Self {
        match place {
            Place::Here(workspace, process) => Self::Here(Own::new(process, workspace), name),
            Place::Saved(saved, _) => Self::Saved(saved, false.into()),
        }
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

    fn place(&self) -> PyResult<Place> {
        let found = match self.backing() {
            Backing::Here(own, _) if !own.process.is_current() => {
                return Err(PyRuntimeError::new_err(
                    "this workspace lives in the process that this one was forked from; to share one, \
                     save it with Workspace.create",
                ));
            }
            Backing::Here(own, _) => own.get().map(|it| Place::Here(it, own.process)),
            Backing::Saved(saved, is_closed) if !is_closed.load(Relaxed) => {
                Some(Place::Saved(saved.clone(), Process::current()?))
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
            Backing::Here(own, _) if !self.is_async => own.with(|it| work(it, own.process))?,
            _ => None,
        }
    }

    /// Another workspace, for a request to this one.
    fn beside(&self, other: &Self) -> PyResult<Place> {
        Some(other.place()?)
            .filter(|it| self.place().is_ok_and(|own| own.is_beside(it)))
            .ok_or_else(|| {
                PyValueError::new_err(
                    "both workspaces must be open, and in this process or saved in one home",
                )
            })
    }

    fn run<'py, T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(Place) -> F,
        convert: impl for<'a> FnOnce(Python<'a>, T) -> Object<'a> + Send + 'static,
    ) -> Object<'py> {
        drive(py, self.is_async, work(self.place()?), convert)
    }

    /// Makes one request, which is given the workspace's name.
    fn ask<'py, R: Request>(
        &self,
        py: Python<'py>,
        request: impl FnOnce(String) -> R,
        convert: impl for<'a> FnOnce(Python<'a>, R::Reply) -> Object<'a> + Send + 'static,
    ) -> Object<'py> {
        let work = |place: Place| {
            let request = request(place.name());
            async move { place.ask_with(&[], request).await }
        };
        self.run(py, work, convert)
    }

    fn twin<'py>(this: Bound<'py, Self>, is_async: bool) -> Object<'py> {
        if this.get().is_async == is_async {
            return Ok(this.into_any());
        }
        Process::current()?.may_block.store(true, Relaxed);
        Backing::Twin(this.clone().unbind()).into_object(this.py(), is_async)
    }
}

#[pymethods]
impl Handle {
    /// Its name, which one in this process need not have.
    #[getter]
    fn name(&self) -> Option<String> {
        match self.backing() {
            Backing::Here(_, name) => name.clone(),
            Backing::Saved(saved, _) => Some(saved.shown()),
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
        self.place().is_err()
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
        let place = match self.place() {
            Err(_) => "closed".into(),
            Ok(Place::Saved(saved, _)) => format!("saved in {}", saved.home.dir().display()),
            Ok(Place::Here(workspace, _)) => {
                let mappings = workspace.mappings().unwrap_or_default().into_iter();
                let shown = mappings.take(5).map(|it| format!(", {} at {}", it.label, it.at));
                format!("in this process{}", shown.collect::<String>())
            }
        };
        format!("<sandfs.{class}{name} {place}>")
    }
}
