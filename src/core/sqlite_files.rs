//! Recognises SQLite databases, each of which is up to four files that only make sense together.
//!
//! The `-wal` file holds commits that the main file lacks, and the `-journal` file undoes a
//! transaction that was interrupted. Beside another version of the main file, either one corrupts
//! it. The `-shm` file is an index that SQLite builds again.

use crate::{Name, WorkspacePath};

/// The positions of a database's files in the arrays that hold something for each.
pub(crate) const MAIN: usize = 0;
pub(crate) const WAL: usize = 1;
pub(crate) const JOURNAL: usize = 2;
pub(crate) const SHM: usize = 3;
pub(crate) const SUFFIXES: [&str; 4] = ["", "-wal", "-journal", "-shm"];

pub(crate) const MAIN_MAGIC: &[u8] = b"SQLite format 3\0";

pub(crate) const JOURNAL_MAGIC: &[u8] = b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7";

/// The smallest page size. The size of a main file is a multiple of it.
const MIN_PAGE: u64 = 512;

/// How many bytes at a file's start identify its type.
pub(crate) const HEADER: u64 = 20;

/// Returns the paths of all files of the database whose main file is at `main`.
pub(crate) fn files_of(main: &WorkspacePath) -> Option<[WorkspacePath; 4]> {
    let dir = main.parent()?;
    let name = main.name()?;
    let paths = SUFFIXES.map(|suffix| Name::new([name.as_bytes(), suffix.as_bytes()].concat()));
    let [Ok(main), Ok(wal), Ok(journal), Ok(shm)] = paths else { return None };
    Some([main, wal, journal, shm].map(|name| dir.join(&name)))
}

/// Returns the name of the main file that goes with `name`, and the position of `name` in that
/// database.
pub(crate) fn split(name: &Name) -> (&[u8], usize) {
    let name = name.as_bytes();
    let stem = |it: usize| Some((name.strip_suffix(SUFFIXES[it].as_bytes())?, it));
    (WAL..=SHM).find_map(stem).unwrap_or((name, MAIN))
}

/// For a path that is named like a companion of a database, returns the main file's path and the
/// companion's position.
pub(crate) fn main_of(path: &WorkspacePath) -> Option<(WorkspacePath, usize)> {
    let position = (WAL..=SHM).find(|&it| path.as_bytes().ends_with(SUFFIXES[it].as_bytes()))?;
    let name = path.name()?;
    let main = Name::new(name.as_bytes().strip_suffix(SUFFIXES[position].as_bytes())?).ok()?;
    Some((path.parent()?.join(&main), position))
}

/// Returns the path of the main file, if `path` is named like the `-wal`, `-journal` or `-shm` file
/// of a SQLite database. Only the name is looked at.
pub fn sqlite_main_file(path: &WorkspacePath) -> Option<WorkspacePath> {
    main_of(path).map(|(main, _)| main)
}

/// Returns the values for all files of a database but the main file.
pub(crate) fn companions<T>(files: &[T; 4]) -> &[T] {
    &files[WAL..]
}

/// Returns the values for all files of a database but the `-shm` file.
pub(crate) fn data_files<T>(files: &[T; 4]) -> &[T] {
    &files[..SHM]
}

/// Returns the main files of the databases that `path` could be a part of, going by names alone.
pub(crate) fn possible_mains(path: &WorkspacePath) -> impl Iterator<Item = WorkspacePath> + use<> {
    sqlite_main_file(path).into_iter().chain([path.clone()])
}

/// Returns whether a main file can have this size. That rules most files out without reading them.
pub(crate) fn is_main_size(size: u64) -> bool {
    size > 0 && size.is_multiple_of(MIN_PAGE)
}

/// Returns whether `head` is the start of a main file in WAL mode.
pub(crate) fn is_in_wal_mode(head: &[u8]) -> bool {
    head.starts_with(MAIN_MAGIC) && head.get(18) == Some(&2)
}
