//! A progress bar for a long request, where stderr is a terminal.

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

/// Also how long a request may take without showing one.
const TICK: Duration = Duration::from_millis(150);
const LOOK: &str = "{spinner} {wide_bar} {binary_bytes} of {binary_total_bytes}, {eta} left";

/// Shows the progress of the request with this meter, if `work` takes long.
pub(super) fn with_progress<T>(home: &Home, meter: ProgressId, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let (running, ended) = channel::<()>();
    let show = move || {
        let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(LOOK).ok()?);
        let mut client = None;
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            client = client.or_else(|| Client::connect(home, Client::GREETING_TIMEOUT).ok()?);
            let (done, total) =
                client.as_mut()?.request(ReadProgress { meter }).ok().flatten().unwrap_or_default();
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
        let _running = running;
        work()
    })
}

impl Context {
    pub fn request_with_progress<R: Request>(
        &mut self,
        request: impl FnOnce(ProgressId) -> R,
    ) -> Result<R::Reply> {
        let (meter, home) = (fastrand::u64(..), self.home()?);
        self.client()?;
        with_progress(&home, meter, || self.request(request(meter)))
    }
}
