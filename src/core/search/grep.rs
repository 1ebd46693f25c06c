//! Searching many files, several at a time, with the results in the order of their names.

use std::{collections::VecDeque, sync::Arc};

use serde::{Deserialize, Serialize};
use tokio::{sync::oneshot, task::JoinSet};

use super::{
    TreeQuery,
    lines::{FileSearcher, Hit},
    tree::TreeWalker,
};
use crate::{
    Error, ErrorKind, Ino, Kind, OpenFile, Result, Workspace, WorkspacePath, boxed, caller,
    index::ReadPurpose, tree::State, with_caller,
};

/// The most files that one task searches.
const BATCH: usize = 64;
/// How many tasks run ahead. There are many, in case a source is slow.
const TASKS: usize = 16;

/// What [`Workspace::grep`] looks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GrepQuery {
    /// A regular expression as ripgrep takes it, to be matched within a line.
    pub pattern: String,
    /// The files to search. The limit of this query is ignored.
    pub files: TreeQuery,
    /// Whether the pattern is plain text.
    pub literal: bool,
    /// Whether upper and lower case match alike.
    pub ignore_case: bool,
    /// How many lines to give before and after each match.
    pub context: usize,
    /// Whether only each file's first match is returned.
    pub first_only: bool,
    /// The most matches to return.
    pub limit: Option<usize>,
    /// The most bytes to give of one line.
    pub width: Option<usize>,
}

impl GrepQuery {
    /// Makes a query for every whole line that matches.
    pub fn new(pattern: impl Into<String>, files: TreeQuery) -> Self {
        Self {
            pattern: pattern.into(),
            files,
            literal: false,
            ignore_case: false,
            context: 0,
            first_only: false,
            limit: None,
            width: None,
        }
    }
}

/// The result of a [`GrepQuery`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grep {
    /// The hits, by file and line.
    pub hits: Vec<Hit>,
    /// Whether the limit left some out.
    pub is_cut: bool,
    /// How many text files were searched.
    pub searched: u64,
    /// How many files were skipped because they are not text.
    pub binary: u64,
    /// How many files and directories were skipped as ignored.
    pub ignored: u64,
    /// Why some files could not be searched.
    pub failures: Vec<Error>,
}

type PathTest = fn(&WorkspacePath) -> bool;
type Outcomes = Vec<(OpenFile, Result<Option<Vec<Hit>>>)>;

async fn search_all(
    mut finder: FileSearcher,
    files: Vec<OpenFile>,
    done: oneshot::Sender<Outcomes>,
) {
    let mut outcomes = Vec::with_capacity(files.len());
    for mut file in files {
        let outcome = finder.search(&mut file).await;
        outcomes.push((file, outcome));
    }
    let _ = done.send(outcomes);
}

impl Workspace {
    /// Finds the lines that match, in files of any [style](crate::TextStyle). It follows no symlink
    /// under the top, and stops at the limit. Only a file with a hit counts as read.
    pub async fn grep(&self, query: &GrepQuery) -> Result<Grep> {
        Ok(self.grep_listing_binary(query, |_| false).await?.0)
    }

    /// Like [`Self::grep`], and also returns the files that it skipped as not text and that
    /// `is_wanted` accepts, in the order of the search.
    #[doc(hidden)]
    #[boxed]
    pub async fn grep_listing_binary(
        &self,
        query: &GrepQuery,
        is_wanted: PathTest,
    ) -> Result<(Grep, Vec<WorkspacePath>)> {
        let finder = FileSearcher::new(query)?;
        self.flush_all().await?;
        let (guard, state) = self.guarded_state()?;
        let mut walker = TreeWalker::new(&state, self.visible(&state), &query.files).await?;
        let open = |path: WorkspacePath, ino: Ino| {
            let state = state.clone();
            let _guard = guard.clone();
            OpenFile { state, ino, path, purpose: ReadPurpose::Internal, first: None, _guard }
        };
        let mut tasks = JoinSet::new();
        let mut pending = VecDeque::new();
        let mut found = Grep::default();
        let mut left = query.limit.unwrap_or(usize::MAX);
        let mut binary = Vec::new();
        let mut begun = 0;
        let mut is_walked = false;
        while !found.is_cut {
            while !is_walked && pending.len() < TASKS {
                let mut files = Vec::new();
                while !is_walked && files.len() <= (begun / TASKS).min(BATCH) {
                    match walker.next().await? {
                        Some((path, link)) if state.live().attr(link.ino)?.kind == Kind::File => {
                            files.push(open(path, link.ino));
                        }
                        other => is_walked = other.is_none(),
                    }
                }
                begun += files.len();
                let (done, outcomes) = oneshot::channel();
                tasks.spawn(with_caller(caller(), search_all(finder.clone(), files, done)));
                pending.push_back(outcomes);
            }
            let Some(outcomes) = pending.pop_front() else { break };
            for (file, outcome) in outcomes.await.map_err(|_| ErrorKind::Io)? {
                match outcome {
                    _ if found.is_cut => {}
                    Ok(Some(hits)) => {
                        self.take_hits(&state, &file, hits, (&mut left, query.context), &mut found);
                    }
                    Ok(None) => {
                        found.binary += 1;
                        if is_wanted(&file.path) {
                            binary.push(file.path);
                        }
                    }
                    Err(error) if file.path == query.files.path => return Err(error),
                    Err(error) => found.failures.push(error),
                }
            }
            while tasks.try_join_next().is_some() {}
        }
        found.failures.extend(walker.failures);
        Ok((Grep { ignored: walker.ignored, ..found }, binary))
    }

    /// Adds one file's hits to the result, up to the `left` matches that the limit still allows.
    fn take_hits(
        &self,
        state: &Arc<State>,
        file: &OpenFile,
        mut hits: Vec<Hit>,
        (left, context): (&mut usize, usize),
        found: &mut Grep,
    ) {
        found.searched += 1;
        let matches: Vec<u64> = hits.iter().filter(|it| it.is_match).map(|it| it.line).collect();
        if let Some(&next) = matches.get(*left) {
            let last = matches[..*left].last().map_or(0, |it| it.saturating_add(context as u64));
            hits.retain(|hit| hit.line <= last && hit.line < next);
            found.is_cut = true;
        }
        *left = left.saturating_sub(matches.len());
        if hits.is_empty() {
            return;
        }
        if let (Ok(Some(entry)), Some(attr)) = (state.live().followed(file.ino), file.first) {
            state.index.note_read(&entry, crate::Version(attr.version.0 ^ entry.status.salt));
        }
        self.note_read(file.ino, || Some(file.path.clone()));
        found.hits.extend(hits);
    }
}
