//! The MCP endpoint, which describes the tools to a client and forwards its calls to a backend.

use std::sync::Arc;

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
        ServerConfig, Tool,
    },
    service::{RequestContext, ServerInitializeError},
};
use sandfs_core::{Error, ErrorKind, Result};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{BoxFuture, Profile, ToolCall, ToolResult, tools};

/// Delivers tool calls to a [`Toolbox`](crate::Toolbox), which may be in another process.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Carries out a call. Several calls run at once, and the future of a cancelled one is dropped.
    async fn call(&self, call: ToolCall) -> Result<ToolResult>;
}

/// An MCP server for one workspace.
#[derive(Clone)]
pub struct Endpoint {
    backend: Arc<dyn Backend>,
    tools: Arc<[Tool]>,
    instructions: String,
    client: Option<String>,
}

impl Endpoint {
    /// Creates an endpoint that offers the tools which `profile` allows. If `client` is given, the
    /// audit log records it in place of the name that a client gives itself.
    pub fn new(backend: Arc<dyn Backend>, profile: &Profile, client: Option<String>) -> Self {
        let root = profile.prefix.as_ref().map_or("/".into(), ToString::to_string);
        let changes = match profile.read_only {
            true => "They can only be read.",
            false => {
                "Changes stay in it until its owner applies them, and undo takes one call back."
            }
        };
        let instructions = format!(
            "The files are in a sandbox whose root is {root}; relative paths start there. {changes}"
        );
        Self { backend, tools: tools::catalog(profile).into(), instructions, client }
    }

    /// Returns the tools as the JSON array that MCP's `tools/list` gives.
    pub fn tool_schemas(&self) -> String {
        serde_json::json!(*self.tools).to_string()
    }

    /// Returns the text that tells a model where the tools work.
    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    /// Serves one client over a byte stream, with one message on each line, until the input ends.
    pub async fn serve_stream(
        self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<()> {
        self.serve_boxed_stream(Box::new(input), Box::new(output)).await
    }

    fn serve_boxed_stream(
        self,
        input: Box<dyn AsyncRead + Send + Unpin>,
        output: Box<dyn AsyncWrite + Send + Unpin>,
    ) -> BoxFuture<'static, Result<()>> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Io, format!("the MCP client cannot be served: {cause}"))
        };
        Box::pin(async move {
            match self.serve((input, output)).await {
                Ok(running) => running.waiting().await.map(drop).map_err(|cause| failed(&cause)),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(cause) => Err(failed(&cause)),
            }
        })
    }
}

impl From<ToolResult> for CallToolResult {
    fn from(ToolResult { text, json, image, is_error }: ToolResult) -> Self {
        let has_image = image.is_some();
        let image =
            image.map(|(kind, bytes)| ContentBlock::image(BASE64_STANDARD.encode(bytes), kind));
        let content = image.into_iter().chain([ContentBlock::text(text)]).collect();
        let mut result = if is_error { Self::error(content) } else { Self::success(content) };
        // A client that prefers the JSON would not show the image, so an image gets no JSON.
        result.structured_content = if has_image { None } else { serde_json::from_str(&json).ok() };
        result
    }
}

impl ServerHandler for Endpoint {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("sandfs", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.to_vec()))
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.tools.iter().find(|tool| tool.name == name).cloned()
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let own_name = || Some(context.client_info()?.name.chars().take(100).collect());
        let call = ToolCall {
            tool: request.name.into_owned(),
            arguments: serde_json::Value::from(request.arguments.unwrap_or_default()).to_string(),
            client: self.client.clone().or_else(own_name).unwrap_or_default(),
        };
        // Clients time out on a call that stays silent, as a long build would.
        let report_progress = async {
            let Some(token) = context.meta.get_progress_token() else {
                return std::future::pending().await;
            };
            for seconds in 1u32.. {
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                let progress = ProgressNotificationParam::new(token.clone(), seconds.into());
                let _ = context
                    .peer
                    .notify_progress(progress.with_message(format!("running for {seconds} s")))
                    .await;
            }
        };
        tokio::select! {
            () = report_progress => Err(ErrorData::internal_error("the call never ended", None)),
            result = self.backend.call(call) => {
                Ok(CallToolResult::from(result.unwrap_or_else(ToolResult::from)).into())
            }
            () = context.ct.cancelled() => Err(ErrorData::internal_error("cancelled", None)),
        }
    }
}
