//! Accepts connections, and decides which clients are admitted.

use std::{io, net::SocketAddr, sync::Arc, thread, time::Duration};

use bytes::Bytes;
use sandfs_core::boxed;
use tokio::{
    net::{TcpListener, TcpStream, UdpSocket},
    runtime::{Builder, Handle},
    sync::{Semaphore, mpsc},
    task::JoinSet,
};

use crate::{
    Server,
    busy_poll::BusyPoller,
    connection::{self, ConnectionContext},
    rpc::{self, Origin},
};

/// The most connections to one listener. Further ones are closed at once.
pub const MAX_CONNECTIONS: usize = 512;
/// The most connections that get a thread of their own. The rest share the runtime's threads.
const MAX_THREADS: usize = 16;

/// Which clients a listener admits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Local sockets that belong to the server's owner or to root. On systems other than Linux this
    /// admits nobody.
    Loopback,
    /// Anyone, to all shares. For a listener that nobody but the owner can reach.
    Trusted,
    /// Anyone, but only to shares that were mounted with a ticket.
    Tickets,
    /// Anyone, and only to ask for the port of NFS and MOUNT.
    Portmap {
        /// The port to reply with.
        port: u16,
    },
}

impl Admission {
    /// The admission for this machine's own clients. Only Linux can tell who owns a socket, so
    /// other systems require a ticket.
    pub const LOCAL: Self = if cfg!(target_os = "linux") { Self::Loopback } else { Self::Tickets };
}

#[cfg(target_os = "linux")]
use crate::peer::socket_owner;

#[cfg(not(target_os = "linux"))]
fn socket_owner(_peer: SocketAddr, _local: SocketAddr) -> Option<u32> {
    None
}

/// Serves a connection on a new thread. That thread needs no other thread to wake it, and no other
/// work delays it.
fn serve_on_thread(context: ConnectionContext, stream: TcpStream) -> io::Result<()> {
    let stream = stream.into_std()?;
    let listener = context.listener.clone();
    let peer = context.origin.address;
    let poller =
        BusyPoller::new(thread::available_parallelism().is_ok_and(|count| count.get() > 1));
    let work = async move {
        tokio::select! {
            () = connection::serve(context, TcpStream::from_std(stream)?, poller) => {}
            () = listener.closed() => {}
        }
        Ok(())
    };
    let run = move || {
        let runtime = Builder::new_current_thread().enable_all().build();
        if let Err(cause) = runtime.and_then(|runtime| runtime.block_on(work)) {
            tracing::warn!("cannot serve {peer}: {cause}");
        }
    };
    thread::Builder::new().name("sandfs-nfs".into()).spawn(run).map(drop)
}

impl Server {
    /// Serves a listener. Dropping the future closes it and its connections.
    #[boxed]
    pub async fn serve(self: Arc<Self>, listener: TcpListener, admission: Admission) {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let mut connections = JoinSet::new();
        let threads = Arc::new(Semaphore::new(MAX_THREADS));
        loop {
            let (stream, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            while connections.try_join_next().is_some() {}
            let Ok(slot) = slots.clone().try_acquire_owned() else {
                tracing::warn!("refused {peer}: there are {MAX_CONNECTIONS} connections already");
                continue;
            };
            let server = self.clone();
            let thread = threads.clone().try_acquire_owned();
            connections.spawn(async move {
                if admission != Admission::Loopback || server.admits(&stream, peer).await {
                    // From here on, a trusted client counts as an admitted local one.
                    let admission = if admission == Admission::Trusted {
                        Admission::Loopback
                    } else {
                        admission
                    };
                    let origin = Origin { admission, address: peer.ip() };
                    let (listener, mut ended) = mpsc::channel(1);
                    let context =
                        ConnectionContext { server, origin, runtime: Handle::current(), listener };
                    if thread.is_err() {
                        connection::serve(context, stream, BusyPoller::new(false)).await;
                    } else if let Err(cause) = serve_on_thread(context, stream) {
                        tracing::warn!("cannot serve {peer}: {cause}");
                    }
                    // This returns when the connection has dropped its senders, on any thread.
                    ended.recv().await;
                }
                drop((slot, thread));
            });
        }
    }

    /// Returns whether the peer's socket belongs to root or to the server's owner.
    async fn admits(&self, stream: &TcpStream, peer: SocketAddr) -> bool {
        let Ok(local) = stream.local_addr() else { return false };
        match tokio::task::spawn_blocking(move || socket_owner(peer, local)).await {
            Ok(Some(uid)) if uid == 0 || uid == self.owner.uid => return true,
            Ok(Some(uid)) => tracing::warn!("refused {peer}: its socket belongs to user {uid}"),
            _ => tracing::debug!("refused {peer}: its socket is gone"),
        }
        false
    }

    /// Serves portmap over UDP, replying with `port`, until the future is dropped.
    #[boxed]
    pub async fn serve_portmap(self: Arc<Self>, socket: UdpSocket, port: u16) {
        let mut buffer = [0; 1024];
        loop {
            let Ok((len, peer)) = socket.recv_from(&mut buffer).await else { continue };
            let origin = Origin { admission: Admission::Portmap { port }, address: peer.ip() };
            let call = Bytes::copy_from_slice(&buffer[..len]);
            if let Some(reply) = rpc::serve_record(self.clone(), origin, call).await {
                let _ = socket.send_to(&reply.head, peer).await;
            }
        }
    }
}
