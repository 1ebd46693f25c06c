//! `sandfs rename`, and everything that refers to a workspace by name.

use sandfs::api::{Describe, Rename};
use sandfs_core::ErrorKind;

use crate::support::{Remote, TestEnv};

#[test]
fn a_renamed_workspace_keeps_its_changes_snapshots_and_forks() {
    let env = TestEnv::with_project();
    env.ok("create a ./project");
    env.put("a", "notes", "text");
    env.ok("snapshot a good");
    env.ok("fork a child");
    env.ok("fork a ab");
    env.ok("fork ab grandchild");
    env.check("rename a b", 0, "", "");
    assert_eq!(env.names(), "ab b child grandchild");
    env.check("changes b@good", 0, "A notes\n", "");
    env.fails("changes a", &["no workspace named a"]);
    assert_eq!(env.json("status child")["parent"], "b");
    assert_eq!(env.json("status grandchild")["parent"], "ab");

    // The old name is free, and its next owner is not the parent of the earlier forks.
    env.ok("delete ab --force");
    env.ok("create ab");
    assert_eq!(env.json("rename ab other")["name"], "other");
    env.kill_daemon();
    assert_eq!(env.names(), "b child grandchild other");
    assert_eq!(env.json("status grandchild")["parent"], "ab");
}

#[test]
fn a_name_that_is_taken_or_invalid_is_refused() {
    let env = TestEnv::with_project();
    env.ok("create a ./project");
    env.ok("create b");
    env.ok("snapshot a good");
    env.fails("rename a b", &["b exists already", "choose another name"]);
    for name in ["x/y", "x@y", "x#1", ".x", &"x".repeat(129)] {
        env.fails(&format!("rename a {name}"), &["cannot name a workspace"]);
    }
    env.fails("rename a@good c", &["a snapshot cannot be renamed"]);
    env.fails("rename missing c", &["no workspace named missing"]);
    env.check("rename a a", 0, "", "");
    assert_eq!(env.names(), "a b");
}

#[test]
fn shares_move_to_the_new_path_and_keep_their_clients() {
    let env = TestEnv::with_project();
    env.ok("create a ./project");
    env.ok("snapshot a good");
    let old_share = env.json("export a");
    let mut present = Remote::mount(&old_share).unwrap();
    let mut past = env.remote("a@good");
    env.ok("rename a b");
    present.write("notes", "text").unwrap();
    assert_eq!(past.read("README.md").unwrap(), "readme\n");
    assert!(Remote::mount(&old_share).is_err());
    assert_eq!(env.remote("b").read("notes").unwrap(), "text");
    assert_eq!(env.remote("b@good").list("").unwrap(), past.list("").unwrap());
    assert_eq!(env.names(), "b b@good");
    env.ok("delete b --force");
    assert_eq!(env.names(), "");
}

#[test]
fn a_copy_stays_in_step_when_the_old_name_is_reused_and_the_daemon_restarts() {
    let env = TestEnv::with_project();
    env.ok("fork ./project ./a --via copy");
    env.write("a/before", "1");
    env.ok("rename ./a b");
    assert_eq!(env.json("status ./a")["name"], "b");
    // Deleting a workspace also deletes the baselines that are named after it.
    env.ok("create a");
    env.ok("delete a");
    env.kill_daemon();
    env.write("a/after", "2");
    env.check("changes b", 0, "A after\nA before\n", "");
    env.put("b", "README.md", "new");
    assert_eq!(env.read("a/README.md"), "new");

    env.ok("rename b c");
    env.sh("mv a moved");
    assert!(env.run("list").stderr.contains("c keeps what was last taken in"));
}

#[test]
fn the_next_daemon_finishes_an_interrupted_rename() {
    let env = TestEnv::with_project();
    env.ok("fork ./project ./a --via copy");
    env.ok("fork a child");
    let id = env.client().request(Describe { name: "a".into() }).unwrap().id;
    env.kill_daemon();
    env.write("home/run/renaming", format!("{id} b"));
    env.write("a/notes", "text");
    assert_eq!(env.names(), "b child");
    assert_eq!(env.json("status ./a")["name"], "b");
    env.check("changes b", 0, "A notes\n", "");
    assert!(!env.path("home/run/renaming").exists());
}

#[test]
fn an_exact_name_outlasts_a_rename_but_not_a_deletion() {
    let env = TestEnv::with_project();
    env.ok("create a ./project");
    let exact = env.client().request(Describe { name: "a".into() }).unwrap().exact_name();
    env.ok("rename a b");
    env.ok("create a");
    env.put(&exact, "notes", "text");
    env.check("changes b", 0, "A notes\n", "");
    env.check("changes a", 0, "", "");
    env.ok("delete b --force");
    let refused = env.client().request(Rename { name: exact, to: "c".into() }).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Stale);
}
