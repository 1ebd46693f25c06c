//! Each mistake gets an error that names its cause and the next step, and leaves nothing behind.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::net::UnixStream,
};

use crate::support::{NOBODY, Ran, Sandbox, fingerprint};

#[test]
fn a_missing_or_unfit_source_makes_no_workspace() {
    let sb = Sandbox::with_project();
    for line in ["export ./gone", "create a ./gone", "fork ./gone a", "create a --map x=./gone"] {
        sb.fails(line, &["$DIR/gone", "no such file"]);
    }
    sb.fails("export ./project/README.md", &["README.md"]);
    sb.fails("export ./home", &["$DIR/home"]);
    sb.sh("ln -s loop loop");
    sb.fails("export ./loop", &["loop", "symbolic links"]);
    assert_eq!(sb.names(), "");
}

#[test]
fn a_bare_word_is_a_workspace_even_if_a_folder_has_that_name() {
    let sb = Sandbox::with_project();
    for line in ["export project", "mount project ws", "fork project a", "create a project"] {
        sb.fails(line, &["./project"]);
    }
    for verb in ["status", "changes", "unexport", "unmount", "delete", "export"] {
        sb.fails(&format!("{verb} nothing"), &["no workspace named nothing", "sandfs list"]);
    }
    sb.fails("changes ./project", &["no workspace is mounted at ./project"]);
    sb.ok("create a");
    sb.fails("unmount a", &["a is not mounted"]);
}

#[test]
fn wrong_usage_has_status_2() {
    let sb = Sandbox::with_project();
    sb.ok("create a");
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
        let ran = sb.run(line);
        assert!(ran.status == 2 && ran.stdout.is_empty() && ran.stderr.len() > 20, "{ran:?}");
    }
    assert_eq!(sb.names(), "a");
}

#[test]
fn a_taken_port_is_named() {
    let (sb, holder) = (Sandbox::with_project(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = holder.local_addr().unwrap();
    let port = address.port().to_string();
    sb.fails(&format!("daemon start --port {port}"), &[&port, "in use", "--port"]);
    sb.fails(&format!("export ./project --listen {address}"), &[&port, "in use", "--listen"]);
    assert_eq!(sb.names(), "");
    sb.fails(&format!("daemon start --port {port}"), &["runs on port", "sandfs daemon stop"]);
}

#[test]
fn a_folder_that_holds_files_is_not_mounted_over() {
    let sb = Sandbox::with_project();
    sb.fails("mount ./project/src ./project", &["would hide its files", "empty folder"]);
    sb.fails("fork ./project ./project/src", &["would hide its files"]);
    sb.fails("mount ./project ./project/README.md", &["Not a directory"]);
    assert_eq!(sb.names(), "");
}

/// Every machine lacks something here: its kernel has no client, or the path has no sudo.
#[test]
fn a_machine_that_cannot_mount_says_what_still_works() {
    let mut sb = Sandbox::with_project();
    if rustix::process::geteuid().is_root() {
        sb = sb.owned_by(NOBODY);
    }
    let has_client = sb.json("check")["nfs_client"]["ok"] == true;
    let cause = if has_client { "sudo is not installed" } else { "has no NFS client" };
    for line in
        ["mount ./project ws/a --via nfs", "fork ./project ws/a --via nfs", "mount --all ws/all"]
    {
        let ran = Ran::of(sb.command(line).env("PATH", ""));
        let says_all = ran.stderr.contains(cause) && ran.stderr.contains("These need no mount");
        assert!(ran.status == 1 && says_all, "{ran:?}");
    }
    assert_eq!((sb.names().as_str(), sb.path("ws").exists()), ("", false));
}

#[test]
fn a_newer_store_is_refused_with_nothing_touched() {
    let sb = Sandbox::new();
    sb.ok("create a");
    sb.ok("daemon stop");
    sb.write("home/store/format", "sandfs store format 99\n".repeat(2));
    let before = fingerprint(&sb.home);
    let ours = format!("up to format {}", sandfs_core::FORMAT_VERSION);
    for line in ["list", "daemon start", "daemon run"] {
        sb.fails(line, &["format 99", &ours, "upgrade sandfs"]);
    }
    assert_eq!(fingerprint(&sb.home), before);
}

#[test]
fn a_home_that_cannot_be_made_is_named() {
    let mut sb = Sandbox::with_project();
    sb.home = sb.path("project/README.md/home");
    sb.fails("list", &["$DIR/project/README.md/home", "SANDFS_HOME"]);
}

#[test]
fn the_daemon_goes_on_after_nonsense_on_either_socket() {
    let sb = Sandbox::with_project();
    let share = sb.json("export ./project");
    let (server, port) = (sb.server(), share["port"].as_u64().unwrap() as u16);
    for nonsense in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0xff; 64], &[0x80, 0, 0, 1, 7]] {
        let mut nfs = TcpStream::connect(("127.0.0.1", port)).unwrap();
        nfs.write_all(nonsense).unwrap();
        nfs.read_to_end(&mut Vec::new()).unwrap();
    }
    let mut control = UnixStream::connect(sb.home.join("run/control")).unwrap();
    control.write_all(&[2, 0, 0, 0, 0xff, 0xff]).unwrap();
    control.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(sb.remote("project").read("README.md").unwrap(), "readme\n");
    assert_eq!(sb.server(), server);
}

#[test]
fn the_help_of_each_command_begins_with_its_own_summary() {
    let sb = Sandbox::new();
    let help = sb.ok("--help");
    let listed = help.lines().skip_while(|it| *it != "Commands:").skip(1);
    let listed = Vec::from_iter(listed.map_while(|line| line.trim().split_once(' ')));
    assert!(listed.len() > 30, "{help}");
    for (name, summary) in listed.into_iter().filter(|it| it.0 != "help") {
        assert_eq!(sb.ok(&format!("{name} -h")).lines().next(), Some(summary.trim()));
    }
}
