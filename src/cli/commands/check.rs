//! `sandfs check`

use std::{
    io::{self, Write},
    net::{Ipv4Addr, TcpListener, UdpSocket},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{Context, output},
    daemon::{
        mounts::support::{GET_NFS_CLIENT, WITHOUT_MOUNT, find_program, has_nfs_client},
        shown,
    },
};

/// What the machine has, or what it lacks with the way to get that.
type Finding = Result<String, String>;

fn succeeds(program: &str, args: &[&str]) -> bool {
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.status().is_ok_and(|status| status.success())
}

fn nfs_client() -> Finding {
    match has_nfs_client() {
        true => Ok("workspaces can be mounted".into()),
        false => Err(format!("this kernel has none; {GET_NFS_CLIENT}. {WITHOUT_MOUNT}")),
    }
}

fn sudo() -> Finding {
    const ONCE: &str = "\"sandfs mount --all DIR\" needs it only once";
    if rustix::process::geteuid().is_root() {
        Ok("not needed, as this is root".into())
    } else if find_program("sudo").is_none() {
        Err("mounting needs root: install sudo, or have root run what \"sandfs export\" prints"
            .into())
    } else if succeeds("sudo", &["-n", "-v"]) || succeeds("sudo", &["-n", "true"]) {
        Ok(format!("works with no password now; {ONCE}"))
    } else {
        Ok(format!("is installed, and will ask for a password; {ONCE}"))
    }
}

fn reflinks(home: &Path) -> Finding {
    let dir = home.ancestors().find(|dir| dir.is_dir()).unwrap_or(home);
    let attempt = || {
        let (mut original, copy) = (tempfile::tempfile_in(dir)?, tempfile::tempfile_in(dir)?);
        original.write_all(&[1; 4096])?;
        io::Result::Ok(rustix::fs::ioctl_ficlone(&copy, &original).is_ok())
    };
    match attempt() {
        Ok(true) => Ok("a large file on the home's disk is pinned without a copy".into()),
        Ok(false) => Err("the first write to a host file copies it once; to avoid that, keep \
                          SANDFS_HOME and the source on one btrfs or XFS disk, or use --no-pin"
            .into()),
        Err(cause) => Err(format!("cannot write in {}: {cause}; set SANDFS_HOME", shown(dir))),
    }
}

fn namespaces() -> Finding {
    if find_program("unshare").is_none() {
        Err("cannot tell without unshare; install util-linux".into())
    } else if succeeds("unshare", &["--user", "--map-root-user", "--mount", "true"]) {
        Ok("a sandbox can bind a folder of a mount with no root".into())
    } else {
        Err("user namespaces are off; see the sysctls user.max_user_namespaces and \
             kernel.apparmor_restrict_unprivileged_userns, or a container's seccomp profile"
            .into())
    }
}

fn port_111() -> Finding {
    const ONLY: &str = "only --portmap needs it";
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
    let findings = [
        ("nfs_client", "NFS client", nfs_client()),
        ("sudo", "sudo", sudo()),
        ("reflinks", "reflinks", reflinks(cx.home()?.dir())),
        ("namespaces", "namespaces", namespaces()),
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
