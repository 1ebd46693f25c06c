//! The methods that review, merge and apply changes, and that copy files in and out.

use pyo3::{exceptions::PyValueError, prelude::*};
use sandfs::{
    api::*,
    client::{WorkspaceClient, create_destination, split_destination},
};
use sandfs_core::{
    Error, ErrorKind, IfOpen, MergeOptions, Resolution, Scope, Strategy, WorkspacePath, blocking,
};
use sandfs_sources::{BranchOptions, BranchReport, Environment};

use super::{Handle, remotes::Reference};
use crate::{
    arguments::{HostPath, Label, OneOrMany, Path, Picked, choice, path_filter, picks},
    call::Object,
    errors::OrRaise,
    results::{ToPython, applied, construct, into_python, raise_if_conflicts, with_problems},
};

pub(super) fn scope(include_ignored: bool) -> Scope {
    if include_ignored { Scope::WithIgnored } else { Scope::Reviewable }
}

fn merge_options(paths: Option<OneOrMany<Path>>, include_ignored: bool) -> PyResult<MergeOptions> {
    let mut options = MergeOptions::default();
    options.scope = scope(include_ignored);
    options.paths = path_filter(paths)?;
    Ok(options)
}

impl Handle {
    /// Builds the query for a comparison with `since`, which is another workspace or a snapshot of
    /// this one. Also returns the clients of the other workspaces that the query names.
    pub(super) fn query(
        &self,
        since: Option<Bound<'_, PyAny>>,
        paths: Option<OneOrMany<Path>>,
        scope: Scope,
    ) -> PyResult<(Query, Vec<WorkspaceClient>)> {
        let name = self.client()?.request_name();
        let mut others = Vec::new();
        let since = since.map(|since| {
            if since.is_instance_of::<Self>() || Reference::of(&since)?.is_some() {
                return self.other_name(&since, &mut others);
            }
            Ok(WorkspaceRef::parse(&name).at(Some(&since.extract::<Label>()?.0)).to_string())
        });
        Ok((Query { since: since.transpose()?, name, paths: path_filter(paths)?, scope }, others))
    }

    /// Returns the name of another workspace, which may be published, in a request to this one.
    /// Adds its client to `clients`, if it has one.
    fn other_name(
        &self,
        other: &Bound<'_, PyAny>,
        clients: &mut Vec<WorkspaceClient>,
    ) -> PyResult<String> {
        if let Some(Reference(text)) = Reference::of(other)? {
            return Ok(text);
        }
        let position = clients.len() + 1;
        Ok(clients
            .push_mut(self.peer_client(other.cast::<Self>()?.get())?)
            .request_name_at(position))
    }

    /// Returns the clients of other workspaces, and their names in a request to this one.
    fn others(&self, others: &[Bound<'_, PyAny>]) -> PyResult<(Vec<WorkspaceClient>, Vec<String>)> {
        if others.is_empty() {
            return Err(PyValueError::new_err("give at least one other workspace"));
        }
        let mut clients = Vec::new();
        let names = others.iter().map(|other| self.other_name(other, &mut clients));
        let names = names.collect::<PyResult<_>>()?;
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
            let path = path.0;
            let meter = 0;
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
        self.run(py, work, into_python)
    }
}

#[pymethods]
impl Handle {
    /// Returns the paths that differ from the sources, or from `since`, which is a snapshot or
    /// another workspace. `skip_ignored` leaves out `.git` and the paths that git ignores.
    #[pyo3(signature = (since=None, *, paths=None, skip_ignored=false))]
    fn changes<'py>(
        &self,
        py: Python<'py>,
        since: Option<Bound<'py, PyAny>>,
        paths: Option<OneOrMany<Path>>,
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
        self.run(py, work, |py, found| into_python(py, found.changes))
    }

    /// Compares this workspace with others: how much each one changed, and where they overlap.
    #[pyo3(signature = (*others, include_ignored=false))]
    fn compare<'py>(
        &self,
        py: Python<'py>,
        others: Vec<Bound<'py, PyAny>>,
        include_ignored: bool,
    ) -> Object<'py> {
        let (clients, mut names) = self.others(&others)?;
        let scope = scope(include_ignored);
        names.insert(0, self.client()?.request_name());
        let work = async move |client: WorkspaceClient| {
            client.request_with(&clients, Compare { names, scope }).await
        };
        self.run(py, work, |py, found| {
            let attempts = found.attempts.iter().map(|it| {
                construct(py, "Attempt", (it.changes.changes.to_python(py)?, it.added, it.removed))
            });
            let overlaps = found.overlaps.iter().map(|it| {
                construct(py, "Overlap", (it.path.to_python(py)?, &it.attempts, it.is_identical))
            });
            construct(
                py,
                "Comparison",
                (attempts.collect::<PyResult<Vec<_>>>()?, overlaps.collect::<PyResult<Vec<_>>>()?),
            )
        })
    }

    /// Merges the changes of other workspaces or `RemoteRef`s into this one, as one step. Files
    /// that both sides changed are merged by line. Raises `Conflict` for what cannot be merged, and
    /// those conflicts stay until `resolve`.
    ///
    /// `paths`, or some of the `incoming_hunks` of one workspace, limit the merge. A later merge
    /// still brings the rest.
    #[pyo3(signature = (*others, include_ignored=false, paths=None, hunks=None))]
    fn merge<'py>(
        &self,
        py: Python<'py>,
        others: Vec<Bound<'py, PyAny>>,
        include_ignored: bool,
        paths: Option<OneOrMany<Path>>,
        hunks: Option<OneOrMany<Picked>>,
    ) -> Object<'py> {
        let (clients, others) = self.others(&others)?;
        let mut options = merge_options(paths, include_ignored)?;
        options.picks = picks(hunks, &options.paths)?;
        let work = async move |client: WorkspaceClient| {
            client
                .request_with(
                    &clients,
                    MergeChosen { name: client.request_name(), others, options },
                )
                .await
        };
        self.run(py, work, |py, (merges, file_merges)| {
            let report = MergeReport::from(merges);
            let outcome = if report.is_blocked {
                "the merge stopped there; resolve, and merge again"
            } else {
                "all else was merged; see resolve"
            };
            raise_if_conflicts(py, &report.conflicts, &with_problems(&file_merges, outcome))?;
            construct(
                py,
                "Merged",
                (
                    report.changes.changes.to_python(py)?,
                    report.merged.to_python(py)?,
                    file_merges.to_python(py)?,
                ),
            )
        })
    }

    /// Returns the parts of the changes that `apply(hunks=...)` can take one by one.
    #[pyo3(signature = (*, paths=None, include_ignored=false))]
    fn hunks<'py>(
        &self,
        py: Python<'py>,
        paths: Option<OneOrMany<Path>>,
        include_ignored: bool,
    ) -> Object<'py> {
        let (query, _) = self.query(None, paths, scope(include_ignored))?;
        self.request(py, |_| ListHunks { of: ChangesOf::Workspace(query) }, into_python)
    }

    /// Returns the parts of another workspace's changes that `merge(other, hunks=...)` can take.
    #[pyo3(signature = (other, *, paths=None, include_ignored=false))]
    fn incoming_hunks<'py>(
        &self,
        py: Python<'py>,
        other: Bound<'py, PyAny>,
        paths: Option<OneOrMany<Path>>,
        include_ignored: bool,
    ) -> Object<'py> {
        let (clients, mut names) = self.others(&[other])?;
        let options = merge_options(paths, include_ignored)?;
        let of = ChangesOf::Merge {
            name: self.client()?.request_name(),
            other: names.remove(0),
            options,
        };
        let work = async move |client: WorkspaceClient| {
            client.request_with(&clients, ListHunks { of }).await
        };
        self.run(py, work, into_python)
    }

    /// Returns the unresolved conflicts.
    fn conflicts<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.request(py, |name| Inspect { name }, |py, it| into_python(py, it.conflicts))
    }

    /// Resolves the conflicts at or under `paths`, and returns them. `how` is `ours`, `theirs`, or
    /// `done` for files that you have fixed by hand.
    fn resolve<'py>(&self, py: Python<'py>, paths: OneOrMany<Path>, how: String) -> Object<'py> {
        let choices = [
            ("ours", Resolution::Ours),
            ("theirs", Resolution::Theirs),
            ("done", Resolution::Done),
        ];
        let paths = path_filter(Some(paths))?;
        let how = choice("how", &how, &choices)?;
        self.request(py, |name| Resolve { name, paths, how }, into_python)
    }

    /// Writes the changes to the sources, or to the folder `to`, merged with any edits made there
    /// since. If it would lose such an edit, it writes nothing and raises `Conflict`.
    ///
    /// With `branch`, the changes become a commit with `message` on that branch of the repository
    /// at the root, after any commits made in the workspace. The branch must be new, or made by
    /// this workspace.
    ///
    /// If a program has a SQLite database or an office document open in the destination, it raises
    /// `OSError` with `EBUSY`, unless `force` is set.
    ///
    /// With `hunks`, only those are written. `reviewed` is the snapshot that you reviewed. If one
    /// of the hunks has changed since, or the changes differ from that snapshot's, it writes
    /// nothing and raises `OSError` with `ESTALE`.
    #[pyo3(signature = (*, to=None, branch=None, message=None, paths=None, include_ignored=false, dry_run=false, force=false, hunks=None, reviewed=None))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn apply<'py>(
        &self,
        py: Python<'py>,
        to: Option<HostPath>,
        branch: Option<String>,
        message: Option<String>,
        paths: Option<OneOrMany<Path>>,
        include_ignored: bool,
        dry_run: bool,
        force: bool,
        hunks: Option<OneOrMany<Picked>>,
        reviewed: Option<Label>,
    ) -> Object<'py> {
        let paths = path_filter(paths)?;
        let picks = picks(hunks, &paths)?;
        if branch.is_some() && (picks.is_some() || reviewed.is_some()) {
            return Err(PyValueError::new_err("a branch takes neither hunks nor reviewed"));
        }
        let with_ignored = include_ignored;
        if (branch.is_some() && to.is_some()) || (branch.is_none() && message.is_some()) {
            return Err(PyValueError::new_err("give either to, or branch with its message"));
        }
        if let Some(branch) = branch {
            let message = message.unwrap_or_else(|| {
                format!("Apply the changes of {}", self.name().as_deref().unwrap_or("a workspace"))
            });
            let options = BranchOptions { branch, message, paths, with_ignored, dry_run };
            let environment = Environment::current();
            return self.request(
                py,
                |name| CommitToBranch { name, options, environment },
                into_python,
            );
        }
        let work = async move |client: WorkspaceClient| {
            if !dry_run && let Some(dir) = to.as_ref().map(|to| to.0.clone()) {
                blocking(move || create_destination(&dir)).await?;
            }
            let to = to.map(Into::into);
            let request =
                Apply { name: client.request_name(), to, paths, with_ignored, dry_run, meter: 0 };
            let reviewed =
                reviewed.map(|it| WorkspaceRef::parse(&request.name).at(Some(&it.0)).to_string());
            let if_open = if force { IfOpen::Replace } else { IfOpen::Refuse };
            client
                .request(|_| ApplyChosen {
                    request,
                    picks,
                    reviewed,
                    if_open,
                    saves_conflicts: false,
                })
                .await
        };
        self.run(py, work, |py, (done, file_merges)| {
            let mut report = BranchReport::default();
            report.branch.applied = done;
            applied(py, &report, &file_merges)
        })
    }

    /// Restores what the last `apply` overwrote and keeps later edits, or raises `Conflict`.
    /// `force` is as for `apply`.
    #[pyo3(signature = (*, dry_run=false, force=false))]
    fn undo_apply<'py>(&self, py: Python<'py>, dry_run: bool, force: bool) -> Object<'py> {
        let undo = move |name| UndoApply { name, dry_run, meter: 0 };
        if force {
            return self.request(py, |name| ForceUndoApply { request: undo(name) }, into_python);
        }
        self.request(py, undo, into_python)
    }

    /// Copies a file or a folder out of the workspace. `dest` is its full new path. Without
    /// `overwrite`, an existing file with different content raises `FileExistsError`. `force` also
    /// overwrites a database or a document that is open.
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

    /// Copies a file or a folder of this machine into the workspace. `path` is its full new path,
    /// by default its own name at the root.
    #[pyo3(signature = (file, path=None))]
    fn push<'py>(&self, py: Python<'py>, file: HostPath, path: Option<Path>) -> Object<'py> {
        let path = match path {
            Some(path) => path.0,
            None => {
                let file_name = file.0.file_name().unwrap_or_default();
                WorkspacePath::new(file_name.as_encoded_bytes()).or_raise(py)?
            }
        };
        self.request(py, |name| Push { name, source: file.into(), path, meter: 0 }, into_python)
    }

    /// Copies the whole workspace into a folder. `strategy` is `reflink`, `copy` or `symlink`. With
    /// `symlink`, an unchanged file becomes a link to its source file. `overwrite` and `force` are
    /// as for `pull`.
    #[pyo3(signature = (dir, *, strategy=String::from("reflink"), overwrite=false, force=false))]
    fn materialize<'py>(
        &self,
        py: Python<'py>,
        dir: HostPath,
        strategy: String,
        overwrite: bool,
        force: bool,
    ) -> Object<'py> {
        let choices = [
            ("reflink", Strategy::Reflink),
            ("copy", Strategy::Copy),
            ("symlink", Strategy::Symlink),
        ];
        self.copy_out(
            py,
            Path::root(),
            dir,
            choice("strategy", &strategy, &choices)?,
            overwrite,
            force,
        )
    }

    /// Returns the workspace's sources, changes, conflicts, policy and warnings.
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
                details.mappings.to_python(py)?,
                changes.changes.to_python(py)?,
                changes.ignored,
                details.conflicts.to_python(py)?,
                details.policy.to_python(py)?,
                status.is_exported,
                details.bytes,
                details.is_applying,
                details.warnings,
                status.commits.map_or(0, |commits| commits.made),
            );
            construct(py, "Status", fields)
        })
    }
}
