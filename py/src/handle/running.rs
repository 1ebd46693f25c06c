//! The methods that run real programs and manage their sandboxes.

use std::{collections::HashMap, ffi::OsString};

use pyo3::{
    IntoPyObjectExt,
    exceptions::PyTypeError,
    prelude::*,
    types::{PyBytes, PyString},
};
use sandfs::{
    api::{Isolation, ListSandboxes, Purpose, ReadOutput, Start, StopProcess, StopSandboxes, Via},
    client::WorkspaceClient,
    exec::{Job, Streams, bind_path},
};

use super::Handle;
use crate::{
    arguments::{Data, HostPath, OneOrMany, Path, choice, seconds},
    call::Object,
    command::{Command, MAX_OUTPUT, outcome_to_python},
    errors::OrRaise,
    exit::ExitGuard,
    process::find_program,
    results::{construct, text},
};

/// Environment variables to set, or with `None` to remove.
type Variables = HashMap<OsString, Option<OsString>>;

/// Converts a `command` argument, which is a list of strings or paths.
fn command_arguments(command: &Bound<'_, PyAny>) -> PyResult<Vec<OsString>> {
    if command.is_instance_of::<PyString>() || command.is_instance_of::<PyBytes>() {
        return Err(PyTypeError::new_err(
            "command is a list of words; for a script, give [\"sh\", \"-c\", script]",
        ));
    }
    let _exit_guard = ExitGuard::new(command.py());
    let os = command.py().import("os")?;
    command.try_iter()?.map(|word| os.call_method1("fsdecode", (word?,))?.extract()).collect()
}

/// An absolute host path that a command may write to.
struct Bind(OsString);

impl<'py> FromPyObject<'_, 'py> for Bind {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = value.py();
        let _exit_guard = ExitGuard::new(value.py());
        let given: OsString = py.import("os")?.call_method1("fsdecode", (value,))?.extract()?;
        bind_path(given.as_ref()).map(Self).or_raise(py)
    }
}

/// The keywords that configure a sandbox.
struct SandboxKeywords {
    via: Option<String>,
    at: Option<HostPath>,
    bind: Option<OneOrMany<Bind>>,
    network: bool,
    as_root: bool,
}

impl Default for SandboxKeywords {
    fn default() -> Self {
        Self { via: None, at: None, bind: None, network: true, as_root: false }
    }
}

/// The keywords that describe one command.
#[derive(Default)]
struct CommandKeywords<'py> {
    command: Option<Bound<'py, PyAny>>,
    timeout: Option<f64>,
    cwd: Option<Path>,
    env: Option<Variables>,
}

impl Handle {
    fn job(
        &self,
        py: Python<'_>,
        program: CommandKeywords<'_>,
        sandbox: SandboxKeywords,
    ) -> PyResult<Job> {
        find_program(py)?;
        let mut environment =
            Variables::from_iter(std::env::vars_os().map(|(name, value)| (name, Some(value))));
        environment.extend(self.name().map(|name| ("SANDFS_WORKSPACE".into(), Some(name.into()))));
        environment.extend(program.env.unwrap_or_default());
        let SandboxKeywords { via, at, bind, network, as_root } = sandbox;
        let binds = bind.unwrap_or_default().0.into_iter().map(|it| it.0).collect();
        Ok(Job {
            command: program
                .command
                .as_ref()
                .map(command_arguments)
                .transpose()?
                .unwrap_or_default(),
            environment: Some(
                environment.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            ),
            cwd: program.cwd.map(|it| it.0),
            via: via
                .map(|word| choice("via", &word, &Via::ALL.map(|it| (it.name(), it))))
                .transpose()?,
            time_limit: program.timeout.map(seconds).transpose()?,
            bounds: Isolation {
                at: at.map(|it| it.0.into()),
                binds,
                no_network: !network,
                as_root,
            },
            streams: Streams::Gathered { stdin: <_>::default(), limit: MAX_OUTPUT },
            ..Job::default()
        })
    }

    /// Finds or creates a sandbox for `job`, and returns a [`Command`] in it.
    fn prepare<'py>(&self, py: Python<'py>, job: Job, start: Start) -> Object<'py> {
        let work = async move |client: WorkspaceClient| {
            Ok((client.prepare(&job, start).await?, job, client))
        };
        self.run(py, work, |py, (prepared, job, client)| {
            Command::new_object(py, prepared, job, client)
        })
    }
}

#[pymethods]
impl Handle {
    /// Runs a real program with the workspace as its folder, in the workspace's sandbox if it has
    /// one. The program's writes are one step, or with `ephemeral` are discarded. `env` adds to
    /// this process's environment, and a value of `None` removes a variable. The other keywords are
    /// the flags of `sandfs run`.
    ///
    /// At most `max_output` bytes of each stream are kept, half from its start and half from its
    /// end. After `timeout` seconds the program is stopped, its changes are kept, and
    /// `sandfs.TimedOut` is raised.
    #[pyo3(signature = (command, *, stdin=None, timeout=None, cwd=None, env=None, ephemeral=false, via=None, at=None, bind=None, network=true, as_root=false, max_output=None))]
    #[pyo3(name = "run")]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn run_program<'py>(
        &self,
        py: Python<'py>,
        command: Bound<'py, PyAny>,
        stdin: Option<Data>,
        timeout: Option<f64>,
        cwd: Option<Path>,
        env: Option<Variables>,
        ephemeral: bool,
        via: Option<String>,
        at: Option<HostPath>,
        bind: Option<OneOrMany<Bind>>,
        network: bool,
        as_root: bool,
        max_output: Option<usize>,
    ) -> Object<'py> {
        let program = CommandKeywords { command: Some(command), timeout, cwd, env };
        let job = Job {
            is_ephemeral: ephemeral,
            streams: Streams::Gathered {
                stdin: stdin.unwrap_or_default().0,
                limit: max_output.unwrap_or(MAX_OUTPUT),
            },
            ..self.job(py, program, SandboxKeywords { via, at, bind, network, as_root })?
        };
        let work = async move |client: WorkspaceClient| {
            client.prepare(&job, Start::default()).await?.run(&client, &job).await
        };
        self.run(py, work, outcome_to_python)
    }

    /// Returns a context manager for a sandbox, in which commands share `/tmp` and their processes.
    /// The sandbox ends with the block, or at the latest with this process. A sandbox that was
    /// started earlier is joined instead, and keeps running.
    #[pyo3(signature = (*, ephemeral=false, via=None, at=None, bind=None, network=true, as_root=false))]
    fn sandbox<'py>(
        this: Bound<'py, Self>,
        ephemeral: bool,
        via: Option<Bound<'py, PyAny>>,
        at: Option<Bound<'py, PyAny>>,
        bind: Option<Bound<'py, PyAny>>,
        network: bool,
        as_root: bool,
    ) -> Object<'py> {
        let py = this.py();
        let _exit_guard = ExitGuard::new(this.py());
        let class = if this.get().is_async { "AsyncSandbox" } else { "Sandbox" };
        let options = (ephemeral, via, at, bind, network, as_root);
        py.import("sandfs._sandbox")?
            .call_method1(class, (this.getattr("_hold")?, this.getattr("_join")?, options))
    }

    /// Opens the sandbox of a `with` block, which lasts until the returned command is finished.
    #[allow(clippy::too_many_arguments, reason = "they are the keywords of `sandbox`")]
    fn _hold<'py>(
        &self,
        py: Python<'py>,
        ephemeral: bool,
        via: Option<String>,
        at: Option<HostPath>,
        bind: Option<OneOrMany<Bind>>,
        network: bool,
        as_root: bool,
    ) -> Object<'py> {
        let job = self.job(
            py,
            CommandKeywords::default(),
            SandboxKeywords { via, at, bind, network, as_root },
        )?;
        self.prepare(
            py,
            Job { is_ephemeral: ephemeral, ..job },
            Start { purpose: Purpose::Hold, ..Start::default() },
        )
    }

    /// Prepares a command in the sandbox that `_hold` opened. The audit log shows the words of
    /// `label` in place of the command's own.
    #[pyo3(signature = (held, command, timeout, cwd, env, label=None, is_file_call=false))]
    #[allow(clippy::too_many_arguments, reason = "they are the keywords of `run`")]
    fn _join<'py>(
        &self,
        py: Python<'py>,
        held: Bound<'py, Command>,
        command: Bound<'py, PyAny>,
        timeout: Option<f64>,
        cwd: Option<Path>,
        env: Option<Variables>,
        label: Option<Vec<OsString>>,
        is_file_call: bool,
    ) -> Object<'py> {
        let job = self.job(
            py,
            CommandKeywords { command: Some(command), timeout, cwd, env },
            SandboxKeywords::default(),
        )?;
        let purpose = if is_file_call { Purpose::FileCall } else { Purpose::Command };
        let (sandbox, is_ephemeral) = held.get().sandbox();
        self.prepare(
            py,
            Job { is_ephemeral, ..job },
            Start { purpose, sandbox: Some(sandbox), label, ..Start::default() },
        )
    }

    /// Starts a sandbox that lasts until `stop`, as `sandfs start` does, and returns its first
    /// port. For a workspace in this process, the sandbox also ends with the workspace.
    #[pyo3(signature = (*, via=None, at=None, bind=None, network=true, as_root=false))]
    fn start<'py>(
        &self,
        py: Python<'py>,
        via: Option<String>,
        at: Option<HostPath>,
        bind: Option<OneOrMany<Bind>>,
        network: bool,
        as_root: bool,
    ) -> Object<'py> {
        let job = self.job(
            py,
            CommandKeywords::default(),
            SandboxKeywords { via, at, bind, network, as_root },
        )?;
        let start = Start { purpose: Purpose::Start, ..Start::default() };
        let work =
            async move |client: WorkspaceClient| Ok(client.prepare(&job, start).await?.port());
        self.run(py, work, |py, port| port.into_bound_py_any(py))
    }

    /// Starts a program in the background, as `sandfs run --detach` does, and returns its id.
    #[pyo3(signature = (command, *, timeout=None, cwd=None, env=None))]
    fn detach<'py>(
        &self,
        py: Python<'py>,
        command: Bound<'py, PyAny>,
        timeout: Option<f64>,
        cwd: Option<Path>,
        env: Option<Variables>,
    ) -> Object<'py> {
        let job = self.job(
            py,
            CommandKeywords { command: Some(command), timeout, cwd, env },
            SandboxKeywords::default(),
        )?;
        let start = Start { purpose: Purpose::Detached, ..Start::default() };
        let work = async move |client: WorkspaceClient| {
            client.prepare(&job, start).await?.detach(&job).await
        };
        self.run(py, work, |py, id| id.into_bound_py_any(py))
    }

    /// Stops the command with this id, or without an id all of the workspace's sandboxes. Returns
    /// the reason for each of their changes that a policy refused. With `discard`, changes that are
    /// not yet saved in the workspace are lost.
    #[pyo3(signature = (id=None, *, discard=false))]
    fn stop<'py>(&self, py: Python<'py>, id: Option<String>, discard: bool) -> Object<'py> {
        let work = async move |client: WorkspaceClient| match id {
            Some(id) => client.request(|name| StopProcess { name: Some(name), id }).await,
            None => client.request(|name| StopSandboxes { name, discards: discard }).await,
        };
        self.run(py, work, |py, stopped| stopped.refused.into_bound_py_any(py))
    }

    /// Returns the commands in the workspace's sandboxes: the running ones, and the detached ones
    /// that have ended.
    fn processes<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.request(
            py,
            |name| ListSandboxes { name: Some(name) },
            |py, sandboxes| {
                let all = sandboxes
                    .iter()
                    .flat_map(|sandbox| sandbox.processes.iter().map(|it| (it, sandbox.port)));
                let all = all.map(|(it, port)| {
                    let started = it.started.0 as f64 / 1e9;
                    construct(
                        py,
                        "ProcessInfo",
                        (
                            &it.id,
                            &it.command,
                            it.state.name(),
                            it.state.status(),
                            started,
                            it.is_detached,
                            port,
                        ),
                    )
                });
                all.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
            },
        )
    }

    /// Returns what a detached command has printed, from the byte `offset` on.
    #[pyo3(signature = (id, *, offset=0))]
    fn output<'py>(&self, py: Python<'py>, id: String, offset: u64) -> Object<'py> {
        self.request(
            py,
            |name| ReadOutput { name: Some(name), id, offset },
            |py, it| {
                construct(
                    py,
                    "Output",
                    (text(py, &it.bytes)?, it.skipped, it.next, it.state.status()),
                )
            },
        )
    }
}
