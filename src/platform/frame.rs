//! Frames messages for a socket or a pipe. A frame is a length of four bytes, little-endian, and
//! then that many bytes of postcard.

use std::io::{self, Read, Write};

use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt};

/// Returns the whole frame for a message.
pub(crate) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let len = u32::try_from(frame.len() - 4).map_err(|_| io::ErrorKind::FileTooLarge)?;
    frame[..4].copy_from_slice(&len.to_le_bytes());
    Ok(frame)
}

/// Decodes the body of a frame, which is all that follows its length.
pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
}

/// Writes one message and flushes it.
pub(crate) fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    to.write_all(&encode(message)?)?;
    to.flush()
}

/// Reads and decodes one message.
pub(crate) fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    decode(&read_body(from)?)
}

/// Reads the body of one frame. Memory grows with the bytes that arrive, so a wrong length cannot
/// exhaust it.
pub(crate) fn read_body(from: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut len = [0; 4];
    from.read_exact(&mut len)?;
    let len = u32::from_le_bytes(len);
    let mut body = Vec::new();
    from.take(len.into()).read_to_end(&mut body)?;
    check_complete(body, len)
}

/// Like [`read_body`], for an async stream.
pub(crate) async fn receive_body(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let len = from.read_u32_le().await?;
    let mut body = Vec::new();
    from.take(len.into()).read_to_end(&mut body).await?;
    check_complete(body, len)
}

fn check_complete(body: Vec<u8>, len: u32) -> io::Result<Vec<u8>> {
    if body.len() == len as usize { Ok(body) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
