//! A blocking wrapper around `nfs3_client`, which reaches a share without the kernel's NFS client.

use nfs3_client::{
    ConnectError, Nfs3Client, Nfs3ConnectionBuilder,
    nfs3_types::{nfs3::*, xdr_codec::Opaque},
    tokio::{TokioConnector, TokioIo},
};
use serde_json::Value;
use tokio::{net::TcpStream, runtime::Runtime};

const CHUNK: usize = 1 << 20;

/// One connection to a share. Paths start at its root, with no `/` before them.
pub struct Remote {
    client: Nfs3Client<TokioIo<TcpStream>>,
    runtime: Runtime,
    pub root: nfs_fh3,
}

/// Makes a call, and turns its reply into a `Result`.
macro_rules! call {
    ($remote:expr, $procedure:ident, $args:expr) => {{
        let args = $args;
        match $remote.runtime.block_on($remote.client.$procedure(&args)).unwrap() {
            Nfs3Result::Ok(reply) => Ok(reply),
            Nfs3Result::Err((status, _)) => Err(status),
        }
    }};
}

type Result<T, E = nfsstat3> = std::result::Result<T, E>;

impl Remote {
    /// Mounts the share that `export --json` describes.
    pub fn mount(share: &Value) -> Result<Self, ConnectError> {
        let [host, path] = ["host", "path"].map(|key| share[key].as_str().unwrap());
        let port = share["port"].as_u64().unwrap() as u16;
        let builder = Nfs3ConnectionBuilder::new(TokioConnector, host, path);
        let builder = builder.connect_from_privileged_port(false).mount_port(port).nfs3_port(port);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let connection = runtime.block_on(builder.mount())?;
        Ok(Self { root: connection.root_nfs_fh3(), client: connection.into_nfs3_client(), runtime })
    }

    /// Looks up a path's parent directory, and returns it with the last name.
    fn dir_and_name<'a>(&mut self, path: &'a str) -> Result<diropargs3<'a>> {
        let (dir, name) = path.rsplit_once('/').unwrap_or(("", path));
        Ok(diropargs3 { dir: self.find(dir)?, name: name.as_bytes().into() })
    }

    pub fn find(&mut self, path: &str) -> Result<nfs_fh3> {
        if path.is_empty() {
            return Ok(self.root.clone());
        }
        Ok(call!(self, lookup, LOOKUP3args { what: self.dir_and_name(path)? })?.object)
    }

    pub fn attr(&mut self, node: &nfs_fh3) -> Result<fattr3> {
        Ok(call!(self, getattr, GETATTR3args { object: node.clone() })?.obj_attributes)
    }

    /// Returns the names in a directory, sorted and separated by spaces.
    pub fn list(&mut self, path: &str) -> Result<String> {
        let dir = self.find(path)?;
        let mut names = Vec::new();
        let mut cookie = 0;
        loop {
            let dir = dir.clone();
            let cookieverf = cookieverf3::default();
            let page =
                call!(self, readdir, READDIR3args { dir, cookie, cookieverf, count: 65536 })?;
            for entry in page.reply.entries.0 {
                names.push(String::from_utf8_lossy(entry.name.as_ref()).into_owned());
                cookie = entry.cookie;
            }
            if page.reply.eof {
                names.retain(|name| name != "." && name != "..");
                names.sort();
                return Ok(names.join(" "));
            }
        }
    }

    /// Reads up to 1 MiB from `offset`.
    pub fn read_at(&mut self, file: &nfs_fh3, offset: u64) -> Result<Vec<u8>> {
        let args = READ3args { file: file.clone(), offset, count: CHUNK as u32 };
        Ok(call!(self, read, args)?.data.into_owned())
    }

    /// Reads a text file of up to 1 MiB.
    pub fn read(&mut self, path: &str) -> Result<String> {
        let file = self.find(path)?;
        Ok(String::from_utf8(self.read_at(&file, 0)?).unwrap())
    }

    pub fn write_at(&mut self, file: &nfs_fh3, offset: u64, bytes: &[u8]) -> Result<()> {
        for (offset, chunk) in (offset..).step_by(CHUNK).zip(bytes.chunks(CHUNK)) {
            let count = chunk.len() as u32;
            let stable = stable_how::FILE_SYNC;
            let file = file.clone();
            let data = Opaque::borrowed(chunk);
            call!(self, write, WRITE3args { file, offset, count, stable, data })?;
        }
        Ok(())
    }

    /// Makes or replaces a file.
    pub fn write(&mut self, path: &str, content: impl AsRef<[u8]>) -> Result<nfs_fh3> {
        let how = createhow3::UNCHECKED(sattr3 { size: Nfs3Option::Some(0), ..sattr3::default() });
        let file = call!(self, create, CREATE3args { where_: self.dir_and_name(path)?, how })?
            .obj
            .unwrap();
        self.write_at(&file, 0, content.as_ref()).map(|()| file)
    }

    pub fn mkdir(&mut self, path: &str) -> Result<()> {
        let attributes = sattr3::default();
        call!(self, mkdir, MKDIR3args { where_: self.dir_and_name(path)?, attributes }).map(drop)
    }

    pub fn remove(&mut self, path: &str) -> Result<()> {
        call!(self, remove, REMOVE3args { object: self.dir_and_name(path)? }).map(drop)
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        call!(
            self,
            rename,
            RENAME3args { from: self.dir_and_name(from)?, to: self.dir_and_name(to)? }
        )
        .map(drop)
    }
}
