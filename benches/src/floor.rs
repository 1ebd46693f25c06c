//! An NFS server that answers from memory and does nothing else. The time that programs take in a
//! mount of it is the floor that the kernel's client sets for any server.
//!
//! It checks no permission, saves nothing, and keeps a file's ctime wherever a client would
//! otherwise read the file again.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, BufReader, Read},
    net::{Ipv4Addr, TcpListener, TcpStream},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
    sync::Mutex,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use rustix::net::{RecvFlags, recv};

use crate::{MIB, client};

const MOUNT_PROGRAM: u32 = 100_005;
const NFS_PROGRAM: u32 = 100_003;
const FILE: u32 = 1;
const DIRECTORY: u32 = 2;
const SYMLINK: u32 = 5;
const NOT_FOUND: u32 = 2;
const EXISTS: u32 = 17;
const NOT_EMPTY: u32 = 66;
/// How long a connection's thread spins for the next call, which spares the time to wake it.
const POLL_TIME: Duration = Duration::from_millis(1);

/// A file, a directory or a symlink. Its position in the tree's list is its handle.
#[derive(Default)]
struct Node {
    kind: u32,
    mode: u32,
    links: u32,
    /// Seconds in the upper half and nanoseconds in the lower, as on the wire.
    mtime: u64,
    ctime: u64,
    /// A file's content, or a symlink's target.
    bytes: Vec<u8>,
    entries: BTreeMap<Vec<u8>, usize>,
}

fn wire_time(time: SystemTime) -> u64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since.as_secs() << 32 | u64::from(since.subsec_nanos())
}

/// The arguments of a call that are not read yet.
struct Arguments<'a>(&'a [u8]);

impl<'a> Arguments<'a> {
    fn u32(&mut self) -> Option<u32> {
        self.0.split_off(..4)?.try_into().ok().map(u32::from_be_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.0.split_off(..8)?.try_into().ok().map(u64::from_be_bytes)
    }

    fn opaque(&mut self) -> Option<&'a [u8]> {
        let len = self.u32()? as usize;
        Some(&self.0.split_off(..len.next_multiple_of(4))?[..len])
    }

    fn handle(&mut self) -> Option<usize> {
        Arguments(self.opaque()?).u64().map(|number| number as usize)
    }

    /// Reads an `sattr3`, and sets the mode, the size and the mtime that it has.
    fn set_attributes(&mut self, node: &mut Node) -> Option<()> {
        if self.u32()? == 1 {
            node.mode = self.u32()?;
        }
        for _owner in 0..2 {
            if self.u32()? == 1 {
                self.u32()?;
            }
        }
        if self.u32()? == 1 {
            node.bytes.resize(self.u64()? as usize, 0);
            node.mtime = node.ctime;
        }
        if self.u32()? == 2 {
            self.u64()?;
        }
        match self.u32()? {
            1 => node.mtime = node.ctime,
            2 => node.mtime = self.u64()?,
            _ => {}
        }
        Some(())
    }
}

/// The nodes, with the reply that is being written.
#[derive(Default)]
struct Server {
    nodes: Vec<Node>,
    reply: Vec<u8>,
}

impl Server {
    fn load(&mut self, path: &Path) -> Result<usize> {
        let meta = path.symlink_metadata()?;
        let time = wire_time(meta.modified()?);
        let mode = meta.mode() & 0o7777;
        let mut node = Node { mode, links: 1, mtime: time, ctime: time, ..Node::default() };
        if meta.is_dir() {
            node.kind = DIRECTORY;
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                node.entries.insert(entry.file_name().as_bytes().into(), self.load(&entry.path())?);
            }
        } else if meta.is_symlink() {
            node.kind = SYMLINK;
            node.bytes = fs::read_link(path)?.as_os_str().as_bytes().into();
        } else {
            node.kind = FILE;
            node.bytes = fs::read(path)?;
        }
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    fn u32s<const N: usize>(&mut self, values: [u32; N]) {
        self.reply.extend_from_slice(values.map(u32::to_be_bytes).as_flattened());
    }

    fn u64s<const N: usize>(&mut self, values: [u64; N]) {
        self.reply.extend_from_slice(values.map(u64::to_be_bytes).as_flattened());
    }

    fn handle(&mut self, number: usize) {
        self.u32s([8]);
        self.u64s([number as u64]);
    }

    fn attributes(&mut self, number: usize) {
        let Node { kind, mode, links, mtime, ctime, ref bytes, .. } = self.nodes[number];
        let size = bytes.len() as u64;
        self.u32s([kind, mode, links.max(1), 0, 0]);
        self.u64s([size, size, 0, 1, number as u64 + 1, mtime, mtime, ctime]);
    }

    fn post_op(&mut self, number: usize) {
        self.u32s([1]);
        self.attributes(number);
    }

    /// Edits a node, and writes its attributes from before and after that.
    fn change(&mut self, number: usize, edit: impl FnOnce(&mut Node) -> Option<()>) -> Option<()> {
        let node = self.nodes.get_mut(number)?;
        let before = [node.bytes.len() as u64, node.mtime, node.ctime];
        node.ctime = wire_time(SystemTime::now());
        edit(node)?;
        self.u32s([1]);
        self.u64s(before);
        self.post_op(number);
        Some(())
    }

    /// Makes `name` in `dir` lead to `new`, or removes it.
    fn set_entry(&mut self, dir: usize, name: &[u8], new: Option<usize>) -> Option<()> {
        let mut old = None;
        self.change(dir, |dir| {
            dir.mtime = dir.ctime;
            old = match new {
                Some(new) => dir.entries.insert(name.into(), new),
                None => dir.entries.remove(name),
            };
            Some(())
        })?;
        if let Some(old) = old {
            self.nodes[old].links -= 1;
        }
        Some(())
    }

    fn entry(&self, dir: usize, name: &[u8]) -> Option<usize> {
        self.nodes.get(dir)?.entries.get(name).copied()
    }

    /// Writes the result of a call that failed, with `absent` optional attributes.
    fn fail(&mut self, status: u32, absent: usize) -> Option<()> {
        self.reply.truncate(self.reply.len() - 4);
        self.u32s([status]);
        (0..absent).for_each(|_| self.u32s([0]));
        Some(())
    }

    /// Carries out CREATE, MKDIR or SYMLINK.
    fn create(&mut self, kind: u32, dir: usize, mut args: Arguments<'_>) -> Option<()> {
        let name = args.opaque()?;
        if self.entry(dir, name).is_some() {
            return self.fail(EXISTS, 2);
        }
        let now = wire_time(SystemTime::now());
        let mut node =
            Node { kind, mode: 0o600, links: 1, mtime: now, ctime: now, ..<_>::default() };
        let is_exclusive = kind == FILE && args.u32()? == 2;
        if !is_exclusive {
            args.set_attributes(&mut node)?;
        }
        if kind == SYMLINK {
            node.bytes = args.opaque()?.into();
        }
        let number = self.nodes.len();
        self.nodes.push(node);
        self.u32s([1]);
        self.handle(number);
        self.post_op(number);
        self.set_entry(dir, name, Some(number))
    }

    /// Carries out READDIR or READDIRPLUS. An entry's cookie is its node's number, which suits
    /// the benchmark, where no directory has two names of one file while it is listed.
    fn list(&mut self, dir: usize, mut args: Arguments<'_>, is_plus: bool) -> Option<()> {
        let cookie = args.u64()?;
        args.u64()?;
        let first_limit = args.u32()?;
        let limit = if is_plus { args.u32()? } else { first_limit } as usize;
        let entries = self.nodes.get(dir)?.entries.iter();
        let mut due = Vec::from_iter(entries.map(|(name, &number)| (number, name.clone())));
        due.retain(|it| it.0 as u64 + 3 > cookie);
        due.sort_unstable_by(|a, b| b.cmp(a));
        self.post_op(dir);
        self.u64s([0]);
        while let Some((number, name)) =
            due.pop_if(|it| self.reply.len() + it.1.len() + 160 < limit)
        {
            self.u32s([1]);
            self.u64s([number as u64 + 1]);
            put_opaque(&mut self.reply, &name);
            self.u64s([number as u64 + 3]);
            if is_plus {
                self.post_op(number);
                self.u32s([1]);
                self.handle(number);
            }
        }
        self.u32s([0, due.is_empty().into()]);
        Some(())
    }

    /// Writes the result of the NFS procedure with this number. Returns `None` for a malformed call.
    fn carry_out(&mut self, procedure: u32, mut args: Arguments<'_>) -> Option<()> {
        let number = args.handle().filter(|&it| it < self.nodes.len())?;
        self.u32s([0]);
        match procedure {
            1 => self.attributes(number),
            2 => self.change(number, |node| args.set_attributes(node))?,
            3 => {
                let Some(found) = self.entry(number, args.opaque()?) else {
                    return self.fail(NOT_FOUND, 1);
                };
                self.handle(found);
                self.post_op(found);
                self.post_op(number);
            }
            4 => {
                self.post_op(number);
                self.u32s([args.u32()?]);
            }
            5 => {
                self.post_op(number);
                put_opaque(&mut self.reply, &self.nodes[number].bytes);
            }
            6 => {
                let size = self.nodes[number].bytes.len();
                let start = size.min(args.u64()? as usize);
                let end = size.min(start + args.u32()? as usize);
                self.post_op(number);
                self.u32s([(end - start) as u32, (end == size).into()]);
                put_opaque(&mut self.reply, &self.nodes[number].bytes[start..end]);
            }
            7 => {
                let start = args.u64()? as usize;
                let count = args.u32()?;
                args.u32()?;
                let bytes = args.opaque()?;
                self.change(number, |node| {
                    node.mtime = node.ctime;
                    node.bytes.resize(node.bytes.len().max(start), 0);
                    let overlap = bytes.len().min(node.bytes.len() - start);
                    node.bytes[start..][..overlap].copy_from_slice(&bytes[..overlap]);
                    node.bytes.extend_from_slice(&bytes[overlap..]);
                    Some(())
                })?;
                self.u32s([count, 2, 0, 0]);
            }
            8 => self.create(FILE, number, args)?,
            9 => self.create(DIRECTORY, number, args)?,
            10 => self.create(SYMLINK, number, args)?,
            12 | 13 => {
                let name = args.opaque()?;
                match self.entry(number, name) {
                    None => self.fail(NOT_FOUND, 2)?,
                    Some(it) if !self.nodes[it].entries.is_empty() => self.fail(NOT_EMPTY, 2)?,
                    Some(_) => self.set_entry(number, name, None)?,
                }
            }
            14 => {
                let name = args.opaque()?;
                let Some(moved) = self.entry(number, name) else { return self.fail(NOT_FOUND, 4) };
                self.nodes[moved].links += 1;
                self.set_entry(number, name, None)?;
                self.set_entry(args.handle()?, args.opaque()?, Some(moved))?;
            }
            15 => {
                let dir = args.handle()?;
                let name = args.opaque()?;
                if self.entry(dir, name).is_some() {
                    return self.fail(EXISTS, 3);
                }
                self.nodes[number].links += 1;
                self.post_op(number);
                self.set_entry(dir, name, Some(number))?;
            }
            16 | 17 => self.list(number, args, procedure == 17)?,
            18 => {
                self.post_op(number);
                self.u64s([1 << 40; 6]);
                self.u32s([0]);
            }
            19 => {
                let most = MIB as u32;
                self.post_op(number);
                self.u32s([most, most, 4096, most, most, 4096, most]);
                self.u64s([1 << 40, 1]);
                self.u32s([0x1b]);
            }
            20 => {
                self.post_op(number);
                self.u32s([32_000, 255, 1, 1, 0, 1]);
            }
            21 => self.u32s([0; 4]),
            _ => return None,
        }
        Some(())
    }

    fn answer(&mut self, root: usize, mut call: Arguments<'_>) -> Option<()> {
        let [xid, _, _, program, _, procedure] = [(); 6].map(|()| call.u32());
        for _authentication in 0..2 {
            call.u32()?;
            call.opaque()?;
        }
        self.reply.clear();
        self.u32s([xid?, 1, 0, 0, 0, 0]);
        match (program?, procedure?) {
            (NFS_PROGRAM, procedure @ 1..) => self.carry_out(procedure, call)?,
            (MOUNT_PROGRAM, 1) => {
                self.u32s([0]);
                self.handle(root);
                self.u32s([1, 1]);
            }
            _ => {}
        }
        Some(())
    }
}

fn put_opaque(reply: &mut Vec<u8>, bytes: &[u8]) {
    reply.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    reply.extend_from_slice(bytes);
    reply.resize(reply.len().next_multiple_of(4), 0);
}

/// A socket that spins for [`POLL_TIME`] before it sleeps, if it `polls`.
struct Socket<'a> {
    stream: &'a TcpStream,
    polls: bool,
}

impl Read for Socket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let began = Instant::now();
        while self.polls && began.elapsed() < POLL_TIME {
            if let Ok((len, _)) = recv(self.stream, &mut *buffer, RecvFlags::DONTWAIT) {
                return Ok(len);
            }
            std::thread::yield_now();
        }
        self.stream.read(buffer)
    }
}

fn serve_connection(server: &Mutex<Server>, root: usize, socket: Socket<'_>) -> Result<()> {
    let stream = socket.stream;
    stream.set_nodelay(true)?;
    let mut calls = BufReader::new(socket);
    let mut call = Vec::new();
    loop {
        let len = client::receive(&mut calls, &mut call)?;
        let mut server = server.lock().ok().context("another connection has failed")?;
        server.answer(root, Arguments(&call[..len])).context("a malformed call")?;
        client::send(stream, &server.reply, &[])?;
    }
}

/// Serves a copy of `folder` on a free loopback port, which it prints, until it is killed.
pub fn serve(folder: &Path, polls: bool) -> Result<()> {
    let mut server = Server::default();
    let root = server.load(folder)?;
    let server = &Mutex::new(server);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    println!("{}", listener.local_addr()?.port());
    std::thread::scope(|scope| {
        for stream in listener.incoming() {
            let stream = stream?;
            scope.spawn(move || serve_connection(server, root, Socket { stream: &stream, polls }));
        }
        Ok(())
    })
}
