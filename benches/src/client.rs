//! A minimal NFS client that can have several calls in flight. `nfs3_client` has only one at a
//! time, and would add its own overhead to both sides of a ratio.

use std::{
    io::{BufReader, IoSlice, Read, Write},
    net::{Ipv4Addr, TcpStream},
};

use anyhow::{Context, Result, ensure};

const NFS: u32 = 100_003;
const MOUNT: u32 = 100_005;
/// The bit of a record marker that flags the last fragment.
const LAST: u32 = 1 << 31;
/// The lengths of an accepted reply's head, and of a node's attributes.
const HEAD: usize = 24;
const ATTRIBUTES: usize = 84;

pub type Handle = Vec<u8>;

/// Reads one record into the start of `buffer`, and returns its length.
pub fn receive(stream: &mut impl Read, buffer: &mut Vec<u8>) -> Result<usize> {
    let mut mark = [0; 4];
    stream.read_exact(&mut mark)?;
    let len = (u32::from_be_bytes(mark) & !LAST) as usize;
    buffer.resize(buffer.len().max(len), 0);
    stream.read_exact(&mut buffer[..len])?;
    Ok(len)
}

/// Sends two parts as one record.
pub fn send(mut stream: &TcpStream, head: &[u8], payload: &[u8]) -> Result<()> {
    let mark = (LAST | u32::try_from(head.len() + payload.len())?).to_be_bytes();
    let mut slices = [&mark, head, payload].map(IoSlice::new);
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        let written = stream.write_vectored(rest)?;
        IoSlice::advance_slices(&mut rest, written);
    }
    Ok(())
}

/// An encoded call, without its transaction id and its payload.
pub struct Call(Vec<u8>);

impl Call {
    fn new(program: u32, procedure: u32, subject: &[u8]) -> Self {
        Self(Vec::new()).words(&[0, 0, 2, program, 3, procedure, 0, 0, 0, 0]).opaque(subject)
    }

    fn words(mut self, words: &[u32]) -> Self {
        self.0.extend(words.iter().flat_map(|word| word.to_be_bytes()));
        self
    }

    fn long(self, value: u64) -> Self {
        self.words(&[(value >> 32) as u32, value as u32])
    }

    fn opaque(self, bytes: &[u8]) -> Self {
        let Self(mut all) = self.words(&[bytes.len() as u32]);
        all.extend(bytes);
        all.resize(all.len().next_multiple_of(4), 0);
        Self(all)
    }

    pub fn get_attr(node: &[u8]) -> Self {
        Self::new(NFS, 1, node)
    }

    pub fn lookup(dir: &[u8], name: &str) -> Self {
        Self::new(NFS, 3, dir).opaque(name.as_bytes())
    }

    pub fn read(file: &[u8], offset: usize, len: usize) -> Self {
        Self::new(NFS, 6, file).long(offset as u64).words(&[len as u32])
    }

    /// `len` must be a multiple of 4.
    pub fn write(file: &[u8], offset: usize, len: usize) -> Self {
        Self::new(NFS, 7, file).long(offset as u64).words(&[len as u32, 0, len as u32])
    }

    /// Starts the payload with eight random bytes, so that the store finds no duplicate of it.
    pub fn stamped(self) -> Self {
        self.long(fastrand::u64(..))
    }

    pub fn create(dir: &[u8], name: &str) -> Self {
        Self::new(NFS, 8, dir).opaque(name.as_bytes()).words(&[0; 7])
    }

    pub fn mkdir(dir: &[u8], name: &str) -> Self {
        Self::new(NFS, 9, dir).opaque(name.as_bytes()).words(&[0; 6])
    }
}

/// The unread rest of a successful reply.
pub struct Reply<'a>(&'a [u8]);

impl<'a> Reply<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).context("a reply is too short")
    }

    fn word(&mut self) -> Result<u32> {
        Ok(u32::from_be_bytes(self.take(4)?.try_into()?))
    }

    fn opaque(&mut self) -> Result<&'a [u8]> {
        let len = self.word()? as usize;
        Ok(&self.take(len.next_multiple_of(4))?[..len])
    }

    /// Skips a node's attributes, and returns whether it is a directory.
    fn attributes(&mut self) -> Result<bool> {
        Ok(self.word()? != 0 && self.take(ATTRIBUTES)?[3] == 2)
    }

    /// Returns the handle in the reply to a MNT or a LOOKUP.
    pub fn found(mut self) -> Result<Handle> {
        Ok(self.opaque()?.into())
    }

    /// Returns the handle in the reply to a CREATE or a MKDIR.
    pub fn made(mut self) -> Result<Handle> {
        self.word()?;
        self.found()
    }

    /// Returns the bytes in the reply to a READ.
    pub fn content(mut self) -> Result<&'a [u8]> {
        self.attributes()?;
        self.take(8)?;
        self.opaque()
    }
}

pub struct Client {
    stream: BufReader<TcpStream>,
    xid: u32,
    buffer: Vec<u8>,
    /// The length of the last reply.
    len: usize,
}

impl Client {
    pub fn over(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        let stream = BufReader::new(stream);
        let xid = fastrand::u32(..);
        Ok(Self { stream, xid, buffer: Vec::new(), len: 0 })
    }

    pub fn connect(port: u16) -> Result<Self> {
        Self::over(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?)
    }

    pub fn send(&mut self, call: &mut Call, payload: &[u8]) -> Result<()> {
        self.xid = self.xid.wrapping_add(1);
        call.0[..4].copy_from_slice(&self.xid.to_be_bytes());
        send(self.stream.get_ref(), &call.0, payload)
    }

    pub fn receive(&mut self) -> Result<Reply<'_>> {
        self.len = receive(&mut self.stream, &mut self.buffer)?;
        let mut reply = Reply(self.last_reply());
        let statuses = reply.take(HEAD + 4)?;
        ensure!(statuses[8..].iter().all(|&byte| byte == 0), "a call failed: {statuses:?}");
        Ok(reply)
    }

    pub fn last_reply(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    pub fn request(&mut self, mut call: Call) -> Result<Reply<'_>> {
        self.send(&mut call, &[])?;
        self.receive()
    }

    /// Makes the calls with `depth` of them in flight, and passes each reply to `take`.
    pub fn stream(
        &mut self,
        depth: usize,
        calls: impl Iterator<Item = Call>,
        payload: &[u8],
        mut take: impl FnMut(Reply<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut under_way = 0;
        for mut call in calls {
            self.send(&mut call, payload)?;
            if under_way + 1 == depth { take(self.receive()?)? } else { under_way += 1 }
        }
        (0..under_way).try_for_each(|_| take(self.receive()?))
    }

    pub fn mount(&mut self, name: &str) -> Result<Handle> {
        self.request(Call::new(MOUNT, 1, format!("/{name}").as_bytes()))?.found()
    }

    /// Returns the handle of each entry, with whether it is a directory.
    pub fn list(&mut self, dir: &[u8]) -> Result<Vec<(Handle, bool)>> {
        let mut entries = Vec::new();
        let mut cookie = 0;
        loop {
            let call = Call::new(NFS, 17, dir).long(cookie).long(0).words(&[1 << 20; 2]);
            let mut page = self.request(call)?;
            page.attributes()?;
            page.take(8)?;
            while page.word()? != 0 {
                let _file_id = page.take(8)?;
                let name = page.opaque()?;
                cookie = u64::from_be_bytes(page.take(8)?.try_into()?);
                let is_dir = page.attributes()?;
                ensure!(page.word()? != 0, "an entry has no handle");
                let handle = page.opaque()?;
                entries.extend((!matches!(name, b"." | b"..")).then(|| (handle.into(), is_dir)));
            }
            if page.word()? != 0 {
                return Ok(entries);
            }
        }
    }

    /// Lists all under `dir`, and returns its files.
    pub fn walk(&mut self, dir: &[u8]) -> Result<Vec<Handle>> {
        let mut files = Vec::new();
        for (handle, is_dir) in self.list(dir)? {
            if is_dir { files.extend(self.walk(&handle)?) } else { files.push(handle) }
        }
        Ok(files)
    }
}
