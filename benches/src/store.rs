//! Measures the cost of forks, small writes and history in the library.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::Result;
use sandfs_core::{Store, Workspace};
use sandfs_sources::Opener;
use tempfile::TempDir;

use crate::{
    MIB, noise,
    table::{at_most, median, row},
};

const KIB: f64 = 1024.0;

struct Home {
    store: Store,
    dir: TempDir,
}

impl Home {
    fn open(dir: TempDir) -> Result<Self> {
        Ok(Self { store: Store::open(&dir, Opener::default())?, dir })
    }

    fn close(self) -> Result<TempDir> {
        self.store.close()?;
        Ok(self.dir)
    }

    /// Returns the total length of the store's files, once they are synced.
    async fn size(&self) -> Result<f64> {
        self.store.sync().await?;
        // A collection may remove a file meanwhile.
        let sizes = fs::read_dir(&self.dir)?.filter_map(|entry| entry.ok()?.metadata().ok());
        Ok(sizes.map(|meta| meta.len() as f64).sum())
    }

    /// Returns the size once no compaction or GC is due, so that neither runs during a measurement.
    async fn settled_size(&self) -> Result<f64> {
        self.store.gc().await?;
        self.size().await
    }
}

async fn change_files(workspace: &Workspace, count: usize) -> Result<()> {
    for i in 0..count {
        workspace.write(format!("{}/{i}", i % 100), i.to_string()).await?;
    }
    Ok(())
}

async fn forks(changed: usize) -> Result<()> {
    let workspace = Workspace::new();
    let mut times = Vec::new();
    change_files(&workspace, changed).await?;
    for _ in 0..101 {
        let mut forks = Vec::with_capacity(1000);
        let began = Instant::now();
        for _ in 0..1000 {
            forks.push(workspace.fork().await?);
        }
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    let what = format!("in-memory fork, {changed} changed files");
    at_most(&what, median(&times), "µs", 1.0);

    let home = Home::open(TempDir::new()?)?;
    let workspace = home.store.create("w", Vec::new()).await?;
    change_files(&workspace, changed).await?;
    let before = home.settled_size().await?;
    workspace.fork().await?;
    let what = format!("saved fork, {changed} changed files");
    at_most(&what, (home.size().await? - before) / KIB, "KiB", 64.0);
    Ok(())
}

async fn one_byte() -> Result<()> {
    let home = Home::open(TempDir::new()?)?;
    let workspace = home.store.create("w", Vec::new()).await?;
    let chunk = noise(MIB);
    workspace.write("big", "").await?;
    let ino = workspace.stat("big").await?.ino;
    for offset in (0..2 << 30).step_by(MIB) {
        workspace.nodes().write(ino, offset, &chunk).await?;
    }
    let before = home.settled_size().await?;
    workspace.fork().await?.nodes().write(ino, (1 << 30) + 5, b"x").await?;
    let added = (home.size().await? - before) / KIB;
    at_most("fork, and one byte written to a changed 2 GiB file", added, "KiB", KIB);
    Ok(())
}

/// Makes the same 1,000 writes, either to one workspace or each to a fork of the one before.
async fn history(forks: bool) -> Result<()> {
    let mut home = Home::open(TempDir::new()?)?;
    let mut tip = home.store.create("w", Vec::new()).await?;
    for i in 0..1000 {
        if forks {
            tip = tip.fork_as(&format!("w{i}")).await?;
        }
        tip.write(i.to_string(), noise(100)).await?;
    }
    let id = tip.id();
    let mut opens = Vec::new();
    let mut reads = Vec::new();
    drop(tip);
    for _ in 0..21 {
        home = Home::open(home.close()?)?;
        let began = Instant::now();
        let tip = home.store.workspace_by_id(id).await?;
        opens.push(began.elapsed().as_secs_f64() * 1e3);
        let began = Instant::now();
        for i in 0..1000 {
            tip.read(i.to_string()).await?;
        }
        reads.push(began.elapsed().as_secs_f64() * 1e3);
    }
    let what = if forks { "the end of a chain of 1,000 forks" } else { "one workspace" };
    row(&format!("open {what}, 1,000 files"), &opens, "ms");
    row(&format!("read a file of {what}"), &reads, "µs");
    Ok(())
}

/// Measures what the audit log adds to a read. Reads of a snapshot are not logged, and are
/// otherwise the same.
async fn logged_reads() -> Result<()> {
    let home = Home::open(TempDir::new()?)?;
    let live = home.store.create("w", Vec::new()).await?;
    let mut files = Vec::new();
    for i in 0..10_000 {
        let path = format!("{}/{i}", i % 100);
        live.write(&path, noise(1024)).await?;
        files.push(live.stat(&path).await?.ino);
    }
    let past = live.at(&live.snapshot(None).await?.label()).await?;
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..21 {
        for (workspace, times) in [&live, &past].into_iter().zip(&mut times) {
            let began = Instant::now();
            for &ino in &files {
                workspace.nodes().read(ino, 0, 1024).await?;
            }
            times.push(began.elapsed().as_secs_f64() * 1e6 / files.len() as f64);
        }
    }
    row("read one of 10,000 files by number, and log it", &times[0], "µs");
    row("  with no log", &times[1], "µs");
    Ok(())
}

/// Prints the ratio of the store's size to its live data after `work`, once when idle and once
/// after `gc`.
async fn garbage_ratio(
    what: &str,
    work: impl AsyncFn(&Store, &Workspace) -> Result<()>,
) -> Result<()> {
    let home = Home::open(TempDir::new()?)?;
    let workspace = home.store.create("w", Vec::new()).await?;
    for i in 0..64 {
        workspace.write(i.to_string(), noise(64 << 10)).await?;
    }
    work(&home.store, &workspace).await?;
    let live = workspace.bytes() as f64;
    tokio::time::sleep(Duration::from_secs(6)).await;
    let alone = home.size().await? / live;
    let collected = home.settled_size().await? / live;
    at_most(&format!("store/live, {what}, 6 s later"), alone, "x", 2.0);
    at_most(&format!("store/live, {what}, after gc"), collected, "x", 2.0);
    Ok(())
}

/// Returns the KiB that this process writes for one small write and its sync, on average.
async fn synced_write(workspaces: usize) -> Result<f64> {
    const WRITES: usize = 1000;
    let written = || {
        let counters = fs::read_to_string("/proc/self/io")?;
        let line = counters.lines().find_map(|line| line.strip_prefix("wchar: "));
        anyhow::Ok(line.unwrap_or_default().parse::<f64>()?)
    };
    let home = Home::open(TempDir::new()?)?;
    let workspace = home.store.create("w", Vec::new()).await?;
    for number in 1..workspaces {
        workspace.fork_as(&number.to_string()).await?;
    }
    home.store.sync().await?;
    let before = written()?;
    for _ in 0..WRITES {
        workspace.write("file", noise(100)).await?;
        workspace.sync().await?;
    }
    Ok((written()? - before) / WRITES as f64 / KIB)
}

#[tokio::main]
pub async fn run() -> Result<()> {
    forks(0).await?;
    forks(50_000).await?;
    one_byte().await?;
    let alone =
        row("written for a small synced write, 1 workspace", &[synced_write(1).await?], "KiB");
    let many = row("  with 10,000 workspaces", &[synced_write(10_000).await?], "KiB");
    at_most("  against that", many / alone, "x", 1.1);
    history(false).await?;
    history(true).await?;
    logged_reads().await?;
    garbage_ratio("10,000 rewrites", async |_, workspace| {
        for _ in 0..10_000 {
            workspace.write("0", noise(64 << 10)).await?;
        }
        Ok(())
    })
    .await?;
    garbage_ratio("1,000 times fork, write, delete", async |store, workspace| {
        for _ in 0..1000 {
            let fork = workspace.fork().await?;
            fork.write("0", noise(64 << 10)).await?;
            store.delete(fork.id())?;
        }
        Ok(())
    })
    .await?;
    Ok(())
}
