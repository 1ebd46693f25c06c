//! `diff`, `compare`, `merge`, `resolve`, `apply` and `refresh`.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{TestEnv, eventually, fingerprint, keys, signal};

/// Creates the workspace `base` over the project, with the forks `a` and `b`.
fn attempts() -> TestEnv {
    let env = TestEnv::with_project();
    env.write("project/list", "1\n2\n3\n4\n5\n");
    for line in ["create base ./project", "fork base a", "fork base b"] {
        env.ok(line);
    }
    env
}

#[test]
fn attempts_are_reviewed_merged_and_applied() {
    let env = attempts();
    env.put("a", "list", "one\n2\n3\n4\n5\n");
    env.put("b", "list", "1\n2\n3\n4\nfive\n");
    env.put("b", "logo", "\0\x01");
    let patch = "diff --git a/list b/list\n--- a/list\n+++ b/list\n@@ -1,2 +1,2 @@\n-1\n+one\n 2\n";
    env.check("diff a -U1", 0, patch, "");
    env.check(
        "diff a b --stat",
        0,
        "list  +2 -2\nlogo  binary, 0 -> 2 bytes\n2 files changed, +2 -2\n",
        "",
    );
    assert_eq!(keys(&env.json("diff a")[0]), "kind path type added removed binary patch");
    let table = "NAME  ADDED  MODIFIED  DELETED  LINES  OVERLAPS\n\
                 a     0      1         0        +1 -1  1\n\
                 b     1      1         0        +1 -1  1\n\n\
                 OVERLAP  RESULT   CHANGED IN\nlist     differs  a, b\n";
    env.check("compare a b", 0, table, "");
    let overlap = json!([{ "path": "/list", "workspaces": ["a", "b"], "identical": false }]);
    assert_eq!(env.json("compare a b")["overlaps"], overlap);

    env.check("merge base a b", 0, "M list\nA logo\n", "");
    env.check("merge base b", 0, "", "base has all of it already\n");
    env.sh("cp -r project copy; cd copy; sandfs diff base --binary | git apply");
    env.write("project/list", "1\n2\nthree\n4\n5\n");
    let before = fingerprint(&env.path("project"));
    let merged = "list: merged with the edits in the source\n";
    env.check(
        "apply base --dry-run",
        0,
        "M list\nA logo\n",
        &format!("{merged}nothing was written, as this is a dry run\n"),
    );
    assert_eq!(fingerprint(&env.path("project")), before);
    env.check("apply base", 0, "M list\nA logo\n", merged);
    assert_eq!(
        [env.read("project/list"), env.read("copy/list")],
        ["one\n2\nthree\n4\nfive\n", "one\n2\n3\n4\nfive\n"]
    );
    env.check("changes base", 0, "", "");
    assert_eq!(
        keys(&env.json("apply base --undo")),
        "changes merged kept conflicts dry_run branch commit"
    );
    assert!(
        env.read("project/list") == "1\n2\nthree\n4\n5\n" && !env.path("project/logo").exists()
    );
    env.fails("apply base --undo", &["no apply to undo"]);
    env.check("apply base --to ./new -- logo", 0, "A logo\n", "");
    assert_eq!(env.read("new/logo"), "\0\x01");
}

#[test]
fn a_conflict_with_the_folder_exits_3_until_it_is_resolved() {
    let env = attempts();
    env.put("a", "README.md", "agent\n");
    env.write("project/README.md", "user\n");
    let refreshed = env.run("refresh a");
    assert_eq!((refreshed.status, &*refreshed.stdout), (0, "M README.md\nC README.md\n"));
    env.kill_daemon();
    let said = "README.md: changed both here and in the folder; it has both between markers\n\
                sandfs: nothing was written, because of 1 conflict; edit the markers out in a or \
                choose a side, with \"sandfs resolve a --ours|--theirs|--done PATH\"\n";
    env.check("apply a", 3, "C README.md\n", said);
    assert_eq!(env.read("project/README.md"), "user\n");
    assert!(
        env.ok("status a")
            .contains("conflict     README.md: changed both here and in the folder\n")
    );
    assert_eq!(keys(&env.json("status a")["conflicts"][0]), "path kind with markers reason");
    assert_eq!(env.run("resolve a README.md").status, 2);
    env.fails("resolve a --ours list", &["/list: there is no conflict there"]);
    env.check("resolve a --ours README.md", 0, "resolved README.md\n", "");
    env.ok("apply a");
    assert_eq!(env.read("project/README.md"), "agent\n");
    assert!(env.run("restore a 1").stderr.contains("the folder keeps what was applied since"));
}

#[test]
fn a_merge_says_which_workspaces_a_conflict_holds_up() {
    let env = attempts();
    for name in ["base", "a", "b"] {
        env.put(name, "README.md", format!("{name}\n"));
    }
    let ran = env.run("--json merge base a b");
    let said: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(
        (ran.status, &said["conflicts"][0]["with"], &said["not_merged"]),
        (3, &json!("a"), &json!(["b"]))
    );
    env.fails("resolve base --done README.md", &["still has conflict markers"]);
    env.fails("merge base base", &["into itself"]);
    env.ok("undo base");
    assert_eq!(env.json("status base")["conflicts"], json!([]));
}

#[test]
fn a_terminal_gets_no_control_character_from_a_file() {
    let env = attempts();
    env.put("a", "README.md", "\x1b]0;title\x07\tx\n");
    let shown = env.sh("NO_COLOR=1 script -qec 'sandfs diff a' /dev/null");
    assert!(shown.ends_with("+\\033]0;title\\a\tx\r\n"), "{shown:?}");
}

#[test]
fn a_watch_takes_in_changes_as_they_happen_also_after_a_restart() {
    let env = attempts();
    env.ok("mapping a");
    env.write("project/first", "1");
    let expected = json!({ "added": ["/first"], "changed": [], "removed": [], "conflicts": [] });
    assert_eq!(env.json("refresh b --verify"), expected);
    let mut watch = env
        .command("refresh a --watch")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(said.next().unwrap(), "A first");
    env.sh("rm project/src/main.py");
    assert_eq!(said.next().unwrap(), "D src/main.py");
    env.kill_server();
    env.sh("echo new > new; mv new project/src/lib/new");
    assert_eq!(said.next().unwrap(), "A src/lib/new");
    env.ok("delete a");
    assert_eq!(watch.wait().unwrap().code(), Some(1));
}

#[test]
fn an_apply_whose_daemon_is_killed_is_finished_by_the_next() {
    let env = TestEnv::new();
    env.sh(
        "mkdir project new; for i in {1..2000}; do echo old > project/$i; echo new > new/$i; done",
    );
    env.sh("sandfs create a ./project; sandfs push a new/.");
    let server = env.server();
    let mut apply =
        env.command("apply a").stderr(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    eventually("the first file is replaced", || env.read("project/1") == "new\n");
    signal(server, Signal::KILL);
    apply.wait().unwrap();
    env.sh("same \"$(cat project/* | grep -cxE 'old|new')\" 2000");
    if env.json("status a")["unfinished_apply"] == true {
        env.fails("delete a", &["an apply was cut off"]);
    }
    env.sh("sandfs apply a; diff -r new project; same \"$(sandfs changes a)\" ''");
    env.sh("sandfs apply a --undo; same \"$(cat project/* | grep -cx old)\" 2000");
}
