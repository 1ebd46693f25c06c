//! Requests that merge workspaces and resolve their conflicts.

use sandfs_core::{Conflict, Merged, Result};

use crate::{api::*, host::Session};

impl Handles<Merge> for Session {
    async fn handle(&mut self, Merge { name, others, scope }: Merge) -> Result<Vec<Merged>> {
        let workspace = self.workspace(&name).await?;
        let incoming = self.workspaces(&others).await?;
        workspace.flush_all().await?;
        let names = others.iter().map(|name| WorkspaceRef::parse(name).without_id().to_string());
        let _step = workspace.call(format!("merge {}", Vec::from_iter(names).join(" ")));
        let mut merges = Vec::new();
        for other in incoming {
            if merges.push_mut(workspace.merge(&other, scope).await?).is_blocked {
                break;
            }
        }
        Ok(merges)
    }
}

impl Handles<Resolve> for Session {
    async fn handle(&mut self, Resolve { name, paths, how }: Resolve) -> Result<Vec<Conflict>> {
        let workspace = self.workspace(&name).await?;
        workspace.resolve(&workspace.unaliased(paths).await?, how).await
    }
}
