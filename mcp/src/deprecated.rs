//! The earlier names of renamed items, which released programs still use.

/// The earlier name of [`ToolResult`](crate::ToolResult).
#[deprecated(note = "renamed to `ToolResult`")]
pub type Answer = crate::ToolResult;

/// The earlier name of [`RunRequest`](crate::RunRequest).
#[deprecated(note = "renamed to `RunRequest`")]
pub type Launch<'a> = crate::RunRequest<'a>;

/// The earlier name of [`RunOutcome`](crate::RunOutcome).
#[deprecated(note = "renamed to `RunOutcome`")]
pub type Ran = crate::RunOutcome;

/// The earlier name of [`PathAlias`](crate::PathAlias).
#[deprecated(note = "renamed to `PathAlias`")]
pub type Window = crate::PathAlias;

impl crate::Shell {
    /// The earlier name of [`Self::set_path_aliases`].
    #[deprecated(note = "renamed to `set_path_aliases`")]
    pub fn set_windows(&mut self, aliases: Vec<crate::PathAlias>) {
        self.set_path_aliases(aliases);
    }
}
