//! Measures the serving process's resources with many forks, and while it serves large files.

use std::fs::{self, File};

use anyhow::{Result, ensure};

use crate::{
    MIB,
    client::Call,
    daemon::Daemon,
    noise,
    table::{at_most, row, seconds},
};

const FORKS: usize = 1000;
const GIB: usize = 1 << 30;

fn many_forks() -> Result<()> {
    let daemon = Daemon::new()?;
    daemon.create_files("tree", 100, 100)?;
    daemon.run("export ./tree")?;
    let (mut client, root) = daemon.mount("tree")?;
    client.walk(&root)?;
    let before = [daemon.count("task")?, daemon.count("fd")?];
    let time = seconds(|| daemon.run(&format!("fork tree try --count {FORKS}")).map(drop))?;
    row("make 1,000 exported forks of 10,000 files", &[time], "s");
    let time = seconds(|| {
        (1..=FORKS).try_for_each(|number| {
            let root = client.mount(&format!("try-{number}"))?;
            ensure!(client.walk(&root)?.len() == 10_000, "a fork lacks files");
            Ok(())
        })
    })?;
    row("  walk each once", &[time], "s");
    at_most("  peak memory of the serving process", daemon.peak_memory()?, "MiB", 150.0);
    // The thread pool grows and shrinks with the load.
    at_most("  threads gained", daemon.count("task")? - before[0], "", 4.0);
    at_most("  descriptors gained", daemon.count("fd")? - before[1], "", 4.0);
    Ok(())
}

/// Reads 10 GiB from the file `big`, with a daemon that has just started.
fn read_10_gib(daemon: &Daemon, size: usize, origin: &str) -> Result<()> {
    daemon.run("daemon stop")?;
    daemon.run("export data")?;
    let (mut client, root) = daemon.mount("data")?;
    let file = client.request(Call::lookup(&root, "big"))?.found()?;
    let calls = (0..10 * GIB).step_by(MIB).map(|offset| Call::read(&file, offset % size, MIB));
    client.stream(16, calls, &[], |reply| {
        ensure!(reply.content()?.len() == MIB, "a read is short");
        Ok(())
    })?;
    let label = format!("peak memory while 10 GiB are read {origin}");
    at_most(&label, daemon.peak_memory()?, "MiB", 200.0);
    Ok(())
}

fn large_files() -> Result<()> {
    let daemon = Daemon::new()?;
    fs::create_dir(daemon.path("data"))?;
    File::create(daemon.path("data/big"))?.set_len(10 * GIB as u64)?;
    daemon.run("create data ./data")?;
    read_10_gib(&daemon, 10 * GIB, "of a sparse host file")?;

    daemon.run("sh data -c >big")?;
    let (mut client, root) = daemon.mount("data")?;
    let file = client.request(Call::lookup(&root, "big"))?.found()?;
    let calls = (0..2 * GIB).step_by(MIB).map(|offset| Call::write(&file, offset, MIB));
    client.stream(16, calls, &noise(MIB), |_| Ok(()))?;
    read_10_gib(&daemon, 2 * GIB, "from the store")
}

pub fn run() -> Result<()> {
    many_forks()?;
    large_files()
}
