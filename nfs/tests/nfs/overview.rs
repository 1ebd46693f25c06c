//! The share `/`, in which each exported workspace is a folder.

use std::collections::HashSet;

use sandfs_nfs::{OVERVIEW, ShareOptions};
use sandfs_sources::MemorySource;

use crate::{
    client::*,
    fixture::{Fixture, owner},
};

fn export(fixture: &Fixture, id: u64) {
    let source = MemorySource::new([("base", "base"), ("dir/inner", "inner")]).unwrap();
    fixture.export(id, &format!("w{id}"), source);
}

#[test]
fn it_follows_exports_and_moves_its_times() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/");
    let top = client.root.clone();
    let mut times = vec![client.attr(&top).unwrap().mtime];
    export(&fixture, 900);
    times.push(client.attr(&top).unwrap().mtime);
    assert_eq!(client.names(&top), "w w900");
    let file = client.find("w900/base").unwrap();

    fixture.server.unexport(900);
    times.push(client.attr(&top).unwrap().mtime);
    assert!(times[0] != times[1] && times[1] != times[2]);
    assert_eq!((client.names(&top), client.find("w900")), ("w".into(), Err(NFS3ERR_NOENT)));
    export(&fixture, 900);
    assert_eq!(client.attr(&file).err(), Some(NFS3ERR_STALE));
}

#[test]
fn it_lists_many_workspaces_in_small_pages() {
    let fixture = Fixture::new();
    (900..950).for_each(|id| export(&fixture, id));
    let mut client = fixture.mount("/");
    let top = client.root.clone();
    let mut names = Vec::new();
    let mut cookie = 0;
    while let [(name, next), ..] = &client.page(&top, cookie, 150).unwrap().0[..] {
        names.push(name.clone());
        cookie = *next;
    }
    assert_eq!((names.len(), names.iter().collect::<HashSet<_>>().len()), (53, 53));
}

#[test]
fn all_nodes_have_one_fsid_and_file_ids_of_their_own() {
    let fixture = Fixture::new();
    let ids = [900, 901, 900 + (1 << 20)];
    ids.into_iter().for_each(|id| export(&fixture, id));
    let mut client = fixture.mount("/");
    let top = client.attr(&client.root.clone()).unwrap();
    let mut file_ids = HashSet::from([top.fileid]);
    for path in ids.iter().flat_map(|id| ["", "base", "dir/inner"].map(|p| format!("w{id}/{p}"))) {
        let node = client.find(&path).unwrap();
        let attr = client.attr(&node).unwrap();
        assert!(attr.fsid == top.fsid && file_ids.insert(attr.fileid), "{path}");
    }
    let own = ["/w900", "/w901"]
        .map(|path| fixture.connect().attr(&fixture.mount(path).root).unwrap().fsid);
    assert_eq!(HashSet::from([own[0], own[1], top.fsid]).len(), 3);
}

#[test]
fn nothing_moves_or_links_between_workspaces_and_the_top_is_read_only() {
    let fixture = Fixture::new();
    export(&fixture, 900);
    let mut client = fixture.mount("/");
    let [a, b, file] = ["w", "w900", "w/base"].map(|path| client.find(path).unwrap());
    for to in [b, client.root.clone(), fixture.mount("/w").root] {
        let moved = client.request(RENAME3args { from: at(&a, "base"), to: at(&to, "x") }).err();
        let linked = client.request(LINK3args { file: file.clone(), link: at(&to, "x") }).err();
        assert_eq!([moved, linked], [Some(NFS3ERR_XDEV); 2]);
    }
    assert_eq!(client.mkdir(client.in_root("new")), Err(NFS3ERR_ROFS));
    assert_eq!(
        client.request(RMDIR3args { object: client.in_root("w") }).err(),
        Some(NFS3ERR_ROFS)
    );
    assert_eq!(client.find("w/dir/../../.."), Ok(client.root.clone()));
    client.write(&file, 0, b"c").unwrap();
    assert_eq!(fixture.changes(), ["/base"]);
}

#[test]
fn its_options_hold_for_every_folder_and_for_no_other_mount() {
    let fixture = Fixture::new();
    let options = ShareOptions { read_only: true, allow_other: true, ..ShareOptions::default() };
    fixture.server.export(OVERVIEW, "", options).unwrap();
    let mut all = fixture.mount("/");
    let mut one = fixture.mount("/w");
    let folder = all.find("w").unwrap();
    assert_eq!(all.create(at(&folder, "new")), Err(NFS3ERR_ROFS));
    one.create(one.in_root("new")).unwrap();
    (all.uid, one.uid) = (owner() + 1, owner() + 1);
    assert_eq!([all.find("w/base").err(), one.find("base").err()], [None, Some(NFS3ERR_ACCES)]);
}
