//! What all workspaces of a process share. A child of `os.fork` starts with none of it, because it
//! has none of the threads, and must not touch the files and sockets that it shares with its parent.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;
use pyo3::{exceptions::PyRuntimeError, prelude::*};
use sandfs::daemon::{Home, Local, Pool, program, set_program};
use sandfs_core::{Actor, Interface, Result};
use sandfs_sources::Environment;
use tokio::runtime::{Builder, Runtime};

use crate::{
    exit::{self, Pass},
    source::Contents,
};

/// How many forks lie between this process and the one that imported the module.
static DEPTH: AtomicUsize = AtomicUsize::new(0);
static ALL: [OnceLock<&Process>; 256] = [const { OnceLock::new() }; 256];

pub struct Process {
    depth: usize,
    pub runtime: Runtime,
    pub actor: Actor,
    pub contents: Contents,
    /// Whether a thread may block on a workspace that its event loop uses too.
    pub may_block: AtomicBool,
    /// As it was at first. Only a thread with the GIL may read the present one.
    environment: Environment,
    local: OnceLock<Local>,
    pools: Mutex<HashMap<PathBuf, Arc<Pool>>>,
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
        let (may_block, local, pools) = Default::default();
        let (actor, contents) = (Actor { door: Interface::Python, client }, Contents::default());
        let environment = Environment::current();
        let process =
            Self { depth, runtime, actor, contents, may_block, environment, local, pools };
        Ok(slot.get_or_init(|| Box::leak(Box::new(process))))
    }

    pub fn is_current(&self) -> bool {
        self.depth == DEPTH.load(SeqCst)
    }

    pub fn local(&self) -> Result<&Local> {
        match self.local.get() {
            Some(local) => Ok(local),
            None => Local::new().map(|local| self.local.get_or_init(|| local)),
        }
    }

    /// The same, if anything has needed it so far.
    pub fn local_if_used(&self) -> Option<&Local> {
        self.local.get()
    }

    pub fn pool(&self, home: &Home) -> Arc<Pool> {
        let new = || {
            Arc::new(Pool::new(
                home.clone(),
                program(),
                self.actor.clone(),
                self.environment.clone(),
            ))
        };
        self.pools.lock().entry(home.dir().into()).or_insert_with(new).clone()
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
        process.and_then(|it| it.local_if_used()).inspect(|local| local.close());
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
