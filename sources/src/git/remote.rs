//! Fetches from a server and pushes to it, each time through a new empty repository.

use std::{collections::HashMap, fs, io};

use gix::{ObjectId, Repository, hash::Kind as Hash};
use tempfile::TempDir;

use super::{GitSource, program::Git};
use crate::{Environment, Opener, error::other_error};

/// Where the keyring has a URL with its password.
const FULL_URL: &str = "SANDFS_GIT_URL";
const REFUSALS: [&str; 6] = [
    "Authentication failed",
    "could not read Username",
    "could not read Password",
    "Permission denied",
    "error: 401",
    "error: 403",
];

/// Whether git takes this for a URL, or for ssh's `host:path`.
pub fn is_url(text: &str) -> bool {
    text.split_once(':').is_some_and(|(before, _)| before.len() > 1 && !before.contains('/'))
}

/// A URL without what may be a secret in it. ssh needs its user, which is none.
fn public(url: &str) -> (String, Option<&str>) {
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

/// An empty bare repository that goes when it is dropped.
pub(super) struct Scratch(pub TempDir);

impl Scratch {
    pub fn new(opener: &Opener, hash: Hash) -> io::Result<Self> {
        let dir = opener.cache().scratch()?;
        let fill = || {
            ["objects/info", "objects/pack", "refs"]
                .iter()
                .try_for_each(|it| fs::create_dir_all(dir.path().join(it)))?;
            fs::write(dir.path().join("HEAD"), "ref: refs/heads/none\n")?;
            fs::write(
                dir.path().join("config"),
                super::dot_git::format_settings(hash) + "[core]\n\tbare = true\n",
            )
        };
        fill().map_err(other_error)?;
        Ok(Self(dir))
    }

    pub fn open(&self) -> io::Result<Repository> {
        let mut repository = super::objects::open(self.0.path())?.to_thread_local();
        repository.objects.refresh_never();
        Ok(repository)
    }
}

#[derive(Clone)]
pub(super) struct Remote {
    /// Without a password.
    pub url: String,
    opener: Opener,
}

type RefList = HashMap<String, ObjectId>;

/// The ref that git takes `revision` for, with the commit that it leads to.
fn find_ref(refs: &RefList, revision: &str) -> Option<(ObjectId, String)> {
    ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"].iter().find_map(|prefix| {
        let name = format!("{prefix}{revision}");
        let id = refs.get(&format!("{name}^{{}}")).or(refs.get(&name))?;
        Some((*id, name))
    })
}

fn is_refusal_of_id(error: &io::Error) -> bool {
    ["unadvertised object", "dumb http"].iter().any(|sign| error.to_string().contains(sign))
}

impl Remote {
    /// Has the keyring keep `environment`, and the password of `url`.
    pub fn new(url: &str, environment: Option<&Environment>, opener: &Opener) -> Self {
        let keyring = opener.keyring();
        let remote = Self { url: public(url).0, opener: opener.clone() };
        let earlier = keyring.candidates(&remote.url, GitSource::KIND).into_iter().next();
        if let Some(environment) = environment.or(earlier.as_ref().filter(|_| remote.url != url)) {
            let full =
                earlier.as_ref().and_then(|it| it.get(FULL_URL)).filter(|_| remote.url == url);
            keyring.insert(&remote.url, &environment.with(FULL_URL, full.unwrap_or(url)));
        }
        remote
    }

    fn run(&self, scratch: &Scratch, args: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        self.run_with(scratch, args, input, |git| git)
    }

    /// Like [`Self::run`], and `adjust` sets up each attempt.
    fn run_with(
        &self,
        scratch: &Scratch,
        args: &[&str],
        input: &[u8],
        adjust: impl Fn(Git) -> Git,
    ) -> io::Result<Vec<u8>> {
        let mut callers = self.opener.keyring().candidates(&self.url, GitSource::KIND);
        callers.extend(callers.is_empty().then(Environment::current));
        let mut outcome = Ok(Vec::new());
        for caller in callers {
            let url =
                caller.get(FULL_URL).filter(|it| public(it).0 == self.url).unwrap_or(&self.url);
            let git = Git::new(scratch.0.path(), &caller, self.opener.classifier())
                .set("remote.origin.url", url);
            let mut is_refused = false;
            outcome = adjust(git).run(args, input.into()).map_err(|error| {
                let text = error.to_string().replace(url, &self.url);
                let text = public(url)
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

    fn fetch(&self, hash: Hash, options: &[&str], wants: &str) -> io::Result<Scratch> {
        let scratch = Scratch::new(&self.opener, hash)?;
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

    fn fetch_history(&self, hash: Hash, filter: &[&str]) -> io::Result<Scratch> {
        self.fetch(
            hash,
            filter,
            "+refs/heads/*:refs/heads/*\n+refs/tags/*:refs/tags/*\n+HEAD:refs/heads/none\n",
        )
    }

    /// The server's refs by their names. With the `kinds` `--heads` and `--tags` the server sends
    /// only those. Patterns would not spare anything, since git applies them to what has arrived.
    fn list_refs(&self, scratch: &Scratch, kinds: &[&str]) -> io::Result<RefList> {
        let listed =
            self.run(scratch, &[&["ls-remote"], kinds, &["--", "origin"]].concat(), b"")?;
        let parse = |line: &str| {
            let (id, name) = line.split_once('\t')?;
            Some((name.into(), ObjectId::from_hex(id.as_bytes()).ok()?))
        };
        Ok(String::from_utf8_lossy(&listed).lines().filter_map(parse).collect())
    }

    /// Asks for `HEAD` alone, which `ls-remote` cannot do. A fetch that names and excludes `HEAD`
    /// asks for it and downloads nothing, and the answer is in its packet trace. Returns `None`
    /// if that does not tell.
    fn peek_head(&self, scratch: &Scratch) -> io::Result<Option<ObjectId>> {
        let trace = std::path::absolute(scratch.0.path().join("packets"))?;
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

    /// The commit that a revision stands for now, and its ref if it is one. A full id is taken as
    /// it is, without a request.
    pub fn resolve(&self, revision: &str) -> io::Result<(ObjectId, Option<String>)> {
        if let Ok(id) = ObjectId::from_hex(revision.as_bytes()) {
            return Ok((id, None));
        }
        let scratch = Scratch::new(&self.opener, Hash::Sha1)?;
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
                let history = self.fetch_history(any.kind(), &["--filter=tree:0"])?;
                return Ok((super::objects::resolve(&history.open()?, &self.url, revision)?, None));
            }
        }
        match find_ref(&self.list_refs(&scratch, &[])?, revision) {
            Some((id, name)) => Ok((id, Some(name))),
            None => Err(super::objects::no_revision(&self.url, revision)),
        }
    }

    /// A commit with its trees, and with its files if asked for or if the server has no filters.
    pub fn fetch_commit(
        &self,
        id: ObjectId,
        name: Option<&str>,
        with_files: bool,
    ) -> io::Result<Scratch> {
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

    /// Files of the commit `of`, in one request.
    pub fn fetch_blobs(&self, ids: &[ObjectId], of: ObjectId) -> io::Result<(Scratch, bool)> {
        match self.fetch(of.kind(), &[], &String::from_iter(ids.iter().map(|id| format!("{id}\n"))))
        {
            Err(error) if is_refusal_of_id(&error) => {
                Ok((self.fetch_commit(of, None, true)?, true))
            }
            outcome => Ok((outcome?, false)),
        }
    }

    /// What the branch with the full name `name` is there.
    pub fn branch(&self, scratch: &Scratch, name: &str) -> io::Result<Option<ObjectId>> {
        Ok(self.list_refs(scratch, &["--heads"])?.remove(name))
    }

    /// Uploads the files of Git LFS that have these ids.
    pub fn push_large_files(&self, from: &Scratch, ids: &[&str]) -> io::Result<()> {
        let push = |ids: &[&str]| {
            self.run(from, &[&["lfs", "push", "--object-id", "origin"], ids].concat(), b"")
        };
        ids.chunks(100).try_for_each(|ids| push(ids).map(drop))
    }

    /// Sets the ref `name` there, on the condition that it still is `previous`.
    pub fn push(
        &self,
        from: &Scratch,
        id: ObjectId,
        name: &str,
        previous: Option<ObjectId>,
    ) -> io::Result<()> {
        let previous = previous.map(|it| it.to_string()).unwrap_or_default();
        let lease = format!("--force-with-lease={name}:{previous}");
        let what = format!("{id}:{name}");
        // So that git learns which commits the server has, when none is at the tip of a branch.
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
            &what,
        ];
        self.run(from, &args, b"").map(drop)
    }
}

#[test]
fn a_password_leaves_its_url() {
    assert_eq!(public("https://me:p@ss@host/a@b"), ("https://host/a@b".into(), Some("p@ss")));
    assert_eq!(public("https://token@host/r"), ("https://host/r".into(), Some("token")));
    assert_eq!(public("ssh://git@host/r"), ("ssh://git@host/r".into(), None));
    assert_eq!(public("git@host:r"), ("git@host:r".into(), None));
}
