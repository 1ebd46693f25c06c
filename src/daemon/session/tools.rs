//! Requests for agents: their tools, their shell, and the policy that binds them.

use sandfs_core::{Actor, Globs, Interface, Policy, Result, WorkspacePath};
use sandfs_mcp::{PathAlias, ScriptOutput, Shell, ToolResult, Toolbox};

use super::Session;
use crate::daemon::request::*;

impl Session {
    /// The name that a workspace has now. An exact name keeps the one from before a rename.
    fn current_name(&self, name: &str) -> String {
        let saved = self.service.as_ref().and_then(|service| service.current_name(name));
        saved.unwrap_or_else(|| plain_name(name).into())
    }

    /// Every place where the workspace is mounted.
    pub(super) fn windows(&self, name: &str) -> Vec<PathAlias> {
        let name = &*self.current_name(name);
        let table = self.sources.watch.table();
        let own = table.mounts.iter().filter(|mount| mount.name.as_deref() == Some(name)).cloned();
        let window = |mount: crate::daemon::mounts::Mount| {
            Some((WorkspacePath::from_host(&mount.dir).ok()?, mount.top))
        };
        let copies =
            self.runs.copies.dirs_of(|it| it.name().is_some_and(|it| it == name)).into_iter();
        let copies = copies
            .filter_map(|dir| Some((WorkspacePath::from_host(&dir).ok()?, WorkspacePath::root())));
        own.chain(table.folders(name)).filter_map(window).chain(copies).collect()
    }

    pub(crate) async fn call_tool(
        &mut self,
        CallTool { name, profile, call }: CallTool,
    ) -> Result<ToolResult> {
        let windows = self.windows(&name);
        let toolbox = match self.toolbox.take().filter(|it| (&it.0, &it.1) == (&name, &profile)) {
            Some((.., toolbox)) => toolbox,
            None => Toolbox::new(&self.workspace(&name).await?, profile.clone())?,
        };
        let answer = toolbox.call(call, windows, &self.launcher(), self.abandoned()).await;
        self.toolbox = Some((name, profile, toolbox));
        Ok(answer)
    }

    pub(crate) async fn run_script(&mut self, request: RunScript) -> Result<ScriptOutput> {
        let RunScript { name, script, goes_on } = request;
        let actor = Actor { door: Interface::Shell, ..self.actor.clone() };
        let workspace = self.workspace(&name).await?.with_actor(actor).for_guest(Policy::default());
        if !goes_on {
            self.shell = Shell::default();
        }
        self.shell.set_windows(self.windows(&name));
        let (_call, abandoned) = (workspace.call("shell"), self.abandoned());
        self.shell.run(&workspace, script, abandoned).await
    }

    pub(crate) async fn change_policy(&mut self, request: ChangePolicy) -> Result<Globs> {
        let ChangePolicy { name, clears, lift, add } = request;
        let change = |globs: &mut Globs| {
            let lifted = lift.lists().into_iter().zip(add.lists());
            for (list, ((_, lifted), (_, added))) in globs.lists_mut().into_iter().zip(lifted) {
                list.retain(|glob| !clears && !lifted.contains(glob));
                list.extend_from_slice(added);
            }
        };
        let globs = self.workspace(&name).await?.change_policy(change).await?;
        if let Some(service) = &self.service {
            service.share_policy(&self.current_name(&name), &globs).await?;
        }
        Ok(globs)
    }
}
