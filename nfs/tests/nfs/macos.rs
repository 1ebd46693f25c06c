//! What differs for the client of macOS, which mounts with a ticket and sends no machine name.

use sandfs_core::Globs;

use crate::{client::*, fixture::Fixture};

fn mount_as_macos(fixture: &Fixture) -> Client {
    fixture.mount(&format!("/w~{}", fixture.server.issue_ticket(fixture.workspace.id()).unwrap()))
}

#[test]
fn an_apple_double_file_is_listed_only_once_its_file_is_gone() {
    let fixture = Fixture::new();
    let mut macos = mount_as_macos(&fixture);
    let root = macos.root.clone();
    for name in ["._base", "._dir", "._.", "._alone", "._", "other"] {
        macos.create(macos.in_root(name)).unwrap();
    }
    macos.mkdir(macos.in_root("._other")).unwrap();
    assert_eq!(macos.names(&root), "._ ._alone ._other base dir other");
    assert!(macos.find("._base").is_ok());

    macos.request(REMOVE3args { object: macos.in_root("base") }).unwrap();
    assert_eq!(macos.names(&root), "._ ._alone ._base ._other dir other");
}

#[test]
fn other_clients_get_every_name() {
    let fixture = Fixture::new();
    let mut plain = fixture.mount("/w");
    plain.create(plain.in_root("._base")).unwrap();
    assert_eq!(plain.names(&plain.root.clone()), "._base base dir");

    let path = format!("/w~{}", fixture.server.issue_ticket(fixture.workspace.id()).unwrap());
    let mut call = plain.encode_to([mount::PROGRAM, 3, 1], &Opaque::borrowed(path.as_bytes()));
    // Lengthens the credentials by a machine name of four bytes.
    call.splice(28..40, bytes(&[24, 0, 4, u32::from_be_bytes(*b"host")]));
    let mount::mountres3::Ok(named) = unpack(result(&plain.exchange(&call))) else { panic!() };
    assert_eq!(plain.names(&nfs_fh3 { data: named.fhandle.0 }), "._base base dir");
}

#[test]
fn a_listing_goes_on_past_pages_of_apple_double_files() {
    let fixture = Fixture::new();
    let mut macos = mount_as_macos(&fixture);
    let dir = macos.mkdir(macos.in_root("many")).unwrap();
    let names = Vec::from_iter((10..60).map(|number| number.to_string()));
    for half in names.chunks(25) {
        for prefix in ["", "._"] {
            for name in half {
                macos.create(at(&dir, &format!("{prefix}{name}"))).unwrap();
            }
        }
    }
    let mut listed = Vec::new();
    let mut cookie = 2;
    loop {
        let (entries, is_end) = macos.page(&dir, cookie, 200).unwrap();
        listed.extend(entries.iter().map(|(name, _)| name.clone()));
        if is_end {
            break;
        }
        cookie = entries.last().expect("a page before the end has an entry").1;
    }
    assert_eq!(listed, names);
}

#[test]
fn a_new_policy_moves_the_mtime_of_directories_alone() {
    let fixture = Fixture::new();
    let mut clients = [mount_as_macos(&fixture), fixture.mount("/w")];
    let mtimes = |client: &mut Client| {
        ["dir", "base"].map(|path| {
            let node = client.find(path).unwrap();
            client.attr(&node).unwrap().mtime
        })
    };
    let before = clients.each_mut().map(mtimes);
    let hidden = Globs { hide: vec!["inner".into()], ..Globs::default() };
    fixture.runtime.block_on(fixture.workspace.set_policy(hidden)).unwrap();
    let [macos, other] = clients.each_mut().map(mtimes);
    assert_ne!(macos[0], before[0][0]);
    assert_eq!(macos[1], before[0][1]);
    assert_eq!(other, before[1]);

    // A time that a program sets afterwards holds, also one from before the policy.
    let [client, _] = &mut clients;
    let dir = client.find("dir").unwrap();
    let old = nfstime3 { seconds: 5, nseconds: 0 };
    let mtime = set_mtime::SET_TO_CLIENT_TIME(old);
    let change = client.set(&dir, sattr3 { mtime, ..sattr3::default() }).unwrap();
    assert_eq!(change.before.unwrap().mtime, macos[0]);
    assert_eq!(mtimes(client)[0], old);
}
