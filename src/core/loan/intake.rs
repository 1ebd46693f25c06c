//! Brings the files that a program left into the store.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::PathBuf,
    sync::atomic::Ordering::Relaxed,
};

use crate::{
    Error, ErrorKind, Ino, Kind, Result, SourceMeta, WorkspacePath,
    storage::{Blob, CHUNK, Storage},
    tree::{Body, Content, Dir, Extent, Leaf, Leaves, Meta},
};

/// A smaller file is appended to a segment, which costs less than a file of its own to sync.
const WORTH_ADOPTING: u64 = 1 << 20;

/// What a program left at one path.
#[derive(Clone, Debug)]
pub struct Left {
    /// Its description. The version is not used.
    pub meta: SourceMeta,
    /// Where it is on this machine.
    pub host: PathBuf,
    /// The same for all names of one file, if it has several.
    pub identity: Option<u64>,
    /// Whether nothing will ever write to the file again, so that the store can keep it as it is.
    pub is_final: bool,
    /// Whether a directory holds only what was left in it, and nothing from before.
    pub is_whole: bool,
}

fn unreadable(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot read what the command wrote: {cause}"))
}

fn content(storage: &Storage, left: &Left, blobs: &mut Vec<Blob>) -> Result<Content> {
    let (mut content, size) = (Content::default(), left.meta.size);
    if left.is_final
        && size >= WORTH_ADOPTING
        && let Some(blob) = storage.adopt(&left.host, size)?
    {
        content.write(0, Extent::whole(*blobs.push_mut(blob)));
    } else if size > 0 {
        let (mut file, mut chunk) = (File::open(&left.host).map_err(unreadable)?, Vec::new());
        for position in (0..size).step_by(CHUNK as usize) {
            chunk.resize(CHUNK.min(size - position) as usize, 0);
            file.read_exact(&mut chunk).map_err(unreadable)?;
            if chunk.iter().any(|&byte| byte != 0) {
                content
                    .write(position, Extent::whole(*blobs.push_mut(storage.write_blob(&chunk)?)));
            }
        }
        content.resize(size);
    }
    Ok(content)
}

/// Blocks. The caller holds a guard until a record names the blobs.
pub(super) fn take_in(
    storage: &Storage,
    all: Vec<(WorkspacePath, Left)>,
) -> Result<(Leaves, Vec<Blob>)> {
    let (mut leaves, mut blobs, mut linked) =
        (Leaves::new(), Vec::new(), HashMap::<u64, Leaf>::new());
    for (path, left) in all {
        if let Some(leaf) = left.identity.and_then(|it| linked.get(&it)) {
            leaves.insert(path, leaf.clone());
            continue;
        }
        let body = match left.meta.kind {
            Kind::File => Body::File(content(storage, &left, &mut blobs).map_err(|error| {
                storage.churn.fetch_add(blobs.iter().map(|blob| blob.len).sum(), Relaxed);
                error.at(&path)
            })?),
            Kind::Dir => Body::Dir(Dir::default()),
            Kind::Symlink => Body::Symlink(left.meta.target.clone().unwrap_or_default()),
            kind => Body::Special(kind, left.meta.device),
        };
        let meta = Meta { version: storage.new_version(), ..Meta::of_source(&left.meta) };
        let leaf = Leaf { ino: Ino(0), meta, body };
        linked.extend(left.identity.map(|it| (it, leaf.clone())));
        leaves.insert(path, leaf);
    }
    Ok((leaves, blobs))
}
