//! Measures `changes`, `diff`, `merge` and `apply` in the library.

use std::{fs, path::Path, process::Command, time::Instant};

use anyhow::{Context, Result, ensure};
use sandfs_core::{
    ApplyOptions, ChangeQuery, DiffOptions, Kind, NewMapping, Scope, Store, Workspace,
};
use sandfs_sources::{FolderSource, Opener};
use tempfile::TempDir;

use crate::table::{at_most, median, row};

const OPERATIONS: [&str; 4] = ["changes", "diff", "merge", "apply"];
/// How many files have content. The rest are empty, which makes no difference to these operations.
const EDITED: usize = 50_000;

/// Returns a file's path. Each directory has a hundred entries, whatever the number of files.
fn name(file: usize) -> String {
    format!("{}/{}/{}", file / 10_000, file / 100 % 100, file % 100)
}

fn text(first: usize, last: usize) -> String {
    format!("{first}\n{}{last}\n", "an unchanged line\n".repeat(20))
}

fn write_files(dir: &Path, count: usize, content: impl Fn(usize) -> String) -> Result<()> {
    for file in 0..count {
        let path = dir.join(name(file));
        if file % 100 == 0 {
            fs::create_dir_all(path.parent().context("no parent")?)?;
        }
        fs::write(path, content(file))?;
    }
    Ok(rustix::fs::syncfs(fs::File::open(dir)?)?)
}

/// Returns the milliseconds that `rsync` and `sync` take to replace the files that an apply does.
fn rsync(count: usize) -> Result<f64> {
    let [new, old] = [TempDir::new()?, TempDir::new()?];
    write_files(new.path(), count, |_| text(1, 1))?;
    write_files(old.path(), count, |_| text(0, 0))?;
    let began = Instant::now();
    let mut command = Command::new("rsync");
    command.args(["--archive", "--ignore-times", "."]).arg(old.path()).current_dir(&new);
    ensure!(command.status()?.success(), "rsync failed");
    rustix::fs::sync();
    let taken = began.elapsed();
    ensure!(fs::read_to_string(old.path().join(name(count - 1)))? == text(1, 1));
    Ok(taken.as_secs_f64() * 1e3)
}

/// A folder, and a workspace that has listed all of it.
struct Tree {
    base: Workspace,
    _dirs: [TempDir; 2],
    store: Store,
}

impl Tree {
    async fn new(files: usize) -> Result<Self> {
        let dirs = [TempDir::new()?, TempDir::new()?];
        let content = |file| if file < EDITED { text(0, 0) } else { String::new() };
        write_files(dirs[0].path(), files, content)?;
        let store = Store::open(&dirs[1], Opener::default())?;
        let base = store
            .create("base", vec![NewMapping::new("/", FolderSource::open(&dirs[0])?)?])
            .await?;
        let mut pending = vec![String::new()];
        while let Some(dir) = pending.pop() {
            let below =
                base.list(&dir).await?.into_iter().filter(|entry| entry.attr.kind == Kind::Dir);
            pending.extend(below.map(|entry| format!("{dir}/{}", entry.name)));
        }
        Ok(Self { base, _dirs: dirs, store })
    }

    /// Times one round, in which two forks edit opposite ends of the same `count` files. The edits
    /// are merged and applied, and then undone.
    async fn round(&self, count: usize) -> Result<[f64; 4]> {
        let ours = self.base.fork().await?;
        let theirs = self.base.fork().await?;
        for file in 0..count {
            ours.write(name(file), text(1, 0)).await?;
            theirs.write(name(file), text(0, 1)).await?;
        }
        self.store.gc().await?;
        let query = ChangeQuery::default();
        let mut marks = vec![Instant::now()];
        let mut done = |found: usize| {
            marks.push(Instant::now());
            ensure!(found == count, "{found} files, not {count}");
            Ok(())
        };
        done(ours.changes(&query).await?.changes.len())?;
        done(ours.diff(&query, DiffOptions::default()).await?.files.len())?;
        done(ours.merge(&theirs, Scope::Reviewable).await?.merged.len())?;
        done(ours.apply(&ApplyOptions::default()).await?.changes.changes.len())?;
        ours.undo_apply(false, &Default::default()).await?;
        self.base.refresh(&Default::default()).await?;
        [ours, theirs].iter().try_for_each(|fork| self.store.delete(fork.id()))?;
        Ok(std::array::from_fn(|i| (marks[i + 1] - marks[i]).as_secs_f64() * 1e3))
    }

    /// Returns the median milliseconds of each operation.
    async fn measure(&self, count: usize, rounds: usize) -> Result<[f64; 4]> {
        let mut all = Vec::new();
        for _ in 0..rounds {
            all.push(self.round(count).await?);
        }
        Ok(medians(&all))
    }
}

fn medians(rounds: &[[f64; 4]]) -> [f64; 4] {
    std::array::from_fn(|i| median(&Vec::from_iter(rounds.iter().map(|times| times[i]))))
}

#[tokio::main]
pub async fn run() -> Result<()> {
    let small = Tree::new(10_000).await?.measure(100, 5).await?;
    let tree = Tree::new(1_000_000).await?;
    let large = tree.measure(100, 5).await?;
    let some = tree.measure(5_000, 3).await?;
    let mut rounds = Vec::new();
    let mut peer = Vec::new();
    for _ in 0..3 {
        rounds.push(tree.round(EDITED).await?);
        peer.push(rsync(EDITED)?);
    }
    let many = medians(&rounds);
    for (i, operation) in OPERATIONS.into_iter().enumerate() {
        row(&format!("{operation}, 100 of 10,000 files"), &[small[i]], "ms");
        row(&format!("{operation}, 100 of 1,000,000 files"), &[large[i]], "ms");
        at_most("  against the small tree", large[i] / small[i], "x", 2.0);
        row(&format!("{operation}, 5,000 files"), &[some[i]], "ms");
        row(&format!("{operation}, 50,000 files"), &[many[i]], "ms");
        at_most("  for each file, against 5,000", many[i] / some[i] / 10.0, "x", 2.0);
    }
    row("rsync and sync, 50,000 files", &peer, "ms");
    at_most("  apply against that", many[3] / median(&peer), "x", 2.0);
    Ok(())
}
