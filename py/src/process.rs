//! What all workspaces of a process share. A child of `os.fork` starts with none of it, because it
//! has none of the threads, and must not touch the files and sockets that it shares with its parent.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use parking_lot::Mutex;
use pyo3::{exceptions::PyRuntimeError, prelude::*};
use sandfs::{host::Host, set_program};
use sandfs_core::{Actor, Interface};
use sandfs_sources::Environment;
use tokio::runtime::{Builder, Runtime};

use crate::{exit, exit::Pass, source::Contents};
use sandfs::client::Connector;

/// How many forks lie between this process and the one that imported the module.
static DEPTH: AtomicUsize = AtomicUsize::new(0);
static ALL: [OnceLock<&Process>; 256] = [const { OnceLock::new() }; 256];

pub struct Process {
    depth: usize,
    pub runtime: Runtime,
    pub connector: Arc<Connector>,
    pub contents: Contents,
    /// Whether a workspace has been used through both `Workspace` and `AsyncWorkspace`.
    pub has_twins: AtomicBool,
}

impl Process {
    pub fn current() -> PyResult<&'static Self> {
        let depth = DEPTH.load(SeqCst);
        let slot = ALL.get(depth).ok_or_else(|| PyRuntimeError::new_err("forked too deeply"))?;
        if let Some(process) = slot.get() {
            return Ok(process);
        }
        let runtime = Builder::new_multi_thread().thread_name("sandfs").enable_all().build()?;
        let client = std::env::var("SANDFS_CLIENT").ok().filter(|name| !name.is_empty());
        let client = client.unwrap_or_else(|| format!("pid {}", std::process::id())).into();
        // Only a thread with the GIL may read the variables, so they are read once, here.
        let connector =
            Connector::new(Actor { door: Interface::Python, client }, Environment::current());
        let contents = Contents::default();
        let process =
            Self { depth, runtime, connector, contents, has_twins: AtomicBool::new(false) };
        Ok(slot.get_or_init(|| Box::leak(Box::new(process))))
    }

    pub fn is_current(&self) -> bool {
        self.depth == DEPTH.load(SeqCst)
    }

    /// Returns whether a thread may block on a workspace that its event loop uses too. It can do so
    /// through a twin of the other kind, or through a mount of this process's NFS server.
    pub fn may_block(&self) -> bool {
        self.has_twins.load(SeqCst)
            || self.connector.host_if_started().is_some_and(Host::is_serving)
    }

    /// Runs work that takes the GIL on a thread that may wait for it, unless the interpreter is
    /// exiting: a thread that entered it then would never come out.
    pub fn in_python(
        &'static self,
        work: impl FnOnce() + Send + 'static,
    ) -> tokio::task::JoinHandle<()> {
        self.runtime.spawn_blocking(|| {
            if let Some(_pass) = Pass::try_new() {
                work();
            }
        })
    }
}

/// Sees to it that the `sandfs` command is known, for the daemon and for helpers.
pub fn find_program(py: Python<'_>) -> PyResult<()> {
    let _pass = Pass::new(py);
    set_program(py.import("sandfs._program")?.call_method0("find")?.extract()?);
    Ok(())
}

/// Called in the child of a fork.
#[pyfunction]
pub fn after_fork() {
    DEPTH.fetch_add(1, SeqCst);
    exit::after_fork();
}

/// Called when the interpreter has run its last exit handler.
#[pyfunction]
pub fn before_exit(py: Python<'_>) {
    let process = ALL.get(DEPTH.load(SeqCst)).and_then(OnceLock::get);
    py.detach(|| {
        exit::begin();
        if let Some(host) = process.and_then(|process| process.connector.host_if_started()) {
            host.close();
        }
    });
}

/// A value that only the process which made it may use or drop.
pub struct Own<T> {
    value: Mutex<Option<T>>,
    pub process: &'static Process,
}

impl<T> Own<T> {
    pub fn new(process: &'static Process, value: T) -> Self {
        Self { value: Mutex::new(Some(value)), process }
    }

    /// `None` in a child, and once it was taken.
    pub fn take(&self) -> Option<T> {
        self.process.is_current().then(|| self.value.lock().take()).flatten()
    }

    pub fn get(&self) -> Option<T>
    where
        T: Clone,
    {
        self.with(T::clone)
    }

    /// `work` must neither wait nor run any Python.
    pub fn with<R>(&self, work: impl FnOnce(&T) -> R) -> Option<R> {
        self.process.is_current().then(|| self.value.lock().as_ref().map(work)).flatten()
    }
}

impl<T> Drop for Own<T> {
    fn drop(&mut self) {
        if !self.process.is_current() {
            std::mem::forget(self.value.get_mut().take());
        }
    }
}
