//! The supervisor's handling of Ctrl-C and child processes on Windows.
#![allow(unsafe_code, reason = "std has neither job objects nor console handlers")]

use std::{
    fs, io,
    path::PathBuf,
    process::{Command, ExitStatus},
    ptr,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use windows_sys::Win32::System::{
    Console::SetConsoleCtrlHandler,
    JobObjects::{
        AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
        JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
        JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation,
        QueryInformationJobObject, SetInformationJobObject,
    },
    Threading::GetCurrentProcess,
};

use super::{Plan, SignalSchedule, Termination};

/// The variable that is set for the second supervisor, which stays in a lasting sandbox.
const IS_LASTING_SUPERVISOR: &str = "SANDFS_SUPERVISOR_STAYS";
/// The file in which the lasting supervisor passes the exit status to the process that the client
/// waits for.
const STATUS_FILE: &str = "announced";

/// A console handler that keeps Ctrl-C from ending this process.
unsafe extern "system" fn ignore_ctrl_c(_: u32) -> i32 {
    1
}

/// Ignores Ctrl-C until it is dropped. The console sends that to the command too.
pub(crate) struct SignalForwarder(());

impl SignalForwarder {
    pub fn begin() -> Self {
        // SAFETY: the handler does nothing.
        unsafe { SetConsoleCtrlHandler(Some(ignore_ctrl_c), 1) };
        Self(())
    }

    pub fn forward_to(&self, _: u32) {}
}

impl Drop for SignalForwarder {
    fn drop(&mut self) {
        // SAFETY: it takes the handler above away.
        unsafe { SetConsoleCtrlHandler(Some(ignore_ctrl_c), 0) };
    }
}

/// Exits with the command's status if that needs more than 8 bits, and otherwise returns.
pub(crate) fn exit_like(termination: Termination) {
    if u8::try_from(termination.status()).is_err() {
        std::process::exit(termination.status());
    }
}

pub(super) fn spawn_with_signals_blocked(
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    std::thread::Builder::new().spawn(work)
}

/// Ends the process that the client waits for, while the supervisor goes on.
pub(super) struct ExitNotifier(PathBuf);

impl ExitNotifier {
    pub fn notify(self, status: u8) {
        let _ = fs::write(self.0, [status]);
    }
}

/// Sleeps for a time that grows with the wait so far.
fn pause(since: Instant) {
    std::thread::sleep(
        (since.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)),
    );
}

/// The job that holds this process and all that it starts.
static JOB: std::sync::atomic::AtomicPtr<std::ffi::c_void> =
    std::sync::atomic::AtomicPtr::new(ptr::null_mut());

/// Puts this process in a job, so that every process that it starts ends with it. In a lasting
/// sandbox it starts a second supervisor instead, and only waits for that one's [`ExitNotifier`].
pub(super) fn prepare(plan: &Plan) -> io::Result<Option<ExitNotifier>> {
    let status_file = plan.folder.join(STATUS_FILE);
    if plan.sandbox.is_lasting && std::env::var_os(IS_LASTING_SUPERVISOR).is_none() {
        let _forwarder = SignalForwarder::begin();
        let began = Instant::now();
        let mut second = Command::new(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .env(IS_LASTING_SUPERVISOR, "1")
            .spawn()?;
        loop {
            let ended = second.try_wait()?.map(|status| Termination::of(status).status());
            let status = fs::read(&status_file).ok().and_then(|it| it.first().copied());
            if let Some(status) = status.map(i32::from).or(ended) {
                std::process::exit(status);
            }
            pause(began);
        }
    }
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
    // SAFETY: `limits` is of the class and the size that are given. The handle is never closed.
    unsafe {
        let job = CreateJobObjectW(ptr::null(), ptr::null());
        SetInformationJobObject(
            job,
            JobObjectExtendedLimitInformation,
            (&raw const limits).cast(),
            size_of_val(&limits) as u32,
        );
        AssignProcessToJobObject(job, GetCurrentProcess());
        JOB.store(job, std::sync::atomic::Ordering::Relaxed);
    }
    Ok(plan.sandbox.is_lasting.then_some(ExitNotifier(status_file)))
}

/// A command that was started.
pub(super) struct Child {
    child: std::process::Child,
    _forwarder: SignalForwarder,
}

pub(super) fn spawn(mut command: Command, _: &Plan) -> io::Result<Child> {
    Ok(Child {
        _forwarder: SignalForwarder::begin(),
        child: command.env_remove(IS_LASTING_SUPERVISOR).spawn()?,
    })
}

impl Child {
    /// Waits for the command. Windows has no signals, so any signal that is due kills it.
    pub fn wait(&mut self, schedule: &mut SignalSchedule<'_>) -> io::Result<ExitStatus> {
        let began = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            if schedule.next().is_some() {
                return self.child.kill().and_then(|()| self.child.wait());
            }
            pause(began);
        }
    }

    /// Returns whether the job holds any process but this one.
    pub fn has_leftovers(&self) -> bool {
        let job = JOB.load(std::sync::atomic::Ordering::Relaxed);
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        // SAFETY: `counts` is of the class and the size that are given.
        unsafe {
            let class = JobObjectBasicAccountingInformation;
            let size = size_of_val(&counts) as u32;
            QueryInformationJobObject(job, class, (&raw mut counts).cast(), size, ptr::null_mut());
        }
        counts.ActiveProcesses > 1
    }

    /// Does nothing. The remaining processes end with this one, which closes the job.
    pub fn kill_leftovers(&self) {}

    pub fn await_leftovers(&self, schedule: &mut SignalSchedule<'_>) {
        let began = Instant::now();
        while self.has_leftovers() && schedule.next().is_none() {
            pause(began);
        }
    }
}
