//! Clients that ask for more than the limits allow do not make the daemon grow.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use nfs3_client::nfs3_types::nfs3::nfs_fh3;

use crate::support::TestEnv;

const LOOKUP: u32 = 3;
const READ: u32 = 6;
const WRITE: u32 = 7;

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

/// Encodes an NFS call about `node` as one record.
fn call(procedure: u32, node: &nfs_fh3, rest: &[u32]) -> Vec<u8> {
    let head = bytes(&[1, 0, 2, 100_003, 3, procedure, 0, 0, 0, 0, node.data.len() as u32]);
    let call = [&head, &node.data[..], &bytes(rest)].concat();
    [bytes(&[1 << 31 | call.len() as u32]), call].concat()
}

/// Reads and discards one reply, and returns its length.
fn skip_reply(stream: &mut TcpStream) -> u64 {
    let mut mark = [0; 4];
    stream.read_exact(&mut mark).unwrap();
    let len = u32::from_be_bytes(mark) ^ 1 << 31;
    std::io::copy(&mut stream.take(len.into()), &mut std::io::sink()).unwrap()
}

/// Runs `client` against a share, and returns how much the daemon grew. `client` gets a function
/// that connects, and the handle of a 1 MiB file.
fn growth_in_mib(client: impl FnOnce(&dyn Fn() -> TcpStream, nfs_fh3)) -> u64 {
    let env = TestEnv::with_project();
    let file = env.remote("./project").write("big", vec![1; 1 << 20]).unwrap();
    let port = env.client().greeting().port;
    let before = env.server_status("VmHWM");
    client(&|| TcpStream::connect(("127.0.0.1", port)).unwrap(), file);
    assert_eq!(env.remote("project").read("README.md").unwrap(), "readme\n");
    env.server_status("VmHWM").saturating_sub(before) >> 10
}

#[test]
fn lengths_that_are_only_claimed_cost_nothing() {
    let growth = growth_in_mib(|connect, file| {
        for _ in 0..100 {
            let mut stream = connect();
            let lookup = call(LOOKUP, &file, &[1 << 30]);
            let write = call(WRITE, &file, &[0, 0, 1 << 30, 2, 1 << 30]);
            stream.write_all(&[lookup, write, bytes(&[!0, 1])].concat()).unwrap();
            assert_eq!([(); 3].map(|()| skip_reply(&mut stream)), [24; 3]);
        }
    });
    assert!(growth < 16, "{growth} MiB");
}

#[test]
fn replies_that_a_client_is_slow_to_take_do_not_pile_up() {
    let growth = growth_in_mib(|connect, file| {
        let mut stream = connect();
        stream.write_all(&call(READ, &file, &[0, 0, 1 << 20]).repeat(500)).unwrap();
        assert!((0..500).all(|_| skip_reply(&mut stream) > 1 << 20));
    });
    assert!(growth < 100, "{growth} MiB");
}
