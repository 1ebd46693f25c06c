//! Starts a daemon that outlives the command.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use sandfs_core::{Error, ErrorKind, Result};

use super::serve::READY;
use crate::{
    client::Client,
    platform::{Home, cannot, child_error, own_command, system},
};

/// Returns once a daemon serves `home`, on `port` if one is given.
pub(crate) fn start(home: &Home, port: Option<u16>) -> Result<Client> {
    home.prepare()?;
    let lock = home.start_lock()?;
    lock.lock().map_err(cannot("wait for the daemon to start"))?;
    if let Some(client) = Client::connect(home, Client::GREETING_TIMEOUT)? {
        let present = client.greeting().port;
        if port.is_some_and(|port| port != present) {
            let message =
                format!("the daemon runs on port {present}; first \"sandfs daemon stop\"");
            return Err(Error::new(ErrorKind::Busy, message));
        }
        return Ok(client);
    }
    // A pipe that the daemon inherited would never end, and a file would keep its mount busy.
    system::keep_descriptors();
    let mut command = own_command(home, &["daemon", "run", "--detached"]);
    command.args(port.map(|port| format!("--port={port}")));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut supervisor = command.spawn().map_err(cannot("start the daemon"))?;
    // It says when it serves, or why it cannot. Another process may keep the pipe open.
    let lines =
        supervisor.stderr.take().into_iter().flat_map(|pipe| BufReader::new(pipe).split(b'\n'));
    let complaint =
        Vec::from_iter(lines.map_while(|line| line.ok().filter(|it| it != READY.as_bytes())))
            .join(&b'\n');
    match Client::connect(home, Client::GREETING_TIMEOUT)? {
        Some(client) => Ok(client),
        None => {
            Err(child_error(&complaint, supervisor.wait().map_err(cannot("start the daemon"))?))
        }
    }
}
