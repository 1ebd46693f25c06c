//! Starts a daemon that outlives the command.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use sandfs_core::{Error, ErrorKind, Result};

use super::serve::READY;
use crate::{
    client::Client,
    platform::{Home, cannot, child_error, sandfs_command, system},
};

/// Starts a daemon for `home` unless one runs already, and returns a client that is connected to
/// it. Fails if the running daemon is not on the given `port`.
pub(crate) fn start(home: &Home, port: Option<u16>) -> Result<Client> {
    home.prepare()?;
    let lock = home.start_lock()?;
    lock.lock().map_err(cannot("wait for the daemon to start"))?;
    if let Some(client) = Client::connect(home, Client::GREETING_TIMEOUT)? {
        let current = client.greeting().port;
        if port.is_some_and(|port| port != current) {
            let message =
                format!("the daemon runs on port {current}; first \"sandfs daemon stop\"");
            return Err(Error::new(ErrorKind::Busy, message));
        }
        return Ok(client);
    }
    // The daemon must inherit no descriptor. An inherited pipe would never be closed, and an
    // inherited file would keep its mount busy.
    system::set_close_on_exec();
    let mut command = sandfs_command(home, &["daemon", "run", "--detached"]);
    command.args(port.map(|port| format!("--port={port}")));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut supervisor = command.spawn().map_err(cannot("start the daemon"))?;
    // The supervisor prints `READY` once it serves, or else an error. Reading stops at that line,
    // because another process may keep the pipe open.
    let lines =
        supervisor.stderr.take().into_iter().flat_map(|pipe| BufReader::new(pipe).split(b'\n'));
    let error_text =
        Vec::from_iter(lines.map_while(|line| line.ok().filter(|it| it != READY.as_bytes())))
            .join(&b'\n');
    match Client::connect(home, Client::GREETING_TIMEOUT)? {
        Some(client) => Ok(client),
        None => {
            Err(child_error(&error_text, supervisor.wait().map_err(cannot("start the daemon"))?))
        }
    }
}
