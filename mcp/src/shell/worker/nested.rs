//! Runs one of bashkit's commands on behalf of one of ours.

use std::{collections::HashMap, path::Path, sync::Arc};

use bashkit::{ExecOptions, ExecResult, ExecutionLimits, FileSystem, Result};

use super::{
    Client,
    interpreter::builder,
    interpreter_fs::{Content, InterpreterFs},
};

/// The surroundings of the calling command. bashkit's command runs in an interpreter of its own,
/// since in the script's interpreter ours has taken its name.
pub(in crate::shell) struct Nested<'a> {
    pub client: &'a Arc<Client>,
    /// The script's file system, which has the files of its process substitutions.
    pub files: &'a dyn FileSystem,
    pub dir: &'a Path,
    pub variables: &'a HashMap<String, String>,
}

impl Nested<'_> {
    /// `words` are the command's name and arguments.
    pub async fn run(
        &self,
        mut words: Vec<String>,
        stdin: Option<Vec<u8>>,
        content: Content,
    ) -> Result<ExecResult> {
        // The new interpreter has a `/dev/fd` of its own, so those files need other names.
        let mut substitutions = HashMap::new();
        for word in words.iter_mut().filter(|word| word.starts_with("/dev/fd/")) {
            if let Ok(text) = self.files.read_file(word.as_ref()).await {
                *word = word.replace("fd/", "fd-");
                substitutions.insert(word.clone(), text);
            }
        }
        let fs = InterpreterFs { client: self.client.clone(), content, substitutions };
        // The calling script's time limit applies.
        let mut builder = builder(fs, ExecutionLimits::cli().timeout).cwd(self.dir);
        for (name, value) in self.variables {
            builder = builder.env(name, value);
        }
        let mut options = ExecOptions::new().positional(words);
        if let Some(stdin) = stdin {
            options = options.stdin(stdin);
        }
        builder.build().exec_with_options("\"$@\"", options).await
    }
}
