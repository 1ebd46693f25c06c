//! The process between a client and its command. It joins the sandbox, or confines the command as
//! far as the system can. It ends the command when that runs out of time, is stopped or is given
//! up.

#[cfg(windows)]
mod command_line;
mod environment;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod renames;
#[cfg(target_os = "linux")]
mod reveal;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
#[cfg(target_os = "macos")]
mod terminal_key;

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    process::{Command, ExitCode, ExitStatus},
    time::{Duration, Instant},
};

use sandfs_core::{Error, ErrorKind, Result, WorkspacePath, quote};
use serde::{Deserialize, Serialize};

use self::system::Announcer;
pub(crate) use self::system::{Relay, end_like};
use super::{
    Confinement, Job, Streams, output, records::Report, sandbox::TOOLS, tool_state::has_files,
};
use crate::{
    api::{HostPath, Isolation, ReadySandbox, Termination},
    platform::{Home, cannot, frame, run_folder::RunFolder, shown},
};

/// The variable that holds the plan, and the file in the command's folder that takes the report.
pub(super) const PLAN: &str = "SANDFS_RUN_PLAN";
pub(super) const REPORT: &str = "report";
/// How long a command has to end after it was asked to.
const GRACE: Duration = Duration::from_secs(2);
const KILL: i32 = 9;
const TERM: i32 = 15;

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub stage: ReadySandbox,
    pub confinement: Confinement,
    folder: HostPath,
    sandfs_home: HostPath,
    no_network: bool,
    cwd: Option<Vec<u8>>,
    time_limit: Option<Duration>,
    umask: Option<u32>,
    /// Whether it has the client's terminal.
    is_attended: bool,
    is_detached: bool,
}

impl Isolation {
    /// Whether these bounds need Linux namespaces. macOS can block the network without namespaces.
    pub(super) fn need_namespaces(&self) -> bool {
        self.at.is_some() || self.as_root || (self.no_network && !cfg!(target_os = "macos"))
    }
}

impl Termination {
    pub(super) fn of(status: ExitStatus) -> Self {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Self::Signal(signal);
        }
        Self::Exit(status.code().unwrap_or(1))
    }
}

/// Fails if the system has no rules to confine a process with.
fn probe_rules() -> Result<(), String> {
    #[cfg(target_os = "linux")]
    return landlock::probe();
    #[cfg(target_os = "macos")]
    return seatbelt::probe();
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    Err("sandfs has no means for that on this system".into())
}

/// Decides which signal a command is due, from its time limit and what its folder asks.
struct Orders<'a> {
    folder: &'a RunFolder,
    /// A file that the host keeps locked, if the command must end with the host.
    host: Option<File>,
    /// Whether it must end when its client has gone.
    needs_client: bool,
    deadline: Option<Instant>,
    asked_to_end: Option<Instant>,
    is_late: bool,
}

impl Orders<'_> {
    /// A signal to send now, with whether it is for all that the command started too.
    fn next(&mut self) -> Option<(i32, bool)> {
        if self.asked_to_end.is_some_and(|it| it.elapsed() > GRACE)
            || self.host.as_ref().is_some_and(|lock| lock.try_lock_shared().is_ok())
            || (self.needs_client && !self.folder.is_wanted())
        {
            return Some((KILL, true));
        }
        if self.asked_to_end.is_none() {
            self.is_late = self.deadline.is_some_and(|it| it < Instant::now());
            if self.is_late || self.folder.is_stopping() {
                self.asked_to_end = Some(Instant::now());
                return Some((TERM, true));
            }
        }
        let number = self.folder.take_signal()?;
        if number == KILL {
            self.asked_to_end = Instant::now().checked_sub(GRACE);
        }
        Some((number, number == KILL))
    }
}

/// Waits for the last output, but not for a process that got away and keeps the pipe open.
fn await_recorder(thread: Option<std::thread::JoinHandle<()>>) {
    let Some(thread) = thread else { return };
    let began = Instant::now();
    while !thread.is_finished() && began.elapsed() < GRACE / 4 {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The open files by which a supervisor tells how its command ended.
struct Reporter {
    file: File,
    /// See [`Orders::host`].
    host: Option<File>,
    /// Set where the client must go on while the supervisor stays.
    announcer: Option<Announcer>,
}

impl Reporter {
    /// Files the report. Returns the status that stands for it, should the disk have no room for
    /// it.
    fn file(&mut self, report: &Report) -> u8 {
        let _ = frame::send(&mut self.file, report);
        if let Report::Ended(ending) = report { ending.status() as u8 } else { 125 }
    }

    fn release_client(&mut self, status: u8) {
        if let Some(announcer) = self.announcer.take() {
            announcer.announce(status);
        }
    }
}

impl Plan {
    pub fn new(
        home: &Home,
        folder: &RunFolder,
        job: &Job,
        stage: ReadySandbox,
        is_detached: bool,
    ) -> Self {
        let confinement = match &stage.init {
            Ok(_) => Confinement::Namespaces,
            Err(no_namespaces) => match probe_rules() {
                Ok(()) => Confinement::Rules,
                Err(why) if cfg!(target_os = "linux") => {
                    Confinement::None(format!("{why}, and {no_namespaces}"))
                }
                Err(why) => Confinement::None(why),
            },
        };
        Self {
            stage,
            confinement,
            folder: folder.0.clone().into(),
            sandfs_home: home.dir().into(),
            no_network: job.bounds.no_network,
            cwd: job.cwd.as_ref().map(|dir| dir.as_bytes().into()),
            time_limit: job.time_limit,
            umask: job.umask,
            is_attended: matches!(job.streams, Streams::Shared) && !is_detached,
            is_detached,
        }
    }

    /// A note for files that the command put in the home directory, where the user may look for
    /// them.
    pub fn stray_files(&self) -> Option<String> {
        let home = self.stage.init.as_ref().ok()?.private_home.as_ref()?;
        let upper = self.stage.folder.join(TOOLS).join(home.strip_prefix("/").ok()?);
        let began = self.folder.join("command").metadata().and_then(|it| it.modified()).ok()?;
        let is_stray = |it: &fs::DirEntry| {
            let name = it.file_name();
            let is_new = it.metadata().and_then(|it| it.modified()).is_ok_and(|time| time >= began);
            is_new
                && !name.as_encoded_bytes().starts_with(b".")
                && name != "go"
                && has_files(&it.path())
        };
        let first = fs::read_dir(upper).ok()?.flatten().find(is_stray)?;
        let path = shown(&home.join(first.file_name()));
        Some(format!(
            "{path} was written in the sandbox only; add --bind to write to the real home directory"
        ))
    }

    /// Makes the directory that the command starts in this process's own.
    fn enter(&self) -> Result<PathBuf> {
        let root = &*self.stage.root;
        let mut cwd = WorkspacePath::new(self.cwd.as_deref().unwrap_or(b"/"))?;
        // A program may have printed the path.
        let printed = [root, &self.stage.usual_root]
            .map(|it| cwd.strip_prefix(&WorkspacePath::from_host(it).ok()?));
        if let Some(inside) = printed.into_iter().flatten().next()
            && !cwd.under(root).is_ok_and(|dir| dir.exists())
        {
            cwd = inside;
        }
        let dir = cwd.under(root).and_then(|dir| std::env::set_current_dir(&dir).map(|()| dir));
        dir.map_err(|cause| cannot("start the command there")(cause).at(&cwd))
    }

    /// Runs `command` to its end, and reports. In a lasting sandbox it then waits for what the
    /// command has left running. Returns the status to exit with.
    fn supervise(
        &self,
        mut command: Command,
        folder: &RunFolder,
        reporter: &mut Reporter,
    ) -> Result<u8> {
        let dir = self.enter()?;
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
                system::spawn_quiet(move || output::record(reader, &dir))
                    .map_err(cannot("start a thread"))?,
            );
        }
        let program = quote(command.get_program().as_encoded_bytes()).into_owned();
        let deadline = self.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        let mut orders = Orders {
            folder,
            host: reporter.host.take(),
            needs_client: !self.is_detached,
            deadline,
            asked_to_end: None,
            is_late: false,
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
                return Ok(reporter.file(&Report::Ended(Termination::Exit(status))));
            }
        };
        if self.is_detached {
            reporter.release_client(0);
        }
        let status = child.wait(&mut orders).map_err(cannot("wait for the command"))?;
        let is_given_up = orders.needs_client && !folder.is_wanted();
        let lingers = self.stage.is_lasting
            && orders.asked_to_end.is_none()
            && !is_given_up
            && child.has_leftovers();
        if !lingers {
            child.kill_leftovers();
            await_recorder(recorder.take());
        }
        let status = reporter.file(&Report::Ended(if orders.is_late {
            Termination::TimedOut
        } else {
            Termination::of(status)
        }));
        if lingers {
            reporter.release_client(status);
            orders.needs_client = false;
            orders.deadline = None;
            child.await_leftovers(&mut orders);
            await_recorder(recorder);
        }
        Ok(status)
    }

    /// The folders that a command confined by rules may write to, and those that it may not read.
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    fn rule_paths(&self) -> io::Result<(Vec<PathBuf>, Vec<&std::path::Path>)> {
        let own = [self.stage.folder.join("tmp"), self.stage.caches.to_path_buf()];
        own.iter().try_for_each(fs::create_dir_all)?;
        let binds = self.stage.binds.iter().filter_map(|it| fs::canonicalize(it).ok());
        let writable = own
            .into_iter()
            .chain([self.stage.root.to_path_buf(), self.folder.to_path_buf()])
            .chain(binds);
        let hidden = [&self.sandfs_home].into_iter().chain(&self.stage.hidden).map(|it| &**it);
        Ok((writable.collect(), hidden.collect()))
    }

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
        self.supervise(command, &RunFolder(self.folder.to_path_buf()), reporter)
    }
}

/// The command `sandfs daemon supervise`.
pub(crate) fn run(words: &[OsString]) -> Result<ExitCode> {
    let plan = std::env::var(PLAN).ok().and_then(|text| serde_json::from_str::<Plan>(&text).ok());
    let (plan, (program, args)) = plan
        .zip(words.split_first())
        .ok_or(Error::new(ErrorKind::Invalid, "this is for \"sandfs run\" alone"))?;
    let folder = RunFolder(plan.folder.to_path_buf());
    let announcer = system::prepare(&plan).map_err(cannot("start the command"))?;
    let open = || {
        let locks = [folder.occupy()?, RunFolder(plan.stage.folder.to_path_buf()).occupy()?];
        Ok((locks, File::create(folder.path(REPORT))?))
    };
    let (locks, file) = open().map_err(cannot::<io::Error>(format!("use {}", shown(&folder.0))))?;
    let sandbox = RunFolder(plan.stage.folder.to_path_buf());
    let host = if plan.stage.outlives_host { None } else { sandbox.open_claim().ok() };
    let mut reporter = Reporter { file, host, announcer };
    let mut command = Command::new(program);
    command.args(args);
    let outcome = match folder.is_wanted() && !folder.is_stopping() {
        true => plan.confine_and_supervise(command, &mut reporter),
        false => Err(Error::new(ErrorKind::Stale, "the sandbox has been stopped")),
    };
    let status = outcome.unwrap_or_else(|error| reporter.file(&Report::Failed(error)));
    drop(locks);
    reporter.release_client(status);
    Ok(ExitCode::from(status))
}
