//! Sets up an MCP server whose tools run in the workspace's host.
//!
//! The server itself runs in the client's process. Its token and its connections therefore outlast
//! a restart of the daemon.

use std::{
    net::{SocketAddr, TcpListener},
    sync::Arc,
};

use async_trait::async_trait;
use sandfs_core::{Error, ErrorKind, Result};
use sandfs_mcp::{Backend, Endpoint, Profile, Token, ToolCall, ToolResult, url_of};

use super::WorkspaceClient;
use crate::{
    api::{BoxFuture, CallTool},
    platform::{cannot, into_async, listen},
};

const TOKEN_VARIABLE: &str = "SANDFS_MCP_TOKEN";

struct Tools {
    client: WorkspaceClient,
    profile: Profile,
}

#[async_trait]
impl Backend for Tools {
    async fn call(&self, call: ToolCall) -> Result<ToolResult> {
        Ok(self.client.call_tool(self.profile.clone(), call).await)
    }
}

impl WorkspaceClient {
    fn read_only_if_snapshot(&self, mut profile: Profile) -> Profile {
        profile.read_only |= self.as_saved().is_some_and(|saved| saved.reference().is_snapshot());
        profile
    }

    /// Calls one MCP tool. Any failure is a result, which a model can read.
    pub async fn call_tool(&self, profile: Profile, call: ToolCall) -> ToolResult {
        let profile = self.read_only_if_snapshot(profile);
        self.request(|name| CallTool { name, profile, call }).await.unwrap_or_else(ToolResult::from)
    }

    /// Returns an MCP server for the workspace. For a snapshot it offers only the tools that read.
    /// The audit log names `client_name`, or else the name that each MCP client gives.
    pub fn mcp_endpoint(&self, profile: Profile, client_name: Option<String>) -> Endpoint {
        let profile = self.read_only_if_snapshot(profile);
        let tools = Tools { client: self.clone(), profile: profile.clone() };
        Endpoint::new(Arc::new(tools), &profile, client_name)
    }
}

/// A socket for MCP over HTTP, with the token that clients must send.
pub struct McpListener {
    listener: TcpListener,
    address: SocketAddr,
    token: Token,
    is_token_new: bool,
}

impl McpListener {
    /// Listens on `address`. The token is `token`, else `$SANDFS_MCP_TOKEN`, else a random one. If
    /// the address cannot be had, the error has the kind [`ErrorKind::Busy`].
    pub fn bind(address: SocketAddr, token: Option<&str>) -> Result<Self> {
        let variable = std::env::var_os(TOKEN_VARIABLE).filter(|token| !token.is_empty());
        let is_token_new = token.is_none() && variable.is_none();
        let token = match (token, variable) {
            (None, Some(variable)) => {
                Token::new(Some(&variable.to_string_lossy())).map_err(|error| {
                    Error::new(error.kind(), format!("cannot use {TOKEN_VARIABLE}: {error}"))
                })?
            }
            _ => Token::new(token)?,
        };
        let bound = listen(address).and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = bound.map_err(|cause| {
            Error::new(ErrorKind::Busy, format!("cannot listen on {address}: {cause}"))
        })?;
        Ok(Self { listener, address, token, is_token_new })
    }

    /// Returns the address, with a port 0 replaced by the real port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns the URL that clients connect to.
    pub fn url(&self) -> String {
        url_of(self.address)
    }

    /// Returns the token.
    pub fn token(&self) -> &str {
        self.token.as_str()
    }

    /// Returns whether the token was made up here, so that the user must be told it.
    pub fn is_token_new(&self) -> bool {
        self.is_token_new
    }

    /// Serves `endpoint` until the future is dropped. `allowed_hosts` are names that the headers
    /// `Host` and `Origin` may have beside those of this machine.
    pub fn serve(
        self,
        endpoint: Endpoint,
        allowed_hosts: Vec<String>,
    ) -> impl Future<Output = Result<()>> + Send {
        let serve: BoxFuture<'static, _> = Box::pin(async move {
            let listener = into_async(self.listener).map_err(cannot("listen"))?;
            endpoint.serve_http(listener, self.token, allowed_hosts).await;
            Ok(())
        });
        serve
    }
}
