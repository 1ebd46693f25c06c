//! The method that runs real programs.

use std::{collections::HashMap, ffi::OsString};

use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyBytes, PyString},
};
use sandfs::daemon::run::{Bounds, Ending, Job, Outcome, Streams, Via, execute};

use super::Handle;
use crate::{
    arguments::{Data, HostPath, Path, Several, choice, seconds},
    call::Object,
    exit::Pass,
    place::Place,
    process::find_program,
    results::{Shown, make, text},
};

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

fn finished(
    py: Python<'_>,
    Outcome { ending, output, via, returned, notes }: Outcome,
) -> Object<'_> {
    let (stdout, stderr) = (text(py, &output[0])?, text(py, &output[1])?);
    let code = match ending {
        Ending::Exit(status) => status,
        Ending::Signal(signal) => -signal,
        Ending::TimedOut => return Err(PyErr::from_value(make(py, "TimedOut", (stdout, stderr))?)),
    };
    make(
        py,
        "Ran",
        (code, stdout, stderr, via.name(), returned.conflicts.show(py)?, returned.refused, notes),
    )
}

#[pymethods]
impl Handle {
    /// Runs a real program with the workspace as its folder. What it writes is one step, or with
    /// `ephemeral` thrown away. The other keywords are the flags of `sandfs run`; `env` adds to this
    /// process's variables, and with `None` takes one away.
    ///
    /// Past `timeout` it is ended, its changes are kept, and `sandfs.TimedOut` is raised.
    #[pyo3(signature = (command, *, stdin=None, timeout=None, cwd=None, env=None, ephemeral=false, via=None, at=None, bind=None, network=true, as_root=false))]
    #[pyo3(name = "run")]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn run_program<'py>(
        &self,
        py: Python<'py>,
        command: Bound<'py, PyAny>,
        stdin: Option<Data>,
        timeout: Option<f64>,
        cwd: Option<Path>,
        env: Option<HashMap<OsString, Option<OsString>>>,
        ephemeral: bool,
        via: Option<String>,
        at: Option<HostPath>,
        bind: Option<Several<HostPath>>,
        network: bool,
        as_root: bool,
    ) -> Object<'py> {
        find_program(py)?;
        let mut environment = HashMap::<_, _>::from_iter(
            std::env::vars_os().map(|(name, value)| (name, Some(value))),
        );
        environment.extend(self.name().map(|name| ("SANDFS_WORKSPACE".into(), Some(name.into()))));
        environment.extend(env.unwrap_or_default());
        let binds = bind.unwrap_or_default().0.into_iter().map(|it| it.0.into()).collect();
        let job = Job {
            command: words(&command)?,
            environment: Some(
                environment.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            ),
            cwd: cwd.map(|it| it.0),
            via: via
                .map(|word| choice("via", &word, &Via::ALL.map(|it| (it.name(), it))))
                .transpose()?,
            is_ephemeral: ephemeral,
            time_limit: timeout.map(seconds).transpose()?,
            bounds: Bounds { at: at.map(|it| it.0.into()), binds, no_network: !network, as_root },
            streams: Streams::Gathered { stdin: stdin.unwrap_or_default().0, limit: usize::MAX },
            ..Job::default()
        };
        let work = async move |place: Place| match &place {
            Place::Here(workspace, process) => process.local()?.run(workspace, &job).await,
            Place::Saved(saved, process) => {
                execute(&saved.home, &(&*process.pool(&saved.home), &*saved.name), &job).await
            }
        };
        self.run(py, work, finished)
    }
}
