//! Runs blocking work outside the async threads.

use crate::{Error, ErrorKind, Result};

/// Runs work that waits for the disk on a thread that may block.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|cause| Error::new(ErrorKind::Io, format!("a background task ended: {cause}")))?
}
