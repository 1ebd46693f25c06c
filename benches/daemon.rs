//! What large files and large trees cost the daemon: `cargo bench --bench daemon`.
//!
//! It needs a little over 2 GiB and a million inodes in the temporary folder, and fails if a
//! target is missed.

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    collections::HashSet,
    fs::{self, File},
    mem::MaybeUninit,
    process::ExitCode,
    time::Instant,
};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use support::{Remote, Sandbox, noise};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const READERS: u64 = 8;

#[derive(Default)]
struct Table {
    has_missed: bool,
}

impl Table {
    fn row(&mut self, what: &str, value: f64, unit: &str, limit: Option<f64>) {
        let is_missed = limit.is_some_and(|limit| value >= limit);
        let target = limit.map(|limit| format!("under {limit} {unit}")).unwrap_or_default();
        let verdict = if is_missed { "  MISSED" } else { "" };
        println!("{what:<58} {value:>9.1} {unit:<5} {target}{verdict}");
        self.has_missed |= is_missed;
    }
}

fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// Reads 10 GiB from the file `big` of the workspace `data`, with a daemon that has just started.
fn read_10_gib(table: &mut Table, sb: &Sandbox, size: u64, origin: &str) {
    sb.ok("daemon stop");
    let share = sb.json("export data");
    let reader = |number: u64| {
        let (mut remote, part) = (Remote::mount(&share).unwrap(), 10 * GIB / READERS);
        let file = remote.find("big").unwrap();
        for offset in (number * part..(number + 1) * part).step_by(MIB as usize) {
            assert_eq!(remote.read_at(&file, offset % size).unwrap().len() as u64, MIB);
        }
    };
    let time = seconds(|| {
        std::thread::scope(|scope| (0..READERS).for_each(|n| _ = scope.spawn(move || reader(n))));
    });
    table.row(&format!("read 10 GiB {origin}"), 10240.0 / time, "MiB/s", None);
    let peak = sb.server_status("VmHWM") as f64 / 1024.0;
    table.row("  peak memory of the serving process", peak, "MiB", Some(200.0));
}

fn large_files(table: &mut Table) {
    let sb = Sandbox::new();
    sb.sh("mkdir data; truncate -s 10G data/big; sandfs create data ./data");
    read_10_gib(table, &sb, 10 * GIB, "of a sparse host file");

    let (mut remote, piece) = (sb.remote("data"), noise(1, MIB as usize));
    let file = remote.write("big", "").unwrap();
    let time = seconds(|| (0..2048).for_each(|n| remote.write_at(&file, n * MIB, &piece).unwrap()));
    table.row("write 2 GiB, one call at a time", 2048.0 / time, "MiB/s", None);
    read_10_gib(table, &sb, 2 * GIB, "from the store (that file five times)");
}

fn large_tree(table: &mut Table) {
    let (sb, watcher) = (Sandbox::new(), inotify::init(CreateFlags::NONBLOCK).unwrap());
    let dirs: Vec<_> = (0..1000).map(|number| sb.path(format!("tree/{number}"))).collect();
    for dir in &dirs {
        fs::create_dir_all(dir).unwrap();
        (0..1000).for_each(|number| drop(File::create(dir.join(number.to_string())).unwrap()));
    }
    rustix::fs::sync();
    for dir in dirs.iter().chain([&sb.path("tree")]) {
        inotify::add_watch(&watcher, dir, WatchFlags::ACCESS).unwrap();
    }
    // A directory that is listed also tells its parent, but then under its name.
    let listed = || {
        let (mut buffer, mut dirs) = ([MaybeUninit::uninit(); 4096], HashSet::new());
        let mut events = inotify::Reader::new(&watcher, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::ISDIR) && event.file_name().is_none() {
                dirs.insert(event.wd());
            }
        }
        dirs.len() as f64
    };

    table.row("start the daemon", 1e3 * seconds(|| _ = sb.ok("daemon start")), "ms", None);
    let time = seconds(|| _ = sb.ok("export ./tree"));
    table.row("export a tree of 1,000,000 files in 1,000 folders", 1e3 * time, "ms", None);
    table.row("  directories listed", listed(), "", Some(2.0));
    let time = seconds(|| assert!(sb.remote("tree").list("").unwrap().ends_with("999")));
    table.row("export it again, mount it and list its root", 1e3 * time, "ms", None);
    let count = listed();
    assert!(count > 0.0, "a listing must show, or the counts mean nothing");
    table.row("  directories listed", count, "", Some(2.0));
    table.row("sandfs fork of it", 1e3 * seconds(|| _ = sb.ok("fork tree fork")), "ms", None);
}

fn main() -> ExitCode {
    let mut table = Table::default();
    large_files(&mut table);
    large_tree(&mut table);
    ExitCode::from(u8::from(table.has_missed))
}
