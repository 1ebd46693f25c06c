//! `sandfs check`

use std::{
    io::{self, Write},
    net::{Ipv4Addr, TcpListener, UdpSocket},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::Result;
use sandfs_core::Workspace;
use serde_json::json;

use crate::{
    api::{Start, Termination, Via},
    cli::{Context, output},
    exec::{Confinement, Job, Streams, prepare},
    host::Host,
    mount::nfs::{
        os::{GET_CLIENT, has_client},
        privileged::needs_sudo,
        programs::{WITHOUT_MOUNT, find_program},
    },
    platform::{Home, quote_path},
};

/// The result of one check: what the machine has, or what it lacks and how to get that.
type Finding = Result<String, String>;

fn succeeds(program: &str, args: &[&str]) -> bool {
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.status().is_ok_and(|status| status.success())
}

fn nfs_client() -> Finding {
    if has_client() {
        Ok("workspaces can be mounted".into())
    } else {
        Err(format!("this kernel has none; {GET_CLIENT}. {WITHOUT_MOUNT}"))
    }
}

fn sudo() -> Finding {
    const ONCE: &str = "\"sandfs mount --all DIR\" needs it only once";
    if !needs_sudo() {
        Ok(if cfg!(target_os = "linux") { "not needed, as this is root" } else { "not needed" }
            .into())
    } else if find_program("sudo").is_none() {
        Err("mount makes copies, since NFS needs root: install sudo, \
             or have root run what \"sandfs export\" prints"
            .into())
    } else if succeeds("sudo", &["-n", "-v"]) || succeeds("sudo", &["-n", "true"]) {
        Ok(format!("works with no password now; {ONCE}"))
    } else {
        Ok(format!("is installed, and will ask for a password; {ONCE}"))
    }
}

fn reflinks(dir: &Path) -> Finding {
    let attempt = || {
        let mut original = tempfile::tempfile_in(dir)?;
        let copy = tempfile::NamedTempFile::new_in(dir)?;
        original.write_all(&[1; 4096])?;
        io::Result::Ok(sandfs_core::DiskFile::reflink(copy.as_file(), &original).is_ok())
    };
    match attempt() {
        Ok(true) => Ok("a large file on the home's disk is pinned without a copy".into()),
        Ok(false) => Err("the first write to a host file copies it once; to avoid that, keep \
                          SANDFS_HOME and the source on one btrfs, XFS or APFS disk, or use --no-pin"
            .into()),
        Err(cause) => Err(format!("cannot write in {}: {cause}; set SANDFS_HOME", quote_path(dir))),
    }
}

/// Returns an AppArmor profile that lets this program create user namespaces, and restricts
/// nothing.
fn apparmor_profile() -> String {
    let program = std::env::current_exe().unwrap_or_else(|_| crate::platform::program());
    // Many characters have a meaning in a profile's patterns, so all but the safe ones are written
    // in octal.
    let escaped = |&byte: &u8| match byte {
        b'/' | b'.' | b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
            char::from(byte).to_string()
        }
        _ => format!("\\{byte:03o}"),
    };
    let path = String::from_iter(program.as_os_str().as_encoded_bytes().iter().map(escaped));
    format!(
        "abi <abi/4.0>,\ninclude <tunables/global>\n\n\
         profile sandfs \"{path}\" flags=(unconfined) {{\n  userns,\n}}"
    )
}

fn how_to_get_namespaces() -> String {
    format!(
        "see the sysctl user.max_user_namespaces, or a container's seccomp profile. \
         Where AppArmor restricts them, as on Ubuntu 24.04, save this as /etc/apparmor.d/sandfs, \
         and run \"sudo apparmor_parser -r /etc/apparmor.d/sandfs\" \
         and \"sandfs daemon stop\":\n\n{}\n",
        apparmor_profile()
    )
}

/// Runs a command in a temporary home in `dir`. Returns two findings: whether the command was
/// confined, and which kind of live directory `run` uses when there is no mount.
fn try_running(dir: &Path) -> Result<[Finding; 2]> {
    let scratch = tempfile::Builder::new().prefix(".sandfs-check").tempdir_in(dir)?;
    let host = Host::at(Home::at(scratch.path())?)?;
    let workspace = Workspace::new();
    let command = if cfg!(windows) { ["cmd", "/C", "exit"] } else { ["/bin/sh", "-c", "exit"] };
    let streams = Streams::Gathered { stdin: <_>::default(), limit: 4096 };
    let job = Job {
        command: command.map(Into::into).into(),
        streams,
        is_ephemeral: true,
        ..Job::default()
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let try_via = async |via| {
        let sandbox_host = host.sandbox_host(&workspace);
        let job = Job { via: Some(via), ..job.clone() };
        let prepared = prepare(host.home(), &sandbox_host, &job, Start::default()).await?;
        let confinement = prepared.confinement().clone();
        let outcome = prepared.run(&sandbox_host, &job).await?;
        anyhow::ensure!(
            outcome.ending == Termination::Exit(0),
            "{}",
            String::from_utf8_lossy(&outcome.output[1]).trim()
        );
        Ok(confinement)
    };
    let confined = match runtime.block_on(try_via(Via::Copy))? {
        Confinement::Rules if cfg!(target_os = "linux") => Err(format!(
            "user namespaces are off, so run works in a copy, and Landlock \
             keeps it from writing elsewhere; {}",
            how_to_get_namespaces()
        )),
        Confinement::None(_) if cfg!(target_os = "linux") => Err(format!(
            "user namespaces are off and there is no Landlock, so run confines nothing; {}",
            how_to_get_namespaces()
        )),
        Confinement::None(why) => Err(why),
        _ => Ok("run keeps a command from writing to the rest of the machine".into()),
    };
    let first = "nfs where a workspace is mounted, and else";
    let directory_kind = match runtime.block_on(try_via(Via::Overlay)) {
        Ok(_) => format!("{first} overlay"),
        Err(error) => {
            let text = error.to_string();
            let why = text.split_once("overlay: ").map_or(&*text, |it| it.1);
            format!("{first} copy ({})", why.split(';').next().unwrap_or(why))
        }
    };
    drop((runtime, host));
    crate::platform::remove_tree(scratch.path());
    Ok([confined, Ok(directory_kind)])
}

fn port_111() -> Finding {
    const ONLY: &str = if cfg!(windows) { "mounting needs it" } else { "only --portmap needs it" };
    let address = (Ipv4Addr::LOCALHOST, 111);
    match TcpListener::bind(address).and_then(|_| UdpSocket::bind(address)) {
        Ok(_) => Ok(format!("is free; {ONLY}")),
        Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => {
            Err(format!("is taken, by rpcbind or an earlier --portmap; {ONLY}: stop the other"))
        }
        Err(_) => Err(format!(
            "needs root; {ONLY}: \"sudo sysctl net.ipv4.ip_unprivileged_port_start=111\" opens it"
        )),
    }
}

pub(super) fn run(cx: &mut Context) -> Result<()> {
    let home = cx.home()?;
    let dir = home.dir().ancestors().find(|dir| dir.is_dir()).unwrap_or(home.dir());
    let [confined, directory_kind] = try_running(dir)
        .unwrap_or_else(|error| [(); 2].map(|()| Err(format!("cannot run a command: {error}"))));
    let findings = [
        ("nfs_client", "NFS client", nfs_client()),
        ("sudo", "sudo", sudo()),
        ("reflinks", "reflinks", reflinks(dir)),
        ("namespaces", "namespaces", confined),
        ("run", "run", directory_kind),
        ("port_111", "port 111", port_111()),
    ];
    let findings =
        findings.map(|(key, label, it)| (key, label, it.is_ok(), it.unwrap_or_else(|e| e)));
    if cx.json {
        let entries =
            findings.map(|(key, _, ok, detail)| (key, json!({ "ok": ok, "detail": detail })));
        return Ok(output::json(serde_json::Value::from_iter(entries))?);
    }
    let yes_no = |ok| if ok { "yes" } else { "no" };
    let rows = findings.map(|(_, label, ok, detail)| [label.into(), yes_no(ok).into(), detail]);
    Ok(output::lines(output::table(&rows))?)
}
