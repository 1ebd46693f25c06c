//! Checks the reply of each procedure. pjdfstest checks the rules of POSIX through the kernel.

use sandfs_nfs::{MAX_IO, ShareOptions};

use crate::{
    client::*,
    disk::SPACE,
    fixture::{Fixture, owner},
};

fn later(a: nfstime3, b: nfstime3) -> bool {
    (a.seconds, a.nseconds) > (b.seconds, b.nseconds)
}

#[test]
fn all_22_procedures_reply() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    assert!(client.is_served());
    for (call, expected) in client.one_of_each().iter().zip(1..) {
        let status = if expected == READLINK3args::NUMBER { NFS3ERR_INVAL } else { NFS3_OK };
        assert_eq!((number(call), client.status(call)), (expected, status));
    }
    assert_eq!(fixture.changes(), ["/base", "/dir/moved", "/hard", "/soft"]);
}

#[test]
fn reads_end_where_the_file_does_and_holes_are_zeros() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let file = client.find("base").unwrap();
    let mut read = |offset, count| {
        let done = client.request(READ3args { file: file.clone(), offset, count }).unwrap();
        assert_eq!(done.count as usize, done.data.len());
        (String::from_utf8(done.data.into_owned()).unwrap(), done.eof)
    };
    assert_eq!([read(1, 2), read(1, 3)], [("as".into(), false), ("ase".into(), true)]);
    assert_eq!([read(4, 9), read(u64::MAX, u32::MAX)], [("".into(), true), ("".into(), true)]);

    client.write(&file, 1 << 40, b"far").unwrap();
    assert_eq!(client.read(&file, (1 << 40) - 2, 9).unwrap(), b"\0\0far");
    assert_eq!(client.read(&file, 0, u32::MAX).unwrap().len(), MAX_IO as usize);
    assert!(client.attr(&file).unwrap().used <= 8192);
    assert_eq!(client.write(&file, u64::MAX - 1, b"far").err(), Some(NFS3ERR_FBIG));
    let root = client.root.clone();
    assert_eq!(client.read(&root, 0, 1).err(), Some(NFS3ERR_ISDIR));
}

#[test]
fn new_nodes_get_what_was_asked_for() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let made = client.request(MKDIR3args { where_: client.in_root("d"), attributes: mode(0o710) });
    let attr = made.unwrap().obj_attributes.unwrap();
    assert_eq!((attr.type_, attr.mode, attr.uid), (ftype3::NF3DIR, 0o710, owner()));

    let symlink_data = b"../a//\xff".to_vec().into();
    let symlink = symlinkdata3 { symlink_attributes: sattr3::default(), symlink_data };
    let link =
        client.request(SYMLINK3args { where_: client.in_root("s"), symlink }).unwrap().obj.unwrap();
    assert_eq!(
        client.request(READLINK3args { symlink: link }).unwrap().data.as_ref(),
        b"../a//\xff"
    );

    let device = |client: &mut Client| {
        let spec = specdata3 { specdata1: 1, specdata2: 3 };
        let what = mknoddata3::NF3CHR(devicedata3 { dev_attributes: mode(0o600), spec });
        client.request(MKNOD3args { where_: client.in_root("null"), what })
    };
    assert_eq!(device(&mut client).err(), Some(NFS3ERR_PERM));
    client.uid = 0;
    let attr = device(&mut client).unwrap().obj_attributes.unwrap();
    assert_eq!((attr.type_, attr.rdev.specdata1, attr.rdev.specdata2), (ftype3::NF3CHR, 1, 3));
}

#[test]
fn remove_and_rmdir_take_only_their_own_kind() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    assert_eq!(
        client.request(REMOVE3args { object: client.in_root("dir") }).err(),
        Some(NFS3ERR_ISDIR)
    );
    assert_eq!(
        client.request(RMDIR3args { object: client.in_root("base") }).err(),
        Some(NFS3ERR_NOTDIR)
    );
    assert_eq!(
        client.request(RMDIR3args { object: client.in_root("dir") }).err(),
        Some(NFS3ERR_NOTEMPTY)
    );
    let file = client.find("base").unwrap();
    client.request(REMOVE3args { object: client.in_root("base") }).unwrap();
    assert_eq!(client.attr(&file).err(), Some(NFS3ERR_STALE));
    assert_ne!(client.create(client.in_root("base")).unwrap(), file);
}

#[test]
fn each_change_tells_the_attributes_just_before_and_after_it() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let file = client.find("base").unwrap();
    let root = client.root.clone();
    let mut last = [&file, &root].map(|node| client.attr(node).unwrap());
    let mut follows = |index: usize, wcc: wcc_data, moves_mtime: bool| {
        let before = wcc.before.unwrap();
        let after = wcc.after.unwrap();
        let last = &mut last[index];
        assert_eq!((before.size, before.mtime, before.ctime), (last.size, last.mtime, last.ctime));
        assert!(later(after.ctime, before.ctime));
        assert_eq!(later(after.mtime, before.mtime), moves_mtime);
        *last = after;
    };
    for round in 0..100 {
        follows(0, client.write(&file, round, b"x").unwrap().file_wcc, true);
        follows(0, client.set(&file, mode(0o600)).unwrap(), false);
        let made =
            client.request(MKDIR3args { where_: client.in_root("a"), attributes: mode(0o755) });
        follows(1, made.unwrap().dir_wcc, true);
        let moved =
            client.request(RENAME3args { from: client.in_root("a"), to: client.in_root("b") });
        follows(1, moved.unwrap().todir_wcc, true);
        follows(
            1,
            client.request(RMDIR3args { object: client.in_root("b") }).unwrap().dir_wcc,
            true,
        );
    }
}

#[test]
fn the_attributes_of_racing_writes_form_one_chain() {
    let fixture = Fixture::new();
    let writer = || {
        let mut client = fixture.mount("/w");
        let file = client.find("base").unwrap();
        let step = |_| {
            let wcc = client.write(&file, 0, b"x").unwrap().file_wcc;
            [wcc.before.unwrap().ctime, wcc.after.unwrap().ctime].map(|t| (t.seconds, t.nseconds))
        };
        (0..500).map(step).collect::<Vec<_>>()
    };
    let mut steps = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(writer)).map(|thread| thread.join().unwrap()).concat()
    });
    steps.sort_unstable();
    assert!(steps.windows(2).all(|pair| pair[0][1] == pair[1][0]));
}

#[test]
fn a_guard_that_fails_changes_nothing() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let file = client.find("base").unwrap();
    let guard = Nfs3Option::Some(client.attr(&file).unwrap().ctime);
    let cut = |size| {
        let new_attributes = sattr3 { size: Nfs3Option::Some(size), ..sattr3::default() };
        SETATTR3args { object: file.clone(), new_attributes, guard }
    };
    client.request(cut(3)).unwrap();
    assert_eq!(client.request(cut(1)).err(), Some(NFS3ERR_NOT_SYNC));
    assert_eq!(client.read(&file, 0, 9).unwrap(), b"bas");
}

#[test]
fn create_keeps_or_refuses_a_file_that_exists_as_it_is_told() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let mut create = |name, how| client.request(CREATE3args { where_: client.in_root(name), how });
    assert_eq!(create("base", createhow3::GUARDED(mode(0o600))).err(), Some(NFS3ERR_EXIST));
    assert_eq!(create("dir", createhow3::UNCHECKED(mode(0o600))).err(), Some(NFS3ERR_EXIST));
    let kept = create("base", createhow3::UNCHECKED(mode(0o600))).unwrap().obj_attributes.unwrap();
    let empty = sattr3 { size: Nfs3Option::Some(0), ..mode(0o600) };
    let cut = create("base", createhow3::UNCHECKED(empty)).unwrap().obj_attributes.unwrap();
    assert_eq!([(kept.size, kept.mode), (cut.size, cut.mode)], [(4, 0o644), (0, 0o644)]);
}

#[test]
fn an_exclusive_create_knows_its_own_file_even_after_a_kill() {
    let fixture = Fixture::new();
    let create = |fixture: &Fixture, verifier| {
        let mut client = fixture.mount("/w");
        let how = createhow3::EXCLUSIVE(createverf3([verifier; 8]));
        client
            .request(CREATE3args { where_: client.in_root("lock"), how })
            .map(|done| done.obj.unwrap())
    };
    let file = create(&fixture, 1).unwrap();
    for fixture in [&fixture, &fixture.after_kill()] {
        assert_eq!(
            [create(fixture, 1), create(fixture, 2)],
            [Ok(file.clone()), Err(NFS3ERR_EXIST)]
        );
    }
}

#[test]
fn a_file_that_is_removed_while_open_stays_readable_and_out_of_sight() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let dir = client.find("dir").unwrap();
    let file = client.find("dir/inner").unwrap();
    client.write(&file, 5, b"!").unwrap();
    let name = format!(".nfs{:016x}00000001", client.attr(&file).unwrap().fileid);
    client.request(RENAME3args { from: at(&dir, "inner"), to: at(&dir, &name) }).unwrap();
    assert_eq!(client.find(&format!("dir/{name}")), Ok(file.clone()));
    assert_eq!((client.names(&dir), fixture.changes()), ("".into(), vec!["/dir/inner".into()]));
    assert_eq!(fixture.runtime.block_on(fixture.workspace.fork()).unwrap().bytes(), 0);
    client.request(RMDIR3args { object: client.in_root("dir") }).unwrap();

    let fixture = fixture.after_kill();
    let mut client = fixture.connect();
    assert_eq!(client.read(&file, 0, 9).unwrap(), b"inner!");
    client.request(REMOVE3args { object: at(&dir, &name) }).unwrap();
    assert_eq!((client.attr(&file).err(), fixture.workspace.bytes()), (Some(NFS3ERR_STALE), 0));
}

#[test]
fn a_name_that_only_looks_like_a_clients_own_is_an_ordinary_file() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let name = ".nfs00000000deadbeef00000001";
    client.request(RENAME3args { from: client.in_root("base"), to: client.in_root(name) }).unwrap();
    assert_eq!(client.names(&client.root.clone()), format!("{name} dir"));
}

#[test]
fn the_share_describes_itself() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let root = client.root.clone();
    let space = client.request(FSSTAT3args { fsroot: root.clone() }).unwrap();
    assert_eq!((space.tbytes, space.abytes), (SPACE.total, SPACE.free));
    let info = client.request(FSINFO3args { fsroot: root.clone() }).unwrap();
    assert_eq!((info.rtmax, info.wtmax, info.properties), (MAX_IO, MAX_IO, 0x1b));
    let rules = client.request(PATHCONF3args { object: root }).unwrap();
    assert_eq!((rules.name_max, rules.no_trunc, rules.case_insensitive), (255, true, false));
}

#[test]
fn without_sync_a_write_survives_a_kill_and_the_verifier_tells_of_the_restart() {
    let fixture = Fixture::new();
    let mut client = fixture.mount("/w");
    let file = client.find("base").unwrap();
    fixture.runtime.block_on(fixture.workspace.sync()).unwrap();
    let done = client.request(write(&file, 0, b"c", stable_how::UNSTABLE)).unwrap();
    let commit = || COMMIT3args { file: file.clone(), offset: 0, count: 0 };
    assert_eq!(done.committed, stable_how::FILE_SYNC);
    assert_eq!(client.request(commit()).unwrap().verf, done.verf);
    for (next, content) in [(fixture.after_kill(), b"case"), (fixture.after_power_cut(), b"base")] {
        assert_eq!(next.connect().read(&file, 0, 9).unwrap(), content);
        assert_ne!(next.connect().request(commit()).unwrap().verf, done.verf);
    }
}

#[test]
fn with_sync_each_change_and_each_commit_survives_a_power_cut() {
    let fixture = Fixture::with(ShareOptions { sync: true, ..ShareOptions::default() });
    let mut client = fixture.mount("/w");
    let file = client.find("base").unwrap();
    let state =
        |fixture: &Fixture| (fixture.changes(), fixture.connect().read(&file, 0, 99).unwrap());
    for call in client.one_of_each().iter().filter(|call| is_change(call)) {
        assert_eq!(client.status(call), NFS3_OK);
        assert_eq!(
            state(&fixture.after_power_cut()),
            state(&fixture),
            "procedure {}",
            number(call)
        );
    }
    let done = client.request(write(&file, 0, b"later", stable_how::UNSTABLE)).unwrap();
    assert_eq!(done.committed, stable_how::UNSTABLE);
    client.request(COMMIT3args { file: file.clone(), offset: 0, count: 0 }).unwrap();
    assert_eq!(state(&fixture.after_power_cut()), state(&fixture));
}
