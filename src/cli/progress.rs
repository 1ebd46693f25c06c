//! Shows a progress bar for a long request, if stderr is a terminal.

use std::{
    io::IsTerminal,
    sync::mpsc::{RecvTimeoutError, channel},
    time::Duration,
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::Context;
use crate::{
    api::{ProgressId, ReadProgress, Request},
    client::Client,
    platform::Home,
};

/// How often the bar is updated. A request that ends sooner than this shows no bar.
const UPDATE_INTERVAL: Duration = Duration::from_millis(150);
const TEMPLATE: &str = "{spinner} {wide_bar} {binary_bytes} of {binary_total_bytes}, {eta} left";

/// Runs `work`, and meanwhile shows the progress of the request that carries `progress_id`. Another
/// thread polls the daemon for it, over a second connection.
pub(super) fn with_progress<T>(
    home: &Home,
    progress_id: ProgressId,
    work: impl FnOnce() -> T,
) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let (running, ended) = channel::<()>();
    let show = move || {
        let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(TEMPLATE).ok()?);
        let mut client = None;
        while ended.recv_timeout(UPDATE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            client = client.or_else(|| Client::connect(home, Client::GREETING_TIMEOUT).ok()?);
            let (done, total) = client
                .as_mut()?
                .request(ReadProgress { meter: progress_id })
                .ok()
                .flatten()
                .unwrap_or_default();
            bar.set_length(total);
            bar.set_position(done);
        }
        if client.is_some() {
            bar.finish_and_clear();
        }
        Some(())
    };
    std::thread::scope(|scope| {
        scope.spawn(show);
        // Dropping the sender ends the other thread, also if `work` panics.
        let _running = running;
        work()
    })
}

impl Context {
    /// Sends a request and shows its progress. `request` builds the request from a new progress id.
    pub fn request_with_progress<R: Request>(
        &mut self,
        request: impl FnOnce(ProgressId) -> R,
    ) -> Result<R::Reply> {
        let progress_id = fastrand::u64(..);
        let home = self.home()?;
        self.client()?;
        with_progress(&home, progress_id, || self.request(request(progress_id)))
    }
}
