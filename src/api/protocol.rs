//! What goes over the control socket: a greeting in text, and then requests and replies in
//! [frames](frame).
//!
//! The greeting and the [`STOP`] frame are the same in every version. Any command can therefore
//! report on any daemon, and stop it.

use std::{fmt, io, sync::LazyLock};

use sandfs_core::Result;

use super::{AnyReply, AnyRequest};
use crate::platform::frame;

/// The version of the protocol, which is a checksum of the layout of all requests and replies.
///
/// postcard does not name fields or variants, so two builds with different layouts would misread
/// each other without an error. A test fails while `protocol.txt` differs from the types.
static PROTOCOL: LazyLock<u32> = LazyLock::new(|| crc32fast::hash(include_bytes!("protocol.txt")));

/// The empty frame, which asks the daemon to stop.
pub(crate) const STOP: [u8; 4] = [0; 4];

/// The line that a daemon sends first on each connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Greeting {
    protocol: u32,
    /// The version of the daemon's program.
    pub version: String,
    /// The id of the serving process.
    pub pid: u32,
    /// The port of NFS and MOUNT on the loopback address.
    pub port: u16,
}

impl Greeting {
    pub(crate) fn new(port: u16) -> Self {
        let version = env!("CARGO_PKG_VERSION").into();
        Self { protocol: *PROTOCOL, version, pid: std::process::id(), port }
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

    /// Returns whether this build can send requests to the daemon.
    pub(crate) fn is_compatible(&self) -> bool {
        self.protocol == *PROTOCOL && self.version == env!("CARGO_PKG_VERSION")
    }
}

impl fmt::Display for Greeting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "sandfs {} {} {} {}", self.protocol, self.version, self.pid, self.port)
    }
}

// These four are not generic, so that the code for all messages is compiled once.

pub(crate) fn encode_request(request: &AnyRequest) -> io::Result<Vec<u8>> {
    frame::encode(request)
}

pub(crate) fn decode_request(body: &[u8]) -> io::Result<AnyRequest> {
    frame::decode(body)
}

pub(crate) fn encode_reply(reply: &Result<AnyReply>) -> io::Result<Vec<u8>> {
    frame::encode(reply)
}

pub(crate) fn decode_reply(body: &[u8]) -> io::Result<Result<AnyReply>> {
    frame::decode(body)
}

/// `OsString` has another layout on Windows, where both sides differ in the same way.
#[cfg(unix)]
#[test]
fn the_protocol_file_describes_the_present_messages() {
    assert!(
        super::schema::is_described_by::<(AnyRequest, Result<AnyReply>)>("src/api/protocol.txt"),
        "a request or a reply has changed; to record that, and so give the protocol a new version, \
         run: SANDFS_UPDATE_SCHEMA=1 scripts/test native protocol"
    );
}
