//! The side of the shell that runs a script. It opens no file itself, and sends requests to the
//! host instead.

mod client;
mod interpreter;
mod interpreter_fs;
mod syntax;

use std::{
    io::{self, BufReader, Read, Write},
    process::ExitCode,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

pub(super) use self::{
    client::Client,
    interpreter::builder,
    interpreter_fs::{Content, InterpreterFs},
    syntax::check_syntax,
};
use super::{
    MAX_MEMORY, SHELL_THREAD,
    protocol::{self, Start},
};

/// What a worker writes to stderr when it ends itself at the memory limit.
pub(super) const OUT_OF_MEMORY: &str = "out of memory";
/// The stack size of a script's thread. The interpreter recurses, and its frames are large.
const STACK: usize = 256 << 20;
const WATCH_INTERVAL: Duration = Duration::from_millis(20);
/// How long after the time limit a worker ends itself. The host normally kills it at the limit, so
/// this matters only if the host has died.
const GRACE: Duration = Duration::from_secs(2);

/// Runs one script on a new thread. `started` is called there with the script's time limit.
pub(super) fn spawn(
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
    started: fn(Duration),
) -> io::Result<JoinHandle<io::Result<()>>> {
    let run = move || {
        let mut input = BufReader::new(input);
        let start: Start = protocol::receive(&mut input)?;
        started(start.script.time_limit);
        let client = Arc::new(Client::new(input, output));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        client.finish(runtime.block_on(interpreter::run(&client, start)));
        Ok(())
    };
    thread::Builder::new().name(SHELL_THREAD.into()).stack_size(STACK).spawn(run)
}

/// Ends the process when it passes the limit on memory or time. Polling works on every system,
/// whereas macOS does not enforce a resource limit on memory.
fn start_watchdog(time_limit: Duration) {
    let began = Instant::now();
    thread::spawn(move || {
        while began.elapsed() < time_limit.saturating_add(GRACE) {
            thread::sleep(WATCH_INTERVAL);
            let used = memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64);
            if used > MAX_MEMORY {
                let _ = io::stderr().write_all(OUT_OF_MEMORY.as_bytes());
                break;
            }
        }
        std::process::exit(1)
    });
}

/// Lowers the worker's priority below the host's, and disables core files.
#[cfg(unix)]
fn yield_to_host() {
    use rustix::process::{Resource, Rlimit, nice, setrlimit};
    let _ = nice(10);
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
}

/// Runs a worker process, and is meant to be its main function. It runs one script, and talks to
/// its parent on stdin and stdout. See [`set_shell_worker`](crate::set_shell_worker).
pub fn run_shell_worker() -> ExitCode {
    #[cfg(unix)]
    yield_to_host();
    // The interpreter would catch a command's panic and go on with the script.
    std::panic::set_hook(Box::new(|panic| {
        let _ = write!(io::stderr(), "{panic}");
        std::process::exit(1)
    }));
    match spawn(io::stdin(), io::stdout(), start_watchdog).map(JoinHandle::join) {
        Ok(Ok(Ok(()))) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}
