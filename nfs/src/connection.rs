//! One client's stream of calls. A call that needs no waiting is answered on the spot, and only
//! one that does gets a task.

use std::{
    io,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use socket2::SockRef;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    runtime::Handle,
    sync::mpsc,
    task::JoinSet,
};

use crate::{
    MAX_RECORD, Server,
    record::{Inbox, Outbox, Oversized},
    rpc::{self, Origin, Refusal},
    vigil::Vigil,
    wire::Reply,
};

/// The most calls of one connection that wait at once. Later ones stay unread in the socket.
pub const MAX_CALLS: usize = 1024;
/// The most bytes that those calls and their answers hold.
pub const MAX_CALL_BYTES: usize = 64 << 20;
/// Replies are sent once this many bytes wait, even if more calls have arrived.
const BATCH: usize = 64 << 10;

/// What a connection is given beside its socket.
pub(crate) struct Post {
    pub server: Arc<Server>,
    pub origin: Origin,
    /// Runs the calls that wait, and all that any call starts.
    pub runtime: Handle,
    /// Closed once the listener has gone.
    pub listener: mpsc::Sender<()>,
}

struct Connection {
    post: Post,
    stream: TcpStream,
    vigil: Vigil,
    inbox: Inbox,
    outbox: Outbox,
    waiting: JoinSet<(usize, Option<Reply>)>,
    waiting_bytes: usize,
}

pub(crate) async fn serve(post: Post, stream: TcpStream, vigil: Vigil) {
    let ((inbox, outbox, waiting), origin) = (Default::default(), post.origin);
    let mut connection =
        Connection { post, stream, vigil, inbox, outbox, waiting, waiting_bytes: 0 };
    match connection.run().await {
        Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
            tracing::warn!("ended a connection from {}: {cause}", origin.address);
        }
        Err(cause) => tracing::debug!("lost a connection from {}: {cause}", origin.address),
        Ok(()) => {}
    }
    let Connection { stream, mut waiting, .. } = connection;
    let _ = SockRef::from(&stream).set_linger(None);
    drop(stream);
    // They go on, so that the client finds their replies when it asks again. The connection
    // keeps its place meanwhile, which bounds how many there can be.
    while waiting.join_next().await.is_some() {}
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

impl Connection {
    fn has_room(&self) -> bool {
        self.waiting.len() < MAX_CALLS && self.waiting_bytes < MAX_CALL_BYTES
    }

    async fn run(&mut self) -> io::Result<()> {
        self.stream.set_nodelay(true)?;
        // Should this process die, the connection is reset. Linux then connects again at once,
        // where after an orderly close it waits for up to 3 s.
        SockRef::from(&self.stream).set_linger(Some(Duration::ZERO))?;
        let mut is_open = true;
        loop {
            self.start_calls().await?;
            self.flush().await?;
            if is_open
                && self.waiting.is_empty()
                && self.inbox.buffer.is_empty()
                && let Some(bytes) = self.vigil.keep(&*SockRef::from(&self.stream))?
            {
                is_open = !bytes.is_empty();
                self.inbox.buffer.extend_from_slice(bytes);
                continue;
            }
            let may_read = is_open && self.has_room();
            tokio::select! {
                biased;
                Some(ended) = self.waiting.join_next() => {
                    let (weight, reply) = ended?;
                    self.waiting_bytes -= weight;
                    self.send(reply)?;
                }
                read = self.stream.read_buf(&mut self.inbox.buffer), if may_read => {
                    is_open = read? > 0;
                    self.vigil.woken();
                }
                else => return Ok(()),
            }
        }
    }

    async fn start_calls(&mut self) -> io::Result<()> {
        while self.has_room() {
            let record = match self.inbox.next() {
                Ok(Some(record)) => record,
                Ok(None) => break,
                Err(oversized) => return Err(self.refuse(oversized).await),
            };
            let Post { server, origin, runtime, .. } = &self.post;
            let mut call = Box::pin(rpc::answer(server.clone(), *origin, record.clone()));
            let outcome = {
                let _shared = runtime.enter();
                call.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            };
            match outcome {
                Poll::Ready(reply) => self.send(reply)?,
                Poll::Pending => {
                    let weight = rpc::weight(&record);
                    self.waiting_bytes += weight;
                    self.waiting.spawn_on(async move { (weight, call.await) }, runtime);
                }
            }
            if self.outbox.len >= BATCH {
                self.flush().await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        if self.outbox.len == 0 {
            return Ok(());
        }
        // A call may have met a closed store. With no reply, the client sends it again.
        if self.post.listener.is_closed() {
            std::future::pending::<()>().await;
        }
        let (len, began) = (self.outbox.len, Instant::now());
        self.outbox.flush(&mut self.stream).await?;
        self.vigil.sent(len, began);
        Ok(())
    }

    fn send(&mut self, reply: Option<Reply>) -> io::Result<()> {
        self.outbox.push(reply.ok_or_else(|| invalid("it sent something that is no RPC call"))?);
        Ok(())
    }

    async fn refuse(&mut self, Oversized(xid): Oversized) -> io::Error {
        if let Some(xid) = xid {
            self.outbox.push(rpc::refused(xid, Refusal::Arguments));
        }
        // Closing with bytes unread would reset the connection, and could lose the reply.
        let farewell = async {
            self.outbox.flush(&mut self.stream).await?;
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        let _ = tokio::time::timeout(Duration::from_secs(1), farewell).await;
        invalid(format!("it sent a call of more than {MAX_RECORD} bytes"))
    }
}
