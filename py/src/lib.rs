//! The module `sandfs._native`. One class has every workspace method. Its two subclasses differ
//! only in whether a call returns its result or a coroutine.

mod arguments;
mod awaiting;
mod call;
mod command;
mod errors;
mod exit;
mod feed;
mod handle;
mod process;
mod resource;
mod results;
mod supplier;
mod toolbox;

use pyo3::prelude::*;

/// The native part of sandfs. Import from `sandfs` instead.
#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        command::Command,
        feed::Feed,
        handle::{AsyncWorkspace, PatchReader, Workspace, parse_remote},
        process::{after_fork, before_exit},
        resource::Resource,
        toolbox::Toolbox,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
