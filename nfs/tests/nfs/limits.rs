//! Checks that each documented limit can be reached and cannot be exceeded.

use std::io::Write;

use sandfs_core::MAX_DEPTH;
use sandfs_nfs::{MAX_CALL_BYTES, MAX_CALLS, MAX_CONNECTIONS, MAX_IO, MAX_RECORD};

use crate::{
    client::*,
    fixture::{Fixture, GatedSource, eventually},
};

const GARBAGE_ARGS: u32 = 4;

/// Returns a fixture that also exports a [`GatedSource`], and the handle of that source's file.
fn gated() -> (Fixture, GatedSource, nfs_fh3) {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};
        let mut files = getrlimit(Resource::Nofile);
        files.current = files.maximum.or(Some(10_240));
        setrlimit(Resource::Nofile, files).unwrap();
    }
    let fixture = Fixture::new();
    let gate = GatedSource::new();
    fixture.export(900, "gated", gate.clone());
    let file = fixture.mount("/gated").find("slow").unwrap();
    (fixture, gate, file)
}

/// Connects until the server has room, which it has once it notices that an earlier connection
/// ended.
fn admitted(fixture: &Fixture) -> Client {
    let mut client = None;
    eventually(|| client.insert(fixture.connect()).is_served());
    client.unwrap()
}

#[test]
fn a_record_of_the_largest_size_is_served_whole_or_in_fragments() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let file = client.find("base").unwrap();
    let content = vec![1; MAX_IO as usize];
    let mut call = client.encode(&write(&file, 0, &content, stable_how::FILE_SYNC));
    call.resize(MAX_RECORD, 0);
    let (first, last) = call.split_at(MAX_RECORD / 2);
    client.stream.write_all(&[&bytes(&[first.len() as u32]), first].concat()).unwrap();
    client.send(last);
    assert_eq!(client.receive().unwrap(), client.exchange(&call));
    assert!(client.read(&file, 0, MAX_IO).unwrap() == content);
}

#[test]
fn a_longer_record_is_refused_before_it_has_arrived() {
    let fixture = Fixture::new();
    let xid = 77;
    let in_pieces = [bytes(&[MAX_RECORD as u32, xid]), vec![0; MAX_RECORD - 4], bytes(&[1])];
    for start in [bytes(&[MAX_RECORD as u32 + 1, xid]), bytes(&[!0, xid]), in_pieces.concat()] {
        let mut client = fixture.connect();
        client.stream.write_all(&start).unwrap();
        let refusal = [&[xid][..], &ACCEPTED, &[GARBAGE_ARGS]].concat();
        assert_eq!([client.receive(), client.receive()], [Some(bytes(&refusal)), None]);
    }
    assert!(fixture.connect().is_served());
}

#[test]
fn a_connection_past_the_limit_is_closed_until_another_ends() {
    let (fixture, ..) = gated();
    let mut clients: Vec<_> = (0..MAX_CONNECTIONS).map(|_| admitted(&fixture)).collect();
    assert!(!fixture.connect().is_served() && clients.iter_mut().all(Client::is_served));
    clients.pop();
    admitted(&fixture);
}

/// Otherwise a client could pile up calls without end, by connecting again and again.
#[test]
fn a_lost_connection_counts_until_its_calls_have_ended() {
    let (fixture, gate, file) = gated();
    for offset in 0..MAX_CONNECTIONS as u64 {
        let mut client = admitted(&fixture);
        client.send(&client.encode(&READ3args { file: file.clone(), offset, count: 1 }));
        client.send(b"no call");
        assert_eq!(client.receive(), None);
    }
    assert!(!fixture.connect().is_served());
    assert_eq!(gate.open(), MAX_CONNECTIONS);
    admitted(&fixture);
}

#[test]
fn calls_past_the_limits_in_flight_wait_their_turn() {
    for (count, limit) in [(1, MAX_CALLS), (MAX_IO, MAX_CALL_BYTES / MAX_IO as usize)] {
        let (fixture, gate, file) = gated();
        let mut client = fixture.connect();
        let total = limit + 50;
        for offset in 0..total as u64 {
            client.send(&client.encode(&READ3args { file: file.clone(), offset, count }));
        }
        eventually(|| gate.waiting() >= limit);
        assert!((0..100).all(|_| fixture.connect().is_served()));
        assert_eq!(gate.open(), limit);
        for _ in 0..total {
            assert_eq!(
                decode::<READ3args>(result(&client.receive().unwrap())).unwrap().count,
                count
            );
        }
    }
}

#[test]
fn directories_nest_to_the_stated_depth() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let mut dir = client.root.clone();
    for _ in 0..MAX_DEPTH {
        dir = client.mkdir(at(&dir, "d")).unwrap();
    }
    assert_eq!(client.mkdir(at(&dir, "d")), Err(NFS3ERR_NAMETOOLONG));
    assert_eq!(fixture.changes(), ["/d".repeat(MAX_DEPTH)]);
}

/// A rename costs O(1), so it cannot know how deep the tree that it moves is.
#[test]
#[cfg_attr(windows, ignore = "takes minutes under Wine")]
fn a_tree_that_renames_have_made_deeper_still_works() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    client.mkdir(client.in_root("0")).unwrap();
    for level in 1..10 * MAX_DEPTH {
        let dir = client.mkdir(client.in_root(&level.to_string())).unwrap();
        let from = client.in_root(&(level - 1).to_string());
        client.request(RENAME3args { from, to: at(&dir, "d") }).unwrap();
    }
    assert_eq!(fixture.after_kill().changes().len(), 1);
}
