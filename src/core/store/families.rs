//! Lists the families of forks that a store still has.

use std::collections::BTreeSet;

use super::Store;
use crate::{Result, storage::Chain};

impl Store {
    /// Returns whether the workspace with this id is the only one of its family.
    #[doc(hidden)]
    pub fn is_alone_in_family(&self, id: u64) -> Result<bool> {
        let chains = self.journal()?.chains();
        let family = |chain: &Chain| chain.info.as_ref().map(|info| info.index);
        let own = chains.get(&id).and_then(family);
        Ok(chains.iter().all(|(&other, chain)| other == id || family(chain) != own))
    }

    /// Returns the number of each family of forks that has a workspace. No number is ever used
    /// again.
    pub fn families(&self) -> Result<BTreeSet<u64>> {
        let chains = self.journal()?.chains();
        Ok(chains.values().filter_map(|chain| Some(chain.info.as_ref()?.index)).collect())
    }
}
