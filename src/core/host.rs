//! Converts between a workspace's names, which are bytes, and host paths.

use std::{
    borrow::Cow,
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
};

use crate::{Result, WorkspacePath, quote};

/// Reverses [`OsStr::as_encoded_bytes`]. On Windows, bytes that are not UTF-8 are replaced.
pub fn os_str(bytes: &[u8]) -> Cow<'_, OsStr> {
    #[cfg(unix)]
    return Cow::Borrowed(std::os::unix::ffi::OsStrExt::from_bytes(bytes));
    #[cfg(not(unix))]
    return Cow::Owned(String::from_utf8_lossy(bytes).into_owned().into());
}

/// Formats a host path so that it is safe to print on a terminal.
pub fn quote_path(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    // On Windows every path has backslashes, so they alone do not call for quotes.
    let is_plain = cfg!(windows)
        && bytes.split(|&byte| byte == b'\\').all(|part| quote(part).len() == part.len());
    if is_plain { path.display().to_string() } else { quote(bytes).into_owned() }
}

/// Returns whether Windows would take a name for a device, a stream, a path or another name.
pub(crate) fn is_reserved_on_windows(name: &[u8]) -> bool {
    let name = name.to_ascii_uppercase();
    let stem = name.split(|&byte| byte == b'.').next().unwrap_or_default().trim_ascii_end();
    let is_device = matches!(stem, b"CON" | b"PRN" | b"AUX" | b"NUL" | b"CONIN$" | b"CONOUT$")
        || matches!(stem, [b'C', b'O', b'M', b'1'..=b'9'] | [b'L', b'P', b'T', b'1'..=b'9']);
    is_device
        // The short form of `.git`.
        || name == b"GIT~1"
        || matches!(name.last(), Some(b'.' | b' '))
        || name.iter().any(|byte| *byte < 32 || br#"<>:"\|?*"#.contains(byte))
}

impl WorkspacePath {
    /// Parses a path that uses the host's separators, which include the backslash on Windows.
    pub fn from_host(path: &Path) -> Result<Self> {
        let separated = |&byte: &u8| if std::path::is_separator(byte.into()) { b'/' } else { byte };
        Self::new(Vec::from_iter(path.as_os_str().as_encoded_bytes().iter().map(separated)))
    }

    /// Returns the host path that this path has if `folder` stands for the root. Fails for a name
    /// that the host cannot have, because such a name might lead outside `folder`.
    pub fn under(&self, folder: &Path) -> io::Result<PathBuf> {
        let mut path = PathBuf::with_capacity(folder.as_os_str().len() + self.as_bytes().len());
        path.push(folder);
        if cfg!(unix) && !self.is_root() {
            path.push(os_str(self.relative()));
            return Ok(path);
        }
        for name in self.relative().split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            if cfg!(windows) && (is_reserved_on_windows(name) || str::from_utf8(name).is_err()) {
                return Err(io::Error::new(
                    io::ErrorKind::NotFound,
                    format!("{self}: Windows has no such names"),
                ));
            }
            path.push(os_str(name));
        }
        Ok(path)
    }
}

#[test]
fn windows_reserves_devices_and_some_characters() {
    let is_reserved = |text: &str| is_reserved_on_windows(text.as_bytes());
    assert!(
        ["CON", "nul.txt", "com1.tar.gz", "a:b", "dot.", "git~1", r"..\x"]
            .into_iter()
            .all(is_reserved)
    );
    assert!(!["console", "com10", "a.con", ".gitignore"].into_iter().any(is_reserved));
    let under = |text: &str| WorkspacePath::new(text).unwrap().under("top".as_ref()).ok();
    assert_eq!(under("/a/b"), Some(Path::new("top").join("a").join("b")));
    assert_eq!(under("a/C:").is_none(), cfg!(windows));
}
