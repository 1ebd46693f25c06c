//! The programs that agents run, in a mount and as a user who is not root.

use crate::{
    provided, remount,
    support::{DAEMON, TestEnv},
};

/// Mounts what `base` puts in the project, and runs each of `steps` in a fresh mount of that.
#[track_caller]
fn in_mount(base: &str, steps: &[&str]) -> TestEnv {
    let env = TestEnv::with_project().owned_by(DAEMON);
    env.sh(&format!("cd project\n{base}\ncd ..; sandfs mount ./project ./ws"));
    for (index, step) in steps.iter().enumerate() {
        if index > 0 {
            remount(&env);
        }
        env.sh(&format!("cd ws\n{step}"));
    }
    env
}

#[test]
fn git_clones_commits_checks_out_and_collects() {
    let base = "git config --global user.name Test; git config --global user.email t@localhost
                git init -qb main; git add .; git commit -qm base";
    let work = "same \"$(git status --porcelain)\" ''
                git checkout -qb topic; git mv src/lib lib; echo more >> README.md
                git commit -qam topic; git checkout -q main; test ! -e lib
                git clone -q . clone; git -C clone checkout -q topic; git gc -q --prune=now";
    let check = "git fsck --strict; git -C clone fsck --strict
                 same \"$(git -C clone status --porcelain)\" ''
                 same $(cat clone/lib/util.py) util; same $(git rev-list --count topic) 2";
    in_mount(base, &[work, check]);
}

#[test]
fn a_second_cargo_build_rebuilds_nothing() {
    let base = r#"printf '[package]\nname = "hello"\nedition = "2021"\n' > Cargo.toml
                  echo 'fn main() { println!("built") }' > src/main.rs"#;
    let build = format!(
        "unset CARGO_HOME CARGO_TARGET_DIR; PATH={:?}:$PATH
         said=$(cargo build --offline -v 2>&1); same $(target/debug/hello) built",
        provided("SANDFS_TEST_RUST").join("bin")
    );
    let [first, second] =
        ["Compiling", "Fresh"].map(|word| format!("{build}; [[ $said =~ {word} ]]"));
    in_mount(base, &[&format!("{first}\n{second}"), &second]);
}

#[test]
fn pip_installs_into_a_venv() {
    let base = r"echo .venv > .gitignore; mkdir -p ../wheel/hello-1.dist-info; cd ../wheel
        for n in {1..42}; do echo value = $n > part_$n.py; done
        echo 'def main(): import part_42; print(part_42.value)' > hello.py; cd hello-1.dist-info; touch RECORD
        printf 'Metadata-Version: 2.1\nName: hello\nVersion: 1\n' > METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' > WHEEL
        printf '[console_scripts]\nhello = hello:main\n' > entry_points.txt
        cd ..; python3 -m zipfile -c ../hello-1-py3-none-any.whl *";
    // The system's pip, since installing another takes an emulated processor many minutes.
    let install = "python3 -m venv --without-pip --system-site-packages .venv
                   .venv/bin/python -m pip install -q --no-index ../hello-1-*.whl";
    let env = in_mount(base, &[install, "same $(.venv/bin/hello) 42"]);
    let changes = env.run("changes ws");
    assert!(changes.stdout.is_empty() && changes.stderr.contains("ignored files"), "{changes:?}");
}

#[test]
fn npm_installs_a_package() {
    let base = r#"echo '{}' > package.json; mkdir ../package; cd ../package
        echo '{"name": "hello", "version": "1.0.0", "bin": "hello.js"}' > package.json
        printf '#!/usr/bin/env node\nconsole.log(require("./part-50"))\n' > hello.js
        for n in {1..50}; do echo "module.exports = '$n'" > part-$n.js; done
        tar -C .. -czf ../hello.tgz package"#;
    let install = "npm install --offline --no-audit --no-fund --no-update-notifier ../hello.tgz";
    in_mount(base, &[install, "same $(node_modules/.bin/hello) 50"]);
}

#[test]
fn sqlite_keeps_two_writers_apart_in_both_journal_modes() {
    let write = "for mode in delete wal; do
        same $(sqlite3 $mode.db \"pragma journal_mode = $mode; create table t(b)\") $mode
        fill() {
          for _ in {1..30}; do echo 'insert into t values(randomblob(5000));'; done |
            sqlite3 -bail -cmd '.timeout 100000' $mode.db
        }
        fill & fill; wait $!
      done";
    let check = "for mode in delete wal; do
        same $(sqlite3 $mode.db 'pragma integrity_check') ok
        same $(sqlite3 $mode.db 'select count(*) from t') 60
      done";
    in_mount("", &[write, check]);
}

#[test]
fn rsync_and_tar_keep_links_modes_and_times() {
    let base = r"cp -r . ../tree; cd ../tree; ln README.md src/hard; ln -s ../README.md src/soft
        mkfifo fifo; truncate -s 3M sparse; echo x > $'odd\xff name'; chmod 444 README.md
        touch -d '2001-02-03 04:05:06.123456789' src/main.py; chmod 555 src/lib";
    let copy = "rsync -aH ../tree/ by-rsync; mkdir by-tar
                tar -C ../tree --format=posix -c . | tar -C by-tar -xp";
    let check = r#"describe() { (cd $1; find . ! -type d -printf '%p %M %n %s %T@ %l\n' | sort); }
        for copy in by-rsync by-tar; do
          same "$(rsync -aHcni ../tree/ $copy)" ''; same "$(describe $copy)" "$(describe ../tree)"
        done"#;
    in_mount(base, &[copy, check]);
}

#[test]
fn an_editors_save_by_rename_is_one_modification() {
    let save = "mv README.md README.md~; echo saved | dd of=README.md conv=fsync status=none
                rm README.md~; sed -i s/main/saved/ src/main.py";
    let env = in_mount("", &[save, "same $(cat README.md src/main.py | uniq) saved"]);
    env.check("changes ws", 0, "M README.md\nM src/main.py\n", "");
}
