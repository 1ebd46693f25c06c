//! The table of shares, and the methods by which the embedding program manages it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::{Mutex, RwLock};
use sandfs_core::{Error, ErrorKind, Owner, Result, Timestamp, Workspace};

use crate::{
    ShareOptions, ShareRecord, handle::Route, reply_cache::ReplyCache, rpc::Caller, share::Share,
};

/// The id of the share `/`, which no workspace has.
pub const OVERVIEW: u64 = 0;

/// What a [`Server`] needs from the embedding program. A share has the id of its workspace.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Loads a workspace for the first call that needs it.
    async fn open(&self, id: u64) -> Result<Workspace>;

    /// Saves a share's record for [`Server::restore`]. The server calls this before any client can
    /// rely on the record.
    fn save(&self, id: u64, record: &ShareRecord) -> Result<()>;

    /// Returns the mount point of a workspace that has a mount of its own. The share `/` then shows
    /// a symlink to it, because locks and caches do not span mounts. This must not block.
    fn mounted_at(&self, _name: &str) -> Option<Vec<u8>> {
        None
    }

    /// Returns the content of a file that `nocto` mounts find under `name` in each git directory,
    /// though no listing shows it.
    #[doc(hidden)]
    fn git_dir_file(&self, _name: &[u8]) -> Option<Vec<u8>> {
        None
    }
}

/// Serves workspaces over NFSv3.
pub struct Server {
    /// The owner of every node that has no owner of its own.
    pub(crate) owner: Owner,
    pub(crate) backend: Arc<dyn Backend>,
    /// The share `/`.
    pub(crate) overview: Arc<Share>,
    /// When the entries of `/` last changed.
    pub(crate) overview_time: Mutex<Timestamp>,
    shares: RwLock<Shares>,
    pub(crate) reply_cache: ReplyCache,
    /// Differs after each restart, which tells clients that uncommitted writes may be lost.
    pub(crate) write_verifier: u64,
    /// A number other than 0 that differs after each restart.
    pub(crate) run: u16,
    pub(crate) started: Timestamp,
}

#[derive(Default)]
struct Shares {
    by_id: BTreeMap<u64, Arc<Share>>,
    by_name: HashMap<String, Arc<Share>>,
}

impl Server {
    /// Creates a server that runs as `owner`, with `overview` as the record of the share `/`.
    pub fn new(owner: Owner, overview: ShareRecord, backend: Arc<dyn Backend>) -> Arc<Self> {
        let now = Timestamp::now();
        let write_verifier = getrandom::u64().unwrap_or(now.0 as u64);
        Arc::new(Self {
            owner,
            backend,
            overview: Arc::new(Share::new(OVERVIEW, "", overview)),
            overview_time: Mutex::new(now),
            shares: RwLock::default(),
            reply_cache: ReplyCache::default(),
            write_verifier,
            run: (write_verifier as u16).max(1),
            started: now,
        })
    }

    /// Exports a workspace again from its saved record, so that its old handles stay valid.
    pub fn restore(&self, id: u64, name: &str, record: ShareRecord) {
        let share = Arc::new(Share::new(id, name, record));
        let mut shares = self.shares.write();
        if let Some(replaced) = shares.by_id.insert(id, share.clone()) {
            shares.by_name.remove(&replaced.name);
        }
        shares.by_name.insert(name.into(), share);
        self.overview_changed();
    }

    /// Moves a workspace's share, if it has one, to the path `/NAME`. Its handles stay valid. The
    /// caller must not export or unexport the workspace at the same time.
    pub fn rename(&self, id: u64, name: &str) {
        if let Some(share) = self.share(id).filter(|share| id != OVERVIEW && share.name != name) {
            // The lock keeps a ticket from being spent in the record that is being replaced.
            let record = share.record.write();
            self.restore(id, name, record.clone());
        }
    }

    /// Exports a workspace as `/NAME`. An existing share keeps its handles and takes the new
    /// `options`. The caller must not export and unexport one workspace at the same time.
    pub fn export(&self, id: u64, name: &str, options: ShareOptions) -> Result<()> {
        match self.options(id) {
            Some(present) if present == options => {}
            Some(_) => {
                self.update_record(id, |record| {
                    Ok(std::mem::replace(&mut record.options, options))
                })?;
                self.overview_changed();
            }
            None => {
                let record = ShareRecord::new(options)?;
                self.backend.save(id, &record)?;
                self.restore(id, name, record);
            }
        }
        Ok(())
    }

    /// Ends a share and makes its handles stale. The caller drops the saved record afterwards.
    pub fn unexport(&self, id: u64) {
        let mut shares = self.shares.write();
        if let Some(share) = shares.by_id.remove(&id) {
            shares.by_name.remove(&share.name);
            self.overview_changed();
            drop(shares);
            // Waits for a record that is being saved.
            drop(share.record.write());
        }
    }

    /// Returns the options of a share, or `None` if there is no such share.
    pub fn options(&self, id: u64) -> Option<ShareOptions> {
        self.share(id).map(|share| share.options())
    }

    /// Returns a new ticket, with which a client can mount the share once, as `/NAME~TICKET`.
    pub fn issue_ticket(&self, id: u64) -> Result<String> {
        self.update_record(id, |record| record.issue(Timestamp::now()))
    }

    /// Invalidates a ticket and every handle obtained with it. Returns whether it had been spent.
    pub fn revoke_ticket(&self, id: u64, ticket: &str) -> Result<bool> {
        self.update_record(id, |record| Ok(record.revoke(ticket)))
    }

    /// Advances the timestamps of `/`. Call it when the result of [`Backend::mounted_at`] changes.
    pub fn overview_changed(&self) {
        let mut time = self.overview_time.lock();
        *time = Timestamp::now().max(Timestamp(time.0.saturating_add(1)));
    }

    /// Applies `change` to a copy of a share's record, and adopts the copy once it is saved.
    pub(crate) fn update_record<T>(
        &self,
        id: u64,
        change: impl FnOnce(&mut ShareRecord) -> Result<T>,
    ) -> Result<T> {
        let missing = || Error::new(ErrorKind::NotFound, "the workspace is not exported");
        let share = self.share(id).ok_or_else(missing)?;
        let mut record = share.record.write();
        // The share may have been unexported or replaced while this thread waited for the lock.
        self.share(id).filter(|now| Arc::ptr_eq(now, &share)).ok_or_else(missing)?;
        let mut new = record.clone();
        let value = change(&mut new)?;
        self.backend.save(id, &new)?;
        *record = new;
        Ok(value)
    }

    pub(crate) fn share(&self, id: u64) -> Option<Arc<Share>> {
        match id {
            OVERVIEW => Some(self.overview.clone()),
            _ => self.shares.read().by_id.get(&id).cloned(),
        }
    }

    pub(crate) fn share_named(&self, name: &[u8]) -> Option<Arc<Share>> {
        self.shares.read().by_name.get(str::from_utf8(name).ok()?).cloned()
    }

    /// Returns the shares that need no ticket, in the order of their ids, starting at `first`.
    pub(crate) fn ticketless_shares(&self, first: u64) -> impl Iterator<Item = Arc<Share>> {
        let from = |id: u64| self.shares.read().by_id.range(id..).next().map(|(_, s)| s.clone());
        std::iter::successors(from(first), move |last| from(last.id + 1))
            .filter(|share| !share.options().ticket)
    }

    /// Returns a share's workspace, loading it on first use.
    pub(crate) async fn workspace(&self, share: &Share) -> Result<Workspace> {
        if let Some(workspace) = share.workspace.get() {
            return Ok(workspace.clone());
        }
        Box::pin(share.workspace.get_or_try_init(|| self.backend.open(share.id))).await.cloned()
    }

    /// Returns the options that apply on a route: the share's own, plus those of `/` if the client
    /// mounted that.
    pub(crate) fn effective_options(&self, share: &Share, route: Route) -> ShareOptions {
        let own = share.options();
        if route.by_overview { own.and(self.overview.options()) } else { own }
    }

    /// Returns whether a share with these options serves the caller.
    pub(crate) fn allows(&self, caller: &Caller, options: ShareOptions) -> bool {
        options.allow_other || caller.is_root() || caller.uid == self.owner.uid
    }
}
