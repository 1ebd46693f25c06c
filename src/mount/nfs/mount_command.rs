//! Builds what is needed to mount a share: its path, its options, and a command that a user can
//! run.

use std::{
    ffi::{OsStr, OsString},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::{Path, PathBuf},
};

use sandfs_nfs::{MAX_IO, NOCTO_MARK, TICKET_MARK};

use super::privileged::PrivilegedAction;
use crate::{api::Share, platform::system};

/// The seconds for which a client caches attributes, in a mount that the server revalidates itself.
const MANAGED_CACHE_SECONDS: u32 = 3600;
/// The same for a mount that a user makes, which the server may not know of.
const MANUAL_CACHE_SECONDS: u32 = 1;

/// The operating system of an NFS client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[allow(missing_docs, reason = "their names say it")]
pub enum System {
    Linux,
    #[value(name = "macos")]
    MacOs,
    Windows,
}

impl System {
    /// The system that this program was built for.
    pub const THIS: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::MacOs
    } else {
        Self::Linux
    };

    /// Returns the program that mounts on this system, followed by its arguments.
    pub(super) fn mount_args(self, device: &str, dir: &OsStr, options: &str) -> Vec<OsString> {
        let (program, dir): (&[_], _) = match self {
            Self::Linux => (&["mount", "-t", "nfs"], dir.into()),
            Self::MacOs => (&["/sbin/mount_nfs"], dir.into()),
            // In PowerShell, `mount` without the extension is another command.
            Self::Windows => (&["mount.exe"], dir.to_string_lossy().trim_end_matches('\\').into()),
        };
        program.iter().chain(&["-o", options, device]).map(OsString::from).chain([dir]).collect()
    }
}

impl Share {
    /// Returns the address that a client connects to. For a listener on all addresses that is the
    /// loopback address, which a client on another machine must replace.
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

    /// Returns the path that a client sends in its MOUNT call.
    pub fn path(&self) -> String {
        let name = self.name.as_deref().unwrap_or_default();
        match &self.ticket {
            // Only Linux lists a mount's port in its table, so elsewhere the path carries it.
            Some(ticket) if System::THIS != System::Linux => {
                format!("/{name}{TICKET_MARK}{ticket}{TICKET_MARK}{}", self.address.port())
            }
            Some(ticket) => format!("/{name}{TICKET_MARK}{ticket}"),
            None => format!("/{name}"),
        }
    }

    /// Returns the share's name as the `client`'s mount command takes it.
    fn device(&self, client: System) -> String {
        let host = if self.ip() == Ipv4Addr::LOCALHOST { "localhost".into() } else { self.host() };
        match client {
            System::Windows => format!(r"\\{}{}", self.ip(), self.path().replace('/', r"\")),
            _ => format!("{host}:{}", self.path()),
        }
    }

    /// Returns the options in the form that `mount(2)` takes.
    fn linux_options(&self, cache_seconds: u32) -> String {
        let ip = self.ip();
        let port = self.address.port();
        let tcp = if ip.is_ipv4() { "tcp" } else { "tcp6" };
        // With `addr`, mount(8) needs no helper from nfs-utils.
        format!(
            "vers=3,proto={tcp},mountproto={tcp},addr={ip},port={port},mountport={port},nolock,\
             noacl,hard,rsize={MAX_IO},wsize={MAX_IO},actimeo={cache_seconds}"
        )
    }

    /// Returns the action that mounts the share on `dir`, for a server that revalidates the
    /// kernel's cache. Only Linux has `nocto`.
    pub(super) fn privileged(&self, dir: PathBuf, nocto: bool) -> PrivilegedAction {
        let mut device = self.device(System::THIS);
        let mut options = match System::THIS {
            System::Linux => self.linux_options(MANAGED_CACHE_SECONDS),
            other => self.mount_options(other),
        };
        if nocto {
            device.push_str(NOCTO_MARK);
            options.push_str(",nocto");
        }
        PrivilegedAction::Mount { read_only: self.offer.options.read_only, device, dir, options }
    }

    /// Returns the options for a mount that a user makes.
    pub fn mount_options(&self, client: System) -> String {
        let port = self.address.port();
        let read_only = if self.offer.options.read_only { ",ro" } else { "" };
        match client {
            System::Linux => {
                format!("{},nosuid,nodev{read_only}", self.linux_options(MANUAL_CACHE_SECONDS))
            }
            // With `nolocks` every lock would fail.
            System::MacOs => format!(
                "vers=3,tcp,port={port},mountport={port},locallocks,hard,intr,noresvport,\
                 rsize={MAX_IO},wsize={MAX_IO},actimeo={MANUAL_CACHE_SECONDS},\
                 nosuid,nodev{read_only}"
            ),
            // The Windows client asks portmap for the port. By default it waits only 0.8 seconds
            // for a reply, and 60 is the longest timeout that it accepts.
            System::Windows => "nolock,anon,mtype=hard,timeout=60,casesensitive".into(),
        }
    }

    /// Returns a command for the `client`'s shell that mounts the share at `dir`.
    pub fn mount_command(&self, client: System, dir: &Path) -> String {
        let sudo = if client == System::Linux && !system::is_root() { "sudo " } else { "" };
        let words =
            client.mount_args(&self.device(client), dir.as_os_str(), &self.mount_options(client));
        let quote = |word: &OsString| match client {
            // Only the commas of the options need quotes. The names of workspaces and drives have
            // no character that is special to cmd or PowerShell.
            System::Windows if word.as_encoded_bytes().contains(&b',') => {
                format!("\"{}\"", word.display())
            }
            System::Windows => word.display().to_string(),
            _ => shell_quote(word.as_encoded_bytes()),
        };
        format!("{sudo}{}", Vec::from_iter(words.iter().map(quote)).join(" "))
    }

    /// Returns a command for this system that creates `dir` and mounts the share there. On Windows
    /// it mounts on a free drive instead.
    pub fn mkdir_and_mount_command(&self, dir: &Path) -> String {
        if System::THIS == System::Windows {
            return self.mount_command(System::THIS, &super::free_drive());
        }
        format!(
            "mkdir -p {} && {}",
            shell_quote(dir.as_os_str().as_encoded_bytes()),
            self.mount_command(System::THIS, dir)
        )
    }

    /// Returns what `export --json` prints, which includes a command that mounts the share at `dir`
    /// on a `client`.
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

    /// Returns the share's URL for libnfs.
    pub fn url(&self) -> String {
        let host = self.host();
        let path = self.path();
        let port = self.address.port();
        format!("nfs://{host}{path}?version=3&nfsport={port}&mountport={port}")
    }
}

/// Quotes one word for a POSIX shell. The result has no control characters.
pub(super) fn shell_quote(bytes: &[u8]) -> String {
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
    let name = Some("try-1".into());
    let ticket = Some("0f".into());
    let mut share =
        Share { name, address: "127.0.0.1:2049".parse().unwrap(), offer: <_>::default(), ticket };
    share.offer.options.read_only = true;
    let command =
        |client, dir: &str| share.mount_command(client, dir.as_ref()).replace("sudo ", "");
    assert_eq!(
        command(System::Linux, "/my ws"),
        "mount -t nfs -o vers=3,proto=tcp,mountproto=tcp,addr=127.0.0.1,port=2049,mountport=2049,\
         nolock,noacl,hard,rsize=1048576,wsize=1048576,actimeo=1,nosuid,nodev,ro \
         localhost:/try-1~0f '/my ws'"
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
        let script = format!("printf %s {}", shell_quote(name));
        assert!(!script.contains(char::is_control));
        let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
        assert_eq!(output.stdout, name);
    }
}
