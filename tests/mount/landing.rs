//! Restoring, merging and applying while a workspace is mounted.

use crate::{BufferedWriter, mounted};

#[test]
fn a_mount_shows_a_restore_and_an_undo_as_soon_as_they_return() {
    mounted().sh(r#"
        cd ws/src; sandfs snapshot . start; inode=$(stat -c %i main.py)
        echo 'a longer text' > main.py; echo new > new; mv lib moved
        exec 3<main.py
        sandfs restore . start
        same "$(stat -c '%s %i' main.py) $(echo *) $(cat lib/util.py)" "5 $inode lib main.py util"
        [[ ! -e new && ! -e moved ]]
        same "$(cat <&3)" main
        sandfs undo .
        same "$(stat -c %s main.py) $(cat new moved/util.py | xargs)" "14 new util"
        [[ ! -e lib ]]"#);
}

#[test]
fn a_snapshot_and_an_apply_take_what_an_open_file_still_holds() {
    let env = mounted();
    let writer = BufferedWriter::new(&env);
    env.ok("snapshot ws open");
    env.ok("apply ws");
    writer.close();
    env.sh(r#"same "$(<project/new) $(<ws/new)" "buffered buffered"
        sandfs mount ws@open past; same "$(<past/new)" buffered
        refuses "Read-only" touch past/x
        sandfs delete ws; [[ ! -e past/new ]]"#);
}

#[test]
fn merges_applies_and_refreshes_show_in_the_mount() {
    mounted().sh(r#"
        seq 100 > project/list; sandfs refresh ws; sandfs fork ws ./try
        sed -i 1s/.*/ws/ ws/list; sed -i 50s/.*/try/ try/list; echo new > try/new
        [[ ! -e ws/new ]]
        sandfs merge ws try
        [[ -e ws/new ]]
        sed -i 100s/.*/user/ project/list
        mkdir -p ws/deep/er; cd ws/deep/er
        sandfs apply .
        touch later; cd ../../..
        same "$(grep -x '[a-z]*' project/list | xargs)" "ws try user"
        same "$(stat -c %s ws/list) $(sandfs changes ws)" "$(stat -c %s project/list) A deep/er/later"
        same "$(<try/README.md) $(tail -1 try/list)" "readme 100"
        [[ ! -e ws/added ]]; echo x > project/added; rm project/README.md
        sandfs refresh ws
        [[ -e ws/added && ! -e ws/README.md ]]"#);
}

#[test]
fn folders_in_mounts_are_read_and_written_like_any_other() {
    mounted().sh(r#"
        sandfs fork ws ./other; echo edit >> ws/README.md
        sandfs apply ws --to other; same "$(sandfs changes other)" "M README.md"
        sandfs apply ws --undo; same "$(sandfs changes other)" ""
        sandfs pull ws src ws/copy; diff -r ws/src ws/copy
        sandfs push other ws/copy; diff -r ws/copy other/copy"#);
}

#[test]
fn a_database_that_is_open_in_the_mount_is_not_replaced() {
    mounted().sh(r#"
        sqlite3 ws/a.db 'pragma journal_mode = wal; create table t(x)' > /dev/null
        sandfs snapshot ws empty
        sqlite3 ws/a.db 'insert into t values(1)'
        coproc sqlite3 ws/a.db; connection=$COPROC_PID
        echo 'select count(*) from t;' >&"${COPROC[1]}"; read -r rows <&"${COPROC[0]}"
        same "$rows" 1
        refuses "open in a mount" sandfs restore ws empty
        echo .quit >&"${COPROC[1]}"; wait "$connection"
        sandfs restore ws empty
        same "$(sqlite3 ws/a.db 'select count(*) from t')" 0"#);
}
