//! JSON values together with the text that they were parsed from.

use jsonc_parser::{
    CollectOptions, CommentCollectionStrategy, ParseOptions, ast::Value, common::Ranged,
    parse_to_ast,
};

use crate::{Problem, format::Outcome};

/// A file that was parsed.
pub(in crate::kinds) struct File<'a> {
    text: &'a str,
    root: Value<'a>,
    has_comments: bool,
    /// The byte order mark, if the file has one.
    pub mark: &'a str,
}

impl<'a> File<'a> {
    pub fn parse(bytes: &'a [u8]) -> Outcome<Self> {
        let whole = str::from_utf8(bytes).map_err(|_| Problem::damaged("it is not UTF-8"))?;
        let (mark, text) = whole.split_at(if whole.starts_with('\u{feff}') { 3 } else { 0 });
        let collect =
            CollectOptions { comments: CommentCollectionStrategy::Separate, tokens: false };
        let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        let parsed = parse_to_ast(text, &collect, &options).map_err(Problem::damaged)?;
        let has_comments = parsed.comments.is_some_and(|comments| !comments.is_empty());
        let root = parsed.value.ok_or_else(|| Problem::damaged("it has no value"))?;
        Ok(Self { text, root, has_comments, mark })
    }

    pub fn root(&self) -> Node<'_> {
        Node { file: self, value: &self.root }
    }

    /// Returns the text before and after the top value.
    pub fn margins(&self) -> [&'a str; 2] {
        [&self.text[..self.root.start()], &self.text[self.root.end()..]]
    }
}

/// A value in its file.
#[derive(Clone, Copy)]
pub(in crate::kinds) struct Node<'a> {
    file: &'a File<'a>,
    value: &'a Value<'a>,
}

/// One member of an object or one element of an array, with all the text around it.
pub(in crate::kinds) struct Entry<'a> {
    /// The key. It is empty in an array.
    pub key: &'a str,
    pub node: Node<'a>,
    /// The text before it, the text from its key to its value, the text between its value and its
    /// comma, and a comment that ends its line.
    pub trivia: [&'a str; 4],
}

/// The inside of an object or an array.
pub(in crate::kinds) struct Container<'a> {
    pub entries: Vec<Entry<'a>>,
    pub has_trailing_comma: bool,
    /// The text before the closing bracket.
    pub closing: &'a str,
}

/// Returns the length of the comment that `text` starts with, if it starts with one.
fn comment_len(text: &str) -> Option<usize> {
    if text.starts_with("//") {
        return Some(text.find(['\r', '\n']).unwrap_or(text.len()));
    }
    text.strip_prefix("/*")?.find("*/").map(|end| end + 4)
}

/// Splits the text between two entries at its comma, which may be missing.
fn split_at_comma(text: &str) -> Option<(&str, &str)> {
    let mut rest = text.trim_start();
    while let Some(len) = comment_len(rest) {
        rest = rest[len..].trim_start();
    }
    Some((&text[..text.len() - rest.len()], rest.strip_prefix(',')?))
}

/// Splits off a comment that stands on the line on which `text` starts.
fn split_after_comment(text: &str) -> (&str, &str) {
    let indent = text.len() - text.trim_start_matches([' ', '\t']).len();
    text.split_at(comment_len(&text[indent..]).map_or(0, |len| indent + len))
}

impl<'a> Node<'a> {
    /// Returns the value as it is written.
    pub fn text(self) -> &'a str {
        &self.file.text[self.value.start()..self.value.end()]
    }

    pub fn has_comments(self) -> bool {
        self.file.has_comments
    }

    pub fn as_str(self) -> Option<&'a str> {
        Some(&self.value.as_string_lit()?.value)
    }

    pub fn is_object(self) -> bool {
        self.value.as_object().is_some()
    }

    pub fn is_array(self) -> bool {
        self.value.as_array().is_some()
    }

    /// Returns the members or the elements, each with its key and the offset at which it starts.
    fn parts(self) -> Vec<(&'a str, usize, Self)> {
        let node = |value| Self { file: self.file, value };
        match self.value {
            Value::Object(object) => object
                .properties
                .iter()
                .map(|it| (it.name.as_str(), it.start(), node(&it.value)))
                .collect(),
            Value::Array(array) => {
                array.elements.iter().map(|it| ("", it.start(), node(it))).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Returns the members with their keys, or the elements.
    pub fn children(self) -> Vec<(&'a str, Self)> {
        self.parts().into_iter().map(|(key, _, node)| (key, node)).collect()
    }

    pub fn get(self, key: &str) -> Option<Self> {
        Some(Self { file: self.file, value: &self.value.as_object()?.get(key)?.value })
    }

    /// Splits an object or an array into its entries. Nothing of its text is left out.
    pub fn container(self) -> Container<'a> {
        let text = self.file.text;
        let parts = self.parts();
        let end = self.value.end() - 1;
        let first = parts.first().map_or(end, |part| part.1);
        let mut before = &text[self.value.start() + 1..first];
        let mut has_trailing_comma = false;
        let mut entries = Vec::with_capacity(parts.len());
        for (position, &(key, start, node)) in parts.iter().enumerate() {
            let between =
                &text[node.value.end()..parts.get(position + 1).map_or(end, |next| next.1)];
            let split = split_at_comma(between);
            has_trailing_comma = split.is_some();
            let (gap, rest) = split.unwrap_or(("", between));
            let (comment, rest) = split_after_comment(rest);
            let trivia = [before, &text[start..node.value.start()], gap, comment];
            entries.push(Entry { key, node, trivia });
            before = rest;
        }
        Container { entries, has_trailing_comma, closing: before }
    }

    /// Returns whether two values mean the same, apart from the members that `is_ignored` names. In
    /// a file with comments they must be written the same, so that no comment is lost.
    pub fn equals(self, other: Self, is_ignored: &dyn Fn(&str) -> bool) -> bool {
        if self.text() == other.text() {
            return true;
        }
        let is_alike =
            (self.is_object() && other.is_object()) || (self.is_array() && other.is_array());
        if !is_alike {
            return self.as_str().is_some() && self.as_str() == other.as_str();
        }
        if self.has_comments() || other.has_comments() {
            return false;
        }
        let [a, b] = [self, other].map(|node| {
            let mut children = node.children();
            children.retain(|(key, _)| !is_ignored(key));
            children
        });
        a.len() == b.len()
            && a.iter().zip(&b).all(|(a, b)| a.0 == b.0 && a.1.equals(b.1, is_ignored))
    }
}
