//! Write-back: `apply`, its undoing, `pull` and `materialize` write outside the store. `push`
//! copies the other way.
//!
//! A write-back plans a merge against the destination, turns the plan into tasks, writes new
//! content to temporary files, and then renames those into place.

mod apply;

mod batch;
mod install;
mod record;

mod names;
mod open_files;

mod pull;
mod push;
mod reviewed;
mod stage;
mod tasks;
mod undo;

pub use self::{
    apply::{Applied, ApplyChoice, ApplyOptions},
    open_files::IfOpen,
    pull::{PullOptions, Strategy, Transferred},
};
