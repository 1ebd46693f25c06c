//! The store's format version, which is checked before anything else is touched.

use std::{io, path::Path};

use super::disk::Disk;
use crate::{Error, ErrorKind, Result};

/// The version of the on-disk format that this program writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

pub(super) const FILE: &str = "format";
pub(super) const TEMP_FILE: &str = "format.new";
const PREFIX: &str = "sandfs store format ";

/// Fails if the folder holds a store that this program cannot read. Writes nothing.
pub fn check_format(dir: &Path) -> Result<()> {
    match std::fs::read(dir.join(FILE)) {
        Ok(text) => accept(&text),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(cause) => Err(Error::disk(FILE, cause)),
    }
}

pub(super) fn check(disk: &dyn Disk) -> Result<()> {
    accept(&read_file(disk, FILE).map_err(|cause| Error::disk(FILE, cause))?)
}

pub(crate) fn read_file(disk: &dyn Disk, name: &str) -> io::Result<Vec<u8>> {
    let file = disk.open(name)?;
    let mut bytes = vec![0; file.size()? as usize];
    file.read_at(&mut bytes, 0)?;
    Ok(bytes)
}

/// Checks the content of the format file. Its line is written twice, so that one damaged byte
/// neither makes the store unreadable nor changes its version.
fn accept(text: &[u8]) -> Result<()> {
    let is_there =
        |line: String| text.starts_with(line.as_bytes()) || text.ends_with(line.as_bytes());
    if (1..=FORMAT_VERSION).map(line).any(is_there) {
        return Ok(());
    }
    let text = String::from_utf8_lossy(text);
    match text.lines().find_map(|line| line.strip_prefix(PREFIX)?.parse::<u32>().ok()) {
        Some(found) if found > FORMAT_VERSION && text.starts_with(&line(found).repeat(2)) => {
            Err(Error::new(
                ErrorKind::NewerFormat,
                format!(
                    "the store has format {found}, and this sandfs reads up to format \
                 {FORMAT_VERSION}; upgrade sandfs"
                ),
            ))
        }
        _ => Err(Error::damaged("the file \"format\" names no known version")),
    }
}

fn line(version: u32) -> String {
    format!("{PREFIX}{version}\n")
}

/// Writes the format file, which is the last thing done to make a store.
pub(super) fn write(disk: &dyn Disk) -> Result<()> {
    let write = || {
        let file = disk.create(TEMP_FILE)?;
        file.write_at(&[line(FORMAT_VERSION).repeat(2).as_bytes()], 0)?;
        file.sync()?;
        disk.sync_names()?;
        disk.rename(TEMP_FILE, FILE)?;
        disk.sync_names()
    };
    write().map_err(|cause| Error::disk(FILE, cause))
}

/// Gives a store of an earlier format the present version, so that older programs refuse it.
///
/// Each format only adds to the one before, so nothing else is converted. The file is overwritten in
/// place, which works on a full disk, and each of its lines is valid on its own.
pub(super) fn upgrade(disk: &dyn Disk) -> Result<()> {
    let text = line(FORMAT_VERSION).repeat(2);
    let upgrade = || {
        if read_file(disk, FILE)? != text.as_bytes() {
            let file = disk.open(FILE)?;
            file.write_at(&[text.as_bytes()], 0)?;
            file.sync()?;
        }
        Ok(())
    };
    upgrade().map_err(|cause| Error::disk(FILE, cause))
}
