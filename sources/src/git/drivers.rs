//! Finds the merge driver and the `textconv` program that the user's git would use for a file.
//!
//! The commands come from the settings of the system, the user and the source folder's own
//! repository. The attributes that choose among them come from the source. Nothing is read from a
//! workspace, because an agent can write there.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use gix_attributes::{
    Search, StateRef,
    glob::pattern::Case,
    search::{MetadataCollection, Outcome},
};
use sandfs_core::{FileLocation, Source, WorkspacePath, blocking, boxed, os_str};

use super::{GitConfig, RepositoryLocation, read_regular, workspace_files::join_path};
use crate::{Environment, FolderSource, Opener};

const ATTRIBUTES: &str = ".gitattributes";
/// The most of an attributes file that is read.
const MAX_ATTRIBUTES: usize = 1 << 20;

/// A command from the user's git settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GitDriver {
    /// The driver's name.
    pub name: String,
    /// Its command, for a shell.
    pub command: String,
    /// The file's path from the top of its repository.
    pub path: WorkspacePath,
    /// The top of the user's work tree, if the source is in one.
    top: Option<PathBuf>,
    environment: Environment,
    search_path: OsString,
}

impl GitDriver {
    /// Returns a shell with the user's environment. As in git, it starts at the top of the user's
    /// work tree. If there is none, it starts in `fallback`.
    pub fn shell(&self, fallback: &Path) -> Command {
        let mut command = Command::new("sh");
        let is_kept = |(name, _): &(&str, &str)| {
            !matches!(*name, "GIT_DIR" | "GIT_INDEX_FILE" | "GIT_WORK_TREE")
        };
        command.env_clear().envs(self.environment.iter().filter(is_kept));
        command.env("PATH", &self.search_path).current_dir(self.top.as_deref().unwrap_or(fallback));
        command
    }
}

/// What the user's git settings say about one file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GitDrivers {
    /// Its merge driver.
    pub merge: Option<GitDriver>,
    /// Whether it has the attribute `-merge`, `merge=binary` or `binary`.
    pub forbids_merging: bool,
    /// Its `textconv` program.
    pub textconv: Option<GitDriver>,
}

/// Attributes files from the weakest to the strongest, each with the directory that it is in.
type AttributesFiles = Vec<(WorkspacePath, Vec<u8>)>;

/// Reads the attributes files that a source has above `path`, the outermost first.
async fn files_in_source(source: &dyn Source, path: &WorkspacePath) -> AttributesFiles {
    let mut files = Vec::new();
    for dir in path.ancestors().skip(1) {
        if let Ok((text, _)) = source.read(&join_path(&dir, ATTRIBUTES), 0, MAX_ATTRIBUTES).await {
            files.push((dir, text.into()));
        }
    }
    files.reverse();
    files
}

/// Returns the attributes `merge` and `diff` of a path. An attribute that is unset is `binary`.
fn attributes_of(path: &WorkspacePath, files: &AttributesFiles) -> [Option<String>; 2] {
    let mut collection = MetadataCollection::default();
    let globals = Search::new_globals([] as [PathBuf; 0], &mut Vec::new(), &mut collection);
    let mut search = globals.unwrap_or_default();
    for (dir, text) in files {
        let file = Path::new(&os_str(dir.relative())).join(ATTRIBUTES);
        let _ = search.add_patterns_buffer(
            text,
            file,
            Some(Path::new("")),
            &mut collection,
            dir.is_root(),
        );
    }
    let mut outcome = Outcome::default();
    outcome.initialize_with_selection(&collection, ["merge", "diff"]);
    search.pattern_matching_relative_path(
        path.relative().into(),
        Case::Sensitive,
        Some(false),
        &mut outcome,
    );
    let mut values = outcome.iter_selected().map(|found| match found.assignment.state {
        StateRef::Value(value) => Some(value.as_bstr().to_string()),
        StateRef::Unset => Some("binary".into()),
        _ => None,
    });
    [values.next().flatten(), values.next().flatten()]
}

impl Opener {
    /// Returns the drivers for a file. Settings that cannot be read count as empty.
    #[boxed]
    pub async fn git_drivers(&self, file: &FileLocation) -> GitDrivers {
        let Some((source, below)) = &file.source else { return GitDrivers::default() };
        let folder = source.spec().as_ref().and_then(FolderSource::path_in);
        let in_source = files_in_source(&**source, below).await;
        // A source that is one file has no name for it.
        let path = if below.is_root() { file.path.clone() } else { below.clone() };
        let opener = self.clone();
        let find = move || Ok(opener.find_drivers(folder.as_deref(), &path, in_source));
        blocking(find).await.unwrap_or_default()
    }

    fn find_drivers(
        &self,
        folder: Option<&Path>,
        below: &WorkspacePath,
        in_source: AttributesFiles,
    ) -> GitDrivers {
        let environment = self.environment();
        let repository = folder.and_then(|it| RepositoryLocation::around(it, self.classifier()));
        let config = GitConfig::read(&environment, repository.as_ref());
        let root = WorkspacePath::root();
        let prefix = repository.as_ref().map_or(root.clone(), |it| it.prefix.clone());
        let mut files = vec![(root.clone(), config.user_file("core.attributesFile", "attributes"))];
        if let Some(found) = &repository {
            let read = |dir: WorkspacePath| {
                Some((dir.clone(), read_regular(&dir.under(&found.top).ok()?.join(ATTRIBUTES))))
            };
            files.extend(
                Vec::from_iter(prefix.ancestors().skip(1)).into_iter().rev().filter_map(read),
            );
        }
        files.extend(in_source.into_iter().map(|(dir, text)| (prefix.append(&dir), text)));
        files.extend(
            repository
                .iter()
                .map(|it| (root.clone(), read_regular(&it.common_dir.join("info/attributes")))),
        );

        let path = prefix.append(below);
        let [merge, diff] = attributes_of(&path, &files);
        let merge = merge.or_else(|| config.text("merge.default"));
        let driver = |name: &String, command: Option<String>| {
            Some(GitDriver {
                name: name.clone(),
                command: command?,
                path: path.clone(),
                top: repository.as_ref().map(|it| it.top.clone()),
                environment: environment.clone(),
                search_path: environment.search_path(self.classifier()),
            })
        };
        let merge_command = |name: &str| {
            let built_in = (name == "union").then(|| "git merge-file --union %A %O %B".into());
            config.text(&format!("merge.{name}.driver")).or(built_in)
        };
        GitDrivers {
            merge: merge.as_ref().and_then(|name| driver(name, merge_command(name))),
            forbids_merging: merge.as_deref() == Some("binary"),
            textconv: diff
                .and_then(|name| driver(&name, config.text(&format!("diff.{name}.textconv")))),
        }
    }
}
