//! The overlay's layers of changed files, kept from one run to the next, so that a build's
//! results are not written out again for each command or each fork.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sandfs_core::{Attr, Outline, Result, Workspace, WorkspacePath};

use super::{
    folder::{Claim, RunFolder, remove_later, remove_tree},
    write_out::{Mark, Marks, Writer, marks},
};
use crate::daemon::{Home, cannot};

/// How many layers that no run uses are kept, and for how long.
const MAX_IDLE: usize = 8;
pub(super) const LIFETIME: Duration = Duration::from_secs(15 * 60);

/// A folder that nothing writes to while it is shared.
pub(super) struct Layer {
    pub dir: PathBuf,
    marks: Marks,
    /// The workspace that it was made for.
    owner: u64,
    /// Whether it holds nothing but its marks. If not, it only lends its files.
    is_exact: bool,
    used: Mutex<Instant>,
}

impl Drop for Layer {
    fn drop(&mut self) {
        remove_later(std::mem::take(&mut self.dir));
    }
}

/// The layers of one process. They are in a run's folder, which so goes once that has ended.
#[derive(Default)]
pub(super) struct Layers {
    claim: Mutex<Option<Claim>>,
    all: Mutex<Vec<Arc<Layer>>>,
}

impl Layers {
    fn layer(&self, home: &Home, owner: u64, is_exact: bool) -> Result<Layer> {
        let mut claim = self.claim.lock();
        let found = claim
            .take()
            .filter(|it| it.folder.0.exists())
            .map_or_else(|| RunFolder::make(home), Ok);
        let folder = &claim.insert(found.map_err(cannot("make a folder for the command"))?).folder;
        let dir = folder.path(&format!("{:016x}", fastrand::u64(..)));
        Ok(Layer { dir, marks: Marks::new(), owner, is_exact, used: Instant::now().into() })
    }

    /// A layer that holds `outline`, which is of `view`. Blocks.
    pub fn provide(
        &self,
        home: &Home,
        owner: u64,
        view: &Workspace,
        outline: &Outline,
    ) -> Result<Arc<Layer>> {
        let (wanted, mut all) = (marks(outline), self.all.lock());
        all.retain(|it| it.dir.exists());
        if let Some(layer) = all.iter().find(|it| it.is_exact && it.marks == wanted) {
            *layer.used.lock() = Instant::now();
            return Ok(layer.clone());
        }
        let is_spare = |it: &Arc<Layer>| it.owner == owner && Arc::strong_count(it) == 1;
        let own = all
            .iter()
            .rposition(|it| it.is_exact && is_spare(it))
            .and_then(|it| Arc::into_inner(all.remove(it)));
        let spent = Vec::from_iter(all.extract_if(.., |it| !it.is_exact && is_spare(it)));
        let others = all.clone();
        drop(all);
        let mut layer = own.map_or_else(|| self.layer(home, owner, true), Ok)?;
        let donors = spent.iter().chain(&others).map(|it| (&*it.dir, &it.marks)).collect();
        Writer { view, dir: &layer.dir, donors }.write(&layer.marks, outline, &wanted)?;
        (layer.marks, layer.used) = (wanted, Instant::now().into());
        Ok(self.all.lock().push_mut(Arc::new(layer)).clone())
    }

    /// Takes over what a command wrote, for the files that the workspace has `kept` as they are.
    pub fn inherit(&self, home: &Home, owner: u64, upper: &Path, kept: &[(WorkspacePath, Attr)]) {
        if !kept.is_empty()
            && let Ok(mut layer) = self.layer(home, owner, false)
            && fs::rename(upper, &layer.dir).is_ok()
        {
            layer.marks = kept
                .iter()
                .map(|(path, attr)| (path.clone(), Some(Mark::of(attr, None))))
                .collect();
            self.all.lock().push(Arc::new(layer));
        }
    }

    /// Removes all at once, unless a command still uses one. Blocks.
    pub fn remove(&self) {
        self.claim
            .lock()
            .take_if(|it| !it.folder.is_busy())
            .inspect(|it| remove_tree(&it.folder.0));
    }

    /// Drops the layers that have not been used for `lifetime`, and the oldest of too many.
    pub fn trim(&self, lifetime: Duration) {
        let (mut all, mut idle) = (self.all.lock(), 0);
        all.sort_by_key(|it| std::cmp::Reverse(*it.used.lock()));
        all.retain(|it| {
            idle += usize::from(Arc::strong_count(it) == 1);
            Arc::strong_count(it) > 1 || (idle <= MAX_IDLE && it.used.lock().elapsed() < lifetime)
        });
    }
}
