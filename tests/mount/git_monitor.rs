//! sandfs as git's file system monitor: `git status` skips the files, and still misses no change.

use crate::{BufferedWriter, mounted_work_tree, support::TestEnv};

/// `status EXPECTED` compares the monitored status with that text, twice, since git saves what it
/// has learnt.
const STATUS: &str = r#"
status() {
  for _ in 1 2; do same "$(git -C ws status --porcelain 2>&1 | tr '\n' ,)" "$1"; done
}"#;

#[track_caller]
fn run(env: &TestEnv, script: &str) {
    env.sh(&format!("{STATUS}\n{script}"));
}

#[test]
fn a_later_status_looks_at_no_file_and_no_directory() {
    run(
        &mounted_work_tree(),
        r#"sleep 1; status ''; status ''
           GIT_TRACE2_PERF=$PWD/trace git -C ws status > /dev/null
           grep -q 'refresh/sum_lstat:0$' trace; grep -q 'opendir:0$' trace
           same "$(sandfs changes ws)" ''
           refuses '' git -C project config core.fsmonitor"#,
    );
}

#[test]
fn every_change_through_the_mount_is_reported() {
    run(
        &mounted_work_tree(),
        r#"status ''
           echo README > ws/README.md; status ' M README.md,'
           git -C ws checkout -q .; status ''
           chmod +x ws/src/main.py; status ' M src/main.py,'; chmod -x ws/src/main.py
           mkdir -p ws/src/a/b; status ''; touch ws/src/a/b/new; status '?? src/a/,'
           rm -r ws/src/a; mv ws/src/lib ws/lib; status ' D src/lib/util.py,?? lib/,'
           mv ws/lib ws/src/lib; status ''
           ln ws/README.md ws/build/link; status ''
           echo more >> ws/build/link; status ' M README.md,'
           git -C ws commit -qam edit; status ''
           : > ws/.gitignore; status ' M .gitignore,?? build/,'"#,
    );
}

#[test]
fn every_change_through_another_interface_is_reported() {
    let env = mounted_work_tree();
    run(&env, "status ''; sandfs snapshot ws clean");
    env.put("ws", "src/main.py", "MAIN\n");
    run(
        &env,
        r#"status ' M src/main.py,'
           sandfs restore ws clean; status ''
           sandfs fork ws ./other; git -C other status > /dev/null
           echo new > other/src/lib/new; rm other/README.md
           sandfs merge ws other; status ' D README.md,?? src/lib/new,'
           sandfs restore ws clean; status ''
           echo MAIN > project/src/main.py; sandfs refresh ws; status ' M src/main.py,'"#,
    );
}

#[test]
fn a_write_to_a_file_that_is_still_open_is_reported() {
    let env = mounted_work_tree();
    run(&env, "touch ws/new; git -C ws add new; git -C ws commit -qm empty; sleep 1; status ''");
    let writer = BufferedWriter::new(&env);
    run(&env, "status ' M new,'");
    writer.close();
}

#[test]
fn a_change_is_reported_after_a_restart_and_in_a_fork() {
    let env = mounted_work_tree();
    run(&env, "status ''; echo README > ws/README.md; sandfs fork ws ./fork");
    env.kill_server();
    run(&env, "status ' M README.md,'; same \"$(git -C fork status -s)\" ' M README.md'");
}

#[test]
fn an_edit_to_a_following_file_is_reported() {
    let env = mounted_work_tree();
    run(
        &env,
        r#"git -C ws add -f build/out; git -C ws commit -qm tracked; sleep 1; status ''
           echo BUILT > project/build/out
           until [[ $(<ws/build/out) == BUILT ]]; do sleep 0.1; done; status ' M build/out,'"#,
    );
}

#[test]
fn a_change_in_a_submodule_is_reported() {
    let env = mounted_work_tree();
    run(
        &env,
        r#"sandfs delete ws; git clone -q project part
           git -C project -c protocol.file.allow=always submodule add -q "$PWD/part" part
           git -C project commit -qm submodule; sandfs mount ./project ./ws; status ''
           echo README > ws/part/README.md; status ' M part,'
           git -C ws/part checkout -q .; status ''
           git -C ws/part commit -qm empty --allow-empty; status ' M part,'"#,
    );
}

#[test]
fn git_needs_no_monitor_in_a_copy_or_a_sandbox_of_the_same_workspace() {
    run(
        &mounted_work_tree(),
        r#"status ''; sandfs fork ws ./copy --via copy; echo README > copy/README.md
           same "$(git -C copy status -s 2>&1)" ' M README.md'
           inside='echo MAIN > src/main.py; git status -s 2>&1'
           same "$(sandfs run ws -- sh -c "$inside")" ' M src/main.py'
           status ' M src/main.py,'"#,
    );
}

#[test]
fn the_first_status_reads_only_the_files_that_git_would_read_in_the_source() {
    let env = mounted_work_tree();
    run(
        &env,
        r#"sandfs delete ws; cd project; mkdir many; for n in {100..699}; do echo $n > many/$n; done
           touch -d 2020-01-01 many/*; git add .; git commit -qm many
           # Each edit keeps the size and the mtime.
           echo 000 > many/100; touch -d 2020-01-01 many/100
           cd ..; sandfs mount ./project ./ws
           echo 000 > ws/many/101; touch -d 2020-01-01 ws/many/101
           status ' M many/100, M many/101,'"#,
    );
    assert!(crate::calls(&env, "ws", "READ") < 100);
    run(
        &env,
        r#"same "$(sandfs changes ws)" 'M many/101'; git -C ws fsck --strict
           git -C ws commit -qam edits; same "$(git -C ws show --format= --name-only | xargs)" 'many/100 many/101'
           git -C project commit -qm later --allow-empty; sandfs refresh ws; status ''"#,
    );
}
