//! The methods that run real programs, and the sandboxes that those run in.

use std::{collections::HashMap, ffi::OsString};

use pyo3::{
    IntoPyObjectExt,
    exceptions::PyTypeError,
    prelude::*,
    types::{PyBytes, PyString},
};
use sandfs::{
    api::{Isolation, ListSandboxes, Purpose, ReadOutput, Start, StopProcess, StopSandboxes, Via},
    exec::{Job, Streams, bind_path},
};

use super::Handle;
use crate::{
    arguments::{Data, HostPath, Path, Several, choice, seconds},
    call::Object,
    command::{Command, MAX_OUTPUT, finished},
    errors::OrRaise,
    exit::Pass,
    process::find_program,
    results::{make, text},
};
use sandfs::client::WorkspaceClient;

type Variables = HashMap<OsString, Option<OsString>>;

fn words(command: &Bound<'_, PyAny>) -> PyResult<Vec<OsString>> {
    if command.is_instance_of::<PyString>() || command.is_instance_of::<PyBytes>() {
        return Err(PyTypeError::new_err(
            "command is a list of words; for a script, give [\"sh\", \"-c\", script]",
        ));
    }
    let _pass = Pass::new(command.py());
    let os = command.py().import("os")?;
    command.try_iter()?.map(|word| os.call_method1("fsdecode", (word?,))?.extract()).collect()
}

/// An absolute path of this machine that a command may write to.
struct Bind(OsString);

impl<'py> FromPyObject<'_, 'py> for Bind {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = value.py();
        let _pass = Pass::new(value.py());
        let given: OsString = py.import("os")?.call_method1("fsdecode", (value,))?.extract()?;
        bind_path(given.as_ref()).map(Self).or_raise(py)
    }
}

/// The keywords that say which sandbox is wanted.
struct Confines {
    via: Option<String>,
    at: Option<HostPath>,
    bind: Option<Several<Bind>>,
    network: bool,
    as_root: bool,
}

impl Default for Confines {
    fn default() -> Self {
        Self { via: None, at: None, bind: None, network: true, as_root: false }
    }
}

/// The keywords that describe one command.
#[derive(Default)]
struct Program<'py> {
    command: Option<Bound<'py, PyAny>>,
    timeout: Option<f64>,
    cwd: Option<Path>,
    env: Option<Variables>,
}

impl Handle {
    fn job(&self, py: Python<'_>, program: Program<'_>, confines: Confines) -> PyResult<Job> {
        find_program(py)?;
        let mut environment =
            Variables::from_iter(std::env::vars_os().map(|(name, value)| (name, Some(value))));
        environment.extend(self.name().map(|name| ("SANDFS_WORKSPACE".into(), Some(name.into()))));
        environment.extend(program.env.unwrap_or_default());
        let Confines { via, at, bind, network, as_root } = confines;
        let binds = bind.unwrap_or_default().0.into_iter().map(|it| it.0).collect();
        Ok(Job {
            command: program.command.as_ref().map(words).transpose()?.unwrap_or_default(),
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

    /// Gets a sandbox for `job`, and gives a [`Command`].
    fn prepare<'py>(&self, py: Python<'py>, job: Job, start: Start) -> Object<'py> {
        let work = async move |client: WorkspaceClient| {
            Ok((client.prepare(&job, start).await?, job, client))
        };
        self.run(py, work, |py, (prepared, job, client)| Command::make(py, prepared, job, client))
    }
}

#[pymethods]
impl Handle {
    /// Runs a real program with the workspace as its folder, in its sandbox if it has one. What the
    /// program writes is one step, or with `ephemeral` thrown away. The other keywords are the
    /// flags of `sandfs run`; `env` adds to this process's variables, and with `None` takes one
    /// away.
    ///
    /// Of each stream at most `max_output` bytes are kept, half of them from its end. Past
    /// `timeout` the program is ended, its changes are kept, and `sandfs.TimedOut` is raised.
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
        bind: Option<Several<Bind>>,
        network: bool,
        as_root: bool,
        max_output: Option<usize>,
    ) -> Object<'py> {
        let program = Program { command: Some(command), timeout, cwd, env };
        let job = Job {
            is_ephemeral: ephemeral,
            streams: Streams::Gathered {
                stdin: stdin.unwrap_or_default().0,
                limit: max_output.unwrap_or(MAX_OUTPUT),
            },
            ..self.job(py, program, Confines { via, at, bind, network, as_root })?
        };
        let work = async move |client: WorkspaceClient| {
            client.prepare(&job, Start::default()).await?.run(&client, &job).await
        };
        self.run(py, work, finished)
    }

    /// A context manager that gives a sandbox, for commands that share their `/tmp` and their
    /// processes. It ends with the block, or else with this process. One that was started before is
    /// joined, and stays.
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
        let _pass = Pass::new(this.py());
        let class = if this.get().is_async { "AsyncSandbox" } else { "Sandbox" };
        let options = (ephemeral, via, at, bind, network, as_root);
        py.import("sandfs._sandbox")?
            .call_method1(class, (this.getattr("_hold")?, this.getattr("_join")?, options))
    }

    #[allow(clippy::too_many_arguments, reason = "they are the keywords of `sandbox`")]
    fn _hold<'py>(
        &self,
        py: Python<'py>,
        ephemeral: bool,
        via: Option<String>,
        at: Option<HostPath>,
        bind: Option<Several<Bind>>,
        network: bool,
        as_root: bool,
    ) -> Object<'py> {
        let job = self.job(py, Program::default(), Confines { via, at, bind, network, as_root })?;
        self.prepare(
            py,
            Job { is_ephemeral: ephemeral, ..job },
            Start { purpose: Purpose::Hold, ..Start::default() },
        )
    }

    fn _join<'py>(
        &self,
        py: Python<'py>,
        held: Bound<'py, Command>,
        command: Bound<'py, PyAny>,
        timeout: Option<f64>,
        cwd: Option<Path>,
        env: Option<Variables>,
    ) -> Object<'py> {
        let job = self.job(
            py,
            Program { command: Some(command), timeout, cwd, env },
            Confines::default(),
        )?;
        let (sandbox, is_ephemeral) = held.get().sandbox();
        self.prepare(
            py,
            Job { is_ephemeral, ..job },
            Start { sandbox: Some(sandbox), ..Start::default() },
        )
    }

    /// Starts a sandbox that lasts until `stop`, as `sandfs start` does, and returns its first
    /// port. That of a workspace in this process ends with the workspace.
    #[pyo3(signature = (*, via=None, at=None, bind=None, network=true, as_root=false))]
    fn start<'py>(
        &self,
        py: Python<'py>,
        via: Option<String>,
        at: Option<HostPath>,
        bind: Option<Several<Bind>>,
        network: bool,
        as_root: bool,
    ) -> Object<'py> {
        let job = self.job(py, Program::default(), Confines { via, at, bind, network, as_root })?;
        let start = Start { purpose: Purpose::Start, ..Start::default() };
        let work =
            async move |client: WorkspaceClient| Ok(client.prepare(&job, start).await?.port());
        self.run(py, work, |py, port| port.into_bound_py_any(py))
    }

    /// Starts a program that goes on by itself, as `sandfs run --detach` does, and returns its id.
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
            Program { command: Some(command), timeout, cwd, env },
            Confines::default(),
        )?;
        let start = Start { purpose: Purpose::Detached, ..Start::default() };
        let work = async move |client: WorkspaceClient| {
            client.prepare(&job, start).await?.detach(&job).await
        };
        self.run(py, work, |py, id| id.into_bound_py_any(py))
    }

    /// Ends the command with this id, or with none the workspace's sandboxes. It returns why a
    /// policy refused each change that went with them. With `discard`, what was not taken in yet is
    /// given up.
    #[pyo3(signature = (id=None, *, discard=false))]
    fn stop<'py>(&self, py: Python<'py>, id: Option<String>, discard: bool) -> Object<'py> {
        let work = async move |client: WorkspaceClient| match id {
            Some(id) => client.request(|name| StopProcess { name: Some(name), id }).await,
            None => client.request(|name| StopSandboxes { name, discards: discard }).await,
        };
        self.run(py, work, |py, stopped| stopped.refused.into_bound_py_any(py))
    }

    /// The commands in the workspace's sandboxes: those that run, and the detached ones that have
    /// ended.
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
                    make(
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

    /// What a detached command has printed, from the byte `offset` on.
    #[pyo3(signature = (id, *, offset=0))]
    fn output<'py>(&self, py: Python<'py>, id: String, offset: u64) -> Object<'py> {
        self.request(
            py,
            |name| ReadOutput { name: Some(name), id, offset },
            |py, it| {
                make(py, "Output", (text(py, &it.bytes)?, it.skipped, it.next, it.state.status()))
            },
        )
    }
}
