//! The object `format`, which says what a remote is and what garbage collection means to delete.

use std::collections::HashSet;

use bytes::Bytes;
use sandfs_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::{
    format::{self, COMMITS, Hash, PACKS, PackId, REFS},
    objects::{Object, Place, TEMPORARY},
};

const KEY: &str = "format";
const FIRST_LINE: &str = "sandfs remote format ";
const VERSION: u64 = 1;
const MAX_LEN: u64 = 16 << 20;
/// How many servers are remembered to honour conditional writes.
const MAX_CHECKED: usize = 16;

/// Objects that no ref needed at one time. A publish must not build on them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Condemned {
    /// When they were found, in nanoseconds since 1970.
    pub since: i64,
    /// Whether their deletion has begun, so that nothing can save them.
    pub is_deleting: bool,
    pub commits: Vec<Hash>,
    pub packs: Vec<PackId>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Fields {
    id: u64,
    /// How often `condemned` has changed.
    generation: u64,
    /// A hash of the identity of each place at which conditional writes were seen to work.
    checked: Vec<u64>,
    condemned: Vec<Condemned>,
}

/// One version of the object.
#[derive(Clone)]
pub(super) struct Header {
    fields: Fields,
    /// The object as it was read. It is `None` for a remote that does not exist yet.
    object: Option<Object>,
    condemned_commits: HashSet<Hash>,
    condemned_packs: HashSet<PackId>,
}

fn decode(place: &Place, bytes: &[u8]) -> Result<Fields> {
    let end = bytes.iter().position(|&byte| byte == b'\n').unwrap_or(0);
    let line = str::from_utf8(&bytes[..end]).unwrap_or_default();
    let version = line.strip_prefix(FIRST_LINE).and_then(|it| it.parse::<u64>().ok());
    if let Some(newer) = version.filter(|it| *it > VERSION) {
        let message = format!(
            "the remote {place} has format {newer}, and this sandfs reads format {VERSION}; \
             upgrade sandfs"
        );
        return Err(Error::new(ErrorKind::NewerFormat, message));
    }
    let fields = || {
        let (body, hash) = bytes.get(end + 1..)?.split_last_chunk::<32>()?;
        format::decode(
            Some(body).filter(|_| version == Some(VERSION) && Hash::of(body).0 == *hash)?,
        )
    };
    fields().ok_or_else(|| {
        let error = place.damaged(format_args!("its object {KEY} cannot be read"));
        error.with_advice("restore that object, or publish to another place")
    })
}

/// Fails unless the server refuses both kinds of conditional write when it should.
async fn probe(place: &Place) -> Result<()> {
    let key = format!("{PACKS}/{TEMPORARY}{}", format::Id(format::random::<16>()?));
    let write = async |text: &'static str, old| place.put_if(&key, text.into(), old).await;
    write("first", None).await?;
    let first = place.get(&key, MAX_LEN).await?;
    let created_twice = write("second", None).await?;
    write("third", first.as_ref()).await?;
    let replaced_twice = write("fourth", first.as_ref()).await?;
    place.delete(&key).await?;
    if created_twice || replaced_twice {
        let message = format!(
            "the server of {place} ignores conditional writes, so two publishers could overwrite \
             each other; use another server, or a folder"
        );
        return Err(Error::new(ErrorKind::NotPermitted, message));
    }
    Ok(())
}

impl Header {
    fn of(fields: Fields, object: Option<Object>) -> Self {
        let all = || fields.condemned.iter();
        Self {
            condemned_commits: all().flat_map(|it| it.commits.iter().copied()).collect(),
            condemned_packs: all().flat_map(|it| it.packs.iter().copied()).collect(),
            fields,
            object,
        }
    }

    /// Reads the header, or returns `None` if the place has no remote.
    pub async fn read(place: &Place) -> Result<Option<Self>> {
        let Some(object) = place.get(KEY, MAX_LEN).await? else { return Ok(None) };
        Ok(Some(Self::of(decode(place, &object.bytes)?, Some(object))))
    }

    /// Reads the header, or makes one that [`Self::prepare_for_writes`] will write.
    pub async fn read_or_new(place: &Place) -> Result<Self> {
        if let Some(header) = Self::read(place).await? {
            return Ok(header);
        }
        for dir in [REFS, COMMITS, PACKS] {
            if place.list(dir).await?.iter().any(|(name, _)| !name.starts_with(TEMPORARY)) {
                // Another publisher may have made the remote just now.
                return Self::read(place).await?.ok_or_else(|| {
                    let message = format!(
                        "{place} has {dir}/ but no object {KEY}, so it is something else or a \
                         damaged remote; publish to another place"
                    );
                    Error::new(ErrorKind::Invalid, message)
                });
            }
        }
        let id = u64::from_le_bytes(format::random()?);
        Ok(Self::of(Fields { id, generation: 0, checked: Vec::new(), condemned: Vec::new() }, None))
    }

    pub fn id(&self) -> u64 {
        self.fields.id
    }

    /// Returns a number that changes before garbage collection deletes anything.
    pub fn generation(&self) -> u64 {
        self.fields.generation
    }

    pub fn condemned(&self) -> &[Condemned] {
        &self.fields.condemned
    }

    pub fn condemns_commit(&self, hash: &Hash) -> bool {
        self.condemned_commits.contains(hash)
    }

    pub fn condemns_pack(&self, pack: &PackId) -> bool {
        self.condemned_packs.contains(pack)
    }

    /// Writes `fields` if the object is still this version, and returns whether it did.
    async fn replace(&self, place: &Place, fields: &Fields) -> Result<bool> {
        let body = format::encode(fields);
        let line = format!("{FIRST_LINE}{VERSION}\n");
        let bytes = Bytes::from([line.as_bytes(), &body, &Hash::of(&body).0].concat());
        place.put_if(KEY, bytes, self.object.as_ref()).await
    }

    /// Creates the remote if it is new, and checks a server that it has not been used on yet.
    /// Returns `false` if another publisher created the remote first.
    pub async fn prepare_for_writes(&self, place: &Place) -> Result<bool> {
        let identity = Hash::of(place.objects.identity().as_bytes()).short();
        let mut fields = self.fields.clone();
        if place.objects.needs_probe() && !fields.checked.contains(&identity) {
            probe(place).await?;
            fields.checked.insert(0, identity);
            fields.checked.truncate(MAX_CHECKED);
        } else if self.object.is_some() {
            return Ok(true);
        }
        // If an existing header has changed meanwhile, a later publish only probes again.
        Ok(self.replace(place, &fields).await? || self.object.is_some())
    }

    /// Replaces the condemned objects, and returns whether the header was still this version.
    pub async fn condemn(&self, place: &Place, condemned: Vec<Condemned>) -> Result<bool> {
        let generation = self.fields.generation.wrapping_add(1);
        self.replace(place, &Fields { generation, condemned, ..self.fields.clone() }).await
    }
}
