//! `snapshot`, `snapshots`, `restore`, `undo`, `log`, and `WS@SNAPSHOT`.

use serde_json::json;

use crate::support::{TestEnv, keys, noise};

#[test]
fn snapshots_are_listed_compared_forked_and_restored() {
    let env = TestEnv::with_project();
    env.ok("create a ./project");
    env.fails("undo a", &["nothing to undo"]);
    env.put("a", "one", "1\n");
    env.check("snapshot a good", 0, "good\n", "");
    env.fails("snapshot a good", &["exists already"]);
    env.put("a", "two", "2\n");
    env.check("changes a --since a@good", 0, "A two\n", "");
    env.check("changes a@2", 0, "A one\n", "");
    env.check("diff a@good a --stat", 0, "two  +1 -0\n1 file changed, +1 -0\n", "");
    env.ok("fork a@good b");
    env.check("changes b", 0, "A one\n", "");
    assert_eq!(env.json("status a@good")["changes"]["added"], 1);
    env.fails("changes a@typo", &["a has no snapshot typo", "sandfs snapshots a"]);
    env.fails("push a@good ./project", &["can only be read"]);

    env.check(
        "restore a good",
        0,
        "a is as it was at good; \"sandfs undo a\" takes that back\n",
        "",
    );
    env.check("undo a", 0, "a is as it was before step 4 (restore good)\n", "");
    env.check("changes a", 0, "A one\nA two\n", "");
    let log = env.sh(
        "sandfs log a -n 4 | sed -E 's/20[0-9T:-]+Z  command uid [0-9]+  //; s/  [0-9.]+ m?s$//'",
    );
    let expected = "-  snapshot good\n3  writes\n    A two\n\
                    4  restore good\n    D two\n5  undo\n    A two\n";
    assert_eq!(log, expected);
    let fields = "number time duration_ms door client step changes reads refused";
    assert_eq!(keys(&env.json("log a")[0]), fields);
    assert_eq!(keys(&env.json("snapshots a")[0]), "number name automatic created before bytes");

    env.ok("gc --drop-undo");
    assert_eq!(env.json("snapshots a").as_array().unwrap().len(), 1);
    env.ok("delete a@good");
    assert_eq!((env.json("snapshots a"), env.names()), (json!([]), "a b".into()));
}

#[test]
fn a_snapshot_is_exported_read_only_until_it_or_its_workspace_goes() {
    let env = TestEnv::with_project();
    for ending in ["unexport a@old", "delete a@old", "delete a --force"] {
        env.sh("sandfs delete a --force 2>/dev/null || true; sandfs create a ./project");
        env.put("a", "one", ending);
        env.ok("snapshot a old");
        env.put("a", "one", "later");
        env.ok("export a@old");
        env.kill_server();
        let url = env.json("export a@old")["url"].as_str().unwrap().replace('?', "/one?");
        assert_eq!(env.sh(&format!("nfs-cat '{url}'")), ending);
        let mut remote = env.remote("a@old");
        assert!(remote.write("new", "x").is_err());
        env.ok(ending);
        assert!(remote.find("one").is_err() && !env.names().contains('@'));
    }
}

#[test]
fn gc_says_what_undo_keeps_and_frees_it_on_request() {
    let env = TestEnv::with_project();
    env.write("project/old", noise(1, 3 << 20));
    env.write("new", noise(2, 2 << 20));
    env.sh("sandfs create a ./project; sandfs push a new old; sandfs apply a");
    assert!(env.ok("gc").ends_with("of which --drop-undo would free about 2.0 MiB\n"));
    assert!(env.json("gc --drop-undo")["after"].as_u64().unwrap() < 64 << 10);
    env.fails("apply a --undo", &["no apply to undo"]);
}
