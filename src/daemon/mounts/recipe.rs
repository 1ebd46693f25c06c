//! How a share is mounted: its path, its options, and the command that a user can run.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::{Path, PathBuf},
};

use sandfs_nfs::{MAX_IO, TICKET_MARK};

use super::root_step::RootStep;
use crate::daemon::request::Share;

/// Seconds for which a client trusts attributes: long where the daemon refreshes them itself.
const MANAGED: u32 = 3600;
const MANUAL: u32 = 1;

impl Share {
    /// The address that a client connects to. For a listener on all addresses it is the loopback
    /// one, which a client on another machine replaces.
    pub fn ip(&self) -> IpAddr {
        match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        }
    }

    fn host(&self) -> String {
        match self.ip() {
            IpAddr::V4(ip) => ip.to_string(),
            IpAddr::V6(ip) => format!("[{ip}]"),
        }
    }

    /// What a client asks MOUNT for.
    pub fn path(&self) -> String {
        let name = self.name.as_deref().unwrap_or_default();
        match &self.ticket {
            Some(ticket) => format!("/{name}{TICKET_MARK}{ticket}"),
            None => format!("/{name}"),
        }
    }

    fn device(&self) -> String {
        let host = if self.ip() == Ipv4Addr::LOCALHOST { "localhost".into() } else { self.host() };
        format!("{host}:{}", self.path())
    }

    fn options(&self, cache_seconds: u32) -> String {
        let (ip, port) = (self.ip(), self.address.port());
        let tcp = if ip.is_ipv4() { "tcp" } else { "tcp6" };
        // With `addr`, mount(8) needs no helper from nfs-utils.
        format!(
            "vers=3,proto={tcp},mountproto={tcp},addr={ip},port={port},mountport={port},nolock,\
             noacl,hard,rsize={MAX_IO},wsize={MAX_IO},actimeo={cache_seconds}"
        )
    }

    /// The step that mounts it on `dir`, for a server that keeps the kernel's cache true.
    pub(super) fn root_step(&self, dir: PathBuf) -> RootStep {
        let (read_only, options) = (self.offer.options.read_only, self.options(MANAGED));
        RootStep::Mount { read_only, device: self.device(), dir, options }
    }

    /// The options for a mount that a user makes.
    pub fn mount_options(&self) -> String {
        let read_only = if self.offer.options.read_only { ",ro" } else { "" };
        format!("{},nosuid,nodev{read_only}", self.options(MANUAL))
    }

    /// A shell command that mounts the share at `dir`.
    pub fn mount_command(&self, dir: &Path) -> String {
        let sudo = if rustix::process::geteuid().is_root() { "" } else { "sudo " };
        let (device, dir) = (shell_word(self.device().as_bytes()), dir.as_os_str());
        let (options, dir) = (self.mount_options(), shell_word(dir.as_encoded_bytes()));
        format!("{sudo}mount -t nfs -o {options} {device} {dir}")
    }

    /// The same, after a command that makes `dir`.
    pub fn mkdir_and_mount_command(&self, dir: &Path) -> String {
        format!(
            "mkdir -p {} && {}",
            shell_word(dir.as_os_str().as_encoded_bytes()),
            self.mount_command(dir)
        )
    }

    /// What `export --json` prints, with a command that mounts it at `dir`.
    pub fn describe(&self, dir: &Path) -> serde_json::Value {
        serde_json::json!({
            "name": self.name,
            "host": self.ip(),
            "port": self.address.port(),
            "path": self.path(),
            "mount_options": self.mount_options(),
            "mount_command": self.mount_command(dir),
            "url": self.url(),
        })
    }

    /// The share as libnfs names it.
    pub fn url(&self) -> String {
        let (host, path, port) = (self.host(), self.path(), self.address.port());
        format!("nfs://{host}{path}?version=3&nfsport={port}&mountport={port}")
    }
}

/// One word for a shell, with nothing in it that a terminal would act on.
fn shell_word(bytes: &[u8]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+:~@".contains(c);
    match str::from_utf8(bytes) {
        Ok(text) if text.chars().all(is_plain) && !text.contains(":~") => text.into(),
        Ok(text) if !text.chars().any(char::is_control) => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        _ => {
            format!("$'{}'", bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>())
        }
    }
}

#[test]
fn a_shell_reads_any_folder_back_as_it_is() {
    for name in [&b"/a/b"[..], b"/it's $HOME; `x` *", "/n\u{e9}e".as_bytes(), b"/a\n\x1b\xff"] {
        let script = format!("printf %s {}", shell_word(name));
        assert!(!script.contains(char::is_control));
        let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
        assert_eq!(output.stdout, name);
    }
}
