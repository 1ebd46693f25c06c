//! Runs a future for Python. It is first polled where it is called, so that what needs no waiting
//! needs no other thread either. Any waiting is done without the GIL.

use std::{
    any::Any,
    cell::Cell,
    pin::{Pin, pin},
    task::{Context, Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use pyo3::{
    exceptions::{PyRuntimeError, PyRuntimeWarning, PyStopIteration},
    intern,
    prelude::*,
    types::{PyTuple, PyType},
};
use pyo3_async_runtimes::{TaskLocals, generic, get_running_loop};
use sandfs_core::{Result, with_caller};

use crate::{
    awaiting::Await,
    errors::raised,
    exit::{Pass, is_exiting},
    process::{Own, Process},
};

/// How often a blocked call looks for Ctrl-C.
const TICK: Duration = Duration::from_millis(50);
/// After so many calls that did not wait, one lets the loop's other tasks run.
const TURN: u32 = 256;

pub type Object<'py> = PyResult<Bound<'py, PyAny>>;

/// A result on its way to a thread that has the GIL.
struct Late(Box<dyn for<'py> FnOnce(Python<'py>) -> Object<'py> + Send>);

impl<'py> IntoPyObject<'py> for Late {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> Object<'py> {
        self.0(py)
    }
}

type Work = Pin<Box<dyn Future<Output = Late> + Send>>;

/// The result of `work` as `convert` gives it, or with `is_async` a coroutine for that.
pub fn drive<'py, T: Send + 'static>(
    py: Python<'py>,
    is_async: bool,
    work: impl Future<Output = Result<T>> + Send + 'static,
    convert: impl for<'a> FnOnce(Python<'a>, T) -> Object<'a> + Send + 'static,
) -> Object<'py> {
    let process = Process::current()?;
    if !is_async {
        let outcome = block(py, process, pin!(work))?;
        let _pass = Pass::new(py);
        return convert(py, outcome.map_err(|error| raised(py, error))?);
    }
    let work: Work = Box::pin(async move {
        let outcome = work.await;
        Late(Box::new(|py| convert(py, outcome.map_err(|error| raised(py, error))?)))
    });
    let call = Call { work: Own::new(process, work), waiting: Mutex::default() };
    Ok(Bound::new(py, call)?.into_any())
}

/// Ends the part of a call that runs with the GIL, before work that may take long.
pub async fn hop() {
    let mut is_first = true;
    std::future::poll_fn(|cx| match std::mem::take(&mut is_first) {
        true => {
            cx.waker().wake_by_ref();
            Poll::Pending
        }
        false => Poll::Ready(()),
    })
    .await
}

fn poll_here<F: Future + ?Sized>(process: &Process, work: Pin<&mut F>) -> Poll<F::Output> {
    let _runtime = process.runtime.enter();
    work.poll(&mut Context::from_waker(Waker::noop()))
}

pub fn block<F>(py: Python<'_>, process: &Process, mut work: Pin<&mut F>) -> PyResult<F::Output>
where
    F: Future<Output: Send> + Send + ?Sized,
{
    if let Poll::Ready(output) = poll_here(process, work.as_mut()) {
        return Ok(output);
    }
    loop {
        let tick = async { tokio::time::timeout(TICK, work.as_mut()).await };
        match py.detach(|| process.runtime.block_on(tick)) {
            Ok(output) => return Ok(output),
            Err(_) => py.check_signals()?,
        }
    }
}

/// The runtime of this process, which unlike the library's own outlasts no fork.
struct Threads;

struct Failed(tokio::task::JoinError);

impl generic::JoinError for Failed {
    fn is_panic(&self) -> bool {
        self.0.is_panic()
    }

    fn into_panic(self) -> Box<dyn Any + Send> {
        self.0.into_panic()
    }
}

type Joined = Pin<Box<dyn Future<Output = Result<(), Failed>> + Send>>;

fn joined(task: PyResult<tokio::task::JoinHandle<()>>) -> Joined {
    let task = task.ok();
    Box::pin(async { if let Some(task) = task { task.await.map_err(Failed) } else { Ok(()) } })
}

impl generic::Runtime for Threads {
    type JoinError = Failed;
    type JoinHandle = Joined;

    fn spawn<F: Future<Output = ()> + Send + 'static>(work: F) -> Joined {
        joined(Process::current().map(|process| process.runtime.spawn(work)))
    }

    fn spawn_blocking<F: FnOnce() + Send + 'static>(work: F) -> Joined {
        joined(Process::current().map(|process| process.in_python(work)))
    }
}

/// The work carries its own [`Await`], so nothing asks for these.
impl generic::ContextExt for Threads {
    fn scope<F, R>(_: TaskLocals, work: F) -> Pin<Box<dyn Future<Output = R> + Send>>
    where
        F: Future<Output = R> + Send + 'static,
    {
        Box::pin(work)
    }

    fn get_task_locals() -> Option<TaskLocals> {
        None
    }
}

/// A coroutine. Like any other, it does nothing until it is awaited.
#[pyclass(frozen, module = "sandfs._native")]
struct Call {
    work: Own<Work>,
    /// What the loop's future gives to iterate over, once there is one.
    waiting: Mutex<Option<Py<PyAny>>>,
}

thread_local! {
    static STREAK: Cell<u32> = const { Cell::new(0) };
}

fn returning(value: Bound<'_, PyAny>) -> PyErr {
    PyStopIteration::new_err((value.unbind(),))
}

impl Call {
    fn waiting<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        self.waiting.lock().as_ref().map(|it| it.bind(py).clone())
    }
}

#[pymethods]
impl Call {
    fn __await__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> Object<'py> {
        let _pass = Pass::new(py);
        if let Some(waiting) = self.waiting(py) {
            return waiting.call_method0(intern!(py, "__next__"));
        }
        if STREAK.replace((STREAK.get() + 1) % TURN) == TURN - 1 {
            return Ok(py.None().into_bound(py));
        }
        let spent = || PyRuntimeError::new_err("cannot reuse already awaited coroutine");
        let (mut work, process) = (self.work.take().ok_or_else(spent)?, self.work.process);
        let event_loop = get_running_loop(py)?;
        let this = Await::on(&event_loop);
        let first = with_caller(Some(this.clone()), work.as_mut());
        if let Poll::Ready(late) = poll_here(process, pin!(first)) {
            return Err(returning(late.0(py)?));
        }
        if is_exiting() {
            // No other thread may wake the loop now.
            return Err(returning(block(py, process, work.as_mut())?.0(py)?));
        }
        let work = with_caller(Some(this.clone()), async { Ok(work.await) });
        let locals = TaskLocals::new(event_loop);
        let future = generic::future_into_py_with_locals::<Threads, _, _>(py, locals, work)?;
        this.future.get_or_init(|| future.clone().unbind());
        let waiting = future.call_method0(intern!(py, "__await__"))?;
        *self.waiting.lock() = Some(waiting.clone().unbind());
        waiting.call_method0(intern!(py, "__next__"))
    }

    fn send<'py>(&self, value: Bound<'py, PyAny>) -> Object<'py> {
        self.__next__(value.py())
    }

    #[pyo3(signature = (error, *rest))]
    fn throw<'py>(&self, error: Bound<'py, PyAny>, rest: Bound<'py, PyTuple>) -> Object<'py> {
        self.close();
        let value =
            rest.get_item(0).ok().filter(|it| !it.is_none() && error.is_instance_of::<PyType>());
        Err(PyErr::from_value(value.unwrap_or(error)))
    }

    fn close(&self) {
        drop(self.work.take());
        let waiting = self.waiting.lock().take();
        drop(waiting);
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.work.take().is_some()
            && let Some(_pass) = Pass::try_new()
        {
            Python::try_attach(|py| {
                // It may be dropped while an exception is on its way, which must go on.
                let pending = PyErr::take(py);
                let message = c"a call of sandfs.AsyncWorkspace was never awaited, and did nothing";
                let _ = PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), message, 1);
                pending.into_iter().for_each(|error| error.restore(py));
            });
        }
    }
}
