//! Lets garbage collection wait for the operations that began before it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock};

use crate::{Error, ErrorKind, Result};

/// How long garbage collection waits for guards before it gives up.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// A token that an operation holds while it uses stored content. Until it is dropped, garbage
/// collection frees nothing that the operation could have come across.
#[derive(Clone, Default)]
pub(crate) struct Guard(Arc<()>);

/// Hands out [`Guard`]s. All guards of one epoch share a reference count.
#[derive(Default)]
pub(crate) struct Epoch {
    present: RwLock<Guard>,
    /// The earlier epochs that may still have holders.
    past: Mutex<Vec<Guard>>,
}

impl Epoch {
    pub fn enter(&self) -> Guard {
        self.present.read().clone()
    }

    /// Blocks until every guard that exists now is dropped.
    pub fn wait_for_guards(&self) -> Result<()> {
        let mut past = self.past.lock();
        past.push(std::mem::take(&mut *self.present.write()));
        let began = Instant::now();
        loop {
            past.retain_mut(|guard| Arc::get_mut(&mut guard.0).is_none());
            if past.is_empty() {
                return Ok(());
            }
            if began.elapsed() > MAX_WAIT {
                let message = "a long operation is using the store; try again when it has ended";
                return Err(Error::new(ErrorKind::Busy, message));
            }
            std::thread::sleep(Duration::from_millis(1).max(began.elapsed() / 16));
        }
    }
}
