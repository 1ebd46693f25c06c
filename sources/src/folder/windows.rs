//! The system calls of a folder source on Windows. Paths are absolute, and none follows a symlink
//! or a junction.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::windows::{fs::OpenOptionsExt, io::AsRawHandle},
    path::Path,
};

use sandfs_core::{Kind, Name, SourceMeta, Timestamp, Version};
use siphasher::sip::SipHasher13;
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FileBasicInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx,
};

/// The tenths of a microsecond from 1601 to 1970.
const EPOCH: i64 = 116_444_736_000_000_000;
/// The extensions of files that get the executable bits. Windows has no modes, but its NFS client
/// runs only files that have those bits.
const EXECUTABLE_EXTENSIONS: [&str; 6] = ["bat", "cmd", "com", "dll", "exe", "ps1"];

/// Opens the node itself, be it a directory or a link.
pub(super) fn open(path: &Path, access: u32) -> io::Result<File> {
    File::options()
        .access_mode(access)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT)
        .open(path)
}

/// Fails unless all ancestors of `path` are real directories, and not links.
pub(super) fn check_ancestors(path: &Path) -> io::Result<()> {
    let is_dir =
        |dir: &Path| dir.parent().is_none() || dir.symlink_metadata().is_ok_and(|it| it.is_dir());
    if path.ancestors().skip(1).all(is_dir) { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
}

#[allow(unsafe_code, reason = "std tells neither a file's number nor when it last changed")]
pub(super) fn describe(file: &File) -> io::Result<SourceMeta> {
    let mut basic = FILE_BASIC_INFO::default();
    let mut info = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and each call writes only the structure of the size it is given.
    let succeeded = unsafe {
        GetFileInformationByHandle(file.as_raw_handle(), &mut info) != 0
            && GetFileInformationByHandleEx(
                file.as_raw_handle(),
                FileBasicInfo,
                (&raw mut basic).cast(),
                size_of_val(&basic) as u32,
            ) != 0
    };
    if !succeeded {
        return Err(io::Error::last_os_error());
    }
    let plain = file.metadata()?;
    let [mtime, ctime] = [basic.LastWriteTime, basic.ChangeTime.max(basic.LastWriteTime)]
        .map(|ticks| Timestamp(ticks.saturating_sub(EPOCH).saturating_mul(100)));
    let (kind, mode, size) = match plain.file_type() {
        kind if kind.is_symlink() => (Kind::Symlink, 0o777, 0),
        kind if kind.is_dir() => (Kind::Dir, 0o755, 0),
        _ => (Kind::File, if plain.permissions().readonly() { 0o444 } else { 0o644 }, plain.len()),
    };
    let number = u64::from(info.nFileIndexHigh) << 32 | u64::from(info.nFileIndexLow);
    let identity = [number, size, mtime.0 as u64, basic.ChangeTime as u64].map(u64::to_le_bytes);
    let version = Version(SipHasher13::new_with_keys(0, 1).hash(identity.as_flattened()));
    Ok(SourceMeta { kind, mode, ctime, ..SourceMeta::file(size, version, mtime) })
}

/// Describes an open file, and adds what depends on its path: a symlink's target, or the executable
/// bits.
fn describe_named(file: &File, path: &Path) -> io::Result<SourceMeta> {
    let mut meta = describe(file)?;
    if meta.kind == Kind::Symlink {
        let target = fs::read_link(path)?.to_string_lossy().replace('\\', "/");
        meta.size = target.len() as u64;
        meta.target = Some(target.as_bytes().into());
    } else if path
        .extension()
        .is_some_and(|end| EXECUTABLE_EXTENSIONS.iter().any(|it| end.eq_ignore_ascii_case(it)))
    {
        meta.mode |= 0o111;
    }
    Ok(meta)
}

pub(super) fn describe_path(path: &Path) -> io::Result<SourceMeta> {
    describe_named(&open(path, FILE_READ_ATTRIBUTES)?, path)
}

pub(super) fn stat(path: &Path) -> io::Result<SourceMeta> {
    check_ancestors(path).and_then(|()| describe_path(path))
}

/// Lists the entries of `dir` whose host paths are `wanted`. No system call is made on the others.
pub(super) fn list(
    dir: &Path,
    wanted: impl Fn(&Path) -> bool,
) -> io::Result<Vec<(Name, SourceMeta)>> {
    if stat(dir)?.kind != Kind::Dir {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let mut entries = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        // A name of 255 UTF-16 units can have more bytes than a workspace allows.
        let name = entry.file_name().to_str().and_then(|name| Name::new(name).ok());
        let Some(name) = name else { continue };
        if !wanted(&entry.path()) {
            continue;
        }
        match describe_path(&entry.path()) {
            Ok(meta) => entries.push((name, meta)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            // An entry that cannot be opened, such as the page file, must not fail the listing.
            Err(_) if entry.file_type()?.is_dir() => {
                entries.push((name, SourceMeta::dir(Timestamp::default())))
            }
            Err(_) => entries.push((
                name,
                SourceMeta::file(entry.metadata()?.len(), Version(0), Timestamp::default()),
            )),
        }
    }
    Ok(entries)
}

/// Opens a regular file, and describes it.
pub(super) fn open_file(path: &Path) -> io::Result<(File, SourceMeta)> {
    match stat(path)?.kind {
        Kind::Dir => Err(io::ErrorKind::IsADirectory.into()),
        // The file is opened in the ordinary way, so that one which is kept in the cloud is
        // fetched.
        Kind::File => {
            File::open(path).and_then(|file| describe_named(&file, path).map(|meta| (file, meta)))
        }
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

pub(super) fn read_exact(mut file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    if buffer.is_empty() {
        Ok(())
    } else {
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(buffer))
    }
}

/// Returns `None`. Windows cannot answer from its caches alone, here or in the next two functions.
pub(super) fn stat_cached(_: &Path) -> Option<io::Result<SourceMeta>> {
    None
}

pub(super) fn open_file_cached(_: &Path) -> Option<(File, SourceMeta)> {
    None
}

pub(super) fn read_cached(_: &File, _: &mut [u8], _: u64) -> bool {
    false
}
