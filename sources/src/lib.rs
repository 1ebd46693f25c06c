//! Read-only trees that a sandfs workspace can map: a folder of this machine, or files in memory.

mod folder;
mod memory;
mod opener;
mod terrain;
mod watch;

pub use folder::FolderSource;
pub use memory::{MemoryEntry, MemorySource};
pub use opener::Opener;
pub use terrain::{AnyTerrain, Ground, Terrain};
pub use watch::FolderWatch;
