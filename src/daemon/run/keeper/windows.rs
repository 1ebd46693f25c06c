//! Ctrl-C and the end of all children, on Windows.
#![allow(unsafe_code, reason = "std has neither job objects nor console handlers")]

use std::{
    io,
    process::Command,
    ptr,
    time::{Duration, Instant},
};

use windows_sys::Win32::System::{
    Console::SetConsoleCtrlHandler,
    JobObjects::{
        AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
        JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
        SetInformationJobObject,
    },
    Threading::GetCurrentProcess,
};

use super::{Ending, Plan};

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
pub(crate) fn end_like(ending: Ending) {
    if u8::try_from(ending.status()).is_err() {
        std::process::exit(ending.status());
    }
}

/// Has every process that this one starts end with it.
pub(super) fn prepare(_: &Plan) {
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
    }
}

pub(super) fn run(
    command: &mut Command,
    plan: &Plan,
    is_wanted: impl Fn() -> bool,
) -> io::Result<Ending> {
    let (_relay, began, mut child) = (Relay::begin(), Instant::now(), command.spawn()?);
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Ending::of(status));
        }
        if !is_wanted() || plan.time_limit.is_some_and(|limit| began.elapsed() > limit) {
            return child.kill().and_then(|()| child.wait()).map(|_| Ending::TimedOut);
        }
        std::thread::sleep(
            (began.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)),
        );
    }
}
