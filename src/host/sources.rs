//! Opens the sources that requests name, and those that workspaces have saved.

use std::{io, path::Path, sync::Arc, time::Duration};

use sandfs_core::{
    Error, ErrorKind, Mapping, NewMapping, Pinning, Result, Source, SourceOpener, SourceSpec,
    blocking, quote,
};
use sandfs_formats::Limits;
use sandfs_sources::{
    Cache, FolderSource, Opener, RemoteSource, SuppliedSources, SuppliedSpec, WorkTreeSource,
};

use super::suppliers::RemoteSupplier;
use crate::{
    api::{SourceAt, SourceName},
    mount::nfs::{Located, MountWatch, mounted_folder::MountedFolder},
    platform::{Home, cannot},
};

const DEFAULT_CACHE: u64 = 10 << 30;
const DEFAULT_LAYERS: u64 = 10 << 30;

#[derive(Clone)]
pub(super) struct Sources {
    pub home: Home,
    pub watch: Arc<MountWatch>,
    pub opener: Opener,
    pub supplied: Arc<SuppliedSources>,
}

/// A source that a request names. It is open, but a git work tree's repository is not copied yet.
#[derive(Clone)]
pub(super) struct RequestedSource {
    mapping: NewMapping,
    /// The same source, if it is a folder.
    folder: Option<FolderSource>,
    /// Whether its files are to follow the folder even in a git work tree.
    follows: bool,
}

impl RequestedSource {
    /// Returns the source, if it is a published workspace for the root.
    pub fn published(&self) -> Option<&RemoteSource> {
        RemoteSource::of(&*self.mapping.source).filter(|_| self.mapping.at.is_root())
    }

    /// Returns whether an existing mapping shows this source at the same path.
    pub fn matches(&self, old: &Mapping) -> bool {
        let is_same_source = match (&self.folder, &old.spec) {
            (Some(folder), Some(spec)) => {
                FolderSource::path_in(spec).is_some_and(|path| path == folder.root())
                    && !(self.follows && WorkTreeSource::is_frozen(spec))
            }
            // Another commit of the same name counts, since a refresh leads there.
            _ if self.published().is_some() => old.label == self.mapping.source.label(),
            _ => old.spec == self.mapping.source.spec(),
        };
        old.at == self.mapping.at && is_same_source
    }
}

/// Parses a number of bytes, such as `500M` or `1.5GiB`.
fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == unit)?;
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)?;
    Some((number * (1u64 << (10 * power)) as f64) as u64)
}

/// Reads a size from an environment variable.
fn size_from_env(variable: &str, default: u64) -> Result<u64> {
    let Some(text) = std::env::var_os(variable).filter(|text| !text.is_empty()) else {
        return Ok(default);
    };
    text.to_str().and_then(parse_size).ok_or_else(|| {
        let message = format!(
            "{variable} is {}; give a size such as 500M or 20G",
            quote(text.as_encoded_bytes())
        );
        Error::new(ErrorKind::Invalid, message)
    })
}

/// Returns the most bytes that unused overlay layers may take.
pub(super) fn layer_limit() -> Result<u64> {
    size_from_env("SANDFS_LAYERS_SIZE", DEFAULT_LAYERS)
}

/// Returns the limits on reading one document.
pub(super) fn parser_limits() -> Result<Limits> {
    let [size, timeout, memory] = Limits::VARIABLES;
    let mut limits = Limits::default();
    limits.size = size_from_env(size, limits.size)?;
    limits.memory = size_from_env(memory, limits.memory)?;
    if let Some(text) = std::env::var_os(timeout).filter(|text| !text.is_empty()) {
        let seconds = text.to_str().and_then(|text| text.parse::<f64>().ok());
        let seconds = seconds.filter(|it| *it > 0.0).ok_or_else(|| {
            let text = quote(text.as_encoded_bytes());
            Error::new(ErrorKind::Invalid, format!("{timeout} is {text}; give a number of seconds"))
        })?;
        limits.time = Duration::from_secs_f64(seconds.min(86_400.0));
    }
    Ok(limits)
}

impl Sources {
    pub fn new(home: Home, watch: Arc<MountWatch>) -> Result<Self> {
        let cache = Cache::new(home.cache(), size_from_env("SANDFS_CACHE_SIZE", DEFAULT_CACHE)?);
        let opener = Opener::new(watch.clone(), cache).with_repository_copies(home.repositories());
        let supplied = Arc::new(SuppliedSources::new(home.supplied(), &opener));
        Ok(Self { home, watch, opener, supplied })
    }

    /// Opens one source. `is_root` says whether it is for the root of a workspace.
    fn open_named(&self, name: &SourceName, is_root: bool) -> Result<Arc<dyn Source>> {
        match (name.address(), name) {
            (Some(address), _) => self.opener.open_address(&address, is_root),
            (None, SourceName::Saved(spec)) => self.open(spec).map_err(cannot("open the source")),
            (None, SourceName::Folder(path)) => Ok(Arc::new(self.opener.folder(path)?)),
            (None, _) => Err(ErrorKind::Invalid.into()),
        }
    }

    fn open_requested(&self, (at, name): SourceAt, pinning: Pinning) -> Result<RequestedSource> {
        let (path, follows) = match &name {
            SourceName::Folder(path) => (Some(path.into()), false),
            SourceName::Saved(spec) => {
                (FolderSource::path_in(spec), !WorkTreeSource::is_frozen(spec))
            }
            _ => (None, false),
        };
        let folder = path.map(|path| self.opener.folder(path)).transpose()?;
        let source = match &folder {
            Some(folder) => Arc::new(folder.clone()),
            None => self.open_named(&name, at.is_root())?,
        };
        // Freezing would copy the files that the user has asked not to be copied.
        let follows = follows || pinning == Pinning::Never;
        Ok(RequestedSource { mapping: NewMapping { at, source, pinning }, folder, follows })
    }

    /// Opens the sources that a request names.
    pub async fn open_all(
        &self,
        sources: Vec<SourceAt>,
        pinning: Pinning,
    ) -> Result<Vec<RequestedSource>> {
        let this = self.clone();
        let open = move |source| this.open_requested(source, pinning);
        blocking(move || sources.into_iter().map(open).collect()).await
    }

    /// Gets sources ready to be mapped. A folder in a git work tree gets a copy of its repository.
    pub async fn mappings(&self, all: Vec<RequestedSource>) -> Result<Vec<NewMapping>> {
        let opener = self.opener.clone();
        let prepare = move |RequestedSource { mut mapping, folder, follows }| {
            let Some(folder) = folder else { return Ok(mapping) };
            let failed = cannot(format!("copy the git repository of {}", mapping.source.label()));
            let work_tree = WorkTreeSource::open(&folder, follows, &opener).map_err(failed)?;
            if let Some(work_tree) = work_tree {
                mapping.source = Arc::new(work_tree);
            }
            Ok(mapping)
        };
        blocking(move || all.into_iter().map(prepare).collect()).await
    }

    /// Opens a source for one operation. Unlike a mapped folder, it may lie in one of this host's
    /// own mounts.
    pub async fn open_once(&self, name: SourceName) -> Result<Arc<dyn Source>> {
        let this = self.clone();
        blocking(move || {
            let SourceName::Folder(path) = &name else { return this.open_named(&name, false) };
            match this.watch.table().locate(Path::new(path))? {
                Located::Outside(_) => this.open_named(&name, false),
                _ => Ok(Arc::new(MountedFolder::new(&this.home, path.into()))),
            }
        })
        .await
    }
}

impl SourceOpener for Sources {
    fn open(&self, spec: &SourceSpec) -> io::Result<Arc<dyn Source>> {
        match spec.kind.as_str() {
            MountedFolder::KIND => Ok(Arc::new(MountedFolder::new(
                &self.home,
                sandfs_core::os_str(&spec.data).into_owned().into(),
            ))),
            SuppliedSpec::KIND => {
                let spec = SuppliedSpec::decode(spec).ok_or(io::ErrorKind::InvalidData)?;
                let supplier = RemoteSupplier::new(&self.home, &spec);
                Ok(Arc::new(self.supplied.open(spec, supplier)))
            }
            _ => self.opener.open(spec),
        }
    }
}

#[test]
fn sizes_are_read_as_people_write_them() {
    let sizes = ["0", "4096", "500M", "500 mb", "1.5GiB", "2T"].map(parse_size);
    assert_eq!(sizes, [0, 4096, 500 << 20, 500 << 20, 3 << 29, 2 << 40].map(Some));
    assert_eq!(["-1", "G", "ten", "1,5G", "5X", "1e3"].map(parse_size), [None; 6]);
}
