//! Confines a command with Landlock, where Linux gives no namespaces.

use std::{fs, path::Path};

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, RulesetStatus,
};
use sandfs_core::{Error, ErrorKind, Result};

use super::Plan;
use crate::platform::cannot;

/// Fails unless the kernel has Landlock ABI 2 or later, which allows moving files between folders.
pub(super) fn probe() -> Result<(), String> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let made = ruleset.handle_access(AccessFs::from_write(ABI::V2)).and_then(Ruleset::create);
    made.map(drop).map_err(|_| "this kernel has no Landlock".into())
}

/// Adds everything at or under `path` that is not in one of the `hidden` folders. Landlock has no
/// rule that denies, so a folder above a hidden one is allowed entry by entry.
fn add_readable(path: &Path, hidden: &[&Path], readable: &mut Vec<PathFd>) {
    if !hidden.iter().any(|it| it.starts_with(path)) {
        return readable.extend(PathFd::new(path));
    }
    if hidden.contains(&path) {
        return;
    }
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    for entry in entries.filter(|it| !it.file_type().is_ok_and(|kind| kind.is_symlink())) {
        add_readable(&entry.path(), hidden, readable);
    }
}

/// Restricts this process and all that it starts.
pub(super) fn restrict(plan: &Plan) -> Result<()> {
    let (writable, hidden) = plan.rule_paths().map_err(cannot("confine the command"))?;
    let mut readable = Vec::new();
    add_readable("/".as_ref(), &hidden, &mut readable);
    let handled = AccessFs::from_write(ABI::V3) | AccessFs::ReadFile;
    let enforce = || {
        let mut rules = Ruleset::default().handle_access(handled)?.create()?;
        for open in readable {
            rules = rules.add_rule(PathBeneath::new(open, AccessFs::ReadFile))?;
        }
        let devices = [
            ("/dev", AccessFs::WriteFile | AccessFs::Truncate),
            ("/proc", AccessFs::WriteFile | AccessFs::Truncate),
            ("/dev/shm", handled),
        ];
        let paths = writable
            .iter()
            .map(|it| (it.as_path(), handled))
            .chain(devices.map(|(at, it)| (Path::new(at), it)));
        // A program may open its own output again, as /dev/stdout.
        let streams =
            ["/dev/stdout", "/dev/stderr"].map(Path::new).into_iter().filter(|it| it.is_file());
        for (path, access) in paths.chain(streams.map(|it| (it, handled))) {
            let access = if path.is_dir() { access } else { access & AccessFs::from_file(ABI::V3) };
            if let Ok(open) = PathFd::new(path) {
                rules = rules.add_rule(PathBeneath::new(open, access))?;
            }
        }
        rules.restrict_self().map(|status| status.ruleset)
    };
    let failed =
        |why: String| Error::new(ErrorKind::Denied, format!("cannot confine the command: {why}"));
    match enforce().map_err(|cause: RulesetError| failed(cause.to_string()))? {
        RulesetStatus::NotEnforced => {
            Err(failed("the kernel did not take the Landlock rules".into()))
        }
        _ => Ok(()),
    }
}
