//! The `await` that needs a source, whose event loop the source's `async` methods borrow.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use pyo3::{intern, prelude::*};

use crate::exit::Pass;

pub struct Await {
    event_loop: Py<PyAny>,
    /// What its task waits on, once it has to.
    pub future: OnceLock<Py<PyAny>>,
    seen_over: OnceLock<Instant>,
}

impl Await {
    pub fn on(event_loop: &Bound<'_, PyAny>) -> Arc<Self> {
        let event_loop = event_loop.clone().unbind();
        Arc::new(Self { event_loop, future: OnceLock::new(), seen_over: OnceLock::new() })
    }
}

/// The same, for Python.
#[pyclass(frozen, module = "sandfs._native")]
pub struct Awaiting(Arc<Await>);

impl Awaiting {
    /// That of the operation which is being polled, if an `await` began it.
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

    /// Seconds since it was first seen to be cancelled; `None` while it waits. Ask on its loop.
    fn cancelled_for(&self, py: Python<'_>) -> PyResult<Option<f64>> {
        let (_pass, Some(future)) = (Pass::new(py), self.0.future.get()) else { return Ok(None) };
        let is_over = future.bind(py).call_method0(intern!(py, "done"))?.is_truthy()?;
        Ok(is_over.then(|| self.0.seen_over.get_or_init(Instant::now).elapsed().as_secs_f64()))
    }
}
