//! A progress bar for a long request, where stderr is a terminal.

use std::{
    io::IsTerminal,
    sync::mpsc::{RecvTimeoutError, channel},
    time::Duration,
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::Context;
use crate::daemon::{
    Client,
    request::{Meter, ReadMeter, Request},
};

/// Also how long a request may take without showing one.
const TICK: Duration = Duration::from_millis(150);
const LOOK: &str = "{spinner} {wide_bar} {binary_bytes} of {binary_total_bytes}, {eta} left";

impl Context {
    pub fn ask_metered<R: Request>(
        &mut self,
        request: impl FnOnce(Meter) -> R,
    ) -> Result<R::Reply> {
        let (meter, home) = (fastrand::u64(..), self.home()?);
        if !std::io::stderr().is_terminal() {
            return self.ask(request(meter));
        }
        let (running, ended) = channel::<()>();
        let show = move || {
            let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(LOOK).ok()?);
            let mut client = Client::connect(&home, Client::PATIENCE).ok()??;
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let (done, total) =
                    client.ask(ReadMeter { meter }).ok().flatten().unwrap_or_default();
                bar.set_length(total);
                bar.set_position(done);
            }
            bar.finish_and_clear();
            Some(())
        };
        self.client()?;
        std::thread::scope(|scope| {
            scope.spawn(show);
            let _running = running;
            self.ask(request(meter))
        })
    }
}
