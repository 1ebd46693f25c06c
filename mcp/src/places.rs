//! From the paths that a model writes to those of the workspace, and back.

use std::path::{Path, PathBuf};

use sandfs_core::{
    DirEntry, Error, ErrorKind, Kind, Name, Result, Workspace, WorkspacePath, os_str, quote,
    unquote,
};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::{answer::invalid, report};

/// A path of this machine, and the path of the workspace that shows there.
pub type PathAlias = (WorkspacePath, WorkspacePath);

#[derive(Clone, Default)]
pub(crate) struct Places {
    /// Where the root is said to be.
    pub prefix: Option<WorkspacePath>,
    /// The mounts.
    pub windows: Vec<PathAlias>,
}

/// Text as [`quote`] may have written it.
pub(crate) fn unquoted(text: &str) -> Vec<u8> {
    match unquote(text) {
        Some((name, "")) if text.contains('\\') => name,
        _ => text.into(),
    }
}

impl Places {
    /// The path that `text` stands for, if it is one of this machine that the workspace shows.
    pub async fn behind(&self, ws: &Workspace, path: &WorkspacePath) -> Option<WorkspacePath> {
        if let Some(below) = self.prefix.as_ref().and_then(|prefix| path.strip_prefix(prefix)) {
            return Some(below);
        }
        if let Some(inside) =
            ws.unaliased(vec![path.clone()]).await.ok()?.pop().filter(|it| it != path)
        {
            return Some(inside);
        }
        let folders = ws.mappings().ok()?.into_iter().filter_map(|it| {
            let label = PathBuf::from(&os_str(&unquoted(&it.label)));
            Some((WorkspacePath::from_host(&label).ok().filter(|_| label.is_absolute())?, it.at))
        });
        let (outer, inner) = (self.windows.iter().cloned().chain(folders))
            .filter(|(outer, _)| path.starts_with(outer) && !outer.is_root())
            .max_by_key(|(outer, _)| outer.as_bytes().len())?;
        let behind = inner.append(&path.strip_prefix(&outer)?);
        // A source at /app may have a folder app of its own.
        let has = async |path: &WorkspacePath| ws.exists(path).await.unwrap_or(false);
        (!has(&outer).await || (!has(path).await && has(&behind).await)).then_some(behind)
    }

    /// The path that `text` names, with its names in the normal form that the workspace has.
    pub async fn resolve(&self, ws: &Workspace, text: &str) -> Result<WorkspacePath> {
        as_stored(ws, self.resolve_literally(ws, text).await?).await
    }

    /// The path that `text` names, with its names just as they were written.
    pub async fn resolve_literally(&self, ws: &Workspace, text: &str) -> Result<WorkspacePath> {
        if text.is_empty() {
            return Err(invalid("the path is empty; the root is \".\""));
        }
        let bytes = unquoted(text);
        // On Windows a path may have backslashes and a drive, unless it is quoted.
        let is_native = cfg!(windows) && bytes == text.as_bytes();
        let path = if is_native {
            WorkspacePath::from_host(text.as_ref())
        } else {
            WorkspacePath::new(&bytes)
        }?;
        let is_absolute = bytes.starts_with(b"/") || Path::new(text).is_absolute();
        let behind = if is_absolute { self.behind(ws, &path).await } else { None };
        Ok(behind.unwrap_or(path))
    }

    pub fn outward(&self, path: &WorkspacePath) -> WorkspacePath {
        self.prefix.as_ref().map_or_else(|| path.clone(), |prefix| prefix.append(path))
    }

    /// A path for an answer's text.
    pub fn show(&self, path: &WorkspacePath) -> String {
        match self.prefix {
            Some(_) => self.outward(path).to_string(),
            None => report::relative(path),
        }
    }

    /// A path for an answer's JSON, in a form that can be given back.
    pub fn json(&self, path: &WorkspacePath) -> Value {
        let path = self.outward(path);
        str::from_utf8(path.as_bytes()).map_or_else(|_| quote(path.as_bytes()), Into::into).into()
    }

    /// Has an error about a missing path name the nearest one that exists.
    pub async fn explain(&self, ws: &Workspace, error: Error) -> Error {
        let Some(path) = error.path() else { return error };
        let problem = error.problem();
        let advice = match error.kind() {
            ErrorKind::NotFound => match nearest(ws, path).await {
                Some(near) => format!("; did you mean {}?", self.show(&near)),
                None if problem.contains(';') => String::new(),
                None => "; find it with glob or list".into(),
            },
            _ => String::new(),
        };
        Error::new(error.kind(), format!("{}: {problem}{advice}", self.show(path)))
    }
}

/// A name in the composed normal form (NFC), if it is text and has other forms at all.
fn nfc_key(name: &Name) -> Option<String> {
    let text = str::from_utf8(name.as_bytes()).ok()?;
    if text.is_ascii() { None } else { Some(text.nfc().collect()) }
}

/// Replaces each name of a path that does not exist by the one entry which is the same text in
/// another Unicode normal form. A model cannot see which form a name has. Fails if there are two.
pub(crate) async fn as_stored(ws: &Workspace, path: WorkspacePath) -> Result<WorkspacePath> {
    if path.as_bytes().is_ascii() {
        return Ok(path);
    }
    let mut found = WorkspacePath::root();
    for mut name in Vec::from_iter(path.names()) {
        if let Some(wanted) = nfc_key(&name)
            && ws.lstat(&found.join(&name)).await.is_err()
        {
            // The operation itself reports a directory that cannot be listed.
            let mut entries = ws.list(&found).await.unwrap_or_default();
            entries.retain(|entry| nfc_key(&entry.name).as_ref() == Some(&wanted));
            match &entries[..] {
                [] => {}
                [only] => name = only.name.clone(),
                several => return Err(ambiguous(several).at(&found.join(&name))),
            }
        }
        found = found.join(&name);
    }
    Ok(found)
}

fn ambiguous(entries: &[DirEntry]) -> Error {
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if !matches!(byte, b'"' | b'\\') => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let spell = |entry: &DirEntry| String::from_iter(entry.name.as_bytes().iter().map(escape));
    let names = Vec::from_iter(entries.iter().map(spell)).join("\" and \"");
    invalid(format!(
        "several names there are this one in other Unicode normal forms: \"{names}\"; \
         write the whole path in double quotes, with one of them"
    ))
}

/// A name without what the eye misses: case, how accents are stored, and the kind of space.
fn folded(name: &Name) -> String {
    String::from_utf8_lossy(name.as_bytes()).nfkc().collect::<String>().to_lowercase()
}

/// A path that exists, and differs from `path` only a little in some of its names.
async fn nearest(ws: &Workspace, path: &WorkspacePath) -> Option<WorkspacePath> {
    let mut found = WorkspacePath::root();
    for name in path.names() {
        if ws.lstat(&found.join(&name)).await.is_ok() {
            found = found.join(&name);
            continue;
        }
        let wanted = folded(&name);
        let likeness = |other: &Name| {
            let other = folded(other);
            let stem = |text: &str| text.rsplit_once('.').map_or(text, |it| it.0).to_owned();
            let by_stem =
                if stem(&other) == stem(&wanted) && !other.starts_with('.') { 0.7 } else { 0.0 };
            strsim::normalized_damerau_levenshtein(&other, &wanted).max(by_stem)
        };
        let is_last = found.names().count() + 1 == path.names().count();
        let entries = ws.list(&found).await.ok()?.into_iter();
        let entries = entries.filter(|it| is_last || it.attr.kind != Kind::File);
        let scored = entries.map(|it| (likeness(&it.name), it.name));
        let (_, best) = scored.filter(|it| it.0 >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0))?;
        found = found.join(&best);
    }
    Some(found).filter(|found| found != path)
}
