//! From incoming changes to the tasks that bring them to a destination.

use std::{
    collections::{HashMap, HashSet},
    io,
};

use super::{IfOpen, open_files::Openable};
use crate::{
    Destination, DirCapabilities, Error, ErrorKind, Ino, Name, Progress, Remedy, Result, TempFile,
    WorkspacePath, WriteOp,
    index::Found,
    merge::{Database, Incoming, MergeMode, Plan},
    probe::Probe,
    sqlite::MAIN,
    tree::{Leaf, Leaves},
};

/// What becomes of one path.
pub(super) struct Task {
    pub path: WorkspacePath,
    pub before: Option<Leaf>,
    pub after: Option<Leaf>,
    /// The root of its source, and its path there.
    pub root: Found,
    pub below: WorkspacePath,
    /// `None` if it needs no new content.
    pub draft: Option<TempFile>,
    /// If it is a file of a database that is written as one unit: the path of the main file.
    pub database: Option<WorkspacePath>,
}

impl Task {
    fn is_dir(leaf: &Option<Leaf>) -> bool {
        leaf.as_ref().is_some_and(Leaf::is_dir)
    }

    /// Whether only its mode changes.
    pub fn is_chmod(&self) -> bool {
        self.before.is_some()
            && self.after.is_some()
            && self.draft.is_none()
            && Self::is_dir(&self.before) == Self::is_dir(&self.after)
    }

    /// Whether what is there must be removed, and not just renamed over.
    pub fn removes(&self) -> bool {
        self.before.is_some()
            && (self.after.is_none() || Self::is_dir(&self.before) != Self::is_dir(&self.after))
    }
}

pub(super) struct Writer<'a> {
    pub probe: Probe<'a>,
    pub progress: &'a Progress,
    /// Whether this is an apply, whose files are durable and new. A copy keeps its times instead.
    pub is_apply: bool,
    pub reflinks: bool,
    /// How many files were made by reflink.
    pub reflinked: u64,
    /// The roots of the sources from which one failed, as the next would.
    pub unclonable: HashSet<Ino>,
    pub if_open: IfOpen,
    pub openable: Openable,
    sites: HashMap<WorkspacePath, DirCapabilities>,
}

pub(super) fn moved(path: &WorkspacePath) -> Error {
    Error::new(ErrorKind::SourceChanged, "it changed in the source just now").at(path)
}

fn failed(path: &WorkspacePath) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let kind = match cause.kind() {
            io::ErrorKind::AlreadyExists => return moved(path),
            io::ErrorKind::DirectoryNotEmpty => ErrorKind::NotEmpty,
            io::ErrorKind::PermissionDenied => ErrorKind::Denied,
            _ => ErrorKind::Io,
        };
        Error::new(kind, format!("cannot write: {cause}")).caused_by(cause).at(path)
    }
}

impl<'a> Writer<'a> {
    pub fn new(probe: Probe<'a>, progress: &'a Progress, is_apply: bool, if_open: IfOpen) -> Self {
        Self {
            probe,
            progress,
            is_apply,
            reflinks: true,
            reflinked: 0,
            unclonable: HashSet::new(),
            if_open,
            openable: Openable::default(),
            sites: HashMap::new(),
        }
    }

    fn locate(&self, path: &WorkspacePath) -> Result<(Found, WorkspacePath)> {
        let message =
            "it lies in no source, so it has nowhere to go; pull it, or name the other paths";
        self.probe.locate(path)?.ok_or_else(|| Error::new(ErrorKind::Invalid, message).at(path))
    }

    pub fn destination<'b>(
        &self,
        root: &'b Found,
        path: &WorkspacePath,
    ) -> Result<&'b dyn Destination> {
        self.probe.index.source(root)?.destination().ok_or_else(|| {
            let label = &root.root.label;
            let is_commit = label.starts_with("git:");
            let remedy = if is_commit { Remedy::ApplyToBranch } else { Remedy::ApplyToFolder };
            let message = format!("{label} cannot be written");
            Error::new(ErrorKind::NotPermitted, message).at(path).with_remedy(remedy)
        })
    }

    pub async fn perform(&self, task: &Task, deed: WriteOp) -> Result<()> {
        self.destination(&task.root, &task.path)?.perform(deed).await.map_err(failed(&task.path))
    }

    /// The closest directory at or above `dir` that exists, within the source that has `dir`.
    pub fn nearest_dir(&self, dir: &WorkspacePath, there: &Leaves) -> WorkspacePath {
        let is_end = |it: &WorkspacePath| {
            self.probe.targets.contains_key(it) || there.get(it).is_some_and(Leaf::is_dir)
        };
        dir.ancestors().find(is_end).unwrap_or_else(WorkspacePath::root)
    }

    pub async fn site(&mut self, dir: &WorkspacePath) -> Result<DirCapabilities> {
        if let Some(&site) = self.sites.get(dir) {
            return Ok(site);
        }
        let (root, below) = self.locate(dir)?;
        let site = self.destination(&root, dir)?.inspect(&below).await.map_err(failed(dir))?;
        Ok(*self.sites.entry(dir.clone()).or_insert(site))
    }

    /// Looks at the destination, and merges `incoming` with what it has. Writes nothing there.
    pub async fn plan(
        &mut self,
        incoming: &mut [Incoming],
        mut databases: Vec<Database>,
        merge_mode: MergeMode,
        overwrites: bool,
    ) -> Result<Plan> {
        for one in incoming.iter().filter(|one| !self.probe.has_source_below(&one.path)) {
            self.destination(&self.locate(&one.path)?.0, &one.path)?;
        }
        let opened = incoming.iter().filter(|one| one.ends_dir()).map(|one| &one.path);
        let mut paths = Vec::from_iter(incoming.iter().map(|one| &one.path));
        paths.extend(databases.iter().flat_map(Database::paths));
        let there = self.probe.around(paths.into_iter(), opened).await?;
        if !self.is_apply {
            // A copy says nothing about the files that it lacks, so it must not delete a database.
            databases.retain(|it| it.is_incoming[MAIN]);
        }
        let misfits = self.misfits(incoming, &there).await?;
        if overwrites {
            for one in incoming.iter_mut().chain(databases.iter_mut().flat_map(|it| &mut it.files))
            {
                one.before = there.get(&one.path).filter(|leaf| !leaf.is_dir()).cloned();
            }
        }
        let mut plan = Plan::new(self.probe.index, merge_mode, incoming, &databases, there).await?;
        plan.clashes.retain(|clash| misfits.iter().all(|misfit| misfit.path != clash.path));
        plan.clashes.extend(misfits);
        plan.clashes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(plan)
    }

    /// The plan's steps, sorted. Fails if one of them is sure to.
    pub async fn tasks(&mut self, plan: &Plan) -> Result<Vec<Task>> {
        let (mut tasks, mut addresses) = (Vec::new(), HashSet::new());
        let mut mains = HashMap::new();
        for database in &plan.databases {
            mains.extend(database.paths().map(|path| (path, &database.files[MAIN].path)));
        }
        let run = self.probe.index.storage.new_version();
        for (path, after) in &plan.steps {
            let before = plan.ours.get(path).cloned();
            let is_top = self.probe.targets.contains_key(path);
            // A source's own folder stays, and so does the way to it.
            if Task::is_dir(&before)
                && !Task::is_dir(after)
                && (is_top || self.probe.has_source_below(path))
            {
                if after.is_none() {
                    continue;
                }
                return Err(
                    Error::new(ErrorKind::IsDir, "a source's folder cannot become a file").at(path)
                );
            }
            let (root, below) = self.locate(path)?;
            if !addresses.insert(self.probe.index.source(&root)?.address(&below)) {
                let message =
                    "another changed path is the same file of the source; name one of them";
                return Err(Error::new(ErrorKind::Exists, message).at(path));
            }
            let dir = self.nearest_dir(
                &path.parent().filter(|_| !is_top).unwrap_or(path.clone()),
                &plan.ours,
            );
            let is_kept = |new: &&Leaf| {
                new.is_dir()
                    || before
                        .as_ref()
                        .is_some_and(|old| old.entry().is_some() && old.entry() == new.entry())
            };
            let name = Name::new(format!(".sandfs-{run}-{}", tasks.len()))?;
            let draft = after
                .as_ref()
                .filter(|new| !is_kept(new))
                .map(|_| Ok::<_, Error>(TempFile { dir: self.locate(&dir)?.1, name }));
            let task = Task {
                path: path.clone(),
                before,
                after: after.clone(),
                root,
                below,
                draft: draft.transpose()?,
                database: mains.get(path).copied().cloned(),
            };
            if !task.is_chmod() && !self.site(&dir).await?.is_writable {
                let message = "its directory in the folder is not writable; change that first";
                return Err(Error::new(ErrorKind::Denied, message).at(path));
            }
            tasks.push(task);
        }
        self.watch_open_files(plan, &tasks).await?;
        Ok(tasks)
    }

    /// Removes the drafts that are still there.
    pub async fn discard(&self, drafts: &[(Ino, TempFile)]) -> Result<()> {
        for (root, draft) in drafts {
            let (root, deed) =
                (self.probe.index.find(*root)?, WriteOp::Discard { draft: draft.clone() });
            self.destination(&root, &draft.dir)?.perform(deed).await.map_err(failed(&draft.dir))?;
        }
        Ok(())
    }
}

pub(super) fn drafts(tasks: &[Task]) -> Vec<(Ino, TempFile)> {
    tasks.iter().filter_map(|task| Some((task.root.ino, task.draft.clone()?))).collect()
}
