//! Makes the programs that a command needs from the machine's `/tmp` visible in the sandbox's
//! private one.
//!
//! Only what the command names is shown, and read-only: an interpreter or a venv that is installed
//! there, a folder on a search path, and the socket of ssh's agent.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use super::Plan;
use crate::{
    exec::init::mounts::{attach, clone_tree, create_mount_point},
    platform::system::path_of_open,
};

/// The variables that name what programs load or talk to.
const VARIABLES: [&str; 7] = [
    "PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
    "NODE_PATH",
    "LD_LIBRARY_PATH",
    "SSH_AUTH_SOCK",
];
const MAX_SYMLINKS: usize = 16;

/// Mounts paths from the machine's temporary folders into the private ones.
struct Revealer<'a> {
    /// The path of each private folder, with the machine's own folder that it covers.
    covered: &'a [(PathBuf, File)],
    hidden: Vec<&'a Path>,
}

impl Revealer<'_> {
    /// Returns a path that reaches the host's node at `path`, if a private folder of the sandbox
    /// covers it.
    fn original(&self, path: &Path) -> Option<PathBuf> {
        let (rest, dir) =
            self.covered.iter().find_map(|(at, dir)| Some((path.strip_prefix(at).ok()?, dir)))?;
        let is_plain = rest.components().all(|it| matches!(it, std::path::Component::Normal(_)));
        (is_plain && rest.iter().next().is_some()).then(|| path_of_open(dir).join(rest))
    }

    /// Mounts the installation that `path` belongs to. If that cannot be shown, it mounts the
    /// program's folder, or else only `path`.
    fn show(&self, path: &Path) {
        if path.symlink_metadata().is_ok()
            || self.original(path).is_none_or(|it| it.symlink_metadata().is_err())
        {
            return;
        }
        let prefix = path.ancestors().take(2).find(|it| it.ends_with("bin")).and_then(Path::parent);
        let is_program = self.original(path).is_some_and(|it| it.is_file() || it.is_symlink());
        let folder = if is_program { path.parent() } else { None };
        for shown in [prefix, folder, Some(path)].into_iter().flatten() {
            let is_secret =
                self.hidden.iter().any(|it| it.starts_with(shown) || shown.starts_with(it));
            if !is_secret
                && !shown.exists()
                && let Some(original) = self.original(shown)
                && let Ok(tree) = clone_tree(&original)
            {
                let _ = create_mount_point(&tree, shown).and_then(|()| attach(&tree, shown));
                return;
            }
        }
    }

    /// Shows a program, the targets of its symlinks, and the interpreter of a script.
    fn show_program(&self, mut path: PathBuf) {
        for _ in 0..MAX_SYMLINKS {
            self.show(&path);
            let Some(next) = fs::read_link(&path).ok().or_else(|| interpreter(&path)) else {
                return;
            };
            path = path.with_file_name(next);
        }
    }
}

/// Returns the interpreter that a script's `#!` line names.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = [0; 256];
    let len = File::open(Some(script).filter(|it| it.is_file())?).ok()?.read(&mut start).ok()?;
    let word = start[..len]
        .strip_prefix(b"#!")?
        .trim_ascii_start()
        .split(u8::is_ascii_whitespace)
        .next()?;
    Some(OsStr::from_bytes(word).into())
}

/// Shows all that the command's variables and arguments name. Call it inside the sandbox.
pub(super) fn programs(plan: &Plan, command: &Command, covered: &[(PathBuf, File)]) {
    let hidden =
        [&plan.sandfs_home].into_iter().chain(&plan.sandbox.hidden).map(|it| &**it).collect();
    let revealer = Revealer { covered, hidden };
    let root = &plan.sandbox.root;
    for value in VARIABLES.iter().filter_map(env::var_os) {
        for dir in env::split_paths(&value).filter(|it| revealer.original(it).is_some()) {
            revealer.show(&dir);
            revealer.show_program(dir.join("python"));
        }
    }
    // A shell script may name an installed program anywhere in its text. A path outside a `bin`
    // folder is more likely one that it wants to write.
    let is_break = |byte: &u8| byte.is_ascii_whitespace() || b"'\"=;&|()<>`".contains(byte);
    let words =
        command.get_args().flat_map(|word| word.as_bytes().split(is_break)).map(OsStr::from_bytes);
    let is_installed = |path: &&Path| path.parent().is_some_and(|dir| dir.ends_with("bin"));
    for path in
        words.map(Path::new).filter(is_installed).filter(|it| revealer.original(it).is_some())
    {
        revealer.show_program(path.into());
    }
    let own = [command.get_program(), ".venv/bin/python".as_ref(), "venv/bin/python".as_ref()];
    own.into_iter().for_each(|program| revealer.show_program(root.join(program)));
}
