//! Globs over workspace paths.

use globset::{Candidate, Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use crate::{Error, ErrorKind, Result, WorkspacePath, quote};

/// Some globs, which can also tell that nothing under a directory matches.
pub(crate) struct Patterns {
    set: GlobSet,
    /// For each member of `set`, the position of the glob that it came from.
    origins: Vec<usize>,
    ways: GlobSet,
}

fn compile(text: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(text).literal_separator(true).backslash_escape(true).build()
}

fn invalid(glob: &str, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, format!("'{}' is no valid glob: {why}", quote(glob.as_bytes())))
}

/// A glob from the root, with no `/` at its ends. With `floats`, a mere name is at any depth.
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
    /// Matches what a policy's globs cover, which includes all in a directory that they match.
    pub fn trees(globs: &[String]) -> Result<Self> {
        if let Some(glob) = globs.iter().find(|glob| glob.starts_with('!')) {
            return Err(invalid(
                glob,
                "a policy has no exceptions; for the character write \"\\!\"",
            ));
        }
        Self::new(globs, |glob| anchored(glob, true).map(|it| vec![format!("{it}/**"), it]))
    }

    /// Matches the paths that one glob names. With `floats`, a mere name is at any depth.
    pub fn paths(glob: &str, floats: bool) -> Result<Self> {
        Self::new(&[glob.into()], |glob| Ok(vec![anchored(glob, floats)?]))
    }

    fn new(globs: &[String], forms: impl Fn(&str) -> Result<Vec<String>>) -> Result<Self> {
        let (mut set, mut ways, mut origins) =
            (GlobSetBuilder::new(), GlobSetBuilder::new(), Vec::new());
        for (position, glob) in globs.iter().enumerate() {
            let parse = |text: &str| compile(text).map_err(|cause| invalid(glob, cause.kind()));
            for form in forms(glob)? {
                set.add(parse(&form)?);
                origins.push(position);
                let ends = form.match_indices('/').map(|(end, _)| end);
                for end in ends.chain(form.ends_with("**").then_some(form.len())) {
                    // A cut inside braces gives no glob, and then any directory may lead on.
                    ways.add(compile(&form[..end]).or_else(|_| parse("**"))?);
                }
            }
        }
        let build = |set: GlobSetBuilder| set.build().map_err(|it| invalid(&globs.join(" "), it));
        Ok(Self { set: build(set)?, origins, ways: build(ways)? })
    }

    pub fn matches(&self, path: &WorkspacePath) -> bool {
        !self.set.is_empty() && self.set.is_match_candidate(&Candidate::from_bytes(path.relative()))
    }

    /// The position of the first glob that matches.
    pub fn find(&self, path: &WorkspacePath) -> Option<usize> {
        let found = self.matches(path).then(|| Candidate::from_bytes(path.relative()))?;
        Some(self.origins[*self.set.matches_candidate(&found).first()?])
    }

    pub fn may_match_below(&self, dir: &WorkspacePath) -> bool {
        match dir.is_root() {
            true => !self.set.is_empty(),
            false => self.ways.is_match_candidate(&Candidate::from_bytes(dir.relative())),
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
