//! Writing outside the store: `apply`, its undoing, `pull` and `materialize`; and `push`.

mod apply;

mod install;
mod journal;

mod names;
mod open_files;

mod pull;
mod push;
mod stage;
mod undo;
mod work;

pub use self::{
    apply::{Applied, ApplyOptions},
    open_files::IfOpen,
    pull::{PullOptions, Strategy, Transferred},
};
