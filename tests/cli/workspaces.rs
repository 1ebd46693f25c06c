//! Making, naming, describing and deleting workspaces.

use serde_json::json;

use crate::support::{TestEnv, keys, noise};

const ENTRY: &str = "name parent sources exported mounts bytes created policy";

#[test]
fn create_and_list_describe_a_workspace() {
    let env = TestEnv::with_project();
    env.check("list", 0, "", "there are no workspaces; \"sandfs mount ./FOLDER DIR\" makes one\n");
    assert_eq!(env.json("list"), json!([]));
    env.check("create a ./project", 0, "a\n", "");
    assert_eq!(keys(&env.json("create empty")), ENTRY);
    env.ok("export a");
    env.ok("fork a b");
    env.put("b", "new", "12345");
    env.check(
        "list",
        0,
        "NAME   PARENT  STORED  MOUNTED AT  SOURCES\n\
         a      -       0 B     (exported)  $DIR/project\n\
         b      a       5 B     (exported)  $DIR/project\n\
         empty  -       0 B     -           -\n",
        "",
    );
    let mut b = env.json("list")[1].take();
    assert!(humantime::parse_rfc3339(b["created"].take().as_str().unwrap()).is_ok());
    let expected = json!({
        "policy": { "read_only": [], "append_only": [], "hide": [], "allow": [] },
        "name": "b", "parent": "a", "sources": [env.path("project")], "exported": true,
        "mounts": [], "bytes": 5, "created": null,
    });
    assert_eq!(b, expected);
}

#[test]
fn status_counts_changes_and_names_mappings_and_options() {
    let env = TestEnv::with_project();
    env.write("manual/index.md", "index\n");
    env.ok("export ./project --map docs=./manual --map one.md=./manual/index.md --sync");
    let mut remote = env.remote("project");
    assert_eq!(remote.read("one.md").unwrap(), "index\n");
    remote.write("docs/index.md", "other\n").unwrap();
    remote.remove("README.md").unwrap();

    let status = env.json("status project");
    assert_eq!(
        keys(&status),
        format!("{ENTRY} mappings options changes conflicts unfinished_apply warnings")
    );
    assert_eq!(status["mappings"][1], json!({ "source": env.path("manual"), "path": "/docs" }));
    assert_eq!(status["options"], json!(["--sync"]));
    let counts =
        json!({ "added": 0, "modified": 1, "deleted": 1, "ignored": 0, "in_git": 0, "hidden": 0 });
    assert_eq!(status["changes"], counts);
    let text = env.ok("status project");
    assert!(text.contains("exported  yes --sync\nchanges   1 modified, 1 deleted\n"), "{text}");
}

#[test]
fn the_same_source_under_the_same_name_is_found_again() {
    let env = TestEnv::with_project();
    assert_eq!(env.json("export ./project")["name"], "project");
    env.put("project", "new", "kept");
    env.sh("ln -s project alias");
    for line in ["./project", "project/", "./project/src/..", "./alias"] {
        assert_eq!(env.remote(line).read("new").unwrap(), "kept", "{line}");
    }
    let note = "project exists already, and keeps its changes\n";
    env.check("create project ./project", 0, "project\n", note);
    assert_eq!(env.names(), "project");
}

#[test]
fn any_other_clash_of_names_replaces_nothing() {
    let env = TestEnv::with_project();
    env.write("other/project/file", "other");
    env.ok("create project ./project");
    env.ok("create b-2");
    env.put("project", "new", "kept");
    for line in [
        "export ./other/project",
        "export ./other --name project",
        "create project",
        "create project ./project --no-pin",
        "create project ./project --map x=./other",
        "fork b-2 project",
        "fork ./project project",
    ] {
        env.fails(line, &["project exists already (of $DIR/project)", "choose another name"]);
    }
    env.fails("fork project b --count 3", &["b-2 exists already"]);
    env.fails("fork ./project b --count 3", &["b-2 exists already"]);
    assert_eq!(env.names(), "b-2 project");
    env.check("changes project", 0, "A new\n", "");
}

#[test]
fn a_folder_with_an_odd_name_gives_a_plain_one() {
    let env = TestEnv::new();
    env.write(".my project~1/file", "x");
    let share: serde_json::Value =
        env.sh("sandfs export --json './.my project~1'").parse().unwrap();
    assert_eq!(share["path"], "/my-project-1");
    for name in ["a~b", ".a", "a@b", &"n".repeat(129)] {
        env.fails(&format!("create {name}"), &["cannot name a workspace; use"]);
    }
    env.check("create größe+1", 0, "größe+1\n", "");
    assert_eq!(env.remote("größe+1").list("").unwrap(), "");
}

#[test]
fn forks_are_independent_and_outlive_their_parent() {
    let env = TestEnv::with_project();
    env.ok("create base ./project");
    env.put("base", "before", "1");
    env.check("fork base try --count 2", 0, "try-1\ntry-2\n", "");
    env.put("base", "after", "2");
    env.put("try-1", "own", "3");
    let fork = &env.json("fork try-1 deep")[0];
    assert_eq!((keys(fork).as_str(), &fork["exported"]), (ENTRY, &json!(false)));
    env.check("changes base", 0, "A after\nA before\n", "");
    env.check("delete base try-1 --force", 0, "", "");
    env.ok("gc");
    env.ok("daemon stop");
    env.check("changes try-2", 0, "A before\n", "");
    assert_eq!(env.remote("deep").read("own").unwrap(), "3");
}

#[test]
fn delete_refuses_to_lose_changes_and_then_touches_none() {
    let env = TestEnv::with_project();
    env.write("project/.gitignore", "*.log\n");
    env.ok("fork ./project w --count 3");
    env.put("w-2", "notes", "x");
    env.put("w-3", "ignored.log", "x");
    env.fails("delete w-1 w-2", &["cannot delete w-2", "/notes", "--force"]);
    env.fails("delete w-3", &["cannot delete w-3", "/ignored.log"]);
    env.fails("delete w-1 missing --force", &["no workspace named missing"]);
    assert_eq!(env.names(), "w-1 w-2 w-3");
    env.check("delete w-1 w-1", 0, "", "");
    env.check("delete --force w-2 w-3", 0, "", "");
    assert_eq!(env.names(), "");
}

#[test]
fn gc_gives_back_the_room_of_a_deleted_workspace() {
    let env = TestEnv::new();
    env.ok("create big");
    env.put("big", "file", noise(1, 4 << 20));
    let full = env.json("gc");
    assert_eq!(keys(&full), "before after freed");
    assert!(full["after"].as_u64().unwrap() > 4 << 20, "{full}");
    env.ok("delete big --force");
    assert!(env.ok("gc").starts_with("freed "));
    assert!(env.json("gc")["after"].as_u64().unwrap() < 64 << 10);
}

#[test]
fn check_and_completions_need_no_daemon() {
    let env = TestEnv::new();
    let findings = env.json("check");
    assert_eq!(keys(&findings), "nfs_client sudo reflinks namespaces run port_111");
    assert!(findings.as_object().unwrap().values().all(|finding| keys(finding) == "ok detail"));
    assert_eq!(env.ok("check").lines().count(), 6);
    let script = "source <(sandfs completions bash); COMP_WORDS=(sandfs unm); COMP_CWORD=1
                  _sandfs sandfs unm sandfs; echo $COMPREPLY";
    assert_eq!(env.sh(script), "unmount\n");
    env.check("--version", 0, concat!("sandfs ", env!("CARGO_PKG_VERSION"), "\n"), "");
    assert!(!env.home.exists());
}
