//! The archive reader as the built-in shell uses it: entries in order, each with its content.

use std::{
    fs,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
};

use sandfs_core::Timestamp;
use sandfs_sources::archive_reader::{
    ArchiveReader, Compression, Entry, EntryKind, Format, Ownership, decompress,
};

const HOLE: usize = 1 << 16;
const COMPRESSORS: [(&str, Compression); 4] = [
    ("gzip", Compression::Gzip),
    ("bzip2", Compression::Bzip2),
    ("xz", Compression::Xz),
    ("zstd", Compression::Zstd),
];

/// The output of a script that runs beside `dir`, `file`, `hard`, `link` and `sparse`.
fn output_of(script: &str) -> Vec<u8> {
    let scratch = tempfile::tempdir().unwrap();
    let at = |name| scratch.path().join(name);
    fs::create_dir(at("dir")).unwrap();
    fs::write(at("file"), "text\n".repeat(200)).unwrap();
    fs::set_permissions(at("file"), fs::Permissions::from_mode(0o751)).unwrap();
    fs::hard_link(at("file"), at("hard")).unwrap();
    symlink("file", at("link")).unwrap();
    let mut sparse = fs::File::create(at("sparse")).unwrap();
    sparse.seek(SeekFrom::Start(HOLE as u64)).unwrap();
    sparse.write_all(b"data").unwrap();
    sparse.set_len(3 * HOLE as u64).unwrap();
    let output = Command::new("sh").args(["-ec", script]).current_dir(&scratch).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

/// Reads at most 1 MiB of each file, since a damaged archive can claim a hole of any size.
fn read_all(bytes: &[u8]) -> io::Result<Vec<(Entry, Vec<u8>)>> {
    let mut reader = ArchiveReader::from_bytes(bytes)?;
    let mut all = Vec::new();
    while let Some(entry) = reader.next_entry()? {
        let mut content = Vec::new();
        reader.content()?.take(1 << 20).read_to_end(&mut content)?;
        assert_eq!(content.len() as u64, entry.size.min(1 << 20) * u64::from(is_file(&entry)));
        all.push((entry, content));
    }
    Ok(all)
}

fn is_file(entry: &Entry) -> bool {
    entry.kind == EntryKind::File
}

fn names_and_kinds(all: &[(Entry, Vec<u8>)]) -> Vec<(&[u8], EntryKind)> {
    all.iter().map(|(entry, _)| (&entry.name[..], entry.kind.clone())).collect()
}

#[test]
fn a_tar_gives_its_entries_in_order() {
    let flags = "--owner=ann:7 --group=staff:3000000 --mtime=@-5";
    let plain = [("cat", Format::Tar)];
    let compressed = COMPRESSORS.map(|(program, it)| (program, Format::CompressedTar(it)));
    for (program, format) in plain.into_iter().chain(compressed) {
        let bytes = output_of(&format!("tar c {flags} link ./file dir hard | {program}"));
        assert_eq!(ArchiveReader::from_bytes(&bytes).unwrap().format(), format);
        let all = read_all(&bytes).unwrap();
        let expected = [
            (&b"link"[..], EntryKind::Symlink(b"file".into())),
            (b"./file", EntryKind::File),
            (b"dir/", EntryKind::Dir),
            (b"hard", EntryKind::HardLink(b"./file".into())),
        ];
        assert_eq!(names_and_kinds(&all), expected);
        let (file, content) = &all[1];
        let owner = Ownership { uid: 7, gid: 3000000, user: b"ann".into(), group: b"staff".into() };
        assert_eq!(*content, "text\n".repeat(200).into_bytes());
        assert_eq!((file.mode, file.mtime), (0o751, Timestamp::new(-5, 0)));
        assert_eq!(file.owner, Some(owner));
    }
}

#[test]
fn a_zip_gives_its_entries_in_order() {
    let bytes = output_of("touch -d @1600000001 file; zip -qy a.zip link file dir; cat a.zip");
    let all = read_all(&bytes).unwrap();
    let expected = [
        (&b"link"[..], EntryKind::Symlink(b"file".into())),
        (b"file", EntryKind::File),
        (b"dir/", EntryKind::Dir),
    ];
    assert_eq!(names_and_kinds(&all), expected);
    let (file, content) = &all[1];
    assert_eq!(*content, "text\n".repeat(200).into_bytes());
    assert_eq!((file.mode, file.mtime), (0o751, Timestamp::new(1600000001, 0)));
    assert!(file.compressed_size.is_some_and(|size| (1..100).contains(&size)));
}

const SPARSE_FORMATS: [&str; 4] = [
    "--format=gnu",
    "--format=pax --sparse-version=0.0",
    "--format=pax --sparse-version=0.1",
    "--format=pax --sparse-version=1.0",
];

#[test]
fn holes_are_read_as_zeros_and_content_may_be_left_half_read() {
    let mut expected = vec![0; 3 * HOLE];
    expected[HOLE..][..4].copy_from_slice(b"data");
    for format in SPARSE_FORMATS {
        let bytes = output_of(&format!("tar cS {format} sparse file"));
        assert!(bytes.len() < HOLE);
        assert!(read_all(&bytes).unwrap()[0].1 == expected, "{format}");

        let mut reader = ArchiveReader::from_bytes(&bytes).unwrap();
        assert_eq!(reader.next_entry().unwrap().unwrap().name, b"sparse");
        reader.content().unwrap().read_exact(&mut vec![0; HOLE + 2]).unwrap();
        assert_eq!(reader.next_entry().unwrap().unwrap().name, b"file");
    }
}

#[test]
fn concatenated_streams_are_one_and_a_cut_one_fails() {
    for (program, compression) in COMPRESSORS {
        let script = format!("for word in one '' two; do printf %s \"$word\" | {program}; done");
        let bytes = output_of(&script);
        let text = |bytes| io::read_to_string(decompress(compression, bytes).unwrap());
        assert_eq!(text(&bytes[..]).unwrap(), "onetwo");
        assert!(text(&bytes[..bytes.len() - 2]).is_err(), "{program}");
    }
}

#[test]
fn random_damage_never_panics() {
    let mut random = fastrand::Rng::with_seed(1);
    for format in SPARSE_FORMATS {
        let whole = output_of(&format!("tar cS {format} sparse link dir"));
        let mut failures = 0;
        for _ in 0..500 {
            let mut bytes = whole.clone();
            for _ in 0..8 {
                bytes[random.usize(..2048)] = *random.choice(b"0179 ,\n\0\x80\xffxLS").unwrap();
            }
            // With the right checksums the damage gets past the first check.
            for block in bytes.chunks_mut(512).filter(|it| it[257..].starts_with(b"ustar")) {
                let mut header = tar::Header::from_byte_slice(block).clone();
                header.set_cksum();
                block.copy_from_slice(header.as_bytes());
            }
            failures += usize::from(read_all(&bytes).is_err());
        }
        assert!((1..500).contains(&failures), "{format}: {failures}");
    }
}
