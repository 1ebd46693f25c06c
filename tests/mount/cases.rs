//! What users of similar file systems have seen go wrong.

use std::{
    fs::{self, File, TryLockError},
    io::{Read, Write},
    os::unix::net::{UnixListener, UnixStream},
};

use crate::{
    mounted, remount, store_size,
    support::{DAEMON, TestEnv},
};

#[test]
fn a_user_writes_a_file_that_was_created_read_only() {
    let env = TestEnv::with_project().owned_by(DAEMON);
    env.ok("mount ./project ./ws");
    env.sh("umask 333; create() { echo blob | dd of=ws/object conv=excl,fsync status=none; }
           create; refuses 'File exists' create
           refuses 'Permission denied' tee ws/object");
    remount(&env);
    assert_eq!(env.sh("stat -c '%a %U' ws/object; cat ws/object"), "444 daemon\nblob\n");
}

#[test]
fn overwriting_a_base_file_as_the_first_call_is_saved() {
    let env = mounted();
    env.sh("echo new > ws/README.md");
    remount(&env);
    assert_eq!([env.read("ws/README.md"), env.read("project/README.md")], ["new\n", "readme\n"]);
}

#[test]
fn a_working_directory_follows_its_rename() {
    let env = mounted();
    env.sh("cd ws; mkdir p; cd p; mv ../p ../q; touch f");
    env.check("changes ws", 0, "A q/f\n", "");
}

#[test]
fn a_hard_link_to_a_base_file_is_the_same_inode() {
    let env = mounted();
    let number = env.sh("cd ws; stat -c %i README.md; ln README.md b; echo more >> b");
    remount(&env);
    for name in ["README.md", "b"] {
        let seen = env.sh(&format!("cd ws; stat -c %i {name}; stat -c %h {name}; cat {name}"));
        assert_eq!(seen, format!("{number}2\nreadme\nmore\n"));
    }
}

#[test]
fn sockets_fifos_and_locks_work() {
    let env = mounted();
    let listener = UnixListener::bind(env.path("ws/socket")).unwrap();
    UnixStream::connect(env.path("ws/socket")).unwrap().write_all(b"hello").unwrap();
    assert_eq!(std::io::read_to_string(listener.accept().unwrap().0).unwrap(), "hello");
    env.sh("mkfifo ws/fifo; echo through > ws/fifo & same $(cat ws/fifo) through");

    let [first, second] = [(); 2].map(|()| File::open(env.path("ws/README.md")).unwrap());
    first.try_lock().unwrap();
    assert!(matches!(second.try_lock(), Err(TryLockError::WouldBlock)));
    env.sh("flock -n -E 11 ws/README.md true || same $? 11; refuses '' flock -n ws/README.md true");
}

fn with_3000_files() -> (TestEnv, Vec<String>) {
    let env = TestEnv::new();
    let names = Vec::from_iter((0..3000).map(|n| format!("file-{n:04}")));
    fs::create_dir_all(env.path("project/many")).unwrap();
    names.iter().for_each(|name| drop(File::create(env.path("project/many").join(name)).unwrap()));
    (env, names)
}

#[test]
fn a_long_listing_has_each_name_once_with_and_without_readdirplus() {
    let (env, names) = with_3000_files();
    let printed = env.ok("export ./project");
    for options in ["-o ", "-o nordirplus,"] {
        env.sh(&printed.replace("-o ", options));
        assert_eq!(env.sh("ls home/mnt/project/many").lines().collect::<Vec<_>>(), names);
        env.ok("unmount project");
    }
}

#[test]
fn a_directory_is_emptied_within_one_listing() {
    let (env, _) = with_3000_files();
    env.ok("mount ./project ./ws");
    let entries = fs::read_dir(env.path("ws/many")).unwrap();
    let removed = entries.map(|entry| fs::remove_file(entry.unwrap().path()).unwrap());
    assert_eq!(removed.count(), 3000);
    fs::remove_dir(env.path("ws/many")).unwrap();
}

#[test]
fn an_untouched_directory_keeps_its_times_and_has_a_link() {
    let env = mounted();
    let stat = || env.sh("stat -c '%h %i %x %y %z' ws ws/src; ls ws/src");
    let first = stat();
    env.ok("daemon stop");
    env.ok("mount ws ./ws");
    assert_eq!(stat(), first);
    assert!(!first.lines().any(|line| line.starts_with("0 ")), "{first}");
}

#[test]
fn an_open_file_outlives_its_directory_and_is_freed_at_close() {
    let env = mounted();
    env.sh("cd ws; echo own > src/lib/own; exec 3<src/lib/util.py 4<src/lib/own; rm -r src/lib
           same \"$(ls -A src)\" main.py; same $(cat <&3) util; same $(cat <&4) own
           same \"$(sandfs changes ws --all)\" 'D src/lib/util.py'; sandfs fork ws fork");
    env.check("changes fork --all", 0, "D src/lib/util.py\n", "");
    crate::support::eventually("the file is freed", || env.json("status ws")["bytes"] == 0);
}

#[test]
fn a_file_that_is_replaced_while_open_still_reads_as_it_was() {
    let env = mounted();
    let mut old = File::open(env.path("ws/README.md")).unwrap();
    env.sh("cd ws; echo saved > .draft; mv .draft README.md");
    env.check("changes ws --all", 0, "M README.md\n", "");
    let mut text = String::new();
    old.read_to_string(&mut text).unwrap();
    assert_eq!([text, env.read("ws/README.md")], ["readme\n", "saved\n"]);
}

#[test]
fn a_base_directory_is_renamed_with_all_that_it_holds() {
    let env = mounted();
    fs::rename(env.path("ws/src"), env.path("ws/moved")).unwrap();
    remount(&env);
    env.sh("diff -r project/src ws/moved; test ! -e ws/src");
}

#[test]
fn a_base_directory_that_is_removed_and_made_again_in_a_fork_is_empty() {
    let env = mounted();
    env.sh("rm -r ws/src; sandfs fork ws ./fork; mkdir fork/src; same \"$(ls -A fork/src)\" ''");
}

#[test]
fn a_base_script_stays_executable() {
    let env = TestEnv::new();
    env.sh("mkdir project; echo 'echo one' > project/run; chmod 755 project/run
           sandfs mount ./project ./ws; echo 'echo two' >> ws/run");
    remount(&env);
    assert_eq!(env.sh("stat -c %a ws/run; ws/run"), "755\none\ntwo\n");
}

#[test]
fn reading_changes_nothing_and_stores_no_content() {
    let env = TestEnv::with_project();
    env.write("project/long", "a line to look for\n".repeat(10_000));
    env.sh("sandfs mount ./project ./ws; same $(grep -r 'to look' ws | wc -l) 10000");
    env.check("changes ws --all", 0, "", "");
    env.sh("sandfs daemon stop; refuses '' grep -r 'to look' home/store");
}

#[test]
fn a_commit_to_a_large_base_database_costs_its_own_pages() {
    let env = TestEnv::new();
    env.sh("mkdir project; sqlite3 project/db 'create table t(b);
             insert into t select zeroblob(100000) from generate_series(1, 1000)'
           sandfs mount ./project ./ws; sqlite3 ws/db 'insert into t values(0)'");
    let pinned = store_size(&env);
    assert!(pinned > 100_000_000);
    env.sh("for row in {1..20}; do echo \"insert into t values($row);\"; done | sqlite3 ws/db");
    assert!(store_size(&env) < pinned + 20 * (64 << 10));
    remount(&env);
    assert_eq!(env.sh("sqlite3 ws/db 'select count(*) from t'"), "1021\n");
}

#[test]
fn an_untouched_file_follows_the_host_and_a_written_one_does_not() {
    mounted().sh("echo more >> ws/src/main.py; same $(cat ws/README.md) readme
                  echo a-longer-text | tee project/README.md > project/src/main.py
                  same $(cat ws/README.md) a-longer-text
                  echo b > project/README.md; same $(cat ws/README.md) b
                  same \"$(echo $(cat ws/src/main.py))\" 'main more'");
}
