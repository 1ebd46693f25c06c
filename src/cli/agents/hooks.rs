//! The settings that make Claude Code call `sandfs claude-hook` for its worktrees.
//!
//! The hooks have separate `command` and `args` fields, so Claude Code starts them without a shell.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::{
    Agent,
    document::{Edit, extend_keys, value_at},
};
use crate::{
    mount::nfs::{Located, MountTable},
    platform::{Home, quote_path},
};

const SUBCOMMAND: &str = "claude-hook";
/// Each event of Claude Code's, with the action of `sandfs claude-hook` for it.
const EVENTS: [(&str, &str); 2] =
    [("WorktreeCreate", "worktree-create"), ("WorktreeRemove", "worktree-remove")];

// The options that `sandfs setup` passes on to the hooks. A doc comment here would become the help
// of each command that has them.
#[derive(clap::Args)]
pub(in crate::cli) struct WorktreeOptions {
    /// The folder for Claude Code's worktrees [default: $SANDFS_HOME with "-worktrees" added]
    #[arg(long, value_name = "DIR")]
    pub worktrees: Option<PathBuf>,
    /// Always make worktrees as copies, whatever their size, even where an NFS mount is possible
    #[arg(long, value_name = "KIND", value_parser = ["copy"])]
    pub via: Option<String>,
}

impl WorktreeOptions {
    /// Returns the folder that holds the worktrees, with symlinks resolved. It need not exist.
    pub fn folder(&self, home: &Home) -> Result<PathBuf> {
        let folder = self.worktrees.clone().unwrap_or_else(|| {
            let mut path = PathBuf::from_iter(home.dir().components()).into_os_string();
            path.push("-worktrees");
            path.into()
        });
        match MountTable::read(home)?.locate(&folder)? {
            Located::Outside(real) => Ok(real),
            _ => Err(misplaced(&folder, "a mount of sandfs")),
        }
    }

    /// Like [`Self::folder`], but fails if worktrees of `project` cannot be there.
    pub fn folder_for(&self, home: &Home, project: &Path) -> Result<PathBuf> {
        let folder = self.folder(home)?;
        if folder.starts_with(project) {
            return Err(misplaced(&folder, "the project"));
        }
        if folder.starts_with(home.dir()) {
            return Err(misplaced(&folder, "the sandfs home, which sandboxes hide"));
        }
        Ok(folder)
    }
}

fn misplaced(folder: &Path, place: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "cannot keep worktrees in {}: it is inside {place}; choose another folder with \
         \"sandfs setup claude-code --worktrees DIR\"",
        quote_path(folder)
    )
}

/// Returns the hooks for one event in a settings file, each with the keys that lead to it.
fn handlers<'a>(settings: &'a Value, event: &str) -> Vec<(Vec<String>, &'a Value)> {
    let elements = |array: &'a Value| array.as_array().into_iter().flatten().enumerate();
    let mut found = Vec::new();
    for (group_index, group) in elements(&settings["hooks"][event]) {
        for (index, handler) in elements(&group["hooks"]) {
            let keys = ["hooks", event, &group_index.to_string(), "hooks", &index.to_string()];
            found.push((extend_keys(&[], &keys), handler));
        }
    }
    found
}

/// Returns whether a hook calls `sandfs claude-hook`.
fn is_own(handler: &Value) -> bool {
    handler["args"][0] == SUBCOMMAND
}

/// Fails if `file` has a worktree hook of another program. Claude Code would run both, so two
/// worktrees would be made, or the other hook would delete work that ours keeps.
pub(super) fn check_no_other(settings: &Value, file: &Path) -> Result<()> {
    for (event, _) in EVENTS {
        if !handlers(settings, event).iter().all(|(_, handler)| is_own(handler)) {
            bail!(
                "{} has another {event} hook; remove it from there, or keep it and add --no-hooks",
                quote_path(file)
            );
        }
    }
    Ok(())
}

/// Returns the arguments that follow the action in both hooks.
pub(super) fn arguments(
    options: &WorktreeOptions,
    home: &Home,
    project: &Path,
) -> Result<Vec<String>> {
    let folder = Agent::ClaudeCode.literal(&options.folder_for(home, project)?)?;
    let home = Agent::ClaudeCode.literal(home.dir())?;
    let mut arguments = vec!["--home".into(), home, "--worktrees".into(), folder];
    if let Some(kind) = &options.via {
        arguments.extend(["--via".into(), kind.clone()]);
    }
    Ok(arguments)
}

/// Returns the edits that add both hooks, or that bring them up to date.
pub(super) fn install(settings: &Value, program: &str, arguments: &[String]) -> Vec<Edit> {
    let mut edits = Vec::new();
    for (event, action) in EVENTS {
        let args = Value::from([&[SUBCOMMAND.into(), action.into()], arguments].concat());
        let mut own = handlers(settings, event);
        own.retain(|(_, handler)| is_own(handler));
        if own.is_empty() {
            let group = json!({"hooks": [{"type": "command", "command": program, "args": args}]});
            edits.push(Edit::Append(extend_keys(&[], &["hooks", event]), group));
        }
        for (keys, _) in own {
            edits.extend(Edit::set_if_different(
                settings,
                extend_keys(&keys, &["command"]),
                program.into(),
            ));
            edits.extend(Edit::set_if_different(
                settings,
                extend_keys(&keys, &["args"]),
                args.clone(),
            ));
        }
    }
    edits
}

/// Returns the edits that remove both hooks.
pub(super) fn remove(settings: &Value) -> Vec<Edit> {
    let mut edits = Vec::new();
    for (event, _) in EVENTS {
        // The last goes first, so that the indexes of the others stay valid.
        for (mut keys, handler) in handlers(settings, event).into_iter().rev() {
            if is_own(handler) {
                let group = &keys[..keys.len() - 1];
                let siblings = value_at(settings, group).and_then(Value::as_array);
                if siblings.is_some_and(|all| all.len() == 1) {
                    // A group that has a matcher is not valid without its hooks.
                    keys.truncate(keys.len() - 2);
                }
                edits.push(Edit::Remove(keys));
            }
        }
    }
    edits
}
