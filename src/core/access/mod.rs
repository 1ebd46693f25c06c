//! Access rules: the globs of a policy, which make paths read-only, append-only or hidden.

mod patterns;
mod rules;

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

pub use self::rules::Protection;
pub(crate) use self::{
    patterns::Patterns,
    rules::{AccessRules, RuleMatch},
};
use crate::{Error, Result, WorkspacePath};

/// The globs of a [`Policy`].
///
/// As in a `.gitignore`, a glob without a `/` matches a name at any depth, and any other starts at
/// the root. A glob that matches a directory covers everything in it. If several match, the
/// strictest counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Globs {
    /// Paths that cannot be made, changed, moved or removed.
    pub read_only: Vec<String>,
    /// Paths that can be made and added to, but can lose no byte and no name.
    pub append_only: Vec<String>,
    /// Paths that seem not to exist, and cannot be made.
    pub hide: Vec<String>,
    /// If this is not empty, all other paths are hidden, except the directories that can lead to
    /// these.
    pub allow: Vec<String>,
}

impl Globs {
    /// Returns each list with the name of its rule, such as `read-only`.
    pub fn lists(&self) -> [(&'static str, &[String]); 4] {
        [
            ("read-only", &self.read_only),
            ("append-only", &self.append_only),
            ("hide", &self.hide),
            ("allow", &self.allow),
        ]
    }

    /// Returns the lists, in the order of [`Self::lists`].
    pub fn lists_mut(&mut self) -> [&mut Vec<String>; 4] {
        [&mut self.read_only, &mut self.append_only, &mut self.hide, &mut self.allow]
    }

    /// Returns whether they restrict nothing.
    pub fn is_empty(&self) -> bool {
        self.lists().iter().all(|(_, globs)| globs.is_empty())
    }

    /// Returns the glob that matches only `path`, which must be UTF-8.
    pub fn literal(path: &WorkspacePath) -> String {
        globset::escape(&String::from_utf8_lossy(path.as_bytes()).replace('\\', r"\\"))
    }
}

/// Formats the rules like `read-only *.lock, hide .env`.
impl fmt::Display for Globs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = self.lists().into_iter().flat_map(|(flag, globs)| {
            globs.iter().map(move |glob| format!("{flag} {}", crate::quote(glob.as_bytes())))
        });
        f.write_str(&rules.collect::<Vec<_>>().join(", "))
    }
}

/// Validated [`Globs`], ready for matching. A clone copies one pointer.
///
/// ```
/// use sandfs_core::{ErrorKind, Globs, Policy, Workspace};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> sandfs_core::Result<()> {
/// let workspace = Workspace::new();
/// workspace.write("Cargo.lock", "pinned").await?;
///
/// let globs = Globs { read_only: vec!["*.lock".into()], ..Globs::default() };
/// let guest = workspace.for_guest(Policy::new(globs)?);
/// assert_eq!(guest.write("Cargo.lock", "").await.unwrap_err().kind(), ErrorKind::Policy);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(into = "Globs", try_from = "Globs")]
pub struct Policy(Option<Arc<Compiled>>);

struct Compiled {
    globs: Globs,
    read_only: Patterns,
    append_only: Patterns,
    hide: Patterns,
    allow: Patterns,
}

impl Policy {
    /// Compiles the globs. Fails for an invalid glob, and names it.
    pub fn new(mut globs: Globs) -> Result<Self> {
        for list in globs.lists_mut() {
            let mut seen = std::collections::HashSet::new();
            list.retain(|glob| seen.insert(glob.clone()));
        }
        if globs.is_empty() {
            return Ok(Self(None));
        }
        Ok(Self(Some(Arc::new(Compiled {
            read_only: Patterns::trees(&globs.read_only)?,
            append_only: Patterns::trees(&globs.append_only)?,
            hide: Patterns::trees(&globs.hide)?,
            allow: Patterns::trees(&globs.allow)?,
            globs,
        }))))
    }

    /// Returns whether this policy hides a path.
    #[doc(hidden)]
    pub fn hides(&self, path: &WorkspacePath, is_dir: bool) -> bool {
        AccessRules::new(self, None).hides(path, is_dir)
    }

    /// Returns the globs that the policy was made from.
    pub fn globs(&self) -> Globs {
        self.0.as_ref().map(|compiled| compiled.globs.clone()).unwrap_or_default()
    }
}

impl From<Policy> for Globs {
    fn from(policy: Policy) -> Self {
        policy.globs()
    }
}

impl TryFrom<Globs> for Policy {
    type Error = Error;
    fn try_from(globs: Globs) -> Result<Self> {
        Self::new(globs)
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Policy").field(&self.globs()).finish()
    }
}
