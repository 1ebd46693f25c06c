//! Starts and stops a worker, and explains why one died.

use std::{
    io::{self, BufReader, PipeReader, PipeWriter, Read},
    process::{Child, Command, Stdio},
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use sandfs_core::{Error, ErrorKind};

use crate::{
    report,
    shell::{MAX_MEMORY, output_too_large, worker},
};

static WORKER_COMMAND: OnceLock<fn() -> Command> = OnceLock::new();

/// Makes this process run each script in a child process. `command` must start a program that calls
/// [`run_shell_worker`](crate::run_shell_worker). Only the first call has an effect.
pub fn set_shell_worker(command: fn() -> Command) {
    let _ = WORKER_COMMAND.set(command);
}

/// The host's handle on a running worker.
pub(super) struct Worker {
    pub requests: BufReader<PipeReader>,
    pub replies: PipeWriter,
    /// The child process. It is `None` if the worker is a thread, which cannot be killed, and ends
    /// at its next request or at the time limit.
    process: Option<Arc<Mutex<Child>>>,
}

pub(super) struct KillOnDrop(Option<Arc<Mutex<Child>>>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(process) = &self.0 {
            let _ = process.lock().kill();
        }
    }
}

impl Worker {
    pub fn start() -> io::Result<Self> {
        let (requests, worker_output) = io::pipe()?;
        let (worker_input, replies) = io::pipe()?;
        let process = match WORKER_COMMAND.get() {
            Some(command) => {
                let mut command = command();
                // The times in a zip have no zone, and are read in that of the process.
                command.env("TZ", "UTC");
                command.stdin(worker_input).stdout(worker_output).stderr(Stdio::piped());
                Some(Arc::new(Mutex::new(command.spawn()?)))
            }
            None => {
                worker::spawn(worker_input, worker_output, |_| {})?;
                None
            }
        };
        Ok(Self { requests: BufReader::new(requests), replies, process })
    }

    pub fn kill_on_drop(&self) -> KillOnDrop {
        KillOnDrop(self.process.clone())
    }

    /// Ends the process, and returns the start of what it wrote to stderr.
    fn stop(&mut self) -> String {
        let Some(process) = self.process.take() else { return String::new() };
        let mut process = process.lock();
        let _ = process.kill();
        let _ = process.wait();
        let mut stderr = Vec::new();
        if let Some(pipe) = process.stderr.take() {
            let _ = pipe.take(1000).read_to_end(&mut stderr);
        }
        String::from_utf8_lossy(&stderr).into_owned()
    }

    /// Stops a worker whose pipe failed with `cause`, and returns the error to report for its
    /// script.
    pub fn explain(&mut self, cause: &io::Error) -> Error {
        let stderr = self.stop();
        // Rust's runtime prints the first two texts before it aborts.
        let message = if stderr.contains("overflowed its stack") {
            "the script nested too deeply; check whether it calls itself".into()
        } else if stderr.contains("memory allocation of") || stderr == worker::OUT_OF_MEMORY {
            let most = report::size(MAX_MEMORY);
            format!("the script needed over {most} of memory; give it less to do")
        } else if cause.kind() == io::ErrorKind::FileTooLarge {
            return output_too_large();
        } else {
            let detail = if stderr.is_empty() { cause.to_string() } else { stderr };
            let message = format!("the shell failed on this script ({})", detail.trim());
            return Error::new(ErrorKind::Io, message);
        };
        Error::new(ErrorKind::TooLarge, message)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}
