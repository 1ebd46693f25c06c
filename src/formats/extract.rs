//! Gives a document as lines of text, each with its place, and searches those.

use regex::RegexBuilder;
use serde::{Deserialize, Serialize};

use crate::{
    Problem, Status,
    document::{Body, Document, Section},
    format::Outcome,
    render::visible,
    table::Table,
};

/// The text of a document.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DocumentText {
    /// The format's name, such as `spreadsheet`.
    pub format: String,
    /// One line for each paragraph, line or row. Each begins with its place in brackets.
    pub text: String,
    /// What the text leaves out, and warnings about the file.
    pub notes: Vec<String>,
}

/// What a search of a document looks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DocumentQuery {
    /// A regular expression, to be matched within each cell, paragraph or line.
    pub pattern: String,
    /// Whether the pattern is plain text.
    pub literal: bool,
    /// Whether upper and lower case match alike.
    pub ignore_case: bool,
    /// How many lines to give before and after each match.
    pub context: usize,
    /// The most matches to return.
    pub limit: usize,
    /// The most bytes to give of one line.
    pub width: usize,
}

/// A line of a [`DocumentText`] that matches, or that stands near one that does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DocumentHit {
    /// Its number, from 1.
    pub line: u64,
    /// For a match, its place, such as `Budget!B7` or `page 3`.
    pub place: Option<String>,
    /// The line, or for one that is too long the part around the match.
    pub text: String,
}

/// One line of a document's text.
#[derive(Clone, Copy)]
struct Line<'a> {
    section: &'a Section,
    position: usize,
}

/// Joins the parts of a place that are not empty.
fn place(parts: &[&str]) -> String {
    Vec::from_iter(parts.iter().copied().filter(|part| !part.is_empty())).join(", ")
}

fn cell_name(table: &Table, row: usize, column: u32) -> String {
    table.address(row, column).unwrap_or_else(|| table.label(column))
}

impl Line<'_> {
    fn place(self) -> String {
        let Section { name, unit, .. } = self.section;
        match &self.section.body {
            Body::Table(Table { sheet: Some(sheet), .. }) => sheet.clone(),
            Body::Table(table) => place(&[name, &format!("row {}", table.number(self.position))]),
            Body::Lines(_) if name.is_empty() => format!("{unit} {}", self.position + 1),
            Body::Lines(_) => name.clone(),
        }
    }

    fn content(self) -> String {
        match &self.section.body {
            Body::Lines(lines) => lines[self.position].clone(),
            Body::Table(table) => {
                let cells = table.cells(self.position).map(|(column, cell)| {
                    format!("{}: {}", cell_name(table, self.position, column), cell.text())
                });
                Vec::from_iter(cells).join(" | ")
            }
        }
    }

    /// Returns the place of the line's first match, and the text that matched.
    fn find(self, regex: &regex::Regex) -> Option<(String, String)> {
        let first = |text: &str| regex.find(text).map(|found| found.as_str().to_owned());
        let row = self.position;
        match &self.section.body {
            Body::Lines(lines) => first(&lines[row]).map(|found| (self.place(), found)),
            Body::Table(table) => table.cells(row).find_map(|(column, cell)| {
                let mut parts = [cell.value, cell.formula].into_iter().filter(|it| !it.is_empty());
                let found = parts.find_map(first)?;
                let name = cell_name(table, row, column);
                Some(match &table.sheet {
                    Some(sheet) => (format!("{sheet}!{name}"), found),
                    None => (place(&[&self.place(), &name]), found),
                })
            }),
        }
    }
}

fn lines(document: &Document) -> impl Iterator<Item = Line<'_>> {
    document.sections.iter().flat_map(|section| {
        let count = match &section.body {
            Body::Lines(lines) => lines.len(),
            Body::Table(table) => table.len(),
        };
        (0..count).map(move |position| Line { section, position })
    })
}

pub(crate) fn text_of(document: &Document) -> String {
    let mut text = String::new();
    for line in lines(document) {
        text.extend(["[", &visible(&line.place()), "] ", &visible(&line.content()), "\n"]);
    }
    text
}

/// Returns up to `width` bytes of `text` around the first `found`.
fn excerpt(text: &str, found: &str, width: usize) -> String {
    if text.len() <= width {
        return visible(text).into();
    }
    let start = text.floor_char_boundary(text.find(found).unwrap_or(0).saturating_sub(width / 4));
    let end = text.floor_char_boundary(start + width);
    let [before, after] = [start > 0, end < text.len()].map(|is_cut| if is_cut { "…" } else { "" });
    format!("{before}{}{after}", visible(&text[start..end]))
}

pub(crate) fn search(document: &Document, query: &DocumentQuery) -> Outcome<Vec<DocumentHit>> {
    let pattern = if query.literal { regex::escape(&query.pattern) } else { query.pattern.clone() };
    let regex =
        RegexBuilder::new(&pattern).case_insensitive(query.ignore_case).multi_line(true).build();
    let regex = regex.map_err(|cause| Problem::new(Status::Failed, cause.to_string()))?;
    let all = Vec::from_iter(lines(document));
    let matches = all.iter().enumerate().filter_map(|(at, line)| Some((at, line.find(&regex)?)));
    let mut shown = std::collections::BTreeMap::new();
    for (at, found) in matches.take(query.limit) {
        for near in at.saturating_sub(query.context)..all.len().min(at + query.context + 1) {
            shown.entry(near).or_insert(None);
        }
        shown.insert(at, Some(found));
    }
    let hit = |(at, found): (usize, Option<(String, String)>)| {
        let (place, found) = found.unzip();
        let content = excerpt(&all[at].content(), &found.unwrap_or_default(), query.width);
        let text =
            format!("[{}] {content}", visible(&place.clone().unwrap_or_else(|| all[at].place())));
        DocumentHit { line: at as u64 + 1, place, text }
    };
    Ok(shown.into_iter().map(hit).collect())
}
