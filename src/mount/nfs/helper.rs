//! Helper processes, which make the system calls on the daemon's own mounts.
//!
//! If the serving process were killed in such a call, it would wait forever for its own reply and
//! keep its locks. A helper inherits no descriptor, so it only waits for the next serving process.

use std::{ffi::OsString, io, path::Path, process::Stdio, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, ChildStdin, ChildStdout},
    sync::Semaphore,
};

use crate::{
    mount::nfs::os,
    platform::{Home, frame, quote_path, sandfs_command},
};

const MAX_HELPERS: usize = 8;
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// What the serving process asks a helper to do.
#[derive(Serialize, Deserialize)]
pub(crate) enum HelperRequest {
    /// Flushes all cached writes of the mount at this path.
    Flush(OsString),
    /// Makes the kernel flush each of these paths and fetch its attributes again.
    Revalidate(Vec<OsString>),
}

type Reply = Result<(), String>;

impl HelperRequest {
    fn run(&self) -> Reply {
        match self {
            Self::Flush(dir) => match os::flush(dir.as_ref()) {
                Err(it)
                    if matches!(
                        it.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle
                    ) => {}
                outcome => {
                    outcome.map_err(|cause| format!("{}: {cause}", quote_path(Path::new(dir))))?
                }
            },
            Self::Revalidate(paths) => paths.iter().for_each(|path| os::revalidate(path.as_ref())),
        }
        Ok(())
    }
}

/// Runs `sandfs daemon helper`, which handles requests until the serving process closes stdin.
pub(crate) fn run() {
    let mut requests = io::stdin().lock();
    let mut replies = io::stdout().lock();
    while let Ok(request) = frame::receive::<HelperRequest>(&mut requests)
        && frame::send(&mut replies, &request.run()).is_ok()
    {}
}

struct Helper {
    child: Child,
    requests: ChildStdin,
    replies: ChildStdout,
}

/// A pool of helpers. It starts them on demand, and keeps idle ones for later requests.
pub(crate) struct Helpers {
    home: Home,
    idle: Mutex<Vec<Helper>>,
    /// Limits how many helpers work at once.
    permits: Semaphore,
}

impl Helpers {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), idle: Mutex::default(), permits: Semaphore::new(MAX_HELPERS) }
    }

    /// Returns an idle helper that is still running, or else starts one.
    fn take_or_start(&self) -> io::Result<Helper> {
        while let Some(mut helper) = self.idle.lock().pop() {
            if matches!(helper.child.try_wait(), Ok(None)) {
                return Ok(helper);
            }
        }
        let mut command =
            tokio::process::Command::from(sandfs_command(&self.home, &["daemon", "helper"]));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (requests, replies) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Helper { child, requests, replies })
    }

    /// Has a helper carry out `request`. A helper that passes the time limit is killed.
    pub async fn run(&self, request: &HelperRequest) -> io::Result<()> {
        let work = async {
            let _permit = self.permits.acquire().await;
            let mut helper = self.take_or_start()?;
            helper.requests.write_all(&frame::encode(request)?).await?;
            let reply: Reply = frame::decode(&frame::receive_body(&mut helper.replies).await?)?;
            self.idle.lock().push(helper);
            reply.map_err(io::Error::other)
        };
        tokio::time::timeout(TIME_LIMIT, work).await.unwrap_or_else(|_| {
            let message = format!("it took over {} s; try again", TIME_LIMIT.as_secs());
            Err(io::Error::new(io::ErrorKind::TimedOut, message))
        })
    }
}
