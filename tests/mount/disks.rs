//! Homes on disks of their own: full, without power, and with reflinks.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::PathBuf,
};

use rustix::{
    mount::{UnmountFlags, unmount},
    process::Signal,
};
use serde_json::json;

use crate::{
    remount,
    support::{TestEnv, noise, signal},
};

/// A file system in an image file. It must be dropped after the [`TestEnv`] that uses it.
struct Disk(TestEnv);

impl Disk {
    fn new(mkfs: &str, size: &str) -> Self {
        let place = TestEnv::new();
        place.sh(&format!("truncate -s {size} image; {mkfs} -q image; mkdir top; mount image top"));
        Self(place)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path("top").join(name)
    }

    /// Like [`TestEnv::with_project`], with the home on this disk.
    fn test_env(&self) -> TestEnv {
        let mut env = TestEnv::with_project();
        env.home = self.path("home");
        env
    }

    fn used(&self) -> u64 {
        self.0.sh("sync -f top; df -B1 --output=used top | tail -1").trim().parse().unwrap()
    }

    /// Ends the daemon and the mounts, and keeps only what has reached the disk.
    fn cut_power(&self, env: &TestEnv, mounts: &[&str]) {
        let processes = [env.supervisor(), env.server()];
        processes.into_iter().for_each(|pid| signal(pid, Signal::KILL));
        self.0.sh("cp --sparse=always image after");
        mounts.iter().for_each(|dir| unmount(env.path(dir), UnmountFlags::DETACH).unwrap());
        self.0.sh("umount --lazy top; mv after image; mount image top");
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = unmount(self.0.path("top"), UnmountFlags::DETACH);
    }
}

#[test]
fn after_a_reboot_list_is_truthful_and_mount_brings_a_workspace_back() {
    let disk = Disk::new("mkfs.ext4", "64M");
    let env = disk.test_env();
    env.sh("sandfs mount ./project ws/a; sandfs fork ws/a ws/b
           echo one > ws/a/new; echo two > ws/b/new; sandfs unmount b");
    disk.cut_power(&env, &["ws/a"]);
    env.check("daemon status", 0, "not running\n", "");
    let all = env.json("list");
    assert_eq!([&all[0]["mounts"], &all[1]["mounts"]], [&json!([]); 2]);
    env.sh("sandfs mount a ws/a; sandfs mount b ws/b");
    assert_eq!([env.read("ws/a/new"), env.read("ws/b/new")], ["one\n", "two\n"]);
}

#[test]
fn with_sync_a_closed_file_and_its_name_survive_a_power_cut() {
    let disk = Disk::new("mkfs.ext4", "64M");
    let env = disk.test_env();
    let content = noise(1, 3 << 20);
    env.ok("mount ./project ./ws --sync");
    fs::write(env.path("ws/draft"), &content).unwrap();
    fs::rename(env.path("ws/draft"), env.path("ws/saved")).unwrap();
    disk.cut_power(&env, &["ws"]);
    env.ok("mount ws ./ws");
    assert!(fs::read(env.path("ws/saved")).unwrap() == content);
}

#[test]
fn a_full_disk_fails_the_write_and_loses_nothing_earlier() {
    const SIZE: usize = 20_000;
    let disk = Disk::new("mkfs.ext4 -m 0", "16M");
    let env = disk.test_env();
    env.ok("mount ./project ./ws");
    let save = |number: u64| {
        let mut file = File::create(env.path(format!("ws/{number}")))?;
        file.write_all(&noise(number, SIZE))?;
        file.sync_all()
    };
    let (saved, error) = (0..2000).find_map(|n| Some((n, save(n).err()?))).expect("it fills");
    assert!(error.kind() == ErrorKind::StorageFull && saved > 300, "{error} after {saved}");
    env.sh("refuses 'No space left' cp /bin/bash ws/closed");

    // Another program uses up the remaining space.
    disk.0.sh(
        "for size in 64k 1k; do refuses 'No space' dd if=/dev/zero of=top/$size bs=$size; done",
    );
    env.kill_daemon();
    remount(&env);
    for number in 0..saved {
        assert!(fs::read(env.path(format!("ws/{number}"))).unwrap() == noise(number, SIZE));
    }
    env.sh("rm ws/0; sandfs delete ws --force; sandfs gc
           sandfs mount ./project ./ws; cp /bin/bash ws/fits");
}

#[test]
fn on_btrfs_a_pin_takes_no_room() {
    let disk = Disk::new("mkfs.btrfs", "256M");
    let env = disk.test_env();
    let mut content = noise(1, 32 << 20);
    fs::create_dir(disk.path("data")).unwrap();
    fs::write(disk.path("data/big"), &content).unwrap();
    assert_eq!(env.json("check")["reflinks"]["ok"], true);
    env.ok(&format!("mount {} ./ws", disk.path("data").display()));

    let before = disk.used();
    env.sh("printf x >> ws/big");
    assert!(disk.used() < before + (2 << 20));
    fs::write(disk.path("data/big"), "the user's own edit").unwrap();
    remount(&env);
    content.push(b'x');
    assert!(fs::read(env.path("ws/big")).unwrap() == content);
}

#[test]
fn a_copy_directory_shares_blocks_by_reflink() {
    let disk = Disk::new("mkfs.btrfs", "512M");
    let env = disk.test_env();
    fs::create_dir(disk.path("data")).unwrap();
    fs::write(disk.path("data/big"), noise(3, 32 << 20)).unwrap();
    env.sh(&format!(
        r#"cd '{}'
        used() {{ sync -f .; df --output=used -m . | tail -1; }}
        sandfs create a ./data
        sandfs mount a ./first --via copy
        before=$(used)
        sandfs mount a ./second --via copy
        (( $(used) - before < 16 ))
        cmp data/big second/big"#,
        disk.path("").display()
    ));
}

#[test]
fn files_go_in_and_out_by_reflink() {
    let disk = Disk::new("mkfs.btrfs", "512M");
    let env = disk.test_env();
    fs::create_dir(disk.path("data")).unwrap();
    fs::write(disk.path("data/big"), noise(3, 32 << 20)).unwrap();
    env.sh(&format!(
        r#"cd '{}'
        used() {{ sync -f .; df --output=used -m . | tail -1; }}
        before=$(used)
        sandfs create a ./data
        sandfs materialize a out | grep -q '1 by reflink'
        sandfs pull a big one
        sandfs push a out/big pushed
        (( $(used) - before < 16 ))
        sandfs materialize a copied --strategy copy
        (( $(used) - before > 60 ))
        for file in out/big one copied/big copied/pushed; do cmp data/big $file; done"#,
        disk.path("").display()
    ));
}

#[test]
fn names_that_fat_cannot_hold_are_conflicts() {
    let disk = Disk::new("fat() { mkfs.vfat \"$2\"; }; fat", "16M");
    fs::write(disk.path("Readme"), "user").unwrap();
    let env = TestEnv::new();
    env.ok(&format!("create a {}", disk.path("").display()));
    ["README", "aux.c", "fine"].into_iter().for_each(|name| env.put("a", name, "agent"));
    let ran = env.run("apply a");
    assert_eq!((ran.status, &*ran.stdout), (3, "C README\nC aux.c\n"));
    env.check("apply a -- fine", 0, "A fine\n", "");
    let read = |name| fs::read_to_string(disk.path(name)).unwrap();
    assert_eq!([read("Readme"), read("fine")], ["user", "agent"]);
}
