//! One client's stream of calls. A call that needs no waiting is answered on the spot, and only
//! one that does gets a task.

use std::{
    io,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use socket2::SockRef;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
};

use crate::{
    MAX_RECORD, Server,
    record::{Inbox, Outbox, Oversized},
    rpc::{self, Origin, Refusal},
    wire::Reply,
};

/// The most calls of one connection that wait at once. Later ones stay unread in the socket.
pub const MAX_CALLS: usize = 1024;
/// The most bytes that those calls and their answers hold.
pub const MAX_CALL_BYTES: usize = 64 << 20;
/// Replies are sent once this many bytes wait, even if more calls have arrived.
const BATCH: usize = 64 << 10;

struct Connection {
    server: Arc<Server>,
    origin: Origin,
    stream: TcpStream,
    inbox: Inbox,
    outbox: Outbox,
    waiting: JoinSet<(usize, Option<Reply>)>,
    waiting_bytes: usize,
}

pub(crate) async fn serve(server: Arc<Server>, origin: Origin, stream: TcpStream) {
    let (inbox, outbox, waiting) = Default::default();
    let mut connection =
        Connection { server, origin, stream, inbox, outbox, waiting, waiting_bytes: 0 };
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
            self.outbox.flush(&mut self.stream).await?;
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
            let mut call = Box::pin(rpc::answer(self.server.clone(), self.origin, record.clone()));
            match call.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(reply) => self.send(reply)?,
                Poll::Pending => {
                    let weight = rpc::weight(&record);
                    self.waiting_bytes += weight;
                    self.waiting.spawn(async move { (weight, call.await) });
                }
            }
            if self.outbox.len >= BATCH {
                self.outbox.flush(&mut self.stream).await?;
            }
        }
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
