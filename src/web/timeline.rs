//! The calls that list an attempt's steps, and that put it back.

use sandfs_core::{Error, ErrorKind, LogQuery, Result, Scope};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Review,
    calls::{About, Key},
};
use crate::api::{json::time, *};

/// How many entries of the audit log are searched for the authors of steps.
const LOG_ENTRIES: usize = 500;

/// Lists the steps that can still be undone and the named snapshots, the latest first.
pub(super) async fn list(review: &Review, About { workspace }: About) -> Result<Value> {
    let name = review.name(workspace).await?;
    let query = LogQuery { limit: Some(LOG_ENTRIES), reads: false };
    let log = review.pool.request(ReadLog { name: name.clone(), query, follows: false }).await?;
    let mut steps = Vec::new();
    let mut until = None;
    for snapshot in review.pool.request(Snapshots { name }).await?.into_iter().rev() {
        let entry = log.entries.iter().find(|entry| entry.number == Some(snapshot.number));
        let is_step = snapshot.name.is_none();
        steps.push(json!({
            "number": snapshot.number,
            "until": if is_step { until } else { None },
            "name": snapshot.name,
            "step": snapshot.step,
            "time": time(snapshot.time),
            "by": entry.map(|it| format!("{} {}", it.actor.door, it.actor.client)),
        }));
        if is_step {
            until = Some(snapshot.number);
        }
    }
    Ok(steps.into())
}

#[derive(Deserialize)]
pub(super) struct Target {
    workspace: u64,
    /// The number of the snapshot to go back to. Without one, the file goes back to the source.
    snapshot: Option<u64>,
    /// The one file to put back.
    key: Option<Key>,
}

/// Puts an attempt or one of its files back. The reply has the snapshot that takes this back.
pub(super) async fn restore(review: &Review, target: Target) -> Result<Value> {
    let name = review.name(target.workspace).await?;
    let snapshots = Snapshots { name: name.clone() };
    let earlier = review.pool.request(snapshots.clone()).await?.pop().map(|it| it.number);
    let scope = Scope::Reviewable;
    match (target.snapshot.map(|number| number.to_string()), target.key.map(|key| vec![key.0])) {
        (Some(label), None) => drop(review.pool.request(Restore { name, label }).await?),
        (Some(label), Some(paths)) => {
            drop(review.pool.request(RestorePaths { name, label, paths, scope }).await?)
        }
        (None, Some(paths)) => drop(review.pool.request(Revert { name, paths, scope }).await?),
        (None, None) => return Err(Error::new(ErrorKind::Invalid, "give a snapshot or a file")),
    }
    let is_this_step = |it: &sandfs_core::Snapshot| {
        Some(it.number) > earlier && (it.step == "revert" || it.step.starts_with("restore "))
    };
    let before = review.pool.request(snapshots).await?.into_iter().find(is_this_step);
    Ok(json!({ "before": before.map(|it| it.number) }))
}
