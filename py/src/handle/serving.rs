//! The methods that hand a workspace to others: over NFS, over MCP, and to a script.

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
    arguments::{Data, HostPath, Path, Several, choice, seconds},
    call::Object,
    errors::OrRaise,
    exit::Pass,
    held::Held,
    process::find_program,
    results::{make, none, text},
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

/// Ends a mount whose caller has given up before it got it.
struct Unclaimed(Option<Mounted>, tokio::runtime::Handle);

impl Drop for Unclaimed {
    fn drop(&mut self) {
        if let Some(mounted) = self.0.take() {
            self.1.spawn(unmount(mounted));
        }
    }
}

/// Ends a task that nothing refers to.
struct Running(tokio::task::JoinHandle<Result<()>>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[pymethods]
impl Handle {
    /// Serves the workspace over NFS, and says how to mount it. A workspace in this process is
    /// served by this process, on the loopback address, until `unexport`, `close` or its end.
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
        let (name, options) = (self.name(), ShareOptions { read_only, sync, allow_other, ticket });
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
        self.run(py, work, |py, json| make(py, "share_of", (json,)))
    }

    /// Stops serving it over NFS. A saved workspace is unmounted first.
    fn unexport<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.run(py, async |client| client.unexport().await, none)
    }

    /// A context manager that shows the workspace in `dir`, or in a temporary folder, and gives
    /// that as a `pathlib.Path`. It is an NFS mount where that can be had, and else a copy that is
    /// kept in step; `via` chooses. It ends with the block, or else with this process.
    #[pyo3(signature = (dir=None, *, via=None))]
    fn mounted<'py>(
        this: Bound<'py, Self>,
        dir: Option<Bound<'py, PyAny>>,
        via: Option<String>,
    ) -> Object<'py> {
        Self::scope(&this, "_begin_mount", (dir, via))
    }

    fn _begin_mount<'py>(
        &self,
        py: Python<'py>,
        dir: Option<HostPath>,
        via: Option<String>,
    ) -> Object<'py> {
        find_program(py)?;
        let kinds = [MountVia::Nfs, MountVia::Copy].map(|it| (it.name(), it));
        let name = self.name();
        let via = via.map(|word| choice("via", &word, &kinds)).transpose()?;
        let work = move |client: WorkspaceClient| {
            uncancellable(async move {
                let mounted = client.mount(name.as_deref(), dir.map(|it| it.0), via).await?;
                print_notes(&mounted.notes);
                Ok(Unclaimed(Some(mounted), tokio::runtime::Handle::current()))
            })
        };
        self.run(py, work, |py, mut unclaimed| {
            let Some(mounted) = unclaimed.0.take() else { return none(py, ()) };
            Held::make(mounted.dir().into_bound_py_any(py)?, |_| unmount(mounted))
        })
    }

    /// Gives agents the MCP tools on this workspace. With `http`, a port or an address, it returns a
    /// running `McpServer`; without, it serves stdin and stdout until they end.
    ///
    /// `read_only` is true for all paths, or globs. It and the other policy arguments bind these
    /// agents alone. `allow_run` offers real programs, as `run` has them.
    /// `token` is by default `$SANDFS_MCP_TOKEN`, or else made up.
    #[pyo3(signature = (http=None, *, token=None, read_only=None, append_only=None, hide=None, allow=None, allow_git=false, allow_run=false, prefix=None, allow_hosts=None))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn serve_mcp<'py>(
        &self,
        py: Python<'py>,
        http: Option<Bound<'py, PyAny>>,
        token: Option<String>,
        read_only: Option<Bound<'py, PyAny>>,
        append_only: Option<Several<String>>,
        hide: Option<Several<String>>,
        allow: Option<Several<String>>,
        allow_git: bool,
        allow_run: bool,
        prefix: Option<Path>,
        allow_hosts: Option<Several<String>>,
    ) -> Object<'py> {
        let whole = read_only.as_ref().and_then(|it| it.extract::<bool>().ok());
        let read_only = read_only.filter(|_| whole.is_none()).map(|it| it.extract()).transpose()?;
        let limits = super::mappings::globs([read_only, append_only, hide, allow])?;
        let profile = Profile {
            limits,
            read_only: whole == Some(true),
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
        let endpoint = self.client()?.mcp_endpoint(profile, None);
        let Some(http) = http else {
            return self.run(
                py,
                |_| async { endpoint.serve_stream(tokio::io::stdin(), tokio::io::stdout()).await },
                none,
            );
        };
        let _pass = Pass::new(py);
        let address = listen_address(&http.str()?.to_cow()?).map_err(PyValueError::new_err)?;
        let listener = McpListener::bind(address, token.as_deref()).or_raise(py)?;
        let url = listener.url();
        let token = listener.token().to_owned();
        let hosts = allow_hosts.unwrap_or_default().0;
        let work = async move { Ok(Running(tokio::spawn(listener.serve(endpoint, hosts)))) };
        self.run(
            py,
            |_| work,
            move |py, mut running| {
                let held = Held::make(none(py, ())?, async move |_| {
                    running.0.abort();
                    let _ = (&mut running.0).await;
                    Ok(())
                })?;
                py.import("sandfs._scopes")?.call_method1("McpServer", (url, token, held))
            },
        )
    }

    /// Runs a script in the built-in shell, which needs no mount and starts no program. All that it
    /// changed shows when it ends, as one step. Past a limit it raises, with nothing changed.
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
                make(py, "Completed", (it.status, text(py, &it.stdout)?, text(py, &it.stderr)?))
            },
        )
    }
}
