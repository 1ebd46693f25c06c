//! Tests the contract of [`Source`] on every source. To add one, write a function that creates it,
//! and add that function's name to the list at the end.

use std::{
    fs,
    io::ErrorKind,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Command,
    sync::Arc,
};

use sandfs_core::{Kind, Source, SourceOpener, Workspace};
use sandfs_sources::{
    ArchiveSource, BucketSource, Environment, FolderSource, GitSource, MemoryEntry, MemorySource,
    Opener, RemoteRef, RemoteSource, publish,
};

use crate::{LocalDisk, names, path, s3};

fn large() -> Vec<u8> {
    (0..3_000_000u32).map(|i| (i % 251) as u8).collect()
}

fn tree() -> Vec<(&'static str, MemoryEntry)> {
    vec![
        ("a.txt", "alpha\n".into()),
        ("b.txt", "bravo\n".into()),
        ("blank", "".into()),
        ("bin/run", MemoryEntry::Executable("#!/bin/sh\n".into())),
        ("deep/er/large", large().into()),
        ("deep/e\u{301} \u{202f}.md", "accent".into()),
        ("empty", MemoryEntry::Dir),
        ("to-deep", MemoryEntry::Symlink("deep".into())),
        ("to-file", MemoryEntry::Symlink("a.txt".into())),
    ]
}

pub fn write_tree(root: &Path) -> &Path {
    for (name, entry) in tree() {
        let at = root.join(name);
        let file = |content, mode| {
            fs::write(&at, content)?;
            fs::set_permissions(&at, fs::Permissions::from_mode(mode))
        };
        fs::create_dir_all(at.parent().unwrap()).unwrap();
        match entry {
            MemoryEntry::File(content) => file(content, 0o644),
            MemoryEntry::Executable(content) => file(content, 0o755),
            MemoryEntry::Symlink(target) => symlink(str::from_utf8(&target).unwrap(), &at),
            MemoryEntry::Dir => fs::create_dir(&at),
        }
        .unwrap();
    }
    root
}

fn memory(_: &Path) -> impl Source {
    MemorySource::new(tree()).unwrap()
}

fn folder(scratch: &Path) -> impl Source {
    FolderSource::open(write_tree(scratch)).unwrap()
}

fn local_folder(scratch: &Path) -> impl Source {
    FolderSource::open_in(write_tree(scratch), Arc::new(LocalDisk)).unwrap()
}

/// Runs a script in the tree, with git's settings left out.
fn pack(scratch: &Path, script: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(write_tree(&scratch.join("tree")));
    shell.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("LC_ALL", "C.UTF-8");
    assert!(shell.status().unwrap().success(), "{script}");
}

/// Commits the tree. The empty directory becomes a submodule, since git has no other way to store
/// one.
const COMMIT: &str = "git init -q -b main; git add .
    git update-index --add --cacheinfo 160000,1234567890123456789012345678901234567890,empty
    git -c user.name=a -c user.email=a@example.com commit -qm one
    git config uploadpack.allowFilter true";

fn git_at(scratch: &Path, scheme: &str) -> GitSource {
    pack(scratch, COMMIT);
    let location = format!("{scheme}{}/tree", scratch.display());
    GitSource::open(location.as_ref(), "main", false, &Environment::default(), &Opener::default())
        .unwrap()
}

fn local_git(scratch: &Path) -> impl Source {
    git_at(scratch, "")
}

fn remote_git(scratch: &Path) -> impl Source {
    git_at(scratch, "file://")
}

fn archive(scratch: &Path, script: &str) -> ArchiveSource {
    pack(scratch, script);
    ArchiveSource::open(scratch.join("it.x"), &Opener::default()).unwrap()
}

fn tar(scratch: &Path) -> impl Source {
    archive(scratch, "tar cf ../it.x .")
}

fn tar_gzip(scratch: &Path) -> impl Source {
    archive(scratch, "tar czf ../it.x .")
}

fn tar_zstd(scratch: &Path) -> impl Source {
    archive(scratch, "tar --zstd -cf ../it.x .")
}

fn zip(scratch: &Path) -> impl Source {
    archive(scratch, "zip -qry ../it.x .")
}

fn bucket(_: &Path) -> impl Source {
    BucketSource::open("s3://test/tree", s3::server(), &Opener::default()).unwrap()
}

fn published(scratch: &Path) -> impl Source {
    let tree = FolderSource::open(write_tree(&scratch.join("tree"))).unwrap();
    let reference = RemoteRef::parse(&format!("remote:{}/remote#it", scratch.display())).unwrap();
    let (environment, opener) = (Environment::default(), Opener::default());
    let work = async {
        let workspace = Workspace::new();
        workspace.map("/", tree).await?;
        let (options, progress) = Default::default();
        publish(&workspace, &reference, &options, &environment, &opener, &progress).await?;
        RemoteSource::open(&reference, &environment, &opener).await
    };
    // The test's own runtime cannot be blocked on from inside.
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::scope(|scope| scope.spawn(|| runtime().block_on(work)).join()).unwrap().unwrap()
}

/// Returns whether the source has symlinks and modes. A bucket has neither.
fn has_links(source: &dyn Source) -> bool {
    !BucketSource::is_url(&source.label())
}

async fn lists_each_entry_once(source: &dyn Source) {
    let top = ["a.txt", "b.txt", "bin", "blank", "deep", "empty", "to-deep", "to-file"];
    assert_eq!(names(source, "/").await, top[..if has_links(source) { 8 } else { 6 }]);
    assert_eq!(names(source, "deep").await, ["er", "e\u{301} \u{202f}.md"]);
    assert!(names(source, "empty").await.is_empty());
}

async fn stat_and_read_agree_with_the_listing(source: &dyn Source) {
    let mut dirs = vec![path("/")];
    let mut seen = 0;
    while let Some(dir) = dirs.pop() {
        for (name, listed) in source.list(&dir).await.unwrap() {
            let entry = dir.join(&name);
            assert_eq!(source.stat(&entry).await.unwrap(), listed, "{entry}");
            match listed.kind {
                Kind::Dir => dirs.push(entry),
                Kind::File => assert_eq!(source.read(&entry, 0, 1).await.unwrap().1, listed),
                _ => {}
            }
            seen += 1;
        }
    }
    assert_eq!(seen, if has_links(source) { 12 } else { 10 });
}

async fn describes_kinds_modes_and_sizes(source: &dyn Source) {
    let stat = async |at| source.stat(&path(at)).await.unwrap();
    let file = stat("a.txt").await;
    assert_eq!((file.kind, file.mode, file.size, file.target), (Kind::File, 0o644, 6, None));
    if has_links(source) {
        let script = stat("bin/run").await;
        let link = stat("to-deep").await;
        assert_eq!(script.mode, 0o755);
        assert_eq!((link.kind, link.size), (Kind::Symlink, 4));
        assert_eq!(link.target.as_deref(), Some(&b"deep"[..]));
    }
    assert_eq!(stat("/").await.kind, Kind::Dir);
    assert_ne!(file.version, stat("b.txt").await.version);
}

async fn reads_any_range(source: &dyn Source) {
    let content = large();
    let file = path("deep/er/large");
    let size = content.len();
    for (offset, len) in [(0, usize::MAX), (0, 0), (1, 4096), (size - 3, 10), (size, 1)] {
        let (bytes, meta) = source.read(&file, offset as u64, len).await.unwrap();
        assert!(bytes == content[offset..size.min(offset.saturating_add(len))], "{offset}+{len}");
        assert_eq!(meta.size, size as u64);
    }
    assert_eq!(source.read(&file, u64::MAX, usize::MAX).await.unwrap().0, "");
    assert_eq!(source.read(&path("blank"), 0, 10).await.unwrap().0, "");
}

async fn a_missing_path_is_not_found(source: &dyn Source) {
    for missing in ["nothing", "deep/nothing/x", "a.txt/x", "A.TXT", "to-deep/er"] {
        let at = path(missing);
        for error in [
            source.stat(&at).await.unwrap_err(),
            source.list(&at).await.unwrap_err(),
            source.read(&at, 0, 1).await.unwrap_err(),
        ] {
            assert_eq!(error.kind(), ErrorKind::NotFound, "{error}");
            assert!(error.to_string().contains(missing), "{error}");
        }
    }
}

async fn the_wrong_kind_is_refused(source: &dyn Source) {
    let list = async |at| source.list(&path(at)).await.unwrap_err().kind();
    let read = async |at| source.read(&path(at), 0, 1).await.unwrap_err().kind();
    assert_eq!(list("a.txt").await, ErrorKind::NotADirectory);
    assert_eq!(read("deep").await, ErrorKind::IsADirectory);
    if has_links(source) {
        assert_eq!(list("to-deep").await, ErrorKind::NotADirectory);
        assert_eq!(read("to-file").await, ErrorKind::InvalidInput);
    }
}

async fn opens_again_from_its_spec(source: &dyn Source) {
    let opener = Opener::default();
    if BucketSource::is_url(&source.label()) {
        opener.offer_credentials(s3::server());
    }
    let again = opener.open(&source.spec().unwrap()).unwrap();
    assert_eq!((again.label(), again.spec()), (source.label(), source.spec()));
    assert_eq!(again.is_mutable(), source.is_mutable());
    lists_each_entry_once(&*again).await;
    let file = path("bin/run");
    assert_eq!(again.read(&file, 0, 99).await.unwrap(), source.read(&file, 0, 99).await.unwrap());
}

macro_rules! suite {
    ($($maker:ident),*) => {$(
        mod $maker {
            suite!(@cases $maker:
                lists_each_entry_once
                stat_and_read_agree_with_the_listing
                describes_kinds_modes_and_sizes
                reads_any_range
                a_missing_path_is_not_found
                the_wrong_kind_is_refused
                opens_again_from_its_spec
            );
        }
    )*};
    (@cases $maker:ident: $($case:ident)*) => {$(
        #[tokio::test]
        async fn $case() {
            let scratch = tempfile::tempdir().unwrap();
            super::$case(&super::$maker(scratch.path())).await;
        }
    )*};
}

suite!(
    memory,
    folder,
    local_folder,
    local_git,
    remote_git,
    tar,
    tar_gzip,
    tar_zstd,
    zip,
    bucket,
    published
);
