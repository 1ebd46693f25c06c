//! One SeaweedFS for all tests, with the conformance suite's tree under `s3://test/tree`.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use sandfs_sources::Environment;

/// Starts the server and fills it. It serves until its stdin closes, which is when this process
/// ends.
const SCRIPT: &str = r#"
import pathlib, sys, urllib.parse
import s3_server as s3
with s3.serve() as endpoint:
    for path in pathlib.Path().rglob("*"):
        key = "/test/tree/" + urllib.parse.quote(str(path))
        if path.name == "empty":
            assert s3.succeeds(endpoint[7:], "PUT", key + "/")
        elif path.is_file() and not path.is_symlink():
            assert s3.succeeds(endpoint[7:], "PUT", key, path.read_bytes())
    print(endpoint, s3.ACCESS_KEY, s3.SECRET_KEY, flush=True)
    sys.stdin.read()
"#;

static SERVER: LazyLock<(Child, Environment)> = LazyLock::new(|| {
    let scratch = tempfile::tempdir().unwrap();
    let mut line = String::new();
    let mut python = Command::new("python3");
    python.args(["-Bc", SCRIPT]).current_dir(crate::conformance::write_tree(scratch.path()));
    python.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/sources"));
    let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
    assert!(!line.is_empty(), "SeaweedFS did not start");
    let names = ["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
    (child, names.into_iter().zip(line.split_whitespace()).collect())
});

/// Returns the variables with the server's endpoint and keys.
pub fn server() -> &'static Environment {
    &SERVER.1
}
