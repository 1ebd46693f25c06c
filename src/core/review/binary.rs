//! The parts of git's patch format that carry a file which is not text.

use std::io::Write;

use miniz_oxide::deflate::core::{
    CompressorOxide, TDEFLFlush, compress_to_output, create_comp_flags_from_zip_params,
};
use sha1::{Digest, Sha1};

use super::chunks::Chunks;
use crate::{ErrorKind, Result, blocking, tree::View};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// The most bytes on one line.
const LINE: usize = 52;

/// Computes the id that git gives a file's content. `git apply` checks it for a binary patch.
pub(super) async fn blob_id(content: &mut Chunks, view: View<'_>) -> Result<String> {
    let mut hasher = Sha1::new().chain_update(format!("blob {}\0", content.size));
    while !content.is_at_end() {
        hasher.update(content.next(view).await?);
        tokio::task::yield_now().await;
    }
    content.rewind();
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

fn write_line(out: &mut Vec<u8>, line: &[u8]) {
    // The first character gives the line's length: the letters stand for 1 to 52 bytes.
    out.push(DIGITS[9 + line.len()]);
    for group in line.chunks(4) {
        let value = u32::from_be_bytes(std::array::from_fn(|i| *group.get(i).unwrap_or(&0)));
        out.extend((0..5).rev().map(|power| DIGITS[(value / 85u32.pow(power) % 85) as usize]));
    }
    out.push(b'\n');
}

/// Writes a whole file, deflated and in base 85, a chunk at a time.
pub(super) struct Literal {
    content: Chunks,
    /// The position of the view that has the file.
    side: usize,
    /// The compressor, which is made for the first chunk.
    compressor: Option<Box<CompressorOxide>>,
    /// Deflated bytes that do not fill a line yet.
    rest: Vec<u8>,
}

impl Literal {
    pub fn new(content: Chunks, side: usize) -> Self {
        Self { content, side, compressor: None, rest: Vec::new() }
    }

    /// Appends the next piece. Returns whether that was the last.
    pub async fn write(&mut self, views: [View<'_>; 2], out: &mut Vec<u8>) -> Result<bool> {
        let mut compressor = self.compressor.take().unwrap_or_else(|| {
            let _ = writeln!(out, "literal {}", self.content.size);
            // Level 3, with the header and the checksum of zlib.
            Box::new(CompressorOxide::new(create_comp_flags_from_zip_params(3, 1, 0)))
        });
        let chunk = self.content.next(views[self.side]).await?;
        let is_last = self.content.is_at_end();
        let mut deflated = std::mem::take(&mut self.rest);
        let deflate = move || {
            let flush = if is_last { TDEFLFlush::Finish } else { TDEFLFlush::None };
            let (_, taken) = compress_to_output(&mut compressor, &chunk, flush, |bytes| {
                deflated.extend_from_slice(bytes);
                true
            });
            if taken == chunk.len() {
                Ok((compressor, deflated))
            } else {
                Err(ErrorKind::Io.into())
            }
        };
        let (compressor, mut deflated) = blocking(deflate).await?;
        self.compressor = Some(compressor);
        if !is_last {
            self.rest = deflated.split_off(deflated.len() / LINE * LINE);
        }
        deflated.chunks(LINE).for_each(|line| write_line(out, line));
        out.extend(is_last.then_some(b'\n'));
        Ok(is_last)
    }
}
