//! A client sends a call again when its reply is lost. The call must not run twice.

use sandfs_nfs::MAX_IO;
use sandfs_sources::MemorySource;

use crate::{client::*, fixture::Fixture};

#[test]
fn a_repeat_gets_the_first_reply_on_the_same_or_a_new_connection() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let mut calls = client.one_of_each();
    calls.retain(|call| is_change(call));
    let replies: Vec<_> = calls.iter().map(|call| client.exchange(call)).collect();
    let changes = fixture.changes();
    for mut client in [client, fixture.connect()] {
        assert_eq!(calls.iter().map(|call| client.exchange(call)).collect::<Vec<_>>(), replies);
    }
    assert_eq!(fixture.changes(), changes);
}

#[test]
fn a_repeat_after_a_kill_succeeds_and_changes_nothing() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    for call in client.one_of_each().iter().filter(|call| is_change(call)) {
        assert_eq!(client.status(call), NFS3_OK);
        let next = fixture.after_kill();
        assert_eq!(next.connect().status(call), NFS3_OK, "procedure {}", number(call));
        assert_eq!(next.changes(), fixture.changes());
    }
}

#[test]
fn a_late_repeat_does_not_undo_what_came_after_it() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let remove = client.encode(&REMOVE3args { object: client.in_root("base") });
    client.exchange(&remove);
    let file = client.create(client.in_root("base")).unwrap();
    let new_attributes = sattr3 { size: Nfs3Option::Some(0), ..sattr3::default() };
    let object = file.clone();
    let guard = Nfs3Option::None;
    let empty = client.encode(&SETATTR3args { object, new_attributes, guard });
    client.exchange(&empty);
    client.write(&file, 0, b"kept").unwrap();
    for fixture in [&fixture, &fixture.after_kill()] {
        let mut client = fixture.connect();
        assert_eq!([client.status(&remove), client.status(&empty)], [NFS3_OK; 2]);
        assert_eq!(client.read(&file, 0, 9).unwrap(), b"kept");
    }
}

#[test]
fn another_call_with_the_same_transaction_id_is_carried_out() {
    let fixture = Fixture::new();
    fixture.export(900, "other", MemorySource::new([("file", "")]).unwrap());
    let mut client = fixture.mount("/other");
    let file = client.find("file").unwrap();
    let mut content = vec![0; MAX_IO as usize];
    for changed in [0, 5000, content.len() - 1] {
        content[changed] = 1;
        let mut call = client.encode(&write(&file, 0, &content, stable_how::FILE_SYNC));
        call[..4].fill(0);
        assert_eq!(client.status(&call), NFS3_OK);
        assert!(client.read(&file, 0, MAX_IO).unwrap() == content, "byte {changed}");
    }
}
