//! How requests name a workspace, and how new workspaces get their names.

use std::{fmt, path::Path};

use sandfs_sources::RemoteRef;

/// The longest part of a generated name that comes from another name or from a folder, in bytes.
const MAX_STEM: usize = 100;

/// A reference to a workspace or to one of its snapshots, written `NAME[#ID][@SNAPSHOT]`.
///
/// A reference with an id is *exact*: it stays valid when the workspace is renamed, and never
/// names a later workspace of the same name. The whole of a [`RemoteRef`] counts as a name.
///
/// ```
/// use sandfs::api::WorkspaceRef;
///
/// let reference = WorkspaceRef::parse("try#7@before");
/// assert_eq!((reference.name(), reference.snapshot()), ("try", Some("before")));
/// assert_eq!(reference.without_id().to_string(), "try@before");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkspaceRef {
    name: String,
    id: Option<u64>,
    snapshot: Option<String>,
}

impl WorkspaceRef {
    /// Splits the text of a reference. Whether the workspace exists is checked when it is used.
    pub fn parse(text: &str) -> Self {
        if RemoteRef::is_remote(text) {
            return Self { name: text.into(), id: None, snapshot: None };
        }
        let (workspace, snapshot) = match text.split_once('@') {
            Some((workspace, snapshot)) => (workspace, Some(snapshot.to_owned())),
            None => (text, None),
        };
        if let Some((name, id)) = workspace.split_once('#')
            && let Ok(id) = id.parse()
        {
            return Self { name: name.into(), id: Some(id), snapshot };
        }
        Self { name: workspace.into(), id: None, snapshot }
    }

    /// Returns the workspace's name. In an exact reference it may be out of date.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the workspace's id, if the reference is exact.
    pub fn id(&self) -> Option<u64> {
        self.id
    }

    /// Returns the name or the number of the snapshot, if the reference is to one.
    pub fn snapshot(&self) -> Option<&str> {
        self.snapshot.as_deref()
    }

    /// Returns whether the reference is to a snapshot.
    pub fn is_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }

    /// Returns a reference to a snapshot of the same workspace. `None` gives its present state.
    pub fn at(&self, snapshot: Option<&str>) -> Self {
        Self { name: self.name.clone(), id: self.id, snapshot: snapshot.map(Into::into) }
    }

    /// Returns the reference as users write it.
    pub fn without_id(&self) -> Self {
        Self { id: None, ..self.clone() }
    }

    /// Returns the exact reference to the workspace with this id.
    pub(crate) fn with_id(self, id: u64) -> Self {
        Self { id: Some(id), ..self }
    }

    /// Returns the name under which the store keeps the checkpoint of a sandbox, a copy directory
    /// or a step. It looks like a snapshot `.OWNER`, which is a name that no snapshot can have.
    pub(crate) fn checkpoint(workspace: &str, owner: &str) -> Self {
        Self { name: workspace.into(), id: None, snapshot: Some(format!(".{owner}")) }
    }

    /// Returns the id of the owner, if this names a [checkpoint](Self::checkpoint).
    pub(crate) fn checkpoint_owner(&self) -> Option<&str> {
        self.snapshot()?.strip_prefix('.')?.split('.').next()
    }

    pub(crate) fn is_checkpoint(&self) -> bool {
        self.checkpoint_owner().is_some()
    }
}

impl fmt::Display for WorkspaceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if let Some(id) = self.id {
            write!(f, "#{id}")?;
        }
        if let Some(snapshot) = &self.snapshot {
            write!(f, "@{snapshot}")?;
        }
        Ok(())
    }
}

/// Returns a valid workspace name that is as close as possible to the last part of `path`.
pub(crate) fn name_after(path: &Path) -> String {
    let text = path.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | '+');
    let name = text.replace(|c| !is_plain(c), "-");
    match name.trim_start_matches(['-', '.']) {
        "" => "workspace".into(),
        name => name[..name.floor_char_boundary(MAX_STEM)].into(),
    }
}

/// Returns the name of a numbered fork, such as `try-2`. A long stem is cut so that the number
/// fits.
pub(crate) fn numbered_name(stem: &str, number: u64) -> String {
    format!("{}-{number}", &stem[..stem.floor_char_boundary(MAX_STEM)])
}

#[test]
fn a_reference_prints_as_it_was_written() {
    for (text, name, id, snapshot) in [
        ("a", "a", None, None),
        ("a#12", "a", Some(12), None),
        ("a@s1", "a", None, Some("s1")),
        ("a#12@x#3@y", "a", Some(12), Some("x#3@y")),
        ("a#b", "a#b", None, None),
        ("remote:/me@home#7@0f", "remote:/me@home#7@0f", None, None),
        ("", "", None, None),
    ] {
        let reference = WorkspaceRef::parse(text);
        assert_eq!((reference.name(), reference.id(), reference.snapshot()), (name, id, snapshot));
        assert_eq!(reference.to_string(), text);
    }
    assert_eq!(WorkspaceRef::parse("a@.1f.2").checkpoint_owner(), Some("1f"));
    assert_eq!(WorkspaceRef::parse("a@v.2").checkpoint_owner(), None);
}
