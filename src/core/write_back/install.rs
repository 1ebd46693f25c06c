//! Renames temporary files into place and removes what is to go. Each path is changed only if it is
//! still as the plan found it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{
    batch::Batch,
    stage::FEW,
    tasks::{Task, Writer, changed_error},
};
use crate::{
    Error, ErrorKind, Ino, Kind, Result, Version, WorkspacePath, WriteOp, merge::same_leaf,
    tree::Leaf,
};

/// One of the things that a task does to its path.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Remove,
    /// Makes the directory, or renames the temporary file to a path that is free.
    Add,
    /// Renames the temporary file over the old one.
    Replace,
    SetMode,
}

impl Step {
    /// Returns the step that puts a task's new node in place, if nothing was removed for it.
    fn put(task: &Task) -> Self {
        if task.before.is_some() && task.temp_file.is_some() { Self::Replace } else { Self::Add }
    }

    /// Returns the step's operation. It expects the old node to have `version`, or by default the
    /// version that the plan found.
    fn operation(self, task: &Task, version: Option<Version>) -> WriteOp {
        let path = task.below.clone();
        let old = task.before.as_ref().filter(|old| !old.is_dir());
        let version = version.or(old.map(|old| old.meta.version));
        let mode = task.after.as_ref().map_or(0, |new| new.meta.mode);
        match (self, task.temp_file.clone(), version) {
            (Self::Remove, _, Some(version)) => WriteOp::Remove { path, version },
            (Self::Remove, _, None) => WriteOp::RemoveDir { path },
            (Self::SetMode, ..) => WriteOp::SetMode { path, mode },
            (_, None, _) => WriteOp::MakeDir { path, mode: mode | 0o700 },
            (Self::Add, Some(draft), _) => WriteOp::Install { draft, path, replaces: None },
            (Self::Replace, Some(draft), replaces) => WriteOp::Install { draft, path, replaces },
        }
    }
}

impl Writer<'_> {
    /// Fails unless the path still holds what it did, and returns its version now. A file with a
    /// second hard link gets a new version when that link is replaced, so the bytes decide.
    pub async fn check_again(&self, task: &Task) -> Result<Option<Version>> {
        let now = self.probe.stat(&task.path).await?;
        let _guard = self.probe.index.storage.epoch.enter();
        let is_same = match (&task.before, &now) {
            (Some(old), Some(now)) if old.is_dir() => now.kind == Kind::Dir,
            (Some(old), Some(now)) if old.meta.version == now.version || task.is_chmod() => true,
            (Some(old), Some(now)) if now.mode == old.meta.mode => {
                let found = self.probe.index.add_loose_entries(&[(
                    task.root.ino,
                    task.below.clone(),
                    now.clone(),
                )])?;
                same_leaf(self.probe.index, old, &Leaf::of_entry(&found[0]), true).await?
            }
            (old, now) => old.is_none() && now.is_none(),
        };
        if is_same { Ok(now.map(|now| now.version)) } else { Err(changed_error(&task.path)) }
    }

    /// Carries out `steps` in order.
    async fn run(&self, mut steps: &[(&Task, Step)]) -> Result<()> {
        while !steps.is_empty() {
            let mut batch = Batch::default();
            let mut count = 0;
            for &(task, step) in steps {
                if !batch.takes(task) {
                    break;
                }
                batch.push(task, step.operation(task, None));
                count += 1;
            }
            if let Some((position, error)) = self.try_batch(batch).await? {
                let &(task, step) = steps.get(position).ok_or_else(|| error.clone())?;
                self.after_failure(task, step, error).await?;
                count = position + 1;
            }
            steps = &steps[count..];
        }
        Ok(())
    }

    /// Finishes a step whose operation has failed, or returns the error.
    async fn after_failure(&self, task: &Task, step: Step, error: Error) -> Result<()> {
        let removes_dir = step == Step::Remove && task.before.as_ref().is_none_or(Leaf::is_dir);
        let expects_version = step == Step::Replace || (step == Step::Remove && !removes_dir);
        match error.kind() {
            // If only the version has changed, it is tried once more.
            ErrorKind::SourceChanged if expects_version => {
                let version = self.check_again(task).await?.ok_or(error)?;
                self.perform(task, step.operation(task, Some(version))).await
            }
            // Something was put in the directory meanwhile, and stays.
            ErrorKind::NotEmpty if removes_dir && task.after.is_none() => Ok(()),
            _ => Err(error),
        }
    }

    /// Carries out the tasks of one database, which are sorted. The main file goes first and comes
    /// last, so it never lies beside the log of another version, or without its own.
    async fn install_database(&self, main: &WorkspacePath, tasks: &[&Task]) -> Result<()> {
        self.check_database_closed(main).await?;
        let Some((first, companions)) = tasks.split_first() else { return Ok(()) };
        if first.path != *main || companions.is_empty() {
            let step =
                |task: &Task| if task.after.is_some() { Step::put(task) } else { Step::Remove };
            return self.run(&Vec::from_iter(tasks.iter().map(|&task| (task, step(task))))).await;
        }
        if self.is_apply {
            for task in tasks {
                self.check_again(task).await?;
            }
        }
        // The syncs keep this order on the disk too, should the power fail.
        if first.before.is_some() {
            self.run(&[(first, Step::Remove)]).await?;
            self.sync(std::slice::from_ref(*first), false).await?;
        }
        let old = companions.iter().filter(|it| it.before.is_some()).map(|&it| (it, Step::Remove));
        let new = companions.iter().filter(|it| it.after.is_some()).map(|&it| (it, Step::Add));
        self.run(&Vec::from_iter(old.chain(new))).await?;
        self.sync(std::slice::from_ref(*first), false).await?;
        if first.after.is_some() {
            self.run(&[(first, Step::Add)]).await?;
        }
        Ok(())
    }

    /// Changes the destination. Additions come before removals, so a moved file is never absent.
    pub async fn install(&self, tasks: &[Task]) -> Result<()> {
        let mut blocking: HashSet<_> = tasks
            .iter()
            .filter(|it| it.removes() && it.after.is_some())
            .map(|it| &it.path)
            .collect();
        for (old, new) in super::names::case_renames(tasks) {
            // Where the disk folds case, the old name must go before the new one can come.
            if self.probe.stat(new).await?.is_some() {
                blocking.insert(old);
            }
        }
        let is_in_the_way = |task: &&Task| {
            !blocking.is_empty() && task.path.ancestors().any(|it| blocking.contains(&it))
        };
        let (early, late): (Vec<_>, Vec<_>) =
            tasks.iter().rev().filter(|it| it.removes()).partition(is_in_the_way);
        let new = tasks.iter().filter(|task| task.after.is_some() && !task.is_chmod()).collect();
        let mut databases = HashMap::<_, Vec<_>>::new();
        for task in tasks.iter().filter(|task| !task.is_chmod()) {
            if let Some(main) = &task.database {
                databases.entry(main).or_default().push(task);
            }
        }
        let mut steps = Vec::new();
        for (phase, is_removal) in [(early, true), (new, false), (late, true)] {
            for task in phase {
                match &task.database {
                    // A database is written as a whole when the first of its files is due.
                    Some(main) => {
                        if let Some(files) = databases.remove(main) {
                            self.run(&std::mem::take(&mut steps)).await?;
                            self.install_database(main, &files).await?;
                        }
                    }
                    None if is_removal => steps.push((task, Step::Remove)),
                    None if task.removes() => steps.push((task, Step::Add)),
                    None => steps.push((task, Step::put(task))),
                }
            }
        }
        for task in tasks.iter().rev() {
            let is_due =
                |new: &Leaf| task.is_chmod() || (new.is_dir() && new.meta.mode & 0o700 != 0o700);
            if task.after.as_ref().is_some_and(is_due) {
                steps.push((task, Step::SetMode));
            }
        }
        self.run(&steps).await?;
        self.sync(tasks, tasks.len() > FEW).await
    }

    /// Makes an apply's names durable, and with `all` everything on their disks. It does nothing
    /// for a pull.
    pub async fn sync(&self, tasks: &[Task], all: bool) -> Result<()> {
        if !self.is_apply {
            return Ok(());
        }
        let mut dirs = BTreeMap::<Ino, (&Task, BTreeSet<WorkspacePath>)>::new();
        for task in tasks {
            let (_, dirs) = dirs.entry(task.root.ino).or_insert((task, BTreeSet::new()));
            dirs.insert(task.below.parent().unwrap_or_else(WorkspacePath::root));
            dirs.extend(task.temp_file.as_ref().map(|temp_file| temp_file.dir.clone()));
        }
        for (task, dirs) in dirs.into_values() {
            self.perform(task, WriteOp::Sync { dirs: Vec::from_iter(dirs), all }).await?;
        }
        Ok(())
    }
}
