//! Reads, lists and deletes refs. A ref is a name for the latest commit of a published workspace.

use futures_util::{StreamExt, TryStreamExt, stream};
use sandfs_core::{Error, ErrorKind, Result, Timestamp, boxed, check_workspace_name};
use serde::{Deserialize, Serialize};

use super::{
    AT_ONCE, Remote, RemoteRef,
    format::{Hash, REFS},
    objects::Object,
};
use crate::{Environment, Opener};

/// One version of a ref.
pub(super) struct Ref {
    pub commit: Hash,
    pub object: Object,
}

/// What a remote has under one name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListedRef {
    /// The name.
    pub name: String,
    /// The commit in hex. It is empty if the ref cannot be read.
    pub commit: String,
    /// When it was published.
    pub time: Timestamp,
    /// How many files, directories and other entries it has.
    pub entries: u64,
    /// The total size of its files.
    pub bytes: u64,
    /// The publisher's message.
    pub message: String,
    /// What is damaged, if the other fields could not be read.
    pub problem: Option<String>,
}

pub(super) fn ref_key(name: &str) -> String {
    format!("{REFS}/{name}")
}

fn no_such_ref(remote: &Remote, name: &str) -> Error {
    let place = &remote.place;
    let message =
        format!("nothing is published as {name} in {place}; see \"sandfs list remote:{place}\"");
    Error::new(ErrorKind::NotFound, message)
}

impl Remote {
    pub(super) async fn read_ref(&self, name: &str) -> Result<Option<Ref>> {
        let Some(object) = self.place.get(&ref_key(name), 1024).await? else { return Ok(None) };
        let commit = str::from_utf8(object.bytes.trim_ascii()).ok().and_then(Hash::from_hex);
        let commit = commit.ok_or_else(|| {
            let error = self.place.damaged(format_args!("{} names no commit", ref_key(name)));
            error.with_advice("delete that name, and publish it again")
        })?;
        Ok(Some(Ref { commit, object }))
    }

    /// Returns the commit of a ref that must exist.
    pub(super) async fn resolve(&self, name: &str) -> Result<Hash> {
        Ok(self.read_ref(name).await?.ok_or_else(|| no_such_ref(self, name))?.commit)
    }

    /// Returns the names of all refs, sorted.
    pub(super) async fn ref_names(&self) -> Result<Vec<String>> {
        let mut names = Vec::from_iter(self.place.list(REFS).await?.into_iter().map(|it| it.0));
        names.retain(|name| check_workspace_name(name).is_ok());
        names.sort_unstable();
        Ok(names)
    }

    /// Describes a ref. The result is `None` if it was deleted meanwhile.
    async fn describe(&self, name: String) -> Result<Option<ListedRef>> {
        let read = async {
            let Some(found) = self.read_ref(&name).await? else { return Ok(None) };
            Ok::<_, Error>(Some((found.commit, self.existing_commit(found.commit).await?)))
        };
        match read.await {
            Ok(found) => Ok(found.map(|(hash, commit)| ListedRef {
                name,
                commit: hash.to_string(),
                time: Timestamp(commit.time),
                entries: commit.root.node.totals().entries,
                bytes: commit.root.node.totals().bytes,
                message: commit.message,
                problem: None,
            })),
            Err(error) if error.kind() == ErrorKind::Damaged => {
                Ok(Some(ListedRef { name, problem: Some(error.to_string()), ..Default::default() }))
            }
            Err(error) => Err(error),
        }
    }
}

/// Lists what is published in a [place](RemoteRef::parse_place), sorted by name. That takes up to
/// two requests for each name.
#[boxed]
pub async fn list_refs(
    place: &str,
    environment: &Environment,
    opener: &Opener,
) -> Result<Vec<ListedRef>> {
    let (remote, _) = Remote::open(place, environment, opener).await?;
    let all = Vec::from_iter(remote.ref_names().await?.into_iter().map(|it| remote.describe(it)));
    let all: Vec<_> = stream::iter(all).buffered(AT_ONCE).try_collect().await?;
    Ok(all.into_iter().flatten().collect())
}

/// Deletes a name from its remote. Its content stays until [garbage
/// collection](super::collect_remote). An exact reference must still be what the name stands for.
#[boxed]
pub async fn delete_ref(
    reference: &RemoteRef,
    environment: &Environment,
    opener: &Opener,
) -> Result<()> {
    let (remote, _) = Remote::open(reference.place(), environment, opener).await?;
    let name = reference.name();
    match reference.commit {
        Some(commit) if remote.resolve(name).await? != commit => {
            let message = format!("{} has been published again since", reference.latest());
            return Err(Error::new(ErrorKind::GuardFailed, message));
        }
        None if !remote.place.exists(&ref_key(name)).await? => {
            return Err(no_such_ref(&remote, name));
        }
        _ => {}
    }
    remote.place.delete(&ref_key(name)).await
}
