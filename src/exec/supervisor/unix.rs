//! Signals, the terminal and the end of all children, on Unix.
#![allow(unsafe_code, reason = "only a handler of its own is told who sent a signal")]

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

use super::{Orders, Plan, Termination};

const PASSED: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
const TICK_MICROSECONDS: libc::suseconds_t = 50_000;

/// Who gets the signals, and one that came before there was anyone.
static TARGET: AtomicI32 = AtomicI32::new(0);
static EARLY: AtomicI32 = AtomicI32::new(0);

extern "C" fn pass_on(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel gives a handler with SA_SIGINFO a valid description.
    let info = unsafe { &*info };
    // The terminal sends its keys to the command too, but a hangup only to a session's leader.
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

extern "C" fn wake(_: c_int) {}

/// Sets what a signal does, if there is a `new` action, and returns what it did before.
fn act(signal: c_int, new: Option<(libc::sighandler_t, c_int)>) -> (libc::sighandler_t, c_int) {
    // SAFETY: zeros are a valid sigaction, and each handler here does only what a handler may.
    unsafe {
        let (mut action, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = new.unwrap_or_default();
        libc::sigaction(signal, new.map_or(ptr::null(), |_| &raw const action), &mut old);
        (old.sa_sigaction, old.sa_flags)
    }
}

/// Passes signals on to a child until it is dropped, and then takes the terminal back.
pub(crate) struct Relay {
    earlier: Vec<(c_int, (libc::sighandler_t, c_int))>,
    had_terminal: Option<Pid>,
}

impl Relay {
    pub fn begin() -> Self {
        let handler =
            (pass_on as *const () as libc::sighandler_t, libc::SA_SIGINFO | libc::SA_RESTART);
        // One that is ignored, as under nohup, stays so for the command too.
        let heeded = PASSED.into_iter().filter(|&signal| act(signal, None).0 != libc::SIG_IGN);
        let earlier = heeded.map(|signal| (signal, act(signal, Some(handler)))).collect();
        // SAFETY: both only ask. In a new namespace they give 0.
        let (foreground, own) = unsafe { (libc::tcgetpgrp(0), libc::getpgrp()) };
        Self { earlier, had_terminal: if foreground == own { Pid::from_raw(own) } else { None } }
    }

    pub fn pass_to(&self, pid: u32) {
        TARGET.store(pid as i32, SeqCst);
        if let Some((pid, signal)) =
            Pid::from_raw(pid as i32).zip(Signal::from_named_raw(EARLY.swap(0, SeqCst)))
        {
            let _ = process::kill_process(pid, signal);
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.earlier.iter().for_each(|&(signal, action)| _ = act(signal, Some(action)));
        TARGET.store(0, SeqCst);
        // A shell in a namespace cannot name the group that it should hand the terminal back to.
        if let Some(group) = self.had_terminal {
            let earlier = act(SIGTTOU, Some((libc::SIG_IGN, 0)));
            // SAFETY: it touches no memory.
            unsafe { libc::tcsetpgrp(0, group.as_raw_nonzero().get()) };
            act(SIGTTOU, Some(earlier));
        }
    }
}

/// Ends this process by the signal that ended a command, which is how a shell knows to stop too.
/// Returns for one that would leave a core dump.
pub(crate) fn end_like(ending: Termination) {
    if let Termination::Signal(signal @ (SIGHUP | SIGINT | SIGPIPE | SIGTERM)) = ending {
        act(signal, Some((libc::SIG_DFL, 0)));
        // SAFETY: it touches no memory.
        unsafe { libc::raise(signal) };
    }
}

/// Starts a thread that gets no signal, so that each one interrupts the main thread's wait.
pub(super) fn spawn_quiet(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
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

/// Lets go of the client's streams, whose other ends then see them closed.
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
pub(super) struct Announcer(PipeWriter);

impl Announcer {
    pub fn announce(mut self, status: u8) {
        close_streams();
        let _ = self.0.write_all(&[status]);
    }
}

/// Sets this process up. In a lasting sandbox it goes on as a child, and its parent only waits for
/// the announcer.
pub(super) fn prepare(plan: &Plan) -> io::Result<Option<Announcer>> {
    if let Some(mask) = plan.umask {
        process::umask(rustix::fs::Mode::from_raw_mode(mask as _));
    }
    if !plan.is_attended {
        let _ = process::setsid();
    }
    let mut announcer = None;
    if plan.stage.is_lasting {
        let (mut reader, writer) = io::pipe()?;
        let relay = Relay::begin();
        // SAFETY: this process has one thread, so the child can do all that it could.
        match unsafe { libc::fork() } {
            // The handlers stay, so that no signal ends the child before it has a command.
            0 => (announcer, _) = (Some(Announcer(writer)), std::mem::ManuallyDrop::new(relay)),
            ..0 => return Err(io::Error::last_os_error()),
            child => {
                drop(writer);
                relay.pass_to(child as u32);
                let mut status = [125];
                let _ = reader.read_exact(&mut status);
                std::process::exit(status[0].into())
            }
        }
    }
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
    Ok(announcer)
}

/// Has every wait of this process interrupted many times a second.
fn start_ticking() {
    act(SIGALRM, Some((wake as *const () as libc::sighandler_t, 0)));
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

/// All processes under this one, on a system that has `/proc`.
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
    relay: Option<Relay>,
}

pub(super) fn spawn(mut command: Command, plan: &Plan) -> io::Result<Child> {
    // A group is all that macOS has to find a command's processes by, but it costs the terminal.
    let has_group = !plan.is_attended
        || (cfg!(target_os = "macos") && !io::IsTerminal::is_terminal(&io::stdin()));
    if has_group {
        command.process_group(0);
    }
    let relay = Relay::begin();
    let child = command.spawn()?;
    relay.pass_to(child.id());
    start_ticking();
    Ok(Child { pid: Pid::from_child(&child), has_group, has_ended: false, relay: Some(relay) })
}

impl Child {
    /// Sends the signal that is due, if one is.
    fn obey(&self, orders: &mut Orders<'_>) {
        if let Some(order) = orders.next() {
            self.signal(order);
        }
    }

    fn signal(&self, (number, is_for_all): (i32, bool)) {
        let Some(signal) = Signal::from_named_raw(number) else { return };
        if is_for_all && cfg!(target_os = "linux") {
            descendants().into_iter().for_each(|pid| _ = process::kill_process(pid, signal));
        } else if is_for_all && self.has_group {
            let _ = process::kill_process_group(self.pid, signal);
        } else if !self.has_ended {
            let _ = process::kill_process(self.pid, signal);
        }
    }

    pub fn wait(&mut self, orders: &mut Orders<'_>) -> io::Result<ExitStatus> {
        let status = wait(self.pid, || self.obey(orders));
        self.has_ended = true;
        self.relay = None;
        status
    }

    /// Whether any process that the command started still runs. It reaps those that have ended.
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

    pub fn kill_leftovers(&self) {
        let began = std::time::Instant::now();
        while self.has_leftovers() && began.elapsed() < 5 * super::GRACE {
            self.signal((super::KILL, true));
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    /// Waits until they have ended by themselves, or were stopped.
    pub fn await_leftovers(&self, orders: &mut Orders<'_>) {
        // What happens at the client's terminal from now on is no business of this process.
        PASSED.into_iter().for_each(|signal| _ = act(signal, Some((libc::SIG_IGN, 0))));
        let _ = process::setsid();
        while self.has_leftovers() {
            self.obey(orders);
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }
}
