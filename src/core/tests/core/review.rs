//! The list of changes.

use std::{fs, process::Command};

use sandfs_core::{ChangeQuery, ErrorKind, Scope, SetAttr, SetTime, WorkspacePath};
use sandfs_sources::{MemoryEntry, MemorySource};
use tempfile::TempDir;

use crate::{changes, changes_by, folder, kind, memory, over, write_at};

fn within(scope: Scope) -> ChangeQuery {
    ChangeQuery { scope, ..ChangeQuery::default() }
}

#[tokio::test]
async fn what_is_written_back_is_no_change() {
    let workspace = over(memory(&[("a", "one"), ("b", "two"), ("d/c", "three")])).await;
    let chmod = |mode| SetAttr { mode: Some(mode), mtime: Some(SetTime::Now), ..<_>::default() };
    write_at(&workspace, "a", 1, b"N").await.unwrap();
    workspace.set_attr("b", chmod(0o755)).await.unwrap();
    workspace.remove("d", true).await.unwrap();
    assert_eq!(changes(&workspace).await, ["M /a", "M /b", "D /d/c"]);
    write_at(&workspace, "a", 1, b"n").await.unwrap();
    workspace.set_attr("b", chmod(0o644)).await.unwrap();
    workspace.write("d/c", "three").await.unwrap();
    assert_eq!(changes(&workspace).await, [""; 0]);
}

#[tokio::test]
async fn a_directory_counts_only_where_it_is_empty() {
    let entries = [("gone", MemoryEntry::Dir), ("filled", MemoryEntry::Dir), ("d/f", "".into())];
    let workspace = over(MemorySource::new(entries).unwrap()).await;
    workspace.remove("gone", false).await.unwrap();
    workspace.write("filled/f", "").await.unwrap();
    workspace.remove("d/f", false).await.unwrap();
    workspace.mkdir("new/empty", true).await.unwrap();
    assert_eq!(changes(&workspace).await, ["D /d/f", "A /filled/f", "D /gone", "A /new/empty"]);
}

#[tokio::test]
async fn a_moved_file_says_where_it_came_from() {
    let workspace = over(memory(&[("a", "a"), ("b", "b"), ("d/f", "f")])).await;
    workspace.rename("a", "b").await.unwrap();
    workspace.rename("d", "e").await.unwrap();
    workspace.copy("e/f", "copy").await.unwrap();
    let found = workspace.changes(&ChangeQuery::default()).await.unwrap().changes;
    let moves =
        found.iter().filter_map(|c| Some(format!("{} {}", c.renamed_from.as_ref()?, c.path)));
    assert_eq!(moves.collect::<Vec<_>>(), ["/a /b", "/d/f /e/f"]);
    assert_eq!(changes(&workspace).await, ["D /a", "M /b", "A /copy", "D /d/f", "A /e/f"]);
}

#[tokio::test]
async fn a_filter_takes_whole_names_and_must_match_something() {
    let workspace = over(memory(&[("src/a", ""), ("src2/b", ""), ("old/c", "")])).await;
    workspace.write("src/a", "new").await.unwrap();
    workspace.write("src2/b", "new").await.unwrap();
    workspace.remove("old", true).await.unwrap();
    let only = |paths: &[&str]| ChangeQuery {
        paths: paths.iter().map(|path| WorkspacePath::new(path).unwrap()).collect(),
        ..ChangeQuery::default()
    };
    assert_eq!(changes_by(&workspace, &only(&["src", "old/c"])).await, ["D /old/c", "M /src/a"]);
    assert_eq!(kind(workspace.changes(&only(&["sr"])).await), ErrorKind::NotFound);
}

#[tokio::test]
async fn workspaces_that_are_no_relatives_are_compared_by_content() {
    let theirs = over(memory(&[("a", "theirs"), ("d/same", "same"), ("old", "x")])).await;
    let ours = over(memory(&[("a", "ours"), ("d/same", "same"), ("other", "y")])).await;
    let since = ChangeQuery { since: Some(theirs), ..ChangeQuery::default() };
    assert_eq!(changes_by(&ours, &since).await, ["M /a", "D /old", "A /other"]);
    let found = ours.changes(&since).await.unwrap().changes;
    assert!(found.iter().all(|change| change.renamed_from.is_none()));
}

#[tokio::test]
async fn a_scope_leaves_out_git_and_new_ignored_files_and_counts_them() {
    let workspace = over(memory(&[(".gitignore", "*.log\n"), ("tracked.log", "")])).await;
    for path in [".git/HEAD", "sub/.GIT/config", "new.log", "tracked.log", "._f", ".gitx"] {
        workspace.write(path, "new").await.unwrap();
    }
    let counts = async |scope| {
        let found = workspace.changes(&within(scope)).await.unwrap();
        (found.changes.len(), found.ignored, found.in_git)
    };
    assert_eq!(counts(Scope::Everything).await, (6, 0, 0));
    assert_eq!(counts(Scope::WithIgnored).await, (4, 0, 2));
    assert_eq!(counts(Scope::Reviewable).await, (1, 3, 2));
    let reviewable = changes_by(&workspace, &within(Scope::Reviewable)).await;
    assert_eq!(reviewable, ["A /.gitx"]);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs git, and any name")]
async fn ignore_rules_agree_with_git() {
    const RULES: [&str; 34] = [
        "a",
        "/a",
        "a/",
        "!a",
        "*.o",
        "!*.o",
        "!x.o",
        "a/b",
        "a/*",
        "a/**",
        "**/b",
        "a/**/x.o",
        "*",
        "!*/",
        "/*",
        "!/b/",
        "?",
        "[ab]",
        "[!a]",
        "{a,b}",
        "b ",
        "#a",
        "\\#a",
        "*/x.o",
        "x.*",
        "a\r",
        "**",
        "b/**/",
        "[a",
        "!b/a",
        "[^a]",
        "[[:alpha:]]",
        "a**",
        "b\t",
    ];
    const DIRS: [&str; 6] = ["", "a/", "b/", "a/b/", "b/a/", "a/b/a/"];
    const FILES: [&str; 6] = ["x.o", "y.o", "c", "{a,b}", "#a", "[a"];
    let host = TempDir::new().unwrap();
    let random = &mut fastrand::Rng::with_seed(1);
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let output = git.current_dir(&host).args(arguments).output().expect("git is installed");
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    git(&["init", "--quiet"]);
    let empty = TempDir::new().unwrap();
    let workspace = over(folder(&empty)).await;
    let write = async |path: String, text: &str| {
        fs::create_dir_all(host.path().join(&path).parent().unwrap()).unwrap();
        fs::write(host.path().join(&path), text).unwrap();
        workspace.write(path, text).await.unwrap();
    };
    for path in DIRS.iter().flat_map(|dir| FILES.map(|file| format!("{dir}{file}"))) {
        write(path, "").await;
    }
    // Each rule alone, then mixtures in two files.
    for round in 0..150 {
        let mut some =
            |len| (0..len).map(|_| RULES[random.usize(..RULES.len())]).collect::<Vec<_>>();
        let rules = RULES.get(round).map_or([some(3), some(2)], |&rule| [vec![rule], vec![]]);
        write(".gitignore".into(), &(rules[0].join("\n") + "\n")).await;
        write("a/.gitignore".into(), &(rules[1].join("\n") + "\n")).await;
        let listed = git(&["ls-files", "-z", "--others", "--exclude-standard"]);
        let expected: Vec<_> = listed.split_terminator('\0').map(|p| format!("A /{p}")).collect();
        assert_eq!(changes_by(&workspace, &within(Scope::Reviewable)).await, expected, "{rules:?}");
    }
}
