//! Making, finding, forking, renaming, closing and deleting workspaces.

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

use super::{AsyncWorkspace, Backing, Handle, mappings::Given};
use crate::{
    arguments::{HostPath, Label, seconds},
    call::{Object, drive},
    errors::OrRaise,
    process::{Process, find_program},
    results::{make, none},
};

/// What a class method needs: whether it is to be awaited, and the home.
fn setting(
    class: &Bound<'_, PyType>,
    home: Option<HostPath>,
) -> PyResult<(bool, Home, &'static Process)> {
    find_program(class.py())?;
    let home = home.map_or_else(Home::from_env, |dir| Home::at(dir.0)).or_raise(class.py())?;
    Ok((class.is_subclass_of::<AsyncWorkspace>()?, home, Process::current()?))
}

/// The workspaces of a folder's repository, or with no folder all.
fn near(folder: Option<HostPath>) -> PyResult<Selection> {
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

fn wrapped(
    is_async: bool,
    name: Option<String>,
) -> impl for<'a> FnOnce(Python<'a>, WorkspaceClient) -> Object<'a> {
    move |py, client| Backing::of(client, name)?.into_object(py, is_async)
}

#[pymethods]
impl Handle {
    /// Makes a saved workspace, with `source` at its root. The same source under the same name
    /// finds the same workspace again, with its changes, and refreshes it if the source is a git
    /// work tree. Any other clash raises `FileExistsError`.
    #[classmethod]
    #[pyo3(signature = (name, source=None, *, home=None))]
    fn create<'py>(
        class: &Bound<'py, PyType>,
        name: String,
        source: Option<Bound<'py, PyAny>>,
        home: Option<HostPath>,
    ) -> Object<'py> {
        let (is_async, home, process) = setting(class, home)?;
        let source = source.map(|source| Given::of(&source)?.savable()).transpose()?;
        let environment = Environment::current();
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
        drive(class.py(), is_async, work, wrapped(is_async, None))
    }

    /// Finds a saved workspace, or as `NAME@SNAPSHOT` an earlier state of one.
    #[classmethod]
    #[pyo3(signature = (name, *, home=None))]
    fn open<'py>(class: &Bound<'py, PyType>, name: String, home: Option<HostPath>) -> Object<'py> {
        let (is_async, home, process) = setting(class, home)?;
        drive(
            class.py(),
            is_async,
            open(home, process, name, Environment::current()),
            wrapped(is_async, None),
        )
    }

    /// The names of all saved workspaces, sorted. With `folder`, only those with a source in the
    /// repository that the folder is in, or outside a repository at, above or under it.
    #[classmethod]
    #[pyo3(signature = (*, folder=None, home=None))]
    fn names<'py>(
        class: &Bound<'py, PyType>,
        folder: Option<HostPath>,
        home: Option<HostPath>,
    ) -> Object<'py> {
        let (is_async, home, process) = setting(class, home)?;
        let selection = near(folder)?;
        let work = async move {
            let all = process.connector.pool(&home).request(List {}).await?;
            blocking(move || Ok(selection.choose(all))).await
        };
        drive(class.py(), is_async, work, |py, all| {
            Vec::from_iter(all.into_iter().map(|it| it.name)).into_bound_py_any(py)
        })
    }

    /// Deletes the saved workspaces whose changes and commits have all landed in their sources, with
    /// their changes to ignored paths. It looks only at `names` if there are any, at those of
    /// `folder` as for `names()`, and at those that were made at least `older_than` seconds ago.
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
        let (is_async, home, _) = setting(class, home)?;
        let mut selection = near(folder)?;
        selection.names = names;
        selection.older_than = older_than.map(seconds).transpose()?;
        let work =
            blocking(move || prune(&mut Client::open(&home, &program())?, &selection, dry_run));
        drive(class.py(), is_async, work, |py, all| {
            let one = |it: Pruned| make(py, "Pruned", (it.name, it.kept_because));
            all.into_iter().map(one).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        })
    }

    /// Frees the space that no saved workspace needs, and returns how many bytes that were. With
    /// `drop_undo`, also what only `undo` needs.
    #[classmethod]
    #[pyo3(signature = (*, drop_undo=false, home=None))]
    fn gc<'py>(class: &Bound<'py, PyType>, drop_undo: bool, home: Option<HostPath>) -> Object<'py> {
        let (is_async, home, process) = setting(class, home)?;
        let work = async move {
            process.connector.pool(&home).request(Collect { drops_undo: drop_undo }).await
        };
        drive(class.py(), is_async, work, |py, it| {
            it.before.saturating_sub(it.after).into_bound_py_any(py)
        })
    }

    /// A new workspace with this one's present state, at the same cost whatever it holds. Neither
    /// sees the other's later writes. The fork of a saved one is saved, by default as `NAME-1`.
    #[pyo3(signature = (name=None))]
    fn fork<'py>(&self, py: Python<'py>, name: Option<String>) -> Object<'py> {
        if let Some((Ok(fork), process)) =
            self.at_once(|it, process| Some((it.fork_at_once()?, process)))
        {
            return Backing::of(WorkspaceClient::in_process(&process.connector, fork), name)?
                .into_object(py, false);
        }
        let to = name.clone();
        self.run(py, async move |client| client.fork(to).await, wrapped(self.is_async, name))
    }

    /// A snapshot, as a workspace that can be read and forked.
    fn at<'py>(&self, py: Python<'py>, snapshot: Label) -> Object<'py> {
        self.run(py, async move |client| client.at(&snapshot.0).await, wrapped(self.is_async, None))
    }

    /// Gives a saved workspace another name, and raises `FileExistsError` if that is taken. Other
    /// handles to it keep working. It must have no NFS mount and no sandbox. For files, see `rename`.
    fn set_name<'py>(&self, py: Python<'py>, name: String) -> Object<'py> {
        self.run(py, async move |client| client.rename(name).await, none)
    }

    /// Ends this handle. A workspace in this process is then gone, with its share, but its forks
    /// stay whole. A saved one stays as it is.
    pub(super) fn close<'py>(&self, py: Python<'py>) -> Object<'py> {
        let ending = match self.backing() {
            Backing::InProcess(own, _) => own.take(),
            Backing::Saved(_, is_closed) => {
                is_closed.store(true, Relaxed);
                None
            }
            Backing::Twin(_) => None,
        };
        // The feeds end now, also if the call is never awaited.
        if let Some(workspace) = ending.as_ref().and_then(WorkspaceClient::as_in_process) {
            workspace.end_feeds();
        }
        let work = async move {
            let Some(client) = ending else { return Ok(()) };
            client.close().await
        };
        drive(py, self.is_async, work, none)
    }

    /// Deletes a saved workspace, after unmounting it. One with changes that are not applied needs
    /// `force`. For a workspace in this process it is the same as `close`.
    #[pyo3(signature = (*, force=false))]
    fn delete<'py>(&self, py: Python<'py>, force: bool) -> Object<'py> {
        if self.client()?.as_saved().is_none() {
            return self.close(py);
        }
        self.run(py, async move |client| client.delete(force).await, none)
    }

    /// A saved workspace can be pickled, to be opened in another process.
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
        let home = setting(class, Some(home))?.1;
        Backing::Saved(SavedWorkspace::new(home, WorkspaceRef::parse(&name)), false.into())
            .into_object(class.py(), is_async)
    }
}
