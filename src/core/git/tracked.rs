//! Reads git's index to learn which paths are tracked.

use std::sync::Arc;

use gix_index::{State, decode::Options, hash::Kind as Hash};

use super::layout::under;
use crate::{
    Result, WorkspacePath, blocking,
    git_index::{GitIndex, GitIndexCache},
    tree::View,
};

/// The largest index that is read. One entry takes about 100 bytes.
const MAX_INDEX: u64 = 1 << 30;
/// The largest settings file that is read.
const MAX_CONFIG: u64 = 16 << 20;

async fn decode(view: View<'_>, path: &WorkspacePath, hash: Hash) -> Result<Option<State>> {
    let Some(bytes) = view.small_file(path, MAX_INDEX).await else { return Ok(None) };
    let options = Options { alloc_limit_bytes: Some(MAX_INDEX as usize), ..Options::default() };
    // The time is used only to find racy entries, which are not needed here.
    let time = std::time::UNIX_EPOCH.into();
    blocking(move || Ok(State::from_bytes(&bytes, time, hash, options).ok().map(|it| it.0))).await
}

impl GitIndex {
    /// Reads the index in `git_dir`. Returns `None` if it is missing or damaged.
    pub async fn read(view: View<'_>, git_dir: &WorkspacePath) -> Result<Option<Arc<Self>>> {
        let path = under(git_dir, "index")?;
        let Some(leaf) = view.leaf_at(&path).await? else { return Ok(None) };
        let version = view.fresh_attr(leaf.ino).await?.version;
        let cache = &view.index.tracked.get_or_init(GitIndexCache::default).0;
        if let Some(known) = cache.get(&version) {
            return Ok(Some(known));
        }
        let config = under(&view.common_dir(git_dir).await, "config")?;
        let config = view.small_file(&config, MAX_CONFIG).await.unwrap_or_default();
        let is_sha256 = config.split(|&byte| byte == b'\n').any(|line| {
            let line = line.trim_ascii().to_ascii_lowercase();
            line.starts_with(b"objectformat") && line.ends_with(b"sha256")
        });
        let hash = if is_sha256 { Hash::Sha256 } else { Hash::Sha1 };
        let Some(main) = decode(view, &path, hash).await? else { return Ok(None) };
        let mut parts = Vec::new();
        if let Some(link) = main.link() {
            let shared = under(git_dir, format!("sharedindex.{}", link.shared_index_checksum))?;
            parts.extend(decode(view, &shared, hash).await?);
        }
        parts.push(main);
        let tracked = Arc::new(Self(parts));
        cache.insert(version, tracked.clone());
        Ok(Some(tracked))
    }
}
