//! One blocking connection to a home's daemon.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use sandfs_core::{Error, ErrorKind, Result};

use crate::{
    api::{AnyReply, AnyRequest, Greeting, Request, protocol, reply_to},
    platform::{Home, cannot, child_error, control, frame, quote_path, system},
};

/// How often to connect again when the serving process ends before it greets.
const ATTEMPTS: usize = 10;

/// Sends a daemon one request at a time, and blocks for each reply.
pub struct Client {
    home: Home,
    stream: BufReader<control::Stream>,
    greeting: Greeting,
}

impl Client {
    /// How long a daemon that is restarting may take to greet.
    pub const GREETING_TIMEOUT: Duration = Duration::from_secs(30);

    /// Connects to the daemon. If none runs, it starts one with the `sandfs` command at `program`.
    pub fn open(home: &Home, program: &Path) -> Result<Self> {
        Self::open_within(home, program, Self::GREETING_TIMEOUT)
    }

    /// Like [`Self::open`], but waits only for `timeout` if a daemon is there and does not greet.
    pub fn open_within(home: &Home, program: &Path, timeout: Duration) -> Result<Self> {
        if let Some(client) = Self::connect(home, timeout)? {
            return Ok(client);
        }
        let mut start = Command::new(program);
        start.args(["daemon", "start"]).env("SANDFS_HOME", home.dir()).stdin(Stdio::null());
        let output = system::detach_from_terminal(&mut start)
            .output()
            .map_err(cannot(format!("run {}", quote_path(program))))?;
        if !output.status.success() {
            return Err(child_error(&output.stderr, output.status));
        }
        Self::connect(home, Self::GREETING_TIMEOUT)?
            .ok_or_else(|| daemon_error(home, "ended as it started"))
    }

    /// Connects to the daemon, if one runs.
    pub fn connect(home: &Home, timeout: Duration) -> Result<Option<Self>> {
        use io::ErrorKind::*;
        let failed = || cannot(format!("reach the daemon of {}", quote_path(home.dir())));
        // When a serving process dies, the supervisor either starts another or closes the socket.
        for _ in 0..ATTEMPTS {
            let stream = match control::connect(home) {
                Err(e) if matches!(e.kind(), NotFound | NotADirectory | ConnectionRefused) => {
                    return Ok(None);
                }
                other => other.map_err(failed())?,
            };
            control::set_read_timeout(&stream, Some(timeout)).map_err(failed())?;
            let mut stream = BufReader::new(stream);
            let mut line = String::new();
            match stream.by_ref().take(256).read_line(&mut line) {
                Ok(1..) => {}
                Err(e) if matches!(e.kind(), WouldBlock | TimedOut) => {
                    let what = format!("did not answer in {} s", timeout.as_secs());
                    return Err(daemon_error(home, &what));
                }
                _ => continue,
            }
            control::set_read_timeout(stream.get_ref(), None).map_err(failed())?;
            let greeting = Greeting::parse(&line)
                .ok_or_else(|| daemon_error(home, "sent a greeting that cannot be read"))?;
            return Ok(Some(Self { home: home.clone(), stream, greeting }));
        }
        Err(daemon_error(home, "keeps ending before it answers"))
    }

    /// Returns the home that the daemon serves.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Returns the daemon's version, process id and port.
    pub fn greeting(&self) -> &Greeting {
        &self.greeting
    }

    /// Sends a request, and waits for its reply.
    pub fn request<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        reply_to::<R>(self.request_any(request.into_any())?)
    }

    fn request_any(&mut self, request: AnyRequest) -> Result<AnyReply> {
        self.check_compatible()?;
        let message = encode(&request)?;
        let sent = self.stream.get_mut().write_all(&message);
        decode(&self.home, sent.and_then(|()| frame::read_body(&mut self.stream)))
    }

    /// Fails, with the next step, if the daemon speaks another protocol than this build.
    pub(super) fn check_compatible(&self) -> Result<()> {
        if self.greeting.is_compatible() {
            return Ok(());
        }
        let message = format!(
            "the daemon is another build of sandfs ({}); run \"sandfs daemon stop\" and try again",
            self.greeting.version
        );
        Err(Error::new(ErrorKind::Busy, message))
    }

    /// Stops the daemon, and returns once the store is durable and the home is free. Mounts that
    /// are left wait until a daemon runs again.
    pub fn stop(mut self) -> Result<()> {
        let mut error = String::new();
        let sent = self.stream.get_mut().write_all(&protocol::STOP);
        sent.and_then(|()| self.stream.read_to_string(&mut error)).map_err(cannot("stop"))?;
        wait_for_supervisor(&self.home)?;
        if error.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Io, error)) }
    }
}

/// Waits up to two seconds for the supervisor of a stopped daemon to end.
fn wait_for_supervisor(home: &Home) -> Result<()> {
    let lock = home.daemon_lock()?;
    // A blocking lock could wait for ever, since another command may have started the next daemon.
    for _ in 0..1000 {
        if lock.try_lock_shared().is_ok() {
            break;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

pub(super) fn encode(request: &AnyRequest) -> Result<Vec<u8>> {
    protocol::encode_request(request).map_err(cannot("send so much at once"))
}

/// Turns the result of reading a frame into the reply, or into the error that the frame holds.
pub(super) fn decode(home: &Home, body: io::Result<Vec<u8>>) -> Result<AnyReply> {
    let body = body.map_err(|_| no_reply(home))?;
    protocol::decode_reply(&body).map_err(|cause| {
        let message = format!(
            "the daemon's reply cannot be read ({cause}), so the step may be done or not; \
             run \"sandfs daemon stop\" and try again"
        );
        Error::new(ErrorKind::Io, message)
    })?
}

pub(super) fn no_reply(home: &Home) -> Error {
    daemon_error(home, "ended before it answered, so the step may be done or not")
}

fn daemon_error(home: &Home, what: &str) -> Error {
    Error::new(ErrorKind::Io, format!("the daemon {what}; see {}", quote_path(&home.log())))
}
