//! `sandfs map`

use std::ffi::OsString;

use anyhow::{Result, bail};

use crate::{
    api::Map,
    cli::{
        Context, Usage,
        flags::{PinFlags, split_mapping},
    },
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// A path in the workspace and the source or file to show there; more pairs may follow
    #[arg(value_name = "AT SOURCE", required = true)]
    words: Vec<OsString>,
    #[command(flatten)]
    pinning: PinFlags,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let mut sources = Vec::new();
        if self.words.iter().all(|word| word.as_encoded_bytes().contains(&b'=')) {
            for word in &self.words {
                let (at, source) = split_mapping(word)?;
                sources.push((at, cx.source(&source)?));
            }
        } else if let (pairs, []) = self.words.as_chunks() {
            let paths =
                cx.paths(&name, &pairs.iter().map(|[at, _]| at.into()).collect::<Vec<_>>())?;
            for (at, [_, source]) in paths.into_iter().zip(pairs) {
                sources.push((at, cx.source(source)?));
            }
        } else {
            bail!(Usage("give each path its source, as in: sandfs map WS docs ./manual".into()));
        }
        let sources = sources.into_iter().map(|(at, it)| (at, self.pinning.source(it))).collect();
        let pinning = self.pinning.pinning().unwrap_or_default();
        cx.request(Map { name: name.clone(), sources, pinning })?;
        cx.note_warnings(&name)
    }
}
