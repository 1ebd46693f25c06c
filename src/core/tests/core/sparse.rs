//! A hole stays a hole, wherever a file goes.

use std::{
    fs::File,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use sandfs_core::{ApplyOptions, Scope, SetAttr, Store};
use sandfs_sources::Opener;
use tempfile::TempDir;

use crate::{changes, create, folder, write_at};

const SIZE: u64 = 5 << 30;
const MIDDLE: u64 = SIZE / 2 + 1;

fn disk_use(path: &Path) -> u64 {
    path.metadata().unwrap().blocks() * 512
}

fn read_at(path: &Path, offset: u64) -> [u8; 6] {
    let mut found = [1; 6];
    File::open(path).unwrap().read_exact_at(&mut found, offset).unwrap();
    found
}

#[tokio::test]
async fn a_new_sparse_file_is_merged_and_applied_with_its_holes() {
    let [source, home] = [(); 2].map(|()| TempDir::new().unwrap());
    let store = Store::open(&home, Opener::default()).unwrap();
    let base = create(&store, "base", folder(&source)).await;
    let fork = base.fork_as("fork").await.unwrap();
    fork.write("image", "head").await.unwrap();
    fork.set_attr("image", SetAttr { size: Some(SIZE), ..<_>::default() }).await.unwrap();
    write_at(&fork, "image", MIDDLE, b"body").await.unwrap();
    base.merge(&fork, Scope::default()).await.unwrap();
    base.apply(&ApplyOptions::default()).await.unwrap();

    let image = source.path().join("image");
    assert_eq!(image.metadata().unwrap().len(), SIZE);
    assert_eq!([read_at(&image, 0), read_at(&image, MIDDLE - 1)], [*b"head\0\0", *b"\0body\0"]);
    assert!(disk_use(&image) < 4 << 20);
}

#[tokio::test]
async fn a_sparse_source_file_is_pinned_edited_applied_and_restored_with_its_holes() {
    let [source, home] = [(); 2].map(|()| TempDir::new().unwrap());
    let image = source.path().join("image");
    let file = File::create(&image).unwrap();
    file.set_len(SIZE).unwrap();
    file.write_all_at(b"before", MIDDLE).unwrap();
    let store = Store::open(&home, Opener::default()).unwrap();
    let workspace = create(&store, "w", folder(&source)).await;

    write_at(&workspace, "image", MIDDLE, b"BE").await.unwrap();
    write_at(&workspace, "image", SIZE - 4, b"tail").await.unwrap();
    assert_eq!(changes(&workspace).await, ["M /image"]);
    workspace.apply(&ApplyOptions::default()).await.unwrap();
    assert_eq!([read_at(&image, MIDDLE), read_at(&image, SIZE - 6)], [*b"BEfore", *b"\0\0tail"]);
    assert!(disk_use(&image) < 4 << 20);

    store.gc().await.unwrap();
    workspace.undo_apply(false, &<_>::default()).await.unwrap();
    assert_eq!([read_at(&image, MIDDLE), read_at(&image, SIZE - 6)], [*b"before", [0; 6]]);
    let files = home.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let stored: u64 = files.filter(|it| !it.ends_with("reserve")).map(|it| disk_use(&it)).sum();
    // Each of the two pins has checksums for its holes, which are a thousandth of them.
    assert!(disk_use(&image) < 4 << 20 && stored < 16 << 20, "{stored}");
}
