//! How a share is mounted: its path, its options, and the command that a user can run.

use std::{
    ffi::{OsStr, OsString},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::{Path, PathBuf},
};

use sandfs_nfs::{MAX_IO, TICKET_MARK};

use super::root_step::RootStep;
use crate::{api::Share, platform::system};

/// Seconds for which a client trusts attributes: long where the daemon refreshes them itself.
const MANAGED: u32 = 3600;
const MANUAL: u32 = 1;

/// The system that a client runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[allow(missing_docs, reason = "their names say it")]
pub enum System {
    Linux,
    #[value(name = "macos")]
    MacOs,
    Windows,
}

impl System {
    /// The one that this program was built for.
    pub const THIS: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::MacOs
    } else {
        Self::Linux
    };

    /// The program that mounts, and its arguments.
    pub(super) fn words(self, device: &str, dir: &OsStr, options: &str) -> Vec<OsString> {
        let (program, dir): (&[_], _) = match self {
            Self::Linux => (&["mount", "-t", "nfs"], dir.into()),
            Self::MacOs => (&["/sbin/mount_nfs"], dir.into()),
            // Without its ending it is another command in PowerShell.
            Self::Windows => (&["mount.exe"], dir.to_string_lossy().trim_end_matches('\\').into()),
        };
        program.iter().chain(&["-o", options, device]).map(OsString::from).chain([dir]).collect()
    }
}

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
            // Only Linux has a mount's port in its table.
            Some(ticket) if System::THIS != System::Linux => {
                format!("/{name}{TICKET_MARK}{ticket}{TICKET_MARK}{}", self.address.port())
            }
            Some(ticket) => format!("/{name}{TICKET_MARK}{ticket}"),
            None => format!("/{name}"),
        }
    }

    fn device(&self, client: System) -> String {
        let host = if self.ip() == Ipv4Addr::LOCALHOST { "localhost".into() } else { self.host() };
        match client {
            System::Windows => format!(r"\\{}{}", self.ip(), self.path().replace('/', r"\")),
            _ => format!("{host}:{}", self.path()),
        }
    }

    /// As `mount(2)` takes them.
    fn linux_options(&self, cache_seconds: u32) -> String {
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
        let options = match System::THIS {
            System::Linux => self.linux_options(MANAGED),
            other => self.mount_options(other),
        };
        RootStep::Mount {
            read_only: self.offer.options.read_only,
            device: self.device(System::THIS),
            dir,
            options,
        }
    }

    /// The options for a mount that a user makes.
    pub fn mount_options(&self, client: System) -> String {
        let (port, read_only) =
            (self.address.port(), if self.offer.options.read_only { ",ro" } else { "" });
        match client {
            System::Linux => format!("{},nosuid,nodev{read_only}", self.linux_options(MANUAL)),
            // With `nolocks` every lock would fail.
            System::MacOs => format!(
                "vers=3,tcp,port={port},mountport={port},locallocks,hard,intr,noresvport,\
                 rsize={MAX_IO},wsize={MAX_IO},actimeo={MANUAL},nosuid,nodev{read_only}"
            ),
            // It asks portmap for the port. By default it waits only 0.8 seconds for a reply, and
            // 60 is the most that it takes.
            System::Windows => "nolock,anon,mtype=hard,timeout=60,casesensitive".into(),
        }
    }

    /// A command for the `client`'s shell that mounts the share at `dir`.
    pub fn mount_command(&self, client: System, dir: &Path) -> String {
        let sudo = if client == System::Linux && !system::is_root() { "sudo " } else { "" };
        let words =
            client.words(&self.device(client), dir.as_os_str(), &self.mount_options(client));
        let written = |word: &OsString| match client {
            // No name of a workspace or a drive has anything that cmd or PowerShell would act on.
            System::Windows if word.as_encoded_bytes().contains(&b',') => {
                format!("\"{}\"", word.display())
            }
            System::Windows => word.display().to_string(),
            _ => shell_word(word.as_encoded_bytes()),
        };
        format!("{sudo}{}", Vec::from_iter(words.iter().map(written)).join(" "))
    }

    /// The same for this system, after a command that makes `dir`.
    pub fn mkdir_and_mount_command(&self, dir: &Path) -> String {
        if System::THIS == System::Windows {
            return self.mount_command(System::THIS, &super::free_drive());
        }
        format!(
            "mkdir -p {} && {}",
            shell_word(dir.as_os_str().as_encoded_bytes()),
            self.mount_command(System::THIS, dir)
        )
    }

    /// What `export --json` prints, with a command that mounts it at `dir` of a `client`.
    pub fn describe(&self, client: System, dir: &Path) -> serde_json::Value {
        serde_json::json!({
            "name": self.name,
            "host": self.ip(),
            "port": self.address.port(),
            "path": self.path(),
            "mount_options": self.mount_options(client),
            "mount_command": self.mount_command(client, dir),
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
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+:~@,=".contains(c);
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

#[cfg(target_os = "linux")]
#[test]
fn each_system_gets_its_own_command() {
    let (name, ticket) = (Some("try-1".into()), Some("0f".into()));
    let mut share =
        Share { name, address: "127.0.0.1:2049".parse().unwrap(), offer: <_>::default(), ticket };
    share.offer.options.read_only = true;
    let command =
        |client, dir: &str| share.mount_command(client, dir.as_ref()).replace("sudo ", "");
    assert_eq!(
        command(System::Linux, "/my ws"),
        "mount -t nfs -o vers=3,proto=tcp,mountproto=tcp,addr=127.0.0.1,port=2049,mountport=2049,nolock,noacl,hard,\
         rsize=1048576,wsize=1048576,actimeo=1,nosuid,nodev,ro localhost:/try-1~0f '/my ws'"
    );
    assert_eq!(
        command(System::MacOs, "/ws"),
        "/sbin/mount_nfs -o vers=3,tcp,port=2049,mountport=2049,locallocks,hard,intr,noresvport,\
         rsize=1048576,wsize=1048576,actimeo=1,nosuid,nodev,ro localhost:/try-1~0f /ws"
    );
    assert_eq!(
        command(System::Windows, r"Z:\"),
        r#"mount.exe -o "nolock,anon,mtype=hard,timeout=60,casesensitive" \\127.0.0.1\try-1~0f Z:"#
    );
}

#[cfg(unix)]
#[test]
fn a_shell_reads_any_folder_back_as_it_is() {
    for name in [&b"/a/b"[..], b"/it's $HOME; `x` *", "/n\u{e9}e".as_bytes(), b"/a\n\x1b\xff"] {
        let script = format!("printf %s {}", shell_word(name));
        assert!(!script.contains(char::is_control));
        let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
        assert_eq!(output.stdout, name);
    }
}
