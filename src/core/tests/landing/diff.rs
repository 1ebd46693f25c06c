//! Patches, checked by real git.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use sandfs_core::{DiffOptions, Scope};

use crate::*;

async fn patch(workspace: &Workspace, binary: bool) -> Vec<u8> {
    let options = DiffOptions { binary, ..DiffOptions::default() };
    workspace.diff(&ChangeQuery::default(), options).await.unwrap().patch()
}

fn git_apply(folder: &Folder, flags: &str, patch: &[u8]) -> bool {
    let mut git = Command::new("sh");
    git.args(["-c", &format!("umask 022; git apply --whitespace=nowarn {flags}")])
        .current_dir(folder.at(""));
    git.env("GIT_CEILING_DIRECTORIES", std::env::temp_dir()).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let mut git = git.stdin(Stdio::piped()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(patch).unwrap();
    git.wait().unwrap().success()
}

/// Asserts that the patch turns the folder into the workspace, and back.
async fn assert_applies(scene: &Scene) {
    let patch = patch(&scene.ws, true).await;
    let before = scene.host.tree();
    let after = view(&scene.ws).await;
    for (flags, expected) in [("", after), ("-R", before)] {
        assert!(git_apply(&scene.host, flags, &patch), "{}", String::from_utf8_lossy(&patch));
        assert_eq!(scene.host.tree(), expected, "{}", String::from_utf8_lossy(&patch));
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs git")]
async fn the_text_of_a_patch() {
    let scene =
        Scene::new(&[("a b", &lines(&[])), ("bin", "\x001"), ("old", "x"), ("run", "")]).await;
    let ws = &scene.ws;
    ws.write("a b", lines(&[(2, "two"), (100, "end")]).trim_end()).await.unwrap();
    ws.write("bin", "\x00123").await.unwrap();
    ws.rename("old", "new").await.unwrap();
    chmod(ws, "run", 0o755).await;
    let expected = "diff --git a/a b b/a b\n--- a/a b\t\n+++ b/a b\t\n@@ -1,5 +1,5 @@\n 1\n-2\n+two\n 3\n 4\n 5\n\
        @@ -97,4 +97,4 @@\n 97\n 98\n 99\n-100\n+end\n\\ No newline at end of file\n\
        diff --git a/bin b/bin\nindex 0000000..0000000\nBinary files a/bin (2 bytes) and b/bin (4 bytes) differ\n\
        diff --git a/old b/new\nsimilarity index 100%\nrename from old\nrename to new\n\
        diff --git a/run b/run\nold mode 100644\nnew mode 100755\n";
    assert_eq!(String::from_utf8(patch(ws, false).await).unwrap(), expected);
    assert!(
        !git_apply(&scene.host, "--check", expected.as_bytes()),
        "git must not skip the binary file"
    );
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs git, and any name and mode")]
async fn git_takes_every_kind_of_change_and_name() {
    let odd = [
        "sp ace",
        "tab\t",
        "new\nline",
        "quo\"te",
        "back\\slash",
        "n\u{e9}e",
        "-dash",
        "\u{202e}rtl",
        " lead",
        "b/a b/c",
    ];
    let mut files = vec![
        ("crlf", "a\r\nb\r\n"),
        ("bare", "a\nb"),
        ("emptied", "x\n"),
        ("nothing", ""),
        ("bin", "\x00\x01"),
    ];
    files.extend([
        ("to-link", "x"),
        ("to-dir", "x"),
        ("to-file/x", "x"),
        ("move", "1\n2\n3\n4\n5\n6\n7\n8\n"),
        ("blob", "\x009"),
    ]);
    let sources = odd.map(|name| format!("from/{name}"));
    files.extend(
        odd.iter().copied().chain(sources.iter().map(String::as_str)).map(|name| (name, "old\n")),
    );
    let scene = Scene::new(&files).await;
    let ws = &scene.ws;
    for name in odd {
        ws.write(name, "new\n").await.unwrap();
        ws.write(format!("empty/{name}"), "").await.unwrap();
    }
    ws.rename("from", "to").await.unwrap();
    ws.rename("move", "moved").await.unwrap();
    ws.rename("blob", "blob 2").await.unwrap();
    for name in ["nothing", "to-link", "to-dir", "to-file"] {
        ws.remove(name, true).await.unwrap();
    }
    let noise: String = (0..5000).map(|i| char::from((i * i % 127) as u8)).collect();
    let writes = [
        ("crlf", "a\r\nB\r\n"),
        ("bare", "a\nb\n"),
        ("emptied", ""),
        ("bin", &noise),
        ("new-bin", "\0"),
        ("blob 2", "\x008"),
    ];
    for (name, text) in writes.into_iter().chain([
        ("to-dir/x", "y"),
        ("to-file", "y"),
        ("moved", "1\n2\n3\n4\n5\n6\n7\nend"),
    ]) {
        ws.write(name, text).await.unwrap();
    }
    chmod(ws, "moved", 0o755).await;
    ws.symlink("crlf", "link").await.unwrap();
    ws.symlink("bare", "to-link").await.unwrap();
    let patch = patch(ws, true).await;
    let after = view(ws).await;
    assert!(git_apply(&scene.host, "", &patch), "{}", String::from_utf8_lossy(&patch));
    assert_eq!(scene.host.tree(), after);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs git, and any name and mode")]
async fn git_takes_a_name_and_text_that_are_not_utf8() {
    let scene = Scene::new(&[]).await;
    scene.ws.write(b"caf\xe9", b"\xe9\xff\n").await.unwrap();
    assert!(git_apply(&scene.host, "", &patch(&scene.ws, false).await));
    let name = sandfs_core::os_str(b"caf\xe9");
    assert_eq!(fs::read(scene.host.at("").join(name)).unwrap(), b"\xe9\xff\n");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs git, and any name and mode")]
async fn git_takes_random_edits() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut text = || {
        let words = ["a\n", "b\n", "\n", "c\r\n", "-- x\n", "\\ y\n", "@@\n", "z"];
        (0..random.usize(..40))
            .map(|_| words[random.usize(..8).min(random.usize(..8))])
            .collect::<String>()
    };
    let files: Vec<_> = (0..200).map(|i| (i.to_string(), text())).collect();
    let scene =
        Scene::new(&files.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>()).await;
    for (name, old) in &files {
        scene
            .ws
            .write(name, [&old[..old.len() / 3], &text()[..], &old[old.len() / 2..]].concat())
            .await
            .unwrap();
    }
    assert_applies(&scene).await;
}

#[tokio::test]
async fn attempts_are_compared_by_files_lines_and_overlaps() {
    let scene = Scene::new(&[("f", "1\n2\n"), ("gone", "3\n")]).await;
    let mut all = Vec::new();
    for (text, deletes) in [("1\na\n", true), ("1\nb\nc\n", true), ("1\n2\n", false)] {
        let fork = scene.ws.fork().await.unwrap();
        fork.write("f", text).await.unwrap();
        if deletes {
            fork.remove("gone", false).await.unwrap();
        }
        all.push(fork);
    }
    let found = Workspace::compare(&all, Scope::Reviewable).await.unwrap();
    let counts: Vec<_> =
        found.attempts.iter().map(|it| (it.changes.changes.len(), it.added, it.removed)).collect();
    assert_eq!(counts, [(2, 1, 2), (2, 2, 2), (0, 0, 0)]);
    let overlaps: Vec<_> = found
        .overlaps
        .iter()
        .map(|it| (it.path.to_string(), it.attempts.clone(), it.is_identical))
        .collect();
    assert_eq!(overlaps, [("/f".into(), vec![0, 1], false), ("/gone".into(), vec![0, 1], true)]);
}
