//! The procedures that remove or rename a name.
//!
//! A client that removes a file which it has open renames it to a temporary name instead (a "silly
//! rename"), and removes that name at the last close. The core holds such a name: it can be looked
//! up, but no listing shows it.

use nfsserve::nfs::{nfsstat3::NFS3ERR_ACCES, post_op_attr, wcc_data};
use sandfs_core::{Attr, ErrorKind, Ino, Kind, Name};

use super::{
    Failure, Outcome, Request,
    permissions::{EXECUTE, WRITE, require},
};

/// Returns `Some` if `name` has the form of a silly rename. Linux puts the file id into the name,
/// and that is the inner value. macOS does not.
fn parse_silly_name(name: &Name) -> Option<Option<u64>> {
    let rest = str::from_utf8(name.as_bytes().strip_prefix(b".nfs")?).ok()?;
    let is_hex = |text: &str, len| text.len() == len && text.bytes().all(|b| b.is_ascii_hexdigit());
    match rest.strip_prefix('.').and_then(|rest| rest.split_once('.')) {
        Some((long, short)) => (is_hex(long, 8) && is_hex(short, 4)).then_some(None),
        None => is_hex(rest, 24).then(|| u64::from_str_radix(&rest[..16], 16).ok()),
    }
}

impl Request<'_> {
    /// Returns the weak cache consistency data of a directory that this call did not change, and
    /// that may no longer exist.
    fn unchanged_dir(&self, dir: Ino) -> wcc_data {
        let after = self.nodes.attr(dir).map_or(post_op_attr::Void, |a| self.encoder.post_op(&a));
        wcc_data { after, ..wcc_data::default() }
    }

    async fn entry(&self, dir: Ino, name: &Name) -> sandfs_core::Result<Attr> {
        self.nodes.attr(self.nodes.lookup(dir, name).await?)
    }

    pub async fn remove(&mut self) -> Outcome {
        let name = self.call.args.name()?;
        if parse_silly_name(&name).is_some() && self.nodes.release(self.ino, &name).await? {
            self.reply.put(&self.unchanged_dir(self.ino));
            return Ok(());
        }
        self.remove_entry(&name, false).await
    }

    pub async fn rmdir(&mut self) -> Outcome {
        let name = self.call.args.name()?;
        self.remove_entry(&name, true).await
    }

    async fn remove_entry(&mut self, name: &Name, as_dir: bool) -> Outcome {
        if self.nodes.was_done() {
            self.reply.put(&self.unchanged_dir(self.ino));
            return Ok(());
        }
        let dir = self.check_directory(self.ino, WRITE | EXECUTE)?;
        if self.is_restricted(&dir) {
            self.check_removal(&dir, &self.entry(self.ino, name).await?)?;
        }
        let change = match as_dir {
            true => self.nodes.rmdir(self.ino, name).await?,
            false => self.nodes.unlink(self.ino, name).await?,
        };
        self.reply.put(&self.encoder.wcc(&change));
        Ok(())
    }

    pub async fn rename(&mut self) -> Outcome {
        let from = self.call.args.name()?;
        let to_dir = self.second_node()?;
        let to = self.call.args.name()?;
        let [from_wcc, to_wcc] = match self.nodes.was_done() {
            true => [self.ino, to_dir].map(|dir| self.unchanged_dir(dir)),
            false => self.move_entry(&from, to_dir, &to).await?,
        };
        self.reply.put(&from_wcc).put(&to_wcc);
        Ok(())
    }

    async fn move_entry(
        &self,
        from: &Name,
        to_dir: Ino,
        to: &Name,
    ) -> Result<[wcc_data; 2], Failure> {
        let source = self.check_directory(self.ino, WRITE | EXECUTE)?;
        let target = self.check_directory(to_dir, WRITE | EXECUTE)?;
        let moved = self.entry(self.ino, from).await?;
        self.check_removal(&source, &moved)?;
        let replaced = match self.entry(to_dir, to).await {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        replaced.iter().try_for_each(|replaced| self.check_removal(&target, replaced))?;
        if moved.kind == Kind::Dir && to_dir != self.ino {
            // Moving a directory changes its `..` entry, which needs write permission.
            require(self.rights(&moved) & WRITE != 0, NFS3ERR_ACCES)?;
        }
        let file_id = self.encoder.codec.file_id(moved.ino);
        let is_silly_rename =
            parse_silly_name(to).is_some_and(|id| id.is_none_or(|id| id == file_id));
        let changes = if is_silly_rename
            && to_dir == self.ino
            && moved.kind != Kind::Dir
            && replaced.is_none()
        {
            [self.nodes.hold(self.ino, from, to).await?; 2]
        } else {
            self.nodes.rename((self.ino, from), (to_dir, to)).await?
        };
        Ok(changes.map(|change| self.encoder.wcc(&change)))
    }
}

#[test]
fn only_a_clients_own_names_count_as_silly_renames() {
    let parse_silly_name = |text: &str| parse_silly_name(&Name::new(text).unwrap());
    assert_eq!(parse_silly_name(".nfs000000000000002a00000001"), Some(Some(42)));
    assert_eq!(parse_silly_name(".nfs.20051f4a.3c2d"), Some(None));
    for text in [".nfs", ".nfsrc", ".nfs000000000000002a0000000", ".nfs.backup01.json"] {
        assert_eq!(parse_silly_name(text), None);
    }
}
