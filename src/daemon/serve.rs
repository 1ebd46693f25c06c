//! The serving process, which serves NFS and the control socket on the same open workspaces.

use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use sandfs_core::{Actor, Error, ErrorKind, Interface, Result};
use sandfs_nfs::Admission;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::mpsc,
};

use super::log;
use crate::{
    api::{Greeting, Handler, protocol},
    host::Host,
    platform::{
        Home, cannot, control,
        control::{Accepted, Listener},
        frame, into_async, runtime, system,
    },
};

/// The line on stderr that tells the supervisor that the store is open.
pub(super) const READY: &str = "ready";
/// The exit status that asks for a restart. The supervisor starts another serving process after any
/// status but 0.
const RESTART_STATUS: u8 = 75;

/// Runs `sandfs daemon serve` until the daemon is stopped.
pub(crate) fn run(home: &Home) -> Result<ExitCode> {
    log::start(home);
    // A panic aborts the process. The next process recovers from the journal, so nothing that the
    // panic left half done is used.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("{panic}");
        if std::thread::current().name() == Some(sandfs_mcp::SHELL_THREAD) {
            // A shell script changes only its own transaction, so the process can go on.
            return;
        }
        let _ = writeln!(io::stderr(), "{panic}");
        std::process::abort()
    }));
    crate::platform::use_workers();
    system::raise_open_file_limit();
    system::set_close_on_exec();
    let runtime = runtime(tokio::runtime::Builder::new_multi_thread())?;
    let outcome = runtime.block_on(serve(home));
    runtime.shutdown_background();
    outcome
}

async fn serve(home: &Home) -> Result<ExitCode> {
    let (mut control, nfs) =
        Listener::take(home).map_err(cannot("take the supervisor's sockets"))?;
    let nfs = into_async(nfs).map_err(cannot("listen"))?;
    let address = nfs.local_addr().map_err(cannot("listen"))?;
    let mut terminate = system::StopSignals::new().map_err(cannot("catch signals"))?;
    let host = Host::open(home, address).await?;
    let nfs = tokio::spawn(host.nfs_server()?.serve(nfs, Admission::LOCAL));
    host.resume().await;
    let greeting = Greeting::new(address.port());
    tracing::info!(pid = greeting.pid, %address, "serving");
    let _ = writeln!(io::stderr(), "{READY}");

    let (stop, mut stops) = mpsc::channel(1);
    let mut abandoned = std::pin::pin!(wait_until_abandoned(home, &host));
    let (stop_client, status) = loop {
        tokio::select! {
            accepted = control.accept() => match accepted {
                Ok(client) => {
                    let greeting = greeting.clone();
                    tokio::spawn(serve_connection(host.clone(), client, greeting, stop.clone()));
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
            stop_client = stops.recv() => break (stop_client, ExitCode::SUCCESS),
            () = &mut abandoned => break (None, ExitCode::SUCCESS),
            () = terminate.next() => break (None, ExitCode::from(RESTART_STATUS)),
        }
    };
    // The NFS server stops before the store closes. A client resends a call that is cut off, but a
    // call that reached a closed store would fail.
    nfs.abort();
    let _ = nfs.await;
    let closed = host.shut_down().await;
    tracing::info!(?closed, "stopped");
    if let Some(mut stop_client) = stop_client {
        if let Err(error) = closed {
            let _ = stop_client.write_all(error.to_string().as_bytes()).await;
        }
        // The connection stays open until this process exits. Its end tells the client that the
        // store is free.
        std::mem::forget(stop_client);
    }
    Ok(status)
}

/// Returns once the control socket was removed or replaced and nothing is mounted. No client can
/// reach this daemon then.
async fn wait_until_abandoned(home: &Home, host: &Host) {
    let identity = || control::identity(home);
    let own = identity();
    while identity() == own || host.is_mounted() {
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

/// Serves one connection to the control socket, until its client disconnects or asks the daemon to
/// stop. An empty frame is the request to stop.
async fn serve_connection(
    host: Host,
    (mut stream, client): (Accepted, String),
    greeting: Greeting,
    stop: mpsc::Sender<Accepted>,
) -> io::Result<()> {
    stream.write_all(greeting.to_string().as_bytes()).await?;
    let actor = Actor { door: Interface::Command, client: client.as_str().into() };
    let (mut session, presence) = host.session(actor);
    let mut stream = BufReader::new(stream);
    loop {
        let body = frame::receive_body(&mut stream).await?;
        if body.is_empty() {
            return stop.send(stream.into_inner()).await.map_err(io::Error::other);
        }
        host.reload_mounts();
        let request = match protocol::decode_request(&body) {
            Ok(request) => request,
            Err(cause) => {
                // The body may hold credentials or a user's files, so only its size is logged.
                tracing::warn!(client, bytes = body.len(), "cannot decode a request: {cause}");
                return stream.write_all(&protocol::encode_reply(&Err(undecodable(&cause)))?).await;
            }
        };
        let mut work = session.handle_any(request);
        // A client sends nothing while it waits, so the socket is readable only if it has gone.
        let reply = tokio::select! {
            biased;
            reply = &mut work => reply,
            _ = stream.fill_buf() => {
                drop(presence);
                let _ = work.await;
                return Ok(());
            }
        };
        let encoded = protocol::encode_reply(&reply)?;
        drop(reply);
        stream.write_all(&encoded).await?;
    }
}

/// Returns the error for a request that cannot be decoded.
fn undecodable(cause: &io::Error) -> Error {
    let message = format!(
        "the daemon cannot read the request ({cause}), and did nothing; run \"sandfs daemon stop\" \
         and try again"
    );
    Error::new(ErrorKind::Invalid, message)
}
