//! Requests about the connection itself.

use sandfs_core::{Progress, Result};

use crate::{api::*, host::Session};

impl Handles<SetActor> for Session {
    async fn handle(&mut self, request: SetActor) -> Result<()> {
        self.actor = request.actor;
        Ok(())
    }
}

impl Handles<OfferCredentials> for Session {
    async fn handle(&mut self, request: OfferCredentials) -> Result<()> {
        self.host.sources.opener.offer_credentials(&request.environment);
        self.set_environment(request.environment);
        Ok(())
    }
}

impl Handles<ReadProgress> for Session {
    async fn handle(&mut self, request: ReadProgress) -> Result<Option<(u64, u64)>> {
        Ok(self.host.progress.lock().get(&request.meter).map(Progress::get))
    }
}
