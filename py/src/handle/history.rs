//! The methods about earlier states, steps and the log.

use std::pin::pin;

use pyo3::prelude::*;
use sandfs::api::*;
use sandfs_core::LogQuery;

use super::Handle;
use crate::{
    arguments::Label,
    call::{Object, block},
    errors::OrRaise,
    exit::Pass,
    held::{Feed, Held},
    process::Process,
    results::{none, shown},
};
use sandfs::client::WorkspaceClient;

impl Handle {
    /// A context manager whose start is the method `begin`.
    pub(super) fn scope<'py>(
        this: &Bound<'py, Self>,
        begin: &str,
        arguments: impl IntoPyObject<'py>,
    ) -> Object<'py> {
        let _pass = Pass::new(this.py());
        let arguments = (this.getattr(begin)?, arguments, this.get().is_async);
        this.py().import("sandfs._scopes")?.call_method1("Scope", arguments)
    }
}

#[pymethods]
impl Handle {
    /// Keeps the present state until it is deleted, at the same cost whatever the workspace holds.
    #[pyo3(signature = (name=None))]
    fn snapshot<'py>(&self, py: Python<'py>, name: Option<String>) -> Object<'py> {
        let label = name;
        self.request(py, |name| TakeSnapshot { name, label }, shown)
    }

    /// The snapshots, oldest first: the named ones, and those from before the latest steps.
    fn snapshots<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.request(py, |name| Snapshots { name }, shown)
    }

    /// Deletes a snapshot. Forks of it stay whole.
    fn delete_snapshot<'py>(&self, py: Python<'py>, snapshot: Label) -> Object<'py> {
        self.request(py, |name| DropSnapshot { name, label: snapshot.0 }, none)
    }

    /// Brings back the files of a snapshot, and returns that. `undo` takes this back.
    fn restore<'py>(&self, py: Python<'py>, snapshot: Label) -> Object<'py> {
        self.request(
            py,
            |name| Restore { name, label: snapshot.0 },
            |py, it| shown(py, it.snapshot),
        )
    }

    /// Takes back the last steps, and returns the snapshot from before them. A step is a `step`
    /// block, a merge or the like, or a burst of writes. So is this, and the next `undo` takes it back.
    #[pyo3(signature = (steps=1))]
    fn undo<'py>(&self, py: Python<'py>, steps: usize) -> Object<'py> {
        self.request(py, |name| Undo { name, count: steps }, |py, it| shown(py, it.snapshot))
    }

    /// A context manager that makes all changes in its block one step, through whichever door.
    /// If the block raises, the whole workspace is restored to its start, so attempts that run at
    /// the same time need a fork each.
    #[pyo3(signature = (label=String::from("step")))]
    fn step(this: Bound<'_, Self>, label: String) -> Object<'_> {
        Self::scope(&this, "_begin_step", (label,))
    }

    fn _begin_step<'py>(&self, py: Python<'py>, label: String) -> Object<'py> {
        let work = async |client: WorkspaceClient| client.begin_step(label).await;
        self.run(py, work, |py, step| Held::make(none(py, ())?, |keeps| step.end(keeps)))
    }

    /// What was done, oldest first, or only the latest `limit` entries; with `reads`, also which
    /// files were read.
    #[pyo3(signature = (limit=None, *, reads=false))]
    fn log<'py>(&self, py: Python<'py>, limit: Option<usize>, reads: bool) -> Object<'py> {
        let query = LogQuery { limit, reads };
        self.request(
            py,
            |name| ReadLog { name, query, follows: false },
            |py, it| shown(py, it.entries),
        )
    }

    /// Delivers each change from now on, through whichever door, in order: to `callback`, or else
    /// to whoever iterates over the result. That needs no `await`, and ends with its `close`.
    #[pyo3(signature = (callback=None))]
    fn on_change<'py>(&self, py: Python<'py>, callback: Option<Bound<'py, PyAny>>) -> Object<'py> {
        let client = self.client()?;
        let work = pin!(client.watch());
        let feed = Feed::make(py, block(py, Process::current()?, work)?.or_raise(py)?)?;
        let _pass = Pass::new(py);
        py.import("sandfs._changes")?.call_method1("Subscription", (feed, callback, self.is_async))
    }
}
