//! The state that all workspaces of a process share.
//!
//! The child of an `os.fork` starts with new state. It has none of its parent's threads, and must
//! not touch the files and sockets that it inherited.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use parking_lot::Mutex;
use pyo3::{exceptions::PyRuntimeError, prelude::*};
use sandfs::{client::Connector, host::Host, set_program};
use sandfs_core::{Actor, Interface};
use sandfs_sources::{ContentCache, Environment};
use tokio::runtime::{Builder, Runtime};

use crate::{exit, exit::ExitGuard};

/// How many forks lie between this process and the one that imported the module.
static FORK_DEPTH: AtomicUsize = AtomicUsize::new(0);
/// The state of this process and of its ancestors, indexed by fork depth. None is ever dropped.
static BY_DEPTH: [OnceLock<&Process>; 256] = [const { OnceLock::new() }; 256];

/// The async runtime, the connections and the caches of one process.
pub struct Process {
    depth: usize,
    pub runtime: Runtime,
    pub connector: Arc<Connector>,
    pub contents: ContentCache,
    /// Whether a workspace has been used through both `Workspace` and `AsyncWorkspace`.
    pub has_aliases: AtomicBool,
}

impl Process {
    /// Returns this process's state, and creates it on first use.
    pub fn current() -> PyResult<&'static Self> {
        let depth = FORK_DEPTH.load(SeqCst);
        let slot =
            BY_DEPTH.get(depth).ok_or_else(|| PyRuntimeError::new_err("forked too deeply"))?;
        if let Some(process) = slot.get() {
            return Ok(process);
        }
        let runtime = Builder::new_multi_thread().thread_name("sandfs").enable_all().build()?;
        let client = std::env::var("SANDFS_CLIENT").ok().filter(|name| !name.is_empty());
        let client = client.unwrap_or_else(|| format!("pid {}", std::process::id())).into();
        // Only a thread with the GIL may read the variables, so they are read once, here.
        let connector =
            Connector::new(Actor { door: Interface::Python, client }, Environment::current());
        let contents = ContentCache::default();
        let process =
            Self { depth, runtime, connector, contents, has_aliases: AtomicBool::new(false) };
        Ok(slot.get_or_init(|| Box::leak(Box::new(process))))
    }

    /// Returns whether this state belongs to the running process, and not to an ancestor.
    pub fn is_current(&self) -> bool {
        self.depth == FORK_DEPTH.load(SeqCst)
    }

    /// Returns whether a thread may block on a workspace that its event loop also uses. It can do
    /// so through `blocking` or `aio`, or through a mount of this process's NFS server.
    pub fn may_block(&self) -> bool {
        self.has_aliases.load(SeqCst)
            || self.connector.host_if_started().is_some_and(Host::is_serving)
    }

    /// Runs `work`, which takes the GIL, on a thread that is allowed to wait for it. The work is
    /// skipped if the interpreter is exiting, because the thread would never return.
    pub fn spawn_python(
        &'static self,
        work: impl FnOnce() + Send + 'static,
    ) -> tokio::task::JoinHandle<()> {
        self.runtime.spawn_blocking(|| {
            if let Some(_exit_guard) = ExitGuard::try_new() {
                work();
            }
        })
    }
}

/// Locates the `sandfs` command, which is needed to start the daemon and the helper processes.
pub fn find_program(py: Python<'_>) -> PyResult<()> {
    let _exit_guard = ExitGuard::new(py);
    set_program(py.import("sandfs._program")?.call_method0("find")?.extract()?);
    Ok(())
}

/// Resets the native state. Python calls it in the child of a fork.
#[pyfunction]
pub fn after_fork() {
    FORK_DEPTH.fetch_add(1, SeqCst);
    exit::after_fork();
}

/// Waits for other threads to leave native code, and closes the in-process host. Python calls it
/// after its last exit handler.
#[pyfunction]
pub fn before_exit(py: Python<'_>) {
    let process = BY_DEPTH.get(FORK_DEPTH.load(SeqCst)).and_then(OnceLock::get);
    py.detach(|| {
        exit::begin();
        if let Some(host) = process.and_then(|process| process.connector.host_if_started()) {
            host.close();
        }
    });
}

/// A value that only the process which created it may use or drop. In the child of a fork it
/// appears empty, and is leaked.
pub struct ProcessLocal<T> {
    value: Mutex<Option<T>>,
    pub process: &'static Process,
}

impl<T> ProcessLocal<T> {
    pub fn new(process: &'static Process, value: T) -> Self {
        Self { value: Mutex::new(Some(value)), process }
    }

    /// Takes the value out. Returns `None` in the child of a fork, and if it was taken before.
    pub fn take(&self) -> Option<T> {
        if self.process.is_current() { self.value.lock().take() } else { None }
    }

    pub fn get(&self) -> Option<T>
    where
        T: Clone,
    {
        self.with(T::clone)
    }

    /// Calls `work` on the value under a lock, so `work` must neither wait nor run any Python.
    pub fn with<R>(&self, work: impl FnOnce(&T) -> R) -> Option<R> {
        if self.process.is_current() { self.value.lock().as_ref().map(work) } else { None }
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if !self.process.is_current() {
            std::mem::forget(self.value.get_mut().take());
        }
    }
}
