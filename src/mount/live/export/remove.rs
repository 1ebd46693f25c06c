//! Removes the files of a copy that no program has changed.

use std::{fs, path::Path};

use crate::{
    mount::live::{
        access::{TreeAccess, is_absent},
        stat::{NodeType, Stat},
        stat_cache::StatCache,
    },
    platform::system,
};

/// Removes every node that matches the stat cache, and then the root unless it `keeps_root`.
/// Returns whether the root was left empty.
pub(in crate::mount::live) fn remove_unchanged(
    root: &Path,
    cache: &mut StatCache,
    keeps_root: bool,
) -> bool {
    let mut access = TreeAccess::new(root);
    let dirs = cache.entries.iter().filter(|it| it.1.stat.kind == NodeType::Dir);
    for (path, _) in dirs {
        let _ = access.widen(path, 0o700);
    }
    let paths = Vec::from_iter(cache.entries.keys().filter(|it| !it.is_root()).cloned());
    for path in paths.into_iter().rev() {
        let Some(known) = cache.get(&path).map(|it| it.stat) else { continue };
        let is_dir = known.kind == NodeType::Dir;
        // Removing one name of a file changes the link count and ctime of its other names.
        let is_same =
            |now: Stat| now.kind == known.kind && (is_dir || now.has_same_content(&known));
        let removed = match access.stat(&path) {
            Ok(Some(now)) if !is_same(now) => continue,
            _ => access.host_path(&path).and_then(|host| system::remove_node(&host, is_dir)),
        };
        if removed.is_ok() || removed.is_err_and(|cause| is_absent(&cause)) {
            cache.set(path, None);
        }
    }
    let is_empty = fs::read_dir(root).is_ok_and(|mut entries| entries.next().is_none());
    if is_empty && !keeps_root {
        let _ = fs::remove_dir(root);
    }
    is_empty
}
