//! Removes directory trees, at once or in the background.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use super::system;

/// Removes a tree that this user owns, whatever its modes are. Anything that cannot be removed
/// stays.
pub(crate) fn remove_tree(top: &Path) {
    let mut pending = vec![top.to_owned()];
    if fs::remove_dir_all(top).is_ok() {
        return;
    }
    while let Some(dir) = pending.pop() {
        let _ = system::set_mode(&dir, 0o700);
        let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
        pending.extend(
            entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()),
        );
    }
    let _ = fs::remove_dir_all(top);
}

/// The number of background removals that have not finished.
static REMOVALS: AtomicUsize = AtomicUsize::new(0);

/// Removes a tree on a background thread.
pub(crate) fn remove_later(top: PathBuf) {
    REMOVALS.fetch_add(1, Relaxed);
    let remove = move || {
        remove_tree(&top);
        REMOVALS.fetch_sub(1, Relaxed);
    };
    if std::thread::Builder::new().name("sandfs-tidy".into()).spawn(remove).is_err() {
        REMOVALS.fetch_sub(1, Relaxed);
    }
}

/// Waits for all removals that [`remove_later`] has started.
pub(crate) async fn await_removals() {
    while REMOVALS.load(Relaxed) > 0 {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
