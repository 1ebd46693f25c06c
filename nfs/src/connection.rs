//! Serves one TCP connection. A call is carried out inline, unless it is large or has to wait, and
//! then it gets a task.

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
    busy_poll::BusyPoller,
    record::{Oversized, RecordReader, RecordWriter},
    rpc::{self, Origin, Rejection},
    xdr::Reply,
};

/// The most calls that can be in flight on one connection. Later calls stay unread in the socket.
pub const MAX_CALLS: usize = 1024;
/// The most bytes that one connection's calls in flight and their replies can hold.
pub const MAX_CALL_BYTES: usize = 64 << 20;
/// Replies are sent once this many bytes wait, even if more calls have arrived.
const FLUSH_THRESHOLD: usize = 64 << 10;

/// Everything that a connection needs besides its socket.
pub(crate) struct ConnectionContext {
    pub server: Arc<Server>,
    pub origin: Origin,
    /// The shared runtime. It runs the calls that wait, and every task that a call spawns.
    pub runtime: Handle,
    /// A channel on which nothing is sent. It closes when the listener is dropped.
    pub listener: mpsc::Sender<()>,
}

struct Connection {
    context: ConnectionContext,
    stream: TcpStream,
    poller: BusyPoller,
    reader: RecordReader,
    writer: RecordWriter,
    /// The calls in flight. Each yields its memory cost and its reply.
    in_flight: JoinSet<(usize, Option<Reply>)>,
    in_flight_bytes: usize,
}

/// Serves a connection until it has closed and all its calls have finished.
pub(crate) async fn serve(context: ConnectionContext, stream: TcpStream, poller: BusyPoller) {
    let origin = context.origin;
    let mut connection = Connection {
        context,
        stream,
        poller,
        reader: RecordReader::default(),
        writer: RecordWriter::default(),
        in_flight: JoinSet::new(),
        in_flight_bytes: 0,
    };
    match connection.run().await {
        Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
            tracing::warn!("ended a connection from {}: {cause}", origin.address);
        }
        Err(cause) => tracing::debug!("lost a connection from {}: {cause}", origin.address),
        Ok(()) => {}
    }
    let Connection { stream, mut in_flight, .. } = connection;
    let _ = SockRef::from(&stream).set_linger(None);
    drop(stream);
    // Calls in flight run to their end, so that a client that retransmits them finds their replies
    // in the cache. The connection counts against `MAX_CONNECTIONS` meanwhile, which bounds the
    // number of such calls.
    while in_flight.join_next().await.is_some() {}
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

impl Connection {
    fn has_room(&self) -> bool {
        self.in_flight.len() < MAX_CALLS && self.in_flight_bytes < MAX_CALL_BYTES
    }

    async fn run(&mut self) -> io::Result<()> {
        self.stream.set_nodelay(true)?;
        // With a zero linger time, the connection is reset if this process dies. Linux then
        // reconnects at once, whereas after an orderly close it waits for up to 3 s.
        SockRef::from(&self.stream).set_linger(Some(Duration::ZERO))?;
        let mut is_open = true;
        loop {
            self.start_calls().await?;
            self.flush().await?;
            if is_open
                && self.in_flight.is_empty()
                && self.reader.buffer.is_empty()
                && let Some(bytes) = self.poller.poll(&*SockRef::from(&self.stream))?
            {
                is_open = !bytes.is_empty();
                self.reader.buffer.extend_from_slice(bytes);
                continue;
            }
            let may_read = is_open && self.has_room();
            tokio::select! {
                biased;
                Some(ended) = self.in_flight.join_next() => {
                    let (memory_cost, reply) = ended?;
                    self.in_flight_bytes -= memory_cost;
                    self.queue(reply)?;
                }
                read = self.stream.read_buf(&mut self.reader.buffer), if may_read => {
                    is_open = read? > 0;
                    self.poller.record_wakeup();
                }
                else => return Ok(()),
            }
        }
    }

    /// Starts the calls that have arrived, as far as the limits on calls in flight allow.
    async fn start_calls(&mut self) -> io::Result<()> {
        while self.has_room() {
            let record = match self.reader.next() {
                Ok(Some(record)) => record,
                Ok(None) => break,
                Err(oversized) => return Err(self.reject(oversized).await),
            };
            let ConnectionContext { server, origin, runtime, .. } = &self.context;
            let mut call = Box::pin(rpc::serve_record(server.clone(), *origin, record.clone()));
            // The shared threads read, checksum and store a large transfer, while this one receives
            // and sends the others.
            let outcome = if rpc::is_large_transfer(&record) {
                Poll::Pending
            } else {
                let _runtime = runtime.enter();
                call.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            };
            match outcome {
                Poll::Ready(reply) => self.queue(reply)?,
                Poll::Pending => {
                    let memory_cost = rpc::memory_cost(&record);
                    self.in_flight_bytes += memory_cost;
                    self.in_flight.spawn_on(async move { (memory_cost, call.await) }, runtime);
                }
            }
            if self.writer.len >= FLUSH_THRESHOLD {
                self.flush().await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        if self.writer.len == 0 {
            return Ok(());
        }
        // Once the listener is gone, a call may have failed on a closed store. Its reply is
        // withheld, so that the client retransmits the call.
        if self.context.listener.is_closed() {
            std::future::pending::<()>().await;
        }
        let len = self.writer.len;
        let began = Instant::now();
        self.writer.flush(&mut self.stream).await?;
        self.poller.record_send(len, began);
        self.writer.old_states.clear();
        Ok(())
    }

    /// Queues a reply. `None` means that the record was not a call, which ends the connection.
    fn queue(&mut self, reply: Option<Reply>) -> io::Result<()> {
        self.writer.push(reply.ok_or_else(|| invalid("it sent something that is no RPC call"))?);
        Ok(())
    }

    /// Rejects an oversized call, shuts the connection down, and returns the error to log.
    async fn reject(&mut self, Oversized(xid): Oversized) -> io::Error {
        if let Some(xid) = xid {
            self.writer.push(rpc::rejected(xid, Rejection::Arguments));
        }
        // Closing with bytes unread would reset the connection, and could lose the reply.
        let shutdown = async {
            self.writer.flush(&mut self.stream).await?;
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        let _ = tokio::time::timeout(Duration::from_secs(1), shutdown).await;
        invalid(format!("it sent a call of more than {MAX_RECORD} bytes"))
    }
}
