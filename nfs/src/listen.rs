//! Accepts connections, and decides who gets in.

use std::{io, net::SocketAddr, sync::Arc, thread, time::Duration};

use bytes::Bytes;
use tokio::{
    net::{TcpListener, TcpStream, UdpSocket},
    runtime::{Builder, Handle},
    sync::{Semaphore, mpsc},
    task::JoinSet,
};

use crate::{
    Server,
    connection::{self, Post},
    rpc::{self, Origin},
    vigil::Vigil,
};

/// The most connections to one listener. Further ones are closed at once.
pub const MAX_CONNECTIONS: usize = 512;
/// So many of them have a thread of their own, and the rest share the runtime's.
const MAX_THREADS: usize = 16;

/// Whom a listener is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Sockets of this machine that belong to the server's owner or to root. Elsewhere than on
    /// Linux, none.
    Loopback,
    /// Anyone, to all shares. For a listener that nobody but the owner can reach.
    Trusted,
    /// Anyone, but only to shares that were mounted with a ticket.
    Tickets,
    /// Anyone, and only to ask for the port of NFS and MOUNT.
    Portmap {
        /// The answer.
        port: u16,
    },
}

impl Admission {
    /// For this machine's own clients. Only Linux tells whose a socket is.
    pub const LOCAL: Self = if cfg!(target_os = "linux") { Self::Loopback } else { Self::Tickets };
}

#[cfg(target_os = "linux")]
use crate::peer::user;

#[cfg(not(target_os = "linux"))]
fn user(_peer: SocketAddr, _local: SocketAddr) -> Option<u32> {
    None
}

/// Serves a connection on a new thread, which no other thread has to wake and no other work delays.
fn serve_apart(post: Post, stream: TcpStream) -> io::Result<()> {
    let (stream, listener, peer) = (stream.into_std()?, post.listener.clone(), post.origin.address);
    let vigil = Vigil::new(thread::available_parallelism().is_ok_and(|count| count.get() > 1));
    let work = async move {
        tokio::select! {
            () = connection::serve(post, TcpStream::from_std(stream)?, vigil) => {}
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
    pub async fn serve(self: Arc<Self>, listener: TcpListener, door: Admission) {
        let (places, mut connections) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), JoinSet::new());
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
            let Ok(place) = places.clone().try_acquire_owned() else {
                tracing::warn!("refused {peer}: there are {MAX_CONNECTIONS} connections already");
                continue;
            };
            let (server, thread) = (self.clone(), threads.clone().try_acquire_owned());
            connections.spawn(async move {
                if door != Admission::Loopback || server.admits(&stream, peer).await {
                    let door = if door == Admission::Trusted { Admission::Loopback } else { door };
                    let (origin, (listener, mut ended)) =
                        (Origin { door, address: peer.ip() }, mpsc::channel(1));
                    let post = Post { server, origin, runtime: Handle::current(), listener };
                    if thread.is_err() {
                        connection::serve(post, stream, Vigil::new(false)).await;
                    } else if let Err(cause) = serve_apart(post, stream) {
                        tracing::warn!("cannot serve {peer}: {cause}");
                    }
                    ended.recv().await;
                }
                drop((place, thread));
            });
        }
    }

    async fn admits(&self, stream: &TcpStream, peer: SocketAddr) -> bool {
        let Ok(local) = stream.local_addr() else { return false };
        match tokio::task::spawn_blocking(move || user(peer, local)).await {
            Ok(Some(uid)) if uid == 0 || uid == self.owner.uid => return true,
            Ok(Some(uid)) => tracing::warn!("refused {peer}: its socket belongs to user {uid}"),
            _ => tracing::debug!("refused {peer}: its socket is gone"),
        }
        false
    }

    /// Answers portmap's datagrams with `port`, until the future is dropped.
    pub async fn serve_portmap(self: Arc<Self>, socket: UdpSocket, port: u16) {
        let mut buffer = [0; 1024];
        loop {
            let Ok((len, peer)) = socket.recv_from(&mut buffer).await else { continue };
            let origin = Origin { door: Admission::Portmap { port }, address: peer.ip() };
            let call = Bytes::copy_from_slice(&buffer[..len]);
            if let Some(reply) = rpc::answer(self.clone(), origin, call).await {
                let _ = socket.send_to(&reply.head, peer).await;
            }
        }
    }
}
