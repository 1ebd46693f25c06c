//! Maps the core's errors to NFS status codes.

use nfsserve::nfs::nfsstat3::{self, *};
use sandfs_core::{Error, ErrorKind};

use super::Procedure;
use crate::{
    rpc::Rejection,
    xdr::{GarbageArgs, Reply},
};

/// Why a procedure failed.
pub(super) enum Failure {
    /// The arguments could not be decoded.
    GarbageArgs,
    Status(nfsstat3),
}

pub(super) type Outcome = Result<(), Failure>;

impl From<GarbageArgs> for Failure {
    fn from(_: GarbageArgs) -> Self {
        Self::GarbageArgs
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
                // The status carries no detail, so the cause goes to the log.
                tracing::warn!("replied with an I/O error: {error}");
                NFS3ERR_IO
            }
        })
    }
}

/// Appends a failure to a reply that has only its RPC header so far.
pub(super) fn fail(
    mut reply: Reply,
    procedure: Procedure,
    failure: Failure,
) -> Result<Reply, Rejection> {
    let Failure::Status(status) = failure else { return Err(Rejection::Arguments) };
    tracing::trace!(?procedure, ?status);
    reply.put(&status);
    for _ in 0..procedure.attributes_on_failure() {
        let _ = reply.bool(false);
    }
    Ok(reply)
}
