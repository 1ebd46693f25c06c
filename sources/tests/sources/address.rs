//! Parsing and opening a [`SourceAddress`].

use sandfs_core::{ErrorKind, SourceOpener};
use sandfs_sources::{Environment, FolderSource, Opener, SourceAddress};

#[test]
fn words_give_their_location_revision_and_name() {
    let read = |word: &str| {
        let address = SourceAddress::parse(word.as_ref()).unwrap().unwrap();
        let revision = address.revision.as_deref().unwrap_or("-");
        let location = address.location.display();
        format!("{} {location} {revision} {}", address.kind, address.name_hint())
    };
    for (word, meaning) in [
        ("git:/r/app", "git /r/app HEAD app"),
        ("git:/r/app/.git@v1.0", "git /r/app/.git v1.0 app"),
        ("git:/r@2/app.git/", "git /r@2/app.git/ HEAD app"),
        ("git:/r/app@HEAD@{1}", "git /r/app HEAD@{1} app"),
        ("git:/r/app#feature/x", "git /r/app feature/x app"),
        ("git:git@host:app.git", "git git@host:app.git HEAD app"),
        ("git:git@host:app@main~2", "git git@host:app main~2 app"),
        ("git:https://me:p@host/a/app.git@main", "git https://me:p@host/a/app.git main app"),
        ("git://host/app", "git git://host/app HEAD app"),
        ("archive:/d/numpy-2.1.tar.gz", "archive /d/numpy-2.1.tar.gz - numpy-2.1"),
        ("s3://data", "bucket s3://data - data"),
        ("gs://data/2026/raw/", "bucket gs://data/2026/raw/ - raw"),
    ] {
        assert_eq!(read(word), meaning);
    }
    for word in ["./git:x", "gitx", "a/b://c"] {
        assert!(SourceAddress::parse(word.as_ref()).unwrap().is_none(), "{word}");
    }
    for word in ["git:", "git:@v1", "archive:", "https://host/r"] {
        let error = SourceAddress::parse(word.as_ref()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{word}");
    }
}

#[test]
fn an_address_travels_as_a_spec_but_is_never_restored() {
    let environment = Environment::from_iter([("TOKEN", "secret")]);
    let address = SourceAddress::new("git", "/r").with_revision("v1");
    let spec = address.with_environment(environment.clone()).to_spec();
    let again = SourceAddress::from_spec(&spec).unwrap();
    assert_eq!((&again.kind[..], again.location.to_str()), ("git", Some("/r")));
    assert_eq!((again.revision.as_deref(), again.environment), (Some("v1"), environment));

    let error = Opener::default().open(&spec).err().unwrap();
    assert!(error.to_string().contains("is not a saved source"), "{error}");
    assert!(SourceAddress::from_spec(&FolderSource::spec_of("/r".as_ref())).is_none());
}

#[test]
fn an_address_that_cannot_be_opened_says_why() {
    let scratch = tempfile::tempdir().unwrap();
    let missing = scratch.path().join("missing");
    for (address, kind, text) in [
        (SourceAddress::new("git", &missing), ErrorKind::Io, "cannot use the repository: "),
        (SourceAddress::new("archive", &missing), ErrorKind::Io, "cannot use the archive: "),
        (SourceAddress::new("bucket", "s3://"), ErrorKind::Invalid, "cannot use the bucket: "),
        (SourceAddress::new("tape", "/t"), ErrorKind::Invalid, "git, bucket, archive"),
        (SourceAddress::new("archive", "/a").with_revision("v1"), ErrorKind::Invalid, "revision"),
    ] {
        let error = Opener::default().open_address(&address, true).err().unwrap();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(text), "{error}");
    }
}
