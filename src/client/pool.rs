//! Async connections to a home's daemon, for a program that sends several requests at once.

use std::path::PathBuf;

use parking_lot::Mutex;
use sandfs_core::{Actor, Result, blocking, boxed};
use sandfs_sources::Environment;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::Semaphore,
};

use super::{
    Client,
    blocking::{decode, encode, no_reply},
};
use crate::{
    api::*,
    platform::{Home, control, frame},
};

/// The most requests that are under way at once.
const MAX_BUSY: usize = 128;
/// The most unused connections that are kept.
const MAX_IDLE: usize = 16;

/// One connection, which has its own [`Session`](crate::host::Session) in the daemon.
pub struct Connection {
    home: Home,
    stream: BufReader<control::AsyncStream>,
    /// What it has offered to the daemon.
    environment: Environment,
}

impl Connection {
    /// Sends a request, and waits for its reply. If the future is dropped early, the connection
    /// must not be used again.
    pub async fn request<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        request.run(self).await
    }

    async fn receive(&mut self) -> Result<AnyReply> {
        decode(&self.home, frame::receive_body(&mut self.stream).await)
    }
}

impl Handler for Connection {
    fn handle_any(&mut self, request: AnyRequest) -> BoxFuture<'_, Result<AnyReply>> {
        Box::pin(async move {
            let message = encode(&request)?;
            self.stream.write_all(&message).await.map_err(|_| no_reply(&self.home))?;
            self.receive().await
        })
    }
}

/// Opens connections as they are needed. It connects again to a daemon that has restarted, and
/// starts one if none runs. A request that is dropped early is carried out whole or not at all.
pub struct Pool {
    home: Home,
    program: PathBuf,
    actor: Actor,
    environment: Mutex<Environment>,
    idle: Mutex<Vec<Connection>>,
    permits: Semaphore,
}

impl Pool {
    /// Makes a pool with no connection yet. `program` is the `sandfs` command, `actor` is whom the
    /// audit log names, and `environment` is where sources find their credentials.
    pub fn new(home: Home, program: PathBuf, actor: Actor, environment: Environment) -> Self {
        let environment = Mutex::new(environment);
        let permits = Semaphore::new(MAX_BUSY);
        Self { home, program, actor, environment, idle: Mutex::default(), permits }
    }

    /// Returns the home that the daemon serves.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Offers other credentials, to the present daemon and to every later one.
    pub async fn offer_credentials(&self, environment: Environment) -> Result<()> {
        if self.set_environment(&environment) {
            self.request(OfferCredentials { environment }).await?;
        }
        Ok(())
    }

    /// Makes later requests use other credentials. Returns whether they differ from the last ones.
    pub(super) fn set_environment(&self, environment: &Environment) -> bool {
        let mut present = self.environment.lock();
        let is_new = *present != *environment;
        if is_new {
            *present = environment.clone();
        }
        is_new
    }

    /// Connects if a daemon runs and speaks this build's protocol.
    async fn try_connect(&self) -> Option<Connection> {
        let mut stream = BufReader::new(control::connect_async(&self.home).ok()?);
        let mut line = String::new();
        let greeted = tokio::time::timeout(Client::GREETING_TIMEOUT, stream.read_line(&mut line));
        greeted.await.ok()?.ok()?;
        let is_compatible = Greeting::parse(&line)?.is_compatible();
        let environment = self.environment.lock().clone();
        is_compatible.then(|| Connection { home: self.home.clone(), stream, environment })
    }

    /// Opens a connection for the caller alone.
    #[boxed]
    pub async fn connect(&self) -> Result<Connection> {
        let mut connection = match self.try_connect().await {
            Some(connection) => connection,
            None => {
                // The blocking client starts a daemon, or says what is wrong with the present one.
                let home = self.home.clone();
                let program = self.program.clone();
                blocking(move || Client::open(&home, &program)?.check_compatible()).await?;
                self.try_connect().await.ok_or_else(|| no_reply(&self.home))?
            }
        };
        let environment = connection.environment.clone();
        connection.request(OfferCredentials { environment }).await?;
        connection.request(SetActor { actor: self.actor.clone() }).await?;
        Ok(connection)
    }

    /// Sends a request on any free connection, and waits for its reply.
    pub async fn request<R: Request>(&self, request: R) -> Result<R::Reply> {
        reply_to::<R>(self.request_any(request.into_any()).await?)
    }

    pub(super) fn request_any(&self, request: AnyRequest) -> BoxFuture<'_, Result<AnyReply>> {
        Box::pin(async move {
            let message = encode(&request)?;
            drop(request);
            let _permit = self.permits.acquire().await;
            let mut connection = self.send(&message).await?;
            let reply = connection.receive().await;
            let mut idle = self.idle.lock();
            if idle.len() < MAX_IDLE {
                idle.push(connection);
            }
            reply
        })
    }

    /// Sends a message, and returns the connection on which its reply will come.
    async fn send(&self, message: &[u8]) -> Result<Connection> {
        loop {
            let idle = self.idle.lock().pop();
            let is_new = idle.is_none();
            let mut connection = match idle {
                Some(connection) if connection.environment != *self.environment.lock() => continue,
                Some(connection) => connection,
                None => self.connect().await?,
            };
            // A daemon that has ended receives none of the message, so it is safe to send again.
            match connection.stream.write_all(message).await {
                Ok(()) => return Ok(connection),
                Err(_) if is_new => return Err(no_reply(&self.home)),
                Err(_) => {}
            }
        }
    }
}
