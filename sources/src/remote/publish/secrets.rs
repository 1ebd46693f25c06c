//! Finds the files that look like credentials. It is a guard against accidents, and knows only the
//! common forms.

use std::{borrow::Cow, sync::LazyLock};

use regex::bytes::Regex;
use sandfs_core::{
    Encoding, Error, ErrorKind, Globs, Policy, Remedy, Result, TextStyle, WorkspacePath,
};

/// How much of a file's start is searched.
pub(super) const HEAD: usize = 128 << 10;
/// The most paths that an error names.
const MAX_LISTED: usize = 20;

/// A kind of file that holds credentials.
struct Rule {
    /// Matches the file's path.
    path: Regex,
    /// Matches its text, if it has a credential.
    text: Regex,
    reason: &'static str,
}

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?imR-u){pattern}")).expect("the patterns in this file are valid")
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let rule = |path, text, reason| Rule { path: regex(path), text: regex(text), reason };
    // A value that begins with `$` is taken from a variable.
    let token = r#"(_auth|_authToken|_password|npmAuthToken|password|token|secret_access_key)"?\s*[=:]\s*["']?[^\s$"']"#;
    vec![
        rule(r"(/\.env\.[^/]*|\.env)\z", r"^\s*[^#\s]", "it holds environment settings"),
        rule(r"/\.envrc\z", r#"(key|token|secret|password)\w*=["']?[^\s$"']"#, "it sets a secret"),
        rule(r"/id_(rsa|dsa|ecdsa|ed25519)(_sk)?\z", r"\S", "it is a private key"),
        rule(r"\.(p12|pfx|jks|keystore)\z", r"(?s).", "it is a key store"),
        rule(r"/(\.git-credentials|\.pgpass)\z", r"^\s*[^#\s]", "it holds passwords"),
        rule(r"/[._]netrc\z", r"password\s+\S", "it holds passwords"),
        rule(
            r"/(\.npmrc|\.yarnrc\.yml|\.pypirc|credentials(\.toml)?)\z",
            token,
            "it holds a token",
        ),
        rule(
            r"(/\.git/(.*/)?config(\.worktree)?|/\.gitmodules|/\.lfsconfig)\z",
            r"https?://([^/\s:@]*:[^/\s@]+|[^/\s:@]{20,})@|extraheader\s*=.*authorization",
            "a git remote has a token or a password",
        ),
    ]
});

/// Matches any path that one of [`RULES`] matches.
static SUSPECT: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = RULES.iter().map(|rule| format!("(?:{})", rule.path.as_str()));
    regex(&Vec::from_iter(patterns).join("|"))
});

/// Matches templates, and the installed packages whose test keys are public.
static EXEMPT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"/(node_modules|site-packages|dist-packages)/|[./](example|sample|template|dist)(\.env)?\z",
    )
});

static KEY_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?-i)-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----|PuTTY-User-Key-File-\d")
});

/// Returns whether a text is a private key, or has one in it. Code that only knows the header has
/// no line of base64 after it.
fn has_private_key(text: &[u8]) -> bool {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    KEY_HEADER.find_iter(text).any(|header| {
        let after = &text[header.end()..text.len().min(header.end() + 400)];
        text[..header.start()].trim_ascii().is_empty()
            || after.split(|byte| !is_base64(byte)).any(|run| run.len() >= 40)
    })
}

/// Returns whether a file of this name often holds credentials.
pub(super) fn has_suspect_name(path: &WorkspacePath) -> bool {
    SUSPECT.is_match(path.as_bytes()) && !EXEMPT.is_match(path.as_bytes())
}

/// Says why the file at `path`, which begins with `head`, looks like a credential.
pub(super) fn inspect(path: &WorkspacePath, head: &[u8]) -> Option<&'static str> {
    let head = &head[..head.len().min(HEAD)];
    let style = TextStyle::of(head);
    let text = match style {
        Some(style) if style.encoding != Encoding::Utf8 => Cow::Owned(
            String::from_iter(style.chars(&head[style.bom..]).map(|it| it.0)).into_bytes(),
        ),
        _ => Cow::Borrowed(&head[style.map_or(0, |style| style.bom)..]),
    };
    if has_suspect_name(path) {
        let mut rules = RULES.iter().filter(|rule| rule.path.is_match(path.as_bytes()));
        if let Some(rule) = rules.find(|rule| rule.text.is_match(&text)) {
            return Some(rule.reason);
        }
    }
    let is_key = style.is_some() && has_private_key(&text) && !EXEMPT.is_match(path.as_bytes());
    is_key.then_some("it holds a private key")
}

/// The files that stop a publish.
pub(super) struct Findings {
    /// Hides the paths that the user has allowed.
    allowed: Policy,
    found: Vec<(WorkspacePath, String)>,
}

impl Findings {
    pub fn new(allowed: &[String]) -> Result<Self> {
        let allowed = Policy::new(Globs { hide: allowed.to_vec(), ..Globs::default() })?;
        Ok(Self { allowed, found: Vec::new() })
    }

    /// Adds a file, unless it is allowed.
    pub fn add(&mut self, path: &WorkspacePath, reason: impl Into<String>) {
        if !self.allowed.hides(path, false) && self.found.iter().all(|(other, _)| other != path) {
            self.found.push((path.clone(), reason.into()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    /// Returns whether so many were found that looking for more is of no use.
    pub fn is_full(&self) -> bool {
        self.found.len() > MAX_LISTED
    }

    /// Fails if there are any.
    pub fn check(&self) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut lines =
            Vec::from_iter(self.found.iter().map(|(path, why)| format!("\n  {path}: {why}")));
        lines.sort_unstable();
        lines.truncate(MAX_LISTED);
        let more = if self.is_full() { "\n  and more" } else { "" };
        let message = format!(
            "these files look like credentials:{}{more}\nnothing was published",
            lines.concat()
        );
        Err(Error::new(ErrorKind::Denied, message).with_remedy(Remedy::ExcludeSecrets))
    }
}

#[test]
fn credentials_are_told_from_their_lookalikes() {
    let key = format!("-----BEGIN RSA PRIVATE KEY-----\\n{}\\n", "Ab+/".repeat(16));
    let is_found = |path: &str, text: &str| {
        inspect(&WorkspacePath::new(path).unwrap(), text.as_bytes()).is_some()
    };
    for (path, text) in [
        (".env", "KEY=1"),
        ("app/.ENV.local", "\u{feff}KEY=1\r\n"),
        ("prod.env", "# keys\rKEY=1\r"),
        ("deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\nshort"),
        ("account.json", &format!("{{\"private_key\": \"{key}\"}}")),
        (".git/config", "[remote \"origin\"]\n\turl = https://me:hunter2@example.com/a.git"),
        (".git/modules/a/config", "url = https://0123456789abcdef0123@example.com/a"),
        (".git/config", "[http]\n\textraheader = AUTHORIZATION: basic eA=="),
        (".npmrc", "//registry.example/:_authToken=abc"),
        (".aws/credentials", "aws_secret_access_key = abc"),
    ] {
        assert!(is_found(path, text), "{path}");
    }
    for (path, text) in [
        (".env", "# nothing yet\n\n"),
        (".env.example", "KEY="),
        ("environment.py", "KEY=1"),
        ("pem.py", "HEADER = '-----BEGIN RSA PRIVATE KEY-----'\nFOOTER = 1"),
        ("node_modules/a/test/key.pem", &key),
        (".git/config", "url = https://me@example.com/a.git\nurl = git@example.com:a.git"),
        (".npmrc", "//registry.example/:_authToken=${TOKEN}"),
        ("id_rsa.pub", "ssh-rsa AAAA"),
    ] {
        assert!(!is_found(path, text), "{path}");
    }
}
