//! Keeps other threads out of the interpreter while it ends.
//!
//! Before 3.14, Python ends a daemon thread that asks for the GIL then by unwinding its stack, which
//! crashes the process if native frames are on it. pyo3 guards its own requests, but not those of
//! Python code that it calls. So whatever may run such code holds a [`Pass`], and the exit waits
//! until none is held.

use std::{
    cell::Cell,
    marker::PhantomData,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    time::{Duration, Instant},
};

use pyo3::prelude::*;

/// How long the exit waits for a thread, which may be in a user's code that never returns.
const PATIENCE: Duration = Duration::from_secs(5);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static PASSES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// How many of the passes are this thread's. The one that exits keeps one for good.
    static OWN: Cell<usize> = const { Cell::new(0) };
}

/// Leave to run Python code under a native frame, on the thread that took it.
#[must_use]
pub struct Pass(PhantomData<*const ()>);

impl Pass {
    /// `None` once the interpreter is exiting, unless this thread holds another.
    pub fn try_new() -> Option<Self> {
        let is_nested = OWN.replace(OWN.get() + 1) > 0;
        PASSES.fetch_add(1, SeqCst);
        let pass = Self(PhantomData);
        (is_nested || !is_exiting()).then_some(pass)
    }

    /// Stops a thread that comes too late for good, as the exit is about to anyway.
    pub fn new(py: Python<'_>) -> Self {
        loop {
            match Self::try_new() {
                Some(pass) => return pass,
                None => py.detach(std::thread::park),
            }
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        OWN.set(OWN.get() - 1);
        PASSES.fetch_sub(1, SeqCst);
    }
}

pub fn is_exiting() -> bool {
    IS_EXITING.load(SeqCst)
}

/// Gives no other thread a pass from now on, and waits for those that are out. Call without the GIL.
pub fn begin() {
    std::mem::forget(Pass::try_new());
    IS_EXITING.store(true, SeqCst);
    let began = Instant::now();
    while PASSES.load(SeqCst) > OWN.get() && began.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The child of a fork has only the thread that forked.
pub fn after_fork() {
    PASSES.store(OWN.get(), SeqCst);
    IS_EXITING.store(false, SeqCst);
}
