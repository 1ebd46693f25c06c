//! Reads and sets a workspace's policy. [`crate::access`] defines what a policy means.

use std::collections::BTreeSet;

use crate::{
    Globs, Ino, IntoPath, Policy, Protection, Result, Timestamp, Workspace, WorkspacePath,
    access::AccessRules,
    boxed,
    tree::{Edit, LastSymlink, View},
};

/// Returns the listed paths that two sets of rules treat differently, with their directories.
fn affected(view: View<'_>, [old, new]: [AccessRules<'_>; 2]) -> Vec<WorkspacePath> {
    let mut pending = vec![(WorkspacePath::root(), Ino::ROOT)];
    let mut all = BTreeSet::new();
    all.insert(WorkspacePath::root());
    while let Some((dir, ino)) = pending.pop() {
        for (name, link) in view.dir(ino).map(|open| open.all()).unwrap_or_default() {
            let path = dir.join(&name);
            if old.protection(&path, link.is_dir) != new.protection(&path, link.is_dir) {
                all.extend([dir.clone(), path.clone()]);
            }
            pending.extend(link.is_dir.then_some((path, link.ino)));
        }
    }
    all.into_iter().collect()
}

impl Workspace {
    /// Returns the saved policy, which holds for every handle.
    pub fn policy(&self) -> Policy {
        self.0.state.read().tree.policy.clone()
    }

    /// Returns when the policy last changed. A client that caches rights must take all nodes for
    /// changed.
    pub fn policy_time(&self) -> Timestamp {
        self.0.state.read().tree.policy_time
    }

    /// Replaces the policy. Later forks inherit it, and no restore takes it back.
    pub async fn set_policy(&self, globs: Globs) -> Result<()> {
        self.change_policy(|present| *present = globs.clone()).await.map(drop)
    }

    /// Lets `change` edit the policy, with no other change in between, and returns the new one.
    pub async fn change_policy(&self, change: impl Fn(&mut Globs)) -> Result<Globs> {
        self.check_current()?;
        let _lock = self.0.operation_lock.lock().await;
        self.flush_all().await?;
        let old = self.policy();
        let mut globs = old.globs();
        change(&mut globs);
        self.replace_policy(old, Policy::new(globs)?).await
    }

    /// Saves `new` in place of `old`, and returns its globs. The caller holds the operation lock.
    #[boxed]
    async fn replace_policy(&self, old: Policy, new: Policy) -> Result<Globs> {
        if new.globs() == old.globs() {
            return Ok(new.globs());
        }
        let _step = self.call(match new.globs() {
            globs if globs.is_empty() => "policy lifted".into(),
            globs => format!("policy {globs}"),
        });
        self.mutate(None, |mutation| {
            mutation.is_step = false;
            Ok(mutation.push(Edit::Policy(
                new.clone(),
                mutation.now.after(mutation.state.tree.policy_time),
            ))?)
        })
        .await?;
        self.describe_sources()?;
        let state = self.state()?;
        let rules = [&old, &new].map(|it| AccessRules::new(it, None));
        self.revalidate_paths(|| affected(state.live(), rules)).await;
        Ok(new.globs())
    }

    /// Returns how this handle's policies protect what is at `path`. A missing path is taken for a
    /// file.
    pub async fn protection(&self, path: impl IntoPath) -> Result<Option<Protection>> {
        self.path_protection(path.into_path()?).await
    }

    #[boxed]
    async fn path_protection(&self, path: WorkspacePath) -> Result<Option<Protection>> {
        let state = self.state()?;
        let view = self.visible(&state);
        Ok(match view.with_listings(|| view.walk(&path, LastSymlink::Keep)).await?.ino() {
            Ok(ino) => view.rule_match(ino).map(|(rule_match, _)| rule_match.protection),
            Err(_) => view.rules.protection(&path, false),
        })
    }
}
