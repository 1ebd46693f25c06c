//! Recognises SQLite databases, each of which is up to four files that only make sense together.
//!
//! The `-wal` file holds commits that the main file lacks, and the `-journal` file undoes a
//! transaction that was cut off. Beside another version of the main file, either one corrupts it.
//! The `-shm` file is an index that SQLite builds again.

mod wal;

pub(crate) use self::wal::Image;
use crate::{
    Kind, Name, Result, WorkspacePath,
    index::Index,
    merge::if_readable,
    tree::{Leaf, View},
};

/// The positions of a database's files in the arrays that hold something for each.
pub(crate) const MAIN: usize = 0;
pub(crate) const WAL: usize = 1;
pub(crate) const JOURNAL: usize = 2;
pub(crate) const SHM: usize = 3;
pub(crate) const SUFFIXES: [&str; 4] = ["", "-wal", "-journal", "-shm"];

const MAIN_MAGIC: &[u8] = b"SQLite format 3\0";
const JOURNAL_MAGIC: &[u8] = b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7";
/// The smallest page size. The size of a main file is a multiple of it.
const MIN_PAGE: u64 = 512;
/// How much of a file's start tells what it is.
pub(crate) const HEADER: u64 = 20;

/// The paths of all files of the database whose main file is at `main`.
pub(crate) fn files_of(main: &WorkspacePath) -> Option<[WorkspacePath; 4]> {
    let dir = main.parent()?;
    let name = main.name()?;
    let paths = SUFFIXES.map(|suffix| Name::new([name.as_bytes(), suffix.as_bytes()].concat()));
    let [Ok(main), Ok(wal), Ok(journal), Ok(shm)] = paths else { return None };
    Some([main, wal, journal, shm].map(|name| dir.join(&name)))
}

/// The name of the main file that goes with `name`, and the position of `name` in that database.
pub(crate) fn split(name: &Name) -> (&[u8], usize) {
    let name = name.as_bytes();
    let stem = |it: usize| Some((name.strip_suffix(SUFFIXES[it].as_bytes())?, it));
    (WAL..=SHM).find_map(stem).unwrap_or((name, MAIN))
}

/// For a path that is named like a companion of a database: the main file's path, and the position
/// of this one.
pub(crate) fn main_of(path: &WorkspacePath) -> Option<(WorkspacePath, usize)> {
    let position = (WAL..=SHM).find(|&it| path.as_bytes().ends_with(SUFFIXES[it].as_bytes()))?;
    let name = path.name()?;
    let main = Name::new(name.as_bytes().strip_suffix(SUFFIXES[position].as_bytes())?).ok()?;
    Some((path.parent()?.join(&main), position))
}

/// For a path that is named like the `-wal`, `-journal` or `-shm` file of a SQLite database: the path
/// of that database's main file. Only the name is looked at.
pub fn sqlite_main_file(path: &WorkspacePath) -> Option<WorkspacePath> {
    main_of(path).map(|(main, _)| main)
}

/// Of what an array holds for each file of a database, all but the main file's.
pub(crate) fn companions<T>(files: &[T; 4]) -> &[T] {
    &files[WAL..]
}

/// Of what an array holds for each file of a database, all but the `-shm` file's.
pub(crate) fn data_files<T>(files: &[T; 4]) -> &[T] {
    &files[..SHM]
}

/// The main files of the databases that `path` could be a part of, going by names alone.
pub(crate) fn possible_mains(path: &WorkspacePath) -> impl Iterator<Item = WorkspacePath> + use<> {
    sqlite_main_file(path).into_iter().chain([path.clone()])
}

/// Whether a main file can have this size. That rules most files out without reading them.
pub(crate) fn is_main_size(size: u64) -> bool {
    size > 0 && size.is_multiple_of(MIN_PAGE)
}

/// Whether `head` is the start of a main file in WAL mode.
pub(crate) fn is_in_wal_mode(head: &[u8]) -> bool {
    head.starts_with(MAIN_MAGIC) && head.get(18) == Some(&2)
}

/// Whether a leaf is a file with the size of a main file, or one whose size is no longer known.
pub(crate) fn may_be_main(index: &Index, leaf: &Leaf) -> bool {
    leaf.kind() == Kind::File && leaf.content(index).ok().is_none_or(|it| is_main_size(it.size))
}

/// The start of a file. `None` for anything else, and for content that is no longer to be had.
async fn head(index: &Index, leaf: &Leaf) -> Result<Option<bytes::Bytes>> {
    if leaf.kind() != Kind::File {
        return Ok(None);
    }
    if_readable(async { leaf.content(index)?.read(index, 0, HEADER).await }.await)
}

/// Whether a file begins as the one at `position` of a database does. An encrypted database is
/// recognised only by its companions.
pub(crate) async fn has_signature(index: &Index, leaf: &Leaf, position: usize) -> Result<bool> {
    if position == SHM || (position == MAIN && !may_be_main(index, leaf)) {
        return Ok(false);
    }
    let head = head(index, leaf).await?.unwrap_or_default();
    Ok(match position {
        MAIN => head.starts_with(MAIN_MAGIC),
        WAL => head.starts_with(&wal::MAGIC),
        _ => head.starts_with(JOURNAL_MAGIC),
    })
}

/// Whether a leaf is a main file, or may be one and can no longer be read.
pub(crate) async fn may_have_signature(index: &Index, leaf: &Leaf) -> Result<bool> {
    Ok(may_be_main(index, leaf)
        && head(index, leaf).await?.is_none_or(|head| head.starts_with(MAIN_MAGIC)))
}

/// Whether SQLite treats the companion at `position` as if it were not there.
pub(crate) async fn is_blank(index: &Index, leaf: &Leaf, position: usize) -> Result<bool> {
    Ok(match (position, head(index, leaf).await?) {
        (WAL, Some(head)) => head.is_empty(),
        (JOURNAL, Some(head)) => head.first().is_none_or(|&byte| byte == 0),
        _ => position == SHM,
    })
}

/// The paths of the database at `main`, if one of the views has one there with any companion.
pub(crate) async fn find(
    views: &[View<'_>],
    main: &WorkspacePath,
) -> Result<Option<[WorkspacePath; 4]>> {
    let Some(paths) = files_of(main) else { return Ok(None) };
    let mut present = Vec::new();
    for view in views {
        for (position, path) in paths.iter().enumerate() {
            present.extend(view.leaf_at(path).await?.map(|leaf| (view.index, leaf, position)));
        }
    }
    if present.iter().all(|&(.., position)| position == MAIN) {
        return Ok(None);
    }
    for (index, leaf, position) in present {
        if has_signature(index, &leaf, position).await? {
            return Ok(Some(paths));
        }
    }
    Ok(None)
}

/// The paths of all databases in `views` that one of `paths` is a part of.
pub(crate) async fn files_around(
    views: &[View<'_>],
    paths: Vec<WorkspacePath>,
) -> Result<Vec<WorkspacePath>> {
    let mut all = Vec::new();
    for main in Vec::from_iter(paths.iter().flat_map(possible_mains)) {
        all.extend(find(views, &main).await?.into_iter().flatten());
    }
    Ok(all)
}
