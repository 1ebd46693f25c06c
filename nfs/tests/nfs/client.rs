//! A blocking client that can also pipeline, repeat and damage its calls.

use std::{
    io::{ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

pub use nfs3_client::nfs3_types::{
    mount,
    nfs3::{nfsstat3::*, *},
    xdr_codec::{Opaque, Pack, Unpack, Void},
};

pub type Result<T> = std::result::Result<T, nfsstat3>;

/// The words between the transaction id and the status of an accepted reply.
pub const ACCEPTED: [u32; 4] = [1, 0, 0, 0];

/// The arguments of an NFS procedure, with its number and result types.
pub trait Call: Pack {
    const NUMBER: u32;
    type Done: Unpack;
    type Failed: Unpack;
}

macro_rules! calls {
    ($($number:literal $args:ty => $done:ty, $failed:ty;)*) => {
        $(impl Call for $args {
            const NUMBER: u32 = $number;
            type Done = $done;
            type Failed = $failed;
        })*

        /// Decodes the result of the procedure with this number, and returns its status.
        pub fn status_of(number: u32, result: &[u8]) -> nfsstat3 {
            match number {
                $($number => decode::<$args>(result).err().unwrap_or(NFS3_OK),)*
                _ => panic!("no procedure has the number {number}"),
            }
        }
    };
}

calls! {
    1 GETATTR3args => GETATTR3resok, Void;
    2 SETATTR3args => SETATTR3resok, SETATTR3resfail;
    3 LOOKUP3args<'_> => LOOKUP3resok, LOOKUP3resfail;
    4 ACCESS3args => ACCESS3resok, ACCESS3resfail;
    5 READLINK3args => READLINK3resok<'static>, READLINK3resfail;
    6 READ3args => READ3resok<'static>, READ3resfail;
    7 WRITE3args<'_> => WRITE3resok, WRITE3resfail;
    8 CREATE3args<'_> => CREATE3resok, CREATE3resfail;
    9 MKDIR3args<'_> => MKDIR3resok, MKDIR3resfail;
    10 SYMLINK3args<'_> => SYMLINK3resok, SYMLINK3resfail;
    11 MKNOD3args<'_> => MKNOD3resok, MKNOD3resfail;
    12 REMOVE3args<'_> => REMOVE3resok, REMOVE3resfail;
    13 RMDIR3args<'_> => RMDIR3resok, RMDIR3resfail;
    14 RENAME3args<'_, '_> => RENAME3resok, RENAME3resfail;
    15 LINK3args<'_> => LINK3resok, LINK3resfail;
    16 READDIR3args => READDIR3resok<'static>, READDIR3resfail;
    17 READDIRPLUS3args => READDIRPLUS3resok<'static>, READDIRPLUS3resfail;
    18 FSSTAT3args => FSSTAT3resok, FSSTAT3resfail;
    19 FSINFO3args => FSINFO3resok, FSINFO3resfail;
    20 PATHCONF3args => PATHCONF3resok, PATHCONF3resfail;
    21 COMMIT3args => COMMIT3resok, COMMIT3resfail;
}

/// Decodes a value, and asserts that it fills `bytes` exactly.
#[track_caller]
pub fn unpack<T: Unpack>(mut bytes: &[u8]) -> T {
    let (value, _) = T::unpack(&mut bytes).unwrap();
    assert!(bytes.is_empty(), "{} bytes follow the result", bytes.len());
    value
}

pub fn decode<C: Call>(result: &[u8]) -> Result<C::Done> {
    match unpack::<Nfs3Result<C::Done, C::Failed>>(result) {
        Nfs3Result::Ok(done) => Ok(done),
        Nfs3Result::Err((status, _)) => Err(status),
    }
}

pub fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_be_bytes).collect()
}

/// Returns the result in a reply, and asserts that the call was accepted.
#[track_caller]
pub fn result(reply: &[u8]) -> &[u8] {
    assert_eq!(words(&reply[4..24]), [&ACCEPTED[..], &[0]].concat());
    &reply[24..]
}

pub fn at(dir: &nfs_fh3, name: &str) -> diropargs3<'static> {
    diropargs3 { dir: dir.clone(), name: name.as_bytes().to_vec().into() }
}

pub fn mode(mode: u32) -> sattr3 {
    sattr3 { mode: Nfs3Option::Some(mode), ..sattr3::default() }
}

pub fn write(file: &nfs_fh3, offset: u64, data: &[u8], stable: stable_how) -> WRITE3args<'static> {
    let count = data.len() as u32;
    let data = Opaque::owned(data.to_vec());
    WRITE3args { file: file.clone(), offset, count, stable, data }
}

pub struct Client {
    pub stream: TcpStream,
    /// The user, and the group, that calls claim.
    pub uid: u32,
    pub root: nfs_fh3,
}

impl Client {
    /// The length of a call up to its arguments.
    pub const HEAD: usize = 60;

    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { stream, uid: crate::fixture::owner(), root: nfs_fh3::default() }
    }

    /// Encodes a call to a program, version and procedure, with a new transaction id.
    pub fn encode_to(&self, to: [u32; 3], args: &impl Pack) -> Vec<u8> {
        static XID: AtomicU32 = AtomicU32::new(1);
        let credentials = [1, 20, 0, 0, self.uid, self.uid, 0];
        let head = [&[XID.fetch_add(1, Relaxed), 0, 2][..], &to, &credentials, &[0, 0]];
        let mut call = bytes(&head.concat());
        args.pack(&mut call).unwrap();
        call
    }

    pub fn encode<C: Call>(&self, args: &C) -> Vec<u8> {
        self.encode_to([PROGRAM, 3, C::NUMBER], args)
    }

    /// Sends a record. A failure shows up in [`Self::receive`].
    pub fn send(&mut self, call: &[u8]) {
        let _ = self.stream.write_all(&[&bytes(&[1 << 31 | call.len() as u32]), call].concat());
    }

    /// Returns the next record, or `None` if the server has closed the connection.
    pub fn receive(&mut self) -> Option<Vec<u8>> {
        let mut mark = [0; 4];
        if let Err(cause) = self.stream.read_exact(&mut mark) {
            assert!(matches!(cause.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset));
            return None;
        }
        let mut reply = vec![0; (u32::from_be_bytes(mark) ^ 1 << 31) as usize];
        self.stream.read_exact(&mut reply).unwrap();
        Some(reply)
    }

    #[track_caller]
    pub fn exchange(&mut self, call: &[u8]) -> Vec<u8> {
        self.send(call);
        let reply = self.receive().expect("a reply");
        assert_eq!(reply[..4], call[..4]);
        reply
    }

    pub fn is_served(&mut self) -> bool {
        self.send(&self.encode_to([PROGRAM, 3, 0], &Void));
        self.receive().is_some_and(|reply| result(&reply).is_empty())
    }

    #[track_caller]
    pub fn request<C: Call>(&mut self, args: C) -> Result<C::Done> {
        decode::<C>(result(&self.exchange(&self.encode(&args))))
    }

    /// Calls MNT. An error is returned as the NFS status of the same number.
    pub fn mnt(&mut self, path: &str) -> Result<nfs_fh3> {
        let call = self.encode_to([mount::PROGRAM, 3, 1], &Opaque::borrowed(path.as_bytes()));
        match unpack(result(&self.exchange(&call))) {
            mount::mountres3::Ok(done) => Ok(nfs_fh3 { data: done.fhandle.0 }),
            mount::mountres3::Err(status) => Err(unpack(&bytes(&[status as u32]))),
        }
    }

    /// Returns the arguments for a name in the mount's root.
    pub fn in_root(&self, name: &str) -> diropargs3<'static> {
        at(&self.root, name)
    }

    pub fn find(&mut self, path: &str) -> Result<nfs_fh3> {
        let root = self.root.clone();
        let step = |dir, name| Ok(self.request(LOOKUP3args { what: at(&dir, name) })?.object);
        path.split_terminator('/').try_fold(root, step)
    }

    pub fn attr(&mut self, node: &nfs_fh3) -> Result<fattr3> {
        Ok(self.request(GETATTR3args { object: node.clone() })?.obj_attributes)
    }

    pub fn set(&mut self, node: &nfs_fh3, new_attributes: sattr3) -> Result<wcc_data> {
        let object = node.clone();
        let guard = Nfs3Option::None;
        Ok(self.request(SETATTR3args { object, new_attributes, guard })?.obj_wcc)
    }

    pub fn read(&mut self, file: &nfs_fh3, offset: u64, count: u32) -> Result<Vec<u8>> {
        Ok(self.request(READ3args { file: file.clone(), offset, count })?.data.into_owned())
    }

    pub fn write(&mut self, file: &nfs_fh3, offset: u64, data: &[u8]) -> Result<WRITE3resok> {
        self.request(write(file, offset, data, stable_how::FILE_SYNC))
    }

    pub fn create(&mut self, where_: diropargs3<'_>) -> Result<nfs_fh3> {
        Ok(self
            .request(CREATE3args { where_, how: createhow3::GUARDED(mode(0o644)) })?
            .obj
            .unwrap())
    }

    pub fn mkdir(&mut self, where_: diropargs3<'_>) -> Result<nfs_fh3> {
        Ok(self.request(MKDIR3args { where_, attributes: mode(0o755) })?.obj.unwrap())
    }

    /// Calls READDIR, and returns the names with their cookies, and whether the listing ends there.
    pub fn page(&mut self, dir: &nfs_fh3, cookie: u64, count: u32) -> Result<Page> {
        let dir = dir.clone();
        let cookieverf = cookieverf3::default();
        let list = self.request(READDIR3args { dir, cookie, cookieverf, count })?.reply;
        Ok((list.entries.0.iter().map(|e| (text(&e.name), e.cookie)).collect(), list.eof))
    }

    /// Returns the names in a small directory, sorted and joined by spaces.
    pub fn names(&mut self, dir: &nfs_fh3) -> String {
        let entries = self.page(dir, 2, 1 << 20).unwrap().0;
        let mut names: Vec<_> = entries.into_iter().map(|(name, _)| name).collect();
        names.sort();
        names.join(" ")
    }

    /// Returns a valid call of each procedure from 1 to 21, for the share of a new fixture.
    pub fn one_of_each(&mut self) -> Vec<Vec<u8>> {
        let file = self.find("base").unwrap();
        let dir = self.find("dir").unwrap();
        let f = || file.clone();
        let d = || dir.clone();
        let in_root = |name| self.in_root(name);
        let symlink_data = b"target".to_vec().into();
        let symlink = symlinkdata3 { symlink_attributes: mode(0o777), symlink_data };
        let cookie = 0;
        let cookieverf = cookieverf3::default();
        let guard = Nfs3Option::None;
        let new_attributes = sattr3 { size: Nfs3Option::Some(3), ..mode(0o600) };
        let dircount = 4096;
        let maxcount = 4096;
        vec![
            self.encode(&GETATTR3args { object: f() }),
            self.encode(&SETATTR3args { object: f(), new_attributes, guard }),
            self.encode(&LOOKUP3args { what: in_root("base") }),
            self.encode(&ACCESS3args { object: f(), access: 0x3f }),
            self.encode(&READLINK3args { symlink: f() }),
            self.encode(&READ3args { file: f(), offset: 0, count: 100 }),
            self.encode(&write(&file, 1, b"written!", stable_how::FILE_SYNC)),
            self.encode(&CREATE3args {
                where_: in_root("file"),
                how: createhow3::GUARDED(mode(0o644)),
            }),
            self.encode(&MKDIR3args { where_: in_root("made"), attributes: mode(0o755) }),
            self.encode(&SYMLINK3args { where_: in_root("soft"), symlink }),
            self.encode(&MKNOD3args {
                where_: in_root("fifo"),
                what: mknoddata3::NF3FIFO(mode(0o644)),
            }),
            self.encode(&REMOVE3args { object: in_root("fifo") }),
            self.encode(&RMDIR3args { object: in_root("made") }),
            self.encode(&RENAME3args { from: in_root("file"), to: at(&dir, "moved") }),
            self.encode(&LINK3args { file: f(), link: in_root("hard") }),
            self.encode(&READDIR3args { dir: d(), cookie, cookieverf, count: 4096 }),
            self.encode(&READDIRPLUS3args { dir: d(), cookie, cookieverf, dircount, maxcount }),
            self.encode(&FSSTAT3args { fsroot: d() }),
            self.encode(&FSINFO3args { fsroot: d() }),
            self.encode(&PATHCONF3args { object: d() }),
            self.encode(&COMMIT3args { file: f(), offset: 0, count: 0 }),
        ]
    }

    /// Sends a call as it is, and returns the status of its result.
    #[track_caller]
    pub fn status(&mut self, call: &[u8]) -> nfsstat3 {
        status_of(number(call), result(&self.exchange(call)))
    }
}

pub type Page = (Vec<(String, u64)>, bool);

pub fn text(name: &filename3<'_>) -> String {
    String::from_utf8_lossy(name.as_ref()).into_owned()
}

/// Returns the procedure number of a call.
pub fn number(call: &[u8]) -> u32 {
    words(&call[20..24])[0]
}

/// Returns whether the procedure of a call changes the workspace.
pub fn is_change(call: &[u8]) -> bool {
    matches!(number(call), 2 | 7..=15)
}
