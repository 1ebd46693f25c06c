//! Reads one of the user's text files, and later replaces it atomically.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow, bail};

use crate::platform::quote_path;

const BOM: &str = "\u{feff}";
const MAX_SYMLINKS: usize = 40;

/// A text file with the content that it had when it was read.
pub(super) struct TextFile {
    /// The path at which the agent looks for the file.
    pub path: PathBuf,
    /// The file that `path` leads to, which differs if that is a symlink.
    pub target: PathBuf,
    /// `None` if the file does not exist.
    content: Option<String>,
}

fn follow_symlinks(path: &Path) -> Result<PathBuf> {
    let mut target = path.to_owned();
    for _ in 0..MAX_SYMLINKS {
        let Ok(next) = fs::read_link(&target) else { return Ok(target) };
        target.pop();
        target.push(next);
    }
    bail!("it is a loop of symlinks")
}

fn read_text(path: &Path) -> Result<Option<String>> {
    match fs::metadata(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(cause) => return Err(cause.into()),
        Ok(metadata) if !metadata.is_file() => bail!("it is not a regular file"),
        Ok(_) => {}
    }
    let text = String::from_utf8(fs::read(path)?).ok().filter(|text| !text.contains('\0'));
    text.map(Some).context("it is not UTF-8 text")
}

impl TextFile {
    pub fn read(path: PathBuf) -> Result<Self> {
        let found = follow_symlinks(&path).and_then(|target| Ok((read_text(&target)?, target)));
        let (content, target) = found.map_err(|cause| unusable(&path, cause))?;
        Ok(Self { path, target, content })
    }

    pub fn exists(&self) -> bool {
        self.content.is_some()
    }

    /// Returns the text without its byte order mark. A missing file has an empty text.
    pub fn text(&self) -> &str {
        let content = self.content.as_deref().unwrap_or_default();
        content.strip_prefix(BOM).unwrap_or(content)
    }

    /// Fails for a file that is marked read-only, which a rename would replace all the same.
    pub fn check_writable(&self) -> Result<()> {
        if fs::metadata(&self.target).is_ok_and(|it| it.permissions().readonly()) {
            bail!(
                "{} is read-only; make it writable, and run this again",
                quote_path(&self.target)
            );
        }
        Ok(())
    }

    /// Replaces the text, and keeps the byte order mark, the mode, the owner and a symlink. Only
    /// its owner can read a new file.
    pub fn write(&self, text: &str) -> Result<()> {
        let steps = || {
            let folder = self.target.parent().context("it has no folder")?;
            fs::create_dir_all(folder)?;
            let mut temp_file = tempfile::NamedTempFile::new_in(folder)?;
            if self.content.as_ref().is_some_and(|old| old.starts_with(BOM)) {
                temp_file.write_all(BOM.as_bytes())?;
            }
            temp_file.write_all(text.as_bytes())?;
            if let Ok(old) = fs::metadata(&self.target) {
                #[cfg(unix)]
                {
                    use std::os::unix::fs::{MetadataExt, fchown};
                    // This fails unless we are root, and only root writes other users' files.
                    let _ = fchown(temp_file.as_file(), Some(old.uid()), Some(old.gid()));
                }
                temp_file.as_file().set_permissions(old.permissions())?;
            }
            temp_file.as_file().sync_all()?;
            self.check_unchanged()?;
            temp_file.persist(&self.target).map_err(|failed| failed.error)?;
            anyhow::Ok(())
        };
        steps().with_context(|| format!("cannot write {}", quote_path(&self.target)))
    }

    /// Removes the file, and its folder if that is then empty.
    pub fn remove(&self) -> Result<()> {
        let removed = self.check_unchanged().and_then(|()| Ok(fs::remove_file(&self.path)?));
        removed.with_context(|| format!("cannot remove {}", quote_path(&self.path)))?;
        if let Some(folder) = self.path.parent() {
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }

    fn check_unchanged(&self) -> Result<()> {
        if read_text(&self.target)? != self.content {
            bail!("another program has just changed it; run this again");
        }
        Ok(())
    }
}

/// Returns the error for a file whose content cannot be read or edited.
pub(super) fn unusable(path: &Path, cause: anyhow::Error) -> anyhow::Error {
    anyhow!("cannot use {}: {cause:#}; correct the file, and run this again", quote_path(path))
}
