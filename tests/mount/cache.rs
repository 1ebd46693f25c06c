//! A change through another interface shows in the mount when the call returns, and the reverse.

use std::{
    fs::{self, File},
    os::unix::fs::{FileExt, MetadataExt},
};

use sandfs::api::{Perform, ReadFile};
use sandfs_core::{ErrorKind, FileOp, WorkspacePath, WriteOptions};

use crate::{BufferedWriter, mounted, remount, support::TestEnv};

fn path(text: &str) -> WorkspacePath {
    WorkspacePath::new(text).unwrap()
}

/// Changes the workspace `ws`, which is mounted at `dir`, after the kernel has cached each path
/// that is affected.
fn changes_show_at_once(env: &TestEnv, dir: &str) {
    let at = |path: &str| env.path(dir).join(path);
    let name = || String::from("ws");
    let list = |path: &str| env.sh(&format!("cd {dir}/{path}; echo *"));
    let open = File::open(at("README.md")).unwrap();
    fs::hard_link(at("README.md"), at("link")).unwrap();
    for round in 0..20 {
        let text = format!("round {round:02}");
        let mut found = [0; 8];
        let before = fs::metadata(at("link")).unwrap();
        env.put("ws", "README.md", &text);
        let after = fs::metadata(at("link")).unwrap();
        assert!(after.size() == 8 && after.modified().unwrap() > before.modified().unwrap());
        open.read_exact_at(&mut found, 0).unwrap();
        assert_eq!((&found[..], &env.read(at("README.md"))), (text.as_bytes(), &text));
    }

    assert!(!at("src/deep").exists() && list("src") == "lib main.py\n");
    env.put("ws", "src/deep/er/new", "new");
    assert!(at("src/deep/er/new").exists() && list("src") == "deep lib main.py\n");

    assert!(at("src/lib/util.py").exists() && !at("moved").exists());
    env.perform(
        &name(),
        FileOp::Rename { from: path("src/lib"), to: path("moved"), replaces: true },
    )
    .unwrap();
    assert!(!at("src/lib/util.py").exists() && at("moved/util.py").exists());

    assert_eq!(env.read(at("src/main.py")), "main\n");
    let from = path("src/deep/er/new");
    let to = path("src/main.py");
    env.perform(&name(), FileOp::Rename { from, to, replaces: true }).unwrap();
    assert_eq!(fs::metadata(at("src/main.py")).unwrap().size(), 3);

    env.perform(&name(), FileOp::Remove { path: path("src"), recursive: true }).unwrap();
    env.perform(&name(), FileOp::Remove { path: path("README.md"), recursive: false }).unwrap();
    assert!(!at("src/main.py").exists() && list("") == "link moved\n");
    assert_eq!(fs::metadata(at("link")).unwrap().nlink(), 1);
}

#[test]
fn a_change_from_another_door_shows_in_a_mount() {
    changes_show_at_once(&mounted(), "ws");
}

#[test]
fn a_change_from_another_interface_shows_in_a_nocto_mount() {
    let env = TestEnv::with_project();
    env.ok("mount ./project ./ws --nocto");
    changes_show_at_once(&env, "ws");
}

#[test]
fn a_change_from_another_door_shows_in_a_mount_of_all() {
    let env = TestEnv::with_project();
    env.sh("sandfs mount --all all; sandfs fork ./project ws");
    changes_show_at_once(&env, "all/ws");
}

/// No process is started while data is buffered: its copy of the descriptor would flush that.
#[test]
fn buffered_writes_come_before_a_call_through_another_door() {
    let env = mounted();
    let mut client = env.client();
    let name = || String::from("ws");
    let read = ReadFile { name: name(), path: path("README.md"), offset: 0, len: 100 };
    let file = File::options().write(true).open(env.path("ws/README.md")).unwrap();

    file.write_all_at(b"READ", 0).unwrap();
    let (content, attr) = client.request(read.clone()).unwrap();
    assert_eq!(content, "READme\n");

    file.write_all_at(b"ME", 4).unwrap();
    let options = WriteOptions { expected_version: Some(attr.version), ..WriteOptions::default() };
    let write = FileOp::Write { path: path("README.md"), bytes: "last".into(), options };
    let refusal = client.request(Perform { name: name(), ops: vec![write] }).unwrap_err();
    assert!(matches!(refusal.kind(), ErrorKind::VersionMismatch { .. }), "{refusal}");

    file.write_all_at(b"lost", 0).unwrap();
    env.put("ws", "README.md", "last");
    drop(file);
    remount(&env);
    assert_eq!(env.read("ws/README.md"), "last");
}

#[test]
fn a_fork_has_what_programs_have_written_and_not_closed() {
    let env = mounted();
    let writer = BufferedWriter::new(&env);
    env.ok("fork ws ./fork");
    writer.close();
    assert_eq!(env.read("fork/new"), "buffered");
}

#[test]
fn a_share_that_turns_read_only_first_takes_what_was_written() {
    let env = mounted();
    let writer = BufferedWriter::new(&env);
    env.json("export ws --read-only");
    writer.close();
    assert_eq!(env.json("status ws")["bytes"], 8);
}

#[test]
fn a_fork_taken_while_sqlite_writes_is_whole() {
    for mode in ["delete", "wal"] {
        let env = mounted();
        env.sh(&format!(
            "sqlite3 ws/db 'pragma journal_mode = {mode}; create table t(n, b); create index i on t(b)'
             step='begin; insert into t values(1, randomblob(9000)), (-1, randomblob(90)); commit;'
             while [[ ! -e stop ]]; do /bin/echo \"$step\"; done | sqlite3 -bail ws/db &
             trap 'touch stop; wait' EXIT
             for n in 1 2 3 4; do
               sandfs fork ws ./fork-$n
               same $(sqlite3 fork-$n/db 'pragma integrity_check') ok
               same $(sqlite3 fork-$n/db 'select total(n) from t') 0.0
             done
             count() {{ sqlite3 $1/db 'select count(*) from t'; }}
             (($(count fork-4) > $(count fork-1)))"
        ));
    }
}
