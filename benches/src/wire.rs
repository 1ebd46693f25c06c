//! Measures single calls and long streams from a native client, against bare TCP with the same
//! sizes.

use std::{fs, io::Write};

use anyhow::{Result, ensure};

use crate::{
    MIB,
    client::{Call, Client},
    daemon::Daemon,
    echo::{Echo, FILE_MIB, FileIo},
    noise,
    table::{at_least, at_most, median, row, seconds},
};

const SMALL: usize = 1024;
const ROUNDS: usize = 15;
const BATCH: usize = 2000;
const STREAMS: usize = 7;
/// How many calls of a stream are in flight.
const DEPTH: usize = 8;

/// Makes `count` calls in a row, and returns the microseconds of one.
fn round_trips(client: &mut Client, call: &mut Call, count: usize) -> Result<f64> {
    let one = |_| client.send(call, &[]).and_then(|()| client.receive().map(drop));
    Ok(seconds(|| (0..count).try_for_each(one))? * 1e6 / count as f64)
}

fn compare_calls(client: &mut Client, calls: &mut [(&str, Call)]) -> Result<()> {
    for (label, call) in calls {
        round_trips(client, call, 1)?;
        let mut echo = Echo::start(client.last_reply(), FileIo::None)?;
        let mut ours = Vec::new();
        let mut bare = Vec::new();
        for _ in 0..ROUNDS {
            ours.push(round_trips(client, call, BATCH)?);
            bare.push(round_trips(&mut echo.client, call, BATCH)?);
        }
        let ratio = row(label, &ours, "µs") / row("  bare TCP", &bare, "µs");
        at_most("  against that", ratio, "x", 1.3);
    }
    Ok(())
}

/// Reads or writes `piece` repeatedly, and returns the speed in MiB a second.
fn stream(client: &mut Client, file: &[u8], piece: &[u8], writes: bool) -> Result<f64> {
    let calls = (0..FILE_MIB).map(|part| match writes {
        true => Call::write(file, part * MIB, MIB).stamped(),
        false => Call::read(file, part * MIB, MIB),
    });
    rustix::fs::sync();
    let time = seconds(|| {
        client.stream(DEPTH, calls, if writes { &piece[8..] } else { &[] }, |reply| {
            let is_right = |it: &[u8]| it.len() == MIB && it.ends_with(&piece[MIB - SMALL..]);
            ensure!(writes || is_right(reply.content()?), "a read gave other bytes");
            Ok(())
        })
    })?;
    Ok(FILE_MIB as f64 / time)
}

fn compare_streams(client: &mut Client, root: &[u8], piece: &[u8]) -> Result<()> {
    let mut files = Vec::new();
    for number in 0..STREAMS {
        files.push(client.request(Call::create(root, &number.to_string()))?.made()?);
    }
    let host = vec![client.request(Call::lookup(root, "host"))?.found()?; STREAMS];
    for (label, files, writes) in [
        ("sequential write", &files, true),
        ("sequential read of what was written", &files, false),
        ("sequential read of a host file", &host, false),
    ] {
        let [mut ours, mut bare, mut filed] = [const { Vec::new() }; 3];
        for file in files {
            ours.push(stream(client, file, piece, writes)?);
            let with_file = if writes { FileIo::Store } else { FileIo::Load };
            for (speeds, file_io) in [(&mut bare, FileIo::None), (&mut filed, with_file)] {
                let mut echo = Echo::start(client.last_reply(), file_io)?;
                speeds.push(stream(&mut echo.client, file, piece, writes)?);
            }
        }
        row(label, &ours, "MiB/s");
        at_least("  against bare TCP", median(&ours) / row("  bare TCP", &bare, "MiB/s"), "x", 0.7);
        let floor = row("  bare TCP with a plain file behind it", &filed, "MiB/s");
        row("  against that", &[median(&ours) / floor], "x");
    }
    Ok(())
}

/// Starts a daemon that exports `data`, whose file `host` holds `piece` `count` times.
fn exporting(piece: &[u8], count: usize) -> Result<Daemon> {
    let daemon = Daemon::new()?;
    fs::create_dir(daemon.path("data"))?;
    let mut file = fs::File::create(daemon.path("data/host"))?;
    (0..count).try_for_each(|_| file.write_all(piece))?;
    daemon.run("export ./data").map(|_| daemon)
}

pub fn streams() -> Result<()> {
    let piece = noise(MIB);
    let daemon = exporting(&piece, FILE_MIB)?;
    let (mut client, root) = daemon.mount("data")?;
    compare_streams(&mut client, &root, &piece)
}

pub fn calls() -> Result<()> {
    let piece = noise(SMALL);
    let daemon = exporting(&piece, 1)?;
    let (mut client, root) = daemon.mount("data")?;
    let host = client.request(Call::lookup(&root, "host"))?.found()?;
    let written = client.request(Call::create(&root, "written"))?.made()?;
    client.send(&mut Call::write(&written, 0, SMALL), &piece)?;
    client.receive()?;
    for file in [&host, &written] {
        let content = client.request(Call::read(file, 0, 4096))?.content()?;
        ensure!(content == piece, "a read gave other bytes");
    }
    rustix::fs::sync();

    let mut calls = [
        ("GETATTR of a written file", Call::get_attr(&written)),
        ("LOOKUP of a written file", Call::lookup(&root, "written")),
        ("READ of a written file of 1 KiB", Call::read(&written, 0, 4096)),
        ("GETATTR of a host file", Call::get_attr(&host)),
        ("LOOKUP of a host file", Call::lookup(&root, "host")),
        ("READ of a host file of 1 KiB", Call::read(&host, 0, 4096)),
    ];
    compare_calls(&mut client, &mut calls)?;
    let count = 1_000_000usize.div_ceil(calls.len());
    calls.iter_mut().try_for_each(|it| round_trips(&mut client, &mut it.1, count).map(drop))?;
    println!("after a million more calls");
    compare_calls(&mut client, &mut calls)
}
