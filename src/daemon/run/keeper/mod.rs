//! The process between a client and its command. It confines the command as far as the system
//! can, and ends all that the command started when that ends, runs out of time or is given up.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod linux_mounts;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod watch;

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, ExitCode, ExitStatus},
    time::Duration,
};

use sandfs_core::{Error, ErrorKind, Result, WorkspacePath, quote};
use serde::{Deserialize, Serialize};

pub(crate) use self::watch::{Relay, end_like};
use super::{Bounds, Ending, HostPath, Job, Stage, Streams, folder::RunFolder};
use crate::daemon::{Home, cannot, frame, shown};

/// The variable that holds the plan, and the file in the run's folder that takes the report.
pub(super) const PLAN: &str = "SANDFS_RUN_PLAN";
pub(super) const REPORT: &str = "report";

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub folder: HostPath,
    pub confines: bool,
    home: HostPath,
    stage: Stage,
    bounds: Bounds,
    cwd: Option<Vec<u8>>,
    time_limit: Option<Duration>,
    umask: Option<u32>,
    /// Whether it has the client's terminal.
    is_attended: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Ended(Ending),
    /// The command was not started, because this machine cannot confine it.
    Unconfined(String),
    /// Nor was it here, because the stage is of no use.
    Unfit(String),
    Failed(Error),
}

impl Bounds {
    pub(super) fn need_confinement(&self) -> bool {
        self.at.is_some() || self.no_network || self.as_root
    }
}

impl Ending {
    pub(super) fn of(status: ExitStatus) -> Self {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Self::Signal(signal);
        }
        Self::Exit(status.code().unwrap_or(1))
    }
}

impl Plan {
    pub fn new(home: &Home, folder: &RunFolder, job: &Job, stage: Stage) -> Self {
        Self {
            folder: folder.0.clone().into(),
            confines: true,
            home: home.dir().into(),
            stage,
            bounds: job.bounds.clone(),
            cwd: job.cwd.as_ref().map(|dir| dir.as_bytes().into()),
            time_limit: job.time_limit,
            umask: job.umask,
            is_attended: matches!(job.streams, Streams::Shared),
        }
    }

    fn is_wanted(&self) -> bool {
        RunFolder(self.folder.to_path_buf()).is_wanted()
    }

    /// Runs `command` to its end, with the workspace at `root`, or until `is_wanted` says no.
    fn supervise(&self, mut command: Command, root: &Path, is_wanted: impl Fn() -> bool) -> Report {
        let enter = || -> Result<PathBuf> {
            let cwd = WorkspacePath::new(self.cwd.as_deref().unwrap_or(b"/"))?;
            let dir = cwd.under(root).and_then(|dir| std::env::set_current_dir(&dir).map(|()| dir));
            dir.map_err(|cause| cannot("start the command there")(cause).at(&cwd))
        };
        let dir = match enter() {
            Ok(dir) => dir,
            Err(error) => return Report::Failed(error),
        };
        command.env_remove(PLAN).env_remove("OLDPWD").env("PWD", dir).env("SANDFS_ROOT", root);
        Report::Ended(watch::run(&mut command, self, is_wanted).unwrap_or_else(|cause| {
            let program = quote(command.get_program().as_encoded_bytes());
            let (status, why) = match cause.kind() {
                io::ErrorKind::NotFound => (127, "there is no such program".into()),
                _ => (126, cause.to_string()),
            };
            let _ = writeln!(io::stderr(), "sandfs: cannot run {program}: {why}");
            Ending::Exit(status)
        }))
    }

    #[cfg(target_os = "macos")]
    fn confine(&self, command: Command, _: &File) -> Option<Report> {
        Some(match seatbelt::wrap(self, &command) {
            Ok(wrapped) => self.supervise(wrapped, &self.stage.files, || self.is_wanted()),
            Err(why) => Report::Unconfined(why),
        })
    }

    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    fn confine(&self, _: Command, _: &File) -> Option<Report> {
        Some(Report::Unconfined("sandfs has no means for that on this system".into()))
    }
}

impl Report {
    /// Returns the status that stands for it, should the disk have no room for it.
    fn file(&self, mut to: &File) -> u8 {
        let _ = frame::send(&mut to, self);
        if let Self::Ended(ending) = self { ending.status() as u8 } else { 125 }
    }
}

pub(crate) fn run(words: &[OsString]) -> Result<ExitCode> {
    let plan = std::env::var(PLAN).ok().and_then(|text| serde_json::from_str::<Plan>(&text).ok());
    let (plan, (program, args)) = plan
        .zip(words.split_first())
        .ok_or(Error::new(ErrorKind::Invalid, "this is for \"sandfs run\" alone"))?;
    let layers = plan.stage.lower.first().and_then(|layer| layer.parent());
    let held = [&*plan.folder].into_iter().chain(layers).map(|dir| RunFolder(dir.into()).occupy());
    let files = held
        .collect::<io::Result<Vec<_>>>()
        .and_then(|held| Ok((held, File::create(plan.folder.join(REPORT))?)));
    let (_held, report) = files.map_err(cannot(format!("use {}", shown(&plan.folder))))?;
    watch::prepare(&plan);
    let mut command = Command::new(program);
    command.args(args);
    let outcome = match plan.confines {
        _ if !plan.is_wanted() => None,
        true => plan.confine(command, &report),
        false => Some(plan.supervise(command, &plan.stage.files, || plan.is_wanted())),
    };
    Ok(ExitCode::from(outcome.map_or(125, |it| it.file(&report))))
}
