//! Passes the calls of a saved workspace's supplied source to a process that supplies it.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use sandfs_sources::{SuppliedSpec, Supplier, SupplierCall, SupplierReply};
use tokio::{io::AsyncWriteExt, sync::Semaphore};

use crate::{
    api::supply::{self, HEARTBEAT, SupplyFrame, SupplyRequest},
    platform::{Home, control, frame},
};

/// How long a process may send nothing before it counts as stopped.
const MAX_SILENCE: Duration = HEARTBEAT.saturating_mul(15);
/// The most connections that one source has open.
const MAX_CONNECTIONS: usize = 100;

/// The processes that supply one source. Each call has a connection of its own, so neither side has
/// anything to restore when the other starts again.
pub(super) struct RemoteSupplier {
    home: Home,
    spec: SuppliedSpec,
    dir: PathBuf,
    connections: Semaphore,
}

impl RemoteSupplier {
    pub fn new(home: &Home, spec: &SuppliedSpec) -> Arc<Self> {
        let dir = spec.dir(&home.supplied());
        let connections = Semaphore::new(MAX_CONNECTIONS);
        Arc::new(Self { home: home.clone(), spec: spec.clone(), dir, connections })
    }

    /// Connects to the living supplier that came last.
    fn connect(&self) -> io::Result<control::AsyncStream> {
        for name in supply::suppliers(&self.dir) {
            match control::connect_async_at(&self.home.runtime_file(&name)) {
                Err(cause) if control::has_no_listener(&cause) => {}
                outcome => return outcome.map_err(io::Error::other),
            }
        }
        Err(io::Error::other(format!(
            "the process that supplied {} has ended, and only what it read is kept; \
             mount the source at the same path again in Python",
            self.spec.label()
        )))
    }
}

#[async_trait]
impl Supplier for RemoteSupplier {
    async fn call(&self, call: SupplierCall) -> io::Result<SupplierReply> {
        let _permit = self.connections.acquire().await;
        let label = self.spec.label();
        let broken = |_| io::Error::other(format!("the process that supplies {label} ended"));
        let silent = |_| {
            let message = format!("the process that supplies {label} is stopped or has ended");
            io::Error::new(io::ErrorKind::TimedOut, message)
        };
        let request = frame::encode(&SupplyRequest { spec: self.spec.clone(), call })?;
        let mut stream = self.connect()?;
        for chunk in request.chunks(1 << 20) {
            let sent = tokio::time::timeout(MAX_SILENCE, stream.write_all(chunk)).await;
            sent.map_err(silent)?.map_err(broken)?;
        }
        loop {
            let body = tokio::time::timeout(MAX_SILENCE, frame::receive_body(&mut stream)).await;
            match frame::decode(&body.map_err(silent)?.map_err(broken)?)? {
                SupplyFrame::Working => {}
                SupplyFrame::Reply(reply) => return Ok(reply),
                SupplyFrame::Failed(kind, message) => {
                    return Err(io::Error::new(kind.into(), message));
                }
            }
        }
    }
}
