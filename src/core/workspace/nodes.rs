//! The operations by node number, as a file server needs them. Permissions are the server's job.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Workspace;
use crate::{
    Attr, ErrorKind, Ino, Name, NewNode, Protection, Result, SetAttr, Timestamp, Transition,
    index::ReadPurpose,
    tree::{Dentry, Mutation, State, TreeResult},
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
}

fn dentry(dir: Ino, name: &Name) -> Dentry {
    Dentry { dir, name: name.clone() }
}

impl<'a> Nodes<'a> {
    pub(super) fn new(workspace: &'a Workspace) -> Self {
        Self { workspace, tag: None }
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
        let with_policies = |mutation: &mut Mutation<'_>| {
            self.workspace.enforce_policies(mutation);
            operation(mutation)
        };
        Ok(self.workspace.mutate(self.tag, with_policies).await?.0)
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

    /// Returns a symlink's target.
    pub fn read_link(self, ino: Ino) -> Result<Arc<[u8]>> {
        self.showing(ino)?.live().target(ino)
    }

    /// Writes all of `bytes` at `offset`. The first write to a host file waits for its pin.
    pub async fn write(self, ino: Ino, offset: u64, bytes: &[u8]) -> Result<Transition> {
        if self.protection(ino) == Some(Protection::AppendOnly) {
            let guard = self.workspace.storage().epoch.enter();
            return Box::pin(self.workspace.write_append_only(ino, offset, bytes, &guard)).await;
        }
        Ok(self
            .change(|mutation| {
                mutation.with_transition(ino, |mutation| mutation.write(ino, offset, bytes))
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

    /// Drops a held name, even of a directory that is gone. Returns whether there was one.
    pub async fn release(self, dir: Ino, held: &Name) -> Result<bool> {
        self.change(|mutation| Ok(mutation.release(&dentry(dir, held))?)).await
    }

    /// Drops all held names, once their client has gone.
    pub async fn release_all(self) -> Result<()> {
        self.change(|mutation| Ok(mutation.release_all()?)).await
    }
}
