//! The methods about earlier states, steps and the log.

use std::pin::pin;

use pyo3::prelude::*;
use sandfs::daemon::request::*;
use sandfs_core::{ErrorKind, LogQuery, Result};

use super::Handle;
use crate::{
    arguments::Label,
    call::{Object, block},
    errors::OrRaise,
    exit::Pass,
    held::{Feed, Held},
    place::{Line, Place},
    process::Process,
    results::{none, shown},
};

/// A step that has begun.
struct OpenStep {
    place: Place,
    line: Line,
    /// By which a later daemon finds the state from before the step.
    id: Option<String>,
    label: String,
}

impl OpenStep {
    async fn end(mut self, keeps: bool) -> Result<()> {
        let Err(error) = self.line.ask(EndStep { keeps }).await else { return Ok(()) };
        let Self { place, id: Some(id), label, .. } = self else { return Err(error) };
        if error.kind() != ErrorKind::Io {
            return Err(error);
        }
        // The daemon in which the step began may have ended.
        let was_saved = place.ask(|name| EndLostStep { name, id, label, keeps }).await?;
        if was_saved { Ok(()) } else { Err(error) }
    }
}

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
        self.ask(py, |name| TakeSnapshot { name, label }, shown)
    }

    /// The snapshots, oldest first: the named ones, and those from before the latest steps.
    fn snapshots<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.ask(py, |name| Snapshots { name }, shown)
    }

    /// Deletes a snapshot. Forks of it stay whole.
    fn delete_snapshot<'py>(&self, py: Python<'py>, snapshot: Label) -> Object<'py> {
        self.ask(py, |name| DropSnapshot { name, label: snapshot.0 }, none)
    }

    /// Brings back the files of a snapshot, and returns that. `undo` takes this back.
    fn restore<'py>(&self, py: Python<'py>, snapshot: Label) -> Object<'py> {
        self.ask(py, |name| Restore { name, label: snapshot.0 }, |py, it| shown(py, it.snapshot))
    }

    /// Takes back the last steps, and returns the snapshot from before them. A step is a `step`
    /// block, a merge or the like, or a burst of writes. So is this, and the next `undo` takes it back.
    #[pyo3(signature = (steps=1))]
    fn undo<'py>(&self, py: Python<'py>, steps: usize) -> Object<'py> {
        self.ask(py, |name| Undo { name, count: steps }, |py, it| shown(py, it.snapshot))
    }

    /// A context manager that makes all changes in its block one step, through whichever door.
    /// If the block raises, the whole workspace is restored to its start, so attempts that run at
    /// the same time need a fork each.
    #[pyo3(signature = (label=String::from("step")))]
    fn step(this: Bound<'_, Self>, label: String) -> Object<'_> {
        Self::scope(&this, "_begin_step", (label,))
    }

    fn _begin_step<'py>(&self, py: Python<'py>, label: String) -> Object<'py> {
        let work = async |place: Place| {
            let mut line = place.line().await?;
            let id = line.ask(BeginSavedStep { name: place.name(), label: label.clone() }).await?;
            Ok(OpenStep { place, line, id, label })
        };
        self.run(py, work, |py, step| Held::make(none(py, ())?, |keeps| step.end(keeps)))
    }

    /// What was done, oldest first, or only the latest `limit` entries; with `reads`, also which
    /// files were read.
    #[pyo3(signature = (limit=None, *, reads=false))]
    fn log<'py>(&self, py: Python<'py>, limit: Option<usize>, reads: bool) -> Object<'py> {
        let query = LogQuery { limit, reads };
        self.ask(py, |name| ReadLog { name, query, follows: false }, |py, it| shown(py, it.entries))
    }

    /// Delivers each change from now on, through whichever door, in order: to `callback`, or else
    /// to whoever iterates over the result. That needs no `await`, and ends with its `close`.
    #[pyo3(signature = (callback=None))]
    fn on_change<'py>(&self, py: Python<'py>, callback: Option<Bound<'py, PyAny>>) -> Object<'py> {
        let place = self.place()?;
        let work = pin!(async move {
            let mut line = place.line().await?;
            line.ask(Watch { name: place.name() }).await.map(|()| line)
        });
        let feed = Feed::make(py, block(py, Process::current()?, work)?.or_raise(py)?)?;
        let _pass = Pass::new(py);
        py.import("sandfs._changes")?.call_method1("Subscription", (feed, callback, self.is_async))
    }
}
