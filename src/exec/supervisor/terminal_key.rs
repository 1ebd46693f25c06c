//! Distinguishes Ctrl-C from `kill -INT` on macOS.
//!
//! Linux marks a signal that a terminal sent. macOS reports it as sent by the process that wrote
//! the key to the terminal, such as the terminal emulator or sshd.
#![allow(unsafe_code, reason = "a signal handler may make only plain system calls")]

use libc::{SIGINT, SIGQUIT, c_int, pid_t};

/// Returns whether the terminal has probably sent `signal` to `target` as well as to this process.
/// That is assumed if both are in its foreground group, and the sender is outside its session. A
/// signal handler may call this.
pub(super) fn has_reached(target: pid_t, signal: c_int, sender: pid_t) -> bool {
    if signal != SIGINT && signal != SIGQUIT {
        return false;
    }
    // SAFETY: the path ends in a NUL, no other call takes a pointer, and the descriptor is this
    // function's own. `errno` is the thread's, and is put back for the code that was interrupted.
    unsafe {
        let errno = *libc::__error();
        let terminal = libc::open(c"/dev/tty".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        let foreground = libc::tcgetpgrp(terminal);
        libc::close(terminal);
        let share_foreground = foreground == libc::getpgrp() && foreground == libc::getpgid(target);
        let is_from_outside = sender == 0 || libc::getsid(sender) != libc::getsid(0);
        *libc::__error() = errno;
        share_foreground && is_from_outside
    }
}
