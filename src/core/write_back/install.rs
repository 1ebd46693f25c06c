//! Renames temporary files into place and removes what is to go. Each path is changed only if it is
//! still as the plan found it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{
    stage::FEW,
    tasks::{Task, Writer, changed_error},
};
use crate::{
    ErrorKind, Ino, Kind, Result, TempFile, Version, WorkspacePath, WriteOp, merge::same_leaf,
    tree::Leaf,
};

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

    /// Carries out an operation that expects the version of what it replaces. If only the version
    /// has changed, it is tried once more.
    async fn replace(
        &self,
        task: &Task,
        old: &Leaf,
        op: impl Fn(Version) -> WriteOp,
    ) -> Result<()> {
        match self.perform(task, op(old.meta.version)).await {
            Err(error) if error.kind() == ErrorKind::SourceChanged => {
                self.perform(task, op(self.check_again(task).await?.ok_or(error)?)).await
            }
            outcome => outcome,
        }
    }

    async fn remove(&self, task: &Task) -> Result<()> {
        let path = || task.below.clone();
        match &task.before {
            Some(old) if !old.is_dir() => {
                self.replace(task, old, |version| WriteOp::Remove { path: path(), version }).await
            }
            _ => match self.perform(task, WriteOp::RemoveDir { path: path() }).await {
                // Something was put in it meanwhile, and stays.
                Err(error) if error.kind() == ErrorKind::NotEmpty && task.after.is_none() => Ok(()),
                outcome => outcome,
            },
        }
    }

    /// Makes a task's directory, or renames its temporary file over `old`.
    async fn put(&self, task: &Task, old: Option<&Leaf>) -> Result<()> {
        let path = || task.below.clone();
        let install = |temp_file: &TempFile, replaces| WriteOp::Install {
            draft: temp_file.clone(),
            path: path(),
            replaces,
        };
        match (&task.after, &task.temp_file, old) {
            (None, ..) => Ok(()),
            (Some(dir), None, _) => {
                self.perform(task, WriteOp::MakeDir { path: path(), mode: dir.meta.mode | 0o700 })
                    .await
            }
            (_, Some(temp_file), Some(old)) => {
                self.replace(task, old, |it| install(temp_file, Some(it))).await
            }
            (_, Some(temp_file), None) => self.perform(task, install(temp_file, None)).await,
        }
    }

    /// Carries out the tasks of one database, which are sorted. The main file goes first and comes
    /// last, so it never lies beside the log of another version, or without its own.
    async fn install_database(&self, main: &WorkspacePath, tasks: &[&Task]) -> Result<()> {
        self.check_database_closed(main).await?;
        let Some((first, companions)) = tasks.split_first() else { return Ok(()) };
        if first.path != *main || companions.is_empty() {
            for task in tasks {
                match task.after {
                    Some(_) => self.put(task, task.before.as_ref()).await?,
                    None => self.remove(task).await?,
                }
            }
            return Ok(());
        }
        if self.is_apply {
            for task in tasks {
                self.check_again(task).await?;
            }
        }
        // The syncs keep this order on the disk too, should the power fail.
        if first.before.is_some() {
            self.remove(first).await?;
            self.sync(std::slice::from_ref(*first), false).await?;
        }
        for task in companions.iter().filter(|task| task.before.is_some()) {
            self.remove(task).await?;
        }
        for task in companions {
            self.put(task, None).await?;
        }
        self.sync(std::slice::from_ref(*first), false).await?;
        self.put(first, None).await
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
        for (phase, is_removal) in [(early, true), (new, false), (late, true)] {
            for task in phase {
                match &task.database {
                    // A database is written as a whole when the first of its files is due.
                    Some(main) => {
                        if let Some(files) = databases.remove(main) {
                            self.install_database(main, &files).await?;
                        }
                    }
                    None if is_removal => self.remove(task).await?,
                    None if task.removes() => self.put(task, None).await?,
                    None => self.put(task, task.before.as_ref()).await?,
                }
            }
        }
        for task in tasks.iter().rev() {
            let is_due =
                |new: &&Leaf| task.is_chmod() || (new.is_dir() && new.meta.mode & 0o700 != 0o700);
            if let Some(new) = task.after.as_ref().filter(is_due) {
                self.perform(
                    task,
                    WriteOp::SetMode { path: task.below.clone(), mode: new.meta.mode },
                )
                .await?;
            }
        }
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
