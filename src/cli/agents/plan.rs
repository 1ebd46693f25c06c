//! Works out every change that `sandfs setup` will make, before it writes any file.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::Value;

use super::{
    Agent, WorktreeOptions,
    agent::claude_folder,
    document::{Edit, Format},
    exclude,
    file::{TextFile, unusable},
    hooks, project, server_entry,
    server_entry::ServerEntry,
};
use crate::platform::{Home, program, quote_path};

/// One client's settings for one project.
pub(in crate::cli) struct Setup {
    pub agent: Agent,
    /// The project's folder, without symlinks.
    pub project: PathBuf,
    /// Whether Claude Code's worktree hooks are included.
    pub has_hooks: bool,
}

/// A change to one file that is not written yet.
pub(in crate::cli) struct FileChange {
    file: TextFile,
    /// `None` deletes the file.
    text: Option<String>,
    /// One line for each edit. The lines never quote the rest of the file, which may hold tokens.
    pub edits: Vec<String>,
}

impl FileChange {
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn action(&self) -> &'static str {
        match self.text {
            None => "delete",
            Some(_) if self.file.exists() => "update",
            Some(_) => "create",
        }
    }

    pub fn write(&self) -> Result<()> {
        match &self.text {
            Some(text) => self.file.write(text),
            None => self.file.remove(),
        }
    }
}

/// A settings file that was read and parsed.
struct Settings {
    file: TextFile,
    format: Format,
    values: Value,
}

impl Settings {
    fn read(path: PathBuf, format: Format) -> Result<Self> {
        let file = TextFile::read(path)?;
        let values = format.parse(file.text()).map_err(|cause| unusable(&file.path, cause))?;
        Ok(Self { file, format, values })
    }

    /// Returns the change that `edits` make, or `None` if there are no edits. A file that ends up
    /// empty is deleted, unless it is a symlink or git tracks it.
    fn change(self, edits: &[Edit]) -> Result<Option<FileChange>> {
        if edits.is_empty() {
            return Ok(None);
        }
        let Self { file, format, .. } = self;
        file.check_writable()?;
        let text = format.edit(file.text(), edits).map_err(|cause| unusable(&file.path, cause))?;
        let is_blank = text.chars().all(|c| c.is_whitespace() || c == '{' || c == '}');
        let can_delete = is_blank && file.path == file.target && !project::is_tracked(&file.path);
        let text = if can_delete { None } else { Some(text) };
        Ok(Some(FileChange { file, text, edits: edits.iter().map(Edit::to_string).collect() }))
    }
}

impl Setup {
    fn hooks_file(&self) -> Option<PathBuf> {
        self.has_hooks.then(|| self.project.join(".claude").join("settings.local.json"))
    }

    /// Returns the changes that add sandfs. Without `force`, fails if git tracks one of the files.
    pub fn install(
        &self,
        home: &Home,
        worktrees: &WorktreeOptions,
        force: bool,
    ) -> Result<Vec<FileChange>> {
        let entry = ServerEntry {
            program: self.agent.literal(&program())?,
            home: self.agent.literal(home.dir())?,
            project: self.agent.literal(&self.project)?,
            workspace: project::workspace_name(&self.project, None),
            has_type_field: self.agent.has_type_field(),
        };
        let location = self.agent.entry_location(&self.project)?;
        let settings = Settings::read(location.file.clone(), location.format)?;
        let edits = entry.install(&settings.values, &location.keys);
        let edits = edits.map_err(|cause| unusable(&location.file, cause))?;
        let mut changes = Vec::from_iter(settings.change(&edits)?);

        if let Some(path) = self.hooks_file() {
            for shared in [claude_folder(".claude")?, self.project.join(".claude")] {
                let shared = Settings::read(shared.join("settings.json"), Format::Json)?;
                hooks::check_no_other(&shared.values, &shared.file.path)?;
            }
            let settings = Settings::read(path, Format::Json)?;
            hooks::check_no_other(&settings.values, &settings.file.path)?;
            let arguments = hooks::arguments(worktrees, home, &self.project)?;
            let edits = hooks::install(&settings.values, &entry.program, &arguments);
            changes.extend(settings.change(&edits)?);
        }

        let is_tracked = |it: &&FileChange| {
            project::is_tracked(&it.file.path) || project::is_tracked(&it.file.target)
        };
        if !force && let Some(tracked) = changes.iter().find(is_tracked) {
            bail!(
                "git tracks {}, and the settings for sandfs hold paths of this machine; add \
                 --force to write them there, and leave that change out of your commits",
                quote_path(tracked.path())
            );
        }
        if let Some(file) = self.file_in_project()?
            && !project::is_tracked(&file)
            && !project::is_ignored(&self.project, &file)
        {
            // The exclude pattern is written first, so that git never sees the file with host paths
            // in it.
            changes.splice(..0, self.change_exclude(&file, "add", exclude::with)?);
        }
        Ok(changes)
    }

    /// Returns the changes that take out what [`Self::install`] added.
    pub fn remove(&self) -> Result<Vec<FileChange>> {
        let location = self.agent.entry_location(&self.project)?;
        let settings = Settings::read(location.file, location.format)?;
        let edits = server_entry::remove(&settings.values, &location.keys);
        let mut changes = Vec::from_iter(settings.change(&edits)?);
        if let Some(path) = self.hooks_file() {
            let settings = Settings::read(path, Format::Json)?;
            let edits = hooks::remove(&settings.values);
            changes.extend(settings.change(&edits)?);
        }
        if let Some(file) = self.file_in_project()? {
            changes.extend(self.change_exclude(&file, "remove", exclude::without)?);
        }
        Ok(changes)
    }

    /// Returns the settings file that is inside the project, and so could be committed.
    fn file_in_project(&self) -> Result<Option<PathBuf>> {
        if self.agent == Agent::ClaudeCode {
            return Ok(self.hooks_file());
        }
        Ok(Some(self.agent.entry_location(&self.project)?.file))
    }

    fn change_exclude(
        &self,
        settings_file: &Path,
        verb: &str,
        edit: fn(&str, &str) -> Option<String>,
    ) -> Result<Option<FileChange>> {
        let Some((path, pattern)) = exclude::locate(&self.project, settings_file) else {
            return Ok(None);
        };
        let file = TextFile::read(path)?;
        let Some(text) = edit(file.text(), &pattern) else { return Ok(None) };
        file.check_writable()?;
        Ok(Some(FileChange { file, text: Some(text), edits: vec![format!("{verb} {pattern}")] }))
    }
}
