//! The engine's half of remotes: it describes a state for publishing, shows a published workspace,
//! and moves a fork of one to a later commit. The format of a remote is not its concern.

mod export;
mod files;
mod refresh;
mod view;
mod walk;

pub use self::{
    export::{Export, ExportTarget, ExportedBody, ExportedDir, ExportedNode, Original},
    files::{ExportedFile, FileState},
    refresh::MovedToCommit,
};
