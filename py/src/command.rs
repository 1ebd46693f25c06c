//! A place in a sandbox, for `sandfs._sandbox` to start a process in.

use std::{collections::HashMap, ffi::OsString, path::PathBuf};

use pyo3::{IntoPyObjectExt, exceptions::PyValueError, prelude::*};
use sandfs::{
    api::Termination,
    client::{WorkspaceClient, uncancellable},
    exec::{Job, Outcome, Prepared, Streams},
};

use crate::{
    arguments::Data,
    call::{Object, drive},
    errors::OrRaise,
    process::{Own, Process},
    results::{Shown, make, text},
};

/// The words, the variables and the directory with which to start a process.
type Launch = (Vec<OsString>, HashMap<OsString, OsString>, Option<PathBuf>);

/// How much of each stream `run` keeps, unless it is told.
pub const MAX_OUTPUT: usize = 64 << 20;

/// As `subprocess` gives it.
fn return_code(ending: Termination) -> i32 {
    if let Termination::Signal(signal) = ending { -signal } else { ending.status() }
}

pub fn finished(
    py: Python<'_>,
    Outcome { ending, output, via, returned, notes }: Outcome,
) -> Object<'_> {
    let (stdout, stderr) = (text(py, &output[0])?, text(py, &output[1])?);
    if ending == Termination::TimedOut {
        return Err(PyErr::from_value(make(py, "TimedOut", (stdout, stderr))?));
    }
    let conflicts = returned.conflicts.show(py)?;
    make(
        py,
        "Ran",
        (return_code(ending), stdout, stderr, via.name(), conflicts, returned.refused, notes),
    )
}

/// Dropping it kills the process.
#[pyclass(frozen, module = "sandfs._native")]
pub struct Command {
    prepared: Own<Prepared>,
    client: Own<WorkspaceClient>,
    job: Job,
    sandbox: String,
    #[pyo3(get)]
    id: String,
    #[pyo3(get)]
    root: PathBuf,
    #[pyo3(get)]
    port: Option<u16>,
    #[pyo3(get)]
    via: &'static str,
    #[pyo3(get)]
    notes: Vec<String>,
}

impl Command {
    pub fn make(
        py: Python<'_>,
        prepared: Prepared,
        job: Job,
        client: WorkspaceClient,
    ) -> Object<'_> {
        let process = Process::current()?;
        let this = Self {
            sandbox: prepared.sandbox(),
            id: prepared.id(),
            root: prepared.root().into(),
            port: prepared.port(),
            via: prepared.via().name(),
            notes: prepared.notes.clone(),
            prepared: Own::new(process, prepared),
            client: Own::new(process, client),
            job,
        };
        Ok(Bound::new(py, this)?.into_any())
    }

    /// The id of its sandbox, and whether that throws changes away.
    pub fn sandbox(&self) -> (String, bool) {
        (self.sandbox.clone(), self.job.is_ephemeral)
    }

    fn take(&self) -> PyResult<(Prepared, WorkspaceClient)> {
        self.prepared
            .take()
            .zip(self.client.take())
            .ok_or_else(|| PyValueError::new_err("the command has ended"))
    }
}

#[pymethods]
impl Command {
    /// The words, the variables and the folder of the process to start.
    fn launch(&self, py: Python<'_>) -> PyResult<Launch> {
        let command = self.prepared.with(|it| it.command(&self.job));
        let command =
            command.ok_or_else(|| PyValueError::new_err("the command has ended"))?.or_raise(py)?;
        let words = [command.get_program()].into_iter().chain(command.get_args()).map(Into::into);
        let variables =
            command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        Ok((words.collect(), variables.collect(), command.get_current_dir().map(Into::into)))
    }

    /// Sends the program a signal, unless it has ended.
    fn signal(&self, py: Python<'_>, number: i32) -> PyResult<()> {
        self.prepared.with(|it| it.signal(number)).transpose().map(drop).or_raise(py)
    }

    /// Starts the process itself, and gives a `Ran`.
    fn run<'py>(
        &self,
        py: Python<'py>,
        stdin: Option<Data>,
        max_output: Option<usize>,
        is_async: bool,
    ) -> Object<'py> {
        let (prepared, client) = self.take()?;
        let streams = Streams::Gathered {
            stdin: stdin.unwrap_or_default().0,
            limit: max_output.unwrap_or(MAX_OUTPUT),
        };
        let job = Job { streams, ..self.job.clone() };
        drive(py, is_async, async move { prepared.run(&client, &job).await }, finished)
    }

    /// Takes in what was written, once the process has ended with `status`. Gives the program's
    /// return code, the conflicts, and why changes were refused.
    fn finish<'py>(&self, py: Python<'py>, status: i32, is_async: bool) -> Object<'py> {
        let (prepared, client) = self.take()?;
        let work = async move {
            let ending = prepared.ending(if status < 0 {
                Termination::Signal(-status)
            } else {
                Termination::Exit(status)
            });
            let returned = uncancellable(async move { prepared.finish(&client).await }).await;
            Ok((ending?, returned?))
        };
        drive(py, is_async, work, |py, (ending, returned)| {
            (return_code(ending), returned.conflicts.show(py)?, returned.refused)
                .into_bound_py_any(py)
        })
    }
}
