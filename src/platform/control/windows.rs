//! The control socket on Windows, which is a local named pipe that only its owner can open.
//!
//! The pipe's name is random and is kept in the home, so that no other user can create it first.

use std::{
    fs::{self, File},
    io,
    path::Path,
    process::{Command, Stdio},
    ptr,
    time::Duration,
};

use tokio::net::windows::named_pipe::{
    ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions,
};
use windows_sys::{
    Win32::{
        Foundation::{ERROR_PIPE_BUSY, LocalFree},
        Security::{
            Authorization::ConvertStringSecurityDescriptorToSecurityDescriptorW,
            SECURITY_ATTRIBUTES,
        },
    },
    w,
};

use crate::platform::Home;

pub(crate) type Stream = File;
pub(crate) type AsyncStream = NamedPipeClient;
pub(crate) type Accepted = NamedPipeServer;

/// Calls `open` with the pipe's name. It retries while the pipe is busy, which it is between two
/// clients.
fn with_pipe<T>(socket: &Path, open: impl Fn(&str) -> io::Result<T>) -> io::Result<T> {
    let name = fs::read_to_string(socket)?;
    for _ in 0..10_000 {
        match open(&name) {
            Err(cause) if cause.raw_os_error() == Some(ERROR_PIPE_BUSY as i32) => {
                std::thread::sleep(Duration::from_millis(2))
            }
            outcome => return outcome,
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

pub(crate) fn connect(home: &Home) -> io::Result<Stream> {
    with_pipe(&home.socket(), |name| File::options().read(true).write(true).open(name))
}

pub(crate) fn connect_async(home: &Home) -> io::Result<AsyncStream> {
    connect_async_at(&home.socket())
}

/// Like [`connect_async`], for the socket of [`Listener::bind`].
pub(crate) fn connect_async_at(socket: &Path) -> io::Result<AsyncStream> {
    with_pipe(socket, |name| ClientOptions::new().open(name))
}

/// Returns whether connecting failed because no process listens.
pub(crate) fn has_no_listener(cause: &io::Error) -> bool {
    cause.kind() == io::ErrorKind::NotFound
}

/// Does nothing. The pipe exists only while a serving process does, so a read cannot wait for a
/// process that has gone.
pub(crate) fn set_read_timeout(_: &Stream, _: Option<Duration>) -> io::Result<()> {
    Ok(())
}

/// Returns a value that changes when the file with the pipe's name is removed or replaced.
pub(crate) fn identity(home: &Home) -> Option<String> {
    fs::read_to_string(home.socket()).ok()
}

/// Holds nothing on Windows. Each serving process opens its own listeners, and clients reconnect.
pub(crate) struct Sockets;

impl Sockets {
    pub fn new(_: &Home, _: std::net::TcpListener) -> io::Result<Self> {
        Ok(Self)
    }

    pub fn hand_to(&self, command: &mut Command) -> io::Result<()> {
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Ok(())
    }
}

/// A listener on a pipe.
pub(crate) struct Listener {
    name: String,
    /// The pipe instance to which the next client connects.
    next: NamedPipeServer,
}

/// Creates an instance of the pipe that only its owner can open.
#[allow(unsafe_code, reason = "tokio takes a pipe's rights only as a pointer")]
fn create_instance(name: &str, is_first: bool) -> io::Result<NamedPipeServer> {
    let mut rights =
        SECURITY_ATTRIBUTES { nLength: size_of::<SECURITY_ATTRIBUTES>() as u32, ..<_>::default() };
    let only_owner = w!("D:P(A;;GA;;;OW)");
    // SAFETY: the first call allocates the descriptor, the second reads it, and the third frees it.
    unsafe {
        if ConvertStringSecurityDescriptorToSecurityDescriptorW(
            only_owner,
            1,
            &mut rights.lpSecurityDescriptor,
            ptr::null_mut(),
        ) == 0
        {
            return Err(io::Error::last_os_error());
        }
        let mut options = ServerOptions::new();
        let pipe = options
            .first_pipe_instance(is_first)
            .create_with_security_attributes_raw(name, (&raw mut rights).cast());
        LocalFree(rights.lpSecurityDescriptor);
        pipe
    }
}

impl Listener {
    /// Binds the NFS socket to the recorded address, and creates a pipe with a new name.
    pub fn take(home: &Home) -> io::Result<(Self, std::net::TcpListener)> {
        let nfs =
            std::net::TcpListener::bind(home.addresses().first().ok_or(io::ErrorKind::NotFound)?)?;
        Ok((Self::bind(&home.socket())?, nfs))
    }

    /// Creates a pipe with a new name, and writes that name to the file `socket`.
    pub fn bind(socket: &Path) -> io::Result<Self> {
        let name = format!(r"\\.\pipe\sandfs-{:032x}", fastrand::u128(..));
        let next = create_instance(&name, true)?;
        fs::write(socket, &name)?;
        Ok(Self { name, next })
    }

    /// Accepts the next client, and returns it with its name for the log.
    pub async fn accept(&mut self) -> io::Result<(Accepted, String)> {
        let connected = self.next.connect().await;
        let pipe = std::mem::replace(&mut self.next, create_instance(&self.name, false)?);
        connected.map(|()| (pipe, "owner".into()))
    }
}
