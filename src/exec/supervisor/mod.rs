//! The supervisor, a process between a client and its command.
//!
//! It joins the sandbox, or else confines the command as far as the system can. It ends the command
//! when the time limit is reached, when it is stopped, or when the client gives up.

#[cfg(windows)]
mod command_line;
mod environment;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod linux;
mod plan;
#[cfg(target_os = "linux")]
mod renames;
mod reporter;
#[cfg(target_os = "linux")]
mod reveal;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod signal_schedule;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
#[cfg(target_os = "macos")]
mod terminal_key;

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Write},
    path::PathBuf,
    process::{Command, ExitCode, ExitStatus},
    time::{Duration, Instant},
};

use sandfs_core::{Error, ErrorKind, Result, WorkspacePath, quote};

pub(super) use self::plan::Plan;
pub(crate) use self::system::{SignalForwarder, exit_like};
use self::{reporter::Reporter, signal_schedule::SignalSchedule};
use super::{Confinement, output, records::Report};
use crate::{
    api::Termination,
    platform::{cannot, exec_folder::ExecFolder, quote_path},
};

/// The environment variable that holds the [`Plan`] as JSON.
pub(super) const PLAN: &str = "SANDFS_RUN_PLAN";
/// The file in the command's folder that takes the [`Report`].
pub(super) const REPORT: &str = "report";
/// How long a command has between TERM and KILL.
const GRACE: Duration = Duration::from_secs(2);
const KILL: i32 = 9;
const TERM: i32 = 15;

impl Termination {
    pub(super) fn of(status: ExitStatus) -> Self {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Self::Signal(signal);
        }
        Self::Exit(status.code().unwrap_or(1))
    }
}

/// Waits briefly for the last output to be recorded. A process that escaped may keep the pipe open
/// for ever.
fn await_recorder(thread: Option<std::thread::JoinHandle<()>>) {
    let Some(thread) = thread else { return };
    let began = Instant::now();
    while !thread.is_finished() && began.elapsed() < GRACE / 4 {
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl Plan {
    /// Changes to the directory in which the command starts, and returns its path.
    fn enter_cwd(&self) -> Result<PathBuf> {
        if let Some(dir) = &self.directory {
            let entered = std::env::set_current_dir(&**dir).and_then(|()| std::env::current_dir());
            return entered.map_err(cannot(format!("start the command in {}", quote_path(dir))));
        }
        let root = &*self.sandbox.root;
        let mut cwd = WorkspacePath::new(self.cwd.as_deref().unwrap_or(b"/"))?;
        // The directory may be given as a program in the sandbox printed it, with the root's path
        // in front.
        let printed = [root, &self.sandbox.usual_root]
            .map(|it| cwd.strip_prefix(&WorkspacePath::from_host(it).ok()?));
        if let Some(inside) = printed.into_iter().flatten().next()
            && !cwd.under(root).is_ok_and(|dir| dir.exists())
        {
            cwd = inside;
        }
        let dir = cwd.under(root).and_then(|dir| std::env::set_current_dir(&dir).map(|()| dir));
        dir.map_err(|cause| cannot("start the command there")(cause).at(&cwd))
    }

    /// Runs `command` until it ends, and reports that. In a lasting sandbox it then waits for the
    /// processes that the command left running. Returns the status to exit with.
    fn supervise(
        &self,
        mut command: Command,
        folder: &ExecFolder,
        reporter: &mut Reporter,
    ) -> Result<u8> {
        let dir = self.enter_cwd()?;
        #[cfg(windows)]
        {
            command = command_line::adapt(command);
        }
        command.env_remove(PLAN).env_remove("OLDPWD").env("PWD", dir);
        environment::set(self, &mut command);
        let mut recorder = None;
        if self.is_detached {
            let (reader, writer) = io::pipe().map_err(cannot("make a pipe"))?;
            command.stderr(writer.try_clone().map_err(cannot("make a pipe"))?).stdout(writer);
            let dir = folder.0.clone();
            recorder = Some(
                system::spawn_with_signals_blocked(move || output::record(reader, &dir))
                    .map_err(cannot("start a thread"))?,
            );
        }
        let program = quote(command.get_program().as_encoded_bytes()).into_owned();
        let deadline = self.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        let mut schedule = SignalSchedule {
            folder,
            host: reporter.host.take(),
            needs_client: !self.is_detached,
            deadline,
            term_sent: None,
            has_timed_out: false,
        };
        let mut child = match system::spawn(command, self) {
            Ok(child) => child,
            Err(cause) => {
                let (status, kind, why) = match cause.kind() {
                    io::ErrorKind::NotFound => {
                        (127, ErrorKind::NotFound, "there is no such program".into())
                    }
                    _ => (126, ErrorKind::Denied, cause.to_string()),
                };
                let error = Error::new(kind, format!("cannot run {program}: {why}"));
                if self.is_detached {
                    return Err(error);
                }
                let _ = writeln!(io::stderr(), "sandfs: {error}");
                return Ok(reporter.report(&Report::Ended(Termination::Exit(status))));
            }
        };
        if self.is_detached {
            reporter.release_client(0);
        }
        let status = child.wait(&mut schedule).map_err(cannot("wait for the command"))?;
        let is_given_up = schedule.needs_client && !folder.has_owner();
        let lingers = self.sandbox.is_lasting
            && schedule.term_sent.is_none()
            && !is_given_up
            && child.has_leftovers();
        if !lingers {
            child.kill_leftovers();
            await_recorder(recorder.take());
        }
        let status = reporter.report(&Report::Ended(if schedule.has_timed_out {
            Termination::TimedOut
        } else {
            Termination::of(status)
        }));
        if lingers {
            reporter.release_client(status);
            schedule.needs_client = false;
            schedule.deadline = None;
            child.await_leftovers(&mut schedule);
            await_recorder(recorder);
        }
        Ok(status)
    }

    /// Returns the folders that a command confined by rules may write to, and those that it may not
    /// read.
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    fn rule_paths(&self) -> io::Result<(Vec<PathBuf>, Vec<&std::path::Path>)> {
        let own = [self.sandbox.folder.join("tmp"), self.sandbox.caches.to_path_buf()];
        own.iter().try_for_each(std::fs::create_dir_all)?;
        let binds = self.sandbox.binds.iter().filter_map(|it| std::fs::canonicalize(it).ok());
        let writable = own
            .into_iter()
            .chain([self.sandbox.root.to_path_buf(), self.folder.to_path_buf()])
            .chain(binds);
        let hidden = [&self.sandfs_home].into_iter().chain(&self.sandbox.hidden).map(|it| &**it);
        Ok((writable.collect(), hidden.collect()))
    }

    /// Confines the command as the plan says, and supervises it.
    fn confine_and_supervise(&self, command: Command, reporter: &mut Reporter) -> Result<u8> {
        let command = match self.confinement {
            #[cfg(target_os = "linux")]
            Confinement::Namespaces => return linux::join(self, command, reporter),
            #[cfg(target_os = "linux")]
            Confinement::Rules => landlock::restrict(self).map(|()| command)?,
            #[cfg(target_os = "macos")]
            Confinement::Rules => {
                seatbelt::wrap(self, &command).map_err(cannot("confine the command"))?
            }
            _ if self.no_network => {
                return Err(Error::new(
                    ErrorKind::Invalid,
                    "cannot keep the command off the network",
                ));
            }
            _ => command,
        };
        self.supervise(command, &ExecFolder(self.folder.to_path_buf()), reporter)
    }
}

/// Runs `sandfs daemon supervise`.
pub(crate) fn run(words: &[OsString]) -> Result<ExitCode> {
    let plan = std::env::var(PLAN).ok().and_then(|text| serde_json::from_str::<Plan>(&text).ok());
    let (plan, (program, args)) = plan
        .zip(words.split_first())
        .ok_or(Error::new(ErrorKind::Invalid, "this is for \"sandfs run\" alone"))?;
    let folder = ExecFolder(plan.folder.to_path_buf());
    let notifier = system::prepare(&plan).map_err(cannot("start the command"))?;
    let open = || {
        let locks =
            [folder.lock_busy()?, ExecFolder(plan.sandbox.folder.to_path_buf()).lock_busy()?];
        Ok((locks, File::create(folder.path(REPORT))?))
    };
    let (locks, file) =
        open().map_err(cannot::<io::Error>(format!("use {}", quote_path(&folder.0))))?;
    let sandbox_folder = ExecFolder(plan.sandbox.folder.to_path_buf());
    let host =
        if plan.sandbox.outlives_host { None } else { sandbox_folder.open_owner_lock().ok() };
    let mut reporter = Reporter { file, host, notifier };
    let mut command = Command::new(program);
    command.args(args);
    let outcome = match folder.has_owner() && !folder.is_stopping() {
        true => plan.confine_and_supervise(command, &mut reporter),
        false => Err(Error::new(ErrorKind::Stale, "the sandbox has been stopped")),
    };
    let status = outcome.unwrap_or_else(|error| reporter.report(&Report::Failed(error)));
    drop(locks);
    reporter.release_client(status);
    Ok(ExitCode::from(status))
}
