//! Writing outside the store: `apply`, its undoing, `pull` and `materialize`; and `push`.

mod apply;
mod destination;
mod install;
mod journal;
mod locks;
mod names;
mod open_files;
mod progress;
mod pull;
mod push;
mod stage;
mod undo;
mod work;

pub(crate) use self::locks::DestinationLocks;
pub use self::{
    apply::{Applied, ApplyOptions},
    destination::{Destination, DirCapabilities, FinalAttrs, TempFile, WriteOp},
    open_files::IfOpen,
    progress::Progress,
    pull::{PullOptions, Strategy, Transferred},
};
