//! Goes on with a live directory after the process that kept it has ended, or the machine has.

use std::{collections::BTreeSet, sync::Arc};

use sandfs_core::{Baseline, Result, Workspace, WorkspacePath};

use super::{Directory, Layout, Setup};
use crate::mount::live::{
    Live,
    access::Access,
    stats::{Entry, NodeType, Origin, Stat, StatCache},
    wait,
};

impl Directory {
    /// A directory that an earlier process kept. `baselines` are those that were saved for it,
    /// the latest last. Blocks.
    pub fn recover(
        live: &Arc<Live>,
        setup: Setup,
        mut baselines: Vec<Workspace>,
        has_rebooted: bool,
    ) -> Result<Self> {
        let (cache, loaded) = StatCache::load(setup.state_dir.join("stats"));
        let position = baselines.iter().position(|it| Some(it.id()) == loaded.baseline);
        let saved = position.map(|it| baselines.remove(it)).or_else(|| baselines.pop());
        for spare in baselines {
            Baseline::discard(&setup.workspace, spare.id())?;
        }
        let baseline =
            saved.as_ref().unwrap_or(&setup.workspace).with_role_of(&setup.workspace).baseline()?;
        let mut this = Self::with(live, setup, baseline, cache);
        this.saved = saved.map(|it| it.id());
        // After a power cut the store may lack what was imported, and the directory what was
        // written.
        let is_doubtful = has_rebooted || position.is_none();
        this.recheck.everything = is_doubtful && matches!(this.setup.layout, Layout::Copy { .. });
        let mut suspects = BTreeSet::from_iter(loaded.writing);
        let mut access = Access::new(&this.setup.files);
        if is_doubtful {
            for (path, entry) in &mut this.cache.entries {
                match entry.origin {
                    Origin::Imported if entry.stat.kind != NodeType::Dir => {
                        entry.origin = Origin::Racy
                    }
                    Origin::Written(_) => {
                        let is_cut =
                            |now: Stat| now.mtime == entry.stat.mtime && now.size < entry.stat.size;
                        if matches!(access.stat(path), Ok(Some(now)) if is_cut(now)) {
                            suspects.insert(path.clone());
                        }
                    }
                    _ => {}
                }
            }
        }
        for path in suspects {
            let (Ok(Some(stat)), Ok(host)) = (access.stat(&path), access.host(&path)) else {
                continue;
            };
            let is_untouched = this.cache.get(&path).is_some_and(|it| it.stat.matches(&stat));
            if stat.kind == NodeType::File
                && !is_untouched
                && wait(this.setup.workspace.begins_with(&path, host))?
            {
                this.cache.set(path, Some(Entry { stat, origin: Origin::Incomplete }));
                this.recheck.everything |= is_doubtful;
            }
        }
        this.recheck.paths.insert(WorkspacePath::root());
        Ok(this)
    }
}
