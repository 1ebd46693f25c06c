//! The earlier paths and names of moved and renamed items, which released programs still use.
//!
//! Enums, traits and functions are re-exported, because a type alias cannot stand for them in every
//! use. The compiler gives no warning for those.

use std::time::Duration;

use sandfs_core::{Result, Workspace};
use sandfs_sources::Environment;

use crate::{
    api::Request,
    client::{Client, Connection, Pool},
    exec::SandboxHost,
    host::{Host, Session},
    mount::nfs::{Mount, MountTable},
};

/// Declares each `Old = path::New` as a deprecated type alias.
macro_rules! renamed {
    ($($old:ident = $new:path),* $(,)?) => {$(
        #[doc(hidden)]
        #[deprecated(note = "renamed; the definition of this alias has the present name")]
        pub type $old = $new;
    )*};
}

/// What `sandfs::daemon` had before its parts became modules of their own.
pub(crate) mod daemon {
    #[doc(hidden)]
    pub use crate::{
        Home,
        api::Greeting,
        client::{Client, Connection, Pool},
        host::Session,
        program, set_program,
    };

    renamed! { Local = crate::host::Host }

    #[doc(hidden)]
    #[deprecated(note = "moved to `sandfs::api`")]
    pub mod request {
        pub use crate::{api::*, client::split_destination};

        renamed! {
            Condition = Details,
            Examine = Inspect,
            Introduce = SetActor,
            Lend = OfferCredentials,
            Meter = ProgressId,
            Next = NextLogEntries,
            Offer = ExportOptions,
            ReadMeter = ReadProgress,
        }

        /// Returns a workspace's own name, from a name in a request.
        #[deprecated(note = "use `WorkspaceRef::parse` and `WorkspaceRef::name`")]
        pub fn plain_name(name: &str) -> &str {
            name.split(['#', '@']).next().unwrap_or(name)
        }
    }

    #[doc(hidden)]
    #[deprecated(note = "moved to `sandfs::mount::nfs` and `sandfs::client`")]
    pub mod mounts {
        pub use crate::{
            client::{detach_all, detach_workspace},
            mount::nfs::{Located, Mount, MountPoint, MountTable, System, locations as places},
        };

        renamed! {
            Lease = crate::client::ScopedMount,
            Place = crate::mount::nfs::MountLocation,
        }
    }

    #[doc(hidden)]
    #[deprecated(note = "moved to `sandfs::exec` and `sandfs::api`")]
    pub mod run {
        pub use crate::{
            api::{Termination as Ending, Via},
            exec::{Job, Outcome, SandboxHost as Venue, Streams, execute},
        };

        renamed! {
            Bounds = crate::api::Isolation,
            Stage = crate::api::ReadySandbox,
            Terms = crate::api::SandboxOptions,
            Unfit = crate::api::Unsupported,
        }
    }
}

impl Client {
    /// The earlier name of [`Self::GREETING_TIMEOUT`].
    #[deprecated(note = "renamed to `GREETING_TIMEOUT`")]
    pub const PATIENCE: Duration = Self::GREETING_TIMEOUT;

    /// The earlier name of [`Self::request`].
    #[deprecated(note = "renamed to `request`")]
    pub fn ask<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        self.request(request)
    }
}

impl Connection {
    /// The earlier name of [`Self::request`].
    #[deprecated(note = "renamed to `request`")]
    pub async fn ask<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        self.request(request).await
    }
}

impl Pool {
    /// The earlier name of [`Self::request`].
    #[deprecated(note = "renamed to `request`")]
    pub async fn ask<R: Request>(&self, request: R) -> Result<R::Reply> {
        self.request(request).await
    }

    /// The earlier name of [`Self::offer_credentials`].
    #[deprecated(note = "renamed to `offer_credentials`")]
    pub async fn lend(&self, environment: Environment) -> Result<()> {
        self.offer_credentials(environment).await
    }
}

impl Session {
    /// The earlier name of [`Self::register`].
    #[deprecated(note = "renamed to `register`")]
    pub fn lend(&mut self, name: &str, workspace: &Workspace) {
        self.register(name, workspace);
    }
}

impl Host {
    /// The earlier name of [`Self::reload_mounts`].
    #[deprecated(note = "renamed to `reload_mounts`")]
    pub fn look_at_mounts(&self) {
        self.reload_mounts();
    }

    /// The earlier name of [`Self::sandbox_host`].
    #[deprecated(note = "renamed to `sandbox_host`")]
    pub fn venue(&self, workspace: &Workspace) -> impl SandboxHost + Send + use<> {
        self.sandbox_host(workspace)
    }
}

impl MountTable {
    /// The earlier name of [`Self::distinct_mounts`].
    #[deprecated(note = "renamed to `distinct_mounts`")]
    pub fn windows(&self, name: &str) -> Vec<Mount> {
        self.distinct_mounts(name)
    }
}
