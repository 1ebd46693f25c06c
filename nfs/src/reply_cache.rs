//! The duplicate request cache. It keeps the replies to calls that must not run twice, for a client
//! that retransmits one.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use siphasher::sip::SipHasher13;
use tokio::sync::OnceCell;

use crate::rpc::Call;

const CAPACITY: usize = 4096;
/// How long a reply is kept. This is longer than a client waits before it retransmits.
const LIFETIME: Duration = Duration::from_secs(600);

/// The encoded reply to one call. The first caller runs the call and fills the slot, and duplicates
/// wait for it.
pub(crate) type Slot = Arc<OnceCell<Vec<u8>>>;

/// The replies to recent non-idempotent calls, keyed by a hash of the call.
#[derive(Default)]
pub(crate) struct ReplyCache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    slots: HashMap<u64, Slot, foldhash::fast::RandomState>,
    order: VecDeque<(Instant, u64)>,
}

/// Returns a hash that is equal for a call and its retransmissions, even on a new connection or
/// after a restart.
pub(crate) fn stable_tag(call: &Call<'_>) -> u64 {
    hash_call(SipHasher13::new(), call, call.args.0)
}

/// Like [`stable_tag`], for a call with these decoded arguments. It is many times faster, and valid
/// only within this process.
pub(crate) fn fast_tag(call: &Call<'_>, args: impl Hash) -> u64 {
    hash_call(foldhash::quality::FixedState::default().build_hasher(), call, args)
}

/// Covers every byte of the arguments, so that one write is never taken for another.
fn hash_call(mut hasher: impl Hasher, call: &Call<'_>, args: impl Hash) -> u64 {
    (call.origin.address, call.xid, call.procedure, call.caller.uid, args).hash(&mut hasher);
    hasher.finish()
}

impl ReplyCache {
    /// Returns the slot for `tag`, adding an empty one if the call is new.
    pub fn slot(&self, tag: u64) -> Slot {
        let mut entries = self.0.lock();
        let Entries { slots, order } = &mut *entries;
        let now = Instant::now();
        // Evict at most two entries. A call that is still running goes back into the queue, so an
        // unbounded loop might never end.
        for _ in 0..2 {
            let is_full = order.len() >= CAPACITY;
            let Some((_, old)) = order.pop_front_if(|(made, _)| is_full || now - *made > LIFETIME)
            else {
                break;
            };
            if slots.get(&old).is_some_and(|slot| Arc::strong_count(slot) > 1) {
                order.push_back((now, old));
            } else {
                slots.remove(&old);
            }
        }
        let new = || {
            order.push_back((now, tag));
            Slot::default()
        };
        slots.entry(tag).or_insert_with(new).clone()
    }
}

#[test]
fn keeps_a_running_call_and_stays_bounded() {
    let reply_cache = ReplyCache::default();
    let running = reply_cache.slot(0);
    (1..5 * CAPACITY as u64).for_each(|tag| drop(reply_cache.slot(tag)));
    assert!(Arc::ptr_eq(&running, &reply_cache.slot(0)));
    assert!(reply_cache.0.lock().slots.len() <= CAPACITY + 1);
}
