//! Translates the paths that a model writes into workspace paths, and back.

use std::path::{Path, PathBuf};

use sandfs_core::{
    DirEntry, Error, ErrorKind, Kind, Name, Result, Workspace, WorkspacePath, os_str, quote,
    unquote,
};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::{report, tool_result::invalid};

/// A host path, and the workspace path that is visible there.
pub type PathAlias = (WorkspacePath, WorkspacePath);

/// Translates between an agent's paths and a workspace's. An agent may write a path under the
/// prefix, under a mount point, or under a source's own host path.
#[derive(Clone, Default)]
pub(crate) struct PathResolver {
    /// The path at which the agent sees the workspace's root, such as `/mnt`.
    pub prefix: Option<WorkspacePath>,
    /// The workspace's live directories.
    pub aliases: Vec<PathAlias>,
}

/// Undoes [`quote`] if `text` is a quoted name with an escape in it. Other text is returned as it
/// is.
pub(crate) fn unquoted(text: &str) -> Vec<u8> {
    match unquote(text) {
        Some((name, "")) if text.contains('\\') => name,
        _ => text.into(),
    }
}

impl PathResolver {
    /// Returns the workspace path that the absolute `path` is an alias for, or `None` if it is not
    /// an alias.
    pub async fn resolve_alias(
        &self,
        ws: &Workspace,
        path: &WorkspacePath,
    ) -> Option<WorkspacePath> {
        if let Some(below) = self.prefix.as_ref().and_then(|prefix| path.strip_prefix(prefix)) {
            return Some(below);
        }
        if let Some(inside) =
            ws.unaliased(vec![path.clone()]).await.ok()?.pop().filter(|inside| inside != path)
        {
            return Some(inside);
        }
        let folders = ws.mappings().ok()?.into_iter().filter_map(|mapping| {
            let label = PathBuf::from(&os_str(&unquoted(&mapping.label)));
            if !label.is_absolute() {
                return None;
            }
            Some((WorkspacePath::from_host(&label).ok()?, mapping.at))
        });
        let (outer, inner) = (self.aliases.iter().cloned().chain(folders))
            .filter(|(outer, _)| path.starts_with(outer) && !outer.is_root())
            .max_by_key(|(outer, _)| outer.as_bytes().len())?;
        let target = inner.append(&path.strip_prefix(&outer)?);
        // The workspace may itself have the alias's path, as when a source at `/app` has a folder
        // `app`. The alias then applies only if `path` is missing and its target exists.
        let has = async |path: &WorkspacePath| ws.exists(path).await.unwrap_or(false);
        (!has(&outer).await || (!has(path).await && has(&target).await)).then_some(target)
    }

    /// Returns the workspace path that `text` names, with each name in the Unicode normal form in
    /// which it is stored.
    pub async fn resolve(&self, ws: &Workspace, text: &str) -> Result<WorkspacePath> {
        with_stored_names(ws, self.resolve_literally(ws, text).await?).await
    }

    /// Returns the workspace path that `text` names, with each name exactly as it was written.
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
        let target = if is_absolute { self.resolve_alias(ws, &path).await } else { None };
        Ok(target.unwrap_or(path))
    }

    /// Returns a workspace path as the agent sees it, which is under the prefix if there is one.
    pub fn with_prefix(&self, path: &WorkspacePath) -> WorkspacePath {
        self.prefix.as_ref().map_or_else(|| path.clone(), |prefix| prefix.append(path))
    }

    /// Formats a path for the text of a result.
    pub fn show(&self, path: &WorkspacePath) -> String {
        match self.prefix {
            Some(_) => self.with_prefix(path).to_string(),
            None => report::relative(path),
        }
    }

    /// Formats a path for the JSON of a result, in a form that tools accept as an argument.
    pub fn json(&self, path: &WorkspacePath) -> Value {
        let path = self.with_prefix(path);
        str::from_utf8(path.as_bytes()).map_or_else(|_| quote(path.as_bytes()), Into::into).into()
    }

    /// Returns a function that sets a key of a JSON object to a path in that form.
    pub fn path_setter(&self) -> impl Fn(&mut Value, &str, &WorkspacePath) {
        |object, key, path| object[key] = self.json(path)
    }

    /// Rewrites an error so that it shows its path as the agent sees it. For a missing path it also
    /// suggests the nearest one that exists.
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

/// Returns a name in the composed normal form (NFC). Returns `None` for a name that is ASCII or is
/// not UTF-8, since those have no other forms.
fn nfc_key(name: &Name) -> Option<String> {
    let text = str::from_utf8(name.as_bytes()).ok()?;
    if text.is_ascii() { None } else { Some(text.nfc().collect()) }
}

/// Replaces each missing name in `path` with the entry that is the same text in another Unicode
/// normal form, because a model cannot see which form a name has. Fails if several entries match.
pub(crate) async fn with_stored_names(
    ws: &Workspace,
    path: WorkspacePath,
) -> Result<WorkspacePath> {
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

/// Returns a name without the differences that are easy to overlook: case, how accents are stored,
/// and the kind of space.
fn folded(name: &Name) -> String {
    String::from_utf8_lossy(name.as_bytes()).nfkc().collect::<String>().to_lowercase()
}

/// Returns an existing path that differs from `path` only slightly in some of its names.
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
        let entries = entries.filter(|entry| is_last || entry.attr.kind != Kind::File);
        let scored = entries.map(|entry| (likeness(&entry.name), entry.name));
        let (_, best) = scored.filter(|it| it.0 >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0))?;
        found = found.join(&best);
    }
    Some(found).filter(|found| found != path)
}
