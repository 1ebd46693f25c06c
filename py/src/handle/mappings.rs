//! The methods for sources and policies.

use std::ffi::OsString;

use pyo3::{exceptions::PyValueError, prelude::*, types::PyString};
use sandfs::{
    api::*,
    client::{WorkspaceClient, uncancellable},
};
use sandfs_core::{Globs, NewMapping, Pinning, RefreshOptions, Source};
use sandfs_sources::{Environment, MemorySource, SourceAddress};

use super::{
    Handle,
    remotes::{Reference, use_present_environment},
};
use crate::{
    arguments::{Data, HostPath, OneOrMany, Path, path_filter, seconds},
    call::Object,
    errors::OrRaise,
    exit::ExitGuard,
    results::{ToPython, class, construct, into_python, none},
    supplier::Bridge,
};

/// A `source` argument.
pub(super) enum SourceArgument<'py> {
    /// A source that a request can describe, and its pinning if that is not the default.
    Named(SourceName, Option<Pinning>),
    /// A Python object that implements the `Source` protocol.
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

impl<'py> SourceArgument<'py> {
    pub fn of(source: &Bound<'py, PyAny>) -> PyResult<Self> {
        let py = source.py();
        let _exit_guard = ExitGuard::new(py);
        let flag = |name| source.getattr(name)?.is_truthy();
        // An existing folder whose name begins with `remote:` stays a folder.
        let is_folder = || source.extract::<HostPath>().is_ok_and(|it| it.0.exists());
        match Reference::of(source) {
            Ok(None) => {}
            _ if is_folder() => {}
            found => {
                let text = found?.map(|it| it.0).unwrap_or_default();
                let address = SourceAddress::parse(text.as_ref()).or_raise(py)?;
                let invalid = || PyValueError::new_err("that names no published workspace");
                return Ok(Self::Named(address.ok_or_else(invalid)?.into(), None));
            }
        }
        if source.is_instance_of::<PyString>() || source.hasattr("__fspath__")? {
            return Ok(Self::Named(source.extract::<HostPath>()?.into(), None));
        }
        if source.is_instance(&class(py, "EXTERNAL_SOURCES")?)? {
            let pinning = match (flag("frozen")?, flag("pin")?) {
                (true, _) => Some(Pinning::Frozen),
                (false, false) => Some(Pinning::Never),
                (false, true) => None,
            };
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
}

/// Converts the policy keywords, which are in the order of [`Globs::lists`].
pub(super) fn globs(lists: [Option<OneOrMany<String>>; 4]) -> PyResult<Globs> {
    if lists[3].as_ref().is_some_and(|globs| globs.0.is_empty()) {
        return Err(PyValueError::new_err(
            "allow is empty; leave it out to allow all, or hide \"**\" for none",
        ));
    }
    let [read_only, append_only, hide, allow] = lists.map(|it| it.unwrap_or_default().0);
    Ok(Globs { read_only, append_only, hide, allow })
}

fn refreshed(
    py: Python<'_>,
    (files, repositories, mut file_merges): <RefreshWithMerges as Request>::Reply,
) -> Object<'_> {
    file_merges.retain(|it| it.problem.is_none());
    let (changes, conflicts) = (files.changes.to_python(py)?, files.conflicts.to_python(py)?);
    let fields = (changes, conflicts, repositories.to_python(py)?, file_merges.to_python(py)?);
    construct(py, "Refreshed", fields)
}

#[pymethods]
impl Handle {
    /// Places a source at `path` in the workspace, without reading any of it. This does not make an
    /// operating system mount; for that, see `mounted`.
    ///
    /// `source` is a folder's path, a `DirSource`, `GitSource`, `BucketSource`, `ArchiveSource`,
    /// `MemorySource` or `RemoteRef`, or any object that implements `Source`.
    ///
    /// Such an object gets at most `max_concurrency` calls at once, and each may take `timeout`
    /// seconds. Its `async` methods run on `loop`. By default they run on the loop of the `await`
    /// that needs them. For a saved workspace, an NFS share or a blocking call they run on a loop
    /// that sandfs owns.
    ///
    /// This process supplies such an object to a saved workspace until it ends. To go on in another
    /// process, mount an object with the same `source_name` at the same path.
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
        let at = path.0;
        let time_limit = seconds(timeout)?;
        if max_concurrency == 0 {
            return Err(PyValueError::new_err("max_concurrency is at least 1"));
        }
        if read_only && str::from_utf8(at.as_bytes()).is_err() {
            return Err(PyValueError::new_err("a path that is to be read-only must be UTF-8"));
        }
        match SourceArgument::of(&source)? {
            SourceArgument::Object(object) => {
                let bridge = Bridge::new(&object, r#loop, time_limit, max_concurrency)?;
                let work = |client: WorkspaceClient| {
                    uncancellable(async move {
                        if client.as_saved().is_some() {
                            return client.supply(at, bridge.into_supplied(), read_only).await;
                        }
                        let source = bridge.into_source();
                        let mapping = NewMapping { at, source, pinning: Pinning::OnWrite };
                        client.map_object(mapping, read_only).await
                    })
                };
                self.run(py, work, none)
            }
            SourceArgument::Named(source, pinning) => {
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

    /// Removes the source at `path`. Fails if the workspace has changes there.
    fn unmount<'py>(&self, py: Python<'py>, path: Path) -> Object<'py> {
        self.request(py, |name| Unmap { name, paths: vec![path.0] }, none)
    }

    /// Returns the source file that each file came from, through moves, copies and edits.
    #[pyo3(signature = (paths=None))]
    fn mapping<'py>(&self, py: Python<'py>, paths: Option<OneOrMany<Path>>) -> Object<'py> {
        let paths = path_filter(paths)?;
        self.request(py, |name| Origins { name, paths }, into_python)
    }

    /// Updates the workspace with what its sources have added, changed and removed, merged with its
    /// own changes. A git work tree's new commits and branches come in too.
    ///
    /// With `verify`, contents are compared even where times and sizes are unchanged. With `rev`,
    /// the workspace's git source switches to that commit. The fork of a published workspace moves
    /// to what its name stands for now, or else to the published workspace `to`.
    #[pyo3(signature = (*, verify=false, rev=None, to=None))]
    fn refresh<'py>(
        &self,
        py: Python<'py>,
        verify: bool,
        rev: Option<String>,
        to: Option<Reference>,
    ) -> Object<'py> {
        use_present_environment()?;
        if let Some(Reference(to)) = to {
            if rev.is_some() {
                return Err(PyValueError::new_err("give rev or to, but not both"));
            }
            let request = |name| MoveToPublished { name, to };
            return self.request(py, request, |py, (files, kept)| {
                refreshed(py, (files, kept, Vec::new()))
            });
        }
        let Some(revision) = rev else {
            let options = RefreshOptions { verify, ..RefreshOptions::default() };
            return self.request(
                py,
                |name| RefreshWithMerges { request: RefreshWithGit { name, options } },
                refreshed,
            );
        };
        let environment = Environment::current();
        self.request(
            py,
            |name| MoveToRevision { name, revision, environment },
            |py, it| into_python(py, it.refreshed),
        )
    }

    /// Fetches the sources' files at or under `paths` into the cache, ahead of use.
    #[pyo3(signature = (paths=None))]
    fn prefetch<'py>(&self, py: Python<'py>, paths: Option<OneOrMany<Path>>) -> Object<'py> {
        let paths = path_filter(paths)?;
        self.request(
            py,
            |name| Prefetch { name, paths, meter: 0 },
            |py, (it, _)| construct(py, "Prefetched", (it.files, it.bytes)),
        )
    }

    /// Replaces the policy, and returns it. It applies to every interface and to later forks. Each
    /// argument takes globs as in a `.gitignore`. A source that was mounted `read_only` stays
    /// read-only.
    #[pyo3(signature = (*, read_only=None, append_only=None, hide=None, allow=None))]
    fn set_policy<'py>(
        &self,
        py: Python<'py>,
        read_only: Option<OneOrMany<String>>,
        append_only: Option<OneOrMany<String>>,
        hide: Option<OneOrMany<String>>,
        allow: Option<OneOrMany<String>>,
    ) -> Object<'py> {
        let policy = globs([read_only, append_only, hide, allow])?;
        self.request(py, |name| ReplacePolicy { name, policy }, into_python)
    }

    /// Returns the workspace's policy.
    fn policy<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.request(py, |name| Inspect { name }, |py, it| into_python(py, it.policy))
    }
}
