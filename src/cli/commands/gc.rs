//! `sandfs gc`

use anyhow::Result;
use sandfs_core::Collected;
use serde_json::json;

use crate::{
    cli::{Context, output},
    daemon::request::Collect,
};

pub(super) fn run(cx: &mut Context, drops_undo: bool) -> Result<()> {
    let Collected { before, after } = cx.ask(Collect { drops_undo })?;
    let freed = before.saturating_sub(after);
    if cx.json {
        return Ok(output::json(json!({ "before": before, "after": after, "freed": freed }))?);
    }
    let (freed, after) = (output::size(freed), output::size(after));
    Ok(output::lines([format_args!("freed {freed}; the store holds {after}")])?)
}
