//! Chooses how each entry of a work tree is frozen.
//!
//! A file whose content is in git's objects is retained. Any other file that git does not ignore is
//! copied. What git ignores follows the folder.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use gix::{bstr::ByteSlice, index::State};
use parking_lot::Mutex;
use sandfs_core::{
    Freeze, FreezePlan, IgnoreRules, Kind, Name, SourceMeta, WorkspacePath, sqlite_main_file,
};

use super::{clean_files::CleanFiles, state::WorkTree};
use crate::{
    blocking::run_blocking,
    folder::read_version,
    git::{GitConfig, RepositoryLocation, index_file, read_regular},
};

/// The most entries that are listed in directories without tracked files. Further untracked
/// directories follow the folder.
const MAX_UNTRACKED: usize = 200_000;
/// A larger file is not taken from git's objects, which are unpacked in memory.
const MAX_RETAINED: u64 = 64 << 20;
/// The size of a SQLite database is a multiple of this.
const SQLITE_MIN_PAGE: u64 = 512;
/// The sizes that a pointer of Git LFS can have.
const LFS_POINTER: std::ops::Range<u64> = 120..160;

/// Which filters could make a file differ from its blob and leave its size as it is.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Filters {
    None,
    Lfs,
    Any,
}

impl Filters {
    /// Returns the strongest class of filter that an attributes file mentions.
    fn named_in(attributes: &[u8]) -> Self {
        let of_word = |word: &[u8]| match word {
            b"filter=lfs" => Self::Lfs,
            _ if word.starts_with(b"filter=") || word.starts_with(b"working-tree-encoding") => {
                Self::Any
            }
            _ => Self::None,
        };
        attributes.fields().map(of_word).max().unwrap_or(Self::None)
    }
}

/// One repository of the source, as this pass found it.
struct RepositoryIndex {
    top: WorkspacePath,
    real: Option<RepositoryLocation>,
    /// Its index and objects in the repository copy.
    clean: Option<Arc<CleanFiles>>,
    /// The present index of the source, once it was needed.
    index: OnceLock<Option<State>>,
}

impl RepositoryIndex {
    /// Returns whether the copied index or the source's present one has the path, or for a
    /// directory anything under it.
    fn tracks(&self, path: &WorkspacePath, is_dir: bool) -> bool {
        let Some(below) = path.strip_prefix(&self.top) else { return false };
        let has = |index: &State| {
            let path = below.relative().into();
            index.entry_index_by_path(path).is_ok() || (is_dir && index.path_is_directory(path))
        };
        let read = || {
            let real = self.real.as_ref()?;
            let hash = self.clean.as_ref()?.index.object_hash();
            index_file::read(&real.git_dir.join("index"), hash, &real.prefix).ok()
        };
        self.clean.as_ref().is_some_and(|it| has(&it.index))
            || self.index.get_or_init(read).as_ref().is_some_and(has)
    }
}

/// The repository, the ignore rules and the filters that apply to the entries of one directory.
#[derive(Clone)]
struct DirContext {
    repository: Arc<RepositoryIndex>,
    rules: IgnoreRules,
    filters: Filters,
}

/// The state of one pass over the tree.
struct FreezePass {
    source: Arc<WorkTree>,
    dirs: Mutex<HashMap<WorkspacePath, DirContext>>,
    /// How many entries were seen in directories without tracked files.
    untracked: AtomicUsize,
}

/// The [`FreezePlan`] of a work tree.
pub(super) struct WorkTreeFreezePlan(Arc<FreezePass>);

impl WorkTreeFreezePlan {
    pub fn new(source: Arc<WorkTree>) -> Self {
        Self(Arc::new(FreezePass {
            source,
            dirs: Mutex::default(),
            untracked: AtomicUsize::new(0),
        }))
    }
}

impl FreezePass {
    /// Returns the context at the top of a repository, before its own ignore and attributes files
    /// are read.
    fn top_context(&self, top: &WorkspacePath) -> DirContext {
        let real = self.source.location(top);
        let settings = GitConfig::read(&self.source.opener.environment(), real.as_ref());
        let rules = IgnoreRules::new(top, &settings.ignore_settings(real.as_ref()));
        let mut attributes = vec![settings.user_file("core.attributesFile", "attributes")];
        if let Some(real) = &real {
            attributes.push(read_regular(&real.common_dir.join("info/attributes")));
            attributes.extend(real.files_above(".gitattributes").into_iter().map(|it| it.0));
        }
        let least = if settings.has_custom_filter() { Filters::Any } else { Filters::None };
        let filters = attributes.iter().map(|it| Filters::named_in(it)).fold(least, Filters::max);
        let clean = self.source.clean_files(top).ok();
        let repository = RepositoryIndex { top: top.clone(), real, clean, index: OnceLock::new() };
        DirContext { repository: Arc::new(repository), rules, filters }
    }

    /// Returns a directory's context, and builds those of its ancestors as needed.
    fn context(&self, dir: &WorkspacePath) -> io::Result<DirContext> {
        let mut known = None;
        let is_unknown = |dir: &WorkspacePath| {
            known = self.dirs.lock().get(dir).cloned();
            known.is_none()
        };
        let unknown = Vec::from_iter(dir.ancestors().take_while(is_unknown));
        for dir in unknown.into_iter().rev() {
            let mut context = match known {
                Some(outer) if !self.source.has_private_dot_git(&dir) => {
                    DirContext { rules: outer.rules.enter(&dir), ..outer }
                }
                _ => self.top_context(&dir),
            };
            let host = dir.under(self.source.folder.root())?;
            context.rules.add(&dir, &read_regular(&host.join(".gitignore")));
            let attributes = read_regular(&host.join(".gitattributes"));
            context.filters = context.filters.max(Filters::named_in(&attributes));
            self.dirs.lock().insert(dir, context.clone());
            known = Some(context);
        }
        known.ok_or(io::ErrorKind::NotFound.into())
    }

    /// Returns the main file of the SQLite database, if `path` is named like the log or journal of
    /// one that exists.
    fn main_file(&self, path: &WorkspacePath) -> Option<WorkspacePath> {
        let main = sqlite_main_file(path)?;
        let meta = main.under(self.source.folder.root()).ok()?.symlink_metadata().ok()?;
        (meta.is_file() && meta.len().is_multiple_of(SQLITE_MIN_PAGE)).then_some(main)
    }

    fn classify(
        &self,
        dir: &WorkspacePath,
        entries: &[(Name, SourceMeta)],
    ) -> io::Result<Vec<Freeze>> {
        let DirContext { repository, rules, filters } = self.context(dir)?;
        let is_clean = repository.clean.as_ref().map(|it| it.checker());
        let is_retained = |path: &WorkspacePath, meta: &SourceMeta| {
            let Some((is_clean, below)) = is_clean.as_ref().zip(path.strip_prefix(&repository.top))
            else {
                return false;
            };
            let may_be_filtered = filters == Filters::Any
                || (filters == Filters::Lfs && LFS_POINTER.contains(&meta.size));
            let read = || read_version(&path.under(self.source.folder.root()).ok()?, meta);
            meta.size <= MAX_RETAINED && is_clean(&below, meta, may_be_filtered, &read)
        };
        let is_tracked_dir = *dir == repository.top || repository.tracks(dir, true);
        if !is_tracked_dir {
            let before = self.untracked.fetch_add(entries.len(), Relaxed);
            if before < MAX_UNTRACKED && before + entries.len() >= MAX_UNTRACKED {
                self.source.warnings.add(format!(
                    "it has over {MAX_UNTRACKED} untracked entries, so some untracked folders are \
                     not frozen; have git ignore the large ones"
                ));
            }
        }
        let choose = |(name, meta): &(Name, SourceMeta)| {
            let path = dir.join(name);
            let is_dir = meta.kind == Kind::Dir;
            if self.source.is_private(&path) {
                return if is_dir { Freeze::No } else { Freeze::Retained };
            }
            if meta.kind == Kind::File && is_retained(&path, meta) {
                return Freeze::Retained;
            }
            let is_over_limit = is_dir && self.untracked.load(Relaxed) >= MAX_UNTRACKED;
            // A log is frozen if its main file is, since the two only make sense together.
            let main = if meta.kind == Kind::File { self.main_file(&path) } else { None };
            let path = main.unwrap_or(path);
            let is_left_out = is_over_limit || rules.matches(&path, is_dir);
            if is_left_out && !repository.tracks(&path, is_dir) { Freeze::No } else { Freeze::Copy }
        };
        Ok(entries.iter().map(choose).collect())
    }
}

#[async_trait]
impl FreezePlan for WorkTreeFreezePlan {
    async fn classify(
        &self,
        dir: &WorkspacePath,
        entries: Vec<(Name, SourceMeta)>,
    ) -> io::Result<Vec<Freeze>> {
        let pass = self.0.clone();
        let dir = dir.clone();
        run_blocking(move || pass.classify(&dir, &entries)).await
    }
}
