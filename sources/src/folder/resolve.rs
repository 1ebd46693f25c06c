//! Resolves the path that a user gave, without ever touching a skipped path.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use sandfs_core::quote_path;

use crate::{PathClass, PathClassifier};

const MAX_SYMLINKS: usize = 40;

/// Resolves a path like [`fs::canonicalize`], but classifies each component before it touches it. A
/// symlink may lead into a mount that this process serves.
pub(crate) fn canonical(path: &Path, classifier: &dyn PathClassifier) -> io::Result<PathBuf> {
    let refusal = |message: String| io::Error::new(io::ErrorKind::InvalidInput, message);
    let mut resolved = PathBuf::new();
    let mut rest = std::path::absolute(path)?;
    let mut symlinks = 0;
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else {
            // This gets the spelling that is on the disk, so that paths can be compared.
            #[cfg(windows)]
            let resolved = dunce::canonicalize(resolved)?;
            return Ok(resolved);
        };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            Component::Prefix(_) | Component::RootDir => resolved.push(part),
            Component::Normal(name) => {
                resolved.push(name);
                if classifier.at(&resolved) == PathClass::Skipped {
                    return Err(refusal(format!(
                        "{} belongs to sandfs itself; name a workspace or another folder",
                        quote_path(&resolved)
                    )));
                }
                if fs::symlink_metadata(&resolved)?.is_symlink() {
                    symlinks += 1;
                    if symlinks > MAX_SYMLINKS {
                        return Err(refusal("too many levels of symbolic links".into()));
                    }
                    after = fs::read_link(&resolved)?.join(after);
                    resolved.pop();
                }
            }
        }
        rest = after;
    }
}
