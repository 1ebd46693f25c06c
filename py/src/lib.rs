//! The module `sandfs._native`. One class has every method, and its two subclasses differ only in
//! whether a call returns its result or something to await.

mod arguments;
mod awaiting;
mod call;
mod command;
mod errors;
mod exit;
mod handle;
mod held;
mod process;
mod results;
mod source;

use pyo3::prelude::*;

/// The native part of sandfs. Import from `sandfs` instead.
#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        command::Command,
        handle::{AsyncWorkspace, PatchReader, Workspace},
        held::{Feed, Held},
        process::{after_fork, before_exit},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
