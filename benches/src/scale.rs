//! Measures how time and memory grow with the size of a tree, of a directory and of the changes.
//! Each is compared with a tenth of its size.

use std::{collections::HashSet, mem::MaybeUninit};

use anyhow::{Result, ensure};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::{
    client::Call,
    daemon::Daemon,
    table::{at_most, median, row, seconds},
};

const ROUNDS: usize = 3;
/// How many calls are in flight.
const DEPTH: usize = 64;
const START: &str = "start the daemon";

/// What was measured, its value and its unit.
type Figures = Vec<(&'static str, f64, &'static str)>;

/// Restarts the daemon, and then measures `work`, which uses the workspace `data`.
fn after_restart(daemon: &Daemon, work: impl FnOnce() -> Result<()>) -> Result<Figures> {
    let peak = daemon.peak_memory()?;
    daemon.run("daemon stop")?;
    let start = seconds(|| daemon.run("daemon start").map(drop))?;
    Ok(vec![
        ("peak memory", peak, "MiB"),
        (START, start, "s"),
        ("then walk it", seconds(work)?, "s"),
        ("peak memory after that", daemon.peak_memory()?, "MiB"),
    ])
}

fn walk(daemon: &Daemon, files: usize) -> Result<()> {
    let (mut client, root) = daemon.mount("data")?;
    ensure!(client.walk(&root)?.len() == files, "files are missing");
    Ok(())
}

/// Runs each round in a new home, and returns the medians.
fn in_rounds(daemon: &Daemon, round: impl Fn() -> Result<Figures>) -> Result<Figures> {
    let mut all = Vec::new();
    for _ in 0..ROUNDS {
        all.push(round()?);
        daemon.run("daemon stop")?;
        std::fs::remove_dir_all(daemon.path("home"))?;
    }
    let middle = |index: usize| median(&Vec::from_iter(all.iter().map(|it| it[index].1)));
    Ok(all[0].iter().enumerate().map(|(index, it)| (it.0, middle(index), it.2)).collect())
}

/// Shows with inotify that exporting a folder and listing its top lists no other directory.
fn check_laziness(daemon: &Daemon, dirs: &[std::path::PathBuf]) -> Result<()> {
    let watcher = inotify::init(CreateFlags::NONBLOCK)?;
    for dir in dirs.iter().chain([&daemon.path("data")]) {
        inotify::add_watch(&watcher, dir, WatchFlags::ACCESS)?;
    }
    daemon.run("export ./data")?;
    let (mut client, root) = daemon.mount("data")?;
    client.list(&root)?;
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut listed = HashSet::new();
    let mut events = inotify::Reader::new(&watcher, &mut buffer);
    while let Ok(event) = events.next() {
        // Listing a directory also raises an event on its parent, but that one has a name.
        if event.events().contains(ReadFlags::ISDIR) && event.file_name().is_none() {
            listed.insert(event.wd());
        }
    }
    ensure!(listed.len() == 1, "{} directories were listed, not the top alone", listed.len());
    Ok(())
}

fn tree(dirs: usize, files: usize) -> Result<Figures> {
    let daemon = Daemon::new()?;
    let created = daemon.create_files("data", dirs, files)?;
    in_rounds(&daemon, || {
        check_laziness(&daemon, &created)?;
        let first = ("walk it for the first time", seconds(|| walk(&daemon, dirs * files))?, "s");
        Ok([vec![first], after_restart(&daemon, || walk(&daemon, dirs * files))?].concat())
    })
}

fn changed(files: usize) -> Result<Figures> {
    let daemon = Daemon::new()?;
    in_rounds(&daemon, || {
        daemon.run("create data")?;
        daemon.run("export data")?;
        let (mut client, root) = daemon.mount("data")?;
        let writing = seconds(|| {
            (0..files / 1000).try_for_each(|number| {
                let dir = client.request(Call::mkdir(&root, &number.to_string()))?.made()?;
                let calls = (0..1000).map(|n| Call::create(&dir, &n.to_string()));
                let mut made = vec![];
                client.stream(DEPTH, calls, &[], |reply| reply.made().map(|it| made.push(it)))?;
                let calls = made.iter().map(|file| Call::write(file, 0, 100));
                client.stream(DEPTH, calls, &[b'x'; 100], |_| Ok(()))
            })
        })?;
        let memory = daemon.peak_memory()?;
        let listing = seconds(|| {
            ensure!(daemon.run("changes data")?.lines().count() == files, "changes are missing");
            Ok(())
        })?;
        let own = vec![
            ("write them", writing, "s"),
            ("peak memory so far", memory, "MiB"),
            ("sandfs changes", listing, "s"),
        ];
        Ok([own, after_restart(&daemon, || walk(&daemon, files))?].concat())
    })
}

/// Prints the figures for `size` beside those for a tenth of it, and returns the former.
fn compare(
    title: &str,
    measure: impl Fn(usize) -> Result<Figures>,
    size: usize,
) -> Result<Figures> {
    println!("{title}");
    let small = measure(size / 10)?;
    let large = measure(size)?;
    for ((label, tenth, unit), &(_, whole, _)) in small.into_iter().zip(&large) {
        row(&format!("  {label}, a tenth"), &[tenth], unit);
        row(&format!("  {label}"), &[whole], unit);
        match label {
            START => at_most("    as it is", whole, unit, 1.0),
            _ => at_most("    against the tenth", whole / tenth, "x", 10.0),
        }
    }
    Ok(large)
}

pub fn changed_files() -> Result<()> {
    let figures = compare("500,000 changed files", changed, 500_000)?;
    let peaks = figures.iter().filter(|it| it.2 == "MiB").map(|it| it.1);
    at_most("  the highest peak", peaks.fold(0.0, f64::max), "MiB", 200.0);
    Ok(())
}

pub fn run() -> Result<()> {
    compare("a tree of 1,000,000 files", |files| tree(files / 1000, 1000), 1_000_000)?;
    compare("a directory of 200,000 entries", |files| tree(1, files), 200_000)?;
    changed_files()
}
