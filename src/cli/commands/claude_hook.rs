//! `sandfs claude-hook`, which Claude Code runs to create and to remove a worktree.
//!
//! Each hook reads a JSON object from stdin. Claude Code uses the last line of stdout as the new
//! worktree's path. It treats a worktree as removed if the hook's exit status is 0.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context as _, Result, anyhow, bail};
use sandfs_core::ErrorKind;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    api::{CheckLanded, DeleteLanded, Describe, Fork, SourceName, WorkspaceRef},
    cli::{
        Context,
        agents::{WorktreeOptions, project},
        flags::SourceFlags,
        mounting::{MountTarget, delete_new_workspace},
        output,
    },
    mount::nfs::{Located, MountVia, copy_target, nfs_obstacle, privileged::needs_sudo},
    platform::{Home, program, quote_path},
};

#[derive(Clone, clap::ValueEnum)]
enum HookAction {
    WorktreeCreate,
    WorktreeRemove,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[arg(value_enum)]
    action: HookAction,
    /// The home to use in place of $SANDFS_HOME, since a hook's settings cannot set a variable
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
    #[command(flatten)]
    options: WorktreeOptions,
}

#[derive(Deserialize)]
struct CreateInput {
    name: String,
    cwd: PathBuf,
}

#[derive(Deserialize)]
struct RemoveInput {
    worktree_path: PathBuf,
}

fn read_input<T: DeserializeOwned>() -> Result<T> {
    serde_json::from_reader(std::io::stdin().lock()).map_err(|cause| {
        anyhow!("cannot read the hook's input: {cause}; stdin must hold Claude Code's JSON object")
    })
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        cx.use_home(Home::at(&self.home)?);
        match self.action {
            HookAction::WorktreeCreate => create(cx, &self.options, read_input()?),
            HookAction::WorktreeRemove => remove(cx, &self.options, read_input()?),
        }
    }
}

/// Returns the top of the repository that `cwd` is in, or else the folder in which Claude Code was
/// started.
fn find_project(cwd: &Path) -> Result<PathBuf> {
    let cwd =
        dunce::canonicalize(cwd).with_context(|| format!("cannot find {}", quote_path(cwd)))?;
    let started_in = || {
        let dir = dunce::canonicalize(std::env::var_os("CLAUDE_PROJECT_DIR")?).ok()?;
        cwd.starts_with(&dir).then_some(dir)
    };
    Ok(project::work_tree(&cwd).or_else(started_in).unwrap_or(cwd))
}

fn create(cx: &mut Context, options: &WorktreeOptions, input: CreateInput) -> Result<()> {
    if input.name.is_empty() {
        bail!("the worktree's name is empty; give it one, as in \"claude --worktree NAME\"");
    }
    // Once the daemon runs, an access to a path inside a mount cannot hang.
    cx.client()?;
    let project = find_project(&input.cwd)?;
    let own_name = project::workspace_name(&project, Some(&input.name));
    let dir = options.folder_for(&cx.home()?, &project)?.join(&own_name);
    let Some(line) = dir.to_str().filter(|text| !text.contains(char::is_control)) else {
        bail!(
            "Claude Code cannot read the path {}; choose another folder with \
             \"sandfs setup claude-code --worktrees DIR\"",
            quote_path(&dir)
        );
    };
    // The user may have renamed the workspace since an earlier call.
    let name = workspace_at(cx, &dir)?.unwrap_or(own_name);
    let target = choose_target(cx, options, &name, &dir)?;
    let is_new = !exists(cx, &name)?;
    if is_new {
        match cx.locate_in_workspace(&project)? {
            // An agent that works in a worktree itself gets a fork of that one.
            Some((parent, _)) => cx.request(Fork { name: parent, names: vec![name.clone()] })?,
            None => {
                let source = SourceName::Folder(project.into());
                SourceFlags::default().create(cx, &name, Some(source), false)?;
            }
        }
    }
    let export_options = cx.request(Describe { name: name.clone() })?.offer.unwrap_or_default();
    if let Err(error) = target.mount(cx, &name, export_options, None) {
        if is_new {
            delete_new_workspace(cx, &name);
        }
        return Err(error);
    }
    if is_new && let Err(error) = start_branch(&dir, &input.name) {
        output::note(format_args!("warning: {name} stays on the project's branch: {error:#}"));
    }
    Ok(output::lines([line])?)
}

fn exists(cx: &mut Context, name: &str) -> Result<bool> {
    match cx.client()?.request(Describe { name: name.into() }) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Returns the workspace whose root is at `dir`. Fails for a symlink, which the hooks never create.
fn workspace_at(cx: &mut Context, dir: &Path) -> Result<Option<String>> {
    if dir.is_symlink() {
        bail!("{} is a symlink, so it is left alone; remove it yourself", quote_path(dir));
    }
    Ok(cx.locate_in_workspace(dir)?.filter(|(_, path)| path.is_root()).map(|(name, _)| name))
}

/// Returns whether a mount or an unmount would ask for a password. A password that sudo has cached
/// does not count, because it will have expired by the time the worktree is removed.
fn would_prompt() -> bool {
    if !needs_sudo() {
        return false;
    }
    let mut probe = Command::new("sudo");
    probe.args(["-n", "-k"]).arg(program()).arg("--version").stdin(Stdio::null());
    !probe.output().is_ok_and(|output| output.status.success())
}

/// Chooses between a mount and a copy as `sandfs fork` does, but uses a copy where a mount would
/// prompt for a password or be a symlink.
fn choose_target(
    cx: &mut Context,
    options: &WorktreeOptions,
    name: &str,
    dir: &Path,
) -> Result<MountTarget> {
    let table = cx.mount_table()?;
    let is_mounted = matches!(table.locate(dir)?, Located::Inside { .. });
    let can_bind = cfg!(target_os = "linux") && !needs_sudo();
    let obstacle = if is_mounted {
        None
    } else if options.via.is_some() {
        return MountTarget::check(cx, name, dir, Some(MountVia::Copy), Default::default());
    } else if table.overviews().next().is_some() && !can_bind {
        Some("a worktree cannot be a symlink into the mount of all workspaces")
    } else {
        nfs_obstacle(dir).or_else(|| would_prompt().then_some("sudo would ask for a password"))
    };
    match obstacle {
        Some(why) => Ok(MountTarget::Copy {
            dir: copy_target(&cx.home()?, Some(name), dir)?,
            why: Some(why),
        }),
        None => MountTarget::check(cx, name, dir, None, Default::default()),
    }
}

/// Puts the agent on a branch `worktree-NAME`, so that its `git push` cannot move the branch that
/// the user works on. No file of the work tree changes, and no git hook runs.
fn start_branch(dir: &Path, worktree: &str) -> Result<()> {
    // A `.git` that is a file or a symlink would lead git to the real repository.
    if !fs::symlink_metadata(dir.join(".git")).is_ok_and(|it| it.is_dir()) {
        return Ok(());
    }
    let branch = format!("worktree-{}", worktree.replace('/', "+"));
    let settings = ["-c", "core.hooksPath=/dev/null"];
    project::git(dir, &[&settings[..], &["checkout", "--quiet", "-b", &branch]].concat()).map(drop)
}

fn remove(cx: &mut Context, options: &WorktreeOptions, input: RemoveInput) -> Result<()> {
    let dir = input.worktree_path;
    let not_ours =
        || anyhow!("{} is not a worktree that sandfs made, so it is left alone", quote_path(&dir));
    let folder = options.folder(&cx.home()?)?;
    if dir.parent() != Some(&folder) {
        return Err(not_ours());
    }
    let own_name = dir.file_name().ok_or_else(not_ours)?;
    // The hook may have been started in the worktree, which it would keep busy.
    std::env::set_current_dir(folder.ancestors().last().unwrap_or(&folder))?;
    cx.client()?;
    let name = match workspace_at(cx, &dir)? {
        Some(name) => name,
        None if !dir.exists() => return Ok(()),
        // A mount leaves an empty folder when it ends, as it does at a reboot.
        None if fs::read_dir(&dir).is_ok_and(|mut all| all.next().is_none()) => {
            own_name.to_string_lossy().into_owned()
        }
        None => return Err(not_ours()),
    };
    if WorkspaceRef::parse(&name).is_snapshot() || !exists(cx, &name)? {
        return Err(not_ours());
    }
    delete_if_landed(cx, &name).map_err(|cause| {
        anyhow!(
            "kept the workspace {name}; review it with \"sandfs diff {name}\", and land it with \
             \"sandfs apply {name}\" or \"sandfs apply {name} --branch NAME\"\n{cause:#}"
        )
    })?;
    let _ = fs::remove_dir(&dir);
    Ok(())
}

/// Deletes a workspace with its directories, or fails if that would lose work.
fn delete_if_landed(cx: &mut Context, name: &str) -> Result<()> {
    cx.request(CheckLanded { name: name.into() })?;
    unmount_without_prompt(cx, name)?;
    cx.request(DeleteLanded { name: name.into() })
}

fn unmount_without_prompt(cx: &mut Context, name: &str) -> Result<()> {
    let mounts = cx.mount_table()?.mounts;
    let is_mounted = mounts
        .iter()
        .filter_map(|mount| mount.name.as_deref())
        .any(|other| WorkspaceRef::parse(other).name() == name);
    if is_mounted && would_prompt() {
        bail!("sudo would ask for a password to unmount it; run \"sandfs delete {name}\"");
    }
    cx.detach_workspace(name, true)
}
