//! A connection to a home's daemon.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use sandfs_core::{Error, ErrorKind, Result};

use super::{Greeting, Home, cannot, control, frame, process, request::Request, shown, system};

const ATTEMPTS: usize = 10;

/// Asks a daemon one thing at a time, and blocks for each answer.
pub struct Client {
    home: Home,
    stream: BufReader<control::Stream>,
    greeting: Greeting,
}

impl Client {
    /// How long a daemon that is starting again may take to greet.
    pub const PATIENCE: Duration = Duration::from_secs(30);

    /// Connects to the daemon, and starts it with the `sandfs` command at `program` if none runs.
    pub fn open(home: &Home, program: &Path) -> Result<Self> {
        Self::open_within(home, program, Self::PATIENCE)
    }

    /// Like [`Self::open`], but waits only so long for a daemon that is there and silent.
    pub fn open_within(home: &Home, program: &Path, patience: Duration) -> Result<Self> {
        if let Some(client) = Self::connect(home, patience)? {
            return Ok(client);
        }
        let mut start = Command::new(program);
        start.args(["daemon", "start"]).env("SANDFS_HOME", home.dir()).stdin(Stdio::null());
        let output = system::detached(&mut start)
            .output()
            .map_err(cannot(format!("run {}", shown(program))))?;
        if !output.status.success() {
            return Err(process::relayed(&output.stderr, output.status));
        }
        Self::connect(home, Self::PATIENCE)?.ok_or_else(|| lost(home, "ended as it started"))
    }

    /// Connects to the daemon if one runs.
    pub fn connect(home: &Home, patience: Duration) -> Result<Option<Self>> {
        use io::ErrorKind::*;
        let failed = || cannot(format!("reach the daemon of {}", shown(home.dir())));
        // A process that ends before it greets is followed by another, or its socket closes.
        for _ in 0..ATTEMPTS {
            let stream = match control::connect(home) {
                Err(e) if matches!(e.kind(), NotFound | NotADirectory | ConnectionRefused) => {
                    return Ok(None);
                }
                other => other.map_err(failed())?,
            };
            control::set_patience(&stream, Some(patience)).map_err(failed())?;
            let (mut stream, mut line) = (BufReader::new(stream), String::new());
            match stream.by_ref().take(256).read_line(&mut line) {
                Ok(1..) => {}
                Err(e) if matches!(e.kind(), WouldBlock | TimedOut) => {
                    return Err(lost(home, &format!("did not answer in {} s", patience.as_secs())));
                }
                _ => continue,
            }
            control::set_patience(stream.get_ref(), None).map_err(failed())?;
            let greeting = Greeting::parse(&line).ok_or_else(|| lost(home, "makes no sense"))?;
            return Ok(Some(Self { home: home.clone(), stream, greeting }));
        }
        Err(lost(home, "keeps ending before it answers"))
    }

    /// The home that the daemon serves.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Which process answers.
    pub fn greeting(&self) -> &Greeting {
        &self.greeting
    }

    /// Has the daemon carry out a request.
    pub fn ask<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        if !self.greeting.is_compatible() {
            let message = format!(
                "the daemon is another build of sandfs ({}); run \"sandfs daemon stop\" and try again",
                self.greeting.version
            );
            return Err(Error::new(ErrorKind::Busy, message));
        }
        frame::send(self.stream.get_mut(), &request.into_any())
            .and_then(|()| frame::receive(&mut self.stream))
            .map_err(|_| unanswered(&self.home))?
    }

    /// Ends the daemon, and returns once all is on the disk and the home is free. Mounts that
    /// are left wait until it runs again.
    pub fn stop(mut self) -> Result<()> {
        let mut complaint = String::new();
        let asked = self.stream.get_mut().write_all(&frame::STOP);
        asked.and_then(|()| self.stream.read_to_string(&mut complaint)).map_err(cannot("stop"))?;
        process::await_end(&self.home)?;
        if complaint.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Io, complaint)) }
    }
}

pub(super) fn unanswered(home: &Home) -> Error {
    lost(home, "ended before it answered, so the step may be done or not")
}

fn lost(home: &Home, what: &str) -> Error {
    Error::new(ErrorKind::Io, format!("the daemon {what}; see {}", shown(&home.log())))
}
