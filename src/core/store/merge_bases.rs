//! Decides which merge bases a later merge can still start from. A merge base is a state that was
//! forked or merged.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use imbl::{OrdMap, OrdSet};

use crate::{
    storage::{ChainId, Span},
    tree::{State, StateRef},
};

/// The lineage of every workspace.
#[derive(Default)]
pub(super) struct Lineages(HashMap<ChainId, OrdMap<ChainId, StateRef>>);

impl Lineages {
    pub fn add(&mut self, id: ChainId, state: &State) {
        self.0.insert(id, state.tree.lineage.clone());
    }

    /// Returns those of `merge_bases` that no merge needs. A state of a deleted workspace serves
    /// only the workspaces that descend from it, and not even those if they all share a later one.
    pub fn unneeded<'a>(
        &self,
        merge_bases: OrdSet<Span>,
        newer: impl Iterator<Item = &'a Arc<State>>,
    ) -> Vec<Span> {
        let mut descendants = HashMap::<ChainId, BTreeSet<ChainId>>::new();
        for (&holder, lineage) in &self.0 {
            for &id in lineage.keys().chain([&holder]) {
                descendants.entry(id).or_default().insert(holder);
            }
        }
        let mut numbers = HashMap::new();
        let mut number = |group| {
            let next = numbers.len();
            *numbers.entry(group).or_insert(next)
        };
        let groups: HashMap<_, _> =
            descendants.iter().map(|(id, all)| (id, (number(all), all.len()))).collect();

        let mut needed: HashSet<Span> = newer
            .flat_map(|state| state.tree.lineage.values().filter_map(|merge_base| merge_base.at))
            .collect();
        for lineage in self.0.values() {
            let mut entries: Vec<_> = lineage.iter().collect();
            entries.sort_unstable_by_key(|(_, merge_base)| std::cmp::Reverse(merge_base.order));
            let mut served = HashSet::new();
            for (id, merge_base) in entries {
                let (group, size) = groups.get(id).copied().unwrap_or_default();
                if (served.insert(group) && size > 1) || self.0.contains_key(id) {
                    needed.extend(merge_base.at);
                }
            }
        }
        merge_bases.into_iter().filter(|merge_base| !needed.contains(merge_base)).collect()
    }
}
