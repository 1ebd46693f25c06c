//! Homes that earlier releases wrote, from `tests/fixtures/make-home`. Their sources are gone.

use crate::support::TestEnv;

#[test]
fn a_home_of_format_1_opens() {
    check_home("home-1");
}

#[test]
fn a_home_of_format_2_opens() {
    check_home("home-2");
}

fn check_home(fixture: &str) {
    let env = TestEnv::new();
    let place = "/tmp/sandfs-fixture";
    env.sh(&format!("cp -r '{}/tests/fixtures/{fixture}' home", env!("CARGO_MANIFEST_DIR")));
    assert_eq!(env.names(), "frozen lazy work");
    assert_eq!(env.json("list")[2]["exported"], true);
    assert_eq!(env.remote("work").read("notes").unwrap(), "one\ntwo\nthree\nfour\n");
    assert!(env.remote("work").write("src/new", "").is_err());
    env.check("changes work", 0, "M notes\nD old\nA src/new\n", "");
    env.check("policy work", 0, "read-only  notes\n", "");
    assert!(env.ok("diff work").contains("@@ -1 +0,0 @@\n-old\n"));
    assert!(env.ok("log work").contains("command fixture  snapshot landed"));
    env.check("diff work@landed", 0, "", "");
    assert_eq!(env.sh("sandfs sh frozen -c 'cat old src/main'"), "old\nmain\n");

    // Each gets as far as the path that was saved for it.
    env.fails("apply work --undo --dry-run", &[&format!("{place}/project")]);
    env.sh(&format!(
        "refuses 'cannot open {place}/repository' sandfs sh lazy -c 'ls git'
         refuses '{place}/project.tar: No such' sandfs sh lazy -c 'ls tar'"
    ));
}

/// From `tests/fixtures/make-work-tree`.
#[test]
fn a_home_with_a_frozen_work_tree_opens() {
    let env = TestEnv::new();
    let archive = format!("{}/tests/fixtures/work-tree-1.tar.gz", env!("CARGO_MANIFEST_DIR"));
    env.sh(&format!("mkdir home; tar -xzf '{archive}' -C home"));
    assert_eq!(env.names(), "attempt");
    env.check("changes attempt", 0, "M notes\n", "");
    let files = env.sh("sandfs sh attempt -c 'cat notes clean edited later'");
    assert_eq!(files, "one\ntwo\nclean\nedited\nlater\n");
    env.sh("sandfs pull attempt / copy");
    assert_eq!(env.sh("cd copy; git fsck --no-dangling; git log --format=%s"), "second\nfirst\n");
    assert_eq!(env.sh("cd copy; git status --porcelain"), " M edited\n M notes\n");
}
