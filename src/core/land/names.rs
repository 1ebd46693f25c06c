//! Finds what a destination cannot hold as the workspace has it, before anything is written.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::work::Writer;
use crate::{
    ConflictKind, Kind, Name, Result, WorkspacePath,
    host::is_reserved_on_windows,
    merge::{Clash, Incoming},
    tree::Leaves,
};

fn is_text(name: &Name) -> bool {
    str::from_utf8(name.as_bytes()).is_ok_and(|text| !text.contains(char::is_control))
}

fn folded(name: &Name) -> String {
    String::from_utf8_lossy(name.as_bytes()).to_uppercase().to_lowercase()
}

impl Writer<'_> {
    /// `there` is what the destination has around the incoming paths.
    pub async fn misfits(&mut self, incoming: &[Incoming], there: &Leaves) -> Result<Vec<Clash>> {
        let (mut clashes, mut added) = (Vec::new(), BTreeMap::<WorkspacePath, Vec<Name>>::new());
        for Incoming { path, before, after, .. } in incoming {
            let Some(after) = after else { continue };
            if matches!(after.kind(), Kind::CharDevice | Kind::BlockDevice) {
                clashes.push(Clash::new(path, ConflictKind::Device));
            } else if let (None, Some(dir), Some(name)) = (before, path.parent(), path.name())
                && !self.probe.targets.contains_key(path)
            {
                added.entry(dir).or_default().push(name);
            }
        }
        for (dir, names) in added {
            let site = self.site(&self.nearest_dir(&dir, there)).await?;
            let mut spellings = HashMap::<String, HashSet<Name>>::new();
            if site.folds_case {
                let listed = if there.contains_key(&dir) {
                    self.probe.list(&dir).await?
                } else {
                    Vec::new()
                };
                for name in listed.into_iter().map(|(name, _)| name).chain(names.clone()) {
                    spellings.entry(folded(&name)).or_default().insert(name);
                }
            }
            let is_bad = |name: &&Name| {
                (site.is_windows && is_reserved_on_windows(name.as_bytes()))
                    || (site.needs_text && !is_text(name))
                    || (site.folds_case
                        && spellings.get(&folded(name)).is_some_and(|all| all.len() > 1))
            };
            clashes.extend(
                names
                    .iter()
                    .filter(is_bad)
                    .map(|name| Clash::new(&dir.join(name), ConflictKind::BadName)),
            );
        }
        Ok(clashes)
    }
}
