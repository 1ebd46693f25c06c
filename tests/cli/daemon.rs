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

use crate::support::{TestEnv, eventually, keys, signal};

fn has_ended(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

#[test]
fn start_status_and_stop_tell_the_truth() {
    let (env, version) = (TestEnv::new(), env!("CARGO_PKG_VERSION"));
    let stopped = json!({ "running": false, "pid": null, "port": null, "version": version });
    assert_eq!(env.json("daemon status"), stopped);
    env.check("daemon stop", 0, "", "the daemon is not running\n");

    let first = env.json("daemon start");
    assert_eq!(keys(&first), "running pid port version");
    assert_eq!(
        [env.json("daemon start"), env.json("daemon status")],
        [first.clone(), first.clone()]
    );
    let (pid, port) = (&first["pid"], &first["port"]);
    let text = format!("running: process {pid}, port {port}, version {version}\n");
    env.check("daemon status", 0, &text, "");

    let processes = [env.server(), env.supervisor()];
    env.check("daemon stop", 0, "", "");
    env.check("daemon status", 0, "not running\n", "");
    eventually("both processes have ended", || processes.into_iter().all(has_ended));
    assert_eq!(&env.json("daemon start")["port"], port);
}

#[test]
fn commands_that_race_start_one_daemon() {
    for _ in 0..10 {
        let env = TestEnv::with_project();
        let said = env.sh("for _ in {1..12}; do sandfs export ./project 2>&1 & done; wait");
        assert_eq!(said, env.ok("export project").repeat(12));
        assert_eq!(env.read("home/daemon.log").matches("serving").count(), 1);
    }
}

#[test]
fn a_killed_server_comes_back_with_all_that_it_acknowledged() {
    let env = TestEnv::new();
    env.ok("create a");
    let supervisor = env.supervisor();
    for round in 0..20 {
        env.put("a", format!("{round}"), "x");
        signal(env.server(), if round % 4 == 0 { Signal::TERM } else { Signal::KILL });
        eventually("it answers", || env.run("changes a").stdout.lines().count() == round + 1);
    }
    assert_eq!(env.supervisor(), supervisor);
}

#[test]
fn a_server_that_dies_before_it_greets_is_not_taken_for_a_stopped_daemon() {
    let env = TestEnv::new();
    fs::create_dir_all(env.home.join("run")).unwrap();
    let control = UnixListener::bind(env.home.join("run/control")).unwrap();
    let daemon = std::thread::spawn(move || {
        drop(control.accept());
        control.accept().unwrap().0.write_all(b"sandfs 0 0.0.1 7 2049\n").unwrap();
    });
    env.check("daemon status", 0, "running: process 7, port 2049, version 0.0.1\n", "");
    daemon.join().unwrap();
}

#[test]
fn a_daemon_of_another_build_is_told_of_and_can_be_stopped() {
    let env = TestEnv::new();
    fs::create_dir_all(env.home.join("run")).unwrap();
    let control = UnixListener::bind(env.home.join("run/control")).unwrap();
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
    env.fails("list", &["another build of sandfs (0.0.1)", "sandfs daemon stop"]);
    env.check("daemon stop", 0, "", "");
    assert_eq!(daemon.join().unwrap(), [0; 4]);
}

#[test]
fn a_daemon_whose_program_was_removed_still_starts_its_server_again() {
    let env = TestEnv::new();
    env.sh(r#"cp "$(command -v sandfs)" copy; ./copy create a; rm copy"#);
    env.kill_server();
    assert_eq!(env.names(), "a");
}

#[test]
fn the_next_command_replaces_a_daemon_that_was_killed_whole() {
    let env = TestEnv::with_project();
    let share = env.json("export ./project");
    env.put("project", "new", "x");
    env.kill_daemon();
    env.check("daemon status", 0, "not running\n", "");
    env.check("changes project", 0, "A new\n", "");
    assert_eq!(env.json("export project"), share);
}

#[test]
fn a_new_daemon_waits_for_a_killed_one_to_release_the_store() {
    let env = TestEnv::new();
    env.ok("create kept");
    env.kill_daemon();
    // This lock stands for that of a killed process that is still inside a system call.
    let lock = fs::File::open(env.path("home/store/lock")).unwrap();
    lock.lock().unwrap();
    fs::write(env.path("home/daemon.log"), "").unwrap();
    std::thread::scope(|scope| {
        let listing = scope.spawn(|| env.names());
        eventually("the daemon waits", || env.read("home/daemon.log").contains("waiting: "));
        lock.unlock().unwrap();
        assert_eq!(listing.join().unwrap(), "kept");
    });
}

#[test]
fn a_server_without_its_supervisor_serves_on_and_stops() {
    let env = TestEnv::new();
    env.ok("create a");
    let server = env.server();
    signal(env.supervisor(), Signal::KILL);
    assert_eq!((env.names().as_str(), env.server()), ("a", server));
    env.ok("daemon stop");
    assert_eq!(env.names(), "a");
    assert_ne!(env.server(), server);
}

#[test]
fn run_stays_in_the_foreground_until_it_is_told_to_end() {
    let env = TestEnv::new();
    let mut daemon = env.command("daemon run").stderr(Stdio::null()).spawn().unwrap();
    eventually("it runs", || env.json("daemon status")["running"] == true);
    assert_eq!(env.supervisor(), daemon.id());
    env.fails("daemon run", &["runs already"]);
    signal(daemon.id(), Signal::TERM);
    assert!(daemon.wait().unwrap().success());
    env.check("daemon status", 0, "not running\n", "");
}

#[test]
fn the_daemon_keeps_nothing_of_the_command_that_started_it() {
    let env = TestEnv::new();
    env.sh("sandfs create a 7>inherited");
    for pid in [env.server(), env.supervisor()] {
        let held = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        let mut held = held.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        assert!(!held.any(|path| path == env.path("inherited")));
        assert_eq!(fs::read_link(format!("/proc/{pid}/cwd")).unwrap(), Path::new("/"));
    }
}

#[test]
fn a_daemon_whose_home_was_removed_ends() {
    let env = TestEnv::new();
    env.ok("daemon start");
    let processes = [env.server(), env.supervisor()];
    fs::rename(&env.home, env.path("gone")).unwrap();
    eventually("both processes have ended", || processes.into_iter().all(has_ended));
}

#[test]
fn a_home_may_have_a_path_too_long_for_a_socket() {
    let mut env = TestEnv::with_project();
    env.home = env.path(["h".repeat(200), "o".repeat(200)].join("/"));
    assert_eq!(env.remote("./project").read("README.md").unwrap(), "readme\n");
    env.kill_server();
    env.check("daemon stop", 0, "", "");
}

#[test]
fn the_default_home_is_private_whatever_the_umask() {
    let mut env = TestEnv::new();
    env.home = env.path(".local/share/sandfs");
    env.sh("umask 0; unset SANDFS_HOME XDG_DATA_HOME; sandfs create a");
    for path in ["", "run", "store", "daemon.log"] {
        assert_eq!(env.home.join(path).metadata().unwrap().mode() & 0o077, 0, "{path}");
    }
}

#[test]
fn the_log_stays_bounded() {
    let env = TestEnv::new();
    let port = env.json("daemon start")["port"].as_u64().unwrap() as u16;
    let provoke = || {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.write_all(&[0x80, 0, 0, 0]).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    };
    for filler in ["a", "b", "c"] {
        env.write("home/daemon.log", filler.repeat(1 << 20));
        provoke();
        eventually("the log is set aside", || {
            fs::read(env.home.join("daemon.log.1")).is_ok_and(|old| old[0] == filler.as_bytes()[0])
        });
    }
    provoke();
    let latest = || fs::read_to_string(env.home.join("daemon.log")).unwrap_or_default();
    eventually("the next line is logged", || latest().contains("no RPC call"));
    assert_eq!(env.sh("cd home; echo daemon.log*"), "daemon.log daemon.log.1\n");
    assert!(latest().len() < 1000);
}

#[test]
fn a_request_that_cannot_be_decoded_is_refused_and_logged() {
    let env = TestEnv::new();
    env.ok("daemon start");
    let mut stream = std::os::unix::net::UnixStream::connect(env.home.join("run/control")).unwrap();
    // A frame of two bytes, which name a request that does not exist.
    stream.write_all(&[2, 0, 0, 0, 0xff, 0x7f]).unwrap();

    let mut received = Vec::new();
    stream.read_to_end(&mut received).unwrap();
    let received = String::from_utf8_lossy(&received);
    assert!(received.contains("cannot read the request"), "{received}");
    assert!(received.contains("sandfs daemon stop"), "{received}");
    assert!(env.read("home/daemon.log").contains("cannot decode a request"));
    env.ok("create a");
}
