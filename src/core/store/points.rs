//! Which of the states that were forked or merged a later merge can still start from.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use imbl::{OrdMap, OrdSet};

use crate::{
    storage::{ChainId, Span},
    tree::{Moment, State},
};

/// The lineage of every workspace.
#[derive(Default)]
pub(super) struct Lineages(HashMap<ChainId, OrdMap<ChainId, Moment>>);

impl Lineages {
    pub fn add(&mut self, id: ChainId, state: &State) {
        self.0.insert(id, state.tree.lineage.clone());
    }

    /// Those of `points` that no merge needs. A point of a deleted workspace serves only the
    /// others that descend from it, and not even them if they all share a later one.
    pub fn spare<'a>(
        &self,
        points: OrdSet<Span>,
        newer: impl Iterator<Item = &'a Arc<State>>,
    ) -> Vec<Span> {
        let mut kin = HashMap::<ChainId, BTreeSet<ChainId>>::new();
        for (&holder, lineage) in &self.0 {
            for &id in lineage.keys().chain([&holder]) {
                kin.entry(id).or_default().insert(holder);
            }
        }
        let mut numbers = HashMap::new();
        let mut number = |group| {
            let next = numbers.len();
            *numbers.entry(group).or_insert(next)
        };
        let groups: HashMap<_, _> =
            kin.iter().map(|(id, all)| (id, (number(all), all.len()))).collect();

        let mut needed: HashSet<Span> = newer
            .flat_map(|state| state.tree.lineage.values().filter_map(|point| point.at))
            .collect();
        for lineage in self.0.values() {
            let mut entries: Vec<_> = lineage.iter().collect();
            entries.sort_unstable_by_key(|(_, point)| std::cmp::Reverse(point.order));
            let mut served = HashSet::new();
            for (id, point) in entries {
                let (group, size) = groups.get(id).copied().unwrap_or_default();
                if (served.insert(group) && size > 1) || self.0.contains_key(id) {
                    needed.extend(point.at);
                }
            }
        }
        points.into_iter().filter(|point| !needed.contains(point)).collect()
    }
}
