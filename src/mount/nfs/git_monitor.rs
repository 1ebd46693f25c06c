//! Makes sandfs the file system monitor of the repositories in a `nocto` mount, so that git need
//! not look at every file. See "fsmonitor-watchman" in githooks(5) for the protocol.
//!
//! A repository copy's configuration includes a file that only such a mount has. Copies, overlays
//! and published workspaces therefore have no monitor.

use sandfs_core::{TouchedPaths, WorkspacePath};
use sandfs_sources::git_config_value;

use super::mount_command::shell_quote;
use crate::platform::{Home, program};

/// Returns the content of the included file. If the hook fails, git looks at every file.
pub(crate) fn config(home: &Home) -> Vec<u8> {
    let [home, program] =
        [home.dir(), &program()].map(|it| shell_quote(it.as_os_str().as_encoded_bytes()));
    let hook =
        git_config_value(&format!("SANDFS_HOME={home} {program} daemon fsmonitor 2>/dev/null"));
    format!("[core]\n\tfsmonitor = {hook}\n\tfsmonitorHookVersion = 2\n\tuntrackedCache = true\n")
        .into()
}

/// Parses the token that git passes to the hook. At first that is a time, or another monitor's.
pub(crate) fn parse_token(text: &str) -> Option<u64> {
    text.strip_prefix("sandfs:")?.parse().ok()
}

/// Returns what the hook prints for the work tree at `top`.
pub(crate) fn encode(touched: &TouchedPaths, top: &WorkspacePath) -> Vec<u8> {
    let mut output = format!("sandfs:{}\0", touched.token).into_bytes();
    let Some(paths) = &touched.paths else { return [&output[..], b"/\0"].concat() };
    for path in paths.iter().filter_map(|path| path.strip_prefix(top)) {
        output.extend_from_slice(path.relative());
        output.push(0);
    }
    output
}
