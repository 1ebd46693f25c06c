//! Remotes: bucket prefixes and folders in which workspaces are published.
//!
//! `docs/remote-format.md` describes the objects of a remote, and the rules that make writing and
//! collecting them safe without a server.

mod folder;
mod format;
mod gc;
mod header;
mod history;
pub(crate) mod objects;
pub(crate) mod outside;
mod packs;
mod publish;
mod reader;
mod reference;
mod refs;
mod registration;
mod source;

use std::{fmt, io, sync::Arc};

use sandfs_core::{Error, ErrorKind, Remedy, Result};

pub use self::{
    gc::{RemoteCollected, collect_remote},
    outside::TRUSTED_SOURCES,
    publish::{PublishOptions, Published, publish},
    reference::RemoteRef,
    refs::{ListedRef, delete_ref, list_refs},
    source::RemoteSource,
};
use self::{header::Header, objects::Place};
pub(crate) use self::{reader::RemoteCaches, registration::REGISTRATION};
use crate::{Environment, Opener};

/// How many small requests are under way at once.
const AT_ONCE: usize = 16;

/// One remote, for reading its objects.
struct Remote {
    place: Place,
    /// The random number that the remote got when it was made.
    id: u64,
    opener: Opener,
    prefetch: packs::PrefetchPlan,
}

impl Remote {
    fn new(place: Place, id: u64, opener: &Opener) -> Arc<Self> {
        Arc::new(Self { place, id, opener: opener.clone(), prefetch: Default::default() })
    }

    /// Opens a remote that must exist, with one request.
    async fn open(
        place: &str,
        environment: &Environment,
        opener: &Opener,
    ) -> Result<(Arc<Self>, Header)> {
        let place = Place::open(place, environment, opener).await?;
        let header = Header::read(&place).await?.ok_or_else(|| {
            let message = format!("nothing has been published to {place}; check the place");
            Error::new(ErrorKind::NotFound, message)
        })?;
        Ok((Self::new(place, header.id(), opener), header))
    }

    /// Makes the error for an object that is missing or not what its hash says.
    fn damaged(&self, what: impl fmt::Display) -> Error {
        self.place.damaged(what).with_remedy(Remedy::Resend)
    }
}

/// A remote's error, on its way through the [`Source`](sandfs_core::Source) trait.
#[derive(Debug)]
struct RemoteFailure(Error);

impl fmt::Display for RemoteFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for RemoteFailure {}

/// Wraps an error for the `Source` trait. Its kind is dropped, because a workspace would take
/// `NotFound` to mean that a path is gone.
fn to_io(error: Error) -> io::Error {
    io::Error::other(RemoteFailure(error))
}

/// Returns whether an operation failed because a remote could not be read.
pub fn is_remote_failure(error: &Error) -> bool {
    error.io_cause().and_then(io::Error::get_ref).is_some_and(|it| it.is::<RemoteFailure>())
}
