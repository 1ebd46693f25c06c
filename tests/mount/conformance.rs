//! Two suites that others wrote for file systems.

use crate::{
    mounted, provided,
    support::{CommandOutput, TestEnv},
};

#[test]
fn pjdfstest_fails_only_what_nfs_cannot_pass() {
    let env = TestEnv::with_project();
    env.ok("mount ./project ./ws --allow-other");
    let mut command = env.program(provided("SANDFS_TEST_TOOLS").join("bin/pjdfstest"));
    command.args(["-c", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pjdfstest.toml"), "-p"]);
    let ran = CommandOutput::of(
        command.arg(env.path("ws")).current_dir(env.path("ws")).env("NO_COLOR", "1"),
    );

    let with_verdict = |verdict: &str| -> Vec<&str> {
        let lines = ran.stdout.lines().filter(|line| line.trim_end().ends_with(verdict));
        lines.filter_map(|line| line.split_whitespace().next()).collect()
    };
    let mut failed = with_verdict("FAILED");
    let passed = with_verdict(" ok").len();
    failed.sort_unstable();
    let expected = (vec!["unlink::open_file_not_freed", "utimensat::y2038"], 380);
    assert_eq!((failed, passed), expected, "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn fsx_reads_what_it_wrote() {
    let operations = std::env::var("SANDFS_FSX_OPERATIONS").unwrap_or("3000".into());
    let env = mounted();
    let fsx = provided("SANDFS_TEST_TOOLS").join("bin/fsx");
    // Without these two, nearly every read would be answered by the kernel's cache.
    env.write(
        "fsx.toml",
        "[weights]\nclose_open = 1\ninvalidate = 1\nposix_fadvise = 5\nfsync = 1\n",
    );
    let said = env.sh(&format!("{fsx:?} -f fsx.toml -N {operations} -S 1 ws/README.md"));
    assert!(said.contains("A-OK"), "{said}");
    let cached = env.sh("sha256sum ws/README.md");
    crate::remount(&env);
    assert_eq!(env.sh("sha256sum ws/README.md"), cached);
}
