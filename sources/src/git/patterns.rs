//! Rewrites ignore and attribute files so that they apply from a subfolder.

use std::collections::BTreeSet;

use gix::{
    bstr::ByteSlice,
    glob::{wildmatch, wildmatch::Mode},
};
use sandfs_core::WorkspacePath;

/// Returns the patterns that, applied from the subfolder `prefix`, match the same paths as
/// `pattern` does from above.
fn pattern_below(pattern: &[u8], prefix: &WorkspacePath) -> Vec<Vec<u8>> {
    let (body, end) = pattern.strip_suffix(b"/").map_or((pattern, ""), |body| (body, "/"));
    // A pattern without a slash matches names at any depth.
    if prefix.is_root() || !body.contains(&b'/') {
        return vec![pattern.into()];
    }
    let parts = Vec::from_iter(body.strip_prefix(b"/").unwrap_or(body).split_str("/"));
    // Each number is a count of the pattern's parts that the names so far can have matched.
    let mut used = BTreeSet::from([0]);
    for name in prefix.names() {
        let mut next = BTreeSet::new();
        for mut at in used {
            while parts.get(at).is_some_and(|part| *part == b"**") {
                next.insert(at);
                at += 1;
            }
            let name = name.as_bytes().as_bstr();
            if parts.get(at).is_some_and(|part| wildmatch(part.as_bstr(), name, Mode::empty())) {
                next.insert(at + 1);
            }
        }
        used = next;
    }
    let rests = used.into_iter().filter(|&at| at < parts.len());
    rests.map(|at| [b"/", &parts[at..].join(&b'/')[..], end.as_bytes()].concat()).collect()
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    text.lines().filter(|line| !line.trim_ascii().is_empty() && !line.starts_with(b"#"))
}

/// Rewrites the ignore file `text` for the subfolder `prefix` of its directory.
pub(crate) fn ignore_file_below(text: &[u8], prefix: &WorkspacePath) -> Vec<u8> {
    let mut file = Vec::new();
    for mut line in lines(text) {
        while line.ends_with(b" ") && !line.ends_with(b"\\ ") {
            line = &line[..line.len() - 1];
        }
        let (sign, pattern) = line.split_at(usize::from(line.starts_with(b"!")));
        for pattern in pattern_below(pattern, prefix) {
            file.extend([sign, &pattern, b"\n"].concat());
        }
    }
    file
}

/// Rewrites the attributes file `text` for the subfolder `prefix` of its directory.
pub(crate) fn attributes_file_below(text: &[u8], prefix: &WorkspacePath) -> Vec<u8> {
    let mut file = Vec::new();
    for line in lines(text).map(<[u8]>::trim_ascii) {
        let quote = if line.starts_with(b"\"") { &b"\""[..] } else { b"" };
        let line = &line[quote.len()..];
        let is_end =
            |byte: &u8| if quote.is_empty() { byte.is_ascii_whitespace() } else { *byte == b'"' };
        let (pattern, rest) = line.split_at(line.iter().position(is_end).unwrap_or(line.len()));
        for pattern in pattern_below(pattern, prefix) {
            file.extend([quote, &pattern, rest, b"\n"].concat());
        }
    }
    file
}

#[test]
fn patterns_move_down_to_a_subfolder() {
    let prefix = WorkspacePath::new("apps/web").unwrap();
    let text = "*.pyc\r\n/build\n# note\napps/*/dist/ \n!apps/web/keep\n**/web/tmp\napps/**\nlib/x";
    assert_eq!(
        ignore_file_below(text.as_bytes(), &prefix).as_bstr(),
        "*.pyc\n/dist/\n!/keep\n/**/web/tmp\n/tmp\n/**\n"
    );
    let text = b"* text=auto\napps/web/*.bin filter=lfs\n\"apps/web/a b\" -text\ndocs/* -diff";
    assert_eq!(
        attributes_file_below(text, &prefix).as_bstr(),
        "* text=auto\n/*.bin filter=lfs\n\"/a b\" -text\n"
    );
}
