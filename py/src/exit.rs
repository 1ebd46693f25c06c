//! Keeps other threads out of the interpreter while it exits.
//!
//! Before Python 3.14, a daemon thread that asks for the GIL during the exit is ended by unwinding
//! its stack. That crashes the process if the stack has native frames. pyo3 guards its own requests
//! for the GIL, but not those of Python code that it calls. So any code that may call into Python
//! holds an [`ExitGuard`], and the exit waits until none is held.

use std::{
    cell::Cell,
    marker::PhantomData,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    time::{Duration, Instant},
};

use pyo3::prelude::*;

/// How long the exit waits for a thread, which may be in a user's code that never returns.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// How many guards exist in all threads.
static GUARDS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// How many guards this thread holds. The exiting thread keeps one for ever.
    static THREAD_GUARDS: Cell<usize> = const { Cell::new(0) };
}

/// Delays the interpreter's exit, so that this thread can run Python code under a native frame.
#[must_use]
pub struct ExitGuard(PhantomData<*const ()>);

impl ExitGuard {
    /// Takes a guard. Returns `None` once the interpreter is exiting, unless this thread already
    /// holds one.
    pub fn try_new() -> Option<Self> {
        let is_nested = THREAD_GUARDS.replace(THREAD_GUARDS.get() + 1) > 0;
        GUARDS.fetch_add(1, SeqCst);
        let guard = Self(PhantomData);
        (is_nested || !is_exiting()).then_some(guard)
    }

    /// Takes a guard. If the interpreter is exiting, parks this thread for ever instead, since the
    /// exit is about to end it anyway.
    pub fn new(py: Python<'_>) -> Self {
        loop {
            match Self::try_new() {
                Some(guard) => return guard,
                None => py.detach(std::thread::park),
            }
        }
    }
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        THREAD_GUARDS.set(THREAD_GUARDS.get() - 1);
        GUARDS.fetch_sub(1, SeqCst);
    }
}

pub fn is_exiting() -> bool {
    IS_EXITING.load(SeqCst)
}

/// Refuses new guards to other threads, and waits for the existing ones. Call it without the GIL.
pub fn begin() {
    std::mem::forget(ExitGuard::try_new());
    IS_EXITING.store(true, SeqCst);
    let began = Instant::now();
    while GUARDS.load(SeqCst) > THREAD_GUARDS.get() && began.elapsed() < EXIT_TIMEOUT {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Resets the state in the child of a fork, which has only the thread that forked.
pub fn after_fork() {
    GUARDS.store(THREAD_GUARDS.get(), SeqCst);
    IS_EXITING.store(false, SeqCst);
}
