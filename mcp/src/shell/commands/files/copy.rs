//! `cp` and `install`

use std::collections::{HashMap, HashSet};

use sandfs_core::{Attr, Kind, SetAttr, SetTime};

use super::{
    Arguments, Command, Failure, FileId, Outcome, Process, UMASK, WithName, check_distinct,
    destinations, file_id, join, mode::changed_mode, parent, quoted,
};
use crate::shell::{
    commands::process::{is_descriptor, is_stdin},
    protocol::Change,
};

pub(super) const COMMANDS: &[Command] = &[
    // `-f` has no effect, since a file's mode never keeps it from being written here.
    Command::blocking(
        "cp",
        "-r -R --recursive, -a --archive, -p, -L --dereference, -P --no-dereference, -f --force, \
         -n --no-clobber, -u --update, -t --target-directory DIR, -T --no-target-directory, \
         --parents, -v --verbose",
        "SOURCE... DESTINATION",
        cp,
    ),
    Command::blocking(
        "install",
        "-D, -d --directory, -m --mode MODE, -t --target-directory DIR, -T --no-target-directory",
        "SOURCE... DESTINATION",
        install,
    )
    .excluding(&["-d -t -T"]),
];

struct Copier<'a> {
    args: &'a Arguments,
    is_recursive: bool,
    follows_symlinks: bool,
    keeps_attributes: bool,
    /// With `-a`, the first copy of each file that has several names.
    first_copies: HashMap<FileId, String>,
}

fn copy_content(p: &Process<'_>, from: &str, to: &str) -> Outcome {
    p.host.change(Change::Copy { from: p.path(from), to: p.path(to) }).with_name(to)
}

fn cp(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let is_recursive = args.has_any(&["-r", "-a"]);
    let follows_symlinks = args.last_of(&["-L", "-P", "-a"]).map_or(!is_recursive, |it| it == "-L");
    let keeps_attributes = args.has_any(&["-p", "-a"]);
    let first_copies = HashMap::new();
    let mut copier =
        Copier { args, is_recursive, follows_symlinks, keeps_attributes, first_copies };
    let last = args.operands.last().map(String::as_str);
    if args.has("--parents")
        && (args.has("-T") || !args.value("-t").or(last).is_some_and(|it| p.is_dir(it)))
    {
        return Err("with --parents, the destination must be a directory".into());
    }
    let mut written = HashSet::new();
    p.for_each(destinations(p, args, |name| p.is_dir(name))?, |p, (from, to)| {
        if from != "-" && [from, &to].into_iter().any(|it| is_stdin(it) || is_descriptor(it)) {
            return Err(Failure::Unsupported("a stream cannot be copied; use cat".into()));
        } else if args.has("--parents") {
            p.lstat(from)?;
            make_parents(p, args, from, &to)?;
        }
        if !p.is_dir(from) && !written.insert(to.clone()) && !args.has("-n") {
            return Err(format!("will not overwrite just-created {}", quoted(&to)).into());
        }
        copier.copy(p, from, &to)
    })
}

fn make_parents(p: &mut Process<'_>, args: &Arguments, from: &str, to: &str) -> Outcome {
    let dir = parent(to);
    if !p.is_dir(dir) {
        make_parents(p, args, parent(from), dir)?;
        p.mkdir(dir, false)?;
        if args.has("-v") {
            p.println(&format!("{} -> {dir}", parent(from)));
        }
    }
    Ok(())
}

impl Copier<'_> {
    fn report(&self, p: &mut Process<'_>, from: &str, to: &str) {
        if self.args.has("-v") {
            p.println(&format!("{} -> {}", quoted(from), quoted(to)));
        }
    }

    fn copy(&mut self, p: &mut Process<'_>, from: &str, to: &str) -> Outcome {
        let source = if self.follows_symlinks { p.stat(from)? } else { p.lstat(from)? };
        let is_new = p.lstat(to).is_err();
        let is_done = match source.kind {
            Kind::Dir => self.copy_dir(p, from, to, is_new).map(|()| true)?,
            _ => self.copy_leaf(p, from, to, &source, is_new)?,
        };
        if !is_done || source.kind == Kind::Symlink {
            return Ok(());
        }
        let mode = source.mode & 0o777 & !UMASK;
        if self.keeps_attributes {
            let mtime = Some(SetTime::To(source.mtime));
            p.set_attr(to, SetAttr { mode: Some(source.mode), mtime, ..SetAttr::default() })?;
        } else if is_new && (source.kind == Kind::Dir || mode != source.mode) {
            p.set_mode(to, mode)?;
        }
        Ok(())
    }

    fn copy_dir(&mut self, p: &mut Process<'_>, from: &str, to: &str, is_new: bool) -> Outcome {
        if !self.is_recursive {
            return Err(format!("-r not specified; omitting directory {}", quoted(from)).into());
        } else if join(&p.resolve(to)?, "").starts_with(&join(&p.resolve(from)?, "")) {
            return Err(format!("cannot copy {} into itself, {}", quoted(from), quoted(to)).into());
        }
        let entries = p.list(from)?;
        if is_new {
            p.mkdir(to, false)?;
            self.report(p, from, to);
        } else if !p.is_dir(to) {
            return Err(format!("cannot overwrite non-directory {}", quoted(to)).into());
        }
        p.for_each(entries, |p, (name, _)| self.copy(p, &join(from, &name), &join(to, &name)))
    }

    /// Copies anything but a directory. Returns `false` if a flag made it skip the file.
    fn copy_leaf(
        &mut self,
        p: &mut Process<'_>,
        from: &str,
        to: &str,
        source: &Attr,
        is_new: bool,
    ) -> Outcome<bool> {
        let is_symlink = source.kind == Kind::Symlink;
        if !is_new {
            if self.args.has("-n") {
                return Ok(false);
            }
            let replaced = if is_symlink { p.lstat(to)? } else { p.stat(to)? };
            check_distinct(p, from, to, &replaced)?;
            if replaced.kind == Kind::Dir {
                return Err(format!("cannot overwrite directory {}", quoted(to)).into());
            } else if self.args.has("-u") && replaced.mtime >= source.mtime {
                return Ok(false);
            } else if is_symlink {
                p.remove(to, false)?;
            }
        }
        self.report(p, from, to);
        match (source.kind, self.first_copies.get(&file_id(source))) {
            (_, Some(first)) if is_new => p.hard_link(first, to)?,
            (Kind::Symlink, _) => p.symlink(&p.read_link(from)?, to)?,
            (Kind::File, _) => copy_content(p, from, to)?,
            _ => return Err(Failure::Unsupported(format!("{from} is a special file"))),
        }
        if self.args.has("-a") && source.links > 1 {
            self.first_copies.insert(file_id(source), to.into());
        }
        Ok(true)
    }
}

fn install(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let makes_dirs = args.has("-d");
    let change = args.value("-m").unwrap_or("755");
    let mode = changed_mode(change, 0, makes_dirs)?;
    if makes_dirs && change.parse::<u32>().is_err() {
        return Err(Failure::Unsupported("with -d, -m is supported only in octal".into()));
    } else if makes_dirs {
        return p.for_each(args.required()?, |p, dir| {
            p.mkdir(dir, true)?;
            p.set_mode(dir, mode)
        });
    }
    if args.has("-D")
        && let Some(dir) = args.value("-t")
    {
        p.mkdir(dir, true)?;
    }
    p.for_each(destinations(p, args, |name| p.is_dir(name))?, |p, (from, to)| {
        if p.stat(from)?.kind == Kind::Dir {
            return Err(format!("omitting directory {}", quoted(from)).into());
        } else if args.has("-D") {
            p.mkdir(parent(&to), true)?;
        }
        if let Ok(replaced) = p.lstat(&to) {
            check_distinct(p, from, &to, &replaced)?;
            if replaced.kind == Kind::Dir {
                return Err(format!("cannot overwrite directory {}", quoted(&to)).into());
            }
            p.remove(&to, false)?;
        }
        copy_content(p, from, &to)?;
        p.set_mode(&to, mode)
    })
}
