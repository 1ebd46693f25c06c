//! Publishes a workspace: packs first, then its commit, and last the ref.

mod commit;
mod files;
mod memo;
mod packer;
mod secrets;
mod target;
mod trees;

use std::{path::Path, sync::Arc};

use sandfs_core::{Error, ErrorKind, Export, Progress, Result, Workspace, WorkspacePath, boxed};
use serde::{Deserialize, Serialize};

pub(super) use self::memo::Memo;
use self::{
    commit::ReadyCommit,
    files::{FilePacker, PackedFile},
    memo::{Contents, SentPacks},
    packer::Packer,
    secrets::Findings,
    target::Target,
};
use super::{
    Remote, RemoteRef,
    format::{Commit, Hash, MAX_MESSAGE},
    header::Header,
    objects::Place,
};
use crate::{Environment, FolderSource, Opener};

/// How often a publish starts again because a file or the remote changed under it.
const ATTEMPTS: usize = 4;

/// What [`publish`] leaves out and lets through. Globs are those of a policy.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PublishOptions {
    /// The paths to leave out. A merge does not take them for deleted.
    pub exclude: Vec<String>,
    /// The paths to publish even if they look like credentials.
    pub allow_secrets: Vec<String>,
    /// A text of up to 64 KiB to keep with the commit.
    pub message: String,
    /// Whether it only reports what it would send.
    pub dry_run: bool,
    /// Whether the files of buckets and of repositories on servers are copied. By default the
    /// commit only refers to them.
    pub copies_sources: bool,
    /// Whether everything is sent, even if the remote should have it. That repairs a damaged
    /// remote.
    pub resends: bool,
}

/// What a publish did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Published {
    /// The text of the [`RemoteRef`]. It is exact, except after a dry run.
    pub reference: String,
    /// How many files, directories and other entries the workspace has.
    pub entries: u64,
    /// The total size of its files.
    pub bytes: u64,
    /// How many files had content that the remote lacked.
    pub new_files: u64,
    /// After a dry run, the paths of those files, sorted.
    pub new_paths: Vec<WorkspacePath>,
    /// The bytes that were sent, after compression.
    pub sent: u64,
    /// Whether the name already stood for this very state.
    pub is_unchanged: bool,
    /// The URLs of the outside sources that the commit refers to.
    pub outside: Vec<String>,
}

/// Makes the error after which [`publish`] tries again.
fn start_again(why: &str) -> Error {
    Error::new(ErrorKind::SourceChanged, format!("{why}; publish again"))
}

/// Fails if the remote is a folder in one of the workspace's own sources.
fn check_place(workspace: &Workspace, reference: &RemoteRef) -> Result<()> {
    let folders =
        workspace.mappings()?.into_iter().filter_map(|it| FolderSource::path_in(&it.spec?));
    let mut folders = folders.filter(|folder| folder.parent().is_some());
    let Some(folder) = folders.find(|it| Path::new(reference.place()).starts_with(it)) else {
        return Ok(());
    };
    let folder = sandfs_core::quote_path(&folder);
    let message = format!("the remote lies in the source {folder}; choose a folder outside it");
    Err(Error::new(ErrorKind::Invalid, message))
}

/// Adds the paths that were left out, but whose committed versions would be sent with `.git`.
fn find_committed_secrets(export: &Export, findings: &mut Findings) {
    let is_object =
        |path: &WorkspacePath| path.as_bytes().windows(14).any(|it| it == b"/.git/objects/");
    if export.tracked_left_out.is_empty() || !export.files.iter().any(|file| is_object(&file.path))
    {
        return;
    }
    for (path, is_hidden) in &export.tracked_left_out {
        if *is_hidden || secrets::has_suspect_name(path) {
            findings.add(path, "it is left out, but git tracks it; exclude .git too");
        }
    }
}

/// Adds the other names of hard-linked files, since each file is read under only one.
async fn find_linked_secrets(export: &Export, findings: &mut Findings) -> Result<()> {
    for path in export.details.links.iter().flatten().filter(|it| secrets::has_suspect_name(it)) {
        let (head, _) = export.view().read_range(path, 0, secrets::HEAD as u64).await?;
        if let Some(reason) = secrets::inspect(path, &head) {
            findings.add(path, reason);
        }
    }
    Ok(())
}

/// Returns what the memo is to remember of a publish.
fn memo_contents(
    target: &Target,
    packer: &mut Packer<'_>,
    files: Vec<PackedFile>,
    commit: Hash,
) -> Contents {
    let files = files.into_iter().filter(|file| !file.is_secret);
    Contents {
        generation: target.header.generation(),
        commits: vec![commit],
        files: files.map(|file| (file.state.fingerprint, file.extents)).collect(),
        chunks: std::mem::take(&mut packer.metadata_chunks),
    }
}

fn report(export: &Export, files: &[PackedFile], commit: &Commit, dry_run: bool) -> Published {
    let new = export.files.iter().zip(files).filter(|(_, packed)| packed.is_new);
    let mut new_paths = Vec::from_iter(new.map(|(file, _)| file.path.clone()));
    new_paths.sort_unstable();
    new_paths.dedup();
    Published {
        reference: String::new(),
        entries: commit.root.node.totals().entries,
        bytes: commit.root.node.totals().bytes,
        new_files: new_paths.len() as u64,
        new_paths: if dry_run { new_paths } else { Vec::new() },
        sent: 0,
        is_unchanged: false,
        outside: commit.outside.iter().map(|source| source.url().into()).collect(),
    }
}

/// Opens the memo and a packer that knows what the remote has of this workspace.
async fn prepare<'a>(
    export: &Export,
    target: &'a Target,
    name: &str,
    previous: Option<Hash>,
    options: &PublishOptions,
) -> Result<(Memo, Packer<'a>)> {
    let Target { remote, header, .. } = target;
    let memo = Memo::load(remote, &commit::first_label(export)?).await;
    let (sent_packs, sent) = SentPacks::resume(remote, header, name).await?;
    let packer = Packer::new(remote, header, (!options.dry_run).then_some(sent_packs))?;
    if options.resends {
        return Ok((memo.cleared(), packer));
    }
    let memo = memo.checked(remote, header).await?;
    memo.chunks().chain(&sent).for_each(|chunk| packer.learn(chunk));
    if let Some(previous) = previous.filter(|hash| !memo.has_commit(hash)) {
        target.learn_from_commit(previous, &packer).await?;
    }
    Ok((memo, packer))
}

async fn try_publish(
    workspace: &Workspace,
    reference: &RemoteRef,
    options: &PublishOptions,
    target: &Target,
    progress: &Progress,
) -> Result<Published> {
    let remote = &target.remote;
    let mut findings = Findings::new(&options.allow_secrets)?;
    let present = remote.read_ref(reference.name()).await?;
    let export = Arc::new(workspace.export(&options.exclude, target).await?);
    if let Some(present) = &present
        && !remote.is_contained(&export.ancestry, present.commit).await?
    {
        return Err(commit::conflict(&export, reference));
    }
    let (line, parents) = commit::lineage(&export, target, present.as_ref())?;
    let previous = parents.iter().find(|parent| parent.line == line).map(|parent| parent.hash);
    let (memo, mut packer) = prepare(&export, target, reference.name(), previous, options).await?;

    find_committed_secrets(&export, &mut findings);
    find_linked_secrets(&export, &mut findings).await?;
    let files =
        FilePacker::new(&export, target, &mut packer, &mut findings, progress).run(&memo).await?;
    findings.check()?;
    let trees = trees::write_trees(&export, &files, target, &mut packer).await?;
    packer.finish().await?;
    let mut commit =
        commit::make_commit(&export, target, (line, parents), trees, &options.message)?;

    let mut published = report(&export, &files, &commit, options.dry_run);
    if let Some(present) = &present
        && let Ok(Some(old)) = remote.commit(present.commit).await
        && !options.resends
        && commit::repeats(&commit, &old, present.commit)
    {
        published.is_unchanged = true;
        commit = old;
    }
    let bytes = commit::encode(&commit)?;
    let this = commit.as_parent(Hash::of(&bytes));
    published.sent = packer.sent + if published.is_unchanged { 0 } else { bytes.len() as u64 };
    let Some(sent_packs) = packer.sent_packs.take() else {
        return Ok(Published { reference: reference.to_string(), ..published });
    };

    memo.save(remote, memo_contents(target, &mut packer, files, this.hash)).await?;
    sent_packs.clear().await?;
    if published.is_unchanged {
        export.record(remote.commit_ref(this), true).await?;
    } else {
        let ready = ReadyCommit { target, this, bytes, packs: packer.used };
        ready.publish(&export, reference, present).await?;
    }
    let exact = RemoteRef::new(reference.place(), reference.name(), Some(this.hash));
    Ok(Published { reference: exact.to_string(), ..published })
}

/// Publishes a workspace's present state under `reference`, and makes the remote if it is new.
///
/// It sends only what the remote lacks. If the name stands for a commit that the workspace does not
/// contain, it fails with [`ErrorKind::Exists`]. A file that looks like a credential makes it fail
/// with [`ErrorKind::Denied`]. If it fails or is dropped, the name stands for what it did before or
/// for the whole new state.
///
/// ```
/// use std::sync::Arc;
///
/// use sandfs_core::{Progress, Workspace};
/// use sandfs_sources::{Environment, Opener, PublishOptions, RemoteRef, RemoteSource, publish};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> sandfs_core::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// let (environment, opener) = (Environment::current(), Opener::default());
/// let base = RemoteRef::parse(&format!("remote:{}#base", folder.path().display()))?;
/// let here = Workspace::new();
/// here.write("plan.txt", "draft").await?;
/// let options = PublishOptions::default();
/// publish(&here, &base, &options, &environment, &opener, &Progress::default()).await?;
///
/// let there = Workspace::new();
/// there.map("/", RemoteSource::open(&base, &environment, &opener).await?).await?;
/// assert_eq!(there.read("plan.txt").await?, "draft");
/// # Ok(())
/// # }
/// ```
#[boxed]
pub async fn publish(
    workspace: &Workspace,
    reference: &RemoteRef,
    options: &PublishOptions,
    environment: &Environment,
    opener: &Opener,
    progress: &Progress,
) -> Result<Published> {
    let invalid = |message: &str| Err(Error::new(ErrorKind::Invalid, message));
    if reference.commit.is_some() {
        return invalid("a commit cannot be published over; give the name without @COMMIT");
    }
    if options.message.len() > MAX_MESSAGE {
        return invalid("the message has over 64 KiB; put it in a file of the workspace");
    }
    check_place(workspace, reference)?;
    let place = Place::open(reference.place(), environment, opener).await?;
    let mut attempts = 1;
    loop {
        let header = Header::read_or_new(&place).await?;
        let target = Target::new(Remote::new(place.clone(), header.id(), opener), header, options);
        match try_publish(workspace, reference, options, &target, progress).await {
            Err(error) if error.kind() == ErrorKind::SourceChanged && attempts < ATTEMPTS => {
                attempts += 1;
            }
            outcome => return outcome,
        }
    }
}
