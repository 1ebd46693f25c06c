//! The methods about sources and policies.

use std::{ffi::OsString, sync::Arc};

use pyo3::{exceptions::PyValueError, prelude::*, types::PyString};
use sandfs::api::*;
use sandfs_core::{Globs, NewMapping, Pinning, RefreshOptions, Source};
use sandfs_sources::{Environment, MemorySource, SourceAddress};

use super::Handle;
use crate::{
    arguments::{Data, HostPath, Path, Several, filter, seconds},
    call::Object,
    errors::OrRaise,
    exit::Pass,
    results::{Shown, class, make, none, shown},
    source::PythonSource,
};
use sandfs::client::{WorkspaceClient, uncancellable};

/// A source as Python gave it.
pub(super) enum Given<'py> {
    Named(SourceName, Option<Pinning>),
    Object(Bound<'py, PyAny>),
}

/// Converts one of the classes in `sandfs._types` that describe a source outside this process.
fn name_of(source: &Bound<'_, PyAny>) -> PyResult<SourceName> {
    if source.is_instance(&class(source.py(), "DirSource")?)? {
        let folder = SourceName::from(source.getattr("path")?.extract::<HostPath>()?);
        return Ok(if source.getattr("follow")?.is_truthy()? {
            folder.following()
        } else {
            folder
        });
    }
    let (kind, location, revision): (String, OsString, Option<String>) =
        source.call_method0("_address")?.extract()?;
    let mut address = SourceAddress::new(&kind, location);
    address.revision = revision;
    Ok(address.into())
}

impl<'py> Given<'py> {
    pub fn of(source: &Bound<'py, PyAny>) -> PyResult<Self> {
        let py = source.py();
        let _pass = Pass::new(py);
        let flag = |name| source.getattr(name)?.is_truthy();
        if source.is_instance_of::<PyString>() || source.hasattr("__fspath__")? {
            return Ok(Self::Named(source.extract::<HostPath>()?.into(), None));
        }
        if source.is_instance(&class(py, "Outside")?)? {
            let pinning = flag("frozen")?
                .then_some(Pinning::Frozen)
                .or((!flag("pin")?).then_some(Pinning::Never));
            return Ok(Self::Named(name_of(source)?, pinning));
        }
        if !source.is_instance(&class(py, "MemorySource")?)? {
            return Ok(Self::Object(source.clone()));
        }
        let files = source.getattr("files")?.call_method0("items")?.try_iter()?;
        let files =
            files.map(|item| item?.extract::<(Path, Data)>()).collect::<PyResult<Vec<_>>>()?;
        let memory = MemorySource::new(files.into_iter().map(|(path, data)| (path.0, data.0)))
            .or_raise(py)?;
        let spec = memory.spec().ok_or_else(|| PyValueError::new_err("the files are too large"))?;
        Ok(Self::Named(SourceName::Saved(spec), None))
    }

    pub fn savable(self) -> PyResult<(SourceName, Option<Pinning>)> {
        match self {
            Self::Named(name, pinning) => Ok((name, pinning)),
            Self::Object(object) => Err(PyValueError::new_err(format!(
                "a {} lives in this process, so a saved workspace cannot have it; mount it in a Workspace()",
                object.get_type().name()?
            ))),
        }
    }
}

/// Python's keywords for a policy, in the order of [`Globs::lists`].
pub(super) fn globs(lists: [Option<Several<String>>; 4]) -> PyResult<Globs> {
    if lists[3].as_ref().is_some_and(|globs| globs.0.is_empty()) {
        return Err(PyValueError::new_err(
            "allow is empty; leave it out to allow all, or hide \"**\" for none",
        ));
    }
    let [read_only, append_only, hide, allow] = lists.map(|it| it.unwrap_or_default().0);
    Ok(Globs { read_only, append_only, hide, allow })
}

#[pymethods]
impl Handle {
    /// Places a source at `path`, without reading any of it. This is a mapping, never a mount of
    /// the system: for that, see `mounted`.
    ///
    /// `source` is a `DirSource` or its path, a `GitSource`, `BucketSource`, `ArchiveSource` or
    /// `MemorySource`, or any object that is a `Source`.
    /// Such an object gets at most `max_concurrency` calls at once, each with `timeout` seconds.
    /// Its `async` methods run on `loop`, by default on that of the `await` which needs them, and
    /// for a share or a blocking call on one that sandfs owns.
    #[pyo3(signature = (path, source, *, read_only=false, r#loop=None, timeout=60.0, max_concurrency=16))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn mount<'py>(
        &self,
        py: Python<'py>,
        path: Path,
        source: Bound<'py, PyAny>,
        read_only: bool,
        r#loop: Option<Bound<'py, PyAny>>,
        timeout: f64,
        max_concurrency: usize,
    ) -> Object<'py> {
        let (at, time_limit) = (path.0, seconds(timeout)?);
        if max_concurrency == 0 {
            return Err(PyValueError::new_err("max_concurrency is at least 1"));
        }
        if read_only && str::from_utf8(at.as_bytes()).is_err() {
            return Err(PyValueError::new_err("a path that is to be read-only must be UTF-8"));
        }
        match Given::of(&source)? {
            Given::Object(object) if !self.saved() => {
                let source: Arc<dyn Source> = {
                    let _pass = Pass::new(py);
                    let arguments = (object, r#loop, time_limit.as_secs_f64());
                    let bridge = py.import("sandfs._bridge")?.call_method1("Bridge", arguments)?;
                    Arc::new(PythonSource::new(bridge, time_limit, max_concurrency)?)
                };
                let mapping = NewMapping { at, source, pinning: Pinning::OnWrite };
                let work = |client: WorkspaceClient| {
                    uncancellable(async move { client.map_object(mapping, read_only).await })
                };
                self.run(py, work, none)
            }
            given => {
                let (source, pinning) = given.savable()?;
                let pinning = pinning.unwrap_or_default();
                let map = |name| Map { name, sources: vec![(at, source)], pinning };
                if read_only {
                    self.request(py, |name| MapReadOnly { request: map(name) }, none)
                } else {
                    self.request(py, map, none)
                }
            }
        }
    }

    /// Takes the source at `path` away. Fails if the workspace has changes there.
    fn unmount<'py>(&self, py: Python<'py>, path: Path) -> Object<'py> {
        self.request(py, |name| Unmap { name, paths: vec![path.0] }, none)
    }

    /// The original that each file began as, through moves, copies and edits.
    #[pyo3(signature = (paths=None))]
    fn mapping<'py>(&self, py: Python<'py>, paths: Option<Several<Path>>) -> Object<'py> {
        let paths = filter(paths)?;
        self.request(py, |name| Origins { name, paths }, shown)
    }

    /// Takes in what the sources have added, changed and removed, merged with the workspace's own
    /// changes. With `verify`, contents are compared where times and sizes show nothing.
    /// A git work tree's new commits and branches come in too. With `rev`, its git source moves to that commit.
    #[pyo3(signature = (*, verify=false, rev=None))]
    fn refresh<'py>(&self, py: Python<'py>, verify: bool, rev: Option<String>) -> Object<'py> {
        let Some(revision) = rev else {
            let options = RefreshOptions { verify, ..RefreshOptions::default() };
            return self.request(
                py,
                |name| RefreshWithGit { name, options },
                |py, (files, repositories)| {
                    make(
                        py,
                        "Refreshed",
                        (
                            files.changes.show(py)?,
                            files.conflicts.show(py)?,
                            repositories.show(py)?,
                        ),
                    )
                },
            );
        };
        let environment = Environment::current();
        self.request(
            py,
            |name| MoveToRevision { name, revision, environment },
            |py, it| shown(py, it.refreshed),
        )
    }

    /// Fetches what the sources supply at or under `paths` into the cache, ahead of need.
    #[pyo3(signature = (paths=None))]
    fn prefetch<'py>(&self, py: Python<'py>, paths: Option<Several<Path>>) -> Object<'py> {
        let paths = filter(paths)?;
        self.request(
            py,
            |name| Prefetch { name, paths, meter: 0 },
            |py, (it, _)| make(py, "Prefetched", (it.files, it.bytes)),
        )
    }

    /// Replaces the policy, which holds for every door and for later forks, and returns it. Each
    /// argument is globs as in a `.gitignore`. What was mounted `read_only` stays so.
    #[pyo3(signature = (*, read_only=None, append_only=None, hide=None, allow=None))]
    fn set_policy<'py>(
        &self,
        py: Python<'py>,
        read_only: Option<Several<String>>,
        append_only: Option<Several<String>>,
        hide: Option<Several<String>>,
        allow: Option<Several<String>>,
    ) -> Object<'py> {
        let policy = globs([read_only, append_only, hide, allow])?;
        self.request(py, |name| ReplacePolicy { name, policy }, shown)
    }

    /// The policy.
    fn policy<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.request(py, |name| Inspect { name }, |py, it| shown(py, it.policy))
    }
}
