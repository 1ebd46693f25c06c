//! Tells an archive's format from its first bytes.

use std::io::{self, Read, Seek};

use zip::result::ZipError;

use super::{Compression, damaged, tar};

/// The formats that people mistake for a readable one, by their first bytes.
const UNSUPPORTED: [(&[u8], &str); 10] = [
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (b"Rar!\x1a\x07", "a RAR archive"),
    (b"!<arch>\n", "an ar archive or a Debian package"),
    (b"\xed\xab\xee\xdb", "an RPM package"),
    (b"07070", "a cpio archive"),
    (b"\xc7\x71", "a cpio archive"),
    (b"\x04\x22\x4d\x18", "compressed with lz4"),
    (b"LZIP", "compressed with lzip"),
    (b"\x5d\x00\x00", "compressed with lzma"),
    (b"\x1f\x9d", "compressed with compress"),
];

/// The kind of an archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A zip file.
    Zip,
    /// A tar file that is not compressed.
    Tar,
    /// A tar file that is compressed as a whole.
    CompressedTar(Compression),
}

impl Format {
    /// Detects the format from the first block. A zip is recognised only by its end, so it is the
    /// guess for everything else.
    pub(in crate::archive) fn detect(start: &[u8]) -> Self {
        // A tar starts with a file name, which can look like any other format's signature.
        if tar::starts_with_header(start) {
            Self::Tar
        } else if let Some(compression) = Compression::detect(start) {
            Self::CompressedTar(compression)
        } else if tar::resembles_tar(start) && !start.starts_with(b"PK\x03\x04") {
            Self::Tar
        } else {
            Self::Zip
        }
    }

    /// Detects the format of `file`, and rewinds it.
    pub(in crate::archive) fn of(mut file: impl Read + Seek) -> io::Result<Self> {
        Ok(Self::detect(&read_start(&mut file)?))
    }
}

/// Reads as much as [`Format::detect`] needs, and rewinds the file.
pub(super) fn read_start(file: &mut (impl Read + Seek)) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.rewind()?;
    file.take(tar::BLOCK).read_to_end(&mut start)?;
    file.rewind()?;
    Ok(start)
}

/// Explains why a file that is not a tar could not be opened as a zip either.
pub(super) fn unreadable(start: &[u8], cause: ZipError) -> io::Error {
    let known = UNSUPPORTED.iter().find(|(signature, _)| start.starts_with(signature));
    let message = match (cause, known) {
        (ZipError::Io(cause), _) if cause.raw_os_error().is_some() => return cause,
        (ZipError::UnsupportedArchive(why), _) => {
            format!("this kind of zip file cannot be read ({why}); unpack it first")
        }
        (cause, _) if start.starts_with(b"PK") => return damaged(cause),
        (_, Some((_, what))) => format!("it is {what}, which cannot be read; unpack it first"),
        _ if start.is_empty() => "it is empty, and not a tar or zip file".into(),
        _ => "it is not a tar or zip file".into(),
    };
    io::Error::new(io::ErrorKind::InvalidData, message)
}
