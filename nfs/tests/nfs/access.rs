//! Access control: which clients are admitted, what they may do, and what an untrusted one learns.

use std::{net::UdpSocket, time::Duration};

use sandfs_nfs::{Admission, ShareOptions};
use sandfs_sources::MemorySource;

use crate::{
    client::*,
    fixture::{Fixture, owner},
};

fn exports(client: &mut Client) -> Vec<String> {
    let reply = client.exchange(&client.encode_to([mount::PROGRAM, 3, 5], &Void));
    let all = unpack::<mount::exports>(result(&reply)).0;
    all.iter().map(|export| String::from_utf8(export.ex_dir.0.to_vec()).unwrap()).collect()
}

#[test]
fn mount_finds_a_share_or_a_folder_of_one() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    assert_eq!(client.mnt("//w/dir/"), client.find("dir"));
    assert_eq!(client.mnt("/w/base"), Err(NFS3ERR_NOTDIR));
    for path in ["/none", "/w/none", "/w/..", "/..", "/w/dir/../.."] {
        assert_eq!(client.mnt(path), Err(NFS3ERR_NOENT), "{path}");
    }
    assert_eq!(exports(&mut client), ["/w"]);
    let path = Opaque::borrowed(b"/w");
    for (procedure, expected) in [(0, &[][..]), (2, &[0; 4]), (3, &[]), (4, &[])] {
        let reply = client.exchange(&client.encode_to([mount::PROGRAM, 3, procedure], &path));
        assert_eq!(result(&reply), expected);
    }
}

#[test]
fn no_name_leads_out_of_the_share() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    assert_eq!(client.find("dir/../../../."), Ok(client.root.clone()));
    for name in ["", "dir/inner", "../x", "a\0b"] {
        let found = client.request(LOOKUP3args { what: client.in_root(name) }).err();
        assert_eq!([found, client.create(client.in_root(name)).err()], [Some(NFS3ERR_INVAL); 2]);
    }
    for name in [".", ".."] {
        assert_eq!(client.mkdir(client.in_root(name)), Err(NFS3ERR_EXIST));
        assert!(client.request(RMDIR3args { object: client.in_root(name) }).is_err());
        assert!(
            client
                .request(RENAME3args { from: client.in_root("dir"), to: client.in_root(name) })
                .is_err()
        );
    }
    assert_eq!(client.create(client.in_root(&"n".repeat(256))), Err(NFS3ERR_NAMETOOLONG));
    assert!(fixture.changes().is_empty());
}

#[test]
fn a_handle_with_any_bit_changed_is_refused() {
    let fixture = Fixture::new();
    fixture.export(fixture.workspace.id() ^ 4, "other", MemorySource::new([("file", "")]).unwrap());
    let mut client = fixture.mount("/w");
    let real = client.find("base").unwrap().data.into_owned();
    assert!(real.len() <= NFS3_FHSIZE);
    let mut status = |data| client.attr(&nfs_fh3 { data: Opaque::owned(data) }).err();
    for bit in 0..real.len() * 8 {
        let mut forged = real.clone();
        forged[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(status(forged), Some(NFS3ERR_STALE), "bit {bit}");
    }
    for wrong in [Vec::new(), real[..real.len() - 1].to_vec(), [&real[..], &[0]].concat()] {
        assert_eq!(status(wrong), Some(NFS3ERR_BADHANDLE));
    }
}

#[test]
fn every_procedure_finds_a_handle_stale_after_unexport() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let calls = client.one_of_each();
    fixture.server.unexport(fixture.workspace.id());
    fixture.server.export(fixture.workspace.id(), "w", ShareOptions::default()).unwrap();
    assert!(calls.iter().all(|call| client.status(call) == NFS3ERR_STALE));
}

#[test]
fn another_user_sees_a_mount_as_a_folder_that_is_closed_to_them() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let calls = client.one_of_each();
    client.uid = owner() + 1;
    assert_eq!(client.mnt("/w"), Err(NFS3ERR_ACCES));
    assert!(exports(&mut client).is_empty());
    for mut call in calls {
        call[40..48].copy_from_slice(&bytes(&[client.uid; 2]));
        let expected = if matches!(number(&call), 1 | 18..=20) { NFS3_OK } else { NFS3ERR_ACCES };
        assert_eq!(client.status(&call), expected, "procedure {}", number(&call));
    }
}

#[test]
fn the_owner_uses_a_file_whatever_its_mode_and_others_as_it_allows() {
    let fixture = Fixture::with(ShareOptions { allow_other: true, ..ShareOptions::default() });
    let mut own = fixture.mount("/w");
    let mut other = fixture.connect();
    other.uid = owner() + 1;
    let file = own.find("base").unwrap();
    for (bits, may_read, may_write) in
        [(0, false, false), (0o001, true, false), (0o004, true, false), (0o002, false, true)]
    {
        own.set(&file, mode(bits)).unwrap();
        assert_eq!(
            own.request(ACCESS3args { object: file.clone(), access: 0x3f }).unwrap().access,
            0
        );
        own.set(&file, sattr3 { size: Nfs3Option::Some(0), ..sattr3::default() }).unwrap();
        own.write(&file, 0, b"own").unwrap();
        assert_eq!(own.read(&file, 0, 9).unwrap(), b"own");
        let allowed = (other.read(&file, 0, 9).is_ok(), other.write(&file, 0, b"x").is_ok());
        assert_eq!(allowed, (may_read, may_write), "mode {bits:o}");
    }
    assert_eq!(other.set(&file, mode(0o777)).err(), Some(NFS3ERR_PERM));
}

/// Linux checks this itself, so no test in a mount would notice if the server did not.
#[test]
fn in_a_sticky_directory_another_user_takes_only_their_own() {
    let fixture = Fixture::with(ShareOptions { allow_other: true, ..ShareOptions::default() });
    let mut client = fixture.mount("/w");
    client.set(&client.root.clone(), mode(0o1777)).unwrap();
    client.uid = owner() + 1;
    client.create(client.in_root("own")).unwrap();
    assert_eq!(
        client.request(REMOVE3args { object: client.in_root("base") }).err(),
        Some(NFS3ERR_PERM)
    );
    for (from, to) in [("base", "taken"), ("own", "base")] {
        let args = RENAME3args { from: client.in_root(from), to: client.in_root(to) };
        assert_eq!(client.request(args).err(), Some(NFS3ERR_PERM));
    }
    client.request(REMOVE3args { object: client.in_root("own") }).unwrap();
}

#[test]
fn a_read_only_share_refuses_every_change() {
    let fixture = Fixture::with(ShareOptions { read_only: true, ..ShareOptions::default() });
    for path in ["/w", "/"] {
        let mut client = fixture.mount(path);
        client.root = client.find(if path == "/" { "w" } else { "" }).unwrap();
        for call in client.one_of_each() {
            assert_eq!(client.status(&call) == NFS3ERR_ROFS, is_change(&call));
        }
        let access = client.request(ACCESS3args { object: client.root.clone(), access: 0x3f });
        assert_eq!(access.unwrap().access, ACCESS3_READ | ACCESS3_LOOKUP);
    }
    assert!(fixture.changes().is_empty());
}

#[test]
fn a_ticket_works_once_and_revoking_it_ends_only_its_own_handles() {
    let fixture = Fixture::with(ShareOptions { ticket: true, ..ShareOptions::default() });
    let mut client = fixture.connect();
    let id = fixture.workspace.id();
    let tickets = [(); 2].map(|()| fixture.server.issue_ticket(id).unwrap());
    for path in ["/w", "/w~", &format!("/w~{}", "0".repeat(32)), &format!("/~{}", tickets[0])] {
        assert_eq!(client.mnt(path), Err(NFS3ERR_ACCES), "{path}");
    }
    assert!(exports(&mut client).is_empty());
    assert_eq!(fixture.mount("/").find("w"), Err(NFS3ERR_NOENT));

    let [first, second] =
        tickets.clone().map(|ticket| client.mnt(&format!("/w~{ticket}")).unwrap());
    let fixture = fixture.after_kill();
    let mut client = fixture.connect();
    assert_eq!(client.mnt(&format!("/w~{}", tickets[0])), Err(NFS3ERR_ACCES));
    assert!(fixture.server.revoke_ticket(id, &tickets[0]).unwrap());
    assert_eq!(
        [client.attr(&first).err(), client.attr(&second).err()],
        [Some(NFS3ERR_STALE), None]
    );
}

#[test]
fn a_listener_for_tickets_tells_a_stranger_nothing_and_takes_no_other_handle() {
    let fixture = Fixture::new();
    let mut stranger = Client::connect(fixture.listen(Admission::Tickets));
    assert_eq!(["/w", "/none", "/"].map(|path| stranger.mnt(path).err()), [Some(NFS3ERR_ACCES); 3]);
    assert!(exports(&mut stranger).is_empty());
    assert_eq!(stranger.attr(&fixture.mount("/w").root).err(), Some(NFS3ERR_STALE));
    let ticket = fixture.server.issue_ticket(fixture.workspace.id()).unwrap();
    stranger.root = stranger.mnt(&format!("/w~{ticket}")).unwrap();
    assert!(stranger.find("dir/inner").is_ok());
}

/// Mounts with a new ticket as `uid`, and returns the owner of a file that it makes.
fn owner_of_new_file(fixture: &Fixture, admission: Admission, uid: u32) -> Result<u32> {
    let mut client = Client::connect(fixture.listen(admission));
    client.uid = uid;
    let ticket = fixture.server.issue_ticket(fixture.workspace.id()).unwrap();
    client.root = client.mnt(&format!("/w~{ticket}"))?;
    let file = client.create(client.in_root(&ticket))?;
    client.write(&file, 0, b"text")?;
    Ok(client.attr(&file)?.uid)
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "there a client on loopback is the machine's own kernel")]
fn the_holder_of_a_ticket_counts_as_the_owner_unless_users_are_told_apart() {
    let fixture = Fixture::new();
    for uid in [owner() + 1, u32::MAX - 1] {
        assert_eq!(owner_of_new_file(&fixture, Admission::Tickets, uid), Ok(owner()));
    }
    assert_eq!(owner_of_new_file(&fixture, Admission::Tickets, 0), Ok(0));
    let shared = Fixture::with(ShareOptions { allow_other: true, ..ShareOptions::default() });
    assert_eq!(owner_of_new_file(&shared, Admission::Tickets, owner() + 1), Err(NFS3ERR_ACCES));
}

#[test]
#[cfg(unix)]
fn a_local_mount_with_a_ticket_stays_closed_to_other_users() {
    let fixture = Fixture::new();
    let mut client = Client::connect(fixture.listen(Admission::LOCAL));
    let ticket = fixture.server.issue_ticket(fixture.workspace.id()).unwrap();
    client.root = client.mnt(&format!("/w~{ticket}")).unwrap();
    client.uid = owner() + 1;
    assert_eq!(client.find("base"), Err(NFS3ERR_ACCES));
    if cfg!(target_os = "linux") {
        assert_eq!(owner_of_new_file(&fixture, Admission::LOCAL, u32::MAX - 1), Ok(owner()));
    }
}

#[test]
fn portmap_tells_the_port_over_tcp_and_udp_and_serves_nothing_else() {
    let fixture = Fixture::new();
    let mut client = Client::connect(fixture.listen(Admission::Portmap { port: 2049 }));
    let socket = fixture.runtime.block_on(tokio::net::UdpSocket::bind("127.0.0.1:0")).unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.connect(socket.local_addr().unwrap()).unwrap();
    udp.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    fixture.runtime.spawn(fixture.server.clone().serve_portmap(socket, 2049));
    udp.send(b"no call").unwrap();

    let tcp = 6;
    let lock_manager = 100_021;
    for (program, protocol, port) in [
        (PROGRAM, tcp, 2049),
        (mount::PROGRAM, tcp, 2049),
        (PROGRAM, 17, 0),
        (lock_manager, tcp, 0),
    ] {
        let head = client.encode_to([100_000, 2, 3], &Void);
        let call = [head, bytes(&[program, 3, protocol, 0])].concat();
        let mut datagram = [0; 99];
        udp.send(&call).unwrap();
        let len = udp.recv(&mut datagram).unwrap();
        let reply = client.exchange(&call);
        assert_eq!((&datagram[..len], words(result(&reply))), (&reply[..], vec![port]));
    }
    let reply = client.exchange(&client.encode_to([mount::PROGRAM, 3, 5], &Void));
    assert_eq!(words(&reply[20..]), [1]);
}
