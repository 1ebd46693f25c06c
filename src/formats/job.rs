//! The work that a worker does on the bytes of one file.

use bytes::Bytes;
use sandfs_core::TextStyle;
use serde::{Deserialize, Serialize};

use crate::{
    DocumentHit, DocumentQuery, DocumentText, Problem, RichDiff, RichOptions, Status,
    compare::compare,
    document::Document,
    extract,
    format::{self, Format, Outcome},
    kinds::text::Text,
};

/// One version of a file.
#[derive(Clone)]
pub(crate) struct Input {
    /// The end of its name after the last dot, in lower case.
    pub extension: String,
    pub bytes: Bytes,
}

impl Input {
    pub fn format(&self) -> Option<&'static dyn Format> {
        format::detect(&self.extension, &self.bytes)
    }

    fn known_format(&self) -> Outcome<&'static dyn Format> {
        self.format()
            .ok_or_else(|| Problem::new(Status::Binary, "it has no format that can be read"))
    }

    fn read(&self) -> Outcome<Document> {
        format::read(self.known_format()?, &self.bytes)
    }
}

/// What to do with the inputs.
#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    /// Compares the old and the new version, of which one may be missing.
    Compare(RichOptions),
    /// Gives the text of one version.
    Extract,
    Search(DocumentQuery),
    /// Merges the common ancestor, our side and their side.
    Merge,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Output {
    Compared(RichDiff),
    Extracted(DocumentText),
    Found(Vec<DocumentHit>),
    Merged(Bytes),
}

fn described(mut diff: RichDiff, format: &dyn Format) -> RichDiff {
    let description = format.describe();
    diff.format = Some(description.name.into());
    let is_compared = matches!(diff.status, Status::Changed | Status::SavedAgain);
    diff.left_out =
        (is_compared && !description.leaves_out.is_empty()).then(|| description.leaves_out.into());
    diff
}

/// Reads the sides that exist. The problem with one of two says which it is.
fn read_sides(
    sides: [Option<&Input>; 2],
    read: impl Fn(&Input) -> Outcome<Document>,
) -> Outcome<[Option<Document>; 2]> {
    let one = |side: usize, name: &str| {
        sides[side].map(&read).transpose().map_err(|problem| {
            match problem.message.strip_prefix("it ") {
                Some(rest) if sides[1 - side].is_some() => {
                    Problem::new(problem.status, format!("the {name} version {rest}"))
                }
                _ => problem,
            }
        })
    };
    let new = one(1, "new")?;
    Ok([one(0, "old")?, new])
}

fn compare_sides(sides: [Option<&Input>; 2], options: RichOptions) -> Outcome<RichDiff> {
    let Some(shown) = sides[1].or(sides[0]) else { return Ok(RichDiff::new(Status::Identical)) };
    let format = shown.known_format()?;
    let compared =
        |[old, new]: [Option<Document>; 2]| compare([old.as_ref(), new.as_ref()], options);
    let problem = match read_sides(sides, Input::read) {
        Ok(documents) => return Ok(described(compared(documents), format)),
        Err(problem) => problem,
    };
    if !sides.iter().flatten().all(|side| TextStyle::of(&side.bytes).is_some()) {
        return Ok(described(problem.into(), format));
    }
    // Text that is not valid in its format still has lines.
    let mut diff = compared(read_sides(sides, |side| Text.read(&side.bytes))?);
    diff.status = problem.status;
    diff.notes.insert(0, format!("{}; its lines are compared instead", problem.message));
    Ok(described(diff, format))
}

impl Job {
    pub fn run(&self, inputs: &[Option<Input>]) -> Outcome<Output> {
        Ok(match (self, inputs) {
            (Self::Compare(options), [old, new]) => {
                Output::Compared(compare_sides([old.as_ref(), new.as_ref()], *options)?)
            }
            (Self::Extract, [Some(input)]) => {
                let description = input.known_format()?.describe();
                let document = input.read()?;
                let text = extract::text_of(&document);
                let mut notes = document.notes;
                if !description.leaves_out.is_empty() {
                    notes.push(format!("not shown: {}", description.leaves_out));
                }
                Output::Extracted(DocumentText { format: description.name.into(), text, notes })
            }
            (Self::Search(query), [Some(input)]) => {
                Output::Found(extract::search(&input.read()?, query)?)
            }
            (Self::Merge, [Some(base), Some(ours), Some(theirs)]) => {
                let versions = [&base.bytes[..], &ours.bytes, &theirs.bytes];
                Output::Merged(ours.known_format()?.merge(versions)?.into())
            }
            _ => return Err(Problem::new(Status::Failed, "the parser got the wrong inputs")),
        })
    }
}
