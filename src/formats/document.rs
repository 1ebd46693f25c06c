//! The content of a file in the one form that all formats are read into.

use std::collections::BTreeMap;

use crate::{Image, table::Table};

/// The content of one file.
#[derive(Default)]
pub(crate) struct Document {
    pub sections: Vec<Section>,
    /// Warnings about the file, such as that a page has no text.
    pub notes: Vec<String>,
    /// How the file is stored, such as its encoding, each with its name. A difference is noted, but
    /// is not a change of content.
    pub style: Vec<(&'static str, String)>,
    /// The checksum of each member of an office file, except those that every save rewrites.
    pub parts: BTreeMap<String, u32>,
}

impl Document {
    pub fn of(sections: Vec<Section>) -> Self {
        Self { sections, ..Self::default() }
    }

    /// Adds a named section of lines, unless there are none.
    pub fn add_lines(&mut self, name: &str, lines: Vec<String>) {
        if !lines.is_empty() {
            self.sections.push(Section::new(name, Identity::Name, Body::Lines(lines)));
        }
    }
}

/// What shows that two sections of different versions are the same one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    /// The name, as for a sheet.
    Name,
    /// An id that users do not see. The name is only a position.
    Id(String),
    /// Nothing but the content and the order, as for a page.
    Position,
}

pub(crate) enum Body {
    Lines(Vec<String>),
    Table(Table),
}

/// A sheet, a table, a page, a slide, a notebook's cell or the like.
pub(crate) struct Section {
    /// Its name, such as `page 3`. It is empty for the main part of a file that has only one.
    pub name: String,
    pub identity: Identity,
    pub body: Body,
    /// What each of its lines is, such as `paragraph`.
    pub unit: &'static str,
    /// The pictures that belong to it.
    pub images: Vec<Image>,
}

impl Section {
    pub fn new(name: impl Into<String>, identity: Identity, body: Body) -> Self {
        let unit = if matches!(body, Body::Table(_)) { "row" } else { "line" };
        Self { name: name.into(), identity, body, unit, images: Vec::new() }
    }
}
