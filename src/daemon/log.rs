//! The daemon's log file. When it reaches its size limit, it replaces the previous log file.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};

use tracing::level_filters::LevelFilter;

use crate::platform::Home;

const MAX_SIZE: u64 = 1 << 20;

/// A writer that opens the log file for each line, so that the supervisor and the serving process
/// can share the file.
struct LogFile(PathBuf);

impl LogFile {
    fn append(&self, line: &[u8]) -> io::Result<()> {
        let mut file = File::options().create(true).append(true).open(&self.0)?;
        file.write_all(line)?;
        if file.metadata()?.len() > MAX_SIZE {
            fs::rename(&self.0, self.0.with_added_extension("1"))?;
        }
        Ok(())
    }
}

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // A full disk must not stop the daemon.
        let _ = self.append(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends this process's log to the home's log file, at the level in `$SANDFS_LOG` or else `info`.
pub(super) fn start(home: &Home) {
    let level = std::env::var("SANDFS_LOG").ok().and_then(|level| level.parse().ok());
    let path = home.log();
    let _ = tracing_subscriber::fmt()
        .with_max_level(level.unwrap_or(LevelFilter::INFO))
        .with_writer(move || LogFile(path.clone()))
        .try_init();
}

#[test]
fn keeps_the_latest_lines_within_the_size_limit() {
    let dir = tempfile::tempdir().unwrap();
    let mut log = LogFile(dir.path().join("log"));
    (0..5000).for_each(|i| log.write_all(format!("{i:>999}\n").as_bytes()).unwrap());
    let sizes = fs::read_dir(dir.path()).unwrap().map(|e| e.unwrap().metadata().unwrap().len());
    assert!(sizes.sum::<u64>() <= 2 * MAX_SIZE + 1000);
    assert!(fs::read_to_string(&log.0).unwrap().ends_with(" 4999\n"));
}
