//! Where docs/semantics.md says that a mount is not a local disk.

use std::{
    fs::{self, File},
    os::unix::fs::{FileExt, MetadataExt},
};

use rustix::{
    fs::{
        CWD, FallocateFlags, Mode, OFlags, RenameFlags, SeekFrom, XattrFlags, fallocate, fsetxattr,
        ioctl_ficlone, open, renameat_with, seek,
    },
    io::Errno,
};

use crate::{
    mounted,
    support::{TestEnv, noise},
};

#[test]
fn what_nfs_lacks_is_refused() {
    let env = mounted();
    let file = File::create(env.path("ws/new")).unwrap();
    let unsupported = [
        fsetxattr(&file, "user.a", b"b", XattrFlags::empty()),
        fallocate(&file, FallocateFlags::empty(), 0, 1),
        ioctl_ficlone(&file, File::open(env.path("ws/README.md")).unwrap()),
        open(env.path("ws"), OFlags::TMPFILE | OFlags::RDWR, Mode::RWXU).map(drop),
    ];
    assert_eq!(unsupported, [Err(Errno::OPNOTSUPP); 4]);
    let from = env.path("ws/new");
    let to = env.path("ws/other");
    assert_eq!(renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE), Err(Errno::INVAL));
    file.set_len(1 << 30).unwrap();
    assert_eq!(
        (seek(&file, SeekFrom::Hole(0)), file.metadata().unwrap().blocks()),
        (Ok(1 << 30), 0)
    );
}

#[test]
fn link_counts_and_atime_are_as_stated() {
    let env = TestEnv::with_project();
    env.sh("ln project/README.md project/link; sandfs mount ./project ./ws; cd ws
           same $(stat -c %h src) 1; test ! README.md -ef link
           touch -d 2001-01-01 link; cat link; same $(stat --cached=never -c %X link) $(stat -c %Y link)");
    let file = File::open(env.path("ws/README.md")).unwrap();
    fs::remove_file(env.path("ws/README.md")).unwrap();
    assert_eq!(file.metadata().unwrap().nlink(), 1);
}

#[test]
fn a_host_file_that_changes_while_it_is_open_gives_an_error_and_no_mixed_bytes() {
    const SIZE: usize = 16 << 20;
    let env = TestEnv::with_project();
    env.write("project/big", noise(1, SIZE));
    env.ok("mount ./project ./ws");
    let file = File::open(env.path("ws/big")).unwrap();
    let mut piece = [0; 100];
    file.read_exact_at(&mut piece, 0).unwrap();
    env.write("project/big", noise(2, SIZE));
    let error = file.read_exact_at(&mut piece, SIZE as u64 - 100).unwrap_err();
    assert_eq!(Errno::from_io_error(&error), Some(Errno::IO));
    assert!(fs::read(env.path("ws/big")).unwrap() == noise(2, SIZE));

    env.sh(
        "rm project/README.md; touch project/late; same \"$(cd ws; echo *)\" 'README.md big src'
           refuses 'Input/output error' cat ws/README.md",
    );
}
