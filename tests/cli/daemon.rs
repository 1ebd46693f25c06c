//! Starting, supervising and stopping the daemon.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::{fs::MetadataExt, net::UnixListener},
    path::Path,
    process::Stdio,
};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Sandbox, eventually, keys, signal};

fn has_ended(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

#[test]
fn start_status_and_stop_tell_the_truth() {
    let (sb, version) = (Sandbox::new(), env!("CARGO_PKG_VERSION"));
    let stopped = json!({ "running": false, "pid": null, "port": null, "version": version });
    assert_eq!(sb.json("daemon status"), stopped);
    sb.check("daemon stop", 0, "", "the daemon is not running\n");

    let first = sb.json("daemon start");
    assert_eq!(keys(&first), "running pid port version");
    assert_eq!([sb.json("daemon start"), sb.json("daemon status")], [first.clone(), first.clone()]);
    let (pid, port) = (&first["pid"], &first["port"]);
    let text = format!("running: process {pid}, port {port}, version {version}\n");
    sb.check("daemon status", 0, &text, "");

    let processes = [sb.server(), sb.supervisor()];
    sb.check("daemon stop", 0, "", "");
    sb.check("daemon status", 0, "not running\n", "");
    eventually("both processes have ended", || processes.into_iter().all(has_ended));
    assert_eq!(&sb.json("daemon start")["port"], port);
}

#[test]
fn commands_that_race_start_one_daemon() {
    for _ in 0..10 {
        let sb = Sandbox::with_project();
        let said = sb.sh("for _ in {1..12}; do sandfs export ./project 2>&1 & done; wait");
        assert_eq!(said, sb.ok("export project").repeat(12));
        assert_eq!(sb.read("home/daemon.log").matches("serving").count(), 1);
    }
}

#[test]
fn a_killed_server_comes_back_with_all_that_it_acknowledged() {
    let sb = Sandbox::new();
    sb.ok("create a");
    let supervisor = sb.supervisor();
    for round in 0..20 {
        sb.put("a", format!("{round}"), "x");
        signal(sb.server(), if round % 4 == 0 { Signal::TERM } else { Signal::KILL });
        eventually("it answers", || sb.run("changes a").stdout.lines().count() == round + 1);
    }
    assert_eq!(sb.supervisor(), supervisor);
}

#[test]
fn a_server_that_dies_before_it_greets_is_not_taken_for_a_stopped_daemon() {
    let sb = Sandbox::new();
    fs::create_dir_all(sb.home.join("run")).unwrap();
    let control = UnixListener::bind(sb.home.join("run/control")).unwrap();
    let daemon = std::thread::spawn(move || {
        drop(control.accept());
        control.accept().unwrap().0.write_all(b"sandfs 0 0.0.1 7 2049\n").unwrap();
    });
    sb.check("daemon status", 0, "running: process 7, port 2049, version 0.0.1\n", "");
    daemon.join().unwrap();
}

#[test]
fn a_daemon_of_another_build_is_told_of_and_can_be_stopped() {
    let sb = Sandbox::new();
    fs::create_dir_all(sb.home.join("run")).unwrap();
    let control = UnixListener::bind(sb.home.join("run/control")).unwrap();
    let daemon = std::thread::spawn(move || {
        for mut stream in control.incoming().flatten() {
            stream.write_all(b"sandfs 0 0.0.1 7 2049\n").unwrap();
            let mut message = [1; 4];
            if stream.read_exact(&mut message).is_ok() {
                return message;
            }
        }
        unreachable!("a listener has no end")
    });
    sb.fails("list", &["another build of sandfs (0.0.1)", "sandfs daemon stop"]);
    sb.check("daemon stop", 0, "", "");
    assert_eq!(daemon.join().unwrap(), [0; 4]);
}

#[test]
fn a_daemon_whose_program_was_removed_still_starts_its_server_again() {
    let sb = Sandbox::new();
    sb.sh("cp $(command -v sandfs) copy; ./copy create a; rm copy");
    sb.kill_server();
    assert_eq!(sb.names(), "a");
}

#[test]
fn the_next_command_replaces_a_daemon_that_was_killed_whole() {
    let sb = Sandbox::with_project();
    let share = sb.json("export ./project");
    sb.put("project", "new", "x");
    sb.kill_daemon();
    sb.check("daemon status", 0, "not running\n", "");
    sb.check("changes project", 0, "A new\n", "");
    assert_eq!(sb.json("export project"), share);
}

#[test]
fn a_server_without_its_supervisor_serves_on_and_stops() {
    let sb = Sandbox::new();
    sb.ok("create a");
    let server = sb.server();
    signal(sb.supervisor(), Signal::KILL);
    assert_eq!((sb.names().as_str(), sb.server()), ("a", server));
    sb.ok("daemon stop");
    assert_eq!(sb.names(), "a");
    assert_ne!(sb.server(), server);
}

#[test]
fn run_stays_in_the_foreground_until_it_is_told_to_end() {
    let sb = Sandbox::new();
    let mut daemon = sb.command("daemon run").stderr(Stdio::null()).spawn().unwrap();
    eventually("it runs", || sb.json("daemon status")["running"] == true);
    assert_eq!(sb.supervisor(), daemon.id());
    sb.fails("daemon run", &["runs already"]);
    signal(daemon.id(), Signal::TERM);
    assert!(daemon.wait().unwrap().success());
    sb.check("daemon status", 0, "not running\n", "");
}

#[test]
fn the_daemon_keeps_nothing_of_the_command_that_started_it() {
    let sb = Sandbox::new();
    sb.sh("sandfs create a 7>inherited");
    for pid in [sb.server(), sb.supervisor()] {
        let held = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        let mut held = held.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        assert!(!held.any(|path| path == sb.path("inherited")));
        assert_eq!(fs::read_link(format!("/proc/{pid}/cwd")).unwrap(), Path::new("/"));
    }
}

#[test]
fn a_daemon_whose_home_was_removed_ends() {
    let sb = Sandbox::new();
    sb.ok("daemon start");
    let processes = [sb.server(), sb.supervisor()];
    fs::rename(&sb.home, sb.path("gone")).unwrap();
    eventually("both processes have ended", || processes.into_iter().all(has_ended));
}

#[test]
fn a_home_may_have_a_path_too_long_for_a_socket() {
    let mut sb = Sandbox::with_project();
    sb.home = sb.path(["h".repeat(200), "o".repeat(200)].join("/"));
    assert_eq!(sb.remote("./project").read("README.md").unwrap(), "readme\n");
    sb.kill_server();
    sb.check("daemon stop", 0, "", "");
}

#[test]
fn the_default_home_is_private_whatever_the_umask() {
    let mut sb = Sandbox::new();
    sb.home = sb.path(".local/share/sandfs");
    sb.sh("umask 0; unset SANDFS_HOME XDG_DATA_HOME; sandfs create a");
    for path in ["", "run", "store", "daemon.log"] {
        assert_eq!(sb.home.join(path).metadata().unwrap().mode() & 0o077, 0, "{path}");
    }
}

#[test]
fn the_log_stays_bounded() {
    let sb = Sandbox::new();
    let port = sb.json("daemon start")["port"].as_u64().unwrap() as u16;
    let provoke = || {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.write_all(&[0x80, 0, 0, 0]).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    };
    for filler in ["a", "b", "c"] {
        sb.write("home/daemon.log", filler.repeat(1 << 20));
        provoke();
        eventually("the log is set aside", || {
            fs::read(sb.home.join("daemon.log.1")).is_ok_and(|old| old[0] == filler.as_bytes()[0])
        });
    }
    provoke();
    let latest = || fs::read_to_string(sb.home.join("daemon.log")).unwrap_or_default();
    eventually("the next line is logged", || latest().contains("no RPC call"));
    assert_eq!(sb.sh("cd home; echo daemon.log*"), "daemon.log daemon.log.1\n");
    assert!(latest().len() < 1000);
}

#[test]
fn a_request_that_cannot_be_decoded_is_refused_and_logged() {
    let sb = Sandbox::new();
    sb.ok("daemon start");
    let mut stream = std::os::unix::net::UnixStream::connect(sb.home.join("run/control")).unwrap();
    // A frame of two bytes, which name a request that does not exist.
    stream.write_all(&[2, 0, 0, 0, 0xff, 0x7f]).unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    let mut received = Vec::new();
    stream.read_to_end(&mut received).unwrap();
    let received = String::from_utf8_lossy(&received);
    assert!(received.contains("cannot read the request"), "{received}");
    assert!(received.contains("sandfs daemon stop"), "{received}");
    assert!(sb.read("home/daemon.log").contains("cannot decode a request"));
    sb.ok("create a");
}
