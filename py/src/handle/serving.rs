//! The methods that hand a workspace to others: over NFS, over MCP, and to a script.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use async_trait::async_trait;
use pyo3::{IntoPyObjectExt, exceptions::PyValueError, prelude::*};
use sandfs::daemon::{
    mounts::{Lease, System},
    request::*,
};
use sandfs_core::{Error, ErrorKind, Result, blocking};
use sandfs_mcp::{
    Answer, Backend, Endpoint, Profile, Script, Token, ToolCall, listen_address, url_of,
};
use sandfs_nfs::ShareOptions;

use super::Handle;
use crate::{
    arguments::{Data, HostPath, Path, Several, seconds},
    call::Object,
    errors::OrRaise,
    exit::Pass,
    held::Held,
    place::{Place, to_its_end},
    process::find_program,
    results::{make, none, text},
};

struct Tools(Place, Profile);

#[async_trait]
impl Backend for Tools {
    async fn call(&self, call: ToolCall) -> Result<Answer> {
        self.0.ask(|name| CallTool { name, profile: self.1.clone(), call }).await
    }
}

impl Place {
    async fn export(&self, name: Option<String>, offer: Offer) -> Result<Share> {
        match self {
            Self::Here(workspace, process) => {
                process.may_block.store(true, Relaxed);
                process
                    .local()?
                    .export(workspace, name.as_deref().unwrap_or("workspace"), offer.options)
                    .await
            }
            Self::Saved(saved, process) => {
                saved.summary(process).await?;
                self.ask(|_| Export { name: Some(saved.shown()), offer, for_mount: false }).await
            }
        }
    }

    /// A mount, and how to end it.
    async fn lease(self, name: Option<String>, dir: Option<HostPath>) -> Result<Lease> {
        let dir = dir.map(|dir| dir.0);
        match &self {
            Self::Here(_, process) => {
                let share = self.export(name, Offer::default()).await?;
                let lease = blocking(move || Lease::local(&share, dir.as_deref())).await;
                process.local().map(|local| local.look_at_mounts()).and(lease)
            }
            Self::Saved(saved, process) => {
                saved.summary(process).await?;
                let (home, name) = (saved.home.clone(), saved.shown());
                blocking(move || Lease::saved(&home, &name, dir.as_deref(), Offer::default())).await
            }
        }
    }
}

/// Ends a lease whose caller has given up before it got it.
struct Unclaimed(Option<Lease>);

impl Drop for Unclaimed {
    fn drop(&mut self) {
        if let Some(lease) = self.0.take() {
            let _ = std::thread::Builder::new().spawn(|| lease.end());
        }
    }
}

/// Ends a task that nothing refers to.
struct Running(tokio::task::JoinHandle<()>);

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
        let work = async move |place: Place| {
            let share = place.export(name, Offer { options, listen, portmap }).await?;
            let name = share.name.as_deref().unwrap_or_default();
            let dir = match &place {
                Place::Saved(saved, _) => saved.home.mount_dir(name),
                Place::Here(..) => {
                    std::env::temp_dir().join(format!("sandfs-{}-{name}", std::process::id()))
                }
            };
            let mut described = share.describe(System::THIS, &dir);
            described["mount_command"] = share.mkdir_and_mount_command(&dir).into();
            Ok(described.to_string())
        };
        self.run(py, work, |py, json| make(py, "share_of", (json,)))
    }

    /// Stops serving it over NFS. A saved workspace is unmounted first.
    fn unexport<'py>(&self, py: Python<'py>) -> Object<'py> {
        let work = async |place: Place| match &place {
            Place::Here(workspace, process) => process.local()?.unexport(workspace).await,
            Place::Saved(saved, process) => {
                saved.summary(process).await?;
                saved.detach(false).await?;
                place.ask(|_| Unexport { name: saved.shown() }).await
            }
        };
        self.run(py, work, none)
    }

    /// A context manager that mounts the workspace on `dir`, or on a temporary folder, and gives
    /// that as a `pathlib.Path`. It needs root or sudo. The mount ends with the block, or else with
    /// this process, however that ends.
    #[pyo3(signature = (dir=None))]
    fn mounted<'py>(this: Bound<'py, Self>, dir: Option<Bound<'py, PyAny>>) -> Object<'py> {
        Self::scope(&this, "_begin_mount", (dir,))
    }

    fn _begin_mount<'py>(&self, py: Python<'py>, dir: Option<HostPath>) -> Object<'py> {
        find_program(py)?;
        let name = self.name();
        let work = |place: Place| {
            to_its_end(async { place.lease(name, dir).await.map(|it| Unclaimed(Some(it))) })
        };
        self.run(py, work, |py, mut unclaimed| {
            let Some(lease) = unclaimed.0.take() else { return none(py, ()) };
            Held::make((&lease.dir).into_bound_py_any(py)?, |_| blocking(|| lease.end()))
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
        allow_run.then(|| find_program(py)).transpose()?;
        let endpoint =
            Endpoint::new(Arc::new(Tools(self.place()?, profile.clone())), &profile, None);
        let Some(http) = http else {
            return self.run(
                py,
                |_| async { endpoint.serve_stream(tokio::io::stdin(), tokio::io::stdout()).await },
                none,
            );
        };
        let _pass = Pass::new(py);
        let address = listen_address(&http.str()?.to_cow()?).map_err(PyValueError::new_err)?;
        let token =
            token.or_else(|| std::env::var("SANDFS_MCP_TOKEN").ok().filter(|it| !it.is_empty()));
        let (token, hosts) =
            (Token::new(token.as_deref()).or_raise(py)?, allow_hosts.unwrap_or_default().0);
        let work = async move {
            let listener = tokio::net::TcpListener::bind(address)
                .await
                .and_then(|it| Ok((it.local_addr()?, it)));
            let failed =
                |cause| Error::new(ErrorKind::Busy, format!("cannot listen on {address}: {cause}"));
            let (address, listener) = listener.map_err(failed)?;
            Ok((
                address,
                token.clone(),
                Running(tokio::spawn(endpoint.serve_http(listener, token, hosts))),
            ))
        };
        self.run(
            py,
            |_| work,
            move |py, (address, token, mut running)| {
                let held = Held::make(none(py, ())?, async move |_| {
                    running.0.abort();
                    let _ = (&mut running.0).await;
                    Ok(())
                })?;
                py.import("sandfs._scopes")?
                    .call_method1("McpServer", (url_of(address), token.as_str(), held))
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
        let script = Script {
            text: script,
            args,
            stdin: stdin.unwrap_or_default().0,
            time_limit: seconds(timeout)?,
        };
        self.ask(
            py,
            |name| RunScript { name, script, goes_on: false },
            |py, it| {
                make(py, "Completed", (it.status, text(py, &it.stdout)?, text(py, &it.stderr)?))
            },
        )
    }
}
