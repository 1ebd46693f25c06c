//! What is particular to [`MemorySource`], and saved forms that cannot be opened.

use sandfs_core::{ErrorKind, Kind, Source, SourceOpener, SourceSpec};
use sandfs_sources::{MemoryEntry, MemorySource, Opener};

use crate::{names, path};

#[test]
fn conflicting_entries_name_their_paths() {
    let twice = MemorySource::new([("a/b", "1"), ("/a//b", "2")]).unwrap_err();
    assert_eq!(twice.to_string(), "/a/b: the path is given twice; keep one of the two");
    let under = MemorySource::new([("a/b/c", "1"), ("a", "2")]).unwrap_err();
    assert_eq!(under.to_string(), "/a: it is not a directory, so it cannot hold /a/b/c");
    assert_eq!(MemorySource::new([("../a", "")]).unwrap_err().kind(), ErrorKind::Invalid);
    let empty_target = MemorySource::new([("a", MemoryEntry::Symlink("".into()))]);
    assert_eq!(empty_target.unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn the_version_depends_on_the_content_alone() {
    let one = MemorySource::new([("a", "same")]).unwrap();
    let other = MemorySource::new([("b/c", "same")]).unwrap();
    let one = one.stat(&path("a")).await;
    let other = other.stat(&path("b/c")).await;
    assert_eq!(one.unwrap().version, other.unwrap().version);
}

#[tokio::test]
async fn the_root_is_an_empty_directory_or_one_file() {
    let empty = MemorySource::new(Vec::<(&str, &str)>::new()).unwrap();
    assert!(names(&empty, "/").await.is_empty());
    let single = MemorySource::new([("/", "only")]).unwrap();
    assert_eq!(single.stat(&path("/")).await.unwrap().kind, Kind::File);
}

#[test]
fn a_spec_that_makes_no_sense_is_refused() {
    for (kind, text) in [("tape", "upgrade"), ("memory", "cannot be read"), ("folder", "absolute")]
    {
        let spec = SourceSpec { kind: kind.into(), data: "junk".into() };
        let error = Opener::default().open(&spec).err().unwrap();
        assert!(error.to_string().contains(text), "{error}");
    }
}
