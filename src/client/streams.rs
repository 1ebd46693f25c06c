//! The operations that last for several requests: a patch, a step and a feed of changes.

use sandfs_core::{Error, ErrorKind, Result, boxed};
use sandfs_formats::RichFile;

use super::{Channel, WorkspaceClient, uncancellable};
use crate::api::*;

/// A patch that the host makes while it is read. It shows the state at the first read.
pub struct DiffStream(DiffState);

enum DiffState {
    NotBegun(WorkspaceClient, Vec<WorkspaceClient>, BeginDiff),
    Reading(Channel),
    Ended,
    /// A read failed or was cancelled, so a part is missing.
    Broken,
}

impl DiffState {
    async fn advance(self) -> Result<(Self, Vec<DiffPart>)> {
        let mut channel = match self {
            Self::NotBegun(client, others, request) => {
                let mut channel = client.channel(&others).await?;
                channel.request(request).await?;
                channel
            }
            Self::Reading(channel) => channel,
            Self::Ended => return Ok((Self::Ended, Vec::new())),
            Self::Broken => {
                let message = "an earlier read of this patch failed or was cancelled; begin again";
                return Err(Error::new(ErrorKind::Invalid, message));
            }
        };
        let parts = channel.request(ContinueDiff {}).await?;
        Ok((if parts.is_empty() { Self::Ended } else { Self::Reading(channel) }, parts))
    }
}

impl DiffStream {
    /// Returns the next parts, and none at the end.
    pub async fn next(&mut self) -> Result<Vec<DiffPart>> {
        let state = std::mem::replace(&mut self.0, DiffState::Broken);
        let (state, parts) = uncancellable(state.advance()).await?;
        self.0 = state;
        Ok(parts)
    }

    /// Appends the next bytes of the patch to `patch`. Returns `false` at the end.
    pub async fn append_to(&mut self, patch: &mut Vec<u8>) -> Result<bool> {
        let parts = self.next().await?;
        for part in &parts {
            if let DiffPart::Patch(piece) = part {
                patch.extend_from_slice(piece);
            }
        }
        Ok(!parts.is_empty())
    }
}

/// A step that has begun. Dropping it ends the step and keeps its changes.
pub struct Step {
    client: WorkspaceClient,
    channel: Channel,
    /// The id by which a later daemon finds the state from before the step.
    id: Option<String>,
    label: String,
}

impl Step {
    /// Ends the step. Unless `keeps` is set, the workspace goes back to the state from before it.
    pub async fn end(mut self, keeps: bool) -> Result<()> {
        let Err(error) = self.channel.request(EndStep { keeps }).await else { return Ok(()) };
        let Self { client, id: Some(id), label, .. } = self else { return Err(error) };
        if error.kind() != ErrorKind::Io {
            return Err(error);
        }
        // The daemon in which the step began may have ended.
        let was_saved = client.request(|name| EndLostStep { name, id, label, keeps }).await?;
        if was_saved { Ok(()) } else { Err(error) }
    }
}

impl WorkspaceClient {
    /// Returns the patch that `request` asks for. `others` is as for [`Self::request_with`].
    pub fn diff(&self, others: Vec<Self>, request: BeginDiff) -> DiffStream {
        DiffStream(DiffState::NotBegun(self.clone(), others, request))
    }

    /// Returns the whole rich diff that `request` asks for. `others` is as for [`Self::diff`].
    #[boxed]
    pub async fn rich_diff(
        &self,
        others: Vec<Self>,
        request: BeginRichDiff,
    ) -> Result<Vec<RichFile>> {
        let client = self.clone();
        uncancellable(async move {
            let mut channel = client.channel(&others).await?;
            channel.request(request).await?;
            let mut all = Vec::new();
            loop {
                let files = channel.request(ContinueRichDiff {}).await?;
                if files.is_empty() {
                    return Ok(all);
                }
                all.extend(files);
            }
        })
        .await
    }

    /// Makes all changes from now on one step, whichever interface they come through.
    pub async fn begin_step(&self, label: String) -> Result<Step> {
        let mut channel = self.channel(&[]).await?;
        let begin = BeginSavedStep { name: self.request_name(), label: label.clone() };
        let id = channel.request(begin).await?;
        Ok(Step { client: self.clone(), channel, id, label })
    }

    /// Returns a channel on which [`NextLogEntries`] gives each change from now on.
    pub async fn watch(&self) -> Result<Channel> {
        let mut channel = self.channel(&[]).await?;
        channel.request(Watch { name: self.request_name() }).await?;
        Ok(channel)
    }
}
