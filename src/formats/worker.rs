//! Runs a job in a process of its own, so that no file can crash, stall or fill its host.
//!
//! The host writes the length of a header, the header, and then the bytes of each input to the
//! worker's stdin. The worker writes its outcome to stdout, and ends.

use std::{
    io::{self, Read, Write},
    process::{Command, ExitCode, Stdio},
    sync::OnceLock,
    thread,
    time::{Duration, Instant},
};

use sandfs_core::blocking;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use crate::{
    Problem, Status,
    format::Outcome,
    job::{Input, Job, Output},
};

/// The stack size of a job's thread. Parsers recurse into nested input.
const STACK: usize = 64 << 20;
const WATCH_INTERVAL: Duration = Duration::from_millis(10);
/// What a worker writes to stderr when it ends itself at the memory limit.
const OUT_OF_MEMORY: &str = "out of memory";

static WORKER_COMMAND: OnceLock<fn() -> Command> = OnceLock::new();

/// Makes this process run each parser in a child process. `command` must start a program that calls
/// [`run_worker`]. Only the first call has an effect. Without one, parsers run on a thread of this
/// process, and only the limit on size holds.
pub fn set_worker(command: fn() -> Command) {
    let _ = WORKER_COMMAND.set(command);
}

/// The limits on reading one file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limits {
    /// The size of the largest file, 256 MiB by default.
    pub size: u64,
    /// How long a parser or a git driver may run, a minute by default.
    pub time: Duration,
    /// The memory that a parser may use, 4 GiB by default.
    pub memory: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { size: 256 << 20, time: Duration::from_secs(60), memory: 4 << 30 }
    }
}

impl Limits {
    /// The variables from which sandfs takes the limits on size, time and memory.
    pub const VARIABLES: [&str; 3] =
        ["SANDFS_PARSER_SIZE", "SANDFS_PARSER_TIMEOUT", "SANDFS_PARSER_MEMORY"];

    fn exceeded(what: String, variable: &str) -> Problem {
        Problem::new(
            Status::OverLimit,
            format!("{what}; {variable} raises that limit for a new daemon"),
        )
    }

    pub(crate) fn too_large(&self) -> Problem {
        let size = self.size as f64 / f64::from(1 << 20);
        Self::exceeded(format!("it is larger than {size} MiB"), Self::VARIABLES[0])
    }

    pub(crate) fn too_slow(&self) -> Problem {
        Self::exceeded(format!("it took longer than {:?}", self.time), Self::VARIABLES[1])
    }

    fn too_much_memory(&self) -> Problem {
        Self::exceeded(
            format!("it needed over {} MiB of memory", self.memory >> 20),
            Self::VARIABLES[2],
        )
    }
}

#[derive(Serialize, Deserialize)]
struct Header {
    job: Job,
    limits: Limits,
    /// The extension and the length of each input.
    inputs: Vec<Option<(String, usize)>>,
}

fn failed(cause: impl std::fmt::Display) -> Problem {
    Problem::new(Status::Failed, format!("its parser failed: {cause}"))
}

/// Runs a job in this process, on a thread that may block.
pub(crate) async fn run_here(job: Job, inputs: Vec<Option<Input>>) -> Outcome<Output> {
    blocking(move || Ok(job.run(&inputs))).await.map_err(failed)?
}

/// Runs a job in a worker. Dropping the future kills the worker.
pub(crate) async fn run(job: Job, inputs: Vec<Option<Input>>, limits: Limits) -> Outcome<Output> {
    let Some(command) = WORKER_COMMAND.get() else { return run_here(job, inputs).await };
    let describe =
        |input: &Option<Input>| input.as_ref().map(|it| (it.extension.clone(), it.bytes.len()));
    let header = Header { job, limits, inputs: inputs.iter().map(describe).collect() };
    let header = postcard::to_stdvec(&header).map_err(failed)?;
    let mut command = tokio::process::Command::from(command());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    // With huge pages, glibc's allocator makes a large table an eighth faster.
    command.env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
    let mut child = command.spawn().map_err(failed)?;
    let stdin = child.stdin.take();
    // If the worker stops reading, its own output says why.
    let feed = async move {
        let mut stdin = stdin?;
        stdin
            .write_all(&[&(header.len() as u64).to_le_bytes()[..], &header].concat())
            .await
            .ok()?;
        for input in inputs.into_iter().flatten() {
            stdin.write_all(&input.bytes).await.ok()?;
        }
        stdin.flush().await.ok()
    };
    let work = async { tokio::join!(feed, child.wait_with_output()).1 };
    let ended = tokio::time::timeout(limits.time, work).await.map_err(|_| limits.too_slow())?;
    let ended = ended.map_err(failed)?;
    if ended.status.success() {
        return postcard::from_bytes(&ended.stdout).map_err(failed)?;
    }
    // Rust's runtime prints the two longer texts before it aborts.
    let stderr = String::from_utf8_lossy(&ended.stderr);
    Err(if stderr.contains(OUT_OF_MEMORY) || stderr.contains("memory allocation of") {
        limits.too_much_memory()
    } else if stderr.contains("overflowed its stack") {
        Problem::damaged("it is nested too deeply")
    } else {
        failed(ended.status)
    })
}

/// Ends the process when it passes the limit on memory, or outlasts a host that has died. Polling
/// works on every system, whereas macOS does not enforce a resource limit on memory.
fn start_watchdog(limits: Limits) {
    let began = Instant::now();
    thread::spawn(move || {
        while began.elapsed() < limits.time.saturating_add(Duration::from_secs(2)) {
            thread::sleep(WATCH_INTERVAL);
            if memory_stats::memory_stats().is_some_and(|it| it.physical_mem as u64 > limits.memory)
            {
                let _ = io::stderr().write_all(OUT_OF_MEMORY.as_bytes());
                break;
            }
        }
        std::process::exit(1)
    });
}

fn read_bytes(len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    io::stdin().read_exact(&mut bytes).map(|()| bytes)
}

fn serve_one_job() -> io::Result<()> {
    let mut len = [0; 8];
    io::stdin().read_exact(&mut len)?;
    let header = read_bytes(u64::from_le_bytes(len).min(1 << 24) as usize)?;
    let header: Header = postcard::from_bytes(&header).map_err(io::Error::other)?;
    start_watchdog(header.limits);
    let input = |(extension, len)| read_bytes(len).map(|it| Input { extension, bytes: it.into() });
    let inputs = header.inputs.into_iter().map(|it| it.map(input).transpose());
    let outcome = header.job.run(&inputs.collect::<io::Result<Vec<_>>>()?);
    let mut stdout = io::stdout().lock();
    stdout.write_all(&postcard::to_stdvec(&outcome).map_err(io::Error::other)?)?;
    stdout.flush()
}

/// Runs a worker process, and is meant to be its main function. See [`set_worker`].
pub fn run_worker() -> ExitCode {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, nice, setrlimit};
        let _ = nice(10);
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    }
    // A parser's panic is caught and reported as damage.
    std::panic::set_hook(Box::new(|_| {}));
    match thread::Builder::new().stack_size(STACK).spawn(serve_one_job).map(|it| it.join()) {
        Ok(Ok(Ok(()))) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}
