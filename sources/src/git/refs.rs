//! The refs of a repository at one moment.

use std::{collections::BTreeMap, io};

use gix::{
    ObjectId,
    bstr::{BStr, BString, ByteSlice},
};

use super::command::GitCommand;

pub(crate) const BRANCHES: &str = "refs/heads/";

/// `HEAD` and all refs that name an object directly.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Refs {
    /// The full name of the branch that is checked out. It may have no commit yet.
    pub branch: Option<BString>,
    /// The commit that is checked out.
    pub head: Option<ObjectId>,
    /// The refs, by their full names.
    pub all: BTreeMap<BString, ObjectId>,
}

/// Splits a line into the id at its start and what follows the space after it.
pub(crate) fn id_and_rest(line: &[u8]) -> Option<(ObjectId, &BStr)> {
    let (id, rest) = line.split_once_str(" ").unwrap_or((line, b""));
    Some((ObjectId::from_hex(id).ok()?, rest.as_bstr()))
}

impl Refs {
    /// Reads the refs with the git program, which understands every format of refs.
    pub fn read(git: impl Fn() -> GitCommand) -> io::Result<Self> {
        let format = "--format=%(if)%(symref)%(then)%(else)%(objectname) %(refname)%(end)";
        let listed = git().run(&["for-each-ref", format], Vec::new())?;
        let all = listed.lines().filter_map(id_and_rest).map(|(id, name)| (name.into(), id));
        let all = BTreeMap::<BString, _>::from_iter(all);
        Ok(match git().run(&["symbolic-ref", "-q", "HEAD"], Vec::new()) {
            Ok(name) => {
                let branch = BString::from(name.trim_ascii());
                Self { head: all.get(&branch).copied(), branch: Some(branch), all }
            }
            Err(_) => {
                let id = git().run(&["rev-parse", "--verify", "HEAD"], Vec::new())?;
                Self { head: ObjectId::from_hex(id.trim_ascii()).ok(), branch: None, all }
            }
        })
    }

    /// Returns the local branches, by their full names.
    pub fn branches(&self) -> impl Iterator<Item = (&BString, ObjectId)> {
        let is_branch = |(name, _): &(&BString, _)| name.starts_with(BRANCHES.as_bytes());
        self.all.iter().map(|(name, id)| (name, *id)).filter(is_branch)
    }

    /// Returns what `HEAD` and all refs point to.
    pub fn tips(&self) -> impl Iterator<Item = ObjectId> {
        self.head.into_iter().chain(self.all.values().copied())
    }

    /// Returns a ref that git cannot have beside `name`, because one would be a directory of the
    /// other.
    pub fn conflicting_ref(&self, name: &[u8]) -> Option<&BString> {
        let is_inside = |inner: &[u8], outer: &[u8]| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with(b"/"))
        };
        self.all.keys().find(|other| is_inside(other, name) || is_inside(name, other))
    }

    /// Returns one line for each ref, as in `packed-refs`.
    pub fn packed(&self) -> Vec<u8> {
        let line = |(name, id): (&BString, _)| [format!("{id} ").as_bytes(), name, b"\n"].concat();
        self.all.iter().flat_map(line).collect()
    }

    /// Returns the content of the file `HEAD`.
    pub fn head_file(&self) -> Vec<u8> {
        match (&self.branch, self.head) {
            (Some(branch), _) => [b"ref: ", &branch[..], b"\n"].concat(),
            (None, Some(id)) => format!("{id}\n").into(),
            (None, None) => "ref: refs/heads/main\n".into(),
        }
    }

    fn parse(head: &[u8], packed: &[&[u8]]) -> Self {
        let all = packed.iter().filter_map(|line| id_and_rest(line));
        let all = BTreeMap::<BString, _>::from_iter(all.map(|(id, name)| (name.into(), id)));
        match head.strip_prefix(b"ref: ").map(BString::from) {
            Some(branch) => Self { head: all.get(&branch).copied(), branch: Some(branch), all },
            None => Self { head: ObjectId::from_hex(head).ok(), branch: None, all },
        }
    }
}

/// The state of a source's repository when a workspace was made from it or last refreshed.
///
/// It is kept in the file [`Self::FILE`] of the workspace's git directory, in the base layer. The
/// file has a line with the format's version, a line with `index_digest`, and then `workspace_refs`
/// and `source_refs`. Each of those is a line like git's `HEAD`, lines like `packed-refs`, and an
/// empty line.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SourceState {
    /// The refs as the workspace got them.
    pub workspace_refs: Refs,
    /// The refs in the source. They differ only for a subfolder, whose history is rewritten.
    pub source_refs: Refs,
    /// The [digest](super::index_file::digest) of the source's index.
    pub index_digest: ObjectId,
}

impl SourceState {
    pub const FILE: &str = "sandfs-source";
    const VERSION: &str = "sandfs source state 1";

    pub fn encode(&self) -> Vec<u8> {
        let mut text = format!("{}\n{}\n", Self::VERSION, self.index_digest).into_bytes();
        for refs in [&self.workspace_refs, &self.source_refs] {
            text.extend([refs.head_file(), refs.packed(), b"\n".into()].concat());
        }
        text
    }

    pub fn decode(text: &[u8]) -> Option<Self> {
        let lines = Vec::from_iter(text.lines());
        let [version, index_digest, rest @ ..] = &lines[..] else { return None };
        if *version != Self::VERSION.as_bytes() {
            return None;
        }
        let mut parts = rest.split(|line| line.is_empty());
        let mut next =
            || parts.next()?.split_first().map(|(head, packed)| Refs::parse(head, packed));
        Some(Self {
            workspace_refs: next()?,
            source_refs: next()?,
            index_digest: ObjectId::from_hex(index_digest).ok()?,
        })
    }
}
