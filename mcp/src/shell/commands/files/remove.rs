//! `rm`, `rmdir` and `unlink`

use sandfs_core::{ErrorKind, Kind};

use super::{Arguments, Command, Outcome, Process, WithName, base_name, join, parent, quoted};
use crate::shell::protocol::LastSymlink;

pub(super) const COMMANDS: &[Command] = &[
    Command::blocking("rm", "-r -R --recursive, -f --force, -d --dir, -v --verbose", "FILE...", rm),
    Command::blocking("rmdir", "-p --parents, --ignore-fail-on-non-empty", "DIR...", rmdir),
    Command::blocking("unlink", "", "FILE", |p, args| {
        let [name] = args.exactly()?;
        if p.lstat(name)?.kind == Kind::Dir {
            return Err(format!("{name}: Is a directory").into());
        }
        p.remove(name, false)
    }),
];

/// Fails for a path that leads to a directory without being its name, such as `.` or `link/`.
pub(super) fn check_own_name(p: &Process<'_>, path: &str) -> Outcome {
    if ["", ".", ".."].contains(&base_name(path)) {
        return Err(format!("refusing to remove or move {}", quoted(path)).into());
    }
    if path.ends_with('/') && p.lstat(path.trim_end_matches('/'))?.kind == Kind::Symlink {
        return Err(format!("{path}: Not a directory").into());
    }
    Ok(())
}

/// Appends to `lines` what `rm -v` prints for a path and everything below it.
fn report(p: &Process<'_>, path: &str, kind: Kind, lines: &mut String) -> Outcome {
    if kind == Kind::Dir {
        for (name, attr) in p.list(path)? {
            report(p, &join(path, &name), attr.kind, lines)?;
        }
    }
    let noun = if kind == Kind::Dir { "directory " } else { "" };
    *lines += &format!("removed {noun}{}\n", quoted(path));
    Ok(())
}

fn rm(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let is_forced = args.has("-f");
    let names = if is_forced { &args.operands } else { args.required()? };
    p.for_each(names, |p, name| {
        let kind = match p.host.stat(p.path(name), LastSymlink::Keep) {
            Err(error)
                if is_forced && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotDir) =>
            {
                return Ok(());
            }
            found => found.with_name(name)?.kind,
        };
        if kind == Kind::Dir && !args.has_any(&["-r", "-d"]) {
            return Err(format!("{name}: Is a directory").into());
        }
        check_own_name(p, name)?;
        let mut lines = String::new();
        if args.has("-v") {
            report(p, name, kind, &mut lines)?;
        }
        p.remove(name, args.has("-r"))?;
        p.print(&lines);
        Ok(())
    })
}

fn rmdir(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    p.for_each(args.required()?, |p, name| {
        let mut dir = name.as_str();
        loop {
            if p.lstat(dir)?.kind != Kind::Dir {
                return Err(format!("{dir}: Not a directory").into());
            } else if args.has("--ignore-fail-on-non-empty") && !p.list(dir)?.is_empty() {
                return Ok(());
            }
            check_own_name(p, dir)?;
            p.remove(dir, false)?;
            if !args.has("-p") || !dir.trim_end_matches('/').contains('/') {
                return Ok(());
            }
            dir = parent(dir);
        }
    })
}
