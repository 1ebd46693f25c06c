//! Tries two edits of one folder side by side, and leaves the folder as it is.
//!
//! ```text
//! cargo run -p sandfs-core --example attempts -- FOLDER
//! ```

use sandfs_core::{ChangeQuery, Result, Workspace};
use sandfs_sources::FolderSource;

#[tokio::main]
async fn main() -> Result<()> {
    let folder = std::env::args_os().nth(1).unwrap_or_else(|| ".".into());
    let base = Workspace::new();
    base.map("/", FolderSource::open(folder)?).await?;
    base.write("notes/plan.txt", "try two ways\n").await?;

    let careful = base.fork().await?;
    let bold = base.fork().await?;
    careful.write("notes/plan.txt", "change as little as possible\n").await?;
    bold.rename("notes/plan.txt", "PLAN").await?;

    for (name, attempt) in [("careful", careful), ("bold", bold)] {
        println!("{name}:");
        let query = ChangeQuery { since: Some(base.clone()), ..ChangeQuery::default() };
        for change in attempt.changes(&query).await?.changes {
            println!("  {:?} {}", change.kind, change.path);
        }
    }
    Ok(())
}
