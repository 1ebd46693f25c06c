//! A walk along a long path reuses the directories of the last walk, and never a wrong one.

use std::collections::BTreeMap;

use fastrand::Rng;
use sandfs_core::Workspace;

use crate::files;

/// Returns a path of long names, from so few that most paths share a start.
fn random_dir(random: &mut Rng) -> String {
    let depth = random.usize(2..5);
    let names = (0..depth).map(|_| "n".repeat(40 + random.usize(..2)));
    Vec::from_iter(names).join("/")
}

#[tokio::test]
async fn each_path_leads_to_its_own_file_while_directories_move_and_go() {
    for seed in 0..20 {
        let random = &mut Rng::with_seed(seed);
        let workspace = Workspace::new();
        let mut expected = BTreeMap::<String, Vec<u8>>::new();
        for round in 0..200 {
            let [dir, other] = [random_dir(random), random_dir(random)];
            let inside = format!("{dir}/");
            match random.u8(..4) {
                0 if workspace.remove(&dir, true).await.is_ok() => {
                    expected.retain(|path, _| !path.starts_with(&inside));
                }
                1 if workspace.rename(&dir, &other).await.is_ok() => {
                    let moved = |path: String| match path.strip_prefix(&inside) {
                        Some(rest) => format!("{other}/{rest}"),
                        None => path,
                    };
                    expected = expected.into_iter().map(|(path, it)| (moved(path), it)).collect();
                }
                _ => {
                    workspace.mkdir(&dir, true).await.unwrap();
                    workspace.write(format!("{dir}/file"), round.to_string()).await.unwrap();
                    expected.insert(format!("{dir}/file"), round.to_string().into());
                }
            }
            for path in [dir, other].map(|dir| format!("{dir}/file")) {
                let found = workspace.read(&path).await.ok().map(Vec::from);
                assert_eq!(found.as_ref(), expected.get(&path), "seed {seed}, round {round}");
            }
        }
        assert_eq!(files(&workspace).await.unwrap(), expected);
    }
}
