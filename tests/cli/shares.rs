//! What `export` offers, as two independent clients see it: `nfs3_client` and libnfs.

use std::net::TcpStream;

use nfs3_client::nfs3_types::nfs3::nfsstat3::*;
use serde_json::json;

use crate::support::{Remote, TestEnv, eventually, keys, noise};

#[test]
fn export_prints_a_mount_command_and_describes_the_share() {
    let env = TestEnv::with_project();
    let share = env.json("export ./project");
    assert_eq!(keys(&share), "name host port path mount_options mount_command url");
    assert_eq!([&share["host"], &share["path"]], ["127.0.0.1", "/project"]);
    assert_eq!(share["port"], env.json("daemon status")["port"]);
    let [options, command] = ["mount_options", "mount_command"].map(|k| share[k].as_str().unwrap());
    for option in ["vers=3", "hard", "nolock", "nosuid", &format!("port={}", share["port"])] {
        assert!(options.split(',').any(|given| given == option), "{option}");
    }
    let expected = format!("mount -t nfs -o {options} localhost:/project $DIR/home/mnt/project");
    assert_eq!(command.trim_start_matches("sudo "), env.expand(&expected));
    env.check("export project", 0, &format!("{command}\n"), "");
    assert!(env.path("home/mnt/project").is_dir());
}

#[test]
fn libnfs_lists_reads_and_writes_through_the_url() {
    let env = TestEnv::with_project();
    env.write("upload", noise(1, 3_000_000));
    let share = env.json("export ./project");
    let url = share["url"].as_str().unwrap();
    let listed = env.sh(&format!("nfs-ls -R '{url}' | awk '{{print $NF}}' | sort"));
    assert_eq!(listed, "README.md\nsrc\nsrc/lib\nsrc/lib/util.py\nsrc/main.py\n");
    let file = url.replace('?', "/src/big?");
    env.sh(&format!("nfs-cp upload '{file}'; nfs-cat '{file}' | cmp - upload"));
    env.check("changes project", 0, "A src/big\n", "");
}

#[test]
fn handles_survive_a_kill_and_a_stop() {
    let env = TestEnv::with_project();
    let mut remote = env.remote("./project");
    let files = [remote.find("src/lib/util.py").unwrap(), remote.write("new", "new\n").unwrap()];
    remote.rename("src", "moved").unwrap();
    let attrs = files.clone().map(|file| format!("{:?}", remote.attr(&file).unwrap()));
    let ends: [fn(&TestEnv); 3] =
        [TestEnv::kill_server, TestEnv::kill_daemon, |env| _ = env.ok("daemon stop")];
    for end in ends {
        end(&env);
        let mut remote = env.remote("project");
        assert_eq!(files.clone().map(|file| format!("{:?}", remote.attr(&file).unwrap())), attrs);
        assert_eq!(remote.read_at(&files[0], 0).unwrap(), b"util\n");
        assert_eq!(remote.read_at(&files[1], 0).unwrap(), b"new\n");
    }
}

#[test]
fn handles_are_stale_for_good_after_unexport_and_delete() {
    let env = TestEnv::with_project();
    for end in ["unexport project", "delete project"] {
        let share = env.json("export ./project");
        let mut remote = Remote::mount(&share).unwrap();
        let file = remote.find("README.md").unwrap();
        env.check(end, 0, "", "");
        assert_eq!(remote.attr(&file).err(), Some(NFS3ERR_STALE));
        env.kill_server();
        assert!(Remote::mount(&share).is_err());
        assert_eq!(env.remote("./project").attr(&file).err(), Some(NFS3ERR_STALE));
    }
}

/// A listing stays as it was first read, so a file added later shows only in unlisted directories.
#[test]
fn exporting_lists_nothing_but_the_root() {
    let env = TestEnv::with_project();
    let mut remote = env.remote("./project");
    assert_eq!(remote.list("").unwrap(), "README.md src");
    ["fork project fork", "changes project", "status fork"]
        .iter()
        .for_each(|line| _ = env.ok(line));
    env.sh("cd project; touch late src/late src/lib/late");
    assert_eq!(remote.list("").unwrap(), "README.md src");
    assert_eq!(remote.list("src").unwrap(), "late lib main.py");
    assert_eq!(remote.list("src/lib").unwrap(), "late util.py");
}

#[test]
fn a_home_inside_the_source_is_skipped() {
    let mut env = TestEnv::with_project();
    env.home = env.path("project/src/.sandfs");
    let mut remote = env.remote("./project");
    assert_eq!(remote.list("src").unwrap(), "lib main.py");
    assert_eq!(remote.find("src/.sandfs").err(), Some(NFS3ERR_NOENT));
}

#[test]
fn options_stay_until_unexport_and_a_fork_can_be_written() {
    let env = TestEnv::with_project();
    let share = env.json("export ./project --read-only --sync");
    assert!(share["mount_options"].as_str().unwrap().ends_with(",ro"));
    env.kill_server();
    let again = env.run("export project");
    assert_eq!(again.stderr, "project keeps --read-only --sync until it is unexported\n");
    assert_eq!(env.remote("project").write("new", "x").err(), Some(NFS3ERR_ROFS));
    env.ok("fork project fork");
    assert_eq!(env.json("status fork")["options"], json!(["--sync"]));
    env.ok("unexport project");
    assert_eq!(env.json("status project")["exported"], false);
    env.remote("project").write("new", "x").unwrap();
}

#[test]
fn a_ticket_stays_spent_across_a_kill() {
    let env = TestEnv::with_project();
    let [first, second] = [(); 2].map(|()| env.json("export ./project --ticket"));
    let mut plain = first.clone();
    plain["path"] = json!("/project");
    assert!(Remote::mount(&plain).is_err());
    let root = Remote::mount(&first).unwrap().root;
    env.kill_server();
    assert!(Remote::mount(&first).is_err());
    assert!(Remote::mount(&second).unwrap().attr(&root).is_ok());
}

#[test]
fn listen_serves_ticket_holders_on_a_second_address_while_it_is_wanted() {
    let env = TestEnv::with_project();
    let [first, second] = [(); 2].map(|()| env.json("export ./project --listen 127.0.0.2"));
    assert_eq!((&first["host"], &first["port"]), (&json!("127.0.0.2"), &second["port"]));
    let mut plain = first.clone();
    plain["path"] = json!("/project");
    assert!(Remote::mount(&plain).is_err());
    let file = Remote::mount(&first).unwrap().write("new", "x").unwrap();
    env.kill_server();
    assert_eq!(Remote::mount(&second).unwrap().read_at(&file, 0).unwrap(), b"x");
    env.ok("unexport project");
    let address = ("127.0.0.2", first["port"].as_u64().unwrap() as u16);
    eventually("the listener is closed", || TcpStream::connect(address).is_err());
}

#[test]
fn a_source_that_has_gone_fails_only_its_own_reads() {
    let env = TestEnv::with_project();
    env.remote("./project").write("new", "kept").unwrap();
    env.sh("sandfs daemon stop; mv project away");
    let mut remote = env.remote("project");
    assert_eq!(remote.read("README.md").err(), Some(NFS3ERR_IO));
    assert_eq!(remote.read("new").unwrap(), "kept");
    assert!(env.read("home/daemon.log").contains("README.md"));
    env.sh("mv away project");
    assert_eq!(remote.read("README.md").unwrap(), "readme\n");
}

#[test]
fn a_share_for_windows_answers_portmap_and_waits_for_slow_calls() {
    let env = TestEnv::with_project();
    // Each address has only one port 111, so the test uses its own address.
    let ip = format!("127.111.{}.{}", fastrand::u8(..), fastrand::u8(1..255));
    let line = format!("export ./project --client windows --listen {ip}");
    if std::net::TcpListener::bind((&*ip, 111)).is_err() {
        return env.fails(&line, &["portmap"]);
    }
    assert!(env.ok(&line).contains("timeout=60"));
    TcpStream::connect((&*ip, 111)).unwrap();
}
