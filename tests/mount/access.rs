//! Who gets in, and the options of a share.

use crate::{
    mounted,
    support::{DAEMON, NOBODY, ROOT, TestEnv},
};

fn url(env: &TestEnv, line: &str) -> String {
    env.json(line)["url"].as_str().unwrap().into()
}

#[test]
fn a_second_user_gets_in_neither_by_the_mount_nor_by_the_port() {
    let env = TestEnv::with_project().owned_by(DAEMON);
    env.sh("sandfs mount ./project ./ws; chmod 777 ws; cat ws/README.md");
    // Whichever user the client claims to be.
    let list = format!("nfs-ls '{}&uid=1&gid=1'", url(&env, "export ws"));
    assert!(env.sh(&list).contains("README.md") && env.sh_as(ROOT, &list).contains("README.md"));
    env.sh_as(
        NOBODY,
        &format!(
            "refuses 'Permission denied' cat ws/README.md; refuses 'Permission denied' ls ws
             refuses 'Permission denied' touch ws/new; refuses 'Permission denied' sandfs list; df ws
             refuses '' timeout 60 {list}"
        ),
    );
    assert!(env.read("home/daemon.log").contains("its socket belongs to user 65534"));
    env.sh_as(ROOT, "same $(cat ws/README.md) readme");
}

#[test]
fn with_allow_other_a_second_user_gets_what_the_modes_allow() {
    let env = TestEnv::with_project().owned_by(DAEMON);
    env.sh("sandfs mount ./project ./ws --allow-other; chmod 1777 ws; chmod 600 ws/src/main.py");
    env.sh_as(
        NOBODY,
        "cd ws; same $(cat README.md) readme; touch own; same $(stat -c %U own) nobody
         refuses 'Permission denied' cat src/main.py; refuses 'not permitted' rm -f README.md",
    );
}

#[test]
fn mount_all_with_allow_other_opens_its_folders_to_a_second_user() {
    let env = TestEnv::with_project();
    env.sh("sandfs mount --all all --allow-other; sandfs fork ./project a");
    env.sh_as(NOBODY, "same $(cat all/a/README.md) readme; refuses 'denied' touch all/a/new");
    env.sh("sandfs unmount all; sandfs mount --all all");
    env.sh_as(NOBODY, "refuses 'Permission denied' cat all/a/README.md");
}

#[test]
fn read_only_holds_even_if_the_mount_is_made_writable() {
    let env = TestEnv::with_project();
    env.sh("sandfs mount ./project ./ws --read-only; refuses 'Read-only' touch ws/new
           mount -i -o remount,rw ws; same $(cat ws/README.md) readme
           refuses 'Read-only' mkdir ws/new; refuses 'Read-only' rm -f ws/README.md
           sandfs fork ws ./fork; touch fork/new
           sandfs unmount ws; sandfs mount ws ./ws; touch ws/new");
}

#[test]
fn a_ticket_mounts_once() {
    let env = TestEnv::with_project();
    let printed = env.ok("export ./project --ticket");
    env.sh(&format!("{printed} same $(cat home/mnt/project/README.md) readme"));
    env.ok("unmount project");
    env.sh(&format!("refuses 'access denied' {printed}"));
    env.sh("sandfs mount project ./ws; sandfs fork ./ws ./fork; sandfs mount --all all
           same \"$(ls all)\" ''; test ! -e fork/new");
    env.put("fork", "new", "x");
    env.kill_server();
    assert_eq!([env.read("fork/new"), env.read("ws/README.md")], ["x", "readme\n"]);
}

#[test]
fn a_mount_through_listen_works_as_printed_and_survives_a_kill() {
    for address in ["127.0.0.2", "[::1]"] {
        let env = TestEnv::with_project();
        env.sh(&env.ok(&format!("export ./project --listen {address}")));
        env.sh("echo one > home/mnt/project/new");
        env.kill_server();
        env.sh("echo two >> home/mnt/project/new; sandfs unmount home/mnt/project");
        assert_eq!(env.json("status project")["bytes"], 8);
    }
}

#[test]
fn with_portmap_a_client_needs_no_port() {
    let env = TestEnv::with_project();
    env.ok("export ./project --portmap");
    env.sh("nfs-ls nfs://127.0.0.1/project | grep README.md
           mkdir ws; mount -t nfs -o vers=3,tcp,nolock 127.0.0.1:/project ws
           trap 'umount ws' EXIT; same $(cat ws/README.md) readme");
}

#[test]
fn dot_dot_and_symlinks_never_make_the_daemon_read_a_host_file() {
    let env = mounted();
    env.sh("echo secret > outside; ln -s $PWD/outside ws/absolute; ln -s ../outside ws/relative");
    let mut remote = env.remote("ws");
    assert_eq!(remote.list("../..").unwrap(), "README.md absolute relative src");
    assert!(remote.read("absolute").is_err() && remote.read("../outside").is_err());
}
