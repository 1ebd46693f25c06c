//! Reads a home's mounts from the kernel's mount table. Nothing here accesses a path inside a
//! mount, so it works while the daemon is down.

use std::{
    collections::HashSet,
    fs,
    net::{IpAddr, SocketAddr},
    path::{Component, Path, PathBuf},
};

use sandfs_core::{Result, WorkspacePath};
use sandfs_nfs::{NOCTO_MARK, TICKET_MARK};

use super::os::rows;
use crate::platform::{Home, cannot, quote_path};

const MAX_SYMLINKS: usize = 40;

/// One entry of the kernel's mount table, for a file system of any type.
pub(super) struct Row {
    pub dir: PathBuf,
    /// Identifies the mounted file system. Bind mounts have the device of their origin.
    pub device: String,
    /// The type of the file system.
    pub kind: String,
    pub source: Vec<u8>,
    pub options: String,
}

impl Row {
    /// Makes a row on a system whose table has no mount options. There the first name in a share's
    /// path ends with the port, from which this derives the options. `source` must have Linux's
    /// form, `host:/path`.
    #[cfg(any(not(target_os = "linux"), test))]
    pub fn from_source(dir: PathBuf, kind: &str, source: &str) -> Self {
        let first = ["localhost:/", "127.0.0.1:/"]
            .iter()
            .find_map(|host| source.strip_prefix(host)?.split('/').next());
        let port = first.and_then(|name| name.split(TICKET_MARK).nth(2));
        let options = port.map(|port| format!("addr=127.0.0.1,port={port}")).unwrap_or_default();
        Self { dir, device: source.into(), kind: kind.into(), source: source.into(), options }
    }

    /// Parses the value of an option. `key` includes the `=`.
    pub fn option<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.options.split(',').find_map(|option| option.strip_prefix(key)?.parse().ok())
    }

    /// Returns the row as a mount, if it is an NFS mount of a server at one of `addresses`.
    fn as_mount(&self, addresses: &[SocketAddr]) -> Option<Mount> {
        let ip: IpAddr = self.option("addr=")?;
        let port: u16 = self.option("port=")?;
        let serves =
            |at: &SocketAddr| at.port() == port && (at.ip() == ip || at.ip().is_unspecified());
        if self.kind != "nfs" || !addresses.iter().any(serves) {
            return None;
        }
        let path = &self.source[self.source.windows(2).position(|pair| pair == b":/")? + 1..];
        let path = WorkspacePath::new(path).ok()?;
        let is_nocto =
            path.names().next().is_some_and(|it| it.as_bytes().ends_with(NOCTO_MARK.as_bytes()));
        let mut names = path.names();
        let share = |name: sandfs_core::Name| {
            let text = String::from_utf8_lossy(name.as_bytes());
            text.split(TICKET_MARK).next().filter(|name| !name.is_empty()).map(String::from)
        };
        let name = names.by_ref().take(2).find_map(share);
        Some(Mount {
            dir: self.dir.clone(),
            name,
            top: names.collect(),
            device: self.device.clone(),
            is_nocto,
        })
    }
}

/// A mount of one of a home's shares, or a bind mount of a part of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// The mount point.
    pub dir: PathBuf,
    /// The workspace's name, or `None` for the share `/`.
    pub name: Option<String>,
    /// The directory of the workspace that is at `dir`.
    pub top: WorkspacePath,
    /// Mounts with the same device share their cache and their locks.
    device: String,
    /// Whether it trusts its cache when a file is opened.
    pub(crate) is_nocto: bool,
}

/// Where a host path lies in relation to a home's mounts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Located {
    /// The path is in no mount of this home. It is given without symlinks.
    Outside(PathBuf),
    /// The path is the root of a mount of all workspaces.
    Overview(PathBuf),
    /// The path is in a workspace, where it need not exist.
    Inside {
        /// The mount through which the path is reached.
        mount: Mount,
        /// The workspace's name.
        name: String,
        /// The path in the workspace.
        path: WorkspacePath,
    },
}

/// A home's mounts at one instant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MountTable {
    /// The mounts, in the order in which they were made.
    pub mounts: Vec<Mount>,
}

impl MountTable {
    /// Reads the home's mounts that this process sees now.
    pub fn read(home: &Home) -> Result<Self> {
        Ok(Self::from_rows(&rows()?, &home.addresses()))
    }

    /// Selects the rows that are mounts of a server at one of `addresses`.
    pub(super) fn from_rows(rows: &[Row], addresses: &[SocketAddr]) -> Self {
        Self { mounts: rows.iter().filter_map(|row| row.as_mount(addresses)).collect() }
    }

    /// Returns the mounts of the share `/`, which show all exported workspaces.
    pub fn overviews(&self) -> impl Iterator<Item = &Mount> {
        self.mounts.iter().filter(|mount| mount.name.is_none())
    }

    fn mounts_of<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Mount> {
        self.mounts.iter().filter(move |mount| mount.name.as_deref() == Some(name))
    }

    /// Returns whether a mount that trusts its cache may show the workspace.
    pub(crate) fn has_nocto_mount(&self, name: &str) -> bool {
        self.mounts.iter().any(|it| it.is_nocto && it.name.as_ref().is_none_or(|own| own == name))
    }

    /// Returns a mount of the whole workspace that is not a bind mount from a mount of `/`.
    pub fn own_mount(&self, name: &str) -> Option<&Mount> {
        let is_bind = |mount: &Mount| self.overviews().any(|all| all.device == mount.device);
        self.mounts_of(name).find(|mount| mount.top.is_root() && !is_bind(mount))
    }

    /// Returns the folders that a workspace has in mounts of `/` while it is exported. A workspace
    /// with its own mount has none.
    pub fn folders(&self, name: &str) -> Vec<Mount> {
        let folder =
            |all: &Mount| Mount { dir: all.dir.join(name), name: Some(name.into()), ..all.clone() };
        if self.own_mount(name).is_some() {
            return Vec::new();
        }
        self.overviews().map(folder).collect()
    }

    /// Returns one mount or folder for each separate cache that the kernel may have of a workspace.
    pub fn distinct_mounts(&self, name: &str) -> Vec<Mount> {
        let mut all = self.folders(name);
        let mut seen = HashSet::new();
        all.extend(self.mounts_of(name).cloned());
        all.retain(|mount| seen.insert((mount.device.clone(), mount.top.clone())));
        all
    }

    /// Finds out which workspace a host path is in, if any. Symlinks are resolved only until the
    /// path enters a mount of this home.
    pub fn locate(&self, path: &Path) -> Result<Located> {
        let failed = || cannot::<std::io::Error>(format!("find {}", quote_path(path)));
        let mut resolved = PathBuf::new();
        let mut rest = std::path::absolute(path).map_err(failed())?;
        let mut symlinks = 0;
        let mut mount = None::<&Mount>;
        while let Some(part) = rest.components().next() {
            let mut after: PathBuf = rest.components().skip(1).collect();
            match part {
                Component::ParentDir => drop(resolved.pop()),
                part => resolved.push(part),
            }
            mount = self.mounts.iter().rfind(|mount| resolved.starts_with(&mount.dir));
            if mount.is_none()
                && let Ok(target) = fs::read_link(&resolved)
            {
                symlinks += 1;
                if symlinks > MAX_SYMLINKS {
                    return Err(failed()(std::io::Error::other(
                        "too many levels of symbolic links",
                    )));
                }
                after = target.join(after);
                resolved.pop();
            }
            rest = after;
        }
        let Some(mount) = mount.cloned() else { return Ok(Located::Outside(resolved)) };
        let below =
            WorkspacePath::from_host(resolved.strip_prefix(&mount.dir).unwrap_or(&resolved))?;
        let mut names = mount.top.names().chain(below.names());
        let first = || Some(String::from_utf8_lossy(names.next()?.as_bytes()).into_owned());
        let Some(name) = mount.name.clone().or_else(first) else {
            return Ok(Located::Overview(resolved));
        };
        let path = names.collect();
        Ok(Located::Inside { mount, name, path })
    }
}

#[test]
fn a_path_tells_the_port_where_the_table_does_not() {
    let rows = [
        "localhost:/a~0f~2000",
        "127.0.0.1:/~0f~2000/b/sub",
        "localhost:/c~0f~2001",
        "localhost:/d",
        "far:/e~0f~2000",
    ];
    let table = MountTable::from_rows(
        &rows.map(|it| Row::from_source("/m".into(), "nfs", it)),
        &["127.0.0.1:2000".parse().unwrap()],
    );
    let found = Vec::from_iter(
        table.mounts.iter().map(|it| format!("{} {}", it.name.as_ref().unwrap(), it.top)),
    );
    assert_eq!(found, ["a /", "b /sub"]);
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::{super::os::parse_row, *};

    const TEXT: &str = r"1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw
2 1 0:50 / /ws/my\040fork rw - nfs localhost:/a~0f0f rw,port=2000,mountport=9,addr=127.0.0.1
3 1 0:51 / /all rw master:2 - nfs localhost:/ rw,port=2000,addr=127.0.0.1
4 1 0:51 / /ws/b rw - nfs localhost:/b/sub rw,port=2000,addr=127.0.0.1
5 1 0:52 / /other rw - nfs localhost:/a rw,mountport=2000,port=2001,addr=127.0.0.1
6 1 0:53 / /remote rw - nfs server:/a rw,port=2000,mountaddr=127.0.0.1,addr=10.0.0.1";

    fn table() -> MountTable {
        let rows: Vec<Row> = TEXT.lines().filter_map(|line| parse_row(line.as_bytes())).collect();
        MountTable::from_rows(&rows, &["127.0.0.1:2000".parse().unwrap()])
    }

    #[test]
    fn paths_lead_to_their_workspaces() {
        let locate = |path: &str| match table().locate(Path::new(path)).unwrap() {
            Located::Inside { name, path, .. } => format!("{name} {path}"),
            other => format!("{other:?}"),
        };
        assert_eq!(locate("/ws/my fork/x/../y"), "a /y");
        assert_eq!(locate("/ws/my fork/../b/f"), "b /sub/f");
        assert_eq!(locate("/all/c/d"), "c /d");
        assert_eq!(locate("/all/c/.."), r#"Overview("/all")"#);
        assert_eq!(locate("/other/x"), r#"Outside("/other/x")"#);
        assert_eq!(locate("/remote"), r#"Outside("/remote")"#);
    }

    #[test]
    fn a_workspace_with_its_own_mount_is_no_folder_of_the_overview() {
        let dirs =
            |name| table().distinct_mounts(name).into_iter().map(|m| m.dir).collect::<Vec<_>>();
        assert_eq!(dirs("a"), [Path::new("/ws/my fork")]);
        assert_eq!(dirs("c"), [Path::new("/all/c")]);
    }
}
