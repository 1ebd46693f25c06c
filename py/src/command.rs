//! A command that is prepared in a sandbox, and whose process `sandfs._sandbox` can start.

use std::{collections::HashMap, ffi::OsString, path::PathBuf};

use pyo3::{IntoPyObjectExt, exceptions::PyValueError, prelude::*};
use sandfs::{
    api::Termination,
    client::{WorkspaceClient, uncancellable},
    exec::{Job, Outcome, Prepared, Streams},
};

use crate::{
    arguments::Data,
    call::{Object, dispatch},
    errors::OrRaise,
    process::{Process, ProcessLocal},
    results::{ToPython, construct, text},
};

/// The arguments, the environment and the working directory with which to start a process.
type SpawnArguments = (Vec<OsString>, HashMap<OsString, OsString>, Option<PathBuf>);

/// How many bytes of each output stream `run` keeps by default.
pub const MAX_OUTPUT: usize = 64 << 20;

/// Returns the return code as `subprocess` gives it, which is negative for a signal.
fn return_code(ending: Termination) -> i32 {
    if let Termination::Signal(signal) = ending { -signal } else { ending.status() }
}

/// Converts a command's outcome to a `sandfs.Ran`, or raises `sandfs.TimedOut`.
pub fn outcome_to_python(
    py: Python<'_>,
    Outcome { ending, output, via, returned, notes }: Outcome,
) -> Object<'_> {
    let stdout = text(py, &output[0])?;
    let stderr = text(py, &output[1])?;
    if ending == Termination::TimedOut {
        return Err(PyErr::from_value(construct(py, "TimedOut", (stdout, stderr))?));
    }
    let conflicts = returned.conflicts.to_python(py)?;
    construct(
        py,
        "Ran",
        (return_code(ending), stdout, stderr, via.name(), conflicts, returned.refused, notes),
    )
}

/// A prepared command in a sandbox. Dropping it kills the process.
#[pyclass(frozen, module = "sandfs._native")]
pub struct Command {
    prepared: ProcessLocal<Prepared>,
    client: ProcessLocal<WorkspaceClient>,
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
    #[pyo3(get)]
    is_confined: bool,
}

impl Command {
    pub fn new_object(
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
            is_confined: prepared.is_confined(),
            notes: prepared.notes.clone(),
            prepared: ProcessLocal::new(process, prepared),
            client: ProcessLocal::new(process, client),
            job,
        };
        Ok(Bound::new(py, this)?.into_any())
    }

    /// Returns the id of the command's sandbox, and whether that sandbox discards its changes.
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
    /// Returns the arguments, the environment and the working directory of the process to start.
    fn launch(&self, py: Python<'_>) -> PyResult<SpawnArguments> {
        let command = self.prepared.with(|it| it.command(&self.job));
        let command =
            command.ok_or_else(|| PyValueError::new_err("the command has ended"))?.or_raise(py)?;
        let arguments =
            [command.get_program()].into_iter().chain(command.get_args()).map(Into::into);
        let variables =
            command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        Ok((arguments.collect(), variables.collect(), command.get_current_dir().map(Into::into)))
    }

    /// Sends the program a signal, unless it has ended.
    fn signal(&self, py: Python<'_>, number: i32) -> PyResult<()> {
        self.prepared.with(|it| it.signal(number)).transpose().map(drop).or_raise(py)
    }

    /// Starts the process, waits for it, and returns a `Ran`. `directory` is where it starts, as
    /// the sandbox's programs see that.
    #[pyo3(signature = (stdin, max_output, is_async, directory=None))]
    fn run<'py>(
        &self,
        py: Python<'py>,
        stdin: Option<Data>,
        max_output: Option<usize>,
        is_async: bool,
        directory: Option<PathBuf>,
    ) -> Object<'py> {
        let (mut prepared, client) = self.take()?;
        if let Some(directory) = directory {
            prepared.start_in(&directory);
        }
        let streams = Streams::Gathered {
            stdin: stdin.unwrap_or_default().0,
            limit: max_output.unwrap_or(MAX_OUTPUT),
        };
        let job = Job { streams, ..self.job.clone() };
        dispatch(py, is_async, async move { prepared.run(&client, &job).await }, outcome_to_python)
    }

    /// Imports the command's changes, after its process has ended with `status`. Returns the
    /// program's return code, the conflicts, and the reasons for refused changes.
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
        dispatch(py, is_async, work, |py, (ending, returned)| {
            (return_code(ending), returned.conflicts.to_python(py)?, returned.refused)
                .into_bound_py_any(py)
        })
    }
}
