//! Lists the families of forks that a store still has.

use std::collections::BTreeSet;

use super::Store;
use crate::Result;

impl Store {
    /// Returns the number of each family of forks that has a workspace. No number is ever used
    /// again.
    pub fn families(&self) -> Result<BTreeSet<u64>> {
        let chains = self.journal()?.chains();
        Ok(chains.values().filter_map(|chain| Some(chain.info.as_ref()?.index)).collect())
    }
}
