//! Requests for agents: their tools, their shell, and the policy that limits them.

use sandfs_core::{Actor, Globs, Interface, Policy, Result, WorkspacePath};
use sandfs_mcp::{PathAlias, Profile, ScriptOutput, Shell, ToolResult, Toolbox};

use super::{mappings::read_only_rule, sandboxes::ToolRunner};
use crate::{api::*, host::Session};

/// The toolbox of a session's last tool call, which the next call reuses if it is for the same
/// workspace and profile.
pub(in crate::host) struct CachedToolbox {
    name: String,
    profile: Profile,
    toolbox: Toolbox,
}

impl Session {
    /// Returns the name that a workspace has now. An exact name may hold one from before a rename.
    fn current_name(&self, name: &str) -> String {
        let reference = WorkspaceRef::parse(name);
        let info = self.host.saved.as_ref().and_then(|saved| saved.owner_info(&reference).ok());
        info.map_or_else(|| reference.name().into(), |info| info.name)
    }

    /// Returns each host path at which a mount or a copy shows a workspace.
    pub(super) fn path_aliases(&self, name: &str) -> Vec<PathAlias> {
        let name = self.current_name(name);
        let table = self.host.sources.watch.table();
        let own_mounts = table.mounts.iter().filter(|mount| mount.name.as_ref() == Some(&name));
        let mounts = own_mounts.cloned().chain(table.folders(&name));
        let copies =
            self.host.sandboxes.copies.dirs_of(|other| other.name().as_ref() == Some(&name));
        mounts
            .map(|mount| (mount.dir, mount.top))
            .chain(copies.into_iter().map(|dir| (dir, WorkspacePath::root())))
            .filter_map(|(dir, top)| Some((WorkspacePath::from_host(&dir).ok()?, top)))
            .collect()
    }

    /// Gives the shared snapshots of a saved workspace its new policy.
    pub(super) async fn propagate_policy(&mut self, name: &str, globs: &Globs) -> Result<()> {
        let name = self.current_name(name);
        match &self.host.saved {
            Some(saved) => saved.propagate_policy(&name, globs).await,
            None => Ok(()),
        }
    }
}

impl Handles<CallTool> for Session {
    async fn handle(&mut self, CallTool { name, profile, call }: CallTool) -> Result<ToolResult> {
        let aliases = self.path_aliases(&name);
        let toolbox = match self.open.toolbox.take() {
            Some(cached) if cached.name == name && cached.profile == profile => cached.toolbox,
            _ => Toolbox::new(&self.workspace(&name).await?, profile.clone())?
                .with_formats(&self.host.formats),
        };
        let client_gone = self.client_gone();
        let result = toolbox.call(call, aliases, &ToolRunner(&self.host), client_gone).await;
        self.open.toolbox = Some(CachedToolbox { name, profile, toolbox });
        Ok(result)
    }
}

impl Handles<RunScript> for Session {
    async fn handle(&mut self, request: RunScript) -> Result<ScriptOutput> {
        let RunScript { name, script, goes_on } = request;
        let actor = Actor { door: Interface::Shell, ..self.actor.clone() };
        let workspace = self.workspace(&name).await?.with_actor(actor).for_guest(Policy::default());
        if !goes_on {
            self.open.shell = Shell::default();
        }
        let aliases = self.path_aliases(&name);
        self.open.shell.set_path_aliases(aliases);
        let _step = workspace.call("shell");
        let client_gone = self.client_gone();
        self.open.shell.run(&workspace, script, client_gone).await
    }
}

impl Handles<ChangePolicy> for Session {
    async fn handle(&mut self, request: ChangePolicy) -> Result<Globs> {
        let ChangePolicy { name, clears, lift, add } = request;
        let change = |globs: &mut Globs| {
            let changes = lift.lists().into_iter().zip(add.lists());
            for (list, ((_, lifted), (_, added))) in globs.lists_mut().into_iter().zip(changes) {
                list.retain(|glob| !clears && !lifted.contains(glob));
                list.extend_from_slice(added);
            }
        };
        let globs = self.workspace(&name).await?.change_policy(change).await?;
        self.propagate_policy(&name, &globs).await?;
        Ok(globs)
    }
}

impl Handles<ReplacePolicy> for Session {
    async fn handle(&mut self, ReplacePolicy { name, mut policy }: ReplacePolicy) -> Result<Globs> {
        let workspace = self.workspace(&name).await?;
        let present = workspace.policy().globs().read_only;
        let rules = workspace.mappings()?.into_iter().map(|mapping| read_only_rule(&mapping.at));
        policy.read_only.extend(rules.filter(|rule| present.contains(rule)));
        self.handle(ChangePolicy { name, clears: true, lift: Globs::default(), add: policy }).await
    }
}
