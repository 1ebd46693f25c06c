//! Signals, the terminal and the end of all children, on Unix.
#![allow(unsafe_code, reason = "only a handler of its own is told who sent a signal")]

use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitStatus},
    ptr,
    sync::atomic::{AtomicI32, Ordering::SeqCst},
    time::Instant,
};

use libc::{SIGALRM, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGTTOU, SIGUSR1, SIGUSR2, c_int};
use rustix::{
    io::Errno,
    process::{self, Pid, Signal, WaitOptions},
};

use super::{Ending, Plan};

/// How long a command has to end after it was asked to.
const GRACE: std::time::Duration = std::time::Duration::from_secs(2);
const PASSED: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
const TICK_MICROSECONDS: libc::suseconds_t = 50_000;

/// Who gets the signals, and one that came before there was anyone.
static TARGET: AtomicI32 = AtomicI32::new(0);
static EARLY: AtomicI32 = AtomicI32::new(0);

extern "C" fn pass_on(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel gives a handler with SA_SIGINFO a valid description.
    let info = unsafe { &*info };
    #[cfg(target_os = "linux")]
    let is_from_terminal = info.si_code == libc::SI_KERNEL;
    #[cfg(not(target_os = "linux"))]
    let is_from_terminal = info.si_pid == 0;
    match TARGET.load(SeqCst) {
        0 => EARLY.store(signal, SeqCst),
        // The terminal sends its keys to the command too, but a hangup only to a session's leader.
        _ if is_from_terminal && signal != SIGHUP => {}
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
        Self { earlier, had_terminal: Pid::from_raw(own).filter(|_| foreground == own) }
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
pub(crate) fn end_like(ending: Ending) {
    if let Ending::Signal(signal @ (SIGHUP | SIGINT | SIGPIPE | SIGTERM)) = ending {
        act(signal, Some((libc::SIG_DFL, 0)));
        // SAFETY: it touches no memory.
        unsafe { libc::raise(signal) };
    }
}

pub(super) fn prepare(plan: &Plan) {
    if let Some(mask) = plan.umask {
        process::umask(rustix::fs::Mode::from_raw_mode(mask as _));
    }
    if !plan.is_attended {
        let _ = process::setsid();
    }
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

/// Waits for `child`, reaps others, and calls `tick` many times a second.
pub(super) fn wait(child: Pid, mut tick: impl FnMut()) -> io::Result<ExitStatus> {
    act(SIGALRM, Some((wake as *const () as libc::sighandler_t, 0)));
    let period = libc::timeval { tv_sec: 0, tv_usec: TICK_MICROSECONDS };
    let timer = libc::itimerval { it_interval: period, it_value: period };
    // SAFETY: it reads `timer`, and is given nowhere to write.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, ptr::null_mut()) };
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

/// The processes that the command has left to this one.
fn orphans() -> Vec<Pid> {
    let own = process::getpid().as_raw_nonzero();
    let parent_of = |entry: &std::fs::DirEntry| {
        let stat =
            String::from_utf8_lossy(&std::fs::read(entry.path().join("stat")).ok()?).into_owned();
        stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
    };
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter(|it| parent_of(it) == Some(own))
        .filter_map(|it| Pid::from_raw(it.file_name().to_str()?.parse().ok()?))
        .collect()
}

/// Signals the command, and all of its processes that can be named at once.
fn signal_all(child: Pid, has_group: bool, signal: Signal) {
    if process::getpid().is_init() {
        // SAFETY: it touches no memory. This is the first process of a namespace, so -1 is only the command's.
        unsafe { libc::kill(-1, signal.as_raw()) };
    } else if has_group {
        let _ = process::kill_process_group(child, signal);
    } else {
        let _ = process::kill_process(child, signal);
    }
}

pub(super) fn run(
    command: &mut Command,
    plan: &Plan,
    is_wanted: impl Fn() -> bool,
) -> io::Result<Ending> {
    // A group is all that macOS has to find a command's processes by, but it costs the terminal.
    let has_group = !process::getpid().is_init()
        && (!plan.is_attended
            || (cfg!(target_os = "macos") && !io::IsTerminal::is_terminal(&io::stdin())));
    if has_group {
        command.process_group(0);
    }
    let (relay, began, mut is_late) = (Relay::begin(), Instant::now(), false);
    let child = command.spawn()?;
    relay.pass_to(child.id());
    let child = Pid::from_child(&child);
    let status = wait(child, || {
        match plan.time_limit.and_then(|limit| began.elapsed().checked_sub(limit)) {
            over if !is_wanted() || over.is_some_and(|it| it > GRACE) => {
                signal_all(child, has_group, Signal::KILL)
            }
            Some(_) if !std::mem::replace(&mut is_late, true) => {
                signal_all(child, has_group, Signal::TERM)
            }
            _ => {}
        }
    })?;
    if has_group || process::getpid().is_init() {
        signal_all(child, has_group, Signal::KILL);
    }
    while !matches!(process::wait(WaitOptions::NOHANG), Err(Errno::CHILD)) {
        if !process::getpid().is_init() {
            orphans().into_iter().for_each(|pid| _ = process::kill_process(pid, Signal::KILL));
        }
        let _ = process::wait(WaitOptions::empty());
    }
    Ok(if is_late { Ending::TimedOut } else { Ending::of(status) })
}
