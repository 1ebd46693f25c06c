//! Calls to a source, each under its time limit, and what the index learns from them.

use std::{io, sync::Arc, task::Poll};

use bytes::Bytes;

use super::{Cover, Facts, Found, Index, Listed, Listing, freeze::retain, known::Edit};
use crate::{
    Error, ErrorKind, Ino, Kind, Name, Result, Source, SourceMeta, Version, WorkspacePath,
};

/// Why a file is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// For a user, whose later write may rest on it.
    Use,
    /// To compare or to pin.
    Internal,
}

fn is_gone(cause: &io::Error) -> bool {
    use io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
    matches!(cause.kind(), NotFound | NotADirectory | IsADirectory)
}

pub(crate) async fn limited<T>(
    source: &dyn Source,
    call: impl Future<Output = io::Result<T>>,
) -> Result<T> {
    // Most calls are answered at once, and need no timer.
    let mut call = std::pin::pin!(call);
    let outcome = match std::future::poll_fn(|cx| Poll::Ready(call.as_mut().poll(cx))).await {
        Poll::Ready(outcome) => Ok(outcome),
        Poll::Pending => Box::pin(tokio::time::timeout(source.time_limit(), call)).await,
    };
    let Ok(outcome) = outcome else {
        let message = format!("{} gave no answer in {:?}", source.label(), source.time_limit());
        return Err(Error::new(ErrorKind::TimedOut, message));
    };
    outcome.map_err(|cause| {
        let kind = match cause.kind() {
            _ if is_gone(&cause) => ErrorKind::SourceChanged,
            io::ErrorKind::PermissionDenied => ErrorKind::Denied,
            io::ErrorKind::TimedOut => ErrorKind::TimedOut,
            _ => ErrorKind::Source,
        };
        let message = match kind {
            ErrorKind::SourceChanged => format!("it is gone from the source ({cause})"),
            _ => format!("cannot read the source: {cause}"),
        };
        Error::new(kind, message).caused_by(cause)
    })
}

pub(super) fn changed(found: &Found) -> Error {
    let (path, label) = (found.path(), &found.root.label);
    Error::new(ErrorKind::SourceChanged, format!("{path} changed in {label} while it was in use"))
}

impl Index {
    pub fn source<'a>(&self, found: &'a Found) -> Result<&'a dyn Source> {
        let root = &found.root;
        if let Some(source) = root.source.get() {
            return Ok(&**source);
        }
        let (opener, spec) =
            self.storage.opener.as_ref().zip(root.spec.as_ref()).ok_or(ErrorKind::Source)?;
        let source = opener.open(spec).map_err(|cause| {
            Error::new(ErrorKind::Source, format!("cannot open {}: {cause}", root.label))
        })?;
        Ok(&**root.source.get_or_init(|| source))
    }

    /// The listing of a source directory, which is read from the source once.
    pub async fn list(&self, dir: Ino) -> Result<Arc<Listing>> {
        let found = self.find(dir)?;
        let (source, path) = (self.source(&found)?, found.path());
        let work = async {
            let _turn = self.gates.enter(dir).await;
            if let Some(listing) = self.listing(dir) {
                return Ok(Ok(listing));
            }
            let entries = match source.list(&path).await {
                // Its files follow the source, and so went with it. A whole source that is gone
                // is more likely a disk that is not mounted.
                Err(cause) if is_gone(&cause) && found.root.perishable && !path.is_root() => {
                    source.stat(&WorkspacePath::root()).await.map(|_| Vec::new())
                }
                outcome => outcome,
            }?;
            let listing = self.keep_warnings(found.root.ino, source).and_then(|()| {
                self.number((Cover::Whole, dir, found.root.ino), path.clone(), entries)
            });
            let save = |listing: Arc<Listing>| {
                let is_private = |entry: &&Listed| {
                    source.freezable().is_some_and(|it| it.is_private(&path.join(&entry.name)))
                };
                let private = retain(listing.entries.iter().filter(is_private).map(|it| it.ino));
                let edits = [Edit::Listing(listing.clone())].into_iter().chain(private);
                self.add(edits.collect()).map(|()| listing)
            };
            Ok(listing.and_then(save))
        };
        limited(source, work).await?
    }

    /// Gives the entries of the directory at `path` their numbers, in the order of their names.
    pub(super) fn number(
        &self,
        (cover, dir, root): (Cover, Ino, Ino),
        path: WorkspacePath,
        mut all: Vec<(Name, SourceMeta)>,
    ) -> Result<Arc<Listing>> {
        all.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let numbered = (self.storage.numbers(all.len() as u64)..).zip(all);
        let entries = numbered.map(|(ino, (name, meta))| Listed { ino: Ino(ino), name, meta });
        Ok(Arc::new(Listing::new(cover, dir, root, path, entries.collect())?))
    }

    /// Asks the source what a file is now.
    pub async fn restat(&self, found: &mut Found) -> Result<()> {
        if !found.is_following() || found.meta().kind != Kind::File {
            return Ok(());
        }
        let source = self.source(found)?;
        let meta = limited(source, source.stat(&found.path())).await?;
        self.observe(found, meta)
    }

    fn observe(&self, found: &mut Found, meta: SourceMeta) -> Result<()> {
        if meta.kind != Kind::File {
            return Err(changed(found));
        }
        if meta != *found.meta() && !(meta.is_unsized && meta.version == found.meta().version) {
            let seen = Some(Box::new(meta));
            // Reading goes on when the disk is full.
            let _ = self.learn(found.ino, None, |facts| {
                if facts.seen != seen && !facts.frozen {
                    (facts.seen, facts.revision) = (seen, facts.revision.wrapping_add(1));
                }
                found.facts = facts.clone();
            });
        }
        Ok(())
    }

    pub fn note_read(&self, found: &Found, version: Version) {
        let is_first = |facts: &Facts| facts.first_read.is_none() || facts.is_assumed;
        // A frozen file counts too, since a refresh can replace it after it was read.
        if found.root.mutable && is_first(&found.facts) {
            let _ = self.learn(found.ino, None, |facts| {
                if is_first(facts) {
                    (facts.first_read, facts.is_assumed) = (Some(version), false);
                }
            });
        }
    }

    /// A range of a file as it is now. Afterwards `found` describes the version that was read.
    pub async fn read(
        &self,
        found: &mut Found,
        offset: u64,
        len: u64,
        purpose: Purpose,
    ) -> Result<Bytes> {
        let due = |meta: &SourceMeta| meta.size.saturating_sub(offset).min(len);
        let asked = usize::try_from(len).unwrap_or(usize::MAX);
        let check = |bytes: &Bytes, meta: &SourceMeta| {
            if bytes.len() as u64 == due(meta) || meta.is_unsized {
                return Ok(());
            }
            let message = format!("the source gave {} bytes of {}", bytes.len(), due(meta));
            Err(Error::new(ErrorKind::Source, message))
        };
        if purpose == Purpose::Use && !found.is_following() {
            self.note_read(found, found.meta().version);
        }
        if (!found.root.mutable || found.is_retained)
            && !found.facts.frozen
            && found.pin_of(found.meta().version).is_none()
        {
            let (source, path) = (self.source(found)?, found.path());
            let read = limited(source, source.read_listed(&path, found.meta(), offset, asked));
            let bytes =
                read.await?.ok_or_else(|| changed(found).with_advice("refresh the workspace"))?;
            return check(&bytes, found.meta()).map(|()| bytes);
        }
        if found.is_following() {
            let source = self.source(found)?;
            let (bytes, meta) = limited(source, source.read(&found.path(), offset, asked)).await?;
            check(&bytes, &meta)?;
            let version = meta.version;
            self.observe(found, meta)?;
            if version == found.meta().version {
                if purpose == Purpose::Use {
                    self.note_read(found, version);
                }
                return Ok(bytes);
            }
        }
        if found.facts.frozen && found.meta().size == 0 {
            return Ok(Bytes::new());
        }
        let pin = found.pin_of(found.meta().version).ok_or_else(|| changed(found))?;
        self.storage.data.read_blob(pin, offset.min(pin.len), due(found.meta()))
    }

    /// A range inside one version of a file, or an error if the source has moved on from it.
    pub async fn read_version(
        &self,
        ino: Ino,
        version: Version,
        offset: u64,
        len: u64,
    ) -> Result<Bytes> {
        let mut found = self.find(ino)?;
        if let Some(pin) = found.pin_of(version) {
            return self.storage.data.read_blob(pin, offset, len);
        }
        let bytes = self.read(&mut found, offset, len, Purpose::Internal).await?;
        if found.meta().version == version { Ok(bytes) } else { Err(changed(&found)) }
    }
}
