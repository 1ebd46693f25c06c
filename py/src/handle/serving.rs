//! The methods that hand a workspace to others: over NFS, over MCP, and to a script.

use std::{
    io::Write,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use async_trait::async_trait;
use pyo3::{IntoPyObjectExt, exceptions::PyValueError, prelude::*};
use sandfs::daemon::{
    mounts::{Lease, MountVia, System, copy_target, is_drive, nfs_failure, nfs_obstacle},
    request::*,
};
use sandfs_core::{Error, ErrorKind, Result, Timestamp, blocking};
use sandfs_mcp::{
    Backend, Endpoint, Profile, Script, Token, ToolCall, ToolResult, listen_address, url_of,
};
use sandfs_nfs::ShareOptions;

use super::Handle;
use crate::{
    arguments::{Data, HostPath, Path, Several, choice, seconds},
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
    async fn call(&self, call: ToolCall) -> Result<ToolResult> {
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

    async fn lease(&self, name: Option<String>, dir: Option<PathBuf>) -> Result<Lease> {
        match self {
            Self::Here(workspace, process) => {
                let local = process.local()?;
                let was_exported = local.is_exported(workspace);
                let share = self.export(name, Offer::default()).await?;
                let lease = blocking(move || Lease::local(&share, dir.as_deref())).await;
                local.look_at_mounts();
                if lease.is_err() && !was_exported {
                    local.unexport(workspace).await?;
                }
                lease
            }
            Self::Saved(saved, process) => {
                let was_exported = saved.summary(process).await?.offer.is_some();
                let (home, name) = (saved.home.clone(), saved.shown());
                let lease =
                    blocking(move || Lease::saved(&home, &name, dir.as_deref(), Offer::default()))
                        .await;
                if lease.is_err() && !was_exported {
                    let _ = self.ask(|_| Unexport { name: saved.shown() }).await;
                }
                lease
            }
        }
    }

    /// Makes a copy that ends with this process. `why` says why it is one, unless it was asked for.
    async fn copy(self, dir: Option<PathBuf>, why: Option<&str>) -> Result<Mounted> {
        let (home, name) = match &self {
            Self::Here(_, process) => (process.local()?.home().clone(), None),
            Self::Saved(saved, process) => {
                saved.summary(process).await?;
                (saved.home.clone(), Some(saved.shown()))
            }
        };
        let temporary = || {
            std::env::temp_dir().join(format!(
                "sandfs-{}-{}",
                std::process::id(),
                Timestamp::now().0
            ))
        };
        let given = dir.unwrap_or_else(temporary);
        let dir = copy_target(&home, name.as_deref(), &given)?;
        // One that the workspace has there already stays.
        let is_own = std::fs::read_dir(&dir).map_or(true, |mut entries| entries.next().is_none());
        let options = CopyOptions {
            any_size: why.is_none(),
            read_only: false,
            owner: Some(std::process::id()),
        };
        let request = |own| MountCopy {
            name: name.unwrap_or(own),
            dir: dir.clone().into(),
            options,
            meter: 0,
        };
        let warnings = self.ask(request).await?;
        let notes = why
            .map(|why| MountVia::fallback_note(&dir, why))
            .into_iter()
            .chain(warnings.into_iter().take(10));
        notes.for_each(|note| _ = writeln!(std::io::stderr(), "sandfs: {note}"));
        Ok(Mounted::Copy(self, dir, is_own))
    }

    async fn mount(
        self,
        name: Option<String>,
        dir: Option<PathBuf>,
        via: Option<MountVia>,
    ) -> Result<Mounted> {
        let is_on_drive = dir.as_deref().is_some_and(is_drive);
        let why = match via.or(is_on_drive.then_some(MountVia::Nfs)) {
            Some(MountVia::Copy) => None,
            Some(MountVia::Nfs) => return self.lease(name, dir).await.map(Mounted::Nfs),
            None => match nfs_obstacle(dir.as_deref().unwrap_or("/".as_ref())) {
                // A saved workspace may be a folder in a mount of all, which needs no right.
                Some(why) if matches!(self, Self::Here(..)) => Some(why),
                obstacle => match self.lease(name, dir.clone()).await {
                    Ok(lease) => return Ok(Mounted::Nfs(lease)),
                    Err(error) => Some(obstacle.or(nfs_failure(&error)).ok_or(error)?),
                },
            },
        };
        self.copy(dir, why).await
    }
}

/// A workspace in a folder, for the length of a block.
enum Mounted {
    Nfs(Lease),
    /// The flag is set if the `with` block made the copy, and so removes it when it ends.
    Copy(Place, PathBuf, bool),
}

impl Mounted {
    fn dir(&self) -> &PathBuf {
        match self {
            Self::Nfs(lease) => &lease.dir,
            Self::Copy(_, dir, _) => dir,
        }
    }

    async fn end(self) -> Result<()> {
        match self {
            Self::Nfs(lease) => blocking(|| lease.end()).await,
            Self::Copy(_, _, false) => Ok(()),
            Self::Copy(place, dir, true) => {
                let notes = place
                    .ask(|_| UnmountCopy { dir: dir.into(), force: false, even_if_busy: true })
                    .await?;
                notes.iter().for_each(|note| _ = writeln!(std::io::stderr(), "sandfs: {note}"));
                Ok(())
            }
        }
    }
}

/// Ends a mount whose caller has given up before it got it.
struct Unclaimed(Option<Mounted>, tokio::runtime::Handle);

impl Drop for Unclaimed {
    fn drop(&mut self) {
        if let Some(mounted) = self.0.take() {
            self.1.spawn(mounted.end());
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
        let work = move |place: Place| {
            to_its_end(async move {
                let mounted = place.mount(name, dir.map(|it| it.0), via).await?;
                Ok(Unclaimed(Some(mounted), tokio::runtime::Handle::current()))
            })
        };
        self.run(py, work, |py, mut unclaimed| {
            let Some(mounted) = unclaimed.0.take() else { return none(py, ()) };
            Held::make(mounted.dir().into_bound_py_any(py)?, |_| mounted.end())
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
        // Without the command, the script runs on a thread.
        let _ = find_program(py);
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
