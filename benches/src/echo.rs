//! The baseline for a server over loopback TCP: another process that gives every call the same
//! reply. It blocks in `read`, as a plain echo server does.

use std::{
    io::{BufReader, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    os::unix::fs::FileExt,
    process::{Child, Command},
};

use anyhow::Result;

use crate::{
    MIB,
    client::{self, Client},
};

/// The file I/O that the echo server does for each call.
#[derive(Clone, Copy)]
pub enum FileIo {
    None,
    /// Appends each call to a file.
    Store,
    /// Takes the end of each reply from the next part of a file of [`FILE_MIB`].
    Load,
}

pub const FILE_MIB: usize = 512;

pub struct Echo {
    pub client: Client,
    child: Child,
}

impl Echo {
    pub fn start(reply: &[u8], file_io: FileIo) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port().to_string();
        let child = Command::new(std::env::current_exe()?).args(["echo", &port]).spawn()?;
        let (stream, _) = listener.accept()?;
        client::send(&stream, &[file_io as u8], reply)?;
        let mut echo = Self { client: Client::over(stream)?, child };
        echo.client.receive()?;
        Ok(echo)
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Runs the echo server, in the child process. Its first reply signals that it is ready.
pub fn serve(port: u16) -> Result<()> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_nodelay(true)?;
    let mut calls = BufReader::new(&stream);
    let mut reply = Vec::new();
    let mut call = Vec::new();
    client::receive(&mut calls, &mut reply)?;
    let file_io = reply.remove(0);
    let mut file = tempfile::tempfile()?;
    let content = reply.len().saturating_sub(MIB);
    if file_io == FileIo::Load as u8 {
        (0..FILE_MIB).try_for_each(|_| file.write_all(&reply[content..]))?;
        file.sync_all()?;
    }
    for part in (0..FILE_MIB).cycle() {
        client::send(&stream, &reply, &[])?;
        let len = client::receive(&mut calls, &mut call)?;
        if file_io == FileIo::Store as u8 {
            file.write_all(&call[..len])?;
        } else if file_io == FileIo::Load as u8 {
            file.read_exact_at(&mut reply[content..], (part * MIB) as u64)?;
        }
    }
    Ok(())
}
