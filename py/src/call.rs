//! Runs a Rust future for a Python caller, either blocking or as a coroutine.
//!
//! A future is first polled on the calling thread, so a call that does not wait needs no other
//! thread. All waiting happens without the GIL.

use std::{
    any::Any,
    cell::Cell,
    future::poll_fn,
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
    awaiting::AwaitState,
    errors::to_exception,
    exit::{ExitGuard, is_exiting},
    process::{Process, ProcessLocal},
};

/// How often a blocked call checks for Ctrl-C.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// One in this many awaited calls yields to the event loop first. Otherwise a run of calls that
/// never wait would starve the loop's other tasks.
const YIELD_INTERVAL: u32 = 256;

/// A Python object, or the exception to raise.
pub type Object<'py> = PyResult<Bound<'py, PyAny>>;

/// A result that is converted to Python later, by a thread that holds the GIL.
struct DeferredResult(Box<dyn for<'py> FnOnce(Python<'py>) -> Object<'py> + Send>);

impl<'py> IntoPyObject<'py> for DeferredResult {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> Object<'py> {
        self.0(py)
    }
}

type Work = Pin<Box<dyn Future<Output = DeferredResult> + Send>>;

/// Runs `work`, and returns its result as converted by `convert`. With `is_async`, returns a
/// coroutine for that result instead.
///
/// This is compiled once for each Python method, so the bulk of the code is in functions that are
/// not generic.
pub fn dispatch<'py, T: Send + 'static>(
    py: Python<'py>,
    is_async: bool,
    work: impl Future<Output = Result<T>> + Send + 'static,
    convert: impl for<'a> FnOnce(Python<'a>, T) -> Object<'a> + Send + 'static,
) -> Object<'py> {
    let process = Process::current()?;
    if !is_async {
        let outcome = block_on(py, process, pin!(work))?;
        let _exit_guard = ExitGuard::new(py);
        return convert(py, outcome.map_err(|error| to_exception(py, error))?);
    }
    let work: Work = Box::pin(async move {
        let outcome = work.await;
        DeferredResult(Box::new(|py| {
            convert(py, outcome.map_err(|error| to_exception(py, error))?)
        }))
    });
    coroutine(py, process, work)
}

/// Wraps `work` in a Python coroutine.
fn coroutine<'py>(py: Python<'py>, process: &'static Process, work: Work) -> Object<'py> {
    let call = Call { work: ProcessLocal::new(process, work), waiting: Mutex::default() };
    Ok(Bound::new(py, call)?.into_any())
}

/// Yields once, so that the rest of the call runs without the GIL. Await it before slow work.
pub async fn yield_off_gil() {
    let mut is_first = true;
    poll_fn(|cx| {
        if std::mem::take(&mut is_first) {
            cx.waker().wake_by_ref();
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    })
    .await
}

/// Polls `work` once on this thread, without arranging to be woken.
fn poll_once<T>(
    process: &Process,
    work: Pin<&mut (dyn Future<Output = T> + Send + '_)>,
) -> Poll<T> {
    let _runtime = process.runtime.enter();
    work.poll(&mut Context::from_waker(Waker::noop()))
}

/// Blocks until `work` is done, or until a signal handler raises. It allocates nothing if `work` is
/// ready at its first poll.
pub fn block_on<T: Send>(
    py: Python<'_>,
    process: &Process,
    mut work: Pin<&mut (dyn Future<Output = T> + Send + '_)>,
) -> PyResult<T> {
    let mut slot = None;
    let fill_slot = poll_fn(|cx| work.as_mut().poll(cx).map(|output| slot = Some(output)));
    run_to_completion(py, process, pin!(fill_slot))?;
    slot.ok_or_else(|| PyRuntimeError::new_err("the call ended without a result"))
}

/// Does the polling and waiting for [`block_on`]. It is not generic, so that tokio's timeout and
/// executor are compiled only once.
fn run_to_completion(
    py: Python<'_>,
    process: &Process,
    mut work: Pin<&mut (dyn Future<Output = ()> + Send + '_)>,
) -> PyResult<()> {
    if poll_once(process, work.as_mut()).is_ready() {
        return Ok(());
    }
    loop {
        let tick = async { tokio::time::timeout(SIGNAL_CHECK_INTERVAL, work.as_mut()).await };
        match py.detach(|| process.runtime.block_on(tick)) {
            Ok(()) => return Ok(()),
            Err(_) => py.check_signals()?,
        }
    }
}

/// Makes `pyo3_async_runtimes` use the runtime of the current [`Process`]. The library's own global
/// runtime would be unusable after a fork.
struct ProcessRuntime;

struct TaskError(tokio::task::JoinError);

impl generic::JoinError for TaskError {
    fn is_panic(&self) -> bool {
        self.0.is_panic()
    }

    fn into_panic(self) -> Box<dyn Any + Send> {
        self.0.into_panic()
    }
}

type JoinFuture = Pin<Box<dyn Future<Output = Result<(), TaskError>> + Send>>;

fn join(task: PyResult<tokio::task::JoinHandle<()>>) -> JoinFuture {
    let task = task.ok();
    Box::pin(async { if let Some(task) = task { task.await.map_err(TaskError) } else { Ok(()) } })
}

impl generic::Runtime for ProcessRuntime {
    type JoinError = TaskError;
    type JoinHandle = JoinFuture;

    fn spawn<F: Future<Output = ()> + Send + 'static>(work: F) -> JoinFuture {
        join(Process::current().map(|process| process.runtime.spawn(work)))
    }

    fn spawn_blocking<F: FnOnce() + Send + 'static>(work: F) -> JoinFuture {
        join(Process::current().map(|process| process.spawn_python(work)))
    }
}

/// Task locals are not needed, because the work carries its own [`AwaitState`].
impl generic::ContextExt for ProcessRuntime {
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

/// The coroutine that an `AsyncWorkspace` method returns. It does nothing until it is awaited.
#[pyclass(frozen, module = "sandfs._native")]
struct Call {
    work: ProcessLocal<Work>,
    /// The iterator of the asyncio future, once the call has had to wait.
    waiting: Mutex<Option<Py<PyAny>>>,
}

thread_local! {
    /// How many calls this thread has started since it last yielded to the event loop.
    static CALLS_SINCE_YIELD: Cell<u32> = const { Cell::new(0) };
}

/// Returns the `StopIteration` with which a coroutine returns `value`.
fn stop_iteration(value: Bound<'_, PyAny>) -> PyErr {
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
        let _exit_guard = ExitGuard::new(py);
        if let Some(waiting) = self.waiting(py) {
            return waiting.call_method0(intern!(py, "__next__"));
        }
        if CALLS_SINCE_YIELD.replace((CALLS_SINCE_YIELD.get() + 1) % YIELD_INTERVAL)
            == YIELD_INTERVAL - 1
        {
            return Ok(py.None().into_bound(py));
        }
        let reused = || PyRuntimeError::new_err("cannot reuse already awaited coroutine");
        let mut work = self.work.take().ok_or_else(reused)?;
        let process = self.work.process;
        let event_loop = get_running_loop(py)?;
        let this = AwaitState::on(&event_loop);
        let first = with_caller(Some(this.clone()), work.as_mut());
        if let Poll::Ready(result) = poll_once(process, pin!(first)) {
            return Err(stop_iteration(result.0(py)?));
        }
        if is_exiting() {
            // The interpreter is exiting, so no other thread may wake the event loop.
            return Err(stop_iteration(block_on(py, process, work.as_mut())?.0(py)?));
        }
        let work = with_caller(Some(this.clone()), async { Ok(work.await) });
        let locals = TaskLocals::new(event_loop);
        let future = generic::future_into_py_with_locals::<ProcessRuntime, _, _>(py, locals, work)?;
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
            && let Some(_exit_guard) = ExitGuard::try_new()
        {
            Python::try_attach(|py| {
                // The drop may happen while an exception propagates, which must be preserved.
                let pending = PyErr::take(py);
                let message = c"a call of sandfs.AsyncWorkspace was never awaited, and did nothing";
                let _ = PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), message, 1);
                if let Some(error) = pending {
                    error.restore(py);
                }
            });
        }
    }
}
