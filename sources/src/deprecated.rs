//! The earlier names of renamed items, which released programs still use.

// These are re-exported because a type alias cannot stand for a trait or a unit struct, and
// `use` cannot reach an enum's variants through one.
#[deprecated(note = "renamed to `NullClassifier`")]
pub use crate::NullClassifier as AnyTerrain;
#[deprecated(note = "renamed to `PathClass`")]
pub use crate::PathClass as Ground;
#[deprecated(note = "renamed to `PathClassifier`")]
pub use crate::PathClassifier as Terrain;

use crate::{Environment, Opener};

impl Opener {
    /// The earlier name of [`Self::offer_credentials`].
    #[deprecated(note = "renamed to `offer_credentials`")]
    pub fn lend(&self, environment: &Environment) {
        self.offer_credentials(environment);
    }
}
