//! Refuses a `git` program that is too old.

use std::{collections::BTreeSet, ffi::OsString, io};

use parking_lot::Mutex;

/// The first git that takes settings from `GIT_CONFIG_COUNT`. An older one ignores them, so it
/// would find no remote, and would run the repository's hooks.
const OLDEST: (u32, u32) = (2, 31);

/// The values of `PATH` whose git has passed the check. A failure is not remembered, so an upgrade
/// takes effect at once.
static ACCEPTED: Mutex<BTreeSet<OsString>> = Mutex::new(BTreeSet::new());

/// Returns the major and minor number in a line such as `git version 2.39.5 (Apple Git-154)`.
fn parse(output: &str) -> Option<(u32, u32)> {
    let mut numbers = output.strip_prefix("git version ")?.split(['.', ' ', '\n']);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// Fails if the git on `path` is too old. `ask` runs `git --version`. A git that reports its
/// version in another form is accepted.
pub(super) fn check(
    path: OsString,
    run_version: impl FnOnce() -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    if ACCEPTED.lock().contains(&path) {
        return Ok(());
    }
    if let Some((major, minor)) = parse(&String::from_utf8_lossy(&run_version()?))
        && (major, minor) < OLDEST
    {
        let (oldest_major, oldest_minor) = OLDEST;
        return Err(io::Error::other(format!(
            "git {major}.{minor} is too old; install git {oldest_major}.{oldest_minor} or later, \
             and put it first on PATH"
        )));
    }
    ACCEPTED.lock().insert(path);
    Ok(())
}
