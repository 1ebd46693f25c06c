//! Asks Linux which user owns the other end of a loopback connection.
//!
//! Only an established socket counts, because a closed one is reported as root's.

use std::{
    io,
    net::{SocketAddr, SocketAddrV4},
};

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const ESTABLISHED: u8 = 1;

/// Returns the owner of the socket at `peer` that is connected to `local`. This call blocks.
pub(crate) fn socket_owner(peer: SocketAddr, local: SocketAddr) -> Option<u32> {
    let (SocketAddr::V4(peer), SocketAddr::V4(local)) = (peer, local) else { return None };
    query_sock_diag(peer, local).ok().flatten().or_else(|| search_table(peer, local))
}

/// Looks the socket up with sock_diag(7), which not every kernel has.
fn query_sock_diag(peer: SocketAddrV4, local: SocketAddrV4) -> io::Result<Option<u32>> {
    const BY_FAMILY: u16 = 20;
    const REQUEST: u16 = 1;
    const HEADER: usize = 16;
    let mut id = [0; 36];
    id[..2].copy_from_slice(&peer.port().to_be_bytes());
    id[2..4].copy_from_slice(&local.port().to_be_bytes());
    id[4..8].copy_from_slice(&peer.ip().octets());
    id[20..24].copy_from_slice(&local.ip().octets());
    let request = [
        &72u32.to_ne_bytes()[..],
        &BY_FAMILY.to_ne_bytes(),
        &REQUEST.to_ne_bytes(),
        &[0; 8],
        // IPv4, TCP, no extensions; then the states, the addresses, any interface and no cookie.
        &[2, 6, 0, 0],
        &(1u32 << ESTABLISHED).to_ne_bytes(),
        &id,
        &[0; 4],
        &[0xff; 8],
    ];
    let family = AddressFamily::NETLINK;
    let protocol = Some(netlink::SOCK_DIAG);
    let socket = net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)?;
    net::send(&socket, &request.concat(), SendFlags::empty())?;
    let mut reply = [0; 1024];
    let (len, _) = net::recv(&socket, &mut reply, RecvFlags::DONTWAIT)?;
    let kind = &reply[4..6];
    let message = &reply[HEADER..];
    let is_found = len >= HEADER + 72 && kind == BY_FAMILY.to_ne_bytes();
    let uid = message[64..].first_chunk().copied().map(u32::from_ne_bytes);
    Ok(if is_found && message[1] == ESTABLISHED { uid } else { None })
}

/// Searches `/proc/net/tcp`, which lists every socket. It tries twice, because a read can skip a
/// row while other sockets open and close.
fn search_table(peer: SocketAddrV4, local: SocketAddrV4) -> Option<u32> {
    let text = |end: SocketAddrV4| {
        format!("{:08X}:{:04X}", u32::from_ne_bytes(end.ip().octets()), end.port())
    };
    let wanted = [text(peer), text(local), format!("{ESTABLISHED:02X}")];
    let owner = |row: &str| {
        let fields: Vec<&str> = row.split_whitespace().take(8).collect();
        if *fields.get(1..4)? == wanted { fields.get(7)?.parse().ok() } else { None }
    };
    (0..2).find_map(|_| std::fs::read_to_string("/proc/net/tcp").ok()?.lines().find_map(owner))
}

#[test]
fn an_open_socket_has_its_user_and_a_closed_one_has_none() {
    use std::net::{TcpListener, TcpStream};
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (_server, peer) = listener.accept().unwrap();
    let local = listener.local_addr().unwrap();
    let (SocketAddr::V4(peer4), SocketAddr::V4(local4)) = (peer, local) else { unreachable!() };
    let me = Some(rustix::process::geteuid().as_raw());
    assert_eq!((socket_owner(peer, local), search_table(peer4, local4)), (me, me));
    if let Ok(Some(uid)) = query_sock_diag(peer4, local4) {
        assert_eq!(Some(uid), me);
    }
    drop(client);
    assert_eq!(socket_owner(peer, local), None);
}
