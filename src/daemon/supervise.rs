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
        Home, cannot, child_error, control::Sockets, listen, quote_path, runtime, sandfs_command,
        system, system::StopSignals,
    },
};

/// The longest delay between two starts of a serving process that keeps failing.
const MAX_RESTART_DELAY: Duration = Duration::from_secs(5);

/// Binds the NFS socket and records its address in the home. Without `port` it reuses the last
/// port, on which existing mounts depend.
fn bind_nfs_socket(home: &Home, port: Option<u16>) -> Result<TcpListener> {
    let mut addresses = home.addresses();
    let remembered = addresses.first().map(SocketAddr::port);
    if port.is_some_and(|port| Some(port) != remembered)
        && let Some(mount) = MountTable::read(home)?.mounts.first()
    {
        let message = format!("{} needs the old port; unmount it first", quote_path(&mount.dir));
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

/// Takes the lock that allows one daemon for each home. Fails if another daemon has it.
fn lock_home(home: &Home) -> Result<File> {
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
    let message = format!(
        "another daemon has locked the home but does not reply; see {}",
        quote_path(&home.log())
    );
    Err(Error::new(ErrorKind::Busy, message))
}

/// Serves `home` until the daemon is stopped. With `detached`, the supervisor prints [`READY`] on
/// stderr once the daemon serves, and then closes stderr.
pub(crate) fn run(home: &Home, port: Option<u16>, detached: bool) -> Result<()> {
    system::daemonize(detached).map_err(cannot("leave the terminal"))?;
    std::env::set_current_dir("/").map_err(cannot("leave the folder"))?;
    system::set_close_on_exec();
    home.prepare()?;
    let _lock = lock_home(home)?;
    log::start(home);
    let sockets = Sockets::new(home, bind_nfs_socket(home, port)?)
        .map_err(cannot("make the control socket"))?;
    runtime(tokio::runtime::Builder::new_current_thread())?.block_on(async {
        let signals = StopSignals::new().map_err(cannot("catch signals"))?;
        let mut supervisor =
            Supervisor { home, sockets, signals, detached, has_served: false, is_stopping: false };
        supervisor.run().await
    })
}

struct Supervisor<'a> {
    home: &'a Home,
    sockets: Sockets,
    signals: StopSignals,
    detached: bool,
    /// Whether any serving process has become ready. Until then a failure ends the supervisor.
    has_served: bool,
    is_stopping: bool,
}

impl Supervisor<'_> {
    async fn run(&mut self) -> Result<()> {
        let mut delay = Duration::ZERO;
        loop {
            let began = Instant::now();
            let mut stderr_lines = Vec::new();
            let outcome = self.run_serving_process(&mut stderr_lines).await;
            let error = match outcome {
                Ok(status) if status.success() || self.is_stopping => return Ok(()),
                Ok(status) => child_error(stderr_lines.join("\n").as_bytes(), status),
                Err(cause) => cannot("run the serving process")(cause),
            };
            if !self.has_served || !self.home.socket().exists() {
                return Err(error);
            }
            tracing::warn!("starting the serving process again: {error}");
            // A process that was killed has printed nothing, and is replaced at once. One that
            // fails soon after its start gets a growing delay.
            let is_failing = !stderr_lines.is_empty() && began.elapsed() < MAX_RESTART_DELAY;
            let min_delay = Duration::from_millis(10);
            delay = if is_failing {
                (delay * 2).clamp(min_delay, MAX_RESTART_DELAY)
            } else {
                min_delay
            };
            tokio::select! {
                () = tokio::time::sleep(delay) => {}
                () = self.signals.next() => return Ok(()),
            }
        }
    }

    /// Runs one serving process until it exits, and collects its first lines of stderr in
    /// `stderr_lines`.
    async fn run_serving_process(
        &mut self,
        stderr_lines: &mut Vec<String>,
    ) -> io::Result<ExitStatus> {
        let mut command = sandfs_command(self.home, &["daemon", "serve"]);
        self.sockets.hand_to(system::new_process_group(&mut command))?;
        let mut child = tokio::process::Command::from(command).stderr(Stdio::piped()).spawn()?;
        let pipe = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let mut lines = BufReader::new(pipe).lines();
        loop {
            tokio::select! {
                line = lines.next_line() => match line {
                    Ok(Some(line)) if line == READY => self.report_ready()?,
                    Ok(Some(line)) if stderr_lines.len() < 100 => stderr_lines.push(line),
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

    /// Tells the command that started the daemon that it is ready. Only the first call has an
    /// effect.
    fn report_ready(&mut self) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_served, true) && self.detached {
            let _ = io::Write::write_all(&mut io::stderr(), format!("{READY}\n").as_bytes());
            system::close_stderr()?;
        }
        Ok(())
    }
}
