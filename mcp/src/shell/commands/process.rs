//! One run of one of our commands: its streams, its files and its exit status.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use async_trait::async_trait;
use bashkit::{CommandContext, CommandStatus};
use bytes::Bytes;
use sandfs_core::{Attr, Error, ErrorKind, SetAttr};

use super::{Command, Implementation, refusal};
use crate::shell::{
    MAX_FILE,
    escape::{escape, split_off_partial_character, unescape},
    output_too_large,
    protocol::{Change, LastSymlink},
    worker::Client,
};

/// The most that one command prints. It ends `yes > file`.
const MAX_PRINTED: u64 = 4 * MAX_FILE;

/// Why a command stopped early.
pub(super) enum Failure {
    /// An error on which GNU's command would fail too. The message goes to stderr, and the script
    /// continues.
    Error(String),
    /// Something that GNU's command supports and ours does not. The script ends with nothing
    /// changed.
    Unsupported(String),
    /// One of the shell's limits was passed. The script ends with nothing changed.
    Limit(Error),
    /// A pipe was closed, or the interpreter is stopping.
    Interrupted(bashkit::Error),
}

pub(super) type Outcome<T = ()> = Result<T, Failure>;

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Error(message)
    }
}

impl From<&str> for Failure {
    fn from(message: &str) -> Self {
        Self::Error(message.into())
    }
}

impl From<bashkit::Error> for Failure {
    fn from(error: bashkit::Error) -> Self {
        Self::Interrupted(error)
    }
}

/// Returns an error's message, in the words of `strerror` for the common kinds.
pub(in crate::shell) fn reason(error: &Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => "No such file or directory".into(),
        ErrorKind::Exists => "File exists".into(),
        ErrorKind::NotDir => "Not a directory".into(),
        ErrorKind::IsDir => "Is a directory".into(),
        ErrorKind::NotEmpty => "Directory not empty".into(),
        _ => error.problem(),
    }
}

/// Adds a file's name to an error from the host.
pub(super) trait WithName<T> {
    /// Turns an error into a [`Failure`] that names the file as the script did.
    fn with_name(self, name: &str) -> Outcome<T>;
}

impl<T> WithName<T> for sandfs_core::Result<T> {
    fn with_name(self, name: &str) -> Outcome<T> {
        self.map_err(|error| format!("{name}: {}", reason(&error)).into())
    }
}

enum Stream {
    Stdout,
    Stderr,
}

/// A running command. File names are escaped text, as the script gave them, and content is
/// unescaped bytes.
pub(super) struct Process<'a> {
    pub command: &'static Command,
    pub host: Arc<Client>,
    /// The buffered output for stdout.
    pub out: Vec<u8>,
    pub status: i32,
    context: CommandContext<'a>,
    /// Output that is due before `out`, so that the two streams keep their order.
    queue: VecDeque<(Stream, Vec<u8>)>,
    printed: u64,
    /// The incomplete character at the end of the last chunk of stdin.
    partial_input: Vec<u8>,
}

impl Process<'_> {
    /// Returns the arguments as the script gave them.
    pub fn words(&self) -> &[String] {
        self.context.args
    }

    /// Returns the exported variables.
    pub fn variables(&self) -> &HashMap<String, String> {
        self.context.env
    }

    pub fn print(&mut self, text: &str) {
        self.out.extend_from_slice(&unescape(text));
    }

    pub fn println(&mut self, text: &str) {
        self.print(text);
        self.out.push(b'\n');
    }

    pub fn print_to_stderr(&mut self, bytes: &[u8]) {
        self.queue.push_back((Stream::Stdout, std::mem::take(&mut self.out)));
        self.queue.push_back((Stream::Stderr, unescape(bytes).into_owned()));
    }

    /// Prints an error message and sets the failure status. The command continues with its other
    /// operands.
    pub fn report_error(&mut self, message: &str) {
        self.print_to_stderr(format!("{}: {message}\n", self.command.name).as_bytes());
        self.status = self.command.failure_status;
    }

    /// Reports an ordinary error and returns `None`, so that the command can continue. Other
    /// failures are passed on.
    pub fn report_if_error<T>(&mut self, outcome: Outcome<T>) -> Outcome<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(Failure::Error(message)) => {
                self.report_error(&message);
                Ok(None)
            }
            Err(fatal) => Err(fatal),
        }
    }

    /// Calls `work` for each item, and goes on after an ordinary error.
    pub fn for_each<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut work: impl FnMut(&mut Self, T) -> Outcome,
    ) -> Outcome {
        for item in items {
            let outcome = work(self, item);
            self.report_if_error(outcome)?;
        }
        Ok(())
    }

    /// Writes the output so far. It fails once the reader of a pipe has gone.
    pub async fn flush(&mut self) -> Outcome {
        self.queue.push_back((Stream::Stdout, std::mem::take(&mut self.out)));
        while let Some((stream, bytes)) = self.queue.pop_front() {
            self.printed += bytes.len() as u64;
            if self.printed > MAX_PRINTED {
                return Err(Failure::Limit(output_too_large()));
            }
            let stream = match stream {
                Stream::Stdout => &self.context.stdout,
                Stream::Stderr => &self.context.stderr,
            };
            if !bytes.is_empty() {
                stream.write_all(escape(&bytes).as_bytes()).await?;
            }
        }
        Ok(())
    }

    /// Reads the next chunk of stdin. Returns `None` at its end.
    pub async fn read_chunk(&mut self) -> Outcome<Option<Vec<u8>>> {
        let mut text = std::mem::take(&mut self.partial_input);
        let Some(chunk) = self.context.stdin.read_chunk().await? else {
            return Ok((!text.is_empty()).then_some(text));
        };
        text.extend(chunk);
        self.partial_input = split_off_partial_character(&mut text);
        Ok(Some(unescape(&text).into_owned()))
    }

    /// Reads the whole of a file, or of stdin for `-`.
    pub async fn read(&mut self, name: &str) -> Outcome<Vec<u8>> {
        if is_stdin(name) {
            let mut bytes = Vec::new();
            while let Some(chunk) = self.read_chunk().await? {
                bytes.extend(chunk);
            }
            Ok(bytes)
        } else if is_descriptor(name) {
            let text = self.context.fs.read_file(name.as_ref()).await;
            Ok(unescape(&text.map_err(|cause| format!("{name}: {cause}"))?).into_owned())
        } else {
            self.read_file(name)
        }
    }

    /// Reads all of stdin if it is needed. Otherwise stdin is left unread, since it may have no
    /// end.
    pub async fn stdin_if(&mut self, is_needed: bool) -> Outcome<Vec<u8>> {
        if is_needed { self.read("-").await } else { Ok(Vec::new()) }
    }

    /// Like [`Self::read`], but reports a file that cannot be read and returns `None`.
    pub async fn read_or_report(&mut self, name: &str) -> Outcome<Option<Vec<u8>>> {
        let outcome = self.read(name).await;
        self.report_if_error(outcome)
    }

    /// Writes a file, which may also be `/dev/stderr` or a process substitution.
    pub async fn write(&mut self, name: &str, bytes: Vec<u8>, append: bool) -> Outcome {
        match name {
            "/dev/stdout" => self.out.extend(bytes),
            "/dev/stderr" => self.print_to_stderr(escape(&bytes).as_bytes()),
            _ if is_descriptor(name) => {
                let text = escape(&bytes);
                let written = self.context.fs.append_file(name.as_ref(), text.as_bytes()).await;
                written.map_err(|cause| format!("{name}: {cause}"))?;
            }
            _ => {
                let write = Change::Write { path: self.path(name), bytes: bytes.into(), append };
                self.host.change(write).with_name(name)?;
            }
        }
        Ok(())
    }

    /// Returns the working directory by the path that `cd` took, without resolving symlinks.
    pub fn dir(&self) -> String {
        bashkit::normalize_path(self.context.cwd).to_string_lossy().into_owned()
    }

    /// Returns the absolute path for a name.
    pub fn path(&self, name: &str) -> String {
        if name.is_empty() || name.starts_with('/') {
            return name.into();
        }
        format!("{}/{name}", self.dir().trim_end_matches('/'))
    }

    pub fn stat(&self, name: &str) -> Outcome<Attr> {
        self.host.stat(self.path(name), LastSymlink::Follow).with_name(name)
    }

    pub fn lstat(&self, name: &str) -> Outcome<Attr> {
        self.host.stat(self.path(name), LastSymlink::Keep).with_name(name)
    }

    pub fn is_dir(&self, name: &str) -> bool {
        self.stat(name).is_ok_and(|attr| attr.kind == sandfs_core::Kind::Dir)
    }

    pub fn list(&self, name: &str) -> Outcome<Vec<(String, Attr)>> {
        self.host.list(self.path(name)).with_name(name)
    }

    pub fn read_link(&self, name: &str) -> Outcome<String> {
        self.host.read_link(self.path(name)).with_name(name)
    }

    /// Returns the absolute path without `..` and symlinks.
    pub fn resolve(&self, name: &str) -> Outcome<String> {
        self.host.resolve(self.path(name)).with_name(name)
    }

    pub fn read_file(&self, name: &str) -> Outcome<Vec<u8>> {
        self.host.read(self.path(name)).map(Vec::from).with_name(name)
    }

    pub fn write_file(&self, name: &str, bytes: impl Into<Bytes>) -> Outcome {
        let write = Change::Write { path: self.path(name), bytes: bytes.into(), append: false };
        self.host.change(write).with_name(name)
    }

    pub fn mkdir(&self, name: &str, parents: bool) -> Outcome {
        self.host.change(Change::Mkdir { path: self.path(name), parents }).with_name(name)
    }

    pub fn remove(&self, name: &str, recursive: bool) -> Outcome {
        self.host.change(Change::Remove { path: self.path(name), recursive }).with_name(name)
    }

    pub fn symlink(&self, target: &str, name: &str) -> Outcome {
        let link = Change::Symlink { target: target.into(), path: self.path(name) };
        self.host.change(link).with_name(name)
    }

    pub fn hard_link(&self, existing: &str, name: &str) -> Outcome {
        let link = Change::HardLink { existing: self.path(existing), new: self.path(name) };
        self.host.change(link).with_name(name)
    }

    pub fn set_attr(&self, name: &str, set: SetAttr) -> Outcome {
        self.host.change(Change::SetAttr { path: self.path(name), set }).with_name(name)
    }

    pub fn set_mode(&self, name: &str, mode: u32) -> Outcome {
        self.set_attr(name, SetAttr { mode: Some(mode), ..SetAttr::default() })
    }

    async fn run(&mut self) -> Outcome {
        let command = self.command;
        if self.words() == ["--help"] {
            self.print(&command.usage());
            return self.flush().await;
        }
        let args = command.parse(self.words().to_vec()).map_err(Failure::Unsupported)?;
        let outcome = match command.implementation {
            Implementation::Streaming(run) => run(self, &args).await,
            Implementation::Blocking(run) => run(self, &args),
            Implementation::Library(_) => Err("it is the interpreter's command".into()),
        };
        self.report_if_error(outcome)?;
        self.flush().await
    }
}

pub(super) fn is_stdin(name: &str) -> bool {
    ["-", "/dev/stdin", "/dev/fd/0"].contains(&name)
}

/// Returns whether a name is that of a process substitution, which only the interpreter can open.
pub(super) fn is_descriptor(name: &str) -> bool {
    name.starts_with("/dev/fd/")
}

/// Exposes one of our commands to the interpreter.
pub(super) struct Adapter {
    pub command: &'static Command,
    pub client: Arc<Client>,
}

#[async_trait]
impl bashkit::Command for Adapter {
    async fn execute(&self, context: CommandContext<'_>) -> bashkit::Result<CommandStatus> {
        let mut process = Process {
            command: self.command,
            host: self.client.clone(),
            out: Vec::new(),
            status: 0,
            context,
            queue: VecDeque::new(),
            printed: 0,
            partial_input: Vec::new(),
        };
        let fatal = match process.run().await {
            Ok(()) => return Ok(CommandStatus::with_code(process.status)),
            Err(Failure::Interrupted(error)) => return Err(error),
            Err(Failure::Limit(error)) => error,
            Err(Failure::Unsupported(reason) | Failure::Error(reason)) => {
                refusal(format!("{}: {reason}", self.command.name))
            }
        };
        self.client.abort(fatal);
        Err(bashkit::Error::Cancelled)
    }
}
