//! XDR (RFC 4506). The reader trusts no length, and the writer does not copy a payload.

use bytes::Bytes;
use nfsserve::xdr::XDR;
use sandfs_core::StateHold;

/// The error for bytes that do not decode as the procedure's arguments (`GARBAGE_ARGS`).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct GarbageArgs;

/// Reads values from a call. Variable-length ones are borrowed, so nothing is allocated.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    fn array<const N: usize>(&mut self) -> Result<[u8; N], GarbageArgs> {
        let (head, rest) = self.0.split_first_chunk().ok_or(GarbageArgs)?;
        self.0 = rest;
        Ok(*head)
    }

    pub fn u32(&mut self) -> Result<u32, GarbageArgs> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, GarbageArgs> {
        self.array().map(u64::from_be_bytes)
    }

    /// Reads variable-length opaque data of at most `limit` bytes.
    pub fn opaque(&mut self, limit: usize) -> Result<&'a [u8], GarbageArgs> {
        let len = Some(self.u32()? as usize).filter(|&len| len <= limit).ok_or(GarbageArgs)?;
        let (padded, rest) = self.0.split_at_checked(len.next_multiple_of(4)).ok_or(GarbageArgs)?;
        self.0 = rest;
        Ok(&padded[..len])
    }

    /// Reads a value of a type that has no variable-length part. Other types are unsafe to read
    /// this way, because nfsserve allocates whatever length the client states.
    pub fn fixed<T: XDR + Default + Copy>(&mut self) -> Result<T, GarbageArgs> {
        let mut value = T::default();
        value.deserialize(&mut self.0).map_err(|_| GarbageArgs)?;
        Ok(value)
    }
}

/// A reply under construction.
#[derive(Clone, Default)]
pub(crate) struct Reply {
    /// The encoded reply, up to its payload.
    pub head: Vec<u8>,
    /// File content that follows `head`, still unpadded.
    pub payload: Bytes,
    /// The state that the call has replaced. Freeing it takes time, which the client need not wait for.
    pub old_state: Option<StateHold>,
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

    /// Ends the reply with variable-length opaque data, without copying it.
    pub fn end_with(&mut self, payload: Bytes) {
        self.u32(payload.len() as u32);
        self.payload = payload;
    }
}
