//! The methods that review changes, bring them together and move them to and from folders.

use pyo3::{exceptions::PyValueError, prelude::*};
use sandfs::daemon::request::*;
use sandfs_core::{Resolution, Result, Scope, Strategy, blocking};
use sandfs_sources::{BranchOptions, Environment};

use super::Handle;
use crate::{
    arguments::{HostPath, Label, Path, Several, choice, filter},
    call::Object,
    place::Place,
    results::{Shown, make, refuse_conflicts, shown},
};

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
    ) -> PyResult<(Query, Vec<Place>)> {
        let (name, mut others) = (self.place()?.name(), Vec::new());
        let since = since.map(|since| match since.cast::<Self>() {
            Ok(other) => Ok::<_, PyErr>(others.push_mut(self.beside(other.get())?).name_among(1)),
            Err(_) => Ok(format!("{name}@{}", since.extract::<Label>()?.0)),
        });
        Ok((Query { since: since.transpose()?, name, paths: filter(paths)?, scope }, others))
    }

    /// Other workspaces, and what a request calls them.
    fn others(&self, others: &[Bound<'_, Self>]) -> PyResult<(Vec<Place>, Vec<String>)> {
        if others.is_empty() {
            return Err(PyValueError::new_err("give at least one other workspace"));
        }
        let places =
            others.iter().map(|other| self.beside(other.get())).collect::<PyResult<Vec<_>>>()?;
        let names = (1..).zip(&places).map(|(index, place)| place.name_among(index)).collect();
        Ok((places, names))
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
        let work = async move |place: Place| {
            let (path, meter) = (path.0, 0);
            let is_root = path.is_root();
            let (folder, to) = blocking(move || split_destination(&dest.0, is_root)).await?;
            let folder = HostPath(folder).into();
            let overwrite = overwrite || force;
            let request = Pull { name: place.name(), path, folder, to, strategy, overwrite, meter };
            if force {
                place.ask(|_| ForcePull { request }).await
            } else {
                place.ask(|_| request).await
            }
        };
        self.run(py, work, shown)
    }
}

async fn provide(dir: std::path::PathBuf) -> Result<()> {
    let failed = |dir: &std::path::Path, cause| {
        sandfs_core::Error::new(
            sandfs_core::ErrorKind::Io,
            format!("cannot make {}: {cause}", dir.display()),
        )
    };
    blocking(move || std::fs::create_dir_all(&dir).map_err(|cause| failed(&dir, cause))).await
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
        let work = async move |place: Place| place.ask_with(&others, ListChanges { query }).await;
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
        let ((places, mut names), scope) = (self.others(&others)?, scope(include_ignored));
        names.insert(0, self.place()?.name());
        let work =
            async move |place: Place| place.ask_with(&places, Compare { names, scope }).await;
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
        let ((places, others), scope) = (self.others(&others)?, scope(include_ignored));
        let work = async move |place: Place| {
            place.ask_with(&places, Merge { name: place.name(), others, scope }).await
        };
        self.run(py, work, |py, all| {
            let (mut changes, mut merged, mut conflicts) = (Vec::new(), Vec::new(), Vec::new());
            let outcome = match all.last().is_some_and(|it| it.is_blocked) {
                true => "the merge stopped there; resolve, and merge again",
                false => "all else was merged; see resolve",
            };
            for one in all {
                changes.extend(one.changes.changes);
                merged.extend(one.merged);
                conflicts.extend(one.conflicts);
            }
            conflicts.sort_by(|a, b| a.path.cmp(&b.path));
            conflicts.dedup_by(|a, b| a.path == b.path);
            refuse_conflicts(py, &conflicts, outcome)?;
            make(py, "Merged", (changes.show(py)?, merged.show(py)?))
        })
    }

    /// The conflicts that wait to be resolved.
    fn conflicts<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.ask(py, |name| Examine { name }, |py, it| shown(py, it.conflicts))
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
        self.ask(py, |name| Resolve { name, paths, how }, shown)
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
            return self.ask(py, |name| CommitToBranch { name, options, environment }, shown);
        }
        let work = async move |place: Place| {
            if let Some(dir) = to.as_ref().map(|it| it.0.clone()).filter(|_| !dry_run) {
                provide(dir).await?;
            }
            let to = to.map(Into::into);
            let request = Apply { name: place.name(), to, paths, with_ignored, dry_run, meter: 0 };
            if force {
                place.ask(|_| ForceApply { request }).await
            } else {
                place.ask(|_| request).await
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
            return self.ask(py, |name| ForceUndoApply { request: undo(name) }, shown);
        }
        self.ask(py, undo, shown)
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
        self.ask(py, |name| Push { name, source: file.into(), path, meter: 0 }, shown)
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
        let name = self.name();
        let work = async |place: Place| {
            let query = Query { name: place.name(), scope: Scope::Reviewable, ..Query::default() };
            let (parent, is_exported) = match &place {
                Place::Here(workspace, process) => (None, process.local()?.is_exported(workspace)),
                Place::Saved(saved, process) => {
                    saved.summary(process).await.map(|it| (it.parent, it.offer.is_some()))?
                }
            };
            let name = if let Place::Saved(saved, _) = &place { Some(saved.shown()) } else { name };
            let condition = place.ask(|name| Examine { name }).await?;
            let found = place.ask(|_| ListChanges { query }).await?;
            let mut commits = 0;
            if found.in_git > 0 {
                commits = place.ask(|name| CountCommits { name }).await.map_or(0, |it| it.made);
            }
            Ok((condition, found, name, parent, is_exported, commits))
        };
        self.run(py, work, move |py, (it, found, name, parent, is_exported, commits)| {
            let (mappings, changes, conflicts) =
                (it.mappings.show(py)?, found.changes.show(py)?, it.conflicts.show(py)?);
            let rest = (it.policy.show(py)?, found.ignored);
            make(
                py,
                "Status",
                (
                    name,
                    parent,
                    mappings,
                    changes,
                    rest.1,
                    conflicts,
                    rest.0,
                    is_exported,
                    it.bytes,
                    it.is_applying,
                    it.warnings,
                    commits,
                ),
            )
        })
    }
}
