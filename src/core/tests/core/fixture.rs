//! A store of each format, which is kept in `tests/fixtures` for good.
//!
//! This writes the folder of the present format, unless it exists:
//!
//! ```text
//! SANDFS_WRITE_FIXTURE=1 cargo test -p sandfs-core --test core fixture
//! ```

use std::{fs, path::PathBuf};

use sandfs_core::{
    FORMAT_VERSION, Globs, Ino, Kind, LogQuery, NewNodeKind, Scope, SetAttr, SetTime, Store,
    Timestamp,
};
use sandfs_sources::{MemoryEntry, MemorySource, Opener};
use tempfile::TempDir;

use crate::{Files, changes, create, files, name, noise, sim_disk::SimDisk, write_at};

const TIME: Timestamp = Timestamp(1_700_000_000_123_456_789);

/// Makes a workspace `lived` with a named snapshot, a conflict, a policy and a log.
async fn write_history(store: &Store) {
    let lived = create(store, "lived", crate::memory(&[("f", "base\n"), ("key", "k")])).await;
    let other = lived.fork_as("other").await.unwrap();
    other.write("f", "theirs\n").await.unwrap();
    lived.write("f", "ours\n").await.unwrap();
    lived.snapshot(Some("good")).await.unwrap();
    lived.merge(&other, Scope::default()).await.unwrap();
    lived.set_policy(Globs { hide: vec!["key".into()], ..<_>::default() }).await.unwrap();
    store.delete(other.id()).unwrap();
}

/// Makes a workspace `twins` with two equal files, an annotation, and so many directories that its
/// records are compressed.
async fn write_twins(store: &Store) {
    let twins = store.create("twins", Vec::new()).await.unwrap();
    for path in ["a", "b"] {
        twins.write(path, noise(1, 5000)).await.unwrap();
    }
    for number in 0..200 {
        twins.mkdir(format!("dir-{number}"), false).await.unwrap();
    }
    twins.annotate("key-1", "value".into()).await.unwrap();
}

/// Returns the files of a store whose process was killed, so that its last records are not in the
/// catalog.
async fn write_store() -> Files {
    let source = MemorySource::new([
        ("README", MemoryEntry::from("read me")),
        ("old", "old".into()),
        ("src/main", MemoryEntry::Executable("0123456789".into())),
    ]);
    let disk = SimDisk::default();
    let store = disk.store(Opener::default()).unwrap();
    let parent = create(&store, "parent", source.unwrap()).await;
    for round in 0..50 {
        parent.write("notes", format!("draft {round}")).await.unwrap();
    }
    write_at(&parent, "src/main", 4, b"ab").await.unwrap();
    parent.remove("old", false).await.unwrap();
    parent.hard_link("notes", "src/notes").await.unwrap();
    parent.symlink("README", "link").await.unwrap();
    store.delete(create(&store, "deleted", crate::memory(&[])).await.id()).unwrap();
    write_history(&store).await;
    write_twins(&store).await;
    store.gc().await.unwrap();

    let fork = parent.fork_as("fork").await.unwrap();
    store.set_note(fork.id(), "a note".into()).unwrap();
    fork.rename("src", "lib").await.unwrap();
    fork.copy("notes", "sparse").await.unwrap();
    store.sync().await.unwrap();
    write_at(&fork, "sparse", 12, b"end").await.unwrap();
    let set = SetAttr { mode: Some(0o600), mtime: Some(SetTime::To(TIME)), ..<_>::default() };
    fork.set_attr("README", set).await.unwrap();
    let device = NewNodeKind::Special(Kind::CharDevice, (1, 3)).into();
    fork.nodes().tagged(77).create(Ino::ROOT, &name("null"), &device).await.unwrap();
    fork.write("open", "held").await.unwrap();
    fork.nodes().hold(Ino::ROOT, &name("open"), &name(".nfs1")).await.unwrap();
    disk.files().into_iter().filter(|(name, _)| name != "reserve").collect()
}

fn texts<const N: usize>(files: [(&str, &str); N]) -> Files {
    files.into_iter().map(|(path, text)| (path.into(), text.into())).collect()
}

fn folder_of(format: u32) -> PathBuf {
    format!("{}/tests/fixtures/format-{format}", env!("CARGO_MANIFEST_DIR")).into()
}

/// Copies the files of a fixture whose names pass `is_wanted`.
fn copy_of(format: u32, is_wanted: impl Fn(&str) -> bool) -> TempDir {
    let copy = TempDir::new().unwrap();
    for entry in fs::read_dir(folder_of(format)).unwrap().map(Result::unwrap) {
        if is_wanted(entry.file_name().to_str().unwrap()) {
            fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
        }
    }
    copy
}

#[tokio::test]
async fn a_store_of_format_1_opens() {
    let copy = copy_of(1, |_| true);
    let paths = fs::read_dir(&copy).unwrap().map(|entry| entry.unwrap().path());
    let packed = paths.filter(|it| it.extension().is_some_and(|suffix| suffix == "pack")).count();
    assert_eq!(packed, 2);
    check_content(Store::open(&copy, Opener::default()).unwrap()).await;
    let format = fs::read_to_string(copy.path().join("format")).unwrap();
    assert_eq!(format, format!("sandfs store format {FORMAT_VERSION}\n").repeat(2));
}

#[tokio::test]
async fn a_store_of_format_2_opens() {
    if std::env::var_os("SANDFS_WRITE_FIXTURE").is_some() {
        let folder = folder_of(FORMAT_VERSION);
        fs::create_dir(&folder).expect("a released fixture is never written again");
        for (name, bytes) in write_store().await {
            fs::write(folder.join(name), bytes).unwrap();
        }
    }
    // Only an update at the end of the catalog has the fork.
    let catalog = copy_of(2, |name| name.starts_with("catalog") || name == "format");
    assert_eq!(Store::open(&catalog, Opener::default()).unwrap().list()[0].name, "fork");

    let copy = copy_of(2, |_| true);
    assert!(copy.path().join("aliases-0000000000000000").exists());
    let store = Store::open(&copy, Opener::default()).unwrap();
    let twins = store.workspace("twins").await.unwrap();
    assert_eq!(
        Vec::from_iter(files(&twins).await.unwrap().into_values()),
        [(); 2].map(|()| noise(1, 5000))
    );
    assert_eq!(twins.list("/").await.unwrap().len(), 202);
    assert_eq!(twins.annotation("key-1").unwrap().unwrap(), "value");
    store.delete(twins.id()).unwrap();
    check_content(store).await;
}

/// Checks what the fixtures of all formats have in common.
async fn check_content(store: Store) {
    let listed = store.list().into_iter().map(|w| (w.name, w.parent, w.sources, w.note));
    assert_eq!(
        format!("{:?}", listed.collect::<Vec<_>>()),
        r#"[("fork", Some("parent"), ["memory"], b"a note"), ("lived", None, ["memory"], b""), ("parent", None, ["memory"], b"")]"#
    );

    let lived = store.workspace("lived").await.unwrap();
    assert_eq!(lived.at("good").await.unwrap().read("f").await.unwrap(), "ours\n");
    assert_eq!(lived.conflicts().unwrap()[0].path.to_string(), "/f");
    assert_eq!(files(&lived).await.unwrap().into_keys().collect::<Vec<_>>(), ["f"]);
    let log = lived.log(LogQuery::default()).await.unwrap().entries;
    assert!(log.iter().any(|entry| entry.step == "merge other"), "{log:?}");

    let parent = store.workspace("parent").await.unwrap();
    let [readme, notes, main] = ["read me", "draft 49", "0123ab6789"];
    assert_eq!(
        files(&parent).await.unwrap(),
        texts([("README", readme), ("notes", notes), ("src/main", main), ("src/notes", notes)])
    );
    let changed = ["A /link", "A /notes", "D /old", "M /src/main", "A /src/notes"];
    assert_eq!(changes(&parent).await, changed);

    let fork = store.workspace("fork").await.unwrap();
    let mut expected = texts([("README", readme), ("notes", notes), ("lib/main", main)]);
    expected.extend(texts([("lib/notes", notes), ("sparse", "draft 49\0\0\0\0end")]));
    assert_eq!(files(&fork).await.unwrap(), expected);
    let stat = async |path| fork.stat(path).await.unwrap();
    assert_eq!(stat("lib/main").await, parent.stat("src/main").await.unwrap());
    assert_eq!((stat("lib/main").await.mode, stat("notes").await.links), (0o755, 2));
    assert_eq!((stat("link").await.mode, stat("link").await.mtime), (0o600, TIME));
    assert_eq!((stat("null").await.device, stat("sparse").await.used), ((1, 3), 11));
    let held = fork.nodes().lookup(Ino::ROOT, &name(".nfs1")).await.unwrap();
    assert_eq!(fork.nodes().read(held, 0, 9).await.unwrap().0, "held");
    assert!(fork.nodes().tagged(77).was_done() && !fork.nodes().tagged(78).was_done());

    fork.write("new", "new").await.unwrap();
    store.gc().await.unwrap();
    expected.extend(texts([("new", "new")]));
    assert_eq!(files(&fork).await.unwrap(), expected);
}
