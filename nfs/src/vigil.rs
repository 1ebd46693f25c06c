//! Keeps a connection's thread awake between calls that follow each other closely. A program in a
//! mount waits for each reply, and waking a thread takes longer than answering most calls.

use std::{
    io::{self, Read},
    time::{Duration, Instant},
};

/// A vigil lasts as long as so many short sends. Each of those wakes a thread, so this fits the
/// machine: under 0.1 ms on a real processor, and far more on an emulated one.
const SENDS: u32 = 8;
const SHORT: usize = 1024;
const LONGEST: Duration = Duration::from_millis(5);
/// On a busy machine a thread that sleeps is served sooner than one that gives way. So after a vigil
/// has overrun, there is none for so many times as long.
const REST: u32 = 100;

pub(crate) struct Vigil {
    /// Takes what arrives. Empty where no vigil is allowed.
    buffer: Vec<u8>,
    /// What a short send has taken of late.
    send_time: Duration,
    last_send: Instant,
    /// Whether the last call came soon enough. A client that pauses costs one vigil in vain.
    is_due: bool,
    rests_until: Instant,
}

impl Vigil {
    /// Only a thread that has nothing else to do is allowed one.
    pub fn new(is_allowed: bool) -> Self {
        let buffer = vec![0; if is_allowed { 16 << 10 } else { 0 }];
        let now = Instant::now();
        Self { buffer, send_time: Duration::ZERO, last_send: now, is_due: false, rests_until: now }
    }

    fn length(&self) -> Duration {
        LONGEST.min(self.send_time * SENDS)
    }

    /// Notes a send that has just ended.
    pub fn sent(&mut self, len: usize, began: Instant) {
        self.last_send = Instant::now();
        if len <= SHORT {
            // One that was interrupted counts for little.
            let most = self.send_time * 2 + Duration::from_micros(10);
            self.send_time = (self.send_time * 7 + most.min(self.last_send - began)) / 8;
        }
    }

    /// Notes that the thread has slept until bytes came. Waking it is part of their delay.
    pub fn woken(&mut self) {
        let now = Instant::now();
        let is_quick = now - self.last_send < self.length() * 2;
        self.is_due = is_quick && !self.buffer.is_empty() && now >= self.rests_until;
    }

    /// What a socket that never blocks gives before the vigil is over, which is no bytes at its end.
    pub fn keep(&mut self, mut socket: impl Read) -> io::Result<Option<&[u8]>> {
        while self.is_due {
            // Any other thread that wants this processor comes first.
            std::thread::yield_now();
            let taken = self.last_send.elapsed();
            self.is_due = taken < self.length();
            if taken > self.length() * 4 {
                self.rests_until = self.last_send + taken.min(LONGEST * 2) * REST;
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
    let hears = |is_allowed, is_quick| {
        let (mut vigil, second) = (Vigil::new(is_allowed), Duration::from_secs(1));
        (0..200).for_each(|_| vigil.sent(100, Instant::now() - second));
        assert_eq!(vigil.length(), LONGEST);
        vigil.last_send = Instant::now() - second + second * 60 * u32::from(is_quick);
        vigil.woken();
        vigil.keep(&b"call"[..]).unwrap() == Some(b"call")
    };
    assert_eq!([hears(true, true), hears(true, false), hears(false, true)], [true, false, false]);
}

#[test]
fn a_vigil_that_overran_is_followed_by_a_rest() {
    let mut vigil = Vigil::new(true);
    (vigil.is_due, vigil.last_send) = (true, Instant::now() - LONGEST * 2);
    assert_eq!(vigil.keep(&b"call"[..]).unwrap(), Some(&b"call"[..]));
    assert!(!vigil.is_due && vigil.rests_until == vigil.last_send + LONGEST * 2 * REST);
}
