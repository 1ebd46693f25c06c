//! What goes over the control socket: a greeting in text, then messages, each after its length.
//!
//! The greeting, and the empty message that stops the daemon, are the same in every version, so
//! that any command can tell of, and stop, any daemon.

use std::{
    fmt,
    io::{self, Read, Write},
};

use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt};

/// Counts the changes to requests and replies.
const PROTOCOL: u32 = 6;

/// What a daemon says first on each connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Greeting {
    protocol: u32,
    /// The version of the program that serves.
    pub version: String,
    /// The serving process.
    pub pid: u32,
    /// The port of NFS and MOUNT on the loopback address.
    pub port: u16,
}

impl Greeting {
    pub(crate) fn new(port: u16) -> Self {
        let version = env!("CARGO_PKG_VERSION").into();
        Self { protocol: PROTOCOL, version, pid: std::process::id(), port }
    }

    pub(crate) fn parse(line: &str) -> Option<Self> {
        let mut words = line.strip_prefix("sandfs ")?.split_whitespace();
        Some(Self {
            protocol: words.next()?.parse().ok()?,
            version: words.next()?.into(),
            pid: words.next()?.parse().ok()?,
            port: words.next()?.parse().ok()?,
        })
    }

    pub(crate) fn is_compatible(&self) -> bool {
        self.protocol == PROTOCOL && self.version == env!("CARGO_PKG_VERSION")
    }
}

impl fmt::Display for Greeting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "sandfs {} {} {} {}", self.protocol, self.version, self.pid, self.port)
    }
}

pub(crate) const STOP: [u8; 4] = [0; 4];

pub(crate) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let len = u32::try_from(frame.len() - 4).map_err(|_| io::ErrorKind::FileTooLarge)?;
    frame[..4].copy_from_slice(&len.to_le_bytes());
    Ok(frame)
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
}

pub(crate) fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    to.write_all(&encode(message)?)?;
    to.flush()
}

fn whole(body: Vec<u8>, len: u32) -> io::Result<Vec<u8>> {
    if body.len() == len as usize { Ok(body) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// Memory grows with the bytes that arrive, not with the length that is claimed.
pub(crate) fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let (mut len, mut body) = ([0; 4], Vec::new());
    from.read_exact(&mut len)?;
    let len = u32::from_le_bytes(len);
    from.take(len.into()).read_to_end(&mut body)?;
    decode(&whole(body, len)?)
}

pub(crate) async fn receive_body(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let (len, mut body) = (from.read_u32_le().await?, Vec::new());
    from.take(len.into()).read_to_end(&mut body).await?;
    whole(body, len)
}
