//! Two suites that others wrote for file systems.

use crate::{
    mounted, provided,
    support::{Ran, Sandbox},
};

#[test]
fn pjdfstest_fails_only_what_nfs_cannot_pass() {
    let sb = Sandbox::with_project();
    sb.ok("mount ./project ./ws --allow-other");
    let mut command = sb.program(provided("SANDFS_TEST_TOOLS").join("bin/pjdfstest"));
    command.args(["-c", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pjdfstest.toml"), "-p"]);
    let ran = Ran::of(command.arg(sb.path("ws")).current_dir(sb.path("ws")).env("NO_COLOR", "1"));

    let with_verdict = |verdict: &str| -> Vec<&str> {
        let lines = ran.stdout.lines().filter(|line| line.trim_end().ends_with(verdict));
        lines.filter_map(|line| line.split_whitespace().next()).collect()
    };
    let (mut failed, passed) = (with_verdict("FAILED"), with_verdict(" ok").len());
    failed.sort_unstable();
    let expected = (vec!["unlink::open_file_not_freed", "utimensat::y2038"], 380);
    assert_eq!((failed, passed), expected, "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn fsx_reads_what_it_wrote() {
    let operations = std::env::var("SANDFS_FSX_OPERATIONS").unwrap_or("3000".into());
    let (sb, fsx) = (mounted(), provided("SANDFS_TEST_TOOLS").join("bin/fsx"));
    // Without these two, nearly every read would be answered by the kernel's cache.
    sb.write(
        "fsx.toml",
        "[weights]\nclose_open = 1\ninvalidate = 1\nposix_fadvise = 5\nfsync = 1\n",
    );
    let said = sb.sh(&format!("{fsx:?} -f fsx.toml -N {operations} -S 1 ws/README.md"));
    assert!(said.contains("A-OK"), "{said}");
    let cached = sb.sh("sha256sum ws/README.md");
    crate::remount(&sb);
    assert_eq!(sb.sh("sha256sum ws/README.md"), cached);
}
