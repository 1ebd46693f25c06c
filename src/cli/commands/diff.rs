//! `sandfs diff`

use std::{
    ffi::OsString,
    io::{self, BufRead, BufReader, BufWriter, IsTerminal, Seek, Write},
    path::PathBuf,
};

use anyhow::{Result, anyhow};
use clap::builder::styling::{AnsiColor, Style};
use sandfs_core::{DiffOptions, FileStat};
use sandfs_mcp::report::{read_whole_chars, write_bytes_fields};
use tempfile::SpooledTempFile;

use crate::{
    api::{BeginDiff, ContinueDiff, DiffPart, Query, json},
    cli::{Context, flags::ScopeFlag, output, report},
};

/// A file's patch that must be gone through again is kept in memory up to this size.
const IN_MEMORY: usize = 8 << 20;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// Show what leads from WS to this one, and not from the sources to WS
    other: Option<OsString>,
    /// Only count the lines of each file
    #[arg(long)]
    stat: bool,
    /// Carry files that are not text in full, so that git apply can write them
    #[arg(long)]
    binary: bool,
    /// The unchanged lines to show around each change
    #[arg(short = 'U', long, value_name = "N", default_value_t = 3)]
    unified: u32,
    #[command(flatten)]
    scope: ScopeFlag,
    /// Only what is at or under these paths
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// The files of the patch that the daemon is making, with their text.
struct Incoming<'a> {
    cx: &'a mut Context,
    batch: std::iter::Peekable<std::vec::IntoIter<DiffPart>>,
    is_ended: bool,
}

impl Incoming<'_> {
    /// The next part, if it is wanted.
    fn next_if(&mut self, is_wanted: fn(&DiffPart) -> bool) -> Result<Option<DiffPart>> {
        if self.batch.peek().is_none() && !self.is_ended {
            self.batch = self.cx.request(ContinueDiff {})?.into_iter().peekable();
            self.is_ended = self.batch.peek().is_none();
        }
        Ok(self.batch.next_if(is_wanted))
    }

    /// The next file. The last one's patch must have been copied, if it was asked for.
    fn next_file(&mut self) -> Result<Option<FileStat>> {
        let part = self.next_if(|_| true)?;
        Ok(if let Some(DiffPart::File(file)) = part { Some(file) } else { None })
    }

    fn copy_patch(&mut self, out: &mut impl Write) -> Result<()> {
        while let Some(DiffPart::Patch(piece)) =
            self.next_if(|it| matches!(it, DiffPart::Patch(_)))?
        {
            out.write_all(&piece)?;
        }
        Ok(())
    }

    fn spool_patch(&mut self) -> Result<BufReader<SpooledTempFile>> {
        let mut file = SpooledTempFile::new(IN_MEMORY);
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
fn print_json(incoming: &mut Incoming<'_>, with_patch: bool, out: &mut impl Write) -> Result<()> {
    let mut is_first = true;
    while let Some(file) = incoming.next_file()? {
        let object = json::file_stat(&file);
        let text = format!("{object:#}");
        let fields = text.trim_end_matches(['\n', '}']).replace('\n', "\n  ");
        write!(out, "{}\n  {fields}", if is_first { '[' } else { ',' })?;
        if with_patch {
            write_bytes_fields(out, ",\n    ", "patch", &mut incoming.spool_patch()?)?;
        }
        write!(out, "\n  }}")?;
        is_first = false;
    }
    Ok(writeln!(out, "{}", if is_first { "[]" } else { "\n]" })?)
}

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
    lines.extend((!files.is_empty()).then(|| format!("{count} changed, +{added} -{removed}")));
    lines
}

/// Prints a patch in colour, and escapes all that a terminal would act on.
fn print_to_terminal(mut patch: impl BufRead, out: &mut impl Write) -> io::Result<()> {
    let [added, removed, place] =
        [AnsiColor::Green, AnsiColor::Red, AnsiColor::Cyan].map(output::colour);
    // That of a line which has not ended yet.
    let mut open_style = None;
    while let Some(bytes) = read_whole_chars(&mut patch)? {
        for part in String::from_utf8_lossy(&bytes).split_inclusive('\n') {
            let style = open_style.take().unwrap_or(match part.as_bytes().first() {
                Some(b'+') => added,
                Some(b'-') => removed,
                Some(b'@') => place,
                _ => Style::new(),
            });
            write!(out, "{style}{}{style:#}", output::harmless(part.trim_end_matches('\n')))?;
            if part.ends_with('\n') {
                writeln!(out)?;
            } else {
                open_style = Some(style);
            }
        }
    }
    Ok(())
}

/// Prints the patch, byte for byte except to a terminal, and notes what it lacks.
fn print(incoming: &mut Incoming<'_>, carries_binary: bool, out: &mut impl Write) -> Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let mut has_binary = false;
    let mut unsaid = 0;
    while let Some(file) = incoming.next_file()? {
        has_binary |= file.sizes.is_some();
        unsaid += u64::from(!file.has_patch);
        if is_terminal {
            print_to_terminal(incoming.spool_patch()?, out)?;
        } else {
            incoming.copy_patch(out)?;
        }
    }
    out.flush()?;
    if has_binary && !carries_binary {
        output::note("files that are not text are only named; --binary carries them");
    }
    if unsaid > 0 {
        let changes = output::count(unsaid, "change");
        output::note(format_args!(
            "a patch cannot carry {changes}, such as an empty directory; see \"sandfs changes\""
        ));
    }
    Ok(())
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let paths = cx.paths(&name, &self.paths)?;
        let (name, since) = match &self.other {
            Some(word) => (cx.workspace(word)?, Some(name)),
            None => (name, None),
        };
        let options = DiffOptions { binary: self.binary && !self.stat, context: self.unified };
        let query = Query { name: name.clone(), since, paths, scope: self.scope.scope() };
        let changes = cx.request(BeginDiff { query, options, with_patch: !self.stat })?;
        let is_json = cx.json;
        let mut incoming =
            Incoming { cx, batch: Vec::new().into_iter().peekable(), is_ended: false };
        let mut out = BufWriter::new(io::stdout().lock());
        if is_json {
            print_json(&mut incoming, !self.stat, &mut out)?;
        } else if self.stat {
            let files = std::iter::from_fn(|| incoming.next_file().transpose());
            output::lines(stat(&files.collect::<Result<Vec<_>>>()?))?;
        } else {
            print(&mut incoming, self.binary, &mut out)?;
        }
        out.flush()?;
        report::note_left_out(&changes);
        report::note_commits(cx, &name, &changes);
        Ok(())
    }
}
