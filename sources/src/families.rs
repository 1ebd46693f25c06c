//! Records which saved workspaces need a source's folder in the home, and removes unneeded ones.
//!
//! Such a folder has the file `family` once a saved workspace needs it. Until then, the process
//! that made it may hold its file `lock`.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
    time::Duration,
};

use crate::work_tree::sync_dir;

pub(crate) const LOCK: &str = "lock";
const FAMILY: &str = "family";
/// A folder that is younger than this may not have been locked or claimed yet.
const GRACE: Duration = Duration::from_secs(10);

/// Records durably that a family of saved workspaces needs the folder `dir`. Blocks.
pub(crate) fn keep_for(dir: &Path, family: u64) -> io::Result<()> {
    let mut file = File::options().create(true).append(true).open(dir.join(FAMILY))?;
    file.write_all(format!("{family}\n").as_bytes())?;
    file.sync_all()?;
    dir.ancestors().take(3).try_for_each(sync_dir)
}

/// Removes the folders in `parent` that no process holds and no family needs. Blocks.
pub(crate) fn remove_unused(parent: &Path, is_needed: impl Fn(u64) -> bool) {
    for dir in fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let lock = File::options().write(true).open(dir.join(LOCK));
        if lock.as_ref().is_ok_and(|lock| lock.try_lock().is_err()) {
            continue;
        }
        let is_unused = match fs::read_to_string(dir.join(FAMILY)) {
            Ok(text) => !text.lines().any(|line| line.parse().map_or(true, &is_needed)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                let changed = fs::metadata(&dir).and_then(|it| it.modified());
                changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > GRACE))
            }
            Err(_) => false,
        };
        drop(lock);
        if is_unused {
            let _ = fs::remove_dir_all(&dir);
        }
    }
}
