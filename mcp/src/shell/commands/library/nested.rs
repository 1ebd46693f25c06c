//! Runs one of bashkit's commands on behalf of one of ours.
//!
//! The command runs in an interpreter of its own, because in the script's interpreter our command
//! has taken its name.

use std::collections::HashMap;

use bashkit::{Bash, ExecOptions};
use bytes::Bytes;
use sandfs_core::{Error, ErrorKind, Kind};

use super::{Arguments, Failure, Outcome, Process, is_stdin};
use crate::shell::{
    commands::{process::is_descriptor, register},
    escape::{escape, unescape},
    worker::{Content, InterpreterFs, builder},
};

/// What a command printed, unescaped, and its exit status.
pub(in crate::shell::commands) struct NestedOutput {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub status: i32,
}

impl NestedOutput {
    /// Makes this the output and the exit status of `p`.
    pub fn forward_to(self, p: &mut Process<'_>) {
        p.out.extend(self.stdout);
        p.print_to_stderr(&self.stderr);
        p.status = self.status;
    }
}

/// A separate interpreter with the working directory and the variables of a command, as a child
/// process would have.
pub(in crate::shell::commands) struct Nested {
    bash: Bash,
    content: Content,
}

impl Nested {
    /// Creates an interpreter that has all of the shell's commands, except that `original` keeps
    /// bashkit's implementation.
    pub fn new(
        p: &Process<'_>,
        original: Option<&str>,
        content: Content,
        substitutions: HashMap<String, Bytes>,
    ) -> Self {
        let fs = InterpreterFs {
            client: p.host.clone(),
            content,
            substitutions,
            refuses_linked_dirs: false,
        };
        // The interpreter resolves `..` as text, which is right only in a path without symlinks.
        let dir = p.resolve(".").unwrap_or_else(|_| p.path("."));
        let mut builder = register(builder(fs), &p.host, original).cwd(dir);
        for (name, value) in p.variables() {
            builder = builder.env(name, value);
        }
        Self { bash: builder.build(), content }
    }

    /// Runs one command. `words` are its name and its arguments.
    pub async fn run(
        &mut self,
        words: Vec<String>,
        stdin: Option<Vec<u8>>,
    ) -> Outcome<NestedOutput> {
        let mut options = ExecOptions::new().positional(words);
        if let Some(bytes) = stdin {
            options = options.stdin(match self.content {
                Content::Escaped => escape(&bytes).into_owned().into_bytes(),
                Content::Raw => bytes,
            });
        }
        let result = self.bash.exec_with_options("(\"$@\")", options).await?;
        let stdout = match self.content {
            Content::Escaped => unescape(result.stdout.as_bytes()).into_owned(),
            Content::Raw => result.stdout.into_bytes(),
        };
        Ok(NestedOutput { stdout, stderr: result.stderr.into_bytes(), status: result.exit_code })
    }
}

/// Refuses a path such as `link/../file`, in which bashkit would just drop the link.
fn check_parent_of_symlink(p: &Process<'_>, word: &str) -> Outcome {
    let Some((before, _)) = word.split_once("/..") else { return Ok(()) };
    let is_symlink = p.lstat(before).is_ok_and(|attr| attr.kind == Kind::Symlink);
    if is_symlink && p.stat(word).is_ok() {
        return Err(Failure::Unsupported(format!(
            "{word} has .. after a symlink; use its realpath"
        )));
    }
    Ok(())
}

/// Runs bashkit's command `name`. If that stops at a limit of its own, the script ends: it might
/// otherwise go on to replace a file with a part of the output.
pub(in crate::shell::commands) async fn run_original(
    p: &mut Process<'_>,
    name: &str,
    mut words: Vec<String>,
    stdin: Vec<u8>,
    content: Content,
) -> Outcome<NestedOutput> {
    words.iter().try_for_each(|word| check_parent_of_symlink(p, word))?;
    // The new interpreter has a `/dev/fd` of its own, so those files need other names.
    let mut substitutions = HashMap::new();
    for word in words.iter_mut().filter(|word| is_descriptor(word) && !is_stdin(word)) {
        if let Ok(bytes) = p.read(word).await {
            *word = word.replace("fd/", "fd-");
            substitutions.insert(word.clone(), bytes.into());
        }
    }
    words.insert(0, name.into());
    let output = Nested::new(p, Some(name), content, substitutions).run(words, Some(stdin)).await?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let is_limit =
        |line: &&str| line.starts_with(name) && line.contains("limit") && line.contains("exceed");
    match stderr.lines().find(is_limit) {
        Some(line) if output.status != 0 => {
            let message = format!("{line}; give it less to do at a time");
            Err(Failure::Limit(Error::new(ErrorKind::TooLarge, message)))
        }
        _ => Ok(output),
    }
}

/// Runs bashkit's command of the same name, and forwards its output and exit status.
pub(in crate::shell::commands) async fn delegate(
    p: &mut Process<'_>,
    words: Vec<String>,
    stdin: Vec<u8>,
    content: Content,
) -> Outcome {
    run_original(p, p.command.name, words, stdin, content).await?.forward_to(p);
    Ok(())
}

/// Delegates a filter that counts or prints bytes, and so must see them unescaped.
pub(in crate::shell::commands) async fn on_bytes(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let stdin = p.stdin_if(args.inputs().into_iter().any(is_stdin)).await?;
    delegate(p, args.to_words(), stdin, Content::Raw).await
}
