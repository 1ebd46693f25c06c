//! The procedures that add a name.

use nfsserve::nfs::{
    ftype3,
    nfsstat3::{NFS3ERR_BADTYPE, NFS3ERR_EXIST, NFS3ERR_PERM},
    wcc_data,
};
use sandfs_core::{Attr, AttrPurpose, ErrorKind, Kind, Name, NewNode, NewNodeKind, SetAttr};

use super::{
    Failure, Outcome, Request,
    attrs::RequestedAttrs,
    permissions::{EXECUTE, WRITE, require},
};

const UNCHECKED: u32 = 0;
const GUARDED: u32 = 1;
const EXCLUSIVE: u32 = 2;

/// A created node's attributes, and the weak cache consistency data of its directory.
type Created = (Attr, wcc_data);

impl Request<'_> {
    fn new_name(&mut self) -> Result<Name, Failure> {
        match self.call.args.text()? {
            b"." | b".." => Err(NFS3ERR_EXIST.into()),
            name => Ok(Name::new(name)?),
        }
    }

    /// Returns the node that already has `name`, in the form of a creation's result.
    async fn existing(&self, name: &Name) -> Result<Created, Failure> {
        let ino = self.nodes.lookup(self.ino, name).await?;
        let attr = self.report_attr(ino, AttrPurpose::Open).await?;
        Ok((attr, self.encoder.unchanged(&self.nodes.attr(self.ino)?)))
    }

    /// Checks permissions and creates a node. Returns `None` if the name exists.
    async fn create_node(
        &self,
        name: &Name,
        shape: NewNodeKind,
        requested: &RequestedAttrs,
        verifier: Option<u64>,
    ) -> Result<Option<Created>, Failure> {
        if self.nodes.was_done() {
            return self.existing(name).await.map(Some);
        }
        let dir = self.check_directory(self.ino, EXECUTE)?;
        if let Err(denial) = self.check_directory(self.ino, WRITE) {
            // An existing name takes precedence over the missing permission.
            return self.nodes.lookup(self.ino, name).await.map(|_| None).map_err(|_| denial);
        }
        let kind = match shape {
            NewNodeKind::File => Kind::File,
            NewNodeKind::Dir => Kind::Dir,
            NewNodeKind::Symlink(_) => Kind::Symlink,
            NewNodeKind::Special(kind, _) => kind,
        };
        let new = NewNode { shape, attrs: self.check_new_attrs(&dir, kind, requested)?, verifier };
        match self.nodes.create(self.ino, name, &new).await {
            Ok((attr, change)) => Ok(Some((attr, self.encoder.wcc(&change)))),
            Err(error) if error.kind() == ErrorKind::Exists => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Writes the result of a procedure that creates a node. `None` fails with `NFS3ERR_EXIST`.
    fn reply_created(&mut self, created: Option<Created>) -> Outcome {
        let (attr, dir) = created.ok_or(NFS3ERR_EXIST)?;
        self.reply.bool(true).opaque(&self.encoder.codec.encode(attr.ino));
        self.reply.put(&self.encoder.post_op(&attr)).put(&dir);
        Ok(())
    }

    pub async fn create(&mut self) -> Outcome {
        let name = self.new_name()?;
        let how = self.call.args.u32()?;
        let (requested, verifier) = match how {
            UNCHECKED | GUARDED => (self.call.args.requested_attrs()?, None),
            EXCLUSIVE => {
                // The file is private until the client's following SETATTR sets its mode.
                let set = SetAttr { mode: Some(0o600), ..SetAttr::default() };
                (RequestedAttrs { set, ..RequestedAttrs::default() }, Some(self.call.args.u64()?))
            }
            _ => return Err(Failure::GarbageArgs),
        };
        let created = match self.create_node(&name, NewNodeKind::File, &requested, verifier).await?
        {
            None if how == UNCHECKED => Some(self.open_existing(&name, requested.set.size).await?),
            created => created,
        };
        self.reply_created(created)
    }

    /// Carries out an UNCHECKED create of an existing file. Like open(2), it changes nothing but
    /// the size.
    async fn open_existing(&self, name: &Name, size: Option<u64>) -> Result<Created, Failure> {
        let (attr, dir) = self.existing(name).await?;
        require(attr.kind == Kind::File, NFS3ERR_EXIST)?;
        if size.is_none() {
            return Ok((attr, dir));
        }
        let requested = RequestedAttrs {
            set: SetAttr { size, ..SetAttr::default() },
            ..RequestedAttrs::default()
        };
        let set = self.check_set_attr(&attr, &requested)?;
        Ok((self.nodes.set_attr(attr.ino, set, None).await?.after, dir))
    }

    pub async fn mkdir(&mut self) -> Outcome {
        let name = self.new_name()?;
        let requested = self.call.args.requested_attrs()?;
        let created = self.create_node(&name, NewNodeKind::Dir, &requested, None).await?;
        self.reply_created(created)
    }

    pub async fn symlink(&mut self) -> Outcome {
        let name = self.new_name()?;
        let requested = self.call.args.requested_attrs()?;
        let shape = NewNodeKind::Symlink(self.call.args.text()?.into());
        let created = self.create_node(&name, shape, &requested, None).await?;
        self.reply_created(created)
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
        let requested = args.requested_attrs()?;
        let is_device = !matches!(kind, Kind::Fifo | Kind::Socket);
        let device = if is_device { (args.u32()?, args.u32()?) } else { (0, 0) };
        require(!is_device || self.call.caller.is_root(), NFS3ERR_PERM)?;
        let created =
            self.create_node(&name, NewNodeKind::Special(kind, device), &requested, None).await?;
        self.reply_created(created)
    }

    pub async fn link(&mut self) -> Outcome {
        let dir = self.second_node()?;
        let name = self.new_name()?;
        let before = self.check_directory(dir, WRITE | EXECUTE)?;
        let (attr, dir) = if self.nodes.was_done() {
            (self.nodes.attr(self.ino)?, self.encoder.unchanged(&before))
        } else {
            let (attr, change) = self.nodes.link(self.ino, dir, &name).await?;
            (attr, self.encoder.wcc(&change))
        };
        self.reply.put(&self.encoder.post_op(&attr)).put(&dir);
        Ok(())
    }
}
