//! A native object that Python ends later: a step, a mount or an MCP server.

use std::pin::Pin;

use pyo3::prelude::*;
use sandfs::client::uncancellable;
use sandfs_core::Result;

use crate::{
    call::{Object, dispatch},
    process::{Process, ProcessLocal},
    results::none,
};

/// Ends a resource. Its argument is false if the `with` block raised.
type Finalizer = Box<dyn FnOnce(bool) -> Pin<Box<dyn Future<Output = Result<()>> + Send>> + Send>;

/// A step, a mount or a server, which lasts until it is ended or dropped.
#[pyclass(frozen, name = "Held", module = "sandfs._native")]
pub struct Resource {
    finalizer: ProcessLocal<Finalizer>,
    /// What `with ... as` gives, such as the folder of a mount.
    #[pyo3(get)]
    value: Py<PyAny>,
}

impl Resource {
    pub fn new_object<F: Future<Output = Result<()>> + Send + 'static>(
        value: Bound<'_, PyAny>,
        finalizer: impl FnOnce(bool) -> F + Send + 'static,
    ) -> Object<'_> {
        let finalizer: Finalizer = Box::new(|is_well| Box::pin(finalizer(is_well)));
        let py = value.py();
        let finalizer = ProcessLocal::new(Process::current()?, finalizer);
        Ok(Bound::new(py, Self { finalizer, value: value.unbind() })?.into_any())
    }
}

#[pymethods]
impl Resource {
    /// Ends the resource. `is_well` is false if the `with` block raised. A second call does
    /// nothing, and neither does a call in the child of a fork.
    fn end<'py>(&self, py: Python<'py>, is_well: bool, is_async: bool) -> Object<'py> {
        let finalizer = self.finalizer.take().map(|finalizer| finalizer(is_well));
        let work = async {
            if let Some(finalizer) = finalizer { uncancellable(finalizer).await } else { Ok(()) }
        };
        dispatch(py, is_async, work, none)
    }
}
