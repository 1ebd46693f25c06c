//! Updates the refs in the scratch copy of a workspace's repository, and packs what they need.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::Path,
};

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
};

use super::head::{HeadMove, NewHead, RefStates};
use crate::git::{history::rev_list, read_regular, refs::BRANCHES};

/// The prefix of the ref that gets a source's branch, if the workspace has moved that branch too.
pub(in crate::git) const DIVERGED_PREFIX: &str = "refs/remotes/source/";
/// The prefixes of the refs that a refresh brings in. The stash and the state of a bisection are
/// left out.
const FETCHED: [&str; 4] = [BRANCHES, "refs/remotes/", "refs/tags/", "refs/notes/"];
/// The message in the reflogs.
const REFLOG_MESSAGE: &str = "sandfs refresh";

/// What each ref is to be. `None` deletes it.
pub(super) type RefEdits = BTreeMap<BString, Option<ObjectId>>;

impl RefStates<'_> {
    /// Returns whether the workspace's `HEAD` is to name the same branch or commit as the source's.
    fn switches_head(&self, head: &NewHead) -> bool {
        self.is_following() && head.how == HeadMove::Followed
    }

    /// Returns the edits of the workspace's refs. A ref takes the source's value unless the
    /// workspace has changed it too.
    pub fn ref_edits(&self, head: &NewHead) -> io::Result<RefEdits> {
        let current = if self.switches_head(head) { None } else { self.own.branch.as_ref() };
        let names = BTreeSet::from_iter(self.old.all.keys().chain(self.new.all.keys()));
        let mut edits = RefEdits::new();
        for name in names
            .into_iter()
            .filter(|name| FETCHED.iter().any(|it| name.starts_with(it.as_bytes())))
        {
            let [old, new, own] =
                [self.old, self.new, self.own].map(|refs| refs.all.get(name).copied());
            let is_current = Some(name) == current;
            if old == new || new == if is_current { head.commit } else { own } {
                continue;
            }
            let is_behind = || own.zip(new).map_or(Ok(false), |(own, new)| self.contains(new, own));
            if !is_current && (own == old || is_behind()?) {
                edits.insert(name.clone(), new);
            } else if let Some(branch) = name.strip_prefix(BRANCHES.as_bytes()) {
                edits.insert([DIVERGED_PREFIX.as_bytes(), branch].concat().into(), new);
            }
        }
        // A ref that an earlier refresh made for a diverged branch goes on following the source.
        for (name, &id) in &self.own.all {
            let branch = name
                .strip_prefix(DIVERGED_PREFIX.as_bytes())
                .map(|it| BString::from([BRANCHES.as_bytes(), it].concat()));
            if let Some(branch) = branch
                .filter(|it| self.old.all.get(it) == Some(&id) && !self.old.all.contains_key(name))
            {
                edits.insert(name.clone(), self.new.all.get(&branch).copied());
            }
        }
        if let HeadMove::SetAside(branch) = &head.how {
            edits.insert(format!("{BRANCHES}{branch}").into(), self.own.head);
        }
        edits.retain(|name, id| *id != self.own.all.get(name).copied());
        let mut remaining = self.own.clone();
        remaining.all.retain(|name, _| edits.get(name) != Some(&None));
        edits.retain(|name, id| {
            id.is_none()
                || self.own.all.contains_key(name)
                || remaining.conflicting_ref(name).is_none()
        });
        Ok(edits)
    }

    /// Has git make the edits and move `HEAD`, so that it also writes the reflogs.
    pub fn update_refs(&self, edits: &RefEdits, head: &NewHead) -> io::Result<()> {
        let run = |args: &[&str], input: Vec<u8>| {
            self.pair.git_on_workspace_refs().run(args, input).map(drop)
        };
        // Deletions come first, since a new ref may need the name of a deleted one as its
        // directory.
        for deletes in [true, false] {
            let line = |(name, id): (&BString, &Option<ObjectId>)| match id {
                Some(id) => [b"update ", &name[..], format!(" {id}\n").as_bytes()].concat(),
                None => [b"delete ", &name[..], b"\n"].concat(),
            };
            let input =
                Vec::from_iter(edits.iter().filter(|it| it.1.is_none() == deletes).flat_map(line));
            if !input.is_empty() {
                run(&["update-ref", "--no-deref", "-m", REFLOG_MESSAGE, "--stdin"], input)?;
            }
        }
        let commit = head.commit.map(|id| id.to_string());
        if !self.switches_head(head) {
            return match commit {
                Some(id) if head.commit != self.own.head => {
                    run(&["update-ref", "-m", REFLOG_MESSAGE, "HEAD", &id], Vec::new())
                }
                _ => Ok(()),
            };
        }
        // The workspace may have commits of its own on the branch that the source has checked out.
        let has_commit = |name: &&BString| {
            edits.get(*name).copied().unwrap_or(self.own.all.get(*name).copied()) == head.commit
        };
        match (self.new.branch.as_ref().filter(has_commit), commit) {
            (Some(branch), _) if Some(branch) == self.own.branch.as_ref() => Ok(()),
            (Some(branch), _) => run(
                &["symbolic-ref", "-m", REFLOG_MESSAGE, "HEAD", &branch.to_string()],
                Vec::new(),
            ),
            (None, Some(id)) => {
                run(&["update-ref", "--no-deref", "-m", REFLOG_MESSAGE, "HEAD", &id], Vec::new())
            }
            (None, None) => Ok(()),
        }
    }

    /// Writes a pack into `git_dir` with all that `tips` reach and the workspace lacks, and with
    /// `blobs`. It also notes there which of the new commits lack their parents.
    pub fn pack(
        &self,
        tips: Vec<ObjectId>,
        blobs: Vec<ObjectId>,
        git_dir: &Path,
    ) -> io::Result<()> {
        let options = ["--objects", "--missing=allow-any"];
        let mut ids = rev_list(self.pair.git_on_workspace_refs(), &options, tips, self.own.tips())?;
        let mut seen = BTreeSet::from_iter(ids.clone());
        ids.extend(blobs.into_iter().filter(|id| seen.insert(*id) && self.repo.has_object(*id)));
        if !ids.is_empty() {
            let dir = self.pair.scratch.path().join("fetched");
            fs::create_dir_all(&dir)?;
            let input = String::from_iter(ids.iter().map(|id| format!("{id}\n")));
            let stem = dir.join("pack");
            let args = [
                "pack-objects".as_ref(),
                "-q".as_ref(),
                "--delta-base-offset".as_ref(),
                stem.as_os_str(),
            ];
            let name = self
                .pair
                .git_on_workspace_refs()
                .set("pack.packSizeLimit", "0")
                .run(&args, input.into())?;
            if self.pair.is_partial() {
                fs::write(dir.join(format!("pack-{}.promisor", name.trim_ascii().as_bstr())), "")?;
            }
            fs::create_dir_all(git_dir.join("objects"))?;
            fs::rename(dir, git_dir.join("objects/pack"))?;
        }
        let file = git_dir.join("shallow");
        let own = self.pair.read_git_file("shallow").unwrap_or_default();
        let all = read_regular(&file);
        let is_new = |line: &&[u8]| ObjectId::from_hex(line).is_ok_and(|id| seen.contains(&id));
        let new = all.lines().filter(is_new).flat_map(|line| [line, b"\n"].concat());
        match Vec::from_iter(own.iter().copied().chain(new)) {
            lines if lines.is_empty() => fs::remove_file(file).or(Ok(())),
            lines => fs::write(file, lines),
        }
    }
}
