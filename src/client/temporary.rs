//! Saved workspaces that last no longer than the process that made them.

use sandfs_core::{ErrorKind, Result, blocking, boxed};

use super::{Connection, Pool};
use crate::{
    api::{Delete, DeleteLater, numbered_name},
    platform::TemporaryMark,
};

/// A name for a temporary workspace. The workspace that gets it is deleted with its changes when
/// this value is ended or dropped, when the process dies, or else when the home is next used.
pub struct TemporaryName {
    mark: TemporaryMark,
    /// The daemon deletes the workspace when this connection ends.
    _connection: Connection,
}

impl TemporaryName {
    /// Reserves a name that begins with `stem` and that no other workspace will ever have.
    #[boxed]
    pub async fn new(pool: &Pool, stem: &str) -> Result<Self> {
        let name = numbered_name(stem, fastrand::u64(..));
        let mut connection = pool.connect().await?;
        connection.request(DeleteLater { name: name.clone() }).await?;
        let home = pool.home().clone();
        let mark = blocking(move || TemporaryMark::new(&home, &name)).await?;
        Ok(Self { mark, _connection: connection })
    }

    /// Returns the name.
    pub fn as_str(&self) -> &str {
        &self.mark.name
    }

    /// Deletes the workspace, if it was made, and waits until it is gone.
    #[boxed]
    pub async fn end(self, pool: &Pool) -> Result<()> {
        match pool.request(Delete { name: self.mark.name.clone(), force: true }).await {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => {
                self.mark.remove();
                Ok(())
            }
        }
    }
}
