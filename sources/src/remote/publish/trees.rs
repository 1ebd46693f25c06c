//! Writes the directories of a commit, once its files are packed.

use sandfs_core::{Error, ErrorKind, Export, ExportedBody, ExportedNode, Kind, Result};

use super::{files::PackedFile, packer::Packer, target::Target};
use crate::remote::format::{self, Content, Details, Entry, Extent, MAX_ENTRIES, Node, Totals};

/// A file with more extents than this has them in a list of their own.
const MAX_DIRECT: usize = 16;
/// Files that take less than this share a pack with the directories, which saves a request.
const MIN_DATA_PACK: usize = 256 << 10;

/// The parts of a commit that refer to packs.
pub(super) struct Trees {
    pub root: Entry,
    pub base: Entry,
    pub details: Vec<Extent>,
}

struct TreeWriter<'a, 'b> {
    files: &'a [PackedFile],
    target: &'a Target,
    packer: &'a mut Packer<'b>,
    /// The nodes of the directories that were written so far, by their positions.
    dirs: Vec<Option<Node>>,
}

impl TreeWriter<'_, '_> {
    async fn entry(&mut self, exported: &ExportedNode) -> Result<Entry> {
        let mut mtime = exported.mtime;
        let node = match &exported.body {
            ExportedBody::File(position) => {
                let PackedFile { state, extents, .. } = &self.files[*position];
                mtime = state.mtime;
                let is_indirect = extents.len() > MAX_DIRECT;
                let extents = match is_indirect {
                    true => self.packer.add_metadata(&format::encode(extents)).await?,
                    false => extents.clone(),
                };
                Node::File(Content { size: state.size, is_indirect, extents })
            }
            ExportedBody::Dir(position) => self.dirs[*position].clone().ok_or(ErrorKind::Stale)?,
            ExportedBody::Symlink(target) => Node::Symlink(target.to_vec()),
            ExportedBody::Special(Kind::Fifo, _) => Node::Fifo,
            ExportedBody::Special(Kind::CharDevice, (major, minor)) => {
                Node::CharDevice(*major, *minor)
            }
            ExportedBody::Special(Kind::BlockDevice, (major, minor)) => {
                Node::BlockDevice(*major, *minor)
            }
            ExportedBody::Special(..) => Node::Socket,
            ExportedBody::Unchanged(original) => self.target.node_of(original).await?,
        };
        Ok(Entry { id: exported.id.0, mode: exported.mode & 0o7777, mtime: mtime.0, node })
    }
}

pub(super) async fn write_trees(
    export: &Export,
    files: &[PackedFile],
    target: &Target,
    packer: &mut Packer<'_>,
) -> Result<Trees> {
    // A reader that only lists directories then fetches no content.
    packer.end_pack_from(MIN_DATA_PACK).await?;
    let mut writer = TreeWriter { files, target, packer, dirs: vec![None; export.dirs.len()] };
    for &position in &export.dir_order {
        let dir = &export.dirs[position];
        if let Some(original) = &dir.original {
            target.learn_from_dir(original, writer.packer).await;
        }
        let mut entries = Vec::new();
        for (name, node) in &dir.entries {
            entries.push((name.clone(), writer.entry(node).await?));
        }
        let totals = Totals::of(&entries);
        if totals.entries > MAX_ENTRIES {
            let message = format!("it has over {MAX_ENTRIES} entries; exclude some");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let listing = writer.packer.add_metadata(&format::encode(&entries)).await?;
        writer.dirs[position] = Some(Node::Dir { listing, totals });
        tokio::task::consume_budget().await;
    }
    let root = writer.entry(&export.root).await?;
    let base = writer.entry(&export.base).await?;

    let sandfs_core::TreeDetails { links, mut sparse, stale, has_moves } = export.details.clone();
    for (file, packed) in export.files.iter().zip(files).filter(|(file, _)| file.is_live) {
        sparse.extend(
            packed.extents.iter().any(|it| it.chunk().is_none()).then(|| file.path.clone()),
        );
    }
    sparse.sort_unstable();
    let details = Details { links, sparse, stale, has_moves };
    let details = match details == Details::default() {
        true => Vec::new(),
        false => packer.add_metadata(&format::encode(&details)).await?,
    };
    Ok(Trees { root, base, details })
}
