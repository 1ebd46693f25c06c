//! Connections to a home's daemon, for a program that asks several things at once.

use std::path::PathBuf;

use parking_lot::Mutex;
use sandfs_core::{Actor, Result};
use sandfs_sources::Environment;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::Semaphore,
};

use super::{
    Client, Greeting, Home, cannot,
    client::unanswered,
    control, frame,
    request::{Introduce, Lend, Request},
};

/// The most requests that are under way at once, and the most connections that are kept.
const MAX_BUSY: usize = 128;
const MAX_IDLE: usize = 16;

/// One connection. The daemon keeps a step, a feed or a shell for as long as it lasts.
pub struct Connection {
    home: Home,
    stream: BufReader<control::AsyncStream>,
}

impl Connection {
    async fn receive<R: Request>(&mut self) -> Result<R::Reply> {
        let body = frame::receive_body(&mut self.stream).await;
        body.and_then(|body| frame::decode(&body)).map_err(|_| unanswered(&self.home))?
    }

    /// Has the daemon carry out a request. If this is dropped early, the connection is of no use.
    pub async fn ask<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        let message = frame::encode(&request.into_any()).map_err(cannot("send so much at once"))?;
        self.stream.write_all(&message).await.map_err(|_| unanswered(&self.home))?;
        self.receive::<R>().await
    }
}

/// Connects as often as it must, also to a daemon that has started again, and starts one if none
/// runs. A request that is dropped early is carried out whole or not at all.
pub struct Pool {
    home: Home,
    program: PathBuf,
    actor: Actor,
    environment: Mutex<Environment>,
    idle: Mutex<Vec<Connection>>,
    places: Semaphore,
}

impl Pool {
    /// `program` is the `sandfs` command, `actor` whom the log names, and `environment` where
    /// sources find their credentials.
    pub fn new(home: Home, program: PathBuf, actor: Actor, environment: Environment) -> Self {
        let (idle, places) = (Mutex::default(), Semaphore::new(MAX_BUSY));
        Self { home, program, actor, environment: environment.into(), idle, places }
    }

    /// The home that the daemon serves.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Offers other credentials, now and to every later daemon.
    pub async fn lend(&self, environment: Environment) -> Result<()> {
        let is_new =
            std::mem::replace(&mut *self.environment.lock(), environment.clone()) != environment;
        if is_new { self.ask(Lend { environment }).await } else { Ok(()) }
    }

    /// A connection to a daemon that runs, and greets as one of this version does.
    async fn reach(&self) -> Option<Connection> {
        let (mut stream, mut line) =
            (BufReader::new(control::connect_async(&self.home).ok()?), String::new());
        tokio::time::timeout(Client::PATIENCE, stream.read_line(&mut line)).await.ok()?.ok()?;
        Greeting::parse(&line)?
            .is_compatible()
            .then(|| Connection { home: self.home.clone(), stream })
    }

    /// A new connection, for the caller alone.
    pub async fn connect(&self) -> Result<Connection> {
        let introduce = Introduce { actor: self.actor.clone() };
        let mut connection = match self.reach().await {
            Some(connection) => connection,
            None => {
                // This starts one, or says what is wrong with it.
                let (home, program, request) =
                    (self.home.clone(), self.program.clone(), introduce.clone());
                sandfs_core::blocking(move || Client::open(&home, &program)?.ask(request)).await?;
                self.reach().await.ok_or_else(|| unanswered(&self.home))?
            }
        };
        let environment = self.environment.lock().clone();
        connection.ask(Lend { environment }).await?;
        connection.ask(introduce).await.map(|()| connection)
    }

    /// Has the daemon carry out a request.
    pub async fn ask<R: Request>(&self, request: R) -> Result<R::Reply> {
        let message = frame::encode(&request.into_any()).map_err(cannot("send so much at once"))?;
        let _place = self.places.acquire().await;
        let mut connection = loop {
            let idle = self.idle.lock().pop();
            let is_new = idle.is_none();
            let mut connection = match idle {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            // A daemon that has ended takes none of it, so it is safe to send again.
            match connection.stream.write_all(&message).await {
                Ok(()) => break connection,
                Err(_) if is_new => return Err(unanswered(&self.home)),
                Err(_) => {}
            }
        };
        let reply = connection.receive::<R>().await;
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push(connection);
        }
        reply
    }
}
