//! `mount --all`: one mount in which every exported workspace is a folder.

use serde_json::json;

use crate::{
    mounted,
    support::{DAEMON, TestEnv},
};

#[test]
fn a_user_needs_one_sudo_for_any_number_of_forks() {
    let env = TestEnv::with_project();
    env.write("bin/sudo", "#!/bin/sh\necho used >> $HOME/sudo.log\nexec /usr/bin/sudo \"$@\"\n");
    let env = env.owned_by(DAEMON);
    env.sh("chmod +x bin/sudo; sandfs mount --all all; same \"$(ls all)\" ''
           test ! -e all/base; sandfs export ./project --name base; echo new > all/base/new
           test ! -e all/try-2; sandfs fork all/base try --count 2; same $(cat all/try-2/new) new
           sandfs fork ./project fresh; same \"$(cd all; echo *)\" 'base fresh try-1 try-2'

           sandfs fork base ws/placed; echo own > ws/placed/own; same $(cat all/placed/own) own
           same \"$(sandfs changes ws/placed --since base)\" 'A own'");
    let places = json!([env.path("ws/placed"), env.path("all/placed")]);
    assert_eq!(env.json("status placed")["mounts"], places);
    env.sh("sandfs unmount ws/placed; rmdir ws/placed; sandfs mount placed ws/placed
           refuses 'sandfs unexport try-1' sandfs unmount all/try-1
           sandfs unexport try-1; test ! -e all/try-1
           sandfs delete --force try-2 placed; same \"$(cd all; echo *)\" 'base fresh'
           sandfs fork fresh try-2; test ! -e all/try-2/new; test -e all/try-2/src
           sandfs mount --all all");
    assert_eq!(env.read("sudo.log"), "used\n");
}

#[test]
fn workspaces_in_one_mount_stay_apart() {
    let env = TestEnv::with_project();
    env.sh("sandfs mount --all all; sandfs fork ./project w --count 2; cd all
           same $(find . -printf '%i\n' | sort | uniq -d | wc -l) 0
           refuses 'cross-device' ln w-1/README.md w-2/link
           refuses 'Read-only' mkdir w-3; refuses 'Read-only' rmdir w-1
           mv w-1/src w-2/moved; same $(cd w-2/moved/lib; cd -P ../../..; pwd) $PWD; df .");
    env.check("changes w-1", 0, "D src/lib/util.py\nD src/main.py\n", "");
    env.check("changes w-2", 0, "A moved/lib/util.py\nA moved/main.py\n", "");
}

#[test]
fn a_workspace_with_a_mount_of_its_own_shows_as_a_link_to_it() {
    let env = mounted();
    env.sh("sandfs mount --all all; same $(readlink all/ws) $PWD/ws; echo one > all/ws/new
           sandfs unmount ws; test ! -L all/ws; same $(cat all/ws/new) one
           sandfs mount ws ./ws; refuses '' flock ws/new flock -n all/ws/new true
           sandfs unmount all; same $(stat -c %s ws/new) 4");
    env.put("ws", "new", "longer");
    env.sh("same $(stat -c %s ws/new) 6; sandfs daemon stop; rmdir all ws");
}

#[test]
fn a_folder_keeps_its_options_while_it_shows() {
    let env = TestEnv::with_project().owned_by(DAEMON);
    env.sh("sandfs mount --all all; sandfs mount ./project ws/a --read-only");
    let note = "a keeps --read-only until it is unexported\n";
    env.check("mount a ws/again", 0, "a is mounted at $DIR/ws/again\n", note);
    env.sh("refuses 'Read-only' touch ws/a/new");
}

#[test]
fn after_a_reboot_a_link_into_the_old_mount_is_in_nobodys_way() {
    let env = TestEnv::with_project().owned_by(DAEMON);
    env.sh("sandfs mount --all all; sandfs fork ./project ws/a; test -L ws/a; echo new > ws/a/new");
    env.kill_daemon();
    rustix::mount::unmount(env.path("all"), rustix::mount::UnmountFlags::DETACH).unwrap();
    assert_eq!(env.json("list")[0]["mounts"], json!([]));
    env.sh("sandfs mount a ws/a; same $(cat ws/a/new) new");
}
