//! Globs over workspace paths.

use globset::{Candidate, Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use unicode_normalization::UnicodeNormalization;

use crate::{Error, ErrorKind, Result, WorkspacePath, quote};

/// A set of globs, which can also say that nothing under a directory matches. A glob matches a name
/// in whichever Unicode normal form either is written.
pub(crate) struct Patterns {
    set: GlobSet,
    /// For each member of `set`, the position of the glob that it came from.
    origins: Vec<usize>,
    /// Matches the directories that can lead to a match.
    prefixes: GlobSet,
}

fn compile(text: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(text).literal_separator(true).backslash_escape(true).build()
}

/// Converts text to the composed normal form (NFC). Returns `None` if it is in that form already.
fn composed(text: &[u8]) -> Option<String> {
    if text.is_ascii() {
        return None;
    }
    let text = str::from_utf8(text).ok()?;
    Some(String::from_iter(text.nfc())).filter(|composed| composed != text)
}

/// Returns whether any member of `set` matches a path, as it is or composed.
fn is_match(set: &GlobSet, path: &WorkspacePath) -> bool {
    let matches = |text: &[u8]| set.is_match_candidate(&Candidate::from_bytes(text));
    matches(path.relative()) || composed(path.relative()).is_some_and(|it| matches(it.as_bytes()))
}

fn invalid(glob: &str, why: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("'{}' is not a valid glob: {why}", quote(glob.as_bytes())),
    )
}

/// Rewrites a glob to start at the root, with no `/` at its ends. With `floats`, a glob without a
/// `/` matches at any depth.
fn anchored(glob: &str, floats: bool) -> Result<String> {
    if glob.is_empty() {
        return Err(invalid(glob, "it is empty; \"**\" stands for everything"));
    }
    let parts: Vec<&str> = glob.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    match parts.join("/") {
        _ if parts.contains(&"..") => Err(invalid(glob, "write it without \"..\"")),
        text if text.is_empty() => Ok("**".into()),
        text if floats && !glob.trim_end_matches('/').contains('/') => Ok(format!("**/{text}")),
        text => Ok(text),
    }
}

impl Patterns {
    /// Compiles a policy's globs, each of which also covers everything in a directory that it
    /// matches.
    pub fn trees(globs: &[String]) -> Result<Self> {
        if let Some(glob) = globs.iter().find(|glob| glob.starts_with('!')) {
            return Err(invalid(
                glob,
                "a policy has no exceptions; for the character write \"\\!\"",
            ));
        }
        Self::new(globs, |glob| anchored(glob, true).map(|it| vec![format!("{it}/**"), it]))
    }

    /// Compiles one glob that matches only the paths that it names. With `floats`, a glob without a
    /// `/` matches at any depth.
    pub fn paths(glob: &str, floats: bool) -> Result<Self> {
        Self::new(&[glob.into()], |glob| Ok(vec![anchored(glob, floats)?]))
    }

    fn new(globs: &[String], forms: impl Fn(&str) -> Result<Vec<String>>) -> Result<Self> {
        let mut set = GlobSetBuilder::new();
        let mut prefixes = GlobSetBuilder::new();
        let mut origins = Vec::new();
        for (position, glob) in globs.iter().enumerate() {
            let parse = |text: &str| compile(text).map_err(|cause| invalid(glob, cause.kind()));
            let mut all = forms(glob)?;
            let others = Vec::from_iter(all.iter().filter_map(|form| composed(form.as_bytes())));
            // Composing can reverse a range of characters, which makes the glob invalid.
            all.extend(others.into_iter().filter(|form| compile(form).is_ok()));
            for form in all {
                set.add(parse(&form)?);
                origins.push(position);
                let ends = form.match_indices('/').map(|(end, _)| end);
                for end in ends.chain(form.ends_with("**").then_some(form.len())) {
                    // A prefix that ends inside braces is not a valid glob. Any directory may then
                    // lead to a match.
                    prefixes.add(compile(&form[..end]).or_else(|_| parse("**"))?);
                }
            }
        }
        let build = |set: GlobSetBuilder| set.build().map_err(|it| invalid(&globs.join(" "), it));
        Ok(Self { set: build(set)?, origins, prefixes: build(prefixes)? })
    }

    pub fn matches(&self, path: &WorkspacePath) -> bool {
        !self.set.is_empty() && is_match(&self.set, path)
    }

    /// Returns the position of the first glob that matches.
    pub fn find(&self, path: &WorkspacePath) -> Option<usize> {
        if !self.matches(path) {
            return None;
        }
        let first =
            |text: &[u8]| self.set.matches_candidate(&Candidate::from_bytes(text)).first().copied();
        let member =
            first(path.relative()).or_else(|| first(composed(path.relative())?.as_bytes()))?;
        Some(self.origins[member])
    }

    pub fn may_match_below(&self, dir: &WorkspacePath) -> bool {
        match dir.is_root() {
            true => !self.set.is_empty(),
            false => is_match(&self.prefixes, dir),
        }
    }
}

#[test]
fn a_policy_glob_covers_trees_and_knows_the_ways_to_them() {
    let verdicts = |glob: &str| {
        let patterns = Patterns::trees(&[glob.into()]).unwrap();
        let paths = ["a", "a/b", "a/b/c.py", "x/b", "x"].map(|it| WorkspacePath::new(it).unwrap());
        let mark = |it| match (patterns.matches(it), patterns.may_match_below(it)) {
            (true, _) => 'M',
            (_, true) => 'w',
            _ => '.',
        };
        paths.iter().map(mark).collect::<String>()
    };
    for (glob, expected) in [
        ("b", "wMMMw"),
        ("b/", "wMMMw"),
        ("/b", "....."),
        ("./a/b", "wMM.."),
        ("a/*/*.py", "wwM.."),
        ("a/**", "wMM.."),
        ("{a/b,y}", "wMMww"),
        ("/", "MMMMM"),
    ] {
        assert_eq!(verdicts(glob), expected, "{glob}");
    }
    for glob in ["", "a/../b", "[", "!a"] {
        assert!(Patterns::trees(&[glob.into()]).is_err(), "{glob}");
    }
}
