//! What a workspace knows about the git repositories in it: where they are, and what they ignore.

mod amend;
mod ignore;
mod index_inodes;
mod layout;
mod rules;
mod tracked;

pub(crate) use self::ignore::Ignores;
pub use self::{amend::Amendment, rules::IgnoreRules};
