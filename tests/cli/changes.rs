//! `sandfs changes`, and how results are printed.

use std::process::Stdio;

use serde_json::json;

use crate::support::{CommandOutput, TestEnv, fingerprint};

#[test]
fn lists_each_kind_of_change_and_leaves_the_source_as_it_was() {
    let env = TestEnv::with_project();
    let before = fingerprint(&env.path("project"));
    let mut remote = env.remote("./project");
    env.check("changes project", 0, "", "");
    let main = remote.find("src/main.py").unwrap();
    remote.write_at(&main, 2, b"ze").unwrap();
    remote.rename("README.md", "src/README.md").unwrap();
    remote.remove("src/lib/util.py").unwrap();
    remote.write("src/lib/new.py", "new\n").unwrap();
    remote.mkdir("empty").unwrap();

    let plain = "D README.md\nA empty\nA src/README.md\nA src/lib/new.py\nD src/lib/util.py\n\
                 M src/main.py\n";
    env.check("changes project", 0, plain, "");
    let expected = json!([
        { "kind": "deleted", "path": "/README.md", "type": "file" },
        { "kind": "added", "path": "/empty", "type": "dir" },
        { "kind": "added", "path": "/src/README.md", "type": "file", "renamed_from": "/README.md" },
        { "kind": "added", "path": "/src/lib/new.py", "type": "file" },
        { "kind": "deleted", "path": "/src/lib/util.py", "type": "file" },
        { "kind": "modified", "path": "/src/main.py", "type": "file" },
    ]);
    assert_eq!(env.json("changes project"), expected);
    env.ok("daemon stop");
    env.check("changes project", 0, plain, "");
    env.ok("delete project --force");
    env.ok("gc");
    assert_eq!(fingerprint(&env.path("project")), before);
}

#[test]
fn since_and_paths_narrow_the_list() {
    let env = TestEnv::with_project();
    env.ok("create a ./project");
    env.put("a", "src/one", "1");
    env.ok("fork a b");
    env.put("b", "two", "2");
    env.check("changes b --since a", 0, "A two\n", "");
    env.check("changes b -- src", 0, "A src/one\n", "");
    env.check("changes b -- README.md", 0, "", "");
    env.fails("changes b -- nowhere", &["nowhere"]);
}

#[test]
fn ignored_files_and_git_are_left_out_and_counted() {
    let env = TestEnv::with_project();
    env.write("project/.gitignore", "build/\n");
    env.ok("create a ./project");
    ["build/1.o", "build/2.o", ".git/HEAD", "real"].iter().for_each(|path| env.put("a", path, "x"));
    let ignored = "left out 2 ignored files; --all includes ignored files\n";
    env.check("changes a", 0, "A real\n", ignored);
    env.check("changes a --all", 0, "A build/1.o\nA build/2.o\nA real\n", "");
}

#[test]
fn odd_names_are_quoted_as_git_does() {
    let env = TestEnv::new();
    env.ok("create a");
    for name in [&b"a b"[..], b"b\nM fake", b"c\x1b[2J", b"d\xff", "é".as_bytes()] {
        env.put("a", name, "x");
    }
    let quoted = "A a b\nA \"b\\nM fake\"\nA \"c\\033[2J\"\nA \"d\\377\"\nA é\n";
    env.check("changes a", 0, quoted, "");
    let changes = env.json("changes a");
    assert_eq!(changes[1], json!({ "kind": "added", "path": "/b\nM fake", "type": "file" }));
    assert_eq!(changes[3]["path_base64"], "L2T/");
}

#[test]
fn a_source_with_an_odd_path_is_quoted_too() {
    let env = TestEnv::new();
    env.sh(r"mkdir $'a\e[2J'; sandfs create a ./a*J");
    for line in ["list", "status a", "create a"] {
        let CommandOutput { stdout, stderr, .. } = env.run(line);
        let said = stdout + &stderr;
        assert!(said.contains(r"a\033[2J") && !said.contains('\x1b'), "{line}: {said:?}");
    }
}

#[test]
fn a_reader_that_has_gone_is_no_error_and_a_full_output_is() {
    let env = TestEnv::new();
    env.ok("create a");
    env.put("a", "file", "x");
    for line in ["changes a", "changes a --json", "list", "completions zsh"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = CommandOutput::of(env.command(line).stdout(writer));
        assert_eq!((ran.status, &*ran.stderr), (0, ""), "{line}");
    }
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let ran = CommandOutput::of(env.command("changes a").stdout(Stdio::from(full)));
    assert!(ran.status == 1 && ran.stderr.contains("No space left"), "{ran:?}");
}
