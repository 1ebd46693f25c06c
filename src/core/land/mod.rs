//! Writing outside the store: `apply`, its undoing, `pull` and `materialize`; and `push`.

mod apply;
mod destination;
mod install;
mod journal;
mod names;
mod progress;
mod pull;
mod push;
mod stage;
mod undo;
mod work;

pub use self::{
    apply::{Applied, ApplyOptions},
    destination::{Deed, Destination, Draft, Seal, Site},
    progress::Progress,
    pull::{PullOptions, Strategy, Transferred},
};
