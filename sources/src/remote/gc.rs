//! Garbage collection of a remote, in two phases.
//!
//! A run first *condemns* what no ref needs, by listing it in the header. A publish builds on
//! nothing that is listed there, and checks that again just before it writes its ref. A run after
//! the grace period deletes what is still condemned and still not needed.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use sandfs_core::{Error, ErrorKind, Result, Timestamp, boxed};
use serde::{Deserialize, Serialize};

use super::{
    AT_ONCE, Remote,
    format::{COMMITS, Chunk, Extent, Hash, Id, PACKS, PackId, REFS},
    header::{Condemned, Header},
    objects::TEMPORARY,
    reader::Visitor,
};
use crate::{Environment, Opener};

/// The most objects that are condemned at one time. Every fork and publish reads their list.
const MAX_CONDEMNED: usize = 25_000;
/// How often a run starts again because the header has changed.
const ATTEMPTS: usize = 4;
/// A temporary object that is younger than this may still be in use, whatever the grace period is.
const MIN_TEMPORARY_AGE: Duration = Duration::from_secs(3600);

/// What one [collection](collect_remote) did. An object is a pack or a commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RemoteCollected {
    /// The objects that it deleted.
    pub deleted: u64,
    /// The objects that no name needs, and that a run after the grace period will delete.
    pub waiting: u64,
    /// The other objects.
    pub kept: u64,
    /// The damage that it found in earlier commits of the names.
    pub warnings: Vec<String>,
}

/// The commits and the packs that some commits need.
#[derive(Clone, Default)]
struct Marks {
    commits: HashSet<Hash>,
    packs: HashSet<PackId>,
    /// The directories and lists of extents that were read.
    entered: HashSet<Hash>,
    damage: Vec<String>,
}

struct Marker<'a> {
    marks: &'a Mutex<Marks>,
    is_strict: bool,
}

impl Visitor for Marker<'_> {
    fn enters(&mut self, digest: Hash) -> bool {
        self.marks.lock().entered.insert(digest)
    }

    fn chunk(&mut self, chunk: &Chunk, _: bool) {
        self.marks.lock().packs.insert(chunk.pack);
    }

    fn tolerates(&mut self, error: &Error) -> bool {
        let is_tolerated = !self.is_strict && error.kind() == ErrorKind::Damaged;
        if is_tolerated {
            self.marks.lock().damage.push(error.problem());
        }
        is_tolerated
    }
}

/// The objects of one directory, each with the time of its last write.
type Listed<const N: usize> = HashMap<Id<N>, Timestamp>;

fn nanos(time: Duration) -> i64 {
    i64::try_from(time.as_nanos()).unwrap_or(i64::MAX)
}

impl Remote {
    /// Marks a commit's trees, and returns its parents. `is_strict` is for the commit of a ref.
    async fn mark_commit(
        self: &Arc<Self>,
        hash: Hash,
        marks: &Mutex<Marks>,
        is_strict: bool,
    ) -> Result<Vec<Hash>> {
        if !marks.lock().commits.insert(hash) {
            return Ok(Vec::new());
        }
        let mut marker = Marker { marks, is_strict };
        let commit = match self.commit(hash).await {
            Ok(Some(commit)) => commit,
            Ok(None) if is_strict => return Err(self.missing_commit(hash)),
            Err(error) if !marker.tolerates(&error) => return Err(error),
            _ => return Ok(Vec::new()),
        };
        commit.details.iter().filter_map(Extent::chunk).for_each(|it| marker.chunk(it, true));
        self.walk(&commit.root.node, &mut marker).await?;
        self.walk(&commit.base.node, &mut marker).await?;
        Ok(commit.parents.iter().map(|parent| parent.hash).collect())
    }

    /// Marks commits with all their ancestors, as far as `listed` has them and they can be read.
    async fn mark_history(
        self: &Arc<Self>,
        mut level: Vec<Hash>,
        listed: &Listed<32>,
        marks: &Mutex<Marks>,
    ) -> Result<()> {
        while !level.is_empty() {
            level.retain(|hash| listed.contains_key(hash));
            let all =
                Vec::from_iter(level.into_iter().map(|it| self.mark_commit(it, marks, false)));
            level = stream::iter(all).buffer_unordered(AT_ONCE).try_concat().await?;
        }
        Ok(())
    }

    /// Marks the present commit of a ref, and returns its parents.
    async fn mark_ref(self: &Arc<Self>, name: String, marks: &Mutex<Marks>) -> Result<Vec<Hash>> {
        let mark = async {
            let Some(found) = self.read_ref(&name).await? else { return Ok(Vec::new()) };
            self.mark_commit(found.commit, marks, true).await
        };
        mark.await.map_err(|error| match error.kind() {
            ErrorKind::Damaged => {
                let problem = error.word_remedy(|_| "nothing was deleted".into());
                let advice =
                    format!("it is not known what {name} needs, so repair or delete that first");
                problem.with_advice(&advice)
            }
            _ => error,
        })
    }

    /// Lists a directory, and deletes its temporary objects that were written before `stale`.
    async fn list_objects<const N: usize>(&self, dir: &str, stale: i64) -> Result<Listed<N>> {
        let mut listed = Listed::new();
        for (name, time) in self.place.list(dir).await? {
            if name.starts_with(TEMPORARY) && time.0 < stale {
                self.place.delete(&format!("{dir}/{name}")).await?;
            }
            listed.extend(Id::from_hex(&name).map(|id| (id, time)));
        }
        Ok(listed)
    }

    async fn delete_all(&self, keys: Vec<String>) -> Result<()> {
        let all = Vec::from_iter(keys.iter().map(|key| self.place.delete(key)));
        stream::iter(all).buffer_unordered(AT_ONCE).try_collect().await
    }

    /// Runs both phases once. The result is `None` if the header changed meanwhile.
    async fn collect(self: &Arc<Self>, grace: Duration) -> Result<Option<RemoteCollected>> {
        let gone = || self.place.damaged("its object format has gone");
        let header = Header::read(&self.place).await?.ok_or_else(gone)?;
        let began = Timestamp::now().0;
        let due = began.saturating_sub(nanos(grace));
        let is_due = |batch: &&Condemned| batch.is_deleting || batch.since <= due;

        // The refs are read before the commits are listed, and a commit is written before its ref.
        let marks = Mutex::default();
        let all =
            Vec::from_iter(self.ref_names().await?.into_iter().map(|it| self.mark_ref(it, &marks)));
        let parents = stream::iter(all).buffer_unordered(AT_ONCE).try_concat().await?;
        let stale = due.min(began.saturating_sub(nanos(MIN_TEMPORARY_AGE)));
        let commits = self.list_objects::<32>(COMMITS, stale).await?;
        let packs = self.list_objects::<16>(PACKS, stale).await?;
        self.list_objects::<0>(REFS, stale).await?;
        self.mark_history(parents, &commits, &marks).await?;
        let warnings = std::mem::take(&mut marks.lock().damage);
        let young =
            commits.iter().filter(|(hash, time)| time.0 > due && !header.condemns_commit(hash));
        self.mark_history(young.map(|(hash, _)| *hash).collect(), &commits, &marks).await?;
        let needed = marks.lock().clone();

        // A commit that stays must stay whole, even if no ref needs it.
        let due_commits = header.condemned().iter().filter(is_due).flat_map(|it| &it.commits);
        let due_commits = HashSet::<_>::from_iter(due_commits);
        let staying = commits.keys().filter(|hash| !due_commits.contains(hash)).copied();
        self.mark_history(staying.collect(), &commits, &marks).await?;
        let held = marks.into_inner();

        let mut doomed =
            Condemned { since: began, is_deleting: true, commits: vec![], packs: vec![] };
        let mut waiting = Vec::new();
        for batch in header.condemned() {
            let mut rest = batch.clone();
            let is_ripe = is_due(&batch);
            rest.commits.retain(|hash| {
                let is_doomed = batch.is_deleting || (is_ripe && !held.commits.contains(hash));
                doomed.commits.extend((is_doomed && commits.contains_key(hash)).then_some(*hash));
                !is_doomed && !needed.commits.contains(hash)
            });
            rest.packs.retain(|pack| {
                let is_doomed = batch.is_deleting || (is_ripe && !held.packs.contains(pack));
                doomed.packs.extend((is_doomed && packs.contains_key(pack)).then_some(*pack));
                !is_doomed && !needed.packs.contains(pack)
            });
            waiting.push(rest);
        }

        let count = |batch: &Condemned| batch.commits.len() + batch.packs.len();
        let listed_count = waiting.iter().chain([&doomed]).map(count).sum::<usize>();
        let room = MAX_CONDEMNED.saturating_sub(listed_count);
        let spare =
            commits.keys().filter(|it| !needed.commits.contains(it) && !header.condemns_commit(it));
        let new_commits = Vec::from_iter(spare.take(room).copied());
        let spare = packs.iter().filter(|(pack, time)| {
            time.0 <= due && !needed.packs.contains(pack) && !header.condemns_pack(pack)
        });
        let new_packs = spare.map(|(pack, _)| *pack).take(room - new_commits.len()).collect();
        let since = Timestamp::now().0;
        waiting.push(Condemned {
            since,
            is_deleting: false,
            commits: new_commits,
            packs: new_packs,
        });

        let mut condemned = Vec::from_iter(waiting.iter().chain([&doomed]).cloned());
        condemned.retain(|batch| count(batch) > 0);
        if condemned != header.condemned() && !header.condemn(&self.place, condemned).await? {
            return Ok(None);
        }
        // The commits go first, so that a commit which exists is always whole.
        self.delete_all(doomed.commits.iter().map(Hash::key).collect()).await?;
        self.delete_all(doomed.packs.iter().map(PackId::key).collect()).await?;
        self.forget_deleted(&doomed).await?;

        let deleted = count(&doomed) as u64;
        let waiting = waiting.iter().map(count).sum::<usize>() as u64;
        let kept = ((commits.len() + packs.len()) as u64).saturating_sub(deleted + waiting);
        Ok(Some(RemoteCollected { deleted, waiting, kept, warnings }))
    }

    /// Takes objects that have been deleted off the header's list. If the header changes meanwhile,
    /// the next run does that.
    async fn forget_deleted(&self, deleted: &Condemned) -> Result<()> {
        if deleted.commits.is_empty() && deleted.packs.is_empty() {
            return Ok(());
        }
        let Some(header) = Header::read(&self.place).await? else { return Ok(()) };
        let rest = header.condemned().iter().filter(|batch| *batch != deleted).cloned().collect();
        header.condemn(&self.place, rest).await.map(drop)
    }
}

/// Deletes what no name in a [place](super::RemoteRef::parse_place) has needed for `grace`, as
/// found by an earlier call. Each name needs its commit and all earlier ones that it builds on.
///
/// It is safe beside publishers and other collections, if `grace` is longer than a request can
/// take. With a `grace` of zero one call deletes everything, and nobody else may be publishing.
#[boxed]
pub async fn collect_remote(
    place: &str,
    grace: Duration,
    environment: &Environment,
    opener: &Opener,
) -> Result<RemoteCollected> {
    let (remote, header) = Remote::open(place, environment, opener).await?;
    header.prepare_for_writes(&remote.place).await?;
    let mut deleted = 0;
    let mut failures = 0;
    while failures < ATTEMPTS {
        match remote.collect(grace).await? {
            None => failures += 1,
            Some(run) if grace.is_zero() && run.waiting > 0 && failures + 1 < ATTEMPTS => {
                deleted += run.deleted;
                failures += usize::from(run.deleted == 0);
            }
            Some(run) => return Ok(RemoteCollected { deleted: deleted + run.deleted, ..run }),
        }
    }
    let message = format!("another collection is running in {}; try again later", remote.place);
    Err(Error::new(ErrorKind::Busy, message))
}
