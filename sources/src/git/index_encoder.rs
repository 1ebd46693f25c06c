//! Encodes git's index for a commit whose files are all unchanged: version 2, with the cached tree
//! extension.
//!
//! gix cannot write that extension, and without it git reads every tree for each `status`.

use std::{collections::HashMap, io};

use gix::{ObjectId, objs::tree::EntryKind};

use super::commit::TreeEntry;
use crate::error::other_error;

/// Returns, for each tree in `all`, how many files lie under it and how many trees are directly in
/// it.
fn counts(all: &[(Vec<u8>, TreeEntry)]) -> Vec<(usize, usize)> {
    let mut counts = vec![(0, 0); all.len()];
    let mut open = Vec::<usize>::new();
    for (position, (path, entry)) in all.iter().enumerate() {
        while open.pop_if(|dir| !path.starts_with(&all[*dir].0)).is_some() {}
        if entry.kind == EntryKind::Tree {
            if let Some(&parent) = open.last() {
                counts[parent].1 += 1;
            }
            open.push(position);
        } else {
            open.iter().for_each(|&dir| counts[dir].0 += 1);
        }
    }
    counts
}

/// Encodes the index. `all` is the walk of the commit's root, and `seconds` is the time of every
/// file. The result's length does not depend on `sizes`.
pub(super) fn encode(
    all: &[(Vec<u8>, TreeEntry)],
    sizes: &HashMap<ObjectId, u64>,
    seconds: u32,
) -> io::Result<Vec<u8>> {
    let files = || all.iter().filter(|(_, entry)| entry.kind != EntryKind::Tree);
    let mut bytes = [*b"DIRC", 2u32.to_be_bytes(), (files().count() as u32).to_be_bytes()].concat();
    for (path, entry) in files() {
        let start = bytes.len();
        let size = sizes.get(&entry.id).copied().unwrap_or_default();
        // ctime, mtime, device, inode, mode, owner, group, size
        let fields = [seconds, 0, seconds, 0, 0, 0, entry.kind as u32, 0, 0, size as u32];
        bytes.extend(fields.iter().flat_map(|field| field.to_be_bytes()));
        bytes.extend(
            [entry.id.as_bytes(), &(path.len().min(0xfff) as u16).to_be_bytes(), path].concat(),
        );
        bytes.resize(start + (bytes.len() - start + 1).next_multiple_of(8), 0);
    }
    let mut trees = Vec::new();
    for ((path, entry), (files, dirs)) in
        all.iter().zip(counts(all)).filter(|it| it.0.1.kind == EntryKind::Tree)
    {
        let name = path.rsplit(|&byte| byte == b'/').nth(1).unwrap_or_default();
        trees
            .extend([name, format!("\0{files} {dirs}\n").as_bytes(), entry.id.as_bytes()].concat());
    }
    bytes.extend([b"TREE", &(trees.len() as u32).to_be_bytes(), &trees[..]].concat());
    let mut hasher = gix::hash::hasher(all.first().ok_or(io::ErrorKind::InvalidInput)?.1.id.kind());
    hasher.update(&bytes);
    bytes.extend(hasher.try_finalize().map_err(other_error)?.as_bytes());
    Ok(bytes)
}
