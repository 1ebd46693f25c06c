//! The supervisor: holds the sockets, and starts the serving process again when it dies.

use std::{
    fs::File,
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    process::{ExitStatus, Stdio},
    time::{Duration, Instant},
};

use sandfs_core::{Error, ErrorKind, Result};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{log, serve::READY};
use crate::{
    client::Client,
    mount::nfs::MountTable,
    platform::{
        Home, cannot, child_error, control::Sockets, listen, own_command, runtime, shown, system,
        system::StopSignals,
    },
};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

fn nfs_listener(home: &Home, port: Option<u16>) -> Result<TcpListener> {
    let mut addresses = home.addresses();
    let remembered = addresses.first().map(SocketAddr::port);
    if port.is_some_and(|port| Some(port) != remembered)
        && let Some(mount) = MountTable::read(home)?.mounts.first()
    {
        let message = format!("{} needs the old port; unmount it first", shown(&mount.dir));
        return Err(Error::new(ErrorKind::Busy, message));
    }
    let port = port.or(remembered).unwrap_or(0);
    let listener = listen((Ipv4Addr::LOCALHOST, port).into()).map_err(|cause| {
        let message = format!(
            "cannot serve on port {port}: {cause}; free it, or choose another with \
             \"sandfs daemon start --port N\""
        );
        Error::new(ErrorKind::Busy, message)
    })?;
    let address = listener.local_addr().map_err(cannot("listen"))?;
    addresses.splice(..addresses.len().min(1), [address]);
    home.set_addresses(&addresses)?;
    Ok(listener)
}

fn claim(home: &Home) -> Result<File> {
    let lock = home.daemon_lock()?;
    // A daemon that is just stopping needs a moment.
    for _ in 0..500 {
        if let Some(client) = Client::connect(home, Client::GREETING_TIMEOUT)? {
            let message = format!("a daemon runs already, as process {}", client.greeting().pid);
            return Err(Error::new(ErrorKind::Busy, message));
        }
        if lock.try_lock().is_ok() {
            return Ok(lock);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let message = format!("a daemon has the home but does not answer; see {}", shown(&home.log()));
    Err(Error::new(ErrorKind::Busy, message))
}

/// Serves `home` until the daemon is stopped. Once it serves, a `detached` one says so on stderr,
/// and closes that.
pub(crate) fn run(home: &Home, port: Option<u16>, detached: bool) -> Result<()> {
    system::settle(detached).map_err(cannot("leave the terminal"))?;
    std::env::set_current_dir("/").map_err(cannot("leave the folder"))?;
    system::keep_descriptors();
    home.prepare()?;
    let _lock = claim(home)?;
    log::start(home);
    let sockets =
        Sockets::new(home, nfs_listener(home, port)?).map_err(cannot("make the control socket"))?;
    runtime(tokio::runtime::Builder::new_current_thread())?.block_on(async {
        let signals = StopSignals::new().map_err(cannot("catch signals"))?;
        let (has_served, is_stopping) = (false, false);
        Supervisor { home, sockets, signals, detached, has_served, is_stopping }.run().await
    })
}

struct Supervisor<'a> {
    home: &'a Home,
    sockets: Sockets,
    signals: StopSignals,
    detached: bool,
    has_served: bool,
    is_stopping: bool,
}

impl Supervisor<'_> {
    async fn run(&mut self) -> Result<()> {
        let mut pause = Duration::ZERO;
        loop {
            let (began, mut said) = (Instant::now(), Vec::new());
            let outcome = self.watch_one(&mut said).await;
            let error = match outcome {
                Ok(status) if status.success() || self.is_stopping => return Ok(()),
                Ok(status) => child_error(said.join("\n").as_bytes(), status),
                Err(cause) => cannot("run the serving process")(cause),
            };
            if !self.has_served || !self.home.socket().exists() {
                return Err(error);
            }
            tracing::warn!("starting the serving process again: {error}");
            // One that was killed has said nothing, and is replaced without delay.
            let is_failing = !said.is_empty() && began.elapsed() < LONGEST_PAUSE;
            let first = Duration::from_millis(10);
            pause = if is_failing { (pause * 2).clamp(first, LONGEST_PAUSE) } else { first };
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = self.signals.next() => return Ok(()),
            }
        }
    }

    /// Runs one serving process to its end.
    async fn watch_one(&mut self, said: &mut Vec<String>) -> io::Result<ExitStatus> {
        let mut command = own_command(self.home, &["daemon", "serve"]);
        self.sockets.hand_to(system::apart(&mut command))?;
        let mut child = tokio::process::Command::from(command).stderr(Stdio::piped()).spawn()?;
        let pipe = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let mut lines = BufReader::new(pipe).lines();
        loop {
            tokio::select! {
                line = lines.next_line() => match line {
                    Ok(Some(line)) if line == READY => self.announce()?,
                    Ok(Some(line)) if said.len() < 100 => said.push(line),
                    Ok(Some(_)) => {}
                    _ => return child.wait().await,
                },
                () = self.signals.next() => {
                    self.is_stopping = true;
                    system::terminate(&mut child);
                }
            }
        }
    }

    fn announce(&mut self) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_served, true) && self.detached {
            let _ = io::Write::write_all(&mut io::stderr(), format!("{READY}\n").as_bytes());
            system::close_stderr()?;
        }
        Ok(())
    }
}
