//! Runs the merge drivers and the `textconv` programs of the user's git configuration.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
};

use bytes::Bytes;
use sandfs_core::{WorkspacePath, blocking, os_str};
use sandfs_sources::GitDriver;
use tempfile::TempDir;

use crate::{Limits, Problem, Status, format::Outcome, job::Input, render::visible};

/// The placeholders of a merge driver's command, in the order of the shell's arguments.
const PLACEHOLDERS: &str = "OABLPSXY";

/// Replaces each placeholder with a reference to the shell's argument, quoted to suit its place.
/// The shell therefore never reads a file's name as code.
fn with_arguments(line: &str) -> String {
    let mut script = String::new();
    let mut quote = None;
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            '%' => {
                let next = chars.next();
                match (next.and_then(|next| PLACEHOLDERS.find(next)).map(|it| it + 1), quote) {
                    (Some(number), None) => script += &format!("\"${number}\""),
                    (Some(number), Some('"')) => script += &format!("${{{number}}}"),
                    (Some(number), Some(_)) => script += &format!("'\"${number}\"'"),
                    (None, _) => {
                        script.extend(['%'].into_iter().chain(next.filter(|it| *it != '%')))
                    }
                }
                continue;
            }
            '\\' if quote != Some('\'') => {
                script.extend([c].into_iter().chain(chars.next()));
                continue;
            }
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
        script.push(c);
    }
    script
}

/// Kills a process group when it is dropped, so that nothing of a driver outlasts its time limit.
#[cfg(unix)]
struct Group(Option<rustix::process::Pid>);

#[cfg(unix)]
impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
    }
}

/// One run of a driver, with a private folder for its files.
struct Run<'a> {
    driver: &'a GitDriver,
    limits: Limits,
    dir: TempDir,
}

fn failed(cause: impl std::fmt::Display) -> Problem {
    Problem::new(Status::Failed, format!("it could not be run: {cause}"))
}

impl<'a> Run<'a> {
    fn new(driver: &'a GitDriver, limits: Limits) -> Outcome<Self> {
        Ok(Self { driver, limits, dir: tempfile::tempdir().map_err(failed)? })
    }

    /// Writes a version to a file that has its extension, by which programs choose their parser.
    async fn write(&self, stem: &str, input: &Input) -> Outcome<PathBuf> {
        let extension = input.extension.replace(|c: char| !c.is_ascii_alphanumeric(), "");
        let path = self.dir.path().join(stem).with_extension(extension);
        let bytes = input.bytes.clone();
        blocking(move || Ok(fs::write(&path, bytes).map(|()| path)))
            .await
            .map_err(failed)?
            .map_err(failed)
    }

    async fn read(&self, path: PathBuf) -> Outcome<Bytes> {
        if fs::metadata(&path).map_err(failed)?.len() > self.limits.size {
            return Err(self.limits.too_large());
        }
        Ok(blocking(move || Ok(fs::read(path))).await.map_err(failed)?.map_err(failed)?.into())
    }

    fn output(&self, stream: &str) -> PathBuf {
        self.dir.path().join(format!("{stream}.log"))
    }

    /// Runs a script, and fails unless it ends with status 0.
    async fn run(&self, script: &str, arguments: &[OsString]) -> Outcome<()> {
        let mut command = self.driver.shell(self.dir.path());
        command.args(["-c", script, "sh"]).args(arguments).stdin(Stdio::null());
        command.stdout(File::create(self.output("stdout")).map_err(failed)?);
        command.stderr(File::create(self.output("stderr")).map_err(failed)?);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child =
            tokio::process::Command::from(command).kill_on_drop(true).spawn().map_err(failed)?;
        #[cfg(unix)]
        let mut group = Group(child.id().and_then(|id| rustix::process::Pid::from_raw(id as i32)));
        let ended = tokio::time::timeout(self.limits.time, child.wait()).await;
        let status = ended.map_err(|_| self.limits.too_slow())?.map_err(failed)?;
        // The leader has been reaped, so its number may soon belong to another process.
        #[cfg(unix)]
        group.0.take();
        if status.success() { Ok(()) } else { Err(failure(status, &self.output("stderr"))) }
    }
}

/// Describes how a driver ended, with the last line that it printed.
fn failure(status: ExitStatus, stderr: &Path) -> Problem {
    let mut printed = Vec::new();
    let _ =
        File::open(stderr).and_then(|file| io::Read::take(file, 1 << 16).read_to_end(&mut printed));
    let printed = String::from_utf8_lossy(&printed);
    let last = printed.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    let last = visible(&last[..last.floor_char_boundary(200)]);
    let said = if last.is_empty() { String::new() } else { format!(" ({last})") };
    // Shells report a missing program and a signal with the higher statuses.
    let is_conflict = status.code().is_some_and(|code| code < 126);
    let kind = if is_conflict { Status::Changed } else { Status::Failed };
    Problem::new(kind, format!("it ended with {status}{said}"))
}

/// Has a merge driver merge the common ancestor, our side and their side of the file at `path`.
pub(crate) async fn merge(
    driver: &GitDriver,
    path: &WorkspacePath,
    versions: &[Input; 3],
    limits: Limits,
) -> Outcome<Bytes> {
    const SIDES: [&str; 3] = ["base", "ours", "theirs"];
    let run = Run::new(driver, limits)?;
    let mut arguments = Vec::<OsString>::new();
    for (stem, version) in SIDES.iter().zip(versions) {
        arguments.push(run.write(stem, version).await?.into());
    }
    // A name that begins with a dash must not be taken for an option.
    let prefix: &[u8] = if path.relative().starts_with(b"-") { b"./" } else { b"" };
    arguments.extend(["7".into(), os_str(&[prefix, path.relative()].concat()).into_owned()]);
    arguments.extend(SIDES.map(OsString::from));
    run.run(&with_arguments(&driver.command), &arguments).await?;
    run.read(arguments[1].clone().into()).await
}

/// Returns what a `textconv` program prints for one version.
pub(crate) async fn convert(driver: &GitDriver, input: &Input, limits: Limits) -> Outcome<Bytes> {
    let run = Run::new(driver, limits)?;
    let file = run.write("content", input).await?;
    run.run(&format!("{} \"$@\"", driver.command), &[file.into()]).await?;
    run.read(run.output("stdout")).await
}

#[test]
fn placeholders_become_arguments_however_they_are_quoted() {
    let script = with_arguments(r#"m %O "a %A" 'b %P' \"%B 5%% %z"#);
    assert_eq!(script, r#"m "$1" "a ${2}" 'b '"$5"'' \""$3" 5% %z"#);
}
