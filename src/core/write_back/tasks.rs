//! Turns incoming changes into the tasks that write them to a destination.

use std::{
    collections::{HashMap, HashSet},
    io,
};

use super::{IfOpen, open_files::Openable};
use crate::{
    Destination, DirCapabilities, Error, ErrorKind, FileMerger, Ino, Name, Progress, Remedy,
    Result, TempFile, WorkspacePath, WriteOp,
    index::IndexEntry,
    merge::{Database, Incoming, MergeContext, MergeMode, Plan},
    probe::SourceProbe,
    sqlite::MAIN,
    tree::{Leaf, Leaves},
};

/// The change to one path of a destination.
pub(super) struct Task {
    pub path: WorkspacePath,
    pub before: Option<Leaf>,
    pub after: Option<Leaf>,
    /// The root of the path's source. `below` is the path in that source.
    pub root: IndexEntry,
    pub below: WorkspacePath,
    /// The temporary file for the new content, or `None` if it needs none.
    pub temp_file: Option<TempFile>,
    /// If it is a file of a database that is written as one unit: the path of the main file.
    pub database: Option<WorkspacePath>,
}

impl Task {
    fn is_dir(leaf: &Option<Leaf>) -> bool {
        leaf.as_ref().is_some_and(Leaf::is_dir)
    }

    /// Returns whether only its mode changes.
    pub fn is_chmod(&self) -> bool {
        self.before.is_some()
            && self.after.is_some()
            && self.temp_file.is_none()
            && Self::is_dir(&self.before) == Self::is_dir(&self.after)
    }

    /// Returns whether what is there must be removed, and not just renamed over.
    pub fn removes(&self) -> bool {
        self.before.is_some()
            && (self.after.is_none() || Self::is_dir(&self.before) != Self::is_dir(&self.after))
    }
}

/// Writes one apply or pull to its destinations.
pub(super) struct Writer<'a> {
    pub probe: SourceProbe<'a>,
    pub progress: &'a Progress,
    /// Whether this is an apply, whose files are made durable and get the present time. A pull
    /// keeps their times instead.
    pub is_apply: bool,
    /// Whether files may be made by reflink.
    pub reflinks: bool,
    pub if_open: IfOpen,
    pub file_merger: Option<&'a dyn FileMerger>,
    pub openable: Openable,
    known_capabilities: HashMap<WorkspacePath, DirCapabilities>,
}

/// Makes the error for a path that changed in the destination after the plan was made.
pub(super) fn changed_error(path: &WorkspacePath) -> Error {
    Error::new(ErrorKind::SourceChanged, "it changed in the source just now").at(path)
}

pub(super) fn failed(path: &WorkspacePath) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let kind = match cause.kind() {
            io::ErrorKind::AlreadyExists => return changed_error(path),
            io::ErrorKind::DirectoryNotEmpty => ErrorKind::NotEmpty,
            io::ErrorKind::PermissionDenied => ErrorKind::Denied,
            _ => ErrorKind::Io,
        };
        Error::new(kind, format!("cannot write: {cause}")).caused_by(cause).at(path)
    }
}

impl<'a> Writer<'a> {
    pub fn new(
        probe: SourceProbe<'a>,
        progress: &'a Progress,
        is_apply: bool,
        if_open: IfOpen,
    ) -> Self {
        Self {
            probe,
            progress,
            is_apply,
            reflinks: true,
            if_open,
            file_merger: None,
            openable: Openable::default(),
            known_capabilities: HashMap::new(),
        }
    }

    fn locate(&self, path: &WorkspacePath) -> Result<(IndexEntry, WorkspacePath)> {
        let message =
            "it lies in no source, so it has nowhere to go; pull it, or name the other paths";
        self.probe.locate(path)?.ok_or_else(|| Error::new(ErrorKind::Invalid, message).at(path))
    }

    pub fn destination<'b>(
        &self,
        root: &'b IndexEntry,
        path: &WorkspacePath,
    ) -> Result<&'b dyn Destination> {
        let source = self.probe.index.source(root)?;
        source.destination().ok_or_else(|| {
            let remedy = match source.published() {
                Some(_) => Remedy::Publish,
                None if source.is_commit() => Remedy::ApplyToBranch,
                None => Remedy::ApplyToFolder,
            };
            let message = format!("{} cannot be written", root.root.label);
            Error::new(ErrorKind::NotPermitted, message).at(path).with_remedy(remedy)
        })
    }

    pub async fn perform(&self, task: &Task, op: WriteOp) -> Result<()> {
        self.destination(&task.root, &task.path)?.perform(op).await.map_err(failed(&task.path))
    }

    /// Returns the closest directory at or above `dir` that exists, within the source that has
    /// `dir`.
    pub fn nearest_dir(&self, dir: &WorkspacePath, there: &Leaves) -> WorkspacePath {
        let is_end = |it: &WorkspacePath| {
            self.probe.targets.contains_key(it) || there.get(it).is_some_and(Leaf::is_dir)
        };
        dir.ancestors().find(is_end).unwrap_or_else(WorkspacePath::root)
    }

    /// Returns what can be made in `dir`. The destination is asked once for each directory.
    pub async fn capabilities(&mut self, dir: &WorkspacePath) -> Result<DirCapabilities> {
        if let Some(&capabilities) = self.known_capabilities.get(dir) {
            return Ok(capabilities);
        }
        let (root, below) = self.locate(dir)?;
        let capabilities =
            self.destination(&root, dir)?.inspect(&below).await.map_err(failed(dir))?;
        Ok(*self.known_capabilities.entry(dir.clone()).or_insert(capabilities))
    }

    /// Looks at the destination, and merges `incoming` with what it has. Writes nothing there.
    pub async fn plan(
        &mut self,
        incoming: &mut [Incoming],
        mut databases: Vec<Database>,
        merge_mode: MergeMode,
        overwrites: bool,
    ) -> Result<Plan> {
        for change in incoming.iter().filter(|change| !self.probe.has_source_below(&change.path)) {
            self.destination(&self.locate(&change.path)?.0, &change.path)?;
        }
        let opened =
            incoming.iter().filter(|change| change.removes_dir()).map(|change| &change.path);
        let mut paths = Vec::from_iter(incoming.iter().map(|change| &change.path));
        paths.extend(databases.iter().flat_map(Database::paths));
        let there = self.probe.around(paths.into_iter(), opened).await?;
        if !self.is_apply {
            // A pull says nothing about the files that it lacks, so it must not delete a database.
            databases.retain(|it| it.is_incoming[MAIN]);
        }
        let unwritable = self.unwritable(incoming, &there).await?;
        if overwrites {
            for change in
                incoming.iter_mut().chain(databases.iter_mut().flat_map(|it| &mut it.files))
            {
                change.before = there.get(&change.path).filter(|leaf| !leaf.is_dir()).cloned();
            }
        }
        let context =
            MergeContext { mode: merge_mode, sources: self.probe, file_merger: self.file_merger };
        let mut plan = Plan::new(context, incoming, &databases, there).await?;
        plan.conflicts.retain(|planned| unwritable.iter().all(|bad| bad.path != planned.path));
        plan.conflicts.extend(unwritable);
        plan.conflicts.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(plan)
    }

    /// Turns the plan's edits into tasks, sorted by path. Fails if one of them is sure to fail.
    pub async fn tasks(&mut self, plan: &Plan) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        let mut addresses = HashSet::new();
        let mut mains = HashMap::new();
        for database in &plan.databases {
            mains.extend(database.paths().map(|path| (path, &database.files[MAIN].path)));
        }
        let run = self.probe.index.storage.new_version();
        for (path, after) in &plan.edits {
            let before = plan.ours.get(path).cloned();
            let is_top = self.probe.targets.contains_key(path);
            // A source's own folder stays, and so do the directories above it.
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
            let source = self.probe.index.source(&root)?;
            let address = source.address(&below);
            // The default address has only the source's label, which other sources may have too.
            let is_default = address.starts_with(format!("{}:/", source.label()).as_bytes());
            if !addresses.insert((address, is_default.then_some(root.ino))) {
                let message =
                    "another changed path is the same file of the source; name one of them";
                return Err(Error::new(ErrorKind::Exists, message).at(path));
            }
            let parent = if is_top { None } else { path.parent() };
            let dir = self.nearest_dir(parent.as_ref().unwrap_or(path), &plan.ours);
            let is_kept = |new: &&Leaf| {
                new.is_dir()
                    || before
                        .as_ref()
                        .is_some_and(|old| old.entry().is_some() && old.entry() == new.entry())
            };
            let name = Name::new(format!(".sandfs-{run}-{}", tasks.len()))?;
            let temp_file = after
                .as_ref()
                .filter(|new| !is_kept(new))
                .map(|_| Ok::<_, Error>(TempFile { dir: self.locate(&dir)?.1, name }));
            let task = Task {
                path: path.clone(),
                before,
                after: after.clone(),
                root,
                below,
                temp_file: temp_file.transpose()?,
                database: mains.get(path).copied().cloned(),
            };
            if !task.is_chmod() && !self.capabilities(&dir).await?.is_writable {
                let message = "its directory in the folder is not writable; change that first";
                return Err(Error::new(ErrorKind::Denied, message).at(path));
            }
            let [old, new] = [&task.before, &task.after].map(|it| it.as_ref().map(Leaf::kind));
            let destination = self.destination(&task.root, path)?;
            destination.check_change(&task.below, old, new).await.map_err(failed(path))?;
            tasks.push(task);
        }
        self.watch_open_files(plan, &tasks).await?;
        Ok(tasks)
    }

    /// Removes the temporary files that are still there.
    pub async fn discard(&self, temp_files: &[(Ino, TempFile)]) -> Result<()> {
        for (root, temp_file) in temp_files {
            let root = self.probe.index.find(*root)?;
            let op = WriteOp::Discard { draft: temp_file.clone() };
            self.destination(&root, &temp_file.dir)?
                .perform(op)
                .await
                .map_err(failed(&temp_file.dir))?;
        }
        Ok(())
    }
}

pub(super) fn temp_files(tasks: &[Task]) -> Vec<(Ino, TempFile)> {
    tasks.iter().filter_map(|task| Some((task.root.ino, task.temp_file.clone()?))).collect()
}
