//! Shows a conflict, and resolves it as a whole or region by region.

use bytes::Bytes;
use sandfs_core::{
    Error, ErrorKind, FileOp, Resolution, Result, TextStyle, Version, WorkspacePath, WriteOptions,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Review, calls::Key, landing, views::conflict_entry};
use crate::api::{Inspect, Perform, ReadFile, Resolve};

/// The largest file whose regions are shown.
const MAX_SIZE: u64 = 8 << 20;

/// A run of lines in a file with conflict markers.
#[derive(Debug, PartialEq)]
enum Region<'a> {
    Agreed(&'a [u8]),
    /// Our lines and their lines.
    Disputed([&'a [u8]; 2]),
}

/// Splits a text at its markers. Returns `None` if they are unpaired, or if a side has a line that
/// looks like one.
fn regions(text: &[u8]) -> Option<Vec<Region<'_>>> {
    let mut regions = Vec::new();
    // Where the present run of lines began, and where the line that is looked at begins.
    let mut start = 0;
    let mut position = 0;
    let mut is_open = false;
    let mut ours = None;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let run = &text[start..position];
        position += line.len();
        if line.starts_with(b"<<<<<<< ") {
            if std::mem::replace(&mut is_open, true) {
                return None;
            }
            regions.push(Region::Agreed(run));
        } else if is_open && line.trim_ascii_end() == b"=======" {
            if ours.replace(run).is_some() {
                return None;
            }
        } else if line.starts_with(b">>>>>>> ") {
            regions.push(Region::Disputed([ours.take()?, run]));
            is_open = false;
        } else {
            continue;
        }
        start = position;
    }
    regions.push(Region::Agreed(&text[start..]));
    (!is_open).then_some(regions)
}

#[derive(Deserialize)]
pub(super) struct Which {
    workspace: u64,
    key: Key,
}

async fn read(
    review: &Review,
    name: &str,
    path: &WorkspacePath,
) -> Result<Option<(Bytes, Version)>> {
    let request = ReadFile { name: name.into(), path: path.clone(), offset: 0, len: MAX_SIZE };
    match review.pool.request(request).await {
        Ok((bytes, attr)) => Ok((attr.size <= MAX_SIZE).then_some((bytes, attr.version))),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::IsDir) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Describes a conflict, with the regions of its file if that has markers.
pub(super) async fn describe(
    review: &Review,
    Which { workspace, key: Key(path) }: Which,
) -> Result<Value> {
    let name = review.name(workspace).await?;
    let conflicts = review.pool.request(Inspect { name: name.clone() }).await?.conflicts;
    let missing = || Error::new(ErrorKind::NotFound, "its conflict has been resolved").at(&path);
    let conflict = conflicts.iter().find(|it| it.path == path).ok_or_else(missing)?;
    let mut entry = conflict_entry(conflict);
    if conflict.has_markers
        && let Some((text, version)) = read(review, &name, &path).await?
        && let Some(regions) = regions(&text)
    {
        let decode = |bytes: &[u8]| TextStyle::default().decode(bytes).into_owned();
        let region = |region: &Region<'_>| match *region {
            Region::Agreed(text) => json!({ "text": decode(text) }),
            Region::Disputed([ours, theirs]) => {
                json!({ "ours": decode(ours), "theirs": decode(theirs) })
            }
        };
        entry["regions"] = regions.iter().map(region).collect();
        entry["version"] = version.to_string().into();
        entry["editable"] = str::from_utf8(&text).is_ok().into();
    }
    Ok(entry)
}

/// What stays of one disputed region.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Ours,
    Theirs,
    Both,
    Text(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum How {
    Ours,
    Theirs,
    /// One choice for each disputed region of this version of the file.
    Regions {
        version: String,
        choices: Vec<Choice>,
    },
}

#[derive(Deserialize)]
pub(super) struct Decision {
    workspace: u64,
    key: Key,
    how: How,
}

/// Builds the resolved text. Only typed text is not made of the file's own bytes.
fn compose(text: &[u8], choices: &[Choice]) -> Option<Vec<u8>> {
    let mut choices = choices.iter();
    let mut resolved = Vec::new();
    for region in regions(text)? {
        match region {
            Region::Agreed(lines) => resolved.extend(lines),
            Region::Disputed([ours, theirs]) => match choices.next()? {
                Choice::Ours => resolved.extend(ours),
                Choice::Theirs => resolved.extend(theirs),
                Choice::Both => resolved.extend([ours, theirs].concat()),
                Choice::Text(typed) => {
                    // A browser's text box has only LF.
                    let has_crlf = ours.ends_with(b"\r\n") || theirs.ends_with(b"\r\n");
                    let end = if has_crlf { "\r\n" } else { "\n" };
                    resolved
                        .extend(typed.lines().flat_map(|line| [line, end]).flat_map(str::bytes));
                }
            },
        }
    }
    choices.next().is_none().then_some(resolved)
}

pub(super) async fn resolve(review: &Review, decision: Decision) -> Result<()> {
    let Decision { workspace, key: Key(path), how } = decision;
    let name = review.name(workspace).await?;
    let how = match how {
        How::Ours => Resolution::Ours,
        How::Theirs => Resolution::Theirs,
        How::Regions { version, choices } => {
            let version: Version = version.parse()?;
            let present = read(review, &name, &path).await?.filter(|it| it.1 == version);
            let bytes =
                present.and_then(|(text, _)| compose(&text, &choices)).ok_or_else(|| {
                    let message = "it has changed since it was shown; look at it again";
                    Error::new(ErrorKind::GuardFailed, message).at(&path)
                })?;
            let options =
                WriteOptions { expected_version: Some(version), ..WriteOptions::default() };
            let ops = vec![FileOp::Write { path: path.clone(), bytes: bytes.into(), options }];
            review.pool.request(Perform { name: name.clone(), ops }).await?;
            Resolution::Done
        }
    };
    review.pool.request(Resolve { name, paths: vec![path], how }).await?;
    landing::after_resolving(review, workspace).await
}

#[test]
fn regions_are_found_only_where_the_markers_are_beyond_doubt() {
    let text = b"title\r\n=======\r\n<<<<<<< a\r\n1\r\n=======\r\n2\r\n>>>>>>> b\r\nend\xe9";
    let resolved = |choice| compose(text, &[choice]).unwrap();
    assert_eq!(resolved(Choice::Both), b"title\r\n=======\r\n1\r\n2\r\nend\xe9");
    assert_eq!(resolved(Choice::Text("3\n4".into())), b"title\r\n=======\r\n3\r\n4\r\nend\xe9");
    assert_eq!(compose(text, &[]), None);
    assert_eq!(regions(b"<<<<<<< a\ntitle\n=======\n=======\n2\n>>>>>>> b\n"), None);
    assert_eq!(regions(b"<<<<<<< a\n1\n=======\n"), None);
}
