//! The procedures that add a name.

use nfsserve::nfs::{
    ftype3,
    nfsstat3::{NFS3ERR_BADTYPE, NFS3ERR_EXIST, NFS3ERR_PERM},
    wcc_data,
};
use sandfs_core::{Attr, ErrorKind, Kind, Name, NewNode, NewNodeKind, SetAttr};

use super::{
    Failure, Job, Outcome,
    attrs::Asked,
    permit::{EXECUTE, WRITE, require},
};

const UNCHECKED: u32 = 0;
const GUARDED: u32 = 1;
const EXCLUSIVE: u32 = 2;

/// A node, and what happened to its directory.
type Made = (Attr, wcc_data);

impl Job<'_> {
    fn new_name(&mut self) -> Result<Name, Failure> {
        match self.call.args.text()? {
            b"." | b".." => Err(NFS3ERR_EXIST.into()),
            name => Ok(Name::new(name)?),
        }
    }

    async fn existing(&self, name: &Name) -> Result<Made, Failure> {
        let attr = self.tell(self.nodes.lookup(self.ino, name).await?).await?;
        Ok((attr, self.teller.unchanged(&self.nodes.attr(self.ino)?)))
    }

    /// `None` if the name is taken.
    async fn make(
        &self,
        name: &Name,
        shape: NewNodeKind,
        asked: &Asked,
        verifier: Option<u64>,
    ) -> Result<Option<Made>, Failure> {
        if self.nodes.was_done() {
            return self.existing(name).await.map(Some);
        }
        let dir = self.directory(self.ino, EXECUTE)?;
        if let Err(denial) = self.directory(self.ino, WRITE) {
            return self.nodes.lookup(self.ino, name).await.map(|_| None).map_err(|_| denial);
        }
        let kind = match shape {
            NewNodeKind::File => Kind::File,
            NewNodeKind::Dir => Kind::Dir,
            NewNodeKind::Symlink(_) => Kind::Symlink,
            NewNodeKind::Special(kind, _) => kind,
        };
        let new = NewNode { shape, attrs: self.permit_new(&dir, kind, asked)?, verifier };
        match self.nodes.create(self.ino, name, &new).await {
            Ok((attr, change)) => Ok(Some((attr, self.teller.wcc(&change)))),
            Err(error) if error.kind() == ErrorKind::Exists => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn announce(&mut self, made: Option<Made>) -> Outcome {
        let (attr, dir) = made.ok_or(NFS3ERR_EXIST)?;
        self.reply.bool(true).opaque(&self.teller.mint.handle(attr.ino));
        self.reply.put(&self.teller.post_op(&attr)).put(&dir);
        Ok(())
    }

    pub async fn create(&mut self) -> Outcome {
        let (name, how) = (self.new_name()?, self.call.args.u32()?);
        let (asked, verifier) = match how {
            UNCHECKED | GUARDED => (self.call.args.asked()?, None),
            EXCLUSIVE => {
                // Private until the SETATTR that follows gives it its mode.
                let set = SetAttr { mode: Some(0o600), ..SetAttr::default() };
                (Asked { set, ..Asked::default() }, Some(self.call.args.u64()?))
            }
            _ => return Err(Failure::Garbage),
        };
        let made = match self.make(&name, NewNodeKind::File, &asked, verifier).await? {
            None if how == UNCHECKED => Some(self.reuse(&name, asked.set.size).await?),
            made => made,
        };
        self.announce(made)
    }

    /// As open(2) does with a file that exists, this changes nothing but its size.
    async fn reuse(&self, name: &Name, size: Option<u64>) -> Result<Made, Failure> {
        let (attr, dir) = self.existing(name).await?;
        require(attr.kind == Kind::File, NFS3ERR_EXIST)?;
        if size.is_none() {
            return Ok((attr, dir));
        }
        let asked = Asked { set: SetAttr { size, ..SetAttr::default() }, ..Asked::default() };
        let set = self.permit_set(&attr, &asked)?;
        Ok((self.nodes.set_attr(attr.ino, set, None).await?.after, dir))
    }

    pub async fn mkdir(&mut self) -> Outcome {
        let (name, asked) = (self.new_name()?, self.call.args.asked()?);
        let made = self.make(&name, NewNodeKind::Dir, &asked, None).await?;
        self.announce(made)
    }

    pub async fn symlink(&mut self) -> Outcome {
        let (name, asked) = (self.new_name()?, self.call.args.asked()?);
        let shape = NewNodeKind::Symlink(self.call.args.text()?.into());
        let made = self.make(&name, shape, &asked, None).await?;
        self.announce(made)
    }

    pub async fn mknod(&mut self) -> Outcome {
        let name = self.new_name()?;
        let args = &mut self.call.args;
        let kind = match args.fixed()? {
            ftype3::NF3FIFO => Kind::Fifo,
            ftype3::NF3SOCK => Kind::Socket,
            ftype3::NF3CHR => Kind::CharDevice,
            ftype3::NF3BLK => Kind::BlockDevice,
            ftype3::NF3REG | ftype3::NF3DIR | ftype3::NF3LNK => return Err(NFS3ERR_BADTYPE.into()),
        };
        let (asked, is_device) = (args.asked()?, !matches!(kind, Kind::Fifo | Kind::Socket));
        let device = if is_device { (args.u32()?, args.u32()?) } else { (0, 0) };
        require(!is_device || self.call.caller.is_root(), NFS3ERR_PERM)?;
        let made = self.make(&name, NewNodeKind::Special(kind, device), &asked, None).await?;
        self.announce(made)
    }

    pub async fn link(&mut self) -> Outcome {
        let (dir, name) = (self.second_node()?, self.new_name()?);
        let before = self.directory(dir, WRITE | EXECUTE)?;
        let (attr, dir) = if self.nodes.was_done() {
            (self.nodes.attr(self.ino)?, self.teller.unchanged(&before))
        } else {
            let (attr, change) = self.nodes.link(self.ino, dir, &name).await?;
            (attr, self.teller.wcc(&change))
        };
        self.reply.put(&self.teller.post_op(&attr)).put(&dir);
        Ok(())
    }
}
