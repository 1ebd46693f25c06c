//! Random operations on a few colliding names agree with a real directory.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fmt,
    fs::File,
    os::unix::fs::MetadataExt,
};

use fastrand::Rng;
use sandfs_core::{ChangeQuery, Ino, Kind, Result, SetAttr, Store, Workspace, WriteOptions};
use sandfs_sources::Opener;
use tempfile::TempDir;

use crate::{
    changes, changes_by, create, folder, name, noise,
    real_dir::{Item, RealDir, error_kind},
    sim_disk::SimDisk,
    write_at,
};

type Tree = BTreeMap<String, Item>;

pub struct Data(pub Vec<u8>);

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

#[derive(Debug)]
pub enum Op {
    Read(String),
    Write(String, Data),
    Append(String, Data),
    WriteAt(String, u64, Data),
    Truncate(String, u64),
    Chmod(String, u32),
    Mkdir(String),
    Rmdir(String),
    Unlink(String),
    RemoveAll(String),
    Rename(String, String),
    Link(String, String),
    Symlink(&'static str, String),
    Copy(String, String),
}

fn random_path(random: &mut Rng) -> String {
    let depth = [1, 2, 2, 2, 3, 3][random.usize(..6)];
    (0..depth).map(|_| ["/a", "/b", "/c"][random.usize(..3)]).collect()
}

/// Picks content, often one of a few values, so that files return to what they were.
fn random_data(random: &mut Rng) -> Data {
    Data(match random.u8(..6) {
        0 => Vec::new(),
        1 | 2 => b"text\n".to_vec(),
        3 => noise(0, 9000),
        _ => noise(random.u64(..), random.usize(1..10_000)),
    })
}

/// Picks a path, mostly one that exists or one just below it, so that most operations have an
/// effect.
fn likely_path(random: &mut Rng, tree: &Tree, is_new: bool) -> String {
    let fits = |(path, item): &(&String, &Item)| {
        !is_new || (item.kind != Kind::File && path.matches('/').count() < 4)
    };
    let paths: Vec<_> = tree.iter().filter(fits).map(|(path, _)| path).collect();
    match random.choice(paths).filter(|_| random.u8(..4) > 0) {
        Some(dir) if is_new => format!("{dir}{}", &random_path(random)[..2]),
        Some(path) => path.clone(),
        None => random_path(random),
    }
}

fn random_op(random: &mut Rng, tree: &Tree) -> Op {
    const TARGETS: [&str; 8] = ["a", "b", "c/a", "../a", "../b/c", "/c", "..", "a/."];
    let path = likely_path(random, tree, false);
    let other = likely_path(random, tree, true);
    let data = random_data(random);
    match random.u8(..25) {
        0 => Op::Read(path),
        1..=3 => Op::Write(other, data),
        4 => Op::Append(path, data),
        5 | 6 => Op::WriteAt(path, random.u64(..12_000), data),
        7 => Op::Truncate(path, [0, 5, 4096, 9000, 20_000][random.usize(..5)]),
        8 => Op::Chmod(path, [0o700, 0o755][random.usize(..2)]),
        9..=11 => Op::Mkdir(other),
        12 => Op::Rmdir(path),
        13 => Op::Unlink(path),
        14 => Op::RemoveAll(path),
        15..=18 => Op::Rename(path, other),
        19..=21 => Op::Link(path, other),
        22 => Op::Symlink(TARGETS[random.usize(..TARGETS.len())], other),
        _ => Op::Copy(path, other),
    }
}

async fn run(workspace: &Workspace, op: &Op) -> Result<Vec<u8>> {
    let plain = WriteOptions::default();
    let none = SetAttr::default();
    match op {
        Op::Read(path) => return Ok(workspace.read(path).await?.into()),
        Op::Write(path, data) => drop(workspace.write_with(path, &data.0, plain).await?),
        Op::Append(path, data) => {
            workspace.write_with(path, &data.0, WriteOptions { append: true, ..plain }).await?;
        }
        Op::WriteAt(path, at, data) => write_at(workspace, path, *at, &data.0).await?,
        Op::Truncate(path, size) => {
            workspace.set_attr(path, SetAttr { size: Some(*size), ..none }).await?;
        }
        Op::Chmod(path, mode) => {
            workspace.set_attr(path, SetAttr { mode: Some(*mode), ..none }).await?;
        }
        Op::Mkdir(path) => workspace.mkdir(path, false).await?,
        Op::Rmdir(path) | Op::Unlink(path) => {
            let (dir, last) = path.rsplit_once('/').unwrap();
            let dir = workspace.stat(dir).await?.ino;
            match op {
                Op::Rmdir(_) => workspace.nodes().rmdir(dir, &name(last)).await?,
                _ => workspace.nodes().unlink(dir, &name(last)).await?,
            };
        }
        Op::RemoveAll(path) => workspace.remove(path, true).await?,
        Op::Rename(from, to) => workspace.rename(from, to).await?,
        Op::Link(from, to) => workspace.hard_link(from, to).await?,
        Op::Symlink(target, path) => workspace.symlink(target, path).await?,
        Op::Copy(from, to) => workspace.copy(from, to).await?,
    }
    Ok(Vec::new())
}

/// Returns the paths that differ, where a directory with entries is implied by them.
fn difference(before: &Tree, after: &Tree) -> Vec<String> {
    let is_leaf = |tree: &Tree, path: &str| {
        let below = format!("{path}/");
        tree.contains_key(path) && !tree.keys().any(|other| other.starts_with(&below))
    };
    let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let change = |path: &String| {
        let is_dir = |tree: &Tree| tree.get(path).is_some_and(|item| item.kind == Kind::Dir);
        let letter = match (is_leaf(before, path), is_leaf(after, path)) {
            _ if before.get(path) == after.get(path) => return None,
            (_, is_empty) if is_dir(before) && is_dir(after) => is_empty.then_some('M')?,
            (true, true) => 'M',
            (false, true) => 'A',
            (true, false) => 'D',
            (false, false) => return None,
        };
        Some(format!("{letter} {path}"))
    };
    paths.into_iter().filter_map(change).collect()
}

/// A workspace, and a real directory to which the same operations were applied.
struct Twin {
    name: String,
    real: RealDir,
    /// The workspace's number for each real node that was there at the last check.
    numbers: HashMap<u64, (File, Ino)>,
    used: HashSet<Ino>,
}

impl Twin {
    async fn check(&mut self, workspace: &Workspace, base: &Tree) {
        let expected = self.real.tree();
        let mut found = Tree::new();
        let mut numbers = HashMap::new();
        let mut dirs = vec![(String::new(), Ino::ROOT)];
        assert_eq!(changes(workspace).await, difference(base, &expected));
        while let Some((dir, dir_ino)) = dirs.pop() {
            for entry in workspace.list(&dir).await.unwrap() {
                let path = format!("{dir}/{}", entry.name);
                let attr = entry.attr;
                let content = match attr.kind {
                    Kind::File => workspace.read(&path).await.unwrap().to_vec(),
                    Kind::Symlink => workspace.read_link(&path).await.unwrap().to_vec(),
                    _ => Vec::new(),
                };
                assert!(expected.contains_key(&path), "{path} should not exist");
                let node = self.real.node(&path);
                let real = node.metadata().unwrap();
                if attr.kind == Kind::Dir {
                    assert_eq!(workspace.nodes().parent(attr.ino).unwrap(), dir_ino, "{path}");
                    let entries = workspace.list(&path).await.unwrap();
                    let subdirs = entries.iter().filter(|e| e.attr.kind == Kind::Dir).count();
                    assert!([1, 2 + subdirs as u32].contains(&attr.links), "links of {path}");
                    dirs.push((path.clone(), attr.ino));
                } else {
                    assert_eq!(
                        (attr.links.into(), attr.size),
                        (real.nlink(), real.len()),
                        "{path}"
                    );
                }
                match numbers.get(&real.ino()).or(self.numbers.get(&real.ino())) {
                    Some((_, ino)) => assert_eq!(attr.ino, *ino, "{path} changed its number"),
                    None => assert!(self.used.insert(attr.ino), "{path} has a used number"),
                }
                numbers.insert(real.ino(), (node, attr.ino));
                found.insert(path, Item { kind: attr.kind, mode: attr.mode, content });
            }
        }
        assert_eq!(difference(&expected, &found), [""; 0]);
        assert!(found == expected, "the mode of a directory differs");
        for (_, (_, gone)) in self.numbers.iter().filter(|(real, _)| !numbers.contains_key(real)) {
            assert!(workspace.nodes().attr(*gone).is_err(), "{gone:?} outlived its last name");
        }
        self.numbers = numbers;
    }

    /// Forks the workspace and the real directory. It must follow a check.
    fn fork(&self, name: String) -> Self {
        let real = self.real.fork();
        let number = |path: String| {
            let ours = self.real.node(&path);
            let theirs = real.node(&path);
            let ino = self.numbers[&ours.metadata().unwrap().ino()].1;
            (theirs.metadata().unwrap().ino(), (theirs, ino))
        };
        let numbers = real.tree().into_keys().map(number).collect();
        Self { name, real, numbers, used: self.used.clone() }
    }
}

fn random_source(random: &mut Rng) -> RealDir {
    let source = RealDir::new();
    for _ in 0..60 {
        let path = random_path(random);
        let _ = source.run(&match random.u8(..10) {
            0 => Op::Symlink("../a", path),
            1..=4 if path.len() > 2 => Op::Write(path, random_data(random)),
            _ => Op::Mkdir(path),
        });
    }
    source
}

async fn agree(seed: u64, open: impl Fn() -> Store) {
    let random = &mut Rng::with_seed(seed);
    let source = random_source(random);
    let base = source.tree();
    let stamp = |path: &String| {
        let meta = source.host_path(path).symlink_metadata().unwrap();
        (meta.ino(), meta.ctime(), meta.ctime_nsec())
    };
    let stamps: Vec<_> = base.keys().map(stamp).collect();
    let mut store = open();
    create(&store, "w", folder(source.path())).await;
    let numbers = Default::default();
    let used = Default::default();
    let mut twins = vec![Twin { name: "w".into(), real: source.fork(), numbers, used }];
    // A check lists everything, so some runs have few, and work on what was never listed.
    let check_one_in = [2, 30][random.usize(..2)];

    for step in 0..250 {
        let chosen = random.usize(..twins.len());
        let count = twins.len();
        let workspace = store.workspace(&twins[chosen].name).await.unwrap();
        match random.u8(..60) {
            0 if count < 3 => {
                twins[chosen].check(&workspace, &base).await;
                let fork = twins[chosen].fork(format!("w{step}"));
                workspace.fork_as(&fork.name).await.unwrap();
                twins.push(fork);
            }
            0 => {
                store.delete(workspace.id()).unwrap();
                twins.remove(chosen);
            }
            1 => {
                drop(workspace);
                store.close().unwrap();
                store = open();
            }
            2 => drop(store.gc().await.unwrap()),
            3..=5 => {
                let other = &twins[random.usize(..count)];
                let since = Some(store.workspace(&other.name).await.unwrap());
                let found = changes_by(&workspace, &ChangeQuery { since, ..<_>::default() }).await;
                assert_eq!(found, difference(&other.real.tree(), &twins[chosen].real.tree()));
            }
            _ => {
                let op = random_op(random, &twins[chosen].real.tree());
                let expected = twins[chosen].real.run(&op).map(Data).map_err(|e| error_kind(&e));
                println!("seed {seed}, step {step}, {}: {op:?}: {expected:?}", twins[chosen].name);
                match (run(&workspace, &op).await, expected) {
                    (Ok(found), Ok(expected)) => assert!(found == expected.0, "other bytes"),
                    (found, expected) => assert_eq!(found.err().map(|e| e.kind()), expected.err()),
                }
                if random.u8(..check_one_in) == 0 {
                    twins[chosen].check(&workspace, &base).await;
                }
            }
        }
    }
    for twin in &mut twins {
        twin.check(&store.workspace(&twin.name).await.unwrap(), &base).await;
    }
    assert!(source.tree() == base, "the source was changed");
    assert_eq!(base.keys().map(stamp).collect::<Vec<_>>(), stamps);
}

// `SANDFS_MODEL_SEEDS` asks for a longer run.
#[tokio::test]
async fn the_model_holds_on_the_simulated_disk() {
    let seeds = std::env::var("SANDFS_MODEL_SEEDS").map_or(30, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let disk = SimDisk::default();
        agree(seed, || disk.store(Opener::default()).unwrap()).await;
    }
}

#[tokio::test]
async fn the_model_holds_in_a_folder_with_background_threads() {
    for seed in 1000..1004 {
        let home = TempDir::new().unwrap();
        agree(seed, || Store::open(home.path(), Opener::default()).unwrap()).await;
    }
}
