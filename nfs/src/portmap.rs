//! Version 2 of portmap (RFC 1833), for clients that cannot be told a port.

use crate::{
    mount, nfs3,
    rpc::{self, Call, Rejection},
    xdr::Reply,
};

const PROGRAM: u32 = 100_000;
const VERSION: u32 = 2;
const NULL: u32 = 0;
const GETPORT: u32 = 3;
const TCP: u32 = 6;

pub(crate) fn serve(
    mut call: Call<'_>,
    program: u32,
    version: u32,
    port: u16,
) -> Result<Reply, Rejection> {
    let mut reply = rpc::accepted(call.xid);
    match (program, version, call.procedure) {
        (PROGRAM, VERSION, NULL) => {}
        (PROGRAM, VERSION, GETPORT) => {
            // Every version gets the port. The client learns there which version is served.
            let [program, _version, protocol] = [(); 3].map(|()| call.args.u32());
            let is_served = matches!(program?, nfs3::PROGRAM | mount::PROGRAM) && protocol? == TCP;
            reply.u32(if is_served { port.into() } else { 0 });
        }
        (PROGRAM, VERSION, _) => return Err(Rejection::Procedure),
        (PROGRAM, ..) => return Err(Rejection::ProgramVersion(VERSION)),
        _ => return Err(Rejection::Program),
    }
    Ok(reply)
}
