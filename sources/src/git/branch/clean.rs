//! Turns files into the blobs that `git add` would store, with line ends and filters applied.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ffi::OsStr,
    fs, io,
    path::PathBuf,
};

use bytes::Bytes;
use gix::{
    ObjectId, Repository,
    bstr::ByteSlice,
    objs::{Kind as ObjectKind, Write},
};
use sandfs_core::{Result, WorkspacePath, os_str};

use crate::{
    error::{other_error, source_error},
    git::{
        GitCommand, GitConfig,
        pair::RepositoryPair,
        read_regular,
        workspace_files::{join_path, wait},
    },
};

/// The attributes that make git convert more than line ends.
const FILTERS: [&str; 3] = ["filter", "ident", "working-tree-encoding"];
const ATTRIBUTES: &str = ".gitattributes";

/// What the attributes say about one path.
#[derive(Clone, Copy, Default)]
struct Conversion {
    has_filter: bool,
    /// Whether its line ends are converted even if it was committed with CRLF.
    is_text: bool,
    has_text_attribute: bool,
}

/// Applies git's "clean" conversion to files of one repository. It uses the workspace's attributes
/// and the user's own settings.
pub(super) struct Cleaner<'a> {
    pair: &'a RepositoryPair,
    repo: &'a Repository,
    /// The path of the workspace's top in the work tree that git runs in.
    prefix: WorkspacePath,
    /// The folder that git runs in, which has the workspace's attribute files.
    work_tree: PathBuf,
    conversions: HashMap<WorkspacePath, Conversion>,
    /// The filters that the attributes name, and that the user's settings define.
    filters: BTreeSet<String>,
}

/// Reads the attributes file of each directory above `paths`. The keys are paths in the source's
/// work tree.
fn attribute_files(
    pair: &RepositoryPair,
    prefix: &WorkspacePath,
    paths: &BTreeSet<WorkspacePath>,
) -> BTreeMap<WorkspacePath, Vec<u8>> {
    let mut files = BTreeMap::new();
    for file in prefix.ancestors().skip(1).map(|dir| join_path(&dir, ATTRIBUTES)) {
        let source = pair.source.as_ref().and_then(|it| file.under(&it.location.top).ok());
        files.insert(file, source.as_deref().map(read_regular).unwrap_or_default());
    }
    for dir in BTreeSet::from_iter(paths.iter().flat_map(|path| path.ancestors().skip(1))) {
        let file = join_path(&dir, ATTRIBUTES);
        let text = wait(pair.cx.state.read(pair.top.append(&file))).unwrap_or_default();
        files.insert(prefix.append(&file), text.into());
    }
    files
}

/// Returns a host folder that has these attributes files. It is the user's work tree if that has
/// the same ones, since a filter's command may be a path there.
fn work_tree_with(
    pair: &RepositoryPair,
    files: &BTreeMap<WorkspacePath, Vec<u8>>,
) -> io::Result<PathBuf> {
    let source = pair.source.as_ref().map(|it| &it.location).filter(|it| it.top != it.git_dir);
    if let Some(top) = source.map(|it| &it.top)
        && files
            .iter()
            .all(|(path, text)| path.under(top).is_ok_and(|it| read_regular(&it) == *text))
    {
        return Ok(top.clone());
    }
    let top = pair.scratch.path().join("attributes");
    fs::create_dir_all(&top)?;
    for (path, text) in files.iter().filter(|(_, text)| !text.is_empty()) {
        let file = path.under(&top)?;
        fs::create_dir_all(file.parent().unwrap_or(&top))?;
        fs::write(file, text)?;
    }
    Ok(top)
}

impl<'a> Cleaner<'a> {
    /// Prepares for `paths`, which start at the repository's top in the workspace.
    pub fn new(
        pair: &'a RepositoryPair,
        repo: &'a Repository,
        paths: &BTreeSet<WorkspacePath>,
    ) -> Result<Self> {
        let prefix = pair.subfolder().cloned().unwrap_or_else(WorkspacePath::root);
        let work_tree =
            work_tree_with(pair, &attribute_files(pair, &prefix, paths)).map_err(source_error)?;

        let mut cleaner = Self {
            pair,
            repo,
            prefix,
            work_tree,
            conversions: HashMap::new(),
            filters: BTreeSet::new(),
        };
        cleaner.read_attributes(paths).map_err(source_error)?;
        let settings =
            GitConfig::read(&pair.cx.environment, pair.source.as_ref().map(|it| &it.location));
        let is_defined = |name: &String| {
            ["clean", "process"]
                .iter()
                .any(|key| settings.text(&format!("filter.{name}.{key}")).is_some())
        };
        cleaner.filters.retain(is_defined);
        Ok(cleaner)
    }

    fn git(&self) -> GitCommand {
        let scratch = self.pair.scratch.path();
        let mut git = self.pair.git_on_source_refs().env("GIT_WORK_TREE", &self.work_tree);
        // Otherwise git would take a missing attribute file from the user's index.
        git = git.env("GIT_INDEX_FILE", scratch.join("no-index"));
        git.command.current_dir(&self.work_tree);
        // Otherwise git would store the file as it is if its filter fails.
        for name in &self.filters {
            git = git.set(&format!("filter.{name}.required"), "true");
        }
        git.set("core.safecrlf", "false").set("lfs.storage", &scratch.join("lfs").to_string_lossy())
    }

    fn read_attributes(&mut self, paths: &BTreeSet<WorkspacePath>) -> io::Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let input =
            paths.iter().flat_map(|path| [self.prefix.append(path).relative(), b"\0"].concat());
        let args = [&["check-attr", "-z", "--stdin", "text", "eol"], &FILTERS[..]].concat();
        let printed = self.git().run(&args, input.collect())?;
        for [path, name, value] in Vec::from_iter(printed.split_str("\0")).as_chunks().0 {
            let path = WorkspacePath::new(path).ok().and_then(|it| it.strip_prefix(&self.prefix));
            let Some(path) = path else { continue };
            if *value == b"unspecified" {
                continue;
            }
            let conversion = self.conversions.entry(path).or_default();
            match *name {
                b"text" => {
                    conversion.has_text_attribute = true;
                    conversion.is_text = *value == b"set";
                }
                b"eol" => {
                    conversion.is_text |= !conversion.has_text_attribute && *value != b"unset"
                }
                _ if *value == b"unset" => {}
                other => {
                    conversion.has_filter = true;
                    if other == b"filter" {
                        self.filters.insert(value.to_str_lossy().into());
                    }
                }
            }
        }
        Ok(())
    }

    /// Writes the blob for a file. `committed` returns the blob that the parent commit has at its
    /// path.
    pub fn blob(
        &self,
        path: &WorkspacePath,
        bytes: Bytes,
        committed: impl FnOnce() -> Option<Bytes>,
    ) -> io::Result<ObjectId> {
        let conversion = self.conversions.get(path).copied().unwrap_or_default();
        let has_crlf = |bytes: &[u8]| bytes.contains_str("\r\n");
        // Where git only guesses that a file is text, it does not convert one that was committed
        // with CRLF.
        let converts = conversion.has_filter
            || (has_crlf(&bytes)
                && (conversion.is_text || !committed().is_some_and(|it| has_crlf(&it))));
        if !converts {
            return self.repo.objects.write_buf(ObjectKind::Blob, &bytes).map_err(other_error);
        }
        let option = [b"--path=", self.prefix.append(path).relative()].concat();
        let option = os_str(&option);
        let args = ["hash-object", "-w", "--stdin"].map(OsStr::new);
        let printed = self.git().run(&[&args[..], &[&option]].concat(), bytes.into())?;
        ObjectId::from_hex(printed.trim_ascii()).map_err(other_error)
    }
}
