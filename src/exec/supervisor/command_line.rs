//! Starts a command on Windows as a prompt there would.

use std::{
    env,
    ffi::{OsStr, OsString},
    os::windows::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

/// The extensions of the files that can be started without a shell, in Windows's default order.
const RUNNABLE: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

fn is_runnable(extension: &str) -> bool {
    RUNNABLE.iter().any(|it| it.eq_ignore_ascii_case(extension))
}

/// Finds a program that is named without its extension, by `PATH` and `PATHEXT`. The standard
/// library tries only `.exe`, but `npm` is `npm.cmd`.
fn find(program: &OsStr) -> Option<PathBuf> {
    let path = Path::new(program);
    if path.extension().is_some_and(|it| is_runnable(&format!(".{}", it.display()))) {
        return None;
    }
    let candidates = if path.file_name() == Some(program) {
        let dirs = Vec::from_iter(env::split_paths(&env::var_os("PATH")?));
        // An empty entry would stand for the working directory.
        dirs.iter().filter(|dir| !dir.as_os_str().is_empty()).map(|dir| dir.join(path)).collect()
    } else {
        vec![path.to_owned()]
    };
    let extensions = env::var("PATHEXT").unwrap_or_else(|_| RUNNABLE.join(";"));
    let extensions = Vec::from_iter(extensions.split(';').filter(|it| is_runnable(it)));
    candidates.iter().find_map(|candidate| {
        let mut files =
            extensions.iter().map(|extension| candidate.with_added_extension(&extension[1..]));
        std::path::absolute(files.find(|file| file.is_file())?).ok()
    })
}

/// Splits the arguments of `cmd [SWITCHES] /C LINE` into the switches and the line.
fn split_cmd_line<'a>(
    program: &OsStr,
    args: &'a [&'a OsStr],
) -> Option<(&'a [&'a OsStr], &'a OsStr)> {
    let name = Path::new(program).file_name()?;
    if !name.eq_ignore_ascii_case("cmd") && !name.eq_ignore_ascii_case("cmd.exe") {
        return None;
    }
    let takes_line =
        |arg: &&OsStr| arg.eq_ignore_ascii_case("/C") || arg.eq_ignore_ascii_case("/K");
    match args.split_at(args.iter().position(takes_line)? + 1) {
        (switches, [line]) => Some((switches, line)),
        _ => None,
    }
}

/// Returns a command with the program and arguments of `given`, which Windows runs as a prompt
/// would. Call it in the directory in which the command starts.
pub(super) fn adapt(given: Command) -> Command {
    let program = given.get_program();
    let args = Vec::from_iter(given.get_args());
    let mut command = Command::new(find(program).map_or(program.into(), OsString::from));
    match split_cmd_line(program, &args) {
        // cmd does not undo the usual escaping of quotes. It drops the outer pair, and takes all
        // that is between them as it is.
        Some((switches, line)) => command.args(switches).raw_arg(OsString::from_iter([
            "\"".as_ref(),
            line,
            "\"".as_ref(),
        ])),
        None => command.args(&args),
    };
    command
}
