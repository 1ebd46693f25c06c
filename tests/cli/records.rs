//! How the daemon handles invalid ids and damaged records.

use sandfs::api::EndRun;
use sandfs_core::Store;
use sandfs_sources::Opener;

use crate::support::TestEnv;

#[test]
fn ending_a_run_that_was_never_begun_removes_nothing() {
    let env = TestEnv::with_project();
    env.ok("run ./project -- true");
    for id in [env.path("project").to_str().unwrap(), "../../project", "../store", ""] {
        env.client().request(EndRun { id: id.into() }).unwrap();
    }
    // This waits for the removals that the daemon has begun.
    env.ok("daemon stop");
    assert_eq!(env.read("project/README.md"), "readme\n");
    assert_eq!(env.names(), "project");
}

#[test]
fn a_share_record_that_cannot_be_read_is_reported_and_kept() {
    let env = TestEnv::with_project();
    env.ok("create a ./project");
    env.remote("a --read-only");
    env.ok("daemon stop");
    let open = || Store::open(env.home.join("store"), Opener::default()).unwrap();
    let store = open();
    let info = store.info("a").unwrap();
    let damaged = info.note.slice(..3);
    store.set_note(info.id, damaged.clone()).unwrap();
    store.close().unwrap();

    env.fails("export a", &["record of the share a", "sandfs unexport a"]);
    let status = env.run("status a");
    assert!((status.stdout + &status.stderr).contains("record of the share a"));
    env.ok("daemon stop");
    assert_eq!(open().info("a").unwrap().note, damaged);

    env.ok("unexport a");
    assert_eq!(env.remote("a").read("README.md").unwrap(), "readme\n");
}

#[test]
fn a_record_of_the_share_of_all_workspaces_that_cannot_be_read_is_reported_and_kept() {
    let env = TestEnv::with_project();
    env.ok("create a ./project");
    env.ok("daemon stop");
    env.write("home/run/overview", "\x01");
    env.fails("changes a", &["overview", "remove it"]);
    assert_eq!(env.read("home/run/overview"), "\x01");
    std::fs::remove_file(env.path("home/run/overview")).unwrap();
    env.ok("changes a");
}
