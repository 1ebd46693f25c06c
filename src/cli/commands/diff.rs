//! `sandfs diff`

use std::{
    ffi::OsString,
    io::{self, BufReader, BufWriter, IsTerminal, Seek, Write},
    path::PathBuf,
};

use anyhow::{Result, anyhow};
use sandfs_core::{Changes, DiffOptions, FileStat};
use sandfs_formats::{RichOptions, is_document_name};
use sandfs_mcp::report::write_bytes_fields;
use tempfile::SpooledTempFile;

use crate::{
    api::{
        BeginDiff, BeginRichDiff, ChangesOf, ContinueDiff, ContinueRichDiff, DiffPart, Query, json,
    },
    cli::{Context, flags::ScopeFlag, output, report},
};

/// The most of one file's patch that is buffered in memory. A larger patch goes to a temporary
/// file.
const MAX_IN_MEMORY: usize = 8 << 20;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace, or remote:PLACE#NAME
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// Show the difference from WS to this workspace, instead of from the sources to WS
    other: Option<OsString>,
    /// Only count the added and removed lines of each file
    #[arg(long)]
    stat: bool,
    /// Include the content of binary files, so that git apply can write them
    #[arg(long)]
    binary: bool,
    /// Compare each file in its own format: the cells of spreadsheets and CSV files, the paragraphs
    /// of documents, the cells of notebooks, the rows of databases. This is not a patch
    #[arg(long, conflicts_with_all = ["stat", "binary"])]
    rich: bool,
    /// How many unchanged lines to show around each change
    #[arg(short = 'U', long, value_name = "N", default_value_t = 3)]
    unified: u32,
    #[command(flatten)]
    scope: ScopeFlag,
    /// Only what is at or under these paths
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// Reads the diff that the daemon is producing, one file at a time.
struct DiffReader<'a> {
    cx: &'a mut Context,
    batch: std::iter::Peekable<std::vec::IntoIter<DiffPart>>,
    is_ended: bool,
}

impl DiffReader<'_> {
    /// Returns the next part if `is_wanted` accepts it. Requests another batch when needed.
    fn next_if(&mut self, is_wanted: fn(&DiffPart) -> bool) -> Result<Option<DiffPart>> {
        if self.batch.peek().is_none() && !self.is_ended {
            self.batch = self.cx.request(ContinueDiff {})?.into_iter().peekable();
            self.is_ended = self.batch.peek().is_none();
        }
        Ok(self.batch.next_if(is_wanted))
    }

    /// Returns the next file. If patches were requested, the previous file's patch must have been
    /// read.
    fn next_file(&mut self) -> Result<Option<FileStat>> {
        let part = self.next_if(|_| true)?;
        Ok(if let Some(DiffPart::File(file)) = part { Some(file) } else { None })
    }

    /// Writes the current file's patch to `out`.
    fn copy_patch(&mut self, out: &mut impl Write) -> Result<()> {
        while let Some(DiffPart::Patch(piece)) =
            self.next_if(|it| matches!(it, DiffPart::Patch(_)))?
        {
            out.write_all(&piece)?;
        }
        Ok(())
    }

    /// Buffers the current file's patch, so that it can be read more than once.
    fn spool_patch(&mut self) -> Result<BufReader<SpooledTempFile>> {
        let mut file = SpooledTempFile::new(MAX_IN_MEMORY);
        self.copy_patch(&mut file).map_err(|error| match error.downcast::<io::Error>() {
            Ok(cause) => {
                anyhow!("cannot keep a patch in the temporary folder: {cause}; make room there")
            }
            Err(other) => other,
        })?;
        file.rewind()?;
        Ok(BufReader::new(file))
    }
}

/// Prints an array as [`output::json`] would, one file at a time.
fn print_json(reader: &mut DiffReader<'_>, with_patch: bool, out: &mut impl Write) -> Result<()> {
    let mut is_first = true;
    while let Some(file) = reader.next_file()? {
        let object = json::file_stat(&file);
        let text = format!("{object:#}");
        let fields = text.trim_end_matches(['\n', '}']).replace('\n', "\n  ");
        write!(out, "{}\n  {fields}", if is_first { '[' } else { ',' })?;
        if with_patch {
            write_bytes_fields(out, ",\n    ", "patch", &mut reader.spool_patch()?)?;
        }
        write!(out, "\n  }}")?;
        is_first = false;
    }
    Ok(writeln!(out, "{}", if is_first { "[]" } else { "\n]" })?)
}

/// Formats the table that `--stat` prints.
fn stat(files: &[FileStat]) -> Vec<String> {
    let row = |file: &FileStat| {
        let from = file.change.renamed_from.iter().map(|path| output::relative(path) + " => ");
        let amount = match file.sizes {
            Some((before, after)) => format!("binary, {before} -> {after} bytes"),
            None => format!("+{} -{}", file.added, file.removed),
        };
        [from.chain([output::relative(&file.change.path)]).collect(), amount]
    };
    let mut lines = output::table(&files.iter().map(row).collect::<Vec<_>>());
    let (added, removed) = files.iter().fold((0, 0), |(a, r), it| (a + it.added, r + it.removed));
    let count = output::count(files.len() as u64, "file");
    if !files.is_empty() {
        lines.push(format!("{count} changed, +{added} -{removed}"));
    }
    lines
}

/// Prints the patch, and then notes on what it cannot express. The output is exact unless stdout is
/// a terminal.
fn print(reader: &mut DiffReader<'_>, includes_binary: bool, out: &mut impl Write) -> Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let mut has_binary = false;
    let mut has_document = false;
    let mut without_patch = 0;
    while let Some(file) = reader.next_file()? {
        has_binary |= file.sizes.is_some();
        has_document |= is_document_name(&file.change.path);
        without_patch += u64::from(!file.has_patch);
        if is_terminal {
            output::print_patch(reader.spool_patch()?, out)?;
        } else {
            reader.copy_patch(out)?;
        }
    }
    out.flush()?;
    if has_binary && !includes_binary {
        output::note("files that are not text are left out of the patch; --binary includes them");
    }
    if has_document && !includes_binary {
        output::note(
            "--rich shows the cells, paragraphs and rows that changed in documents and data files",
        );
    }
    if without_patch > 0 {
        let changes = output::count(without_patch, "change");
        output::note(format_args!(
            "a patch cannot carry {changes}, such as an empty directory; see \"sandfs changes\""
        ));
    }
    Ok(())
}

/// Prints each file's comparison in its own format, and returns the changes.
fn print_rich(cx: &mut Context, query: Query, context: u32) -> Result<Changes> {
    let mut options = RichOptions::default();
    options.context = context;
    let changes = cx.request(BeginRichDiff { of: ChangesOf::Workspace(query), options })?;
    let mut out = BufWriter::new(io::stdout().lock());
    let mut is_first = true;
    loop {
        let files = cx.request(ContinueRichDiff {})?;
        if files.is_empty() {
            break;
        }
        for file in &files {
            if cx.json {
                write!(out, "{}\n{}", if is_first { '[' } else { ',' }, json::rich_file(file))?;
            } else {
                out.write_all(if is_first { b"" } else { b"\n" })?;
                output::print_patch(file.to_text().as_bytes(), &mut out)?;
            }
            is_first = false;
        }
        out.flush()?;
    }
    if cx.json {
        writeln!(out, "{}", if is_first { "[]" } else { "\n]" })?;
    }
    out.flush()?;
    Ok(changes)
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace_or_published(&self.workspace)?;
        let paths = cx.paths(&name, &self.paths)?;
        let (name, since) = match &self.other {
            Some(arg) => (cx.workspace_or_published(arg)?, Some(name)),
            None => (name, None),
        };
        let query = Query { name: name.clone(), since, paths, scope: self.scope.scope() };
        let changes = match self.rich {
            true => print_rich(cx, query, self.unified)?,
            false => self.print_plain(cx, query)?,
        };
        report::note_left_out(&changes);
        report::note_commits(cx, &name, &changes);
        Ok(())
    }

    /// Prints the patch or its counts, and returns the changes.
    fn print_plain(&self, cx: &mut Context, query: Query) -> Result<Changes> {
        let options = DiffOptions { binary: self.binary && !self.stat, context: self.unified };
        let changes = cx.request(BeginDiff { query, options, with_patch: !self.stat })?;
        let is_json = cx.json;
        let mut reader =
            DiffReader { cx, batch: Vec::new().into_iter().peekable(), is_ended: false };
        let mut out = BufWriter::new(io::stdout().lock());
        if is_json {
            print_json(&mut reader, !self.stat, &mut out)?;
        } else if self.stat {
            let files = std::iter::from_fn(|| reader.next_file().transpose());
            output::lines(stat(&files.collect::<Result<Vec<_>>>()?))?;
        } else {
            print(&mut reader, self.binary, &mut out)?;
        }
        out.flush()?;
        Ok(changes)
    }
}
