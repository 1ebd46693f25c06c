//! Recovers a live directory after the process that kept it has ended, or the machine has
//! restarted.

use std::{collections::BTreeSet, sync::Arc};

use sandfs_core::{Baseline, Result, Workspace, WorkspacePath};

use super::{DirectoryConfig, DirectoryLayout, LiveDirectory};
use crate::mount::live::{
    LiveContext,
    access::TreeAccess,
    block_on,
    stat::{NodeType, Stat},
    stat_cache::{CacheEntry, Origin, StatCache},
};

impl LiveDirectory {
    /// Recovers a directory that an earlier process kept. `baselines` are those that were saved for
    /// it, the latest last. Blocks.
    pub fn recover(
        live: &Arc<LiveContext>,
        config: DirectoryConfig,
        mut baselines: Vec<Workspace>,
        has_rebooted: bool,
    ) -> Result<Self> {
        let (cache, loaded) = StatCache::load(config.state_dir.join("stats"));
        let position = baselines.iter().position(|it| Some(it.id()) == loaded.baseline);
        let saved = position.map(|it| baselines.remove(it)).or_else(|| baselines.pop());
        for unused in baselines {
            Baseline::discard(&config.workspace, unused.id())?;
        }
        let baseline = saved
            .as_ref()
            .unwrap_or(&config.workspace)
            .with_role_of(&config.workspace)
            .baseline()?;
        let mut this = Self::assemble(live, config, baseline, cache);
        this.saved = saved.map(|it| it.id());
        // After a power cut, the store may lack what was imported and the directory may lack what
        // was exported. The stat cache cannot be trusted then.
        let is_cache_unreliable = has_rebooted || position.is_none();
        this.recheck.everything =
            is_cache_unreliable && matches!(this.config.layout, DirectoryLayout::Copy { .. });
        let mut maybe_truncated = BTreeSet::from_iter(loaded.writing);
        let mut access = TreeAccess::new(&this.config.files);
        if is_cache_unreliable {
            for (path, entry) in &mut this.cache.entries {
                match entry.origin {
                    Origin::Imported if entry.stat.kind != NodeType::Dir => {
                        entry.origin = Origin::Racy
                    }
                    Origin::Written(_) => {
                        let is_truncated =
                            |now: Stat| now.mtime == entry.stat.mtime && now.size < entry.stat.size;
                        if matches!(access.stat(path), Ok(Some(now)) if is_truncated(now)) {
                            maybe_truncated.insert(path.clone());
                        }
                    }
                    _ => {}
                }
            }
        }
        // A file that holds only the start of the workspace's version was cut short in an export.
        // It must not be imported as an edit.
        for path in maybe_truncated {
            let (Ok(Some(stat)), Ok(host)) = (access.stat(&path), access.host_path(&path)) else {
                continue;
            };
            let is_untouched = this.cache.get(&path).is_some_and(|it| it.stat.matches(&stat));
            if stat.kind == NodeType::File
                && !is_untouched
                && block_on(this.config.workspace.has_host_prefix(&path, host))?
            {
                this.cache.set(path, Some(CacheEntry { stat, origin: Origin::Incomplete }));
                this.recheck.everything |= is_cache_unreliable;
            }
        }
        this.recheck.paths.insert(WorkspacePath::root());
        Ok(this)
    }
}
