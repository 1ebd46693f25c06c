//! Killing the daemon while programs keep working in its mounts.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::{FileExt, symlink},
    path::Path,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use crate::{
    BufferedWriter, mounted, remount,
    support::{eventually, noise},
};

const KILLS: usize = 100;
const RECORD: usize = 3000;

/// Uses each call that must not be carried out twice, and leaves the file `kept`.
fn one_round(dir: &Path, kept: &Path, content: &[u8]) -> std::io::Result<()> {
    fs::create_dir(dir)?;
    let mut file = File::create_new(dir.join("draft"))?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::hard_link(dir.join("draft"), dir.join("link"))?;
    symlink("draft", dir.join("symlink"))?;
    fs::rename(dir.join("draft"), kept)?;
    drop(file);
    ["link", "symlink"].iter().try_for_each(|name| fs::remove_file(dir.join(name)))?;
    fs::remove_dir(dir)
}

#[test]
fn a_hundred_kills_lose_nothing_and_fail_no_call() {
    let env = mounted();
    let rounds = AtomicU64::new(0);
    let is_over = AtomicBool::new(false);
    let kept = |round: u64| env.path(format!("ws/kept/{round}"));
    fs::create_dir(env.path("ws/kept")).unwrap();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut log = File::create(env.path("ws/log")).unwrap();
            while !is_over.load(Relaxed) {
                let round = rounds.load(Relaxed);
                log.write_all(&noise(round, RECORD)).unwrap();
                log.sync_data().unwrap();
                one_round(&env.path("ws/dir"), &kept(round), &noise(round, RECORD)).unwrap();
                rounds.store(round + 1, Relaxed);
            }
        });
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..KILLS {
            // Wait for two rounds, because one could have got all its replies before the kill.
            let due = rounds.load(Relaxed) + 2;
            eventually("the writer goes on", || {
                rounds.load(Relaxed) >= due || writer.is_finished()
            });
            std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
            env.kill_server();
        }
        is_over.store(true, Relaxed);
    });

    remount(&env);
    let rounds = rounds.into_inner();
    let log = fs::read(env.path("ws/log")).unwrap();
    println!("{rounds} rounds under {KILLS} kills");
    assert_eq!(log.len(), rounds as usize * RECORD);
    for (round, record) in (0..).zip(log.chunks(RECORD)) {
        assert!(record == noise(round, RECORD) && fs::read(kept(round)).unwrap() == record);
    }
    assert_eq!(env.ok("changes ws").lines().count() as u64, rounds + 1);
}

#[test]
fn open_files_carry_on_when_a_command_brings_the_whole_daemon_back() {
    let env = mounted();
    let base = File::open(env.path("ws/src/lib/util.py")).unwrap();
    let removed = File::open(env.path("ws/README.md")).unwrap();
    fs::remove_file(env.path("ws/README.md")).unwrap();
    let writer = BufferedWriter::new(&env);

    env.kill_daemon();
    env.check("changes ws", 0, "D README.md\nA new\n", "");
    assert_eq!(env.json("status ws")["bytes"], 8);
    for (file, content) in [(base, b"util"), (removed, b"read")] {
        let mut found = [0; 4];
        file.read_exact_at(&mut found, 0).unwrap();
        assert_eq!(&found, content);
    }
    writer.close();
}

/// A serving process that waited on its own mount could not die, and would keep the store.
#[test]
fn a_kill_while_the_mount_is_flushed_for_a_fork_is_survived() {
    let env = mounted();
    let content = noise(1, 16 << 20);
    let mut file = File::create(env.path("ws/big")).unwrap();
    let children = format!("cat /proc/{}/task/*/children", env.server());
    let mut wait = env.script(&format!("until [[ $({children}) ]]; do :; done")).spawn().unwrap();
    let mut fork = env.script("read; exec sandfs fork ws first &>/dev/null");
    let mut fork = fork.stdin(std::process::Stdio::piped()).spawn().unwrap();
    file.write_all(&content).unwrap();
    writeln!(fork.stdin.take().unwrap()).unwrap();
    assert!(wait.wait().unwrap().success());
    env.kill_server();
    fork.wait().unwrap();

    env.ok("fork ws ./second");
    assert!(fs::read(env.path("second/big")).unwrap() == content);
}
