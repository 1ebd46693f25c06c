//! Searching one file, with ripgrep's matcher and searcher.

use std::{
    borrow::Cow,
    io::{self, Read},
    sync::{Arc, Weak},
};

use bytes::Bytes;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::GrepQuery;
use crate::{
    Caller, Decoder, Error, ErrorKind, OpenFile, Result, TextStyle, WorkspacePath, blocking,
    caller, quote, with_caller,
};

/// A larger file is searched in parts of this size.
const PART: u64 = 1 << 20;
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

/// All that a thread needs to search.
#[derive(Clone)]
pub(super) struct Finder {
    matcher: RegexMatcher,
    searcher: Searcher,
    width: usize,
    /// The most matches to find in one file.
    limit: usize,
}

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
        let (mut start, mut end) = (0, line.len());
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

/// A large file as text. The thread that searches also reads, because handing each part to another
/// processor costs more than the search.
struct Inlet {
    file: OpenFile,
    size: u64,
    /// Where the next part starts.
    offset: u64,
    decoder: Decoder,
    text: io::Cursor<Bytes>,
    runtime: Handle,
    caller: Option<Caller>,
    /// Gone once nobody waits for the result.
    wish: Weak<()>,
    failure: Option<Error>,
}

impl Inlet {
    fn take_in(&mut self, part: &Bytes) {
        self.offset += PART;
        self.text = io::Cursor::new(match self.decoder.feed(part, self.offset >= self.size) {
            Cow::Borrowed(text) => part.slice_ref(text.as_bytes()),
            Cow::Owned(text) => text.into(),
        });
    }
}

impl Read for Inlet {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = self.text.read(buffer)?;
            if len > 0 || self.offset >= self.size || self.wish.strong_count() == 0 {
                return Ok(len);
            }
            self.text = io::Cursor::default();
            let read = with_caller(self.caller.clone(), self.file.read(self.offset, PART));
            match self.runtime.block_on(read) {
                Ok((part, _)) => self.take_in(&part),
                Err(error) => (self.failure, self.size) = (Some(error), 0),
            }
        }
    }
}

impl Finder {
    pub fn new(query: &GrepQuery) -> Result<Self> {
        let mut matcher = RegexMatcherBuilder::new();
        matcher.case_insensitive(query.ignore_case).fixed_strings(query.literal);
        matcher.multi_line(true).crlf(true).line_terminator(Some(b'\n'));
        let matcher = matcher.build(&query.pattern).map_err(|cause| {
            let (pattern, cause) = (quote(query.pattern.as_bytes()), cause.to_string());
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
        let (matcher, width, left) = (&self.matcher, self.width, self.limit);
        let mut hits = Hits { matcher, path, width, left, found: Vec::new() };
        search(&mut self.searcher, matcher, &mut hits).map_err(|_| {
            Error::new(ErrorKind::TooLarge, "it has a line that is too long to search").at(path)
        })?;
        Ok(hits.found)
    }

    /// The hits in one file; `None` if it is not text.
    pub async fn search(&mut self, file: &mut OpenFile) -> Result<Option<Vec<Hit>>> {
        let (part, attr) = file.read(0, PART).await?;
        let Some(style) = TextStyle::of(&part) else { return Ok(None) };
        if attr.size <= PART {
            let text = style.decode(&part);
            let found = self.run(&file.path, |it, by, to| it.search_slice(by, text.as_bytes(), to));
            return found.map(Some);
        }
        let (wish, mut finder, path) = (Arc::new(()), self.clone(), file.path.clone());
        let mut inlet = Inlet {
            file: file.clone(),
            size: attr.size,
            offset: 0,
            decoder: Decoder::new(style),
            text: io::Cursor::default(),
            runtime: Handle::current(),
            caller: caller(),
            wish: Arc::downgrade(&wish),
            failure: None,
        };
        inlet.take_in(&part);
        let search = move || {
            let found = finder.run(&path, |it, by, to| it.search_reader(by, &mut inlet, to));
            inlet.failure.map_or(found, Err)
        };
        blocking(search).await.map(Some)
    }
}
