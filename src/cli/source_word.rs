//! The words for a git commit, a bucket and an archive. Reading one touches no file.

use std::{ffi::OsStr, path::PathBuf};

use anyhow::{Result, bail};
use sandfs_core::os_str;
use sandfs_sources::{BucketSource, Environment, is_url};

use super::{Usage, context::name_after};
use crate::daemon::request::SourceName;

const ARCHIVE_ENDINGS: [&str; 7] = [".gz", ".zst", ".tgz", ".tzst", ".tar", ".zip", ".whl"];

/// The repository and the revision of what follows `git:`.
fn split_revision(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let last_part = text
        .iter()
        .rposition(|byte| std::path::is_separator((*byte).into()) || *byte == b':')
        .map_or(0, |at| at + 1);
    let at_sign = || Some(last_part + text[last_part..].iter().position(|&byte| byte == b'@')?);
    match text.iter().position(|&byte| byte == b'#').or_else(at_sign) {
        Some(sign) => (&text[..sign], Some(&text[sign + 1..])),
        None => (text, None),
    }
}

/// No shell expands a `~` in the middle of a word.
fn absolute(bytes: &[u8]) -> Result<PathBuf> {
    let path = PathBuf::from(&os_str(bytes));
    let at_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
    Ok(std::path::absolute(at_home.map_or(path.clone(), |(rest, home)| home.join(rest)))?)
}

/// The name of a workspace after the last part of a path or a URL, less its `endings`.
fn name_of(place: &OsStr, endings: &[&str]) -> String {
    let text = place.to_string_lossy();
    let stem = endings
        .iter()
        .fold(text.trim_end_matches('/'), |it, end| it.strip_suffix(end).unwrap_or(it));
    name_after(
        stem.trim_end_matches('/').rsplit(['/', '\\', ':', '@']).next().unwrap_or(stem).as_ref(),
    )
}

fn git(text: &[u8]) -> Result<(SourceName, String)> {
    let (place, revision) = split_revision(text);
    if place.is_empty() {
        bail!(Usage("name the repository, as in git:. or git:https://HOST/PATH@main".into()));
    }
    let repository = match str::from_utf8(place).is_ok_and(is_url) {
        true => os_str(place).into_owned(),
        false => absolute(place)?.into(),
    };
    let revision = revision.map_or("HEAD".into(), String::from_utf8_lossy).into_owned();
    let name = name_of(&repository, &[".git"]);
    Ok((SourceName::Git { repository, revision, environment: Environment::current() }, name))
}

/// The source that a word names and a name that suits it, unless it is a folder or a workspace.
pub(super) fn parse(word: &OsStr) -> Result<Option<(SourceName, String)>> {
    let bytes = word.as_encoded_bytes();
    let scheme = word.to_string_lossy().split_once("://").map(|it| it.0.to_owned());
    Ok(Some(if scheme.as_deref() == Some("git") {
        git(bytes)?
    } else if let Some(rest) = bytes.strip_prefix(b"git:") {
        git(rest)?
    } else if let Some(rest) = bytes.strip_prefix(b"archive:") {
        if rest.is_empty() || str::from_utf8(rest).is_ok_and(|it| it.contains("://")) {
            bail!(Usage("name a file of this machine, as in archive:./data.tar.gz".into()));
        }
        let path = absolute(rest)?.into_os_string();
        let name = name_of(&path, &ARCHIVE_ENDINGS);
        (SourceName::Archive(path), name)
    } else if let Some(url) = word.to_str().filter(|it| BucketSource::is_url(it)) {
        (
            SourceName::Bucket { url: url.into(), environment: Environment::current() },
            name_of(word, &[]),
        )
    } else if let Some(scheme) =
        scheme.filter(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric()))
    {
        bail!(Usage(format!(
            "{scheme}:// is no source; write git:URL for a repository, and s3://, gs:// or az:// for a bucket"
        )));
    } else {
        return Ok(None);
    }))
}

#[cfg(unix)]
#[test]
fn words_give_their_place_revision_and_name() {
    let read = |word: &str| match parse(word.as_ref()).unwrap().unwrap() {
        (SourceName::Git { repository, revision, .. }, name) => {
            format!("{} {revision} {name}", repository.display())
        }
        (SourceName::Archive(path), name) => format!("{} {name}", path.display()),
        (_, name) => name,
    };
    for (word, meaning) in [
        ("git:/r/app", "/r/app HEAD app"),
        ("git:/r/app/.git@v1.0", "/r/app/.git v1.0 app"),
        ("git:/r@2/app.git/", "/r@2/app.git/ HEAD app"),
        ("git:/r/app@HEAD@{1}", "/r/app HEAD@{1} app"),
        ("git:/r/app#feature/x", "/r/app feature/x app"),
        ("git:git@host:app.git", "git@host:app.git HEAD app"),
        ("git:git@host:app@main~2", "git@host:app main~2 app"),
        ("git:https://me:p@host/a/app.git@main", "https://me:p@host/a/app.git main app"),
        ("git://host/app", "git://host/app HEAD app"),
        ("archive:/d/numpy-2.1.tar.gz", "/d/numpy-2.1.tar.gz numpy-2.1"),
        ("s3://data", "data"),
        ("gs://data/2026/raw/", "raw"),
    ] {
        assert_eq!(read(word), meaning);
    }
    assert!(["./git:x", "gitx", "a/b://c"].iter().all(|it| parse(it.as_ref()).unwrap().is_none()));
    assert!(
        ["git:", "git:@v1", "archive:", "https://host/r"]
            .iter()
            .all(|it| parse(it.as_ref()).is_err())
    );
}
