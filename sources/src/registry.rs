//! The table of all kinds of source.
//!
//! To add a kind, write its module, declare a [`SourceKind`] there, and list that in [`KINDS`].

use std::{ffi::OsStr, io, sync::Arc};

use sandfs_core::{Result, Source, SourceSpec};

use crate::{
    Environment, Opener, SourceAddress, archive, bucket, folder, git, memory, remote, work_tree,
};

/// Every kind of source. Words are parsed, and credentials are offered, in this order.
pub(crate) static KINDS: &[SourceKind] = &[
    git::REGISTRATION,
    bucket::REGISTRATION,
    archive::REGISTRATION,
    remote::REGISTRATION,
    folder::REGISTRATION,
    work_tree::REGISTRATION,
    memory::REGISTRATION,
];

/// The result of opening or restoring a source of any kind.
pub(crate) type Opened = io::Result<Arc<dyn Source>>;

/// One kind of source: the functions through which [`Opener`] and [`SourceAddress`] reach it.
pub(crate) struct SourceKind {
    /// The value of [`SourceSpec::kind`] and [`SourceAddress::kind`]. It is saved in workspaces.
    pub name: &'static str,
    /// Opens a source from its saved form.
    pub restore: fn(&SourceSpec, &Opener) -> Opened,
    /// How users name such a source. It is `None` for a kind that has no [`SourceAddress`].
    pub addressing: Option<Addressing>,
    /// Stores the credentials of [`Opener::offer_credentials`], if the kind uses any.
    pub offer_credentials: Option<fn(&Environment, &Opener)>,
}

/// How the [`SourceAddress`] of one kind is parsed and opened.
pub(crate) struct Addressing {
    /// What errors call the location, as in "cannot use the repository".
    pub noun: &'static str,
    /// The suffixes that [`SourceAddress::name_hint`] strips, in this order.
    pub name_suffixes: &'static [&'static str],
    /// Whether an address may have a revision.
    pub has_revisions: bool,
    /// Parses a command-line word without touching a file. Returns `None` for a word of another
    /// kind, and an error for a malformed word of this kind.
    pub parse: fn(&OsStr) -> Result<Option<SourceAddress>>,
    /// Opens the source, and may block. The flag says whether it is mapped at a workspace's root.
    pub open: fn(&SourceAddress, bool, &Opener) -> Opened,
}

/// Returns the kind with this name.
pub(crate) fn find(name: &str) -> Option<&'static SourceKind> {
    KINDS.iter().find(|kind| kind.name == name)
}

/// Returns the name and the addressing of each kind that has addresses.
pub(crate) fn addressable() -> impl Iterator<Item = (&'static str, &'static Addressing)> {
    KINDS.iter().filter_map(|kind| Some((kind.name, kind.addressing.as_ref()?)))
}

/// Returns the addressing of the kind with this name, if it has any.
pub(crate) fn addressing(name: &str) -> Option<&'static Addressing> {
    find(name)?.addressing.as_ref()
}
