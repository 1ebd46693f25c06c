//! Uses every public item of the last release at its released path. The test is that this compiles.
//!
//! `record.py` writes the modules from the release's rustdoc output.
#![cfg(target_os = "linux")]
#![allow(deprecated)]
#![allow(clippy::all, nonstandard_style, unused, reason = "the code is generated, and never run")]

use std::marker::PhantomData;

#[rustfmt::skip]
#[path = "release"]
mod release {
    mod sandfs;
    mod sandfs_core;
    mod sandfs_mcp;
    mod sandfs_nfs;
    mod sandfs_sources;
}

/// The type of a field. Unlike a `let` with a type, comparing these allows no coercion.
struct TypeOf<T>(PhantomData<T>);

trait Same<T> {}

impl<T> Same<T> for T {}

impl<T> TypeOf<T> {
    /// Compiles only if `Released` is `T`.
    fn is<Released: Same<T>>(self) {}
}

fn type_of<T>(_: &T) -> TypeOf<T> {
    TypeOf(PhantomData)
}

/// Compiles only if the future can move between threads.
fn sendable<F: Future + Send>(future: F) -> F {
    future
}
