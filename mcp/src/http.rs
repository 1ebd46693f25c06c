//! MCP's Streamable HTTP transport. It admits only clients that have the token, and rejects
//! requests from the web pages of other sites.

use std::{
    convert::Infallible,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{
    Request, Response, StatusCode, body::Incoming, header, http::uri::Authority,
    server::conn::http1, service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use sandfs_core::{Error, ErrorKind, Result};
use subtle::ConstantTimeEq;
use tokio::{net::TcpListener, task::JoinSet};

use crate::{BoxFuture, Endpoint};

const PATH: &str = "/mcp";
const MAX_REQUEST: usize = 128 << 20;

type Reply = Response<BoxBody<Bytes, Infallible>>;

/// The secret that a client sends as `Authorization: Bearer TOKEN`.
#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    /// Creates a token with the given text, or a random one for `None`.
    pub fn new(text: Option<&str>) -> Result<Self> {
        let Some(text) = text else {
            let mut bytes = [0; 16];
            getrandom::fill(&mut bytes).map_err(|cause| {
                Error::new(ErrorKind::Io, format!("cannot make a token: {cause}"))
            })?;
            return Ok(Self(format!("{:032x}", u128::from_le_bytes(bytes)).into()));
        };
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            let message = "a token is one or more ASCII characters, with no space";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(Self(text.into()))
    }

    /// Returns whether `text` is the token. The time that takes does not show where they differ.
    pub fn matches(&self, text: &str) -> bool {
        text.as_bytes().ct_eq(self.0.as_bytes()).into()
    }

    /// Returns the token's text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Parses an address to listen on: `IP:PORT`, an IP alone for any free port, or a port alone for
/// the loopback address.
pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.trim_start_matches("localhost").trim_start_matches(':').parse();
    let local = port.map(|port: u16| (std::net::Ipv4Addr::LOCALHOST, port).into());
    let bare = text.trim_matches(['[', ']']).parse().map(|ip: IpAddr| (ip, 0).into());
    let parsed = text.parse().ok().or(local.ok()).or(bare.ok());
    parsed.ok_or("give a port, or an IP address such as 192.168.122.1 or 127.0.0.1:8000")
}

/// Returns the URL at which a local client reaches an endpoint that listens on `address`.
pub fn url_of(mut address: SocketAddr) -> String {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => address.set_ip([127, 0, 0, 1].into()),
        IpAddr::V6(ip) if ip.is_unspecified() => {
            address.set_ip(std::net::Ipv6Addr::LOCALHOST.into())
        }
        _ => {}
    }
    format!("http://{address}{PATH}")
}

/// Checks the `Host`, `Origin`, path and token of each request.
#[doc(hidden)]
pub struct AccessCheck {
    token: Token,
    /// The host names that the server accepts besides its own addresses.
    hosts: Vec<String>,
}

impl AccessCheck {
    /// Makes a check that accepts `hosts` beside `localhost` and the server's own addresses.
    pub fn new(token: Token, mut hosts: Vec<String>) -> Self {
        hosts.push("localhost".into());
        Self { token, hosts }
    }

    /// Returns whether `authority` names this server. Any other name could be one that a foreign
    /// site has pointed here (DNS rebinding).
    fn is_own_name(&self, authority: &str, local: IpAddr) -> bool {
        let Ok(authority) = authority.parse::<Authority>() else { return false };
        let host = authority.host().trim_matches(['[', ']']);
        host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip == local.to_canonical())
            || self.hosts.iter().any(|name| name.eq_ignore_ascii_case(host))
    }

    /// Returns whether the request's `Host` names this server, whose address is `local`.
    pub fn accepts_host(&self, request: &Request<Incoming>, local: IpAddr) -> bool {
        header_text(request, header::HOST).is_some_and(|host| self.is_own_name(host, local))
    }

    fn accepts_origin(&self, request: &Request<Incoming>, local: IpAddr) -> bool {
        header_text(request, header::ORIGIN).is_none_or(|origin| {
            let parts = origin.split_once("://").filter(|it| matches!(it.0, "http" | "https"));
            parts.is_some_and(|(_, authority)| self.is_own_name(authority, local))
        })
    }

    /// Returns whether the request has the server's token.
    pub fn has_token(&self, request: &Request<Incoming>) -> bool {
        let bearer = header_text(request, header::AUTHORIZATION).and_then(|it| it.split_once(' '));
        let bearer = bearer.filter(|it| it.0.eq_ignore_ascii_case("bearer"));
        self.token.matches(bearer.map_or("", |it| it.1.trim()))
    }

    /// Returns the status and message with which to reject a request, or `None` to admit it.
    fn rejection(
        &self,
        request: &Request<Incoming>,
        local: IpAddr,
    ) -> Option<(StatusCode, &'static str)> {
        Some(if !self.accepts_host(request, local) {
            (
                StatusCode::FORBIDDEN,
                "this server does not accept that Host header; name it with --allow-host",
            )
        } else if !self.accepts_origin(request, local) {
            (StatusCode::FORBIDDEN, "pages of that Origin may not call; name it with --allow-host")
        } else if request.uri().path().trim_end_matches('/') != PATH {
            (StatusCode::NOT_FOUND, "the endpoint is /mcp")
        } else if !self.has_token(request) {
            (StatusCode::UNAUTHORIZED, "send the server's token as \"Authorization: Bearer TOKEN\"")
        } else {
            return None;
        })
    }
}

fn header_text(request: &Request<Incoming>, name: header::HeaderName) -> Option<&str> {
    request.headers().get(name).map(|it| it.to_str().unwrap_or_default())
}

fn reject((status, why): (StatusCode, &'static str)) -> Reply {
    let mut reply = Response::new(Full::from(format!("{why}\n")).boxed());
    *reply.status_mut() = status;
    if status == StatusCode::UNAUTHORIZED {
        reply
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, header::HeaderValue::from_static("Bearer"));
    }
    reply
}

impl Endpoint {
    /// Serves any number of clients at `/mcp` until the future is dropped. Clients may address the
    /// server by its own IP address, by `localhost`, or by one of `hosts`.
    pub async fn serve_http(self, listener: TcpListener, token: Token, hosts: Vec<String>) {
        self.serve_http_boxed(listener, token, hosts).await
    }

    fn serve_http_boxed(
        self,
        listener: TcpListener,
        token: Token,
        hosts: Vec<String>,
    ) -> BoxFuture<'static, ()> {
        Box::pin(self.accept_connections(listener, token, hosts))
    }

    async fn accept_connections(self, listener: TcpListener, token: Token, hosts: Vec<String>) {
        let access = Arc::new(AccessCheck::new(token, hosts));
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_REQUEST);
        let _sessions_end = config.cancellation_token.clone().drop_guard();
        let mut sessions = LocalSessionManager::default();
        // An agent may think, or wait for its user, for a long time.
        sessions.session_config.keep_alive = Some(Duration::from_secs(24 * 3600));
        let service =
            StreamableHttpService::new(move || Ok(self.clone()), Arc::new(sessions), config);
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            let accepted = listener
                .accept()
                .await
                .and_then(|(stream, _)| Ok((stream.local_addr()?.ip(), stream)));
            let Ok((local, stream)) = accepted else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let access = access.clone();
            let service = service.clone();
            let handler = service_fn(move |request| {
                let rejection = access.rejection(&request, local);
                let service = service.clone();
                async move {
                    Ok::<_, Infallible>(match rejection {
                        Some(rejection) => reject(rejection),
                        None => service.handle(request).await,
                    })
                }
            });
            let _ = stream.set_nodelay(true);
            connections.spawn(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), handler),
            );
        }
    }
}
