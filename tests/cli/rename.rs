//! `sandfs rename`, and all that goes by a workspace's name.

use sandfs::api::{Describe, Rename};
use sandfs_core::ErrorKind;

use crate::support::{Remote, Sandbox};

#[test]
fn a_renamed_workspace_keeps_its_changes_snapshots_and_forks() {
    let sb = Sandbox::with_project();
    sb.ok("create a ./project");
    sb.put("a", "notes", "text");
    sb.ok("snapshot a good");
    sb.ok("fork a child");
    sb.ok("fork a ab");
    sb.ok("fork ab grandchild");
    sb.check("rename a b", 0, "", "");
    assert_eq!(sb.names(), "ab b child grandchild");
    sb.check("changes b@good", 0, "A notes\n", "");
    sb.fails("changes a", &["no workspace named a"]);
    assert_eq!(sb.json("status child")["parent"], "b");
    assert_eq!(sb.json("status grandchild")["parent"], "ab");

    // The old name is free, and its next owner is not the parent of the earlier forks.
    sb.ok("delete ab --force");
    sb.ok("create ab");
    assert_eq!(sb.json("rename ab other")["name"], "other");
    sb.kill_daemon();
    assert_eq!(sb.names(), "b child grandchild other");
    assert_eq!(sb.json("status grandchild")["parent"], "ab");
}

#[test]
fn a_name_that_is_taken_or_invalid_is_refused() {
    let sb = Sandbox::with_project();
    sb.ok("create a ./project");
    sb.ok("create b");
    sb.ok("snapshot a good");
    sb.fails("rename a b", &["b exists already", "choose another name"]);
    for name in ["x/y", "x@y", "x#1", ".x", &"x".repeat(129)] {
        sb.fails(&format!("rename a {name}"), &["cannot name a workspace"]);
    }
    sb.fails("rename a@good c", &["a snapshot cannot be renamed"]);
    sb.fails("rename missing c", &["no workspace named missing"]);
    sb.check("rename a a", 0, "", "");
    assert_eq!(sb.names(), "a b");
}

#[test]
fn shares_move_to_the_new_path_and_keep_their_clients() {
    let sb = Sandbox::with_project();
    sb.ok("create a ./project");
    sb.ok("snapshot a good");
    let old_share = sb.json("export a");
    let mut present = Remote::mount(&old_share).unwrap();
    let mut past = sb.remote("a@good");
    sb.ok("rename a b");
    present.write("notes", "text").unwrap();
    assert_eq!(past.read("README.md").unwrap(), "readme\n");
    assert!(Remote::mount(&old_share).is_err());
    assert_eq!(sb.remote("b").read("notes").unwrap(), "text");
    assert_eq!(sb.remote("b@good").list("").unwrap(), past.list("").unwrap());
    assert_eq!(sb.names(), "b b@good");
    sb.ok("delete b --force");
    assert_eq!(sb.names(), "");
}

#[test]
fn a_copy_stays_in_step_when_the_old_name_is_reused_and_the_daemon_restarts() {
    let sb = Sandbox::with_project();
    sb.ok("fork ./project ./a --via copy");
    sb.write("a/before", "1");
    sb.ok("rename ./a b");
    assert_eq!(sb.json("status ./a")["name"], "b");
    // Deleting a workspace also deletes the baselines that are named after it.
    sb.ok("create a");
    sb.ok("delete a");
    sb.kill_daemon();
    sb.write("a/after", "2");
    sb.check("changes b", 0, "A after\nA before\n", "");
    sb.put("b", "README.md", "new");
    assert_eq!(sb.read("a/README.md"), "new");

    sb.ok("rename b c");
    sb.sh("mv a moved");
    assert!(sb.run("list").stderr.contains("c keeps what was last taken in"));
}

#[test]
fn the_next_daemon_finishes_an_interrupted_rename() {
    let sb = Sandbox::with_project();
    sb.ok("fork ./project ./a --via copy");
    sb.ok("fork a child");
    let id = sb.client().request(Describe { name: "a".into() }).unwrap().id;
    sb.kill_daemon();
    sb.write("home/run/renaming", format!("{id} b"));
    sb.write("a/notes", "text");
    assert_eq!(sb.names(), "b child");
    assert_eq!(sb.json("status ./a")["name"], "b");
    sb.check("changes b", 0, "A notes\n", "");
    assert!(!sb.path("home/run/renaming").exists());
}

#[test]
fn an_exact_name_outlasts_a_rename_but_not_a_deletion() {
    let sb = Sandbox::with_project();
    sb.ok("create a ./project");
    let exact = sb.client().request(Describe { name: "a".into() }).unwrap().exact_name();
    sb.ok("rename a b");
    sb.ok("create a");
    sb.put(&exact, "notes", "text");
    sb.check("changes b", 0, "A notes\n", "");
    sb.check("changes a", 0, "", "");
    sb.ok("delete b --force");
    let refused = sb.client().request(Rename { name: exact, to: "c".into() }).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Stale);
}
