//! The `.git` of a git source: a shallow repository that is made up as it is read.
//!
//! Every object of the commit shows as a loose one, uncompressed so that its size is known without
//! reading it. Borrowing the original's objects as an alternate would be less code, but git writes
//! times there, and a container or another user could not reach them.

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

use super::{commit::Commit, index};
use crate::{
    cache::Key,
    error::{not_found, path_error},
};

pub(super) const NAME: &str = ".git";
const BRANCH: &str = "sandbox";
/// The most bytes in one uncompressed block of deflate.
const STORED: usize = 0xffff;

/// The part of a repository's settings that says how to read it.
pub(super) fn format_settings(hash: Hash) -> String {
    match hash {
        Hash::Sha1 => "[core]\n\trepositoryformatversion = 0\n".into(),
        _ => {
            "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n".into()
        }
    }
}

/// A value as git's settings quote it.
pub(crate) fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn loose_size(kind: ObjectKind, size: u64) -> u64 {
    let len = format!("{kind} {size}\0").len() as u64 + size;
    2 + len + 5 * len.div_ceil(STORED as u64) + 4
}

fn loose(kind: ObjectKind, content: &[u8]) -> Vec<u8> {
    let whole = [format!("{kind} {}\0", content.len()).as_bytes(), content].concat();
    let mut bytes = vec![0x78, 0x01];
    for (number, block) in (1..).zip(whole.chunks(STORED)) {
        let len = block.len() as u16;
        bytes.push(u8::from(number * STORED >= whole.len()));
        bytes.extend([len.to_le_bytes(), (!len).to_le_bytes()].concat());
        bytes.extend(block);
    }
    bytes.extend(adler2::adler32_slice(&whole).to_be_bytes());
    bytes
}

/// What takes a walk of the whole commit to know.
struct Census {
    objects: BTreeMap<ObjectId, ObjectKind>,
    index_size: u64,
}

enum Node {
    /// With the names in it, between spaces.
    Dir(&'static str),
    Text(String),
    Index,
    Objects,
    /// The objects whose ids start with this byte.
    Fan(u8),
    Object(ObjectId, ObjectKind),
}

pub(super) struct DotGit {
    /// More settings for its `config`.
    settings: String,
    census: Mutex<Option<Arc<Census>>>,
}

impl DotGit {
    pub fn new(settings: String) -> Self {
        Self { settings, census: Mutex::default() }
    }

    fn census(&self, commit: &Commit) -> io::Result<Arc<Census>> {
        let mut known = self.census.lock();
        if let Some(census) = &*known {
            return Ok(census.clone());
        }
        let all = commit.walk(commit.root)?;
        let own = all.iter().map(|it| it.1).filter(|entry| entry.kind != EntryKind::Commit);
        let own =
            own.map(|it| (it.id, if it.is_blob() { ObjectKind::Blob } else { ObjectKind::Tree }));
        let objects = own.chain([(commit.objects.commit, ObjectKind::Commit)]).collect();
        let index_size = index::encode(&all, &HashMap::new(), 0)?.len() as u64;
        Ok(known.insert(Arc::new(Census { objects, index_size })).clone())
    }

    fn node(&self, commit: &Commit, path: &WorkspacePath) -> io::Result<Node> {
        let id = commit.objects.commit;
        let text = String::from_utf8_lossy(path.relative());
        let is_hex = |it: &str| it.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        Ok(match Vec::from_iter(text.split('/').skip(1))[..] {
            [] => Node::Dir("HEAD config index objects refs shallow"),
            ["HEAD"] => Node::Text(format!("ref: refs/heads/{BRANCH}\n")),
            // A mount's inode numbers, owners and change times are not known here. A collection
            // would copy every object into the workspace.
            ["config"] => Node::Text(format!(
                "{}[core]\n\tbare = false\n\tfilemode = true\n\tlogallrefupdates = true\n\tautocrlf = false\n\
                 \tcheckStat = minimal\n\ttrustctime = false\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n{}",
                format_settings(id.kind()),
                self.settings
            )),
            ["index"] => Node::Index,
            ["shallow"] | ["refs", "heads", BRANCH] => Node::Text(format!("{id}\n")),
            ["refs"] => Node::Dir("heads tags"),
            ["refs", "heads"] => Node::Dir(BRANCH),
            ["refs", "tags"] | ["objects", "info" | "pack"] => Node::Dir(""),
            ["objects"] => Node::Objects,
            ["objects", fan] if fan.len() == 2 && is_hex(fan) => {
                Node::Fan(u8::from_str_radix(fan, 16).map_err(|_| not_found(path))?)
            }
            ["objects", fan, rest] if fan.len() == 2 && is_hex(rest) => {
                let id = ObjectId::from_hex(format!("{fan}{rest}").as_bytes())
                    .map_err(|_| not_found(path))?;
                Node::Object(
                    id,
                    *self.census(commit)?.objects.get(&id).ok_or_else(|| not_found(path))?,
                )
            }
            _ => return Err(not_found(path)),
        })
    }

    fn content(commit: &Commit, id: ObjectId, kind: ObjectKind) -> io::Result<Bytes> {
        if kind == ObjectKind::Blob {
            commit.objects.blob(id)
        } else {
            commit.objects.structure(id)
        }
    }

    pub fn stat(&self, commit: &Commit, path: &WorkspacePath) -> io::Result<SourceMeta> {
        let version = |what: &[u8]| Key::of(&[NAME.as_bytes(), what]).version();
        let own = version(commit.objects.commit.as_bytes());
        Ok(match self.node(commit, path)? {
            Node::Dir(_) | Node::Objects | Node::Fan(_) => {
                SourceMeta { version: own, ..SourceMeta::dir(commit.time) }
            }
            Node::Text(text) => {
                SourceMeta::file(text.len() as u64, version(text.as_bytes()), commit.time)
            }
            // git reads each file that is not older than the index.
            Node::Index => SourceMeta::file(
                self.census(commit)?.index_size,
                own,
                Timestamp::new(commit.time.split().0 + 1, 0),
            ),
            Node::Object(id, kind) => {
                let size = match kind {
                    ObjectKind::Blob => commit.objects.sizes([id].into_iter())?.into_values().sum(),
                    _ => commit.objects.structure(id)?.len() as u64,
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
        commit: &Commit,
        dir: &WorkspacePath,
    ) -> io::Result<Vec<(Name, SourceMeta)>> {
        let names: Vec<String> = match self.node(commit, dir)? {
            Node::Dir(names) => names.split_whitespace().map(String::from).collect(),
            Node::Objects => {
                let mut fans =
                    Vec::from_iter(self.census(commit)?.objects.keys().map(|id| id.first_byte()));
                fans.dedup();
                fans.iter()
                    .map(|fan| format!("{fan:02x}"))
                    .chain(["info".into(), "pack".into()])
                    .collect()
            }
            Node::Fan(fan) => {
                let census = self.census(commit)?;
                let objects = || census.objects.iter().filter(|(id, _)| id.first_byte() == fan);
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

    /// A range inside a file. The large ones are made once, for the cache.
    pub fn read(
        &self,
        commit: &Commit,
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
            Node::Text(text) => {
                Ok(Bytes::from(text).slice(range.start as usize..range.end as usize))
            }
            Node::Index => cached(commit.objects.commit, "index", &|| {
                let all = commit.walk(commit.root)?;
                index::encode(
                    &all,
                    &commit.sizes(all.iter().map(|it| &it.1))?,
                    commit.time.split().0 as u32,
                )
            }),
            Node::Object(id, kind) => {
                cached(id, "loose", &|| Ok(loose(kind, &Self::content(commit, id, kind)?)))
            }
            _ => Err(path_error(path, io::ErrorKind::IsADirectory)),
        }
    }
}
