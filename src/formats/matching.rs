//! Finds which items of an old list are which items of a new one, in about linear time.

use std::collections::VecDeque;

use foldhash::{HashMap, HashMapExt};
use imara_diff::{Algorithm, Diff, InternedInput};

/// How far ahead [`Matching::pair_in_gaps`] looks for a partner.
const LOOKAHEAD: usize = 20;

/// An item's position in the old and in the new list, where it has one.
pub(crate) type Pair = (Option<usize>, Option<usize>);

/// The pairs that were found so far. Each step only adds pairs of items that had no partner.
pub(crate) struct Matching {
    pub new_of: Vec<Option<u32>>,
    pub old_of: Vec<Option<u32>>,
}

fn unmatched(partners: &[Option<u32>], range: std::ops::Range<usize>) -> Vec<usize> {
    range.filter(|&position| partners[position].is_none()).collect()
}

impl Matching {
    pub fn new(old_len: usize, new_len: usize) -> Self {
        Self { new_of: vec![None; old_len], old_of: vec![None; new_len] }
    }

    pub fn pair(&mut self, old: usize, new: usize) {
        self.new_of[old] = Some(new as u32);
        self.old_of[new] = Some(old as u32);
    }

    /// Pairs the items whose key no other unmatched item of either list has.
    pub fn pair_unique(&mut self, key_of: [&dyn Fn(usize) -> Option<u64>; 2]) {
        let mut holders = Vec::new();
        for (side, partners) in [&self.new_of, &self.old_of].into_iter().enumerate() {
            let unmatched = (0..partners.len()).filter(|&it| partners[it].is_none());
            holders
                .extend(unmatched.filter_map(|it| Some((key_of[side](it)?, side == 1, it as u32))));
        }
        holders.sort_unstable_by_key(|holder| holder.0);
        for group in holders.chunk_by(|a, b| a.0 == b.0) {
            if let [(_, false, old), (_, true, new)] | [(_, true, new), (_, false, old)] = *group {
                self.pair(old as usize, new as usize);
            }
        }
    }

    /// Pairs the items that have equal hashes. Those that occur several times are paired in place
    /// where they can be.
    pub fn pair_equal(&mut self, old: &[u64], new: &[u64]) {
        self.pair_unique([&|it| Some(old[it]), &|it| Some(new[it])]);
        for (olds, news) in self.gaps() {
            let mut input = InternedInput::default();
            input.update_before(olds.iter().map(|&it| old[it]));
            input.update_after(news.iter().map(|&it| new[it]));
            let diff = Diff::compute(Algorithm::Myers, &input);
            let kept_old = (0..).zip(&olds).filter(|(at, _)| !diff.is_removed(*at));
            let kept_new = (0..).zip(&news).filter(|(at, _)| !diff.is_added(*at));
            kept_old.zip(kept_new).for_each(|((_, &old), (_, &new))| self.pair(old, new));
        }
    }

    /// Pairs the remaining items that have equal hashes, in order, wherever they are.
    pub fn pair_moved(&mut self, old: &[u64], new: &[u64]) {
        let mut waiting = HashMap::<u64, VecDeque<usize>>::new();
        for position in unmatched(&self.new_of, 0..old.len()) {
            waiting.entry(old[position]).or_default().push_back(position);
        }
        for position in unmatched(&self.old_of, 0..new.len()) {
            if let Some(partner) = waiting.get_mut(&new[position]).and_then(VecDeque::pop_front) {
                self.pair(partner, position);
            }
        }
    }

    /// Between each two pairs, pairs the items that `is_alike` accepts, keeping their order.
    pub fn pair_in_gaps(&mut self, is_alike: impl Fn(usize, usize) -> bool) {
        for (olds, news) in self.gaps() {
            let mut rest = &news[..];
            for old in olds {
                if let Some(at) = rest.iter().take(LOOKAHEAD).position(|&new| is_alike(old, new)) {
                    self.pair(old, rest[at]);
                    rest = &rest[at + 1..];
                }
            }
        }
    }

    /// Returns the longest run of pairs that is in order in both lists. All other pairs have moved.
    fn anchors(&self) -> Vec<(usize, usize)> {
        let old_at = |new: usize| self.old_of[new].unwrap_or(0) as usize;
        // For each length, the new position that ends the run of that length with the lowest end.
        let mut ends = Vec::<usize>::new();
        let mut previous = vec![u32::MAX; self.old_of.len()];
        for new in (0..self.old_of.len()).filter(|&it| self.old_of[it].is_some()) {
            let extends_all = ends.last().is_none_or(|&end| old_at(end) < old_at(new));
            let length = match extends_all {
                true => ends.len(),
                false => ends.partition_point(|&end| old_at(end) < old_at(new)),
            };
            if length > 0 {
                previous[new] = ends[length - 1] as u32;
            }
            match ends.get_mut(length) {
                Some(end) => *end = new,
                None => ends.push(new),
            }
        }
        let before = |&new: &usize| (previous[new] != u32::MAX).then(|| previous[new] as usize);
        let run = std::iter::successors(ends.last().copied(), before);
        let mut anchors = Vec::from_iter(run.map(|new| (old_at(new), new)));
        anchors.reverse();
        anchors
    }

    /// Returns the unmatched old and new items between each two anchors, where there are both.
    pub fn gaps(&self) -> Vec<(Vec<usize>, Vec<usize>)> {
        let end = (self.new_of.len(), self.old_of.len());
        let mut gaps = Vec::new();
        let mut start = (0, 0);
        for (old, new) in self.anchors().into_iter().chain([end]) {
            let olds = unmatched(&self.new_of, start.0..old);
            let news = unmatched(&self.old_of, start.1..new);
            if !olds.is_empty() && !news.is_empty() {
                gaps.push((olds, news));
            }
            start = (old + 1, new + 1);
        }
        gaps
    }

    /// Returns every item once, in the new order, with the deleted ones where they were. Each comes
    /// with whether it has moved.
    pub fn in_order(&self) -> Vec<(Pair, bool)> {
        let end = (self.new_of.len(), self.old_of.len());
        let mut all = Vec::with_capacity(end.1);
        let mut start = (0, 0);
        for (old, new) in self.anchors().into_iter().chain([end]) {
            let deleted = (start.0..old).filter(|&it| self.new_of[it].is_none());
            all.extend(deleted.map(|it| ((Some(it), None), false)));
            all.extend((start.1..new).map(|it| {
                let partner = self.old_of[it].map(|old| old as usize);
                ((partner, Some(it)), partner.is_some())
            }));
            if (old, new) != end {
                all.push(((Some(old), Some(new)), false));
            }
            start = (old + 1, new + 1);
        }
        all
    }
}
