//! The operations by node number, as a file server needs them. Permissions are the server's job.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{FollowedFile, Workspace};
use crate::{
    Attr, DataRanges, ErrorKind, Ino, Name, NewNode, Protection, Result, SetAttr, Timestamp,
    Transition,
    index::ReadPurpose,
    tree::{Client, Dentry, Mutation, PreparedWrite, State, TreeResult},
};

/// One name in a directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DirEntry {
    /// The name.
    pub name: Name,
    /// The value that resumes a listing after this entry. It never expires, and is always greater
    /// than 2.
    pub cookie: u64,
    /// The node that it names, as last seen.
    pub attr: Attr,
}

/// Part of a directory at one instant.
#[derive(Clone, Debug)]
pub struct DirPage {
    /// The directory itself.
    pub dir: Attr,
    /// Entries in the order of their cookies.
    pub entries: Vec<DirEntry>,
    /// Whether no entry follows.
    pub end: bool,
}

/// Why a client is given a node's attributes.
#[derive(Clone, Copy, PartialEq)]
pub enum AttrPurpose {
    /// They are part of a listing, for which only a source on the host is asked.
    Listing,
    /// The client has asked for them.
    Stat,
    /// A program is opening the node.
    Open,
}

/// A workspace, addressed by node number. A number that is gone gives [`ErrorKind::Stale`].
///
/// ```
/// use sandfs_core::{Ino, Name, NewNodeKind, Workspace};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> sandfs_core::Result<()> {
/// let workspace = Workspace::new();
/// let nodes = workspace.nodes();
/// let name = Name::new("log.txt")?;
/// let (file, _) = nodes.create(Ino::ROOT, &name, &NewNodeKind::File.into()).await?;
/// nodes.write(file.ino, 0, b"started").await?;
///
/// assert_eq!(nodes.lookup(Ino::ROOT, &name).await?, file.ino);
/// assert_eq!(workspace.read("log.txt").await?, "started");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy)]
pub struct Nodes<'a> {
    workspace: &'a Workspace,
    tag: Option<u64>,
    client: Client,
}

fn dentry(dir: Ino, name: &Name) -> Dentry {
    Dentry { dir, name: name.clone() }
}

impl<'a> Nodes<'a> {
    pub(super) fn new(workspace: &'a Workspace) -> Self {
        Self { workspace, tag: None, client: Client::Other }
    }

    /// Makes the operations those of an NFS client. `is_nocto` says that it is a mount which trusts
    /// its cache at `open`. Any other client's change reaches such mounts before it returns.
    #[doc(hidden)]
    pub fn for_nfs_client(self, is_nocto: bool) -> Self {
        Self { client: if is_nocto { Client::NoctoMount } else { Client::Nfs }, ..self }
    }

    /// Saves `tag` with each change, for [`Self::was_done`].
    pub fn tagged(self, tag: u64) -> Self {
        Self { tag: Some(tag), ..self }
    }

    /// Returns whether a change with this tag was among the last before the store was opened. A
    /// server that was killed can use this to recognise a request that it carried out but did not
    /// reply to.
    pub fn was_done(self) -> bool {
        self.tag.is_some_and(|tag| self.workspace.storage().was_done(tag))
    }

    async fn change<T>(
        self,
        mut operation: impl FnMut(&mut Mutation<'_>) -> TreeResult<T>,
    ) -> Result<T> {
        let keeps_ctime = self.client != Client::Other && self.workspace.kernel().is_some();
        let with_policies = |mutation: &mut Mutation<'_>| {
            self.workspace.enforce_policies(mutation);
            mutation.client = self.client;
            mutation.keeps_ctime = keeps_ctime;
            operation(mutation)
        };
        let (value, touched) = self.workspace.mutate(self.tag, with_policies).await?;
        self.tell_nocto_mounts(touched).await;
        Ok(value)
    }

    async fn tell_nocto_mounts(self, touched: Vec<Ino>) {
        if self.client == Client::Nfs && self.workspace.nocto_cache().is_some() {
            self.workspace.revalidate_nocto_mounts(touched).await;
        }
    }

    /// Returns the present state, unless a policy hides `ino` in it.
    fn showing(self, ino: Ino) -> Result<Arc<State>> {
        let state = self.workspace.state()?;
        self.workspace.visible(&state).check_shown(ino)?;
        Ok(state)
    }

    /// Returns how the policies protect a node, by the strictest of its names.
    pub fn protection(self, ino: Ino) -> Option<Protection> {
        let state = self.workspace.state().ok()?;
        self.workspace.visible(&state).rule_match(ino).map(|(rule_match, _)| rule_match.protection)
    }

    async fn change_dir(
        self,
        dir: Ino,
        operation: impl Fn(&mut Mutation<'_>) -> TreeResult<()>,
    ) -> Result<Transition> {
        Ok(self.change(|mutation| mutation.with_transition(dir, &operation)).await?.1)
    }

    /// Returns a node's attributes as last seen. It never waits.
    pub fn attr(self, ino: Ino) -> Result<Attr> {
        self.showing(ino)?.live().attr(ino)
    }

    /// Returns a node's attributes. For a file that follows a mutable source, the source is asked.
    pub async fn fresh_attr(self, ino: Ino) -> Result<Attr> {
        self.showing(ino)?.live().fresh_attr(ino).await
    }

    /// Like [`Self::fresh_attr`], for attributes that a `nocto` mount will cache. A file that
    /// follows its source is [watched](crate::KernelCache::watch) from then on.
    #[doc(hidden)]
    pub async fn watched_attr(self, ino: Ino, purpose: AttrPurpose) -> Result<Attr> {
        let state = self.showing(ino)?;
        let view = state.live();
        let found = view.followed(ino)?.filter(|found| found.is_following());
        let Some(found) = found else { return view.attr(ino) };
        let path = found.path();
        let mut file = FollowedFile {
            ino,
            address: view.index.source(&found)?.address(&path),
            depth: path.names().count() + 1,
            revision: found.status.revision,
            is_opened: purpose == AttrPurpose::Open,
        };
        if purpose == AttrPurpose::Listing && !file.address.starts_with(b"/") {
            return view.attr(ino);
        }
        let cache = self.workspace.0.kernel.read().clone();
        let Some(cache) = cache else { return view.fresh_attr(ino).await };
        // The watch comes first, so that no change after the question is missed.
        cache.watch(self.workspace, &file);
        let attr = view.fresh_attr(ino).await?;
        if attr.revision != file.revision {
            file.revision = attr.revision;
            cache.watch(self.workspace, &file);
        }
        Ok(attr)
    }

    /// Looks up `name` in `dir`. That also finds a [held](Self::hold) name.
    pub async fn lookup(self, dir: Ino, name: &Name) -> Result<Ino> {
        let state = self.workspace.state()?;
        if let Some(&ino) = state.tree.held.get(&dentry(dir, name)) {
            return Ok(ino);
        }
        let view = self.workspace.visible(&state);
        let found = view.with_listings(|| view.lookup(dir, name)).await?;
        let shown = found.filter(|link| !view.hides(&dentry(dir, name), link.is_dir));
        Ok(shown.ok_or(ErrorKind::NotFound)?.ino)
    }

    /// Returns the directory above `dir`. The root's is the root.
    pub fn parent(self, dir: Ino) -> Result<Ino> {
        self.workspace.state()?.live().parent(dir)
    }

    /// Lists the entries after `cookie`, or from the start with 0, for as long as `fits` accepts
    /// their names. Finding the start costs O(log n).
    pub async fn read_dir(
        self,
        dir: Ino,
        cookie: u64,
        mut fits: impl FnMut(&Name) -> bool,
    ) -> Result<DirPage> {
        let state = self.showing(dir)?;
        let view = self.workspace.visible(&state);
        let path = view.rules.hides_anything().then(|| view.path(dir)).flatten();
        let open = view.with_listings(|| view.dir(dir)).await?;
        let mut page = DirPage { dir: view.attr(dir)?, entries: Vec::new(), end: false };
        for (name, link) in open.after(cookie) {
            if path.as_ref().is_some_and(|path| view.rules.hides(&path.join(name), link.is_dir)) {
                continue;
            }
            if !fits(name) {
                return Ok(page);
            }
            let name = name.clone();
            let attr = view.attr(link.ino)?;
            page.entries.push(DirEntry { name, cookie: link.cookie, attr });
        }
        Ok(DirPage { end: true, ..page })
    }

    /// Reads up to `len` bytes from `offset`, with the attributes of the version that they belong
    /// to.
    pub async fn read(self, ino: Ino, offset: u64, len: u64) -> Result<(Bytes, Attr)> {
        let _guard = self.workspace.storage().epoch.enter();
        let state = self.showing(ino)?;
        self.workspace.note_read(ino, || state.live().path(ino));
        state.live().read(ino, offset, len, ReadPurpose::Use).await
    }

    /// Returns the ranges of a file that are not holes, with the attributes of the version that
    /// they belong to.
    #[doc(hidden)]
    pub async fn data_ranges(self, ino: Ino) -> Result<(DataRanges, Attr)> {
        let _guard = self.workspace.storage().epoch.enter();
        let state = self.showing(ino)?;
        let view = state.live();
        let Some(mut found) = view.followed(ino)? else {
            return Ok((view.content(ino)?.data_ranges(view.index).await?, view.attr(ino)?));
        };
        view.index.restat(&mut found).await?;
        let ranges = view.index.data_ranges(&found, found.meta().version, found.meta().size);
        Ok((ranges.await?, view.attr_at(ino, &found)?))
    }

    /// Returns a symlink's target.
    pub fn read_link(self, ino: Ino) -> Result<Arc<[u8]>> {
        self.showing(ino)?.live().target(ino)
    }

    /// Writes all of `bytes` at `offset`. The first write to a host file waits for its pin.
    pub async fn write(self, ino: Ino, offset: u64, bytes: &[u8]) -> Result<Transition> {
        self.write_prepared(ino, offset, &PreparedWrite::new(bytes)).await
    }

    /// Like [`Self::write`], for a caller that needs the checksums too.
    #[doc(hidden)]
    pub async fn write_prepared(
        self,
        ino: Ino,
        offset: u64,
        data: &PreparedWrite<'_>,
    ) -> Result<Transition> {
        if self.protection(ino) == Some(Protection::AppendOnly) {
            let guard = self.workspace.storage().epoch.enter();
            let change =
                Box::pin(self.workspace.write_append_only(ino, offset, data.bytes, &guard)).await?;
            drop(guard);
            self.tell_nocto_mounts(vec![ino]).await;
            return Ok(change);
        }
        Ok(self
            .change(|mutation| {
                mutation.with_transition(ino, |mutation| mutation.write_prepared(ino, offset, data))
            })
            .await?
            .1)
    }

    /// Sets attributes, unless `guard` is given and rejects the node's ctime.
    pub async fn set_attr(
        self,
        ino: Ino,
        set: SetAttr,
        guard: Option<&(dyn Fn(Timestamp) -> bool + Sync)>,
    ) -> Result<Transition> {
        let operation = |mutation: &mut Mutation<'_>| {
            let ctime = mutation.view().attr(ino)?.ctime;
            if guard.is_some_and(|accepts| !accepts(ctime)) {
                return Err(ErrorKind::GuardFailed.into());
            }
            mutation.with_transition(ino, |mutation| mutation.set_attr(ino, set))
        };
        Ok(self.change(operation).await?.1)
    }

    /// Makes a node, and returns it with the change to `dir`.
    pub async fn create(self, dir: Ino, name: &Name, new: &NewNode) -> Result<(Attr, Transition)> {
        self.change(|mutation| {
            mutation.with_transition(dir, |mutation| {
                let ino = mutation.create(&dentry(dir, name), new)?;
                Ok(mutation.view().attr(ino)?)
            })
        })
        .await
    }

    /// Gives a node one more name, and returns it with the change to `dir`.
    pub async fn link(self, ino: Ino, dir: Ino, name: &Name) -> Result<(Attr, Transition)> {
        self.change(|mutation| {
            mutation.with_transition(dir, |mutation| {
                mutation.link(ino, &dentry(dir, name))?;
                Ok(mutation.view().attr(ino)?)
            })
        })
        .await
    }

    /// Removes a name of any node but a directory.
    pub async fn unlink(self, dir: Ino, name: &Name) -> Result<Transition> {
        self.change_dir(dir, |mutation| mutation.remove(&dentry(dir, name), false)).await
    }

    /// Removes an empty directory. Held names do not count.
    pub async fn rmdir(self, dir: Ino, name: &Name) -> Result<Transition> {
        self.change_dir(dir, |mutation| mutation.remove(&dentry(dir, name), true)).await
    }

    /// Renames as POSIX does, in O(1) for a directory too. Returns the changes to both directories.
    pub async fn rename(self, from: (Ino, &Name), to: (Ino, &Name)) -> Result<[Transition; 2]> {
        let from = dentry(from.0, from.1);
        let to = dentry(to.0, to.1);
        let rename = |mutation: &mut Mutation<'_>| {
            mutation.with_transition(to.dir, |mutation| mutation.rename(&from, &to))
        };
        let (((), to_dir), from_dir) =
            self.change(|mutation| mutation.with_transition(from.dir, rename)).await?;
        Ok([from_dir, to_dir])
    }

    /// Removes a file's name, but keeps the file for a client that has it open. It can be looked
    /// up as `held`, and is in no listing, change or fork.
    pub async fn hold(self, dir: Ino, name: &Name, held: &Name) -> Result<Transition> {
        self.change_dir(dir, |mutation| mutation.hold(&dentry(dir, name), &dentry(dir, held))).await
    }

    /// Makes a read-only file with these bytes that has only a [held](Self::hold) name.
    #[doc(hidden)]
    pub async fn hold_new(self, dir: Ino, held: &Name, bytes: &[u8]) -> Result<Ino> {
        self.change(|mutation| Ok(mutation.hold_new(&dentry(dir, held), bytes)?)).await
    }

    /// Drops a held name, even of a directory that is gone. Returns whether there was one.
    pub async fn release(self, dir: Ino, held: &Name) -> Result<bool> {
        self.change(|mutation| Ok(mutation.release(&dentry(dir, held))?)).await
    }

    /// Drops all held names, once their client has gone.
    pub async fn release_all(self) -> Result<()> {
        self.workspace.forget_monitor_tokens();
        self.change(|mutation| Ok(mutation.release_all()?)).await
    }
}
