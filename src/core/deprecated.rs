//! The earlier names of renamed items, which released programs still use.

// These are re-exported because a type alias cannot stand for a trait or a unit struct, and
// `use` cannot reach an enum's variants through one.
#[deprecated(note = "renamed to `Interface`")]
pub use crate::Interface as Door;
#[deprecated(note = "renamed to `NewNodeKind`")]
pub use crate::NewNodeKind as Shape;
#[deprecated(note = "renamed to `WriteOp`")]
pub use crate::WriteOp as Deed;

use crate::{Actor, Checkout, CheckoutResult, Error, Manifest, Result, Transaction, Workspace};

/// The earlier name of [`TempFile`](crate::TempFile).
#[deprecated(note = "renamed to `TempFile`")]
pub type Draft = crate::TempFile;

/// The earlier name of [`ScannedEntry`](crate::ScannedEntry).
#[deprecated(note = "renamed to `ScannedEntry`")]
pub type Left = crate::ScannedEntry;

/// The earlier name of [`Checkout`](crate::Checkout).
#[deprecated(note = "renamed to `Checkout`")]
pub type Loan = crate::Checkout;

/// The earlier name of [`Manifest`](crate::Manifest).
#[deprecated(note = "renamed to `Manifest`")]
pub type Outline = crate::Manifest;

/// The earlier name of [`ManifestEntry`](crate::ManifestEntry).
#[deprecated(note = "renamed to `ManifestEntry`")]
pub type Piece = crate::ManifestEntry;

/// The earlier name of [`Transaction`](crate::Transaction).
#[deprecated(note = "renamed to `Transaction`")]
pub type Rehearsal = crate::Transaction;

/// The earlier name of [`CheckoutResult`](crate::CheckoutResult).
#[deprecated(note = "renamed to `CheckoutResult`")]
pub type Returned = crate::CheckoutResult;

/// The earlier name of [`FinalAttrs`](crate::FinalAttrs).
#[deprecated(note = "renamed to `FinalAttrs`")]
pub type Seal = crate::FinalAttrs;

/// The earlier name of [`DirCapabilities`](crate::DirCapabilities).
#[deprecated(note = "renamed to `DirCapabilities`")]
pub type Site = crate::DirCapabilities;

impl Error {
    /// Returns the earlier name of [`Self::with_advice`].
    #[deprecated(note = "renamed to `with_advice`")]
    pub fn advised(self, advice: &str) -> Self {
        self.with_advice(advice)
    }
}

impl Transaction {
    /// Returns the earlier name of [`Self::commit`].
    #[deprecated(note = "renamed to `commit`")]
    pub async fn land(&self) -> Result<()> {
        self.commit().await
    }
}

impl Workspace {
    /// Returns the earlier name of [`Self::with_actor`].
    #[deprecated(note = "renamed to `with_actor`")]
    pub fn acting(&self, actor: Actor) -> Self {
        self.with_actor(actor)
    }

    /// Returns the earlier name of [`Self::save_checkpoint`].
    #[deprecated(note = "renamed to `save_checkpoint`")]
    pub async fn anchor(&self, tag: &str) -> Result<Self> {
        self.save_checkpoint(tag).await
    }

    /// Returns the earlier name of [`Self::manifest`].
    #[deprecated(note = "renamed to `manifest`")]
    pub async fn outline(&self, over_source: bool) -> Result<Manifest> {
        self.manifest(over_source).await
    }

    /// Returns the earlier name of [`Self::transaction`].
    #[deprecated(note = "renamed to `transaction`")]
    pub async fn rehearse(&self) -> Result<Transaction> {
        self.transaction().await
    }

    /// Returns the earlier name of [`Self::fork_snapshot`].
    #[deprecated(note = "renamed to `fork_snapshot`")]
    pub async fn stand_in(&self, label: &str) -> Result<Self> {
        self.fork_snapshot(label).await
    }

    /// Returns the earlier name of [`Self::import_checkout`].
    #[deprecated(note = "renamed to `import_checkout`")]
    pub async fn take_back(&self, checkout: Checkout, label: &str) -> Result<CheckoutResult> {
        self.import_checkout(checkout, label).await
    }
}
