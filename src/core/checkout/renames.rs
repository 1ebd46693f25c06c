//! Finds the renames among the paths that a checkout lost and gained.
//!
//! A merge recognises a rename by the node's number, so the new path is given the old one's.

use std::{
    collections::{HashMap, HashSet},
    hash::BuildHasher,
};

use foldhash::quality::FixedState;

use crate::{
    Kind, Name, WorkspacePath, file_format::has_byte_lines, index::Index, is_all_zero,
    merge::Incoming, storage::CHUNK, tree::Leaf,
};

/// Edited files are matched by their lines only up to this size, and this number of pairs.
const MAX_SIMILAR_SIZE: u64 = 256 << 10;
const MAX_SIMILAR_PAIRS: usize = 10_000;

/// A path that was lost or gained, with its position among the changes.
struct Candidate<'a> {
    position: usize,
    path: &'a WorkspacePath,
    leaf: &'a Leaf,
    size: u64,
}

/// The renames that were found so far.
#[derive(Default)]
struct Pairs {
    /// Maps the position of each new path among the changes to the position of its old path.
    origins: HashMap<usize, usize>,
    taken: HashSet<usize>,
}

impl Pairs {
    fn add(&mut self, from: usize, to: usize) -> bool {
        let is_free = !self.taken.contains(&from) && !self.taken.contains(&to);
        if is_free {
            self.taken.extend([from, to]);
            self.origins.insert(to, from);
        }
        is_free
    }

    fn drop_taken(&self, sides: [&mut Vec<Candidate<'_>>; 2]) {
        sides.into_iter().for_each(|side| side.retain(|it| !self.taken.contains(&it.position)));
    }
}

/// Hashes a file's bytes or a symlink's target. Returns `None` if the source no longer has them.
async fn fingerprint(index: &Index, candidate: &Candidate<'_>) -> Option<u64> {
    let hasher = FixedState::default();
    if let crate::tree::Body::Symlink(target) = &candidate.leaf.body {
        return Some(hasher.hash_one(target));
    }
    // Empty files say nothing about where they came from, unless they kept their name.
    let mut hash =
        if candidate.size == 0 { hasher.hash_one(candidate.path.name()) } else { candidate.size };
    let content = candidate.leaf.content(index).ok()?;
    // Zeros are left out, so that it makes no difference which of them are holes.
    let data = content.data_ranges(index).await.ok()?.aligned(CHUNK, candidate.size);
    for chunk in data.chunks(CHUNK) {
        let bytes = content.read(index, chunk.start, CHUNK).await.ok()?;
        if !is_all_zero(&bytes) {
            hash = hasher.hash_one((hash, chunk.start, bytes));
        }
    }
    Some(hash)
}

/// Pairs the files with equal content, first those that kept their name.
async fn pair_equal(index: &Index, [lost, gained]: [&[Candidate<'_>]; 2], pairs: &mut Pairs) {
    let sizes = [lost, gained].map(|side| HashSet::<u64>::from_iter(side.iter().map(|it| it.size)));
    let mut origins = HashMap::<(u64, Option<Name>), Vec<usize>>::new();
    for candidate in lost.iter().rev().filter(|it| sizes[1].contains(&it.size)) {
        let Some(hash) = fingerprint(index, candidate).await else { continue };
        for name in [candidate.path.name(), None] {
            origins.entry((hash, name)).or_default().push(candidate.position);
        }
    }
    let mut hashed = Vec::new();
    for candidate in gained.iter().filter(|it| sizes[0].contains(&it.size)) {
        hashed.extend(fingerprint(index, candidate).await.map(|hash| (hash, candidate)));
    }
    for needs_same_name in [true, false] {
        for (hash, candidate) in &hashed {
            let name = if needs_same_name { candidate.path.name() } else { None };
            let Some(equal) = origins.get_mut(&(*hash, name)) else { continue };
            while !pairs.taken.contains(&candidate.position)
                && let Some(from) = equal.pop()
            {
                pairs.add(from, candidate.position);
            }
        }
    }
}

/// The hashes of a small text file's lines that are not blank.
struct LineHashes {
    first: u64,
    all: HashSet<u64>,
}

async fn lines(index: &Index, candidate: &Candidate<'_>) -> Option<LineHashes> {
    let content = candidate.leaf.content(index).ok().filter(|it| it.size <= MAX_SIMILAR_SIZE)?;
    let bytes =
        content.read(index, 0, MAX_SIMILAR_SIZE).await.ok().filter(|it| has_byte_lines(it))?;
    let lines = bytes.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let mut hashes = lines.map(|line| FixedState::default().hash_one(line)).peekable();
    Some(LineHashes { first: *hashes.peek()?, all: hashes.collect() })
}

/// Pairs the files that have more than half of their lines in common, the most alike first. After
/// those come the files that were only appended to, and those that kept their name and most lines.
async fn pair_similar(index: &Index, [lost, gained]: [&[Candidate<'_>]; 2], pairs: &mut Pairs) {
    if !(1..=MAX_SIMILAR_PAIRS).contains(&lost.len().saturating_mul(gained.len())) {
        return;
    }
    let mut origins = Vec::new();
    let mut scored = Vec::new();
    for candidate in lost {
        origins.extend(lines(index, candidate).await.map(|lines| (candidate, lines)));
    }
    for candidate in gained {
        let Some(new) = lines(index, candidate).await else { continue };
        for (from, old) in &origins {
            let shared = old.all.intersection(&new.all).count();
            let percent = 100 * shared / old.all.len().max(new.all.len());
            let has_grown = shared == old.all.len() && old.first == new.first;
            let has_kept_name =
                from.path.name() == candidate.path.name() && 2 * shared > old.all.len();
            if percent > 50 || has_grown || has_kept_name {
                scored.push((percent, from.position, candidate.position));
            }
        }
    }
    scored.sort_unstable_by(|a, b| b.cmp(a));
    for (_, from, to) in scored {
        let _ = pairs.add(from, to);
    }
}

/// Gives each renamed node its old number, and returns the new paths of the files among them.
/// `known` are the renames that the host's inode numbers showed, from the old path to the new.
pub(super) async fn detect(
    index: &Index,
    incoming: &mut [Incoming],
    known: &[(WorkspacePath, WorkspacePath)],
) -> HashSet<WorkspacePath> {
    let mut lost = HashMap::new();
    let mut gained = HashMap::new();
    for (position, change) in incoming.iter().enumerate() {
        match (&change.before, &change.after) {
            (Some(leaf), None) => lost.insert(&change.path, (position, leaf)),
            (None, Some(leaf)) => gained.insert(&change.path, (position, leaf)),
            _ => None,
        };
    }
    if lost.is_empty() || gained.is_empty() {
        return HashSet::new();
    }
    let mut pairs = Pairs::default();
    let pair = |pairs: &mut Pairs, from: &WorkspacePath, to: &WorkspacePath| {
        let ends = lost.get(from).zip(gained.get(to));
        ends.is_some_and(|(old, new)| old.1.kind() == new.1.kind() && pairs.add(old.0, new.0))
    };
    for (from, to) in known.iter() {
        let _ = pair(&mut pairs, from, to);
    }

    let [mut old_files, mut new_files] = [&lost, &gained].map(|side| {
        let files = side.iter().filter(|it| matches!(it.1.1.kind(), Kind::File | Kind::Symlink));
        let mut files = Vec::from_iter(files.map(|(path, &(position, leaf))| {
            let size = leaf.content(index).map_or(0, |content| content.size);
            Candidate { position, path, leaf, size }
        }));
        files.sort_unstable_by_key(|it| it.position);
        files
    });
    pairs.drop_taken([&mut old_files, &mut new_files]);
    pair_equal(index, [&old_files, &new_files], &mut pairs).await;
    pairs.drop_taken([&mut old_files, &mut new_files]);
    if old_files.len().saturating_mul(new_files.len()) > MAX_SIMILAR_PAIRS {
        // Many new files, as from a package install, must not hide a move. So only new files with
        // an old name are tried.
        let names = HashSet::<_>::from_iter(old_files.iter().map(|it| it.path.name()));
        new_files.retain(|it| names.contains(&it.path.name()));
    }
    pair_similar(index, [&old_files, &new_files], &mut pairs).await;

    // A directory is taken to have moved to where its entries went, if those kept their names.
    let mut moves = Vec::from_iter(pairs.origins.iter().map(|(&to, &from)| (from, to)));
    moves.sort_unstable();
    for (from, to) in moves {
        for (from, to) in incoming[from].path.ancestors().zip(incoming[to].path.ancestors()) {
            let dirs = from.parent().zip(to.parent());
            if from.name() != to.name()
                || !dirs.is_some_and(|(from, to)| pair(&mut pairs, &from, &to))
            {
                break;
            }
        }
    }
    let mut files = HashSet::new();
    for (to, from) in pairs.origins {
        let ino = incoming[from].before.as_ref().map(|leaf| leaf.ino);
        let Incoming { path, after, .. } = &mut incoming[to];
        if let Some((leaf, ino)) = after.as_mut().zip(ino) {
            leaf.ino = ino;
            files.extend((leaf.kind() == Kind::File).then(|| path.clone()));
        }
    }
    files
}
