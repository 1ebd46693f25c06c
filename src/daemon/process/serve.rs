//! The serving process: NFS and the control socket, on the same live workspaces.

use std::{
    fs::File,
    io::{self, Write},
    os::{fd::AsFd, unix::fs::MetadataExt},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use rustix::process::{Resource, getrlimit, setrlimit};
use sandfs_core::{Actor, Result};
use sandfs_nfs::Door;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, UnixListener, UnixStream},
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use super::{log, runtime};
use crate::daemon::{
    Greeting, Home, Session, cannot, frame, request::AnyRequest, service::Service,
};

/// The line on stderr that tells the supervisor that the store is open.
pub(super) const READY: &str = "ready";
/// Any status but 0 has the supervisor start another serving process.
const AGAIN: u8 = 75;

/// Takes over the sockets that the supervisor passed, so that no child inherits them.
fn sockets() -> io::Result<(UnixListener, TcpListener)> {
    let control = std::os::unix::net::UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let nfs = std::net::TcpListener::from(io::stdout().as_fd().try_clone_to_owned()?);
    nfs.local_addr()?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    control.set_nonblocking(true)?;
    nfs.set_nonblocking(true)?;
    Ok((UnixListener::from_std(control)?, TcpListener::from_std(nfs)?))
}

pub(crate) fn run(home: &Home) -> Result<ExitCode> {
    log::start(home);
    // Whatever a panic left half done, a new process starts from the journal.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("{panic}");
        if std::thread::current().name() == Some(sandfs_mcp::SHELL_THREAD) {
            // A script has changed nothing but its own copy.
            return;
        }
        let _ = writeln!(io::stderr(), "{panic}");
        std::process::abort()
    }));
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    let _ = setrlimit(Resource::Nofile, files);
    let runtime = runtime(tokio::runtime::Builder::new_multi_thread())?;
    let outcome = runtime.block_on(serve(home));
    runtime.shutdown_background();
    outcome
}

async fn serve(home: &Home) -> Result<ExitCode> {
    let (control, nfs) = sockets().map_err(cannot("take the supervisor's sockets"))?;
    let address = nfs.local_addr().map_err(cannot("listen"))?;
    let mut terminate = signal(SignalKind::terminate()).map_err(cannot("catch signals"))?;
    let service = Arc::new(Service::open(home, address).await?);
    let nfs = tokio::spawn(service.server().serve(nfs, Door::Loopback));
    let greeting = Greeting::new(address.port());
    tracing::info!(pid = greeting.pid, %address, "serving");
    let _ = writeln!(io::stderr(), "{READY}");

    let (stop, mut stops) = mpsc::channel(1);
    let mut abandoned = std::pin::pin!(abandoned(home, &service));
    let (asker, status) = loop {
        tokio::select! {
            accepted = control.accept() => match accepted {
                Ok((stream, _)) => {
                    tokio::spawn(converse(service.clone(), stream, greeting.clone(), stop.clone()));
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
            asker = stops.recv() => break (asker, ExitCode::SUCCESS),
            () = &mut abandoned => break (None, ExitCode::SUCCESS),
            _ = terminate.recv() => break (None, ExitCode::from(AGAIN)),
        }
    };
    // A call that is cut off here is sent again. One that met a closed store would get an error.
    nfs.abort();
    let _ = nfs.await;
    let closed = service.close().await;
    tracing::info!(?closed, "stopped");
    if let Some(mut asker) = asker {
        if let Err(error) = closed {
            let _ = asker.write_all(error.to_string().as_bytes()).await;
        }
        // The process's end closes it, which tells the command that the store is free.
        std::mem::forget(asker);
    }
    Ok(status)
}

/// Ends when the home was removed and nothing is mounted, so that nobody can want this daemon.
async fn abandoned(home: &Home, service: &Service) {
    let identity = || home.socket().metadata().ok().map(|socket| (socket.dev(), socket.ino()));
    let own = identity();
    while identity() == own || service.is_mounted() {
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

async fn converse(
    service: Arc<Service>,
    mut stream: UnixStream,
    greeting: Greeting,
    stop: mpsc::Sender<UnixStream>,
) -> io::Result<()> {
    stream.write_all(greeting.to_string().as_bytes()).await?;
    let client = format!("uid {}", stream.peer_cred()?.uid()).into();
    let actor = Actor { door: sandfs_core::Door::Command, client };
    let (mut session, presence) =
        Session::new(Some(service.clone()), service.sources.clone(), actor);
    let mut stream = BufReader::new(stream);
    loop {
        let body = frame::receive_body(&mut stream).await?;
        if body.is_empty() {
            return stop.send(stream.into_inner()).await.map_err(io::Error::other);
        }
        service.look_at_mounts();
        let mut work = std::pin::pin!(frame::decode::<AnyRequest>(&body)?.run(&mut session));
        // A client sends nothing while it waits, so this ends only if it has gone.
        let reply = tokio::select! {
            biased;
            reply = &mut work => reply?,
            _ = stream.fill_buf() => {
                drop(presence);
                return work.await.map(drop);
            }
        };
        stream.write_all(&reply).await?;
    }
}
