//! The methods for snapshots, undo steps and the audit log.

use std::pin::pin;

use pyo3::prelude::*;
use sandfs::{api::*, client::WorkspaceClient};
use sandfs_core::LogQuery;

use super::{Handle, review::scope};
use crate::{
    arguments::{Label, OneOrMany, Path, path_filter},
    call::{Object, block_on},
    errors::OrRaise,
    exit::ExitGuard,
    feed::Feed,
    process::Process,
    resource::Resource,
    results::{into_python, none},
};

impl Handle {
    /// Returns a context manager that calls the method named `begin` when it is entered.
    pub(super) fn scope<'py>(
        this: &Bound<'py, Self>,
        begin: &str,
        arguments: impl IntoPyObject<'py>,
    ) -> Object<'py> {
        let _exit_guard = ExitGuard::new(this.py());
        let arguments = (this.getattr(begin)?, arguments, this.get().is_async);
        this.py().import("sandfs._scopes")?.call_method1("Scope", arguments)
    }
}

#[pymethods]
impl Handle {
    /// Saves the current state as a snapshot, which is kept until it is deleted. The cost does not
    /// depend on the workspace's size.
    #[pyo3(signature = (name=None))]
    fn snapshot<'py>(&self, py: Python<'py>, name: Option<String>) -> Object<'py> {
        let label = name;
        self.request(py, |name| TakeSnapshot { name, label }, into_python)
    }

    /// Returns the snapshots, oldest first: the named ones, and the automatic ones from before the
    /// latest steps.
    fn snapshots<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.request(py, |name| Snapshots { name }, into_python)
    }

    /// Deletes a snapshot. Its forks are not affected.
    fn delete_snapshot<'py>(&self, py: Python<'py>, snapshot: Label) -> Object<'py> {
        self.request(py, |name| DropSnapshot { name, label: snapshot.0 }, none)
    }

    /// Returns the files, or only those at or under `paths`, to their state in a snapshot, and
    /// returns that snapshot. `undo` takes this back.
    #[pyo3(signature = (snapshot, *, paths=None))]
    fn restore<'py>(
        &self,
        py: Python<'py>,
        snapshot: Label,
        paths: Option<OneOrMany<Path>>,
    ) -> Object<'py> {
        let label = snapshot.0;
        let paths = path_filter(paths)?;
        let work = async move |client: WorkspaceClient| {
            if paths.is_empty() {
                return Ok(Some(client.request(|name| Restore { name, label }).await?.snapshot));
            }
            let mut all = client.request(|name| Snapshots { name }).await?.into_iter();
            let found = all.find(|it| it.label() == label || it.number.to_string() == label);
            client.request(|name| RestorePaths { name, label, paths, scope: scope(false) }).await?;
            Ok(found)
        };
        self.run(py, work, into_python)
    }

    /// Takes back the changes at or under `paths`, and returns what that changed. `undo` takes this
    /// back.
    #[pyo3(signature = (paths, *, include_ignored=false))]
    fn revert<'py>(
        &self,
        py: Python<'py>,
        paths: OneOrMany<Path>,
        include_ignored: bool,
    ) -> Object<'py> {
        let paths = paths.0.into_iter().map(|path| path.0).collect();
        let scope = scope(include_ignored);
        self.request(py, |name| Revert { name, paths, scope }, |py, it| into_python(py, it.changes))
    }

    /// Undoes the last steps, and returns the snapshot from before them. A step is a `step` block,
    /// an operation such as a merge, or a burst of writes. An undo is a step too, so the next
    /// `undo` reverts it.
    #[pyo3(signature = (steps=1))]
    fn undo<'py>(&self, py: Python<'py>, steps: usize) -> Object<'py> {
        self.request(py, |name| Undo { name, count: steps }, |py, it| into_python(py, it.snapshot))
    }

    /// Returns a context manager that makes all changes during its block one step, through
    /// whichever interface they come. If the block raises, the whole workspace is restored to its
    /// state at the start. So attempts that run at the same time each need their own fork.
    #[pyo3(signature = (label=String::from("step")))]
    fn step(this: Bound<'_, Self>, label: String) -> Object<'_> {
        Self::scope(&this, "_begin_step", (label,))
    }

    fn _begin_step<'py>(&self, py: Python<'py>, label: String) -> Object<'py> {
        let work = async |client: WorkspaceClient| client.begin_step(label).await;
        self.run(py, work, |py, step| Resource::new_object(none(py, ())?, |keeps| step.end(keeps)))
    }

    /// Returns the audit log, oldest first, or only its latest `limit` entries. With `reads`, it
    /// includes the files that were read.
    #[pyo3(signature = (limit=None, *, reads=false))]
    fn log<'py>(&self, py: Python<'py>, limit: Option<usize>, reads: bool) -> Object<'py> {
        let query = LogQuery { limit, reads };
        self.request(
            py,
            |name| ReadLog { name, query, follows: false },
            |py, it| into_python(py, it.entries),
        )
    }

    /// Subscribes to all later changes, through any interface, in order. They go to `callback`, or
    /// without one to whoever iterates over the result. This call needs no `await`. Call `close` on
    /// the result to unsubscribe.
    #[pyo3(signature = (callback=None))]
    fn on_change<'py>(&self, py: Python<'py>, callback: Option<Bound<'py, PyAny>>) -> Object<'py> {
        let client = self.client()?;
        let work = pin!(client.watch());
        let feed = Feed::new_object(py, block_on(py, Process::current()?, work)?.or_raise(py)?)?;
        let _exit_guard = ExitGuard::new(py);
        py.import("sandfs._changes")?.call_method1("Subscription", (feed, callback, self.is_async))
    }
}
