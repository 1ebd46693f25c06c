//! Ctrl-C and the end of all children, on Windows.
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

use super::{Orders, Plan, Termination};

/// Set for the supervisor that stays in a lasting sandbox.
const STAYS: &str = "SANDFS_SUPERVISOR_STAYS";
/// The file in which the lasting supervisor passes the exit status to the process that the client
/// waits for.
const ANNOUNCED: &str = "announced";

unsafe extern "system" fn carry_on(_: u32) -> i32 {
    1
}

/// Leaves Ctrl-C to the command, to which the console sends it too, until it is dropped.
pub(crate) struct Relay(());

impl Relay {
    pub fn begin() -> Self {
        // SAFETY: the handler does nothing.
        unsafe { SetConsoleCtrlHandler(Some(carry_on), 1) };
        Self(())
    }

    pub fn pass_to(&self, _: u32) {}
}

impl Drop for Relay {
    fn drop(&mut self) {
        // SAFETY: it takes the handler above away.
        unsafe { SetConsoleCtrlHandler(Some(carry_on), 0) };
    }
}

/// Ends this process with a status that has more than 8 bits.
pub(crate) fn end_like(ending: Termination) {
    if u8::try_from(ending.status()).is_err() {
        std::process::exit(ending.status());
    }
}

pub(super) fn spawn_quiet(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    std::thread::Builder::new().spawn(work)
}

/// Ends the process that the client waits for, while the supervisor goes on.
pub(super) struct Announcer(PathBuf);

impl Announcer {
    pub fn announce(self, status: u8) {
        let _ = fs::write(self.0, [status]);
    }
}

fn pause(since: Instant) {
    std::thread::sleep(
        (since.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)),
    );
}

/// The job that holds this process and all that it starts.
static JOB: std::sync::atomic::AtomicPtr<std::ffi::c_void> =
    std::sync::atomic::AtomicPtr::new(ptr::null_mut());

/// Has every process that this one starts end with it. In a lasting sandbox a second supervisor is
/// started, and this one only waits for its announcer.
pub(super) fn prepare(plan: &Plan) -> io::Result<Option<Announcer>> {
    let announced = plan.folder.join(ANNOUNCED);
    if plan.stage.is_lasting && std::env::var_os(STAYS).is_none() {
        let _relay = Relay::begin();
        let began = Instant::now();
        let mut second = Command::new(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .env(STAYS, "1")
            .spawn()?;
        loop {
            let ended = second.try_wait()?.map(|status| Termination::of(status).status());
            let status = fs::read(&announced).ok().and_then(|it| it.first().copied());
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
    Ok(plan.stage.is_lasting.then_some(Announcer(announced)))
}

/// A command that was started.
pub(super) struct Child {
    child: std::process::Child,
    _relay: Relay,
}

pub(super) fn spawn(mut command: Command, _: &Plan) -> io::Result<Child> {
    Ok(Child { _relay: Relay::begin(), child: command.env_remove(STAYS).spawn()? })
}

impl Child {
    /// Windows has no signals, so any order kills the command.
    pub fn wait(&mut self, orders: &mut Orders<'_>) -> io::Result<ExitStatus> {
        let began = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            if orders.next().is_some() {
                return self.child.kill().and_then(|()| self.child.wait());
            }
            pause(began);
        }
    }

    /// Whether the job holds any process but this one.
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

    /// They end with this process, which closes the job.
    pub fn kill_leftovers(&self) {}

    pub fn await_leftovers(&self, orders: &mut Orders<'_>) {
        let began = Instant::now();
        while self.has_leftovers() && orders.next().is_none() {
            pause(began);
        }
    }
}
