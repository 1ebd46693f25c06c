//! Fetches from a server and pushes to it, each time through a new scratch repository.

use std::{collections::HashMap, fs, io};

use gix::{ObjectId, hash::Kind as Hash};

use super::{GitSource, command::GitCommand, scratch::ScratchRepository};
use crate::{Environment, Opener};

/// The variable under which the keyring holds a URL with its password.
const FULL_URL: &str = "SANDFS_GIT_URL";
/// Parts of git's messages that show that the credentials were refused.
const REFUSALS: [&str; 6] = [
    "Authentication failed",
    "could not read Username",
    "could not read Password",
    "Permission denied",
    "error: 401",
    "error: 403",
];

/// Returns whether git takes this text for a URL, or for ssh's `host:path`.
pub fn is_url(text: &str) -> bool {
    text.split_once(':').is_some_and(|(before, _)| before.len() > 1 && !before.contains('/'))
}

/// Splits a URL into its form without credentials, and the secret in it. An ssh URL keeps its user
/// name, which ssh needs and which is no secret.
fn split_secret(url: &str) -> (String, Option<&str>) {
    let Some((scheme, rest)) = url.split_once("://") else { return (url.into(), None) };
    let authority = rest.split('/').next().unwrap_or_default();
    let Some((user, _)) = authority.rsplit_once('@') else { return (url.into(), None) };
    let secret = user.split_once(':').map(|it| it.1);
    let rest = &rest[user.len() + 1..];
    match scheme.contains("ssh") {
        true => {
            (format!("{scheme}://{}@{rest}", user.split(':').next().unwrap_or_default()), secret)
        }
        false => (format!("{scheme}://{rest}"), secret.or(Some(user))),
    }
}

/// A repository on a server.
#[derive(Clone)]
pub(super) struct Remote {
    /// The URL, without its password.
    pub url: String,
    opener: Opener,
}

type RefList = HashMap<String, ObjectId>;

/// Returns the commit and the full name of the ref that git would take `revision` for.
fn find_ref(refs: &RefList, revision: &str) -> Option<(ObjectId, String)> {
    ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"].iter().find_map(|prefix| {
        let name = format!("{prefix}{revision}");
        let id = refs.get(&format!("{name}^{{}}")).or(refs.get(&name))?;
        Some((*id, name))
    })
}

/// Returns whether the server refused to send an object that was requested by its id.
fn is_refusal_of_id(error: &io::Error) -> bool {
    ["unadvertised object", "dumb http"].iter().any(|sign| error.to_string().contains(sign))
}

impl Remote {
    /// Creates the remote, and puts `environment` and the password of `url` into the keyring.
    pub fn new(url: &str, environment: Option<&Environment>, opener: &Opener) -> Self {
        let keyring = opener.keyring();
        let remote = Self { url: split_secret(url).0, opener: opener.clone() };
        let earlier = keyring.candidates(&remote.url, GitSource::KIND).into_iter().next();
        // A URL with a password replaces the one in the keyring. A URL without one keeps it.
        let has_secret = remote.url != url;
        let environment = if has_secret { environment.or(earlier.as_ref()) } else { environment };
        if let Some(environment) = environment {
            let known_url =
                if has_secret { None } else { earlier.as_ref().and_then(|it| it.get(FULL_URL)) };
            keyring.insert(&remote.url, &environment.with(FULL_URL, known_url.unwrap_or(url)));
        }
        remote
    }

    /// Runs git in `scratch` with this server as `origin`. It tries each candidate's credentials
    /// until one is not refused, and removes secrets from errors.
    fn run(&self, scratch: &ScratchRepository, args: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        self.run_with(scratch, args, input, |git| git)
    }

    /// Like [`Self::run`], but `adjust` changes the command of each attempt.
    fn run_with(
        &self,
        scratch: &ScratchRepository,
        args: &[&str],
        input: &[u8],
        adjust: impl Fn(GitCommand) -> GitCommand,
    ) -> io::Result<Vec<u8>> {
        let mut callers = self.opener.keyring().candidates(&self.url, GitSource::KIND);
        if callers.is_empty() {
            callers.push(Environment::current());
        }
        let mut outcome = Ok(Vec::new());
        for caller in callers {
            let url = caller
                .get(FULL_URL)
                .filter(|it| split_secret(it).0 == self.url)
                .unwrap_or(&self.url);
            let git = GitCommand::new(scratch.path(), &caller, self.opener.classifier())
                .set("remote.origin.url", url);
            let mut is_refused = false;
            outcome = adjust(git).run(args, input.into()).map_err(|error| {
                let text = error.to_string().replace(url, &self.url);
                let text = split_secret(url)
                    .1
                    .filter(|it| !it.is_empty())
                    .map_or(text.clone(), |it| text.replace(it, "***"));
                is_refused = REFUSALS.iter().any(|sign| text.contains(sign));
                let advice =
                    if is_refused { "; give git a credential helper or an ssh agent" } else { "" };
                io::Error::new(error.kind(), format!("{}: {text}{advice}", self.url))
            });
            if !is_refused {
                break;
            }
        }
        outcome
    }

    /// Fetches `wants`, which has one refspec or id on each line, into a new scratch repository.
    fn fetch(&self, hash: Hash, options: &[&str], wants: &str) -> io::Result<ScratchRepository> {
        let scratch = ScratchRepository::new(&self.opener, hash)?;
        let fixed = [
            "fetch",
            "origin",
            "--progress",
            "--no-tags",
            "--no-write-fetch-head",
            "--recurse-submodules=no",
            "--stdin",
        ];
        self.run(&scratch, &[&fixed, options].concat(), wants.as_bytes()).map(|_| scratch)
    }

    /// Fetches all branches and tags with their whole history.
    fn fetch_history(&self, hash: Hash, filter: &[&str]) -> io::Result<ScratchRepository> {
        self.fetch(
            hash,
            filter,
            "+refs/heads/*:refs/heads/*\n+refs/tags/*:refs/tags/*\n+HEAD:refs/heads/none\n",
        )
    }

    /// Like [`Self::fetch_history`], without the files of the commits.
    fn fetch_commits(&self, hash: Hash) -> io::Result<ScratchRepository> {
        match self.fetch_history(hash, &["--filter=tree:0"]) {
            // git 2.39 fails if a tag points at a tree that the filter has left out.
            Err(error) if error.to_string().contains("promisor remote") => {
                self.fetch_history(hash, &["--filter=blob:none"])
            }
            outcome => outcome,
        }
    }

    /// Lists the server's refs by their names. With the `kinds` `--heads` and `--tags`, the server
    /// sends only those. Patterns would save nothing, since git applies them to what has arrived.
    fn list_refs(&self, scratch: &ScratchRepository, kinds: &[&str]) -> io::Result<RefList> {
        let listed =
            self.run(scratch, &[&["ls-remote"], kinds, &["--", "origin"]].concat(), b"")?;
        let parse = |line: &str| {
            let (id, name) = line.split_once('\t')?;
            Some((name.into(), ObjectId::from_hex(id.as_bytes()).ok()?))
        };
        Ok(String::from_utf8_lossy(&listed).lines().filter_map(parse).collect())
    }

    /// Returns the server's `HEAD` without listing its other refs, which `ls-remote` cannot do.
    ///
    /// A fetch that both names and excludes `HEAD` requests that ref and downloads nothing. The id
    /// is then read from the fetch's packet trace. The result is `None` if it is not there.
    fn peek_head(&self, scratch: &ScratchRepository) -> io::Result<Option<ObjectId>> {
        let trace = std::path::absolute(scratch.path().join("packets"))?;
        let args = ["fetch", "--no-tags", "--recurse-submodules=no", "origin", "HEAD", "^HEAD"];
        match self.run_with(scratch, &args, b"", |git| git.env("GIT_TRACE_PACKET", &trace)) {
            Err(error) if error.to_string().contains("couldn't find remote ref") => {
                return Ok(None);
            }
            outcome => outcome?,
        };
        let head = |line: &str| {
            // Protocol 0 puts an escaped NUL after the first name.
            let mut words = line.split_once("< ")?.1.split([' ', '\\']);
            let id = ObjectId::from_hex(words.next()?.as_bytes()).ok()?;
            (words.next()? == "HEAD").then_some(id)
        };
        Ok(String::from_utf8_lossy(&fs::read(trace).unwrap_or_default()).lines().find_map(head))
    }

    /// Returns the commit that a revision stands for now, and the full name if it is a ref. A full
    /// id is taken as it is, without a request.
    pub fn resolve(&self, revision: &str) -> io::Result<(ObjectId, Option<String>)> {
        if let Ok(id) = ObjectId::from_hex(revision.as_bytes()) {
            return Ok((id, None));
        }
        let scratch = ScratchRepository::new(&self.opener, Hash::Sha1)?;
        let needs_history =
            revision.contains(['~', '^', ':']) || revision.bytes().all(|it| it.is_ascii_hexdigit());
        // A large project has far more refs under `refs/pull` than branches and tags, so all refs
        // are listed only as the last resort.
        if revision == "HEAD" {
            if let Some(id) = self.peek_head(&scratch)? {
                return Ok((id, Some(revision.into())));
            }
        } else {
            let refs = self.list_refs(&scratch, &["--heads", "--tags"])?;
            if let Some((id, name)) = find_ref(&refs, revision) {
                return Ok((id, Some(name)));
            }
            if needs_history && let Some(any) = refs.values().next() {
                let history = self.fetch_commits(any.kind())?;
                return Ok((super::objects::resolve(&history.open()?, &self.url, revision)?, None));
            }
        }
        match find_ref(&self.list_refs(&scratch, &[])?, revision) {
            Some((id, name)) => Ok((id, Some(name))),
            None => Err(super::objects::no_revision(&self.url, revision)),
        }
    }

    /// Fetches a commit and its trees. The blobs come too with `with_files`, or if the server
    /// supports no filters. `name` is a ref that points at the commit.
    pub fn fetch_commit(
        &self,
        id: ObjectId,
        name: Option<&str>,
        with_files: bool,
    ) -> io::Result<ScratchRepository> {
        let filter: &[&str] = if with_files { &[] } else { &["--filter=blob:none"] };
        let shallow = |want: &str| {
            self.fetch(
                id.kind(),
                &[filter, &["--depth=1"]].concat(),
                &format!("{want}:refs/wanted\n"),
            )
        };
        // An old server gives out only what a ref points at.
        let by_name = |error| name.map_or(Err(error), shallow);
        match shallow(&id.to_string())
            .or_else(|error| if is_refusal_of_id(&error) { by_name(error) } else { Err(error) })
        {
            Err(error) if is_refusal_of_id(&error) => self.fetch_history(id.kind(), filter),
            outcome => outcome,
        }
    }

    /// Fetches blobs of the commit `of` in one request. If the server refuses ids, it fetches the
    /// whole commit instead, and the flag in the result is true.
    pub fn fetch_blobs(
        &self,
        ids: &[ObjectId],
        of: ObjectId,
    ) -> io::Result<(ScratchRepository, bool)> {
        match self.fetch(of.kind(), &[], &String::from_iter(ids.iter().map(|id| format!("{id}\n"))))
        {
            Err(error) if is_refusal_of_id(&error) => {
                Ok((self.fetch_commit(of, None, true)?, true))
            }
            outcome => Ok((outcome?, false)),
        }
    }

    /// Returns the server's commit for the branch with the full name `name`.
    pub fn branch(&self, scratch: &ScratchRepository, name: &str) -> io::Result<Option<ObjectId>> {
        Ok(self.list_refs(scratch, &["--heads"])?.remove(name))
    }

    /// Uploads the Git LFS files that have these ids.
    pub fn push_large_files(&self, from: &ScratchRepository, ids: &[&str]) -> io::Result<()> {
        let push = |ids: &[&str]| {
            self.run(from, &[&["lfs", "push", "--object-id", "origin"], ids].concat(), b"")
        };
        ids.chunks(100).try_for_each(|ids| push(ids).map(drop))
    }

    /// Sets the server's ref `name` to `id`, on the condition that it still is `previous`.
    pub fn push(
        &self,
        from: &ScratchRepository,
        id: ObjectId,
        name: &str,
        previous: Option<ObjectId>,
    ) -> io::Result<()> {
        let previous = previous.map(|it| it.to_string()).unwrap_or_default();
        let lease = format!("--force-with-lease={name}:{previous}");
        let refspec = format!("{id}:{name}");
        // Negotiation lets git learn which commits the server has, even if none of them is at the
        // tip of a branch.
        let args = [
            "-c",
            "push.negotiate=true",
            "-c",
            "fetch.negotiationAlgorithm=consecutive",
            "push",
            "--progress",
            "--no-thin",
            "--no-follow-tags",
            "--recurse-submodules=no",
            &lease,
            "origin",
            &refspec,
        ];
        self.run(from, &args, b"").map(drop)
    }
}

#[test]
fn a_password_leaves_its_url() {
    assert_eq!(split_secret("https://me:p@ss@host/a@b"), ("https://host/a@b".into(), Some("p@ss")));
    assert_eq!(split_secret("https://token@host/r"), ("https://host/r".into(), Some("token")));
    assert_eq!(split_secret("ssh://git@host/r"), ("ssh://git@host/r".into(), None));
    assert_eq!(split_secret("git@host:r"), ("git@host:r".into(), None));
}
