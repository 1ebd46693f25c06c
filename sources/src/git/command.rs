//! Runs the `git` program so that it cannot prompt, hang or show a password.

use std::{
    io::{self, Read, Write},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc::{RecvTimeoutError, Sender, channel},
    thread,
    time::Duration,
};

use crate::{Environment, PathClassifier};

/// Prefixes of the variables that git does not get. They would lead it to another repository, make
/// it prompt, or have it print credentials.
const REMOVED_VARIABLES: [&str; 13] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CURL_VERBOSE",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_TRACE",
    "GIT_WORK_TREE",
    "SSH_ASKPASS",
];
/// The variables that git always gets.
const FIXED_VARIABLES: [(&str, &str); 5] = [
    ("GCM_INTERACTIVE", "never"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("LC_ALL", "C"),
    ("SSH_ASKPASS_REQUIRE", "never"),
];
/// The settings that git always gets. They turn off hooks and background work, and keep fetches
/// simple.
const FIXED_SETTINGS: [(&str, &str); 7] = [
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("fetch.negotiationAlgorithm", "noop"),
    ("fetch.unpackLimit", "1"),
    ("fetch.writeCommitGraph", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

/// How long a command that uses no server may be silent.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// How long to wait for the rest of the output once git has ended.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(300);

/// A builder for one run of git. Settings are passed in the environment, which other users cannot
/// read.
pub(crate) struct GitCommand {
    pub command: Command,
    /// How long git may be silent.
    timeout: Duration,
    /// How many settings the environment holds so far.
    setting_count: usize,
}

/// Sends what a pipe gives to a channel, tagged with `stream`, on a new thread. An empty message
/// marks the end.
fn forward(mut pipe: impl Read + Send + 'static, stream: usize, to: Sender<(usize, Vec<u8>)>) {
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(len @ 1..) = pipe.read(&mut buffer)
            && to.send((stream, buffer[..len].into())).is_ok()
        {}
        let _ = to.send((stream, Vec::new()));
    });
}

/// Makes the command start in a new session, which has no terminal and its own process group.
#[cfg(unix)]
#[allow(unsafe_code, reason = "std has no other way to start a session")]
fn detach(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: setsid is one system call, and touches no memory or lock of the forked process.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// Kills git and the helpers that it started.
fn kill(child: &mut Child) {
    #[cfg(unix)]
    let _ = rustix::process::kill_process_group(
        rustix::process::Pid::from_child(child),
        rustix::process::Signal::KILL,
    );
    let _ = child.kill();
    let _ = child.wait();
}

/// Returns the last lines of git's error output as one line, without progress and hints.
fn error_summary(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr);
    let is_informative = |line: &&str| {
        let is_progress = line.contains("% (")
            || line.contains(" objects: ")
            || line.contains("Total ")
            || line.contains("Delta compression");
        !line.is_empty() && !is_progress && !line.starts_with("hint:")
    };
    let lines: Vec<_> = text.split(['\n', '\r']).map(str::trim).filter(is_informative).collect();
    let last =
        lines[lines.len().saturating_sub(6)..].iter().map(|it| it.trim_start_matches("fatal: "));
    Vec::from_iter(last).join("; ").replace(char::is_control, " ")
}

impl GitCommand {
    pub fn new(git_dir: &Path, environment: &Environment, classifier: &dyn PathClassifier) -> Self {
        let mut command = Command::new("git");
        let is_wanted =
            |(name, _): &(&str, &str)| !REMOVED_VARIABLES.iter().any(|it| name.starts_with(it));
        command.env_clear().envs(environment.iter().filter(is_wanted)).envs(FIXED_VARIABLES);
        command.env("PATH", environment.search_path(classifier));
        command.env("GIT_DIR", git_dir).current_dir(git_dir);
        // Without a terminal, ssh cannot prompt either.
        #[cfg(unix)]
        detach(&mut command);
        let setting_count =
            environment.get("GIT_CONFIG_COUNT").and_then(|it| it.parse().ok()).unwrap_or(0);
        let git = Self { command, timeout: environment.network_timeout(), setting_count };
        FIXED_SETTINGS.iter().fold(git, |git, (key, value)| git.set(key, value))
    }

    /// Like [`Self::new`], for a command that uses no server and may therefore be silent for long.
    pub fn local(
        git_dir: &Path,
        environment: &Environment,
        classifier: &dyn PathClassifier,
    ) -> Self {
        Self { timeout: LOCAL_TIMEOUT, ..Self::new(git_dir, environment, classifier) }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Adds a setting, as `git -c KEY=VALUE` would.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        let number = self.setting_count;
        self.setting_count = number.saturating_add(1);
        self.command
            .env(format!("GIT_CONFIG_KEY_{number}"), key)
            .env(format!("GIT_CONFIG_VALUE_{number}"), value);
        self.command.env("GIT_CONFIG_COUNT", self.setting_count.to_string());
        self
    }

    /// Runs git with `input` on stdin, and returns its stdout.
    ///
    /// It fails with [`io::ErrorKind::TimedOut`] once git has been silent for too long, so a
    /// transfer needs `--progress`.
    pub fn run(self, args: &[impl AsRef<std::ffi::OsStr>], input: Vec<u8>) -> io::Result<Vec<u8>> {
        self.check_version()?;
        self.run_any_version(args, input)
    }

    fn check_version(&self) -> io::Result<()> {
        let variables = || self.command.get_envs().filter_map(|(name, it)| Some((name, it?)));
        let path = variables().find(|(name, _)| name.eq_ignore_ascii_case("PATH"));
        super::version::check(path.unwrap_or_default().1.into(), || {
            let mut command = Command::new("git");
            command.env_clear().envs(variables());
            #[cfg(unix)]
            detach(&mut command);
            let git = Self { command, timeout: LOCAL_TIMEOUT, setting_count: 0 };
            git.run_any_version(&["--version"], Vec::new())
        })
    }

    fn run_any_version(
        mut self,
        args: &[impl AsRef<std::ffi::OsStr>],
        input: Vec<u8>,
    ) -> io::Result<Vec<u8>> {
        self.command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let cannot_start =
            |cause| io::Error::other(format!("cannot start git ({cause}); install it"));
        let mut child = self.command.spawn().map_err(cannot_start)?;
        let (sender, receiver) = channel();
        let timeout = self.timeout;
        if let Some(((mut stdin, stdout), stderr)) =
            child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take())
        {
            thread::spawn(move || stdin.write_all(&input));
            forward(stdout, 0, sender.clone());
            forward(stderr, 1, sender);
        }
        let mut printed = [Vec::new(), Vec::new()];
        let mut has_exited = false;
        loop {
            // A credential cache or an ssh master may keep stderr open after git has ended.
            let wait = if has_exited { DRAIN_TIMEOUT } else { timeout };
            match receiver.recv_timeout(wait) {
                Ok((stream, bytes)) => {
                    has_exited |= stream == 0 && bytes.is_empty() && child.wait().is_ok();
                    printed[stream].extend(bytes);
                }
                Err(RecvTimeoutError::Timeout) if !has_exited => {
                    kill(&mut child);
                    return Err(io::Error::new(
                        io::ErrorKind::TimedOut,
                        format!("no answer in {timeout:?}"),
                    ));
                }
                Err(_) => break,
            }
        }
        let [stdout, stderr] = printed;
        match child.wait()? {
            status if status.success() => Ok(stdout),
            status if stderr.is_empty() => {
                Err(io::Error::other(format!("git ended with {status}")))
            }
            _ => Err(io::Error::other(error_summary(&stderr))),
        }
    }
}
