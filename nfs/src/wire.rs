//! XDR, read without trusting any length and written without copying a payload.

use bytes::Bytes;
use nfsserve::xdr::XDR;

/// The bytes do not fit the procedure's arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Garbage;

/// Reads values from a call. Variable-length ones are borrowed, so nothing is allocated.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Garbage> {
        let (head, rest) = self.0.split_first_chunk().ok_or(Garbage)?;
        self.0 = rest;
        Ok(*head)
    }

    pub fn u32(&mut self) -> Result<u32, Garbage> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Garbage> {
        self.array().map(u64::from_be_bytes)
    }

    /// Counted bytes, of which there may be `limit`.
    pub fn opaque(&mut self, limit: usize) -> Result<&'a [u8], Garbage> {
        let len = Some(self.u32()? as usize).filter(|&len| len <= limit).ok_or(Garbage)?;
        let (padded, rest) = self.0.split_at_checked(len.next_multiple_of(4)).ok_or(Garbage)?;
        self.0 = rest;
        Ok(&padded[..len])
    }

    /// Only for types with no counted part: the library allocates whatever a count asks for.
    pub fn fixed<T: XDR + Default + Copy>(&mut self) -> Result<T, Garbage> {
        let mut value = T::default();
        value.deserialize(&mut self.0).map_err(|_| Garbage)?;
        Ok(value)
    }
}

/// A reply under construction.
#[derive(Clone, Default)]
pub(crate) struct Reply {
    pub head: Vec<u8>,
    /// File content that follows `head`, still unpadded.
    pub payload: Bytes,
}

impl Reply {
    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.head.extend_from_slice(&value.to_be_bytes());
        self
    }

    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.head.extend_from_slice(&value.to_be_bytes());
        self
    }

    pub fn bool(&mut self, value: bool) -> &mut Self {
        self.u32(value.into())
    }

    pub fn opaque(&mut self, bytes: &[u8]) -> &mut Self {
        self.u32(bytes.len() as u32).head.extend_from_slice(bytes);
        self.head.resize(self.head.len().next_multiple_of(4), 0);
        self
    }

    pub fn put(&mut self, value: &impl XDR) -> &mut Self {
        // Writing to a vector cannot fail.
        let _ = value.serialize(&mut self.head);
        self
    }

    /// Ends the reply with counted bytes.
    pub fn end_with(&mut self, payload: Bytes) {
        self.u32(payload.len() as u32);
        self.payload = payload;
    }
}
