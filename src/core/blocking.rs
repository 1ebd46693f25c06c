//! Runs blocking work outside the async threads, and keeps async code cheap to compile.

use std::any::Any;

/// Makes an `async fn` return a boxed future, at the cost of one allocation for each call.
///
/// The body of a plain `async fn` is compiled again in every crate that awaits it, and the compiler
/// proves again at every caller that all it holds is `Send`. A boxed one is compiled once, in its own
/// crate and with that crate's optimisation. Use it for every large function that other crates await.
#[doc(hidden)]
pub use async_recursion::async_recursion as boxed;

use crate::{Error, ErrorKind, Result};

/// Proves once that a struct is `Send` and `Sync`, given the names of all of its fields.
///
/// Otherwise the compiler walks every type that the struct can reach, again for each trait method
/// whose future holds it. Use this for the few structs through which most other types are reached.
#[doc(hidden)]
#[macro_export]
macro_rules! __send_and_sync {
    ($name:ident { $($field:ident),* $(,)? }) => {
        #[allow(unsafe_code)]
        const _: () = {
            fn check<T: Send + Sync>(_: &T) {}
            // The pattern has no `..`, so this does not compile while a field is left out.
            let _ = |$name { $($field),* }: &$name| { $(check($field);)* };

            // SAFETY: Every field is `Send`, as checked above.
            unsafe impl Send for $name {}
            // SAFETY: Every field is `Sync`, as checked above.
            unsafe impl Sync for $name {}
        };
    };
}
#[doc(hidden)]
pub use __send_and_sync as send_and_sync;

type AnyValue = Box<dyn Any + Send>;

/// Runs work that waits for the disk on a thread that may block.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let value = run_erased(Box::new(|| work().map(|value| Box::new(value) as AnyValue))).await?;
    value.downcast().map(|value| *value).map_err(|_| ErrorKind::Io.into())
}

/// The types are erased because tokio compiles a whole task for each type of closure.
#[boxed]
async fn run_erased(work: Box<dyn FnOnce() -> Result<AnyValue> + Send>) -> Result<AnyValue> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|cause| Error::new(ErrorKind::Io, format!("a background task ended: {cause}")))?
}
