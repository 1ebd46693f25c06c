//! The supervisor's handling of signals, the terminal and child processes on Unix.
#![allow(unsafe_code, reason = "only a raw signal handler learns who sent a signal")]

use std::{
    fs::File,
    io::{self, PipeWriter, Read, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitStatus},
    ptr,
    sync::atomic::{AtomicI32, Ordering::SeqCst},
    thread::JoinHandle,
};

use libc::{SIGALRM, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGTTOU, SIGUSR1, SIGUSR2, c_int};
use rustix::{
    io::Errno,
    process::{self, Pid, Signal, WaitOptions},
};

use super::{Plan, SignalSchedule, Termination};

/// The signals that are forwarded to the command.
const FORWARDED: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
const TICK_MICROSECONDS: libc::suseconds_t = 50_000;

/// The process to which signals are forwarded, or 0.
static TARGET: AtomicI32 = AtomicI32::new(0);
/// A signal that arrived before there was a target.
static EARLY: AtomicI32 = AtomicI32::new(0);

/// The signal handler that forwards to [`TARGET`].
extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel gives a handler with SA_SIGINFO a valid description.
    let info = unsafe { &*info };
    // The terminal sends the signals of its keys to the command too, so those are not forwarded. It
    // sends a hangup only to the session's leader.
    #[cfg(target_os = "linux")]
    let has_reached = |_| info.si_code == libc::SI_KERNEL && signal != SIGHUP;
    #[cfg(target_os = "macos")]
    let has_reached = |target| super::terminal_key::has_reached(target, signal, info.si_pid);
    match TARGET.load(SeqCst) {
        0 => EARLY.store(signal, SeqCst),
        target if has_reached(target) => {}
        // SAFETY: kill may be called in a handler.
        target => unsafe { _ = libc::kill(target, signal) },
    }
}

/// A signal handler whose only effect is to interrupt a wait.
extern "C" fn wake(_: c_int) {}

/// Sets a signal's handler and flags, if `new` ones are given, and returns the previous ones.
fn set_action(
    signal: c_int,
    new: Option<(libc::sighandler_t, c_int)>,
) -> (libc::sighandler_t, c_int) {
    // SAFETY: zeros are a valid sigaction, and each handler here does only what a handler may.
    unsafe {
        let (mut action, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = new.unwrap_or_default();
        libc::sigaction(signal, new.map_or(ptr::null(), |_| &raw const action), &mut old);
        (old.sa_sigaction, old.sa_flags)
    }
}

/// Forwards signals to a child. Dropping it restores the handlers, and takes the terminal back.
pub(crate) struct SignalForwarder {
    earlier: Vec<(c_int, (libc::sighandler_t, c_int))>,
    /// This process's group, if that was in the terminal's foreground.
    had_terminal: Option<Pid>,
}

impl SignalForwarder {
    /// Installs the handlers. The latest signal is kept until [`Self::forward_to`].
    pub fn begin() -> Self {
        let handler =
            (forward as *const () as libc::sighandler_t, libc::SA_SIGINFO | libc::SA_RESTART);
        // A signal that is ignored, as under nohup, stays ignored for the command too.
        let handled =
            FORWARDED.into_iter().filter(|&signal| set_action(signal, None).0 != libc::SIG_IGN);
        let earlier = handled.map(|signal| (signal, set_action(signal, Some(handler)))).collect();
        // SAFETY: both calls only read the process's state. In a new namespace they return 0.
        let foreground = unsafe { libc::tcgetpgrp(0) };
        // SAFETY: as above.
        let own = unsafe { libc::getpgrp() };
        Self { earlier, had_terminal: if foreground == own { Pid::from_raw(own) } else { None } }
    }

    /// Sets the process that gets the signals, and sends it one that has arrived already.
    pub fn forward_to(&self, pid: u32) {
        TARGET.store(pid as i32, SeqCst);
        if let Some((pid, signal)) =
            Pid::from_raw(pid as i32).zip(Signal::from_named_raw(EARLY.swap(0, SeqCst)))
        {
            let _ = process::kill_process(pid, signal);
        }
    }
}

impl Drop for SignalForwarder {
    fn drop(&mut self) {
        for &(signal, action) in self.earlier.iter() {
            let _ = set_action(signal, Some(action));
        }
        TARGET.store(0, SeqCst);
        // A shell in a namespace cannot name the group that it should hand the terminal back to.
        if let Some(group) = self.had_terminal {
            let earlier = set_action(SIGTTOU, Some((libc::SIG_IGN, 0)));
            // SAFETY: it touches no memory.
            unsafe { libc::tcsetpgrp(0, group.as_raw_nonzero().get()) };
            set_action(SIGTTOU, Some(earlier));
        }
    }
}

/// Ends this process by the signal that ended a command, which tells a calling shell to stop too.
/// It does so only for HUP, INT, PIPE and TERM, which leave no core dump, and otherwise returns.
pub(crate) fn exit_like(termination: Termination) {
    if let Termination::Signal(signal @ (SIGHUP | SIGINT | SIGPIPE | SIGTERM)) = termination {
        set_action(signal, Some((libc::SIG_DFL, 0)));
        // SAFETY: it touches no memory.
        unsafe { libc::raise(signal) };
    }
}

/// Starts a thread with all signals blocked, so that each signal interrupts the main thread's wait.
pub(super) fn spawn_with_signals_blocked(
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    // SAFETY: both sets are valid, and the earlier mask is put back.
    unsafe {
        let (mut all, mut earlier): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut earlier);
        let thread = std::thread::Builder::new().spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &earlier, ptr::null_mut());
        thread
    }
}

/// Redirects the standard streams to `/dev/null`, so that the client sees them closed.
pub(super) fn close_streams() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = (
            rustix::stdio::dup2_stdin(&null),
            rustix::stdio::dup2_stdout(&null),
            rustix::stdio::dup2_stderr(&null),
        );
    }
}

/// Ends the process that the client waits for, while the supervisor goes on.
pub(super) struct ExitNotifier(PipeWriter);

impl ExitNotifier {
    /// Closes the client's streams, and makes the waiting process exit with `status`.
    pub fn notify(mut self, status: u8) {
        close_streams();
        let _ = self.0.write_all(&[status]);
    }
}

/// Sets this process's umask and session. In a lasting sandbox it forks. The child returns and goes
/// on as the supervisor, while the parent only waits for the [`ExitNotifier`].
pub(super) fn prepare(plan: &Plan) -> io::Result<Option<ExitNotifier>> {
    if let Some(mask) = plan.umask {
        process::umask(rustix::fs::Mode::from_raw_mode(mask as _));
    }
    if !plan.has_terminal {
        let _ = process::setsid();
    }
    let mut notifier = None;
    if plan.sandbox.is_lasting {
        let (mut reader, writer) = io::pipe()?;
        let forwarder = SignalForwarder::begin();
        // SAFETY: this process has one thread, so the child can do all that it could.
        match unsafe { libc::fork() } {
            // The handlers stay, so that no signal ends the child before it has a command.
            0 => {
                notifier = Some(ExitNotifier(writer));
                std::mem::forget(forwarder);
            }
            ..0 => return Err(io::Error::last_os_error()),
            child => {
                drop(writer);
                forwarder.forward_to(child as u32);
                let mut status = [125];
                let _ = reader.read_exact(&mut status);
                std::process::exit(status[0].into())
            }
        }
    }
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
    Ok(notifier)
}

/// Starts a timer that interrupts every wait of this process 20 times a second.
fn start_ticking() {
    set_action(SIGALRM, Some((wake as *const () as libc::sighandler_t, 0)));
    let period = libc::timeval { tv_sec: 0, tv_usec: TICK_MICROSECONDS };
    let timer = libc::itimerval { it_interval: period, it_value: period };
    // SAFETY: it reads `timer`, and is given nowhere to write.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, ptr::null_mut()) };
}

/// Waits for `child`, reaps others, and calls `tick` whenever the wait is interrupted.
pub(super) fn wait(child: Pid, mut tick: impl FnMut()) -> io::Result<ExitStatus> {
    loop {
        match process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == child => {
                return Ok(ExitStatus::from_raw(status.as_raw()));
            }
            Ok(_) | Err(Errno::INTR) => tick(),
            Err(errno) => return Err(errno.into()),
        }
    }
}

/// Returns all descendants of this process, on a system that has `/proc`.
fn descendants() -> Vec<Pid> {
    let family = |entry: std::fs::DirEntry| {
        let pid: i32 = entry.file_name().to_str()?.parse().ok()?;
        let stat =
            String::from_utf8_lossy(&std::fs::read(entry.path().join("stat")).ok()?).into_owned();
        Some((pid, stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse::<i32>().ok()?))
    };
    let mut others = Vec::from_iter(
        std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(family),
    );
    let mut found = vec![process::getpid().as_raw_nonzero().get()];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(others.extract_if(.., |it| it.1 == parent).map(|it| it.0));
        next += 1;
    }
    found.into_iter().skip(1).filter_map(Pid::from_raw).collect()
}

/// A command that was started.
pub(super) struct Child {
    pid: Pid,
    /// Whether it leads a process group of its own.
    has_group: bool,
    has_ended: bool,
    forwarder: Option<SignalForwarder>,
}

/// Starts the command, and forwards signals to it.
pub(super) fn spawn(mut command: Command, plan: &Plan) -> io::Result<Child> {
    // On macOS a process group is the only way to find a command's processes. A command in its own
    // group cannot use the terminal, though.
    let has_group = !plan.has_terminal
        || (cfg!(target_os = "macos") && !io::IsTerminal::is_terminal(&io::stdin()));
    if has_group {
        command.process_group(0);
    }
    let forwarder = SignalForwarder::begin();
    let child = command.spawn()?;
    forwarder.forward_to(child.id());
    start_ticking();
    Ok(Child {
        pid: Pid::from_child(&child),
        has_group,
        has_ended: false,
        forwarder: Some(forwarder),
    })
}

impl Child {
    /// Sends the signal that is due, if one is.
    fn send_due_signal(&self, schedule: &mut SignalSchedule<'_>) {
        if let Some(signal) = schedule.next() {
            self.signal(signal);
        }
    }

    /// Sends a signal to the command, or with `is_for_all` to all of its processes.
    fn signal(&self, (number, is_for_all): (i32, bool)) {
        let Some(signal) = Signal::from_named_raw(number) else { return };
        if is_for_all && cfg!(target_os = "linux") {
            for pid in descendants() {
                let _ = process::kill_process(pid, signal);
            }
        } else if is_for_all && self.has_group {
            let _ = process::kill_process_group(self.pid, signal);
        } else if !self.has_ended {
            let _ = process::kill_process(self.pid, signal);
        }
    }

    /// Waits for the command itself, and sends it signals as they become due.
    pub fn wait(&mut self, schedule: &mut SignalSchedule<'_>) -> io::Result<ExitStatus> {
        let status = wait(self.pid, || self.send_due_signal(schedule));
        self.has_ended = true;
        self.forwarder = None;
        status
    }

    /// Returns whether any process that the command started is still running. It reaps those that
    /// have ended.
    pub fn has_leftovers(&self) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => {
                    return !cfg!(target_os = "linux")
                        && self.has_group
                        && process::test_kill_process_group(self.pid).is_ok();
                }
            }
        }
    }

    /// Kills the processes that the command left running.
    pub fn kill_leftovers(&self) {
        let began = std::time::Instant::now();
        while self.has_leftovers() && began.elapsed() < 5 * super::GRACE {
            self.signal((super::KILL, true));
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    /// Waits until the processes that the command left running have ended or were stopped.
    pub fn await_leftovers(&self, schedule: &mut SignalSchedule<'_>) {
        // Signals from the client's terminal no longer concern this process.
        for signal in FORWARDED {
            let _ = set_action(signal, Some((libc::SIG_IGN, 0)));
        }
        let _ = process::setsid();
        while self.has_leftovers() {
            self.send_due_signal(schedule);
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }
}
