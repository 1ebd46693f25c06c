//! Runs the `git` program so that it cannot prompt, wait for ever or show a password.

use std::{
    io::{self, Read, Write},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc::{RecvTimeoutError, Sender, channel},
    thread,
    time::Duration,
};

use crate::{Environment, PathClassifier};

/// They would lead git to another repository, make it prompt, or have it print credentials.
const UNWANTED: [&str; 13] = [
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
const WANTED: [(&str, &str); 5] = [
    ("GCM_INTERACTIVE", "never"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("LC_ALL", "C"),
    ("SSH_ASKPASS_REQUIRE", "never"),
];
const SETTINGS: [(&str, &str); 7] = [
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("fetch.negotiationAlgorithm", "noop"),
    ("fetch.unpackLimit", "1"),
    ("fetch.writeCommitGraph", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

const LOCAL_PATIENCE: Duration = Duration::from_secs(30 * 60);
/// How long the last output may take once git has ended.
const LAST_OUTPUT: Duration = Duration::from_millis(300);

/// One run of git. Settings go through the environment, which other users cannot read.
pub(crate) struct Git {
    pub command: Command,
    /// How long it may be silent.
    timeout: Duration,
    settings: usize,
}

fn forward(mut pipe: impl Read + Send + 'static, stream: usize, to: Sender<(usize, Vec<u8>)>) {
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(len @ 1..) = pipe.read(&mut buffer)
            && to.send((stream, buffer[..len].into())).is_ok()
        {}
        let _ = to.send((stream, Vec::new()));
    });
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "std has no other way to start a session")]
fn detach(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: setsid is one system call, and touches no memory or lock of the forked process.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// Ends git with its helpers.
fn kill(child: &mut Child) {
    #[cfg(unix)]
    let _ = rustix::process::kill_process_group(
        rustix::process::Pid::from_child(child),
        rustix::process::Signal::KILL,
    );
    let _ = child.kill();
    let _ = child.wait();
}

/// What git complained of, without its progress.
fn complaint(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr);
    let is_telling = |line: &&str| {
        let is_progress = line.contains("% (")
            || line.contains(" objects: ")
            || line.contains("Total ")
            || line.contains("Delta compression");
        !line.is_empty() && !is_progress && !line.starts_with("hint:")
    };
    let lines: Vec<_> = text.split(['\n', '\r']).map(str::trim).filter(is_telling).collect();
    let last =
        lines[lines.len().saturating_sub(6)..].iter().map(|it| it.trim_start_matches("fatal: "));
    Vec::from_iter(last).join("; ").replace(char::is_control, " ")
}

impl Git {
    pub fn new(git_dir: &Path, environment: &Environment, classifier: &dyn PathClassifier) -> Self {
        let mut command = Command::new("git");
        let is_wanted = |(name, _): &(&str, &str)| !UNWANTED.iter().any(|it| name.starts_with(it));
        command.env_clear().envs(environment.iter().filter(is_wanted)).envs(WANTED);
        command.env("PATH", environment.search_path(classifier));
        command.env("GIT_DIR", git_dir).current_dir(git_dir);
        // With no terminal, ssh cannot ask either.
        #[cfg(unix)]
        detach(&mut command);
        let settings =
            environment.get("GIT_CONFIG_COUNT").and_then(|it| it.parse().ok()).unwrap_or(0);
        let git = Self { command, timeout: environment.network_timeout(), settings };
        SETTINGS.iter().fold(git, |git, (key, value)| git.set(key, value))
    }

    /// Like [`Self::new`], for a command that asks no server, and so may be silent for long.
    pub fn local(
        git_dir: &Path,
        environment: &Environment,
        classifier: &dyn PathClassifier,
    ) -> Self {
        Self { timeout: LOCAL_PATIENCE, ..Self::new(git_dir, environment, classifier) }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn set(mut self, key: &str, value: &str) -> Self {
        let number = self.settings;
        self.settings = number.saturating_add(1);
        self.command
            .env(format!("GIT_CONFIG_KEY_{number}"), key)
            .env(format!("GIT_CONFIG_VALUE_{number}"), value);
        self.command.env("GIT_CONFIG_COUNT", self.settings.to_string());
        self
    }

    /// Gives what it printed. Fails with [`io::ErrorKind::TimedOut`] once it has been silent for
    /// too long, so a transfer needs `--progress`.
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
            let git = Self { command, timeout: LOCAL_PATIENCE, settings: 0 };
            git.run_any_version(&["--version"], Vec::new())
        })
    }

    fn run_any_version(
        mut self,
        args: &[impl AsRef<std::ffi::OsStr>],
        input: Vec<u8>,
    ) -> io::Result<Vec<u8>> {
        self.command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let absent = |cause| io::Error::other(format!("cannot start git ({cause}); install it"));
        let mut child = self.command.spawn().map_err(absent)?;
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
        let mut is_ending = false;
        loop {
            // A credential cache or an ssh master may keep stderr open after git has ended.
            let wait = if is_ending { LAST_OUTPUT } else { timeout };
            match receiver.recv_timeout(wait) {
                Ok((stream, bytes)) => {
                    is_ending |= stream == 0 && bytes.is_empty() && child.wait().is_ok();
                    printed[stream].extend(bytes);
                }
                Err(RecvTimeoutError::Timeout) if !is_ending => {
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
            _ => Err(io::Error::other(complaint(&stderr))),
        }
    }
}
