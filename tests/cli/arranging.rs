//! `map`, `unmap`, `mapping`, `pull`, `push`, `materialize`, and how sources are pinned.

use serde_json::json;

use crate::support::{TestEnv, fingerprint};

#[test]
fn folders_and_files_are_mapped_all_or_none_and_traced_back() {
    let env = TestEnv::with_project();
    let before = fingerprint(&env.path("project"));
    env.ok("create a");
    env.fails("map a code ./project/src notes ./missing", &["missing"]);
    assert_eq!((env.run("map a code").status, env.ok("mapping a")), (2, "".into()));
    env.ok("map a code ./project/src docs/intro.md ./project/README.md");
    env.ok("map a again=./project/src/lib");
    env.remote("a").rename("code/main.py", "start.py").unwrap();
    let all = "again/util.py -> $DIR/project/src/lib/util.py\ncode/lib/util.py -> $DIR/project/src/lib/util.py\n\
               docs/intro.md -> $DIR/project/README.md\nstart.py -> $DIR/project/src/main.py\n";
    env.check("mapping a", 0, all, "");
    env.check(
        "mapping a --reverse project/src/main.py",
        0,
        "$DIR/project/src/main.py -> start.py\n",
        "",
    );
    let one = json!([{ "path": "/docs/intro.md", "original": env.path("project/README.md") }]);
    assert_eq!(env.json("mapping a docs"), one);
    env.fails("unmap a code", &["/code/main.py: the workspace has a change there"]);
    env.fails("apply a", &["/start.py: it lies in no source"]);
    env.ok("unmap a again docs/intro.md");
    assert_eq!(env.json("list")[0]["sources"], json!([env.path("project/src")]));
    assert_eq!(fingerprint(&env.path("project")), before);
}

#[test]
fn files_go_in_and_out_as_cp_would_take_them() {
    TestEnv::with_project().sh(r#"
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
    TestEnv::with_project().sh(r#"
        sandfs create frozen ./project --frozen; sandfs create plain ./project
        refuses "cannot be used with" sandfs create both ./project --frozen --no-pin
        echo later > project/README.md
        sandfs pull frozen README.md then; sandfs pull plain README.md now
        same "$(cat then now | xargs)" "readme later"
        same "$(sandfs refresh frozen)" "M README.md""#);
}

#[test]
fn a_terminal_gets_a_progress_bar_while_the_daemon_is_busy() {
    let env = TestEnv::new();
    env.sh("mkdir many; (cd many; seq 20000 | xargs touch; truncate -s 1G hole); sandfs create a");
    let shown =
        env.sh("TERM=xterm script -qec 'stty cols 80 rows 24; sandfs push a many' /dev/null");
    assert!(shown.contains(" of 1.00 GiB") && shown.contains("copied 20001 files"), "{shown:?}");
}
