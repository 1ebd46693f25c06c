//! Finding paths by their names, and lines by their text.

mod grep;
mod lines;

mod spans;
mod tree;

pub use self::{
    grep::{Grep, GrepQuery},
    lines::Hit,
    tree::{Entries, TreeEntry, TreeQuery},
};
