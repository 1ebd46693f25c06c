//! The side of the shell that has the workspace. It starts a worker and serves its requests.

mod files;
mod transaction;
mod worker_process;
mod workspace;

use std::{io, sync::Arc};

use sandfs_core::{Error, ErrorKind, Result, caller, with_caller};
use serde::Serialize;
use tokio::{runtime::Handle, sync::oneshot};

pub(super) use self::transaction::ScriptTransaction;
pub use self::worker_process::set_shell_worker;
use self::{files::Files, worker_process::Worker};
use super::{
    SHELL_THREAD, ScriptOutput,
    protocol::{self, Request, SavedState, Start},
};

/// A script's output, and the variables and directory that the next script starts with.
type Finished = (ScriptOutput, Option<SavedState>);

/// Runs a script in `transaction`. Dropping the future kills the worker.
pub(super) async fn run(transaction: Arc<ScriptTransaction>, start: Start) -> Result<Finished> {
    let cannot_start =
        |cause: io::Error| Error::new(ErrorKind::Busy, format!("cannot start the shell: {cause}"));
    let mut worker = Worker::start().map_err(cannot_start)?;
    let _kill = worker.kill_on_drop();
    let (finish, finished) = oneshot::channel();
    let runtime = Handle::current();
    let caller = caller();
    // The pipes block, so the worker is served on a thread of its own.
    let serve_worker = move || {
        let served =
            runtime.block_on(with_caller(caller, serve(&transaction, &start, &mut worker)));
        let _ = finish.send(served.unwrap_or_else(|cause| Err(worker.explain(&cause))));
    };
    std::thread::Builder::new()
        .name(SHELL_THREAD.into())
        .spawn(serve_worker)
        .map_err(cannot_start)?;
    finished.await.map_err(|_| Error::new(ErrorKind::Io, "the shell failed on this script"))?
}

/// Serves a worker's requests until its script ends. The outer error means that the worker was
/// lost, and the inner result is the script's.
async fn serve(
    transaction: &ScriptTransaction,
    start: &Start,
    worker: &mut Worker,
) -> io::Result<Result<Finished>> {
    protocol::send(&mut worker.replies, start)?;
    let files = match Files::new(transaction).await {
        Ok(files) => files,
        Err(error) => return Ok(Err(error)),
    };
    loop {
        let fatal = match protocol::receive(&mut worker.requests)? {
            Request::Stat { path, last } => {
                reply(transaction, worker, files.stat(&path, last).await)
            }
            Request::List { path } => reply(transaction, worker, files.list(&path).await),
            Request::Read { path } => reply(transaction, worker, files.read(&path).await),
            Request::ReadLink { path } => reply(transaction, worker, files.read_link(&path).await),
            Request::Resolve { path } => reply(transaction, worker, files.canonical(&path).await),
            Request::Change(change) => reply(transaction, worker, files.change(change).await),
            Request::Workspace(command) => {
                reply(transaction, worker, workspace::run(transaction, &files, command).await)
            }
            Request::Finish(Err(error)) => Ok(Some(error)),
            Request::Finish(Ok((mut output, state))) => {
                if files.has_scratch_files().await {
                    let note = "sandfs: /tmp is no part of the workspace, and what was left there \
                                is gone\n";
                    output.stderr = [&output.stderr, note.as_bytes()].concat().into();
                }
                return Ok(Ok((output, state)));
            }
        };
        if let Some(error) = fatal? {
            return Ok(Err(error));
        }
    }
}

/// Sends a result to the worker, or returns its error if that must end the script.
///
/// Errors that any file system can give, such as for a missing file, go to the script. Others end
/// it, since it might go on to destroy what it could not copy, as `cat big > copy; rm big` would.
fn reply<T: Serialize>(
    transaction: &ScriptTransaction,
    worker: &mut Worker,
    result: Result<T>,
) -> io::Result<Option<Error>> {
    use ErrorKind::*;
    match result {
        Err(error)
            if transaction.is_closed()
                || matches!(
                    error.kind(),
                    TooLarge | NoSpace | SourceChanged | Source | TimedOut | Damaged | Io
                ) =>
        {
            Ok(Some(error))
        }
        result => protocol::send(&mut worker.replies, &result).map(|()| None),
    }
}
