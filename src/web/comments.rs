//! A reviewer's comments. They are saved with their attempt, so they outlast the page.

use sandfs_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Review;
use crate::api::{ReadComments, SaveComments};

/// The most bytes that the comments on one attempt may take.
const MAX_BYTES: usize = 1 << 20;

/// One comment. This is also its saved form, so a new field needs a default.
#[derive(Serialize, Deserialize)]
pub(super) struct Comment {
    /// An id that the page has made up.
    id: String,
    /// The file, as the page names it and as it shows it.
    key: String,
    path: String,
    /// Where the page shows the comment, in a form of its own.
    anchor: String,
    /// The place for people, such as `lines 3-5`.
    place: String,
    /// The text of those lines when the comment was made.
    quote: String,
    text: String,
}

#[derive(Deserialize)]
pub(super) struct Change {
    workspace: u64,
    /// The ids of the comments to remove.
    #[serde(default)]
    remove: Vec<String>,
    /// A comment to add, or to put in place of the one with its id.
    put: Option<Comment>,
}

pub(super) async fn read(review: &Review, name: String) -> Result<Vec<Comment>> {
    let Some(saved) = review.pool.request(ReadComments { name }).await? else {
        return Ok(Vec::new());
    };
    serde_json::from_slice(&saved).map_err(|cause| {
        Error::new(ErrorKind::Damaged, format!("cannot read the saved comments: {cause}"))
    })
}

/// Changes an attempt's comments, and returns all of them.
pub(super) async fn change(
    review: &Review,
    Change { workspace, remove, put }: Change,
) -> Result<Value> {
    let name = review.name(workspace).await?;
    let _lock = review.commenting.lock().await;
    let mut all = read(review, name.clone()).await?;
    all.retain(|comment| !remove.contains(&comment.id));
    if let Some(new) = put {
        match all.iter_mut().find(|comment| comment.id == new.id) {
            Some(old) => *old = new,
            None => all.push(new),
        }
    }
    let all = json!(all);
    let json = all.to_string();
    if json.len() > MAX_BYTES {
        let message =
            "the comments on this attempt would take over 1 MiB; delete some, or quote fewer lines";
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    review.pool.request(SaveComments { name, json: json.into() }).await?;
    Ok(all)
}
