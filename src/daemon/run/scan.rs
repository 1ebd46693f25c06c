//! Finds what a command has left in its folder.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use sandfs_core::{Kind, Left, Name, Version, WorkspacePath};
use sandfs_sources::describe_host;

use crate::daemon::{shown, system};

pub(super) type Traces = BTreeMap<WorkspacePath, Option<Left>>;
/// The fingerprint of each node in a copy, before the command ran.
pub(super) type Manifest = BTreeMap<WorkspacePath, Version>;

/// Keeps all that it has found readable, whatever its mode and its depth, until it is dropped.
#[derive(Default)]
pub(super) struct Scanner {
    /// The modes that it has widened.
    modes: Vec<(PathBuf, u32)>,
    /// The directories that paths begin at which would be too long.
    waypoints: Vec<File>,
}

impl Drop for Scanner {
    fn drop(&mut self) {
        self.modes.iter().rev().for_each(|(path, mode)| _ = system::set_mode(path, *mode));
    }
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("{}: {cause}", shown(path)))
}

impl Scanner {
    fn unlock(&mut self, left: &mut Left, needed: u32) -> io::Result<()> {
        if left.meta.mode & needed != needed && !system::is_root() {
            system::set_mode(&left.host, left.meta.mode | needed).map_err(naming(&left.host))?;
            self.modes.push((left.host.clone(), left.meta.mode));
            left.is_final = false;
        }
        Ok(())
    }

    fn scan(&mut self, top: &Path) -> io::Result<BTreeMap<WorkspacePath, Left>> {
        let (mut all, mut links) = (BTreeMap::new(), HashMap::<u64, u64>::new());
        let mut ahead = vec![(WorkspacePath::root(), top.to_owned())];
        while let Some((path, host)) = ahead.pop() {
            let mut meta = describe_host(&host).map_err(naming(&host))?;
            meta.owner = meta.owner.filter(|owner| *owner != system::owner());
            let linked = (meta.kind == Kind::File).then(|| system::links(&host)).flatten();
            if let Some((identity, count)) = linked {
                let unseen = links.entry(identity).or_insert(count);
                *unseen = unseen.saturating_sub(1);
            }
            let (identity, is_final) = (linked.map(|it| it.0), cfg!(target_os = "linux"));
            let mut left = Left { meta, host, identity, is_final, is_whole: false };
            if left.meta.kind == Kind::Dir {
                self.unlock(&mut left, 0o500)?;
                let dir = system::shortened(left.host.clone(), &mut self.waypoints)?;
                for entry in fs::read_dir(&dir).map_err(naming(&dir))? {
                    let entry = entry.map_err(naming(&dir))?;
                    let name = Name::new(entry.file_name().as_encoded_bytes());
                    ahead.push((path.join(&name.map_err(io::Error::other)?), entry.path()));
                }
            }
            all.insert(path, left);
        }
        // A file with a name outside, as in a package manager's cache, may be written through that.
        for left in all.values_mut() {
            left.is_final &= left.identity.is_none_or(|it| links.get(&it) == Some(&0));
        }
        Ok(all)
    }

    fn readable(&mut self, mut traces: Traces) -> io::Result<Traces> {
        let mut files = traces.values_mut().flatten().filter(|it| it.meta.kind == Kind::File);
        files.try_for_each(|left| self.unlock(left, 0o400))?;
        Ok(traces)
    }

    pub fn manifest(&mut self, top: &Path) -> io::Result<Manifest> {
        Ok(self.scan(top)?.into_iter().map(|(path, left)| (path, left.meta.version)).collect())
    }

    /// What differs in a copy from its `manifest`.
    pub fn differences(&mut self, top: &Path, mut manifest: Manifest) -> io::Result<Traces> {
        let mut traces = Traces::new();
        for (path, left) in self.scan(top)? {
            if manifest.remove(&path).is_none_or(|old| old != left.meta.version) {
                traces.insert(path, Some(left));
            }
        }
        traces.extend(manifest.into_keys().map(|path| (path, None)));
        self.readable(traces)
    }

    /// What the upper folder of an overlay says.
    pub fn upper(&mut self, top: &Path) -> io::Result<Traces> {
        let read = |(path, mut left): (WorkspacePath, Left)| {
            left.is_whole = left.meta.kind == Kind::Dir && system::is_opaque(&left.host);
            let is_whiteout = (left.meta.kind, left.meta.device) == (Kind::CharDevice, (0, 0));
            (path, (!is_whiteout).then_some(left))
        };
        let traces = self.scan(top)?.into_iter().map(read).collect();
        self.readable(traces)
    }
}
