//! Merges three lists of distinct keys: which items are the same, and in what order they go.

use std::hash::Hash;

use foldhash::{HashMap, HashMapExt, HashSet};

/// One item of a merged list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Item {
    /// Its position in the ancestor, on our side and on their side, where it has one.
    pub at: [Option<usize>; 3],
    /// A number that is the same for items which were added or deleted between the same neighbours.
    pub gap: usize,
}

impl Item {
    /// Returns whether a side has deleted it.
    pub fn is_deleted(&self) -> bool {
        self.at[0].is_some() && self.at.contains(&None)
    }

    pub fn is_deleted_by_both(&self) -> bool {
        matches!(self.at, [Some(_), None, None])
    }

    pub fn is_added_by_one(&self) -> bool {
        matches!(self.at, [None, Some(_), None] | [None, None, Some(_)])
    }
}

/// Returns a key for each hash that tells equal ones apart by their order.
pub(crate) fn numbered(hashes: &[u64]) -> Vec<(u64, u32)> {
    let mut counts = HashMap::<u64, u32>::with_capacity(hashes.len());
    let number = |&hash: &u64| {
        let count = counts.entry(hash).or_default();
        *count += 1;
        (hash, *count)
    };
    hashes.iter().map(number).collect()
}

/// Returns whether a side has deleted one of several equal items. It is then unknown which one.
pub(crate) fn deletes_duplicate(items: &[Item], base: &[(u64, u32)]) -> bool {
    items.iter().any(|item| item.is_deleted() && item.at[0].is_some_and(|at| base[at].1 > 1))
}

/// Returns whether a side added an item between two that the other side replaced. If those were
/// edited, its place is between their new versions, which cannot be told from other new items.
pub(crate) fn adds_among_replaced(items: &[Item]) -> bool {
    [(1, 2), (2, 1)].into_iter().any(|(side, other)| {
        let is_new = |item: &&Item| item.is_added_by_one() && item.at[other].is_some();
        let filled_gaps = HashSet::from_iter(items.iter().filter(is_new).map(|item| item.gap));
        let mut own = Vec::from_iter(items.iter().filter(|item| item.at[side].is_some()));
        own.sort_unstable_by_key(|item| item.at[side]);
        own.dedup_by(|item, previous| item.is_added_by_one() && previous.is_added_by_one());
        own.windows(3).any(|it| {
            let is_between_deleted = it[0].is_deleted() && it[2].is_deleted();
            is_between_deleted && it[1].is_added_by_one() && filled_gaps.contains(&it[1].gap)
        })
    })
}

/// Returns all items of the ancestor, our side and their side: first those that stay, in their new
/// order, and then the deleted ones. Returns `None` if the sides reordered the items differently.
pub(crate) fn merge_order<K: Hash + Eq>(lists: [&[K]; 3]) -> Option<Vec<Item>> {
    let mut items = Vec::<Item>::with_capacity(lists[0].len());
    let mut known = HashMap::<&K, usize>::with_capacity(lists[0].len());
    // Each list, as positions in `items`.
    let orders = [0, 1, 2].map(|side| {
        // Most items follow the one that they follow in the ancestor, which spares the lookup.
        let mut expected = 0;
        let item = |(position, key)| {
            let is_expected = side > 0 && lists[0].get(expected) == Some(key);
            let item =
                if is_expected { expected } else { *known.entry(key).or_insert(items.len()) };
            expected = item + 1;
            if item == items.len() {
                items.push(Item { at: [None; 3], gap: 0 });
            }
            items[item].at[side] = Some(position);
            item
        };
        Vec::from_iter(lists[side].iter().enumerate().map(item))
    });
    drop(known);
    let is_shared = Vec::from_iter(items.iter().map(|item| !item.at.contains(&None)));
    let shared = orders
        .each_ref()
        .map(|order| Vec::from_iter(order.iter().copied().filter(|&it| is_shared[it])));
    let shared = super::changed_side(shared)?;
    let mut rank = vec![0; items.len()];
    for (position, &item) in shared.iter().enumerate() {
        rank[item] = position + 1;
    }

    // Each other item follows the shared item that is before it in its own list. Within such a gap,
    // an item that replaces an earlier one of the ancestor comes first.
    let mut added = Vec::new();
    for (side, order) in orders.iter().enumerate() {
        let last_shared = order.iter().rposition(|&item| is_shared[item]);
        let mut next_old = vec![lists[0].len(); order.len() + 1];
        for (position, &item) in order.iter().enumerate().rev() {
            next_old[position] = items[item].at[0].unwrap_or(next_old[position + 1]);
        }
        let mut gap = 0;
        let mut previous_old = 0;
        for (position, &item) in order.iter().enumerate() {
            let at = items[item].at;
            if is_shared[item] {
                gap = rank[item];
            } else if at.iter().position(Option::is_some) == Some(side) {
                let is_at_end = last_shared.is_none_or(|last| position > last);
                items[item].gap = if is_at_end { shared.len() } else { gap };
                if at[0].is_none() {
                    added.push((items[item].gap, previous_old + next_old[position], item));
                }
            }
            previous_old = at[0].map_or(previous_old, |old| old + 1);
        }
    }
    added.sort_unstable();

    let mut merged = Vec::with_capacity(items.len());
    let mut added = added.into_iter().peekable();
    for gap in 0..=shared.len() {
        while let Some((.., item)) = added.next_if(|it| it.0 == gap) {
            merged.push(items[item]);
        }
        merged.extend(shared.get(gap).map(|&item| items[item]));
    }
    merged.extend(items.iter().filter(|item| item.is_deleted()));
    Some(merged)
}

#[test]
fn items_keep_their_neighbours() {
    let merged = |lists: [&str; 3]| {
        let items = merge_order(lists.map(str::as_bytes))?;
        let letter = |item: &Item| (0..3).find_map(|side| lists[side].chars().nth(item.at[side]?));
        Some(String::from_iter(items.iter().filter(|it| !it.is_deleted()).filter_map(letter)))
    };
    for (lists, expected) in [
        (["abc", "xabc", "abcy"], "xabcy"),
        (["abc", "axbc", "aybc"], "axybc"),
        (["ab", "aB", "Ab"], "AB"),
        (["ab", "Ab", "nab"], "nAb"),
        (["abc", "cba", "abcz"], "cbaz"),
        (["abc", "ac", "abxc"], "axc"),
        (["a", "axy", "axz"], "axyz"),
    ] {
        assert_eq!(merged(lists).as_deref(), Some(expected), "{lists:?}");
    }
    assert_eq!(merged(["abc", "cba", "bac"]), None);
}
