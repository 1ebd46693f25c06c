//! Confines a command on macOS, under `sandbox-exec`.

use std::{ffi::OsString, path::Path};

/// What is denied in a hidden folder, and allowed again in a writable one. Both rules must name the
/// same operations: one for `file-read-data` wins over any for `file-read*`, whatever their order.
const FILE_OPERATIONS: &str = "file-read-data file-write*";

/// Devices, and the temporary files of xcrun, mktemp and Foundation. Those are in the folder that
/// `getconf DARWIN_USER_TEMP_DIR` prints, whatever `TMPDIR` says. cc and git start through xcrun.
const ALWAYS_WRITABLE: &str = r#"(subpath "/dev") (regex #"^/private/var/folders/[^/]+/[^/]+/T/(xcrun_db|tmp[.]|TemporaryItems)")"#;

/// Returns the arguments of `sandbox-exec`. Paths are passed as parameters, so that none is read as
/// part of a rule. If several rules for one operation match an access, the last one counts.
fn arguments(hidden: &[&Path], writable: &[&Path], no_network: bool) -> Vec<OsString> {
    let mut profile = format!(
        "(version 1) (allow default) (deny file-write*) (allow file-write* {ALWAYS_WRITABLE})"
    );
    let mut words = Vec::new();
    let hidden = hidden.iter().map(|path| (path, "deny"));
    let writable = writable.iter().map(|path| (path, "allow"));
    for (number, (path, action)) in hidden.chain(writable).enumerate() {
        let filter = format!("(subpath (param \"P{number}\"))");
        profile += &format!(" ({action} {FILE_OPERATIONS} {filter})");
        profile += &format!(" ({action} network-outbound (remote unix-socket {filter}))");
        let mut parameter = OsString::from(format!("P{number}="));
        parameter.push(path);
        words.extend(["-D".into(), parameter]);
    }
    // A workspace can lie inside a hidden folder, and many tools list each folder above their own.
    profile += " (allow file-read-data (vnode-type DIRECTORY))";
    if no_network {
        profile += " (deny network-outbound (remote ip)) \
                    (allow network-outbound (remote ip \"localhost:*\"))";
    }
    words.extend(["-p".into(), profile.into(), "--".into()]);
    words
}

#[cfg(target_os = "macos")]
const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Fails if `sandbox-exec` does not work, as inside another sandbox.
#[cfg(target_os = "macos")]
pub(super) fn probe() -> Result<(), String> {
    let ran = std::process::Command::new(PROGRAM)
        .args(arguments(&[], &[], false))
        .arg("/usr/bin/true")
        .output();
    if ran.is_ok_and(|it| it.status.success()) {
        Ok(())
    } else {
        Err("sandbox-exec does not work here".into())
    }
}

/// Returns a command that runs `command` under `sandbox-exec`.
#[cfg(target_os = "macos")]
pub(super) fn wrap(
    plan: &super::Plan,
    command: &std::process::Command,
) -> std::io::Result<std::process::Command> {
    let (writable, hidden) = plan.rule_paths()?;
    // Rules are matched against paths without symlinks, and `/tmp` and `/var` are symlinks.
    let real = |path: &Path| std::fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let hidden = Vec::from_iter(hidden.into_iter().map(real));
    let writable = Vec::from_iter(writable.iter().map(|path| real(path)));
    let mut wrapped = std::process::Command::new(PROGRAM);
    wrapped.args(arguments(
        &Vec::from_iter(hidden.iter().map(|it| &**it)),
        &Vec::from_iter(writable.iter().map(|it| &**it)),
        plan.no_network,
    ));
    wrapped.arg(command.get_program()).args(command.get_args());
    Ok(wrapped)
}

#[test]
fn a_path_is_never_part_of_the_profile() {
    let odd = Path::new("/home/runs/a\") (allow default) (\"");
    let words = arguments(&[Path::new("/home")], &[odd], true);
    let words = Vec::from_iter(words.iter().map(|it| it.to_str().unwrap()));
    assert_eq!(words[..5], ["-D", "P0=/home", "-D", &format!("P1={}", odd.display()), "-p"]);
    let position = |rule: &str| words[5].find(rule).unwrap();
    let denied = position("(deny file-read-data file-write* (subpath (param \"P0\")))");
    assert!(denied < position("(allow file-read-data file-write* (subpath (param \"P1\")))"));
    assert!(position("(deny file-write*)") < denied && position("(remote ip)") > denied);
    assert!(!words[5].contains("/home"));
}
