//! What is particular to [`FolderSource`]: a host that has odd entries, and that changes.

use std::{
    ffi::OsStr,
    fs,
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::{CWD, FileType, Mode, OFlags};
use sandfs_core::{ErrorKind, Kind, Source, SourceOpener};
use sandfs_sources::{Cache, FolderSource, Opener, PathClass, PathClassifier};
use tempfile::TempDir;

use crate::{LocalDisk, names, path};

/// A folder whose files hold their own paths.
fn folder(files: &[&str]) -> (TempDir, PathBuf) {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().canonicalize().unwrap();
    for file in files {
        fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
        fs::write(root.join(file), file).unwrap();
    }
    (scratch, root)
}

/// Opens the folder twice: as an unknown disk, and as a local one that is read from the kernel's
/// cache.
fn with_each_class(root: &Path) -> [FolderSource; 2] {
    [FolderSource::open(root), FolderSource::open_in(root, Arc::new(LocalDisk))].map(Result::unwrap)
}

/// A classifier that calls a closure.
struct FnClassifier<F>(F);

impl<F: Fn(&Path) -> PathClass + Send + Sync + 'static> PathClassifier for FnClassifier<F> {
    fn at(&self, path: &Path) -> PathClass {
        self.0(path)
    }
}

#[tokio::test]
async fn the_root_is_resolved_once_and_may_be_one_file() {
    let (_scratch, root) = folder(&["real/dir/f"]);
    symlink("real/dir", root.join("relative")).unwrap();
    symlink(root.join("relative"), root.join("absolute")).unwrap();
    let source = FolderSource::open(root.join("absolute/../dir/./f")).unwrap();
    assert_eq!(source.root(), root.join("real/dir/f"));
    assert_eq!(source.read(&path("/"), 0, 99).await.unwrap().0, "real/dir/f");
    let mut text = String::new();
    source.host_file(&path("/")).await.unwrap().read_to_string(&mut text).unwrap();
    assert_eq!(text, "real/dir/f");
}

#[test]
fn a_bad_root_is_named() {
    let (_scratch, root) = folder(&["f"]);
    symlink("loop", root.join("loop")).unwrap();
    rustix::fs::mknodat(CWD, root.join("fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    for (name, kind) in [
        ("missing", ErrorKind::NotFound),
        ("f/x", ErrorKind::NotDir),
        ("loop", ErrorKind::Invalid),
        ("fifo", ErrorKind::Invalid),
    ] {
        let error = FolderSource::open(root.join(name)).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(root.join(name).to_str().unwrap()), "{error}");
    }
}

#[tokio::test]
async fn a_symlink_that_replaces_a_directory_leads_nowhere() {
    for replaced in ["project/dir", "project"] {
        let (_scratch, root) = folder(&["project/dir/f"]);
        let sources = with_each_class(&root.join("project"));
        fs::rename(root.join(replaced), root.join("elsewhere")).unwrap();
        symlink(root.join("elsewhere"), root.join(replaced)).unwrap();
        assert!(root.join("project/dir/f").exists());
        for source in sources {
            let file = path("dir/f");
            assert_eq!(source.stat(&file).await.unwrap_err().kind(), io::ErrorKind::NotFound);
            assert_eq!(source.read(&file, 0, 9).await.unwrap_err().kind(), io::ErrorKind::NotFound);
            assert!(source.list(&path("dir")).await.is_err());
            assert!(source.host_file(&file).await.is_none());
        }
    }
}

#[tokio::test]
async fn a_fifo_is_listed_but_never_waited_for() {
    let (_scratch, root) = folder(&[]);
    rustix::fs::mknodat(CWD, root.join("fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    for source in with_each_class(&root) {
        assert_eq!(source.list(&path("/")).await.unwrap()[0].1.kind, Kind::Fifo);
        let error = source.read(&path("fifo"), 0, 1).await.unwrap_err();
        assert_eq!(error.to_string(), format!("{}/fifo: it is not a regular file", root.display()));
        assert!(source.host_file(&path("fifo")).await.is_none());
    }
}

#[tokio::test]
async fn names_are_bytes() {
    let (_scratch, root) = folder(&[]);
    let root = root.join(OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&root).unwrap();
    fs::write(root.join(OsStr::from_bytes(b"\xff\n")), "odd").unwrap();
    let spec = FolderSource::open(&root).unwrap().spec().unwrap();
    let source = Opener::default().open(&spec).unwrap();
    assert!(source.label().ends_with(r#"/caf\351""#), "{}", source.label());
    assert_eq!(source.list(&path("/")).await.unwrap()[0].0.as_bytes(), b"\xff\n");
    assert_eq!(source.read(&path(b"\xff\n"), 0, 9).await.unwrap().0, "odd");
}

#[tokio::test]
async fn a_path_longer_than_the_system_takes_is_walked() {
    let (_scratch, root) = folder(&[]);
    let name = "d".repeat(250);
    let depth = 20;
    let mut dir = rustix::fs::open(&root, OFlags::DIRECTORY, Mode::empty()).unwrap();
    for _ in 0..depth {
        rustix::fs::mkdirat(&dir, &name, Mode::RWXU).unwrap();
        dir = rustix::fs::openat(&dir, &name, OFlags::DIRECTORY, Mode::empty()).unwrap();
    }
    let file = rustix::fs::openat(&dir, "f", OFlags::CREATE | OFlags::WRONLY, Mode::RWXU).unwrap();
    rustix::io::write(file, b"deep").unwrap();
    rustix::fs::symlinkat(".", &dir, "here").unwrap();

    let deep = format!("{name}/").repeat(depth);
    for source in with_each_class(&root) {
        assert_eq!(names(&source, &deep).await, ["f", "here"]);
        assert_eq!(source.read(&path(format!("{deep}f")), 0, 9).await.unwrap().0, "deep");
        let through_symlink = source.stat(&path(format!("{deep}here/f"))).await;
        assert_eq!(through_symlink.unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn a_skipped_path_does_not_exist() {
    let (_scratch, root) = folder(&["kept", "mount/f"]);
    let mount = root.join("mount");
    let classifier = Arc::new(FnClassifier(move |at: &Path| match at.starts_with(&mount) {
        true => PathClass::Skipped,
        false => PathClass::Local,
    }));
    let spec = FolderSource::open_in(&root, classifier.clone()).unwrap().spec().unwrap();
    let source = Opener::new(classifier.clone(), Cache::default()).open(&spec).unwrap();
    assert_eq!(names(&*source, "/").await, ["kept"]);
    for error in [
        source.stat(&path("mount")).await.unwrap_err(),
        source.list(&path("mount")).await.unwrap_err(),
        source.read(&path("mount/f"), 0, 1).await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), io::ErrorKind::NotFound);
    }

    symlink("mount/missing", root.join("way-in")).unwrap();
    let error = FolderSource::open_in(root.join("way-in"), classifier).unwrap_err();
    assert!(error.to_string().contains("/mount belongs to sandfs itself"), "{error}");
}

#[tokio::test]
async fn an_entry_that_vanishes_during_a_listing_is_left_out() {
    let (_scratch, root) = folder(&["brief", "kept"]);
    // The classifier is called between reading a name and describing it.
    let classifier = FnClassifier(|at: &Path| {
        if at.ends_with("brief") {
            fs::remove_file(at).unwrap();
        }
        PathClass::Unknown
    });
    let source = FolderSource::open_in(&root, Arc::new(classifier)).unwrap();
    assert_eq!(names(&source, "/").await, ["kept"]);
}

#[tokio::test]
async fn an_edit_that_keeps_size_and_mtime_is_a_new_version() {
    let (_scratch, root) = folder(&["f"]);
    for source in with_each_class(&root) {
        let mtime = fs::metadata(root.join("f")).unwrap().modified().unwrap();
        let (_, before) = source.read(&path("f"), 0, 9).await.unwrap();
        fs::write(root.join("f"), "g").unwrap();
        fs::File::open(root.join("f")).unwrap().set_modified(mtime).unwrap();
        let (content, after) = source.read(&path("f"), 0, 9).await.unwrap();
        assert_eq!((&content[..], after.size, after.mtime), (&b"g"[..], before.size, before.mtime));
        assert_ne!(after.version, before.version);
    }
}

#[tokio::test]
async fn a_read_beside_a_writer_has_the_size_that_it_reports() {
    let (_scratch, root) = folder(&["f"]);
    let file = fs::File::options().write(true).open(root.join("f")).unwrap();
    let sizes = (0..20_000).map(|round| round % 7 * 50_000);
    let writer = std::thread::spawn(move || sizes.for_each(|size| file.set_len(size).unwrap()));
    let sources = with_each_class(&root);
    let mut last_round = false;
    while !last_round {
        last_round = writer.is_finished();
        for source in &sources {
            match source.read(&path("f"), 0, usize::MAX).await {
                Ok((bytes, meta)) => assert_eq!(bytes.len() as u64, meta.size),
                Err(error) => {
                    assert!(!last_round && error.kind() == io::ErrorKind::ResourceBusy, "{error}");
                }
            }
        }
    }
    writer.join().unwrap();
}

#[tokio::test]
async fn owners_are_reported_to_root_alone() {
    let (_scratch, root) = folder(&["f"]);
    let meta = FolderSource::open(&root).unwrap().stat(&path("f")).await.unwrap();
    assert_eq!(
        meta.owner.map(|owner| owner.uid),
        rustix::process::geteuid().is_root().then_some(0)
    );
}
