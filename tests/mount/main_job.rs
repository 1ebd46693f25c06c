//! Export, mount, fork, change and review, as a user does it.

use serde_json::json;

use crate::{
    mounted,
    support::{DAEMON, TestEnv, fingerprint, keys},
};

#[test]
fn a_user_exports_mounts_forks_and_reviews_a_real_tree() {
    let env = TestEnv::new();
    env.sh(concat!("cp -a '", env!("CARGO_MANIFEST_DIR"), "/src' survey; cp -a survey project"));
    let env = env.owned_by(DAEMON);
    let before = fingerprint(&env.path("survey"));

    let printed = env.ok("export ./project");
    assert!(printed.starts_with("sudo mount -t nfs "), "{printed}");
    env.sh(&printed);
    env.sh("diff -r project home/mnt/project; echo new > home/mnt/project/new");
    env.check("changes home/mnt/project", 0, "A new\n", "");

    env.check("mount ./survey ws/survey", 0, "survey is mounted at $DIR/ws/survey\n", "");
    env.check("fork ws/survey ws/cleanup", 0, "cleanup\n", "");
    env.sh("cd ws/cleanup; sed -i s/sandfs/other/ main.rs; rm lib.rs; echo x > cli/notes");
    let changes = "A cli/notes\nD lib.rs\nM main.rs\n";
    env.check("changes ws/cleanup", 0, changes, "");
    assert_eq!(env.sh("cd ws/cleanup/cli; sandfs changes . -- notes"), "A cli/notes\n");

    env.sh("sandfs unmount ws/cleanup; same \"$(ls ws/cleanup)\" ''");
    env.ok("mount cleanup ws/cleanup");
    env.check("changes ws/cleanup", 0, changes, "");
    env.sh("grep -q other ws/cleanup/main.rs; diff -r survey ws/survey");
    assert_eq!(env.json("list")[0]["mounts"], json!([env.path("ws/cleanup")]));

    env.check("daemon stop", 0, "", "");
    env.sh("refuses '' grep $PWD /proc/self/mountinfo");
    assert_eq!(fingerprint(&env.path("survey")), before);
}

#[test]
fn mounting_again_changes_nothing_and_a_taken_place_is_refused() {
    let env = mounted();
    let again = env.json("mount ./project ./ws");
    assert_eq!(keys(&again), "name host port path mount_options mount_command url dir");
    assert_eq!(env.json("list")[0]["mounts"], json!([env.path("ws")]));
    env.fails("mount ./project ./ws --name other", &["that is the place of ws"]);
    env.fails("fork ws ws/src/inner", &["it lies in the workspace ws"]);
    env.fails("create other ./ws/src", &["is in the workspace ws", "sandfs fork"]);
    assert_eq!(env.names(), "ws");
}

#[test]
fn a_second_place_shares_the_cache_and_the_locks_of_the_first() {
    let env = mounted();
    env.sh("sandfs mount ws './odd place'
           test ! -e 'odd place/new'; echo x > ws/new; test -e 'odd place/new'
           refuses '' flock ws/new flock -n 'odd place/new' true
           sandfs unmount ./ws");
    env.put("ws", "new", "longer");
    env.sh("same $(stat -c %s 'odd place/new') 6; sandfs unmount ws; test ! -e 'odd place/new'");
}

#[test]
fn fork_mounts_each_of_several_attempts() {
    let env = TestEnv::with_project();
    env.check("fork ./project ws/try --count 2", 0, "try-1\ntry-2\n", "");
    env.sh("echo one > ws/try-1/README.md; same $(cat ws/try-2/README.md) readme");
    env.fails("delete ws/try-1", &["/README.md", "--force"]);
    env.sh("test -e ws/try-1/src; sandfs delete --force ws/try-1; sandfs unexport ws/try-2
           rmdir ws/try-1 ws/try-2");
    assert_eq!(env.names(), "try-2");
}

#[test]
fn a_source_does_not_show_the_home_or_the_mounts_inside_it() {
    let env = TestEnv::with_project();
    env.sh("sandfs mount . ws/a; sandfs fork ws/a ws/b
           same \"$(cd ws/b; echo *; ls ws)\" 'project ws'
           same $(find ws/a -type f | wc -l) 3");
}

#[test]
fn a_mount_caps_its_unwritten_data_and_honours_no_privileges() {
    mounted().sh("options=$(findmnt -no OPTIONS ws)
                  for option in nosuid nodev hard; do [[ ,$options, == *,$option,* ]]; done
                  limit=/sys/class/bdi/$(mountpoint -d ws)/strict_limit
                  test ! -e $limit || same $(<$limit) 1");
}
