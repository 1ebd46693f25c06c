//! The methods that review changes, bring them together and move them to and from folders.

use pyo3::{exceptions::PyValueError, prelude::*};
use sandfs::api::*;
use sandfs_core::{Error, ErrorKind, Resolution, Scope, Strategy, blocking};
use sandfs_sources::{BranchOptions, Environment};

use super::Handle;
use crate::{
    arguments::{HostPath, Label, Path, Several, choice, filter},
    call::Object,
    results::{Shown, make, refuse_conflicts, shown},
};
use sandfs::client::{WorkspaceClient, create_destination, split_destination};

pub(super) fn scope(include_ignored: bool) -> Scope {
    if include_ignored { Scope::WithIgnored } else { Scope::Reviewable }
}

impl Handle {
    /// The query for `since`, a workspace or a snapshot of this one, and the workspaces that it names.
    pub(super) fn query(
        &self,
        since: Option<Bound<'_, PyAny>>,
        paths: Option<Several<Path>>,
        scope: Scope,
    ) -> PyResult<(Query, Vec<WorkspaceClient>)> {
        let (name, mut others) = (self.client()?.request_name(), Vec::new());
        let since = since.map(|since| match since.cast::<Self>() {
            Ok(other) => {
                Ok::<_, PyErr>(others.push_mut(self.beside(other.get())?).request_name_at(1))
            }
            Err(_) => {
                Ok(WorkspaceRef::parse(&name).at(Some(&since.extract::<Label>()?.0)).to_string())
            }
        });
        Ok((Query { since: since.transpose()?, name, paths: filter(paths)?, scope }, others))
    }

    /// Other workspaces, and what a request calls them.
    fn others(&self, others: &[Bound<'_, Self>]) -> PyResult<(Vec<WorkspaceClient>, Vec<String>)> {
        if others.is_empty() {
            return Err(PyValueError::new_err("give at least one other workspace"));
        }
        let clients =
            others.iter().map(|other| self.beside(other.get())).collect::<PyResult<Vec<_>>>()?;
        let names =
            (1..).zip(&clients).map(|(index, client)| client.request_name_at(index)).collect();
        Ok((clients, names))
    }

    fn copy_out<'py>(
        &self,
        py: Python<'py>,
        path: Path,
        dest: HostPath,
        strategy: Strategy,
        overwrite: bool,
        force: bool,
    ) -> Object<'py> {
        let work = async move |client: WorkspaceClient| {
            let (path, meter) = (path.0, 0);
            let is_root = path.is_root();
            let (folder, to) = blocking(move || split_destination(&dest.0, is_root)).await?;
            let folder = HostPath(folder).into();
            let overwrite = overwrite || force;
            let request =
                Pull { name: client.request_name(), path, folder, to, strategy, overwrite, meter };
            if force {
                client.request(|_| ForcePull { request }).await
            } else {
                client.request(|_| request).await
            }
        };
        self.run(py, work, shown)
    }
}

#[pymethods]
impl Handle {
    /// The paths that differ from the sources, or from `since`: a snapshot or another workspace.
    /// With `skip_ignored`, not `.git` and the paths that git ignores.
    #[pyo3(signature = (since=None, *, paths=None, skip_ignored=false))]
    fn changes<'py>(
        &self,
        py: Python<'py>,
        since: Option<Bound<'py, PyAny>>,
        paths: Option<Several<Path>>,
        skip_ignored: bool,
    ) -> Object<'py> {
        let (query, others) = self.query(
            since,
            paths,
            if skip_ignored { Scope::Reviewable } else { Scope::Everything },
        )?;
        let work = async move |client: WorkspaceClient| {
            client.request_with(&others, ListChanges { query }).await
        };
        self.run(py, work, |py, found| shown(py, found.changes))
    }

    /// This workspace and others side by side: how much each changed, and where they overlap.
    #[pyo3(signature = (*others, include_ignored=false))]
    fn compare<'py>(
        &self,
        py: Python<'py>,
        others: Vec<Bound<'py, Self>>,
        include_ignored: bool,
    ) -> Object<'py> {
        let ((clients, mut names), scope) = (self.others(&others)?, scope(include_ignored));
        names.insert(0, self.client()?.request_name());
        let work = async move |client: WorkspaceClient| {
            client.request_with(&clients, Compare { names, scope }).await
        };
        self.run(py, work, |py, found| {
            let attempts = found.attempts.iter().map(|it| {
                make(py, "Attempt", (it.changes.changes.show(py)?, it.added, it.removed))
            });
            let overlaps = found
                .overlaps
                .iter()
                .map(|it| make(py, "Overlap", (it.path.show(py)?, &it.attempts, it.is_identical)));
            make(
                py,
                "Comparison",
                (attempts.collect::<PyResult<Vec<_>>>()?, overlaps.collect::<PyResult<Vec<_>>>()?),
            )
        })
    }

    /// Brings in what other workspaces changed, by lines where both changed a file, as one step.
    /// Raises `Conflict` for what it could not merge, which stays until `resolve`.
    #[pyo3(signature = (*others, include_ignored=false))]
    fn merge<'py>(
        &self,
        py: Python<'py>,
        others: Vec<Bound<'py, Self>>,
        include_ignored: bool,
    ) -> Object<'py> {
        let ((clients, others), scope) = (self.others(&others)?, scope(include_ignored));
        let work = async move |client: WorkspaceClient| {
            client
                .request_with(&clients, Merge { name: client.request_name(), others, scope })
                .await
        };
        self.run(py, work, |py, merges| {
            let report = MergeReport::from(merges);
            let outcome = match report.is_blocked {
                true => "the merge stopped there; resolve, and merge again",
                false => "all else was merged; see resolve",
            };
            refuse_conflicts(py, &report.conflicts, outcome)?;
            make(py, "Merged", (report.changes.changes.show(py)?, report.merged.show(py)?))
        })
    }

    /// The conflicts that wait to be resolved.
    fn conflicts<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.request(py, |name| Inspect { name }, |py, it| shown(py, it.conflicts))
    }

    /// Ends the conflicts at or under `paths`, and returns them. `how` is `ours`, `theirs`, or
    /// `done` for files that were put right by hand.
    fn resolve<'py>(&self, py: Python<'py>, paths: Several<Path>, how: String) -> Object<'py> {
        let ways = [
            ("ours", Resolution::Ours),
            ("theirs", Resolution::Theirs),
            ("done", Resolution::Done),
        ];
        let (paths, how) = (filter(Some(paths))?, choice("how", &how, &ways)?);
        self.request(py, |name| Resolve { name, paths, how }, shown)
    }

    /// Writes the changes to the sources, or to the folder `to`, merged with what was done
    /// there meanwhile. Raises `Conflict`, with nothing written, where it would lose any of that.
    ///
    /// With `branch` they become a commit with `message` on that branch of the repository at the
    /// root, after the commits that were made inside. The branch is new, or one that it made before.
    ///
    /// A SQLite database or an office document that is open there raises `OSError` with `EBUSY`,
    /// unless `force` is set.
    #[pyo3(signature = (*, to=None, branch=None, message=None, paths=None, include_ignored=false, dry_run=false, force=false))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn apply<'py>(
        &self,
        py: Python<'py>,
        to: Option<HostPath>,
        branch: Option<String>,
        message: Option<String>,
        paths: Option<Several<Path>>,
        include_ignored: bool,
        dry_run: bool,
        force: bool,
    ) -> Object<'py> {
        let (paths, with_ignored) = (filter(paths)?, include_ignored);
        if (branch.is_some() && to.is_some()) || (branch.is_none() && message.is_some()) {
            return Err(PyValueError::new_err("give either to, or branch with its message"));
        }
        if let Some(branch) = branch {
            let message = message.unwrap_or_else(|| {
                format!("Apply the changes of {}", self.name().as_deref().unwrap_or("a workspace"))
            });
            let options = BranchOptions { branch, message, paths, with_ignored, dry_run };
            let environment = Environment::current();
            return self.request(py, |name| CommitToBranch { name, options, environment }, shown);
        }
        let work = async move |client: WorkspaceClient| {
            if !dry_run && let Some(dir) = to.as_ref().map(|to| to.0.clone()) {
                blocking(move || create_destination(&dir)).await?;
            }
            let to = to.map(Into::into);
            let request =
                Apply { name: client.request_name(), to, paths, with_ignored, dry_run, meter: 0 };
            if force {
                client.request(|_| ForceApply { request }).await
            } else {
                client.request(|_| request).await
            }
        };
        self.run(py, work, shown)
    }

    /// Puts back what the last `apply` overwrote, and keeps later edits, or raises `Conflict`.
    /// `force` is as for `apply`.
    #[pyo3(signature = (*, dry_run=false, force=false))]
    fn undo_apply<'py>(&self, py: Python<'py>, dry_run: bool, force: bool) -> Object<'py> {
        let undo = move |name| UndoApply { name, dry_run, meter: 0 };
        if force {
            return self.request(py, |name| ForceUndoApply { request: undo(name) }, shown);
        }
        self.request(py, undo, shown)
    }

    /// Copies a file or a folder out, to the whole path `dest`. Without `overwrite`, a file that is
    /// there with other content raises `FileExistsError`. `force` overwrites even a database or a
    /// document that is open.
    #[pyo3(signature = (path, dest, *, overwrite=false, force=false))]
    fn pull<'py>(
        &self,
        py: Python<'py>,
        path: Path,
        dest: HostPath,
        overwrite: bool,
        force: bool,
    ) -> Object<'py> {
        self.copy_out(py, path, dest, Strategy::default(), overwrite, force)
    }

    /// Copies a file or a folder of this machine in, to the whole path `path`, by default its own name.
    #[pyo3(signature = (file, path=None))]
    fn push<'py>(&self, py: Python<'py>, file: HostPath, path: Option<Path>) -> Object<'py> {
        let own = || {
            sandfs_core::WorkspacePath::new(
                file.0.file_name().unwrap_or_default().as_encoded_bytes(),
            )
        };
        let path = crate::errors::OrRaise::or_raise(path.map_or_else(own, |it| Ok(it.0)), py)?;
        self.request(py, |name| Push { name, source: file.into(), path, meter: 0 }, shown)
    }

    /// Copies the whole workspace into a folder. `strategy` is `reflink`, `copy`, or `symlink`, with
    /// which an unchanged file is a link to its original. `overwrite` and `force` are as for `pull`.
    #[pyo3(signature = (dir, *, strategy=String::from("reflink"), overwrite=false, force=false))]
    fn materialize<'py>(
        &self,
        py: Python<'py>,
        dir: HostPath,
        strategy: String,
        overwrite: bool,
        force: bool,
    ) -> Object<'py> {
        let ways = [
            ("reflink", Strategy::Reflink),
            ("copy", Strategy::Copy),
            ("symlink", Strategy::Symlink),
        ];
        self.copy_out(
            py,
            Path::root(),
            dir,
            choice("strategy", &strategy, &ways)?,
            overwrite,
            force,
        )
    }

    /// What it is made of, what it has changed, and what waits to be done.
    fn status<'py>(&self, py: Python<'py>) -> Object<'py> {
        let given_name = self.name();
        let work = async |client: WorkspaceClient| {
            let mut status = client.status().await?;
            let changes = status.changes.take().ok_or_else(|| Error::from(ErrorKind::NoSpace))?;
            let name = client.as_saved().map(|saved| saved.name()).or(given_name);
            Ok((name, changes, status))
        };
        self.run(py, work, |py, (name, changes, status)| {
            let details = status.details;
            let fields = (
                name,
                status.summary.and_then(|summary| summary.parent),
                details.mappings.show(py)?,
                changes.changes.show(py)?,
                changes.ignored,
                details.conflicts.show(py)?,
                details.policy.show(py)?,
                status.is_exported,
                details.bytes,
                details.is_applying,
                details.warnings,
                status.commits.map_or(0, |commits| commits.made),
            );
            make(py, "Status", fields)
        })
    }
}
