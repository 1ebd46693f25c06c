//! Merges what programs did in a checkout with what was done to the workspace meanwhile.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{
    Baseline, ScannedEntry, Unobserved,
    access_checks::check_change,
    attributes::AttributeFixes,
    ingest::{IngestItem, ingest, is_prefix},
    renames,
    unobserved::SourceEdits,
};
use crate::{
    Attr, Conflict, ErrorKind, Kind, Result, Timestamp, Workspace, WorkspacePath, blocking, boxed,
    merge::{Incoming, MergeSession, Plan},
    tree::{Dentry, Leaf, Mutation, View},
};

type ScannedEntries = BTreeMap<WorkspacePath, Option<ScannedEntry>>;

/// What was found changed in a checkout since its baseline.
#[derive(Default)]
pub struct Scan {
    /// Each path that may have changed. `None` means that it is gone, with everything under it.
    pub changes: ScannedEntries,
    /// The renames that inode numbers showed, from the old path to the new. Others are found by
    /// content.
    pub renames: Vec<(WorkspacePath, WorkspacePath)>,
    /// What a conflict calls the checkout's side.
    pub writer: String,
    /// For a checkout that shows a source folder itself, and not a copy of it.
    pub unobserved: Option<Unobserved>,
    /// Whether the import may use the space that the store keeps free, for files that fill the disk
    /// already.
    pub is_urgent: bool,
}

/// What [`Workspace::import`] did.
#[derive(Default)]
pub struct Imported {
    /// The changes and conflicts.
    pub returned: CheckoutResult,
    /// The paths that were left out, because a policy refuses them or they cannot be read. Each
    /// has the reason, except one that has gone since the scan.
    pub left_out: BTreeMap<WorkspacePath, Option<String>>,
}

/// A checkout that one program has used: the state that it began with, and the changes in it.
pub struct Checkout {
    /// A checkpoint or an unchanged fork of the workspace.
    pub start: Workspace,
    /// When the program began.
    pub began: Timestamp,
    /// Each path that the program may have changed. `None` means that it is gone, with everything
    /// under it.
    pub traces: BTreeMap<WorkspacePath, Option<ScannedEntry>>,
}

/// The result of importing a program's changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CheckoutResult {
    /// How many paths it changed.
    pub changes: u64,
    /// The paths that others had changed too. These conflicts stay until [`Workspace::resolve`].
    pub conflicts: Vec<Conflict>,
    /// The reason for each change that was left out.
    pub refused: Vec<String>,
    /// The files that the workspace now has exactly as the program left them.
    #[serde(skip)]
    pub kept: Vec<(WorkspacePath, Attr)>,
}

/// Adds a deletion for all that was in a directory which is gone, or was made anew.
async fn add_implied_deletions(changes: &mut ScannedEntries, view: View<'_>) -> Result<()> {
    let is_emptied = |scanned: &Option<ScannedEntry>| {
        scanned.as_ref().is_none_or(|it| it.is_whole || it.meta.kind != Kind::Dir)
    };
    let emptied =
        Vec::from_iter(changes.iter().filter(|it| is_emptied(it.1)).map(|it| it.0.clone()));
    let mut covered = HashSet::new();
    for path in emptied {
        if covered.contains(&path) {
            continue;
        }
        let Some(top) = view.leaf_at(&path).await?.filter(Leaf::is_dir) else { continue };
        let mut dirs = HashMap::from([(top.ino, path)]);
        for (Dentry { dir, name }, link) in view.with_listings(|| view.descendants(top.ino)).await?
        {
            let path = dirs.get(&dir).ok_or(ErrorKind::Stale)?.join(&name);
            dirs.extend(link.is_dir.then(|| (link.ino, path.clone())));
            changes.entry(path).or_default();
        }
        covered.extend(dirs.into_values());
    }
    Ok(())
}

impl Workspace {
    /// Imports what programs changed in a checkout, atomically, and advances `baseline` to match.
    /// Where the workspace has changed as well, the two are merged. Everything else arrives with
    /// its times and hard links.
    #[doc(hidden)]
    #[boxed]
    pub async fn import(&self, baseline: &mut Baseline, scan: Scan) -> Result<Imported> {
        let Scan { mut changes, renames, writer, unobserved, is_urgent } = scan;
        self.check_current()?;
        let (guard, present) = self.guarded_state()?;
        let _waiver = is_urgent.then(|| self.storage().space_budget.waive_margin());
        let start = baseline.state();
        let view = View { rules: self.visible(&present).rules, ..start.live() };
        add_implied_deletions(&mut changes, start.live()).await?;

        let mut befores = Vec::new();
        let mut items = Vec::new();
        let mut identities = HashMap::new();
        for (path, scanned) in changes {
            let before = match start.live().leaf_at(&path).await? {
                Some(leaf) => Some(view.fresh_leaf(leaf.ino).await?),
                None => None,
            };
            if let Some(scanned) = scanned {
                identities.extend(scanned.identity.map(|it| (path.clone(), it)));
                items.push(IngestItem { path: path.clone(), scanned, before: before.clone() });
            }
            befores.push((path, before));
        }
        let index = start.index.clone();
        let mut ingested = blocking(move || ingest(&index, items)).await?;
        let mut left_out = BTreeMap::from_iter(ingested.unread);

        let mut incoming = Vec::new();
        let mut dirs = Vec::new();
        let mut held = Vec::new();
        let mut source_edits = unobserved.map(|it| SourceEdits::new(&start, it));
        for (path, before) in befores {
            if left_out.contains_key(&path) {
                continue;
            }
            let after = ingested.leaves.remove(&path);
            let mut has_stale_base = false;
            if let Some((edits, leaf)) = source_edits.as_mut().zip(before.as_ref()) {
                if after.is_none() && edits.is_new_dir(leaf).await? {
                    continue;
                }
                has_stale_base = edits.is_unseen(leaf).await?;
            }
            match (&before, &after) {
                (None, None) => continue,
                (Some(old), Some(new))
                    if old.is_dir()
                        && new.is_dir()
                        && (old.meta.mode == new.meta.mode || path.is_root()) =>
                {
                    if old.meta.mtime != new.meta.mtime || old.meta.owner != new.meta.owner {
                        dirs.push((path, new.clone()));
                    }
                    continue;
                }
                _ => {}
            }
            let mut change =
                Incoming { has_stale_base, ..Incoming::new(path, before, after.clone()) };
            match check_change(view, present.live(), &mut change).await {
                Err(error) if error.kind() == ErrorKind::Policy => {
                    self.note_refusal(&error);
                    left_out.insert(change.path, Some(error.to_string()));
                }
                Ok(true) => held.push((incoming.push_mut(change).path.clone(), after)),
                outcome => _ = outcome?,
            }
        }
        let renamed = renames::detect(&start.index, &mut incoming, &renames).await;
        let advanced = baseline.with(&held).await?;

        let attributes = AttributeFixes { identities, dirs, renamed, kept: Default::default() };
        let finish = |mutation: &mut Mutation<'_>, plan: &Plan, incoming: &[Incoming]| {
            attributes.restore(mutation, plan, incoming)
        };
        let before = start.live();
        let blobs = ingested.blobs;
        let session =
            MergeSession { blobs, finish: Some(&finish), ..MergeSession::new(writer, before) };
        let merged = match incoming.is_empty() {
            true => Default::default(),
            false => self.merge_incoming(&session, incoming, &guard).await?,
        };
        *baseline = advanced;
        let returned = CheckoutResult {
            changes: merged.changes.changes.len() as u64,
            conflicts: merged.conflicts,
            refused: left_out.values().flatten().cloned().collect(),
            kept: attributes.kept.into_inner(),
        };
        Ok(Imported { returned, left_out })
    }

    /// Merges what a program changed in a checkout into this workspace, as one step called
    /// `label`. It is for a checkout that is used only once.
    #[boxed]
    pub async fn import_checkout(&self, checkout: Checkout, label: &str) -> Result<CheckoutResult> {
        let _operation = self.begin_operation(label).await?;
        let scan = Scan {
            changes: checkout.traces,
            writer: "the command".into(),
            unobserved: Some(Unobserved { since: checkout.began, began: checkout.began }),
            ..Scan::default()
        };
        Ok(self.import(&mut checkout.start.baseline()?, scan).await?.returned)
    }

    /// Returns whether the host's file holds the beginning of the file at `path`, as it does when
    /// writing it out was interrupted.
    #[doc(hidden)]
    #[boxed]
    pub async fn has_host_prefix(
        &self,
        path: &WorkspacePath,
        host: std::path::PathBuf,
    ) -> Result<bool> {
        let (_guard, state) = self.guarded_state()?;
        let Some(leaf) = state.live().leaf_at(path).await? else { return Ok(false) };
        let Ok(content) = leaf.content(&state.index).map(|it| it.into_owned()) else {
            return Ok(false);
        };
        blocking(move || {
            let file = std::fs::File::open(host);
            Ok(file.and_then(|it| is_prefix(&state.index, &it, &content)).unwrap_or(false))
        })
        .await
    }
}
