//! The entry point: reads files from workspaces, and has them parsed under limits.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{
    ChangeSet, Error, ErrorKind, FileLocation, Kind, Result, TextStyle, Workspace, WorkspacePath,
    boxed,
};
use sandfs_sources::{GitDriver, GitDrivers, Opener};
use tokio::sync::Semaphore;

use crate::{
    DocumentHit, DocumentQuery, DocumentText, Limits, Problem, RichDiff, RichFile, RichOptions,
    Status, drivers,
    format::{self, HEAD, Outcome},
    job::{Input, Job, Output},
    table::hash_of,
    worker,
};

/// The most files that are read and parsed at once.
const CONCURRENCY: usize = 4;
/// Plain text up to this size is compared without a worker, since that needs no parser.
const SMALL_TEXT: usize = 1 << 20;
/// The longest text that is kept for a reader who asks for its next page.
const MAX_CACHED_TEXT: usize = 32 << 20;

/// Compares, reads and searches the documents of workspaces. Clones share their caches.
///
/// The default has the default [`Limits`], and uses no git drivers.
#[derive(Clone)]
pub struct Formats {
    pub(crate) limits: Limits,
    /// What finds the user's git drivers.
    opener: Option<Opener>,
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub permits: Semaphore,
    /// The last text that was extracted, with a hash of its file.
    last_text: Mutex<Option<(u64, Arc<DocumentText>)>>,
    /// Recent conflicts by a hash of their inputs. Each `status` checks whether they still hold.
    pub conflicts: quick_cache::sync::Cache<u64, Problem>,
}

impl Default for Formats {
    fn default() -> Self {
        Self::new(Limits::default(), None)
    }
}

pub(crate) fn extension(path: &WorkspacePath) -> String {
    let name = path.name();
    let name = String::from_utf8_lossy(name.as_ref().map_or(&[], |name| name.as_bytes()));
    name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default()
}

/// Returns whether a file has the extension of a workbook, a Word file, a presentation, a PDF, a
/// notebook or a database. A patch or a plain search shows little of those.
pub fn is_document_name(path: &WorkspacePath) -> bool {
    let extension = extension(path);
    // With zeros as the content, only the formats that go by the extension alone match.
    extension == "db" || format::detect(&extension, &[0; 16]).is_some()
}

fn unexpected() -> Problem {
    Problem::new(Status::Failed, "its parser gave the wrong kind of result")
}

impl Formats {
    /// Makes a service that takes git's merge drivers and `textconv` programs from the settings of
    /// the user whom `opener` works for.
    pub fn new(limits: Limits, opener: Option<Opener>) -> Self {
        let shared = Shared {
            permits: Semaphore::new(CONCURRENCY),
            last_text: Mutex::default(),
            conflicts: quick_cache::sync::Cache::new(256),
        };
        Self { limits, opener, shared: Arc::new(shared) }
    }

    /// Returns a clone that runs no git driver. An agent gets such a one, because a `textconv`
    /// program may decrypt the user's secrets.
    pub fn without_drivers(&self) -> Self {
        Self { opener: None, ..self.clone() }
    }

    pub(crate) async fn drivers(&self, file: &FileLocation) -> GitDrivers {
        match &self.opener {
            Some(opener) => opener.git_drivers(file).await,
            None => GitDrivers::default(),
        }
    }

    /// Returns the name of a file's format, unless it is plain text or has no text to read.
    pub fn document_format(path: &WorkspacePath, head: &[u8]) -> Option<&'static str> {
        let name = format::detect(&extension(path), head)?.describe().name;
        (!matches!(name, "text" | "json" | "image")).then_some(name)
    }

    /// Compares the two sides of one file of a change set. A file that cannot be read is reported
    /// in the result's [`Status`], and not as an error.
    #[boxed]
    pub async fn compare(
        &self,
        changes: &ChangeSet,
        position: usize,
        options: RichOptions,
    ) -> Result<RichFile> {
        let diff = match self.compare_content(changes, position, options).await {
            Err(error) if matches!(error.kind(), ErrorKind::SourceChanged | ErrorKind::Denied) => {
                let message =
                    format!("one of its versions can no longer be read: {}", error.problem());
                Problem::new(Status::Failed, message).into()
            }
            outcome => outcome?,
        };
        Ok(RichFile { file: changes.file(position).clone(), diff })
    }

    async fn compare_content(
        &self,
        changes: &ChangeSet,
        position: usize,
        options: RichOptions,
    ) -> Result<RichDiff> {
        let file = changes.file(position);
        let paths =
            [file.change.renamed_from.as_ref().unwrap_or(&file.change.path), &file.change.path];
        let sides = [file.old, file.new];
        let inputs = |contents: [Option<Bytes>; 2]| {
            [0, 1].map(|side| {
                let is_file = sides[side].is_some_and(|it| it.kind == Kind::File);
                let extension = if is_file { extension(paths[side]) } else { String::new() };
                Some(Input { extension, bytes: contents[side].clone()? })
            })
        };
        let heads = inputs(changes.read(position, HEAD as u64).await?);
        let Some(shown) = heads.iter().flatten().next_back() else {
            return Ok(RichDiff::new(Status::Changed));
        };
        let description = shown.format().map(|format| format.describe());
        let mut textconv = None;
        if description.as_ref().is_none_or(|it| it.is_generic)
            && file.change.file_type == Kind::File
        {
            textconv = self.drivers(&changes.location(position)?).await.textconv;
        }
        let is_too_large = sides.iter().flatten().any(|side| side.size > self.limits.size);
        let is_shown = textconv.is_some() || description.is_some();
        let has_one_size = file.old.zip(file.new).is_some_and(|(old, new)| old.size == new.size);
        if !is_shown && (is_too_large || !has_one_size) {
            return Ok(RichDiff::new(Status::Binary));
        }
        let format = description.map(|it| it.name.to_owned());
        if is_too_large {
            return Ok(RichDiff { format, ..self.limits.too_large().into() });
        }
        let _permit = self.shared.permits.acquire().await;
        let inputs = inputs(changes.read(position, self.limits.size).await?);
        if let [Some(old), Some(new)] = &inputs
            && old.bytes == new.bytes
        {
            return Ok(RichDiff { format, ..RichDiff::new(Status::Identical) });
        }
        let compared = match textconv {
            Some(driver) => self.compare_converted(&driver, inputs, options).await,
            None if is_shown => self.compare_inputs(inputs, options).await,
            None => Ok(RichDiff::new(Status::Binary)),
        };
        Ok(compared.unwrap_or_else(|problem| RichDiff { format, ..problem.into() }))
    }

    async fn compare_inputs(
        &self,
        inputs: [Option<Input>; 2],
        options: RichOptions,
    ) -> Outcome<RichDiff> {
        let is_small_text = |input: &Input| {
            input.bytes.len() <= SMALL_TEXT
                && input.format().is_some_and(|it| matches!(it.describe().name, "text" | "json"))
        };
        let job = Job::Compare(options);
        let output = match inputs.iter().flatten().all(is_small_text) {
            true => worker::run_here(job, inputs.into()).await?,
            false => worker::run(job, inputs.into(), self.limits).await?,
        };
        if let Output::Compared(diff) = output { Ok(diff) } else { Err(unexpected()) }
    }

    async fn compare_converted(
        &self,
        driver: &GitDriver,
        mut inputs: [Option<Input>; 2],
        options: RichOptions,
    ) -> Outcome<RichDiff> {
        let failed = |cause: &str| format!("the textconv of \"{}\" failed: {cause}", driver.name);
        for input in inputs.iter_mut().flatten() {
            let text = drivers::convert(driver, input, self.limits).await;
            let text =
                text.map_err(|problem| Problem::new(Status::Failed, failed(&problem.message)))?;
            if TextStyle::of(&text).is_none() {
                return Err(Problem::new(Status::Failed, failed("it did not print text")));
            }
            *input = Input { extension: String::new(), bytes: text };
        }
        let diff = self.compare_inputs(inputs, options).await?;
        let left_out = format!("what the textconv of \"{}\" does not print", driver.name);
        Ok(RichDiff { format: Some("textconv".into()), left_out: Some(left_out), ..diff })
    }

    async fn read(&self, workspace: &Workspace, path: &WorkspacePath) -> Result<Outcome<Input>> {
        match workspace.read_for_parser(path, self.limits.size).await {
            Err(error) if error.kind() == ErrorKind::TooLarge => Ok(Err(self.limits.too_large())),
            read => Ok::<_, Error>(Ok(Input { extension: extension(path), bytes: read? })),
        }
    }

    /// Returns the text of a workspace's document, or the reason why it has none.
    #[boxed]
    pub async fn text(
        &self,
        workspace: &Workspace,
        path: &WorkspacePath,
    ) -> Result<Result<Arc<DocumentText>, Problem>> {
        let _permit = self.shared.permits.acquire().await;
        let input = self.read(workspace, path).await?;
        let extract = async {
            let input = input?;
            let key = hash_of((&input.extension, &input.bytes));
            let cached = self.shared.last_text.lock().clone();
            if let Some((_, text)) = cached.filter(|it| it.0 == key) {
                return Ok(text);
            }
            let output = worker::run(Job::Extract, vec![Some(input)], self.limits).await?;
            let Output::Extracted(text) = output else { return Err(unexpected()) };
            let text = Arc::new(text);
            let is_kept = text.text.len() <= MAX_CACHED_TEXT;
            *self.shared.last_text.lock() = is_kept.then(|| (key, text.clone()));
            Ok(text)
        };
        Ok(extract.await)
    }

    /// Searches the [text](Self::text) of a workspace's document.
    #[boxed]
    pub async fn search(
        &self,
        workspace: &Workspace,
        path: &WorkspacePath,
        query: DocumentQuery,
    ) -> Result<Result<Vec<DocumentHit>, Problem>> {
        let _permit = self.shared.permits.acquire().await;
        let input = self.read(workspace, path).await?;
        let search = async {
            match worker::run(Job::Search(query), vec![Some(input?)], self.limits).await? {
                Output::Found(hits) => Ok(hits),
                _ => Err(unexpected()),
            }
        };
        Ok(search.await)
    }
}
