//! Sources that change or stall under a client.

use std::fs;

use sandfs_sources::FolderSource;

use crate::{
    client::*,
    fixture::{Fixture, GatedSource, eventually},
};

#[test]
fn a_host_file_that_changes_during_a_read_is_never_cut_or_mixed() {
    let fixture = Fixture::new();
    let dir = tempfile::tempdir().unwrap();
    let host = dir.path().join("file");
    fs::write(&host, "old old").unwrap();
    fixture.export(900, "host", FolderSource::open(dir.path()).unwrap());
    let mut client = fixture.mount("/host");
    let file = client.find("file").unwrap();
    assert_eq!(client.read(&file, 0, 4).unwrap(), b"old ");

    fs::write(&host, "new new new").unwrap();
    assert_eq!(
        [client.read(&file, 4, 4), client.read(&file, 0, 7)].map(Result::err),
        [Some(NFS3ERR_IO); 2]
    );
    // What a client does when it opens the file again.
    assert_eq!(client.attr(&file).unwrap().size, 11);
    assert_eq!(client.read(&file, 4, 4).unwrap(), b"new ");

    fs::write(&host, "whole").unwrap();
    let done = client.request(READ3args { file, offset: 0, count: 4096 }).unwrap();
    assert_eq!((&done.data[..], done.file_attributes.unwrap().size), (&b"whole"[..], 5));
}

#[test]
fn a_slow_source_stalls_only_its_own_readers() {
    let fixture = Fixture::new();
    let gate = GatedSource::new();
    fixture.export(900, "gated", gate.clone());
    let mut client = fixture.mount("/gated");
    let file = client.find("slow").unwrap();
    let slow = client.encode(&READ3args { file: file.clone(), offset: 0, count: 3 });
    client.send(&slow);
    eventually(|| gate.waiting() == 1);

    // On the same connection, in the same workspace, and even on the same file.
    let new = client.create(client.in_root("new")).unwrap();
    client.write(&new, 0, b"fast").unwrap();
    assert_eq!(client.read(&new, 0, 9).unwrap(), b"fast");
    assert_eq!(client.attr(&file).unwrap().size, GatedSource::SIZE as u64);

    gate.open();
    let reply = client.receive().unwrap();
    assert_eq!(reply[..4], slow[..4]);
    assert_eq!(decode::<READ3args>(result(&reply)).unwrap().data[..], [7; 3]);
}
