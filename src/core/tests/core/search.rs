//! Searching a file that is large enough to be cut into spans.

use sandfs_core::{GrepQuery, TreeQuery, Workspace, WorkspacePath};

async fn hits(workspace: &Workspace, change: impl FnOnce(&mut GrepQuery)) -> Vec<(u64, String)> {
    let mut query = GrepQuery::new("^hit", TreeQuery::under(WorkspacePath::root()));
    change(&mut query);
    let found = workspace.grep(&query).await.unwrap();
    assert!(found.failures.is_empty());
    found.hits.into_iter().map(|hit| (hit.line, hit.text.trim_end().into())).collect()
}

#[tokio::test]
async fn each_line_is_found_once_under_its_own_number() {
    let workspace = Workspace::new();
    let expected = Vec::from_iter((1..=1100u64).map(|number| (number, format!("hit é{number}"))));
    // The longer middle line leaves no place for a cut.
    for middle in [8000, 200_000] {
        let line = |(number, text): &(u64, String)| {
            format!("{text}{}\n", " ".repeat(if *number == 550 { middle } else { 8000 }))
        };
        let text = String::from_iter(expected.iter().map(line));
        workspace.write("log", format!("\u{feff}{}", text.trim_end())).await.unwrap();
        assert_eq!(hits(&workspace, |_| ()).await, expected);
        assert_eq!(hits(&workspace, |it| it.limit = Some(700)).await, expected[..700]);
        assert_eq!(hits(&workspace, |it| it.first_only = true).await, expected[..1]);
        let around = |it: &mut GrepQuery| (it.pattern, it.context) = ("é55[01] ".into(), 3);
        assert_eq!(hits(&workspace, around).await, expected[546..554]);
    }
}
