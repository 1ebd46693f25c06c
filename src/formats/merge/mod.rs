//! Merges files whose lines conflict: by their structure, or else with the user's git driver.

pub(crate) mod order;

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{FileLocation, FileMerger, Result, Versions, WorkspacePath};
use serde::{Deserialize, Serialize};

use crate::{
    Formats, Problem, Status, drivers,
    format::{self, Outcome},
    job::{Input, Job, Output},
    render::visible,
    service::extension,
    table::hash_of,
    worker,
};

/// The report on a file whose lines conflicted, and that was then tried in another way.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileMerge {
    /// The file.
    pub path: WorkspacePath,
    /// What it was merged by, such as `row and cell` or `the git driver "mergiraf"`.
    pub method: String,
    /// Why that failed, or `None` if the file was merged.
    pub problem: Option<String>,
}

/// The [`FileMerger`] of [`Formats`]. It keeps its latest report on each path.
pub struct FormatMerger {
    formats: Formats,
    reports: Mutex<BTreeMap<WorkspacePath, FileMerge>>,
}

/// Returns the side that differs from `base`, or `None` if both do and differ from each other.
pub(crate) fn changed_side<T: PartialEq>([base, ours, theirs]: [T; 3]) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}

impl FormatMerger {
    /// Makes a merger that has no reports yet.
    pub fn new(formats: &Formats) -> Self {
        Self { formats: formats.clone(), reports: Mutex::default() }
    }

    /// Drops the reports of earlier operations.
    pub fn clear_reports(&self) {
        self.reports.lock().clear();
    }

    /// Removes and returns the reports, sorted by path.
    pub fn take_reports(&self) -> Vec<FileMerge> {
        std::mem::take(&mut *self.reports.lock()).into_values().collect()
    }

    /// Runs `merge`, unless it found a conflict for the same `key` before, and reports the outcome.
    async fn run_and_report(
        &self,
        path: &WorkspacePath,
        (method, key): (String, u64),
        merge: impl Future<Output = Outcome<Bytes>>,
    ) -> Option<Bytes> {
        let conflicts = &self.formats.shared.conflicts;
        let outcome = match conflicts.get(&key) {
            Some(problem) => Err(problem),
            None => merge.await,
        };
        let problem = outcome.as_ref().err();
        if let Some(problem) = problem.filter(|it| it.status != Status::Failed) {
            conflicts.insert(key, problem.clone());
        }
        let problem = problem.map(|it| visible(&it.message).into_owned());
        self.reports.lock().insert(path.clone(), FileMerge { path: path.clone(), method, problem });
        outcome.ok()
    }
}

#[async_trait]
impl FileMerger for FormatMerger {
    fn max_size(&self) -> u64 {
        self.formats.limits.size
    }

    async fn merge(&self, file: FileLocation, versions: Versions<'_>) -> Result<Option<Bytes>> {
        let limits = self.formats.limits;
        let extension = extension(&file.path);
        let merges_by =
            format::detect(&extension, b"").and_then(|format| format.describe().merges_by);
        let drivers = self.formats.drivers(&file).await;
        if drivers.forbids_merging || (merges_by.is_none() && drivers.merge.is_none()) {
            return Ok(None);
        }
        let _permit = self.formats.shared.permits.acquire().await;
        let Some(versions) = versions.await? else {
            let method = merges_by.unwrap_or("a git driver").into();
            let problem =
                format!("a version is no longer available, or {}", limits.too_large().message);
            let report = FileMerge { path: file.path.clone(), method, problem: Some(problem) };
            self.reports.lock().insert(file.path, report);
            return Ok(None);
        };
        let content = hash_of((&file.path, &versions));
        let inputs = versions.map(|bytes| Input { extension: extension.clone(), bytes });
        if let Some(method) = merges_by {
            let merge = async {
                match worker::run(Job::Merge, inputs.clone().map(Some).into(), limits).await? {
                    Output::Merged(bytes) => Ok(bytes),
                    _ => Err(Problem::new(Status::Failed, "its parser gave no merged file")),
                }
            };
            if let Some(merged) =
                self.run_and_report(&file.path, (method.into(), content), merge).await
            {
                return Ok(Some(merged));
            }
        }
        let Some(driver) = &drivers.merge else { return Ok(None) };
        let method = format!("the git driver \"{}\"", visible(&driver.name));
        let merge = drivers::merge(driver, &driver.path, &inputs, limits);
        Ok(self
            .run_and_report(&file.path, (method, hash_of((content, &driver.command))), merge)
            .await)
    }
}
