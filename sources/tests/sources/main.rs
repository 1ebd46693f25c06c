//! One conformance suite over every source, then what is particular to each.
#![cfg(unix)]

mod address;
mod archive_reader;
mod conformance;
mod folder;
mod memory;
mod s3;

use std::path::Path;

use sandfs_core::{Source, WorkspacePath};
use sandfs_sources::{PathClass, PathClassifier};

fn path(text: impl AsRef<[u8]>) -> WorkspacePath {
    WorkspacePath::new(text).unwrap()
}

async fn names(source: &dyn Source, dir: &str) -> Vec<String> {
    let listing = source.list(&path(dir)).await.unwrap();
    let mut names: Vec<_> = listing.iter().map(|(name, _)| name.to_string()).collect();
    names.sort();
    names
}

/// Makes a folder source try the kernel's cache first.
struct LocalDisk;

impl PathClassifier for LocalDisk {
    fn at(&self, _: &Path) -> PathClass {
        PathClass::Local
    }
}
