//! Reads one side of a changed file in chunks.

use bytes::Bytes;

use crate::{Attr, Error, ErrorKind, Kind, Result, storage::CHUNK, tree::View};

/// The content of a file, or the target of a symlink. It keeps at most two chunks, and nothing that
/// a garbage collection could free. The default is empty.
#[derive(Default)]
pub(super) struct Chunks {
    /// The file as it was when reading began.
    attr: Option<Attr>,
    /// The first chunk, which is kept so that a small file is read only once, however often it is
    /// rewound.
    first: Bytes,
    pub size: u64,
    offset: u64,
}

impl Chunks {
    /// Reads up to `len` bytes of the node's start.
    pub async fn open(view: View<'_>, attr: Attr, len: u64) -> Result<Self> {
        if attr.kind == Kind::Symlink {
            let first = Bytes::copy_from_slice(&view.target(attr.ino)?);
            return Ok(Self { size: first.len() as u64, first, ..Self::default() });
        }
        let attr = view.attr(attr.ino)?;
        let size = view.content(attr.ino)?.size;
        let mut chunks = Self { attr: Some(attr), size, ..Self::default() };
        chunks.first = chunks.read(view, len).await?;
        Ok(chunks)
    }

    /// Returns the bytes that [`Self::open`] read.
    pub fn head(&self) -> &[u8] {
        &self.first
    }

    pub fn is_at_end(&self) -> bool {
        self.offset >= self.size
    }

    pub fn rewind(&mut self) {
        self.offset = 0;
    }

    async fn read(&self, view: View<'_>, len: u64) -> Result<Bytes> {
        let Some(attr) = self.attr else { return Ok(Bytes::new()) };
        let _guard = view.index.storage.epoch.enter();
        let content = view.content(attr.ino)?;
        if view.attr(attr.ino)?.version != attr.version || content.size != self.size {
            let message = "it changed in its source while it was compared; try again";
            return Err(Error::new(ErrorKind::SourceChanged, message));
        }
        content.read(view.index, self.offset, len).await
    }

    /// Reads the next chunk, which is empty at the end.
    pub async fn next(&mut self, view: View<'_>) -> Result<Bytes> {
        let chunk = match self.offset {
            _ if self.is_at_end() => Bytes::new(),
            0 => self.first.clone(),
            _ => self.read(view, CHUNK).await?,
        };
        // A source that gives less than it announced must not make this go on for ever.
        self.offset = if chunk.is_empty() { self.size } else { self.offset + chunk.len() as u64 };
        Ok(chunk)
    }
}
