//! Previews, applies and undoes what was ticked in the page.
//!
//! A preview is a *draft*: a temporary workspace that starts as the source is now, and into which
//! the picks of each attempt are merged. Its changes are therefore exactly what an apply writes.
//! Every conflict is in the draft, so resolving one changes no attempt.

use std::collections::VecDeque;

use sandfs_core::{
    Applied, Conflict, Error, ErrorKind, Globs, IfOpen, MergeOptions, Pick, RefreshOptions, Result,
    Scope, WorkspacePath,
};
use sandfs_formats::FileMerge;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Review,
    calls::{Key, key, shown},
    review::INTERNAL_PREFIX,
    views::{conflict_entry, file_entry},
};
use crate::{api::*, client::Connection};

/// The picks of each attempt, in the order in which they are merged.
type Picks = Vec<(Summary, Vec<Pick>)>;

struct Draft {
    workspace: Summary,
    /// The daemon deletes the workspace when this connection ends.
    _connection: Connection,
    picks: Picks,
    /// The positions in `picks` of the attempts that are not merged yet, because of a conflict.
    waiting: VecDeque<usize>,
    file_merges: Vec<FileMerge>,
    /// The conflicts with the source that cannot be saved, such as a name that its disk reserves.
    refused: Vec<Conflict>,
    /// Whether a conflict was resolved in it, so that it has more than the picks.
    is_edited: bool,
}

/// An apply that can be undone.
struct Landed {
    /// The workspace that has the means to undo it.
    workspace: Summary,
    /// The number of the snapshot from before it.
    step: Option<u64>,
    picks: Picks,
    count: usize,
    /// Whether the workspace was made for this apply, and holds no resolution that somebody typed.
    is_disposable: bool,
}

/// The draft, and the applies of this review from the first to the last.
#[derive(Default)]
pub(super) struct Landing {
    draft: Option<Draft>,
    landed: Vec<Landed>,
}

fn apply_request(
    workspace: &Summary,
    picks: Option<Vec<Pick>>,
    dry_run: bool,
    force: bool,
) -> ApplyChosen {
    let name = workspace.exact_name();
    ApplyChosen {
        request: Apply { name, to: None, paths: Vec::new(), with_ignored: true, dry_run, meter: 0 },
        picks,
        reviewed: None,
        if_open: if force { IfOpen::Replace } else { IfOpen::Refuse },
        saves_conflicts: dry_run,
    }
}

impl Draft {
    /// Makes a draft that has no changes yet.
    async fn new(review: &Review, picks: Picks) -> Result<Self> {
        let nothing =
            || Error::new(ErrorKind::Invalid, "nothing is ticked; tick a file or a hunk first");
        let (first, _) = picks.first().ok_or_else(nothing)?;
        if let Some((other, _)) = picks.iter().find(|(other, _)| other.sources != first.sources) {
            let message = format!(
                "{} and {} have different sources; apply each by itself",
                first.name, other.name
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let name = format!("{INTERNAL_PREFIX}draft-{:08x}", fastrand::u32(..));
        let mut connection = review.pool.connect().await?;
        connection.request(DeleteLater { name: name.clone() }).await?;
        let workspace = connection
            .request(ForkOne { name: first.exact_name(), to: Some(name.clone()) })
            .await?;
        unexport(review, &workspace).await?;
        let [lift, add] = <[Globs; 2]>::default();
        connection.request(ChangePolicy { name: name.clone(), clears: true, lift, add }).await?;
        let paths = vec![WorkspacePath::root()];
        connection.request(Revert { name: name.clone(), paths, scope: Scope::Everything }).await?;
        connection.request(Refresh { name, options: RefreshOptions::default() }).await?;
        Ok(Self {
            workspace,
            _connection: connection,
            waiting: (0..picks.len()).collect(),
            picks,
            file_merges: Vec::new(),
            refused: Vec::new(),
            is_edited: false,
        })
    }

    /// Merges the waiting attempts, as far as conflicts allow, and then checks the source.
    async fn advance(&mut self, review: &Review) -> Result<()> {
        while let Some(&next) = self.waiting.front() {
            let (attempt, picks) = &self.picks[next];
            let mut options = MergeOptions::default();
            options.scope = Scope::Reviewable;
            options.picks = Some(picks.clone());
            options.is_from_base = true;
            let others = vec![attempt.exact_name()];
            let request = MergeChosen { name: self.workspace.exact_name(), others, options };
            let (merges, file_merges) = review.pool.request(request).await?;
            if merges.iter().any(|merge| merge.is_blocked) {
                return Ok(());
            }
            self.file_merges.extend(file_merges);
            self.waiting.pop_front();
        }
        let (checked, _) =
            review.pool.request(apply_request(&self.workspace, None, true, true)).await?;
        self.refused = checked.conflicts;
        Ok(())
    }

    async fn describe(&self, review: &Review) -> Result<Value> {
        let survey = review.pool.request(SurveyWork { name: self.workspace.exact_name() }).await?;
        let is_unsaved =
            |it: &&Conflict| survey.conflicts.iter().all(|saved| saved.path != it.path);
        let merge = |it: &FileMerge| json!({ "path": shown(&it.path), "method": it.method, "problem": it.problem });
        Ok(json!({
            "id": self.workspace.id,
            "files": survey.files.iter().map(file_entry).collect::<Value>(),
            "conflicts": survey.conflicts.iter().map(conflict_entry).collect::<Value>(),
            "refused": self.refused.iter().filter(is_unsaved).map(conflict_entry).collect::<Value>(),
            "waiting": self.waiting.iter().map(|&it| &*self.picks[it].0.name).collect::<Value>(),
            "merges": self.file_merges.iter().map(merge).collect::<Value>(),
            "picks": picks_entry(&self.picks),
        }))
    }
}

fn picks_entry(picks: &Picks) -> Value {
    let of_attempt = |(attempt, picks): &(Summary, Vec<Pick>)| {
        let entry = |it: &Pick| json!({ "workspace": attempt.id, "key": key(&it.path), "id": it.id.to_string() });
        Vec::from_iter(picks.iter().map(entry))
    };
    picks.iter().flat_map(of_attempt).collect()
}

/// Ends the share that a fork inherits from an exported workspace.
async fn unexport(review: &Review, fork: &Summary) -> Result<()> {
    match fork.offer {
        Some(_) => review.pool.request(Unexport { name: fork.name.clone() }).await,
        None => Ok(()),
    }
}

/// Returns the number of the snapshot from before a workspace's last apply, if it is still kept.
async fn last_apply(review: &Review, workspace: &Summary) -> Result<Option<u64>> {
    let snapshots = review.pool.request(Snapshots { name: workspace.exact_name() }).await?;
    Ok(snapshots.iter().rfind(|it| it.step == "apply").map(|it| it.number))
}

fn check_no_conflicts(applied: &Applied, advice: &str) -> Result<()> {
    let Some(first) = applied.conflicts.first() else { return Ok(()) };
    let message = format!("{first}, so nothing was written; {advice}");
    Err(Error::new(ErrorKind::GuardFailed, message).at(&first.path))
}

impl Landing {
    fn set_draft(&mut self, review: &Review, draft: Option<Draft>) {
        *review.draft.lock() = draft.as_ref().map(|draft| draft.workspace.clone());
        self.draft = draft;
    }

    async fn describe(&mut self, review: &Review) -> Result<Value> {
        let mut draft = Value::Null;
        if let Some(present) = &self.draft {
            match present.describe(review).await {
                Ok(described) => draft = described,
                // A daemon that was started since has deleted it.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Stale) => {
                    self.set_draft(review, None);
                }
                Err(error) => return Err(error),
            }
        }
        let landed = |it: &Landed| json!({ "count": it.count, "workspace": it.workspace.name, "picks": picks_entry(&it.picks) });
        Ok(json!({ "draft": draft, "applied": self.landed.iter().map(landed).collect::<Value>() }))
    }
}

pub(super) async fn describe(review: &Review) -> Result<Value> {
    review.landing.lock().await.describe(review).await
}

pub(super) async fn discard(review: &Review) -> Result<Value> {
    let mut landing = review.landing.lock().await;
    landing.set_draft(review, None);
    landing.describe(review).await
}

#[derive(Deserialize)]
pub(super) struct Ticked {
    workspace: u64,
    key: Key,
    id: String,
}

pub(super) async fn preview(review: &Review, ticked: Vec<Ticked>) -> Result<Value> {
    let mut picks = Picks::new();
    for Ticked { workspace, key: Key(path), id } in ticked {
        let pick = Pick::new(path, id.parse()?);
        match picks.iter_mut().find(|(attempt, _)| attempt.id == workspace) {
            Some((_, picks)) => picks.push(pick),
            None => picks.push((review.workspace(workspace).await?, vec![pick])),
        }
    }
    let mut landing = review.landing.lock().await;
    landing.set_draft(review, None);
    let mut draft = Draft::new(review, picks).await?;
    draft.advance(review).await?;
    landing.set_draft(review, Some(draft));
    landing.describe(review).await
}

/// Goes on with the draft, if `workspace` is the draft.
pub(super) async fn after_resolving(review: &Review, workspace: u64) -> Result<()> {
    let mut landing = review.landing.lock().await;
    let Some(draft) = landing.draft.as_mut().filter(|it| it.workspace.id == workspace) else {
        return Ok(());
    };
    draft.is_edited = true;
    draft.advance(review).await
}

/// Forks the draft under a lasting name, so that its apply can be undone after the page has closed.
async fn keep(review: &Review, draft: &Summary) -> Result<Summary> {
    let mut number = 0;
    loop {
        number += 1;
        let to = Some(format!("{INTERNAL_PREFIX}{number}"));
        match review.pool.request(ForkOne { name: draft.exact_name(), to }).await {
            Err(error) if error.kind() == ErrorKind::Exists => {}
            outcome => return outcome,
        }
    }
}

/// Deletes a workspace from [`keep`], unless it is needed to finish or undo an interrupted apply.
async fn delete_kept(review: &Review, kept: &Summary) -> Result<()> {
    if !review.pool.request(Inspect { name: kept.exact_name() }).await?.is_applying {
        review.pool.request(Delete { name: kept.name.clone(), force: true }).await?;
    }
    Ok(())
}

#[derive(Deserialize)]
pub(super) struct Confirmation {
    /// The id of the draft that the page has shown.
    draft: u64,
    #[serde(default)]
    force: bool,
}

pub(super) async fn apply(
    review: &Review,
    Confirmation { draft, force }: Confirmation,
) -> Result<Value> {
    const AGAIN: &str = "preview again";
    let mut landing = review.landing.lock().await;
    let replaced =
        || Error::new(ErrorKind::GuardFailed, format!("that preview has been replaced; {AGAIN}"));
    let draft =
        landing.draft.as_ref().filter(|it| it.workspace.id == draft).ok_or_else(replaced)?;
    let conflicts =
        review.pool.request(Inspect { name: draft.workspace.exact_name() }).await?.conflicts;
    if !conflicts.is_empty() || !draft.waiting.is_empty() {
        return Err(Error::new(
            ErrorKind::Invalid,
            "the preview has conflicts; resolve them first",
        ));
    }
    // An attempt that applies its own picks moves its base, so that they stop being its changes.
    let (workspace, picks) = match &draft.picks[..] {
        [(attempt, picks)] if !draft.is_edited => (attempt.clone(), Some(picks.clone())),
        _ => (keep(review, &draft.workspace).await?, None),
    };
    let is_kept = picks.is_none();
    let write = async {
        // A real apply would save a new conflict in the attempt, under the agent's hands.
        let check = ApplyChosen {
            saves_conflicts: false,
            ..apply_request(&workspace, picks.clone(), true, force)
        };
        check_no_conflicts(&review.pool.request(check).await?.0, AGAIN)?;
        let (applied, _) =
            review.pool.request(apply_request(&workspace, picks, false, force)).await?;
        check_no_conflicts(&applied, AGAIN).map(|()| applied.changes.changes.len())
    };
    let written = write.await;
    if is_kept && !matches!(written, Ok(1..)) {
        delete_kept(review, &workspace).await?;
    }
    let count = written?;
    let picks = draft.picks.clone();
    let is_disposable = is_kept && !draft.is_edited;
    landing.set_draft(review, None);
    if count > 0 {
        // A workspace can undo only its last apply.
        landing.landed.retain(|it| it.workspace.id != workspace.id);
        let step = last_apply(review, &workspace).await?;
        landing.landed.push(Landed { workspace, step, picks, count, is_disposable });
    }
    landing.describe(review).await
}

#[derive(Deserialize)]
pub(super) struct Force {
    #[serde(default)]
    force: bool,
}

pub(super) async fn undo(review: &Review, Force { force }: Force) -> Result<Value> {
    let mut landing = review.landing.lock().await;
    let nothing = || Error::new(ErrorKind::NotFound, "there is no apply to undo");
    let Landed { workspace, step, .. } = landing.landed.last().ok_or_else(nothing)?;
    if last_apply(review, workspace).await?.is_some_and(|last| Some(last) != *step) {
        let message = format!(
            "{} has been applied again since, so this apply cannot be undone",
            workspace.name
        );
        landing.landed.pop();
        return Err(Error::new(ErrorKind::GuardFailed, message));
    }
    let request = UndoApply { name: workspace.exact_name(), dry_run: false, meter: 0 };
    let undone = match force {
        true => review.pool.request(ForceUndoApply { request }).await?,
        false => review.pool.request(request).await?,
    };
    check_no_conflicts(&undone, "take back the later edit in the folder first")?;
    if let Some(landed) = landing.landed.pop().filter(|it| it.is_disposable) {
        delete_kept(review, &landed.workspace).await?;
    }
    landing.set_draft(review, None);
    landing.describe(review).await
}
