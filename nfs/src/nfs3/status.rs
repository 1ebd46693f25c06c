//! From the core's errors to NFS's.

use nfsserve::nfs::nfsstat3::{self, *};
use sandfs_core::{Error, ErrorKind};

use super::Procedure;
use crate::{
    rpc::Refusal,
    wire::{Garbage, Reply},
};

pub(super) enum Failure {
    Garbage,
    Status(nfsstat3),
}

pub(super) type Outcome = Result<(), Failure>;

impl From<Garbage> for Failure {
    fn from(_: Garbage) -> Self {
        Self::Garbage
    }
}

impl From<nfsstat3> for Failure {
    fn from(status: nfsstat3) -> Self {
        Self::Status(status)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Status(match error.kind() {
            ErrorKind::NotFound => NFS3ERR_NOENT,
            ErrorKind::Exists => NFS3ERR_EXIST,
            ErrorKind::NotDir => NFS3ERR_NOTDIR,
            ErrorKind::IsDir => NFS3ERR_ISDIR,
            ErrorKind::NotEmpty => NFS3ERR_NOTEMPTY,
            ErrorKind::NameTooLong => NFS3ERR_NAMETOOLONG,
            ErrorKind::Invalid | ErrorKind::Loop => NFS3ERR_INVAL,
            ErrorKind::TooLarge => NFS3ERR_FBIG,
            ErrorKind::TooManyLinks => NFS3ERR_MLINK,
            ErrorKind::NotPermitted => NFS3ERR_PERM,
            ErrorKind::Denied | ErrorKind::Policy => NFS3ERR_ACCES,
            ErrorKind::Stale => NFS3ERR_STALE,
            ErrorKind::GuardFailed | ErrorKind::VersionMismatch { .. } => NFS3ERR_NOT_SYNC,
            ErrorKind::NoSpace => NFS3ERR_NOSPC,
            ErrorKind::SourceChanged
            | ErrorKind::Source
            | ErrorKind::TimedOut
            | ErrorKind::Damaged
            | ErrorKind::NewerFormat
            | ErrorKind::Busy
            | ErrorKind::Io => {
                // The status says no more than that something failed.
                tracing::warn!("answered with an I/O error: {error}");
                NFS3ERR_IO
            }
        })
    }
}

/// Completes a reply that has only its RPC head.
pub(super) fn fail(
    mut reply: Reply,
    procedure: Procedure,
    failure: Failure,
) -> Result<Reply, Refusal> {
    let Failure::Status(status) = failure else { return Err(Refusal::Arguments) };
    tracing::trace!(?procedure, ?status);
    reply.put(&status);
    (0..procedure.attributes_on_failure()).for_each(|_| _ = reply.bool(false));
    Ok(reply)
}
