//! `tree` and `du`, which sum up a directory.

use std::collections::HashSet;

use globset::GlobSet;
use sandfs_core::{Attr, Kind};

use super::{
    Arguments, Command, FileId, Outcome, Process, base_name, disk_usage, file_id, globs,
    human_size, join,
};

pub(super) const COMMANDS: &[Command] = &[
    Command::blocking("tree", "-a, -d, -L N, -I GLOBS, --dirsfirst, --noreport", "[DIR...]", tree)
        .failing_with(2),
    Command::blocking(
        "du",
        "-s --summarize, -a --all, -c --total, -d --max-depth N, -h --human-readable, -k, -m, \
         -b --bytes, --apparent-size, --exclude GLOB",
        "[FILE...]",
        du,
    )
    .excluding(&["-s -a", "-s -d"]),
];

fn roots(args: &Arguments) -> Vec<&str> {
    if args.operands.is_empty() { vec!["."] } else { args.inputs() }
}

struct Tree<'a> {
    args: &'a Arguments,
    ignored: GlobSet,
    dirs: u64,
    files: u64,
}

impl Tree<'_> {
    fn print(&mut self, p: &mut Process<'_>, dir: &str, indent: &str, levels: usize) -> Outcome {
        let mut entries = Vec::new();
        for (name, attr) in p.list(dir)? {
            let is_dir = attr.kind != Kind::File && p.is_dir(&join(dir, &name));
            let is_hidden = name.starts_with('.') && !self.args.has("-a");
            if !is_hidden && !self.ignored.is_match(&name) && (is_dir || !self.args.has("-d")) {
                entries.push((name, attr.kind, is_dir));
            }
        }
        if self.args.has("--dirsfirst") {
            entries.sort_by_key(|(_, _, is_dir)| !is_dir);
        }
        for (index, (name, kind, is_dir)) in entries.iter().enumerate() {
            let is_last = index + 1 == entries.len();
            let path = join(dir, name);
            p.print(&format!("{indent}{} {name}", if is_last { "└──" } else { "├──" }));
            if *kind == Kind::Symlink {
                p.print(&format!(" -> {}", p.read_link(&path)?));
            }
            p.println("");
            *if *is_dir { &mut self.dirs } else { &mut self.files } += 1;
            if *kind == Kind::Dir && levels > 1 {
                let below = if is_last { "    " } else { "│\u{a0}\u{a0} " };
                self.print(p, &path, &format!("{indent}{below}"), levels - 1)?;
            }
        }
        Ok(())
    }
}

fn tree(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let levels = args.number::<std::num::NonZeroUsize>("-L")?.map_or(usize::MAX, usize::from);
    let ignored = globs(args.values("-I").flat_map(|list| list.split('|')))?;
    let mut tree = Tree { args, ignored, dirs: 0, files: 0 };
    p.for_each(roots(args), |p, root| {
        p.println(root);
        let before = tree.dirs + tree.files;
        tree.print(p, root, "", levels)?;
        // As in the real `tree`, an empty root is not counted.
        tree.dirs += u64::from(tree.dirs + tree.files > before);
        Ok(())
    })?;
    if !args.has("--noreport") {
        p.print(&format!(
            "\n{} {}",
            tree.dirs,
            if tree.dirs == 1 { "directory" } else { "directories" }
        ));
        if !args.has("-d") {
            p.print(&format!(", {}", crate::report::count(tree.files, "file")));
        }
        p.println("");
    }
    Ok(())
}

struct DiskUsage<'a> {
    args: &'a Arguments,
    excluded: GlobSet,
    max_depth: usize,
    /// The files counted so far, so that one with several names counts once.
    counted: HashSet<FileId>,
}

impl DiskUsage<'_> {
    fn print(&self, p: &mut Process<'_>, bytes: u64, name: &str) {
        let size = match self.args.last_of(&["-h", "-k", "-m", "-b"]) {
            Some("-h") => human_size(bytes, 1024),
            Some("-m") => bytes.div_ceil(1 << 20).to_string(),
            Some("-b") => bytes.to_string(),
            _ => bytes.div_ceil(1 << 10).to_string(),
        };
        p.println(&format!("{size}\t{name}"));
    }

    fn sum(&mut self, p: &mut Process<'_>, path: &str, attr: Attr, depth: usize) -> Outcome<u64> {
        let is_excluded = self.excluded.is_match(path) || self.excluded.is_match(base_name(path));
        if is_excluded || !self.counted.insert(file_id(&attr)) {
            return Ok(0);
        }
        let attr = if attr.is_unsized { p.lstat(path)? } else { attr };
        let is_dir = attr.kind == Kind::Dir;
        let mut bytes = match (self.args.has_any(&["-b", "--apparent-size"]), is_dir) {
            (false, _) => disk_usage(&attr),
            (true, false) => attr.size,
            (true, true) => 0,
        };
        if is_dir {
            for (name, attr) in p.list(path)? {
                bytes += self.sum(p, &join(path, &name), attr, depth + 1)?;
            }
        }
        if depth == 0 || (depth <= self.max_depth && (is_dir || self.args.has("-a"))) {
            self.print(p, bytes, path);
        }
        Ok(bytes)
    }
}

fn du(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let max_depth = if args.has("-s") { 0 } else { args.number("-d")?.unwrap_or(usize::MAX) };
    let excluded = globs(args.values("--exclude"))?;
    let mut usage = DiskUsage { args, excluded, max_depth, counted: HashSet::new() };
    let mut total = 0;
    p.for_each(roots(args), |p, root| {
        total += usage.sum(p, root, p.lstat(root)?, 0)?;
        Ok(())
    })?;
    if args.has("-c") {
        usage.print(p, total, "total");
    }
    Ok(())
}
