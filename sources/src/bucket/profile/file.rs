//! Reads AWS's `config` and `credentials` files. They look like INI files, but an INI parser would
//! take their indented groups of settings for settings of the section itself.

use std::{collections::HashMap, fs, io, path::Path};

use crate::{PathClassifier, folder::resolve::canonical};

/// A section's values by their keys in lower case. A key inside a group is `GROUP.KEY`.
pub(super) type Settings = HashMap<String, String>;

/// Reads a file's sections, by names such as `profile dev`. A missing file has none. Blocks.
pub(super) fn read(
    path: &Path,
    classifier: &dyn PathClassifier,
) -> io::Result<HashMap<String, Settings>> {
    // Opening a fifo would wait for a writer.
    let read_file = |path: &Path| if path.is_file() { fs::read(path) } else { Ok(Vec::new()) };
    match canonical(path, classifier).and_then(|path| read_file(&path)) {
        Ok(bytes) => Ok(parse(&String::from_utf8_lossy(&bytes))),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(HashMap::new()),
        Err(cause) => Err(io::Error::other(format!("cannot read {}: {cause}", path.display()))),
    }
}

fn parse(text: &str) -> HashMap<String, Settings> {
    let mut sections = HashMap::<String, Settings>::new();
    let mut section = String::new();
    // The key with no value that opened the current group, and its indentation.
    let mut group: Option<(String, usize)> = None;
    for whole_line in text.trim_start_matches('\u{feff}').lines() {
        let line = whole_line.trim();
        if line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((header, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let words = header.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
            section = Vec::from_iter(words).join(" ");
            sections.entry(section.clone()).or_default();
            group = None;
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            let indentation = whole_line.len() - whole_line.trim_start().len();
            let mut key = key.trim().to_ascii_lowercase();
            match &group {
                Some((name, outer)) if indentation > *outer => key = format!("{name}.{key}"),
                _ => group = value.is_empty().then(|| (key.clone(), indentation)),
            }
            sections.entry(section.clone()).or_default().insert(key, value.trim().into());
        }
    }
    sections
}
