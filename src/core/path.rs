//! Names and paths, validated once.

use std::{fmt, ops::Bound, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result, quote};

/// The longest name, in bytes.
pub const MAX_NAME: usize = 255;
/// The most directories above a new entry.
pub const MAX_DEPTH: usize = 2048;

/// One directory entry's name: 1 to 255 bytes, without `/` or NUL, and neither `.` nor `..`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "&[u8]")]
pub struct Name(Arc<[u8]>);

impl Name {
    /// Validates a name. It is never normalised.
    pub fn new(name: impl AsRef<[u8]>) -> Result<Self> {
        let name = name.as_ref();
        check_name(name)?;
        Ok(Self(name.into()))
    }

    /// Returns the name's bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

fn check_name(name: &[u8]) -> Result<()> {
    if name.len() > MAX_NAME {
        let message = format!("a name has {} bytes, and the limit is {MAX_NAME}", name.len());
        return Err(Error::new(ErrorKind::NameTooLong, message));
    }
    if matches!(name, b"" | b"." | b"..") || name.iter().any(|&byte| byte == b'/' || byte == 0) {
        let message = format!("'{}' cannot be the name of a file", quote(name));
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    Ok(())
}

impl TryFrom<&[u8]> for Name {
    type Error = Error;
    fn try_from(name: &[u8]) -> Result<Self> {
        Self::new(name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quote(&self.0))
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A path from the root of a workspace or source, such as `/src/app.py`. Sorts by its bytes.
///
/// ```
/// use sandfs_core::WorkspacePath;
///
/// let path = WorkspacePath::new("src/./old/../app.py")?;
/// assert_eq!(path.to_string(), "/src/app.py");
/// assert!(path.starts_with(&WorkspacePath::new("/src")?));
/// assert!(WorkspacePath::new("../outside").is_err());
/// # Ok::<(), sandfs_core::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "&[u8]")]
pub struct WorkspacePath(Vec<u8>);

impl WorkspacePath {
    /// Returns the path `/`.
    pub fn root() -> Self {
        Self(vec![b'/'])
    }

    /// Validates a path. The leading `/` is optional, and `.` and empty parts are dropped. `..`
    /// cancels the part before it, but cannot leave the root.
    pub fn new(text: impl AsRef<[u8]>) -> Result<Self> {
        let text = text.as_ref();
        let mut path = Self(Vec::with_capacity(text.len() + 1));
        path.0.push(b'/');
        for part in text.split(|&byte| byte == b'/') {
            match part {
                b"" | b"." => {}
                b".." if path.is_root() => {
                    let message = format!("{} leads out of the workspace", quote(text));
                    return Err(Error::new(ErrorKind::Invalid, message));
                }
                b".." => path.pop(),
                name => {
                    check_name(name)?;
                    path.push(name);
                }
            }
        }
        Ok(path)
    }

    /// Returns whether this is `/`.
    pub fn is_root(&self) -> bool {
        self.0.len() == 1
    }

    /// Returns the path with its leading `/`.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Returns the path without its leading `/`, which is empty for the root.
    pub fn relative(&self) -> &[u8] {
        &self.0[1..]
    }

    /// Returns the names from the root down.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = Name> + '_ {
        names_in(&self.0)
    }

    /// Returns the last name, or `None` for the root.
    pub fn name(&self) -> Option<Name> {
        self.names().next_back()
    }

    /// Returns the directory that holds this path, or `None` for the root.
    pub fn parent(&self) -> Option<Self> {
        (!self.is_root()).then(|| {
            let mut parent = self.clone();
            parent.pop();
            parent
        })
    }

    /// Iterates over this path and then each one above it, up to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    /// Returns this path followed by all names of `below`.
    pub fn append(&self, below: &Self) -> Self {
        match (self.is_root(), below.is_root()) {
            (true, _) => below.clone(),
            (_, true) => self.clone(),
            _ => Self([&self.0[..], &below.0].concat()),
        }
    }

    /// Returns the bounds of the paths under this one, for a range query on a sorted collection.
    pub fn below(&self) -> (Bound<Self>, Bound<Self>) {
        let with = |byte| Self([&self.0[..], &[byte]].concat());
        match self.is_root() {
            true => (Bound::Excluded(self.clone()), Bound::Unbounded),
            false => (Bound::Excluded(with(b'/')), Bound::Excluded(with(b'/' + 1))),
        }
    }

    /// Returns this path with one more name.
    pub fn join(&self, name: &Name) -> Self {
        let mut path = Self(Vec::with_capacity(self.0.len() + 1 + name.0.len()));
        path.0.extend_from_slice(&self.0);
        path.push(name.as_bytes());
        path
    }

    /// Returns the rest of this path after `prefix`, if this path is `prefix` or lies under it.
    pub fn strip_prefix(&self, prefix: &Self) -> Option<Self> {
        match self.0.strip_prefix(&prefix.0[..])? {
            _ if prefix.is_root() => Some(self.clone()),
            [] => Some(Self::root()),
            rest @ [b'/', ..] => Some(Self(rest.to_vec())),
            _ => None,
        }
    }

    /// Returns whether this path is `prefix` or lies under it.
    pub fn starts_with(&self, prefix: &Self) -> bool {
        prefix.is_root() || matches!(self.0.strip_prefix(&prefix.0[..]), Some([] | [b'/', ..]))
    }

    fn push(&mut self, name: &[u8]) {
        if !self.is_root() {
            self.0.push(b'/');
        }
        self.0.extend_from_slice(name);
    }

    fn pop(&mut self) {
        let slash = self.0.iter().rposition(|&byte| byte == b'/').unwrap_or(0);
        self.0.truncate(slash.max(1));
    }
}

/// Returns the names in the bytes of a [`WorkspacePath`], or in a part of them that begins at a `/`.
pub(crate) fn names_in(path: &[u8]) -> impl DoubleEndedIterator<Item = Name> + '_ {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()).map(|name| Name(name.into()))
}

/// Returns whether a path is, or lies in, a `.git`. Any letter case counts, because some disks fold
/// it.
pub(crate) fn is_in_git(path: &WorkspacePath) -> bool {
    path.as_bytes().split(|&byte| byte == b'/').any(|name| name.eq_ignore_ascii_case(b".git"))
}

/// Returns whether a name is one of those that macOS leaves beside files.
pub(crate) fn is_finder_file(path: &WorkspacePath) -> bool {
    path.name().is_some_and(|it| it.as_bytes().starts_with(b"._") || it.as_bytes() == b".DS_Store")
}

impl FromIterator<Name> for WorkspacePath {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> Self {
        let mut path = Self::root();
        names.into_iter().for_each(|name| path.push(name.as_bytes()));
        path
    }
}

impl TryFrom<&[u8]> for WorkspacePath {
    type Error = Error;
    fn try_from(text: &[u8]) -> Result<Self> {
        Self::new(text)
    }
}

impl fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quote(&self.0))
    }
}

impl fmt::Debug for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A [`WorkspacePath`], or text that is validated into one.
pub trait IntoPath: Send {
    /// Validates the path.
    fn into_path(self) -> Result<WorkspacePath>;
}

impl IntoPath for WorkspacePath {
    fn into_path(self) -> Result<WorkspacePath> {
        Ok(self)
    }
}

impl IntoPath for &WorkspacePath {
    fn into_path(self) -> Result<WorkspacePath> {
        Ok(self.clone())
    }
}

impl<T: AsRef<[u8]> + Send> IntoPath for T {
    fn into_path(self) -> Result<WorkspacePath> {
        WorkspacePath::new(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> WorkspacePath {
        WorkspacePath::new(text).unwrap()
    }

    #[test]
    fn paths_are_normalised_and_stay_inside() {
        assert_eq!(path("a//b/./c/../d/").as_bytes(), b"/a/b/d");
        assert_eq!(path("a/..").as_bytes(), b"/");
        assert_eq!(WorkspacePath::new("a/../..").unwrap_err().kind(), ErrorKind::Invalid);
        assert_eq!(WorkspacePath::new("a\0").unwrap_err().kind(), ErrorKind::Invalid);
        assert_eq!(Name::new([b'x'; 256]).unwrap_err().kind(), ErrorKind::NameTooLong);
    }

    #[test]
    fn prefixes_are_whole_names() {
        assert_eq!(path("a/b").strip_prefix(&path("a")), Some(path("b")));
        assert_eq!(path("a/b").strip_prefix(&path("/")), Some(path("a/b")));
        assert_eq!(path("ab").strip_prefix(&path("a")), None);
        assert!(path("a").starts_with(&path("a")) && !path("ab").starts_with(&path("a")));
    }
}
