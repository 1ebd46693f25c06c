//! The procedures that change one node.

use nfsserve::nfs::{nfsstat3::NFS3ERR_INVAL, nfstime3};
use sandfs_core::{PreparedWrite, SetAttr, Timestamp};

use super::{
    Failure, Outcome, Request,
    permissions::{WRITE, require},
};
use crate::{
    MAX_IO, REVALIDATE_MODE,
    xdr::{GarbageArgs, Reader},
};

const UNSTABLE: u32 = 0;
const FILE_SYNC: u32 = 2;

/// The arguments of WRITE after its file handle.
#[derive(Hash)]
pub(super) struct WriteArgs<'a> {
    offset: u64,
    count: u32,
    how: u32,
    len: usize,
    data: PreparedWrite<'a>,
}

impl<'a> WriteArgs<'a> {
    pub fn decode(mut args: Reader<'a>) -> Result<Self, GarbageArgs> {
        let (offset, count, how) = (args.u64()?, args.u32()?, args.u32()?);
        let bytes = args.opaque(MAX_IO as usize)?;
        Ok(Self { offset, count, how, len: bytes.len(), data: PreparedWrite::new(bytes) })
    }
}

impl Request<'_> {
    pub async fn set_attr(&mut self) -> Outcome {
        let args = &mut self.call.args;
        let requested = args.requested_attrs()?;
        let expected: Option<nfstime3> = if args.u32()? == 0 { None } else { Some(args.fixed()?) };
        let attr = self.nodes.attr(self.ino)?;
        if self.nodes.was_done() {
            self.reply.put(&self.encoder.unchanged(&attr));
            return Ok(());
        }
        let guard = |ctime: Timestamp| {
            let parts = |time: nfstime3| (time.seconds, time.nseconds);
            expected.is_none_or(|expected| parts(expected) == parts(self.encoder.ctime(ctime)))
        };
        let set = self.check_set_attr(&attr, &requested)?;
        if cfg!(target_os = "macos")
            && set == (SetAttr { mode: Some(REVALIDATE_MODE), ..SetAttr::default() })
        {
            self.reply.put(&self.encoder.unchanged(&attr));
            return Ok(());
        }
        let change = self.nodes.set_attr(self.ino, set, Some(&guard)).await?;
        self.reply.put(&self.encoder.wcc(&change));
        Ok(())
    }

    /// Carries out WRITE, and returns whether the reply declares the data stable.
    pub async fn write(&mut self, args: &WriteArgs<'_>) -> Result<bool, Failure> {
        let &WriteArgs { offset, count, how, len, ref data } = args;
        require(count as usize == len && how <= FILE_SYNC, NFS3ERR_INVAL)?;
        let attr = self.nodes.attr(self.ino)?;
        self.check_content_access(&attr, WRITE)?;
        if let mode @ Some(_) = self.mode_for_writing(&attr) {
            self.nodes.set_attr(self.ino, SetAttr { mode, ..SetAttr::default() }, None).await?;
        }
        let change = self.nodes.write_prepared(self.ino, offset, data).await?;
        // Without `sync` a COMMIT would add nothing, so the client is spared it.
        let is_stable = how != UNSTABLE || !self.options.sync;
        self.reply.put(&self.encoder.wcc(&change)).u32(count);
        self.reply.u32(if is_stable { FILE_SYNC } else { UNSTABLE });
        self.reply.u64(self.call.server.write_verifier);
        Ok(is_stable)
    }

    pub fn commit(&mut self) -> Outcome {
        let _offset = self.call.args.u64()?;
        let _count = self.call.args.u32()?;
        let attr = self.nodes.attr(self.ino)?;
        self.reply.put(&self.encoder.unchanged(&attr)).u64(self.call.server.write_verifier);
        Ok(())
    }
}
