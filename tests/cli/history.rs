//! `snapshot`, `snapshots`, `restore`, `undo`, `log`, and `WS@SNAPSHOT`.

use serde_json::json;

use crate::support::{Sandbox, keys, noise};

#[test]
fn snapshots_are_listed_compared_forked_and_restored() {
    let sb = Sandbox::with_project();
    sb.ok("create a ./project");
    sb.fails("undo a", &["nothing to undo"]);
    sb.put("a", "one", "1\n");
    sb.check("snapshot a good", 0, "good\n", "");
    sb.fails("snapshot a good", &["exists already"]);
    sb.put("a", "two", "2\n");
    sb.check("changes a --since a@good", 0, "A two\n", "");
    sb.check("changes a@2", 0, "A one\n", "");
    sb.check("diff a@good a --stat", 0, "two  +1 -0\n1 file changed, +1 -0\n", "");
    sb.ok("fork a@good b");
    sb.check("changes b", 0, "A one\n", "");
    assert_eq!(sb.json("status a@good")["changes"]["added"], 1);
    sb.fails("changes a@typo", &["a has no snapshot typo", "sandfs snapshots a"]);
    sb.fails("push a@good ./project", &["can only be read"]);

    sb.check(
        "restore a good",
        0,
        "a is as it was at good; \"sandfs undo a\" takes that back\n",
        "",
    );
    sb.check("undo a", 0, "a is as it was before step 4 (restore good)\n", "");
    sb.check("changes a", 0, "A one\nA two\n", "");
    let log = sb.sh(
        "sandfs log a -n 4 | sed -E 's/20[0-9T:-]+Z  command uid [0-9]+  //; s/  [0-9.]+ m?s$//'",
    );
    let expected = "-  snapshot good\n3  writes\n    A two\n\
                    4  restore good\n    D two\n5  undo\n    A two\n";
    assert_eq!(log, expected);
    let fields = "number time duration_ms door client step changes reads refused";
    assert_eq!(keys(&sb.json("log a")[0]), fields);
    assert_eq!(keys(&sb.json("snapshots a")[0]), "number name automatic created before bytes");

    sb.ok("gc --drop-undo");
    assert_eq!(sb.json("snapshots a").as_array().unwrap().len(), 1);
    sb.ok("delete a@good");
    assert_eq!((sb.json("snapshots a"), sb.names()), (json!([]), "a b".into()));
}

#[test]
fn a_snapshot_is_exported_read_only_until_it_or_its_workspace_goes() {
    let sb = Sandbox::with_project();
    for ending in ["unexport a@old", "delete a@old", "delete a --force"] {
        sb.sh("sandfs delete a --force 2>/dev/null || true; sandfs create a ./project");
        sb.put("a", "one", ending);
        sb.ok("snapshot a old");
        sb.put("a", "one", "later");
        sb.ok("export a@old");
        sb.kill_server();
        let url = sb.json("export a@old")["url"].as_str().unwrap().replace('?', "/one?");
        assert_eq!(sb.sh(&format!("nfs-cat '{url}'")), ending);
        let mut remote = sb.remote("a@old");
        assert!(remote.write("new", "x").is_err());
        sb.ok(ending);
        assert!(remote.find("one").is_err() && !sb.names().contains('@'));
    }
}

#[test]
fn gc_says_what_undo_keeps_and_frees_it_on_request() {
    let sb = Sandbox::with_project();
    sb.write("project/old", noise(1, 3 << 20));
    sb.write("new", noise(2, 2 << 20));
    sb.sh("sandfs create a ./project; sandfs push a new old; sandfs apply a");
    assert!(sb.ok("gc").ends_with("of which --drop-undo would free about 2.0 MiB\n"));
    assert!(sb.json("gc --drop-undo")["after"].as_u64().unwrap() < 64 << 10);
    sb.fails("apply a --undo", &["no apply to undo"]);
}
