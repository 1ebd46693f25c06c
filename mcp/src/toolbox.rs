//! The entry point for tool calls, and the profile that limits them.

use std::ffi::OsString;

use sandfs_core::{Actor, Globs, Interface, Policy, Result, Workspace, WorkspacePath};
use sandfs_formats::Formats;
use serde::{Deserialize, Serialize};

use crate::{
    BoxFuture, PathAlias, Runner, ToolResult,
    resolver::PathResolver,
    tools::{self, Context},
};

/// What one agent may do, and how it sees paths. The default allows everything except writing under
/// `.git` and the tool `run`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// Restrictions that apply in addition to the workspace's own policy.
    pub limits: Globs,
    /// Offers no tool that changes anything.
    pub read_only: bool,
    /// Allows writes under `.git`, where a hook would run on the owner's next git command.
    pub allows_git: bool,
    /// The path at which the agent sees the workspace's root, such as `/mnt`.
    pub prefix: Option<WorkspacePath>,
    /// If set, offers the tool `run`, whose programs get these environment variables.
    pub run_with: Option<Vec<(OsString, OsString)>>,
}

impl Profile {
    /// Returns the policy that applies to the agent in addition to the workspace's own.
    pub fn policy(&self) -> Result<Policy> {
        let mut globs = self.limits.clone();
        if self.read_only {
            globs.read_only.push("**".into());
        }
        if !self.allows_git {
            globs.read_only.push(".git".into());
        }
        Policy::new(globs)
    }
}

/// One call of a tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolCall {
    /// The tool's name.
    pub tool: String,
    /// The arguments, as a JSON object.
    pub arguments: String,
    /// The client's name for the audit log.
    pub client: String,
}

/// Carries out one agent's tool calls on one workspace. Any number of calls and toolboxes can work
/// on a workspace at once.
#[derive(Clone)]
pub struct Toolbox {
    workspace: Workspace,
    profile: Profile,
    formats: Formats,
}

impl Toolbox {
    /// Creates a toolbox. Fails if `profile` has an invalid glob.
    pub fn new(workspace: &Workspace, mut profile: Profile) -> Result<Self> {
        profile.prefix.take_if(|prefix| prefix.is_root());
        Ok(Self {
            workspace: workspace.for_guest(profile.policy()?),
            profile,
            formats: Formats::default(),
        })
    }

    /// Makes the tools read documents with the limits and the caches of `formats`. They never use
    /// its git drivers.
    pub fn with_formats(self, formats: &Formats) -> Self {
        Self { formats: formats.without_drivers(), ..self }
    }

    /// Carries out a call as one undo step.
    ///
    /// `aliases` are the workspace's live directories, whose paths the call then accepts. When
    /// `cancelled` completes, a running script or program is stopped and changes nothing.
    pub async fn call(
        &self,
        call: ToolCall,
        aliases: Vec<PathAlias>,
        runner: &dyn Runner,
        cancelled: impl Future<Output = ()> + Send,
    ) -> ToolResult {
        self.call_boxed(call, aliases, runner, Box::pin(cancelled)).await
    }

    fn call_boxed<'a>(
        &'a self,
        ToolCall { tool, arguments, client }: ToolCall,
        aliases: Vec<PathAlias>,
        runner: &'a dyn Runner,
        cancelled: BoxFuture<'a, ()>,
    ) -> BoxFuture<'a, ToolResult> {
        let ws = self.workspace.with_actor(Actor { door: Interface::Mcp, client: client.into() });
        let resolver = PathResolver { prefix: self.profile.prefix.clone(), aliases };
        let mut cx = Context {
            ws,
            resolver,
            profile: &self.profile,
            formats: &self.formats,
            runner,
            cancelled,
        };
        Box::pin(async move {
            match tools::call(&mut cx, &tool, &arguments).await {
                Ok(result) => result,
                Err(error) => cx.resolver.explain(&cx.ws, error).await.into(),
            }
        })
    }
}
