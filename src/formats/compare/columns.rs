//! Finds which columns of an old table are which columns of a new one.

use foldhash::{HashMap, HashMapExt, HashSet};

use crate::{
    matching::Matching,
    table::{Table, hash_of},
};

/// Returns a key for each column from its name. Columns of one name are told apart by their order.
pub(crate) fn name_keys(table: &Table) -> Vec<u64> {
    let mut counts = HashMap::<&str, u32>::new();
    let key = |column| {
        let name = table.name(column);
        let count = counts.entry(name).or_default();
        *count += 1;
        hash_of((name, *count))
    };
    (0..table.width()).map(key).collect()
}

fn by_position(old: &Table, new: &Table) -> Matching {
    let mut matching = Matching::new(old.width() as usize, new.width() as usize);
    (0..old.width().min(new.width()) as usize).for_each(|it| matching.pair(it, it));
    matching
}

/// Returns the columns that both tables have, by their positions in the old and in the new one.
pub(crate) fn shared(matching: &Matching) -> [Vec<u32>; 2] {
    let pairs = (0..).zip(&matching.new_of).filter_map(|(old, new)| Some((old, (*new)?)));
    let (old, new): (Vec<u32>, Vec<u32>) = pairs.unzip();
    [old, new]
}

/// Counts the new rows that equal an old one in the columns that `matching` pairs.
fn count_equal_rows(old: &Table, new: &Table, matching: &Matching) -> usize {
    let [old_columns, new_columns] = shared(matching);
    let known = HashSet::from_iter(old.hash_rows(&old_columns));
    new.hash_rows(&new_columns).iter().filter(|hash| known.contains(hash)).count()
}

/// Matches columns by their names. A column with a new name in the place of one whose name has gone
/// counts as renamed.
pub(crate) fn match_columns(old: &Table, new: &Table) -> Matching {
    let positional = by_position(old, new);
    if old.names.is_empty() || new.names.is_empty() {
        return positional;
    }
    let [old_keys, new_keys] = [old, new].map(name_keys);
    let mut named = Matching::new(old_keys.len(), new_keys.len());
    named.pair_unique([&|it| Some(old_keys[it]), &|it| Some(new_keys[it])]);
    for (olds, news) in named.gaps().into_iter().filter(|(olds, news)| olds.len() == news.len()) {
        olds.into_iter().zip(news).for_each(|(old, new)| named.pair(old, new));
    }
    // What looks like a header may be a row of data, or only its names may have been swapped.
    if named.new_of != positional.new_of
        && count_equal_rows(old, new, &positional) > count_equal_rows(old, new, &named)
    {
        return positional;
    }
    named
}
