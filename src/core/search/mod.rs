//! Finding paths by their names, and lines by their text.

mod grep;
mod lines;
mod patterns;
mod spans;
mod tree;

pub(crate) use self::patterns::Patterns;
pub use self::{
    grep::{Grep, GrepQuery},
    lines::Hit,
    tree::{Entries, TreeEntry, TreeQuery},
};
