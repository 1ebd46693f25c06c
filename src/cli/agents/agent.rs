//! The coding agents that `sandfs setup` supports, and where each one reads a project's MCP
//! servers.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};

use super::document::Format;
use crate::platform::quote_path;

/// The name of sandfs among a client's MCP servers.
const SERVER: &str = "sandfs";

// A coding agent or an editor that is an MCP client. The doc comments on the variants are help
// text.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(in crate::cli) enum Agent {
    /// Claude Code, which also gets the worktree hooks
    ClaudeCode,
    /// Codex
    Codex,
    /// Cursor
    Cursor,
    /// Gemini CLI
    Gemini,
    /// Visual Studio Code
    Vscode,
}

/// The file that holds a client's entry for sandfs, and the keys that lead to the entry.
pub(super) struct EntryLocation {
    pub file: PathBuf,
    pub format: Format,
    pub keys: Vec<String>,
}

/// Returns the folder that `$CLAUDE_CONFIG_DIR` names, or else `default` in the user's home
/// directory.
pub(super) fn claude_folder(default: &str) -> Result<PathBuf> {
    if let Some(dir) = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|dir| !dir.is_empty()) {
        return Ok(std::path::absolute(dir)?);
    }
    let home = std::env::home_dir().context("cannot find your home directory; set HOME")?;
    Ok(home.join(default))
}

impl Agent {
    pub(super) fn entry_location(self, project: &Path) -> Result<EntryLocation> {
        let (folder, file, format, table) = match self {
            Self::ClaudeCode => return claude_entry_location(project),
            Self::Codex => (".codex", "config.toml", Format::Toml, "mcp_servers"),
            Self::Cursor => (".cursor", "mcp.json", Format::Jsonc, "mcpServers"),
            Self::Gemini => (".gemini", "settings.json", Format::JsonWithComments, "mcpServers"),
            Self::Vscode => (".vscode", "mcp.json", Format::Jsonc, "servers"),
        };
        let keys = vec![table.into(), SERVER.into()];
        Ok(EntryLocation { file: project.join(folder).join(file), format, keys })
    }

    /// Returns whether the agent's entries name their transport in the field `type`.
    pub(super) fn has_type_field(self) -> bool {
        !matches!(self, Self::Codex | Self::Gemini)
    }

    /// Returns a path as the text of a setting. Fails if the agent would read it as another path.
    pub(super) fn literal(self, path: &Path) -> Result<String> {
        let Some(text) = path.to_str() else {
            bail!(
                "{} is not UTF-8, so no setting can hold it; rename that folder",
                quote_path(path)
            );
        };
        // No client documents a way to escape the start of a variable.
        let variable_start = match self {
            Self::Codex => return Ok(text.into()),
            Self::Gemini => "$",
            Self::ClaudeCode | Self::Cursor | Self::Vscode => "${",
        };
        if text.contains(variable_start) {
            bail!(
                "the client would read the \"{variable_start}\" in {} as the start of a variable; \
                 rename that folder",
                quote_path(path)
            );
        }
        Ok(text.into())
    }

    /// Returns what the user has to do before the agent uses new settings.
    pub fn next_step(self) -> &'static str {
        match self {
            Self::ClaudeCode => "start Claude Code again",
            Self::Codex => "start Codex again, and trust the project if it asks",
            Self::Cursor => "enable the server in Cursor's MCP settings",
            Self::Gemini => "start Gemini CLI again in that folder, and trust it if it asks",
            Self::Vscode => "start the server from \"MCP: List Servers\" in VS Code",
        }
    }
}

/// Returns the location in Claude Code's local scope, which applies to one project and is stored
/// outside it.
fn claude_entry_location(project: &Path) -> Result<EntryLocation> {
    let mut key = Agent::ClaudeCode.literal(project)?;
    if cfg!(windows) {
        key = key.replace('\\', "/");
    }
    Ok(EntryLocation {
        file: claude_folder("")?.join(".claude.json"),
        format: Format::Json,
        keys: vec!["projects".into(), key, "mcpServers".into(), SERVER.into()],
    })
}
