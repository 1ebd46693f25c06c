//! Runs blocking I/O from async code.

use std::io;

/// Runs `work` on tokio's pool of blocking threads.
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    sandfs_core::blocking(|| Ok(work())).await.map_err(io::Error::other)?
}
