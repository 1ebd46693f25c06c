//! Unmounting while the mount is in use, or has no daemon.

use std::{fs::File, io::read_to_string};

use rustix::process::Signal;

use crate::{
    mounted,
    support::{DAEMON, TestEnv, signal},
};

#[test]
fn a_busy_mount_names_its_user_and_all_goes_on() {
    let env = TestEnv::with_project().owned_by(DAEMON);
    env.sh(r#"sandfs mount ./project ./ws; cd ws/src; sleep 1000 >&- 2>&- & cd ../..
             trap 'kill $!' EXIT
             for line in 'unmount ws' 'unexport ws' 'delete ws' 'daemon stop'; do
               refuses "in use by sleep (process $!)" sandfs $line
             done
             echo new > ws/new; kill $!; trap - EXIT; wait; sandfs unmount ws"#);
    env.check("changes ws", 0, "A new\n", "");
}

#[test]
fn after_a_forced_unmount_programs_keep_the_files_that_they_have_open() {
    let env = mounted();
    let removed = File::open(env.path("ws/README.md")).unwrap();
    env.sh("rm ws/README.md; exec 3>ws/late; sandfs unmount --force ws; test ! -e ws/src
           echo late >&3");
    assert_eq!(read_to_string(removed).unwrap(), "readme\n");
    assert_eq!(env.remote("ws").read("late").unwrap(), "late\n");
}

#[test]
fn a_new_mount_leaves_the_open_files_of_a_forced_unmount_alone() {
    let env = mounted();
    let removed = File::open(env.path("ws/README.md")).unwrap();
    env.sh("rm ws/README.md; sandfs unmount --force ws; sandfs mount ws ./again");
    assert_eq!(read_to_string(removed).unwrap(), "readme\n");
}

#[test]
fn unmount_starts_a_dead_daemon_again() {
    let env = mounted();
    env.sh("echo new > ws/new");
    env.kill_daemon();
    env.check("unmount ./ws", 0, "", "");
    env.sh("rmdir ws; same \"$(sandfs changes ws)\" 'A new'");
}

#[test]
fn unmount_works_when_no_daemon_can_start() {
    let env = mounted();
    env.sh("ls -R ws");
    env.kill_daemon();
    env.write("home/store/format", "sandfs store format 99\n".repeat(2));
    env.fails("changes ws/src", &["format 99"]);
    let ran = env.run("unmount ws/src");
    assert!(ran.status == 0 && ran.stderr.contains("unmounting without the daemon"), "{ran:?}");
    env.sh("rmdir ws");
}

#[test]
fn unmount_works_when_the_daemon_hangs() {
    let env = mounted();
    let server = env.server();
    signal(server, Signal::STOP);
    let ran = env.run("unmount ./ws");
    signal(server, Signal::CONT);
    assert!(ran.status == 0 && ran.stderr.contains("did not answer"), "{ran:?}");
    env.sh("rmdir ws");
}

#[test]
fn the_port_cannot_change_under_a_mount() {
    let env = mounted();
    env.kill_daemon();
    env.fails("daemon start --port 0", &["$DIR/ws needs the old port"]);
    env.ok("daemon stop");
    env.sh("rmdir ws");
}

#[test]
fn a_workspace_is_renamed_only_once_it_is_unmounted() {
    let env = mounted();
    env.sh("echo new > ws/new");
    env.fails("rename ws next", &["NFS mount at $DIR/ws", "sandfs mount next DIR"]);
    env.sh("sandfs unmount ./ws; sandfs rename ws next; sandfs mount next ./ws
           same $(cat ws/new) new");
}
