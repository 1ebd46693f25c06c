//! Cuts the lines that `read` returns out of a stream of text.

use sandfs_core::{Result, WorkspacePath};

use crate::{report, tool_result::invalid};

/// The most bytes shown of a line, unless the call asks for that line alone.
pub(super) const WIDTH: usize = 2000;

pub(super) fn line_ends(text: &str) -> u64 {
    text.bytes().filter(|&byte| byte == b'\n').count() as u64
}

/// Collects the requested lines from a stream of text. It never holds more of a line than it will
/// show.
#[derive(Default)]
pub(super) struct Excerpt {
    pub first: u64,
    pub limit: u64,
    /// The number of characters to skip in the first line.
    pub skip: u64,
    /// The most bytes to keep of the current line.
    pub width: usize,
    /// The number of the current line.
    pub number: u64,
    /// The part of the current line that is kept.
    pub line: String,
    /// Whether the current line has begun and its line ending has not been seen.
    pub is_open: bool,
    pub is_cut: bool,
    /// The finished lines, each with whether it was cut.
    pub lines: Vec<(String, bool)>,
    /// The bytes that the finished lines take.
    pub used: usize,
    /// The most bytes that the lines may take.
    pub budget: usize,
    /// Whether something follows the lines that fitted.
    pub has_more: bool,
}

impl Excerpt {
    pub fn is_full(&self) -> bool {
        self.lines.len() as u64 >= self.limit || self.used + self.width / 2 > self.budget
    }

    pub fn check_not_past_end(&self, path: &WorkspacePath) -> Result<()> {
        if self.lines.is_empty() && self.first > 1 {
            let lines = report::count(self.number - 1, "line");
            return Err(invalid(format!("it has only {lines}; give a smaller offset")).at(path));
        }
        Ok(())
    }

    pub fn end_line(&mut self) {
        if self.number >= self.first {
            let mut line = std::mem::take(&mut self.line);
            if line.ends_with('\r') && !self.is_cut {
                line.pop();
            }
            self.used += line.len() + 8;
            self.lines.push((line, self.is_cut));
            (self.skip, self.width, self.is_cut) = (0, WIDTH, false);
        }
        (self.number, self.is_open) = (self.number + 1, false);
    }

    pub fn feed(&mut self, part: &str) {
        let ends = if self.number < self.first { line_ends(part) } else { u64::MAX };
        if self.number.saturating_add(ends) < self.first && !part.is_empty() {
            (self.number, self.is_open) = (self.number + ends, !part.ends_with('\n'));
            return;
        }
        for piece in part.split_inclusive('\n') {
            if !self.is_open && self.is_full() {
                self.has_more = true;
                return;
            }
            let mut text = piece.strip_suffix('\n').unwrap_or(piece);
            if self.number >= self.first && !self.is_cut {
                let mut chars = text.chars();
                self.skip -= chars.by_ref().take(self.skip as usize).count() as u64;
                text = chars.as_str();
                let kept = text.floor_char_boundary(self.width - self.line.len());
                self.line += &text[..kept];
                self.is_cut = !matches!(&text[kept..], "" | "\r");
            }
            self.is_open = true;
            if piece.ends_with('\n') {
                self.end_line();
            }
        }
    }
}
