//! Each mistake gets an error that names its cause and the next step, and leaves nothing behind.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::net::UnixStream,
};

use crate::support::{CommandOutput, NOBODY, TestEnv, fingerprint};

#[test]
fn a_missing_or_unfit_source_makes_no_workspace() {
    let env = TestEnv::with_project();
    for line in ["export ./gone", "create a ./gone", "fork ./gone a", "create a --map x=./gone"] {
        env.fails(line, &["$DIR/gone", "no such file"]);
    }
    env.fails("export ./project/README.md", &["README.md"]);
    env.fails("export ./home", &["$DIR/home"]);
    env.sh("ln -s loop loop");
    env.fails("export ./loop", &["loop", "symbolic links"]);
    assert_eq!(env.names(), "");
}

#[test]
fn the_advice_fits_the_kind_of_source() {
    let env = TestEnv::with_project();
    env.sh("tar cf project.tar project; cd project; git init -q; git add .
            git -c user.name=test -c user.email=test@example.com commit -qm all");
    env.fails("create file ./project.tar", &["project.tar is a file", "write archive: before it"]);
    for (name, source, flag) in
        [("commit", "git:./project", "--branch"), ("archive", "archive:./project.tar", "--to")]
    {
        env.ok(&format!("create {name} {source}"));
        env.put(name, "new", "text");
        env.fails(&format!("apply {name}"), &["cannot be written", flag]);
    }
}

#[test]
fn a_bare_word_is_a_workspace_even_if_a_folder_has_that_name() {
    let env = TestEnv::with_project();
    for line in ["export project", "mount project ws", "fork project a", "create a project"] {
        env.fails(line, &["./project"]);
    }
    for verb in ["status", "changes", "unexport", "unmount", "delete", "export"] {
        env.fails(&format!("{verb} nothing"), &["no workspace named nothing", "sandfs list"]);
    }
    env.fails("changes ./project", &["no workspace is mounted at ./project"]);
    env.ok("create a");
    env.fails("unmount a", &["a is not mounted"]);
}

#[test]
fn wrong_usage_has_status_2() {
    let env = TestEnv::with_project();
    env.ok("create a");
    for line in [
        "",
        "nonsense",
        "mount ./project",
        "mount --all ws ./project",
        "fork a b --count 0",
        "create b --map no-sign",
        "export a --name b",
        "export a --no-pin",
        "export a --listen nowhere",
    ] {
        let ran = env.run(line);
        assert!(ran.status == 2 && ran.stdout.is_empty() && ran.stderr.len() > 20, "{ran:?}");
    }
    assert_eq!(env.names(), "a");
}

#[test]
fn a_taken_port_is_named() {
    let env = TestEnv::with_project();
    let writer = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = writer.local_addr().unwrap();
    let port = address.port().to_string();
    env.fails(&format!("daemon start --port {port}"), &[&port, "in use", "--port"]);
    env.fails(&format!("export ./project --listen {address}"), &[&port, "in use", "--listen"]);
    assert_eq!(env.names(), "");
    env.fails(&format!("daemon start --port {port}"), &["runs on port", "sandfs daemon stop"]);
}

#[test]
fn a_folder_that_holds_files_is_not_mounted_over() {
    let env = TestEnv::with_project();
    env.fails("mount ./project/src ./project", &["would hide its files", "empty folder"]);
    env.fails("fork ./project ./project/src", &["would hide its files"]);
    env.fails("mount ./project ./project/README.md", &["Not a directory"]);
    assert_eq!(env.names(), "");
}

/// The mount fails on every machine: either the kernel has no NFS client, or the path has no sudo.
#[test]
fn a_machine_that_cannot_mount_says_what_still_works() {
    let mut env = TestEnv::with_project();
    if rustix::process::geteuid().is_root() {
        env = env.owned_by(NOBODY);
    }
    let has_client = env.json("check")["nfs_client"]["ok"] == true;
    let cause = if has_client { "sudo is not installed" } else { "has no NFS client" };
    for line in
        ["mount ./project ws/a --via nfs", "fork ./project ws/a --via nfs", "mount --all ws/all"]
    {
        let ran = CommandOutput::of(env.command(line).env("PATH", ""));
        let says_all = ran.stderr.contains(cause) && ran.stderr.contains("These need no mount");
        assert!(ran.status == 1 && says_all, "{ran:?}");
    }
    assert_eq!((env.names().as_str(), env.path("ws").exists()), ("", false));
}

#[test]
fn a_newer_store_is_refused_with_nothing_touched() {
    let env = TestEnv::new();
    env.ok("create a");
    env.ok("daemon stop");
    env.write("home/store/format", "sandfs store format 99\n".repeat(2));
    let before = fingerprint(&env.home);
    let ours = format!("up to format {}", sandfs_core::FORMAT_VERSION);
    for line in ["list", "daemon start", "daemon run"] {
        env.fails(line, &["format 99", &ours, "upgrade sandfs"]);
    }
    assert_eq!(fingerprint(&env.home), before);
}

#[test]
fn a_home_that_cannot_be_made_is_named() {
    let mut env = TestEnv::with_project();
    env.home = env.path("project/README.md/home");
    env.fails("list", &["$DIR/project/README.md/home", "SANDFS_HOME"]);
}

#[test]
fn the_daemon_goes_on_after_nonsense_on_either_socket() {
    let env = TestEnv::with_project();
    let share = env.json("export ./project");
    let server = env.server();
    let port = share["port"].as_u64().unwrap() as u16;
    for nonsense in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0xff; 64], &[0x80, 0, 0, 1, 7]] {
        let mut nfs = TcpStream::connect(("127.0.0.1", port)).unwrap();
        nfs.write_all(nonsense).unwrap();
        nfs.read_to_end(&mut Vec::new()).unwrap();
    }
    let mut control = UnixStream::connect(env.home.join("run/control")).unwrap();
    control.write_all(&[2, 0, 0, 0, 0xff, 0xff]).unwrap();
    control.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(env.remote("project").read("README.md").unwrap(), "readme\n");
    assert_eq!(env.server(), server);
}

#[test]
fn the_help_of_each_command_begins_with_its_own_summary() {
    let env = TestEnv::new();
    let help = env.ok("--help");
    let groups = help.lines().take_while(|line| *line != "Options:");
    let listed = Vec::from_iter(groups.filter_map(|line| line.strip_prefix("  ")?.split_once(' ')));
    assert!(listed.len() > 30, "{help}");
    for (name, summary) in listed.into_iter().filter(|it| it.0 != "help") {
        assert_eq!(env.ok(&format!("{name} -h")).lines().next(), Some(summary.trim()));
    }
}

#[test]
fn every_way_to_ask_for_help_shows_the_groups() {
    let env = TestEnv::new();
    let help = env.ok("--help");
    assert!(help.contains("\nRun commands:\n  run "), "{help}");
    assert_eq!(env.ok("-h"), help);
    assert_eq!(env.ok("help"), help);
    env.check("", 2, "", &help);
}
