//! Decompresses gzip, bzip2, xz and zstd streams.

use std::io::{self, BufRead, BufReader, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use lzma_rust2::XzReader;

/// The logarithm of the largest window that is accepted: 2 GiB, as `zstd --long=31` writes.
const WINDOW_LOG: u32 = if usize::BITS < 64 { 30 } else { 31 };
const BUFFER: usize = 64 << 10;

/// A format for compressing one stream of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// `.gz`
    Gzip,
    /// `.bz2`
    Bzip2,
    /// `.xz`
    Xz,
    /// `.zst`
    Zstd,
}

impl Compression {
    /// Returns the format of a stream that starts with these bytes. Six are enough.
    pub fn detect(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The level is followed by the signature of a block, or of an empty stream's end.
            [b'B', b'Z', b'h', _, 0x31, 0x41, ..] | [b'B', b'Z', b'h', _, 0x17, 0x72, ..] => {
                Some(Self::Bzip2)
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // The second form is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// Wraps `reader` in a decompressor. It reads concatenated streams as one, and verifies each
/// stream's checksum at its end. Except for zstd, zeros after a stream are skipped: bsdtar pads
/// its output with them when it writes to a pipe.
pub fn decompress<R: Read>(compression: Compression, reader: R) -> io::Result<Decompressor<R>> {
    let input = BufReader::with_capacity(BUFFER, reader);
    let decoder = match compression {
        Compression::Gzip => Decoder::Gzip(Box::new(GzDecoder::new(input))),
        Compression::Bzip2 => Decoder::Bzip2(BzDecoder::new(input)),
        Compression::Xz => {
            let limit_in_kib = 1 << (WINDOW_LOG - 10);
            Decoder::Xz(Box::new(XzReader::new_mem_limit(input, true, limit_in_kib)))
        }
        Compression::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(WINDOW_LOG)?;
            Decoder::Zstd(decoder)
        }
    };
    Ok(Decompressor(Some(decoder)))
}

/// The reader that [`decompress`] returns. It holds no decoder once it has reached the end.
pub struct Decompressor<R: Read>(Option<Decoder<BufReader<R>>>);

enum Decoder<R: BufRead> {
    Gzip(Box<GzDecoder<R>>),
    Bzip2(BzDecoder<R>),
    Xz(Box<XzReader<R>>),
    Zstd(zstd::Decoder<'static, R>),
}

impl<R: BufRead> Decoder<R> {
    /// Returns the decoder for the stream that follows this finished one, if there is any.
    fn next_stream(self) -> io::Result<Option<Self>> {
        Ok(match self {
            Self::Gzip(done) => {
                skip_zeros(done.into_inner())?.map(GzDecoder::new).map(Box::new).map(Self::Gzip)
            }
            Self::Bzip2(done) => {
                skip_zeros(done.into_inner())?.map(BzDecoder::new).map(Self::Bzip2)
            }
            // These two go through all streams by themselves.
            Self::Xz(_) | Self::Zstd(_) => None,
        })
    }
}

/// Returns the input at its next byte that is not zero, or `None` at its end.
fn skip_zeros<R: BufRead>(mut input: R) -> io::Result<Option<R>> {
    loop {
        let buffer = input.fill_buf()?;
        if buffer.is_empty() {
            return Ok(None);
        }
        match buffer.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(Some(input)),
            zeros => input.consume(zeros),
        }
    }
}

impl<R: Read> Read for Decompressor<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            let len = match &mut self.0 {
                Some(Decoder::Gzip(decoder)) => decoder.read(buffer)?,
                Some(Decoder::Bzip2(decoder)) => decoder.read(buffer)?,
                Some(Decoder::Xz(decoder)) => decoder.read(buffer)?,
                Some(Decoder::Zstd(decoder)) => decoder.read(buffer)?,
                None => break,
            };
            if len > 0 {
                return Ok(len);
            }
            if let Some(finished) = self.0.take() {
                self.0 = finished.next_stream()?;
            }
        }
        Ok(0)
    }
}
