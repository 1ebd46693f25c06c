//! The methods that make a workspace available over NFS, over MCP, and to the built-in shell.

use std::io::Write;

use pyo3::{IntoPyObjectExt, exceptions::PyValueError, prelude::*};
use sandfs::{
    api::*,
    client::{McpListener, Mounted, WorkspaceClient, uncancellable},
    mount::nfs::{MountVia, System},
};
use sandfs_core::Result;
use sandfs_mcp::{Profile, Script, listen_address};
use sandfs_nfs::ShareOptions;

use super::Handle;
use crate::{
    arguments::{Data, HostPath, OneOrMany, Path, choice, seconds},
    call::Object,
    errors::OrRaise,
    exit::ExitGuard,
    process::find_program,
    resource::Resource,
    results::{construct, none, text},
    toolbox::Toolbox,
};

fn print_notes(notes: &[String]) {
    for note in notes {
        let _ = writeln!(std::io::stderr(), "sandfs: {note}");
    }
}

async fn unmount(mounted: Mounted) -> Result<()> {
    print_notes(&mounted.end().await?);
    Ok(())
}

/// Unmounts a mount when dropped, for a caller that was cancelled before it received the mount.
struct UnmountOnDrop(Option<Mounted>, tokio::runtime::Handle);

impl Drop for UnmountOnDrop {
    fn drop(&mut self) {
        if let Some(mounted) = self.0.take() {
            self.1.spawn(unmount(mounted));
        }
    }
}

/// Aborts a task when dropped.
struct AbortOnDrop(tokio::task::JoinHandle<Result<()>>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Converts the keywords that say what an agent's tools may do.
fn profile(
    py: Python<'_>,
    read_only: Option<Bound<'_, PyAny>>,
    [append_only, hide, allow]: [Option<OneOrMany<String>>; 3],
    allow_git: bool,
    allow_run: bool,
    prefix: Option<Path>,
) -> PyResult<Profile> {
    let read_only_flag = read_only.as_ref().and_then(|it| it.extract::<bool>().ok());
    let read_only = match read_only {
        Some(globs) if read_only_flag.is_none() => Some(globs.extract()?),
        _ => None,
    };
    let limits = super::mappings::globs([read_only, append_only, hide, allow])?;
    let profile = Profile {
        limits,
        read_only: read_only_flag == Some(true),
        allows_git: allow_git,
        run_with: allow_run.then(sandfs_mcp::variables_for_run),
        prefix: prefix.map(|it| it.0),
    };
    profile.policy().or_raise(py)?;
    // Without the command, scripts run on a thread and only `run` is impossible.
    let found = find_program(py);
    if allow_run {
        found?;
    }
    Ok(profile)
}

#[pymethods]
impl Handle {
    /// Serves the workspace over NFS, and returns a `Share` that says how to mount it. A workspace
    /// in this process is served by this process on the loopback address, until `unexport`, `close`
    /// or the process's end.
    #[pyo3(signature = (*, read_only=false, sync=false, allow_other=false, ticket=false, listen=None, portmap=false))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn export<'py>(
        &self,
        py: Python<'py>,
        read_only: bool,
        sync: bool,
        allow_other: bool,
        ticket: bool,
        listen: Option<String>,
        portmap: bool,
    ) -> Object<'py> {
        if !self.saved() && (listen.is_some() || portmap) {
            return Err(PyValueError::new_err("listen and portmap need a saved workspace"));
        }
        find_program(py)?;
        let listen =
            listen.as_deref().map(listen_address).transpose().map_err(PyValueError::new_err)?;
        let name = self.name();
        let options = ShareOptions { read_only, sync, allow_other, ticket };
        let work = async move |client: WorkspaceClient| {
            let share =
                client.export(name.as_deref(), ExportOptions { options, listen, portmap }).await?;
            let name = share.name.as_deref().unwrap_or_default();
            let dir = match client.as_saved() {
                Some(saved) => saved.home().mount_dir(name),
                None => std::env::temp_dir().join(format!("sandfs-{}-{name}", std::process::id())),
            };
            let mut described = share.describe(System::THIS, &dir);
            described["mount_command"] = share.mkdir_and_mount_command(&dir).into();
            Ok(described.to_string())
        };
        self.run(py, work, |py, json| construct(py, "share_of", (json,)))
    }

    /// Stops serving the workspace over NFS. A saved workspace is unmounted first.
    fn unexport<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.run(py, async |client| client.unexport().await, none)
    }

    /// Returns a context manager that makes the workspace available in `dir`, or in a temporary
    /// folder, and gives that folder as a `pathlib.Path`. It is an NFS mount if possible, or else a
    /// copy that is kept in sync; `via` chooses. It ends with the block, or at the latest with this
    /// process.
    ///
    /// With `nocto`, an NFS mount on Linux trusts its cache when a file is opened. That is faster, and
    /// an edit in a source folder shows a moment later. It is the default if all sources are frozen.
    #[pyo3(signature = (dir=None, *, via=None, nocto=None))]
    fn mounted<'py>(
        this: Bound<'py, Self>,
        dir: Option<Bound<'py, PyAny>>,
        via: Option<String>,
        nocto: Option<bool>,
    ) -> Object<'py> {
        Self::scope(&this, "_begin_mount", (dir, via, nocto))
    }

    fn _begin_mount<'py>(
        &self,
        py: Python<'py>,
        dir: Option<HostPath>,
        via: Option<String>,
        nocto: Option<bool>,
    ) -> Object<'py> {
        find_program(py)?;
        let kinds = [MountVia::Nfs, MountVia::Copy].map(|it| (it.name(), it));
        let name = self.name();
        let via = via.map(|word| choice("via", &word, &kinds)).transpose()?;
        let work = move |client: WorkspaceClient| {
            uncancellable(async move {
                let mounted = client.mount(name.as_deref(), dir.map(|it| it.0), via, nocto).await?;
                print_notes(&mounted.notes);
                Ok(UnmountOnDrop(Some(mounted), tokio::runtime::Handle::current()))
            })
        };
        self.run(py, work, |py, mut mount_guard| {
            let Some(mounted) = mount_guard.0.take() else { return none(py, ()) };
            Resource::new_object(mounted.dir().into_bound_py_any(py)?, |_| unmount(mounted))
        })
    }

    /// Serves the MCP tools on this workspace. With `http`, which is a port or an address, returns
    /// a running `McpServer`. Without it, serves on stdin and stdout until they are closed.
    ///
    /// `read_only` is `True` for all paths, or globs. It and the other policy arguments apply only
    /// to this server's clients. `allow_run` offers a tool that runs real programs, as `run` does.
    /// `token` defaults to `$SANDFS_MCP_TOKEN`, or else to a random one.
    #[pyo3(signature = (http=None, *, token=None, read_only=None, append_only=None, hide=None, allow=None, allow_git=false, allow_run=false, prefix=None, allow_hosts=None))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn serve_mcp<'py>(
        &self,
        py: Python<'py>,
        http: Option<Bound<'py, PyAny>>,
        token: Option<String>,
        read_only: Option<Bound<'py, PyAny>>,
        append_only: Option<OneOrMany<String>>,
        hide: Option<OneOrMany<String>>,
        allow: Option<OneOrMany<String>>,
        allow_git: bool,
        allow_run: bool,
        prefix: Option<Path>,
        allow_hosts: Option<OneOrMany<String>>,
    ) -> Object<'py> {
        let globs = [append_only, hide, allow];
        let profile = profile(py, read_only, globs, allow_git, allow_run, prefix)?;
        let endpoint = self.client()?.mcp_endpoint(profile, None);
        let Some(http) = http else {
            return self.run(
                py,
                |_| async { endpoint.serve_stream(tokio::io::stdin(), tokio::io::stdout()).await },
                none,
            );
        };
        let _exit_guard = ExitGuard::new(py);
        let address = listen_address(&http.str()?.to_cow()?).map_err(PyValueError::new_err)?;
        let listener = McpListener::bind(address, token.as_deref()).or_raise(py)?;
        let url = listener.url();
        let token = listener.token().to_owned();
        let hosts = allow_hosts.unwrap_or_default().0;
        let work = async move { Ok(AbortOnDrop(tokio::spawn(listener.serve(endpoint, hosts)))) };
        self.run(
            py,
            |_| work,
            move |py, mut running| {
                let resource = Resource::new_object(none(py, ())?, async move |_| {
                    running.0.abort();
                    let _ = (&mut running.0).await;
                    Ok(())
                })?;
                py.import("sandfs._scopes")?.call_method1("McpServer", (url, token, resource))
            },
        )
    }

    /// Returns the MCP tools for use in this process: their schemas as plain JSON, and a call by
    /// name. The keywords are those of `serve_mcp`. It needs no `await`.
    #[pyo3(signature = (*, read_only=None, append_only=None, hide=None, allow=None, allow_git=false, allow_run=false, prefix=None))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn tools<'py>(
        this: Bound<'py, Self>,
        read_only: Option<Bound<'py, PyAny>>,
        append_only: Option<OneOrMany<String>>,
        hide: Option<OneOrMany<String>>,
        allow: Option<OneOrMany<String>>,
        allow_git: bool,
        allow_run: bool,
        prefix: Option<Path>,
    ) -> Object<'py> {
        let py = this.py();
        let _exit_guard = ExitGuard::new(py);
        let globs = [append_only, hide, allow];
        let profile = profile(py, read_only, globs, allow_git, allow_run, prefix)?;
        let class = if this.get().is_async { "AsyncTools" } else { "Tools" };
        py.import("sandfs._tools")?.call_method1(class, (Toolbox::new(this, profile)?,))
    }

    /// Runs a script in the built-in shell, which needs no mount and starts no real program. Its
    /// changes appear as one step when it ends. If it exceeds a limit, this raises and nothing is
    /// changed.
    #[pyo3(signature = (script, *args, stdin=None, timeout=60.0))]
    fn shell<'py>(
        &self,
        py: Python<'py>,
        script: String,
        args: Vec<String>,
        stdin: Option<Data>,
        timeout: f64,
    ) -> Object<'py> {
        // Without the command, the script runs on a thread.
        let _ = find_program(py);
        let script = Script {
            text: script,
            args,
            stdin: stdin.unwrap_or_default().0,
            time_limit: seconds(timeout)?,
        };
        self.request(
            py,
            |name| RunScript { name, script, goes_on: false },
            |py, it| {
                construct(
                    py,
                    "Completed",
                    (it.status, text(py, &it.stdout)?, text(py, &it.stderr)?),
                )
            },
        )
    }
}
