//! Claude Code's worktree hooks, where a worktree can be an NFS mount.

use crate::support::{DAEMON, TestEnv};

/// `create NAME` prints a worktree's path, and `remove PATH` removes it.
const HOOKS: &str = r#"
create() {
  printf '{"name": "%s", "cwd": "project"}' "$1" | sandfs claude-hook worktree-create --home home
}
remove() {
  printf '{"worktree_path": "%s"}' "$1" | sandfs claude-hook worktree-remove --home home
}"#;

#[test]
fn a_worktree_is_a_mount_where_sudo_asks_for_no_password() {
    let env = TestEnv::with_project().owned_by(DAEMON);
    env.sh(&format!(
        r#"{HOOKS}
           tree=$(create try); same "$(stat -f -c %T "$tree")" nfs; same "$(create try)" "$tree"
           echo work > "$tree/work"; refuses 'sandfs apply' remove "$tree"
           refuses 'has an NFS mount' sandfs rename "$tree" other
           sandfs apply "$tree"; remove "$tree"; test ! -e "$tree""#
    ));
    assert_eq!(env.names(), "");
}

#[test]
fn a_worktree_is_never_a_symlink_into_the_mount_of_all_workspaces() {
    let env = TestEnv::with_project().owned_by(DAEMON);
    env.sh(&format!(
        r#"{HOOKS}
           sandfs mount --all all; tree=$(create try); test ! -L "$tree"
           same "$(cat "$tree/README.md")" readme
           sandfs export "$tree"; sandfs rename "$tree" other; same "$(ls all)" other
           echo work > all/other/work; same "$(sandfs changes other)" 'A work'"#
    ));
}
