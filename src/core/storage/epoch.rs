//! Lets the collector wait for the operations that began before it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock};

use crate::{Error, ErrorKind, Result};

const PATIENCE: Duration = Duration::from_secs(60);

/// While one is held, nothing is freed that its holder could have come across.
#[derive(Clone, Default)]
pub(crate) struct Guard(Arc<()>);

#[derive(Default)]
pub(crate) struct Epoch {
    present: RwLock<Guard>,
    past: Mutex<Vec<Guard>>,
}

impl Epoch {
    pub fn enter(&self) -> Guard {
        self.present.read().clone()
    }

    /// Blocks until every guard that exists now is dropped.
    pub fn outwait(&self) -> Result<()> {
        let mut past = self.past.lock();
        past.push(std::mem::take(&mut *self.present.write()));
        let began = Instant::now();
        loop {
            past.retain_mut(|guard| Arc::get_mut(&mut guard.0).is_none());
            if past.is_empty() {
                return Ok(());
            }
            if began.elapsed() > PATIENCE {
                let message = "a long operation is using the store; try again when it has ended";
                return Err(Error::new(ErrorKind::Busy, message));
            }
            std::thread::sleep(Duration::from_millis(1).max(began.elapsed() / 16));
        }
    }
}
