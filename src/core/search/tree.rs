//! Walks a directory and everything under it, in the order of names.

use serde::{Deserialize, Serialize};

use crate::{
    Attr, Error, ErrorKind, Kind, Protection, Result, Workspace, WorkspacePath,
    access::Patterns,
    boxed,
    git::Ignores,
    path::{is_finder_file, is_in_git},
    tree::{LastSymlink, Link, State, View},
};

/// Which entries [`Workspace::tree`] returns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TreeQuery {
    /// The directory to go through, or one file.
    pub path: WorkspacePath,
    /// A glob, relative to `path`, that entries must match. One that starts with `!` excludes its
    /// matches.
    pub glob: Option<String>,
    /// Whether a glob without a `/` matches a name at any depth, as for ripgrep and git.
    pub floats: bool,
    /// With `Some(true)` only directories are returned, and with `Some(false)` everything else.
    pub dirs: Option<bool>,
    /// How many levels to go down.
    pub depth: Option<usize>,
    /// Whether `.git` and what `.gitignore` files ignore are skipped, unless `path` or the start of
    /// the glob names it.
    pub skips_ignored: bool,
    /// The most entries to return.
    pub limit: Option<usize>,
}

impl TreeQuery {
    /// Makes a query for everything under `path`.
    pub fn under(path: WorkspacePath) -> Self {
        Self {
            path,
            glob: None,
            floats: false,
            dirs: None,
            depth: None,
            skips_ignored: false,
            limit: None,
        }
    }
}

/// One entry of a tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TreeEntry {
    /// Its path.
    pub path: WorkspacePath,
    /// Its attributes as last seen. A symlink is described, and not followed.
    pub attr: Attr,
    /// How the policies protect it.
    pub protection: Option<Protection>,
}

/// The result of a [`TreeQuery`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entries {
    /// The entries in the order of their names, each directory before its own entries.
    pub entries: Vec<TreeEntry>,
    /// Whether the limit left some out.
    pub is_cut: bool,
    /// How many files and directories were skipped as ignored.
    pub ignored: u64,
    /// Why some directories could not be listed.
    pub failures: Vec<Error>,
}

/// Yields the entries of a [`TreeQuery`] one by one, and lists no more directories than it must.
pub(super) struct TreeWalker<'a> {
    view: View<'a>,
    /// The path that was asked for, and where it really is.
    top: (WorkspacePath, WorkspacePath),
    /// The glob, and whether it excludes its matches.
    glob: Option<(Patterns, bool)>,
    /// The path that the glob names literally, which is never skipped as ignored.
    named: WorkspacePath,
    depth: usize,
    ignores: Option<Ignores<'a>>,
    /// The entries still to visit, each with its depth. The next one is last.
    pending: Vec<(WorkspacePath, Link, usize)>,
    pub ignored: u64,
    pub failures: Vec<Error>,
}

impl<'a> TreeWalker<'a> {
    pub async fn new(state: &'a State, view: View<'a>, query: &TreeQuery) -> Result<Self> {
        let find = async {
            let attr = view.attr(view.resolve(&query.path, LastSymlink::Follow).await?)?;
            Ok::<_, Error>((attr, view.with_listings(|| view.real_path(&query.path)).await?))
        };
        let (attr, real) = find.await.map_err(|error| error.at(&query.path))?;
        let mut glob = None;
        let mut named = real.clone();
        if let Some(text) = &query.glob {
            let rest = text.strip_prefix('!');
            glob = Some((Patterns::paths(rest.unwrap_or(text), query.floats)?, rest.is_some()));
            let parts = text.split('/').take_while(|it| !it.contains(['*', '?', '[', '{', '!']));
            named = real.append(&WorkspacePath::new(parts.collect::<Vec<_>>().join("/"))?);
        }
        let is_dir = attr.kind == Kind::Dir;
        let mut ignores = query.skips_ignored.then(|| Ignores::new(state, view));
        if let Some(rules) = &mut ignores
            && (is_in_git(&named) || (!named.is_root() && rules.ignores(&named, true).await?))
        {
            ignores = None;
        }
        Ok(Self {
            view,
            pending: vec![(real.clone(), Link { ino: attr.ino, cookie: 0, is_dir }, 0)],
            top: (query.path.clone(), real),
            glob,
            named,
            depth: query.depth.unwrap_or(usize::MAX),
            ignores,
            ignored: 0,
            failures: Vec::new(),
        })
    }

    async fn is_ignored(&mut self, path: &WorkspacePath, is_dir: bool) -> Result<bool> {
        match &mut self.ignores {
            Some(_) if self.named.starts_with(path) => Ok(false),
            Some(ignores) => {
                Ok(is_in_git(path) || is_finder_file(path) || ignores.ignores(path, is_dir).await?)
            }
            None => Ok(false),
        }
    }

    async fn enter(&mut self, path: &WorkspacePath, link: Link, depth: usize) -> Result<()> {
        let view = self.view;
        let first = self.pending.len();
        match view.with_listings(|| view.dir(link.ino)).await {
            Ok(dir) => {
                self.pending.extend(view.shown(&dir, path).map(|it| (it.0, it.1, depth + 1)))
            }
            Err(error) if depth > 0 && error.kind() == ErrorKind::Denied => {
                self.failures.push(error.at(path));
            }
            Err(error) => return Err(error.at(path)),
        }
        self.pending[first..].sort_unstable_by(|a, b| b.0.cmp(&a.0));
        Ok(())
    }

    /// Returns the next entry's path as it was asked for, and its link.
    pub async fn next(&mut self) -> Result<Option<(WorkspacePath, Link)>> {
        while let Some((path, link, depth)) = self.pending.pop() {
            let below = path.strip_prefix(&self.top.1).ok_or(ErrorKind::Stale)?;
            let (is_wanted, descends) = match &self.glob {
                _ if depth == 0 => (!link.is_dir, true),
                None => (true, true),
                Some((glob, true)) => (!glob.matches(&below), !glob.matches(&below)),
                Some((glob, false)) => {
                    (glob.matches(&below), link.is_dir && glob.may_match_below(&below))
                }
            };
            let descends = descends && link.is_dir && depth < self.depth;
            if (is_wanted || descends) && self.is_ignored(&path, link.is_dir).await? {
                self.ignored += 1;
                continue;
            }
            if descends {
                self.enter(&path, link, depth).await?;
            }
            if is_wanted {
                let (asked, real) = &self.top;
                return Ok(Some((if asked == real { path } else { asked.append(&below) }, link)));
            }
        }
        Ok(None)
    }
}

impl Workspace {
    /// Lists the entries under a directory. It follows no symlink, and reads only the directories
    /// in which a match can be.
    #[boxed]
    pub async fn tree(&self, query: &TreeQuery) -> Result<Entries> {
        self.flush_all().await?;
        let (_guard, state) = self.guarded_state()?;
        let view = self.visible(&state);
        let mut walker = TreeWalker::new(&state, view, query).await?;
        let mut found = Entries::default();
        while let Some((path, Link { ino, is_dir, .. })) = walker.next().await? {
            if query.dirs.is_some_and(|wanted| wanted != is_dir) {
                continue;
            }
            if Some(found.entries.len()) == query.limit {
                found.is_cut = true;
                break;
            }
            let protection = view.rule_match(ino).map(|(rule_match, _)| rule_match.protection);
            found.entries.push(TreeEntry { path, attr: view.attr(ino)?, protection });
        }
        Ok(Entries { ignored: walker.ignored, failures: walker.failures, ..found })
    }
}
