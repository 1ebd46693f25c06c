//! Applies a unified diff to the files of a transaction.

use sandfs_core::{
    Change, ChangeKind, Error, ErrorKind, FileOp, Kind, Result, SetAttr, Transaction, Workspace,
    WorkspacePath, WriteOptions,
};

use super::{
    Document, MAX_DOCUMENT,
    unified::{FilePatch, parse},
};
use crate::{
    report,
    resolver::{PathResolver, with_stored_names},
    tool_result::invalid,
};

const SYMLINK: u32 = 0o120000;

pub(crate) struct PatchOptions<'a> {
    pub resolver: &'a PathResolver,
    /// The directory that the patch's file names are relative to.
    pub dir: WorkspacePath,
    /// How many leading directories to strip from those names. By default, git's `a/` and `b/` are
    /// stripped.
    pub strip: Option<usize>,
    /// The one file to patch, whatever the patch calls it.
    pub target: Option<WorkspacePath>,
    pub reverse: bool,
}

/// The result of applying a patch.
#[derive(Default)]
pub(crate) struct Patched {
    pub changes: Vec<Change>,
    /// The number of hunks whose header has the wrong line counts.
    pub miscounted: usize,
}

impl Document {
    /// Reads the file at `path`, and returns it with its attributes, which hold its version.
    pub async fn load(ws: &Workspace, path: &WorkspacePath) -> Result<(Self, sandfs_core::Attr)> {
        let (bytes, attr) = ws.open(path).await?.read(0, MAX_DOCUMENT).await?;
        if attr.size > MAX_DOCUMENT {
            let size = report::size(attr.size);
            let most = report::size(MAX_DOCUMENT);
            let message = format!("it has {size}, and only files of up to {most} can be edited");
            return Err(Error::new(ErrorKind::TooLarge, message).at(path));
        }
        Ok((Self::new(bytes).map_err(|error| error.at(path))?, attr))
    }
}

impl PatchOptions<'_> {
    /// Returns the paths of a file before and after the patch. `None` means that it does not exist
    /// on that side.
    async fn paths(&self, ws: &Workspace, file: &FilePatch) -> Result<[Option<WorkspacePath>; 2]> {
        let is_prefixed = |name: &Vec<u8>| name.starts_with(b"a/") || name.starts_with(b"b/");
        let has_prefixes =
            file.names.iter().flatten().all(is_prefixed) && file.names[0] != file.names[1];
        let strip = match file.keeps_old {
            Some(_) => 0,
            None => self.strip.unwrap_or(has_prefixes.into()),
        };
        let mut paths = [None, None];
        for (path, name) in paths.iter_mut().zip(&file.names) {
            let Some(name) = name else { continue };
            let rest =
                name.splitn(strip.saturating_add(1), |&byte| byte == b'/').last().unwrap_or(name);
            let written = match &self.target {
                Some(target) => target.clone(),
                None if rest.starts_with(b"/") => {
                    let path = WorkspacePath::new(rest)?;
                    self.resolver.resolve_alias(ws, &path).await.unwrap_or(path)
                }
                None => WorkspacePath::new([self.dir.as_bytes(), b"/", rest].concat())?,
            };
            *path = Some(with_stored_names(ws, written).await?);
        }
        // Without a rename or copy header, two names mean one file, as in the output of `diff -u
        // app.py.orig app.py`.
        if let ([Some(old), Some(new)], None) = (&mut paths, file.keeps_old) {
            let is_new = ws.exists(&*new).await? || !ws.exists(&*old).await?;
            if is_new { *old = new.clone() } else { *new = old.clone() }
        }
        Ok(paths)
    }
}

async fn apply_file(
    transaction: &Transaction,
    file: &FilePatch,
    [mut old, new]: [Option<WorkspacePath>; 2],
) -> Result<Change> {
    let ws = transaction.view();
    let path =
        new.clone().or(old.clone()).ok_or_else(|| invalid("a file in the patch has no name"))?;
    let only_adds =
        !file.hunks.is_empty() && file.hunks.iter().all(|hunk| hunk.sides[0].is_empty());
    if only_adds && old == new && !ws.exists(&path).await? {
        old = None;
    }
    if old != new && new.is_some() && ws.lstat(&path).await.is_ok() {
        let message = "the patch makes this file, and it exists; patch it, or delete it first";
        return Err(Error::new(ErrorKind::Exists, message));
    }
    let mut ops = Vec::new();
    if old != new
        && let Some(dir) = new.as_ref().and_then(WorkspacePath::parent)
    {
        ops.push(FileOp::Mkdir { path: dir, parents: true });
    }
    if let Some((from, to)) = old.clone().zip(new.clone()).filter(|(from, to)| from != to) {
        ops.push(match file.keeps_old {
            Some(true) => FileOp::Copy { from, to, replaces: false },
            _ => FileOp::Rename { from, to, replaces: false },
        });
    }
    let is_link = file.modes.contains(&Some(SYMLINK));
    let mut document = match &old {
        Some(old) if is_link => Document::new(&*ws.read_link(old).await?)?,
        Some(old) if !file.hunks.is_empty() || new.is_none() => Document::load(ws, old).await?.0,
        _ => Document::new([])?,
    };
    document.apply(&file.hunks)?;
    let remove = FileOp::Remove { path: path.clone(), recursive: false };
    if new.is_none() {
        if !document.text(true).is_empty() {
            return Err(invalid(
                "the patch deletes it, but it has more lines; use delete if that is meant",
            ));
        }
        ops.push(remove);
    } else if is_link {
        ops.extend(old.is_some().then_some(remove));
        ops.push(FileOp::Symlink { target: document.bytes.into(), path: path.clone() });
    } else {
        if old.is_none() || !file.hunks.is_empty() {
            let bytes = document.bytes.into();
            let options = WriteOptions::default();
            ops.push(FileOp::Write { path: path.clone(), bytes, options });
        }
        if file.modes[0] != file.modes[1]
            && let Some(mode) = file.modes[1]
        {
            let set = SetAttr { mode: Some(mode & 0o777), ..SetAttr::default() };
            ops.push(FileOp::SetAttr { path: path.clone(), set });
        }
    }
    transaction.perform(ops).await?;
    let kind = match (&old, &new) {
        (_, None) => ChangeKind::Deleted,
        (old, new) if old == new => ChangeKind::Modified,
        _ => ChangeKind::Added,
    };
    let renamed_from = if file.keeps_old == Some(false) { old } else { None };
    Ok(Change {
        kind,
        path,
        file_type: if is_link { Kind::Symlink } else { Kind::File },
        renamed_from,
    })
}

/// Applies a patch to `transaction`. After a failure the transaction holds part of the patch, and
/// the caller must drop it.
pub(crate) async fn apply_patch(
    transaction: &Transaction,
    patch: &str,
    options: &PatchOptions<'_>,
) -> Result<Patched> {
    let mut patched = Patched::default();
    for mut file in parse(patch)? {
        if options.reverse {
            file.reverse();
        }
        let paths = options.paths(transaction.view(), &file).await?;
        let path = paths.iter().flatten().last().cloned().unwrap_or_else(WorkspacePath::root);
        let vacated = if paths[0] != paths[1] { paths[0].clone() } else { None };
        patched
            .changes
            .push(apply_file(transaction, &file, paths).await.map_err(|it| it.at(&path))?);
        // Like git and patch, remove the folders that have become empty.
        let mappings = transaction.view().mappings()?;
        for dir in Vec::from_iter(vacated.iter().flat_map(|path| path.ancestors().skip(1))) {
            let is_kept = options.dir.starts_with(&dir) || mappings.iter().any(|it| it.at == dir);
            let is_empty =
                !is_kept && transaction.view().list(&dir).await.is_ok_and(|it| it.is_empty());
            let is_plain = is_empty
                && transaction.view().lstat(&dir).await.is_ok_and(|it| it.kind == Kind::Dir);
            if !is_plain
                || transaction
                    .perform(vec![FileOp::Remove { path: dir, recursive: false }])
                    .await
                    .is_err()
            {
                break;
            }
        }
        patched.miscounted += file.hunks.iter().filter(|hunk| hunk.is_miscounted).count();
    }
    patched.changes.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(patched)
}
