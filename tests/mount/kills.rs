//! The daemon dies under programs that go on working.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::{FileExt, symlink},
    path::Path,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use crate::{
    Holder, mounted, remount,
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
    let sb = mounted();
    let (rounds, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let kept = |round: u64| sb.path(format!("ws/kept/{round}"));
    fs::create_dir(sb.path("ws/kept")).unwrap();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut log = File::create(sb.path("ws/log")).unwrap();
            while !is_over.load(Relaxed) {
                let round = rounds.load(Relaxed);
                log.write_all(&noise(round, RECORD)).unwrap();
                log.sync_data().unwrap();
                one_round(&sb.path("ws/dir"), &kept(round), &noise(round, RECORD)).unwrap();
                rounds.store(round + 1, Relaxed);
            }
        });
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..KILLS {
            // Two, because the replies for one could all be from before the last kill.
            let due = rounds.load(Relaxed) + 2;
            eventually("the writer goes on", || {
                rounds.load(Relaxed) >= due || writer.is_finished()
            });
            std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
            sb.kill_server();
        }
        is_over.store(true, Relaxed);
    });

    remount(&sb);
    let (rounds, log) = (rounds.into_inner(), fs::read(sb.path("ws/log")).unwrap());
    println!("{rounds} rounds under {KILLS} kills");
    assert_eq!(log.len(), rounds as usize * RECORD);
    for (round, record) in (0..).zip(log.chunks(RECORD)) {
        assert!(record == noise(round, RECORD) && fs::read(kept(round)).unwrap() == record);
    }
    assert_eq!(sb.ok("changes ws").lines().count() as u64, rounds + 1);
}

#[test]
fn open_files_carry_on_when_a_command_brings_the_whole_daemon_back() {
    let sb = mounted();
    let base = File::open(sb.path("ws/src/lib/util.py")).unwrap();
    let removed = File::open(sb.path("ws/README.md")).unwrap();
    fs::remove_file(sb.path("ws/README.md")).unwrap();
    let holder = Holder::new(&sb);

    sb.kill_daemon();
    sb.check("changes ws", 0, "D README.md\nA new\n", "");
    assert_eq!(sb.json("status ws")["bytes"], 8);
    for (file, content) in [(base, b"util"), (removed, b"read")] {
        let mut found = [0; 4];
        file.read_exact_at(&mut found, 0).unwrap();
        assert_eq!(&found, content);
    }
    holder.close();
}

/// A serving process that waited on its own mount could not die, and would keep the store.
#[test]
fn a_kill_while_the_mount_is_flushed_for_a_fork_is_survived() {
    let (sb, content) = (mounted(), noise(1, 16 << 20));
    let mut file = File::create(sb.path("ws/big")).unwrap();
    let children = format!("cat /proc/{}/task/*/children", sb.server());
    let mut wait = sb.script(&format!("until [[ $({children}) ]]; do :; done")).spawn().unwrap();
    let mut fork = sb.script("read; exec sandfs fork ws first &>/dev/null");
    let mut fork = fork.stdin(std::process::Stdio::piped()).spawn().unwrap();
    file.write_all(&content).unwrap();
    writeln!(fork.stdin.take().unwrap()).unwrap();
    assert!(wait.wait().unwrap().success());
    sb.kill_server();
    fork.wait().unwrap();

    sb.ok("fork ws ./second");
    assert!(fs::read(sb.path("second/big")).unwrap() == content);
}
