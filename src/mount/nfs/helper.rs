//! Helper processes, which make the system calls on the daemon's own mounts.
//!
//! A serving process that was killed in such a call would wait for ever on itself, and keep its
//! locks. A helper inherits no descriptor, so it just waits for the next serving process.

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
    platform::{Home, frame, own_command, shown},
};

const MAX_HELPERS: usize = 8;
const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub(crate) enum HelperRequest {
    /// Has the mount at this path write out all that it holds.
    Flush(OsString),
    /// Has the kernel write out, and ask again about, each of these paths.
    Revalidate(Vec<OsString>),
}

type Report = Result<(), String>;

impl HelperRequest {
    fn run(&self) -> Report {
        match self {
            Self::Flush(dir) => match os::flush(dir.as_ref()) {
                Err(it)
                    if matches!(
                        it.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle
                    ) => {}
                outcome => {
                    outcome.map_err(|cause| format!("{}: {cause}", shown(Path::new(dir))))?
                }
            },
            Self::Revalidate(paths) => paths.iter().for_each(|path| os::revalidate(path.as_ref())),
        }
        Ok(())
    }
}

/// The helper's own side. Ends when the serving process does.
pub(crate) fn run() {
    let (mut chores, mut reports) = (io::stdin().lock(), io::stdout().lock());
    while let Ok(chore) = frame::receive::<HelperRequest>(&mut chores)
        && frame::send(&mut reports, &chore.run()).is_ok()
    {}
}

struct Helper {
    child: Child,
    chores: ChildStdin,
    reports: ChildStdout,
}

/// Starts helpers as they are needed, and keeps them for the next chore.
pub(crate) struct Helpers {
    home: Home,
    idle: Mutex<Vec<Helper>>,
    places: Semaphore,
}

impl Helpers {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), idle: Mutex::default(), places: Semaphore::new(MAX_HELPERS) }
    }

    fn hire(&self) -> io::Result<Helper> {
        while let Some(mut helper) = self.idle.lock().pop() {
            if matches!(helper.child.try_wait(), Ok(None)) {
                return Ok(helper);
            }
        }
        let mut command =
            tokio::process::Command::from(own_command(&self.home, &["daemon", "helper"]));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (chores, reports) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Helper { child, chores, reports })
    }

    pub async fn run(&self, chore: &HelperRequest) -> io::Result<()> {
        let work = async {
            let _place = self.places.acquire().await;
            let mut helper = self.hire()?;
            helper.chores.write_all(&frame::encode(chore)?).await?;
            let report: Report = frame::decode(&frame::receive_body(&mut helper.reports).await?)?;
            self.idle.lock().push(helper);
            report.map_err(io::Error::other)
        };
        tokio::time::timeout(TIME_LIMIT, work).await.unwrap_or_else(|_| {
            let message = format!("it took over {} s; try again", TIME_LIMIT.as_secs());
            Err(io::Error::new(io::ErrorKind::TimedOut, message))
        })
    }
}
