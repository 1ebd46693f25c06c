//! Mounts that trust their cache at `open` send fewer calls, and still show every change.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::FileExt,
};

use crate::{
    calls, mounted, mounted_work_tree,
    support::{TestEnv, eventually, noise},
};

fn is_nocto(env: &TestEnv, dir: &str) -> bool {
    env.sh(&format!("findmnt -no OPTIONS {dir}")).trim().split(',').any(|it| it == "nocto")
}

#[track_caller]
fn comes_to_show(env: &TestEnv, path: &str, text: &str) {
    let shows_it = || fs::read_to_string(env.path(path)).is_ok_and(|found| found == text);
    eventually(&format!("{path} shows {text:?}"), shows_it);
}

/// Edits a source's file in each way that editors and tools do, after the mount has cached it.
fn edits_show(env: &TestEnv, dir: &str, file: &str) {
    let [source, seen] = [format!("project/{dir}/{file}"), format!("ws/{dir}/{file}")];
    env.read(&seen);
    for text in ["one", "two", "a longer one", "x"] {
        env.write(&source, text);
        comes_to_show(env, &seen, text);
    }
    env.sh(&format!("printf saved > project/temp; mv project/temp {source}"));
    comes_to_show(env, &seen, "saved");
    env.sh(&format!("rm -r project/{dir}; mkdir -p project/{dir}; printf again > {source}"));
    comes_to_show(env, &seen, "again");
    env.write(&source, "in the new folder");
    comes_to_show(env, &seen, "in the new folder");
}

#[test]
fn nocto_is_the_default_only_where_no_source_follows() {
    let env = mounted_work_tree();
    env.sh("sandfs fork ws ./fork; sandfs fork ws ./asking --cto; sandfs fork asking ./heir
            sandfs mount ./project ./following --follow
            mkdir plain; sandfs mount ./plain ./folder; sandfs mount ./plain ./frozen --frozen
            sandfs mount git:./project ./commit");
    let dirs = ["ws", "fork", "frozen", "commit", "asking", "heir", "following", "folder"];
    let with_nocto = Vec::from_iter(dirs.into_iter().filter(|dir| is_nocto(&env, dir)));
    assert_eq!(with_nocto, dirs[..4]);
}

#[test]
fn a_cached_file_is_opened_and_read_with_no_call() {
    let env = mounted_work_tree();
    let read_all = || ["ws/README.md", "ws/src/main.py", "ws/build/out"].map(|it| env.read(it));
    let first = read_all();
    let count = || ["GETATTR", "ACCESS", "LOOKUP", "READ"].map(|it| calls(&env, "ws", it));
    let before = count();
    assert_eq!((read_all(), count()), (first, before));
}

#[test]
fn a_file_is_not_read_again_after_its_writer_renames_links_or_protects_it() {
    let env = mounted_work_tree();
    let mut kept = 0;
    for round in 0..10 {
        let [draft, link, last] =
            ["draft", "link", "last"].map(|it| env.path(format!("ws/{it}{round}")));
        let before = calls(&env, "ws", "READ");
        fs::write(&draft, "object").unwrap();
        fs::set_permissions(&draft, std::os::unix::fs::PermissionsExt::from_mode(0o444)).unwrap();
        fs::hard_link(&draft, &link).unwrap();
        fs::remove_file(&draft).unwrap();
        fs::rename(&link, &last).unwrap();
        assert_eq!(fs::read(&last).unwrap(), b"object");
        kept += usize::from(calls(&env, "ws", "READ") == before);
    }
    // A round that a busy machine stretches over a second gets a new ctime.
    assert!(kept >= 5, "{kept}");

    env.read("ws/README.md");
    let before = calls(&env, "ws", "READ");
    fs::rename(env.path("ws/README.md"), env.path("ws/moved")).unwrap();
    assert_eq!((env.read("ws/moved").as_str(), calls(&env, "ws", "READ")), ("readme\n", before));
}

#[test]
fn an_edit_to_an_ignored_file_shows_and_one_to_a_tracked_file_waits_for_a_refresh() {
    let env = mounted_work_tree();
    assert_eq!(env.read("ws/README.md"), "readme\n");
    env.write("project/README.md", "edited");
    edits_show(&env, "build", "out");
    assert_eq!(env.read("ws/README.md"), "readme\n");
    env.sh("sandfs refresh ws");
    assert_eq!(env.read("ws/README.md"), "edited");
}

#[test]
fn file_events_keep_a_plain_folder_true() {
    let env = TestEnv::with_project();
    env.ok("mount ./project ./ws --nocto");
    assert!(is_nocto(&env, "ws"));
    edits_show(&env, "src/lib", "util.py");
}

#[test]
fn an_edit_that_gives_no_event_shows_too() {
    let env = mounted_work_tree();
    env.sh("ln project/build/out elsewhere");
    assert_eq!(env.read("ws/build/out"), "built\n");
    env.write("elsewhere", "through another name");
    comes_to_show(&env, "ws/build/out", "through another name");
}

#[test]
fn a_following_source_that_is_mapped_later_is_kept_true() {
    let env = mounted_work_tree();
    env.write("data/table", "first");
    assert!(!env.path("ws/data").exists());
    env.sh("sandfs map ws /data ./data");
    assert_eq!(env.read("ws/data/table"), "first");
    env.write("data/table", "second");
    comes_to_show(&env, "ws/data/table", "second");
}

#[test]
fn a_reader_never_gets_parts_of_two_versions() {
    let env = mounted_work_tree();
    let [old, new] = [1, 2].map(|seed| noise(seed, 12 << 20));
    env.write("project/build/large", &old);
    env.sh("sandfs refresh ws");
    let mut file = File::open(env.path("ws/build/large")).unwrap();
    let mut start = [0; 100];
    file.read_exact(&mut start).unwrap();
    assert_eq!(start, old[..100]);

    let mtime = || fs::metadata(env.path("ws/build/large")).unwrap().modified().unwrap();
    let before = mtime();
    env.write("project/build/new", &new);
    env.sh("mv project/build/new project/build/large");
    eventually("the mount learns of the new version", || mtime() != before);
    assert_eq!(file.read_at(&mut start, 11 << 20).unwrap_err().raw_os_error(), Some(5));
    assert!(fs::read(env.path("ws/build/large")).unwrap() == new);
}

#[test]
fn the_write_of_another_nfs_client_shows_at_once() {
    let env = mounted_work_tree();
    let mut other = env.remote("ws");
    for text in ["one", "two", "three"] {
        env.read("ws/README.md");
        other.remove("README.md").unwrap();
        assert!(!env.path("ws/README.md").exists());
        let file = other.write("README.md", text).unwrap();
        assert_eq!(env.read("ws/README.md"), text);
        other.write_at(&file, 0, b"X").unwrap();
        assert_eq!(env.read("ws/README.md"), format!("X{}", &text[1..]));
    }
}

#[test]
fn following_files_stay_true_across_a_restart_of_the_daemon() {
    let env = mounted_work_tree();
    assert_eq!(env.read("ws/build/out"), "built\n");
    env.kill_daemon();
    env.write("project/build/out", "while no daemon ran");
    env.ok("list");
    comes_to_show(&env, "ws/build/out", "while no daemon ran");
    env.kill_server();
    edits_show(&env, "build", "out");
}

#[test]
fn a_plain_folder_shows_an_edit_at_the_very_next_open() {
    let env = mounted();
    for round in 0..50 {
        env.write("project/README.md", round.to_string());
        assert_eq!(env.read("ws/README.md"), round.to_string());
    }
}
