//! `map`, `unmap`, `mapping`, `pull`, `push`, `materialize`, and how sources are pinned.

use serde_json::json;

use crate::support::{Sandbox, fingerprint};

#[test]
fn folders_and_files_are_mapped_all_or_none_and_traced_back() {
    let sb = Sandbox::with_project();
    let before = fingerprint(&sb.path("project"));
    sb.ok("create a");
    sb.fails("map a code ./project/src notes ./missing", &["missing"]);
    assert_eq!((sb.run("map a code").status, sb.ok("mapping a")), (2, "".into()));
    sb.ok("map a code ./project/src docs/intro.md ./project/README.md");
    sb.ok("map a again=./project/src/lib");
    sb.remote("a").rename("code/main.py", "start.py").unwrap();
    let all = "again/util.py -> $DIR/project/src/lib/util.py\ncode/lib/util.py -> $DIR/project/src/lib/util.py\n\
               docs/intro.md -> $DIR/project/README.md\nstart.py -> $DIR/project/src/main.py\n";
    sb.check("mapping a", 0, all, "");
    sb.check(
        "mapping a --reverse project/src/main.py",
        0,
        "$DIR/project/src/main.py -> start.py\n",
        "",
    );
    let one = json!([{ "path": "/docs/intro.md", "original": sb.path("project/README.md") }]);
    assert_eq!(sb.json("mapping a docs"), one);
    sb.fails("unmap a code", &["/code/main.py: the workspace has a change there"]);
    sb.fails("apply a", &["/start.py: it lies in no source"]);
    sb.ok("unmap a again docs/intro.md");
    assert_eq!(sb.json("list")[0]["sources"], json!([sb.path("project/src")]));
    assert_eq!(fingerprint(&sb.path("project")), before);
}

#[test]
fn files_go_in_and_out_as_cp_would_take_them() {
    Sandbox::with_project().sh(r#"
        sandfs create a ./project
        mkdir tools out; echo run > tools/run; chmod 755 tools/run
        same "$(sandfs push a tools)" "copied 1 file (4 B) to tools"
        sandfs push a tools tools; sandfs push a tools/run src; sandfs push a tools/run bin/
        sandfs push a tools/run renamed; sandfs push a tools/. flat
        same "$(sandfs changes a | xargs)" "A bin/run A flat/run A renamed A src/run A tools/run"
        refuses "no such file" sandfs push a missing

        sandfs pull a renamed; sandfs pull a src out; sandfs pull a src/lib deep/er
        same "$(stat -c %a renamed out/src/run) $(cat deep/er/util.py)" $'755\n755 util'
        echo mine > renamed
        refuses "exists with other content" sandfs pull a renamed
        sandfs pull a renamed --force; same "$(<renamed)" run
        refuses "/typo: no such file" sandfs pull a typo

        sandfs materialize a whole; diff -r whole/src out/src
        sandfs materialize a links --strategy symlink
        same "$(readlink links/README.md)" "$PWD/project/README.md"
        refuses "never replaces a file" sandfs materialize a project --strategy symlink --force
        refuses "belongs to sandfs itself" sandfs materialize a "$SANDFS_HOME/store""#);
}

#[test]
fn a_frozen_workspace_does_not_follow_its_folder() {
    Sandbox::with_project().sh(r#"
        sandfs create frozen ./project --frozen; sandfs create plain ./project
        refuses "cannot be used with" sandfs create both ./project --frozen --no-pin
        echo later > project/README.md
        sandfs pull frozen README.md then; sandfs pull plain README.md now
        same "$(cat then now | xargs)" "readme later"
        same "$(sandfs refresh frozen)" "M README.md""#);
}

#[test]
fn a_terminal_gets_a_progress_bar_while_the_daemon_is_busy() {
    let sb = Sandbox::new();
    sb.sh("mkdir many; (cd many; seq 20000 | xargs touch; truncate -s 1G hole); sandfs create a");
    let shown =
        sb.sh("TERM=xterm script -qec 'stty cols 80 rows 24; sandfs push a many' /dev/null");
    assert!(shown.contains(" of 1.00 GiB") && shown.contains("copied 20001 files"), "{shown:?}");
}
