//! A git source as the outside source of a published workspace.

use std::io;

use gix::ObjectId;
use sandfs_core::SourceSpec;

use super::{GitSource, GitSpec, is_url, origin_settings};
use crate::{remote::outside::OutsideSource, spec};

/// Returns whether git reaches this repository over the network, and runs no helper for it.
fn is_on_server(url: &str) -> bool {
    let is_plain = !url.starts_with('-') && !url.contains(char::is_control);
    is_plain
        && match url.split_once("://") {
            Some((scheme, _)) => matches!(scheme, "https" | "http" | "ssh" | "git"),
            None => is_url(url) && !url.contains("::") && !url.starts_with("file:"),
        }
}

impl GitSource {
    /// Describes a saved source, if it is a commit of a repository on a server.
    pub(crate) fn as_outside(spec: &SourceSpec) -> Option<OutsideSource> {
        let saved: GitSpec = spec::decode(Some(spec).filter(|it| it.kind == Self::KIND)?).ok()?;
        let url = saved.repository.into_string().ok().filter(|url| is_on_server(url))?;
        Some(OutsideSource::Git { url, commit: saved.commit, has_dot_git: saved.dot_git.is_some() })
    }

    /// Returns the saved form of a commit that a remote names. It is never one of this machine.
    pub(crate) fn spec_of_outside(
        url: &str,
        commit: &str,
        has_dot_git: bool,
    ) -> io::Result<SourceSpec> {
        let invalid = || io::Error::other("that is not a commit of a repository on a server");
        if !is_on_server(url) || ObjectId::from_hex(commit.as_bytes()).is_err() {
            return Err(invalid());
        }
        let dot_git = has_dot_git.then(|| origin_settings(url));
        let saved = GitSpec { repository: url.into(), commit: commit.into(), dot_git };
        spec::encode(Self::KIND, &saved).ok_or_else(invalid)
    }
}

#[test]
fn only_a_server_can_be_an_outside_repository() {
    for url in ["https://example.com/a.git", "ssh://git@example.com/a", "git@example.com:a.git"] {
        assert!(is_on_server(url), "{url}");
    }
    for url in ["/srv/a.git", "./a", "file:///srv/a", "FILE:///a", "ext::sh -c x", "-oX:a", "C:/a"]
    {
        assert!(!is_on_server(url), "{url}");
    }
}
