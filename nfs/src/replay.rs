//! Replies to calls that must not run twice, kept for a client that sends one again.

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
/// Longer than a client waits before it sends a call again.
const LIFE: Duration = Duration::from_secs(600);

/// The head of a reply. Whoever finds it empty makes it, and all others wait for that.
pub(crate) type Slot = Arc<OnceCell<Vec<u8>>>;

#[derive(Default)]
pub(crate) struct Replays(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    slots: HashMap<u64, Slot, foldhash::fast::RandomState>,
    order: VecDeque<(Instant, u64)>,
}

/// The same for a call and its repeats, also on a new connection and after a restart.
pub(crate) fn tag(call: &Call<'_>) -> u64 {
    sum(SipHasher13::new(), call)
}

/// Like [`tag`], but many times faster, and only for this process.
pub(crate) fn passing_tag(call: &Call<'_>) -> u64 {
    sum(foldhash::quality::FixedState::default().build_hasher(), call)
}

/// Every byte counts, or a write could pass for another.
fn sum(mut hasher: impl Hasher, call: &Call<'_>) -> u64 {
    (call.origin.address, call.xid, call.procedure, call.caller.uid, call.args.0).hash(&mut hasher);
    hasher.finish()
}

impl Replays {
    pub fn slot(&self, tag: u64) -> Slot {
        let (Kept { slots, order }, now) = (&mut *self.0.lock(), Instant::now());
        // Two at most, so that calls that are still running cannot make this loop for ever.
        for _ in 0..2 {
            let is_full = order.len() >= CAPACITY;
            let Some((_, old)) = order.pop_front_if(|(made, _)| is_full || now - *made > LIFE)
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
    let replays = Replays::default();
    let running = replays.slot(0);
    (1..5 * CAPACITY as u64).for_each(|tag| drop(replays.slot(tag)));
    assert!(Arc::ptr_eq(&running, &replays.slot(0)));
    assert!(replays.0.lock().slots.len() <= CAPACITY + 1);
}
