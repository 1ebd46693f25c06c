//! Making, naming, describing and deleting workspaces.

use serde_json::json;

use crate::support::{Sandbox, keys, noise};

const ENTRY: &str = "name parent sources exported mounts bytes created policy";

#[test]
fn create_and_list_describe_a_workspace() {
    let sb = Sandbox::with_project();
    sb.check("list", 0, "", "there are no workspaces; \"sandfs mount ./FOLDER DIR\" makes one\n");
    assert_eq!(sb.json("list"), json!([]));
    sb.check("create a ./project", 0, "a\n", "");
    assert_eq!(keys(&sb.json("create empty")), ENTRY);
    sb.ok("export a");
    sb.ok("fork a b");
    sb.put("b", "new", "12345");
    sb.check(
        "list",
        0,
        "NAME   PARENT  STORED  MOUNTED AT  SOURCES\n\
         a      -       0 B     (exported)  $DIR/project\n\
         b      a       5 B     (exported)  $DIR/project\n\
         empty  -       0 B     -           -\n",
        "",
    );
    let mut b = sb.json("list")[1].take();
    assert!(humantime::parse_rfc3339(b["created"].take().as_str().unwrap()).is_ok());
    let expected = json!({
        "policy": { "read_only": [], "append_only": [], "hide": [], "allow": [] },
        "name": "b", "parent": "a", "sources": [sb.path("project")], "exported": true,
        "mounts": [], "bytes": 5, "created": null,
    });
    assert_eq!(b, expected);
}

#[test]
fn status_counts_changes_and_names_mappings_and_options() {
    let sb = Sandbox::with_project();
    sb.write("manual/index.md", "index\n");
    sb.ok("export ./project --map docs=./manual --map one.md=./manual/index.md --sync");
    let mut remote = sb.remote("project");
    assert_eq!(remote.read("one.md").unwrap(), "index\n");
    remote.write("docs/index.md", "other\n").unwrap();
    remote.remove("README.md").unwrap();

    let status = sb.json("status project");
    assert_eq!(
        keys(&status),
        format!("{ENTRY} mappings options changes conflicts unfinished_apply warnings")
    );
    assert_eq!(status["mappings"][1], json!({ "source": sb.path("manual"), "path": "/docs" }));
    assert_eq!(status["options"], json!(["--sync"]));
    let counts =
        json!({ "added": 0, "modified": 1, "deleted": 1, "ignored": 0, "in_git": 0, "hidden": 0 });
    assert_eq!(status["changes"], counts);
    let text = sb.ok("status project");
    assert!(text.contains("exported  yes --sync\nchanges   1 modified, 1 deleted\n"), "{text}");
}

#[test]
fn the_same_source_under_the_same_name_is_found_again() {
    let sb = Sandbox::with_project();
    assert_eq!(sb.json("export ./project")["name"], "project");
    sb.put("project", "new", "kept");
    sb.sh("ln -s project alias");
    for line in ["./project", "project/", "./project/src/..", "./alias"] {
        assert_eq!(sb.remote(line).read("new").unwrap(), "kept", "{line}");
    }
    let note = "project exists already, and keeps its changes\n";
    sb.check("create project ./project", 0, "project\n", note);
    assert_eq!(sb.names(), "project");
}

#[test]
fn any_other_clash_of_names_replaces_nothing() {
    let sb = Sandbox::with_project();
    sb.write("other/project/file", "other");
    sb.ok("create project ./project");
    sb.ok("create b-2");
    sb.put("project", "new", "kept");
    for line in [
        "export ./other/project",
        "export ./other --name project",
        "create project",
        "create project ./project --no-pin",
        "create project ./project --map x=./other",
        "fork b-2 project",
        "fork ./project project",
    ] {
        sb.fails(line, &["project exists already (of $DIR/project)", "choose another name"]);
    }
    sb.fails("fork project b --count 3", &["b-2 exists already"]);
    sb.fails("fork ./project b --count 3", &["b-2 exists already"]);
    assert_eq!(sb.names(), "b-2 project");
    sb.check("changes project", 0, "A new\n", "");
}

#[test]
fn a_folder_with_an_odd_name_gives_a_plain_one() {
    let sb = Sandbox::new();
    sb.write(".my project~1/file", "x");
    let share: serde_json::Value = sb.sh("sandfs export --json './.my project~1'").parse().unwrap();
    assert_eq!(share["path"], "/my-project-1");
    for name in ["a~b", ".a", "a@b", &"n".repeat(129)] {
        sb.fails(&format!("create {name}"), &["cannot name a workspace; use"]);
    }
    sb.check("create größe+1", 0, "größe+1\n", "");
    assert_eq!(sb.remote("größe+1").list("").unwrap(), "");
}

#[test]
fn forks_are_independent_and_outlive_their_parent() {
    let sb = Sandbox::with_project();
    sb.ok("create base ./project");
    sb.put("base", "before", "1");
    sb.check("fork base try --count 2", 0, "try-1\ntry-2\n", "");
    sb.put("base", "after", "2");
    sb.put("try-1", "own", "3");
    let fork = &sb.json("fork try-1 deep")[0];
    assert_eq!((keys(fork).as_str(), &fork["exported"]), (ENTRY, &json!(false)));
    sb.check("changes base", 0, "A after\nA before\n", "");
    sb.check("delete base try-1 --force", 0, "", "");
    sb.ok("gc");
    sb.ok("daemon stop");
    sb.check("changes try-2", 0, "A before\n", "");
    assert_eq!(sb.remote("deep").read("own").unwrap(), "3");
}

#[test]
fn delete_refuses_to_lose_changes_and_then_touches_none() {
    let sb = Sandbox::with_project();
    sb.write("project/.gitignore", "*.log\n");
    sb.ok("fork ./project w --count 3");
    sb.put("w-2", "notes", "x");
    sb.put("w-3", "ignored.log", "x");
    sb.fails("delete w-1 w-2", &["cannot delete w-2", "/notes", "--force"]);
    sb.fails("delete w-3", &["cannot delete w-3", "/ignored.log"]);
    sb.fails("delete w-1 missing --force", &["no workspace named missing"]);
    assert_eq!(sb.names(), "w-1 w-2 w-3");
    sb.check("delete w-1 w-1", 0, "", "");
    sb.check("delete --force w-2 w-3", 0, "", "");
    assert_eq!(sb.names(), "");
}

#[test]
fn gc_gives_back_the_room_of_a_deleted_workspace() {
    let sb = Sandbox::new();
    sb.ok("create big");
    sb.put("big", "file", noise(1, 4 << 20));
    let full = sb.json("gc");
    assert_eq!(keys(&full), "before after freed");
    assert!(full["after"].as_u64().unwrap() > 4 << 20, "{full}");
    sb.ok("delete big --force");
    assert!(sb.ok("gc").starts_with("freed "));
    assert!(sb.json("gc")["after"].as_u64().unwrap() < 64 << 10);
}

#[test]
fn check_and_completions_need_no_daemon() {
    let sb = Sandbox::new();
    let findings = sb.json("check");
    assert_eq!(keys(&findings), "nfs_client sudo reflinks namespaces run port_111");
    assert!(findings.as_object().unwrap().values().all(|finding| keys(finding) == "ok detail"));
    assert_eq!(sb.ok("check").lines().count(), 6);
    let script = "source <(sandfs completions bash); COMP_WORDS=(sandfs unm); COMP_CWORD=1
                  _sandfs sandfs unm sandfs; echo $COMPREPLY";
    assert_eq!(sb.sh(script), "unmount\n");
    sb.check("--version", 0, concat!("sandfs ", env!("CARGO_PKG_VERSION"), "\n"), "");
    assert!(!sb.home.exists());
}
