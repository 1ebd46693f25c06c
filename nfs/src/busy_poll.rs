//! Busy polling, which keeps a connection's thread awake between closely spaced calls. A program in
//! a mount waits for each reply, and waking a thread takes longer than serving most calls.

use std::{
    io::{self, Read},
    time::{Duration, Instant},
};

/// A busy poll lasts as long as this many short sends. Each send wakes a thread, so the duration
/// adapts to the machine: under 0.1 ms on a real processor, and far more on an emulated one.
const SENDS_PER_POLL: u32 = 8;
/// The most bytes of a send that counts as short.
const SHORT_SEND: usize = 1024;
const MAX_POLL_TIME: Duration = Duration::from_millis(5);
/// After a poll has overrun, polling pauses for this many times as long as the poll took. An
/// overrun means that the machine is busy, and there a thread that sleeps is scheduled sooner than
/// one that yields.
const BACKOFF_FACTOR: u32 = 100;

/// Decides when a connection's thread spins on its socket instead of sleeping, and for how long.
pub(crate) struct BusyPoller {
    /// The receive buffer. It is empty if polling is disabled.
    buffer: Vec<u8>,
    /// A moving average of the time that a short send takes.
    send_time: Duration,
    last_send: Instant,
    /// Whether the last call arrived soon enough to poll for the next one. A client that pauses
    /// costs one wasted poll.
    should_poll: bool,
    paused_until: Instant,
}

impl BusyPoller {
    /// Creates a poller. Enable it only on a thread that has no other work.
    pub fn new(is_enabled: bool) -> Self {
        let buffer = vec![0; if is_enabled { 16 << 10 } else { 0 }];
        let now = Instant::now();
        Self {
            buffer,
            send_time: Duration::ZERO,
            last_send: now,
            should_poll: false,
            paused_until: now,
        }
    }

    fn poll_time(&self) -> Duration {
        MAX_POLL_TIME.min(self.send_time * SENDS_PER_POLL)
    }

    /// Records a send of `len` bytes that has just finished.
    pub fn record_send(&mut self, len: usize, began: Instant) {
        self.last_send = Instant::now();
        if len <= SHORT_SEND {
            // The cap keeps a send that was preempted from skewing the average.
            let cap = self.send_time * 2 + Duration::from_micros(10);
            self.send_time = (self.send_time * 7 + cap.min(self.last_send - began)) / 8;
        }
    }

    /// Records that the thread slept until data arrived. The threshold is twice the polling time,
    /// because the measured delay includes waking the thread.
    pub fn record_wakeup(&mut self) {
        let now = Instant::now();
        let is_quick = now - self.last_send < self.poll_time() * 2;
        self.should_poll = is_quick && !self.buffer.is_empty() && now >= self.paused_until;
    }

    /// Spins on a non-blocking socket until data arrives or the polling time is up. An empty slice
    /// means end of stream, and `None` means that nothing arrived.
    pub fn poll(&mut self, mut socket: impl Read) -> io::Result<Option<&[u8]>> {
        while self.should_poll {
            // Let any other thread that wants this processor run first.
            std::thread::yield_now();
            let elapsed = self.last_send.elapsed();
            self.should_poll = elapsed < self.poll_time();
            if elapsed > self.poll_time() * 4 {
                self.paused_until =
                    self.last_send + elapsed.min(MAX_POLL_TIME * 2) * BACKOFF_FACTOR;
            }
            match socket.read(&mut self.buffer) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Ok(Some(&self.buffer[..outcome?])),
            }
        }
        Ok(None)
    }
}

#[test]
fn only_a_quick_client_is_waited_for() {
    let receives = |is_enabled, is_quick| {
        let mut poller = BusyPoller::new(is_enabled);
        let second = Duration::from_secs(1);
        (0..200).for_each(|_| poller.record_send(100, Instant::now() - second));
        assert_eq!(poller.poll_time(), MAX_POLL_TIME);
        poller.last_send = Instant::now() - second + second * 60 * u32::from(is_quick);
        poller.record_wakeup();
        poller.poll(&b"call"[..]).unwrap() == Some(b"call")
    };
    assert_eq!(
        [receives(true, true), receives(true, false), receives(false, true)],
        [true, false, false]
    );
}

#[test]
fn a_poll_that_overran_is_followed_by_a_backoff() {
    let mut poller = BusyPoller::new(true);
    (poller.should_poll, poller.last_send) = (true, Instant::now() - MAX_POLL_TIME * 2);
    assert_eq!(poller.poll(&b"call"[..]).unwrap(), Some(&b"call"[..]));
    assert!(
        !poller.should_poll
            && poller.paused_until == poller.last_send + MAX_POLL_TIME * 2 * BACKOFF_FACTOR
    );
}
