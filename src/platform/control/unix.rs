//! The control socket on Linux and macOS, in a folder that only its owner can enter.
//!
//! The supervisor holds this socket and the NFS socket. While no serving process runs, a client
//! therefore waits instead of failing.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{fs::MetadataExt, net},
    },
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use tokio::net::{UnixListener, UnixStream};

use crate::platform::Home;

/// A length below every system's limit on the path of a socket.
const MAX_SOCKET_PATH: usize = 100;

/// A blocking client's end of a connection.
pub(crate) type Stream = net::UnixStream;
/// An async client's end of a connection.
pub(crate) type AsyncStream = UnixStream;
/// The daemon's end of a connection.
pub(crate) type Accepted = UnixStream;

/// Calls `open` with a path to the socket. If the real path is too long for a socket address, it
/// passes a shorter one that leads to the same place.
fn with_socket<T>(path: &Path, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    if path.as_os_str().len() <= MAX_SOCKET_PATH {
        open(path)
    } else if cfg!(target_os = "linux") {
        let dir = File::open(dir)?;
        open(&PathBuf::from(format!("/proc/self/fd/{}", dir.as_raw_fd())).join(name))
    } else {
        let short = tempfile::tempdir_in("/tmp")?;
        std::os::unix::fs::symlink(dir, short.path().join("run"))?;
        open(&short.path().join("run").join(name))
    }
}

pub(crate) fn connect(home: &Home) -> io::Result<Stream> {
    with_socket(&home.socket(), |path| Stream::connect(path))
}

/// Connects for use in the current tokio runtime. It blocks only while the daemon has thousands of
/// other connections to accept.
pub(crate) fn connect_async(home: &Home) -> io::Result<AsyncStream> {
    connect_async_at(&home.socket())
}

/// Like [`connect_async`], for the socket of [`Listener::bind`].
pub(crate) fn connect_async_at(socket: &Path) -> io::Result<AsyncStream> {
    let stream = with_socket(socket, |path| Stream::connect(path))?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

/// Returns whether connecting failed because no process listens.
pub(crate) fn has_no_listener(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
}

/// Sets how long a read may wait.
pub(crate) fn set_read_timeout(stream: &Stream, timeout: Option<Duration>) -> io::Result<()> {
    stream.set_read_timeout(timeout)
}

/// Returns a value that changes when the socket is removed or replaced.
pub(crate) fn identity(home: &Home) -> Option<String> {
    home.socket().metadata().ok().map(|socket| format!("{} {}", socket.dev(), socket.ino()))
}

/// The control socket and the NFS socket, as the supervisor holds them.
pub(crate) struct Sockets([OwnedFd; 2]);

impl Sockets {
    pub fn new(home: &Home, nfs: std::net::TcpListener) -> io::Result<Self> {
        let _ = fs::remove_file(home.socket());
        Ok(Self([
            with_socket(&home.socket(), |path| net::UnixListener::bind(path))?.into(),
            nfs.into(),
        ]))
    }

    /// Passes the sockets to a serving process as its stdin and stdout.
    pub fn hand_to(&self, command: &mut Command) -> io::Result<()> {
        command.stdin(self.0[0].try_clone()?).stdout(self.0[1].try_clone()?);
        Ok(())
    }
}

/// A listener on the control socket, or on another socket in its folder.
pub(crate) struct Listener(UnixListener);

impl Listener {
    /// Takes the control socket from stdin and the NFS socket from stdout. Both streams then lead
    /// to `/dev/null`, so that no child inherits the sockets.
    pub fn take(_: &Home) -> io::Result<(Self, std::net::TcpListener)> {
        let control = net::UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        let nfs = std::net::TcpListener::from(io::stdout().as_fd().try_clone_to_owned()?);
        nfs.local_addr()?;
        let null = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        control.set_nonblocking(true)?;
        Ok((Self(UnixListener::from_std(control)?), nfs))
    }

    /// Listens on a new socket among the home's runtime files.
    pub fn bind(socket: &Path) -> io::Result<Self> {
        with_socket(socket, |path| UnixListener::bind(path)).map(Self)
    }

    /// Accepts the next client, and returns it with its name for the log.
    pub async fn accept(&mut self) -> io::Result<(Accepted, String)> {
        let (stream, _) = self.0.accept().await?;
        let client = stream.peer_cred().map_or("unknown".into(), |it| format!("uid {}", it.uid()));
        Ok((stream, client))
    }
}
