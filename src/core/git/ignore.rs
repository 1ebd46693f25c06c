//! Decides which paths of a workspace git would ignore.
//!
//! Each mapped source and each nested repository has its own rules.

use std::{collections::HashMap, sync::Arc};

use super::{IgnoreRules, layout::under};
use crate::{
    Ino, Result, Workspace, WorkspacePath,
    git_index::GitIndex,
    index::with_time_limit,
    probe::SourceProbe,
    tree::{Side, State, View},
};

/// A work tree, or a mapped source that has no repository.
struct Repository {
    top: WorkspacePath,
    git_dir: Option<WorkspacePath>,
    /// Whether the source is a commit, so that each file of the base is tracked.
    is_commit: bool,
    /// Whether it is, or lies in, a submodule that was checked out in the workspace.
    is_new_submodule: bool,
}

/// What applies to the entries of one directory.
#[derive(Clone)]
struct Context {
    rules: IgnoreRules,
    repository: Arc<Repository>,
}

/// Applies git's ignore rules to one view of a workspace. It reads each ignore file once.
pub(crate) struct Ignores<'a> {
    state: &'a State,
    view: View<'a>,
    /// The paths at which a source begins, sorted.
    tops: Vec<WorkspacePath>,
    dirs: HashMap<WorkspacePath, Context>,
    /// The index of each git directory that was needed so far.
    indexes: HashMap<WorkspacePath, Option<Arc<GitIndex>>>,
}

impl<'a> Ignores<'a> {
    /// Takes the mappings and the base from `state`. `view` gives the ignore files and git's index.
    pub fn new(state: &'a State, view: View<'a>) -> Self {
        let tops = state.mapping_tops();
        Self { state, view, tops, dirs: HashMap::new(), indexes: HashMap::new() }
    }

    /// Returns whether a path matches a pattern and is not tracked.
    pub async fn ignores(&mut self, path: &WorkspacePath, is_dir: bool) -> Result<bool> {
        Ok(self.matches(path, is_dir).await? && self.tracks(path, is_dir).await? != Some(true))
    }

    /// Returns whether a path matches a pattern, tracked or not.
    pub async fn matches(&mut self, path: &WorkspacePath, is_dir: bool) -> Result<bool> {
        if path.is_root() || self.tops.binary_search(path).is_ok() {
            return Ok(false);
        }
        Ok(self.context_of(path).await?.rules.matches(path, is_dir))
    }

    /// Returns whether git tracks a path. The result is `None` if there is no index to ask.
    pub async fn tracks(&mut self, path: &WorkspacePath, is_dir: bool) -> Result<Option<bool>> {
        let repository = self.context_of(path).await?.repository.clone();
        if repository.is_commit && !self.has_own_index(&repository).await? {
            return Ok(Some(self.state.view(Side::Base).leaf_at(path).await?.is_some()));
        }
        let index = self.index(&repository).await?;
        Ok(index.zip(path.strip_prefix(&repository.top)).map(|(it, path)| it.has(&path, is_dir)))
    }

    /// Returns whether a file is just as `git submodule update` wrote it in the workspace. To the
    /// outer repository such a file is not a change.
    pub async fn is_submodule_checkout(&mut self, path: &WorkspacePath, ino: Ino) -> Result<bool> {
        let repository = self.context_of(path).await?.repository.clone();
        if !repository.is_new_submodule {
            return Ok(false);
        }
        let index = self.index(&repository).await?;
        let below = path.strip_prefix(&repository.top);
        let attr = self.view.attr(ino)?;
        Ok(index.zip(below).is_some_and(|(index, path)| index.is_unchanged(&path, &attr)))
    }

    /// Returns whether `path` lay in a submodule that is still registered here, but whose directory
    /// is now empty, as after `git submodule deinit`.
    pub async fn is_in_emptied_submodule(&mut self, path: &WorkspacePath) -> Result<bool> {
        for dir in path.ancestors().skip(1).filter(|it| !it.is_root()) {
            let view = self.view;
            let Some(leaf) = view.leaf_at(&dir).await? else { continue };
            return Ok(leaf.is_dir()
                && view.with_listings(|| view.dir(leaf.ino)).await?.is_empty()
                && self.state.view(Side::Base).leaf_at(&under(&dir, ".git")?).await?.is_some()
                && self.tracks(&dir, false).await? == Some(true));
        }
        Ok(false)
    }

    /// Returns whether git has written the index. A commit's own index is not read, because
    /// generating it lists the whole commit.
    async fn has_own_index(&self, repository: &Repository) -> Result<bool> {
        let Some(git_dir) = &repository.git_dir else { return Ok(false) };
        let index = self.view.leaf_at(&under(git_dir, "index")?).await?;
        Ok(index.is_some_and(|leaf| leaf.entry().is_none()))
    }

    async fn index(&mut self, repository: &Repository) -> Result<Option<Arc<GitIndex>>> {
        let Some(git_dir) = &repository.git_dir else { return Ok(None) };
        if !self.indexes.contains_key(git_dir) {
            self.indexes.insert(git_dir.clone(), GitIndex::read(self.view, git_dir).await?);
        }
        Ok(self.indexes[git_dir].clone())
    }

    /// Returns the context of the directory that holds `path`.
    async fn context_of(&mut self, path: &WorkspacePath) -> Result<&Context> {
        let dir = path.parent().unwrap_or_else(WorkspacePath::root);
        let unknown = Vec::from_iter(dir.ancestors().take_while(|it| !self.dirs.contains_key(it)));
        for dir in unknown.into_iter().rev() {
            let outer = dir.parent().and_then(|parent| self.dirs.get(&parent));
            let mut context = self.enter(outer, &dir).await?;
            if !context.rules.matches_all() {
                self.add_file(&mut context.rules, &dir, under(&dir, ".gitignore")?).await;
            }
            self.dirs.insert(dir, context);
        }
        Ok(&self.dirs[&dir])
    }

    /// Returns the context in `dir`, without its own `.gitignore`.
    async fn enter(&self, outer: Option<&Context>, dir: &WorkspacePath) -> Result<Context> {
        let outer = match outer {
            Some(outer) if self.tops.binary_search(dir).is_err() => outer,
            _ => return self.begin(dir, false).await,
        };
        let inherited = Context { rules: outer.rules.enter(dir), ..outer.clone() };
        let dot_git = under(dir, ".git")?;
        let Some(own) = self.view.leaf_at(&dot_git).await? else { return Ok(inherited) };
        let base = self.state.view(Side::Base);
        if inherited.rules.matches_all() {
            // A clone that a package manager makes or removes in an ignored folder stays ignored.
            let is_on_both_sides = base.leaf_at(&dot_git).await?.is_some()
                && self.state.live().leaf_at(&dot_git).await?.is_some();
            if !is_on_both_sides {
                return Ok(inherited);
            }
        }
        let was_empty = match base.leaf_at(dir).await? {
            Some(old) if old.is_dir() => base.with_listings(|| base.dir(old.ino)).await?.is_empty(),
            _ => false,
        };
        self.begin(dir, outer.repository.is_new_submodule || (was_empty && !own.is_dir())).await
    }

    /// Returns the context at the top of a repository or a mapped source.
    async fn begin(&self, top: &WorkspacePath, is_new_submodule: bool) -> Result<Context> {
        let settings = match SourceProbe::of(self.state).locate(top)? {
            Some((root, below)) => {
                let source = self.state.index.source(&root)?;
                let dot_git = under(top, ".git")?;
                let has_dot_git = self.view.leaf_at(&dot_git).await?.is_some()
                    || self.state.view(Side::Base).leaf_at(&dot_git).await?.is_some();
                with_time_limit(source, source.ignore_settings(&below, has_dot_git)).await?
            }
            None => Default::default(),
        };
        let mut rules = IgnoreRules::new(top, &settings);
        let git_dir = self.view.git_dir(top).await?;
        if let Some(git_dir) = &git_dir {
            let exclude = under(&self.view.common_dir(git_dir).await, "info/exclude")?;
            self.add_file(&mut rules, top, exclude).await;
        }
        let is_commit = settings.is_commit;
        let repository = Repository { top: top.clone(), git_dir, is_commit, is_new_submodule };
        Ok(Context { rules, repository: Arc::new(repository) })
    }

    async fn add_file(&self, rules: &mut IgnoreRules, dir: &WorkspacePath, file: WorkspacePath) {
        if let Some(text) = self.view.small_file(&file, IgnoreRules::MAX_FILE).await {
            rules.add(dir, &text);
        }
    }
}

impl Workspace {
    /// Returns those of `paths` that git would ignore. Each is taken for a directory only if it is
    /// one.
    #[doc(hidden)]
    pub async fn ignored(&self, paths: Vec<WorkspacePath>) -> Result<Vec<WorkspacePath>> {
        let (_guard, state) = self.guarded_state()?;
        state.ignored(paths).await
    }
}

impl State {
    pub(crate) async fn ignored(&self, paths: Vec<WorkspacePath>) -> Result<Vec<WorkspacePath>> {
        let mut ignores = Ignores::new(self, self.live());
        let mut found = Vec::new();
        for path in paths {
            let is_dir = self.live().leaf_at(&path).await?.is_some_and(|leaf| leaf.is_dir());
            if ignores.ignores(&path, is_dir).await? {
                found.push(path);
            }
        }
        Ok(found)
    }
}
