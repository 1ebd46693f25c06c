//! Tracks the `await` that started an operation, so that a Python source's `async` methods can run
//! on the same event loop.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use pyo3::{intern, prelude::*};

use crate::exit::ExitGuard;

/// One `await` of a workspace call.
pub struct AwaitState {
    event_loop: Py<PyAny>,
    /// The asyncio future that the task waits on. It is set only if the call had to wait.
    pub future: OnceLock<Py<PyAny>>,
    /// When the future was first seen to be done.
    first_seen_done: OnceLock<Instant>,
}

impl AwaitState {
    pub fn on(event_loop: &Bound<'_, PyAny>) -> Arc<Self> {
        let event_loop = event_loop.clone().unbind();
        Arc::new(Self { event_loop, future: OnceLock::new(), first_seen_done: OnceLock::new() })
    }
}

/// An [`AwaitState`] as `sandfs._bridge` sees it.
#[pyclass(frozen, module = "sandfs._native")]
pub struct Awaiting(Arc<AwaitState>);

impl Awaiting {
    /// Returns the `await` of the operation that is being polled, or `None` if no `await` started
    /// it.
    pub fn current() -> Option<Self> {
        sandfs_core::caller()?.downcast().ok().map(Self)
    }
}

#[pymethods]
impl Awaiting {
    #[getter]
    fn r#loop(&self) -> &Py<PyAny> {
        &self.0.event_loop
    }

    /// Returns the seconds since the `await` was first seen to be cancelled, or `None` while it is
    /// still waiting. Call this on its event loop.
    fn cancelled_for(&self, py: Python<'_>) -> PyResult<Option<f64>> {
        let _exit_guard = ExitGuard::new(py);
        let Some(future) = self.0.future.get() else { return Ok(None) };
        let is_done = future.bind(py).call_method0(intern!(py, "done"))?.is_truthy()?;
        if !is_done {
            return Ok(None);
        }
        Ok(Some(self.0.first_seen_done.get_or_init(Instant::now).elapsed().as_secs_f64()))
    }
}
