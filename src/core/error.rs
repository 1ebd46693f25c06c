//! The one error type of the core.

use std::{fmt, io, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Version, WorkspacePath};

/// The result of a core operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Each interface maps this once to its own codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[allow(missing_docs, reason = "the message of each variant describes it")]
pub enum ErrorKind {
    #[error("no such file or directory")]
    NotFound,
    #[error("it already exists")]
    Exists,
    #[error("not a directory")]
    NotDir,
    #[error("it is a directory")]
    IsDir,
    #[error("the directory is not empty")]
    NotEmpty,
    #[error("the name is too long")]
    NameTooLong,
    #[error("invalid argument")]
    Invalid,
    #[error("the file would be too large")]
    TooLarge,
    #[error("too many hard links")]
    TooManyLinks,
    #[error("too many levels of symbolic links")]
    Loop,
    #[error("the operation is not permitted")]
    NotPermitted,
    #[error("permission denied")]
    Denied,
    #[error("a policy refuses this")]
    Policy,
    #[error("it no longer exists")]
    Stale,
    #[error("the node changed since its attributes were read")]
    GuardFailed,
    #[error("the file changed since version {expected} was read; read it again")]
    VersionMismatch { expected: Version, actual: Option<Version> },
    #[error("the store's disk is full; free some space, or delete a workspace")]
    NoSpace,
    #[error("the source changed under the workspace")]
    SourceChanged,
    #[error("the source failed")]
    Source,
    #[error("there was no answer in time")]
    TimedOut,
    #[error("the store is damaged")]
    Damaged,
    #[error("the store has a newer format")]
    NewerFormat,
    #[error("it is in use")]
    Busy,
    #[error("input or output failed")]
    Io,
}

/// The next step after an error, where that step has a different name in each interface.
///
/// An [`Error`] prints the text of the variant. An interface puts its own flag or keyword there
/// with [`Error::word_remedy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Remedy {
    /// Repeat the operation with [`IfOpen::Replace`](crate::IfOpen::Replace).
    #[error("force the operation to write it anyway")]
    ReplaceOpenFile,
    /// Delete the workspace together with its changes.
    #[error("force the deletion to lose them")]
    DiscardChanges,
    /// Commit the changes to a branch, because the source is a git commit.
    #[error("apply to a branch, pull the file, or name the other paths")]
    ApplyToBranch,
    /// Apply the changes to a folder, because the source cannot be written.
    #[error("apply to a folder, pull the file, or name the other paths")]
    ApplyToFolder,
    /// Map a source that is a single file below the root, or open it as an archive.
    #[error("map it at a path, or open it as an archive")]
    MapFileAtPath,
    /// Publish the changes, because the source is a published workspace.
    #[error("publish the workspace and merge it where its folder is, or apply to a folder")]
    Publish,
    /// Exclude the files that look like credentials from a publish, or allow them.
    #[error("exclude them, or allow them as secrets")]
    ExcludeSecrets,
    /// Publish again, and send everything.
    #[error("publish it again from a machine that has it, with the option resend")]
    Resend,
}

/// A failure: its kind, the workspace path if one is known, and a message for people.
///
/// ```
/// use sandfs_core::{ErrorKind, Workspace};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> sandfs_core::Result<()> {
/// let error = Workspace::new().read("missing.txt").await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::NotFound);
/// assert_eq!(error.to_string(), "/missing.txt: no such file or directory");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    path: Option<WorkspacePath>,
    message: Option<String>,
    remedy: Option<Remedy>,
    #[serde(skip)]
    cause: Option<Arc<io::Error>>,
}

impl Error {
    /// Makes an error whose message replaces the kind's own.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let mut error = Self::from(kind);
        error.0.message = Some(message.into());
        error
    }

    /// Returns what went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the workspace path that the operation was given.
    pub fn path(&self) -> Option<&WorkspacePath> {
        self.0.path.as_ref()
    }

    /// Returns the error that a source or the disk returned. Its text is already in the message.
    pub fn io_cause(&self) -> Option<&io::Error> {
        self.0.cause.as_deref()
    }

    /// Returns the next step, if it has not been [worded](Self::word_remedy) yet.
    pub fn remedy(&self) -> Option<Remedy> {
        self.0.remedy
    }

    /// Sets the next step that the message suggests.
    pub fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedy = Some(remedy);
        self
    }

    /// Replaces the remedy, if there is one, with an interface's own text for it.
    pub fn word_remedy(mut self, wording: impl FnOnce(Remedy) -> String) -> Self {
        match self.0.remedy.take() {
            Some(remedy) => self.with_advice(&wording(remedy)),
            None => self,
        }
    }

    /// Sets the path that the message names, unless it has one already.
    pub fn at(mut self, path: &WorkspacePath) -> Self {
        self.0.path.get_or_insert_with(|| path.clone());
        self
    }

    pub(crate) fn caused_by(mut self, cause: io::Error) -> Self {
        self.0.cause = Some(Arc::new(cause));
        self
    }

    pub(crate) fn out_of_memory(len: u64) -> Self {
        Self::new(ErrorKind::TooLarge, format!("{len} bytes do not fit in memory; read a range"))
    }

    /// Returns the message without the path.
    pub fn problem(&self) -> String {
        let cause = self.cause_text();
        match self.0.remedy {
            Some(remedy) => format!("{cause}; {remedy}"),
            None => cause,
        }
    }

    fn cause_text(&self) -> String {
        self.0.message.clone().unwrap_or_else(|| self.0.kind.to_string())
    }

    /// Adds the next step to the message.
    pub fn with_advice(mut self, advice: &str) -> Self {
        self.0.message = Some(format!("{}; {advice}", self.cause_text()));
        self
    }

    /// Puts `context` in front of the message. The path becomes a part of the message.
    pub(crate) fn within(self, context: impl fmt::Display) -> Self {
        let mut inner = self;
        let remedy = inner.0.remedy.take();
        let mut error = Self::new(inner.kind(), format!("{context}: {inner}"));
        error.0.remedy = remedy;
        error
    }

    pub(crate) fn deleted() -> Self {
        Self::new(ErrorKind::Stale, "the workspace was deleted")
    }

    pub(crate) fn damaged(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, format!("the store is damaged: {what}"))
    }

    /// Makes the error for a failure of the store's disk on the file `name`.
    pub(crate) fn disk(name: &str, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::NoSpace.into(),
            io::ErrorKind::NotFound => Self::damaged(format_args!("{name} is missing")),
            io::ErrorKind::UnexpectedEof => Self::damaged(format_args!("{name} is cut short")),
            _ => Self::new(ErrorKind::Io, format!("cannot use {name} in the store: {cause}")),
        }
        .caused_by(cause)
    }
}

/// Turns the error for content that its source no longer has, or refuses to return, into `None`.
pub(crate) fn if_readable<T>(outcome: Result<T>) -> Result<Option<T>> {
    use ErrorKind::{Denied, SourceChanged, Stale};
    let is_lost = |error: &Error| matches!(error.kind(), SourceChanged | Denied | Stale);
    outcome.map(Some).or_else(|error| if is_lost(&error) { Ok(None) } else { Err(error) })
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Details { kind, path: None, message: None, remedy: None, cause: None }))
    }
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.0.path {
            write!(f, "{path}: ")?;
        }
        f.write_str(&self.problem())
    }
}

impl std::error::Error for Error {}
