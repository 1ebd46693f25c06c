//! Searching one file, with ripgrep's matcher and searcher.

use std::{io, sync::Arc};

use bytes::Bytes;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use serde::{Deserialize, Serialize};

use super::{
    GrepQuery,
    spans::{self, PART, TextSpan},
};
use crate::{Error, ErrorKind, OpenFile, Result, TextStyle, WorkspacePath, quote};

/// The longest line that can be searched.
const MAX_LINE: usize = 256 << 20;

/// A line that matches, or that stands near one that does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hit {
    /// Its file.
    pub path: WorkspacePath,
    /// Its number, from 1.
    pub line: u64,
    /// The line without its end, or for one that is too long the part around the first match.
    pub text: String,
    /// Where `text` starts in the line, in characters from 1.
    pub column: u64,
    /// Whether `text` is only a part of the line.
    pub is_cut: bool,
    /// Whether it matches, and is not just context.
    pub is_match: bool,
}

/// Everything that one thread needs to search files.
#[derive(Clone)]
pub(super) struct FileSearcher {
    matcher: RegexMatcher,
    searcher: Searcher,
    width: usize,
    /// The most matches to find in one file.
    limit: usize,
}

/// Collects the hits in one file.
struct Hits<'a> {
    matcher: &'a RegexMatcher,
    path: &'a WorkspacePath,
    width: usize,
    left: usize,
    found: Vec<Hit>,
}

impl Hits<'_> {
    fn add(&mut self, number: Option<u64>, bytes: &[u8], is_match: bool) {
        let line = String::from_utf8_lossy(bytes);
        let line = line.strip_suffix('\n').map_or(&*line, |it| it.strip_suffix('\r').unwrap_or(it));
        let mut start = 0;
        let mut end = line.len();
        if line.len() > self.width {
            let first = self.matcher.find(bytes).ok().flatten().map_or(0, |it| it.start());
            start = line.floor_char_boundary(first.saturating_sub(self.width / 4));
            end = line.floor_char_boundary(start + self.width);
        }
        self.found.push(Hit {
            path: self.path.clone(),
            line: number.unwrap_or(0),
            text: line[start..end].into(),
            column: line[..start].chars().count() as u64 + 1,
            is_cut: end - start < line.len(),
            is_match,
        });
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.add(line.line_number(), line.bytes(), true);
        self.left -= 1;
        Ok(self.left > 0)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.add(line.line_number(), line.bytes(), false);
        Ok(true)
    }
}

impl FileSearcher {
    pub fn new(query: &GrepQuery) -> Result<Self> {
        let mut matcher = RegexMatcherBuilder::new();
        matcher.case_insensitive(query.ignore_case).fixed_strings(query.literal);
        matcher.multi_line(true).crlf(true).line_terminator(Some(b'\n'));
        let matcher = matcher.build(&query.pattern).map_err(|cause| {
            let pattern = quote(query.pattern.as_bytes());
            let cause = cause.to_string();
            let cause = cause.lines().rfind(|it| !it.is_empty()).unwrap_or_default();
            let cause = cause.trim_start_matches("error: ");
            let advice = "it is matched within each line; escape it, or search for it literally";
            Error::new(
                ErrorKind::Invalid,
                format!("cannot search for {pattern}: {cause}; {advice}"),
            )
        })?;
        let mut searcher = SearcherBuilder::new();
        searcher.before_context(query.context).after_context(query.context);
        let searcher = searcher.bom_sniffing(false).heap_limit(Some(MAX_LINE)).build();
        let each = query.limit.map_or(usize::MAX, |limit| limit.saturating_add(1));
        let limit = if query.first_only { 1 } else { each };
        Ok(Self { matcher, searcher, width: query.width.unwrap_or(usize::MAX), limit })
    }

    fn run(
        &mut self,
        path: &WorkspacePath,
        search: impl FnOnce(&mut Searcher, &RegexMatcher, &mut Hits<'_>) -> io::Result<()>,
    ) -> Result<Vec<Hit>> {
        let matcher = &self.matcher;
        let width = self.width;
        let left = self.limit;
        let mut hits = Hits { matcher, path, width, left, found: Vec::new() };
        search(&mut self.searcher, matcher, &mut hits).map_err(|_| {
            Error::new(ErrorKind::TooLarge, "it has a line that is too long to search").at(path)
        })?;
        Ok(hits.found)
    }

    /// Searches one file. Returns `None` if it is not text.
    pub async fn search(&mut self, file: &mut OpenFile) -> Result<Option<Vec<Hit>>> {
        let (part, attr) = file.read(0, PART).await?;
        let Some(style) = TextStyle::of(&part) else { return Ok(None) };
        if attr.size <= PART {
            let text = style.decode(&part);
            let found = self.run(&file.path, |it, by, to| it.search_slice(by, text.as_bytes(), to));
            return found.map(Some);
        }
        Box::pin(self.search_large(file, part, attr.size, style)).await.map(Some)
    }

    async fn search_large(
        &mut self,
        file: &mut OpenFile,
        first: Bytes,
        size: u64,
        style: TextStyle,
    ) -> Result<Vec<Hit>> {
        // The file is not split if context would have to cross a cut, or if its source is remote
        // and reads ahead.
        let ranges = match self.searcher.after_context() == 0 && file.is_local() {
            true => spans::split(file, size, style).await?,
            false => std::iter::once(0..size).collect(),
        };
        let interest = Arc::new(());
        let mut first = Some(first);
        let start = |range| {
            let mut span = TextSpan::new(file, range, style, &interest);
            let first = first.take();
            let mut finder = self.clone();
            let path = file.path.clone();
            tokio::task::spawn_blocking(move || {
                if let Some(part) = first {
                    span.decode_part(&part);
                }
                let found = finder.run(&path, |it, by, to| it.search_reader(by, &mut span, to));
                span.failure.map_or(found, Err).map(|hits| (hits, span.lines))
            })
        };
        let mut all = Vec::new();
        let mut lines = 0;
        for search in Vec::from_iter(ranges.into_iter().map(start)) {
            let left = self.limit - all.len().min(self.limit);
            if left == 0 {
                break;
            }
            let (hits, count) = search.await.map_err(|_| ErrorKind::Io)??;
            let wanted = if lines == 0 { usize::MAX } else { left };
            all.extend(
                hits.into_iter().take(wanted).map(|hit| Hit { line: hit.line + lines, ..hit }),
            );
            lines += count;
        }
        Ok(all)
    }
}
