//! `sandfs map`

use std::ffi::OsString;

use anyhow::{Result, bail};

use crate::{
    api::Map,
    cli::{
        Context, UsageError,
        flags::{PinFlags, split_mapping},
    },
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// A path in the workspace, and the source or file to place there. More pairs may follow
    #[arg(value_name = "AT SOURCE", required = true)]
    args: Vec<OsString>,
    #[command(flatten)]
    pinning: PinFlags,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let mut sources = Vec::new();
        if self.args.iter().all(|arg| arg.as_encoded_bytes().contains(&b'=')) {
            for arg in &self.args {
                let (at, source) = split_mapping(arg)?;
                sources.push((at, cx.source(&source)?));
            }
        } else if let (pairs, []) = self.args.as_chunks() {
            let paths =
                cx.paths(&name, &pairs.iter().map(|[at, _]| at.into()).collect::<Vec<_>>())?;
            for (at, [_, source]) in paths.into_iter().zip(pairs) {
                sources.push((at, cx.source(source)?));
            }
        } else {
            bail!(UsageError(
                "give each path its source, as in: sandfs map WS docs ./manual".into()
            ));
        }
        let sources = sources.into_iter().map(|(at, it)| (at, self.pinning.source(it))).collect();
        let pinning = self.pinning.pinning().unwrap_or_default();
        cx.request(Map { name: name.clone(), sources, pinning })?;
        cx.note_warnings(&name)
    }
}
