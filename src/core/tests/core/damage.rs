//! Stores whose files are not as they were written.

use std::{collections::BTreeMap, fs};

use fastrand::Rng;
use sandfs_core::{Error, ErrorKind, FORMAT_VERSION, Result, Store};
use sandfs_sources::Opener;

use crate::{Files, create, files, memory, noise, sim_disk::SimDisk};

type Image = BTreeMap<String, Vec<u8>>;

const NAMES: [&str; 3] = ["parent", "fork", "alone"];

/// Makes a closed store with plain and packed segments. Also returns the files of each workspace in
/// [`NAMES`].
async fn sample() -> (Image, Vec<Files>) {
    let disk = SimDisk::default();
    let store = disk.store(Opener::default()).unwrap();
    let parent = create(&store, "parent", memory(&[("base", "base")])).await;
    let alone = create(&store, "alone", memory(&[("d/other", "other")])).await;
    for round in 0..40 {
        parent.write("hot", noise(round, 100)).await.unwrap();
    }
    alone.write("early", noise(50, 100)).await.unwrap();
    store.gc().await.unwrap();
    let fork = parent.fork_as("fork").await.unwrap();
    fork.rename("base", "moved").await.unwrap();
    fork.write("own", noise(51, 100)).await.unwrap();
    alone.write("late", noise(52, 100)).await.unwrap();
    let mut expected = Vec::new();
    for workspace in [parent, fork, alone] {
        expected.push(files(&workspace).await.unwrap());
    }
    store.close().unwrap();
    let mut image = disk.files();
    image.remove("reserve");
    assert_eq!(image.keys().filter(|name| name.ends_with(".pack")).count(), 2);
    (image, expected)
}

async fn read(store: &Store, name: &str) -> Result<Files> {
    files(&store.workspace(name).await?).await
}

/// Returns the workspaces that are not whole, with their errors. None may have wrong content.
async fn damaged_workspaces(store: &Store, expected: &[Files]) -> BTreeMap<&'static str, Error> {
    let mut errors = BTreeMap::new();
    for (name, expected) in NAMES.into_iter().zip(expected) {
        match read(store, name).await {
            Ok(found) => assert!(found == *expected, "{name} has wrong content"),
            Err(error) => drop(errors.insert(name, error)),
        }
    }
    errors
}

/// Collects, and deletes what a refusal says to delete, until the collection succeeds.
async fn collect_as_advised(store: &Store, disk: &SimDisk) -> Vec<&'static str> {
    let mut deleted = Vec::new();
    loop {
        let before = disk.files();
        let Err(error) = store.gc().await else { return deleted };
        let after = disk.files();
        for (name, bytes) in before.iter().filter(|(name, _)| name.contains('-')) {
            assert!(after[name].starts_with(bytes), "a collection that failed changed {name}");
        }
        let is_advised = |name: &&str| error.to_string().contains(&format!("delete {name}"));
        let name = NAMES.into_iter().find(is_advised).unwrap_or_else(|| panic!("{error}"));
        store.delete(store.info(name).unwrap().id).unwrap();
        deleted.push(name);
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its disk is simulated, and it takes minutes under Wine")]
async fn a_flipped_bit_anywhere_is_named_and_spares_other_workspaces() {
    let (image, expected) = sample().await;
    let mut detected = 0;
    for (file, at) in image.iter().flat_map(|(file, b)| (0..b.len()).map(move |at| (file, at))) {
        let mut image = image.clone();
        image.get_mut(file).unwrap()[at] ^= 1 << (at % 8);
        println!("{file} at {at}");
        let disk = SimDisk::holding(&image);
        let store = disk.store(Opener::default()).unwrap();
        let errors = damaged_workspaces(&store, &expected).await;
        for error in errors.values() {
            assert_eq!(error.kind(), ErrorKind::Damaged);
            assert!(error.to_string().contains(file), "{error}");
        }
        assert!(errors.len() == 1 || !errors.contains_key("alone"), "{errors:?}");
        detected += errors.len();

        let deleted = collect_as_advised(&store, &disk).await;
        assert!(deleted.iter().all(|name| errors.contains_key(name)), "{deleted:?} are whole");
        let store = disk.after_kill().store(Opener::default()).unwrap();
        assert!(damaged_workspaces(&store, &expected).await.keys().eq(errors.keys()));
    }
    assert!(detected > 1000);
}

#[tokio::test]
async fn a_missing_or_cut_segment_does_not_stop_collection_for_good() {
    let (image, expected) = sample().await;
    for (file, bytes) in image.iter().filter(|(name, _)| name.contains('-')) {
        for len in [None, Some(0), Some(bytes.len() / 2)] {
            println!("{file} cut to {len:?}");
            let mut image = image.clone();
            image.remove(file);
            image.extend(len.map(|len| (file.clone(), bytes[..len].to_vec())));
            let disk = SimDisk::holding(&image);
            let store = disk.store(Opener::default()).unwrap();
            let errors = damaged_workspaces(&store, &expected).await;
            assert!(errors.values().all(|error| error.kind() == ErrorKind::Damaged), "{errors:?}");
            collect_as_advised(&store, &disk).await;
            assert!(damaged_workspaces(&store, &expected).await.keys().eq(errors.keys()));
        }
    }
}

#[tokio::test]
async fn a_workspace_that_is_damaged_while_loaded_is_written_again_by_a_collection() {
    let (image, expected) = sample().await;
    let disk = SimDisk::holding(&image);
    let store = disk.store(Opener::default()).unwrap();
    let mut loaded = Vec::new();
    for name in NAMES {
        loaded.push(store.workspace(name).await.unwrap());
    }
    for file in image.keys().filter(|name| name.starts_with("log-")) {
        let file = sandfs_core::Disk::open(&disk, file).unwrap();
        file.write_at(&[&vec![0x55; file.size().unwrap() as usize / 2]], 0).unwrap();
    }
    store.gc().await.unwrap();
    let store = disk.after_kill().store(Opener::default()).unwrap();
    assert!(damaged_workspaces(&store, &expected).await.is_empty());
}

fn scramble(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..=bytes.len());
    let len = random.usize(..=(bytes.len() - at).min(200));
    match random.u8(..6) {
        0 => bytes.truncate(at),
        1 => bytes[at..at + len].fill([0, 0xff][random.usize(..2)]),
        2 => random.fill(&mut bytes[at..at + len]),
        3 => bytes.extend(noise(random.u64(..), len)),
        4 => bytes.extend_from_within(at..),
        _ => drop(bytes.drain(at..at + len)),
    }
}

#[tokio::test]
async fn garbage_gives_errors_and_no_read_longer_than_the_store() {
    let (sample, expected) = sample().await;
    let mut opened = 0;
    let mut refused = 0;
    for seed in 0..2000 {
        let mut image = sample.clone();
        let random = &mut Rng::with_seed(seed);
        for _ in 0..random.usize(1..5) {
            let chosen = random.usize(..image.len());
            scramble(image.values_mut().nth(chosen).unwrap(), random);
        }
        println!("seed {seed}");
        let disk = SimDisk::holding(&image);
        let size = sample.values().map(Vec::len).sum::<usize>().max(disk.size() as usize);
        match disk.store(Opener::default()) {
            Ok(store) => {
                let errors = damaged_workspaces(&store, &expected).await;
                assert!(errors.values().all(|error| error.kind() == ErrorKind::Damaged));
                collect_as_advised(&store, &disk).await;
                opened += 1;
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Damaged);
                assert!(disk.files() == image, "a store that was refused was changed");
                refused += 1;
            }
        }
        assert!(disk.state().longest_read <= size);
    }
    assert!(opened > 1000 && refused > 10);
}

#[test]
fn a_newer_format_is_refused_with_nothing_touched() {
    let home = tempfile::TempDir::new().unwrap();
    let newer = FORMAT_VERSION + 1;
    let text = format!("sandfs store format {newer}\n").repeat(2);
    fs::write(home.path().join("format"), &text).unwrap();
    let image = Image::from([("format".into(), text.into()), ("log-0.new".into(), vec![1])]);
    let disk = SimDisk::holding(&image);
    for outcome in [Store::open(&home, Opener::default()), disk.store(Opener::default())] {
        let error = outcome.map(drop).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NewerFormat);
        for version in [FORMAT_VERSION, newer] {
            assert!(error.to_string().contains(&format!("format {version}")), "{error}");
        }
    }
    assert_eq!((fs::read_dir(&home).unwrap().count(), disk.files()), (1, image));
}

#[test]
fn a_folder_of_other_files_is_not_made_a_store() {
    let image = Image::from([("thesis.tex".into(), b"precious".to_vec())]);
    let disk = SimDisk::holding(&image);
    let error = disk.store(Opener::default()).map(drop).unwrap_err();
    assert!(error.to_string().contains("thesis.tex") && disk.files() == image);
}
