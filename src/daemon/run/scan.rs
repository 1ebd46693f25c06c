//! Finds what a command has left in its folder.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    path::Path,
};

use sandfs_core::{Kind, Left, Name, Version, WorkspacePath};
use sandfs_sources::describe_host;

use crate::daemon::{shown, system};

pub(super) type Traces = BTreeMap<WorkspacePath, Option<Left>>;
/// The fingerprint of each node in a copy, before the command ran.
pub(super) type Manifest = BTreeMap<WorkspacePath, Version>;

/// All that is under `top`, of which only its owner's right to read it is changed.
pub(super) fn scan(top: &Path) -> io::Result<BTreeMap<WorkspacePath, Left>> {
    let (mut all, mut links) = (BTreeMap::new(), HashMap::<u64, u64>::new());
    let mut ahead = vec![(WorkspacePath::root(), top.to_owned())];
    while let Some((path, host)) = ahead.pop() {
        let naming =
            |cause: io::Error| io::Error::new(cause.kind(), format!("{}: {cause}", shown(&host)));
        let mut meta = describe_host(&host).map_err(naming)?;
        meta.owner = meta.owner.filter(|owner| *owner != system::owner());
        let needed = match meta.kind {
            Kind::Dir => 0o500,
            Kind::File => 0o400,
            _ => 0,
        };
        let is_readable = meta.mode & needed == needed || system::is_root();
        if !is_readable {
            system::set_mode(&host, meta.mode | needed).map_err(naming)?;
        }
        if meta.kind == Kind::Dir {
            for entry in fs::read_dir(&host).map_err(naming)? {
                let entry = entry.map_err(naming)?;
                let name =
                    Name::new(entry.file_name().as_encoded_bytes()).map_err(io::Error::other)?;
                ahead.push((path.join(&name), entry.path()));
            }
        }
        let linked = (meta.kind == Kind::File).then(|| system::links(&host)).flatten();
        if let Some((identity, count)) = linked {
            let unseen = links.entry(identity).or_insert(count);
            *unseen = unseen.saturating_sub(1);
        }
        let (identity, is_final) =
            (linked.map(|it| it.0), is_readable && cfg!(target_os = "linux"));
        all.insert(path, Left { meta, host, identity, is_final, is_whole: false });
    }
    // A file with a name outside, as in a package manager's cache, may be written through that.
    for left in all.values_mut() {
        left.is_final &= left.identity.is_none_or(|it| links.get(&it) == Some(&0));
    }
    Ok(all)
}

pub(super) fn manifest(top: &Path) -> io::Result<Manifest> {
    Ok(scan(top)?.into_iter().map(|(path, left)| (path, left.meta.version)).collect())
}

/// What differs in a copy from its `manifest`.
pub(super) fn differences(top: &Path, mut manifest: Manifest) -> io::Result<Traces> {
    let mut traces = Traces::new();
    for (path, left) in scan(top)? {
        if manifest.remove(&path).is_none_or(|old| old != left.meta.version) {
            traces.insert(path, Some(left));
        }
    }
    traces.extend(manifest.into_keys().map(|path| (path, None)));
    Ok(traces)
}

/// What the upper folder of an overlay says.
pub(super) fn upper(top: &Path) -> io::Result<Traces> {
    let read = |(path, mut left): (WorkspacePath, Left)| {
        left.is_whole = left.meta.kind == Kind::Dir && system::is_opaque(&left.host);
        let is_whiteout = (left.meta.kind, left.meta.device) == (Kind::CharDevice, (0, 0));
        (path, (!is_whiteout).then_some(left))
    };
    Ok(scan(top)?.into_iter().map(read).collect())
}
