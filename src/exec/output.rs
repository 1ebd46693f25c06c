//! Keeps a bounded part of what commands print: in memory for a caller that waits, and on disk for
//! a detached command.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{Read, Seek, SeekFrom, Write},
    path::Path,
};

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::api::{Output, ProcessState};

/// A detached command's output is kept in files of this size, of which the last two stay.
const SEGMENT_SIZE: u64 = 8 << 20;
const PREFIX: &str = "output-";

/// The beginning and the end of a stream.
#[derive(Default)]
pub(super) struct CapturedOutput {
    start: Vec<u8>,
    end: VecDeque<u8>,
    /// How many bytes between the two were dropped.
    pub dropped: usize,
}

impl CapturedOutput {
    /// Reads `pipe` until it ends, and keeps at most `limit` bytes.
    pub async fn read(&mut self, pipe: &mut (impl AsyncRead + Unpin), limit: usize) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(len @ 1..) = pipe.read(&mut buffer).await {
            let (first, rest) = buffer[..len].split_at(len.min(limit / 2 - self.start.len()));
            self.start.extend(first);
            self.end.extend(rest);
            self.dropped += self.end.drain(..self.end.len().saturating_sub(limit / 2)).len();
        }
    }

    /// Returns the kept bytes, with a marker where some were dropped.
    pub fn into_bytes(mut self) -> Vec<u8> {
        if self.dropped > 0 {
            self.start.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.start.extend(self.end);
        self.start
    }
}

/// Copies all of `pipe` into files in `dir`, each named after its offset. What does not fit on the
/// disk is dropped, so that the command never waits.
pub(super) fn record(mut pipe: impl Read, dir: &Path) {
    let mut buffer = vec![0; 64 << 10];
    let mut offset = 0;
    let mut starts = VecDeque::new();
    let mut file = None::<File>;
    while let Ok(len @ 1..) = pipe.read(&mut buffer) {
        if file.is_none() || starts.back().is_some_and(|start| offset - start >= SEGMENT_SIZE) {
            if starts.len() == 2 {
                let _ = fs::remove_file(
                    dir.join(format!("{PREFIX}{}", starts.pop_front().unwrap_or(0))),
                );
            }
            file = File::create(dir.join(format!("{PREFIX}{}", starts.push_back_mut(offset)))).ok();
        }
        file.take_if(|file| file.write_all(&buffer[..len]).is_err());
        offset += len as u64;
    }
}

/// Reads the recorded output in `dir` from `offset` on, up to the first gap.
pub(super) fn read(dir: &Path, offset: u64, state: ProcessState) -> Output {
    let start_of =
        |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix(PREFIX)?.parse::<u64>().ok();
    let mut starts =
        Vec::from_iter(fs::read_dir(dir).into_iter().flatten().flatten().filter_map(start_of));
    starts.sort_unstable();
    let mut output = Output { skipped: 0, bytes: Vec::new(), next: offset, state };
    for start in starts {
        let Ok(mut file) = File::open(dir.join(format!("{PREFIX}{start}"))) else { continue };
        if start > output.next {
            if !output.bytes.is_empty() {
                break;
            }
            output.skipped = start - offset;
            output.next = start;
        }
        let read = file
            .seek(SeekFrom::Start(output.next - start))
            .and_then(|_| file.read_to_end(&mut output.bytes));
        output.next += read.unwrap_or(0) as u64;
    }
    output
}

#[test]
fn recorded_output_keeps_its_end_and_counts_the_rest() {
    let dir = tempfile::tempdir().unwrap();
    let all = Vec::from_iter((0..SEGMENT_SIZE * 5 / 2).map(|it| (it % 251) as u8));
    record(&all[..], dir.path());
    let found = read(dir.path(), 7, ProcessState::Running);
    assert_eq!((found.skipped, found.next), (SEGMENT_SIZE - 7, all.len() as u64));
    assert!(found.bytes == all[SEGMENT_SIZE as usize..]);
    let end = read(dir.path(), found.next - 3, ProcessState::Running);
    assert_eq!((end.skipped, &end.bytes[..]), (0, &all[all.len() - 3..]));
}
