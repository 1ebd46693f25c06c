//! Exports one file, symlink or special node.

use std::fs::{self, File};

use sandfs_core::{Attr, ContentChange, Kind, ManifestEntry, Update, WorkspacePath};

use super::{Exporter, Failure, Updates, is_current};
use crate::{
    mount::live::{
        block_on,
        populate::{copy_out, create_file},
        stat::{NodeType, Stat},
        stat_cache::Origin,
    },
    platform::{cannot, system},
};

impl Exporter<'_> {
    /// Replaces a file's content in place. Returns `false` if the file cannot be opened for that.
    fn overwrite(
        &mut self,
        path: &WorkspacePath,
        before: &Stat,
        attr: &Attr,
    ) -> Result<bool, Failure> {
        // This read comes before the file is truncated. If the new content is unreadable, the old
        // stays.
        block_on(self.state.view().nodes().read(attr.ino, 0, 1))?;
        let host = self.visible.host_path(path)?;
        let Ok(mut file) = File::options().write(true).open(&host) else { return Ok(false) };
        // Programs that open the file now wait, so no write of theirs is lost between the check
        // and the end of this one.
        system::take_write_lease(&file);
        let now = Stat::from(&file.metadata()?);
        if (before.size, before.mtime) != (now.size, now.mtime) {
            self.dirty.entry(path.clone()).or_default();
            return Err(Failure::Changed);
        }
        let copied = file.set_len(0).map_err(cannot("write it"));
        let copied = copied.and_then(|()| copy_out(self.state.view(), attr.ino, &mut file));
        let done = copied.and_then(|attr| {
            system::set_attributes(&host, &attr).map_err(cannot("set its attributes"))?;
            Ok(attr.version)
        });
        self.record(path, done.as_ref().map_or(Origin::Incomplete, |it| Origin::Written(*it)));
        Ok(done.map(|_| true)?)
    }

    /// Creates `path` as a hard link to another name of the file that is up to date already.
    /// Returns whether there was one.
    fn link(
        &mut self,
        path: &WorkspacePath,
        update: &Update,
        updates: &Updates,
    ) -> Result<bool, Failure> {
        // Paths are exported in sorted order, so an earlier one has been written already.
        let is_ready = |other: &&WorkspacePath| {
            *other != path
                && (*other < path
                    || updates.get(other).is_none_or(|it| it.content != ContentChange::Different))
        };
        for other in update.links.iter().filter(is_ready) {
            if self.outcome.failed.contains_key(other)
                || !matches!(self.visible_stat(other), Ok(Some(_)))
            {
                continue;
            }
            let from = self.visible.host_path(other)?;
            let origin = self.origin(other).unwrap_or(Origin::Imported);
            if self.in_parent(path, |to| Ok(fs::hard_link(from, to)?)).is_ok() {
                self.record(other, origin);
                self.record(path, origin);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Brings a node that is not a directory up to date.
    pub(super) fn write(
        &mut self,
        path: &WorkspacePath,
        entry: &ManifestEntry,
        content: ContentChange,
        updates: &Updates,
    ) -> Result<(), Failure> {
        let attr = &entry.attr;
        let update = &updates[path];
        let origin = self.origin(path);
        let version =
            if let Some(Origin::Written(version)) = origin { Some(version) } else { None };
        let is_same = |stat: &Stat| match content {
            _ if origin == Some(Origin::Incomplete) => false,
            ContentChange::Unknown if attr.kind == Kind::File => is_current(stat, version, attr),
            content => content != ContentChange::Different,
        };
        let needs_attributes = |stat: &Stat| {
            (stat.mtime != attr.mtime.0 && attr.kind == Kind::File)
                || system::has_other_mode(stat.mode, attr)
        };
        // Most files that are only rechecked need no write. They are skipped before any check that
        // a program's change could fail.
        let known = self.cache.get(path).map(|it| it.stat);
        if known
            .is_some_and(|it| it.kind == NodeType::File && is_same(&it) && !needs_attributes(&it))
        {
            return Ok(());
        }
        match self.visible_stat(path)? {
            Some(stat) if is_same(&stat) => {
                if needs_attributes(&stat) {
                    system::set_attributes(&self.visible.host_path(path)?, attr)?;
                    self.record(path, origin.unwrap_or(Origin::Imported));
                }
                return Ok(());
            }
            Some(stat) => {
                // A hard link that the workspace does not know of must keep the old content.
                let has_same_names = stat.links.max(1) == attr.links;
                let is_file = (stat.kind, attr.kind) == (NodeType::File, Kind::File);
                if is_file
                    && has_same_names
                    && !self.is_final
                    && self.overwrite(path, &stat, attr)?
                {
                    let others = update.links.iter().filter(|it| *it != path);
                    for other in others {
                        if self.cache.get(other).is_some_and(|it| it.stat.identity == stat.identity)
                        {
                            self.record(other, Origin::Written(attr.version));
                        }
                    }
                    return Ok(());
                }
                self.remove(path)?;
            }
            None => {}
        }
        path.parent().map_or(Ok(()), |parent| self.make_dir(&parent))?;
        if self.link(path, update, updates)? {
            return Ok(());
        }
        let view = self.state.view();
        let origin = self.in_parent(path, |host| match attr.kind {
            // Without `original`, the file is created exclusively, and so never replaces one that a
            // program has just made.
            Kind::File => Ok(Origin::Written(
                create_file(view, &ManifestEntry { original: None, ..entry.clone() }, host)?
                    .version,
            )),
            _ => Ok(system::make_special(host, attr, entry.target.as_deref())
                .map(|()| Origin::Imported)?),
        })?;
        self.record(path, origin);
        Ok(())
    }
}
