//! Interrupts a fixed script of work at each operation of the disk in turn.

use std::collections::BTreeMap;

use fastrand::Rng;
use sandfs_core::{NewMapping, Result, Store, StoreOptions};
use sandfs_sources::MemorySource;

use crate::{
    Files, create, files, noise,
    probe::Probe,
    sim_disk::{Fault, SimDisk},
    write_at,
};

/// The files of each workspace.
type World = BTreeMap<String, Files>;

#[derive(Clone, Copy, Debug)]
enum Action {
    Create(&'static str),
    Write(&'static str, &'static str, usize),
    /// Like `Write`, with bytes that depend on the length alone.
    WriteSame(&'static str, &'static str, usize),
    Patch(&'static str, &'static str, usize),
    Rename(&'static str, &'static str, &'static str),
    Remove(&'static str, &'static str),
    Fork(&'static str, &'static str),
    Delete(&'static str),
    Sync,
    Gc,
    Reopen,
}

struct Script {
    base: Files,
    actions: Vec<Action>,
    source: Probe,
}

impl Script {
    fn new(base: Files, actions: Vec<Action>) -> Self {
        let source = Probe::mutable(MemorySource::new(base.clone()).unwrap());
        Self { base, actions, source }
    }

    /// Makes a script that pins, forks, compacts, packs a segment twice, and drops an index.
    fn busy() -> Self {
        use Action::*;
        let base = ["a", "b", "dir/c"].into_iter().zip(0..);
        let base = base.map(|(path, seed)| (path.into(), noise(seed, 5000))).collect();
        let mut actions = vec![Create("w"), Patch("w", "a", 100), Write("w", "kept", 3000), Sync];
        actions.extend([Write("w", "later", 6000), Fork("w", "f"), Patch("f", "dir/c", 4090)]);
        actions.extend((0..24).map(|i| Write("w", "hot", 200 + i * 30)));
        actions.extend([Rename("w", "b", "a"), Create("x"), Write("x", "a", 100), Gc]);
        actions.extend([Remove("w", "later"), Delete("f"), Delete("x"), Write("w", "new", 9), Gc]);
        actions.extend([Fork("w", "g"), Reopen, Patch("g", "kept", 10), Delete("w"), Sync]);
        actions.extend([Patch("g", "dir/c", 0), Write("g", "last", 50)]);
        Self::new(base, actions)
    }

    /// Makes a script with a pin that is large enough for a file of its own.
    fn large() -> Self {
        use Action::*;
        let base = Files::from([("big".into(), noise(1, (4 << 20) + 5))]);
        let actions = [Create("w"), Write("w", "a", 10), Patch("w", "big", 9), Write("w", "b", 10)];
        Self::new(base, [&actions[..], &[Sync]].concat())
    }

    /// Makes a script whose collections add aliases, keep the bytes of a deleted file for them, and
    /// drop them again.
    fn duplicating() -> Self {
        use Action::*;
        let mut actions = vec![Create("a"), Create("b"), Create("c")];
        actions.extend(["a", "b"].map(|name| WriteSame(name, "same", 9000)));
        actions.extend([Gc, WriteSame("c", "same", 9000), Patch("b", "same", 5000), Delete("a")]);
        actions.extend([Gc, Reopen, Delete("b"), Delete("c"), Gc]);
        Self::new(Files::new(), actions)
    }

    fn open(&self, disk: &SimDisk) -> Result<Store> {
        let options = StoreOptions { background: false, segment_size: 12 << 10 };
        disk.store_with(self.source.clone(), options)
    }

    /// Carries out one action on the store, and if that succeeds on the model `world` too.
    async fn perform(&self, index: usize, store: &Store, world: &mut World) -> Result<()> {
        let bytes = |len| noise(100 + index as u64, len);
        match self.actions[index] {
            Action::Create(name) => {
                store.create(name, vec![NewMapping::new("/", self.source.clone())?]).await?;
                world.insert(name.into(), self.base.clone());
            }
            Action::Write(name, path, len) => {
                store.workspace(name).await?.write(path, bytes(len)).await?;
                world.get_mut(name).unwrap().insert(path.into(), bytes(len));
            }
            Action::WriteSame(name, path, len) => {
                store.workspace(name).await?.write(path, noise(0, len)).await?;
                world.get_mut(name).unwrap().insert(path.into(), noise(0, len));
            }
            Action::Patch(name, path, at) => {
                write_at(&store.workspace(name).await?, path, at as u64, &bytes(20)).await?;
                let file = world.get_mut(name).unwrap().get_mut(path).unwrap();
                file[at..at + 20].copy_from_slice(&bytes(20));
            }
            Action::Rename(name, from, to) => {
                store.workspace(name).await?.rename(from, to).await?;
                let files = world.get_mut(name).unwrap();
                let moved = files.remove(from).unwrap();
                files.insert(to.into(), moved);
            }
            Action::Remove(name, path) => {
                store.workspace(name).await?.remove(path, false).await?;
                world.get_mut(name).unwrap().remove(path);
            }
            Action::Fork(parent, name) => {
                store.workspace(parent).await?.fork_as(name).await?;
                world.insert(name.into(), world[parent].clone());
            }
            Action::Delete(name) => {
                store.delete(store.info(name)?.id)?;
                world.remove(name);
            }
            Action::Sync => store.sync().await?,
            Action::Gc => drop(store.gc().await?),
            Action::Reopen => store.clone().close()?,
        }
        Ok(())
    }

    /// Runs all actions, going on after those that fail. Returns `None` if the fault never struck.
    async fn run(&self, fault: Fault) -> Option<Run> {
        let disk = SimDisk::default();
        let mut world = World::new();
        disk.state().fault = Some(fault);
        let mut since_sync = vec![world.clone()];
        let mut store = self.open(&disk).or_else(|_| self.open(&disk));
        for (index, action) in self.actions.iter().enumerate() {
            let Ok(open) = &store else { break };
            if self.perform(index, open, &mut world).await.is_ok() {
                if matches!(action, Action::Sync | Action::Gc | Action::Reopen) {
                    since_sync.clear();
                }
                since_sync.push(world.clone());
            }
            // After a failed sync a restart may lose changes, and later actions would not fit the
            // model.
            if matches!(action, Action::Reopen) && !disk.state().has_failed_to_sync {
                store = self.open(&disk);
            }
        }
        let (Fault::Once(n) | Fault::From(n)) = fault;
        let has_struck = disk.state().operations >= n;
        has_struck.then_some(Run { disk, since_sync })
    }

    /// Opens a store and returns its files. Also checks that it takes more work, and keeps that
    /// through a garbage collection.
    async fn recovered(&self, disk: &SimDisk) -> World {
        let store = self.open(disk).unwrap();
        let found = world(&store).await;
        let new = store.create("new", Vec::new()).await.unwrap();
        new.write("file", noise(7, 5000)).await.unwrap();
        store.gc().await.unwrap();
        let mut later = world(&self.open(&disk.after_kill()).unwrap()).await;
        assert!(later.remove("new").unwrap()["file"] == noise(7, 5000) && later == found);
        found
    }
}

struct Run {
    disk: SimDisk,
    /// The model at the last sync, and after each acknowledged action since.
    since_sync: Vec<World>,
}

async fn world(store: &Store) -> World {
    let mut world = World::new();
    for info in store.list() {
        let workspace = store.workspace(&info.name).await.unwrap();
        world.insert(info.name, files(&workspace).await.unwrap());
    }
    world
}

async fn stop_everywhere(script: Script, cuts: usize, least: u64) {
    let mut n = 1;
    while let Some(Run { disk, since_sync }) = script.run(Fault::From(n)).await {
        println!("stopped at operation {n}");
        let found = script.recovered(&disk.after_kill()).await;
        assert!(since_sync.last() == Some(&found), "a kill lost or invented something");
        let random = &mut Rng::with_seed(n);
        for _ in 0..cuts {
            let found = script.recovered(&disk.after_power_cut(random)).await;
            assert!(since_sync.contains(&found), "a power cut led to a state that must not be");
        }
        n += 1;
    }
    assert!(n > least, "only {n} operations");
}

#[tokio::test]
async fn a_kill_loses_nothing_and_a_power_cut_only_what_was_not_synced() {
    stop_everywhere(Script::busy(), 3, 200).await;
}

#[tokio::test]
async fn equal_content_survives_a_stop_at_any_point_of_its_deduplication() {
    stop_everywhere(Script::duplicating(), 3, 200).await;
}

#[tokio::test]
async fn a_large_pin_is_whole_or_absent() {
    stop_everywhere(Script::large(), 1, 40).await;
}

#[tokio::test]
async fn a_failed_operation_of_the_disk_fails_its_step_alone() {
    fail_everywhere(Script::busy()).await;
    fail_everywhere(Script::duplicating()).await;
}

async fn fail_everywhere(script: Script) {
    let mut n = 1;
    while let Some(Run { disk, since_sync }) = script.run(Fault::Once(n)).await {
        println!("failed operation {n}");
        let found = script.recovered(&disk.after_kill()).await;
        if disk.state().has_failed_to_sync {
            assert!(since_sync.contains(&found), "a failed sync lost what was synced before");
        } else {
            assert!(since_sync.last() == Some(&found), "a step's result was not the truth");
        }
        let found = script.recovered(&disk.after_power_cut(&mut Rng::with_seed(n))).await;
        assert!(since_sync.contains(&found), "a power cut led to a state that must not be");
        n += 1;
    }
    assert!(n > 200, "only {n} operations");
}

async fn stop_recovery_everywhere(script: Script, cuts: usize) {
    let mut n = 1;
    while let Some(Run { disk, since_sync }) = script.run(Fault::From(n)).await {
        let random = &mut Rng::with_seed(n);
        for first in [disk.after_kill(), disk.after_power_cut(random)] {
            for m in 1.. {
                let disk = first.after_kill();
                disk.state().fault = Some(Fault::From(m));
                let changes = disk.state().changes;
                let is_done = script.open(&disk).is_ok();
                // Until recovery has changed something, a cut is like one before it.
                let cuts = if disk.state().changes > changes { cuts } else { 0 };
                for _ in 0..cuts {
                    println!("stopped at operation {n}, and at {m} of recovery");
                    let store = script.open(&disk.after_power_cut(random)).unwrap();
                    assert!(since_sync.contains(&world(&store).await));
                }
                if is_done {
                    break;
                }
            }
        }
        n += 1;
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its disk is simulated, and it takes minutes under Wine")]
async fn power_may_fail_again_at_any_point_of_recovery() {
    stop_recovery_everywhere(Script::busy(), 1).await;
}

#[tokio::test]
#[cfg_attr(windows, ignore = "its disk is simulated, and it takes minutes under Wine")]
async fn no_two_crashes_in_a_row_tear_both_catalogs() {
    let actions = vec![Action::Create("w"), Action::Sync];
    stop_recovery_everywhere(Script::new(Files::new(), actions), 8).await;
}

#[tokio::test]
async fn numbers_that_a_power_cut_lost_are_not_given_out_again() {
    let script = Script::busy();
    let make = async |disk: &SimDisk, name| {
        let workspace = create(&script.open(disk).unwrap(), name, script.source.clone()).await;
        let version = workspace.write("file", name).await.unwrap();
        (workspace.id(), workspace.stat("file").await.unwrap().ino, version)
    };
    let disk = SimDisk::default();
    let lost = make(&disk, "lost").await;
    for seed in 0..8 {
        let new = make(&disk.after_power_cut(&mut Rng::with_seed(seed)), "new").await;
        assert!(new.0 > lost.0 && new.1 > lost.1 && new.2 != lost.2, "{new:?} after {lost:?}");
    }
}
