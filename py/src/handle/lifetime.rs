//! The methods that create, open, fork, rename, close and delete workspaces.

use std::sync::atomic::Ordering::Relaxed;

use pyo3::{IntoPyObjectExt, exceptions::PyTypeError, prelude::*, types::PyType};
use sandfs::{
    Home,
    api::*,
    client::{
        Client, SavedWorkspace, WorkspaceClient,
        prune::{Pruned, Selection, prune},
    },
    program,
};
use sandfs_core::{Result, WorkspacePath, blocking};
use sandfs_sources::Environment;

use super::{AsyncWorkspace, Backing, Handle, mappings::SourceArgument, remotes::Reference};
use crate::{
    arguments::{HostPath, Label, seconds},
    call::{Object, dispatch},
    errors::OrRaise,
    process::{Process, find_program},
    results::{construct, none},
    supplier::{Bridge, DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT},
};

/// Returns what a class method needs: whether the class is async, the home, and the process's
/// state.
pub(super) fn class_context(
    class: &Bound<'_, PyType>,
    home: Option<HostPath>,
) -> PyResult<(bool, Home, &'static Process)> {
    find_program(class.py())?;
    let home = home.map_or_else(Home::from_env, |dir| Home::at(dir.0)).or_raise(class.py())?;
    Ok((class.is_subclass_of::<AsyncWorkspace>()?, home, Process::current()?))
}

/// Selects the workspaces of a folder's repository, or all workspaces if there is no folder.
fn selection_for(folder: Option<HostPath>) -> PyResult<Selection> {
    let mut selection = Selection::default();
    selection.folder = folder.map(|it| dunce::canonicalize(it.0)).transpose()?;
    Ok(selection)
}

async fn open(
    home: Home,
    process: &'static Process,
    name: String,
    environment: Environment,
) -> Result<WorkspaceClient> {
    process.connector.pool(&home).offer_credentials(environment).await?;
    WorkspaceClient::open(&process.connector, home, &name).await
}

/// Returns the conversion from a client to a `Workspace` or an `AsyncWorkspace`.
fn into_handle(
    is_async: bool,
    name: Option<String>,
) -> impl for<'a> FnOnce(Python<'a>, WorkspaceClient) -> Object<'a> {
    move |py, client| Backing::of(client, name)?.into_object(py, is_async)
}

#[pymethods]
impl Handle {
    /// Creates a saved workspace with `source` at its root.
    ///
    /// If a workspace with this name and this source exists, it is opened with its changes, and
    /// refreshed if the source is a git work tree or a `RemoteRef`. A Python source counts as the
    /// same if it has the same `source_name`. Any other workspace with this name raises
    /// `FileExistsError`.
    #[classmethod]
    #[pyo3(signature = (name, source=None, *, home=None))]
    fn create<'py>(
        class: &Bound<'py, PyType>,
        name: String,
        source: Option<Bound<'py, PyAny>>,
        home: Option<HostPath>,
    ) -> Object<'py> {
        let (is_async, home, process) = class_context(class, home)?;
        let environment = Environment::current();
        let source = match source.as_ref().map(SourceArgument::of).transpose()? {
            Some(SourceArgument::Object(object)) => {
                let object =
                    Bridge::new(&object, None, seconds(DEFAULT_TIMEOUT)?, DEFAULT_CONCURRENCY)?;
                let work = async move {
                    object.into_supplied().create(&process.connector, &home, name.clone()).await?;
                    open(home, process, name, environment).await
                };
                return dispatch(class.py(), is_async, work, into_handle(is_async, None));
            }
            Some(SourceArgument::Named(source, pinning)) => Some((source, pinning)),
            None => None,
        };
        let pinning = source.as_ref().and_then(|it| it.1);
        let sources = Vec::from_iter(source.map(|it| (WorkspacePath::root(), it.0)));
        let work = async move {
            process
                .connector
                .pool(&home)
                .request(Create { name: name.clone(), sources, pinning, reuse: true })
                .await?;
            open(home, process, name, environment).await
        };
        dispatch(class.py(), is_async, work, into_handle(is_async, None))
    }

    /// Opens a saved workspace, or with `NAME@SNAPSHOT` one of its snapshots. A `RemoteRef` opens
    /// a published workspace, which can be read, compared and forked.
    #[classmethod]
    #[pyo3(signature = (name, *, home=None))]
    fn open<'py>(
        class: &Bound<'py, PyType>,
        name: Bound<'py, PyAny>,
        home: Option<HostPath>,
    ) -> Object<'py> {
        let name = Reference::of(&name)?.map_or_else(|| name.extract(), |it| Ok(it.0))?;
        let (is_async, home, process) = class_context(class, home)?;
        dispatch(
            class.py(),
            is_async,
            open(home, process, name, Environment::current()),
            into_handle(is_async, None),
        )
    }

    /// Returns the names of all saved workspaces, sorted. `folder` selects those with a source in
    /// the same repository as the folder. Outside a repository, it selects those with a source at,
    /// above or under the folder.
    #[classmethod]
    #[pyo3(signature = (*, folder=None, home=None))]
    fn names<'py>(
        class: &Bound<'py, PyType>,
        folder: Option<HostPath>,
        home: Option<HostPath>,
    ) -> Object<'py> {
        let (is_async, home, process) = class_context(class, home)?;
        let selection = selection_for(folder)?;
        let work = async move {
            let all = process.connector.pool(&home).request(List {}).await?;
            blocking(move || Ok(selection.choose(all))).await
        };
        dispatch(class.py(), is_async, work, |py, all| {
            Vec::from_iter(all.into_iter().map(|it| it.name)).into_bound_py_any(py)
        })
    }

    /// Deletes the saved workspaces whose changes and commits are all in their sources. Their
    /// changes to ignored paths are lost.
    ///
    /// `names`, `folder` (as for `names()`) and `older_than` (an age in seconds) each narrow the
    /// workspaces that are considered.
    #[classmethod]
    #[pyo3(signature = (*names, folder=None, older_than=None, dry_run=false, home=None))]
    fn prune<'py>(
        class: &Bound<'py, PyType>,
        names: Vec<String>,
        folder: Option<HostPath>,
        older_than: Option<f64>,
        dry_run: bool,
        home: Option<HostPath>,
    ) -> Object<'py> {
        let (is_async, home, _) = class_context(class, home)?;
        let mut selection = selection_for(folder)?;
        selection.names = names;
        selection.older_than = older_than.map(seconds).transpose()?;
        let work =
            blocking(move || prune(&mut Client::open(&home, &program())?, &selection, dry_run));
        dispatch(class.py(), is_async, work, |py, all| {
            let one = |it: Pruned| construct(py, "Pruned", (it.name, it.kept_because));
            all.into_iter().map(one).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        })
    }

    /// Frees the disk space that no saved workspace needs, and returns the number of bytes freed.
    /// With `drop_undo`, also frees what only `undo` needs.
    #[classmethod]
    #[pyo3(signature = (*, drop_undo=false, home=None))]
    fn gc<'py>(class: &Bound<'py, PyType>, drop_undo: bool, home: Option<HostPath>) -> Object<'py> {
        let (is_async, home, process) = class_context(class, home)?;
        let work = async move {
            process.connector.pool(&home).request(Collect { drops_undo: drop_undo }).await
        };
        dispatch(class.py(), is_async, work, |py, it| {
            it.before.saturating_sub(it.after).into_bound_py_any(py)
        })
    }

    /// Returns a new workspace that starts from this one's current state. The cost does not depend
    /// on the size, and neither workspace sees the other's later writes. The fork of a saved
    /// workspace is saved too, by default as `NAME-1`.
    #[pyo3(signature = (name=None))]
    fn fork<'py>(&self, py: Python<'py>, name: Option<String>) -> Object<'py> {
        if let Some((Ok(fork), process)) =
            self.try_fast_path(|it, process| Some((it.fork_at_once()?, process)))
        {
            return Backing::of(WorkspaceClient::in_process(&process.connector, fork), name)?
                .into_object(py, false);
        }
        let to = name.clone();
        self.run(py, async move |client| client.fork(to).await, into_handle(self.is_async, name))
    }

    /// Returns a snapshot as a workspace that can be read and forked.
    fn at<'py>(&self, py: Python<'py>, snapshot: Label) -> Object<'py> {
        self.run(
            py,
            async move |client| client.at(&snapshot.0).await,
            into_handle(self.is_async, None),
        )
    }

    /// Renames a saved workspace, or raises `FileExistsError` if the name is taken. Other handles
    /// to it keep working. It must have no NFS mount and no sandbox. For files, see `move`.
    fn set_name<'py>(&self, py: Python<'py>, name: String) -> Object<'py> {
        self.run(py, async move |client| client.rename(name).await, none)
    }

    /// Closes this handle. A workspace in this process is then gone, and so is its NFS share, but
    /// its forks are not affected. A saved workspace stays as it is.
    pub(super) fn close<'py>(&self, py: Python<'py>) -> Object<'py> {
        let closing = match self.backing() {
            Backing::InProcess(own, _) => own.take(),
            Backing::Saved(_, is_closed) => {
                is_closed.store(true, Relaxed);
                None
            }
            Backing::Alias(_) => None,
        };
        // The feeds end now, also if the call is never awaited.
        if let Some(workspace) = closing.as_ref().and_then(WorkspaceClient::as_in_process) {
            workspace.end_feeds();
        }
        let work = async move {
            let Some(client) = closing else { return Ok(()) };
            client.close().await
        };
        dispatch(py, self.is_async, work, none)
    }

    /// Unmounts and deletes a saved workspace. If it has changes that are not applied, `force` is
    /// needed. For a workspace in this process, this is the same as `close`.
    #[pyo3(signature = (*, force=false))]
    fn delete<'py>(&self, py: Python<'py>, force: bool) -> Object<'py> {
        if self.client()?.as_saved().is_none() {
            return self.close(py);
        }
        self.run(py, async move |client| client.delete(force).await, none)
    }

    /// Pickles a saved workspace, so that another process can open it.
    fn __reduce__<'py>(&self, py: Python<'py>) -> Object<'py> {
        let client = self.client()?;
        let Some(saved) = client.as_saved() else {
            return Err(PyTypeError::new_err(
                "a workspace in this process cannot be pickled; save one with create",
            ));
        };
        let reopen = py.get_type::<super::Workspace>().getattr("_reopen")?;
        (reopen, (saved.home().dir(), saved.reference().to_string(), self.is_async))
            .into_bound_py_any(py)
    }

    #[classmethod]
    fn _reopen<'py>(
        class: &Bound<'py, PyType>,
        home: HostPath,
        name: String,
        is_async: bool,
    ) -> Object<'py> {
        let home = class_context(class, Some(home))?.1;
        Backing::Saved(SavedWorkspace::new(home, WorkspaceRef::parse(&name)), false.into())
            .into_object(class.py(), is_async)
    }
}
