//! `mv` and `ln`, which give a file another name.

use std::collections::HashSet;

use sandfs_core::Kind;

use super::{
    Arguments, Command, Outcome, Process, WithName, base_name, check_distinct, destinations, join,
    parent, quoted, relative, remove::check_own_name,
};
use crate::shell::protocol::Change;

pub(super) const COMMANDS: &[Command] = &[
    Command::blocking(
        "mv",
        "-f --force, -n --no-clobber, -u --update, -t --target-directory DIR, \
         -T --no-target-directory, -v --verbose",
        "SOURCE... DESTINATION",
        mv,
    ),
    Command::blocking(
        "ln",
        "-s --symbolic, -f --force, -n --no-dereference, -r --relative, \
         -t --target-directory DIR, -T --no-target-directory, -v --verbose",
        "TARGET... [NAME]",
        ln,
    ),
];

fn mv(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let keeps_existing = args.last_of(&["-f", "-n"]) == Some("-n");
    let mut written = HashSet::new();
    p.for_each(destinations(p, args, |name| p.is_dir(name))?, |p, (from, to)| {
        let source = p.lstat(from)?;
        check_own_name(p, from)?;
        if let Ok(replaced) = p.lstat(&to) {
            if keeps_existing {
                return Ok(());
            }
            check_distinct(p, from, &to, &replaced)?;
            if args.has("-u") && source.kind != Kind::Dir && replaced.mtime >= source.mtime {
                return Ok(());
            } else if written.contains(&to) {
                return Err(format!("will not overwrite just-created {}", quoted(&to)).into());
            }
        }
        let moved = p.host.change(Change::Rename { from: p.path(from), to: p.path(&to) });
        moved.with_name(&format!("cannot move {} to {}", quoted(from), quoted(&to)))?;
        if args.has("-v") {
            p.println(&format!("renamed {} -> {}", quoted(from), quoted(&to)));
        }
        written.insert(to);
        Ok(())
    })
}

fn ln(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let is_symbolic = args.has("-s");
    if args.has("-r") && !is_symbolic {
        return Err("cannot do --relative without --symbolic".into());
    }
    let is_dir = |name: &str| {
        let attr = if args.has("-n") { p.lstat(name) } else { p.stat(name) };
        attr.is_ok_and(|attr| attr.kind == Kind::Dir)
    };
    let links = match &args.operands[..] {
        [target] if !args.has_any(&["-t", "-T"]) => vec![(&**target, join(".", base_name(target)))],
        _ => destinations(p, args, is_dir)?,
    };
    p.for_each(links, |p, (target, name)| {
        if !is_symbolic && p.lstat(target)?.kind == Kind::Dir {
            return Err(format!("{target}: hard link not allowed for directory").into());
        }
        if args.has("-f") && p.lstat(&name).is_ok_and(|attr| attr.kind != Kind::Dir) {
            let entry = |path: &str| p.resolve(parent(path)).map(|dir| join(&dir, base_name(path)));
            if entry(target).ok() == entry(&name).ok() {
                return Err(
                    format!("{} and {} are the same file", quoted(target), quoted(&name)).into()
                );
            }
            p.remove(&name, false)?;
        }
        let mut target = target.to_owned();
        if args.has("-r") {
            target = relative(&p.resolve(parent(&name))?, &p.resolve(&target)?);
        }
        if is_symbolic { p.symlink(&target, &name) } else { p.hard_link(&target, &name) }?;
        if args.has("-v") {
            let arrow = if is_symbolic { "->" } else { "=>" };
            p.println(&format!("{} {arrow} {}", quoted(&name), quoted(&target)));
        }
        Ok(())
    })
}
