//! One agent's tools on one workspace.

use std::ffi::OsString;

use sandfs_core::{Actor, Globs, Interface, Policy, Result, Workspace, WorkspacePath};
use serde::{Deserialize, Serialize};

use crate::{
    PathAlias, Runner, ToolResult,
    places::Places,
    tools::{self, Context},
};

/// What one agent may do, and how it sees paths. By default all but write under `.git`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// Holds beside the workspace's own policy.
    pub limits: Globs,
    /// Offers no tool that changes anything.
    pub read_only: bool,
    /// Lets it write under `.git`, where a hook would run on the owner's next git command.
    pub allows_git: bool,
    /// Where the workspace's root is said to be, such as `/mnt`.
    pub prefix: Option<WorkspacePath>,
    /// Offers `run`, whose programs get these variables.
    pub run_with: Option<Vec<(OsString, OsString)>>,
}

impl Profile {
    /// All that binds the agent beside the workspace's own policy.
    pub fn policy(&self) -> Result<Policy> {
        let mut globs = self.limits.clone();
        globs.read_only.extend(self.read_only.then(|| "**".into()));
        globs.read_only.extend((!self.allows_git).then(|| ".git".into()));
        Policy::new(globs)
    }
}

/// One call of a tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolCall {
    /// The tool's name.
    pub tool: String,
    /// A JSON object.
    pub arguments: String,
    /// Whom the log names.
    pub client: String,
}

/// Carries out calls. Any number of them, and of toolboxes, can work on a workspace at once.
#[derive(Clone)]
pub struct Toolbox {
    workspace: Workspace,
    profile: Profile,
}

impl Toolbox {
    /// Fails for a glob in `profile` that makes no sense.
    pub fn new(workspace: &Workspace, mut profile: Profile) -> Result<Self> {
        profile.prefix.take_if(|prefix| prefix.is_root());
        Ok(Self { workspace: workspace.for_guest(profile.policy()?), profile })
    }

    /// Carries out a call as one step. `windows` are the workspace's mounts, whose paths it then
    /// understands. A script or a program gives up, with nothing changed, when `given_up` ends.
    pub async fn call(
        &self,
        ToolCall { tool, arguments, client }: ToolCall,
        windows: Vec<PathAlias>,
        runner: &dyn Runner,
        given_up: impl Future<Output = ()> + Send,
    ) -> ToolResult {
        let ws = self.workspace.with_actor(Actor { door: Interface::Mcp, client: client.into() });
        let places = Places { prefix: self.profile.prefix.clone(), windows };
        let given_up = Box::pin(given_up);
        let mut cx = Context { ws, places, profile: &self.profile, runner, given_up };
        match tools::call(&mut cx, &tool, &arguments).await {
            Ok(answer) => answer,
            Err(error) => cx.places.explain(&cx.ws, error).await.into(),
        }
    }
}
