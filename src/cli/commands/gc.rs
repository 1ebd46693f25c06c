//! `sandfs gc`

use anyhow::Result;
use sandfs_core::Collected;
use serde_json::json;

use crate::{
    cli::{Context, output},
    daemon::request::Collect,
};

const WORTH_SAYING: u64 = 1 << 20;

pub(super) fn run(cx: &mut Context, drops_undo: bool) -> Result<()> {
    let Collected { before, after, for_undo } = cx.ask(Collect { drops_undo })?;
    let freed = before.saturating_sub(after);
    if cx.json {
        return Ok(output::json(json!({ "before": before, "after": after, "freed": freed }))?);
    }
    let (freed, after) = (output::size(freed), output::size(after));
    let undo = match for_undo {
        ..WORTH_SAYING => String::new(),
        bytes => format!(", of which --drop-undo would free about {}", output::size(bytes)),
    };
    Ok(output::lines([format_args!("freed {freed}; the store holds {after}{undo}")])?)
}
