//! The `.git` of a git source: a shallow repository whose files are generated as they are read.
//!
//! Every object of the commit appears as a loose object. It is not compressed, so its size is known
//! without reading it. Using the original's objects as an alternate would be less code, but git
//! writes times there, and a container or another user could not reach them.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use gix::{
    ObjectId,
    hash::Kind as Hash,
    objs::{Kind as ObjectKind, tree::EntryKind},
};
use parking_lot::Mutex;
use sandfs_core::{Name, SourceMeta, Timestamp, WorkspacePath};

use super::{commit::CommitTree, index_encoder};
use crate::{
    cache::Key,
    error::{not_found, path_error},
};

pub(super) const NAME: &str = ".git";
/// The branch that is checked out.
const BRANCH: &str = "sandbox";
/// The most bytes in one uncompressed block of deflate.
const MAX_STORED_BLOCK: usize = 0xffff;

/// Returns the part of a `config` file that gives the repository's format.
pub(super) fn format_settings(hash: Hash) -> String {
    match hash {
        Hash::Sha1 => "[core]\n\trepositoryformatversion = 0\n".into(),
        _ => {
            "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n".into()
        }
    }
}

/// Quotes a value for a git `config` file.
pub fn git_config_value(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// Returns the length of what [`encode_loose`] gives for content of `size` bytes.
fn loose_size(kind: ObjectKind, size: u64) -> u64 {
    let len = format!("{kind} {size}\0").len() as u64 + size;
    2 + len + 5 * len.div_ceil(MAX_STORED_BLOCK as u64) + 4
}

/// Encodes a loose object as a zlib stream of uncompressed blocks.
fn encode_loose(kind: ObjectKind, content: &[u8]) -> Vec<u8> {
    let whole = [format!("{kind} {}\0", content.len()).as_bytes(), content].concat();
    let mut bytes = vec![0x78, 0x01];
    for (number, block) in (1..).zip(whole.chunks(MAX_STORED_BLOCK)) {
        let len = block.len() as u16;
        bytes.push(u8::from(number * MAX_STORED_BLOCK >= whole.len()));
        bytes.extend([len.to_le_bytes(), (!len).to_le_bytes()].concat());
        bytes.extend(block);
    }
    bytes.extend(adler2::adler32_slice(&whole).to_be_bytes());
    bytes
}

/// The facts that need a walk of the whole commit. They are computed once.
struct Inventory {
    objects: BTreeMap<ObjectId, ObjectKind>,
    index_size: u64,
}

/// What a path in the `.git` stands for.
enum DotGitNode {
    /// A directory with a fixed list of names, separated by spaces.
    Dir(&'static str),
    Text(String),
    Index,
    Objects,
    /// The directory of the objects whose ids start with this byte.
    Fanout(u8),
    Object(ObjectId, ObjectKind),
}

/// Generates the files of one source's `.git`.
pub(super) struct DotGit {
    /// Text that is appended to the `config` file.
    settings: String,
    inventory: Mutex<Option<Arc<Inventory>>>,
}

impl DotGit {
    pub fn new(settings: String) -> Self {
        Self { settings, inventory: Mutex::default() }
    }

    fn inventory(&self, commit: &CommitTree) -> io::Result<Arc<Inventory>> {
        let mut known = self.inventory.lock();
        if let Some(inventory) = &*known {
            return Ok(inventory.clone());
        }
        let all = commit.walk(commit.root)?;
        let own = all.iter().map(|it| it.1).filter(|entry| entry.kind != EntryKind::Commit);
        let own =
            own.map(|it| (it.id, if it.is_blob() { ObjectKind::Blob } else { ObjectKind::Tree }));
        let objects = own.chain([(commit.objects.commit, ObjectKind::Commit)]).collect();
        let index_size = index_encoder::encode(&all, &HashMap::new(), 0)?.len() as u64;
        Ok(known.insert(Arc::new(Inventory { objects, index_size })).clone())
    }

    fn node(&self, commit: &CommitTree, path: &WorkspacePath) -> io::Result<DotGitNode> {
        let id = commit.objects.commit;
        let text = String::from_utf8_lossy(path.relative());
        let is_hex = |it: &str| it.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        Ok(match Vec::from_iter(text.split('/').skip(1))[..] {
            [] => DotGitNode::Dir("HEAD config index objects refs shallow"),
            ["HEAD"] => DotGitNode::Text(format!("ref: refs/heads/{BRANCH}\n")),
            // A mount's inode numbers, owners and change times are not known here, so git must not
            // compare them. `git gc` is off because it would copy every object into the workspace.
            ["config"] => DotGitNode::Text(format!(
                "{}[core]\n\tbare = false\n\tfilemode = true\n\tlogallrefupdates = true\n\tautocrlf = false\n\
                 \tcheckStat = minimal\n\ttrustctime = false\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n{}",
                format_settings(id.kind()),
                self.settings
            )),
            ["index"] => DotGitNode::Index,
            ["shallow"] | ["refs", "heads", BRANCH] => DotGitNode::Text(format!("{id}\n")),
            ["refs"] => DotGitNode::Dir("heads tags"),
            ["refs", "heads"] => DotGitNode::Dir(BRANCH),
            ["refs", "tags"] | ["objects", "info" | "pack"] => DotGitNode::Dir(""),
            ["objects"] => DotGitNode::Objects,
            ["objects", fan] if fan.len() == 2 && is_hex(fan) => {
                DotGitNode::Fanout(u8::from_str_radix(fan, 16).map_err(|_| not_found(path))?)
            }
            ["objects", fan, rest] if fan.len() == 2 && is_hex(rest) => {
                let id = ObjectId::from_hex(format!("{fan}{rest}").as_bytes())
                    .map_err(|_| not_found(path))?;
                DotGitNode::Object(
                    id,
                    *self.inventory(commit)?.objects.get(&id).ok_or_else(|| not_found(path))?,
                )
            }
            _ => return Err(not_found(path)),
        })
    }

    fn content(commit: &CommitTree, id: ObjectId, kind: ObjectKind) -> io::Result<Bytes> {
        if kind == ObjectKind::Blob {
            commit.objects.blob(id)
        } else {
            commit.objects.commit_or_tree(id)
        }
    }

    pub fn stat(&self, commit: &CommitTree, path: &WorkspacePath) -> io::Result<SourceMeta> {
        let version = |what: &[u8]| Key::of(&[NAME.as_bytes(), what]).version();
        let own = version(commit.objects.commit.as_bytes());
        Ok(match self.node(commit, path)? {
            DotGitNode::Dir(_) | DotGitNode::Objects | DotGitNode::Fanout(_) => {
                SourceMeta { version: own, ..SourceMeta::dir(commit.time) }
            }
            DotGitNode::Text(text) => {
                SourceMeta::file(text.len() as u64, version(text.as_bytes()), commit.time)
            }
            // The index is dated later than the files, since git reads each file that is not older
            // than the index.
            DotGitNode::Index => SourceMeta::file(
                self.inventory(commit)?.index_size,
                own,
                Timestamp::new(commit.time.split().0 + 1, 0),
            ),
            DotGitNode::Object(id, kind) => {
                let size = match kind {
                    ObjectKind::Blob => commit.objects.sizes([id].into_iter())?.into_values().sum(),
                    _ => commit.objects.commit_or_tree(id)?.len() as u64,
                };
                let version = Key::of(&[b"loose", id.as_bytes()]).version();
                SourceMeta {
                    mode: 0o444,
                    ..SourceMeta::file(loose_size(kind, size), version, commit.time)
                }
            }
        })
    }

    pub fn list(
        &self,
        commit: &CommitTree,
        dir: &WorkspacePath,
    ) -> io::Result<Vec<(Name, SourceMeta)>> {
        let names: Vec<String> = match self.node(commit, dir)? {
            DotGitNode::Dir(names) => names.split_whitespace().map(String::from).collect(),
            DotGitNode::Objects => {
                let mut fans = Vec::from_iter(
                    self.inventory(commit)?.objects.keys().map(|id| id.first_byte()),
                );
                fans.dedup();
                fans.iter()
                    .map(|fan| format!("{fan:02x}"))
                    .chain(["info".into(), "pack".into()])
                    .collect()
            }
            DotGitNode::Fanout(fan) => {
                let inventory = self.inventory(commit)?;
                let objects = || inventory.objects.iter().filter(|(id, _)| id.first_byte() == fan);
                // This fetches all missing blobs in one request, before each is described.
                commit
                    .objects
                    .sizes(objects().filter(|it| *it.1 == ObjectKind::Blob).map(|it| *it.0))?;
                objects().map(|(id, _)| id.to_string()[2..].into()).collect()
            }
            _ => return Err(path_error(dir, io::ErrorKind::NotADirectory)),
        };
        let names = names.iter().filter_map(|name| Name::new(name).ok());
        names.map(|name| Ok((name.clone(), self.stat(commit, &dir.join(&name))?))).collect()
    }

    /// Reads a range of a file. Files that are larger than a block are generated once, and cached.
    pub fn read(
        &self,
        commit: &CommitTree,
        path: &WorkspacePath,
        range: Range<u64>,
    ) -> io::Result<Bytes> {
        let cached = |id: ObjectId, what: &str, make: &dyn Fn() -> io::Result<Vec<u8>>| {
            let cache = commit.objects.opener.cache();
            let key = Key::of(&[what.as_bytes(), id.as_bytes()]);
            cache.range(key, range.clone(), |start| {
                let whole = Bytes::from(make()?);
                let rest = whole.slice(whole.len().min(start as usize)..);
                if whole.len() as u64 > crate::cache::BLOCK {
                    cache.put_blocks(key, start, &rest);
                }
                Ok(rest)
            })
        };
        match self.node(commit, path)? {
            DotGitNode::Text(text) => {
                Ok(Bytes::from(text).slice(range.start as usize..range.end as usize))
            }
            DotGitNode::Index => cached(commit.objects.commit, "index", &|| {
                let all = commit.walk(commit.root)?;
                index_encoder::encode(
                    &all,
                    &commit.sizes(all.iter().map(|it| &it.1))?,
                    commit.time.split().0 as u32,
                )
            }),
            DotGitNode::Object(id, kind) => {
                cached(id, "loose", &|| Ok(encode_loose(kind, &Self::content(commit, id, kind)?)))
            }
            _ => Err(path_error(path, io::ErrorKind::IsADirectory)),
        }
    }
}
