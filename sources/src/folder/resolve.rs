//! Resolves the path that a user gave, without ever touching a skipped place.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use super::shown;
use crate::{PathClass, PathClassifier};

const MAX_SYMLINKS: usize = 40;

/// Like [`fs::canonicalize`], but asks `terrain` before each step: a symlink may lead into a
/// mount that this process serves.
pub(crate) fn canonical(path: &Path, terrain: &dyn PathClassifier) -> io::Result<PathBuf> {
    let refusal = |message: String| io::Error::new(io::ErrorKind::InvalidInput, message);
    let (mut done, mut rest, mut symlinks) = (PathBuf::new(), std::path::absolute(path)?, 0);
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else {
            // The disk's own spelling, by which paths can be compared.
            #[cfg(windows)]
            let done = dunce::canonicalize(done)?;
            return Ok(done);
        };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(done.pop()),
            Component::Prefix(_) | Component::RootDir => done.push(part),
            Component::Normal(name) => {
                done.push(name);
                if terrain.at(&done) == PathClass::Skipped {
                    return Err(refusal(format!(
                        "{} belongs to sandfs itself; name a workspace or another folder",
                        shown(&done)
                    )));
                }
                if fs::symlink_metadata(&done)?.is_symlink() {
                    symlinks += 1;
                    if symlinks > MAX_SYMLINKS {
                        return Err(refusal("too many levels of symbolic links".into()));
                    }
                    after = fs::read_link(&done)?.join(after);
                    done.pop();
                }
            }
        }
        rest = after;
    }
}
