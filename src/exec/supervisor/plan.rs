//! The plan that a client passes to a command's supervisor.

use std::{fs, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    api::{HostPath, Isolation, ReadySandbox},
    exec::{Confinement, Job, Streams, sandbox::TOOLS, tool_state::has_files},
    platform::{Home, exec_folder::ExecFolder, quote_path},
};

/// All that a supervisor needs to know, which the client passes to it.
#[derive(Serialize, Deserialize)]
pub(in crate::exec) struct Plan {
    pub sandbox: ReadySandbox,
    pub confinement: Confinement,
    /// The command's folder.
    pub(super) folder: HostPath,
    pub(super) sandfs_home: HostPath,
    pub(super) no_network: bool,
    pub(super) cwd: Option<Vec<u8>>,
    /// A directory of the sandbox that takes the place of `cwd`.
    pub directory: Option<HostPath>,
    pub(super) time_limit: Option<Duration>,
    pub(super) umask: Option<u32>,
    /// Whether the command shares the client's terminal.
    pub(super) has_terminal: bool,
    pub(super) is_detached: bool,
}

impl Isolation {
    /// Returns whether this isolation needs Linux namespaces. macOS can block the network without
    /// them.
    pub(in crate::exec) fn needs_namespaces(&self) -> bool {
        self.at.is_some() || self.as_root || (self.no_network && !cfg!(target_os = "macos"))
    }
}

/// Fails if the system cannot confine a process with Landlock or `sandbox-exec`.
fn probe_rules() -> Result<(), String> {
    #[cfg(target_os = "linux")]
    return super::landlock::probe();
    #[cfg(target_os = "macos")]
    return super::seatbelt::probe();
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    Err("sandfs has no means for that on this system".into())
}

impl Plan {
    /// Makes the plan for a job, and chooses how to confine it.
    pub fn new(
        home: &Home,
        folder: &ExecFolder,
        job: &Job,
        sandbox: ReadySandbox,
        is_detached: bool,
    ) -> Self {
        let confinement = match &sandbox.init {
            Ok(_) => Confinement::Namespaces,
            Err(no_namespaces) => match probe_rules() {
                Ok(()) => Confinement::Rules,
                Err(why) if cfg!(target_os = "linux") => {
                    Confinement::None(format!("{why}, and {no_namespaces}"))
                }
                Err(why) => Confinement::None(why),
            },
        };
        Self {
            sandbox,
            confinement,
            folder: folder.0.clone().into(),
            sandfs_home: home.dir().into(),
            no_network: job.bounds.no_network,
            cwd: job.cwd.as_ref().map(|dir| dir.as_bytes().into()),
            directory: None,
            time_limit: job.time_limit,
            umask: job.umask,
            has_terminal: matches!(job.streams, Streams::Shared) && !is_detached,
            is_detached,
        }
    }

    /// Returns a note if the command has put files in the sandbox's private home directory, because
    /// the user may look for them in the real one.
    pub fn stray_files(&self) -> Option<String> {
        let home = self.sandbox.init.as_ref().ok()?.private_home.as_ref()?;
        let upper = self.sandbox.folder.join(TOOLS).join(home.strip_prefix("/").ok()?);
        let began = self.folder.join("command").metadata().and_then(|it| it.modified()).ok()?;
        let is_stray = |it: &fs::DirEntry| {
            let name = it.file_name();
            let is_new = it.metadata().and_then(|it| it.modified()).is_ok_and(|time| time >= began);
            is_new
                && !name.as_encoded_bytes().starts_with(b".")
                && name != "go"
                && has_files(&it.path())
        };
        let first = fs::read_dir(upper).ok()?.flatten().find(is_stray)?;
        let path = quote_path(&home.join(first.file_name()));
        Some(format!(
            "{path} was written in the sandbox only; add --bind to write to the real home directory"
        ))
    }
}
