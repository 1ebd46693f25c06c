//! What the daemon does with ids and saved records that make no sense.

use sandfs::api::EndRun;
use sandfs_core::Store;
use sandfs_sources::Opener;

use crate::support::Sandbox;

#[test]
fn ending_a_run_that_was_never_begun_removes_nothing() {
    let sb = Sandbox::with_project();
    sb.ok("run ./project -- true");
    for id in [sb.path("project").to_str().unwrap(), "../../project", "../store", ""] {
        sb.client().request(EndRun { id: id.into() }).unwrap();
    }
    // This waits for the removals that the daemon has begun.
    sb.ok("daemon stop");
    assert_eq!(sb.read("project/README.md"), "readme\n");
    assert_eq!(sb.names(), "project");
}

#[test]
fn a_share_record_that_cannot_be_read_is_reported_and_kept() {
    let sb = Sandbox::with_project();
    sb.ok("create a ./project");
    sb.remote("a --read-only");
    sb.ok("daemon stop");
    let open = || Store::open(sb.home.join("store"), Opener::default()).unwrap();
    let store = open();
    let info = store.info("a").unwrap();
    let damaged = info.note.slice(..3);
    store.set_note(info.id, damaged.clone()).unwrap();
    store.close().unwrap();

    sb.fails("export a", &["record of the share a", "sandfs unexport a"]);
    let status = sb.run("status a");
    assert!((status.stdout + &status.stderr).contains("record of the share a"));
    sb.ok("daemon stop");
    assert_eq!(open().info("a").unwrap().note, damaged);

    sb.ok("unexport a");
    assert_eq!(sb.remote("a").read("README.md").unwrap(), "readme\n");
}

#[test]
fn a_record_of_the_share_of_all_workspaces_that_cannot_be_read_is_reported_and_kept() {
    let sb = Sandbox::with_project();
    sb.ok("create a ./project");
    sb.ok("daemon stop");
    sb.write("home/run/overview", "\x01");
    sb.fails("changes a", &["overview", "remove it"]);
    assert_eq!(sb.read("home/run/overview"), "\x01");
    std::fs::remove_file(sb.path("home/run/overview")).unwrap();
    sb.ok("changes a");
}
